/* Plans a whole program: its regions in order, then its results, then the workspace. */
#include "codegen/plan/planner.h"

#include "codegen/collective.h"
#include "codegen/schedule.h"
#include "ir/call.h"

static void plan_collective(planner *p, const stage *s) {
    const ir_node *node = s->node;
    storage_list buffers = {0};
    EACH (i, node->operands) PUSH(p->memory, buffers, storage_of(p, node->operands.at[i]));
    EACH (i, node->results) {
        storage *result = new_storage(p, ir_bytes(node->results.at[i]->type), NULL);
        p->values[node->results.at[i]->id].storage = result;
        PUSH(p->memory, buffers, result);
    }
    program_step_kind kind = s->launch->part == LAUNCH_START ? STEP_START : STEP_COLLECTIVE;
    if (node->op == IR_PARTITION_ID) kind = STEP_PARTITION_ID;
    if (!p->fused->module->partitions)
        ir_raise(node->location, WF_ERROR_SHARDING, "%s stands outside any mesh",
                 ir_ops[node->op].name);
    int step = add_step(p, kind, buffers.count, buffers.at);
    describe_step(p, step, s->launch);
    if (kind != STEP_PARTITION_ID)
        p->out->steps.at[step].collective = add_numbers(p, collective_encode(p->memory, node));
}

/* The collective's buffers are in use until here. */
static void plan_wait(planner *p, const launch *l) {
    const ir_node *node = l->stages.at[0]->node;
    EACH (i, node->operands) storage_of(p, node->operands.at[i]);
    EACH (i, node->results) storage_of(p, node->results.at[i]);
    int step = add_step(p, STEP_WAIT, 0, NULL);
    p->out->steps.at[step].left_running = l->left_running;
}

static void plan_step(planner *p, const stage *s) {
    const ir_node *node = s->node;
    if (node->op == IR_WHILE)
        plan_while(p, s);
    else if (node->op == IR_CASE)
        plan_case(p, s);
    else if (node->op == IR_UNDEFINED)
        p->values[node->results.at[0]->id].storage = new_storage(p, 0, NULL);
    else if (node->op == IR_PRINT || ir_is_call(node))
        plan_call(p, s);
    else
        plan_collective(p, s);
}

static void note_reader(planner *p, const ir_region *region, const ir_value *value,
                        const launch *reader) {
    planned_value *planned = &p->values[value->id];
    if (value->region == region || planned->heir == region) planned->last_reader = reader;
}

static void note_readers(planner *p, const ir_region *region, launch_list launches) {
    EACH (i, launches)
        EACH (j, launches.at[i]->stages) {
            const stage *s = launches.at[i]->stages.at[j];
            EACH (k, s->inputs) note_reader(p, region, s->inputs.at[k], launches.at[i]);
        }
    EACH (i, region->results) note_reader(p, region, stored_origin(region->results.at[i]), NULL);
}

void plan_region(planner *p, const ir_region *region, launch_list launches, bool keeps_parameters) {
    note_readers(p, region, launches);
    for (int i = 0; keeps_parameters && i < region->parameters.count; i++)
        p->values[region->parameters.at[i]->id].last_reader = NULL;
    EACH (i, launches) {
        p->time++;
        if (launches.at[i]->part == LAUNCH_WAIT)
            plan_wait(p, launches.at[i]);
        else if (launches.at[i]->stages.at[0]->kind == STAGE_STEP)
            plan_step(p, launches.at[i]->stages.at[0]);
        else
            p->fused->target->schedule->plan_launch(p, launches.at[i]);
    }
    p->time++;
}

/* Moves a result into a donated argument: one that its stage reads if `in_step`, else any. */
static void reuse_argument(planner *p, storage *result, storage_list donated, bool in_step) {
    if (result->buffer.kind != BUFFER_WORKSPACE) return;
    EACH (i, donated) {
        if ((donated.at[i]->last == result->first) != in_step ||
            !can_follow(p, donated.at[i], result))
            continue;
        storage_merge(result, donated.at[i]);
        return;
    }
}

static void plan_results(planner *p, storage_list donated) {
    ir_values results = p->fused->module->main->results;
    EACH (i, results) storage_of(p, results.at[i]);
    EACH (i, results) reuse_argument(p, storage_of(p, results.at[i]), donated, true);
    EACH (i, results) reuse_argument(p, storage_of(p, results.at[i]), donated, false);
    EACH (i, results) {
        storage *s = storage_of(p, results.at[i]);
        bool on_host = target_has(p->fused->target, HAS_OWN_MEMORY) &&
                       p->fused->module->results[i].memory == IR_HOST_MEMORY;
        bool is_placed = s->on_host == on_host;
        bool is_alias =
            is_placed && s->buffer.kind == BUFFER_ARGUMENT && s->is_writable && !s->is_claimed;
        PUSH(p->memory, p->out->result_aliases, is_alias ? (int32_t)s->buffer.position : -1);
        PUSH(p->memory, p->out->result_bytes, ir_bytes(results.at[i]->type));
        s->is_claimed |= is_alias;
        if (is_alias) continue;
        storage *own = is_placed && s->buffer.kind == BUFFER_WORKSPACE && !s->is_swapped
                           ? s
                           : new_storage(p, s->buffer.bytes, NULL);
        own->buffer.kind = on_host ? BUFFER_HOST_RESULT : BUFFER_RESULT;
        own->buffer.position = i;
        if (own != s) add_copy(p, s, own);
    }
}

static int64_t lay_out(planner *p, program_buffer_kind kind) {
    storage_list workspace = {0};
    EACH (i, p->storages)
        if (!p->storages.at[i]->merged && p->storages.at[i]->buffer.kind == kind)
            PUSH(p->memory, workspace, p->storages.at[i]);
    return storage_lay_out(p->memory, workspace, 0);
}

static void number_buffers(planner *p) {
    EACH (i, p->storages) {
        storage *s = p->storages.at[i];
        if (s->on_host && s->buffer.kind == BUFFER_WORKSPACE)
            s->buffer.kind = BUFFER_HOST_WORKSPACE;
    }
    p->out->workspace_bytes = lay_out(p, BUFFER_WORKSPACE);
    lay_out(p, BUFFER_HOST_WORKSPACE); /* whose size the runtime finds from the buffers */
    EACH (i, p->storages) {
        if (p->storages.at[i]->merged) continue;
        p->storages.at[i]->number = p->out->buffers.count;
        PUSH(p->memory, p->out->buffers, p->storages.at[i]->buffer);
    }
    EACH (i, p->references)
        p->out->numbers.at[p->references.at[i].at] =
            storage_find(p->references.at[i].storage)->number;
}

program *plan(const fusion *fused, kernel_list *kernels) {
    arena *memory = fused->memory;
    const ir_module *module = fused->module;
    planner p = {memory,
                 fused,
                 NEW(memory, program),
                 .strings = {.memory = memory},
                 .constants = {.memory = memory},
                 .functions = {.memory = memory}};
    p.out->isa = fused->target->isa;
    p.values = NEW_ARRAY(memory, planned_value, module->value_count);
    add_string(&p, "");
    storage_list donated = {0};
    EACH (i, module->main->parameters) {
        const ir_value *parameter = module->main->parameters.at[i];
        storage *argument = p.values[parameter->id].storage = new_storage_like(&p, parameter);
        argument->buffer.kind = BUFFER_ARGUMENT;
        argument->buffer.position = i;
        argument->is_writable = module->arguments[i].donated;
        if (argument->is_writable) PUSH(memory, donated, argument);
    }
    plan_region(&p, module->main, fused->main, false);
    plan_results(&p, donated);
    if (fused->target->schedule->revise_steps) fused->target->schedule->revise_steps(&p);
    number_buffers(&p);
    p.out->strings.at = p.strings.data;
    p.out->strings.count = (int64_t)p.strings.size;
    p.out->constants.at = p.constants.data;
    p.out->constants.count = (int64_t)p.constants.size;
    *kernels = p.kernels;
    return p.out;
}
