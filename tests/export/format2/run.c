/* Objects that were exported in format 2. */
#include "bounded.inc"
#include "calling.inc"
#include "tests/survival/allocations.h"

#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 100000, COLUMNS = 4 };
enum { QUIETLY, PRINTING, REACHING_PYTHON };

static float x[ROWS][COLUMNS], y[ROWS][COLUMNS];

static wf_status halve(const wf_call_frame *frame) {
    wf_buffer in = frame->operands[0];
    if (strcmp(frame->attribute, "attribute") != 0 || in.dtype != WF_F32) return WF_ERROR_TYPE;
    for (int64_t i = 0; i < in.dims[0]; i++)
        ((float *)frame->results[0].data)[i] = ((const float *)in.data)[i] / 2;
    return WF_OK;
}

static wf_status run(int32_t mode, wf_threads *threads) {
    for (int i = 0; i < ROWS; i++)
        for (int j = 0; j < COLUMNS; j++) x[i][j] = (float)i;
    void *workspace = aligned_alloc(WF_WORKSPACE_ALIGNMENT, calling_workspace_bytes(threads));
    long before = allocations.tried;
    wf_status status = calling_run(*x, &mode, *y, workspace, threads);
    if (mode == QUIETLY && !threads) cr_assert_eq(allocations.tried, before);
    free(workspace);
    for (int i = 0; i < ROWS && !status; i++)
        for (int j = 0; j < COLUMNS; j++)
            if (y[i][j] != (float)((ROWS - 1 - i) * (j + 1)) || x[i][j] != y[i][j])
                cr_assert_fail("[%d,%d] is %g, and %g in the argument", i, j, y[i][j], x[i][j]);
    return status;
}

Test(export, an_object_of_format_2_still_runs_and_calls_out, .init = cr_redirect_stdout) {
    cr_assert_eq(run(QUIETLY, NULL), WF_ERROR_UNSUPPORTED);
    cr_assert(strstr(wf_last_error(), "@halve, which is not registered"), "%s", wf_last_error());
    cr_assert_eq(wf_register_call("halve", halve, NULL), WF_OK);
    cr_assert_eq(run(QUIETLY, NULL), WF_OK, "%s", wf_last_error());

    wf_threads *threads = wf_threads_create(2);
    cr_assert_eq(run(PRINTING, threads), WF_OK, "%s", wf_last_error());
    wf_threads_release(threads);
    cr_assert_stdout_eq_str("halves [1, 2, 3, 4]\n");

    cr_assert_eq(run(REACHING_PYTHON, NULL), WF_ERROR_UNSUPPORTED);
    cr_assert(strstr(wf_last_error(), "model.py:12: "), "%s", wf_last_error());
}

Test(format2, an_object_with_a_bounded_size_still_runs) {
    void *workspace = aligned_alloc(WF_WORKSPACE_ALIGNMENT, bounded_workspace_bytes(NULL));
    const float in[] = {1, 2, 6, 0, 0, 3}, by_three[] = {0, 0, 3, 1, 0, 2};
    float out[6];
    cr_assert_eq(bounded_run(in, out, 3, workspace, NULL), WF_OK);
    for (int i = 0; i < 6; i++) cr_assert_float_eq(out[i], by_three[i], 1e-6);
    cr_assert_eq(bounded_run(in, out, 1, workspace, NULL), WF_OK);
    cr_assert(out[0] == 0 && out[1] == 0);
    free(workspace);
}
