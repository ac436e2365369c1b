/* Moves an array's elements from one set of blocks to another. */
#include "runtime/sharded/transfer.h"

#include "runtime/cluster/cluster.h"
#include "support/integer.h"
#include "weft/cluster.h"

#include <string.h>

array_block block_whole(const wf_context *context, ir_type type, wf_device *device,
                        const void *data) {
    array_block whole = {.process = cluster_process(context)};
    for (int d = 0; d < type.rank; d++) whole.bounds.sizes[d] = type.dims[d];
    block_set_dense(&whole, device, data);
    return whole;
}

array_block block_at(const layout *laid_out, ir_type type, int position) {
    wf_device *device = laid_out->mesh->devices[position];
    array_block part = {.process = device->process, .device = device};
    ir_local_type(laid_out->sharding, type, part.dims);
    ir_shard_bounds(laid_out->sharding, type, position, part.bounds.starts, part.bounds.sizes);
    return part;
}

void block_set_dense(array_block *part, wf_device *device, const void *data) {
    memcpy(part->dims, part->bounds.sizes, sizeof part->dims);
    part->device = device;
    part->data = (void *)data;
}

bool box_intersect(int rank, const box *a, const box *b, box *common) {
    for (int d = 0; d < rank; d++) {
        int64_t end = min_i64(a->starts[d] + a->sizes[d], b->starts[d] + b->sizes[d]);
        common->starts[d] = max_i64(a->starts[d], b->starts[d]);
        common->sizes[d] = end - common->starts[d];
        if (common->sizes[d] <= 0) return false;
    }
    return true;
}

static char *address_of(ir_type type, const array_block *part, const int64_t *index) {
    int64_t offset = 0;
    for (int d = 0; d < type.rank; d++)
        offset = offset * part->dims[d] + index[d] - part->bounds.starts[d];
    return (char *)part->data + offset * dtype_size(type.dtype);
}

/* So that the transfer log does not get a line for every row. */
static wf_device *unless_on_host(wf_device *device) {
    return device && device->backend->on_host ? NULL : device;
}

wf_status block_copy(ir_type type, const array_block *to, const array_block *from) {
    box common = {0};
    if (!box_intersect(type.rank, &to->bounds, &from->bounds, &common)) return WF_OK;
    int outer = type.rank; /* the dimensions from here on are one run in both buffers */
    int64_t run = dtype_size(type.dtype);
    while (outer) {
        int64_t size = common.sizes[--outer];
        run *= size;
        if (size != to->dims[outer] || size != from->dims[outer]) break;
    }
    int64_t index[WF_MAX_RANK];
    memcpy(index, common.starts, sizeof index);
    for (;;) {
        wf_status status =
            device_copy(unless_on_host(to->device), address_of(type, to, index),
                        unless_on_host(from->device), address_of(type, from, index), (size_t)run);
        int d = outer - 1;
        for (; d >= 0 && ++index[d] == common.starts[d] + common.sizes[d]; d--)
            index[d] = common.starts[d];
        if (status || d < 0) return status;
    }
}

/* One source's part in one target. Between processes it travels as a dense block on the host. */
typedef struct {
    const array_block *from, *to;
    array_block *message;
} move;

typedef LIST(const array_block *) copy_list;

typedef struct {
    transfer job;
    void (*describe)(transfer *job, void *data);
    void *data;
    LIST(move) moves;  /* those with an end in this process */
    bool crosses;      /* some move, here or not, is between processes */
    ir_ints processes; /* that hold a source or a target; empty if this one does not */
} move_list;

/* Targets that have no near copy spread their reading over all the copies. */
static const array_block *nearest(const copy_list *copies, const array_block *target, int spread) {
    const array_block *best = copies->at[spread % copies->count];
    EACH (i, *copies) {
        const array_block *copy = copies->at[i];
        if (copy->process != target->process) continue;
        if (copy->device == target->device) return copy;
        if (best->process != target->process) best = copy;
    }
    return best;
}

static void add_move(move_list *all, const copy_list *copies, int target) {
    transfer *job = &all->job;
    const array_block *to = &job->to.at[target];
    box common = {0};
    if (to->process == CLUSTER_GONE) return;
    if (!box_intersect(job->type.rank, &copies->at[0]->bounds, &to->bounds, &common)) return;
    move step = {nearest(copies, to, target), to, NULL};
    if (step.from->process == CLUSTER_GONE)
        error_raise(WF_ERROR_CLUSTER, "a part of %s was lost with %s", ir_type_name(job->type).text,
                    step.from->device->name);
    int self = cluster_process(job->context);
    all->crosses |= step.from->process != to->process;
    if (step.from->process != self && to->process != self) return;
    if (step.from->process != to->process) {
        step.message = NEW(job->memory, array_block);
        step.message->bounds = common;
        block_set_dense(step.message, NULL, NULL);
    }
    PUSH(job->memory, all->moves, step);
}

static void mark_holders(block_list blocks, bool *holds) {
    EACH (i, blocks)
        if (blocks.at[i].process != CLUSTER_GONE) holds[blocks.at[i].process] = true;
}

static ir_ints processes_of(const transfer *job) {
    int size = wf_cluster_size(job->context);
    bool *holds = NEW_ARRAY(job->memory, bool, size);
    mark_holders(job->from, holds);
    mark_holders(job->to, holds);
    LIST(int64_t) processes = {0};
    for (int process = 0; process < size && holds[cluster_process(job->context)]; process++)
        if (holds[process]) PUSH(job->memory, processes, process);
    return (ir_ints){processes.count, processes.at};
}

/* One whose process has gone is listed only if there is no other. */
static void add_copy(arena *memory, copy_list *copies, const array_block *copy) {
    if (copies->count && copy->process == CLUSTER_GONE) return;
    if (copies->count && copies->at[0]->process == CLUSTER_GONE) copies->count = 0;
    PUSH(memory, *copies, copy);
}

static void find_moves(void *data) {
    move_list *all = data;
    transfer *job = &all->job;
    all->describe(job, all->data);
    table by_bounds = {.memory = job->memory};
    LIST(copy_list *) distinct = {0};
    EACH (i, job->from) {
        void **slot = table_slot(&by_bounds, &job->from.at[i].bounds, sizeof(box));
        copy_list *copies = *slot;
        if (!copies) {
            copies = *slot = NEW(job->memory, copy_list);
            PUSH(job->memory, distinct, copies);
        }
        add_copy(job->memory, copies, &job->from.at[i]);
    }
    EACH (target, job->to)
        EACH (i, distinct) add_move(all, distinct.at[i], target);
    if (all->crosses) all->processes = processes_of(job);
}

static int64_t message_bytes(const transfer *job, const array_block *message) {
    return ir_bytes((ir_type){job->type.dtype, job->type.rank, message->dims});
}

/* All that can fail before the first message is sent. */
static void copy_and_pack(void *data) {
    move_list *all = data;
    transfer *job = &all->job;
    EACH (i, all->moves) {
        move step = all->moves.at[i];
        if (step.message)
            step.message->data = NEW_ARRAY(job->memory, char, message_bytes(job, step.message));
        if (step.from->process == cluster_process(job->context) &&
            block_copy(job->type, step.message ? step.message : step.to, step.from))
            error_raise_last();
    }
}

static wf_status exchange_messages(move_list *all) {
    transfer *job = &all->job;
    message_batch batch = {.link = job->context->cluster};
    int self = cluster_process(job->context);
    EACH (i, all->moves) {
        move step = all->moves.at[i];
        if (!step.message) continue;
        int64_t bytes = message_bytes(job, step.message);
        if (step.to->process == self)
            cluster_receive(&batch, step.from->process, TAG_PROCESS, step.message->data, bytes);
        else
            cluster_send(&batch, step.to->process, TAG_PROCESS, step.message->data, bytes);
    }
    wf_status status = cluster_wait(&batch, "moving an array between processes");
    cluster_release_batch(&batch);
    if (status && cluster_keeps_memory(batch.link)) job->memory = NULL;
    for (int i = 0; !status && i < all->moves.count; i++) {
        move step = all->moves.at[i];
        if (step.message && step.to->process == self)
            status = block_copy(job->type, step.to, step.message);
    }
    return status;
}

wf_status transfer_run(wf_context *context, ir_type type,
                       void (*describe)(transfer *job, void *data), void *data) {
    move_list all = {.job = {.context = context, .memory = arena_create(), .type = type},
                     .describe = describe,
                     .data = data};
    wf_status status = all.job.memory ? error_try(find_moves, &all) : WF_ERROR_MEMORY;
    if (!status) status = all.job.failure ? all.job.failure : error_try(copy_and_pack, &all);
    if (all.processes.count) {
        char what[sizeof(ir_type_text) + 8] = "move ";
        strcat(what, ir_type_name(type).text);
        hash128 subject = hash_pair(all.job.subject, hash_bytes(what, strlen(what)));
        cluster_lock(context->cluster, all.processes);
        status = cluster_agree(context->cluster, all.processes, status, subject, what);
        if (!status) status = exchange_messages(&all);
        cluster_unlock(context->cluster, all.processes);
    }
    arena_release(all.job.memory);
    return status;
}
