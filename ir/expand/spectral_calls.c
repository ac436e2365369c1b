/* Builds what JAX's custom calls for spectral decompositions mean, whichever platform's library
 * they name. Their operands, settings and results are those of jax/_src/lax/linalg.py in JAX 0.10.
 * A setting that only picks the library's algorithm is not read. */
#include "ir/expand/spectral.h"

#include "ir/expand/library_calls.h"
#include "ir/expand/linalg/matrices.h"
#include "support/integer.h"

/* One call being built. Whoever imports it compares the results with the stated types. */
typedef struct {
    ir_builder *builder;
    const foreign_call *call;
    const ir_request *request;
    ir_value *a;
    int64_t rows, columns;
    LIST(ir_value *) results;
} importing;

static void give(importing *in, ir_value *value) {
    PUSH(in->builder->module->memory, in->results, value);
}

static void give_all(importing *in, ir_values values) {
    EACH (i, values) give(in, values.at[i]);
}

/* The next result is one that the library leaves unwritten, or uses as its workspace. */
static void give_unwritten(importing *in) {
    ir_type type = in->a->type;
    if (in->results.count < in->request->type_count) type = in->request->types[in->results.count];
    give(in, ir_fill_int(in->builder, type, 0));
}

static ir_type numbers_like(const importing *in, wf_dtype dtype, int64_t count) {
    return batch_of(in->builder, in->a, dtype, IR_INTS(count));
}

static ir_values build_spectrum(const importing *in, ir_op op, ir_value *a, ir_vectors vectors) {
    ir_request request = {op, IR_VALUES(a), &IR_INTS(vectors), .spmd = NULL};
    return ir_build(in->builder, &request)->results;
}

/* A decomposition that fails has NaN for all its values, so the first tells. */
static void give_info(importing *in, ir_value *values) {
    ir_builder *builder = in->builder;
    ir_type type = batch_of(builder, in->a, WF_I32, IR_NO_INTS);
    if (!ir_elements(values->type)) {
        give(in, ir_fill_int(builder, type, 0));
        return;
    }
    ir_value *first = ir_slice_along(builder, values, type.rank, 0, 1);
    first = ir_reshape(builder, first, ir_shape(type));
    give(in, ir_convert(builder, ir_compare(builder, IR_NE, first, first), WF_I32));
}

static ir_values build_eigh(const importing *in, ir_value *a, bool lower) {
    return build_spectrum(in, IR_EIGH, lower ? a : matrix_adjoint(in->builder, a), VECTORS_THIN);
}

static void import_eigh(importing *in) {
    ir_values parts = build_eigh(in, in->a, call_choice(in->call, "lower", "uplo", "UL"));
    give_all(in, IR_VALUES(parts.at[1], parts.at[0]));
    give_info(in, parts.at[0]);
}

/* Its configuration is "lower,sort,iterations,tolerance". Values that need no order get one too. */
static void import_tpu_eigh(importing *in) {
    const char *configuration = in->call->configuration;
    if (strncmp(configuration, "0,", 2) != 0 && strncmp(configuration, "1,", 2) != 0)
        error_raise(WF_ERROR_PARSE, "@Eigh needs a backend_config such as \"1,1,100,1e-6\"");
    wf_dtype dtype = in->a->type.dtype;
    ir_value *a = dtype_size(dtype) < 4 ? ir_convert(in->builder, in->a, WF_F32) : in->a;
    ir_values parts = build_eigh(in, a, configuration[0] == '1');
    give(in, ir_convert(in->builder, parts.at[1], dtype));
    give(in, ir_convert(in->builder, parts.at[0], dtype_part(dtype)));
}

typedef enum { GIVES_U_VH, GIVES_VH_U, GIVES_U_V } svd_convention;

static void give_svd(importing *in, ir_vectors vectors, svd_convention convention) {
    ir_values parts = build_spectrum(in, IR_SVD, in->a, vectors);
    give_unwritten(in);
    give(in, parts.at[0]);
    if (vectors == VECTORS_NONE) {
        give_unwritten(in);
        give_unwritten(in);
    } else if (convention == GIVES_U_V) {
        give_all(in, IR_VALUES(parts.at[1], matrix_adjoint(in->builder, parts.at[2])));
    } else if (convention == GIVES_VH_U) {
        give_all(in, IR_VALUES(parts.at[2], parts.at[1]));
    } else {
        give_all(in, IR_VALUES(parts.at[1], parts.at[2]));
    }
    give_info(in, parts.at[0]);
}

static ir_vectors svd_vectors(const importing *in) {
    if (!find_call_setting(in->call, "compute_uv"))
        return (ir_vectors)call_letter(in->call, "mode", "NSA");
    if (!call_number(in->call, "compute_uv")) return VECTORS_NONE;
    return call_number(in->call, "full_matrices") ? VECTORS_FULL : VECTORS_THIN;
}

/* The library is given the transpose of a wide matrix, as a row-major layout. */
static bool is_transposed(const foreign_call *call) {
    const call_setting *found = find_call_setting(call, "transposed");
    return found && found->number;
}

static void import_svd(importing *in) {
    give_svd(in, svd_vectors(in), is_transposed(in->call) ? GIVES_VH_U : GIVES_U_VH);
}

static void import_svd_with_v(importing *in) {
    give_svd(in, svd_vectors(in), GIVES_U_V);
}

typedef struct {
    ir_values values;     /* complex numbers, or their two parts */
    ir_value *vectors[2]; /* left and right, as LAPACK packs them; NULL if not wanted */
    ir_value *info;
} eigensystem;

static int eigenvalue_types(const importing *in, ir_type *types) {
    types[0] = types[1] = numbers_like(in, in->a->type.dtype, in->rows);
    return is_complex(in->a) ? 1 : 2;
}

static eigensystem build_eig(const importing *in) {
    static const char *const routines[2][2] = {{"geev NN", "geev NV"}, {"geev VN", "geev VV"}};
    bool wanted[2] = {call_choice(in->call, "left", "compute_left", "NV"),
                      call_choice(in->call, "right", "compute_right", "NV")};
    ir_type types[4];
    int parts = eigenvalue_types(in, types);
    types[parts] = types[parts + 1] = in->a->type;
    ir_values given = build_lapack_call(in->builder, routines[wanted[0]][wanted[1]],
                                        IR_VALUES(in->a), parts + wanted[0] + wanted[1], types);
    eigensystem found = {{parts, given.at + 1}, .info = given.at[given.count - 1]};
    if (wanted[0]) found.vectors[0] = given.at[1 + parts];
    if (wanted[1]) found.vectors[1] = given.at[1 + parts + wanted[0]];
    return found;
}

/* For a real matrix, two columns hold the parts of the vector of an eigenvalue above the real axis.
 * The next eigenvalue and its vector are the conjugates of those. */
static ir_value *unpack_vectors(ir_builder *builder, ir_value *packed, ir_value *imaginary_values) {
    ir_type type = packed->type;
    int last = type.rank - 1;
    ir_dims along_columns = ir_dims_range(0, last - 1);
    ir_dims_push(&along_columns, last);
    ir_value *height =
        ir_broadcast(builder, imaginary_values, ir_shape(type), ir_dims_view(&along_columns));
    ir_value *zeros = ir_fill_int(builder, type, 0);
    ir_value *zero = ir_fill_int(builder, ir_tensor(type.dtype, IR_NO_INTS), 0);
    ir_value *is_first = ir_compare(builder, IR_GT, height, zeros);
    ir_value *is_second = ir_compare(builder, IR_LT, height, zeros);
    ir_value *previous = ir_pad_along(builder, packed, zero, last, 1, -1);
    ir_value *next = ir_pad_along(builder, packed, zero, last, -1, 1);
    ir_value *real = ir_select(builder, is_second, previous, packed);
    ir_value *imaginary = ir_select(builder, is_first, next, zeros);
    imaginary = ir_select(builder, is_second, ir_unary(builder, IR_NEGATE, packed), imaginary);
    return join_parts(builder, (complex_pair){real, imaginary});
}

static void give_eigenvectors(importing *in, eigensystem found, bool unpacks) {
    for (int side = 0; side < 2; side++) {
        if (!found.vectors[side])
            give_unwritten(in);
        else if (unpacks)
            give(in, unpack_vectors(in->builder, found.vectors[side], found.values.at[1]));
        else
            give(in, found.vectors[side]);
    }
    give(in, found.info);
}

static void import_eig(importing *in) {
    eigensystem found = build_eig(in);
    give_all(in, found.values);
    give_eigenvectors(in, found, !is_complex(in->a));
}

static void import_packed_eig(importing *in) {
    eigensystem found = build_eig(in);
    give_unwritten(in);
    if (is_complex(in->a))
        give_all(in, found.values);
    else
        give(in, join_parts(in->builder, (complex_pair){found.values.at[0], found.values.at[1]}));
    give_eigenvectors(in, found, false);
}

static void import_schur(importing *in) {
    call_letter(in->call, "sort", "N");
    bool has_vectors = call_letter(in->call, "mode", "NV");
    ir_type types[3];
    int parts = eigenvalue_types(in, types);
    types[parts] = in->a->type;
    ir_values given = build_lapack_call(in->builder, has_vectors ? "gees V" : "gees N",
                                        IR_VALUES(in->a), parts + has_vectors, types);
    give(in, given.at[0]);
    if (has_vectors)
        give(in, given.at[1 + parts]);
    else
        give_unwritten(in);
    give_all(in, (ir_values){parts, given.at + 1});
    give_unwritten(in); /* how many eigenvalues the sort selected */
    give(in, given.at[given.count - 1]);
}

static ir_type below_diagonal(const importing *in, wf_dtype dtype) {
    return numbers_like(in, dtype, in->rows ? in->rows - 1 : 0);
}

static void import_hessenberg(importing *in) {
    if (call_number(in->call, "low") != 1 || call_number(in->call, "high") != in->rows)
        error_raise(WF_ERROR_UNSUPPORTED,
                    "@%s of a part of a matrix is not supported; give low = 1 and high = its order",
                    in->call->target);
    ir_type scales = below_diagonal(in, in->a->type.dtype);
    give_all(in, build_lapack_call(in->builder, "gehrd", IR_VALUES(in->a), 1, &scales));
}

static void import_tridiagonal(importing *in) {
    wf_dtype dtype = in->a->type.dtype;
    ir_type types[] = {numbers_like(in, dtype_part(dtype), in->rows),
                       below_diagonal(in, dtype_part(dtype)), below_diagonal(in, dtype)};
    const char *routine = call_choice(in->call, "lower", "uplo", "UL") ? "sytrd L" : "sytrd U";
    give_all(in, build_lapack_call(in->builder, routine, IR_VALUES(in->a), COUNT_OF(types), types));
}

static void import_pivoted_qr(importing *in) {
    int64_t count = min_i64(in->rows, in->columns);
    ir_type types[] = {numbers_like(in, WF_I32, in->columns),
                       numbers_like(in, in->a->type.dtype, count)};
    if (!ir_type_equal(in->request->operands.at[1]->type, types[0]))
        error_raise(WF_ERROR_TYPE, "@%s: the pivots must be %s", in->call->target,
                    ir_type_name(types[0]).text);
    ir_values given = build_lapack_call(in->builder, "geqp3", in->request->operands, 2, types);
    give_all(in, (ir_values){given.count - 1, given.at}); /* it has no `info` */
}

typedef struct {
    const char *name; /* ? stands for the letter of an element type, and * for cu or hip */
    void (*import)(importing *in);
    int operand_count;
    bool is_square;
} spectral_target;

static const spectral_target targets[] = {
    {"lapack_?syevd_ffi", import_eigh, 1, true},
    {"lapack_?heevd_ffi", import_eigh, 1, true},
    {"*solver_syevd_ffi", import_eigh, 1, true},
    {"Eigh", import_tpu_eigh, 1, true},
    {"lapack_?gesdd_ffi", import_svd, 1, false},
    {"lapack_?gesvd_ffi", import_svd, 1, false},
    {"*solver_gesdd_ffi", import_svd, 1, false},
    {"*solver_gesvd_ffi", import_svd, 1, false},
    {"*solver_gesvdj_ffi", import_svd_with_v, 1, false},
    {"*solver_gesvdp_ffi", import_svd_with_v, 1, false},
    {"lapack_?geev_ffi", import_eig, 1, true},
    {"*hybrid_eig_real", import_eig, 1, true},
    {"*hybrid_eig_comp", import_eig, 1, true},
    {"*solver_geev_ffi", import_packed_eig, 1, true},
    {"lapack_?gees_ffi", import_schur, 1, true},
    {"lapack_?gehrd_ffi", import_hessenberg, 1, true},
    {"lapack_?sytrd_ffi", import_tridiagonal, 1, true},
    {"lapack_?hetrd_ffi", import_tridiagonal, 1, true},
    {"*solver_sytrd_ffi", import_tridiagonal, 1, true},
    {"lapack_?geqp3_ffi", import_pivoted_qr, 2, false},
    {"*hybrid_geqp3", import_pivoted_qr, 2, false},
};

static bool matches(const char *pattern, const char *name) {
    if (*pattern == '*')
        return (!strncmp(name, "cu", 2) && matches(pattern + 1, name + 2)) ||
               (!strncmp(name, "hip", 3) && matches(pattern + 1, name + 3));
    for (; *pattern && *name; pattern++, name++)
        if (*pattern == '?' ? !strchr("sdcz", *name) : *pattern != *name) return false;
    return !*pattern && !*name;
}

static const spectral_target *find_target(const char *name) {
    for (int i = 0; i < COUNT_OF(targets); i++)
        if (matches(targets[i].name, name)) return &targets[i];
    return NULL;
}

bool is_spectral_target(const char *target) {
    return find_target(target);
}

/* In any other layout than JAX's the library would see another matrix, and so mean another op. */
static void check_layout(const foreign_call *call, int rank) {
    ir_dims order = ir_dims_range(0, rank - 2);
    ir_dims_push(&order, is_transposed(call) ? rank - 2 : rank - 1);
    ir_dims_push(&order, is_transposed(call) ? rank - 1 : rank - 2);
    if (call->operand_orders && !ir_ints_equal(call->operand_orders[0], ir_dims_view(&order)))
        error_raise(WF_ERROR_UNSUPPORTED,
                    "@%s is not supported in this layout; use the one that JAX gives it",
                    call->target);
}

ir_values import_spectral_call(ir_builder *builder, const foreign_call *call,
                               const ir_request *request) {
    const spectral_target *target = find_target(call->target);
    if (request->operands.count != target->operand_count)
        error_raise(WF_ERROR_TYPE, "@%s takes %d operands, not %d", call->target,
                    target->operand_count, request->operands.count);
    importing in = {builder, call, request, .a = request->operands.at[0]};
    ir_type type = in.a->type;
    if (type.rank < 2 || !dtype_is(type.dtype, KIND_INEXACT))
        error_raise(WF_ERROR_TYPE, "@%s takes matrices of floats or complex numbers, not %s",
                    call->target, ir_type_name(type).text);
    in.rows = type.dims[type.rank - 2];
    in.columns = type.dims[type.rank - 1];
    if (target->is_square && in.rows != in.columns)
        error_raise(WF_ERROR_TYPE, "@%s takes square matrices, not %s", call->target,
                    ir_type_name(type).text);
    check_layout(call, type.rank);
    target->import(&in);
    return (ir_values){in.results.count, in.results.at};
}
