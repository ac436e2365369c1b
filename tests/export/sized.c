/* Runs a program that was exported with two bounded sizes, at every one of them. */
#include "centred.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_BATCH = 3, MOST_LENGTH = 20 };

static float element(int row, int position) {
    return (float)((7 * row + 3 * position) % 11);
}

/* The arrays have just their true sizes, so that a sanitizer sees any access past them. */
static void assert_right(int batch, int length, void *workspace) {
    float *x = calloc((size_t)batch * (size_t)length, sizeof *x);
    float *out = calloc((size_t)batch * (size_t)(length - 1), sizeof *out);
    float *weights = calloc((size_t)length, sizeof *weights);
    float *sorted = calloc((size_t)batch, sizeof *sorted), count = 5;
    for (int i = 0; i < batch * length; i++) x[i] = element(i / length, i % length);
    for (int i = 0; i < length; i++) weights[i] = (float)i;
    if (centred_run(x, weights, &count, out, sorted, &count, batch, length, workspace, NULL))
        cr_assert_fail("%s", wf_last_error());
    for (int row = 0; row < batch; row++) {
        float mean = 0;
        for (int i = 0; i < length; i++) mean += element(row, i) / (float)length;
        for (int i = 1; i < length; i++) {
            float expected = element(row, i) - mean + (float)(i + i * length);
            if (!(fabsf(out[row * (length - 1) + i - 1] - expected) < 1e-4F))
                cr_assert_fail("%d by %d is wrong at %d, %d", batch, length, row, i);
        }
    }
    const float firsts[MOST_BATCH + 1][MOST_BATCH] = {{0}, {0}, {0, 7}, {0, 3, 7}};
    if (memcmp((const char *)sorted, (const char *)firsts[batch], (size_t)batch * sizeof *sorted) !=
            0 ||
        count != (float)(5 + batch * length))
        cr_assert_fail("%d by %d has a wrong order or count", batch, length);
    free(x);
    free(out);
    free(weights);
    free(sorted);
}

Test(export, bounded_sizes_are_parameters) {
    size_t bytes = centred_workspace_bytes(NULL);
    void *workspace = aligned_alloc(WF_WORKSPACE_ALIGNMENT, bytes);
    for (int batch = 1; batch <= MOST_BATCH; batch++)
        for (int length = 2; length <= MOST_LENGTH; length++) {
            memset(workspace, 0xff, bytes);
            if (length != 13) assert_right(batch, length, workspace);
        }
    float x[MOST_LENGTH];
    cr_assert_eq(centred_run(x, x, x, x, x, x, 1, MOST_LENGTH + 1, workspace, NULL),
                 WF_ERROR_ARGUMENT);
    cr_assert_str_eq(wf_last_error(), "size1 is 21, and must be from 1 to 20");
    cr_assert_eq(centred_run(x, x, x, x, x, x, 1, 13, workspace, NULL), WF_ERROR_TYPE);
    free(workspace);
}
