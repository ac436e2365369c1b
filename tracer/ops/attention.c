/* Attention, written with other ops. So every transformation and the partitioner take it as they
 * take those, and the code generator finds it as it finds any other spelling. */
#include "tracer/arrays.h"
#include "tracer/ops/options.h"
#include "weft/transform.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    bool is_causal, has_queries_first;
    int64_t window; /* 0 for none */
} attention_options;

/* The size that the option gives a window, or 0. */
static int64_t window_of(const char *option) {
    static const char name[] = "window=";
    if (strncmp(option, name, strlen(name)) != 0) return 0;
    char *end;
    int64_t size = strtoll(option + strlen(name), &end, 10);
    return *end || size < 1 || size > INT32_MAX ? 0 : size;
}

static attention_options parse_options(const char *listed) {
    attention_options options = {0};
    option_list given = split_options(listed);
    EACH (i, given) {
        const char *option = given.at[i];
        if (strcmp(option, "causal") == 0)
            options.is_causal = true;
        else if (strcmp(option, "queries=first") == 0)
            options.has_queries_first = true;
        else if (window_of(option))
            options.window = window_of(option);
        else if (strcmp(option, "queries=last") != 0)
            error_raise(WF_ERROR_PARSE,
                        "option \"%s\": expected causal, queries=first, or a window of 1 or more",
                        option);
    }
    return options;
}

static void check_shapes(const ir_value *q, const ir_value *k, const ir_value *v) {
    int batch_rank = q->type.rank - 3;
    ir_ints batch = ints_part(shape_of(q), 0, batch_rank);
    bool fits = k->type.rank == q->type.rank && v->type.rank == q->type.rank;
    fits = fits && ir_ints_equal(ints_part(shape_of(k), 0, batch_rank), batch) &&
           ir_ints_equal(ints_remove(shape_of(k), batch_rank + 2),
                         ints_remove(shape_of(v), batch_rank + 2)) &&
           k->type.dims[batch_rank + 2] == q->type.dims[batch_rank + 2];
    if (!fits)
        error_raise(WF_ERROR_TYPE,
                    "%s, %s and %s are not queries, keys and values: [batch..., positions, heads, "
                    "depth]",
                    TYPE_TEXT(q), TYPE_TEXT(k), TYPE_TEXT(v));
    int64_t heads = q->type.dims[batch_rank + 1], groups = k->type.dims[batch_rank + 1];
    if (!groups || heads % groups)
        error_raise(WF_ERROR_TYPE, "the heads of %s cannot be shared out among those of %s",
                    TYPE_TEXT(q), TYPE_TEXT(k));
}

/* As an i32 from 0 to `keys`, that broadcasts against [batch..., groups, queries, heads, keys]. */
static wf_value filled_length(wf_value length, ir_ints batch, int64_t keys) {
    if (is_no_value(length)) return wf_int(keys);
    ir_value *given = require_kind(unwrap(length), KIND_INTEGER, "the length");
    if (given->type.rank && !ir_ints_equal(shape_of(given), batch))
        error_raise(WF_ERROR_TYPE,
                    "the length is %s: it must be a scalar, or have the batch's shape",
                    TYPE_TEXT(given));
    wf_value wide = wf_cast(length, given->type.dtype == WF_U64 ? WF_U64 : WF_I64);
    length = wf_cast(wf_clip(wide, wf_int(0), wf_int(keys)), WF_I32);
    ir_ints shape = ints_join(shape_of(given), ints_fill(4, 1));
    return wf_reshape(length, shape.count, shape.at);
}

static wf_value visible_keys(wf_value length, int64_t queries, int64_t keys,
                             attention_options options) {
    wf_value key = wf_arange(WF_I32, keys);
    wf_value position = wf_reshape(wf_arange(WF_I32, queries), WF_DIMS(queries, 1, 1));
    if (!options.has_queries_first) position = wf_add(position, wf_sub(length, wf_int(queries)));
    wf_value end = length;
    if (options.is_causal) end = wf_minimum(end, wf_add(position, wf_int(1)));
    wf_value is_visible = wf_less(key, end);
    if (!options.window || options.window >= queries + keys) return is_visible;
    wf_value window = wf_int(options.window);
    is_visible = wf_and(is_visible, wf_greater(key, wf_sub(position, window)));
    return options.is_causal ? is_visible
                             : wf_and(is_visible, wf_less(key, wf_add(position, window)));
}

/* A softmax along the last axis that gives zeros, with a gradient of zeros, for a row of -inf. */
static wf_value shares_of(wf_value scores) {
    wf_value peak = wf_max(wf_stop_gradient(scores), wf_keep(-1));
    peak = wf_where(wf_equal(peak, wf_float(-INFINITY)), wf_int(0), peak);
    wf_value weights = wf_exp(wf_sub(scores, peak)), total = wf_sum(weights, wf_keep(-1));
    return wf_div(weights, wf_where(wf_equal(total, wf_int(0)), wf_int(1), total));
}

/* Of [batch..., positions, groups, ...] with its axis `summed` and `other`'s. */
static wf_value product_by_group(wf_value x, int group, int summed, wf_value other, int batch_rank,
                                 int other_summed, wf_dtype dtype) {
    ir_ints batch = ints_range(0, batch_rank);
    ir_ints own = ints_join(batch, IR_INTS(group));
    ir_ints others = ints_join(batch, IR_INTS(batch_rank + 1));
    return wf_dot_general(x, other, WF_DIMS(summed), WF_DIMS(other_summed), own.count, own.at,
                          others.count, others.at, dtype);
}

wf_value wf_attention(wf_value q, wf_value k, wf_value v, wf_value length, double scale,
                      const char *options) {
    BEGIN_OP(NO_VALUE);
    ir_values given = unwrap_promoted(WF_VALUES(q, k, v));
    require_rank(require_kind(given.at[0], KIND_FLOAT, "the queries"), 3);
    check_shapes(given.at[0], given.at[1], given.at[2]);
    q = wrap(given.at[0]);
    k = wrap(given.at[1]);
    v = wrap(given.at[2]);
    int rank = wf_rank(q) - 3; /* of the batch */
    ir_ints batch = ints_part(shape_of(given.at[0]), 0, rank);
    int64_t queries = wf_dim(q, -3), heads = wf_dim(q, -2), depth = wf_dim(q, -1);
    int64_t keys = wf_dim(k, -3), groups = wf_dim(k, -2);
    attention_options parsed = parse_options(options);
    if (scale == 0) scale = 1 / sqrt(fmax((double)depth, 1));
    bool is_masked = parsed.is_causal || parsed.window || !is_no_value(length);
    length = filled_length(length, batch, keys);
    wf_dtype dtype = wf_dtype_of(q);
    ir_ints shape = ints_join(batch, IR_INTS(queries, heads, wf_dim(v, -1)));
    if (!keys) return wf_zeros(dtype, shape.count, shape.at);

    ir_ints grouped = ints_join(batch, IR_INTS(queries, groups, heads / groups, depth));
    wf_value scores = product_by_group(wf_reshape(q, grouped.count, grouped.at), rank + 1, rank + 3,
                                       k, rank, rank + 2, working_dtype(dtype));
    scores = wf_mul(scores, wf_float(scale));
    if (is_masked)
        scores = wf_where(visible_keys(length, queries, keys, parsed), scores, wf_float(-INFINITY));
    wf_value mixed =
        product_by_group(shares_of(scores), rank, rank + 3, v, rank, rank, working_dtype(dtype));
    return wf_reshape(wf_swapaxes(from_working(mixed, dtype), rank, rank + 1), shape.count,
                      shape.at);
}
