/* Brings factorisations and solves to the plain forms of factor.h, and their results back. */
#include "ir/expand/linalg/factor.h"

#include <math.h>

/* x a = b is solved with both sides transposed. */
static ir_value *solution(const factor_methods *methods, ir_rewriter *rewriter, const ir_node *node,
                          ir_values operands) {
    ir_builder *b = rewriter->builder;
    ir_value *a = as_matrices(b, operands.at[0]), *sides = as_matrices(b, operands.at[1]);
    bool is_right = !ir_attr(node, SOLVE_LEFT_SIDE);
    triangle_form form = {.has_unit_diagonal = ir_attr(node, SOLVE_UNIT_DIAGONAL)};
    form.is_transposed = (ir_attr(node, SOLVE_TRANSPOSE) != SOLVE_PLAIN) != is_right;
    form.is_upper = (ir_attr(node, SOLVE_LOWER) != 0) == form.is_transposed;
    if (ir_attr(node, SOLVE_TRANSPOSE) == SOLVE_ADJOINT) a = conjugate_of(b, a);
    if (!is_right) return methods->solve(rewriter, a, sides, form);
    return matrix_transpose(b, methods->solve(rewriter, a, matrix_transpose(b, sides), form));
}

static ir_value *cholesky_factor(const factor_methods *methods, ir_rewriter *rewriter,
                                 const ir_node *node, ir_value *a) {
    ir_builder *b = rewriter->builder;
    bool is_lower = ir_attr(node, CHOLESKY_LOWER);
    ir_value *factor = methods->cholesky(rewriter, is_lower ? a : matrix_transpose(b, a));

    int64_t last = row_count(a) - 1;
    ir_value *corner =
        real_part_of(b, lines_from(b, lines_from(b, factor, ROWS, last), COLUMNS, last));
    ir_value *is_definite = ir_compare(b, IR_GT, corner, filled_like(b, corner, 0));
    ir_value *spoiled = filled_like(b, corner, NAN);
    if (is_complex(a)) spoiled = join_parts(b, (complex_pair){spoiled, spoiled});
    factor = spread_select(b, is_definite, zero_unless(b, triangle(b, a, IR_GE), factor), spoiled);
    return is_lower ? factor : matrix_transpose(b, factor);
}

ir_value *reflector_vectors(ir_builder *b, ir_value *factors, int64_t count) {
    ir_value *below = first_lines(b, factors, COLUMNS, count);
    ir_value *identity = ir_convert(b, triangle(b, below, IR_EQ), below->type.dtype);
    return ir_select(b, triangle(b, below, IR_GT), below, identity);
}

static ir_value *reflection(const factor_methods *methods, ir_rewriter *rewriter,
                            const ir_node *node, ir_values operands) {
    ir_builder *b = rewriter->builder;
    ir_value *scales = as_columns(b, operands.at[1]), *x = as_matrices(b, operands.at[2]);
    reflection_form form = {ir_attr(node, REFLECT_ADJOINT), ir_attr(node, REFLECT_TRIANGULAR)};
    if (form.is_triangular) x = zero_unless(b, triangle(b, x, IR_LE), x);
    if (!row_count(scales)) return x;
    /* Applied first to last, the reflectors fill the triangle at once. */
    if (form.is_adjoint) form.is_triangular = false;
    ir_value *vectors = reflector_vectors(b, as_matrices(b, operands.at[0]), row_count(scales));
    return methods->reflect(rewriter, vectors, scales, x, form);
}

/* Of all these results, only the permutation of a matrix with no columns has elements. */
static void give_empty_results(ir_builder *b, const ir_node *node, ir_value **results) {
    EACH (i, node->results) {
        ir_type type = node->results.at[i]->type;
        results[i] = ir_elements(type) ? ir_iota(b, type, type.rank - 1) : ir_fill_int(b, type, 0);
    }
}

void factor_with(const factor_methods *methods, ir_rewriter *rewriter, const ir_node *node,
                 ir_values operands, ir_value **results) {
    ir_builder *b = rewriter->builder;
    if (!ir_elements(node->results.at[0]->type)) {
        give_empty_results(b, node, results);
        return;
    }
    if (node->op == IR_TRIANGULAR_SOLVE) {
        results[0] = solution(methods, rewriter, node, operands);
    } else if (node->op == IR_CHOLESKY) {
        results[0] = cholesky_factor(methods, rewriter, node, as_matrices(b, operands.at[0]));
    } else if (node->op == IR_LU) {
        lu_factors lu = methods->lu(rewriter, as_matrices(b, operands.at[0]));
        results[0] = lu.factors;
        results[1] = lu.pivots;
        results[2] = lu.permutation;
    } else if (node->op == IR_QR) {
        qr_factors qr = methods->qr(rewriter, as_matrices(b, operands.at[0]));
        results[0] = qr.factors;
        results[1] = qr.scales;
    } else {
        results[0] = reflection(methods, rewriter, node, operands);
    }
    EACH (i, node->results) results[i] = as_result(b, results[i], node, i);
}

void expand_factorization(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                          ir_value **results) {
    static const factor_methods in_panels = {solve_in_panels, cholesky_in_panels, lu_in_panels,
                                             qr_in_panels, reflect_in_panels};
    factor_with(&in_panels, rewriter, node, operands, results);
}
