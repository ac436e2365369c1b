/* eigh and the SVD on a GPU: a matrix for each thread, with its work area in shared memory. */
#include "codegen/jacobi/jacobi.h"

#include "codegen/gpu/grid.h"
#include "support/integer.h"

/* 0 if not even one matrix fits. */
static int64_t threads_for(const codegen_target *target, jacobi_problem problem) {
    int64_t fitting = target->costs.grid.shared_bytes / jacobi_work_bytes(problem);
    return min_i64(min_i64(fitting, (int64_t)2 * WARP), problem.batch);
}

/* One thread is slow at a matrix, so a larger one needs a batch to be worth keeping from LAPACK.
 * This is an estimate: it was not measured on a GPU. */
static bool accepts(const codegen_target *target, const ir_node *node) {
    jacobi_problem problem = jacobi_problem_of(node);
    if (!jacobi_can_solve(problem) || !threads_for(target, problem)) return false;
    int64_t elements = problem.rows * problem.columns;
    return jacobi_is_tiny(problem) || problem.batch * JACOBI_TINY_SIDE >= elements;
}

static stage_kernel emit(arena *memory, const fusion *fused, const stage *s) {
    jacobi_problem problem = jacobi_problem_of(s->node);
    int64_t threads = threads_for(fused->target, problem);
    grid g = grid_begin(memory, fused, s, ceil_divide(problem.batch, threads), threads);
    k_value *work = k_advance(problem.dtype, k_scratch(g.k, threads * jacobi_work_bytes(problem)),
                              affine_emit(g.space, g.thread, WF_I64));
    affine matrix = grid_offset(&g, g.block, threads, g.thread);
    grid_guard(&g, &matrix, problem.batch);
    emit_jacobi(g.e, matrix, 1, work, threads);
    k_end_to(g.k, g.k->top);
    return grid_end(&g);
}

const kernel_op gpu_eigh = JACOBI_ENTRY(IR_EIGH, accepts, emit);
const kernel_op gpu_svd = JACOBI_ENTRY(IR_SVD, accepts, emit);
