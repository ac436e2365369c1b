/* eigh and the SVD on a CPU: a matrix in each lane of a vector, and threads share the batch. */
#include "codegen/jacobi/jacobi.h"

#include "codegen/cpu/cpu.h"
#include "support/integer.h"

#include <math.h>

static int register_lanes(const codegen_target *target, jacobi_problem problem) {
    return target->vector_bytes / dtype_size(problem.dtype);
}

/* A rotation is a chain of roots and divisions. Between small matrices there is little else to do
 * meanwhile, so two registers of them go at once. */
static int lanes_for(const codegen_target *target, jacobi_problem problem) {
    int lanes = register_lanes(target, problem);
    bool is_small = jacobi_work_bytes(problem) * 2 * lanes <= target->costs.jacobi.paired_bytes;
    bool has_rows_to_share = problem.batch >= target->costs.chain.rows_to_share * 2 * lanes;
    if (is_small && has_rows_to_share) return 2 * lanes;
    while (lanes / 2 >= problem.batch) lanes /= 2;
    return lanes;
}

/* How many matrices LAPACK solves while the kernel solves a vector of them. That grows with the
 * side, more slowly with the aspect, and steeply with the extra vectors of a full SVD. */
static double matrices_meanwhile(const jacobi_costs *costs, jacobi_problem problem) {
    double columns = (double)problem.columns, rows = (double)problem.rows;
    double side = columns * sqrt(sqrt(rows / columns));
    if (problem.vectors == VECTORS_FULL)
        side += (rows - columns) * (rows - columns) / costs->extra_vector_squares;
    if (problem.vectors == VECTORS_NONE) side *= costs->values_only_factor;
    if (problem.parts == 2) side *= costs->complex_factor;
    return side / costs->even_side_elements;
}

static bool accepts(const codegen_target *target, const ir_node *node) {
    const jacobi_costs *costs = &target->costs.jacobi;
    jacobi_problem problem = jacobi_problem_of(node);
    if (!jacobi_can_solve(problem)) return false;
    if (jacobi_is_tiny(problem)) return true;
    int64_t registers = ceil_divide(problem.batch, register_lanes(target, problem));
    double filled_lanes = (double)problem.batch / (double)registers;
    return jacobi_work_bytes(problem) * lanes_for(target, problem) <= costs->work_bytes &&
           matrices_meanwhile(costs, problem) <= filled_lanes;
}

static stage_kernel emit(arena *memory, const fusion *fused, const stage *s) {
    jacobi_problem problem = jacobi_problem_of(s->node);
    int lanes = lanes_for(fused->target, problem);
    int64_t groups = ceil_divide(problem.batch, lanes);
    evaluator *e = evaluator_create(memory, fused, s);
    k_value *work = k_scratch(e->k, lanes * jacobi_work_bytes(problem));
    k_value *counter = k_for_about(k_parameter(e->k, 0), k_parameter(e->k, 1), 1, groups);
    affine group = affine_of(&e->space, counter, (interval){0, groups - 1});
    affine matrix = affine_add_scaled(&e->space, affine_lane(&e->space, lanes), group, lanes);
    e->lane_mask = affine_within(&e->space, matrix, 0, problem.batch);
    emit_jacobi(e, problem, matrix, lanes, work, NULL);
    k_end(e->k);
    return cpu_finish(e, groups, 1);
}

const kernel_op cpu_eigh = JACOBI_ENTRY(IR_EIGH, accepts, emit);
const kernel_op cpu_svd = JACOBI_ENTRY(IR_SVD, accepts, emit);
