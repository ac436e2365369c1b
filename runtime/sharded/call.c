/* A call on a mesh. All that can be refused is done first, on the caller's thread: arguments are
 * placed, each device gets its results and workspace, and processes agree. Then the team runs. */
#include "runtime/calls/call.h"

#include "runtime/calls/donation.h"
#include "runtime/cluster/replicas.h"
#include "runtime/sharded/collectives.h"
#include "runtime/sharded/program.h"

/* A call is given either whole arrays, or a list of shards for each position. */
typedef struct {
    const wf_executable *executable;
    const sharded_program *sharded;
    wf_array *const *wholes_in, **wholes_out;
    wf_array *const *const *shards_in, **const *shards_out; /* NULL in a call on wholes */
    step_timing *timings;

    int prepared;         /* slots so far */
    device_call *devices; /* for each slot */
    /* These are for a call on wholes. */
    int whole_count;        /* of the next two together */
    wf_array **arguments;   /* where the program wants them */
    wf_array **results;     /* placeholders until the run has ended */
    wf_array **shard_lists; /* each slot's arguments, then room for one slot's results */
    call_room *room;        /* apart, so that making this struct does not clear it */
} mesh_call;

wf_array *sharded_place(const wf_executable *executable, int index, wf_array *array) {
    const layout *wanted = executable->sharded->arguments.wholes[index]->shards->laid_out;
    if (array->shards && layout_same_blocks(array->shards->laid_out, wanted))
        return wf_array_retain(array);
    return sharded_copy(array, wanted);
}

/* Leaves room for that many pointers to arrays after the devices. */
static wf_status make_lists(mesh_call *call, int64_t arrays) {
    int64_t slots = call->sharded->mesh->local.count;
    int64_t bytes = slots * (int64_t)sizeof(device_call) + arrays * (int64_t)sizeof(wf_array *);
    call->devices = room_take(call->room, call->executable->context->host, bytes);
    return call->devices ? WF_OK : wf_last_status();
}

static wf_status prepare_next_slot(mesh_call *call, wf_array *const *in) {
    const wf_mesh *mesh = call->sharded->mesh;
    int slot = call->prepared++;
    return device_call_prepare(&call->devices[slot], call->executable,
                               mesh->devices[mesh->local.at[slot]], call->sharded->loaded[slot],
                               in);
}

static wf_status prepare_shards(mesh_call *call) {
    ir_ints positions = call->sharded->mesh->local;
    if (make_lists(call, 0)) return wf_last_status();
    EACH (slot, positions)
        if (prepare_next_slot(call, call->shards_in[positions.at[slot]])) return wf_last_status();
    return WF_OK;
}

static wf_status make_wholes(mesh_call *call) {
    int n_in = call->executable->argument_count, n_out = call->executable->result_count;
    int64_t slots = call->sharded->mesh->local.count;
    if (make_lists(call, n_in + n_out + slots * n_in + n_out)) return wf_last_status();
    call->whole_count = n_in + n_out;
    call->arguments = (wf_array **)(call->devices + slots);
    call->results = call->arguments + n_in;
    call->shard_lists = call->results + n_out;
    for (int i = 0; i < call->whole_count; i++) call->arguments[i] = NULL;
    if (call->sharded->has_unreduced_port)
        return error_set(WF_ERROR_SHARDING,
                         "%s takes or gives unreduced terms; use wf_executable_call_shards",
                         call->executable->name);
    for (int i = 0; i < n_in; i++) {
        call->arguments[i] = sharded_place(call->executable, i, call->wholes_in[i]);
        if (!call->arguments[i]) return wf_last_status();
    }
    for (int i = 0; i < n_out; i++) {
        const wf_array *whole = call->sharded->results.wholes[i];
        call->results[i] = sharded_placeholder(whole->shards->laid_out, whole->type);
        if (!call->results[i]) return wf_last_status();
    }
    return WF_OK;
}

static wf_status prepare_wholes(mesh_call *call) {
    if (make_wholes(call)) return wf_last_status();
    int n_in = call->executable->argument_count;
    EACH (slot, call->sharded->mesh->local) {
        wf_array **in = call->shard_lists + (int64_t)slot * n_in;
        for (int i = 0; i < n_in; i++)
            in[i] = call->arguments[i]->shards->at[call->sharded->arguments.slots[i][slot]];
        if (prepare_next_slot(call, in)) return wf_last_status();
    }
    return WF_OK;
}

typedef struct {
    const mesh_call *call;
    int index;
} argument_check;

static void check_argument(arena *memory, void *data) {
    const argument_check *asked = data;
    const mesh_call *call = asked->call;
    const wf_array *wanted = call->sharded->arguments.wholes[asked->index];
    wf_array **blocks = NEW_ARRAY(memory, wf_array *, call->prepared);
    for (int slot = 0; slot < call->prepared; slot++)
        blocks[call->sharded->arguments.slots[asked->index][slot]] =
            call->devices[slot].given[asked->index];
    argument_text name = argument_name(call->executable->argument_groups, asked->index);
    replicas held = {name.text, wanted->type, wanted->shards->laid_out, blocks};
    if (!call->shards_in) held.cut_from = call->arguments[asked->index]->shards->cut_from;
    if (replicas_check(call->executable->context, call->sharded->mesh->processes, held))
        error_raise_last();
}

static wf_status check_replicas(const mesh_call *call) {
    const wf_executable *executable = call->executable;
    for (int i = 0; executable->context->settings.check_replicas && i < executable->argument_count;
         i++)
        if (with_arena(check_argument, &(argument_check){call, i})) return wf_last_status();
    return WF_OK;
}

static wf_status mark_donated(const mesh_call *call) {
    const wf_executable *executable = call->executable;
    if (!executable->donated) return WF_OK;
    if (!call->shards_in) return donation_mark(executable, call->wholes_in);
    for (int slot = 0; slot < call->prepared; slot++) {
        wf_status status = donation_mark(executable, call->devices[slot].given);
        if (!status) continue;
        while (slot--) donation_undo(executable, call->devices[slot].given);
        return status;
    }
    return WF_OK;
}

static wf_status run_as_participant(participant *self, void *data) {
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
        for (int i = 0; i < call->executable->argument_count; i++)
            PUSH(memory, arguments, run->arguments[i]);
        for (int i = 0; i < call->executable->result_count; i++)
            PUSH(memory, results, run->results[i]);
    }
    device_run all = call->devices[0].run;
    all.arguments = arguments.at;
    all.results = results.at;
    if (all.device->backend->run(&all)) error_raise_last();
}

static wf_status run(mesh_call *call) {
    const wf_mesh *mesh = call->sharded->mesh;
    if (!mesh->local.count) return WF_OK;
    const backend *kind = call->devices[0].run.device->backend;
    if (kind->interprets) return with_arena(interpret, call);
    call->devices[0].run.timings = call->timings;
    if (kind->collectives && kind->collectives->begin(mesh)) return wf_last_status();
    wf_status status = team_run(mesh, run_as_participant, call);
    if (kind->collectives) kind->collectives->end(mesh, status != WF_OK);
    return status;
}

static void take_shards(mesh_call *call) {
    ir_ints positions = call->sharded->mesh->local;
    EACH (slot, positions)
        device_call_take_results(&call->devices[slot], call->shards_out[positions.at[slot]], true);
}

static void take_wholes(mesh_call *call) {
    int n_in = call->executable->argument_count, n_out = call->executable->result_count;
    wf_array **shards = call->shard_lists + (int64_t)call->prepared * n_in;
    for (int slot = 0; slot < call->prepared; slot++) {
        device_call_take_results(&call->devices[slot], shards, true);
        for (int i = 0; i < n_out; i++)
            call->results[i]->shards->at[call->sharded->results.slots[i][slot]] = shards[i];
    }
    for (int i = 0; i < n_out; i++) {
        call->results[i]->state = ARRAY_READY;
        call->results[i]->is_offloaded = call->executable->results[i]->is_offloaded;
        call->wholes_out[i] = call->results[i];
        call->results[i] = NULL;
    }
}

static void end(mesh_call *call) {
    for (int slot = 0; slot < call->prepared; slot++) device_call_end(&call->devices[slot]);
    arrays_release(call->arguments, call->whole_count);
    room_give(call->room);
}

static wf_status make_call(mesh_call *call, wf_status (*prepare)(mesh_call *call),
                           void (*take_results)(mesh_call *call)) {
    const sharded_program *sharded = call->sharded = call->executable->sharded;
    cluster *link = sharded->mesh->context->cluster;
    ir_ints processes = sharded->mesh->processes;

    cluster_lock(link, processes);
    int64_t refusals = cluster_refusals(link, processes);
    wf_status status = prepare(call);
    /* If the processes have just refused to move an argument, they all know already. */
    if (refusals == cluster_refusals(link, processes))
        status = cluster_agree(link, processes, status, sharded->subject, sharded->what);
    if (!status) status = check_replicas(call);
    if (!status) status = mark_donated(call);
    bool runs = !status;
    if (runs) status = run(call);
    cluster_unlock(link, processes);

    if (!status) take_results(call);
    bool left_to_mpi = status && runs && processes.count > 1 && cluster_keeps_memory(link);
    if (!left_to_mpi) end(call);
    return status;
}

wf_status sharded_call(const wf_executable *executable, wf_array *const *in, wf_array **out,
                       step_timing *timings) {
    call_room room;
    mesh_call call = {.executable = executable,
                      .room = &room,
                      .wholes_in = in,
                      .wholes_out = out,
                      .timings = timings};
    return make_call(&call, prepare_wholes, take_wholes);
}

wf_status sharded_call_shards(const wf_executable *executable, wf_array *const *const *in,
                              wf_array **const *out) {
    call_room room;
    mesh_call call = {.executable = executable, .room = &room, .shards_in = in, .shards_out = out};
    return make_call(&call, prepare_shards, take_shards);
}

wf_status sharded_refuse_call(const wf_mesh *mesh) {
    if (!mesh) return wf_last_status();
    return cluster_agree(mesh->context->cluster, mesh->processes, wf_last_status(), mesh->identity,
                         "call");
}
