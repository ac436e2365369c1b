/* Objects that were exported in format 1. */
#include "printing.inc"
#include "stored.inc"

#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <stdlib.h>

Test(export, an_object_of_format_1_still_runs) {
    enum { ROWS = 4, COLUMNS = 32 };
    float in[ROWS * COLUMNS];
    float out[ROWS * COLUMNS];
    for (int i = 0; i < ROWS * COLUMNS; i++) in[i] = (float)i;
    void *workspace = aligned_alloc(64, stored_workspace_bytes(NULL) / 64 * 64 + 64);
    cr_assert_eq(stored_run(in, out, workspace, NULL), WF_OK, "%s", wf_last_error());
    for (int i = 0; i < ROWS * COLUMNS; i++) {
        int row = i / COLUMNS;
        int first = (ROWS - 1 - row) * COLUMNS;
        int sum = COLUMNS * first + COLUMNS * (COLUMNS - 1) / 2;
        cr_assert_eq(out[i], (float)(first + i % COLUMNS + (row + 1) * sum));
    }
    free(workspace);
}

Test(export, an_object_of_format_1_prints_and_works_in_its_donated_argument,
     .init = cr_redirect_stdout) {
    enum { COUNT = 400000 };
    static float x[COUNT], y[COUNT];
    for (int i = 0; i < COUNT; i++) x[i] = (float)i / 8;
    wf_threads *threads = wf_threads_create(2);
    cr_assert_gt(printing_workspace_bytes(threads), printing_workspace_bytes(NULL));
    void *workspace = aligned_alloc(WF_WORKSPACE_ALIGNMENT, printing_workspace_bytes(threads));
    int32_t trips = 2, chosen = 0;
    cr_assert_eq(printing_run(x, &trips, y, &chosen, workspace, threads), WF_OK, "%s",
                 wf_last_error());
    cr_assert_eq(chosen, 2);
    for (int i = 0; i < COUNT; i++)
        if (x[i] != (float)-i / 2 || y[i] != x[i]) cr_assert_fail("[%d] is %g, %g", i, x[i], y[i]);
    cr_assert_stdout_eq_str("trip 0: [0, 0.25, 0.5]\ntrip 1: [0, 0.5, 1]\ndone\n");
    free(workspace);
    wf_threads_release(threads);
}
