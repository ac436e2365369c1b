/* Meshes and shardings as the IR holds them, with Shardy's meaning. A partition is one of the
 * devices that run a program, numbered from 0; a position is a row-major place in a mesh. Whatever
 * here takes an arena raises on failure. */
#ifndef WEFT_IR_SHARDING_H
#define WEFT_IR_SHARDING_H

#include "ir/type.h"
#include "support/text.h"

enum { IR_MAX_DEVICES = 65536, IR_MAX_AXES = 16 };

typedef struct {
    const char *name;
    int axis_count;
    const char *const *axis_names;
    const int64_t *axis_sizes;
    int64_t size;
    const int64_t *device_ids; /* the partition at each position; NULL is 0, 1, 2... */
    const int64_t *positions;  /* the inverse of device_ids, and NULL with it */
} ir_mesh;

/* Part of a mesh axis: "a":(pre_size)size. A whole axis has a pre_size of 1 and its own size. */
typedef struct {
    int axis;
    int64_t pre_size, size;
} ir_axis;

typedef struct {
    int count;
    const ir_axis *at; /* major first */
} ir_axes;

typedef struct {
    ir_axes axes;
    bool open; /* propagation may add axes */
    int priority;
} ir_dim_sharding;

typedef enum { UNREDUCED_SUM, UNREDUCED_MAX, UNREDUCED_MIN, UNREDUCED_KINDS } ir_reduction;

extern const char *const ir_reduction_names[UNREDUCED_KINDS];

typedef struct {
    const ir_mesh *mesh;
    int rank;
    const ir_dim_sharding *dims;
    ir_axes replicated; /* propagation may not use these */
    ir_axes unreduced;  /* along these, devices hold terms, whose `reduction` is the value */
    ir_reduction reduction;
} ir_sharding;

/* What a sharding op or a collective knows of the mesh. */
typedef struct {
    const ir_mesh *mesh;
    ir_axes axes; /* the manual axes, or those along which a collective's group lies */
    /* Groups that no axes describe: rows of `group_size` partitions. Empty otherwise. With these,
     * `mesh` may be NULL. An all-reduce's may differ in size: the shorter rows end with -1. */
    ir_ints groups;
    int64_t group_size;
    const ir_sharding *const *operand_shardings, *const *result_shardings;
    /* A constraint with either of these is a propagation barrier, and its sharding says nothing. */
    bool stops_forward, stops_backward;
    const char *reason; /* why the partitioner made this collective, or NULL; never in a key */
} ir_spmd;

/* The one way to make a mesh. It copies and checks everything; `device_ids` may be NULL. */
const ir_mesh *ir_mesh_create(arena *memory, const char *name, const char *const *axis_names,
                              ir_ints axis_sizes, const int64_t *device_ids);

/* "data=2,model=4". The mesh is named "mesh", and has its devices in order. */
const ir_mesh *ir_mesh_parse(arena *memory, const char *source);
const char *ir_mesh_text(arena *memory, const ir_mesh *mesh);

int ir_mesh_find(const ir_mesh *mesh, const char *axis_name); /* or -1 */
bool ir_mesh_equal(const ir_mesh *a, const ir_mesh *b);       /* whatever the meshes' own names */

static inline int64_t ir_mesh_partition(const ir_mesh *mesh, int64_t position) {
    return mesh->device_ids ? mesh->device_ids[position] : position;
}

static inline int64_t ir_mesh_position(const ir_mesh *mesh, int64_t partition) {
    return mesh->positions ? mesh->positions[partition] : partition;
}

static inline ir_axis ir_whole_axis(const ir_mesh *mesh, int axis) {
    return (ir_axis){axis, 1, mesh->axis_sizes[axis]};
}

/* How far apart the positions of neighbours along the axis are. */
int64_t ir_axis_stride(const ir_mesh *mesh, ir_axis axis);
bool ir_axis_overlaps(ir_axis a, ir_axis b);

/* "data+model", or "_" for none. Part of an axis is written "model:(2)2". */
ir_axes ir_axes_parse(arena *memory, const ir_mesh *mesh, const char *source);
const char *ir_axes_text(arena *memory, const ir_mesh *mesh, ir_axes axes);

int64_t ir_axes_size(ir_axes axes);
bool ir_axes_equal(ir_axes a, ir_axes b);

/* A partition's row-major index along the axes. */
int64_t ir_axes_index(const ir_mesh *mesh, ir_axes axes, int64_t partition);

/* "data,_,model+expert,?". Dimensions past the end of the text are whole, so "" is replicated. A
 * rank of -1 means as many dimensions as the text has. */
const ir_sharding *ir_sharding_parse(arena *memory, const ir_mesh *mesh, const char *source,
                                     int rank);
const char *ir_sharding_text(arena *memory, const ir_sharding *sharding);

const ir_sharding *ir_sharding_replicated(arena *memory, const ir_mesh *mesh, int rank);

/* Raises unless it has that rank, and its axes lie in its mesh and do not overlap. */
void ir_sharding_check(const ir_sharding *sharding, int rank);

/* NULL equals only NULL. */
bool ir_sharding_equal(const ir_sharding *a, const ir_sharding *b);

/* Whether every partition holds the same block under both, whatever the meshes and axes are called.
 * NULL counts as replicated. */
bool ir_sharding_same_blocks(const ir_sharding *a, const ir_sharding *b);

/* These append bytes that are the same just when the things are equal, for hashes and cache keys.
 * Each accepts NULL. */
void ir_mesh_key(text *key, const ir_mesh *mesh);
void ir_sharding_key(text *key, const ir_sharding *sharding);
void ir_spmd_key(text *key, const ir_spmd *spmd, int operand_count, int result_count);

/* Every partition holds a block of one shape: a dimension of n cut k ways has ceil(n / k) elements
 * in each, and block i starts at i times that. What lies past the array's end is padding, whose
 * contents mean nothing. `dims` receives the shape, and the result points to it. NULL is whole. */
ir_type ir_local_type(const ir_sharding *sharding, ir_type global, int64_t *dims);

/* Where a partition's block starts, and how much of it is not padding, in each dimension. The
 * offset of an empty block is the dimension's size. */
void ir_shard_bounds(const ir_sharding *sharding, ir_type global, int64_t partition,
                     int64_t *offsets, int64_t *sizes);

/* The size of a collective's largest group, and how many partitions all its groups hold. */
int64_t ir_group_size(const ir_spmd *spmd);
int64_t ir_group_span(const ir_spmd *spmd);

/* Of the group that holds `partition`: the member at an index, or -1 past its end; and that
 * partition's own index, which is -1 if explicit groups leave it out. */
int64_t ir_group_member(const ir_spmd *spmd, int64_t partition, int64_t index);
int64_t ir_group_index(const ir_spmd *spmd, int64_t partition);

/* All the groups, as rows of ir_group_size partitions. */
ir_ints ir_groups(arena *memory, const ir_spmd *spmd);

/* The spmd for those rows: axes of `mesh` if some describe them, else a copy of the rows. `mesh`
 * may be NULL. Raises unless the rows hold each partition from 0 up once, besides any -1. */
ir_spmd *ir_spmd_from_groups(arena *memory, const ir_mesh *mesh, ir_ints groups,
                             int64_t group_size);

#endif
