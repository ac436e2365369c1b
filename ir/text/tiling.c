/* Reads GSPMD's shardings, and finds meshes for them. */
#include "ir/text/tiling.h"

#include "ir/text/spelling.h"
#include "ir/text/text.h"

#include <stdlib.h>

enum { MOST_SUBGROUPS = 3, MOST_TILE_DIMS = WF_MAX_RANK + MOST_SUBGROUPS, DEEPEST_TUPLE = 32 };

static const char *const kind_names[TILING_TILED] = {"replicated", "manual", "unreduced", "maximal",
                                                     "unknown"};

static tiling_kind read_kind(scanner *in, tiling_kind limit) {
    for (tiling_kind kind = 0; kind < limit; kind++)
        if (scan_accept(in, kind_names[kind])) return kind;
    scan_fail_expecting(in, "a sharding such as replicated or manual");
}

static ir_ints read_numbers(scanner *in) {
    LIST(int64_t) numbers = {0};
    do PUSH(in->scratch, numbers, scan_integer(in));
    while (scan_accept(in, ","));
    return (ir_ints){numbers.count, numbers.at};
}

/* [2,4], and how many devices that is. */
static ir_ints read_sizes(scanner *in, int64_t *devices) {
    scan_expect(in, "[");
    ir_ints sizes = read_numbers(in);
    scan_expect(in, "]");
    if (sizes.count > MOST_TILE_DIMS)
        error_raise(WF_ERROR_LIMIT, "a sharding has at most %d dimensions", MOST_TILE_DIMS);
    *devices = 1;
    EACH (d, sizes) {
        if (sizes.at[d] < 1) error_raise(WF_ERROR_SHARDING, "a sharding's sizes must be positive");
        if (sizes.at[d] > IR_MAX_DEVICES / *devices)
            error_raise(WF_ERROR_LIMIT, "a program runs on at most %d devices", IR_MAX_DEVICES);
        *devices *= sizes.at[d];
    }
    return sizes;
}

static const int64_t *inverse_of(scanner *in, ir_ints order, int64_t count, const char *what) {
    int64_t *places = NEW_ARRAY(in->scratch, int64_t, count);
    bool *seen = NEW_ARRAY(in->scratch, bool, count), is_right = order.count == count;
    for (int i = 0; is_right && i < order.count; i++) {
        is_right = order.at[i] >= 0 && order.at[i] < count && !seen[order.at[i]];
        if (!is_right) break;
        seen[order.at[i]] = true;
        places[order.at[i]] = i;
    }
    if (!is_right)
        error_raise(WF_ERROR_SHARDING, "a sharding's %s must hold each of 0 to %lld once", what,
                    (long long)count - 1);
    return places;
}

/* [4,2]T(1,0): 0, 1, 2... in that shape, transposed. */
static ir_ints read_iota(scanner *in) {
    int64_t devices, strides[MOST_TILE_DIMS];
    ir_ints sizes = read_sizes(in, &devices), permutation = IR_NO_INTS;
    if (scan_accept(in, "T(")) {
        permutation = read_numbers(in);
        scan_expect(in, ")");
        inverse_of(in, permutation, sizes.count, "transposition");
    }
    int64_t stride = devices;
    EACH (d, sizes) strides[d] = stride /= sizes.at[d];
    int64_t *order = NEW_ARRAY(in->scratch, int64_t, devices);
    for (int64_t place = 0; place < devices; place++) {
        int64_t rest = place;
        for (int d = sizes.count - 1; d >= 0; d--) {
            int64_t source = permutation.count ? permutation.at[d] : d;
            order[place] += rest % sizes.at[source] * strides[source];
            rest /= sizes.at[source];
        }
    }
    return (ir_ints){(int)devices, order};
}

static void read_tiled(scanner *in, tiling *tiled) {
    scan_expect(in, "=");
    tiled->kind = TILING_TILED;
    tiled->sizes = read_sizes(in, &tiled->devices);
    ir_ints order = scan_accept(in, "<=") ? read_iota(in) : read_numbers(in);
    tiled->order = order.at;
    tiled->places = inverse_of(in, order, tiled->devices, "devices");
    LIST(int64_t) kinds = {0};
    if (scan_accept(in, "last_tile_dim_replicate")) {
        PUSH(in->scratch, kinds, TILING_REPLICATED);
    } else if (scan_accept(in, "last_tile_dims={")) {
        for (int i = 0; scan_more(in, i, "}"); i++)
            PUSH(in->scratch, kinds, read_kind(in, TILING_MAXIMAL));
    }
    tiled->subgroups = (ir_ints){kinds.count, kinds.at};
    if (kinds.count > tiled->sizes.count)
        error_raise(WF_ERROR_SHARDING, "the sharding has more subgroups than dimensions");
}

static void read_into(scanner *in, tiling_list *list, int depth) {
    scan_expect(in, "{");
    if (scan_peek(in) == '{' || scan_peek(in) == '}') {
        if (depth == DEEPEST_TUPLE) error_raise(WF_ERROR_LIMIT, "a sharding is nested too deeply");
        for (int i = 0; scan_more(in, i, "}"); i++) read_into(in, list, depth + 1);
        return;
    }
    tiling *next = NEW(in->scratch, tiling);
    if (scan_accept(in, "devices"))
        read_tiled(in, next);
    else
        next->kind = read_kind(in, TILING_TILED);
    if (next->kind == TILING_MAXIMAL) {
        scan_expect(in, "device=");
        next->device = scan_integer(in);
    }
    /* These are hints, as sdy.sharding_group is. */
    if (scan_accept(in, "shard_as") || scan_accept(in, "shard_like")) scan_integer(in);
    if (scan_accept(in, "metadata=")) scan_skip_brackets(in);
    scan_expect(in, "}");
    PUSH(in->scratch, *list, next);
}

tiling_list read_tilings(scanner *in) {
    static const tiling replicated = {TILING_REPLICATED};
    tiling_list list = {0};
    scan_expect(in, "\"");
    if (scan_peek(in) == '"') { /* how a protocol buffer says so */
        PUSH(in->scratch, list, &replicated);
        return list;
    }
    if (scan_peek(in) != '{')
        error_raise(WF_ERROR_UNSUPPORTED, "mhlo.sharding as a protocol buffer is not supported; "
                                          "write it as text, or use Shardy's shardings");
    read_into(in, &list, 0);
    scan_expect(in, "\"");
    return list;
}

/* Which of a dimension's tiles a device has. Replicas may be in any order, so all of them have 0.
 */
static int64_t tile_of(const tiling *tiled, int dim, int64_t device) {
    int subgroup = dim - (tiled->sizes.count - tiled->subgroups.count);
    if (subgroup >= 0 && tiled->subgroups.at[subgroup] == TILING_REPLICATED) return 0;
    int64_t place = tiled->places[device];
    for (int d = tiled->sizes.count - 1; d > dim; d--) place /= tiled->sizes.at[d];
    return place % tiled->sizes.at[dim];
}

static int64_t tile_of_neighbour(const tiling *tiled, int dim, const ir_mesh *mesh, ir_axis axis) {
    return tile_of(tiled, dim, ir_mesh_partition(mesh, ir_axis_stride(mesh, axis)));
}

/* A step along an axis moves as many tiles as the axes minor to it make. */
static ir_axes guess_axes(scanner *in, const tiling *tiled, int dim, const ir_mesh *mesh) {
    ir_axis axes[IR_MAX_AXES];
    int count = 0;
    for (int index = 0; index < mesh->axis_count; index++) {
        ir_axis axis = ir_whole_axis(mesh, index);
        int64_t step = axis.size > 1 ? tile_of_neighbour(tiled, dim, mesh, axis) : 0;
        if (!step) continue;
        int place = count++;
        for (; place && tile_of_neighbour(tiled, dim, mesh, axes[place - 1]) < step; place--)
            axes[place] = axes[place - 1];
        axes[place] = axis;
    }
    return (ir_axes){count, COPY_ARRAY(in->memory, ir_axis, axes, count)};
}

const ir_axes *tiling_axes(scanner *in, const tiling *tiled, const ir_mesh *mesh) {
    if (mesh->size != tiled->devices) return NULL;
    ir_axes *axes = NEW_ARRAY(in->scratch, ir_axes, tiled->sizes.count);
    EACH (d, tiled->sizes) {
        if (tiled->sizes.at[d] == 1) continue;
        axes[d] = guess_axes(in, tiled, d, mesh);
        for (int64_t device = 0; device < mesh->size; device++)
            if (ir_axes_index(mesh, axes[d], device) != tile_of(tiled, d, device)) return NULL;
    }
    return axes;
}

/* The strides at which a mesh's axes start, and its size. Of any two, one divides the other. */
typedef struct {
    int count;
    int64_t at[IR_MAX_AXES + 1];
} border_set;

static bool add_border(border_set *borders, int64_t border) {
    EACH (i, *borders) {
        if (borders->at[i] == border) return true;
        if (borders->at[i] % border && border % borders->at[i]) return false;
    }
    borders->at[borders->count++] = border;
    return true;
}

static bool steps_evenly(const tiling *tiled, int64_t stride, int64_t steps) {
    EACH (d, tiled->sizes)
        if (tile_of(tiled, d, steps * stride) != steps * tile_of(tiled, d, stride)) return false;
    return true;
}

/* An axis goes on as long as each step along it does the same. */
static bool add_borders_of(border_set *borders, const tiling *tiled) {
    for (int64_t stride = 1; stride < tiled->devices;) {
        int64_t size = 2;
        while (size * stride < tiled->devices && steps_evenly(tiled, stride, size)) size++;
        stride *= size;
        if (tiled->devices % stride || !add_border(borders, stride)) return false;
    }
    return true;
}

static int largest_first(const void *a, const void *b) {
    return (int)(*(const int64_t *)b - *(const int64_t *)a);
}

static const ir_mesh *lettered_mesh(scanner *in, ir_ints sizes, const int64_t *order) {
    static const char *const names[IR_MAX_AXES] = {"a", "b", "c", "d", "e", "f", "g", "h",
                                                   "i", "j", "k", "l", "m", "n", "o", "p"};
    return ir_mesh_create(in->memory, GSPMD_MESH_NAME, names, sizes, order);
}

const ir_mesh *mesh_of_tilings(scanner *in, tiling_list tilings, int64_t devices) {
    border_set borders = {2, {1, devices}};
    EACH (i, tilings) {
        border_set more = borders;
        if (tilings.at[i]->devices == devices && add_borders_of(&more, tilings.at[i]))
            borders = more;
    }
    qsort(borders.at, (size_t)borders.count, sizeof borders.at[0], largest_first);
    for (int i = 0; i + 1 < borders.count; i++) borders.at[i] /= borders.at[i + 1];
    return lettered_mesh(in, (ir_ints){borders.count - 1, borders.at}, NULL);
}

const ir_mesh *mesh_of_tiling(scanner *in, const tiling *tiled) {
    int64_t sizes[IR_MAX_AXES];
    int count = 0;
    EACH (d, tiled->sizes)
        if (tiled->sizes.at[d] > 1) sizes[count++] = tiled->sizes.at[d];
    return lettered_mesh(in, (ir_ints){count, sizes}, tiled->order);
}
