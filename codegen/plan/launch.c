/* Plans one launch: its stages' kernels, their buffers, and the size of its blocks. */
#include "codegen/plan/planner.h"

#include "codegen/cpu/cpu.h"
#include "codegen/element/scalar_while.h"
#include "codegen/gpu/gpu.h"
#include "support/integer.h"

#include <math.h>

static stage_kernel write_kernel(arena *memory, const fusion *fused, const stage *s) {
    if (fused->target->kind == TARGET_PTX) return ptx_launch(memory, fused, s->launch);
    if (s->kind == STAGE_CONTRACT) return x86_contraction(memory, fused, s);
    if (s->kind == STAGE_LOOPS) return x86_loops(memory, fused, s);
    if (s->kind == STAGE_SORT) return x86_sort(memory, fused, s);
    ENSURE(s->kind == STAGE_SCALAR_WHILE);
    evaluator *e = evaluator_create(memory, fused, s);
    emit_scalar_while(e);
    return finish_stage_kernel(e, 1, 1);
}

/* A stage's kernel, as a function of the program. */
typedef struct {
    stage_kernel shape; /* without its body, which is gone if an equal one was known */
    int32_t function;
    int64_t scratch_bytes;
} planned_call;

static planned_call plan_kernel(planner *p, const stage *s) {
    arena *own = arena_child(p->memory);
    stage_kernel made = write_kernel(own, p->fused, s);
    made.buffers.at = COPY_ARRAY(p->memory, const ir_value *, made.buffers.at, made.buffers.count);
    planned_call call = {made, p->kernels.count, made.body->scratch_bytes};
    call.shape.body = NULL;
    void **known = table_slot(&p->functions, &made.hash, sizeof made.hash);
    if (*known) {
        call.function = *(int32_t *)*known;
        arena_release(own);
        return call;
    }
    *known = COPY_ARRAY(p->memory, int32_t, &call.function, 1);
    const char *name = arena_format(p->memory, "weft_%s_%d", stage_name(s), call.function);
    PUSH(p->memory, p->kernels, (named_kernel){made.body, name});
    PUSH(p->memory, p->out->functions, (program_function){.name = add_string(p, name)});
    return call;
}

/* How many rows of a launch of several stages fit in the cache that they should stay in. */
static int64_t rows_in_cache(const planner *p, const launch *l) {
    const codegen_target *target = p->fused->target;
    const stage *first = l->stages.at[0];
    if (goes_by_panel(l->stages.at[1]))
        return target->l2_bytes / 2 / (1 + ir_bytes(first->outputs.at[0]->type) / l->rows);
    int64_t cache = target->l1_bytes / 2;
    int64_t row_bytes =
        first->kind == STAGE_LOOPS ? ir_bytes(ir_tensor(WF_F32, first->domain)) / l->rows : 1;
    EACH (i, l->stages) {
        const stage *s = l->stages.at[i];
        if (s->kind == STAGE_CONTRACT) cache = target->l2_bytes / 8;
        EACH (j, s->outputs) row_bytes += ir_bytes(s->outputs.at[j]->type) / l->rows;
    }
    return cache / row_bytes;
}

static void choose_blocks(const planner *p, const launch *l, const planned_call *calls,
                          program_step *step) {
    enum {
        CYCLES_WORTH_THREADS = 20000,
        CYCLES_WORTH_A_BLOCK = 3000,
        MOST_BLOCKS = 64,
        BYTES_A_CYCLE = 24
    };
    int64_t rows = step->rows = l->rows ? l->rows : calls[0].shape.rows;
    int64_t granule = 1;
    int64_t fewest = 1;
    double cycles = (double)step->bytes / BYTES_A_CYCLE;
    EACH (i, l->stages) {
        const stage_kernel *shape = &calls[i].shape;
        int64_t own = shape->granule / gcd_i64(shape->granule, shape->rows / rows);
        granule = granule / gcd_i64(granule, own) * own;
        fewest = max_i64(fewest, shape->fewest_rows / (shape->rows / rows));
        cycles += shape->cycles;
        if (shape->streams) step->streams = true;
    }
    bool is_worth_threads = cycles >= CYCLES_WORTH_THREADS;
    int64_t blocks =
        is_worth_threads ? (int64_t)fmin(cycles / CYCLES_WORTH_A_BLOCK, MOST_BLOCKS) : 1;
    int64_t block_rows = ceil_divide(rows, blocks);
    if (l->rows) block_rows = min_i64(block_rows, rows_in_cache(p, l) / granule * granule);
    if (l->rows && goes_by_panel(l->stages.at[1])) fewest = min_i64(rows_in_cache(p, l), rows / 8);
    step->block_rows = min_i64(round_up(max_i64(max_i64(block_rows, fewest), 1), granule), rows);
    step->least_rows = round_up(
        (int64_t)ceil((double)rows * CYCLES_WORTH_A_BLOCK / fmax(cycles, CYCLES_WORTH_A_BLOCK)),
        granule);
    step->parallel = is_worth_threads && min_i64(step->block_rows, step->least_rows) < rows;
}

/* An array is updated in place unless the kernel also reads it as an input. */
static void plan_outputs(planner *p, const stage *s, const planned_call *call) {
    EACH (i, s->outputs) {
        const ir_value *output = s->outputs.at[i];
        if (p->fused->facts[output->id].in_block) continue;
        storage **own = &p->values[output->id].storage;
        if (updates_in_place(s, i)) {
            const ir_value *old = stored_origin(s->node->operands.at[i]);
            *own = writable_copy(p, s, old, value_list_find(call->shape.buffers, old) < 0);
        } else {
            *own = new_storage(p, ir_bytes(output->type), output);
        }
    }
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

static void add_kernel(planner *p, const planned_call *call, int64_t rows) {
    value_list values = call->shape.buffers;
    storage **buffers = NEW_ARRAY(p->memory, storage *, values.count);
    EACH (i, values) buffers[i] = storage_of(p, values.at[i]);
    program_kernel made = {call->function, add_buffers(p, values.count, buffers),
                           .rows_per_row = (int32_t)(call->shape.rows / rows)};
    PUSH(p->memory, p->out->kernels, made);
}

/* A plain product is offered to a BLAS, with its kernel as the alternative. */
static int add_gpu_step(planner *p, const stage *s) {
    program_matmul matmul;
    const ir_value *matrices[3];
    if (!ptx_plain_matmul(p->memory, p->fused, s, &matmul, matrices))
        return add_step(p, STEP_LAUNCH, 0, NULL);
    return add_call_step(p, &(call_request){.name = MATMUL_CALL,
                                            .buffers = {3, (ir_value *const *)matrices},
                                            .operand_count = 2,
                                            .attribute = &matmul,
                                            .attribute_size = sizeof matmul});
}

static void plan_gpu_launch(planner *p, const launch *l) {
    planned_call call = plan_kernel(p, l->stages.at[0]);
    EACH (i, l->stages) plan_outputs(p, l->stages.at[i], &call);
    int number = add_gpu_step(p, l->stages.at[0]);
    describe_step(p, number, l);
    program_step *step = &p->out->steps.at[number];
    step->kernels = (program_span){p->out->kernels.count, 1};
    add_kernel(p, &call, call.shape.rows);
    p->out->kernels.at[step->kernels.first].blocks = (int32_t)call.shape.rows;
    p->out->kernels.at[step->kernels.first].threads = (int32_t)call.shape.granule;
}

void plan_launch(planner *p, const launch *l) {
    if (p->fused->target->kind == TARGET_PTX) {
        plan_gpu_launch(p, l);
        return;
    }
    planned_call *calls = NEW_ARRAY(p->memory, planned_call, l->stages.count);
    int64_t scratch_bytes = 0;
    EACH (i, l->stages) {
        calls[i] = plan_kernel(p, l->stages.at[i]);
        plan_outputs(p, l->stages.at[i], &calls[i]);
        scratch_bytes = max_i64(scratch_bytes, calls[i].scratch_bytes);
    }
    int number = add_step(p, STEP_LAUNCH, 0, NULL);
    describe_step(p, number, l);
    program_step *step = &p->out->steps.at[number];
    step->kernels = (program_span){p->out->kernels.count, l->stages.count};
    choose_blocks(p, l, calls, step);
    plan_block_buffers(p, l, step->block_rows, scratch_bytes);
    EACH (i, l->stages) add_kernel(p, &calls[i], step->rows);
}
