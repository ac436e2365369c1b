/* Lowering of reduce. A long reduction becomes two: of blocks, then of their
 * results. That bounds the rounding error, gives threads something to share, and fixes the order
 * by shape alone. */
#include "codegen/lower/reduction.h"

#include "codegen/math/elementwise.h"
#include "codegen/schedule.h"
#include "ir/query.h"
#include "support/integer.h"

combiner combiner_for(ir_rewriter *rewriter, const ir_node *node) {
    return (combiner){rewriter, ir_combiner_op(node->regions[0]), node->regions[0]};
}

ir_value **copy_values(const combiner *how, ir_values values) {
    return COPY_ARRAY(how->rewriter->builder->module->memory, ir_value *, values.at, values.count);
}

ir_values build_combining(const combiner *how, ir_op op, ir_values operands, const ir_ints *attrs) {
    ir_builder *b = how->rewriter->builder;
    ir_region *region = how->op == IR_OP_COUNT
                            ? ir_rewrite_region(how->rewriter, how->region)
                            : ir_combiner(b, how->op, operands.at[0]->type.dtype);
    ir_request request = {op, operands, attrs, .region_count = 1, .regions = &region};
    if (op == IR_CUMULATIVE) {
        ir_type *types = NEW_ARRAY(b->module->memory, ir_type, operands.count / 2);
        request.types = types;
        for (; request.type_count < operands.count / 2; request.type_count++)
            types[request.type_count] = operands.at[request.type_count]->type;
    }
    return ir_build(b, &request)->results;
}

enum { MOST_COSTED_VALUES = 128 };

/* The vector instructions that an element takes, of the nearest elementwise ops that make it. */
static int64_t cost_of_making(const ir_value *x) {
    const ir_value *found[MOST_COSTED_VALUES] = {x};
    int count = 1;
    int64_t cost = 0;
    for (int next = 0; next < count; next++) {
        const ir_node *node = found[next]->node;
        if (!node || ir_class_of(node) != CLASS_ELEMENTWISE) continue;
        cost += elementwise_cost(node);
        EACH (i, node->operands) {
            int seen = 0;
            while (seen < count && found[seen] != node->operands.at[i]) seen++;
            if (seen == count && count < MOST_COSTED_VALUES) found[count++] = node->operands.at[i];
        }
    }
    return cost;
}

/* Where results are few and elements costly, blocks are shorter, or threads would have too few. */
static int64_t block_along_rows(const ir_value *x, int64_t reduced) {
    enum { LONGEST = 16384, SHORTEST = 1024, BLOCKS_TO_SHARE = 64 };
    enum { BLOCK_COST = 1 << 19 }; /* over its elements; some 16,000 cycles with 16 lanes */
    int64_t elements = ir_elements(x->type);
    /* Blocks of a vocabulary such as 50,257 would be padded, and so could not share a map's loop.
     */
    if (elements / reduced >= BLOCKS_TO_SHARE && reduced < (int64_t)4 * LONGEST) return reduced;
    if (reduced < (int64_t)8 * SHORTEST || elements / reduced >= BLOCKS_TO_SHARE) return LONGEST;
    int64_t cost = cost_of_making(x);
    int64_t length = LONGEST;
    while (length > SHORTEST && length * cost > BLOCK_COST && elements / length < BLOCKS_TO_SHARE)
        length /= 2;
    return length;
}

/* How many elements one block of a reduction should combine. A reduction along rows has an
 * accumulator in every lane, and one down columns has just one for each result. */
static int64_t block_elements(const ir_value *x, ir_ints dimensions, int64_t reduced) {
    enum {
        DOWN_NARROW_COLUMNS = 1024,
        DOWN_COLUMNS = 256,
        FEWEST = 32,
        BLOCKS_TO_SHARE = 16,
        NARROW = 16,
        SMALL = 1 << 16
    };
    ir_type type = x->type;
    int64_t inner = 1;
    for (int d = type.rank - 1; d >= 0 && (type.dims[d] == 1 || ir_ints_find(dimensions, d) < 0);
         d--)
        inner *= type.dims[d];
    if (inner == 1) return block_along_rows(x, reduced);
    if (inner < NARROW) return DOWN_NARROW_COLUMNS;
    int64_t outer = ir_elements(type) / reduced / inner;
    if (outer >= BLOCKS_TO_SHARE || ir_elements(type) < SMALL) return DOWN_COLUMNS;
    return clamp_i64(reduced * outer / BLOCKS_TO_SHARE, FEWEST, DOWN_COLUMNS);
}

int64_t block_length(int64_t size, int64_t wanted) {
    enum { LONG = 1024, LANES = 16 }; /* a long block lies along vectors, and should fill them */
    int64_t fewest = ceil_divide(size, wanted);
    for (int64_t length = wanted; 2 * length > wanted; length--)
        if (size % length == 0 && length % LANES == 0 && wanted >= LONG) return length;
    for (int64_t length = wanted; 2 * length > wanted; length--)
        if (size % length == 0) return length;
    return wanted < LONG ? ceil_divide(size, fewest) : wanted;
}

ir_value *cut_into_blocks(ir_builder *b, ir_value *x, ir_value *padding, int along,
                          int64_t length) {
    int64_t size = x->type.dims[along];
    int64_t dims[WF_MAX_RANK];
    for (int d = 0; d < x->type.rank; d++) dims[d + (d >= along)] = x->type.dims[d];
    dims[along] = ceil_divide(size, length);
    dims[along + 1] = length;
    x = ir_pad_along(b, x, padding, along, 0, round_up(size, length) - size);
    return ir_reshape(b, x, (ir_ints){x->type.rank + 1, dims});
}

ir_values reduce_in_blocks(const combiner *how, ir_values operands, ir_ints dimensions,
                           bool commutes) {
    ir_builder *b = how->rewriter->builder;
    ir_type type = operands.at[0]->type;
    int64_t reduced = 1;
    int along = type.rank; /* the outermost reduced dimension that is longer than 1 */
    EACH (i, dimensions) {
        reduced *= type.dims[dimensions.at[i]];
        if (type.dims[dimensions.at[i]] > 1 && dimensions.at[i] < along)
            along = (int)dimensions.at[i];
    }
    enum { FEWEST_BLOCKS = 3 };
    const codegen_target *target = target_of(how->rewriter);
    bool keeps_order = target->schedule->reduction_block != NULL;
    int64_t wanted = keeps_order ? target->schedule->reduction_block(target, type, dimensions,
                                                                     cost_of_making(operands.at[0]))
                                 : block_elements(operands.at[0], dimensions, reduced);
    if (!(commutes || keeps_order) || reduced < FEWEST_BLOCKS * wanted || type.rank == WF_MAX_RANK)
        return build_combining(how, IR_REDUCE, operands, &dimensions);

    int64_t size = type.dims[along];
    int64_t length = block_length(size, max_i64(1, wanted / (reduced / size)));
    int count = operands.count / 2;
    ir_value **within = copy_values(how, operands);
    for (int i = 0; i < count; i++) {
        if (how->op != IR_OP_COUNT) within[count + i] = ir_identity(b, how->op, type.dtype);
        if (length > 1) within[i] = cut_into_blocks(b, within[i], within[count + i], along, length);
    }
    int64_t inner[WF_MAX_RANK];
    int inner_count = 0;
    int64_t blocks_at = along;
    EACH (i, dimensions) {
        int64_t d = dimensions.at[i];
        if (d != along || length > 1) inner[inner_count++] = d + (d >= along && length > 1);
        blocks_at -= d < along;
    }
    ir_values partial = reduce_in_blocks(how, (ir_values){operands.count, within},
                                         (ir_ints){inner_count, inner}, true);
    ir_value **across = copy_values(how, operands);
    EACH (i, partial) across[i] = partial.at[i];
    return reduce_in_blocks(how, (ir_values){operands.count, across}, IR_INTS(blocks_at), true);
}

ir_value *lower_sum(ir_rewriter *rewriter, ir_value *x, ir_ints dimensions) {
    combiner how = {rewriter, IR_ADD, NULL};
    ir_value *zero = ir_fill_int(rewriter->builder, (ir_type){.dtype = x->type.dtype}, 0);
    return reduce_in_blocks(&how, IR_VALUES(x, zero), dimensions, true).at[0];
}

ir_values widen_for_combining(const combiner *how, ir_values operands) {
    wf_dtype dtype = operands.at[0]->type.dtype;
    if (how->op == IR_OP_COUNT || (dtype != WF_F16 && dtype != WF_BF16)) return operands;
    ir_value **wide = copy_values(how, operands);
    EACH (i, operands) wide[i] = ir_convert(how->rewriter->builder, wide[i], WF_F32);
    return (ir_values){operands.count, wide};
}

bool give_narrowed(ir_builder *b, const ir_node *node, ir_values wide, ir_value **results) {
    EACH (i, wide) results[i] = ir_convert(b, wide.at[i], node->results.at[i]->type.dtype);
    return true;
}

/* An argmax of a few elements is comparisons of slices, so that it fuses with its neighbours, as in
 * jnp.select. Fusion unrolls a short reduction by itself only if it has one result. */
static bool unroll_search(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                          ir_value **results) {
    enum { MOST_ELEMENTS = 4 };
    ir_ints dimensions = node->attrs[REDUCE_DIMENSIONS];
    if (dimensions.count != 1 || !is_extremum_search(node)) return false;
    ir_builder *b = rewriter->builder;
    int along = (int)dimensions.at[0];
    int64_t count = operands.at[0]->type.dims[along];
    if (count > MOST_ELEMENTS) return false;
    ir_ints shape = ir_shape(node->results.at[0]->type);
    for (int i = 0; i < 2; i++) results[i] = ir_broadcast(b, operands.at[2 + i], shape, IR_NO_INTS);
    for (int64_t at = 0; at < count; at++) {
        ir_value *arguments[4] = {results[0], results[1]};
        for (int i = 0; i < 2; i++)
            arguments[2 + i] =
                ir_reshape(b, ir_slice_along(b, operands.at[i], along, at, at + 1), shape);
        ir_values best = ir_rewrite_inline(rewriter, node->regions[0], (ir_values){4, arguments});
        EACH (i, best) results[i] = best.at[i];
    }
    return true;
}

/* Reducing the dimension along which arrays were stacked combines them, with no stack. */
static bool combine_stacked(const combiner *how, const ir_node *node, ir_values operands,
                            ir_value **results) {
    enum { MOST_PARTS = 64 };
    const ir_value *stack = node->operands.at[0];
    if (how->op == IR_OP_COUNT || !ir_is(stack, IR_CONCATENATE)) return false;
    int64_t along = ir_attr(stack->node, CONCATENATE_DIMENSION);
    ir_values parts = stack->node->operands;
    if (!ir_ints_equal(node->attrs[REDUCE_DIMENSIONS], IR_INTS(along)) || parts.count > MOST_PARTS)
        return false;
    EACH (i, parts)
        if (parts.at[i]->type.dims[along] != 1) return false;
    ir_builder *b = how->rewriter->builder;
    ir_ints shape = ir_shape(node->results.at[0]->type);
    parts = widen_for_combining(how, ir_rewrite_values(how->rewriter, parts));
    ir_value *all = ir_broadcast(b, widen_for_combining(how, operands).at[1], shape, IR_NO_INTS);
    EACH (i, parts) all = ir_binary(b, how->op, all, ir_reshape(b, parts.at[i], shape));
    return give_narrowed(b, node, IR_VALUES(all), results);
}

ir_op own_combiner_op(const ir_region *region, int position) {
    ir_value *pair[] = {region->parameters.at[position],
                        region->parameters.at[region->results.count + position]};
    ir_region alone = {.parameters = {.at = pair, .count = 2},
                       .results = {1, &region->results.at[position]}};
    return ir_combiner_op(&alone);
}

/* Results that have nothing to do with each other, such as a minimum and a maximum, are plain
 * reductions, which may take any order. Fusion puts them in one loop again. */
static bool reduce_apart(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                         ir_value **results) {
    int count = node->results.count;
    if (count == 1) return false;
    EACH (i, node->results)
        if (own_combiner_op(node->regions[0], i) == IR_OP_COUNT) return false;
    EACH (i, node->results) {
        combiner how = {rewriter, own_combiner_op(node->regions[0], i), NULL};
        ir_values own =
            widen_for_combining(&how, IR_VALUES(operands.at[i], operands.at[count + i]));
        ir_value *wide = reduce_in_blocks(&how, own, node->attrs[REDUCE_DIMENSIONS], true).at[0];
        results[i] = ir_convert(rewriter->builder, wide, node->results.at[i]->type.dtype);
    }
    return true;
}

bool lower_reduce(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                  ir_value **results) {
    if (unroll_search(rewriter, node, operands, results)) return true;
    if (reduce_apart(rewriter, node, operands, results)) return true;
    combiner how = combiner_for(rewriter, node);
    if (combine_stacked(&how, node, operands, results)) return true;
    ir_values wide = reduce_in_blocks(&how, widen_for_combining(&how, operands),
                                      node->attrs[REDUCE_DIMENSIONS], reduction_commutes(node));
    return give_narrowed(rewriter->builder, node, wide, results);
}

/* JAX sums narrow integers in 32 bits. Where the sum is narrowed again, the upper bits are lost
 * anyway. */
bool lower_convert(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                   ir_value **results) {
    (void)operands;
    const ir_value *sum = node->operands.at[0];
    wf_dtype narrow = node->results.at[0]->type.dtype;
    const lowering *state = rewriter->user;
    if (!ir_is(sum, IR_REDUCE) || ir_combiner_op(sum->node->regions[0]) != IR_ADD ||
        state->uses[sum->id] != 1 || !dtype_is(narrow, KIND_INTEGER) ||
        !dtype_is(sum->type.dtype, KIND_INTEGER) ||
        dtype_size(narrow) >= dtype_size(sum->type.dtype))
        return false;
    const ir_value *terms = sum->node->operands.at[0];
    if (!ir_is(terms, IR_CONVERT) || terms->node->operands.at[0]->type.dtype != narrow)
        return false;
    ir_values old = IR_VALUES(terms->node->operands.at[0], sum->node->operands.at[1]);
    ir_values own = ir_rewrite_values(rewriter, old);
    combiner how = {rewriter, IR_ADD, NULL};
    own = IR_VALUES(own.at[0], ir_convert(rewriter->builder, own.at[1], narrow));
    results[0] = reduce_in_blocks(&how, own, sum->node->attrs[REDUCE_DIMENSIONS], true).at[0];
    return true;
}
