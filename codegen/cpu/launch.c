/* Plans a CPU's launch: a function for each stage, and the blocks of rows that threads share. */
#include "codegen/cpu/products/tiling.h"

#include "codegen/fuse/extents.h"
#include "codegen/plan/planner.h"
#include "support/integer.h"

#include <math.h>

/* Whether the launch packs panels, and multiplies by each as it is made. */
static bool chains_panels(const launch *l) {
    return l->stages.count > 1 && rows_are_panels(l->stages.at[1]);
}

/* How many rows of a launch of several stages fit in the cache that they should stay in. */
static int64_t rows_in_cache(const target_costs *costs, const launch *l) {
    const stage *first = l->stages.at[0];
    if (chains_panels(l))
        return costs->tile.panel_group_bytes / (1 + ir_bytes(first->outputs.at[0]->type) / l->rows);
    /* What the first stage reads is taken to be an f32 for each point. */
    int64_t row_bytes = 1;
    if (stage_is_light(first)) row_bytes = ir_bytes(ir_tensor(WF_F32, first->domain)) / l->rows;
    int64_t block_bytes = costs->block.block_bytes;
    EACH (i, l->stages) {
        const stage *s = l->stages.at[i];
        if (is_contraction(s)) block_bytes = costs->block.contraction_block_bytes;
        EACH (j, s->outputs) row_bytes += ir_bytes(s->outputs.at[j]->type) / l->rows;
    }
    return block_bytes / row_bytes;
}

/* The fewest of the launch's rows that make whole granules of every kernel. If `sparing`, a granule
 * is left out where it is optional, and small beside a row. */
static int64_t common_granule(const launch *l, const planned_kernel *kernels, bool sparing) {
    enum { GRANULES_THAT_HIDE_ONE = 4 };
    int64_t common = 1;
    EACH (i, l->stages) {
        const kernel_rows *own = &kernels[i].shape.rows;
        int64_t in_a_row = l->rows ? own->count / l->rows : 1;
        if (sparing && own->is_granule_optional &&
            in_a_row >= GRANULES_THAT_HIDE_ONE * own->granule)
            continue;
        int64_t granule = own->granule / gcd_i64(own->granule, in_a_row);
        common = common / gcd_i64(common, granule) * granule;
    }
    return common;
}

/* What all the kernels ask of a block together, in the launch's rows. */
static kernel_rows combined_rows(const launch *l, const planned_kernel *kernels) {
    kernel_rows all = {l->rows ? l->rows : kernels[0].shape.rows.count,
                       .granule = common_granule(l, kernels, false), .fewest = 1};
    EACH (i, l->stages) {
        const kernel_rows *own = &kernels[i].shape.rows;
        all.fewest = max_i64(all.fewest, own->fewest / (own->count / all.count));
        all.slices = own->slices;
        all.cycles += own->cycles;
        all.streams |= own->streams;
    }
    return all;
}

static void choose_blocks(const target_costs *costs, const launch *l, const planned_kernel *kernels,
                          program_step *step) {
    kernel_rows rows = combined_rows(l, kernels);
    double worth_a_block = costs->block.worth_a_block_cycles;
    double cycles = rows.cycles + (double)step->bytes / costs->block.memory_bytes_a_cycle;
    bool is_worth_threads = cycles >= costs->block.worth_threads_cycles;
    int64_t blocks = 1;
    if (is_worth_threads) blocks = (int64_t)fmin(cycles / worth_a_block, costs->block.most_blocks);

    int64_t wanted = ceil_divide(rows.count, blocks);
    if (l->rows) wanted = min_i64(wanted, rows_in_cache(costs, l) / rows.granule * rows.granule);
    if (chains_panels(l))
        rows.fewest = min_i64(rows_in_cache(costs, l), rows.count / costs->chain.rows_to_share);
    wanted = max_i64(wanted, max_i64(rows.fewest, 1));
    double least = ceil((double)rows.count * worth_a_block / fmax(cycles, worth_a_block));

    step->rows = rows.count;
    step->block_rows = min_i64(round_up(wanted, rows.granule), rows.count);
    step->least_rows = round_up((int64_t)least, common_granule(l, kernels, true));
    step->slices = rows.slices;
    bool can_be_cut = rows.slices || min_i64(step->block_rows, step->least_rows) < rows.count;
    step->parallel = is_worth_threads && can_be_cut;
    step->streams = rows.streams;
}

static shared_extents extents_of(const planner *p, const launch *l) {
    return extents_of_stages(p->fused, l->stages.count, (const stage *const *)l->stages.at);
}

static bool writes_own_rows(const launch *l, int64_t rows) {
    EACH (i, l->stages)
        EACH (j, l->stages.at[i]->outputs)
            if (!accesses_own_rows(l->stages.at[i], l->stages.at[i]->outputs.at[j], rows))
                return false;
    return true;
}

/* A stage that is alone cuts its work as it likes. One that has an extent is given rows along that,
 * as if it were chained. */
static void give_rows_along_extent(const planner *p, const launch *l) {
    const stage *s = l->stages.at[0];
    if (l->rows || !cpu_can_chain(s)) return;
    shared_extents extents = extents_of(p, l);
    EACH (i, extents) {
        int64_t rows = extents.at[i].outer * extents.at[i].bound;
        if (rows > l->rows && rows > 1 && writes_own_rows(l, rows)) s->launch->rows = rows;
    }
}

/* A size along the outermost axis, such as a batch's, leaves out whole periods of another. */
static void limit_periods(shared_extents extents, program_step *step) {
    int64_t periods = step->rows / step->needed.period;
    EACH (i, extents) {
        shared_extent axis = extents.at[i];
        if (axis.outer != 1 || periods % axis.bound) continue;
        step->needed.outer_argument = axis.argument + 1;
        step->needed.outer_periods = periods / axis.bound;
    }
}

/* Takes the longest extent that the step's rows follow. */
static void limit_rows(const planner *p, const launch *l, const planned_kernel *kernels,
                       program_step *step) {
    shared_extents extents = extents_of(p, l);
    kernel_rows own = kernels[0].shape.rows;
    int64_t longest = 1;
    EACH (i, extents) {
        shared_extent axis = extents.at[i];
        if (axis.bound <= longest || step->rows % axis.outer) continue;
        int64_t period = step->rows / axis.outer, rows = period, units = axis.bound;
        if (l->rows) {
            if (!writes_own_rows(l, l->rows)) continue;
        } else if (own.height && own.batches == axis.outer) {
            rows = l->stages.at[0]->outputs.at[0]->type.dims[1];
            units *= own.height;
        } else if (!own.batches || own.batches % (axis.outer * axis.bound)) {
            continue;
        }
        longest = axis.bound;
        step->needed.argument = axis.argument + 1;
        step->needed.period = period;
        step->needed.rows = rows / gcd_i64(rows, units);
        step->needed.units = units / gcd_i64(rows, units);
        step->needed.granule = common_granule(l, kernels, true);
    }
    if (step->needed.argument) limit_periods(extents, step);
}

/* These follow the functions' own scratch, and their times are positions in the launch. */
static void plan_block_buffers(planner *p, const launch *l, int64_t block_rows, int64_t start) {
    storage_list blocks = {0};
    EACH (i, l->stages) {
        const stage *s = l->stages.at[i];
        EACH (j, s->inputs)
            if (p->fused->facts[s->inputs.at[j]->id].in_block)
                p->values[s->inputs.at[j]->id].storage->last = i;
        EACH (j, s->outputs) {
            const ir_value *output = s->outputs.at[j];
            if (!p->fused->facts[output->id].in_block) continue;
            int64_t row_bytes = ir_bytes(output->type) / l->rows;
            storage *block = p->values[output->id].storage = new_storage(p, 0, output);
            block->buffer = (program_buffer){BUFFER_BLOCK, 0, row_bytes * block_rows, row_bytes};
            block->first = block->last = i;
            PUSH(p->memory, blocks, block);
        }
    }
    p->out->scratch_bytes =
        max_i64(p->out->scratch_bytes, storage_lay_out(p->memory, blocks, start));
}

void cpu_plan_launch(planner *p, const launch *l) {
    planned_kernel *kernels = NEW_ARRAY(p->memory, planned_kernel, l->stages.count);
    int64_t scratch_bytes = 0;
    give_rows_along_extent(p, l);
    EACH (i, l->stages) {
        kernels[i] = plan_kernel(p, l->stages.at[i]);
        plan_outputs(p, l->stages.at[i], &kernels[i]);
        scratch_bytes = max_i64(scratch_bytes, kernels[i].scratch_bytes);
    }
    int number = add_step(p, STEP_LAUNCH, 0, NULL);
    describe_step(p, number, l);
    program_step *step = &p->out->steps.at[number];
    choose_blocks(&p->fused->target->costs, l, kernels, step);
    limit_rows(p, l, kernels, step);
    plan_block_buffers(p, l, step->block_rows, scratch_bytes);
    EACH (i, l->stages)
        add_kernel(p, number, &kernels[i])->rows_per_row =
            (int32_t)(kernels[i].shape.rows.count / step->rows);
}
