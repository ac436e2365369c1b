/* Runs what generate.c exported, without the compiler. */
#include "identity.h"
#include "train.h"

#include <criterion/criterion.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = 200 };

static float x[SIDE][SIDE], weights[SIDE][SIDE], elsewhere[SIDE][SIDE];

static void assert_trains(wf_threads *threads, float (*result)[SIDE]) {
    for (int i = 0; i < SIDE; i++)
        for (int j = 0; j < SIDE; j++)
            x[i][j] = (float)((i + 2 * j) % 5 - 2), weights[i][j] = (float)i;
    void *workspace = aligned_alloc(WF_WORKSPACE_ALIGNMENT, train_workspace_bytes(threads));
    int32_t sum, expected_sum = 0;
    cr_assert_eq(train_run(*weights, *x, *result, &sum, workspace, threads), WF_OK);
    free(workspace);
    for (int i = 0; i < SIDE; i++)
        for (int j = 0; j < SIDE; j++) {
            float expected = (float)(i + 3 * (j % 7));
            for (int k = 0; k < SIDE; k++) expected += 3 * x[i][k] * x[k][j];
            if (result[i][j] != expected) cr_assert_fail("[%d,%d] is %g", i, j, result[i][j]);
            expected_sum += (int32_t)expected;
        }
    cr_assert_eq(sum, expected_sum);
}

Test(export, runs_in_place_or_not_on_one_thread_or_several_without_llvm) {
    assert_trains(NULL, weights);
    wf_threads *threads = wf_threads_create(3);
    assert_trains(threads, elsewhere);
    wf_threads_release(threads);
    cr_assert_null(dlsym(RTLD_DEFAULT, "LLVMContextCreate"));
}

Test(export, a_donated_argument_that_overlaps_another_is_refused) {
    static float both[2 * SIDE * SIDE];
    void *workspace = aligned_alloc(WF_WORKSPACE_ALIGNMENT, train_workspace_bytes(NULL));
    int32_t sum;
    float *second = both + SIDE * SIDE;
    cr_assert_eq(train_run(both, second, both, &sum, workspace, NULL), WF_OK);
    cr_assert_eq(train_run(both, second - 1, both, &sum, workspace, NULL), WF_ERROR_ARGUMENT);
    cr_assert(strstr(wf_last_error(), "overlaps that of argument 1"), "%s", wf_last_error());
    free(workspace);
}

Test(export, a_second_program_with_no_kernel_links_beside_the_first) {
    _Alignas(WF_WORKSPACE_ALIGNMENT) char workspace[1024];
    cr_assert_leq(identity_workspace_bytes(NULL), sizeof workspace);
    x[0][SIDE - 1] = 5;
    cr_assert_eq(identity_run(x[0], x[1], workspace, NULL), WF_OK);
    cr_assert_eq(x[1][SIDE - 1], 5);
    cr_assert_eq(identity_run(x[0], x[1], workspace + 8, NULL), WF_ERROR_ARGUMENT);
}

/* Changes 16 bits of the image. */
static void assert_refused(int64_t offset, uint16_t number, const char *words) {
    _Alignas(WF_WORKSPACE_ALIGNMENT) char changed[512];
    memcpy(changed, *(const void *const *)&identity_program, sizeof changed);
    memcpy(&changed[offset], &number, sizeof number);
    const void *program = changed;
    cr_assert_eq(wf_exported_workspace_bytes((const wf_exported *)&program, NULL), 0);
    cr_assert(strstr(wf_last_error(), words), "%s", wf_last_error());
}

Test(export, a_later_format_field_or_processor_is_refused) {
    enum { FORMAT_AT = 0, ALL_RECORD_BYTES_AT = 6, LAST_FEATURES_AT = 14 };
    int64_t facts_at = (*(const int64_t *const *)&identity_program)[1];
    assert_refused(FORMAT_AT, 99, "has format 99");
    assert_refused(ALL_RECORD_BYTES_AT, 9999, "has format 2 with later additions");
    assert_refused(facts_at, 99, "is not for x86-64");
    assert_refused(facts_at + LAST_FEATURES_AT, 0x8000,
                   "an unknown feature, which this processor lacks");
}
