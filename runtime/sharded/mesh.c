/* Meshes and layouts: choosing and checking devices, and keeping one copy of each. */
#include "runtime/sharded/mesh.h"

#include "runtime/cluster/cluster.h"
#include "support/integer.h"
#include "weft/cluster.h"

#include <string.h>

typedef struct {
    wf_context *context;
    arena *temporary;
    const char *source; /* the axes or the spec, where `shape` or `sharding` is not given */
    const ir_mesh *shape;
    int count; /* of the devices */
    int rank;  /* of the spec */
    wf_device *const *devices;
    wf_mesh *mesh;
    const ir_sharding *sharding;
    const layout *laid_out;
} request;

/* Runs `body` with the context's arena and table to itself. */
static bool intern(void (*body)(void *), request *asked) {
    if (!(asked->temporary = arena_create())) return false;
    pthread_mutex_lock(&asked->context->mutex);
    asked->context->meshes.memory = asked->context->memory;
    wf_status status = error_try(body, asked);
    pthread_mutex_unlock(&asked->context->mutex);
    arena_release(asked->temporary);
    return !status;
}

static bool same_kind(const wf_device *a, const wf_device *b) {
    return !strncmp(a->name, b->name, strcspn(a->name, ":") + 1);
}

int64_t mesh_default_limit(wf_context *context) {
    int64_t count = 0;
    for (int i = 0; i < wf_cluster_device_count(context); i++)
        count += same_kind(wf_cluster_device_at(context, 0), wf_cluster_device_at(context, i));
    return count;
}

/* Up to `size` devices like the job's first, and at most `quota` from a process. */
static int64_t take_devices(wf_context *context, int64_t size, int64_t quota, wf_device **taken) {
    const wf_device *first = wf_cluster_device_at(context, 0);
    int64_t count = 0, from_process = 0;
    for (int i = 0; i < wf_cluster_device_count(context) && count < size; i++) {
        wf_device *device = wf_cluster_device_at(context, i);
        if (count && device->process != taken[count - 1]->process) from_process = 0;
        if (same_kind(first, device) && from_process++ < quota) taken[count++] = device;
    }
    return count;
}

static wf_device **default_devices(arena *memory, wf_context *context, const ir_mesh *shape) {
    wf_device **devices = NEW_ARRAY(memory, wf_device *, shape->size);
    int64_t even_share = ceil_divide(shape->size, wf_cluster_size(context));
    if (take_devices(context, shape->size, even_share, devices) == shape->size) return devices;
    int64_t count = take_devices(context, shape->size, shape->size, devices);
    if (count == shape->size) return devices;
    const char *name = devices[0]->name;
    int kind_length = (int)strcspn(name, ":");
    error_raise(WF_ERROR_SHARDING,
                "the mesh \"%s\" needs %lld devices, and there %s %lld of kind %.*s%s",
                ir_mesh_text(memory, shape), (long long)shape->size, count == 1 ? "is" : "are",
                (long long)count, kind_length, name,
                strncmp(name, "cuda", 4) ? "; the cpu_devices setting makes more" : "");
}

static void check_devices(const request *asked, const ir_mesh *shape) {
    if (asked->count != shape->size)
        error_raise(WF_ERROR_SHARDING, "the mesh \"%s\" needs %lld devices, and was given %d",
                    ir_mesh_text(asked->temporary, shape), (long long)shape->size, asked->count);
    table seen = {.memory = asked->temporary};
    for (int i = 0; i < asked->count; i++) {
        wf_device *device = asked->devices[i];
        if (!device) {
            error_null("wf_mesh_get", "device");
            error_raise_last();
        }
        if (device->context != asked->context)
            error_raise(WF_ERROR_DEVICE, "%s belongs to another context", device->name);
        if (device->serves && device_check(device, asked->context)) error_raise_last();
        if (!same_kind(device, asked->devices[0]))
            error_raise(WF_ERROR_DEVICE, "a mesh has devices of one kind, not %s and %s",
                        asked->devices[0]->name, device->name);
        void **slot = table_slot(&seen, &device, sizeof(wf_device *));
        if (*slot) error_raise(WF_ERROR_SHARDING, "the mesh has %s twice", device->name);
        *slot = device;
    }
}

static void check_process(const wf_mesh *mesh, int process, int device_count) {
    if (device_count > CLUSTER_MAX_LOCAL_DEVICES)
        error_raise(WF_ERROR_LIMIT, "a mesh that spans processes has at most %d devices in each",
                    CLUSTER_MAX_LOCAL_DEVICES);
    const cluster *link = mesh->context->cluster;
    if (process == link->job.process && device_count > 1 && !link->job.any_thread)
        error_raise(WF_ERROR_CLUSTER, "several devices in a process need MPI to have been started "
                                      "with MPI_THREAD_SERIALIZED or more");
}

static void find_processes(arena *memory, wf_mesh *mesh) {
    int process_count = wf_cluster_size(mesh->context);
    int *counts = NEW_ARRAY(memory, int, process_count);
    int *slots = NEW_ARRAY(memory, int, mesh->shape->size);
    LIST(int64_t) local = {0}, processes = {0};
    for (int i = 0; i < mesh->shape->size; i++) {
        slots[i] = counts[mesh->devices[i]->process]++;
        if (mesh->devices[i]->backend) PUSH(memory, local, i);
    }
    for (int process = 0; process < process_count && local.count; process++) {
        if (!counts[process]) continue;
        if (counts[process] < mesh->shape->size) check_process(mesh, process, counts[process]);
        PUSH(memory, processes, process);
    }
    mesh->slots = slots;
    mesh->local = (ir_ints){local.count, local.at};
    mesh->processes = (ir_ints){processes.count, processes.at};
}

/* Not its rank, since a mesh outlives a regrouping. */
static uint64_t identity_of_process(const wf_device *device) {
    if (device->process == CLUSTER_GONE)
        error_raise(WF_ERROR_CLUSTER, "the process of %s has left the job", device->name);
    const cluster *link = device->context->cluster;
    return link ? link->identities[device->process] : 0;
}

static void find_mesh(void *data) {
    request *asked = data;
    arena *memory = asked->context->memory;
    const ir_mesh *shape =
        asked->shape ? asked->shape : ir_mesh_parse(asked->temporary, asked->source);
    if (asked->devices || asked->count)
        check_devices(asked, shape);
    else
        asked->devices = default_devices(asked->temporary, asked->context, shape);

    wf_device **devices = NEW_ARRAY(asked->temporary, wf_device *, shape->size);
    text key = {.memory = asked->temporary};
    text_format(&key, "mesh %s", ir_mesh_text(asked->temporary, shape));
    for (int64_t i = 0; i < shape->size; i++) {
        const wf_device *device = devices[i] = asked->devices[ir_mesh_partition(shape, i)];
        text_format(&key, " %.*s@%llx", (int)strcspn(device->name, "@"), device->name,
                    (unsigned long long)identity_of_process(device));
    }
    asked->mesh = table_find(&asked->context->meshes, key.data, key.size);
    if (asked->mesh) return;

    wf_mesh *mesh = NEW(memory, wf_mesh);
    mesh->context = asked->context;
    mesh->shape = ir_mesh_create(memory, "mesh", shape->axis_names,
                                 (ir_ints){shape->axis_count, shape->axis_sizes}, NULL);
    mesh->axes = ir_mesh_text(memory, shape);
    mesh->devices = COPY_ARRAY(memory, wf_device *, devices, shape->size);
    mesh->identity = hash_bytes(key.data, key.size);
    find_processes(memory, mesh);
    if (asked->context->cluster) PUSH(memory, asked->context->cluster->meshes, mesh);
    asked->mesh = *table_slot(&asked->context->meshes, key.data, key.size) = mesh;
}

wf_mesh *mesh_get(wf_context *context, const ir_mesh *shape, wf_device *const *devices) {
    request asked = {.context = context, .shape = shape, .devices = devices};
    if (devices) asked.count = (int)shape->size;
    return intern(find_mesh, &asked) ? asked.mesh : NULL;
}

static const ir_sharding *closed_copy(arena *memory, const wf_mesh *mesh, const ir_sharding *from) {
    ir_dim_sharding *dims = NEW_ARRAY(memory, ir_dim_sharding, from->rank);
    for (int d = 0; d < from->rank; d++) {
        ir_axes axes = from->dims[d].axes;
        dims[d].axes = (ir_axes){axes.count, COPY_ARRAY(memory, ir_axis, axes.at, axes.count)};
    }
    ir_sharding *copy = NEW(memory, ir_sharding);
    *copy = (ir_sharding){.mesh = mesh->shape, .rank = from->rank, .dims = dims};
    copy->unreduced.count = from->unreduced.count;
    copy->unreduced.at = COPY_ARRAY(memory, ir_axis, from->unreduced.at, from->unreduced.count);
    return copy;
}

static void find_layout(void *data) {
    request *asked = data;
    wf_mesh *mesh = asked->mesh;
    arena *memory = asked->context->memory;
    const ir_sharding *sharding = asked->sharding;
    if (!sharding) {
        sharding = ir_sharding_parse(asked->temporary, mesh->shape, asked->source, asked->rank);
        for (int d = 0; d < sharding->rank; d++)
            if (sharding->dims[d].open)
                error_raise(WF_ERROR_SHARDING, "an array's spec has no \"?\": \"%s\"",
                            asked->source);
    }
    text key = {.memory = asked->temporary};
    text_append(&key, &mesh->identity, sizeof mesh->identity);
    ir_sharding_key(&key, closed_copy(asked->temporary, mesh, sharding));
    asked->laid_out = table_find(&asked->context->meshes, key.data, key.size);
    if (asked->laid_out) return;

    layout *made = NEW(memory, layout);
    made->mesh = mesh;
    made->sharding = closed_copy(memory, mesh, sharding);
    made->spec = ir_sharding_text(memory, made->sharding);
    made->unreduced = ir_axes_text(memory, mesh->shape, made->sharding->unreduced);
    made->identity = hash_bytes(key.data, key.size);
    asked->laid_out = *table_slot(&asked->context->meshes, key.data, key.size) = made;
}

const layout *layout_get(wf_mesh *mesh, const ir_sharding *sharding) {
    request asked = {.context = mesh->context, .mesh = mesh, .sharding = sharding};
    return intern(find_layout, &asked) ? asked.laid_out : NULL;
}

const layout *layout_parse(wf_mesh *mesh, const char *spec, int rank) {
    request asked = {.context = mesh->context, .mesh = mesh, .source = spec, .rank = rank};
    return intern(find_layout, &asked) ? asked.laid_out : NULL;
}

bool layout_same_blocks(const layout *a, const layout *b) {
    if (a == b) return true;
    size_t size = (size_t)a->mesh->shape->size;
    return a->mesh->shape->size == b->mesh->shape->size &&
           !memcmp(a->mesh->devices, b->mesh->devices, size * sizeof(wf_device *)) &&
           ir_sharding_same_blocks(a->sharding, b->sharding);
}

int mesh_find(const wf_mesh *mesh, const wf_device *device) {
    for (int i = 0; i < mesh->shape->size; i++)
        if (mesh->devices[i] == device) return i;
    return -1;
}

wf_status mesh_check_position(const wf_mesh *mesh, int position) {
    if (position >= 0 && position < mesh->shape->size) return WF_OK;
    return error_set(WF_ERROR_ARGUMENT, "the mesh \"%s\" has no position %d", mesh->axes, position);
}

wf_mesh *wf_mesh_get(wf_context *context, const char *axes, int count, wf_device *const *devices) {
    if (!context) return FAIL_NULL(NULL_ERROR("context"));
    if (!axes) return FAIL_NULL(NULL_ERROR("text of the axes"));
    if (count && !devices) return FAIL_NULL(NULL_ERROR("list of devices"));
    request asked = {.context = context, .source = axes, .count = count, .devices = devices};
    return intern(find_mesh, &asked) ? asked.mesh : NULL;
}

const char *wf_mesh_axes(const wf_mesh *mesh) {
    if (!mesh) return FAIL_NULL(NULL_ERROR("mesh"));
    return mesh->axes;
}

int wf_mesh_size(const wf_mesh *mesh) {
    if (!mesh) return FAIL_NEGATIVE(NULL_ERROR("mesh"));
    return (int)mesh->shape->size;
}

wf_device *wf_mesh_device(const wf_mesh *mesh, int position) {
    if (!mesh) return FAIL_NULL(NULL_ERROR("mesh"));
    if (mesh_check_position(mesh, position)) return NULL;
    return mesh->devices[position];
}

wf_status wf_mesh_block(const wf_mesh *mesh, const char *spec, int rank, const int64_t *dims,
                        int position, int64_t *starts, int64_t *sizes) {
    if (!mesh || !spec) return NULL_ERROR(mesh ? "spec" : "mesh");
    if (rank > 0 && !(dims && starts && sizes)) return NULL_ERROR("list");
    ir_type type = {WF_U8, rank, dims};
    if (ir_type_check(type) || mesh_check_position(mesh, position)) return wf_last_status();
    const layout *laid_out = layout_parse((wf_mesh *)mesh, spec, rank);
    if (!laid_out) return wf_last_status();
    ir_shard_bounds(laid_out->sharding, type, position, starts, sizes);
    return WF_OK;
}
