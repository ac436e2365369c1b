/* Spectral decompositions on the CPU and in the interpreter, and LAPACK's presence and absence. */
#include "tests/runtime/spectral_cases.h"

#include "rt/lapack/lapack.h"
#include "weft/exported.h"

#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

enum { RAGGED_BATCH = MATRIX_KINDS + 5, LARGE = 80 };

static void assert_small_ones(wf_context *context, wf_dtype dtype) {
    static const int sides[] = {1, 2, 3, 12}, oblong[][2] = {{5, 1}, {7, 3}, {2, 6}};
    for (size_t i = 0; i < sizeof sides / sizeof *sides; i++) {
        assert_eigh(context, NULL, (batch_type){dtype, RAGGED_BATCH, sides[i], sides[i]});
        assert_svd(context, NULL, (batch_type){dtype, RAGGED_BATCH, sides[i], sides[i]}, false);
    }
    for (size_t i = 0; i < sizeof oblong / sizeof *oblong; i++)
        assert_svd(context, NULL, (batch_type){dtype, MATRIX_KINDS, oblong[i][0], oblong[i][1]},
                   i || dtype == WF_F32);
    assert_svd(context, NULL, (batch_type){dtype, MATRIX_KINDS, 4, 9}, false);
}

#define SMALL_ONES(name, dtype, setting)            \
    Test(spectral, small_##name##_need_no_lapack) { \
        hide_lapack();                              \
        wf_context *context = CONTEXT(setting);     \
        assert_small_ones(context, dtype);          \
        wf_context_release(context);                \
    }

SMALL_ONES(f32, WF_F32, NULL)
SMALL_ONES(f64, WF_F64, NULL)
SMALL_ONES(c64, WF_C64, NULL)
SMALL_ONES(c128, WF_C128, NULL)
SMALL_ONES(f32_interpreted, WF_F32, "backend=interpreter")
SMALL_ONES(c128_interpreted, WF_C128, "backend=interpreter")

Test(spectral, one_matrix_and_the_oldest_target_need_no_lapack) {
    hide_lapack();
    wf_context *context = CONTEXT("cpu_target=x86-64");
    assert_eigh(context, NULL, (batch_type){WF_C64, 1, 12, 12});
    assert_svd(context, NULL, (batch_type){WF_F64, 1, 12, 11}, true);
    assert_eigh(context, NULL, (batch_type){WF_F64, MATRIX_KINDS + 1, 4, 4});
    assert_svd(context, NULL, (batch_type){WF_F32, MATRIX_KINDS, 4, 3}, false);
    assert_svd(context, NULL, (batch_type){WF_F32, 16, 13, 13}, false);
    wf_context_release(context);
}

static void right_vectors(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_svd_full(in[0], NULL, &out[1]);
    out[2] = wf_svd(in[0], NULL, NULL);
}

/* A* A has the squares for its eigenvalues, with the right vectors. */
static void assert_right_vectors(wf_context *context, batch_type type) {
    wf_array *input = hard_matrices(context, type, false), *out[MOST_RESULTS + 1];
    call_and_release(wf_jit_create(context, right_vectors, 1, 3, NULL), NULL, input, out);
    for (int i = 0; i < type.batch; i++, forget_matrices()) {
        matrix a = matrix_in(input, i), values = matrix_in(out[0], i), alone = matrix_in(out[2], i);
        matrix v = adjoint_of(matrix_in(out[1], i));
        if (!is_finite_kind(i)) {
            cr_assert(matrix_is_nan(values) && matrix_is_nan(v) && matrix_is_nan(alone));
            continue;
        }
        assert_orthonormal_columns(v, type.dtype, i);
        ASSERT_NEAR(alone, values, a, type.dtype, i);
        matrix s = matrix_diagonal(values, a.columns, a.columns), av = matrix_times(a, v);
        matrix squares = matrix_times(adjoint_of(av), av), expected = matrix_times(s, s);
        for (int j = 0; values.at[0] != 0 && j < a.columns * a.columns; j++) {
            squares.at[j] /= values.at[0];
            expected.at[j] /= values.at[0];
        }
        ASSERT_NEAR(squares, expected, a, type.dtype, i);
    }
    release_results(out);
    wf_array_release(input);
}

Test(spectral, a_tall_svd_without_left_vectors_is_that_of_a_small_triangle) {
    hide_lapack();
    wf_context *context = CONTEXT(NULL);
    assert_right_vectors(context, (batch_type){WF_F32, MATRIX_KINDS, 130, 6});
    assert_right_vectors(context, (batch_type){WF_C128, MATRIX_KINDS, 128, 12});
    assert_right_vectors(context, (batch_type){WF_F64, 1, 200, 10});
    wf_context_release(context);
}

Test(spectral, empty_ones_need_no_lapack) {
    hide_lapack();
    for (int interprets = 0; interprets < 2; interprets++) {
        wf_context *context = CONTEXT(interprets ? "backend=interpreter" : NULL);
        assert_eigh(context, NULL, (batch_type){WF_F32, 2, 0, 0});
        assert_eigh(context, NULL, (batch_type){WF_F32, 0, LARGE, LARGE});
        assert_svd(context, NULL, (batch_type){WF_F32, 2, 0, 3}, true);
        assert_svd(context, NULL, (batch_type){WF_C64, 2, LARGE, 0}, true);
        assert_svd(context, NULL, (batch_type){WF_F64, 2, 3, 0}, false);
        wf_context_release(context);
    }
}

Test(spectral, large_ones_go_to_lapack_which_prints_nothing) {
    require_lapack();
    wf_context *context = CONTEXT(NULL);
    capture_start(STDOUT_FILENO);
    assert_eigh(context, NULL, (batch_type){WF_F32, MATRIX_KINDS, LARGE, LARGE});
    assert_eigh(context, NULL, (batch_type){WF_C128, 3, LARGE, LARGE});
    assert_svd(context, NULL, (batch_type){WF_F64, MATRIX_KINDS, LARGE, LARGE - 4}, false);
    assert_svd(context, NULL, (batch_type){WF_C64, 3, 20, LARGE}, true);
    static const wf_dtype all[] = {WF_F32, WF_F64, WF_C64, WF_C128};
    for (int i = 0; i < 4; i++) assert_lapack_decompositions(context, NULL, all[i]);
    fflush(stdout);
    cr_assert_str_empty(capture_end());
    wf_context_release(context);
}

Test(spectral, the_interpreter_calls_lapack) {
    require_lapack();
    wf_context *context = CONTEXT("backend=interpreter");
    assert_lapack_decompositions(context, NULL, WF_F32);
    assert_lapack_decompositions(context, NULL, WF_C128);
    wf_context_release(context);
}

Test(spectral, a_batch_is_split_among_devices) {
    require_lapack();
    wf_context *context = CONTEXT("cpu_devices=4");
    wf_mesh *mesh = must_exist(wf_mesh_get(context, "x=4", 0, NULL));
    assert_eigh(context, mesh, (batch_type){WF_C64, MATRIX_KINDS, 3, 3});
    assert_svd(context, mesh, (batch_type){WF_F32, MATRIX_KINDS, 2, 4}, true);
    assert_eigh(context, mesh, (batch_type){WF_F64, 7, 30, 30});
    assert_lapack_decompositions(context, mesh, WF_F64);
    wf_context_release(context);
}

static void eigenvalues(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_eigh(in[0], NULL);
}

static wf_status run_large_eigh(void) {
    wf_context *context = CONTEXT(NULL);
    wf_array *a = hard_matrices(context, (batch_type){WF_F32, 1, LARGE, LARGE}, true), *out = NULL;
    wf_jit *jit = wf_jit_create(context, eigenvalues, 1, 1, NULL);
    wf_status status = wf_jit_call(jit, &a, &out);
    wf_array_release(out);
    wf_array_release(a);
    wf_jit_release(jit);
    wf_context_release(context);
    forget_matrices();
    return status;
}

Test(spectral, a_missing_lapack_is_an_error_that_can_be_mended) {
    hide_lapack();
    ASSERT_REFUSED(run_large_eigh(), WF_ERROR_UNSUPPORTED, "needs LAPACK, for ssyevd; install");
    ASSERT_CONTAINS(wf_last_error(), "no-lapack.so");
    setenv("WEFT_LAPACK", "libm.so.6", 1);
    ASSERT_REFUSED(run_large_eigh(), WF_ERROR_UNSUPPORTED, "has no ssyevd_");
    unsetenv("WEFT_LAPACK");
    require_lapack();
    ASSERT_OK(run_large_eigh());
    cr_assert_null(getenv("OPENBLAS_THREAD_TIMEOUT"));
}

Test(spectral, threads_share_a_batch_and_openblas_keeps_its_own_count) {
    require_lapack();
    void *library = dlopen("libopenblas.so.0", RTLD_NOW | RTLD_NOLOAD);
    int (*count)(void) = library ? (int (*)(void))dlsym(library, "openblas_get_num_threads") : NULL;
    int before = count ? count() : 0;
    wf_context *context = CONTEXT("threads=40");
    assert_svd(context, NULL, (batch_type){WF_F32, 3 * MATRIX_KINDS, 48, 2}, true);
    if (count) cr_assert_eq(count(), before);
    wf_context_release(context);
}

static char asked_jobs[4];

/* Fails to converge, after it has been asked for its workspace. */
static void failing_syevd(const char *job, const char *triangle, const int *order, const float *a,
                          const int *stride, const float *values, float *work,
                          const int *work_count, int *integers, const int *integer_count,
                          int *info) {
    (void)triangle, (void)order, (void)a, (void)stride, (void)values;
    asked_jobs[strlen(asked_jobs)] = *job;
    work[*work_count > 0 ? *work_count - 1 : 0] = 1000;
    integers[*integer_count - 1] = 0;
    *info = *work_count >= 1000 ? 3 : 0;
}

static void *find_failing(const char *routine) {
    return strcmp(routine, "ssyevd") ? NULL : (void *)failing_syevd;
}

Test(spectral, a_host_provides_routines_and_unused_vectors_are_not_asked_for) {
    unsetenv("WEFT_LAPACK");
    lapack_provide(find_failing);
    wf_context *context = CONTEXT(NULL);
    wf_array *a = hard_matrices(context, (batch_type){WF_F32, 1, LARGE, LARGE}, true);
    wf_array *out[MOST_RESULTS + 1];
    call_and_release(wf_jit_create(context, eigenvalues, 1, 1, NULL), NULL, a, out);
    cr_assert_str_eq(asked_jobs, "NN");
    cr_assert(matrix_is_nan(matrix_in(out[0], 0)));
    release_results(out);
    wf_array_release(a);
    wf_context_release(context);
    forget_matrices();
}

/* With no elements behind it, so the call must be refused before it reads any. */
static wf_status call_builtin(const char *routine, int64_t order, int64_t value_count) {
    char message[200];
    const int64_t dims[] = {order, order};
    wf_buffer buffers[] = {
        {NULL, WF_F32, 2, dims}, {NULL, WF_F32, 1, &value_count}, {NULL, WF_I32, 0, dims}};
    return wf_builtin_lapack(&(wf_call_frame){1, 3, buffers, buffers, routine, strlen(routine),
                                              NULL, message, sizeof message});
}

Test(spectral, lapack_is_given_no_bad_option_shape_or_size) {
    hide_lapack();
    cr_assert_eq(call_builtin("syevd V", 4, 4),
                 WF_ERROR_UNSUPPORTED); /* it got as far as loading */
    cr_assert_eq(call_builtin("syevd V", 4, 3), WF_ERROR_TYPE);
    cr_assert_eq(call_builtin("syevd V", 32768, 32768), WF_ERROR_LIMIT);
    static const char *const bad[] = {"", "syevd", "syevd X", "syevd VV", "syev V", "gesdd S"};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        cr_assert_eq(call_builtin(bad[i], 4, 4), WF_ERROR_TYPE, "%s", bad[i]);
}
