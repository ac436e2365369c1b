/* A product of which only a part is read computes only that part: a slice of it, a few gathered
 * elements, or one element of each row, as in a trace. */
#include "codegen/lower/lower.h"

/* A sampled element gathers its row and column, so it takes as long as this many in tiles (Zen 5).
 */
enum { TILED_ELEMENTS_A_SAMPLE = 128 };

/* The dot that made an old value, if nothing else uses that and both are in the user's region. */
static const ir_node *only_product(const ir_rewriter *rewriter, const ir_node *user,
                                   const ir_value *old) {
    const lowering *state = rewriter->user;
    bool is_alone = ir_is(old, IR_DOT) && state->uses[old->id] == 1 &&
                    old->region == user->results.at[0]->region;
    return is_alone ? old->node : NULL;
}

/* Where one operand's dimensions are in a dot's result; -1 for those that are contracted. */
static ir_dims places_in_result(const ir_node *dot, int side) {
    ir_ints batch = dot->attrs[DOT_LHS_BATCH + side],
            contracted = dot->attrs[DOT_LHS_CONTRACT + side];
    int64_t next = batch.count;
    if (side) next = dot->operands.at[0]->type.rank - contracted.count;
    ir_dims places = {0};
    for (int d = 0; d < dot->operands.at[side]->type.rank; d++) {
        int64_t place = ir_ints_find(batch, d);
        if (place < 0 && ir_ints_find(contracted, d) < 0) place = next++;
        ir_dims_push(&places, place);
    }
    return places;
}

static ir_value *sliced_product(ir_rewriter *rewriter, const ir_node *slice, const ir_node *dot) {
    ir_value *factors[2];
    for (int side = 0; side < 2; side++) {
        ir_value *x = rewriter->map[dot->operands.at[side]->id];
        ir_dims places = places_in_result(dot, side), limits = ir_dims_of(ir_shape(x->type));
        ir_dims starts = ir_dims_filled(places.count, 0), strides = ir_dims_filled(places.count, 1);
        EACH (d, places) {
            if (places.at[d] < 0) continue;
            starts.at[d] = slice->attrs[SLICE_STARTS].at[places.at[d]];
            limits.at[d] = slice->attrs[SLICE_LIMITS].at[places.at[d]];
            strides.at[d] = slice->attrs[SLICE_STRIDES].at[places.at[d]];
        }
        factors[side] = ir_slice(rewriter->builder, x, ir_dims_view(&starts), ir_dims_view(&limits),
                                 ir_dims_view(&strides));
    }
    return lower_contraction(rewriter, factors[0], factors[1], dot->attrs,
                             dot->results.at[0]->type.dtype, (product_use){0});
}

/* One operand as [vectors, depth]; and in the result's shape, the vector that each element takes.
 */
static ir_value *as_vectors(ir_rewriter *rewriter, const ir_node *dot, int side,
                            ir_value **numbers) {
    ir_builder *b = rewriter->builder;
    ir_value *x = rewriter->map[dot->operands.at[side]->id];
    ir_type result = dot->results.at[0]->type;
    ir_dims places = places_in_result(dot, side), order = {0}, sizes = {0}, spread = {0};
    int64_t count = 1;
    for (int place = 0; place < result.rank; place++) {
        int d = ir_ints_find(ir_dims_view(&places), place);
        if (d < 0) continue;
        ir_dims_push(&order, d);
        ir_dims_push(&sizes, result.dims[place]);
        ir_dims_push(&spread, place);
        count *= result.dims[place];
    }
    ir_ints contracted = dot->attrs[DOT_LHS_CONTRACT + side];
    EACH (i, contracted) ir_dims_push(&order, contracted.at[i]);
    ir_value *line = ir_iota(b, ir_tensor(count > INT32_MAX ? WF_I64 : WF_I32, IR_INTS(count)), 0);
    *numbers = ir_broadcast(b, ir_reshape(b, line, ir_dims_view(&sizes)), ir_shape(result),
                            ir_dims_view(&spread));
    return ir_reshape(b, ir_transpose(b, x, ir_dims_view(&order)),
                      IR_INTS(count, ir_elements(x->type) / count));
}

/* Does to an array of the product's shape what was to be done to the product. */
typedef ir_value *sampler(ir_builder *b, ir_value *x, const void *user);

static ir_value *sampled_product(ir_rewriter *rewriter, const ir_node *dot, sampler *sample,
                                 const void *user) {
    ir_builder *b = rewriter->builder;
    ir_value *factors[2], *numbers = NULL;
    for (int side = 0; side < 2; side++) {
        ir_value *vectors = as_vectors(rewriter, dot, side, &numbers);
        numbers = sample(b, numbers, user);
        ir_ints attrs[GATHER_ATTRS] = {[INDEXING_WINDOW_DIMS] = IR_INTS(1),
                                       [INDEXING_COLLAPSED_DIMS] = IR_INTS(0),
                                       [INDEXING_INDEX_MAP] = IR_INTS(0),
                                       [INDEXING_VECTOR_DIM] = IR_INTS(1),
                                       [GATHER_SLICE_SIZES] = IR_INTS(1, vectors->type.dims[1])};
        ir_value *line =
            build_store(b, ir_reshape(b, numbers, IR_INTS(ir_elements(numbers->type))));
        ir_request request = {IR_GATHER, IR_VALUES(vectors, line), attrs};
        factors[side] = ir_build(b, &request)->results.at[0];
    }
    ir_ints attrs[DOT_ATTRS] = {IR_INTS(0), IR_INTS(0), IR_INTS(1), IR_INTS(1), IR_INTS(0)};
    ir_value *sums = lower_contraction(rewriter, factors[0], factors[1], attrs,
                                       dot->results.at[0]->type.dtype, (product_use){0});
    return ir_reshape(b, sums, ir_shape(numbers->type));
}

typedef struct {
    const ir_node *node;
    ir_value *indices;
} gathering;

static ir_value *gather_again(ir_builder *b, ir_value *x, const void *user) {
    const gathering *given = user;
    ir_request request = {IR_GATHER, IR_VALUES(x, given->indices), given->node->attrs};
    return ir_build(b, &request)->results.at[0];
}

/* A mask that holds where the position along one dimension is a number that does not vary along it.
 */
typedef struct {
    int along;
    ir_value *positions;
} one_hot;

static bool find_one_hot(ir_builder *b, const ir_value *mask, one_hot *found) {
    if (ir_is(mask, IR_BROADCAST)) {
        ir_ints places = mask->node->attrs[BROADCAST_DIMENSIONS];
        if (!find_one_hot(b, mask->node->operands.at[0], found)) return false;
        found->along = (int)places.at[found->along];
        found->positions = ir_broadcast(b, found->positions, ir_shape(mask->type), places);
        return true;
    }
    if (!ir_is(mask, IR_COMPARE) || ir_attr(mask->node, COMPARE_DIRECTION) != IR_EQ) return false;
    for (int side = 1; side >= 0; side--) {
        ir_value *counter = mask->node->operands.at[side], *other = mask->node->operands.at[!side];
        if (!ir_is(counter, IR_BROADCAST) || !ir_is(other, IR_BROADCAST)) continue;
        const ir_value *line = counter->node->operands.at[0];
        bool counts_exactly = dtype_is(line->type.dtype, KIND_INTEGER) &&
                              dtype_size(line->type.dtype) >= 4 &&
                              ir_elements(line->type) <= INT32_MAX;
        if (!ir_is(line, IR_IOTA) || line->type.rank != 1 || !counts_exactly) continue;
        *found = (one_hot){(int)counter->node->attrs[BROADCAST_DIMENSIONS].at[0], other};
        if (ir_ints_find(other->node->attrs[BROADCAST_DIMENSIONS], found->along) < 0) return true;
    }
    return false;
}

/* Gives the other dimensions, and then one of size 1. */
static ir_value *take_hot(ir_builder *b, ir_value *x, const void *user) {
    const one_hot *mask = user;
    ir_dims order = {0};
    for (int d = 0; d < x->type.rank; d++)
        if (d != mask->along) ir_dims_push(&order, d);
    ir_dims_push(&order, mask->along);
    ir_value *positions = ir_slice_along(b, mask->positions, mask->along, 0, 1);
    return take_in_rows(b, ir_transpose(b, x, ir_dims_view(&order)),
                        ir_transpose(b, positions, ir_dims_view(&order)));
}

static ir_value *masked_product(ir_rewriter *rewriter, const ir_node *dot, ir_values operands) {
    ir_builder *b = rewriter->builder;
    ir_ints shape = ir_shape(dot->results.at[0]->type);
    one_hot mask;
    if (operands.at[0]->type.rank != shape.count || !find_one_hot(b, operands.at[0], &mask) ||
        shape.at[mask.along] < TILED_ELEMENTS_A_SAMPLE)
        return NULL;
    ir_dims kept = ir_dims_of(shape), all = ir_dims_range(0, shape.count);
    kept.at[mask.along] = 1;
    ir_value *hot =
        ir_reshape(b, sampled_product(rewriter, dot, take_hot, &mask), ir_dims_view(&kept));
    return ir_select(b, operands.at[0], ir_broadcast(b, hot, shape, ir_dims_view(&all)),
                     operands.at[2]);
}

bool lower_sampled_product(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                           ir_value **results) {
    if (node->op != IR_SLICE && node->op != IR_GATHER && node->op != IR_SELECT) return false;
    const ir_node *dot = only_product(rewriter, node, node->operands.at[node->op == IR_SELECT]);
    if (!dot) return false;
    ir_value *made = NULL;
    if (node->op == IR_SLICE) {
        made = sliced_product(rewriter, node, dot);
    } else if (node->op == IR_SELECT) {
        made = masked_product(rewriter, dot, operands);
    } else if (ir_elements(node->results.at[0]->type) <=
               ir_elements(dot->results.at[0]->type) / TILED_ELEMENTS_A_SAMPLE) {
        made = sampled_product(rewriter, dot, gather_again, &(gathering){node, operands.at[1]});
    }
    if (made) results[0] = made;
    return made;
}
