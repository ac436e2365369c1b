/* Factorisations and solves in two steps. `expand_*`, in expand.h, brings a node to one of the few
 * plain forms here: real or complex, of f32 or wider, not empty, and with one batch dimension. A
 * `factor_methods` then computes it, in simpler ops or with a target's own kernels. */
#ifndef WEFT_IR_EXPAND_LINALG_FACTOR_H
#define WEFT_IR_EXPAND_LINALG_FACTOR_H

#include "ir/expand/linalg/matrices.h"

typedef struct {
    bool is_transposed; /* the system's matrix is the transpose of the one given */
    bool is_upper;      /* the system's matrix is */
    bool has_unit_diagonal;
} triangle_form;

typedef struct {
    ir_value *factors;
    ir_value *pivots, *permutation; /* columns of i32 */
} lu_factors;

typedef struct {
    ir_value *factors;
    ir_value *scales; /* a column */
} qr_factors;

typedef struct {
    bool is_adjoint;
    bool is_triangular; /* the matrix to reflect is zero below its diagonal */
} reflection_form;

/* Each may use the rewriter's builder and its `user`. */
typedef struct {
    /* The x for which a x = sides. */
    ir_value *(*solve)(ir_rewriter *rewriter, ir_value *a, ir_value *sides, triangle_form form);
    /* From the lower triangle. Above the diagonal the result is anything. If the matrix is not
     * positive definite, the last element of the diagonal is not positive. */
    ir_value *(*cholesky)(ir_rewriter *rewriter, ir_value *a);
    lu_factors (*lu)(ir_rewriter *rewriter, ir_value *a);
    qr_factors (*qr)(ir_rewriter *rewriter, ir_value *a);
    /* `vectors` has a column for each of the scales, with its leading zeros and its one. */
    ir_value *(*reflect)(ir_rewriter *rewriter, ir_value *vectors, ir_value *scales, ir_value *x,
                         reflection_form form);
} factor_methods;

/* For a node whose op is_factorization. */
void factor_with(const factor_methods *methods, ir_rewriter *rewriter, const ir_node *node,
                 ir_values operands, ir_value **results);

/* The methods in simpler ops, which serve any target. */
ir_value *solve_in_panels(ir_rewriter *rewriter, ir_value *a, ir_value *sides, triangle_form form);
ir_value *cholesky_in_panels(ir_rewriter *rewriter, ir_value *a);
lu_factors lu_in_panels(ir_rewriter *rewriter, ir_value *a);
qr_factors qr_in_panels(ir_rewriter *rewriter, ir_value *a);
ir_value *reflect_in_panels(ir_rewriter *rewriter, ir_value *vectors, ir_value *scales, ir_value *x,
                            reflection_form form);

/* The order in which `size` rows end up when row i is swapped with row pivots[i], for each i. */
ir_value *permutation_of_pivots(ir_builder *b, ir_value *pivots, int64_t size);

/* The first `count` reflectors of a QR factorisation, written out. */
ir_value *reflector_vectors(ir_builder *b, ir_value *factors, int64_t count);

#endif
