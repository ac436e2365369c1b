/* Shardings: their checks, equality, keys, and the blocks that they give each partition. */
#include "ir/sharding.h"

#include "support/integer.h"

#include <string.h>

const char *const ir_reduction_names[UNREDUCED_KINDS] = {"sum", "max", "min"};

const ir_sharding *ir_sharding_replicated(arena *memory, const ir_mesh *mesh, int rank) {
    ir_sharding whole = {mesh, rank, NEW_ARRAY(memory, ir_dim_sharding, rank), {0}};
    return COPY_ARRAY(memory, ir_sharding, &whole, 1);
}

/* The dimensions' axes, then the replicated ones, and then the unreduced. */
static ir_axes axes_at(const ir_sharding *sharding, int list) {
    if (list < sharding->rank) return sharding->dims[list].axes;
    return list == sharding->rank ? sharding->replicated : sharding->unreduced;
}

static void check_axis(const ir_sharding *sharding, int list, int item) {
    const ir_mesh *mesh = sharding->mesh;
    ir_axis axis = axes_at(sharding, list).at[item];
    ENSURE(axis.axis >= 0 && axis.axis < mesh->axis_count);
    const char *name = mesh->axis_names[axis.axis];
    int64_t whole = mesh->axis_sizes[axis.axis];
    if (axis.pre_size < 1 || axis.size < 1 || whole % axis.size ||
        whole / axis.size % axis.pre_size)
        error_raise(WF_ERROR_SHARDING, "(%lld)%lld is not a part of the axis \"%s\" of size %lld",
                    (long long)axis.pre_size, (long long)axis.size, name, (long long)whole);
    for (int earlier = 0; earlier <= list; earlier++) {
        ir_axes axes = axes_at(sharding, earlier);
        for (int i = 0; i < (earlier < list ? axes.count : item); i++)
            if (ir_axis_overlaps(axes.at[i], axis))
                error_raise(WF_ERROR_SHARDING, "the sharding repeats the axis \"%s\"", name);
    }
}

void ir_sharding_check(const ir_sharding *sharding, int rank) {
    if (sharding->rank != rank)
        error_raise(WF_ERROR_SHARDING, "the sharding has %d dimensions, but the array has rank %d",
                    sharding->rank, rank);
    for (int list = 0; list <= rank + 1; list++)
        EACH (item, axes_at(sharding, list)) check_axis(sharding, list, item);
}

bool ir_sharding_equal(const ir_sharding *a, const ir_sharding *b) {
    if (a == b) return true;
    if (!a || !b || a->rank != b->rank || !ir_mesh_equal(a->mesh, b->mesh)) return false;
    for (int d = 0; d < a->rank; d++)
        if (!ir_axes_equal(a->dims[d].axes, b->dims[d].axes) ||
            a->dims[d].open != b->dims[d].open || a->dims[d].priority != b->dims[d].priority)
            return false;
    return ir_axes_equal(a->replicated, b->replicated) &&
           ir_axes_equal(a->unreduced, b->unreduced) && a->reduction == b->reduction;
}

static bool is_replicated(const ir_sharding *sharding) {
    for (int d = 0; sharding && d < sharding->rank; d++)
        if (ir_axes_size(sharding->dims[d].axes) > 1) return false;
    return true;
}

bool ir_sharding_same_blocks(const ir_sharding *a, const ir_sharding *b) {
    if (is_replicated(a) || is_replicated(b)) return is_replicated(a) && is_replicated(b);
    if (a->rank != b->rank || a->mesh->size != b->mesh->size) return false;
    bool same_mesh = ir_mesh_equal(a->mesh, b->mesh);
    for (int d = 0; d < a->rank; d++) {
        ir_axes first = a->dims[d].axes, second = b->dims[d].axes;
        if (same_mesh && ir_axes_equal(first, second)) continue;
        if (ir_axes_size(first) != ir_axes_size(second)) return false;
        for (int64_t partition = 0; partition < a->mesh->size; partition++)
            if (ir_axes_index(a->mesh, first, partition) !=
                ir_axes_index(b->mesh, second, partition))
                return false;
    }
    return true;
}

static void key_number(text *key, int64_t number) {
    text_append(key, &number, sizeof number);
}

static void key_ints(text *key, ir_ints ints) {
    key_number(key, ints.count);
    EACH (i, ints) key_number(key, ints.at[i]);
}

static void key_axes(text *key, ir_axes axes) {
    key_number(key, axes.count);
    EACH (i, axes) key_ints(key, IR_INTS(axes.at[i].axis, axes.at[i].pre_size, axes.at[i].size));
}

void ir_mesh_key(text *key, const ir_mesh *mesh) {
    key_number(key, mesh != NULL);
    if (!mesh) return;
    key_ints(key, (ir_ints){mesh->axis_count, mesh->axis_sizes});
    for (int i = 0; i < mesh->axis_count; i++)
        text_append(key, mesh->axis_names[i], strlen(mesh->axis_names[i]) + 1);
    key_ints(key, (ir_ints){mesh->device_ids ? (int)mesh->size : 0, mesh->device_ids});
}

void ir_sharding_key(text *key, const ir_sharding *sharding) {
    key_number(key, sharding ? sharding->rank : -1);
    if (!sharding) return;
    ir_mesh_key(key, sharding->mesh);
    for (int d = 0; d < sharding->rank; d++) {
        key_axes(key, sharding->dims[d].axes);
        key_ints(key, IR_INTS(sharding->dims[d].open, sharding->dims[d].priority));
    }
    key_axes(key, sharding->replicated);
    key_axes(key, sharding->unreduced);
    key_number(key, sharding->reduction);
}

void ir_spmd_key(text *key, const ir_spmd *spmd, int operand_count, int result_count) {
    key_number(key, spmd ? spmd->group_size : -1);
    if (!spmd) return;
    ir_mesh_key(key, spmd->mesh);
    key_axes(key, spmd->axes);
    key_ints(key, spmd->groups);
    key_ints(key, IR_INTS(spmd->stops_forward, spmd->stops_backward));
    key_ints(key, IR_INTS(spmd->operand_shardings != NULL, spmd->result_shardings != NULL));
    for (int i = 0; spmd->operand_shardings && i < operand_count; i++)
        ir_sharding_key(key, spmd->operand_shardings[i]);
    for (int i = 0; spmd->result_shardings && i < result_count; i++)
        ir_sharding_key(key, spmd->result_shardings[i]);
}

ir_type ir_local_type(const ir_sharding *sharding, ir_type global, int64_t *dims) {
    for (int d = 0; d < global.rank; d++)
        dims[d] = ceil_divide(global.dims[d], sharding ? ir_axes_size(sharding->dims[d].axes) : 1);
    return (ir_type){global.dtype, global.rank, dims};
}

void ir_shard_bounds(const ir_sharding *sharding, ir_type global, int64_t partition,
                     int64_t *offsets, int64_t *sizes) {
    ir_local_type(sharding, global, sizes);
    for (int d = 0; d < global.rank; d++) {
        int64_t index =
            sharding ? ir_axes_index(sharding->mesh, sharding->dims[d].axes, partition) : 0;
        offsets[d] = min_i64(index * sizes[d], global.dims[d]);
        sizes[d] = min_i64(sizes[d], global.dims[d] - offsets[d]);
    }
}
