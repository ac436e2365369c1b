/* Putting a sharded array together from one array a device, and taking it apart: with copies, or
 * with views. A view serves only where the block has no padding. */
#include "runtime/sharded/array.h"

typedef enum { BY_COPY, BY_VIEW } sharing;

static ir_type unpadded_type(const wf_array *array, const array_block *block) {
    return (ir_type){array->type.dtype, array->type.rank, block->bounds.sizes};
}

static ir_type padded_type(const wf_array *array, const array_block *block) {
    return (ir_type){array->type.dtype, array->type.rank, block->dims};
}

static wf_status check_shard(const wf_array *array, int position, ir_type expected,
                             const wf_array *given) {
    const layout *laid_out = array->shards->laid_out;
    if (sharded_check_context(given, laid_out->mesh) || array_check_ready(given, "a shard"))
        return wf_last_status();
    if (given->shards) return error_set(WF_ERROR_SHARDING, "shard %d is itself sharded", position);
    if (ir_type_equal(given->type, expected)) return WF_OK;
    return error_set(WF_ERROR_TYPE, "shard %d is %s, but that block of %s under \"%s\" is %s",
                     position, ir_type_name(given->type).text, ir_type_name(array->type).text,
                     laid_out->spec, ir_type_name(expected).text);
}

static wf_status add_shard(wf_array *array, int slot, wf_array *given, sharing how) {
    const layout *laid_out = array->shards->laid_out;
    int position = (int)laid_out->mesh->local.at[slot];
    array_block to = block_at(laid_out, array->type, position);
    if (check_shard(array, position, unpadded_type(array, &to), given)) return wf_last_status();
    if (slot == 0) array->is_offloaded = given->is_offloaded && to.device->host_memory;
    wf_device *holder = device_memory_for(to.device, array->is_offloaded);
    bool fits = given->home == holder && ir_type_equal(given->type, padded_type(array, &to));
    bool views = how == BY_VIEW && fits;
    wf_array *shard = views ? array_view(given) : array_create(holder, padded_type(array, &to));
    if (!shard) return wf_last_status();
    array->shards->at[slot] = shard;
    if (views) return WF_OK;
    to.data = shard->buffer.data;
    array_block from = to;
    block_set_dense(&from, given->device, given->buffer.data);
    return block_copy(array->type, &to, &from);
}

static wf_array *join(wf_mesh *mesh, const char *spec, ir_type type, wf_array *const *shards,
                      sharing how, const char *function) {
    if (!mesh) return FAIL_NULL(error_null(function, "mesh"));
    if (!spec) return FAIL_NULL(error_null(function, "spec"));
    if (!shards || (type.rank > 0 && !type.dims)) return FAIL_NULL(error_null(function, "list"));
    if (ir_type_check(type)) return NULL;
    const layout *laid_out = layout_parse(mesh, spec, type.rank);
    wf_array *array = laid_out ? sharded_placeholder(laid_out, type) : NULL;
    if (!array) return NULL;
    EACH (slot, mesh->local) {
        wf_array *given = shards[mesh->local.at[slot]];
        if (!given) error_null(function, "shard of this process");
        if (given && !add_shard(array, slot, given, how)) continue;
        wf_array_release(array);
        return NULL;
    }
    array->state = ARRAY_READY;
    return array;
}

wf_array *wf_array_from_shards(wf_mesh *mesh, const char *spec, wf_dtype dtype, int rank,
                               const int64_t *dims, wf_array *const *shards) {
    return join(mesh, spec, (ir_type){dtype, rank, dims}, shards, BY_COPY, __func__);
}

wf_array *wf_array_wrap_shards(wf_mesh *mesh, const char *spec, wf_dtype dtype, int rank,
                               const int64_t *dims, wf_array *const *shards) {
    return join(mesh, spec, (ir_type){dtype, rank, dims}, shards, BY_VIEW, __func__);
}

static wf_array *copy_block(const wf_array *array, const array_block *from) {
    wf_array *copy = array_create(device_memory_for(from->device, array->is_offloaded),
                                  unpadded_type(array, from));
    if (!copy) return NULL;
    array_block to = *from;
    block_set_dense(&to, copy->device, copy->buffer.data);
    if (!block_copy(array->type, &to, from)) return copy;
    wf_array_release(copy);
    return NULL;
}

static wf_array *take_shard(const wf_array *array, int position, sharing how) {
    if (!array->shards) return FAIL_NULL(error_set(WF_ERROR_SHARDING, "the array is not sharded"));
    const wf_mesh *mesh = array->shards->laid_out->mesh;
    if (array_check_ready(array, "the array") || mesh_check_position(mesh, position)) return NULL;
    if (!mesh->devices[position]->backend)
        return FAIL_NULL(error_set(WF_ERROR_CLUSTER, "shard %d is on %s, in another process",
                                   position, mesh->devices[position]->name));
    wf_array *shard = array->shards->at[mesh->slots[position]];
    array_block block = sharded_block(array, mesh->slots[position]);
    bool views = how == BY_VIEW && ir_type_equal(shard->type, unpadded_type(array, &block));
    wf_array *taken = views ? array_view(shard) : copy_block(array, &block);
    if (taken) taken->committed = true;
    return taken;
}

wf_array *wf_array_get_shard(const wf_array *array, int position) {
    return array ? take_shard(array, position, BY_COPY) : FAIL_NULL(NULL_ERROR("array"));
}

wf_array *wf_array_view_shard(const wf_array *array, int position) {
    return array ? take_shard(array, position, BY_VIEW) : FAIL_NULL(NULL_ERROR("array"));
}
