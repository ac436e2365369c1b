/* Type rules of factorisations and solves, which work on the last two dimensions. */
#include "ir/rules/rules.h"

#include "support/integer.h"

#include <inttypes.h>

/* Returns the order of the matrices. */
static int64_t check_square(const typing *check) {
    ir_type a = operand_type(check, 0);
    REQUIRE(check, a.rank >= 2 && a.dims[a.rank - 1] == a.dims[a.rank - 2],
            "the last two dimensions must be square");
    return a.dims[a.rank - 1];
}

void rule_triangular_solve(typing *check) {
    int64_t order = check_square(check);
    bool left = typing_number(check, SOLVE_LEFT_SIDE, "left_side", 0, 1);
    typing_number(check, SOLVE_LOWER, "lower", 0, 1);
    typing_number(check, SOLVE_UNIT_DIAGONAL, "unit_diagonal", 0, 1);
    typing_number(check, SOLVE_TRANSPOSE, "transpose_a", SOLVE_PLAIN, SOLVE_ADJOINT);
    ir_type a = operand_type(check, 0), b = operand_type(check, 1);
    REQUIRE(check, a.dtype == b.dtype && a.rank == b.rank,
            "the operands must have one element type and rank");
    REQUIRE(check, ir_ints_equal((ir_ints){a.rank - 2, a.dims}, (ir_ints){b.rank - 2, b.dims}),
            "the batch dimensions differ");
    REQUIRE(check, b.dims[b.rank - (left ? 2 : 1)] == order,
            "the right-hand side must have %" PRId64 " %s", order, left ? "rows" : "columns");
    typing_give(check, b);
}

void rule_cholesky(typing *check) {
    check_square(check);
    typing_number(check, CHOLESKY_LOWER, "lower", 0, 1);
    rule_identity(check);
}

static ir_type matrices(const typing *check, int operand) {
    ir_type type = operand_type(check, operand);
    REQUIRE(check, type.rank >= 2, "operand %d must have rows and columns", operand);
    REQUIRE(check, type.dims[type.rank - 2] <= INT32_MAX && type.dims[type.rank - 1] <= INT32_MAX,
            "a matrix may have at most %d rows and columns", INT32_MAX);
    return type;
}

static int64_t diagonal_length(ir_type a) {
    return min_i64(a.dims[a.rank - 2], a.dims[a.rank - 1]);
}

/* A vector for each of the matrices. */
static void give_vectors(typing *check, wf_dtype dtype, ir_type a, int64_t length) {
    ir_dims shape = ir_dims_of((ir_ints){a.rank - 2, a.dims});
    ir_dims_push(&shape, length);
    typing_give_shape(check, dtype, ir_dims_view(&shape));
}

static bool starts_alike(ir_type a, ir_type b, int dimensions) {
    return a.dtype == b.dtype &&
           ir_ints_equal((ir_ints){dimensions, a.dims}, (ir_ints){dimensions, b.dims});
}

void rule_lu(typing *check) {
    ir_type a = matrices(check, 0);
    typing_give(check, a);
    give_vectors(check, WF_I32, a, diagonal_length(a));
    give_vectors(check, WF_I32, a, a.dims[a.rank - 2]);
}

void rule_qr(typing *check) {
    ir_type a = matrices(check, 0);
    typing_give(check, a);
    give_vectors(check, a.dtype, a, diagonal_length(a));
}

void rule_reflect(typing *check) {
    typing_number(check, REFLECT_ADJOINT, "adjoint", 0, 1);
    typing_number(check, REFLECT_TRIANGULAR, "triangular", 0, 1);
    ir_type a = matrices(check, 0), scales = operand_type(check, 1), x = matrices(check, 2);
    REQUIRE(check, scales.rank == a.rank - 1 && starts_alike(a, scales, a.rank - 2),
            "the scales must have the reflectors' element type, and a vector for each matrix");
    REQUIRE(check, scales.dims[a.rank - 2] <= diagonal_length(a),
            "there are more scales than reflectors");
    REQUIRE(check, x.rank == a.rank && starts_alike(a, x, a.rank - 1),
            "what is reflected must have the reflectors' element type, batch and rows");
    typing_give(check, x);
}

void rule_tridiagonal_solve(typing *check) {
    typing_number(check, TRIDIAGONAL_PERTURBS, "perturbs", 0, 1);
    ir_type sides = matrices(check, 3), band = {sides.dtype, sides.rank - 1, sides.dims};
    for (int i = 0; i < 3; i++) {
        REQUIRE(check, ir_type_equal(operand_type(check, i), band), "each diagonal must be %s",
                ir_type_name(band).text);
        typing_give(check, band);
    }
    typing_give(check, sides);
}
