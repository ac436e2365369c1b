/* JAX's custom calls for factorisations and solves, inlined so that values and derivatives can be
 * stated as for any op. */
#include "tests/tracer/rules.h"

#include "support/dtype.h"
#include "support/text.h"

#include <string.h>

enum { MOST_RESULTS = 5 };

typedef struct {
    wf_value at[MOST_RESULTS];
} call_results;

/* `results` are MLIR's tensor types without their brackets, apart by spaces. */
static call_results call(const char *target, const char *attributes, const char *results, int count,
                         const wf_value *operands) {
    arena *memory = arena_create();
    text parameters = {.memory = memory}, uses = parameters, inputs = parameters;
    text outputs = parameters, names = parameters;
    for (int i = 0; i < count; i++) {
        text type = {.memory = memory};
        for (int d = 0; d < wf_rank(operands[i]); d++)
            text_format(&type, "%dx", (int)wf_dim(operands[i], d));
        text_format(&type, "%s", dtypes[wf_dtype_of(operands[i])].mlir_name);
        const char *comma = i ? ", " : "";
        text_format(&parameters, "%s%%a%d: tensor<%s>", comma, i, text_string(&type));
        text_format(&uses, "%s%%a%d", comma, i);
        text_format(&inputs, "%stensor<%s>", comma, text_string(&type));
    }
    int result_count = 0;
    for (const char *at = results; *at; at += *at == ' ', result_count++) {
        int length = (int)strcspn(at, " ");
        text_format(&outputs, "%stensor<%.*s>", result_count ? ", " : "", length, at);
        text_format(&names, "%s%%r#%d", result_count ? ", " : "", result_count);
        at += length;
    }
    const char *source =
        arena_format(memory,
                     "func.func @main(%s) -> (%s) {\n%%r:%d = stablehlo.custom_call @%s(%s) {%s} : "
                     "(%s) -> (%s)\n"
                     "return %s : %s\n}",
                     text_string(&parameters), text_string(&outputs), result_count, target,
                     text_string(&uses), attributes, text_string(&inputs), text_string(&outputs),
                     text_string(&names), text_string(&outputs));

    call_results found = {0};
    wf_context *context = wf_context_create((const char *[]){"backend=interpreter", NULL});
    wf_jit *jit = wf_jit_from_text(context, source, strlen(source), "call.mlir");
    cr_assert(jit, "%s", wf_last_error());
    wf_jit_inline(operands, found.at, jit);
    wf_jit_release(jit);
    wf_context_release(context);
    arena_release(memory);
    return found;
}

#define CONFIG(settings) "mhlo.backend_config = {" settings "}"

TRACED(factor_calls, cholesky_reads_the_named_triangle_and_reports_failure) {
    wf_value a = array("f32[2,2,2] 4 2 nan 10  1 2 nan 1");
    call_results upper =
        call("lapack_spotrf_ffi", CONFIG("uplo = 85 : ui8"), "2x2x2xf32 2xi32", 1, &a);
    EXPECT(upper.at[0], "f32[2,2,2] 2 1 0 3  nan nan nan nan");
    EXPECT(upper.at[1], "i32[2] 0 1");
    call_results lower = call("cusolver_potrf_ffi", CONFIG("lower = true"), "2x2xf32 i32",
                              WF_VALUES(array("f32[2,2] 4 nan 2 10")));
    EXPECT(lower.at[0], "f32[2,2] 2 0 1 3");
}

TRACED(factor_calls, lu_numbers_its_pivots_as_each_platform_does) {
    wf_value a = array("f32[3,2] 1 2 2 4 4 8");
    call_results lapack = call("lapack_sgetrf_ffi", "", "3x2xf32 2xi32 i32", 1, &a);
    EXPECT(lapack.at[0], "f32[3,2] 4 8 0.5 0 0.25 0");
    EXPECT(lapack.at[1], "i32[2] 3 2");
    EXPECT(lapack.at[2], "i32[] 2");
    call_results tpu = call("LuDecomposition", "", "3x2xf32 2xi32 3xi32", 1, &a);
    EXPECT(tpu.at[1], "i32[2] 2 1");
    EXPECT(tpu.at[2], "i32[3] 2 1 0");
    EXPECT(call("cu_lu_pivots_to_permutation", "", "4xi32", WF_VALUES(array("i32[2] 2 2"))).at[0],
           "i32[4] 2 0 1 3");
}

TRACED(factor_calls, a_triangular_solve_follows_its_letters) {
    const char *from_right = CONFIG("diag = 85 : ui8, side = 82 : ui8, trans_x = 67 : ui8, "
                                    "uplo = 76 : ui8");
    wf_value a = array("complex64[2,2] 9 9 9 9 0 1 9 9"), b = array("complex64[1,2] 1 0 0 0");
    EXPECT(call("lapack_ctrsm_ffi", from_right, "1x2xcomplex<f32>", WF_VALUES(a, b)).at[0],
           "complex64[1,2] 1 0 0 1");
}

TRACED(factor_calls, reflectors_multiply_from_either_side) {
    wf_value a = wf_complex(sample("f64[3,3]", 1), sample("f64[3,3]", 2)), q;
    const char *matrix = "3x3xcomplex<f64>";
    call_results qr = call("Qr", "", "3x3xcomplex<f64> 3xcomplex<f64>", 1, &a);
    q = call("lapack_zungqr_ffi", "", matrix, 2, qr.at).at[0];
    EXPECT_SAME(wf_matmul(q, wf_triu(qr.at[0], 0)), a, 1e-14);
    static const char *const forms[] = {
        CONFIG("left = false, transpose = false"), CONFIG("left = true, transpose = false"),
        CONFIG("left = false, transpose = true"), CONFIG("left = true, transpose = true")};
    for (int i = 0; i < 4; i++) {
        wf_value factor = i / 2 ? wf_conj(wf_swapaxes(q, 0, 1)) : q;
        EXPECT_SAME(
            call("hipsolver_ormqr_ffi", forms[i], matrix, WF_VALUES(qr.at[0], qr.at[1], a)).at[0],
            i % 2 ? wf_matmul(factor, a) : wf_matmul(a, factor), 1e-14);
    }
}

TRACED(factor_calls, a_singular_tridiagonal_system_is_reported_or_perturbed) {
    wf_value ones = array("f32[2] 1 1"), system[] = {ones, ones, ones, array("f32[2,1] 1 2")};
    EXPECT(call("lapack_sgtsv_ffi", "", "2xf32 2xf32 2xf32 2x1xf32 i32", 4, system).at[4],
           "i32[] 2");
    EXPECT(call("tridiagonal_solve_perturbed_ffi", "", "2x1xf32", 4, system).at[0],
           "f32[2,1] -8388607 8388608");
    system[1] = array("f32[2] 0 1");
    EXPECT(call("cusparse_gtsv2_ffi", "", "2x1xf32", 4, system).at[0], "f32[2,1] 1 1");
}

TRACED(factor_calls, a_gpus_updates_of_symmetric_matrices_are_read) {
    wf_value r = array("f64[2,2] 3 1 0 2"), v = array("f64[2] 4 2");
    wf_value updated = call("cu_cholesky_update_ffi", "", "2x2xf64 2xf64", WF_VALUES(r, v)).at[0];
    EXPECT_NEAR(wf_matmul(wf_swapaxes(updated, 0, 1), wf_triu(updated, 0)), "f64[2,2] 25 11 11 9",
                1e-14);
    EXPECT(call("cusolver_syrk_ffi", CONFIG("transpose = false"), "2x2xf64",
                WF_VALUES(r, wf_ones_like(r), array("f64[] 2"), array("f64[] -1")))
               .at[0],
           "f64[2,2] 19 3 3 7");
}

/* The real square's last scale is zero, and stays so. */
static wf_value reflected_by_own_qr(wf_value a, wf_value x) {
    call_results qr = call("Qr", "", "3x3xf64 3xf64", 1, &a);
    const char *adjoint = CONFIG("left = true, transpose = true");
    x = call("lapack_dormqr_ffi", adjoint, "3x1xf64", WF_VALUES(qr.at[0], qr.at[1], x)).at[0];
    return wf_add(qr.at[0], x);
}

RULES(imported_reflectors, "[3,3] [3,1]", reflected_by_own_qr(wf_add(x, wf_eye(WF_F64, 3)), y))
