/* The table of JAX's calls for factorisations and solves, and what each is built from. */
#include "ir/expand/library_calls.h"

#include "ir/expand/linalg/factor.h"
#include "support/integer.h"

#include <string.h>

static ir_values build(ir_builder *b, ir_op op, ir_values operands, const ir_ints *attrs) {
    return ir_build(b, &(ir_request){op, operands, .attrs = attrs})->results;
}

static _Noreturn void refuse(const ir_builder *b, const foreign_call *call, const char *reason) {
    ir_raise(b->location, WF_ERROR_TYPE, "@%s: %s", call->target, reason);
}

/* LAPACK's `info`: the first place along the last dimension where `failed` holds, counted from 1,
 * or else 0. */
static ir_value *first_failure(ir_builder *b, ir_value *failed) {
    int last = failed->type.rank - 1;
    ir_value *place = index_along(b, failed, last);
    place = ir_select(b, failed, ir_binary(b, IR_ADD, place, filled_like(b, place, 1)),
                      filled_like(b, place, INT32_MAX));
    place = ir_reduce(b, IR_MINIMUM, place, IR_INTS(last));
    return zero_unless(b, ir_compare(b, IR_NE, place, filled_like(b, place, INT32_MAX)), place);
}

static ir_value *first_zero(ir_builder *b, ir_value *x) {
    return first_failure(b, ir_compare(b, IR_EQ, x, filled_like(b, x, 0)));
}

#define BUILDER(name)                                                                    \
    static void name(ir_builder *b, const foreign_call *call, const ir_request *request, \
                     ir_value **results)

/* A failure leaves only NaN, so `info` is 1 whichever minor it was. */
BUILDER(cholesky) {
    bool is_lower = call_choice(call, "lower", "uplo", "UL");
    results[0] = build(b, IR_CHOLESKY, request->operands, &IR_INTS(is_lower)).at[0];
    ir_value *diagonal = diagonal_of(b, results[0]);
    int last = diagonal->type.rank - 1;
    ir_value *first = first_lines(b, diagonal, last, min_i64(diagonal->type.dims[last], 1));
    results[1] = first_failure(b, ir_compare(b, IR_NE, first, first));
}

BUILDER(lapack_solve) {
    ir_ints attrs[SOLVE_ATTRS] = {[SOLVE_LEFT_SIDE] = IR_INTS(call_letter(call, "side", "RL")),
                                  [SOLVE_LOWER] = IR_INTS(call_letter(call, "uplo", "UL")),
                                  [SOLVE_UNIT_DIAGONAL] = IR_INTS(call_letter(call, "diag", "NU")),
                                  [SOLVE_TRANSPOSE] = IR_INTS(call_letter(call, "trans_x", "NTC"))};
    results[0] = build(b, IR_TRIANGULAR_SOLVE, request->operands, attrs).at[0];
}

BUILDER(lapack_lu) {
    (void)call;
    ir_values lu = build(b, IR_LU, request->operands, NULL);
    results[0] = lu.at[0];
    results[1] = ir_binary(b, IR_ADD, lu.at[1], filled_like(b, lu.at[1], 1));
    results[2] = first_zero(b, diagonal_of(b, lu.at[0]));
}

BUILDER(tpu_lu) {
    (void)call;
    memcpy(results, build(b, IR_LU, request->operands, NULL).at, 3 * sizeof *results);
}

BUILDER(permutation) {
    ir_type pivots = request->operands.at[0]->type, order = request->types[0];
    int last = pivots.rank - 1;
    if (pivots.dtype != WF_I32 || last < 0 || order.rank != pivots.rank ||
        order.dims[last] < pivots.dims[last])
        refuse(b, call, "it takes vectors of i32, and gives ones that are no shorter");
    ir_dims shape = ir_dims_of(ir_shape(pivots));
    shape.at[last] = order.dims[last];
    results[0] = permutation_of_pivots(b, as_columns(b, request->operands.at[0]), order.dims[last]);
    results[0] = ir_reshape(b, results[0], ir_dims_view(&shape));
}

BUILDER(qr) {
    (void)call;
    memcpy(results, build(b, IR_QR, request->operands, NULL).at, 2 * sizeof *results);
}

static void require_matrices(const ir_builder *b, const foreign_call *call, const ir_value *x) {
    if (x->type.rank < 2) refuse(b, call, "it takes matrices");
}

BUILDER(reflector_product) {
    ir_value *a = request->operands.at[0], *scales = request->operands.at[1];
    require_matrices(b, call, a);
    ir_value *identity = ir_convert(b, triangle(b, a, IR_EQ), a->type.dtype);
    ir_ints attrs[REFLECT_ATTRS] = {
        [REFLECT_ADJOINT] = IR_INTS(false), [REFLECT_TRIANGULAR] = IR_INTS(true)};
    results[0] = build(b, IR_REFLECT, IR_VALUES(a, scales, identity), attrs).at[0];
}

/* x Q is the adjoint of Q* x*. */
BUILDER(reflection) {
    ir_value *const *given = request->operands.at;
    bool is_left = call_number(call, "left"), is_adjoint = call_number(call, "transpose");
    require_matrices(b, call, given[2]);
    ir_value *x = is_left ? given[2] : matrix_adjoint(b, given[2]);
    ir_ints attrs[REFLECT_ATTRS] = {
        [REFLECT_ADJOINT] = IR_INTS(is_adjoint == is_left), [REFLECT_TRIANGULAR] = IR_INTS(false)};
    x = build(b, IR_REFLECT, IR_VALUES(given[0], given[1], x), attrs).at[0];
    results[0] = is_left ? x : matrix_adjoint(b, x);
}

BUILDER(lapack_tridiagonal) {
    (void)call;
    ir_values solved = build(b, IR_TRIDIAGONAL_SOLVE, request->operands, &IR_INTS(false));
    EACH (i, solved) results[i] = solved.at[i];
    results[4] = first_zero(b, solved.at[1]);
}

BUILDER(gpu_tridiagonal) {
    (void)call;
    results[0] = build(b, IR_TRIDIAGONAL_SOLVE, request->operands, &IR_INTS(false)).at[3];
}

BUILDER(perturbed_tridiagonal) {
    (void)call;
    results[0] = build(b, IR_TRIDIAGONAL_SOLVE, request->operands, &IR_INTS(true)).at[3];
}

/* alpha a a' + beta c */
BUILDER(symmetric_product) {
    ir_value *const *given = request->operands.at;
    require_matrices(b, call, given[0]);
    ir_value *a = call_number(call, "transpose") ? matrix_transpose(b, given[0]) : given[0];
    ir_dims batch = ir_dims_range(0, a->type.rank - 2);
    ir_ints depth = IR_INTS(a->type.rank - 1);
    ir_value *terms[2] = {ir_dot(b, a, a, ir_dims_view(&batch), ir_dims_view(&batch), depth, depth),
                          given[1]};
    for (int i = 0; i < 2; i++)
        terms[i] = ir_binary(b, IR_MULTIPLY, spread_like(b, given[2 + i], terms[i]), terms[i]);
    results[0] = ir_binary(b, IR_ADD, terms[0], terms[1]);
}

/* Rotates each row of an upper factor with the vector, so as to clear one more of its elements. */
BUILDER(cholesky_update) {
    ir_value *factor = request->operands.at[0], *vector = request->operands.at[1];
    int64_t size = ir_elements(vector->type);
    if (!dtype_is(factor->type.dtype, KIND_FLOAT) || vector->type.rank != 1 ||
        !ir_type_equal(factor->type, ir_tensor(vector->type.dtype, IR_INTS(size, size))))
        refuse(b, call, "it takes a real square matrix, and a vector of its type and order");
    results[0] = factor;
    results[1] = vector;
    if (!size) return;
    counted_loop loop = begin_counting(b, size,
                                       IR_VALUES(ir_reshape(b, factor, IR_INTS(1, size, size)),
                                                 ir_reshape(b, vector, IR_INTS(1, 1, size))));
    ir_value *k = loop.index, *row = line_at(b, loop.state[0], ROWS, k), *rest = loop.state[1];
    ir_value *x = line_at(b, row, COLUMNS, k), *y = line_at(b, rest, COLUMNS, k);
    ir_value *is_clear = ir_compare(b, IR_EQ, y, filled_like(b, y, 0));
    ir_value *length = ir_unary(b, IR_ABS, join_parts(b, (complex_pair){x, y}));
    ir_value *cosine = ir_select(b, is_clear, filled_like(b, x, 1), divided_by_real(b, x, length));
    ir_value *sine = ir_select(b, is_clear, y, divided_by_real(b, y, length));
    ir_value *turned = ir_binary(b, IR_ADD, spread_binary(b, IR_MULTIPLY, cosine, row),
                                 spread_binary(b, IR_MULTIPLY, sine, rest));
    rest = less_outer_product(b, spread_binary(b, IR_MULTIPLY, cosine, rest), sine, row);
    ir_values last =
        end_counting(b, &loop, IR_VALUES(with_line(b, loop.state[0], ROWS, k, turned), rest));
    EACH (i, last) results[i] = ir_reshape(b, last.at[i], ir_shape(results[i]->type));
}

typedef struct {
    const char *names; /* apart by spaces; a ? stands for any one character */
    int operand_count, result_count;
    void (*build)(ir_builder *b, const foreign_call *call, const ir_request *request,
                  ir_value **results);
    bool goes_by_rows; /* the others read matrices by columns */
} factor_target;

// clang-format off
static const factor_target targets[] = {
    {"lapack_?potrf_ffi cusolver_potrf_ffi hipsolver_potrf_ffi", 1, 2, cholesky},
    {"lapack_?trsm_ffi", 2, 1, lapack_solve},
    {"lapack_?getrf_ffi cusolver_getrf_ffi hipsolver_getrf_ffi", 1, 3, lapack_lu},
    {"LuDecomposition", 1, 3, tpu_lu},
    {"cu_lu_pivots_to_permutation hip_lu_pivots_to_permutation", 1, 1, permutation, true},
    {"lapack_?geqrf_ffi cusolver_geqrf_ffi hipsolver_geqrf_ffi Qr", 1, 2, qr},
    {"lapack_?orgqr_ffi lapack_?ungqr_ffi cusolver_orgqr_ffi hipsolver_orgqr_ffi "
     "ProductOfElementaryHouseholderReflectors", 2, 1, reflector_product},
    {"lapack_?ormqr_ffi lapack_?unmqr_ffi cusolver_ormqr_ffi hipsolver_ormqr_ffi", 3, 1, reflection},
    {"lapack_?gtsv_ffi", 4, 5, lapack_tridiagonal},
    {"cusparse_gtsv2_ffi hipsparse_gtsv2_ffi", 4, 1, gpu_tridiagonal},
    {"tridiagonal_solve_perturbed_ffi cu_tridiagonal_solve_perturbed "
     "hip_tridiagonal_solve_perturbed", 4, 1, perturbed_tridiagonal},
    {"cusolver_syrk_ffi hipsolver_syrk_ffi", 4, 1, symmetric_product, true},
    {"cu_cholesky_update_ffi", 2, 2, cholesky_update, true},
};
// clang-format on

static bool matches(const char *pattern, size_t length, const char *name) {
    if (strlen(name) != length) return false;
    for (size_t i = 0; i < length; i++)
        if (pattern[i] != '?' && pattern[i] != name[i]) return false;
    return true;
}

static const factor_target *find_factor_target(const char *name) {
    for (int i = 0; i < COUNT_OF(targets); i++)
        for (const char *at = targets[i].names; *at; at += strspn(at, " ")) {
            size_t length = strcspn(at, " ");
            if (matches(at, length, name)) return &targets[i];
            at += length;
        }
    return NULL;
}

/* Told of another layout, the library would work on the transpose. */
static void check_order(const ir_builder *b, const foreign_call *call, const ir_ints *orders,
                        int position, int rank) {
    if (!orders || rank < 2) return;
    ir_dims wanted = ir_dims_range(0, rank - 2);
    ir_dims_push(&wanted, rank - 1);
    ir_dims_push(&wanted, rank - 2);
    if (!ir_ints_equal(orders[position], ir_dims_view(&wanted)))
        ir_raise(b->location, WF_ERROR_UNSUPPORTED,
                 "@%s: its matrices must be laid out by columns, as JAX has them", call->target);
}

static void check_layouts(const ir_builder *b, const foreign_call *call,
                          const ir_request *request) {
    int rank = 0;
    EACH (i, request->operands) rank = (int)max_i64(rank, request->operands.at[i]->type.rank);
    EACH (i, request->operands)
        if (request->operands.at[i]->type.rank == rank)
            check_order(b, call, call->operand_orders, i, rank);
    for (int i = 0; i < request->type_count; i++)
        if (request->types[i].rank == rank) check_order(b, call, call->result_orders, i, rank);
}

bool is_factor_target(const char *target) {
    return find_factor_target(target);
}

ir_values import_factor_call(ir_builder *b, const foreign_call *call, const ir_request *request) {
    const factor_target *target = find_factor_target(call->target);
    if (request->operands.count != target->operand_count ||
        request->type_count != target->result_count)
        ir_raise(b->location, WF_ERROR_TYPE, "@%s has %d operands and %d results, not %d and %d",
                 call->target, target->operand_count, target->result_count, request->operands.count,
                 request->type_count);
    if (!target->goes_by_rows) check_layouts(b, call, request);
    ir_value **results = NEW_ARRAY(b->module->memory, ir_value *, target->result_count);
    target->build(b, call, request, results);
    return (ir_values){target->result_count, results};
}
