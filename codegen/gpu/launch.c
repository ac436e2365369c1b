/* A GPU's launches: which stages share one, and its step. */
#include "codegen/gpu/grain.h"
#include "codegen/gpu/grid.h"

#include "codegen/gpu/instructions.h"
#include "codegen/plan/planner.h"
#include "support/integer.h"

bool gpu_can_chain(const stage *s) {
    return s->kind == STAGE_LOOPS && !s->node;
}

/* A block's share of the work is what keeps its threads busy, or else enough for the GPU to hold
 * all the blocks at once. */
int64_t gpu_reduction_block(const codegen_target *target, ir_type operand, ir_ints dimensions,
                            int64_t cost) {
    enum { FEWEST_POINTS = 4096, MOST_POINTS = 65536, RESIDENT_BLOCKS = 8 };
    enum { LAUNCH_COST = 1 << 15 }; /* over a block's points, that takes as long as a launch */
    enum { DIVISION_COST = 4 };     /* of a term's position, for each further dimension */
    const grid_costs *costs = &target->costs.grid;
    int64_t terms = 1, inner = 1;
    for (int d = 0; d < operand.rank; d++) {
        bool is_reduced = ir_ints_find(dimensions, d) >= 0 && operand.dims[d] > 1;
        if (is_reduced && terms > 1) cost += DIVISION_COST;
        if (is_reduced) terms *= operand.dims[d];
        inner = is_reduced ? 1 : inner * operand.dims[d];
    }
    int64_t run = max_i64(column_run(inner, dtype_size(operand.dtype)), 1);
    int64_t elements = ir_elements(operand);
    int64_t whole = run * terms;
    bool fills_as_it_is = elements >= costs->blocks_to_fill * whole && whole <= MOST_POINTS / 4;
    if (fills_as_it_is) return max_i64(terms, 1);
    int64_t points = elements / (costs->multiprocessors * RESIDENT_BLOCKS);
    int64_t fewest =
        clamp_i64(LAUNCH_COST / max_i64(cost, 1), 2 * (int64_t)BLOCK_THREADS, FEWEST_POINTS);
    return power_of_two_from(clamp_i64(points, fewest, MOST_POINTS) / run);
}

/* Whether the stage loses nothing by having so few blocks, which each take whole rows. */
static bool does_well_in(const grid_costs *costs, const stage *s, int64_t rows, int64_t blocks) {
    if (stage_points(s) <= costs->few_points) return true;
    int down = transposed_dimension(s);
    if (down >= 0 && rows > points_in(s, (1U << down) - 1)) return false;
    int64_t results = points_in(s, ~s->reduced);
    return blocks >= min_i64(costs->blocks_to_fill, results / fewest_block_rows(s, results));
}

/* A block keeps its rows of what the stages make in shared memory, but for the last one's maps. */
bool gpu_fits(const codegen_target *target, const launch *l, const stage *s, int64_t rows,
              int64_t passed_bytes) {
    enum { MOST_STAGES = 8 }; /* which are all one kernel */
    (void)passed_bytes;
    const grid_costs *costs = &target->costs.grid;
    if (l->stages.count >= MOST_STAGES) return false;
    int64_t kept_bytes = s->reductions.count ? stage_output_bytes(s) : 0;
    int64_t block_rows = fewest_block_rows(s, rows);
    EACH (i, l->stages) {
        kept_bytes += stage_output_bytes(l->stages.at[i]);
        block_rows = max_i64(block_rows, fewest_block_rows(l->stages.at[i], rows));
    }
    if (kept_bytes / rows * block_rows > costs->shared_bytes) return false;
    int64_t blocks = ceil_divide(rows, block_rows);
    EACH (i, l->stages)
        if (!does_well_in(costs, l->stages.at[i], rows, blocks)) return false;
    return does_well_in(costs, s, rows, blocks);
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
