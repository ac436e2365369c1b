/* Processes compare hashes of the blocks that several of them hold. */
#include "runtime/cluster/replicas.h"

#include "runtime/cluster/cluster.h"
#include "support/integer.h"

/* A process's word on a part of the array. One with no contents says nothing. */
typedef struct {
    hash128 part, contents;
} claim;

typedef struct {
    wf_context *context;
    ir_ints processes;
    replicas array;
    arena *memory;
    int width; /* claims for each process: the whole, and then its slots */
    claim *own, *all;
} comparison;

replicas replicas_of(wf_array *const *array, const char *name) {
    const array_shards *shards = (*array)->shards;
    if (!shards) return (replicas){name, (*array)->type, NULL, array};
    return (replicas){name, (*array)->type, shards->laid_out, shards->at, shards->cut_from};
}

typedef struct {
    ir_type type;
    array_block from;
    hash128 *hash;
} hashing;

/* Through a dense copy, since a shard's padding may hold anything. */
static void hash_block(arena *memory, void *data) {
    const hashing *job = data;
    array_block dense = {.bounds = job->from.bounds};
    int64_t bytes = ir_bytes((ir_type){job->type.dtype, job->type.rank, dense.bounds.sizes});
    block_set_dense(&dense, NULL, NEW_ARRAY(memory, char, bytes));
    if (block_copy(job->type, &dense, &job->from)) error_raise_last();
    *job->hash = hash_bytes(dense.data, (size_t)bytes);
}

wf_status replicas_hash(const wf_array *array, hash128 *hash) {
    array_block whole =
        block_whole(array_context(array), array->type, array->device, array->buffer.data);
    return with_arena(hash_block, &(hashing){array->type, whole, hash});
}

static void make_claims(void *data) {
    comparison *job = data;
    const replicas *array = &job->array;
    const wf_mesh *mesh = array->laid_out ? array->laid_out->mesh : NULL;
    job->width = 1;
    for (int i = 0; mesh && i < mesh->shape->size; i++)
        job->width = (int)max_i64(job->width, mesh->slots[i] + 2);
    job->own = NEW_ARRAY(job->memory, claim, job->width);
    job->all = NEW_ARRAY(job->memory, claim, (int64_t)job->width * job->processes.count);
    job->own->contents = array->cut_from;
    if (!mesh && replicas_hash(*array->blocks, &job->own->contents)) error_raise_last();
    if (!mesh || array->laid_out->sharding->unreduced.count) return; /* terms differ by right */
    EACH (slot, mesh->local) {
        claim *own = &job->own[slot + 1];
        array_block block = block_at(array->laid_out, array->type, (int)mesh->local.at[slot]);
        block.data = array->blocks[slot]->buffer.data;
        own->part = hash_bytes(&block.bounds, sizeof block.bounds);
        if (with_arena(hash_block, &(hashing){array->type, block, &own->contents}))
            error_raise_last();
    }
}

static void judge_claims(void *data) {
    const comparison *job = data;
    table first_claims = {.memory = job->memory};
    for (int64_t i = 0; i < (int64_t)job->width * job->processes.count; i++) {
        claim *own = &job->all[i];
        if (hash_equal(own->contents, (hash128){0})) continue;
        void **slot = table_slot(&first_claims, &own->part, sizeof own->part);
        if (!*slot) *slot = own;
        const claim *first = *slot;
        if (hash_equal(first->contents, own->contents)) continue;
        error_raise(WF_ERROR_CLUSTER,
                    "%s, %s, should be the same everywhere, but rank %d and rank %d hold "
                    "different values (check_replicas)",
                    job->array.name, ir_type_name(job->array.type).text,
                    (int)job->processes.at[(first - job->all) / job->width],
                    (int)job->processes.at[i / job->width]);
    }
}

wf_status replicas_check(wf_context *context, ir_ints processes, replicas array) {
    if (!context->settings.check_replicas || processes.count < 2) return WF_OK;
    const char *what = "compare replicas";
    comparison job = {context, processes, array, arena_create()};
    wf_status status = job.memory ? error_try(make_claims, &job) : WF_ERROR_MEMORY;
    status = cluster_agree(context->cluster, processes, status, (hash128){0}, what);
    if (!status)
        status = cluster_share(context->cluster, processes, job.own,
                               job.width * (int64_t)sizeof(claim), job.all, what);
    if (!status) status = error_try(judge_claims, &job);
    arena_release(job.memory);
    return status;
}
