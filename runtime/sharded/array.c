/* Sharded arrays: making, moving and reading them. */
#include "runtime/sharded/array.h"

#include "runtime/cluster/replicas.h"
#include "shard/shard.h"

#include <stdlib.h>

static int local_count(const array_shards *shards) {
    return shards->laid_out->mesh->local.count;
}

wf_array *sharded_placeholder(const layout *laid_out, ir_type type) {
    size_t count = (size_t)laid_out->mesh->local.count;
    wf_array *array = array_placeholder(laid_out->mesh->context, type);
    if (!array) return NULL;
    array->shards = allocate_zeroed(sizeof(array_shards) + count * sizeof(wf_array *));
    if (!array->shards) {
        wf_array_release(array);
        return NULL;
    }
    array->shards->laid_out = laid_out;
    array->committed = true;
    return array;
}

wf_array *sharded_signature(arena *memory, const layout *laid_out, ir_type type) {
    wf_array *array = array_signature(memory, laid_out->mesh->context, type);
    array->shards = NEW(memory, array_shards);
    array->shards->laid_out = laid_out;
    return array;
}

wf_array *sharded_create(const layout *laid_out, ir_type type, bool is_offloaded) {
    wf_array *array = sharded_placeholder(laid_out, type);
    if (!array) return NULL;
    const wf_mesh *mesh = laid_out->mesh;
    int64_t dims[WF_MAX_RANK];
    ir_type local = ir_local_type(laid_out->sharding, type, dims);
    EACH (i, mesh->local) {
        wf_device *holder = device_memory_for(mesh->devices[mesh->local.at[i]], is_offloaded);
        array->is_offloaded = holder->serves;
        array->shards->at[i] = array_create(holder, local);
        if (array->shards->at[i]) continue;
        wf_array_release(array);
        return NULL;
    }
    array->state = ARRAY_READY;
    return array;
}

void sharded_release(array_shards *shards) {
    for (int i = 0; i < local_count(shards); i++) wf_array_release(shards->at[i]);
    free(shards);
}

wf_status sharded_wait(const wf_array *array) {
    wf_status status = WF_OK;
    for (int i = 0; i < local_count(array->shards) && !status; i++)
        status = wf_array_wait(array->shards->at[i]);
    return status;
}

array_block sharded_block(const wf_array *array, int slot) {
    const layout *laid_out = array->shards->laid_out;
    array_block part = block_at(laid_out, array->type, (int)laid_out->mesh->local.at[slot]);
    part.data = array->shards->at[slot]->buffer.data;
    return part;
}

void sharded_add_blocks(transfer *job, block_list *list, const layout *laid_out,
                        const wf_array *array, bool only_local) {
    const wf_mesh *mesh = laid_out->mesh;
    for (int i = 0; i < mesh->shape->size; i++) {
        bool local = mesh->devices[i]->backend;
        if (local && array)
            PUSH(job->memory, *list, sharded_block(array, mesh->slots[i]));
        else if (local || !only_local)
            PUSH(job->memory, *list, block_at(laid_out, job->type, i));
    }
    job->subject = hash_pair(job->subject, laid_out->identity);
}

typedef struct {
    const wf_array *source;
    const layout *laid_out;
    wf_array *result;
} copying;

/* Every process has all of an array that is not sharded, so each fills its own blocks. */
static void describe_copy(transfer *job, void *data) {
    copying *copy = data;
    const wf_array *source = copy->source;
    if (source->shards)
        sharded_add_blocks(job, &job->from, source->shards->laid_out, source, false);
    else
        PUSH(job->memory, job->from,
             block_whole(job->context, job->type, source->device, source->buffer.data));
    if (!(copy->result = sharded_create(copy->laid_out, job->type, source->is_offloaded)))
        job->failure = wf_last_status();
    sharded_add_blocks(job, &job->to, copy->laid_out, copy->result, !source->shards);
}

wf_array *sharded_copy(const wf_array *array, const layout *laid_out) {
    wf_context *context = laid_out->mesh->context;
    if (context_logs(context, LOG_TRANSFER))
        context_log(context, LOG_TRANSFER, "%s from %s to \"%s\" on the mesh \"%s\"",
                    ir_type_name(array->type).text,
                    array->shards ? array->shards->laid_out->mesh->axes : array->device->name,
                    laid_out->spec, laid_out->mesh->axes);
    copying copy = {array, laid_out, NULL};
    wf_status status = transfer_run(context, array->type, describe_copy, &copy);
    if (!status && array->shards) copy.result->shards->cut_from = array->shards->cut_from;
    if (!status && !array->shards && context->settings.check_replicas)
        status = replicas_hash(array, &copy.result->shards->cut_from);
    if (!status) return copy.result;
    wf_array_release(copy.result);
    return NULL;
}

typedef struct {
    const wf_array *source;
    array_block whole;
} gathering;

static void describe_gather(transfer *job, void *data) {
    gathering *gather = data;
    const layout *laid_out = gather->source->shards->laid_out;
    if (!laid_out->mesh->local.count)
        error_raise(WF_ERROR_CLUSTER, "this process has no device in the array's mesh \"%s\"",
                    laid_out->mesh->axes);
    sharded_add_blocks(job, &job->from, laid_out, gather->source, false);
    EACH (i, laid_out->mesh->processes) {
        array_block target = gather->whole;
        target.process = (int)laid_out->mesh->processes.at[i];
        PUSH(job->memory, job->to, target);
    }
}

wf_status sharded_gather(const wf_array *array, wf_device *device, void *data) {
    wf_context *context = array_context(array);
    gathering gather = {array, block_whole(context, array->type, device, data)};
    return transfer_run(context, array->type, describe_gather, &gather);
}

wf_status sharded_check_context(const wf_array *array, const wf_mesh *mesh) {
    if (array_context(array) == mesh->context) return WF_OK;
    return error_set(WF_ERROR_DEVICE, "the array and the mesh belong to different contexts");
}

wf_array *wf_array_shard(const wf_array *array, wf_mesh *mesh, const char *spec) {
    if (!array) return FAIL_NULL(NULL_ERROR("array"));
    if (!mesh) return FAIL_NULL(NULL_ERROR("mesh"));
    if (!spec) return FAIL_NULL(NULL_ERROR("spec"));
    if (sharded_check_context(array, mesh)) return NULL;
    const layout *laid_out = layout_parse(mesh, spec, array->type.rank);
    if (!laid_out) return NULL;
    if (array->state == ARRAY_PLACEHOLDER) return sharded_placeholder(laid_out, array->type);
    return array_check_ready(array, "the array to shard") ? NULL : sharded_copy(array, laid_out);
}

wf_mesh *wf_array_mesh(const wf_array *array) {
    if (!array) NULL_ERROR("array");
    return array && array->shards ? array->shards->laid_out->mesh : NULL;
}

const char *wf_array_spec(const wf_array *array) {
    if (!array) NULL_ERROR("array");
    return array && array->shards ? array->shards->laid_out->spec : NULL;
}

const char *wf_array_unreduced(const wf_array *array) {
    if (!array) NULL_ERROR("array");
    return array && array->shards ? array->shards->laid_out->unreduced : NULL;
}

typedef struct {
    arena *memory;
    const wf_array *array;
    const char *picture;
} drawing;

static void draw(void *data) {
    drawing *job = data;
    const layout *laid_out = job->array->shards->laid_out;
    const char **names = NEW_ARRAY(job->memory, const char *, laid_out->mesh->shape->size);
    for (int i = 0; i < laid_out->mesh->shape->size; i++)
        names[i] = laid_out->mesh->devices[i]->name;
    job->picture = shard_picture(job->memory, laid_out->sharding, job->array->type, names);
}

char *wf_array_picture(const wf_array *array) {
    if (!array) return FAIL_NULL(NULL_ERROR("array"));
    if (!array->shards) return FAIL_NULL(error_set(WF_ERROR_SHARDING, "the array is not sharded"));
    drawing job = {arena_create(), array, NULL};
    char *picture = job.memory && !error_try(draw, &job) ? string_for_user(job.picture) : NULL;
    arena_release(job.memory);
    return picture;
}
