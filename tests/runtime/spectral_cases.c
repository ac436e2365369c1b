/* Each decomposition is held to its definition. */
#include "tests/runtime/spectral_cases.h"

#include "support/dtype.h"
#include "support/text.h"

#include <math.h>
#include <stdio.h>

void hide_lapack(void) {
    setenv("WEFT_LAPACK", scratch_path("no-lapack.so"), 1);
}

void require_lapack(void) {
    wf_context *context = CONTEXT(NULL);
    batch_type type = {WF_F32, 1, 2, 2};
    wf_jit *jit =
        library_call(context, type, "lapack_sgehrd_ffi", "{low = 1, high = 2}", "t22 t1 i");
    wf_array *a = hard_matrices(context, type, false), *out[MOST_RESULTS + 1] = {NULL};
    bool is_absent = wf_jit_call(jit, &a, out) && strstr(wf_last_error(), "needs LAPACK");
    release_results(out);
    wf_array_release(a);
    wf_jit_release(jit);
    wf_context_release(context);
    forget_matrices();
    if (is_absent) cr_skip_test("LAPACK is not installed");
}

void call_and_release(wf_jit *jit, wf_mesh *mesh, wf_array *a, wf_array *out[MOST_RESULTS + 1]) {
    memset((void *)out, 0, (MOST_RESULTS + 1) * sizeof *out);
    a = must_exist(mesh ? wf_array_shard(a, mesh, "x") : wf_array_retain(a));
    ASSERT_OK(wf_jit_call(must_exist(jit), &a, out));
    if (mesh) {
        char *program = must_exist(wf_jit_lower(jit, &a, NULL, 0, "spmd", NULL));
        cr_assert(strstr(program, "weft.partitions") && !strstr(program, "all_"), "%s", program);
        wf_string_release(program);
    }
    wf_array_release(a);
    wf_jit_release(jit);
}

void release_results(wf_array **out) {
    for (; *out; out++) wf_array_release(*out);
}

/* Of the first `count` results, which are then all NaN if the matrix is not finite. */
static bool has_failed(wf_array *const *out, int count, int index) {
    for (int i = 0; !is_finite_kind(index) && i < count; i++)
        cr_assert(matrix_is_nan(matrix_in(out[i], index)), "result %d at %d", i, index);
    return !is_finite_kind(index);
}

static void assert_ordered(matrix values, int sign) {
    for (int i = 1; i < values.columns; i++)
        cr_assert_leq(sign * creall(values.at[i - 1]), sign * creall(values.at[i]));
}

static void eigenvectors(const wf_value *in, wf_value *out, void *user) {
    out[0] = wf_eigh(in[0], user ? &out[1] : NULL);
}

void assert_eigh(wf_context *context, wf_mesh *mesh, batch_type type) {
    wf_array *input = hard_matrices(context, type, true);
    wf_array *out[MOST_RESULTS + 1], *alone[MOST_RESULTS + 1];
    call_and_release(wf_jit_create(context, eigenvectors, 1, 2, "vectors"), mesh, input, out);
    call_and_release(wf_jit_create(context, eigenvectors, 1, 1, NULL), mesh, input, alone);
    for (int i = 0; i < type.batch; i++, forget_matrices()) {
        if (has_failed(out, 2, i) && has_failed(alone, 1, i)) continue;
        matrix a = matrix_in(input, i), values = matrix_in(out[0], i), v = matrix_in(out[1], i);
        assert_ordered(values, 1);
        assert_orthonormal_columns(v, type.dtype, i);
        matrix stretched = matrix_times(v, matrix_diagonal(values, a.rows, a.rows));
        ASSERT_NEAR(matrix_times(a, v), stretched, a, type.dtype, i);
        ASSERT_NEAR(matrix_in(alone[0], i), values, a, type.dtype, i);
    }
    release_results(out);
    release_results(alone);
    wf_array_release(input);
    forget_matrices();
}

static void singular_vectors(const wf_value *in, wf_value *out, void *user) {
    if (user)
        out[0] = (*(bool *)user ? wf_svd_full : wf_svd)(in[0], &out[1], &out[2]);
    else
        out[0] = wf_svd(in[0], NULL, NULL);
}

void assert_svd(wf_context *context, wf_mesh *mesh, batch_type type, bool is_full) {
    wf_array *input = hard_matrices(context, type, false);
    wf_array *out[MOST_RESULTS + 1], *alone[MOST_RESULTS + 1];
    call_and_release(wf_jit_create(context, singular_vectors, 1, 3, &is_full), mesh, input, out);
    call_and_release(wf_jit_create(context, singular_vectors, 1, 1, NULL), mesh, input, alone);
    for (int i = 0; i < type.batch; i++, forget_matrices()) {
        if (type.rows && type.columns && has_failed(out, 3, i) && has_failed(alone, 1, i)) continue;
        matrix a = matrix_in(input, i), values = matrix_in(out[0], i);
        matrix u = matrix_in(out[1], i), vh = matrix_in(out[2], i);
        cr_assert_eq(u.columns, is_full ? a.rows : values.columns);
        cr_assert_eq(vh.rows, is_full ? a.columns : values.columns);
        assert_ordered(values, -1);
        cr_assert(!values.columns || creall(values.at[values.columns - 1]) >= 0);
        assert_orthonormal_columns(u, type.dtype, i);
        assert_orthonormal_columns(adjoint_of(vh), type.dtype, i);
        matrix scaled = matrix_times(u, matrix_diagonal(values, u.columns, vh.rows));
        ASSERT_NEAR(matrix_times(scaled, vh), a, a, type.dtype, i);
        ASSERT_NEAR(matrix_in(alone[0], i), values, a, type.dtype, i);
    }
    release_results(out);
    release_results(alone);
    wf_array_release(input);
    forget_matrices();
}

static wf_dtype dtype_for(char letter, wf_dtype operand) {
    wf_dtype real = dtype_part(operand);
    if (letter == 'c') return real == WF_F32 ? WF_C64 : WF_C128;
    if (letter == 'r') return real;
    return letter == 'i' ? WF_I32 : operand;
}

wf_jit *library_call(wf_context *context, batch_type type, const char *target, const char *config,
                     const char *results) {
    arena *memory = must_exist(arena_create());
    text types = {.memory = memory}, names = {.memory = memory};
    int count = 0;
    for (const char *at = results; *at; at += *at == ' ', count++) {
        wf_dtype dtype = dtype_for(*at++, type.dtype);
        text_format(&names, "%s%%r#%d", count ? ", " : "", count);
        text_format(&types, "%stensor<%dx", count ? ", " : "", type.batch);
        for (; *at && *at != ' '; at++) text_format(&types, "%cx", *at);
        text_format(&types, "%s>", dtypes[dtype].mlir_name);
    }
    const char *operand = arena_format(memory, "tensor<%dx%dx%dx%s>", type.batch, type.rows,
                                       type.columns, dtypes[type.dtype].mlir_name);
    const char *pivots = arena_format(memory, "tensor<%dx%dxi32>", type.batch, type.columns);
    bool has_pivots = strstr(target, "geqp3");
    const char *source = arena_format(
        memory,
        "func.func @main(%%a: %1$s) -> (%2$s) {\n"
        "  %%p = stablehlo.constant dense<0> : %3$s\n"
        "  %%r:%4$d = stablehlo.custom_call @%5$s(%%a%6$s) {%7$sbackend_config = %8$s, "
        "operand_layouts = [dense<%9$s> : tensor<3xindex>%10$s]} : (%1$s%11$s%12$s) -> (%2$s)\n"
        "  return %13$s : %2$s\n}\n",
        operand, text_string(&types), pivots, count, target, has_pivots ? ", %p" : "",
        *config == '{' ? "mhlo." : "", config,
        strstr(config, "transposed = true") ? "[2, 1, 0]" : "[1, 2, 0]",
        has_pivots ? ", dense<[1, 0]> : tensor<2xindex>" : "", has_pivots ? ", " : "",
        has_pivots ? pivots : "", text_string(&names));
    wf_jit *jit = wf_jit_from_text(context, source, strlen(source), "call.mlir");
    arena_release(memory);
    return jit;
}

/* One call on a batch of 5 by 5 matrices, and a check of each that is finite. */
typedef struct {
    const char *names[2], *config, *results[2]; /* for real, and for complex matrices */
    bool is_hermitian;
    void (*check)(matrix a, const matrix *out, wf_dtype dtype, int index);
} lapack_case;

static void check_eig(matrix a, const matrix *out, wf_dtype dtype, int index) {
    matrix values = *out++;
    if (dtype_is(dtype, KIND_FLOAT)) {
        for (int i = 0; i < a.rows; i++) values.at[i] += I * out->at[i];
        out++;
    }
    matrix stretch = matrix_diagonal(values, a.rows, a.rows), left = adjoint_of(out[0]);
    ASSERT_NEAR(matrix_times(left, a), matrix_times(stretch, left), a, dtype, index);
    ASSERT_NEAR(matrix_times(a, out[1]), matrix_times(out[1], stretch), a, dtype, index);
    matrix lengths = matrix_times(adjoint_of(out[1]), out[1]);
    for (int i = 0; i < a.rows; i++) cr_assert_float_eq(creall(AT(lengths, i, i)), 1, 1e-5);
}

/* With zeros more than `below` places under its diagonal. */
static matrix upper_part(matrix x, int below) {
    matrix upper = matrix_zeros(x.rows, x.columns);
    for (int i = 0; i < x.rows; i++)
        for (int j = i > below ? i - below : 0; j < x.columns; j++) AT(upper, i, j) = AT(x, i, j);
    return upper;
}

static void assert_similar(matrix a, matrix q, matrix form, wf_dtype dtype, int index) {
    assert_orthonormal_columns(q, dtype, index);
    ASSERT_NEAR(matrix_times(a, q), matrix_times(q, form), a, dtype, index);
}

static void check_schur(matrix a, const matrix *out, wf_dtype dtype, int index) {
    assert_similar(a, out[1], upper_part(out[0], dtype_is(dtype, KIND_FLOAT)), dtype, index);
}

/* The product of the reflectors whose leading ones lie `below` the diagonal. */
static matrix reflectors(matrix packed, matrix scales, int below) {
    matrix q = matrix_identity(packed.rows);
    for (int j = 0; j < scales.columns; j++) {
        matrix v = matrix_zeros(packed.rows, 1), step = matrix_identity(packed.rows);
        for (int i = j + below; i < packed.rows; i++) v.at[i] = AT(packed, i, j);
        v.at[j + below] = 1;
        matrix outer = matrix_times(v, adjoint_of(v));
        for (int i = 0; i < q.rows * q.rows; i++) step.at[i] -= scales.at[j] * outer.at[i];
        q = matrix_times(q, step);
    }
    return q;
}

static void check_hessenberg(matrix a, const matrix *out, wf_dtype dtype, int index) {
    assert_similar(a, reflectors(out[0], out[1], 1), upper_part(out[0], 1), dtype, index);
}

static void check_tridiagonal(matrix a, const matrix *out, wf_dtype dtype, int index) {
    matrix form = matrix_diagonal(out[1], a.rows, a.rows);
    for (int i = 1; i < a.rows; i++) AT(form, i, i - 1) = AT(form, i - 1, i) = out[2].at[i - 1];
    assert_similar(a, reflectors(out[0], out[3], 1), form, dtype, index);
}

static void check_pivoted_qr(matrix a, const matrix *out, wf_dtype dtype, int index) {
    matrix order = matrix_zeros(a.columns, a.columns), r = upper_part(out[0], 0);
    for (int j = 0; j < a.columns; j++) AT(order, (int)creall(out[1].at[j]) - 1, j) = 1;
    assert_orthonormal_columns(order, dtype, index);
    ASSERT_NEAR(matrix_times(reflectors(out[0], out[2], 0), r), matrix_times(a, order), a, dtype,
                index);
    for (int j = 1; j < a.columns; j++) cr_assert_leq(cabsl(AT(r, j, j)), cabsl(r.at[0]) * 1.001);
}

static const lapack_case lapack_cases[] = {
    {{"geev", "geev"},
     "{compute_left = 86 : ui8, compute_right = 86 : ui8}",
     {"t5 t5 c55 c55 i", "t5 c55 c55 i"},
     false,
     check_eig},
    {{"gees", "gees"},
     "{mode = 86 : ui8, sort = 78 : ui8}",
     {"t55 t55 t5 t5 i i", "t55 t55 t5 i i"},
     false,
     check_schur},
    {{"gehrd", "gehrd"},
     "{high = 5 : i32, low = 1 : i32}",
     {"t55 t4 i", "t55 t4 i"},
     false,
     check_hessenberg},
    {{"sytrd", "hetrd"},
     "{uplo = 76 : ui8}",
     {"t55 r5 r4 t4 i", "t55 r5 r4 t4 i"},
     true,
     check_tridiagonal},
    {{"geqp3", "geqp3"}, "{}", {"t55 i5 t5", "t55 i5 t5"}, false, check_pivoted_qr},
};

static void assert_case(wf_context *context, wf_mesh *mesh, wf_dtype dtype, lapack_case tested) {
    static const char letters[] = {[WF_F32] = 's', [WF_F64] = 'd', [WF_C64] = 'c', [WF_C128] = 'z'};
    batch_type type = {dtype, MATRIX_KINDS, 5, 5};
    bool is_complex = dtype_is(dtype, KIND_COMPLEX);
    char target[32];
    snprintf(target, sizeof target, "lapack_%c%s_ffi", letters[dtype], tested.names[is_complex]);
    wf_array *input = hard_matrices(context, type, tested.is_hermitian), *out[MOST_RESULTS + 1];
    call_and_release(library_call(context, type, target, tested.config, tested.results[is_complex]),
                     mesh, input, out);
    for (int i = 0; i < type.batch; i++, forget_matrices()) {
        matrix parts[MOST_RESULTS] = {{0}};
        int count = 0;
        for (; out[count]; count++) parts[count] = matrix_in(out[count], i);
        bool failed = has_failed(out, 1, i);
        if (count && tested.check != check_pivoted_qr)
            cr_assert_eq(parts[count - 1].at[0] != 0, failed, "%s's info at %d", target, i);
        if (!failed) tested.check(matrix_in(input, i), parts, dtype, i);
    }
    release_results(out);
    wf_array_release(input);
}

void assert_lapack_decompositions(wf_context *context, wf_mesh *mesh, wf_dtype dtype) {
    for (size_t i = 0; i < sizeof lapack_cases / sizeof *lapack_cases; i++)
        assert_case(context, mesh, dtype, lapack_cases[i]);
}
