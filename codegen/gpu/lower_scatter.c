/* Rewrites a scatter whose updates may collide, so that a GPU's threads can share it: as one that
 * has an atomic instruction, or else as one whose indices are sorted. */
#include "codegen/gpu/scatter.h"

#include "codegen/gpu/gpu.h"
#include "codegen/lower/lower.h"
#include "ir/query.h"
#include "support/integer.h"

static ir_values build_scatter(ir_builder *b, ir_values operands, const ir_ints *attrs,
                               ir_region *region) {
    ir_request request = {IR_SCATTER, operands, attrs, .region_count = 1, .regions = &region};
    return ir_build(b, &request)->results;
}

static ir_value *scatter_by(ir_builder *b, const ir_node *node, ir_op op, ir_values operands) {
    ir_region *region = ir_combiner(b, op, operands.at[0]->type.dtype);
    return build_scatter(b, operands, node->attrs, region).at[0];
}

/* x[positions], along its first dimension. */
static ir_value *take_rows(ir_builder *b, ir_value *x, ir_value *positions) {
    int rank = positions->type.rank;
    ir_dims window = ir_dims_range(rank, rank + x->type.rank - 1);
    ir_dims sizes = ir_dims_of(ir_shape(x->type));
    sizes.at[0] = 1;
    ir_ints attrs[GATHER_ATTRS] = {
        [INDEXING_WINDOW_DIMS] = ir_dims_view(&window),
        [INDEXING_COLLAPSED_DIMS] = IR_INTS(0),
        [INDEXING_INDEX_MAP] = IR_INTS(0),
        [INDEXING_VECTOR_DIM] = IR_INTS(rank),
        [GATHER_SLICE_SIZES] = ir_dims_view(&sizes),
    };
    return ir_build(b, &(ir_request){IR_GATHER, IR_VALUES(x, positions), attrs})->results.at[0];
}

/* Sorting the indices. */

/* The dimensions of x that are not `last` as one, followed by those. */
static ir_value *as_list(ir_builder *b, ir_value *x, ir_ints last) {
    ir_dims order = {0}, shape = {1, {1}};
    for (int d = 0; d < x->type.rank; d++) {
        if (ir_ints_find(last, d) >= 0) continue;
        ir_dims_push(&order, d);
        shape.at[0] *= x->type.dims[d];
    }
    EACH (i, last) {
        if (last.at[i] == x->type.rank) continue;
        ir_dims_push(&order, last.at[i]);
        ir_dims_push(&shape, x->type.dims[last.at[i]]);
    }
    return ir_reshape(b, ir_transpose(b, x, ir_dims_view(&order)), ir_dims_view(&shape));
}

/* As [windows, components] of i64, with a further component for each batch dimension. */
static ir_value *listed_indices(ir_builder *b, const ir_node *node, ir_value *indices) {
    ir_ints vector = node->attrs[INDEXING_VECTOR_DIM], batch = node->attrs[INDEXING_INDICES_BATCH];
    ir_value *listed = as_list(b, ir_convert(b, indices, WF_I64), vector);
    int64_t windows = listed->type.dims[0];
    ir_value *parts[WF_MAX_RANK + 1];
    parts[0] = ir_reshape(b, listed, IR_INTS(windows, node->attrs[INDEXING_INDEX_MAP].count));
    ir_dims shape = ir_dims_of(ir_shape(indices->type));
    if (vector.at[0] < shape.count) shape.at[vector.at[0]] = 1;
    EACH (i, batch) {
        ir_value *own = ir_iota(b, ir_tensor(WF_I64, ir_dims_view(&shape)), (int)batch.at[i]);
        parts[1 + i] = ir_reshape(b, own, IR_INTS(windows, 1));
    }
    return ir_concatenate(b, (ir_values){1 + batch.count, parts}, 1);
}

/* The stable order of the windows by where they start, with those out of range last. */
static ir_value *order_of_windows(ir_rewriter *rewriter, ir_value *indices, ir_type operand,
                                  ir_ints map) {
    ir_builder *b = rewriter->builder;
    int64_t windows = indices->type.dims[0], places = 1;
    ir_ints shape = IR_INTS(windows);
    ir_type type = ir_tensor(WF_U64, shape);
    ir_value *place = ir_fill_int(b, type, 0), *fits = ir_fill_int(b, ir_tensor(WF_BOOL, shape), 1);
    EACH (i, map) {
        ir_value *own = ir_reshape(b, ir_slice_along(b, indices, 1, i, i + 1), shape);
        own = ir_convert(b, own, WF_U64);
        ir_value *size = ir_fill_int(b, type, operand.dims[map.at[i]]);
        fits = ir_binary(b, IR_AND, fits, ir_compare(b, IR_LT, own, size));
        place = ir_binary(b, IR_ADD, ir_binary(b, IR_MULTIPLY, place, size), own);
        places *= operand.dims[map.at[i]];
    }
    int position_bits = log2_from(windows), end = position_bits + log2_from(places + 1);
    place = ir_select(b, fits, place, ir_fill_int(b, type, places));
    ir_value *keys = ir_binary(b, IR_SHIFT_LEFT, place, ir_fill_int(b, type, position_bits));
    keys = ir_binary(b, IR_OR, keys, ir_iota(b, type, 0));
    if (end <= 32) keys = ir_convert(b, keys, WF_U32);
    keys = build_sort_keys(b, keys, windows, IR_INTS(position_bits, end));
    prepare_for_kernel(rewriter, keys->node, keys->node->operands, &keys);
    ir_value *positions = ir_fill_int(b, keys->type, (INT64_C(1) << position_bits) - 1);
    return ir_binary(b, IR_AND, keys, positions);
}

static ir_values scatter_sorted(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                                ir_region *region) {
    ir_builder *b = rewriter->builder;
    int count = operands.count / 2;
    ir_type type = operands.at[0]->type;
    ir_ints batch = node->attrs[INDEXING_OPERAND_BATCH], window = node->attrs[INDEXING_WINDOW_DIMS];
    ir_dims map = ir_dims_of(node->attrs[INDEXING_INDEX_MAP]), collapsed = {0};
    EACH (i, batch) ir_dims_push(&map, batch.at[i]);
    for (int d = 0; d < type.rank; d++)
        if (!is_in_scatter_window(node, d)) ir_dims_push(&collapsed, d);
    ir_value *indices = listed_indices(b, node, operands.at[count]);
    ir_value *order = order_of_windows(rewriter, indices, type, ir_dims_view(&map));
    ir_value **sorted = COPY_ARRAY(b->module->memory, ir_value *, operands.at, operands.count);
    sorted[count] = take_rows(b, indices, order);
    for (int i = count + 1; i < operands.count; i++)
        sorted[i] = take_rows(b, as_list(b, operands.at[i], window), order);
    ir_dims last = ir_dims_range(1, 1 + window.count);
    ir_ints attrs[SCATTER_ATTRS] = {
        [INDEXING_WINDOW_DIMS] = ir_dims_view(&last),
        [INDEXING_COLLAPSED_DIMS] = ir_dims_view(&collapsed),
        [INDEXING_INDEX_MAP] = ir_dims_view(&map),
        [INDEXING_VECTOR_DIM] = IR_INTS(1),
        [SCATTER_SORTED] = IR_INTS(1),
    };
    return build_scatter(b, (ir_values){operands.count, sorted}, attrs, region);
}

/* A scatter whose updates to one element must be applied in their order. */
static ir_values scatter_in_order(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                                  ir_region *region) {
    enum { SORT_STEPS = 4 }; /* a sort takes as long as so many times the ordered updates */
    const grid_costs *costs = &target_of(rewriter)->costs.grid;
    int64_t updates = ir_elements(operands.at[operands.count - 1]->type);
    int64_t steps = most_collisions(node), elements = ir_elements(operands.at[0]->type);
    bool is_slow = steps > SORT_STEPS * costs->ordered_updates &&
                   updates / steps < costs->few_points && dimension_of_runs(node) < 0;
    bool has_keys = has_whole_windows(node) && node->attrs[INDEXING_INDEX_MAP].count &&
                    updates <= INT32_MAX && log2_from(updates) + log2_from(elements + 1) <= 64;
    if (is_slow && has_keys) return scatter_sorted(rewriter, node, operands, region);
    return build_scatter(rewriter->builder, operands, node->attrs, region);
}

/* Scatters of one array. */

/* Whether a pass over the operand costs little beside the updates. */
static bool affords_a_pass(ir_values operands) {
    enum { ELEMENTS_AN_UPDATE = 16, FEW_ELEMENTS = 1 << 20 /* which take as long as a launch */ };
    int64_t elements = ir_elements(operands.at[0]->type);
    return elements <= FEW_ELEMENTS ||
           elements / ELEMENTS_AN_UPDATE <= ir_elements(operands.at[2]->type);
}

/* The last update to land on an element wins, and that is the one with the greatest position. */
static ir_value *overwrite_by_winners(ir_builder *b, const ir_node *node, ir_values operands) {
    ir_value *x = operands.at[0];
    ir_value *updates = ir_reshape(b, operands.at[2], IR_INTS(ir_elements(operands.at[2]->type)));
    wf_dtype counter = ir_elements(updates->type) > INT32_MAX ? WF_I64 : WF_I32;
    ir_value *positions = ir_reshape(b, ir_iota(b, ir_tensor(counter, ir_shape(updates->type)), 0),
                                     ir_shape(operands.at[2]->type));
    ir_value *none = ir_fill_int(b, ir_tensor(counter, ir_shape(x->type)), -1);
    ir_value *winners = scatter_by(b, node, IR_MAXIMUM, IR_VALUES(none, operands.at[1], positions));
    return ir_select(b, ir_compare(b, IR_EQ, winners, none), x, take_rows(b, updates, winners));
}

static ir_value *overwrite(ir_rewriter *rewriter, const ir_node *node, ir_values operands) {
    ir_builder *b = rewriter->builder;
    enum { ELEMENTS_A_STEP = 16384 }; /* of a pass, that take as long as an update in order */
    bool beats_steps = ir_elements(operands.at[0]->type) / ELEMENTS_A_STEP <= most_collisions(node);
    bool is_cheap = affords_a_pass(operands) || (beats_steps && !has_whole_windows(node));
    if (is_cheap && dimension_of_runs(node) < 0) return overwrite_by_winners(b, node, operands);
    ir_type scalar = {.dtype = operands.at[0]->type.dtype};
    ir_begin_region(b);
    ir_parameter(b, scalar);
    ir_region *region = ir_end_region(b, IR_VALUES(ir_parameter(b, scalar)));
    return scatter_in_order(rewriter, node, operands, region).at[0];
}

/* Threads that compare and swap one word must try again and again, so narrow types are widened to
 * those that have an instruction. */
static ir_value *combine(ir_builder *b, const ir_node *node, ir_op op, ir_values operands) {
    wf_dtype narrow = operands.at[0]->type.dtype;
    if (dtype_size(narrow) >= 4 || op == IR_MULTIPLY || !affords_a_pass(operands))
        return scatter_by(b, node, op, operands);
    wf_dtype wide = dtype_is(narrow, KIND_FLOAT) ? WF_F32 : WF_I32;
    ir_value *x = ir_convert(b, operands.at[0], wide);
    x = scatter_by(b, node, op, IR_VALUES(x, operands.at[1], ir_convert(b, operands.at[2], wide)));
    return ir_convert(b, x, narrow);
}

static bool own_overwrites(const ir_region *region, int position) {
    return region->results.at[position] == region->parameters.at[region->results.count + position];
}

static bool own_subtracts(const ir_region *region, int position) {
    const ir_value *result = region->results.at[position];
    return ir_is(result, IR_SUBTRACT) &&
           result->node->operands.at[0] == region->parameters.at[position] &&
           result->node->operands.at[1] == region->parameters.at[region->results.count + position];
}

/* Arrays that are updated by plain ops of their own, as the parts of complex numbers are. */
static bool are_apart(const ir_region *region) {
    EACH (i, region->results)
        if (own_combiner_op(region, i) == IR_OP_COUNT && !own_overwrites(region, i) &&
            !own_subtracts(region, i))
            return false;
    return true;
}

bool gpu_prepare_scatter(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                         ir_value **results) {
    ir_builder *b = rewriter->builder;
    const ir_region *region = node->regions[0];
    if (most_collisions(node) <= target_of(rewriter)->costs.grid.ordered_updates) return false;
    if (!are_apart(region)) {
        ir_values all =
            scatter_in_order(rewriter, node, operands, ir_rewrite_region(rewriter, region));
        EACH (i, all) results[i] = all.at[i];
        return true;
    }
    int count = node->results.count;
    EACH (i, node->results) {
        ir_value *x = operands.at[i], *indices = operands.at[count];
        ir_value *updates = operands.at[count + 1 + i];
        if (own_overwrites(region, i))
            results[i] = overwrite(rewriter, node, IR_VALUES(x, indices, updates));
        else if (own_subtracts(region, i))
            results[i] =
                combine(b, node, IR_ADD, IR_VALUES(x, indices, ir_unary(b, IR_NEGATE, updates)));
        else
            results[i] =
                combine(b, node, own_combiner_op(region, i), IR_VALUES(x, indices, updates));
    }
    return true;
}
