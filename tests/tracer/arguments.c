/* Counts that are far too large, and sets of axes where one axis is wanted. */
#include "tests/tracer/harness.h"

#include <limits.h>

#define REFUSED(name, status, message, call)                                 \
    FAILING(arguments, name, status, message) {                              \
        __attribute__((unused)) wf_value x = array("f32[2,2] 1 2 3 4"), out; \
        call;                                                                \
    }

FUNCTION(same) {
    out[0] = in[0];
}

static const int64_t one_size[] = {4};

#define TOO_MANY(name, call) REFUSED(name##_has_a_limit, WF_ERROR_LIMIT, "past the limit", call)

TOO_MANY(a_reshaped_rank, wf_reshape(x, INT_MAX, one_size))
TOO_MANY(a_filled_rank, wf_broadcast_to(x, INT_MAX, one_size))
TOO_MANY(a_drawn_rank, wf_random_normal(wf_random_key(wf_int(0)), WF_F32, INT_MAX, one_size))
TOO_MANY(a_block_rank, wf_dynamic_slice(x, WF_VALUES(wf_int(0), wf_int(0)), INT_MAX, one_size))
TOO_MANY(a_permutation, wf_transpose(x, INT_MAX, one_size))
TOO_MANY(a_concatenation, wf_concatenate(INT_MAX, &x, 0))
TOO_MANY(an_einsum, wf_einsum("ij", INT_MAX, &x))
TOO_MANY(a_split, wf_split(wf_index(x, ":0"), 0, INT_MAX, &out))
TOO_MANY(a_switch, wf_switch(wf_int(0), INT_MAX, (wf_fn *[]){same}, NULL, 1, &x, 1, &out))
TOO_MANY(a_loop_state, wf_fori(wf_int(0), wf_int(1), same, NULL, INT_MAX, &x, &out))
TOO_MANY(a_count_of_results, wf_vmap(same, NULL, 1, &x, INT_MAX, &out, NULL, NULL))
TOO_MANY(a_count_of_arguments, wf_grad(same, NULL, INT_MAX, &x, NULL, &out))
REFUSED(a_set_of_axes_has_a_limit, WF_ERROR_TYPE, "out of range",
        wf_sum(x, wf_axes_of(INT_MAX, one_size)))

#define ONE_AXIS(name, call) \
    REFUSED(name##_takes_one_axis, WF_ERROR_TYPE, "one axis is wanted", call)

ONE_AXIS(cumsum, wf_cumsum(x, WF_ALL))
ONE_AXIS(roll, wf_roll(x, 1, WF_ALL))
ONE_AXIS(sort, wf_sort(x, wf_keep(WF_ALL)))
ONE_AXIS(stack, wf_stack(WF_VALUES(x, x), WF_AXES(0, 1)))
ONE_AXIS(moveaxis, wf_moveaxis(x, 1, WF_ALL))
ONE_AXIS(split, wf_split(x, WF_ALL, 1, &out))
ONE_AXIS(dim, wf_dim(x, WF_ALL))
ONE_AXIS(categorical, wf_random_categorical(wf_random_key(wf_int(0)), x, WF_ALL))
ONE_AXIS(the_plain_function, (wf_cumsum)(x, (int)wf_keep(WF_ALL)))

REFUSED(a_flip_keeps_nothing, WF_ERROR_ARGUMENT, "wf_keep is for reductions",
        wf_flip(x, wf_keep(0)))
REFUSED(a_pad_keeps_nothing, WF_ERROR_ARGUMENT, "wf_keep is for reductions",
        wf_pad(x, wf_keep(0), 1, 1, wf_int(0)))
