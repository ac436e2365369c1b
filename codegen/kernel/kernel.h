/* The kernel IR: one function of structured loops over scalars, vectors and buffers.
 *
 * The builder does the optimising, so that LLVM need not: a pure value is folded where its operands
 * are constant, shared with an equal one, and placed outside every loop that it does not depend on
 * (but never outside a k_if). Values that nothing uses are not emitted.
 *
 * A value has an element type and a number of lanes. Where a scalar meets a vector it is repeated,
 * and a result that is the same in every lane may come as a scalar.
 * f16 and bf16 can be loaded, stored, selected, shuffled and bitcast. Their only arithmetic is
 * that of HAS_PAIRED_FMA. */
#ifndef WEFT_CODEGEN_KERNEL_KERNEL_H
#define WEFT_CODEGEN_KERNEL_KERNEL_H

#include "codegen/target.h"
#include "ir/ops.h"
#include "support/hash.h"
#include "support/text.h"

typedef enum {
#define K_OP(id, name, traits) K_##id,
#include "codegen/kernel/ops.def"
#undef K_OP
} k_op;

typedef enum {
    K_EFFECT = 1 << 0,    /* it stays even if nothing uses it */
    K_INDEXING = 1 << 1,  /* offsets are computed with it */
    K_BY_TARGET = 1 << 2, /* each target that has it gives its LLVM IR */
    K_NUMBERED = 1 << 3,  /* its number is printed even where it is 0 */
    K_UNTYPED = 1 << 4,   /* it gives an address, of elements of any type */
} k_trait;

bool k_op_is(k_op op, k_trait trait);

typedef struct kernel kernel;
typedef struct k_value k_value;
typedef struct k_block k_block;

enum { K_MAX_OPERANDS = 4, K_MAX_LANES = 64 };

/* An instruction, and the value that it gives. */
struct k_value {
    k_op op;
    wf_dtype dtype;
    int lanes;
    int id;
    k_value *operands[K_MAX_OPERANDS]; /* NULL where absent */
    int64_t number;                    /* a constant's bits, or as ops.def says */
    const int64_t *list;               /* an item for each lane, or a table's bytes */
    k_block *block;                    /* where it stands */
    k_block *body;                     /* of a loop or an if */
    kernel *owner;
    bool live; /* set by k_finish */
};

struct k_block {
    k_block *parent;
    k_value *control; /* its loop or if; NULL at the top */
    int depth;
    bool open;
    int64_t trips; /* how often a loop runs, where its bounds do not say; for k_cycles */
    LIST(k_value *) values;
};

struct kernel {
    arena *memory;
    const codegen_target *target;
    k_block *top, *current;
    table shared; /* pure values by their contents */
    int value_count, buffer_count;
    int64_t scratch_bytes;
    /* In a grid: a block's threads, and how many blocks' registers must fit a processor, or 0. */
    int block_threads, resident_blocks;
    LIST(const char *) notes;
};

kernel *k_create(arena *memory, const codegen_target *target);

/* Names a strategy that the kernel's writer took, for its dump. `note` must outlive the kernel. */
void k_note(kernel *k, const char *note);

/* Drops the dead values, and returns a hash that is the same for equal kernels. */
hash128 k_finish(kernel *k);
/* A rough estimate of a finished kernel's time on one core, with its data in cache. */
double k_cycles(const kernel *k);
/* The same, where each trip of a loop waits for the variables that the one before it set. */
double k_serial_cycles(const kernel *k);
bool k_is_index_arithmetic(const k_value *value);
/* Whether a loop is long or accumulates, and spends much of its time on working out addresses. */
bool k_is_bound_by_addresses(const k_block *body);
void k_print(text *out, const kernel *k, const char *name);

/* An i64: 0 is the first row to compute, and 1 the end of the rows. */
k_value *k_parameter(kernel *k, int position);

/* An i64 of which nothing is known, for a kernel that is only analysed. */
k_value *k_unknown(kernel *k, int number);

/* Any pure op. The helpers below all come here. */
k_value *k_pure(k_op op, wf_dtype dtype, k_value *a, k_value *b, k_value *c, int64_t number);

/* Constants are scalars. */
k_value *k_bits(kernel *k, wf_dtype dtype, uint64_t bits);
k_value *k_int(kernel *k, wf_dtype dtype, int64_t number); /* bool or an integer type */
k_value *k_index(kernel *k, int64_t number);               /* an i64, as counters and offsets are */
k_value *k_float(kernel *k, wf_dtype dtype, double number); /* f32 or f64 */
k_value *k_lane_constants(kernel *k, wf_dtype dtype, int lanes, const int64_t *bits);
k_value *k_lane_steps(kernel *k, wf_dtype dtype, int lanes, int64_t step); /* 0, step, 2 step... */
bool k_is_int(const k_value *x, int64_t number);

/* Both operands have one type, which decides between signed, unsigned and float. See ops.def. */
k_value *k_unary(k_op op, k_value *x);
k_value *k_binary(k_op op, k_value *x, k_value *y);
k_value *k_add(k_value *x, k_value *y);
k_value *k_sub(k_value *x, k_value *y);
k_value *k_mul(k_value *x, k_value *y);
k_value *k_div(k_value *x, k_value *y);
k_value *k_min(k_value *x, k_value *y);
k_value *k_max(k_value *x, k_value *y);
k_value *k_and(k_value *x, k_value *y); /* NULL stands for true, as in a mask */
k_value *k_or(k_value *x, k_value *y);
k_value *k_xor(k_value *x, k_value *y);
k_value *k_not(k_value *x);
k_value *k_fma(k_value *x, k_value *y, k_value *z); /* x * y + z; rounded twice without HAS_FMA */
k_value *k_compare(ir_direction direction, k_value *x, k_value *y); /* only IR_NE holds for NaN */
k_value *k_select(k_value *condition, k_value *yes, k_value *no);   /* NULL stands for true */
k_value *k_convert(k_value *x, wf_dtype dtype);
k_value *k_bitcast(k_value *x, wf_dtype dtype);

k_value *k_splat(k_value *x, int lanes);
k_value *k_extract(k_value *x, int lane);
/* Lane i of the result is lane picks[i] of x followed by y, which may be NULL. */
k_value *k_shuffle(k_value *x, k_value *y, int lanes, const int64_t *picks);
k_value *k_lane_range(k_value *x, int first, int lanes);
k_value *k_any(k_value *condition);
k_value *k_lane_bits(k_value *condition); /* an i64, whose bit i is lane i of a vector */
/* Without HAS_BYTE_SHUFFLES, bytes are quick to shuffle only within runs of this many. */
enum { LOCAL_SHUFFLE_BYTES = 16 };

/* In place, of a square whose side is a power of two. Rows of 1- or 2-byte elements may hold
 * several squares side by side, of at most LOCAL_SHUFFLE_BYTES each. */
void k_transpose(k_value **rows, int count);

/* Buffers. Loads from one that is `constant` for the whole function are pure, so they may be
 * lifted out of a loop that never runs. */
k_value *k_buffer(kernel *k, int position, bool constant);
k_value *k_scratch(kernel *k, int64_t bytes); /* the thread's; in a grid, the block's */
k_value *k_table(kernel *k, wf_dtype dtype, int count, const int64_t *bits);
k_value *k_advance(wf_dtype dtype, k_value *buffer, k_value *offset); /* the buffer from there on */
/* The buffer as a constant one, for loads from here until it is next written. */
k_value *k_unchanging(k_value *buffer);

/* Where an access goes, in elements. A scalar offset, an i64, puts lane i at offset + i * stride. A
 * vector offset, of i32 or i64, gives each lane's own. Lanes outside the mask touch no memory and
 * load as anything; a NULL mask is all of them. */
typedef struct {
    k_value *buffer, *offset, *mask;
    int64_t stride;
    int lanes;
} k_address;

/* Of neighbouring elements, with no mask. */
static inline k_address k_run(k_value *buffer, k_value *offset, int lanes) {
    return (k_address){.buffer = buffer, .offset = offset, .stride = 1, .lanes = lanes};
}

/* A load whose lanes lie at constant distances is made of whole vectors and shuffles. It is a
 * gather if that takes more vectors than this, or if its mask varies by lane as the kernel runs. */
enum { MOST_SHUFFLED_LOADS = 8 };

k_value *k_load(wf_dtype dtype, k_address address);
void k_store(k_address address, k_value *x); /* lanes are written in order */
/* Past the caches, where it is a whole aligned vector. */
void k_stream(k_address address, k_value *x);
/* Into the L1 or the L2 cache. Any offset is safe. */
void k_prefetch(int level, wf_dtype dtype, k_value *buffer, k_value *offset);

/* Variables carry values around loops and out of ifs. They end up in registers. */
k_value *k_variable(k_value *initial, int lanes);
k_value *k_get(k_value *variable);
void k_set(k_value *variable, k_value *x);

/* No vector stays in a register across this point. It goes before a loop that needs them all,
 * or LLVM may keep constants for later code and spill the loop's own values. */
void k_free_registers(kernel *k);

/* Each of these three opens a block, which k_end closes. k_for returns the counter, an i64. */
k_value *k_for(k_value *begin, k_value *end, int64_t step);
void k_loop(kernel *k); /* until a k_leave_unless directly inside it */
void k_if(k_value *condition, bool rare);
void k_leave_unless(k_value *condition);
void k_end(kernel *k);

/* The same two loops, where their bounds do not show how often they run. k_cycles is told. */
k_value *k_for_about(k_value *begin, k_value *end, int64_t step, int64_t trips);
void k_loop_about(kernel *k, int64_t trips);

/* Closes every block that was opened since `outside` was the kernel's current one. */
void k_end_to(kernel *k, const k_block *outside);

#endif
