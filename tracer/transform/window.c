/* The derivatives of ops that slide a window: convolution and pooling. */
#include "ir/query.h"
#include "tracer/transform/derivative.h"

enum { LARGEST_PICKED_WINDOW = 4096 };

/* One axis of a sliding window, with every size already dilated. */
typedef struct {
    int64_t input, window, output, low;
} extents;

/* The padding that makes a window slid over the dilated cotangent give the dilated input. */
static int64_t padding_before(extents axis) {
    return axis.window - 1 - axis.low;
}

static int64_t padding_after(extents axis) {
    return axis.input - axis.output + axis.low;
}

ir_value *window_sum_cotangent(site at, ir_value *cotangent) {
    int axis, rank = cotangent->type.rank;
    bool reverse;
    if (ir_is_cumulative(at.node, &axis, &reverse))
        return cumulative(IR_ADD, cotangent, axis, !reverse);
    if (!ir_elements(cotangent->type)) return NULL;
    const ir_ints *old = at.node->attrs;
    int64_t low[WF_MAX_RANK], high[WF_MAX_RANK];
    for (int i = 0; i < rank; i++) {
        extents sizes = {dilated(at.in.at[0]->type.dims[i], old[WINDOW_BASE_DILATIONS].at[i]),
                         dilated(old[WINDOW_SIZES].at[i], old[WINDOW_DILATIONS].at[i]),
                         dilated(cotangent->type.dims[i], old[WINDOW_STRIDES].at[i]),
                         old[WINDOW_PAD_LOW].at[i]};
        low[i] = padding_before(sizes);
        high[i] = padding_after(sizes);
    }
    ir_value *spread =
        ir_pad(builder(), cotangent, scalar_int(cotangent->type.dtype, 0), (ir_ints){rank, low},
               (ir_ints){rank, high}, ints_plus(old[WINDOW_STRIDES], -1));
    ir_ints attrs[WINDOW_ATTRS] = {
        [WINDOW_SIZES] = old[WINDOW_SIZES],           [WINDOW_STRIDES] = old[WINDOW_BASE_DILATIONS],
        [WINDOW_PAD_LOW] = ints_fill(rank, 0),        [WINDOW_PAD_HIGH] = ints_fill(rank, 0),
        [WINDOW_BASE_DILATIONS] = ints_fill(rank, 1), [WINDOW_DILATIONS] = old[WINDOW_DILATIONS]};
    return reduce_window(IR_ADD, spread, attrs);
}

ir_value *padded_for_windows(ir_value *x, ir_value *padding, const ir_ints *attrs) {
    return ir_pad(builder(), x, padding, attrs[WINDOW_PAD_LOW], attrs[WINDOW_PAD_HIGH],
                  ints_plus(attrs[WINDOW_BASE_DILATIONS], -1));
}

ir_value *at_place(ir_value *padded, int64_t place, const ir_ints *attrs, ir_ints shape) {
    int64_t starts[WF_MAX_RANK], limits[WF_MAX_RANK];
    for (int i = shape.count - 1; i >= 0; i--) {
        starts[i] = place % attrs[WINDOW_SIZES].at[i] * attrs[WINDOW_DILATIONS].at[i];
        limits[i] = starts[i] + dilated(shape.at[i], attrs[WINDOW_STRIDES].at[i]);
        place /= attrs[WINDOW_SIZES].at[i];
    }
    return ir_slice(builder(), padded, (ir_ints){shape.count, starts},
                    (ir_ints){shape.count, limits}, attrs[WINDOW_STRIDES]);
}

int64_t window_places(const ir_ints *attrs) {
    int64_t places = ints_product(attrs[WINDOW_SIZES]);
    if (places > LARGEST_PICKED_WINDOW)
        error_raise(WF_ERROR_LIMIT, "the derivative of a pooling window is limited to %d elements",
                    LARGEST_PICKED_WINDOW);
    return places;
}

ir_op selected_extremum(const ir_node *node) {
    const ir_region *select = node->regions[0];
    const ir_value *keeps = select->results.at[0];
    if (combiner_of(node) != IR_ADD || !ir_is(keeps, IR_COMPARE)) return IR_OP_COUNT;
    EACH (i, select->parameters)
        if (keeps->node->operands.at[i] != select->parameters.at[i]) return IR_OP_COUNT;
    switch (ir_attr(keeps->node, COMPARE_DIRECTION)) {
    case IR_GE: return IR_MAXIMUM;
    case IR_LE: return IR_MINIMUM;
    default: return IR_OP_COUNT;
    }
}

/* Slices and selects, one for each place in the window: they fuse, and have every derivative. */
ir_value *pick_in_windows(ir_op op, ir_value *x, ir_value *payload, const ir_ints *attrs,
                          ir_ints shape) {
    int64_t places = window_places(attrs);
    if (!ints_product(shape)) return NULL;
    x = padded_for_windows(x, ir_identity(builder(), op, x->type.dtype), attrs);
    payload = padded_for_windows(payload, scalar_int(payload->type.dtype, 0), attrs);
    ir_value *best = at_place(x, 0, attrs, shape), *picked = at_place(payload, 0, attrs, shape);
    for (int64_t place = 1; place < places; place++) {
        ir_value *candidate = at_place(x, place, attrs, shape);
        ir_value *is_better =
            ir_compare(builder(), op == IR_MAXIMUM ? IR_GT : IR_LT, candidate, best);
        picked = ir_select(builder(), is_better, at_place(payload, place, attrs, shape), picked);
        best = ir_select(builder(), is_better, candidate, best);
    }
    return picked;
}

static extents convolution_extents(site at, int i) {
    const ir_ints *attrs = at.node->attrs;
    return (extents){dilated(at.in.at[0]->type.dims[attrs[CONVOLUTION_INPUT_DIMS].at[2 + i]],
                             attrs[CONVOLUTION_INPUT_DILATIONS].at[i]),
                     dilated(at.in.at[1]->type.dims[attrs[CONVOLUTION_KERNEL_DIMS].at[2 + i]],
                             attrs[CONVOLUTION_KERNEL_DILATIONS].at[i]),
                     dilated(at.out.at[0]->type.dims[attrs[CONVOLUTION_OUTPUT_DIMS].at[2 + i]],
                             attrs[CONVOLUTION_STRIDES].at[i]),
                     attrs[CONVOLUTION_PAD_LOW].at[i]};
}

static ir_ints first_two_swapped(ir_ints axes) {
    return ints_insert(ints_remove(axes, 0), 1, axes.at[0]);
}

/* The kernel's spatial axes that the convolution reverses, or those that it does not. */
static ir_ints kernel_axes_where(const ir_ints *attrs, bool reversed) {
    ir_ints axes = IR_NO_INTS;
    EACH (i, attrs[CONVOLUTION_REVERSAL])
        if ((attrs[CONVOLUTION_REVERSAL].at[i] != 0) == reversed)
            axes = ints_join(axes, IR_INTS(attrs[CONVOLUTION_KERNEL_DIMS].at[2 + i]));
    return axes;
}

/* Makes the groups, which are the major part of one axis, the major part of another. */
static ir_value *move_groups(ir_value *x, int64_t groups, int64_t from, int64_t to) {
    return groups == 1 ? x : fold_axis(unfold_axis(x, (int)from, groups, 0), 0, (int)to);
}

/* The cotangent, convolved with the flipped kernel. */
static ir_value *input_cotangent(site at, ir_value *cotangent, ir_ints *attrs) {
    const ir_ints *old = at.node->attrs;
    ir_ints input_axes = old[CONVOLUTION_INPUT_DIMS], kernel_axes = old[CONVOLUTION_KERNEL_DIMS];
    int64_t batch_groups = ir_attr(at.node, CONVOLUTION_BATCH_GROUPS);
    int64_t groups = batch_groups * ir_attr(at.node, CONVOLUTION_FEATURE_GROUPS);
    ir_value *kernel = converted(at.in.at[1], cotangent->type.dtype);
    kernel = move_groups(kernel, groups, kernel_axes.at[0], kernel_axes.at[1]);
    kernel = ir_reverse(builder(), kernel, kernel_axes_where(old, false));
    attrs[CONVOLUTION_INPUT_DIMS] = old[CONVOLUTION_OUTPUT_DIMS];
    attrs[CONVOLUTION_KERNEL_DIMS] = first_two_swapped(kernel_axes);
    attrs[CONVOLUTION_OUTPUT_DIMS] = input_axes;
    attrs[CONVOLUTION_STRIDES] = old[CONVOLUTION_INPUT_DILATIONS];
    attrs[CONVOLUTION_INPUT_DILATIONS] = old[CONVOLUTION_STRIDES];
    attrs[CONVOLUTION_FEATURE_GROUPS] = ints_fill(1, groups);
    attrs[CONVOLUTION_BATCH_GROUPS] = ints_fill(1, 1);
    EACH (i, old[CONVOLUTION_STRIDES]) {
        extents sizes = convolution_extents(at, i);
        attrs[CONVOLUTION_PAD_LOW] =
            ints_replace(attrs[CONVOLUTION_PAD_LOW], i, padding_before(sizes));
        attrs[CONVOLUTION_PAD_HIGH] =
            ints_replace(attrs[CONVOLUTION_PAD_HIGH], i, padding_after(sizes));
    }
    ir_value *result = build_value(IR_CONVOLUTION, IR_VALUES(cotangent, kernel), attrs);
    return move_groups(result, batch_groups, input_axes.at[1], input_axes.at[0]);
}

/* The input, convolved with the cotangent, where batches and features change places. */
static ir_value *kernel_cotangent(site at, ir_value *cotangent, ir_ints *attrs) {
    const ir_ints *old = at.node->attrs;
    attrs[CONVOLUTION_INPUT_DIMS] = first_two_swapped(old[CONVOLUTION_INPUT_DIMS]);
    attrs[CONVOLUTION_KERNEL_DIMS] = first_two_swapped(old[CONVOLUTION_OUTPUT_DIMS]);
    attrs[CONVOLUTION_OUTPUT_DIMS] = first_two_swapped(old[CONVOLUTION_KERNEL_DIMS]);
    attrs[CONVOLUTION_STRIDES] = old[CONVOLUTION_KERNEL_DILATIONS];
    attrs[CONVOLUTION_KERNEL_DILATIONS] = old[CONVOLUTION_STRIDES];
    attrs[CONVOLUTION_FEATURE_GROUPS] = old[CONVOLUTION_BATCH_GROUPS];
    attrs[CONVOLUTION_BATCH_GROUPS] = old[CONVOLUTION_FEATURE_GROUPS];
    EACH (i, old[CONVOLUTION_STRIDES]) {
        extents sizes = convolution_extents(at, i);
        int64_t high = sizes.output + sizes.window - 1 - sizes.input - sizes.low;
        attrs[CONVOLUTION_PAD_HIGH] = ints_replace(attrs[CONVOLUTION_PAD_HIGH], i, high);
    }
    ir_value *input = converted(at.in.at[0], cotangent->type.dtype);
    ir_value *result = build_value(IR_CONVOLUTION, IR_VALUES(input, cotangent), attrs);
    return ir_reverse(builder(), result, kernel_axes_where(old, true));
}

ir_value *convolution_cotangent(site at, int operand, ir_value *cotangent) {
    if (!ir_elements(cotangent->type) || !ir_elements(at.in.at[1 - operand]->type)) return NULL;
    ir_ints *attrs = COPY_ARRAY(scratch(), ir_ints, at.node->attrs, CONVOLUTION_ATTRS);
    attrs[CONVOLUTION_REVERSAL] = ints_fill(attrs[CONVOLUTION_REVERSAL].count, false);
    return (operand == 0 ? input_cotangent : kernel_cotangent)(at, cotangent, attrs);
}
