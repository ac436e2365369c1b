/* Meshes, their axes, and the groups of partitions that collectives join. */
#include "ir/sharding.h"

#include <string.h>

static const int64_t *invert_ids(arena *memory, const int64_t *ids, int64_t count,
                                 const char *what) {
    int64_t *positions = NEW_ARRAY(memory, int64_t, count);
    for (int64_t i = 0; i < count; i++) positions[i] = -1;
    for (int64_t i = 0; i < count; i++) {
        if (ids[i] < 0 || ids[i] >= count || positions[ids[i]] >= 0)
            error_raise(WF_ERROR_SHARDING,
                        "%s must hold each of 0 to %lld once, but %lld is out of range or repeated",
                        what, (long long)count - 1, (long long)ids[i]);
        positions[ids[i]] = i;
    }
    return positions;
}

const ir_mesh *ir_mesh_create(arena *memory, const char *name, const char *const *axis_names,
                              ir_ints axis_sizes, const int64_t *device_ids) {
    if (axis_sizes.count > IR_MAX_AXES)
        error_raise(WF_ERROR_LIMIT, "a mesh has at most %d axes", IR_MAX_AXES);
    const char **names = NEW_ARRAY(memory, const char *, axis_sizes.count);
    ir_mesh *mesh = NEW(memory, ir_mesh);
    mesh->name = arena_format(memory, "%s", name);
    mesh->axis_names = names;
    mesh->axis_sizes = COPY_ARRAY(memory, int64_t, axis_sizes.at, axis_sizes.count);
    mesh->size = 1;
    EACH (i, axis_sizes) {
        if (ir_mesh_find(mesh, axis_names[i]) >= 0)
            error_raise(WF_ERROR_SHARDING, "the mesh repeats the axis \"%s\"", axis_names[i]);
        if (axis_sizes.at[i] < 1)
            error_raise(WF_ERROR_SHARDING, "the mesh axis \"%s\" has size %lld; the least is 1",
                        axis_names[i], (long long)axis_sizes.at[i]);
        if (axis_sizes.at[i] > IR_MAX_DEVICES / mesh->size)
            error_raise(WF_ERROR_LIMIT, "a mesh has at most %d devices", IR_MAX_DEVICES);
        names[mesh->axis_count++] = arena_format(memory, "%s", axis_names[i]);
        mesh->size *= axis_sizes.at[i];
    }
    int64_t in_order = 0;
    while (device_ids && in_order < mesh->size && device_ids[in_order] == in_order) in_order++;
    if (device_ids && in_order < mesh->size) {
        mesh->positions = invert_ids(memory, device_ids, mesh->size, "a mesh's device ids");
        mesh->device_ids = COPY_ARRAY(memory, int64_t, device_ids, mesh->size);
    }
    return mesh;
}

int ir_mesh_find(const ir_mesh *mesh, const char *axis_name) {
    for (int i = 0; i < mesh->axis_count; i++)
        if (!strcmp(mesh->axis_names[i], axis_name)) return i;
    return -1;
}

bool ir_mesh_equal(const ir_mesh *a, const ir_mesh *b) {
    if (a == b) return true;
    if (!a || !b || a->axis_count != b->axis_count || !a->device_ids != !b->device_ids)
        return false;
    for (int i = 0; i < a->axis_count; i++)
        if (a->axis_sizes[i] != b->axis_sizes[i] || strcmp(a->axis_names[i], b->axis_names[i]))
            return false;
    return !a->device_ids ||
           !memcmp(a->device_ids, b->device_ids, (size_t)a->size * sizeof(int64_t));
}

int64_t ir_axis_stride(const ir_mesh *mesh, ir_axis axis) {
    int64_t stride = 1;
    for (int i = axis.axis; i < mesh->axis_count; i++) stride *= mesh->axis_sizes[i];
    return stride / (axis.pre_size * axis.size);
}

/* Parts are independent only if the later starts at a multiple of where the earlier ends. */
bool ir_axis_overlaps(ir_axis a, ir_axis b) {
    if (a.axis != b.axis) return false;
    if (a.pre_size == b.pre_size) return true;
    return b.pre_size % (a.pre_size * a.size) && a.pre_size % (b.pre_size * b.size);
}

int64_t ir_axes_size(ir_axes axes) {
    int64_t size = 1;
    EACH (i, axes) size *= axes.at[i].size;
    return size;
}

bool ir_axes_equal(ir_axes a, ir_axes b) {
    if (a.count != b.count) return false;
    EACH (i, a)
        if (a.at[i].axis != b.at[i].axis || a.at[i].pre_size != b.at[i].pre_size ||
            a.at[i].size != b.at[i].size)
            return false;
    return true;
}

int64_t ir_axes_index(const ir_mesh *mesh, ir_axes axes, int64_t partition) {
    int64_t index = 0;
    EACH (i, axes) {
        int64_t along = ir_mesh_position(mesh, partition) / ir_axis_stride(mesh, axes.at[i]);
        index = index * axes.at[i].size + along % axes.at[i].size;
    }
    return index;
}

int64_t ir_group_size(const ir_spmd *spmd) {
    return spmd->groups.count ? spmd->group_size : ir_axes_size(spmd->axes);
}

int64_t ir_group_span(const ir_spmd *spmd) {
    if (!spmd->groups.count) return spmd->mesh->size;
    int64_t span = 0;
    EACH (i, spmd->groups) span += spmd->groups.at[i] >= 0;
    return span;
}

int64_t ir_group_index(const ir_spmd *spmd, int64_t partition) {
    if (!spmd->groups.count) return ir_axes_index(spmd->mesh, spmd->axes, partition);
    int place = ir_ints_find(spmd->groups, partition);
    return place < 0 ? -1 : place % spmd->group_size;
}

int64_t ir_group_member(const ir_spmd *spmd, int64_t partition, int64_t index) {
    if (spmd->groups.count) {
        int place = ir_ints_find(spmd->groups, partition);
        return place < 0 ? -1 : spmd->groups.at[place - place % spmd->group_size + index];
    }
    int64_t position = ir_mesh_position(spmd->mesh, partition);
    for (int i = spmd->axes.count - 1; i >= 0; i--) {
        int64_t size = spmd->axes.at[i].size, stride = ir_axis_stride(spmd->mesh, spmd->axes.at[i]);
        position += (index % size - position / stride % size) * stride;
        index /= size;
    }
    return ir_mesh_partition(spmd->mesh, position);
}

ir_ints ir_groups(arena *memory, const ir_spmd *spmd) {
    if (spmd->groups.count) return spmd->groups;
    int64_t *rows = NEW_ARRAY(memory, int64_t, spmd->mesh->size), size = ir_group_size(spmd);
    int count = 0;
    for (int64_t position = 0; position < spmd->mesh->size; position++) {
        int64_t partition = ir_mesh_partition(spmd->mesh, position);
        if (ir_group_index(spmd, partition)) continue;
        for (int64_t i = 0; i < size; i++) rows[count++] = ir_group_member(spmd, partition, i);
    }
    return (ir_ints){count, rows};
}

/* The part of an axis that the members of `row` step along every `step` places, as far as they do.
 * Its size is 1 if there is none. */
static ir_axis axis_of_run(const ir_mesh *mesh, const int64_t *row, int64_t step, int64_t limit) {
    int64_t first = ir_mesh_position(mesh, row[0]);
    int64_t stride = ir_mesh_position(mesh, row[step]) - first;
    for (int axis = 0; axis < mesh->axis_count && stride > 0; axis++) {
        int64_t unit = ir_axis_stride(mesh, ir_whole_axis(mesh, axis));
        int64_t span = unit * mesh->axis_sizes[axis];
        if (stride % unit || span % stride || span == stride) continue;
        int64_t size = 2;
        while (size * stride < span && size * step < limit &&
               ir_mesh_position(mesh, row[size * step]) == first + size * stride)
            size++;
        if (span % (size * stride) == 0) return (ir_axis){axis, span / (size * stride), size};
    }
    return (ir_axis){0, 1, 1};
}

/* Guesses the axes from the first row, minor first, and then checks every row. */
static bool describe_by_axes(arena *memory, ir_spmd *spmd, ir_ints groups, int64_t group_size) {
    enum { MOST = 16 }; /* each part at least doubles the group */
    ir_axis *axes = NEW_ARRAY(memory, ir_axis, MOST);
    int count = 0;
    int64_t step = 1;
    while (step < group_size) {
        ir_axis axis = axis_of_run(spmd->mesh, groups.at, step, group_size);
        if (axis.size == 1 || count == MOST) return false;
        axes[MOST - ++count] = axis;
        step *= axis.size;
    }
    spmd->axes = (ir_axes){count, axes + MOST - count};
    if (step != group_size) return false;
    EACH (i, groups) {
        int64_t index = i % group_size;
        if (ir_group_member(spmd, groups.at[i - index], index) != groups.at[i]) return false;
    }
    return true;
}

/* A copy in which each row's members come before its padding. */
static ir_ints checked_rows(arena *memory, ir_ints groups, int64_t group_size) {
    if (group_size < 1 || !groups.count || groups.count % group_size)
        error_raise(WF_ERROR_SHARDING, "a collective's groups must be of one size, and not empty");
    int64_t *rows = NEW_ARRAY(memory, int64_t, groups.count);
    LIST(int64_t) members = {0};
    for (int64_t row = 0; row < groups.count; row += group_size) {
        int64_t size = 0;
        for (int64_t i = 0; i < group_size; i++) {
            int64_t member = groups.at[row + i];
            if (member == -1) continue;
            rows[row + size++] = member;
            PUSH(memory, members, member);
        }
        if (!size) error_raise(WF_ERROR_SHARDING, "a collective has a group with no device");
        while (size < group_size) rows[row + size++] = -1;
    }
    invert_ids(memory, members.at, members.count, "a collective's groups");
    return (ir_ints){groups.count, rows};
}

ir_spmd *ir_spmd_from_groups(arena *memory, const ir_mesh *mesh, ir_ints groups,
                             int64_t group_size) {
    ir_spmd *listed = NEW(memory, ir_spmd);
    *listed = (ir_spmd){
        .mesh = mesh, .groups = checked_rows(memory, groups, group_size), .group_size = group_size};
    bool fills_mesh = mesh && mesh->size == groups.count && mesh->size == ir_group_span(listed);
    if (!fills_mesh) return listed;
    ir_spmd *along_axes = NEW(memory, ir_spmd);
    along_axes->mesh = mesh;
    return describe_by_axes(memory, along_axes, groups, group_size) ? along_axes : listed;
}
