/* What a target's schedule plans a launch with: kernels as functions, and their buffers. */
#include "codegen/plan/planner.h"

#include "codegen/schedule.h"

int32_t add_function(planner *p, kernel *body, hash128 hash, const char *name) {
    void **known = table_slot(&p->functions, &hash, sizeof hash);
    if (*known) {
        arena_release(body->memory);
        return *(int32_t *)*known;
    }
    int32_t function = p->kernels.count;
    *known = COPY_ARRAY(p->memory, int32_t, &function, 1);
    name = arena_format(p->memory, "weft_%s_%d", name, function);
    PUSH(p->memory, p->kernels, (named_kernel){body, name, .hash = hash});
    return function;
}

planned_kernel plan_kernel(planner *p, const stage *s) {
    stage_emitter *emit = s->kernel_op ? s->kernel_op->emit : p->fused->target->schedule->emit;
    stage_kernel made = emit(arena_child(p->memory), p->fused, s);
    made.buffers.at = COPY_ARRAY(p->memory, const ir_value *, made.buffers.at, made.buffers.count);
    planned_kernel planned = {made, .scratch_bytes = made.body->scratch_bytes};
    planned.shape.body = NULL;
    planned.function = add_function(p, made.body, made.hash, stage_name(s));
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
