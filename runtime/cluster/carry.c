/* Moving an array that only some of a job's processes hold. The others know nothing of it, not even
 * its type or its mesh, so the holders say which blocks they have. */
#include "runtime/cluster/cluster.h"

#include "runtime/sharded/array.h"
#include "support/integer.h"
#include "weft/cluster.h"

#include <string.h>

/* What one process says of its array. */
typedef struct {
    int64_t block_count; /* 0 if it has none */
    hash128 layout;      /* zero for an array that is not sharded */
    wf_dtype dtype;
    int rank;
    int64_t dims[WF_MAX_RANK];
    int64_t is_offloaded;
} holding;

typedef struct {
    cluster *link;
    const wf_array *array; /* NULL if this process has none to offer */
    wf_mesh *mesh;
    const char *spec;
    const holding *holdings; /* by rank */
    const box *boxes;        /* `width` for each rank */
    int64_t width;
    const holding *chosen; /* its layout is the one that is read */
    const layout *laid_out;
    wf_array *result;
} carrying;

static ir_type type_of(const holding *held) {
    return (ir_type){held->dtype, held->rank, held->dims};
}

static array_block own_block(const wf_array *array, int slot) {
    if (array->shards) return sharded_block(array, slot);
    return block_whole(array_context(array), array->type, array->device, array->buffer.data);
}

static holding describe_holding(const wf_array *array) {
    if (!array) return (holding){0};
    holding held = {.block_count = 1, .dtype = array->type.dtype, .rank = array->type.rank};
    held.is_offloaded = array->is_offloaded;
    memcpy(held.dims, array->dims, (size_t)held.rank * sizeof *held.dims);
    if (array->shards) {
        held.block_count = array->shards->laid_out->mesh->local.count;
        held.layout = array->shards->laid_out->identity;
    }
    return held;
}

static void share(const carrying *job, const void *own, int64_t bytes, void *all) {
    if (cluster_share(job->link, job->link->everyone, own, bytes, all, "carrying an array"))
        error_raise_last();
}

static void share_holdings(arena *memory, carrying *job) {
    int size = job->link->job.size;
    holding own = describe_holding(job->array), *holdings = NEW_ARRAY(memory, holding, size);
    share(job, &own, sizeof own, holdings);
    for (int i = 0; i < size; i++) job->width = max_i64(job->width, holdings[i].block_count);
    if (!job->width) error_raise(WF_ERROR_CLUSTER, "no process that is left holds the array");
    box *own_boxes = NEW_ARRAY(memory, box, job->width);
    box *boxes = NEW_ARRAY(memory, box, job->width * size);
    for (int slot = 0; slot < own.block_count; slot++)
        own_boxes[slot] = own_block(job->array, slot).bounds;
    share(job, own_boxes, job->width * (int64_t)sizeof(box), boxes);
    job->holdings = holdings;
    job->boxes = boxes;
}

/* How many of that process's blocks are of the chosen layout. */
static int64_t blocks_to_read(const carrying *job, int process) {
    const holding *held = &job->holdings[process];
    return hash_equal(held->layout, job->chosen->layout) ? held->block_count : 0;
}

/* The blocks of one layout are equal or disjoint. */
static int64_t bytes_held(arena *memory, const carrying *job) {
    table seen = {.memory = memory};
    int64_t bytes = 0;
    EACH (process, job->link->everyone)
        for (int slot = 0; slot < blocks_to_read(job, process); slot++) {
            const box *bounds = &job->boxes[process * job->width + slot];
            void **entry = table_slot(&seen, bounds, sizeof *bounds);
            if (!*entry)
                bytes += ir_bytes((ir_type){job->chosen->dtype, job->chosen->rank, bounds->sizes});
            *entry = (void *)bounds;
        }
    return bytes;
}

static void check_types(const carrying *job) {
    int first = -1;
    EACH (process, job->link->everyone) {
        if (!job->holdings[process].block_count) continue;
        if (first < 0) first = process;
        ir_type expected = type_of(&job->holdings[first]), type = type_of(&job->holdings[process]);
        if (!ir_type_equal(expected, type))
            error_raise(WF_ERROR_CLUSTER, "rank %d carries %s, and rank %d %s", first,
                        ir_type_name(expected).text, process, ir_type_name(type).text);
    }
}

/* Layouts differ if a failure cut an earlier move short. */
static void choose_layout(arena *memory, carrying *job) {
    table tried = {.memory = memory};
    EACH (process, job->link->everyone) {
        const holding *held = &job->holdings[process];
        if (!held->block_count || table_find(&tried, &held->layout, sizeof held->layout)) continue;
        *table_slot(&tried, &held->layout, sizeof held->layout) = job;
        job->chosen = held;
        if (bytes_held(memory, job) == ir_bytes(type_of(held))) return;
    }
    error_raise(WF_ERROR_CLUSTER, "a part of %s was lost: no process that is left has a copy of it",
                ir_type_name(type_of(job->chosen)).text);
}

static void describe_move(transfer *move, void *data) {
    carrying *job = data;
    EACH (process, job->link->everyone)
        for (int slot = 0; slot < blocks_to_read(job, process); slot++) {
            array_block source = {job->boxes[process * job->width + slot], .process = process};
            if (process == job->link->job.process) source = own_block(job->array, slot);
            PUSH(move->memory, move->from, source);
        }
    job->result = sharded_create(job->laid_out, move->type, job->chosen->is_offloaded);
    if (!job->result) move->failure = wf_last_status();
    sharded_add_blocks(move, &move->to, job->laid_out, job->result, false);
}

static void carry(arena *memory, void *data) {
    carrying *job = data;
    share_holdings(memory, job);
    check_types(job);
    choose_layout(memory, job);
    ir_type type = type_of(job->chosen);
    job->laid_out = layout_parse(job->mesh, job->spec, type.rank);
    if (!job->laid_out || transfer_run(job->mesh->context, type, describe_move, job))
        error_raise_last();
}

wf_array *wf_cluster_carry(const wf_array *array, wf_mesh *mesh, const char *spec) {
    if (!mesh || !spec) return FAIL_NULL(NULL_ERROR(mesh ? "spec" : "mesh"));
    cluster *link = mesh->context->cluster;
    if (!link) return array ? wf_array_shard(array, mesh, spec) : FAIL_NULL(NULL_ERROR("array"));
    wf_status status = array ? sharded_check_context(array, mesh) : WF_OK;
    bool offers = array && array->state == ARRAY_READY && !link->lacks_state;
    carrying job = {link, offers ? array : NULL, mesh, spec};
    hash128 subject = hash_pair(mesh->identity, hash_bytes(spec, strlen(spec)));
    cluster_lock(link, link->everyone);
    status = cluster_agree(link, link->everyone, status, subject, "carry an array");
    if (!status) status = with_arena(carry, &job);
    cluster_unlock(link, link->everyone);
    if (!status) return job.result;
    wf_array_release(job.result);
    return NULL;
}
