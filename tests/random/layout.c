/* Steps that move elements: layout ops, updates, gather and scatter. */
#include "tests/random/generator.h"

static ir_value *moved_from(generator *random, ir_value *result, const ir_value *x) {
    return bounded(random, result, bound_of(random, x));
}

static ir_value *joined_from(generator *random, ir_value *result, const ir_value *x,
                             const ir_value *y) {
    return bounded(random, result, fmax(bound_of(random, x), bound_of(random, y)));
}

/* How many times as large a value may grow. */
static int64_t room_for(const generator *random, const ir_value *x) {
    return random->max_elements / extent_of(ir_shape(x->type));
}

ir_value *step_broadcast(generator *random) {
    ir_value *x = pick(random, KIND_ANY, 0);
    int rank = x->type.rank + (int)between(random, !x->type.rank, 2);
    ir_dims shape = ir_dims_filled(rank, 1), map = random_permutation(random, rank), sorted = {0};
    map.count = x->type.rank;
    for (int d = 0; d < rank; d++)
        if (ir_ints_find(VIEW(map), d) >= 0) ir_dims_push(&sorted, d);
    if (chance(random, 85)) map = sorted;
    EACH (d, map) shape.at[map.at[d]] = x->type.dims[d];
    EACH (d, shape)
        if (shape.at[d] == 1)
            shape.at[d] = random_size(random, random->max_elements / extent_of(VIEW(shape)));
    return moved_from(random, ir_broadcast(random->builder, x, VIEW(shape), VIEW(map)), x);
}

static int64_t random_divisor(generator *random, int64_t size) {
    int64_t divisor = size ? between(random, 1, min_i64(size, 64)) : 1;
    while (size % divisor) divisor--;
    return divisor;
}

/* Merges and splits dimensions; doing both can leave none in common with the operand. */
ir_value *step_reshape(generator *random) {
    ir_value *x = pick(random, KIND_ANY, 0);
    ir_dims merged = {0}, shape = {0};
    for (int d = 0; d < x->type.rank; d++) {
        if (d && chance(random, 45))
            merged.at[merged.count - 1] *= x->type.dims[d];
        else
            ir_dims_push(&merged, x->type.dims[d]);
    }
    EACH (d, merged) {
        int64_t outer = chance(random, 45) ? random_divisor(random, merged.at[d]) : 0;
        if (outer) ir_dims_push(&shape, outer);
        ir_dims_push(&shape, merged.at[d] / max_i64(outer, 1));
    }
    if (chance(random, 10)) ir_dims_push(&shape, 1);
    return moved_from(random, ir_reshape(random->builder, x, VIEW(shape)), x);
}

ir_value *step_transpose(generator *random) {
    ir_value *x = pick(random, KIND_ANY, 2);
    ir_dims order =
        x->type.rank == 2 ? (ir_dims){2, {1, 0}} : random_permutation(random, x->type.rank);
    return moved_from(random, ir_transpose(random->builder, x, VIEW(order)), x);
}

/* The length of a part of a dimension: often all of it or nearly, and seldom none. */
static int64_t part_size(generator *random, int64_t size) {
    if (chance(random, 40) || !size) return size;
    if (chance(random, 2)) return 0;
    if (chance(random, 25)) return 1;
    return between(random, chance(random, 50) ? 1 : max_i64(size - 2, 1), size);
}

static ir_value *random_slice(generator *random, ir_value *x) {
    ir_dims starts = {0}, limits = {0}, strides = {0};
    for (int d = 0; d < x->type.rank; d++) {
        int64_t size = part_size(random, x->type.dims[d]);
        ir_dims_push(&starts, between(random, 0, x->type.dims[d] - size));
        ir_dims_push(&limits, starts.at[d] + size);
        ir_dims_push(&strides,
                     chance(random, 85) ? 1 : ONE_OF(random, int64_t, 2, 2, 2, 3, 3, 7, FAR));
    }
    return moved_from(random,
                      ir_slice(random->builder, x, VIEW(starts), VIEW(limits), VIEW(strides)), x);
}

ir_value *step_slice(generator *random) {
    return random_slice(random, pick(random, KIND_ANY, 1));
}

static ir_value *random_reverse(generator *random, ir_value *x) {
    ir_dims dimensions = random_subset(random, x->type.rank, 60);
    return moved_from(random, ir_reverse(random->builder, x, VIEW(dimensions)), x);
}

ir_value *step_reverse(generator *random) {
    return random_reverse(random, pick(random, KIND_ANY, 1));
}

ir_value *step_pad(generator *random) {
    ir_value *x = pick(random, KIND_ANY, 1);
    ir_value *padding = pick_typed(random, ir_tensor(x->type.dtype, IR_NO_INTS));
    ir_dims low = ir_dims_filled(x->type.rank, 0), high = low, interior = low;
    EACH (d, low) {
        if (chance(random, 35)) continue;
        int64_t crop = chance(random, 25) ? x->type.dims[d] / 2 : 0,
                most = ONE_OF(random, int, 1, 2, 9);
        low.at[d] = between(random, -crop, most);
        high.at[d] = between(random, -crop, most);
        if (chance(random, 20) && room_for(random, x) > 2) interior.at[d] = between(random, 1, 2);
        if (chance(random, 4) &&
            x->type.dims[d]) { /* spreads the elements far, and crops all but one end */
            interior.at[d] = FAR / x->type.dims[d];
            ir_dims *cropped = chance(random, 50) ? &low : &high;
            low.at[d] = high.at[d] = most;
            cropped->at[d] -= interior.at[d] * (x->type.dims[d] - 1);
        }
    }
    ir_value *padded = ir_pad(random->builder, x, padding, VIEW(low), VIEW(high), VIEW(interior));
    return joined_from(random, padded, x, padding);
}

ir_value *step_concatenate(generator *random) {
    enum { MOST_PARTS = 5 };
    ir_value *x = pick(random, KIND_ANY, 1), *parts[MOST_PARTS];
    int along = below(random, x->type.rank), count = ONE_OF(random, int, 2, 2, 2, 3, MOST_PARTS);
    int own = below(random, count);
    double bound = 0;
    for (int i = 0; i < count; i++) {
        ir_dims shape = ir_dims_of(ir_shape(x->type));
        shape.at[along] = part_size(random, shape.at[along]);
        parts[i] = i == own             ? x
                   : chance(random, 40) ? fitted(random, x, VIEW(shape))
                                        : pick_typed(random, ir_tensor(x->type.dtype, VIEW(shape)));
        bound = fmax(bound, bound_of(random, parts[i]));
    }
    return bounded(random, ir_concatenate(random->builder, (ir_values){count, parts}, along),
                   bound);
}

/* Moves elements along a dimension, and either wraps them round or pads. */
static ir_value *shifted(generator *random, ir_value *x) {
    ir_builder *builder = random->builder;
    int d = below(random, x->type.rank);
    int64_t size = x->type.dims[d], distance = min_i64(between(random, 1, 3), size);
    bool forwards = chance(random, 50);
    if (chance(random, 50)) {
        ir_value *zero = filled(random, ir_tensor(x->type.dtype, IR_NO_INTS), 0);
        int64_t start = forwards ? 0 : 2 * distance;
        return ir_slice_along(builder, ir_pad_along(builder, x, zero, d, distance, distance), d,
                              start, start + size);
    }
    int64_t cut = forwards ? size - distance : distance;
    ir_value *tail = ir_slice_along(builder, x, d, cut, size);
    return ir_concatenate(builder, IR_VALUES(tail, ir_slice_along(builder, x, d, 0, cut)), d);
}

ir_value *step_stencil(generator *random) {
    ir_value *x = pick(random, KIND_NUMBER, 1), *sum = x;
    int neighbours = 1 + below(random, 4);
    for (int i = 0; i < neighbours; i++)
        sum = ir_binary(random->builder, IR_ADD, sum, shifted(random, x));
    return bounded(random, sum, (neighbours + 1) * bound_of(random, x));
}

static wf_dtype index_dtype(generator *random) {
    return chance(random, 75) ? WF_I32 : random_dtype(random, KIND_INTEGER);
}

static ir_values random_starts(generator *random, ir_type whole, ir_ints part) {
    ir_value **starts = NEW_ARRAY(random->memory, ir_value *, whole.rank);
    ir_type type = ir_tensor(index_dtype(random), IR_NO_INTS);
    EACH (d, part) starts[d] = new_indices(random, type, whole.dims[d] - part.at[d] + 1);
    return (ir_values){whole.rank, starts};
}

static ir_dims random_part(generator *random, ir_type whole) {
    ir_dims sizes = {0};
    for (int d = 0; d < whole.rank; d++) ir_dims_push(&sizes, part_size(random, whole.dims[d]));
    return sizes;
}

static ir_value *random_dynamic_slice(generator *random, ir_value *x) {
    ir_dims sizes = random_part(random, x->type);
    ir_values starts = random_starts(random, x->type, VIEW(sizes));
    return moved_from(random, ir_dynamic_slice(random->builder, x, starts, VIEW(sizes)), x);
}

ir_value *step_dynamic_slice(generator *random) {
    return random_dynamic_slice(random, pick(random, KIND_ANY, 1));
}

/* The update is often read from the array that it is written to. */
ir_value *step_update(generator *random) {
    ir_value *x = pick(random, KIND_ANY, 1), *update;
    if (chance(random, 45)) {
        ir_dims sizes = random_part(random, x->type);
        update = pick_typed(random, ir_tensor(x->type.dtype, VIEW(sizes)));
    } else {
        update = chance(random, 50) ? random_slice(random, x) : random_dynamic_slice(random, x);
        if (chance(random, 30)) update = random_reverse(random, update);
        if (chance(random, 40))
            update = bounded(random, ir_binary(random->builder, IR_ADD, update, update),
                             2 * bound_of(random, update));
    }
    ir_values starts = random_starts(random, x->type, ir_shape(update->type));
    return joined_from(random, ir_dynamic_update_slice(random->builder, x, update, starts), x,
                       update);
}

/* Dimension numbers for a gather or a scatter, and what follows from them. */
typedef struct {
    ir_dims attrs[GATHER_ATTRS];
    ir_dims batch_shape, indices_shape, windows_shape;
    int64_t index_limit;
} indexing;

static void choose_operand_roles(generator *random, ir_type operand, indexing *plan) {
    ir_dims *attrs = plan->attrs, order = random_permutation(random, operand.rank), indexed = {0};
    for (int d = 0; d < operand.rank; d++) {
        int64_t size = operand.dims[d];
        if (size && chance(random, 12)) {
            ir_dims_push(&attrs[INDEXING_OPERAND_BATCH], d);
            ir_dims_push(&attrs[INDEXING_INDICES_BATCH], plan->batch_shape.count);
            ir_dims_push(&plan->batch_shape, size);
            ir_dims_push(&attrs[GATHER_SLICE_SIZES], 1);
            continue;
        }
        bool is_indexed = chance(random, indexed.count ? 30 : 85);
        bool is_collapsed = size && chance(random, is_indexed ? 70 : 5);
        if (is_indexed) ir_dims_push(&indexed, d);
        if (is_indexed) plan->index_limit = max_i64(plan->index_limit, size);
        if (is_collapsed) ir_dims_push(&attrs[INDEXING_COLLAPSED_DIMS], d);
        ir_dims_push(&attrs[GATHER_SLICE_SIZES], is_collapsed ? 1 : part_size(random, size));
    }
    EACH (i, order)
        if (ir_ints_find(VIEW(indexed), order.at[i]) >= 0)
            ir_dims_push(&attrs[INDEXING_INDEX_MAP], order.at[i]);
}

static void place_index_vector(generator *random, indexing *plan) {
    int length = plan->attrs[INDEXING_INDEX_MAP].count, rank = plan->batch_shape.count;
    int vector = chance(random, 80) ? rank : below(random, rank + 1);
    bool is_implied = length == 1 && vector == rank && chance(random, 30);
    ir_dims_push(&plan->attrs[INDEXING_VECTOR_DIM], vector);
    for (int d = 0; d <= rank; d++) {
        if (d == vector && !is_implied) ir_dims_push(&plan->indices_shape, length);
        if (d < rank) ir_dims_push(&plan->indices_shape, plan->batch_shape.at[d]);
    }
    ir_dims *batch = &plan->attrs[INDEXING_INDICES_BATCH];
    EACH (i, *batch) batch->at[i] += batch->at[i] >= vector;
}

static void place_windows(generator *random, indexing *plan) {
    ir_dims *attrs = plan->attrs, window = {0};
    EACH (d, attrs[GATHER_SLICE_SIZES])
        if (ir_ints_find(VIEW(attrs[INDEXING_OPERAND_BATCH]), d) < 0 &&
            ir_ints_find(VIEW(attrs[INDEXING_COLLAPSED_DIMS]), d) < 0)
            ir_dims_push(&window, attrs[GATHER_SLICE_SIZES].at[d]);
    for (int batch = 0, next = 0; batch < plan->batch_shape.count || next < window.count;) {
        bool is_window =
            next < window.count && (batch == plan->batch_shape.count || chance(random, 25));
        if (is_window) ir_dims_push(&attrs[INDEXING_WINDOW_DIMS], plan->windows_shape.count);
        ir_dims_push(&plan->windows_shape,
                     is_window ? window.at[next++] : plan->batch_shape.at[batch++]);
    }
}

static indexing choose_indexing(generator *random, ir_type operand, int extra_batch_rank) {
    indexing plan = {0};
    choose_operand_roles(random, operand, &plan);
    int64_t taken =
        extent_of(VIEW(plan.attrs[GATHER_SLICE_SIZES])) * extent_of(VIEW(plan.batch_shape));
    ir_dims extra = random_shape(random, extra_batch_rank, random->max_elements / taken);
    EACH (d, extra) ir_dims_push(&plan.batch_shape, extra.at[d]);
    place_index_vector(random, &plan);
    place_windows(random, &plan);
    return plan;
}

static ir_value *build_indexed(generator *random, ir_op op, const indexing *plan, ir_value *x,
                               ir_value *updates, ir_region *region) {
    ir_type type = ir_tensor(index_dtype(random), VIEW(plan->indices_shape));
    ir_value *operands[] = {x, new_indices(random, type, plan->index_limit), updates};
    ir_ints attrs[SCATTER_ATTRS] = {0};
    for (int i = 0; i < INDEXING_ATTRS; i++) attrs[i] = VIEW(plan->attrs[i]);
    if (op == IR_GATHER) attrs[GATHER_SLICE_SIZES] = VIEW(plan->attrs[GATHER_SLICE_SIZES]);
    return build_op(random, op, (ir_values){updates ? 3 : 2, operands}, attrs, region).at[0];
}

ir_value *step_gather(generator *random) {
    ir_value *x = pick(random, KIND_ANY, 1);
    indexing plan = choose_indexing(random, x->type, ONE_OF(random, int, 0, 1, 1, 1, 2));
    return moved_from(random, build_indexed(random, IR_GATHER, &plan, x, NULL, NULL), x);
}

static ir_region *replacing_region(ir_builder *builder, wf_dtype dtype) {
    ir_begin_region(builder);
    ir_value *old = ir_parameter(builder, ir_tensor(dtype, IR_NO_INTS));
    ir_value *update = ir_parameter(builder, old->type);
    return ir_end_region(builder, IR_VALUES(update));
}

/* The order of updates is not specified, so those that may collide are combined exactly. */
/* A combiner that is no known op, though its updates may come in any order. */
static ir_region *subtracting_region(ir_builder *builder, wf_dtype dtype) {
    ir_begin_region(builder);
    ir_value *old = ir_parameter(builder, ir_tensor(dtype, IR_NO_INTS));
    ir_value *update = ir_parameter(builder, old->type);
    ir_value *square = ir_binary(builder, IR_MULTIPLY, update, update);
    return ir_end_region(builder, IR_VALUES(ir_binary(builder, IR_SUBTRACT, old, square)));
}

ir_value *step_scatter(generator *random) {
    ir_value *x = pick(random, KIND_ANY, 1);
    wf_dtype dtype = x->type.dtype;
    int extra_rank = ONE_OF(random, int, 0, 1, 1, 1, 2);
    indexing plan = choose_indexing(random, x->type, extra_rank);
    ir_value *updates = chance(random, 25)
                            ? fitted(random, x, VIEW(plan.windows_shape))
                            : pick_typed(random, ir_tensor(dtype, VIEW(plan.windows_shape)));
    double terms = (double)product_of(&plan.batch_shape) + 1, limit = exact_limit(dtype) / terms;
    ir_op op = IR_ADD;
    if (dtype_is(dtype, KIND_REAL) && (limit < 1 || chance(random, 35)))
        op = ONE_OF(random, ir_op, IR_MAXIMUM, IR_MINIMUM);
    if (dtype_is(dtype, KIND_INTEGER) && extra_rank && chance(random, 30)) {
        ir_region *unusual = chance(random, 50) ? ir_combiner(random->builder, IR_MULTIPLY, dtype)
                                                : subtracting_region(random->builder, dtype);
        return build_indexed(random, IR_SCATTER, &plan, x, updates, unusual);
    }
    if (extra_rank && op == IR_ADD && dtype_is(dtype, KIND_INEXACT)) {
        x = tamed(random, x, limit);
        updates = tamed(random, updates, limit);
    }
    ir_region *region = extra_rank ? ir_combiner(random->builder, op, dtype)
                                   : replacing_region(random->builder, dtype);
    double bound =
        fmax(bound_of(random, x), bound_of(random, updates)) * (op == IR_ADD ? terms : 1);
    return bounded(random, build_indexed(random, IR_SCATTER, &plan, x, updates, region), bound);
}
