/* JAX's calls for eigh and the SVD on each platform, and the GPUs' calls for the rest. */
#include "tests/runtime/spectral_cases.h"

typedef struct {
    const char *target, *config, *results;
} written_call;

/* Fills `out` for a batch of a random matrix and one with a NaN, and returns the first. */
static matrix run_call(batch_type type, written_call call, matrix *out) {
    wf_context *context = CONTEXT(NULL);
    wf_array *input = hard_matrices(context, type, false), *results[MOST_RESULTS + 1];
    call_and_release(library_call(context, type, call.target, call.config, call.results), NULL,
                     input, results);
    for (int i = 0; results[i]; i++) {
        out[i] = matrix_in(results[i], 0);
        bool is_info = !results[i + 1] && wf_array_dtype(results[i]) == WF_I32;
        if (is_info) cr_assert(out[i].at[0] == 0 && matrix_in(results[i], 1).at[0] != 0);
    }
    matrix a = matrix_in(input, 0);
    release_results(results);
    wf_array_release(input);
    wf_context_release(context);
    return a;
}

static void assert_reads_triangle(written_call call, bool is_lower) {
    matrix out[MOST_RESULTS];
    matrix a = run_call((batch_type){WF_C64, 2, 3, 3}, call, out);
    for (int i = 0; i < 3; i++)
        for (int j = 0; j < 3; j++) {
            if (i == j) AT(a, i, j) = creall(AT(a, i, j));
            if (is_lower ? i < j : i > j) AT(a, i, j) = conjl(AT(a, j, i));
        }
    assert_orthonormal_columns(out[0], WF_C64, 0);
    ASSERT_NEAR(matrix_times(a, out[0]), matrix_times(out[0], matrix_diagonal(out[1], 3, 3)), a,
                WF_C64, 0);
    forget_matrices();
}

Test(spectral_calls, eigh_reads_the_triangle_that_is_named) {
    assert_reads_triangle(
        (written_call){"lapack_cheevd_ffi", "{mode = 86 : ui8, uplo = 76 : ui8}", "t33 r3 i"},
        true);
    assert_reads_triangle(
        (written_call){"hipsolver_syevd_ffi", "{algorithm = 0 : ui8, lower = true}", "t33 r3 i"},
        true);
    assert_reads_triangle((written_call){"Eigh", "\"1,1,100,1e-6\"", "t33 r3"}, true);
    assert_reads_triangle((written_call){"Eigh", "\"0,0,100,1e-6\"", "t33 r3"}, false);
}

static void assert_factors(matrix a, matrix u, matrix values, matrix vh) {
    matrix scaled = matrix_times(u, matrix_diagonal(values, u.columns, vh.rows));
    ASSERT_NEAR(matrix_times(scaled, vh), a, a, WF_C64, 0);
}

Test(spectral_calls, each_svd_gives_its_factors_in_its_own_way) {
    batch_type type = {WF_C64, 2, 2, 3};
    matrix out[MOST_RESULTS];
    matrix a = run_call(
        type, (written_call){"lapack_cgesdd_ffi", "{mode = 65 : ui8}", "t23 r2 t22 t33 i"}, out);
    assert_factors(a, out[2], out[1], out[3]);
    matrix values = out[1];
    run_call(type, (written_call){"lapack_cgesvd_ffi", "{mode = 83 : ui8}", "t23 r2 t22 t23 i"},
             out);
    assert_factors(a, out[2], out[1], out[3]);
    run_call(type,
             (written_call){"cusolver_gesvdj_ffi", "{compute_uv = true, full_matrices = false}",
                            "t23 r2 t22 t32 i"},
             out);
    assert_factors(a, out[2], out[1], adjoint_of(out[3]));
    run_call(type,
             (written_call){"cusolver_gesvd_ffi",
                            "{compute_uv = true, full_matrices = true, transposed = true}",
                            "t23 r2 t33 t22 i"},
             out);
    assert_factors(a, out[3], out[1], out[2]);
    run_call(type,
             (written_call){"hipsolver_gesdd_ffi",
                            "{compute_uv = false, full_matrices = true, transposed = false}",
                            "t23 r2 t t i"},
             out);
    ASSERT_NEAR(out[1], values, a, WF_C64, 0);
    forget_matrices();
}

Test(spectral_calls, a_gpus_eig_gives_vectors_packed_or_not) {
    require_lapack();
    batch_type type = {WF_F64, 2, 6, 6};
    matrix hybrid[MOST_RESULTS], packed[MOST_RESULTS];
    matrix a = run_call(type,
                        (written_call){"cuhybrid_eig_real",
                                       "{left = false, magma = \"auto\", right = true}",
                                       "t6 t6 c66 c66 i"},
                        hybrid);
    run_call(
        type,
        (written_call){"cusolver_geev_ffi", "{left = false, right = true}", "t66 c6 t66 t66 i"},
        packed);
    matrix v = hybrid[3], parts = matrix_zeros(6, 6);
    ASSERT_NEAR(matrix_times(a, v), matrix_times(v, matrix_diagonal(packed[1], 6, 6)), a, WF_F64,
                0);
    int pairs = 0;
    for (int j = 0; j < 6; j++) {
        bool is_second = creall(hybrid[1].at[j]) < 0;
        pairs += is_second;
        for (int i = 0; i < 6; i++)
            AT(parts, i, j) = is_second ? cimagl(AT(v, i, j - 1)) : creall(AT(v, i, j));
    }
    cr_assert_gt(pairs, 0);
    ASSERT_NEAR(packed[3], parts, v, WF_F64, 0);
    forget_matrices();
}

Test(spectral_calls, one_that_is_not_as_jax_writes_it_is_refused) {
    static const struct {
        written_call call;
        int columns;
        const char *words;
    } cases[] = {
        {{"lapack_ssyevd_ffi", "{}", "t33 r3 i"}, 3, "needs the setting uplo"},
        {{"lapack_ssyevd_ffi", "{uplo = 76}", "t33 r3 i"}, 4, "takes square matrices"},
        {{"lapack_ssyevd_ffi", "{uplo = 76}", "t33 r2 i"}, 3, "but is written as f32[2,2]"},
        {{"lapack_sgesdd_ffi", "{mode = 79}", "t33 r3 t33 t33 i"}, 3, "one of the letters NSA"},
        {{"lapack_sgees_ffi", "{mode = 86, sort = 83}", "t33 i"}, 3, "its sort must be"},
        {{"lapack_sgehrd_ffi", "{low = 2, high = 3}", "t33 t2 i"}, 3, "a part of a matrix"},
        {{"lapack_ssyevd_ffi", "{uplo = 76, transposed = 1}", "t33 r3 i"}, 3, "in this layout"},
        {{"Eigh", "\"\"", "t33 r3"}, 3, "needs a backend_config"},
    };
    wf_context *context = CONTEXT(NULL);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        written_call call = cases[i].call;
        cr_assert_null(library_call(context, (batch_type){WF_F32, 2, 3, cases[i].columns},
                                    call.target, call.config, call.results));
        ASSERT_CONTAINS(wf_last_error(), cases[i].words);
    }
    wf_context_release(context);
}
