/* Lists a program's steps as tasks, with the arrays that each touches, and where. */
#include "codegen/gpu/persistent/persistent.h"

#include "codegen/fuse/analysis.h"
#include "codegen/lower/lower.h"
#include "codegen/math/elementwise.h"
#include "support/integer.h"

#include <math.h>
#include <stdlib.h>

enum { GUESSED_TRIPS = 16 };
#define MOST_REPEATS 0x1p62                               /* which keeps estimates finite */
enum { TASK_INSTRUCTIONS = 16, ACCESS_INSTRUCTIONS = 4 }; /* for its indices, and for each access */

/* A longer scan or run of colliding updates is left to its own kernel, if that is one block. */
enum { MOST_TERMS_IN_TURN = 32 };

static run_array *array_of(task_list *all, storage *s, int step) {
    void **slot = table_slot(&all->arrays, (const void *)&s, sizeof(storage *));
    if (!*slot) {
        run_array made = {s, all->array_count++, .first_step = step};
        *slot = COPY_ARRAY(all->memory, run_array, &made, 1);
    }
    run_array *array = *slot;
    array->last_step = step;
    return array;
}

static void add_use(task_list *all, task *t, storage *s, bool writes) {
    array_use use = {array_of(all, s, t->step), .reads = !writes, .writes = writes};
    PUSH(all->memory, t->uses, use);
    if (s->on_host) t->kind = TASK_REFUSED;
}

static void add_value(task_list *all, task *t, const ir_value *value, bool writes) {
    planner *p = all->p;
    storage **own = &p->values[value->id].storage;
    if (!*own && ir_is(value, IR_CONSTANT)) storage_of(p, value);
    if (!*own) {
        *own = NEW(p->memory, storage);
        int time = p->origins.at[t->step].first_time;
        **own = (storage){{BUFFER_WORKSPACE, .bytes = ir_bytes(value->type)}, time, time};
        array_of(all, *own, t->step)->is_unplanned = true;
    }
    add_use(all, t, storage_find(*own), writes);
    array_use *use = &t->uses.at[t->uses.count - 1];
    use->value = value;
    EACH (i, t->analysis.accesses)
        use->is_accessed |= stored_origin(t->analysis.accesses.at[i].value) == value;
    use->reads = use->is_accessed && (!writes || t->stage->kernel_op == &gpu_scatter);
}

wf_dtype sum_dtype(const stage *product) {
    const ir_node *node = product->node;
    return accumulator_dtype(node->operands.at[0]->type.dtype, node->results.at[0]->type.dtype);
}

k_value *add_product_term(evaluator *e, const affine *point, affine depth, k_value *sum) {
    ir_value *const *operands = e->stage->node->operands.at;
    affine zero = affine_constant(0);
    k_value *left = evaluate(e, operands[0], (affine[]){point[0], point[1], zero, depth}, NULL);
    k_value *right = evaluate(e, operands[1], (affine[]){point[0], zero, depth, point[2]}, NULL);
    left = emit_convert(left, sum->dtype);
    right = emit_convert(right, sum->dtype);
    if (dtype_is(sum->dtype, KIND_FLOAT)) return k_fma(left, right, sum);
    return k_add(k_mul(left, right), sum);
}

static bool is_plain_product(const stage *s) {
    ir_values operands = s->node->operands;
    if (operands.count != 2 || s->domain.count != 3) return false;
    const int64_t *left = operands.at[0]->type.dims, *right = operands.at[1]->type.dims;
    return left[2] == 1 && right[1] == 1 && left[3] == right[2];
}

/* Sets what the task says of its terms. Fails if the stage is not one that can be written anew. */
static bool describe_terms(task *t) {
    const stage *s = t->stage;
    ir_op op = s->kind == STAGE_KERNEL_OP ? s->node->op : IR_OP_COUNT;
    bool is_known = s->kind == STAGE_LOOPS || op == IR_CUMULATIVE || op == IR_SCATTER ||
                    (op == IR_CONTRACT && is_plain_product(s));
    if (!is_known || !stage_points(s)) return false;
    t->serial = op == IR_SCATTER ? colliding_dimensions(s->node) : s->reduced;
    t->results = points_in(s, ~t->serial);
    t->terms = op == IR_CONTRACT ? s->node->operands.at[1]->type.dims[2] : points_in(s, t->serial);
    t->terms_commute = op == IR_CONTRACT || (s->reductions.count && running_commutes(s));
    return true;
}

static bool are_neighbours(const access_analysis *found, affine term) {
    int64_t most_bytes = 0;
    bool is_next = false;
    EACH (i, found->accesses) {
        const memory_access *access = &found->accesses.at[i];
        int64_t step = affine_step(access->offset, term), bytes = ir_bytes(access->value->type);
        if (!step || bytes <= most_bytes) continue;
        most_bytes = bytes;
        is_next = llabs(step) == 1;
    }
    return is_next;
}

/* Fusion's own analysis lets guarded indices stray into other rows. */
static void analyze(task_list *all, task *t) {
    const stage *s = t->stage;
    evaluator *e = evaluator_create(all->memory, all->p->fused, s);
    e->skips_arithmetic = e->narrows_guarded = true;
    access_analysis *found = &t->analysis;
    found->space = &e->space;
    found->index = NEW_ARRAY(all->memory, affine, s->domain.count);
    found->row_index = NEW_ARRAY(all->memory, affine, s->domain.count);
    found->row_sizes = NEW_ARRAY(all->memory, int64_t, s->domain.count);
    affine term = affine_constant(0);
    EACH (d, s->domain) {
        found->index[d] = analysis_counter(found, s->domain.at[d]);
        if (t->serial >> d & 1 && s->domain.at[d] > 1) term = found->index[d];
    }
    found->position = affine_flatten(&e->space, s->domain, found->index);
    if (is_product(s)) {
        term = analysis_counter(found, t->terms);
        add_product_term(e, found->index, term, k_bits(e->k, sum_dtype(s), 0));
        analyze_maps_of_results(e, found);
    } else if (s->kernel_op) {
        s->kernel_op->analyze(e, found);
    } else {
        analyze_loops(e, found);
    }
    found->accesses = e->accesses;
    t->terms_are_neighbours = are_neighbours(found, term);
    t->instructions = TASK_INSTRUCTIONS + s->cost + ACCESS_INSTRUCTIONS * e->accesses.count;
}

static bool suits_stages(const launch *l, bool has_one_block) {
    EACH (i, l->stages) {
        task t = {.stage = l->stages.at[i]};
        if (!describe_terms(&t)) return false;
        if (has_one_block && t.stage->kernel_op && !t.terms_commute && t.terms > MOST_TERMS_IN_TURN)
            return false;
    }
    return true;
}

static void add_stages(task_list *all, task model, const launch *l) {
    EACH (i, l->stages) {
        task t = model;
        const stage *s = t.stage = l->stages.at[i];
        t.kind = TASK_STAGE;
        describe_terms(&t);
        analyze(all, &t);
        EACH (j, s->inputs) add_value(all, &t, s->inputs.at[j], false);
        EACH (j, s->outputs) add_value(all, &t, s->outputs.at[j], true);
        PUSH(all->memory, all->tasks, t);
    }
}

/* Atomics and the target's own instructions may be for global memory alone. */
static bool has_special_accesses(const k_block *block) {
    EACH (i, block->values) {
        const k_value *value = block->values.at[i];
        const k_value *first = value->operands[0];
        bool takes_address = first && (k_op_is(first->op, K_UNTYPED) || first->op == K_ADVANCE);
        if (takes_address && k_op_is(value->op, K_BY_TARGET)) return true;
        if (value->body && has_special_accesses(value->body)) return true;
    }
    return false;
}

static void describe_kernel(task_list *all, task *t) {
    t->kernel = launch_in_step(all->p, t->step);
    const kernel *k = t->kernel.body;
    t->instructions = k->value_count;
    t->needs_whole_block = t->kernel.threads != WARP && has_barrier(k);
    t->needs_global_memory = has_special_accesses(k->top);
    const bool *is_written = written_buffers(all->memory, k);
    EACH (i, t->kernel.buffers) {
        add_use(all, t, t->kernel.buffers.at[i], is_written[i]);
        t->uses.at[t->uses.count - 1].reads = true;
    }
}

/* An undefined array has no bytes. */
static bool are_alike(const planner *p, program_span pair) {
    return storage_in(p, pair, 0)->buffer.bytes == storage_in(p, pair, 1)->buffer.bytes;
}

static task_kind kind_of_step(const planner *p, const program_step *step) {
    switch (step->kind) {
    case STEP_LAUNCH:
        return p->out->kernels.at[step->kernels.first].blocks == 1 ? TASK_KERNEL : TASK_REFUSED;
    case STEP_COPY: return TASK_COPY;
    case STEP_SWAP: return are_alike(p, step->buffers) ? TASK_SWAP : TASK_REFUSED;
    case STEP_REPEAT:
    case STEP_WHILE:
    case STEP_CASE:
    case STEP_BLOCK: return TASK_CONTROL;
    default: return TASK_REFUSED;
    }
}

static bool is_whole_launch(const planner *p, int step) {
    const launch *l = p->origins.at[step].launch;
    bool shares_with_earlier = step && p->origins.at[step - 1].launch == l;
    bool shares_with_later = step + 1 < p->origins.count && p->origins.at[step + 1].launch == l;
    return l && p->out->steps.at[step].kind == STEP_LAUNCH && !shares_with_earlier &&
           !shares_with_later;
}

static void add_step_tasks(task_list *all, int index, double repeats) {
    const planner *p = all->p;
    const program_step *step = &p->out->steps.at[index];
    all->first_task[index] = all->tasks.count;
    task t = {kind_of_step(p, step), index, repeats, .instructions = TASK_INSTRUCTIONS};
    const launch *l = p->origins.at[index].launch;
    if (is_whole_launch(p, index) && suits_stages(l, t.kind == TASK_KERNEL)) {
        add_stages(all, t, l);
        return;
    }
    if (step->kernels.count) describe_kernel(all, &t);
    EACH (i, step->buffers) {
        bool writes = t.kind == TASK_SWAP || (t.kind == TASK_COPY && i == 1);
        add_use(all, &t, storage_in(p, step->buffers, i), writes);
        t.uses.at[t.uses.count - 1].reads |= t.kind == TASK_SWAP;
    }
    PUSH(all->memory, all->tasks, t);
    if (step->kind == STEP_REPEAT) repeats = fmin(repeats * (double)step->trips, MOST_REPEATS);
    if (step->kind == STEP_WHILE) repeats *= (double)GUESSED_TRIPS;
    for (int inner = index + 1; inner < step->end; inner = p->out->steps.at[inner].end)
        add_step_tasks(all, inner, repeats);
}

task_list list_tasks(arena *memory, planner *p) {
    int count = p->out->steps.count;
    task_list all = {
        p, memory, {.memory = memory}, .first_task = NEW_ARRAY(memory, int, count + 1)};
    for (int step = 0; step < count; step = p->out->steps.at[step].end)
        add_step_tasks(&all, step, 1);
    all.first_task[count] = all.tasks.count;
    return all;
}
