/* eigh and the SVD on a GPU: a matrix for each team of up to a warp, with its work area in shared
 * memory. */
#include "codegen/jacobi/jacobi.h"

#include "codegen/gpu/factors/teams.h"
#include "support/integer.h"

static jacobi_problem padded_problem(const ir_node *node) {
    jacobi_problem problem = jacobi_problem_of(node);
    problem.has_odd_pitch = true;
    return problem;
}

/* Rotations come one after another, so a larger matrix needs a batch to be worth keeping from
 * LAPACK. This is an estimate: it was not measured on a GPU. */
static bool accepts(const codegen_target *target, const ir_node *node) {
    enum { ELEMENTS_FOR_EACH_OF_A_BATCH = 128 };
    jacobi_problem problem = padded_problem(node);
    if (!jacobi_can_solve(problem)) return false;
    if (jacobi_work_bytes(problem) > target->costs.grid.block_shared_bytes) return false;
    return jacobi_is_tiny(problem) ||
           problem.batch * ELEMENTS_FOR_EACH_OF_A_BATCH >= problem.rows * problem.columns;
}

static k_value *in_any_thread(k_value *condition) {
    return k_compare(IR_NE, k_ballot(condition), k_int(condition->owner, WF_U32, 0));
}

static stage_kernel emit(arena *memory, const fusion *fused, const stage *s) {
    jacobi_problem problem = padded_problem(s->node);
    int64_t bytes = jacobi_work_bytes(problem), size = dtype_size(problem.dtype);
    team_shape teams = shape_teams(fused->target, problem.batch, bytes, problem.rows, WARP);
    grid g = grid_begin(memory, fused, s, ceil_divide(problem.batch, teams.count),
                        teams.count * teams.size);
    affine member, own = affine_divide(g.space, g.thread, teams.size, &member);
    int64_t stride = team_stride(bytes / size, teams.size);
    k_value *work = k_advance(problem.dtype, k_scratch(g.k, teams.count * stride * size),
                              affine_emit(g.space, affine_scale(g.space, own, stride, 0), WF_I64));

    /* A warp stays whole, so its teams that are past the end do the last matrix again. */
    affine warp = affine_divide(g.space, g.thread, WARP, NULL);
    affine first =
        grid_offset(&g, g.block, teams.count, affine_scale(g.space, warp, WARP / teams.size, 0));
    grid_guard(&g, &first, problem.batch);
    affine matrix = grid_clamp(&g, grid_offset(&g, g.block, teams.count, own), problem.batch);
    jacobi_team team = {teams.size, affine_emit(g.space, member, WF_I64), combine_neighbours,
                        in_any_thread, k_warp_barrier};
    emit_jacobi(g.e, problem, matrix, 1, work, teams.size > 1 ? &team : NULL);
    return grid_end(&g);
}

const kernel_op gpu_eigh = JACOBI_ENTRY(IR_EIGH, accepts, emit);
const kernel_op gpu_svd = JACOBI_ENTRY(IR_SVD, accepts, emit);
