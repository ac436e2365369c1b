/* A wf_axes is a small number, which is one axis, or a set: a tag in the lowest byte, a bit for
 * each axis from -16 to 15, and flags. Bindings make sets by calling these functions, so only
 * WF_ALL's value is fixed. */
#include "tracer/ops/axes.h"

static const wf_axes IS_SET = WF_ALL << 1, IS_KEPT = WF_ALL << 2, IS_BAD = WF_ALL << 3;

/* A set that is cut down to an `int axis` keeps this tag, and so is out of range for every rank. */
enum { SET_TAG = 0x80, FIRST_AXIS_BIT = 8 };

static wf_axes bit_of(int64_t axis) {
    return (wf_axes)1 << (FIRST_AXIS_BIT + WF_MAX_RANK + axis);
}

static bool is_single(wf_axes axes) {
    return axes < WF_ALL;
}

wf_axes wf_axes_of(int count, const int64_t *axes) {
    const wf_axes bad = IS_BAD | SET_TAG;
    if (count < 0 || count > WF_MAX_RANK || (count && !axes)) return bad;
    wf_axes set = IS_SET | SET_TAG;
    for (int i = 0; i < count; i++) {
        if (axes[i] < -WF_MAX_RANK || axes[i] >= WF_MAX_RANK || set & bit_of(axes[i])) return bad;
        set |= bit_of(axes[i]);
    }
    return set;
}

wf_axes wf_keep(wf_axes axes) {
    return (is_single(axes) ? wf_axes_of(1, &axes) : axes) | IS_KEPT | SET_TAG;
}

bool axes_are_kept(wf_axes axes) {
    return !is_single(axes) && axes & IS_KEPT;
}

ir_ints axes_list(wf_axes axes, int rank) {
    if (is_single(axes)) return ints_fill(1, user_axis(axes, rank));
    if (axes >= IS_BAD) error_raise(WF_ERROR_TYPE, "an axis is repeated or out of range");
    if (axes & WF_ALL) return ints_range(0, rank);
    ir_ints chosen = IR_NO_INTS;
    for (int given = -WF_MAX_RANK; given < WF_MAX_RANK; given++) {
        if (!(axes & bit_of(given))) continue;
        int axis = user_axis(given, rank);
        if (ir_ints_find(chosen, axis) >= 0)
            error_raise(WF_ERROR_TYPE, "axis %d is repeated", axis);
        chosen = ints_insert(chosen, 0, axis);
    }
    return ints_others(rank, ints_others(rank, chosen));
}

ir_ints axes_list_without_keep(wf_axes axes, int rank) {
    ir_ints list = axes_list(axes, rank);
    if (axes_are_kept(axes))
        error_raise(WF_ERROR_ARGUMENT, "wf_keep is for reductions; this op removes no axis");
    return list;
}
