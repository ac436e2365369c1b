/* From eigh and svd to weft.jacobi, and the sizes of all three. */
#include "codegen/jacobi/lanes.h"

#include "ir/expand/spectral.h"
#include "support/integer.h"

jacobi_problem jacobi_problem_of(const ir_node *node) {
    const ir_value *a = node->operands.at[0];
    const int64_t *sides = a->type.dims + a->type.rank - 2;
    bool is_restated = node->op == IR_JACOBI;
    return (jacobi_problem){
        .is_singular = is_restated ? ir_attr(node, JACOBI_SINGULAR) : node->op == IR_SVD,
        .vectors = (ir_vectors)ir_attr(node, is_restated ? JACOBI_VECTORS : SPECTRUM_VECTORS),
        .dtype = dtype_part(a->type.dtype),
        .parts = is_complex(a) ? 2 : node->operands.count,
        .batch = ir_elements((ir_type){a->type.dtype, a->type.rank - 2, a->type.dims}),
        .rows = max_i64(sides[0], sides[1]),
        .columns = min_i64(sides[0], sides[1])};
}

int64_t jacobi_work_bytes(jacobi_problem problem) {
    work_layout layout = work_layout_of(problem);
    int64_t numbers = layout.basis.first + layout.basis.pitch * layout.basis.columns;
    return numbers * problem.parts * dtype_size(problem.dtype);
}

bool jacobi_can_solve(jacobi_problem problem) {
    return problem.batch && problem.columns && problem.rows * problem.columns <= MOST_ELEMENTS;
}

demand jacobi_wants(const ir_node *node, int position) {
    (void)node, (void)position;
    return WANTED_ONCE;
}

static ir_values build_jacobi(ir_builder *b, jacobi_problem problem, ir_value *a) {
    int64_t batch = problem.batch, columns = problem.columns;
    const int64_t shapes[][3] = {{batch, problem.rows, work_layout_of(problem).a.columns},
                                 {batch, columns, columns}};
    const int64_t values[] = {batch, columns};
    ir_type types[5] = {{problem.dtype, 2, values}};
    int count = 1;
    for (int i = !problem.is_singular; problem.vectors != VECTORS_NONE && i < 2; i++)
        for (int part = 0; part < problem.parts; part++)
            types[count++] = (ir_type){problem.dtype, 3, shapes[i]};
    complex_pair z = is_complex(a) ? parts_of(b, a) : (complex_pair){a, NULL};
    ir_value *parts[] = {z.real, z.imaginary};
    ir_ints attrs[JACOBI_ATTRS] = {[JACOBI_SINGULAR] = IR_INTS(problem.is_singular),
                                   [JACOBI_VECTORS] = IR_INTS(problem.vectors)};
    ir_request request = {
        IR_JACOBI, {problem.parts, parts}, attrs, .type_count = count, .types = types};
    return ir_build(b, &request)->results;
}

/* A wide matrix is solved as its transpose, whose factors come transposed and in reverse. */
bool jacobi_restate(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                    ir_value **results) {
    ir_builder *b = rewriter->builder;
    jacobi_problem problem = jacobi_problem_of(node);
    const int64_t *sides = operands.at[0]->type.dims + operands.at[0]->type.rank - 2;
    bool is_wide = sides[0] < sides[1];
    ir_value *a = ir_reshape(b, operands.at[0], IR_INTS(problem.batch, sides[0], sides[1]));
    ir_values given = build_jacobi(b, problem, is_wide ? transpose_matrices(b, a) : a);
    results[0] = given.at[0];
    for (int i = 1; i < node->results.count; i++) {
        int first = 1 + (i - 1) * problem.parts;
        ir_value *factor = given.at[first];
        if (problem.parts == 2) factor = join_parts(b, (complex_pair){factor, given.at[first + 1]});
        if (is_wide)
            results[node->results.count - i] = transpose_matrices(b, factor);
        else
            results[i] = factor;
    }
    EACH (i, node->results)
        results[i] = ir_reshape(b, results[i], ir_shape(node->results.at[i]->type));
    return true;
}
