/* Indexing with numbers known at trace time, in NumPy's syntax. */
#include "support/integer.h"
#include "tracer/arrays.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INDEX_BYTES = 1024 };

/* What an index selects: `count` elements `step` apart along each axis, ascending from `first`.
 * Those are then reversed along some axes, and given the result's shape. */
typedef struct {
    int rank;
    int64_t first[WF_MAX_RANK], step[WF_MAX_RANK], count[WF_MAX_RANK];
    ir_ints reversed, shape;
} selection;

typedef struct {
    int colons;
    bool is_ellipsis, is_new_axis, given[3];
    int64_t numbers[3];
} index_item;

static const char *skip_spaces(const char *at) {
    while (isspace((unsigned char)*at)) at++;
    return at;
}

static bool skip_word(const char **at, const char *word) {
    if (strncmp(*at, word, strlen(word)) != 0) return false;
    *at = skip_spaces(*at + strlen(word));
    return true;
}

static index_item parse_item(const char **at, const char *index) {
    index_item item = {0};
    item.is_ellipsis = skip_word(at, "...");
    item.is_new_axis = !item.is_ellipsis && skip_word(at, "None");
    bool is_word = item.is_ellipsis || item.is_new_axis;
    for (; !is_word; item.colons++) {
        char *end;
        item.numbers[item.colons] = clamp_i64(strtoll(*at, &end, 10), -INT64_MAX, INT64_MAX);
        item.given[item.colons] = end != *at;
        *at = skip_spaces(end);
        if (item.colons == 2 || !skip_word(at, ":")) break;
    }
    if (!(is_word || item.colons || item.given[0]) || (**at && !skip_word(at, ",")))
        error_raise(WF_ERROR_PARSE, "\"%s\" is not an index such as \"0, 1:-1, ..., ::2, None\"",
                    index);
    return item;
}

static int64_t bound(int64_t position, int64_t size, int64_t least, int64_t greatest) {
    return clamp_i64(position < 0 ? position + size : position, least, greatest);
}

static void select_range(selection *chosen, index_item item, int64_t size) {
    int64_t step = item.given[2] ? item.numbers[2] : 1;
    if (!step) error_raise(WF_ERROR_ARGUMENT, "a slice's step is 0");
    int64_t least = step > 0 ? 0 : -1, greatest = least + size;
    int64_t start = step > 0 ? least : greatest, stop = step > 0 ? greatest : least;
    if (item.given[0]) start = bound(item.numbers[0], size, least, greatest);
    if (item.given[1]) stop = bound(item.numbers[1], size, least, greatest);
    int64_t count = max_i64(0, ceil_divide(step > 0 ? stop - start : start - stop, llabs(step)));
    int axis = chosen->rank++;
    chosen->first[axis] = !count ? 0 : step > 0 ? start : start + (count - 1) * step;
    chosen->step[axis] = count > 1 ? llabs(step) : 1;
    chosen->count[axis] = count;
    if (step < 0) chosen->reversed = ints_join(chosen->reversed, IR_INTS(axis));
    chosen->shape = ints_join(chosen->shape, IR_INTS(count));
}

static void select_element(selection *chosen, int64_t position, const ir_value *x) {
    int axis = chosen->rank++;
    int64_t size = x->type.dims[axis];
    if (position < -size || position >= size)
        error_raise(WF_ERROR_TYPE, "index %lld is out of range for axis %d of %s",
                    (long long)position, axis, TYPE_TEXT(x));
    chosen->first[axis] = position < 0 ? position + size : position;
    chosen->step[axis] = chosen->count[axis] = 1;
}

static selection parse_index(const ir_value *x, const char *index) {
    LIST(index_item) items = {0};
    int unnamed = x->type.rank, ellipses = 0;
    for (const char *at = skip_spaces(index); *at;) {
        index_item item = parse_item(&at, index);
        unnamed -= !item.is_ellipsis && !item.is_new_axis;
        ellipses += item.is_ellipsis;
        PUSH(scratch(), items, item);
    }
    if (unnamed < 0 || ellipses > 1)
        error_raise(WF_ERROR_TYPE, "\"%s\" has too many items for %s", index, TYPE_TEXT(x));
    if (!ellipses) PUSH(scratch(), items, (index_item){.is_ellipsis = true});
    selection chosen = {0};
    EACH (i, items) {
        index_item item = items.at[i];
        if (item.is_new_axis)
            chosen.shape = ints_join(chosen.shape, IR_INTS(1));
        else if (!item.is_ellipsis && !item.colons)
            select_element(&chosen, item.numbers[0], x);
        else
            for (int left = item.is_ellipsis ? unnamed : 1; left; left--)
                select_range(&chosen, item, x->type.dims[chosen.rank]);
    }
    user_type(x->type.dtype, chosen.shape.count, chosen.shape.at);
    return chosen;
}

static int64_t limit_of(const selection *chosen, int axis) {
    int64_t count = chosen->count[axis];
    return chosen->first[axis] + (count ? (count - 1) * chosen->step[axis] + 1 : 0);
}

/* A slice of everything is recorded too, so that a function has the same ops at its bounds. */
static ir_value *slice_of(ir_value *x, ir_ints starts, ir_ints limits, ir_ints strides) {
    ir_ints attrs[] = {starts, limits, strides};
    return ir_build(builder(), &(ir_request){IR_SLICE, IR_VALUES(x), .attrs = attrs})
        ->results.at[0];
}

static ir_value *read_selection(ir_value *x, const selection *chosen) {
    int rank = chosen->rank;
    int64_t limits[WF_MAX_RANK];
    for (int i = 0; i < rank; i++) limits[i] = limit_of(chosen, i);
    x = slice_of(x, (ir_ints){rank, chosen->first}, (ir_ints){rank, limits},
                 (ir_ints){rank, chosen->step});
    return ir_reshape(builder(), ir_reverse(builder(), x, chosen->reversed), chosen->shape);
}

/* A solid block is written in place. One with gaps is spread out, and chosen by a mask. */
static ir_value *write_selection(ir_value *x, const selection *chosen, ir_value *block) {
    int rank = chosen->rank;
    ir_ints counts = {rank, chosen->count}, low = {rank, chosen->first};
    ir_ints gaps = ints_plus((ir_ints){rank, chosen->step}, -1);
    block = ir_reshape(builder(), broadcast_to(block, chosen->shape), counts);
    block = ir_reverse(builder(), block, chosen->reversed);
    if (ir_ints_equal(gaps, ints_fill(rank, 0))) {
        value_list starts = {0};
        EACH (i, low) values_push(&starts, scalar_int(WF_I64, low.at[i]));
        return ir_dynamic_update_slice(builder(), x, block, VALUES_OF(starts));
    }
    ir_ints high = low;
    EACH (i, low) high = ints_replace(high, i, x->type.dims[i] - limit_of(chosen, i));
    ir_value *inside = ir_fill_int(builder(), ir_tensor(WF_BOOL, counts), 1);
    ir_value *mask = ir_pad(builder(), inside, scalar_int(WF_BOOL, 0), low, high, gaps);
    ir_value *spread = ir_pad(builder(), block, scalar_int(x->type.dtype, 0), low, high, gaps);
    return ir_select(builder(), mask, spread, x);
}

/* Does not raise, so that the caller can end its arguments. An unusable index gives false. */
PRINTF_LIKE(2, 0) static bool format_index(char *index, const char *format, va_list arguments) {
    return format && (unsigned)vsnprintf(index, INDEX_BYTES, format, arguments) < INDEX_BYTES;
}

static selection checked_index(wf_value x, const char *index, bool usable) {
    if (!usable) error_raise(WF_ERROR_ARGUMENT, "the index is NULL or too long");
    return parse_index(unwrap(x), index);
}

wf_value wf_index(wf_value x, const char *index, ...) {
    BEGIN_OP(NO_VALUE);
    char written[INDEX_BYTES];
    va_list arguments;
    va_start(arguments, index);
    bool usable = format_index(written, index, arguments);
    va_end(arguments);
    selection chosen = checked_index(x, written, usable);
    return wrap(read_selection(unwrap(x), &chosen));
}

wf_value wf_update(wf_value x, wf_value value, const char *index, ...) {
    BEGIN_OP(NO_VALUE);
    char written[INDEX_BYTES];
    va_list arguments;
    va_start(arguments, index);
    bool usable = format_index(written, index, arguments);
    va_end(arguments);
    selection chosen = checked_index(x, written, usable);
    return wrap(write_selection(unwrap(x), &chosen, unwrap_as(value, wf_dtype_of(x))));
}

wf_value wf_slice(wf_value x, int axis, int64_t start, int64_t stop) {
    BEGIN_OP(NO_VALUE);
    int64_t size = wf_dim(x, axis);
    start = bound(start, size, 0, size);
    stop = bound(stop, size, start, size);
    ir_value *array = unwrap(x);
    int rank = array->type.rank;
    ir_dims starts = ir_dims_filled(rank, 0), limits = ir_dims_of(shape_of(array));
    starts.at[user_axis(axis, rank)] = start;
    limits.at[user_axis(axis, rank)] = stop;
    return wrap(slice_of(array, ir_dims_view(&starts), ir_dims_view(&limits), ints_fill(rank, 1)));
}
