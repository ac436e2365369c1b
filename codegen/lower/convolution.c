/* A convolution is a contraction of the kernel with a view of the padded input's windows. */
#include "codegen/lower/lower.h"

#include "support/integer.h"

/* Dimensions gathered one at a time. */
typedef struct {
    int count;
    int64_t at[3 * WF_MAX_RANK];
} dimensions;

static void add(dimensions *list, int64_t item) {
    list->at[list->count++] = item;
}

static ir_ints ints(const dimensions *list) {
    return (ir_ints){list->count, list->at};
}

/* From batch, feature, spatial... to batch, spatial..., feature. */
static dimensions features_last(ir_ints roles) {
    dimensions order = {1, {roles.at[0]}};
    for (int i = 2; i < roles.count; i++) add(&order, roles.at[i]);
    add(&order, roles.at[1]);
    return order;
}

/* `roles` are the input's dimensions, as CONVOLUTION_INPUT_DIMS has them. */
static ir_value *padded(ir_builder *b, const ir_node *node, ir_ints roles, ir_value *input) {
    int64_t low[WF_MAX_RANK] = {0};
    int64_t high[WF_MAX_RANK] = {0};
    int64_t interior[WF_MAX_RANK] = {0};
    for (int i = 0; i < roles.count - 2; i++) {
        low[roles.at[2 + i]] = node->attrs[CONVOLUTION_PAD_LOW].at[i];
        high[roles.at[2 + i]] = node->attrs[CONVOLUTION_PAD_HIGH].at[i];
        interior[roles.at[2 + i]] = node->attrs[CONVOLUTION_INPUT_DILATIONS].at[i] - 1;
    }
    ir_value *zero = ir_fill_int(b, (ir_type){.dtype = input->type.dtype}, 0);
    return ir_pad(b, input, zero, (ir_ints){roles.count, low}, (ir_ints){roles.count, high},
                  (ir_ints){roles.count, interior});
}

/* Gives [batch, spatial..., feature], in a layout whose windows are cheap to read. */
static ir_value *prepared_input(ir_builder *b, const ir_node *node, ir_value *input,
                                bool is_depthwise) {
    dimensions order = features_last(node->attrs[CONVOLUTION_INPUT_DIMS]);
    ir_value *x = padded(b, node, node->attrs[CONVOLUTION_INPUT_DIMS], input);
    if (is_depthwise) return ir_transpose(b, x == input ? x : build_store(b, x), ints(&order));
    x = ir_transpose(b, x, ints(&order));
    return x == input ? x : build_store(b, x);
}

/* The same for a contraction that pads as it reads. It takes vectors along the features or the
 * batch, so an input is copied only if it ends in neither. */
static ir_value *padded_on_reading(ir_builder *b, const ir_node *node, ir_value *input) {
    ir_ints roles = node->attrs[CONVOLUTION_INPUT_DIMS];
    dimensions order = features_last(roles);
    int last = roles.count - 1;
    if (roles.at[0] == last || roles.at[1] == last) {
        if (ir_is(input, IR_CONVERT)) input = build_store(b, input); /* or each tap would convert */
        return ir_transpose(b, padded(b, node, roles, input), ints(&order));
    }
    dimensions moved = {2, {0, last}};
    for (int d = 1; d < last; d++) add(&moved, d);
    return padded(b, node, ints(&moved), build_store(b, ir_transpose(b, input, ints(&order))));
}

/* Gives [group, batch, result's spatial..., window's spatial..., feature]. */
static ir_value *windows_of(ir_builder *b, const ir_node *node, ir_value *input, ir_type kernel) {
    const ir_ints *attrs = node->attrs;
    int spatial = input->type.rank - 2;
    int64_t batch_groups = ir_attr(node, CONVOLUTION_BATCH_GROUPS);
    int64_t batch = input->type.dims[0] / batch_groups;
    int64_t features = kernel.dims[attrs[CONVOLUTION_KERNEL_DIMS].at[1]];
    bool by_batch = batch_groups > 1;
    dimensions sizes = {2, {batch_groups * ir_attr(node, CONVOLUTION_FEATURE_GROUPS), batch}};
    dimensions sources = {2, {by_batch ? 0 : spatial + 1, 0}};
    dimensions steps = {2, {by_batch ? batch : features, 1}};
    for (int i = 0; i < spatial; i++) {
        int64_t size = node->results.at[0]->type.dims[attrs[CONVOLUTION_OUTPUT_DIMS].at[2 + i]];
        add(&sizes, size);
        add(&sources, 1 + i);
        add(&steps, size > 1 ? attrs[CONVOLUTION_STRIDES].at[i] : 1);
    }
    for (int i = 0; i < spatial; i++) {
        int64_t size = kernel.dims[attrs[CONVOLUTION_KERNEL_DIMS].at[2 + i]];
        add(&sizes, size);
        add(&sources, 1 + i);
        add(&steps, size > 1 ? attrs[CONVOLUTION_KERNEL_DILATIONS].at[i] : 1);
    }
    add(&sizes, features);
    add(&sources, spatial + 1);
    add(&steps, 1);
    ir_ints view[VIEW_ATTRS] = {ints(&sources), ints(&steps)};
    return build_lowered(b, IR_VIEW, IR_VALUES(input), view,
                         ir_tensor(input->type.dtype, ints(&sizes)));
}

/* Gives [group, output feature, spatial..., input feature]. */
static ir_value *grouped_kernel(ir_builder *b, const ir_node *node, ir_value *kernel,
                                int64_t groups) {
    ir_ints roles = node->attrs[CONVOLUTION_KERNEL_DIMS];
    dimensions reversed = {0};
    EACH (i, node->attrs[CONVOLUTION_REVERSAL])
        if (node->attrs[CONVOLUTION_REVERSAL].at[i]) add(&reversed, roles.at[2 + i]);
    dimensions order = features_last(roles);
    kernel = ir_transpose(b, ir_reverse(b, kernel, ints(&reversed)), ints(&order));
    dimensions sizes = {2, {groups, kernel->type.dims[0] / groups}};
    for (int d = 1; d < kernel->type.rank; d++) add(&sizes, kernel->type.dims[d]);
    return ir_reshape(b, kernel, ints(&sizes));
}

/* From [group, batch, spatial..., feature] to the result's layout. */
static ir_value *ungrouped(ir_builder *b, const ir_node *node, ir_value *x) {
    ir_type result = node->results.at[0]->type;
    dimensions places = features_last(node->attrs[CONVOLUTION_OUTPUT_DIMS]);
    dimensions merged = {0};
    dimensions order = {0};
    int64_t back[WF_MAX_RANK];
    EACH (i, places) {
        if (i == places.count - 1) add(&order, 0);
        add(&order, 1 + i);
        add(&merged, result.dims[places.at[i]]);
        back[places.at[i]] = i;
    }
    x = ir_reshape(b, ir_transpose(b, x, ints(&order)), ints(&merged));
    return ir_transpose(b, x, (ir_ints){result.rank, back});
}

/* Takes a factor `size` out of one dimension and puts it into another. It goes from the minor end
 * to the major, in reverse, if `gathers` is set; and otherwise from the major end to the minor. */
static ir_value *move_phases(ir_builder *b, ir_value *x, int64_t from, int64_t to, int64_t size,
                             bool gathers) {
    dimensions split = {0};
    dimensions order = {0};
    ir_dims merged = ir_dims_of(ir_shape(x->type));
    int64_t phase = from + gathers;
    merged.at[from] /= size;
    for (int d = 0; d < x->type.rank; d++) {
        if (d == from && !gathers) add(&split, size);
        add(&split, merged.at[d]);
        if (d == from && gathers) add(&split, size);
        if (d == to && gathers) add(&order, phase);
        add(&order, d + (d >= phase));
        if (d == to && !gathers) add(&order, phase);
    }
    merged.at[to] *= size;
    x = ir_reshape(b, x, ints(&split));
    if (gathers) x = ir_reverse(b, x, IR_INTS(phase));
    return ir_reshape(b, ir_transpose(b, x, ints(&order)), ir_dims_view(&merged));
}

static ir_ints with_item(ir_builder *b, ir_ints list, int64_t index, int64_t item) {
    int64_t *items = COPY_ARRAY(b->module->memory, int64_t, list.at, list.count);
    items[index] = item;
    return (ir_ints){list.count, items};
}

static bool has_phases(const ir_node *node, ir_type kernel, int i) {
    const ir_ints *attrs = node->attrs;
    int64_t phases = attrs[CONVOLUTION_INPUT_DILATIONS].at[i];
    return phases > 1 && phases <= kernel.dims[attrs[CONVOLUTION_KERNEL_DIMS].at[2 + i]] &&
           attrs[CONVOLUTION_STRIDES].at[i] == 1 &&
           attrs[CONVOLUTION_KERNEL_DILATIONS].at[i] == 1 && kernel.rank < WF_MAX_RANK &&
           ir_attr(node, CONVOLUTION_BATCH_GROUPS) * ir_attr(node, CONVOLUTION_FEATURE_GROUPS) == 1;
}

static ir_value *convolve(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                          product_use use);

/* Where the input is dilated by s, as in a transposed convolution, a result meets only every s-th
 * tap, by the phase of its position. So the phases become output features of a convolution with no
 * dilation, which multiplies no zeros. It starts `early`, at a result that meets the last tap of s.
 */
static ir_value *convolve_phases(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                                 int i) {
    ir_builder *b = rewriter->builder;
    ir_ints *attrs = COPY_ARRAY(b->module->memory, ir_ints, node->attrs, CONVOLUTION_ATTRS);
    const int64_t *of_kernel = attrs[CONVOLUTION_KERNEL_DIMS].at;
    const int64_t *of_result = attrs[CONVOLUTION_OUTPUT_DIMS].at;
    ir_value *input = operands.at[0], *kernel = operands.at[1], result = *node->results.at[0];
    int64_t phases = attrs[CONVOLUTION_INPUT_DILATIONS].at[i];
    int64_t size = kernel->type.dims[of_kernel[2 + i]], taps = (size + phases - 1) / phases;
    if (attrs[CONVOLUTION_REVERSAL].at[i])
        kernel = ir_reverse(b, kernel, IR_INTS(of_kernel[2 + i]));
    ir_value *zero = ir_fill_int(b, (ir_type){.dtype = kernel->type.dtype}, 0);
    kernel = ir_pad_along(b, kernel, zero, (int)of_kernel[2 + i], 0, taps * phases - size);
    kernel = move_phases(b, kernel, of_kernel[2 + i], of_kernel[0], phases, true);

    int64_t low = attrs[CONVOLUTION_PAD_LOW].at[i];
    int64_t early = phases - 1 - (low % phases + phases) % phases;
    int64_t end = early + result.type.dims[of_result[2 + i]], steps = (end + phases - 1) / phases;
    low = (low + early + 1) / phases - 1;
    int64_t high =
        steps + taps - 1 - low - input->type.dims[attrs[CONVOLUTION_INPUT_DIMS].at[2 + i]];
    attrs[CONVOLUTION_PAD_LOW] = with_item(b, attrs[CONVOLUTION_PAD_LOW], i, low);
    attrs[CONVOLUTION_PAD_HIGH] = with_item(b, attrs[CONVOLUTION_PAD_HIGH], i, high);
    attrs[CONVOLUTION_INPUT_DILATIONS] = with_item(b, attrs[CONVOLUTION_INPUT_DILATIONS], i, 1);
    attrs[CONVOLUTION_REVERSAL] = with_item(b, attrs[CONVOLUTION_REVERSAL], i, 0);
    ir_ints shape = with_item(b, ir_shape(result.type), of_result[2 + i], steps);
    result.type = ir_tensor(result.type.dtype,
                            with_item(b, shape, of_result[1], kernel->type.dims[of_kernel[0]]));

    ir_node dense = {.op = IR_CONVOLUTION, .attrs = attrs, .results = IR_VALUES(&result)};
    ir_value *x = convolve(rewriter, &dense, IR_VALUES(input, kernel), (product_use){0});
    x = move_phases(b, x, of_result[1], of_result[2 + i], phases, false);
    return ir_slice_along(b, x, (int)of_result[2 + i], early, end);
}

static bool is_in_order(ir_ints roles) {
    EACH (i, roles)
        if (roles.at[i] != i) return false;
    return true;
}

/* With features before the spatial dimensions, each image may be taken as one long row, padding
 * included. Gives how far apart its neighbours then are along each spatial dimension, and returns
 * how many places there are from the first result to the last. */
static int64_t flat_results(const ir_node *node, ir_type input, int64_t *steps) {
    int64_t places = 1, step = 1;
    for (int i = input.rank - 3; i >= 0; i--) {
        steps[i] = step;
        places += (node->results.at[0]->type.dims[2 + i] - 1) * step;
        step *= input.dims[2 + i] + node->attrs[CONVOLUTION_PAD_LOW].at[i] +
                node->attrs[CONVOLUTION_PAD_HIGH].at[i];
    }
    return places;
}

/* That saves transposing the input, the result and perhaps the kernel. But it copies each window,
 * and computes results in the padding. */
static bool should_keep_features_first(const ir_node *node, ir_type input, ir_type kernel,
                                       const codegen_target *target) {
    const ir_ints *attrs = node->attrs;
    const tile_costs *costs = &target->costs.tile;
    bool is_plain =
        target_has(target, HAS_SIMD) && input.rank > 2 && dtype_size(input.dtype) >= 4 &&
        is_in_order(attrs[CONVOLUTION_INPUT_DIMS]) && is_in_order(attrs[CONVOLUTION_OUTPUT_DIMS]) &&
        is_in_order(attrs[CONVOLUTION_KERNEL_DIMS]) &&
        ir_attr(node, CONVOLUTION_BATCH_GROUPS) * ir_attr(node, CONVOLUTION_FEATURE_GROUPS) == 1;
    EACH (i, attrs[CONVOLUTION_STRIDES])
        is_plain &=
            attrs[CONVOLUTION_STRIDES].at[i] == 1 && attrs[CONVOLUTION_INPUT_DILATIONS].at[i] == 1;
    if (!is_plain || kernel.dims[0] == 1) return false;

    int64_t steps[WF_MAX_RANK], lanes = target->vector_bytes / dtype_size(input.dtype);
    double batch = (double)input.dims[0], outputs = (double)kernel.dims[0];
    double weights = (double)ir_elements(kernel), depth = weights / outputs;
    double results = (double)ir_elements(node->results.at[0]->type);
    double vectors = batch * (double)ceil_divide(flat_results(node, input, steps), lanes);
    double flat =
        vectors * (weights / costs->multiply_adds_a_cycle + depth * costs->pack_vector_cycles);

    double padded_outputs = (double)round_up(kernel.dims[0], lanes) / (double)lanes;
    double transposing = costs->transposing_pack_vector_cycles / (double)lanes;
    bool has_taps = ir_elements(kernel) > kernel.dims[0] * kernel.dims[1];
    double packing = has_taps ? target->costs.instruction.gather_lane_cycles : transposing;
    double usual = results / outputs * padded_outputs * depth / costs->multiply_adds_a_cycle +
                   (results + (double)ir_elements(input)) * transposing + weights * packing;
    return flat < usual;
}

/* The kernel, as it lies, times each image's windows. */
static ir_value *convolve_flat(ir_rewriter *rewriter, const ir_node *node, ir_values operands) {
    ir_builder *b = rewriter->builder;
    ir_type result = node->results.at[0]->type;
    ir_value *input = padded(b, node, node->attrs[CONVOLUTION_INPUT_DIMS], operands.at[0]);
    ir_value *kernel = operands.at[1];
    if (input != operands.at[0]) input = build_store(b, input);
    int64_t batch = input->type.dims[0], features = input->type.dims[1], spatial_steps[WF_MAX_RANK];
    int64_t places = flat_results(node, operands.at[0]->type, spatial_steps);
    dimensions sizes = {3, {batch, places, features}}, sources = {3, {0, 2, 1}},
               steps = {3, {1, 1, 1}};
    dimensions result_sources = {2, {0, 1}}, result_steps = {2, {1, 1}};
    dimensions reversed = {0}, contracted = {1, {2}}, kernel_places = {2, {1, 2}};
    dimensions kernel_sizes = {3, {batch, kernel->type.dims[0], features}};
    for (int i = 0; i < result.rank - 2; i++) {
        int64_t taps = kernel->type.dims[2 + i];
        add(&sizes, taps);
        add(&sources, 2);
        add(&steps,
            taps > 1 ? spatial_steps[i] * node->attrs[CONVOLUTION_KERNEL_DILATIONS].at[i] : 1);
        add(&result_sources, 2);
        add(&result_steps, spatial_steps[i]);
        add(&contracted, 3 + i);
        add(&kernel_places, 3 + i);
        add(&kernel_sizes, taps);
        if (node->attrs[CONVOLUTION_REVERSAL].at[i]) add(&reversed, 2 + i);
    }
    input =
        ir_reshape(b, input, IR_INTS(batch, features, ir_elements(input->type) / batch / features));
    ir_value *windows =
        build_lowered(b, IR_VIEW, IR_VALUES(input), (ir_ints[]){ints(&sources), ints(&steps)},
                      ir_tensor(input->type.dtype, ints(&sizes)));
    if (reversed.count) kernel = build_store(b, ir_reverse(b, kernel, ints(&reversed)));
    kernel = ir_broadcast(b, kernel, ints(&kernel_sizes), ints(&kernel_places));
    ir_ints attrs[DOT_ATTRS] = {IR_INTS(0), IR_INTS(0), ints(&contracted), ints(&contracted),
                                IR_INTS(0)};
    ir_value *x =
        lower_contraction(rewriter, kernel, windows, attrs, result.dtype, (product_use){0});
    if (ir_elements(x->type) == ir_elements(result)) return ir_reshape(b, x, ir_shape(result));
    return build_lowered(b, IR_VIEW, IR_VALUES(x),
                         (ir_ints[]){ints(&result_sources), ints(&result_steps)}, result);
}

static ir_value *convolve(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                          product_use use) {
    EACH (i, node->attrs[CONVOLUTION_STRIDES])
        if (has_phases(node, operands.at[1]->type, i))
            return convolve_phases(rewriter, node, operands, i);
    if (should_keep_features_first(node, operands.at[0]->type, operands.at[1]->type,
                                   target_of(rewriter)))
        return convolve_flat(rewriter, node, operands);
    ir_builder *b = rewriter->builder;
    wf_dtype dtype = node->results.at[0]->type.dtype;
    int64_t groups =
        ir_attr(node, CONVOLUTION_BATCH_GROUPS) * ir_attr(node, CONVOLUTION_FEATURE_GROUPS);
    ir_value *kernel = grouped_kernel(b, node, operands.at[1], groups);
    ir_value *input = ir_convert(
        b, operands.at[0], factor_dtype(target_of(rewriter), operands.at[0]->type.dtype, dtype));
    bool is_depthwise = kernel->type.dims[1] == 1;
    if (target_has(target_of(rewriter), HAS_FREE_BORDERS) && !is_depthwise)
        input = padded_on_reading(b, node, input);
    else
        input = prepared_input(b, node, input, is_depthwise);
    ir_value *windows = windows_of(b, node, input, operands.at[1]->type);
    int spatial = input->type.rank - 2;
    dimensions of_windows = {0};
    dimensions of_kernel = {0};
    for (int i = 0; i <= spatial; i++) {
        add(&of_windows, 2 + spatial + i);
        add(&of_kernel, 2 + i);
    }
    ir_ints attrs[DOT_ATTRS] = {IR_INTS(0), IR_INTS(0), ints(&of_windows), ints(&of_kernel),
                                IR_INTS(0)};
    return ungrouped(b, node, lower_contraction(rewriter, windows, kernel, attrs, dtype, use));
}

bool lower_convolution(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                       ir_value **results) {
    const lowering *state = rewriter->user;
    product_use use = {.is_constant[1] = can_be_kept(state->origins, node->operands.at[1])};
    results[0] = convolve(rewriter, node, operands, use);
    return true;
}
