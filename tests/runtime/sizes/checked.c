/* The setting check_bounds. */
#include "tests/runtime/helpers.h"

#include <stdio.h>

typedef enum { UPDATE, SLICE, TAKE, SCATTER, KIND_COUNT } access_kind;

typedef struct {
    access_kind kind;
    int line;
} access_case;

/* Touches two elements of in[0], from in[1] on. */
static void touch(const wf_value *in, wf_value *out, void *user) {
    access_case *test = user;
    wf_value pair = wf_ones(WF_F32, WF_DIMS(2)), rows = wf_add(in[1], wf_arange(WF_I32, 2));
    test->line = __LINE__ + 1 + (int)test->kind;
    if (test->kind == UPDATE) out[0] = wf_update_at(in[0], 0, in[1], pair);
    if (test->kind == SLICE) out[0] = wf_slice_at(in[0], 0, in[1], 2);
    if (test->kind == TAKE) out[0] = wf_take(in[0], rows, 0);
    if (test->kind == SCATTER) out[0] = wf_scatter(in[0], 1, &rows, pair, WF_SCATTER_ADD);
}

static wf_status touch_from(wf_context *context, wf_jit *jit, int start) {
    wf_array *in[] = {ramp(context, 6, 0), wf_array_from_host(context, WF_I32, 0, NULL, &start)};
    wf_array *result;
    wf_status status = wf_jit_call(jit, in, &result);
    wf_array_release(result);
    wf_array_release(in[0]);
    wf_array_release(in[1]);
    return status;
}

Test(checked, an_overrun_fails_with_its_line) {
    static const char *const backends[] = {"backend=cpu", "backend=interpreter"};
    for (int i = 0; i < 2 * KIND_COUNT; i++) {
        wf_context *context = CONTEXT(backends[i % 2], "check_bounds=on");
        access_case test = {(access_kind)(i / 2), 0};
        wf_jit *jit = wf_jit_create(context, touch, 2, 1, &test);
        ASSERT_OK(wf_jit_set_bound(jit, "0", 0, 16));
        ASSERT_OK(touch_from(context, jit, 4));
        ASSERT_REFUSED(touch_from(context, jit, 5), WF_ERROR_ARGUMENT,
                       test.kind < TAKE ? "starts at 5, and may start from 0 to 4"
                                        : "starts at 6, and may start from 0 to 5");
        char place[32];
        snprintf(place, sizeof place, "checked.c:%d: ", test.line);
        ASSERT_CONTAINS(wf_last_error(), place);
        ASSERT_REFUSED(touch_from(context, jit, -9), WF_ERROR_ARGUMENT, "starts at -");
        wf_jit_release(jit);
        wf_context_release(context);
    }
}

Test(checked, it_is_off_by_default) {
    wf_context *context = CONTEXT("backend=interpreter");
    wf_jit *jit = wf_jit_create(context, touch, 2, 1, &(access_case){UPDATE, 0});
    ASSERT_OK(touch_from(context, jit, 5));
    wf_jit_release(jit);
    wf_context_release(context);
}
