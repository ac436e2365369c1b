/* What the generator's steps share.
 *
 * Backends may reorder sums and join a multiply to an add, so the generator only sums and
 * multiplies floats where that is exact. To know, it keeps a bound for each value: every element,
 * or part of a complex one, is a whole number of at most that size. A value with no bound may hold
 * anything, NaN included, and still has the same bits everywhere. */
#ifndef WEFT_TESTS_RANDOM_GENERATOR_H
#define WEFT_TESTS_RANDOM_GENERATOR_H

#include "ir/builder.h"
#include "support/integer.h"
#include "tests/random/program.h"

#include <math.h>

enum { MAX_RANDOM_RANK = 7, SIZE_CHOICES = 4 };

#define FAR ((INT64_C(1) << 61) - 1) /* a valid stride or padding that is far past any array */
#define UNBOUNDED ((double)INFINITY)
#define ATTRS(...) ((const ir_ints[]){__VA_ARGS__})
#define VIEW(dims) ir_dims_view(&(dims))

typedef struct {
    double bound;
    error_bound tolerance;
} value_facts;

/* A program whose values are no larger is one loop, which can mostly be kept in registers. */
enum { TINY_ELEMENTS = 64 };

typedef struct {
    arena *memory;
    ir_builder *builder;
    uint64_t state;
    int64_t sizes[SIZE_CHOICES], max_elements; /* few sizes, so that shapes often match */
    wf_dtype usual_dtype;
    LIST(ir_value *) pool; /* what a step may use: exact, and in scope */
    LIST(ir_value *) rounded_results;
    LIST(const void *) arguments;
    LIST(value_facts) facts; /* by id */
} generator;

/* Choices. Ranges include both ends. */
uint64_t random_bits(generator *random);
int64_t between(generator *random, int64_t low, int64_t high);
int below(generator *random, int limit);
bool chance(generator *random, int percent);
#define ONE_OF(random, type, ...) \
    ((const type[]){__VA_ARGS__})[below(random, COUNT_OF(((const type[]){__VA_ARGS__})))]

int64_t random_size(generator *random, int64_t most);
ir_dims random_shape(generator *random, int rank, int64_t max_elements);
ir_dims random_permutation(generator *random, int count);
ir_dims random_subset(generator *random, int count, int percent); /* ascending */
wf_dtype any_dtype(generator *random);                            /* a quarter of them are narrow */
wf_dtype random_dtype(generator *random, dtype_kind kinds);
ir_dims permuted(ir_ints list, const ir_dims *order);
int64_t product_of(const ir_dims *shape);
int64_t extent_of(ir_ints shape); /* the same less any 0, which an op may remove */

/* Bounds. A bound that the type cannot count up to is recorded as none. */
value_facts *facts_of(generator *random, const ir_value *value);
double bound_of(generator *random, const ir_value *value);
ir_value *bounded(generator *random, ir_value *value, double bound);
double exact_limit(wf_dtype dtype);
double sum_limit(wf_dtype dtype); /* f16 and bf16 are summed in f32 */

/* Exact functions of a value: one with a bound of at most `limit`; one that is safe to sum `terms`
 * at a time; one without NaN; and one of another type or shape. */
ir_value *tamed(generator *random, ir_value *x, double limit);
ir_value *summable(generator *random, ir_value *x, int64_t terms);
ir_value *without_nan(generator *random, ir_value *x);
ir_value *with_dtype(generator *random, ir_value *x, wf_dtype dtype);
ir_value *fitted(generator *random, ir_value *x, ir_ints shape);

/* Elements in the range, as far as the type has them. */
const void *whole_numbers(generator *random, ir_type type, int64_t low, int64_t high);

/* Operands: new ones, or ones from the pool where they fit. */
ir_value *new_argument(generator *random, ir_type type);
ir_value *new_constant(generator *random, ir_type type);
ir_value *new_indices(generator *random, ir_type type, int64_t size); /* mostly below `size` */
ir_value *filled(generator *random, ir_type type, double number);
ir_value *pick(generator *random, dtype_kind kinds, int min_rank);
ir_value *pick_typed(generator *random, ir_type type);

/* Builds an op with at most one region, and no stated types. */
ir_values build_op(generator *random, ir_op op, ir_values operands, const ir_ints *attrs,
                   ir_region *region);

/* Reduces along the dimensions, and broadcasts back to the operand's shape. */
ir_value *reduce_and_spread(generator *random, ir_op op, ir_value *x, const ir_dims *dimensions);

/* A step adds a few nodes, and returns a value for the pool, or NULL. */
typedef ir_value *step(generator *random);

void offer(generator *random, ir_value *value); /* adds to the pool */
void take_steps(generator *random, int count);

step step_source, step_unary, step_binary, step_select, step_convert, step_bitcast, step_complex;
step step_quantised, step_run, step_stencil;
step step_broadcast, step_reshape, step_transpose, step_slice, step_reverse, step_pad;
step step_concatenate, step_dynamic_slice, step_update, step_gather, step_scatter;
step step_reduce, step_normalize, step_argmax, step_window, step_cumulative;
step step_select_and_scatter, step_sort, step_top_k, step_random_bits;
step step_attention, step_pick, step_dot, step_chain, step_convolution, step_loop, step_branch,
    step_barrier, step_rounded;

#endif
