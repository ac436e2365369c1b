/* An `int axis` would cut WF_ALL down to axis 0. So the macros of locations.h call these, which
 * take the whole number and pass on what does not fit as an axis that the op refuses. No name here
 * is part of the interface. */
#ifndef WEFT_ONE_AXIS_H
#define WEFT_ONE_AXIS_H

#include "weft/ops.h"
#include "weft/parallel.h"
#include "weft/random.h"

static inline int weft_one_axis(wf_axes axes) {
    return axes >= INT32_MIN && axes <= INT32_MAX ? (int)axes : INT32_MAX;
}

static inline int64_t weft_checked_dim(wf_value x, wf_axes axis) {
    return wf_dim(x, weft_one_axis(axis));
}

static inline wf_value weft_checked_expand_dims(wf_value x, wf_axes axis) {
    return wf_expand_dims(x, weft_one_axis(axis));
}

static inline wf_value weft_checked_squeeze(wf_value x, wf_axes axis) {
    return wf_squeeze(x, weft_one_axis(axis));
}

static inline wf_value weft_checked_swapaxes(wf_value x, wf_axes first, wf_axes second) {
    return wf_swapaxes(x, weft_one_axis(first), weft_one_axis(second));
}

static inline wf_value weft_checked_moveaxis(wf_value x, wf_axes from, wf_axes to) {
    return wf_moveaxis(x, weft_one_axis(from), weft_one_axis(to));
}

static inline wf_value weft_checked_roll(wf_value x, int64_t shift, wf_axes axis) {
    return wf_roll(x, shift, weft_one_axis(axis));
}

static inline wf_value weft_checked_repeat(wf_value x, int64_t times, wf_axes axis) {
    return wf_repeat(x, times, weft_one_axis(axis));
}

static inline wf_value weft_checked_tile(wf_value x, int64_t times, wf_axes axis) {
    return wf_tile(x, times, weft_one_axis(axis));
}

static inline wf_value weft_checked_concatenate(int count, const wf_value *parts, wf_axes axis) {
    return wf_concatenate(count, parts, weft_one_axis(axis));
}

static inline wf_value weft_checked_stack(int count, const wf_value *parts, wf_axes axis) {
    return wf_stack(count, parts, weft_one_axis(axis));
}

static inline void weft_checked_split(wf_value x, wf_axes axis, int count, wf_value *parts) {
    wf_split(x, weft_one_axis(axis), count, parts);
}

static inline wf_value weft_checked_slice(wf_value x, wf_axes axis, int64_t start, int64_t stop) {
    return wf_slice(x, weft_one_axis(axis), start, stop);
}

static inline wf_value weft_checked_slice_at(wf_value x, wf_axes axis, wf_value start,
                                             int64_t size) {
    return wf_slice_at(x, weft_one_axis(axis), start, size);
}

static inline wf_value weft_checked_update_at(wf_value x, wf_axes axis, wf_value start,
                                              wf_value block) {
    return wf_update_at(x, weft_one_axis(axis), start, block);
}

static inline wf_value weft_checked_take(wf_value x, wf_value indices, wf_axes axis) {
    return wf_take(x, indices, weft_one_axis(axis));
}

static inline wf_value weft_checked_take_along_axis(wf_value x, wf_value indices, wf_axes axis) {
    return wf_take_along_axis(x, indices, weft_one_axis(axis));
}

static inline wf_value weft_checked_cumsum(wf_value x, wf_axes axis) {
    return wf_cumsum(x, weft_one_axis(axis));
}

static inline wf_value weft_checked_cumprod(wf_value x, wf_axes axis) {
    return wf_cumprod(x, weft_one_axis(axis));
}

static inline wf_value weft_checked_cummax(wf_value x, wf_axes axis) {
    return wf_cummax(x, weft_one_axis(axis));
}

static inline wf_value weft_checked_cummin(wf_value x, wf_axes axis) {
    return wf_cummin(x, weft_one_axis(axis));
}

static inline wf_value weft_checked_sort(wf_value x, wf_axes axis) {
    return wf_sort(x, weft_one_axis(axis));
}

static inline wf_value weft_checked_argsort(wf_value x, wf_axes axis) {
    return wf_argsort(x, weft_one_axis(axis));
}

static inline wf_value weft_checked_random_categorical(wf_value key, wf_value logits,
                                                       wf_axes axis) {
    return wf_random_categorical(key, logits, weft_one_axis(axis));
}

static inline wf_value weft_checked_all_gather(wf_value x, const char *axes, wf_axes axis) {
    return wf_all_gather(x, axes, weft_one_axis(axis));
}

static inline wf_value weft_checked_psum_scatter(wf_value x, const char *axes, wf_axes axis) {
    return wf_psum_scatter(x, axes, weft_one_axis(axis));
}

static inline wf_value weft_checked_all_to_all(wf_value x, const char *axes, wf_axes split_axis,
                                               wf_axes join_axis) {
    return wf_all_to_all(x, axes, weft_one_axis(split_axis), weft_one_axis(join_axis));
}

#endif
