/* How each op keeps its exact result in the corner, whatever lies around its operands' corners. An
 * op with no rule must have nothing that varies. */
#include "ir/padding/padder.h"
#include "ir/query.h"

/* A node, as it is about to be built again. */
typedef struct {
    padder *p;
    ir_builder *b;
    const ir_node *old;
    ir_value **operands;
    ir_ints *attrs;
    ir_value *result; /* set by a rule that has built it in another way */
} padded_op;

static void require(const padded_op *op, bool condition) {
    if (!condition) refuse_padding(op->old);
}

static unsigned bits_of(ir_ints dimensions) {
    unsigned bits = 0;
    EACH (i, dimensions) bits |= 1U << dimensions.at[i];
    return bits;
}

static varying operand_size(const padded_op *op, int position, int64_t axis) {
    return size_of(op->p, op->old->operands.at[position], axis);
}

static unsigned operand_axes(const padded_op *op, int position) {
    return varying_axes(op->p, op->old->operands.at[position]);
}

static bool is_zero(varying number) {
    return !varies(number) && !number.in[0];
}

/* `except` has a bit for each attribute that may vary. */
static void require_fixed_attributes(const padded_op *op, unsigned except) {
    for (int i = 0; op->old->results.count && i < ir_ops[op->old->op].attrs; i++)
        require(op, except >> i & 1 || !attribute_varies(op->p, op->old, i));
}

static ir_value *scalar_int(ir_builder *b, wf_dtype dtype, int64_t number) {
    return ir_fill_int(b, (ir_type){.dtype = dtype}, number);
}

static ir_value *spread(ir_builder *b, ir_value *scalar, ir_type like) {
    return ir_broadcast(b, scalar, ir_shape(like), IR_NO_INTS);
}

/* Fills an operand's padding along those of the axes that vary. The code generator knows this form
 * of mask: see codegen/fuse/extents.h. */
static void mask(padded_op *op, int position, unsigned axes, ir_value *filling) {
    ir_value **x = &op->operands[position];
    ir_type type = (*x)->type, indices = ir_tensor(WF_I32, ir_shape(type));
    axes &= operand_axes(op, position);
    for (int d = 0; d < type.rank; d++) {
        if (!(axes >> d & 1)) continue;
        ir_value *size = number_at_run_time(op->p, operand_size(op, position, d), indices);
        ir_value *counts = ir_compare(op->b, IR_LT, ir_iota(op->b, indices, d), size);
        *x = ir_select(op->b, counts, *x, spread(op->b, filling, type));
    }
}

static void mask_with_zeros(padded_op *op, int position, unsigned axes) {
    if (axes & operand_axes(op, position))
        mask(op, position, axes, scalar_int(op->b, op->operands[position]->type.dtype, 0));
}

/* The same starts in a signed type that holds any size. */
static ir_value *as_signed(ir_builder *b, ir_value *x) {
    wf_dtype dtype = x->type.dtype;
    if (dtype == WF_U64) x = ir_binary(b, IR_MINIMUM, x, ir_fill_int(b, x->type, INT64_MAX));
    return ir_convert(b, x, dtype == WF_U32 || dtype_bits(dtype) == 64 ? WF_I64 : WF_I32);
}

static ir_value *at_most(padded_op *op, ir_value *x, varying limit) {
    return ir_binary(op->b, IR_MINIMUM, x, number_at_run_time(op->p, limit, x->type));
}

/* Adds room after x, so that a window of that size is never moved to fit. */
static ir_value *with_room(ir_builder *b, ir_value *x, int axis, int64_t size) {
    return ir_pad_along(b, x, scalar_int(b, x->type.dtype, 0), axis, 0, size);
}

static ir_values starts_along(padded_op *op, int rank, int axis, varying start) {
    ir_value **starts = NEW_ARRAY(op->p->memory, ir_value *, rank);
    for (int d = 0; d < rank; d++)
        starts[d] = number_at_run_time(op->p, d == axis ? start : (varying){{0}},
                                       (ir_type){.dtype = WF_I32});
    return (ir_values){rank, starts};
}

static ir_value *window_from(padded_op *op, ir_value *x, int axis, varying start, int64_t size) {
    ir_dims sizes = ir_dims_of(ir_shape(x->type));
    sizes.at[axis] = size;
    return ir_dynamic_slice(op->b, with_room(op->b, x, axis, size),
                            starts_along(op, sizes.count, axis, start), ir_dims_view(&sizes));
}

/* An axis must be copied in every trace, or stretched from 1 in every trace. */
static void pad_broadcast(padded_op *op) {
    ir_ints map = op->attrs[BROADCAST_DIMENSIONS];
    EACH (d, map) {
        varying from = operand_size(op, 0, d);
        varying to = size_of(op->p, op->old->results.at[0], map.at[d]);
        bool is_stretched = !varies(from) && from.in[0] == 1;
        require(op, is_stretched || is_zero(varying_sum(from, -1, to)));
    }
}

/* For each axis that varies, the elements from it inwards. */
static ir_dims varying_spans(const padder *p, const ir_value *old, int trace) {
    ir_dims spans = {0};
    int64_t span = 1;
    for (int d = old->type.rank - 1; d >= 0; d--) {
        span *= size_of(p, old, d).in[trace];
        if (varies(size_of(p, old, d))) ir_dims_push(&spans, span);
    }
    return spans;
}

/* An axis that varies may take in those after it, or give them up, but not those before it. */
static void pad_reshape(padded_op *op) {
    for (int t = 0; t < TRACE_COUNT; t++) {
        ir_dims from = varying_spans(op->p, op->old->operands.at[0], t);
        ir_dims to = varying_spans(op->p, op->old->results.at[0], t);
        require(op, ir_ints_equal(ir_dims_view(&from), ir_dims_view(&to)));
    }
}

static void pad_slice(padded_op *op) {
    int64_t *starts = COPY_ARRAY(op->p->memory, int64_t, op->attrs[SLICE_STARTS].at,
                                 op->attrs[SLICE_STARTS].count);
    int64_t *limits = COPY_ARRAY(op->p->memory, int64_t, op->attrs[SLICE_LIMITS].at,
                                 op->attrs[SLICE_LIMITS].count);
    EACH (d, op->attrs[SLICE_STARTS]) {
        varying start = attribute_of(op->p, op->old, SLICE_STARTS, d);
        if (!varies(start)) continue;
        limits[d] -= starts[d];
        starts[d] = 0;
        op->operands[0] = window_from(op, op->operands[0], d, start, limits[d]);
    }
    op->attrs[SLICE_STARTS].at = starts;
    op->attrs[SLICE_LIMITS].at = limits;
}

/* The padding comes out in front, and is skipped. */
static void pad_reverse(padded_op *op) {
    ir_ints axes = op->attrs[REVERSE_DIMENSIONS];
    op->result = ir_reverse(op->b, op->operands[0], axes);
    EACH (i, axes) {
        varying size = operand_size(op, 0, axes.at[i]);
        if (!varies(size)) continue;
        int64_t bound = size.in[TRACE_AT_BOUND];
        varying padding = varying_sum((varying){{bound, bound, bound}}, -1, size);
        op->result = window_from(op, op->result, (int)axes.at[i], padding, bound);
    }
}

static void pad_pad(padded_op *op) {
    unsigned lengthened = 0;
    EACH (d, op->attrs[PAD_HIGH]) {
        varying high = attribute_of(op->p, op->old, PAD_HIGH, d);
        if (varies(high) || high.in[0] > 0) lengthened |= 1U << d;
    }
    mask(op, 0, lengthened, op->operands[1]);
}

/* A part whose place varies is written again, over the padding of the one before it. */
static void pad_concatenate(padded_op *op) {
    int axis = (int)ir_attr(op->old, CONCATENATE_DIMENSION), count = op->old->operands.count;
    op->result = ir_concatenate(op->b, (ir_values){count, op->operands}, axis);
    varying start = {{0}};
    bool has_moved = false;
    for (int i = 0; i < count; i++) {
        has_moved |= varies(start);
        if (has_moved)
            op->result =
                ir_dynamic_update_slice(op->b, op->result, op->operands[i],
                                        starts_along(op, op->result->type.rank, axis, start));
        start = varying_sum(start, 1, operand_size(op, i, axis));
    }
}

/* Whether a window along an axis of the first operand starts where it would without padding. */
static bool starts_alike(const padded_op *op, int axis, varying window, const ir_value *start) {
    varying size = operand_size(op, 0, axis);
    int64_t constant;
    if (ir_splat_int(start, &constant) && !constant) return true;
    return (!varies(size) && !varies(window)) || is_zero(varying_sum(size, -1, window));
}

static varying last_start(const padded_op *op, int axis, varying window) {
    return varying_sum(operand_size(op, 0, axis), -1, window);
}

static void pad_dynamic_slice(padded_op *op) {
    EACH (d, op->attrs[DYNAMIC_SLICE_SIZES]) {
        varying window = attribute_of(op->p, op->old, DYNAMIC_SLICE_SIZES, d);
        ir_value **start = &op->operands[1 + d];
        bool is_alike = starts_alike(op, d, window, *start);
        *start = as_signed(op->b, *start);
        if (is_alike) continue;
        *start = at_most(op, *start, last_start(op, d, window));
        if (varies(window))
            op->operands[0] = with_room(op->b, op->operands[0], d, window.in[TRACE_AT_BOUND]);
    }
}

static void pad_gather(padded_op *op) {
    int vector = (int)ir_attr(op->old, INDEXING_VECTOR_DIM);
    EACH (i, op->attrs[INDEXING_INDEX_MAP]) {
        int axis = (int)op->attrs[INDEXING_INDEX_MAP].at[i];
        varying window = attribute_of(op->p, op->old, GATHER_SLICE_SIZES, axis);
        if (starts_alike(op, axis, window, op->operands[1])) continue;
        ir_value *all = as_signed(op->b, op->operands[1]);
        op->operands[1] = at_most(op, all, last_start(op, axis, window));
        if (op->attrs[INDEXING_INDEX_MAP].count > 1) {
            ir_value *is_own = ir_compare(op->b, IR_EQ, ir_iota(op->b, all->type, vector),
                                          ir_fill_int(op->b, all->type, i));
            op->operands[1] = ir_select(op->b, is_own, op->operands[1], all);
        }
        if (varies(window))
            op->operands[0] = with_room(op->b, op->operands[0], axis, window.in[TRACE_AT_BOUND]);
    }
}

/* The update's padding must change nothing, and may not fit. So the window starts as far on as
 * fits, and has the update moved within it, among the elements that were there. */
static void blend_update(padded_op *op, int axis, ir_value **inside) {
    ir_builder *b = op->b;
    ir_value **update = &op->operands[1], **start = &op->operands[2 + axis];
    ir_type type = (*update)->type;
    wf_dtype index = (*start)->type.dtype;
    int64_t size = type.dims[axis];
    ir_value *wanted = ir_binary(b, IR_MAXIMUM, *start, scalar_int(b, index, 0));
    *start = ir_binary(b, IR_MINIMUM, wanted,
                       scalar_int(b, index, op->operands[0]->type.dims[axis] - size));
    ir_value *shift = ir_binary(b, IR_SUBTRACT, wanted, *start), *from[WF_MAX_RANK];
    for (int d = 0; d < type.rank; d++) from[d] = scalar_int(b, index, 0);
    from[axis] = ir_binary(b, IR_SUBTRACT, scalar_int(b, index, size), shift);
    ir_value *longer = ir_pad_along(b, *update, scalar_int(b, type.dtype, 0), axis, size, 0);
    *update = ir_dynamic_slice(b, longer, (ir_values){type.rank, from}, ir_shape(type));

    ir_type indices = ir_tensor(index, ir_shape(type));
    ir_value *position =
        ir_binary(b, IR_SUBTRACT, ir_iota(b, indices, axis), spread(b, shift, indices));
    ir_value *count = number_at_run_time(op->p, operand_size(op, 1, axis), indices);
    ir_value *is_new = ir_binary(b, IR_AND, ir_compare(b, IR_LT, position, count),
                                 ir_compare(b, IR_GE, position, ir_fill_int(b, indices, 0)));
    *inside = *inside ? ir_binary(b, IR_AND, *inside, is_new) : is_new;
}

static void pad_dynamic_update(padded_op *op) {
    ir_type type = op->operands[1]->type;
    ir_value *inside = NULL, **starts = op->operands + 2;
    for (int d = 0; d < type.rank; d++) {
        varying window = operand_size(op, 1, d), last = last_start(op, d, window);
        bool is_alike = starts_alike(op, d, window, starts[d]);
        starts[d] = as_signed(op->b, starts[d]);
        if (!is_alike) starts[d] = at_most(op, starts[d], last);
        if (varies(window) && !is_zero(last)) blend_update(op, d, &inside);
    }
    if (!inside) return;
    ir_value *before =
        ir_dynamic_slice(op->b, op->operands[0], (ir_values){type.rank, starts}, ir_shape(type));
    op->operands[1] = ir_select(op->b, inside, op->operands[1], before);
}

/* Updates from the indices' padding go out of range, and are dropped. */
static void pad_scatter(padded_op *op) {
    int count = op->old->results.count, next = 0;
    unsigned single =
        bits_of(op->attrs[INDEXING_COLLAPSED_DIMS]) | bits_of(op->attrs[INDEXING_OPERAND_BATCH]);
    for (int d = 0; d < op->operands[0]->type.rank; d++) {
        if (single >> d & 1) continue;
        varying window = operand_size(op, count + 1, op->attrs[INDEXING_WINDOW_DIMS].at[next++]);
        if (ir_ints_find(op->attrs[INDEXING_INDEX_MAP], d) >= 0)
            require(op, !varies(window) && !varies(operand_size(op, 0, d)));
        else
            require(op, !varies(window) || is_zero(last_start(op, d, window)));
    }
    if (!operand_axes(op, count)) return;
    require(op, op->attrs[INDEXING_INDEX_MAP].count);
    op->operands[count] = as_signed(op->b, op->operands[count]);
    mask(op, count, ~0U, scalar_int(op->b, op->operands[count]->type.dtype, -1));
    op->attrs[SCATTER_SORTED] = op->attrs[SCATTER_UNIQUE] = IR_NO_INTS;
}

/* An initial value may count any number of times, but the usual combiners count it once. */
static void pad_reduce(padded_op *op) {
    unsigned axes = bits_of(op->attrs[REDUCE_DIMENSIONS]) & operand_axes(op, 0);
    int count = op->old->results.count;
    ir_op combiner = count == 1 ? ir_combiner_op(op->old->regions[0]) : IR_OP_COUNT;
    for (int i = 0; axes && i < count; i++) {
        ir_value *filling = op->operands[count + i];
        if (combiner != IR_OP_COUNT) filling = ir_identity(op->b, combiner, filling->type.dtype);
        mask(op, i, axes, filling);
    }
}

/* A window may vary if it reaches the axis's start, or its end, from every position. */
static void pad_reduce_window(padded_op *op) {
    unsigned axes = 0;
    EACH (d, op->attrs[WINDOW_SIZES]) {
        varying window = attribute_of(op->p, op->old, WINDOW_SIZES, d);
        varying low = attribute_of(op->p, op->old, WINDOW_PAD_LOW, d);
        varying high = attribute_of(op->p, op->old, WINDOW_PAD_HIGH, d);
        if (varies(window) || window.in[0] > 1 || !is_zero(high)) axes |= 1U << d;
        if (!varies(window) && !varies(low)) continue;
        int along;
        bool is_reversed;
        for (int t = 0; t < TRACE_COUNT; t++) {
            const ir_node *node = op->p->values[t][op->old->results.at[0]->id]->node;
            require(op, ir_is_cumulative(node, &along, &is_reversed) && along == d);
        }
        require(op, is_zero(low) || is_zero(high));
    }
    int count = op->old->results.count;
    for (int i = 0; i < count; i++) mask(op, i, axes, op->operands[count + i]);
}

/* Where both sides have rows that vary, as queries and keys do, a kernel may read all the rows of
 * either. Masks there let their producers stop at the size. */
static void pad_dot(padded_op *op) {
    unsigned summed[2], rows[2];
    for (int side = 0; side < 2; side++) {
        summed[side] = bits_of(op->attrs[DOT_LHS_CONTRACT + side]);
        rows[side] =
            operand_axes(op, side) & ~summed[side] & ~bits_of(op->attrs[DOT_LHS_BATCH + side]);
    }
    for (int side = 0; side < 2; side++)
        mask_with_zeros(op, side, summed[side] | (rows[1 - side] ? rows[side] : 0));
}

static void pad_convolution(padded_op *op) {
    ir_ints input = op->attrs[CONVOLUTION_INPUT_DIMS], kernel = op->attrs[CONVOLUTION_KERNEL_DIMS];
    unsigned batch = 1U << input.at[0], features = 1U << input.at[1];
    unsigned kernel_features = bits_of((ir_ints){2, kernel.at});
    require(op, !(operand_axes(op, 1) & ~kernel_features));
    if (ir_attr(op->old, CONVOLUTION_FEATURE_GROUPS) > 1)
        require(op, !(operand_axes(op, 0) & features) && !operand_axes(op, 1));
    if (ir_attr(op->old, CONVOLUTION_BATCH_GROUPS) > 1)
        require(op, !(operand_axes(op, 0) & batch) && !(operand_axes(op, 1) >> kernel.at[0] & 1));
    mask_with_zeros(op, 0, ~batch);
    mask_with_zeros(op, 1, 1U << kernel.at[1]);
}

static void pad_sort(padded_op *op) {
    int64_t axis = op->operands[0]->type.rank - 1;
    if (op->old->op == IR_SORT) axis = ir_attr(op->old, SORT_DIMENSION);
    require(op, !varies(operand_size(op, 0, axis)));
}

static void pad_constant(padded_op *op) {
    op->result = constant_at_run_time(op->p, op->old);
}

static void keep_as_it_is(padded_op *op) {
    (void)op;
}

static void require_exact_sizes(padded_op *op) {
    EACH (i, op->old->operands) require(op, !operand_axes(op, i));
    EACH (i, op->old->results) require(op, !varying_axes(op->p, op->old->results.at[i]));
}

typedef struct {
    void (*apply)(padded_op *op);
    unsigned may_vary; /* a bit for each attribute */
} padding_rule;

static const padding_rule rules[IR_OP_COUNT] = {
    [IR_CONSTANT] = {pad_constant, 0},
    [IR_IOTA] = {keep_as_it_is, 0},
    [IR_BITCAST_RESIZE] = {keep_as_it_is, 0},
    [IR_BROADCAST] = {pad_broadcast, 0},
    [IR_RESHAPE] = {pad_reshape, 0},
    [IR_TRANSPOSE] = {keep_as_it_is, 0},
    [IR_SLICE] = {pad_slice, 1 << SLICE_STARTS | 1 << SLICE_LIMITS},
    [IR_REVERSE] = {pad_reverse, 0},
    [IR_PAD] = {pad_pad, 1 << PAD_HIGH},
    [IR_CONCATENATE] = {pad_concatenate, 0},
    [IR_DYNAMIC_SLICE] = {pad_dynamic_slice, 1 << DYNAMIC_SLICE_SIZES},
    [IR_GATHER] = {pad_gather, 1 << GATHER_SLICE_SIZES},
    [IR_DYNAMIC_UPDATE_SLICE] = {pad_dynamic_update, 0},
    [IR_SCATTER] = {pad_scatter, 0},
    [IR_REDUCE] = {pad_reduce, 0},
    [IR_REDUCE_WINDOW] = {pad_reduce_window,
                          1 << WINDOW_SIZES | 1 << WINDOW_PAD_LOW | 1 << WINDOW_PAD_HIGH},
    [IR_SORT] = {pad_sort, 0},
    [IR_TOP_K] = {pad_sort, 0},
    [IR_DOT] = {pad_dot, 0},
    [IR_CONVOLUTION] = {pad_convolution, 1 << CONVOLUTION_PAD_HIGH},
    [IR_WHILE] = {keep_as_it_is, 0},
    [IR_CASE] = {keep_as_it_is, 0},
    [IR_TO_HOST] = {keep_as_it_is, 0},
    [IR_TO_DEVICE] = {keep_as_it_is, 0},
    [IR_BARRIER] = {keep_as_it_is, 0},
    [IR_CONSTRAINT] = {keep_as_it_is, 0},
};

bool pad_node(ir_rewriter *rewriter, const ir_node *node, ir_values operands, ir_value **results) {
    padder *p = rewriter->user;
    padding_rule rule = rules[node->op];
    if (ir_class_of(node) == CLASS_ELEMENTWISE) rule.apply = keep_as_it_is;
    if (!rule.apply) rule.apply = require_exact_sizes;
    padded_op op = {p, rewriter->builder, node,
                    COPY_ARRAY(p->memory, ir_value *, operands.at, operands.count),
                    .attrs = COPY_ARRAY(p->memory, ir_ints, node->attrs, ir_ops[node->op].attrs)};
    require_fixed_attributes(&op, rule.may_vary);
    rule.apply(&op);
    if (op.result) {
        results[0] = op.result;
        return true;
    }
    ir_node changed = *node;
    changed.attrs = op.attrs;
    ir_node *built = ir_rewrite_node(rewriter, &changed, (ir_values){operands.count, op.operands});
    EACH (i, built->results) results[i] = built->results.at[i];
    return true;
}
