/* A compiled program: object code, and the steps that run it. It is flat arrays of plain data that
 * refer to each other by index. To store a new field or array, see records.h. The numbers of
 * the enums here are stored too, and never change. */
#ifndef WEFT_PROGRAM_PROGRAM_H
#define WEFT_PROGRAM_PROGRAM_H

#include "program/isa.h"
#include "support/arena.h"

#include <stdbool.h>

/* Of the workspace, the scratch, the constants and every offset in them. Arguments and results need
 * only their elements' alignment, and no access passes their ends. */
enum { PROGRAM_ALIGNMENT = 64 };

/* Of a GPU's kernel, where each is a parameter. */
enum { MOST_KERNEL_BUFFERS = 512 };

/* That the steps of one region may leave running at once. */
enum { MOST_STARTED_COLLECTIVES = 16 };

/* A generated CPU function, which computes rows [begin, end) of one stage. It calls nothing. */
typedef void program_entry(void *const *buffers, int64_t begin, int64_t end, void *scratch);

typedef enum {
    BUFFER_ARGUMENT = 0,  /* `position` is which one */
    BUFFER_RESULT = 1,    /* `position` is which one */
    BUFFER_CONSTANT = 2,  /* `position` is an offset in the program's constants */
    BUFFER_WORKSPACE = 3, /* `position` is an offset in the run's workspace */
    /* Holds one block of a launch's rows, at `position` in the thread's scratch. A function is
     * given that address less `row_bytes` times the block's first row, and indexes it as a whole
     * array. */
    BUFFER_BLOCK = 4,
    /* Only a GPU's programs have these, which are in pinned host memory. */
    BUFFER_HOST_WORKSPACE = 5, /* `position` is an offset in the run's second workspace */
    BUFFER_HOST_RESULT = 6,    /* `position` is which one */
} program_buffer_kind;

typedef struct {
    int64_t kind, position, bytes, row_bytes;
} program_buffer;

/* A run of items in one of the program's arrays. */
typedef struct {
    int32_t first, count;
} program_span;

/* A generated function, and the buffers to give it. */
typedef struct {
    int32_t function;
    program_span buffers;    /* in `numbers` */
    int32_t rows_per_row;    /* on a CPU: the function's rows in each of the launch's */
    int32_t blocks, threads; /* on a GPU, where each buffer is a parameter, aligned to 16 bytes */
    int32_t shared_bytes;    /* there, of a block's dynamic shared memory */
} program_kernel;

/* A call out of the program, to a function that the runtime finds by name. */
typedef struct {
    int32_t name;          /* in `strings` */
    int32_t operand_count; /* the step's first buffers; the rest are the results */
    program_span types;    /* in `numbers`: each buffer's dtype, rank and dimensions in turn */
    /* In `strings`, and followed by a zero. Only the function knows what it means. */
    program_span attribute;
} program_call;

/* Starts the names of the runtime's own functions, which rt/builtins.def lists. */
#define BUILTIN_PREFIX "weft."

/* A GPU's call of a program for the host, whose image is the attribute. Its buffers are all in
 * pinned host memory. */
#define HOST_PART_CALL BUILTIN_PREFIX "host_part"

typedef enum {
    /* Cuts `rows` into blocks of `block_rows`, and for each block runs the `kernels` in order.
     * Blocks are independent: if `parallel`, threads share them. A GPU launches each kernel once.
     */
    STEP_LAUNCH = 0,
    STEP_COPY = 1,   /* from the first buffer to the second, which do not overlap */
    STEP_SWAP = 2,   /* two workspace buffers trade addresses for the rest of the run */
    STEP_REPEAT = 3, /* runs its one block `trips` times */
    /* Runs its first block; then stops if its bool buffer is 0, or runs its second, and again. */
    STEP_WHILE = 4,
    STEP_CASE = 5,  /* runs the block that its i32 buffer names, or the last if there is none */
    STEP_BLOCK = 6, /* the steps up to `end`, as part of the control step before it */
    /* Makes a `call`. If the function is a GPU library's, the step has `kernels` too, which run
     * where the library is absent or declines. */
    STEP_CALL = 7,
    STEP_PARTITION_ID = 8, /* writes this device's partition to its u32 buffer */
    STEP_COLLECTIVE = 9,   /* its buffers are the inputs, then as many outputs */
    /* The same, but the steps after it may run before it has ended. Collectives end in order. */
    STEP_START = 10,
    STEP_WAIT = 11, /* until no more than `left_running` have not ended */
} program_step_kind;

/* A field that a kind of step has no use for is zero. */
typedef struct {
    int32_t kind;
    int32_t end;          /* the next step at this level: what lies between belongs to this one */
    program_span buffers; /* in `numbers` */

    program_span kernels;
    int64_t rows, block_rows;
    int64_t least_rows; /* where threads are many, a block may be any smaller multiple of this */
    int16_t parallel;
    int16_t streams; /* its stores may pass the caches, so a store fence must follow them */

    int32_t call; /* in `calls` */
    int64_t copied_bytes;
    union {
        int64_t trips;
        /* Of a launch whose rows may be too few for the threads: each row can be cut into this many
         * slices. The last kernel then finds its range of them, two int64_t, at the start of its
         * scratch. The others are run whole for each range, and write only blocks. */
        int64_t slices;
    };
    program_span collective; /* in `numbers`, laid out as collective.h says */

    /* For the profile and for messages. */
    int32_t name, source; /* in `strings`: what it does, and the lines that it came from */
    int64_t dtype;        /* of most of its arithmetic */
    int64_t flops, bytes; /* of one run of it */

    int64_t left_running; /* by a wait */

    /* A launch may leave out rows that hold only padding. Of every `period` rows it then needs the
     * first `rows` for each `units` of a size, which an i32 argument gives at run time. */
    struct {
        int64_t argument; /* counted from 1; 0 if all rows are needed */
        int64_t period, rows, units;
        int64_t granule; /* a range of rows starts and ends at multiples of it */
        /* Likewise, or 0: a second size, for each unit of which it needs that many periods. */
        int64_t outer_argument, outer_periods;
    } needed;
} program_step;

typedef struct {
    int32_t name; /* in `strings`: its symbol in its object */
    int32_t object;
} program_function;

/* In `code`: an ELF object, or a GPU's assembly that ends with a zero byte. */
typedef struct {
    int64_t offset, size;
} program_object;

typedef struct {
    char *at;
    int64_t count;
} program_bytes;

typedef struct {
    program_isa isa;
    int64_t workspace_bytes; /* for a run */
    int64_t scratch_bytes;   /* for each thread that takes part in a run */
    LIST(program_buffer) buffers;
    LIST(program_step) steps;
    LIST(program_kernel) kernels;
    LIST(program_call) calls;
    LIST(program_function) functions;
    LIST(program_object) objects;
    LIST(int64_t) numbers;
    /* For each result: the donated argument in whose buffer it is left, or -1. The program does not
     * touch the result's own buffer then. It may overwrite any donated argument. */
    LIST(int32_t) result_aliases;
    LIST(int64_t) result_bytes;
    program_bytes strings, constants, code;
    /* Only an exported program with bounded sizes has these: see sizing.h. */
    LIST(int64_t) sizing;
    program_bytes size_values;
} program;

/* The sizes from which the memory of a run on a CPU is laid out. */
typedef struct {
    int64_t workspace_bytes, scratch_bytes;
    int64_t buffer_count, call_count;
    int64_t most_kernel_buffers, most_call_buffers;
    int64_t most_blocks;   /* into which a launch can be cut, and so the most threads of any use */
    int64_t staging_bytes; /* for the padded arrays of bounded sizes */
} program_sizes;

program_sizes program_measure(const program *compiled);

/* The most blocks into which threads may cut a parallel launch. */
int64_t launch_most_blocks(int64_t rows, int64_t block_rows, int64_t least_rows);

/* How many threads a step could keep busy: with its blocks, and their slices. */
int64_t step_most_threads(const program_step *step);

/* As integers, since the base may be NULL or a GPU's, and the sum may lie outside its object. */
static inline void *address_plus(const void *base, int64_t bytes) {
    return (void *)((uintptr_t)base + (uintptr_t)bytes);
}

#endif
