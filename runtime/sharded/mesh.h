/* The inside of meshes, and how arrays lie on them. A context keeps one of each that is asked for,
 * so equal ones have one address. Those that make one give NULL with the error set on failure. */
#ifndef WEFT_RUNTIME_SHARDED_MESH_H
#define WEFT_RUNTIME_SHARDED_MESH_H

#include "runtime/objects/context.h"
#include "support/hash.h"
#include "weft/mesh.h"

struct wf_mesh {
    wf_context *context;
    const ir_mesh *shape; /* its partitions are its positions */
    const char *axes;
    wf_device **devices;
    const int *slots;  /* each device's place among those of its process */
    ir_ints local;     /* the positions of this process's devices */
    ir_ints processes; /* those that have a device here, in order; empty if this one has none */
    hash128 identity;  /* the same in every process */
};

typedef struct {
    wf_mesh *mesh;
    const ir_sharding *sharding; /* closed, and on the mesh's shape */
    const char *spec, *unreduced;
    hash128 identity; /* the same in every process */
} layout;

/* `devices` has one for each of the shape's partitions, or is NULL for the default ones. */
wf_mesh *mesh_get(wf_context *context, const ir_mesh *shape, wf_device *const *devices);

/* The size of the largest mesh of default devices. */
int64_t mesh_default_limit(wf_context *context);

/* The sharding's axes are taken to be those of `mesh`. */
const layout *layout_get(wf_mesh *mesh, const ir_sharding *sharding);
const layout *layout_parse(wf_mesh *mesh, const char *spec, int rank);

/* Whether an array that lies as `a` also lies as `b`. */
bool layout_same_blocks(const layout *a, const layout *b);

/* The device's position, or -1. */
int mesh_find(const wf_mesh *mesh, const wf_device *device);

wf_status mesh_check_position(const wf_mesh *mesh, int position);

static inline hash128 hash_pair(hash128 a, hash128 b) {
    return hash_bytes((hash128[]){a, b}, 2 * sizeof(hash128));
}

#endif
