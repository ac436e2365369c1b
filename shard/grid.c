/* Finding the grids of a program, and translating between their digits and mesh axes. */
#include "shard/split.h"

#include "support/integer.h"

#include <string.h>

typedef struct {
    int count;
    int64_t at[IR_MAX_AXES + 2 * MAX_DIGITS + 1];
} border_list;

static void add_part_borders(border_list *borders, const ir_mesh *mesh, ir_axes axes) {
    EACH (i, axes) {
        if (axes.at[i].size == 1) continue;
        int64_t stride = ir_axis_stride(mesh, axes.at[i]);
        borders->at[borders->count++] = stride;
        borders->at[borders->count++] = stride * axes.at[i].size;
    }
}

static border_list borders_of(const ir_sharding *sharding) {
    const ir_mesh *mesh = sharding->mesh;
    border_list borders = {1, {mesh->size}};
    for (int i = 0; i < mesh->axis_count; i++)
        borders.at[borders.count++] = ir_axis_stride(mesh, ir_whole_axis(mesh, i));
    for (int d = 0; d < sharding->rank; d++)
        add_part_borders(&borders, mesh, sharding->dims[d].axes);
    add_part_borders(&borders, mesh, sharding->replicated);
    add_part_borders(&borders, mesh, sharding->unreduced);
    return borders;
}

static bool same_order(const ir_mesh *a, const ir_mesh *b) {
    if (a->size != b->size || !a->device_ids != !b->device_ids) return false;
    return a->device_ids == b->device_ids ||
           !memcmp(a->device_ids, b->device_ids, (size_t)a->size * sizeof(int64_t));
}

static bool has_border(const device_grid *grid, int64_t border) {
    return ir_ints_find((ir_ints){grid->borders.count, grid->borders.at}, border) >= 0;
}

static bool can_take(const device_grid *grid, const border_list *borders) {
    EACH (i, *borders) {
        if (has_border(grid, borders->at[i])) continue;
        EACH (j, grid->borders)
            if (borders->at[i] % grid->borders.at[j] && grid->borders.at[j] % borders->at[i])
                return false;
    }
    return true;
}

/* Borders are only ever added, so the first grid that can take a sharding stays the same. */
static device_grid *first_fit(const grid_set *set, const ir_mesh *mesh,
                              const border_list *borders) {
    EACH (i, set->grids) {
        device_grid *grid = set->grids.at[i];
        if (same_order(grid->meshes.at[0], mesh) && can_take(grid, borders)) return grid;
    }
    return NULL;
}

void grids_add(grid_set *set, const ir_sharding *sharding) {
    const ir_mesh *mesh = sharding->mesh;
    if (!set->mesh || set->mesh->size == 1) set->mesh = mesh;
    if (mesh->size == 1) return;
    if (mesh->size != set->mesh->size)
        error_raise(WF_ERROR_SHARDING, "the meshes %s and %s of one program differ in size",
                    ir_mesh_text(set->memory, set->mesh), ir_mesh_text(set->memory, mesh));
    border_list borders = borders_of(sharding);
    device_grid *grid = first_fit(set, mesh, &borders);
    if (!grid) {
        grid = NEW(set->memory, device_grid);
        PUSH(set->memory, set->grids, grid);
    }
    EACH (i, borders)
        if (!has_border(grid, borders.at[i])) PUSH(set->memory, grid->borders, borders.at[i]);
    EACH (i, grid->meshes)
        if (ir_mesh_equal(grid->meshes.at[i], mesh)) return;
    PUSH(set->memory, grid->meshes, mesh);
}

static void find_digits(device_grid *grid) {
    for (int64_t stride = grid->meshes.at[0]->size; stride > 1;) {
        int64_t next = 1, prime = 2;
        EACH (i, grid->borders)
            if (grid->borders.at[i] < stride) next = max_i64(next, grid->borders.at[i]);
        while (stride / next % prime) prime++;
        stride /= prime;
        grid->sizes[grid->count] = prime;
        grid->strides[grid->count++] = stride;
    }
}

void grids_finish(grid_set *set) {
    EACH (i, set->grids) find_digits(set->grids.at[i]);
}

const device_grid *grids_find(const grid_set *set, const ir_sharding *sharding) {
    if (set->grids.count == 1 && sharding->mesh->size > 1) return set->grids.at[0];
    border_list borders = borders_of(sharding);
    return first_fit(set, sharding->mesh, &borders);
}

digit_list digits_of_axes(const device_grid *grid, const ir_mesh *mesh, ir_axes axes) {
    digit_list digits = {0};
    for (int i = 0; grid && i < axes.count; i++) {
        int64_t stride = ir_axis_stride(mesh, axes.at[i]);
        EACH (digit, *grid)
            if (grid->strides[digit] >= stride && grid->strides[digit] < stride * axes.at[i].size)
                digits.at[digits.count++] = (uint8_t)digit;
    }
    return digits;
}

ir_axes digits_to_axes(arena *memory, const device_grid *grid, const ir_mesh *mesh,
                       digit_list digits) {
    ir_axis axes[MAX_DIGITS];
    int count = 0;
    EACH (i, digits) {
        int64_t size = grid->sizes[digits.at[i]];
        int64_t before = mesh->size / (grid->strides[digits.at[i]] * size);
        int axis = 0;
        while (before >= mesh->axis_sizes[axis]) before /= mesh->axis_sizes[axis++];
        if (i && digits.at[i] == digits.at[i - 1] + 1 && axes[count - 1].axis == axis)
            axes[count - 1].size *= size;
        else
            axes[count++] = (ir_axis){axis, before, size};
    }
    return (ir_axes){count, COPY_ARRAY(memory, ir_axis, axes, count)};
}

/* A part of an axis reads worse than two whole ones. */
static int naming_cost(arena *memory, const split *cuts, const ir_mesh *mesh) {
    int cost = 0;
    EACH (i, *cuts) {
        if (i && cuts->at[i].dim == cuts->at[i - 1].dim) continue;
        ir_axes axes =
            digits_to_axes(memory, cuts->grid, mesh, split_digits(cuts, cuts->at[i].dim));
        EACH (j, axes) cost += axes.at[j].size == mesh->axis_sizes[axes.at[j].axis] ? 1 : 3;
    }
    return cost;
}

const ir_mesh *split_mesh(arena *memory, const split *cuts) {
    const ir_mesh *best = cuts->grid->meshes.at[0];
    for (int i = 1; i < cuts->grid->meshes.count; i++) {
        const ir_mesh *mesh = cuts->grid->meshes.at[i];
        if (naming_cost(memory, cuts, mesh) < naming_cost(memory, cuts, best)) best = mesh;
    }
    return best;
}

split split_of_sharding(const device_grid *grid, const ir_sharding *sharding) {
    split cuts = {.grid = grid};
    for (int d = 0; d < sharding->rank; d++) {
        digit_list digits = digits_of_axes(grid, sharding->mesh, sharding->dims[d].axes);
        EACH (i, digits) split_append(&cuts, d, digits.at[i]);
    }
    return cuts;
}

const ir_sharding *split_to_sharding(arena *memory, const split *cuts, const ir_mesh *mesh,
                                     int rank) {
    ir_dim_sharding *dims = NEW_ARRAY(memory, ir_dim_sharding, rank);
    for (int d = 0; d < rank; d++)
        dims[d].axes = digits_to_axes(memory, cuts->grid, mesh, split_digits(cuts, d));
    ir_sharding sharding = {mesh, rank, dims, {0}};
    return COPY_ARRAY(memory, ir_sharding, &sharding, 1);
}
