/* Lowering: rewrites contractions, windows, long reductions and sorts as the few things that
 * targets generate, with everything else, packing included, as ordinary ops that fusion sees. */
#ifndef WEFT_CODEGEN_LOWER_LOWER_H
#define WEFT_CODEGEN_LOWER_LOWER_H

#include "codegen/kept/origins.h"
#include "codegen/target.h"
#include "ir/rewrite.h"

ir_module *lower(const ir_module *module, const codegen_target *target);

/* The same, on the promise that whatever can be kept of its constants will be. */
ir_module *lower_keeping(const ir_module *module, const codegen_target *target);

/* The rewriter's `user`. While ops are expanded it has only the target. */
typedef struct {
    const codegen_target *target;
    const int *uses;                /* by an old value's id */
    const bool *is_transposed_next; /* likewise: its one use transposes it */
    const value_origin *origins;    /* likewise */
    const ir_module *old;
} lowering;

static inline const codegen_target *target_of(const ir_rewriter *rewriter) {
    return ((const lowering *)rewriter->user)->target;
}

/* The rule that the target's entry for the node's op has, if any. */
ir_rule prepare_for_kernel;

/* Has each reduction of an array of all pairs compute it again, so that it is never stored. */
const ir_module *sweep_pairs_by_rows(const ir_module *module, const codegen_target *target);

/* Rules, one for each op. */
ir_rule lower_concatenate, lower_convert, lower_dot, lower_convolution, lower_reduce,
    lower_reduce_window, lower_scatter, lower_sort, lower_top_k;

/* For a slice, a gather or a select that reads a part of a dot. */
ir_rule lower_sampled_product;

/* How the program around a dot_general uses its values. All false says nothing. */
typedef struct {
    bool transposed_next;              /* the result is wanted transposed */
    bool is_only_reader[2];            /* of each operand */
    bool is_constant[2], is_padded[2]; /* as in a contraction_operand */
} product_use;

/* A dot_general on new values. */
ir_value *lower_contraction(ir_rewriter *rewriter, ir_value *lhs, ir_value *rhs,
                            const ir_ints *attrs, wf_dtype result, product_use use);

/* The type in which a contraction multiplies and adds. */
wf_dtype accumulator_dtype(wf_dtype operand, wf_dtype result);

/* The type of its factors, which stay narrow if a matrix instruction takes them so. */
wf_dtype factor_dtype(const codegen_target *target, wf_dtype operand, wf_dtype result);

typedef struct {
    int64_t low, high; /* both included */
} integer_range;

/* One that holds every element of an integer of up to 32 bits. */
integer_range range_of_integer(const ir_value *x);

/* A sum, in blocks where it is long. */
ir_value *lower_sum(ir_rewriter *rewriter, ir_value *x, ir_ints dimensions);

/* The running sums, or the like, along one dimension. */
ir_value *lower_running(ir_rewriter *rewriter, ir_op op, ir_value *x, int along);

/* One value of an old region of scalars, where its arguments are new arrays of one shape. */
ir_value *apply_to_arrays(ir_rewriter *rewriter, const ir_region *region, const ir_value *value,
                          ir_values arguments);

/* Whether a reduce is an argmax or an argmin. */
bool is_extremum_search(const ir_node *node);

/* The op by which a region combines one of its pairs with no help from the others, or IR_OP_COUNT.
 */
ir_op own_combiner_op(const ir_region *region, int position);

/* Whether a reduce gives the same result in any order, rounding aside. */
bool reduction_commutes(const ir_node *node);

/* Whether a scatter's region gives just the update. */
bool overwrites(const ir_region *region);

/* Whether a dimension of a scatter's operand has one in the updates; and a window's extent along
 * each of the operand's. */
bool is_in_scatter_window(const ir_node *scatter, int dimension);
ir_dims scatter_window_shape(const ir_node *scatter);

/* A bit for each dimension of the updates along which two of them may land on one element. */
uint32_t colliding_dimensions(const ir_node *scatter);

/* Each row of x at the same row of `positions`. */
ir_value *take_in_rows(ir_builder *b, ir_value *x, ir_value *positions);

/* The first `keep` of each row of keys, once sorted. `bits` is as for SORT_KEYS_BITS. */
ir_value *build_sort_keys(ir_builder *b, ir_value *keys, int64_t keep, ir_ints bits);

/* Each of [rows, length] as the first `keep` of each of its parts, sorted and side by side. */
ir_value *sort_parts(ir_builder *b, ir_value *keys, int64_t part_length, int64_t keep);

/* A sort's operand with the sorted dimension last, or a result with it put back. */
ir_value *swap_sorted_dimension(ir_builder *b, const ir_node *sort, ir_value *x);

/* One of the weft.* ops with one result. */
ir_value *build_lowered(ir_builder *builder, ir_op op, ir_values operands, const ir_ints *attrs,
                        ir_type type);

/* A concatenation of that type, as an update for each part. */
ir_value *write_each_part(ir_builder *b, ir_values parts, int64_t along, ir_type type);

/* The same value, which fusion must put in memory. */
ir_value *build_store(ir_builder *builder, ir_value *x);

#endif
