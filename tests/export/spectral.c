/* Exported programs that find eigenvalues, with LAPACK and without. */
#include "large_eigh.h"
#include "small_eigh.h"
#include "tests/survival/allocations.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SMALL = 4, LARGE = 40 };

static _Alignas(WF_WORKSPACE_ALIGNMENT) char workspace[1 << 16];
static double a[LARGE * LARGE], values[LARGE];

/* Ones beside the diagonal, so that the eigenvalues are twice the cosines of equal steps. */
static const double *path_matrix(int order) {
    for (int i = 0; i < order * order; i++) a[i] = abs(i / order - i % order) == 1;
    return a;
}

static void assert_path_values(int order) {
    for (int i = 0; i < order; i++)
        cr_assert_float_eq(values[i], -2 * cos(M_PI * (i + 1) / (order + 1)), 1e-13);
}

static bool header_names_lapack(const char *path) {
    char header[4096] = {0};
    FILE *file = fopen(path, "r");
    cr_assert(file && fread(header, 1, sizeof header - 1, file));
    fclose(file);
    return strstr(header, "It needs LAPACK");
}

Test(export, only_a_large_eigh_needs_lapack_and_its_header_says_so) {
    setenv("WEFT_LAPACK", EXPORTED_FOLDER "/no-lapack.so", 1);
    cr_assert_leq(small_eigh_workspace_bytes(NULL), sizeof workspace);
    cr_assert_leq(large_eigh_workspace_bytes(NULL), sizeof workspace);
    cr_assert_eq(small_eigh_run(path_matrix(SMALL), values, workspace, NULL), WF_OK);
    assert_path_values(SMALL);
    cr_assert_eq(large_eigh_run(path_matrix(LARGE), values, workspace, NULL), WF_ERROR_UNSUPPORTED);
    cr_assert(strstr(wf_last_error(), "needs LAPACK"), "%s", wf_last_error());
    cr_assert(header_names_lapack(EXPORTED_FOLDER "/large_eigh.h"));
    cr_assert_not(header_names_lapack(EXPORTED_FOLDER "/small_eigh.h"));
}

Test(export, a_large_eigh_loads_lapack_and_survives_a_lack_of_memory) {
    wf_status status = large_eigh_run(path_matrix(LARGE), values, workspace, NULL);
    if (status && strstr(wf_last_error(), "needs LAPACK")) cr_skip_test("LAPACK is not installed");
    cr_assert_eq(status, WF_OK, "%s", wf_last_error());
    assert_path_values(LARGE);

    enum { WORKSPACES = 3 };
    long live = allocations.live;
    for (int i = 1; i <= WORKSPACES; i++) {
        allocations.fail_from = allocations.fail_through = allocations.tried + i;
        cr_assert_eq(large_eigh_run(a, values, workspace, NULL), WF_ERROR_MEMORY);
        cr_assert_eq(allocations.live, live);
    }
}
