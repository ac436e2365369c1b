/* A call on a mesh. All that can be refused is done first, on the caller's thread: arguments are
 * placed, each device gets its results and workspace, and processes agree. Then the team runs. */
#include "runtime/calls/call.h"

#include "runtime/sharded/collectives.h"
#include "runtime/sharded/jit.h"

typedef struct {
    const wf_executable *executable;
    const sharded_plan *plan;
    int argument_count, result_count;
    int prepared;           /* devices so far */
    device_call *devices;   /* for each local one */
    wf_array **arguments;   /* whole, and where the program wants them */
    wf_array **results;     /* whole */
    wf_array **shard_lists; /* each device's arguments, then room for one device's results */
    call_room room;
} mesh_call;

wf_array *sharded_place(const wf_executable *executable, int index, wf_array *array) {
    const layout *wanted = executable->sharded->arguments.wholes[index]->shards->laid_out;
    if (array->shards && layout_same_blocks(array->shards->laid_out, wanted))
        return wf_array_retain(array);
    return sharded_copy(array, wanted);
}

static wf_status make_lists(mesh_call *call) {
    int64_t devices = call->plan->mesh->local.count;
    int64_t wholes = call->argument_count + call->result_count;
    int64_t arrays = wholes + devices * call->argument_count + call->result_count;
    call->devices =
        room_take(&call->room, call->plan->mesh->context->host,
                  devices * (int64_t)sizeof(device_call) + arrays * (int64_t)sizeof(wf_array *));
    if (!call->devices) return wf_last_status();
    call->arguments = (wf_array **)(call->devices + devices);
    call->results = call->arguments + call->argument_count;
    call->shard_lists = call->arguments + wholes;
    for (int i = 0; i < wholes; i++) call->arguments[i] = NULL;
    return WF_OK;
}

static wf_status prepare_device(mesh_call *call, int slot) {
    const sharded_plan *plan = call->plan;
    wf_array **in = call->shard_lists + (int64_t)slot * call->argument_count;
    for (int i = 0; i < call->argument_count; i++)
        in[i] = call->arguments[i]->shards->at[plan->arguments.slots[i][slot]];
    call->prepared++;
    return device_call_prepare(&call->devices[slot], call->executable,
                               plan->mesh->devices[plan->mesh->local.at[slot]], plan->loaded[slot],
                               in);
}

static wf_status prepare(mesh_call *call, wf_array *const *in) {
    if (make_lists(call)) return wf_last_status();
    for (int i = 0; i < call->argument_count; i++)
        if (!(call->arguments[i] = sharded_place(call->executable, i, in[i])))
            return wf_last_status();
    for (int i = 0; i < call->result_count; i++) {
        const wf_array *whole = call->plan->results.wholes[i];
        if (!(call->results[i] = sharded_placeholder(whole->shards->laid_out, whole->type)))
            return wf_last_status();
    }
    EACH (slot, call->plan->mesh->local)
        if (prepare_device(call, slot)) return wf_last_status();
    return WF_OK;
}

static wf_status run_in_seat(seat *self, void *data) {
    const mesh_call *call = data;
    device_run run = call->devices[self->mesh->slots[self->base.partition]].run;
    self->base.collective = collective_run_step;
    run.peers = &self->base;
    run.local_peers = self->mesh->local.count;
    return self->device->backend->run(&run);
}

/* The interpreter takes every device's buffers at once. */
static void interpret(arena *memory, void *data) {
    const mesh_call *call = data;
    LIST(void *) arguments = {0}, results = {0};
    for (int slot = 0; slot < call->prepared; slot++) {
        const device_run *run = &call->devices[slot].run;
        for (int i = 0; i < call->argument_count; i++) PUSH(memory, arguments, run->arguments[i]);
        for (int i = 0; i < call->result_count; i++) PUSH(memory, results, run->results[i]);
    }
    device_run all = call->devices[0].run;
    all.arguments = arguments.at;
    all.results = results.at;
    if (all.device->backend->run(&all)) error_raise_last();
}

static wf_status run(mesh_call *call, step_timing *timings) {
    const wf_mesh *mesh = call->plan->mesh;
    if (!mesh->local.count) return WF_OK;
    const backend *kind = call->devices[0].run.device->backend;
    if (kind->interprets) return with_arena(interpret, call);
    call->devices[0].run.timings = timings;
    if (kind->collectives && kind->collectives->begin(mesh)) return wf_last_status();
    wf_status status = team_run(mesh, run_in_seat, call);
    if (kind->collectives) kind->collectives->end(mesh, status != WF_OK);
    return status;
}

static void take_results(mesh_call *call, wf_array **out) {
    wf_array **shards = call->shard_lists + (int64_t)call->prepared * call->argument_count;
    for (int slot = 0; slot < call->prepared; slot++) {
        device_call_take_results(&call->devices[slot], shards, true);
        for (int i = 0; i < call->result_count; i++)
            call->results[i]->shards->at[call->plan->results.slots[i][slot]] = shards[i];
    }
    for (int i = 0; i < call->result_count; i++) {
        call->results[i]->state = ARRAY_READY;
        out[i] = call->results[i];
        call->results[i] = NULL;
    }
}

static void end(mesh_call *call) {
    for (int slot = 0; slot < call->prepared; slot++) device_call_end(&call->devices[slot]);
    if (call->devices) arrays_release(call->arguments, call->argument_count + call->result_count);
    room_give(&call->room);
}

wf_status sharded_call(const wf_executable *executable, const signature *key, wf_array **out,
                       step_timing *timings) {
    const sharded_plan *plan = executable->sharded;
    cluster *link = plan->mesh->context->cluster;
    ir_ints processes = plan->mesh->processes;
    mesh_call call;
    call.executable = executable;
    call.plan = plan;
    call.argument_count = key->jit->function.input_count;
    call.result_count = key->jit->function.output_count;
    call.prepared = 0;

    cluster_lock(link, processes);
    int64_t refusals = cluster_refusals(link, processes);
    wf_status status = prepare(&call, key->in);
    /* If the processes have just refused to move an argument, they all know already. */
    if (refusals == cluster_refusals(link, processes))
        status = cluster_agree(link, processes, status, plan->subject, plan->what);
    if (!status) status = donate_arguments(key->jit, key->in);
    bool runs = !status;
    if (runs) status = run(&call, timings);
    cluster_unlock(link, processes);

    if (!status) take_results(&call, out);
    bool left_to_mpi = status && runs && processes.count > 1 && link->broken;
    if (!left_to_mpi) end(&call);
    return status;
}

wf_status sharded_refuse_call(const wf_mesh *mesh) {
    if (!mesh) return wf_last_status();
    return cluster_agree(mesh->context->cluster, mesh->processes, wf_last_status(), mesh->identity,
                         "call");
}
