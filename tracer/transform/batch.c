/* Batching ops without control flow. Most need only their attributes moved over by one axis. */
#include "tracer/transform/batch.h"

#include "tracer/transform/derivative.h"

typedef enum {
    KEEP,
    SHIFT,        /* axis numbers */
    SHIFT_WITH_0, /* axis numbers, which the batch joins */
    WITH_0,       /* an item for each axis; the batch's is 0, 1 or its size */
    WITH_1,
    WITH_SIZE
} attr_change;

static const attr_change attr_changes[IR_OP_COUNT][SCATTER_ATTRS] = {
    [IR_BROADCAST] = {SHIFT_WITH_0},
    [IR_TRANSPOSE] = {SHIFT_WITH_0},
    [IR_SLICE] = {WITH_0, WITH_SIZE, WITH_1},
    [IR_REVERSE] = {SHIFT},
    [IR_PAD] = {WITH_0, WITH_0, WITH_0},
    [IR_CONCATENATE] = {SHIFT},
    [IR_DYNAMIC_SLICE] = {WITH_SIZE},
    [IR_GATHER] = {SHIFT, SHIFT, SHIFT_WITH_0, SHIFT_WITH_0, SHIFT, SHIFT, WITH_1},
    [IR_SCATTER] = {SHIFT, SHIFT, SHIFT_WITH_0, SHIFT_WITH_0, SHIFT, SHIFT},
    [IR_REDUCE] = {SHIFT},
    [IR_REDUCE_WINDOW] = {WITH_1, WITH_1, WITH_0, WITH_0, WITH_1, WITH_1},
    [IR_SELECT_AND_SCATTER] = {WITH_1, WITH_1, WITH_0, WITH_0, WITH_1, WITH_1},
    [IR_SORT] = {SHIFT},
    [IR_DOT] = {SHIFT_WITH_0, SHIFT_WITH_0, SHIFT, SHIFT},
    [IR_ALL_GATHER] = {SHIFT},
    [IR_REDUCE_SCATTER] = {SHIFT},
    [IR_ALL_TO_ALL] = {SHIFT, SHIFT},
};

static ir_ints changed_attr(ir_ints attr, attr_change change, int64_t size) {
    if (change == SHIFT || change == SHIFT_WITH_0) attr = ints_plus(attr, 1);
    if (change == KEEP || change == SHIFT) return attr;
    return ints_insert(attr, 0, change == WITH_SIZE ? size : change == WITH_1);
}

/* A node, its new operands and the batch's size. */
typedef struct {
    walk *replay;
    const ir_node *node;
    ir_values in;
    int64_t size;
} batch_site;

static bool has_batch(batch_site at, int operand) {
    return is_batched(at.in.at[operand], at.node->operands.at[operand]);
}

static bool any_batch_from(batch_site at, int first) {
    for (int i = first; i < at.in.count; i++)
        if (has_batch(at, i)) return true;
    return false;
}

static ir_value *with_batch(batch_site at, int operand) {
    return as_batched(at.in.at[operand], at.node->operands.at[operand], at.size);
}

static ir_values first_with_batch(batch_site at, int count) {
    value_list list = {0};
    for (int i = 0; i < count; i++) values_push(&list, with_batch(at, i));
    return VALUES_OF(list);
}

static ir_ints *own_attrs(batch_site at) {
    return COPY_ARRAY(scratch(), ir_ints, at.node->attrs, ir_ops[at.node->op].attrs);
}

const ir_sharding *batched_sharding(const ir_sharding *old, bool open) {
    ir_sharding *sharding = COPY_ARRAY(module_memory(), ir_sharding, old, 1);
    ir_dim_sharding *dims = NEW_ARRAY(module_memory(), ir_dim_sharding, ++sharding->rank);
    dims[0].open = open;
    for (int i = 0; i < old->rank; i++) dims[1 + i] = old->dims[i];
    sharding->dims = dims;
    return sharding;
}

static ir_values by_table(batch_site at, ir_values operands) {
    ir_request request = walk_request(at.replay, at.node, operands);
    ir_ints *attrs = own_attrs(at);
    for (int i = 0; i < ir_ops[at.node->op].attrs; i++)
        attrs[i] = changed_attr(attrs[i], attr_changes[at.node->op][i], at.size);
    ir_type *types = types_of(at.node->results);
    EACH (i, at.node->results) types[i] = batched_type(types[i], at.size);
    request.attrs = attrs;
    request.types = types;
    if (at.node->op == IR_CONSTRAINT) {
        spmd_draft draft = draft_spmd(at.node->spmd, 0, 1);
        draft.results[0] = batched_sharding(at.node->spmd->result_shardings[0], true);
        request.spmd = draft.spmd;
    }
    return ir_build(builder(), &request)->results;
}

/* The operands from `count` on are scalars, and must stay so. */
static ir_values with_scalars_from(batch_site at, int count) {
    if (any_batch_from(at, count))
        error_raise(WF_ERROR_UNSUPPORTED, "cannot map over the initial value of %s",
                    ir_ops[at.node->op].name);
    return by_table(at, values_join(first_with_batch(at, count), values_from(at.in, count)));
}

static ir_value *batch_pad(batch_site at) {
    if (!has_batch(at, 1)) return with_scalars_from(at, 1).at[0];
    const ir_value *old = at.node->operands.at[0];
    ir_value *zero = scalar_int(old->type.dtype, 0);
    ir_value *padded = by_table(at, IR_VALUES(with_batch(at, 0), zero)).at[0];
    ir_value *inside = walk_copy(at.replay, at.node, IR_VALUES(number_like(old, 1), zero)).at[0];
    ir_value *fill = ir_broadcast(builder(), at.in.at[1], shape_of(padded), IR_INTS(0));
    return unwrap(wf_where(wrap(inside), wrap(padded), wrap(fill)));
}

/* Blocks whose starts differ across the batch are gathered or scattered. */
static ir_value *batch_block(batch_site at, int first_start) {
    if (!any_batch_from(at, first_start)) {
        ir_value *zero =
            scalar_int(at.in.count > first_start ? at.in.at[first_start]->type.dtype : WF_I32, 0);
        ir_values starts = values_join(IR_VALUES(zero), values_from(at.in, first_start));
        return by_table(at, values_join(first_with_batch(at, first_start), starts)).at[0];
    }
    bool reads = at.node->op == IR_DYNAMIC_SLICE;
    int offset = !reads || has_batch(at, 0), rank = at.in.count - first_start;
    ir_value *x = offset ? with_batch(at, 0) : at.in.at[0];
    ir_value *starts = stack_last(values_from(first_with_batch(at, at.in.count), first_start));
    ir_ints block = shape_of(reads ? at.node->results.at[0] : at.node->operands.at[1]);
    ir_ints attrs[GATHER_ATTRS] = {[INDEXING_WINDOW_DIMS] = ints_range(1, 1 + rank),
                                   [INDEXING_OPERAND_BATCH] = ints_range(0, offset),
                                   [INDEXING_INDICES_BATCH] = ints_range(0, offset),
                                   [INDEXING_INDEX_MAP] = ints_range(offset, offset + rank),
                                   [INDEXING_VECTOR_DIM] = IR_INTS(1),
                                   [GATHER_SLICE_SIZES] = ints_join(ints_fill(offset, 1), block)};
    if (reads) return build_value(IR_GATHER, IR_VALUES(x, starts), attrs);
    starts = clamped_indices(attrs, starts, shape_of(x), attrs[GATHER_SLICE_SIZES]);
    return build_scatter(SCATTER_REPLACES, x, starts, with_batch(at, 1), attrs);
}

/* One table serves the whole batch of indices, so that its gradient is not one for each. */
static ir_value *batch_gather(batch_site at) {
    if (has_batch(at, 0)) return by_table(at, first_with_batch(at, 2)).at[0];
    ir_ints *attrs = own_attrs(at);
    attrs[INDEXING_WINDOW_DIMS] = ints_plus(attrs[INDEXING_WINDOW_DIMS], 1);
    attrs[INDEXING_INDICES_BATCH] = ints_plus(attrs[INDEXING_INDICES_BATCH], 1);
    attrs[INDEXING_VECTOR_DIM] = ints_plus(attrs[INDEXING_VECTOR_DIM], 1);
    return build_value(IR_GATHER, at.in, attrs);
}

/* A dot or a convolution in the old node's element type. */
static ir_value *product(batch_site at, ir_value *left, ir_value *right, const ir_ints *attrs) {
    ir_request request = walk_request(at.replay, at.node, IR_VALUES(left, right));
    request.attrs = attrs;
    return ir_build(builder(), &request)->results.at[0];
}

/* A batch on one side alone is one more free axis, which keeps the product a single large one. */
static ir_value *batch_dot(batch_site at) {
    if (has_batch(at, 0) && has_batch(at, 1)) return by_table(at, at.in).at[0];
    int side = has_batch(at, 1);
    ir_ints *attrs = own_attrs(at);
    attrs[DOT_LHS_BATCH + side] = ints_plus(attrs[DOT_LHS_BATCH + side], 1);
    attrs[DOT_LHS_CONTRACT + side] = ints_plus(attrs[DOT_LHS_CONTRACT + side], 1);
    int axis =
        side ? at.in.at[0]->type.rank - attrs[DOT_LHS_CONTRACT].count : attrs[DOT_LHS_BATCH].count;
    return move_axis(product(at, at.in.at[0], at.in.at[1], attrs), axis, 0);
}

/* A batch of inputs joins the convolution's own batch. A batch of kernels becomes groups. */
static ir_value *batch_convolution(batch_site at) {
    ir_ints *attrs = own_attrs(at);
    ir_ints input_axes = attrs[CONVOLUTION_INPUT_DIMS],
            output_axes = attrs[CONVOLUTION_OUTPUT_DIMS];
    bool groups_batch = attrs[CONVOLUTION_BATCH_GROUPS].at[0] > 1;
    if (!has_batch(at, 1) && !groups_batch) {
        ir_value *input = fold_axis(at.in.at[0], 0, (int)input_axes.at[0]);
        return unfold_axis(product(at, input, at.in.at[1], attrs), (int)output_axes.at[0], at.size,
                           0);
    }
    int groups = groups_batch ? CONVOLUTION_BATCH_GROUPS : CONVOLUTION_FEATURE_GROUPS;
    attrs[groups] = ints_fill(1, attrs[groups].at[0] * at.size);
    ir_value *input = fold_axis(with_batch(at, 0), 0, (int)input_axes.at[!groups_batch]);
    ir_value *kernel = fold_axis(with_batch(at, 1), 0, (int)attrs[CONVOLUTION_KERNEL_DIMS].at[0]);
    return unfold_axis(product(at, input, kernel, attrs), (int)output_axes.at[1], at.size, 0);
}

/* One triangle serves a whole batch of right-hand sides, as more of them. */
static ir_value *batch_solve(batch_site at) {
    if (has_batch(at, 0)) return by_table(at, first_with_batch(at, 2)).at[0];
    int axis = at.in.at[0]->type.rank - (ir_attr(at.node, SOLVE_LEFT_SIDE) ? 1 : 2);
    ir_value *sides = fold_axis(at.in.at[1], 0, axis);
    ir_value *x = build_value(IR_TRIANGULAR_SOLVE, IR_VALUES(at.in.at[0], sides), at.node->attrs);
    return unfold_axis(x, axis, at.size, 0);
}

static ir_values one_value(ir_value *value) {
    return values_join(IR_VALUES(value), NO_VALUES);
}

/* A function knows nothing of batches, so a loop calls it for one member after another. */
static ir_values call_for_each_member(batch_site at) {
    value_list batched = {0}, operands = {0};
    ir_begin_region(builder());
    EACH (i, at.in) {
        ir_value *operand = at.in.at[i];
        if (has_batch(at, i)) {
            values_push(&batched, operand);
            operand = ir_parameter(builder(), at.node->operands.at[i]->type);
        }
        values_push(&operands, operand);
    }
    ir_region *body = ir_end_region(builder(), walk_copy(at.replay, at.node, VALUES_OF(operands)));
    return build_scan(body, VALUES_OF(batched), 0, at.size, false);
}

ir_values batch_op(walk *replay, const ir_node *node, ir_values operands, int64_t size) {
    batch_site at = {replay, node, operands, size};
    if (!size && node->results.count == 1)
        return one_value(zeros(batched_type(node->results.at[0]->type, 0)));
    switch (node->op) {
    case IR_PAD: return one_value(batch_pad(at));
    case IR_DYNAMIC_SLICE: return one_value(batch_block(at, 1));
    case IR_DYNAMIC_UPDATE_SLICE: return one_value(batch_block(at, 2));
    case IR_GATHER: return one_value(batch_gather(at));
    case IR_DOT: return one_value(batch_dot(at));
    case IR_CONVOLUTION: return one_value(batch_convolution(at));
    case IR_TRIANGULAR_SOLVE: return one_value(batch_solve(at));
    case IR_REDUCE:
    case IR_REDUCE_WINDOW: return with_scalars_from(at, operands.count / 2);
    case IR_SELECT_AND_SCATTER: return with_scalars_from(at, 2);
    case IR_CALL:
    case IR_ORDERED_CALL: return call_for_each_member(at);
    case IR_BARRIER:
    case IR_TO_HOST:
    case IR_TO_DEVICE:
    case IR_PRINT: {
        ir_request request = walk_request(replay, node, operands);
        request.type_count = 0;
        return ir_build(builder(), &request)->results;
    }
    case IR_RANDOM_BITS:
        error_raise(WF_ERROR_UNSUPPORTED, "cannot map over %s", ir_ops[node->op].name);
    default: return by_table(at, first_with_batch(at, operands.count));
    }
}
