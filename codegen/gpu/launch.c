/* A GPU's launches: which stages share one, and its step. */
#include "codegen/gpu/gpu.h"

#include "codegen/gpu/instructions.h"
#include "codegen/plan/planner.h"
#include "support/integer.h"

bool gpu_can_chain(const stage *s) {
    return s->kind == STAGE_LOOPS && !s->node;
}

/* Whether neighbouring threads of a row read neighbouring elements. */
static bool is_coalesced(const stage *s) {
    return !s->reduced || s->reduced >> (s->domain.count - 1);
}

/* One block takes a row, in shared memory, so there must be many rows or little work. */
bool gpu_fits(const codegen_target *target, const launch *l, const stage *s, int64_t rows,
              int64_t passed_bytes) {
    enum { MOST_STAGES = 8 }; /* which are all one kernel */
    (void)passed_bytes;
    const grid_costs *costs = &target->costs.grid;
    int64_t made_bytes = stage_output_bytes(s);
    int64_t points = stage_points(s);
    EACH (i, l->stages) {
        made_bytes += stage_output_bytes(l->stages.at[i]);
        points = max_i64(points, stage_points(l->stages.at[i]));
    }
    if (l->stages.count >= MOST_STAGES || made_bytes / rows > costs->shared_bytes) return false;
    if (points <= costs->few_points) return true;
    return rows >= costs->blocks_to_fill && is_coalesced(s) && is_coalesced(l->stages.at[0]);
}

/* A plain product is offered to a BLAS, with its kernel as the alternative. */
static int add_gpu_step(planner *p, const stage *s) {
    program_matmul matmul;
    const ir_value *matrices[3];
    if (!gpu_plain_matmul(p->memory, p->fused, s, &matmul, matrices))
        return add_step(p, STEP_LAUNCH, 0, NULL);
    return add_call_step(p, &(call_request){.name = MATMUL_CALL,
                                            .buffers = {3, (ir_value *const *)matrices},
                                            .operand_count = 2,
                                            .attribute = &matmul,
                                            .attribute_size = sizeof matmul});
}

void gpu_plan_launch(planner *p, const launch *l) {
    planned_kernel planned = plan_kernel(p, l->stages.at[0]);
    EACH (i, l->stages) plan_outputs(p, l->stages.at[i], &planned);
    int step = add_gpu_step(p, l->stages.at[0]);
    describe_step(p, step, l);
    program_kernel *added = add_kernel(p, step, &planned);
    added->blocks = (int32_t)planned.shape.grid.blocks;
    added->threads = (int32_t)planned.shape.grid.threads;
    added->shared_bytes = (int32_t)dynamic_shared_bytes(planned.scratch_bytes);
}
