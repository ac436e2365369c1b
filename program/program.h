/* A compiled program: object code, and the schedule that runs it. It is flat arrays of plain data
 * that refer to each other by index, so it can be written out and read back as it is. */
#ifndef WEFT_PROGRAM_PROGRAM_H
#define WEFT_PROGRAM_PROGRAM_H

#include "codegen/target.h"
#include "support/arena.h"

/* Of the workspace, the scratch, the constants and every offset in them. Arguments and results need
 * only their elements' alignment, and no access passes their ends. */
enum { PROGRAM_ALIGNMENT = 64 };

/* A generated x86 function, which computes rows [begin, end) of one stage. It calls nothing. */
typedef void program_entry(void *const *buffers, int64_t begin, int64_t end, void *scratch);

typedef enum {
    BUFFER_ARGUMENT,  /* `position` is which one */
    BUFFER_RESULT,    /* `position` is which one */
    BUFFER_CONSTANT,  /* `position` is an offset in the program's constants */
    BUFFER_WORKSPACE, /* `position` is an offset in the call's workspace */
    /* Holds one block of a launch's rows, at `position` in the thread's scratch. A function is
     * given that address less `row_bytes` times the block's first row, and indexes it as a whole
     * array. */
    BUFFER_BLOCK,
} program_buffer_kind;

typedef struct {
    int64_t kind, position, bytes, row_bytes;
} program_buffer;

/* A run of items in one of the program's arrays. */
typedef struct {
    int32_t first, count;
} program_span;

typedef struct {
    int32_t function;
    program_span buffers;    /* in `numbers` */
    int32_t rows_per_row;    /* the function's rows in each of the launch's */
    int32_t blocks, threads; /* on a GPU, where each buffer is a parameter, aligned to 16 bytes */
} program_call;

typedef enum {
    /* Cuts `rows` into blocks of `block_rows`, and for each block makes the `calls` in order.
     * Blocks are independent: if `parallel`, threads share them. A GPU launches each call once. */
    STEP_LAUNCH,
    STEP_COPY,   /* `count` bytes from the first buffer to the second, which do not overlap */
    STEP_SWAP,   /* two workspace buffers trade addresses for the rest of the call */
    STEP_REPEAT, /* runs its one block `count` times */
    STEP_WHILE, /* runs its first block; then stops if its bool buffer is 0, or runs its second, and
                   again */
    STEP_CASE,  /* runs the block that its i32 buffer names; the last one if that is out of range */
    STEP_BLOCK, /* the steps up to `end`, as part of the control step before it */
    STEP_PRINT, /* `text`; `details` has each buffer's dtype, rank and dimensions in turn */
    STEP_PARTITION_ID, /* writes this device's partition to its u32 buffer */
    STEP_COLLECTIVE,   /* inputs, then as many outputs; `details` is laid out in collective.h */
} program_step_kind;

typedef struct {
    int32_t kind;
    int32_t end;          /* the next step at this level: what lies between belongs to this one */
    program_span buffers; /* in `numbers` */
    program_span details; /* in `numbers` */
    program_span calls;
    int64_t rows, block_rows, count;
    int64_t least_rows; /* where threads are many, a block may be any smaller multiple of this */
    int16_t parallel;
    int16_t streams;      /* its stores may pass the caches, so a store fence must follow them */
    int32_t text;         /* in `strings`: what to print, or the name of a launch or a collective */
    int32_t source;       /* in `strings`: the lines that it came from */
    int32_t dtype;        /* of most of a launch's arithmetic */
    int64_t flops, bytes; /* of one launch, for the profile */
} program_step;

/* In elements. One of the two strides is 1. */
typedef struct {
    int64_t offset, batch_stride, row_stride, column_stride;
} program_matrix;

/* The `details` of a GPU's launch that a BLAS may do instead: dense [batch, m, n] results of
 * [m, k] times [k, n]. The step's `buffers` are the two factors and the result. */
typedef struct {
    int64_t factor_dtype, result_dtype, allows_tf32, batch, m, n, k;
    program_matrix a, b;
} program_matmul;

typedef struct {
    int32_t name; /* in `strings`: its symbol, unique in the program */
    int32_t object;
} program_function;

/* In `code`: an ELF object, or PTX that ends with a zero byte. */
typedef struct {
    int64_t offset, size;
} program_object;

typedef struct {
    codegen_target target;
    int64_t workspace_bytes; /* for a call */
    int64_t scratch_bytes;   /* for each thread that takes part in a call */
    LIST(program_buffer) buffers;
    LIST(program_step) steps;
    LIST(program_call) calls;
    LIST(program_function) functions;
    LIST(program_object) objects;
    LIST(int64_t) numbers;
    /* For each result: the donated argument in whose buffer it is left, or -1. The program does not
     * touch the result's own buffer then. It may overwrite any donated argument. */
    LIST(int32_t) result_aliases;
    struct {
        char *at;
        int64_t count;
    } strings, constants, code;
} program;

#endif
