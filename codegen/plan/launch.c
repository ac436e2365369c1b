/* What a target's schedule plans a launch with: kernels as functions, and their buffers. */
#include "codegen/plan/planner.h"

#include "codegen/schedule.h"

planned_kernel plan_kernel(planner *p, const stage *s) {
    arena *own = arena_child(p->memory);
    stage_emitter *emit = s->kernel_op ? s->kernel_op->emit : p->fused->target->schedule->emit;
    stage_kernel made = emit(own, p->fused, s);
    made.buffers.at = COPY_ARRAY(p->memory, const ir_value *, made.buffers.at, made.buffers.count);
    planned_kernel planned = {made, p->kernels.count, made.body->scratch_bytes};
    planned.shape.body = NULL;
    void **known = table_slot(&p->functions, &made.hash, sizeof made.hash);
    if (*known) {
        planned.function = *(int32_t *)*known;
        arena_release(own);
        return planned;
    }
    *known = COPY_ARRAY(p->memory, int32_t, &planned.function, 1);
    const char *name = arena_format(p->memory, "weft_%s_%d", stage_name(s), planned.function);
    PUSH(p->memory, p->kernels, (named_kernel){made.body, name, .hash = made.hash});
    return planned;
}

/* An array is updated in place unless the kernel also reads it as an input. */
void plan_outputs(planner *p, const stage *s, const planned_kernel *planned) {
    EACH (i, s->outputs) {
        const ir_value *output = s->outputs.at[i];
        if (p->fused->facts[output->id].in_block) continue;
        storage **own = &p->values[output->id].storage;
        if (updates_in_place(s, i)) {
            const ir_value *old = stored_origin(s->node->operands.at[i]);
            *own =
                writable_copy(p, s, old, output, value_list_find(planned->shape.buffers, old) < 0);
        } else {
            *own = new_storage(p, ir_bytes(output->type), output);
        }
    }
}

program_kernel *add_kernel(planner *p, int step, const planned_kernel *planned) {
    value_list values = planned->shape.buffers;
    storage **buffers = NEW_ARRAY(p->memory, storage *, values.count);
    EACH (i, values) buffers[i] = storage_of(p, values.at[i]);
    program_span *span = &p->out->steps.at[step].kernels;
    if (!span->count++) span->first = p->out->kernels.count;
    program_kernel made = {planned->function, add_buffers(p, values.count, buffers),
                           .rows_per_row = 1};
    PUSH(p->memory, p->out->kernels, made);
    return &p->out->kernels.at[p->out->kernels.count - 1];
}
