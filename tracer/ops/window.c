/* Convolution and pooling, and the text of their options. */
#include "support/integer.h"
#include "tracer/arrays.h"
#include "tracer/ops/options.h"

#include <stdlib.h>
#include <string.h>

enum { LARGEST_OPTION = 1 << 30 };

/* Each list has an item for each spatial axis. */
typedef struct {
    ir_ints sizes, strides, low, high, dilations, input_dilations;
    int64_t groups;
    bool pads_to_same, channels_first;
} window;

_Noreturn static void bad_option(const char *option, const char *expected) {
    error_raise(WF_ERROR_PARSE, "option \"%s\": expected %s", option, expected);
}

static int64_t parse_number(const char **at, int64_t least, const char *option) {
    char *end;
    int64_t number = strtoll(*at, &end, 10);
    if (end == *at || number < least || number > LARGEST_OPTION)
        bad_option(option, least > 0 ? "a number from 1 to 2^30" : "same, valid or amounts");
    *at = end;
    return number;
}

/* "2" or "2x1". With `seconds`, an item may be a pair, "0:1", and may be negative. */
static ir_ints parse_list(const char *option, int rank, ir_ints *seconds) {
    ir_ints firsts = IR_NO_INTS, others = IR_NO_INTS;
    int64_t least = seconds ? -LARGEST_OPTION : 1;
    const char *at = strchr(option, '=');
    do {
        at++;
        int64_t first = parse_number(&at, least, option), second = first;
        if (seconds && *at == ':') {
            at++;
            second = parse_number(&at, least, option);
        }
        firsts = ints_join(firsts, IR_INTS(first));
        others = ints_join(others, IR_INTS(second));
    } while (*at == 'x' && firsts.count < rank);
    if (*at || (firsts.count != 1 && firsts.count != rank))
        bad_option(option, "one number, or one for each spatial axis");
    if (seconds) *seconds = others.count == 1 ? ints_fill(rank, others.at[0]) : others;
    return firsts.count == 1 ? ints_fill(rank, firsts.at[0]) : firsts;
}

static bool starts_with(const char *option, const char *start) {
    return strncmp(option, start, strlen(start)) == 0;
}

static void apply_option(window *shape, const char *option, int rank, bool is_pool) {
    if (strcmp(option, "padding=same") == 0)
        shape->pads_to_same = true;
    else if (strcmp(option, "channels=first") == 0)
        shape->channels_first = true;
    else if (strcmp(option, "padding=valid") == 0 || strcmp(option, "channels=last") == 0)
        return;
    else if (starts_with(option, "padding="))
        shape->low = parse_list(option, rank, &shape->high);
    else if (starts_with(option, "stride="))
        shape->strides = parse_list(option, rank, NULL);
    else if (starts_with(option, "dilation="))
        shape->dilations = parse_list(option, rank, NULL);
    else if (is_pool && starts_with(option, "size="))
        shape->sizes = parse_list(option, rank, NULL);
    else if (!is_pool && starts_with(option, "input_dilation="))
        shape->input_dilations = parse_list(option, rank, NULL);
    else if (!is_pool && starts_with(option, "groups="))
        shape->groups = parse_list(option, 1, NULL).at[0];
    else
        bad_option(option, is_pool ? "size, stride, padding, dilation or channels=first"
                                   : "stride, padding, dilation, input_dilation, groups or "
                                     "channels=first");
}

static window parse_window(const char *options, ir_value *x, bool is_pool) {
    int rank = require_rank(x, 3)->type.rank - 2;
    ir_ints ones = ints_fill(rank, 1), none = ints_fill(rank, 0);
    window shape = {
        .low = none, .high = none, .dilations = ones, .input_dilations = ones, .groups = 1};
    option_list given = split_options(options);
    EACH (i, given) apply_option(&shape, given.at[i], rank, is_pool);
    if (is_pool && !shape.sizes.count) error_raise(WF_ERROR_ARGUMENT, "the options give no size");
    if (!shape.strides.count) shape.strides = is_pool ? shape.sizes : ones;
    return shape;
}

/* The positions of the batch, the channels and the spatial axes. */
static ir_ints data_axes(const window *shape, int rank) {
    if (shape->channels_first) return ints_range(0, rank);
    return ints_join(IR_INTS(0, rank - 1), ints_range(1, rank - 1));
}

/* With padding=same, the result has a size of the input's over the stride, rounded up. */
static void settle_padding(window *shape, const ir_value *x) {
    ir_ints axes = data_axes(shape, x->type.rank);
    for (int i = 0; shape->pads_to_same && i < shape->sizes.count; i++) {
        int64_t size = dilated(x->type.dims[axes.at[2 + i]], shape->input_dilations.at[i]);
        int64_t last_start = (ceil_divide(size, shape->strides.at[i]) - 1) * shape->strides.at[i];
        int64_t total =
            max_i64(0, last_start - size + dilated(shape->sizes.at[i], shape->dilations.at[i]));
        shape->low = ints_replace(shape->low, i, total / 2);
        shape->high = ints_replace(shape->high, i, total - total / 2);
    }
}

wf_value wf_conv(wf_value x, wf_value kernel, const char *options) {
    BEGIN_OP(NO_VALUE);
    ir_values pair = unwrap_promoted(WF_VALUES(x, kernel));
    window shape = parse_window(options, pair.at[0], false);
    int rank = wf_rank(x);
    if (wf_rank(kernel) != rank)
        error_raise(WF_ERROR_TYPE, "%s and its kernel %s differ in rank", TYPE_TEXT(pair.at[0]),
                    TYPE_TEXT(pair.at[1]));
    ir_ints kernel_axes = shape.channels_first
                              ? ints_range(0, rank)
                              : ints_join(IR_INTS(rank - 1, rank - 2), ints_range(0, rank - 2));
    shape.sizes = ints_pick(shape_of(pair.at[1]), ints_part(kernel_axes, 2, rank));
    settle_padding(&shape, pair.at[0]);
    ir_ints attrs[CONVOLUTION_ATTRS] = {[CONVOLUTION_INPUT_DIMS] = data_axes(&shape, rank),
                                        [CONVOLUTION_KERNEL_DIMS] = kernel_axes,
                                        [CONVOLUTION_OUTPUT_DIMS] = data_axes(&shape, rank),
                                        [CONVOLUTION_STRIDES] = shape.strides,
                                        [CONVOLUTION_PAD_LOW] = shape.low,
                                        [CONVOLUTION_PAD_HIGH] = shape.high,
                                        [CONVOLUTION_INPUT_DILATIONS] = shape.input_dilations,
                                        [CONVOLUTION_KERNEL_DILATIONS] = shape.dilations,
                                        [CONVOLUTION_REVERSAL] = ints_fill(rank - 2, false),
                                        [CONVOLUTION_FEATURE_GROUPS] = IR_INTS(shape.groups),
                                        [CONVOLUTION_BATCH_GROUPS] = IR_INTS(1)};
    return wrap(build_value(IR_CONVOLUTION, pair, attrs));
}

/* The list for every axis, with `neutral` for the batch and the channels. */
static ir_ints for_all_axes(const window *shape, ir_ints spatial, int64_t neutral) {
    ir_ints list = ints_insert(spatial, 0, neutral);
    return ints_insert(list, shape->channels_first ? 1 : list.count, neutral);
}

static wf_value pool(ir_op op, ir_value *x, window shape) {
    settle_padding(&shape, x);
    ir_ints attrs[WINDOW_ATTRS] = {[WINDOW_SIZES] = for_all_axes(&shape, shape.sizes, 1),
                                   [WINDOW_STRIDES] = for_all_axes(&shape, shape.strides, 1),
                                   [WINDOW_PAD_LOW] = for_all_axes(&shape, shape.low, 0),
                                   [WINDOW_PAD_HIGH] = for_all_axes(&shape, shape.high, 0),
                                   [WINDOW_BASE_DILATIONS] = ints_fill(x->type.rank, 1),
                                   [WINDOW_DILATIONS] = for_all_axes(&shape, shape.dilations, 1)};
    return wrap(reduce_window(op, x, attrs));
}

wf_value wf_max_pool(wf_value x, const char *options) {
    BEGIN_OP(NO_VALUE);
    return pool(IR_MAXIMUM, unwrap(x), parse_window(options, unwrap(x), true));
}

wf_value wf_avg_pool(wf_value x, const char *options) {
    BEGIN_OP(NO_VALUE);
    window shape = parse_window(options, unwrap(x), true);
    wf_value sums = pool(IR_ADD, unwrap_inexact(to_working(x)), shape);
    return from_working(wf_div(sums, wf_int(ints_product(shape.sizes))), wf_dtype_of(x));
}
