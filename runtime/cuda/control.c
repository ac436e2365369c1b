/* Which loops and branches become graphs, and when. */
#include "runtime/cuda/control.h"

#include "runtime/cuda/control_kernels.h"
#include "runtime/cuda/record.h"
#include "support/integer.h"

enum {
    /* CUDA 12.8 added SWITCH, and bodies that are empty. */
    OLDEST_DRIVER = 12080,
    /* Of a counted loop in all. A shorter one joins the batch of what surrounds it. */
    LEAST_LOOP_NODES = 4 * ENOUGH_FROM_LOOPS,
    NO_GRAPH = MOST_NODES + 1,
};

typedef struct control_plan {
    int32_t nodes; /* at most, for the whole step; or NO_GRAPH */
    bool has_had_graph;
    atomic_bool is_refused;
} control_plan;

static wf_status load_kernels(gpu *self) {
    int version = 0;
    if (DRIVER(cuDriverGetVersion, &version)) return wf_last_status();
    if (version < OLDEST_DRIVER || !driver.cuGraphAddNode_v2 ||
        !driver.cuGraphConditionalHandleCreate)
        return error_set(WF_ERROR_DEVICE, "the driver is older than CUDA 12.8");
    CUmodule module;
    if (DRIVER(cuModuleLoadDataEx, &module, control_kernels, 0, NULL, NULL))
        return wf_last_status();
    if (DRIVER(cuModuleGetFunction, &self->control.set_from_bool, module, "set_from_bool") ||
        DRIVER(cuModuleGetFunction, &self->control.set_from_index, module, "set_from_index") ||
        DRIVER(cuModuleGetFunction, &self->control.exchange, module, "exchange")) {
        driver.cuModuleUnload(module);
        return wf_last_status();
    }
    self->control.module = module;
    return WF_OK;
}

static bool has_conditions(gpu *self) {
    pthread_mutex_lock(&self->mutex);
    if (!self->control.tried) {
        saved_error earlier;
        error_save(&earlier);
        if (load_kernels(self))
            context_log(self->device->context, LOG_COMPILE, "the host reads conditions for %s: %s",
                        self->device->name, wf_last_error());
        error_restore(&earlier);
    }
    self->control.tried = true;
    pthread_mutex_unlock(&self->mutex);
    return self->control.module;
}

void control_release(gpu *self) {
    if (self->control.module) driver.cuModuleUnload(self->control.module);
}

/* The steps inside it have been counted. */
static int64_t count_nodes(const gpu_program *loaded, int index) {
    const program_step *steps = loaded->compiled->steps.at, *step = &steps[index];
    int64_t inside = 0;
    for (int i = index + 1; i < step->end; i = steps[i].end) inside += loaded->plans[i].nodes;
    if (inside >= NO_GRAPH) return NO_GRAPH;
    switch (step->kind) {
    case STEP_LAUNCH: return 1;
    case STEP_COPY: return step->copied_bytes > 0;
    case STEP_SWAP: return 0;
    case STEP_BLOCK: return inside;
    case STEP_REPEAT: return min_i64(step->trips, NO_GRAPH) * max_i64(inside, 1);
    case STEP_CASE: return has_conditions(loaded->owner) ? inside + 2 : NO_GRAPH;
    case STEP_WHILE: /* two trips, and the first test */
        if (!has_conditions(loaded->owner)) return NO_GRAPH;
        return 2 * inside + loaded->plans[index + 1].nodes + 5;
    case STEP_CALL:
        return loaded->bindings[step->call].is_on_host || library_of(loaded, step) ? NO_GRAPH : 1;
    default: return NO_GRAPH;
    }
}

wf_status control_plan_steps(gpu_program *loaded) {
    int count = loaded->compiled->steps.count;
    loaded->plans = allocate_zeroed((size_t)(count + 1) * sizeof *loaded->plans);
    if (!loaded->plans) return wf_last_status();
    for (int i = count - 1; i >= 0; i--)
        loaded->plans[i].nodes = (int32_t)min_i64(count_nodes(loaded, i), NO_GRAPH);
    return WF_OK;
}

/* How often the step's graph would be launched, which is 0 if it should have none. */
static int64_t expected_launches(const program_step *step, const control_plan *plan) {
    if (step->kind != STEP_REPEAT) return plan->nodes < NO_GRAPH;
    int64_t in_a_trip = plan[1].nodes;
    if (!in_a_trip || 2 * in_a_trip > MOST_NODES || plan->nodes < LEAST_LOOP_NODES) return 0;
    int64_t launches = step->trips / max_i64(2, ENOUGH_FROM_LOOPS / in_a_trip);
    return launches < 2 ? 0 : launches;
}

static hash128 hash_addresses(const walker *run, const program_step *whole) {
    enum { ROOM = 128 };
    struct {
        hash128 earlier;
        const void *words[ROOM];
    } seen = {.words = {whole}};
    int count = 1;
    for (const program_step *step = whole; step < run->compiled->steps.at + whole->end; step++) {
        program_span lists[] = {step->buffers, parameters_of(run->compiled, step)};
        for (int list = 0; list < COUNT_OF(lists); list++)
            EACH (i, lists[list]) {
                seen.words[count] = walker_address(run, lists[list], i);
                count = (count + 1) % ROOM;
                if (!count) seen.earlier = hash_bytes(&seen, sizeof seen);
            }
    }
    return hash_bytes(&seen, sizeof seen);
}

/* A step's first graph is made at once, since the call that needs it has just compiled. One for
 * other addresses waits until they have kept coming back. */
static wf_status run_graph(gpu_program *loaded, const walker *run, const program_step *step,
                           control_plan *plan, int64_t *taken) {
    known_graph *known = graph_recognise(loaded, hash_addresses(run, step));
    known->sightings += min_i64(expected_launches(step, plan), GRAPHED_SIGHTING);
    if (!known->graph) {
        if (plan->has_had_graph && known->sightings < GRAPHED_SIGHTING) return WF_OK;
        known->graph = record_control(loaded, run, step, &known->trips);
        if (!known->graph) return wf_last_status();
        plan->has_had_graph = true;
    }
    int64_t all = step->kind == STEP_REPEAT ? step->trips : 1;
    for (; known->trips <= all - *taken; *taken += known->trips)
        if (DRIVER(cuGraphLaunch, known->graph, loaded->owner->stream)) return wf_last_status();
    return WF_OK;
}

/* If the GPU itself has failed, the walker's own launches will say so. */
wf_status control_take(batch *pending, const walker *run, const program_step *step,
                       int64_t *taken) {
    gpu_program *loaded = pending->loaded;
    gpu *owner = loaded->owner;
    control_plan *plan = &loaded->plans[step - run->compiled->steps.at];
    if (plan->is_refused || !expected_launches(step, plan)) return WF_OK;
    if (batch_submit(pending)) return wf_last_status();
    saved_error earlier;
    error_save(&earlier);
    pthread_mutex_lock(&owner->mutex);
    wf_status status = run_graph(loaded, run, step, plan, taken);
    if (status) {
        plan->is_refused = true;
        owner->control.refusals += status != WF_ERROR_UNSUPPORTED;
        context_log(owner->device->context, LOG_COMPILE, "the host runs a %s for %s: %s",
                    step->kind == STEP_CASE ? "branch" : "loop", owner->device->name,
                    wf_last_error());
    }
    pthread_mutex_unlock(&owner->mutex);
    error_restore(&earlier);
    return WF_OK;
}
