/* Turns GSPMD's annotations into shardings on meshes. */
#include "ir/text/gspmd.h"

#include "ir/text/sdy.h"
#include "ir/text/spelling.h"
#include "ir/text/tiling.h"

struct gspmd_state {
    table by_text;       /* tiling_list: a program repeats a few annotations many times */
    table axes;          /* by a tiling's address and a mesh's */
    tiling_list tilings; /* the distinct ones that are tiled */
    int64_t devices;
};

static const tiling REPLICATED = {TILING_REPLICATED};

/* NULL if there is no annotation. The cursor is left at it, for errors. */
static const tiling_list *tilings_in(syntax_module *source, const syntax_attributes *attributes) {
    scanner *in = &source->in;
    if (!attributes || !seek_attribute(in, attributes, "mhlo.sharding")) return NULL;
    if (!source->gspmd) {
        source->gspmd = NEW(in->scratch, struct gspmd_state);
        source->gspmd->by_text.memory = source->gspmd->axes.memory = in->scratch;
    }
    const char *position = in->cursor;
    span written = scan_quoted(in);
    in->cursor = position;
    void **known = table_slot(&source->gspmd->by_text, written.at - 1, (size_t)written.size + 1);
    if (*known) return *known;
    tiling_list list = read_tilings(in);
    in->cursor = position;
    EACH (i, list)
        if (list.at[i]->kind == TILING_TILED) PUSH(in->scratch, source->gspmd->tilings, list.at[i]);
    return *known = COPY_ARRAY(in->scratch, tiling_list, &list, 1);
}

void note_gspmd_sharding(syntax_module *source, const syntax_attributes *attributes) {
    tilings_in(source, attributes);
}

void add_gspmd_mesh(syntax_module *source) {
    scanner *in = &source->in;
    struct gspmd_state *state = source->gspmd;
    if (!state) return;
    state->devices = state->tilings.count ? state->tilings.at[0]->devices : 1;
    if (seek_attribute(in, &source->attributes, "mhlo.num_partitions"))
        state->devices = scan_integer(in);
    if (state->devices < 1 || state->devices > IR_MAX_DEVICES)
        error_raise(WF_ERROR_LIMIT, "a program runs on 1 to %d devices", IR_MAX_DEVICES);
    if (state->devices > 1)
        PUSH(in->memory, source->mesh_list, mesh_of_tilings(in, state->tilings, state->devices));
}

/* Whether the mesh describes the tiling. If that is tiled, it gives the axes of each dimension. */
static bool find_axes(syntax_module *source, const tiling *given, const ir_mesh *mesh,
                      const ir_axes **axes) {
    if (given->kind != TILING_TILED) return mesh->size == source->gspmd->devices;
    const void *key[] = {given, mesh};
    void **known = table_slot(&source->gspmd->axes, (const void *)key, sizeof key);
    if (!*known) *known = (void *)tiling_axes(&source->in, given, mesh);
    *axes = *known;
    return *axes;
}

static bool describes_all(syntax_module *source, const ir_mesh *mesh, tiling_list tilings) {
    const ir_axes *axes;
    EACH (i, tilings)
        if (!find_axes(source, tilings.at[i], mesh, &axes)) return false;
    return true;
}

/* One that describes them all: `only`, if that is given; else one that is known, or a new one. */
static const ir_mesh *mesh_for(syntax_module *source, tiling_list tilings, const ir_mesh *only) {
    scanner *in = &source->in;
    EACH (i, tilings)
        if (tilings.at[i]->devices && tilings.at[i]->devices != source->gspmd->devices)
            error_raise(WF_ERROR_SHARDING,
                        "the sharding has %lld devices, but the program has %lld",
                        (long long)tilings.at[i]->devices, (long long)source->gspmd->devices);
    if (only && describes_all(source, only, tilings)) return only;
    for (int i = 0; !only && i < source->mesh_list.count; i++)
        if (describes_all(source, source->mesh_list.at[i], tilings))
            return use_mesh(source, source->mesh_list.at[i]);
    for (int i = 0; !only && i < tilings.count; i++) {
        if (tilings.at[i]->kind != TILING_TILED) continue;
        const ir_mesh *own = mesh_of_tiling(in, tilings.at[i]);
        if (!describes_all(source, own, tilings)) continue;
        PUSH(in->memory, source->mesh_list, own);
        return use_mesh(source, own);
    }
    error_raise(WF_ERROR_SHARDING, "the shardings of a manual computation must fit one mesh");
}

/* A bit for each axis of the mesh along which the tiling is manual, or unreduced. */
static uint32_t axes_of_kind(syntax_module *source, const tiling *given, const ir_mesh *mesh,
                             tiling_kind kind) {
    if (given->kind == kind) return (1U << mesh->axis_count) - 1;
    const ir_axes *axes = NULL;
    uint32_t found = 0;
    find_axes(source, given, mesh, &axes);
    EACH (s, given->subgroups) {
        ir_axes own = axes[given->sizes.count - given->subgroups.count + s];
        for (int i = 0; given->subgroups.at[s] == kind && i < own.count; i++)
            found |= 1U << own.at[i].axis;
    }
    return found;
}

static ir_axes axes_in(arena *memory, const ir_mesh *mesh, uint32_t set) {
    LIST(ir_axis) axes = {0};
    for (int axis = 0; axis < mesh->axis_count; axis++)
        if (set >> axis & 1) PUSH(memory, axes, ir_whole_axis(mesh, axis));
    return (ir_axes){axes.count, axes.at};
}

/* backend_config = "unspecified_dims=[0,2]" */
static void open_dimensions(scanner *in, const syntax_attributes *attributes, ir_dim_sharding *dims,
                            int rank) {
    if (!attributes || !seek_attribute(in, attributes, "backend_config") ||
        !scan_accept(in, "\"unspecified_dims="))
        return;
    ir_ints open = read_integers(in);
    EACH (i, open) {
        if (open.at[i] < 0 || open.at[i] >= rank)
            error_raise(WF_ERROR_SHARDING, "an array of rank %d has no dimension %lld", rank,
                        (long long)open.at[i]);
        dims[open.at[i]].open = true;
    }
}

/* The mesh describes the tiling. What is on one device is taken to be on all. */
static const ir_sharding *sharding_on(syntax_module *source, const tiling *given,
                                      const ir_mesh *mesh, int rank,
                                      const syntax_attributes *attributes) {
    scanner *in = &source->in;
    ir_dim_sharding *dims = NEW_ARRAY(in->memory, ir_dim_sharding, rank);
    if (given->kind == TILING_TILED) {
        int tiled_rank = given->sizes.count - given->subgroups.count;
        if (tiled_rank && tiled_rank != rank)
            error_raise(WF_ERROR_SHARDING,
                        "the sharding has %d dimensions, but the array has rank %d", tiled_rank,
                        rank);
        const ir_axes *axes;
        find_axes(source, given, mesh, &axes);
        for (int d = 0; d < tiled_rank; d++) dims[d].axes = axes[d];
    }
    open_dimensions(in, attributes, dims, rank);
    ir_sharding sharding = {mesh, rank, dims, {0}};
    sharding.unreduced =
        axes_in(in->memory, mesh, axes_of_kind(source, given, mesh, TILING_UNREDUCED));
    return COPY_ARRAY(in->memory, ir_sharding, &sharding, 1);
}

static const ir_sharding *sharding_of(syntax_module *source, const tiling *given, int rank,
                                      const syntax_attributes *attributes, const ir_mesh *manual) {
    bool is_alone = source->gspmd->devices == 1 && given->devices <= 1;
    if (is_alone || given->kind == TILING_UNKNOWN) return NULL;
    const ir_mesh *mesh = mesh_for(source, (tiling_list){&given, 1, 1}, manual);
    if (!manual && axes_of_kind(source, given, mesh, TILING_MANUAL))
        error_raise(WF_ERROR_UNSUPPORTED,
                    "a manual sharding outside a manual computation is not supported; put its ops "
                    "in a function, and call that as shard_map does");
    return given->kind == TILING_MANUAL ? NULL : sharding_on(source, given, mesh, rank, attributes);
}

/* Of a value among `count`, for all of which a lone tiling stands. */
static const tiling *item_of(const tiling_list *list, int index, int count) {
    if (!list) return &REPLICATED;
    if (list->count != 1 && list->count != count)
        error_raise(WF_ERROR_SHARDING, "there are %d shardings here, for %d values", list->count,
                    count);
    return list->at[list->count == 1 ? 0 : index];
}

const ir_sharding *read_gspmd_port(syntax_module *source, const syntax_port *port,
                                   const ir_mesh *manual) {
    const syntax_attributes *attributes = port->leaves ? &port->of_tuple : &port->attributes;
    const tiling_list *list = tilings_in(source, attributes);
    if (!list) return NULL;
    return sharding_of(source, item_of(list, port->leaf, port->leaves ? port->leaves : 1),
                       port->type->rank, NULL, manual);
}

const ir_sharding **read_gspmd_results(syntax_module *source, const syntax_op *op,
                                       const ir_mesh *manual) {
    const tiling_list *list = tilings_in(source, &op->attributes);
    if (!list) return NULL;
    bool is_call = op->kind == IR_CALL || op->kind == IR_PRINT;
    if (is_call && list->count && list->at[0]->device)
        error_raise(WF_ERROR_UNSUPPORTED,
                    "a call on device %lld alone is not supported; put it on device 0",
                    (long long)list->at[0]->device);
    const ir_sharding **shardings =
        NEW_ARRAY(source->in.scratch, const ir_sharding *, op->result_count);
    for (int i = 0; i < op->result_count; i++)
        shardings[i] = sharding_of(source, item_of(list, i, op->result_count),
                                   op->results[i].type->rank, &op->attributes, manual);
    return shardings;
}

const ir_spmd *read_gspmd_manual(syntax_module *source, const syntax_op *op, const ir_mesh *mesh,
                                 bool is_nested) {
    scanner *in = &source->in;
    int operands = op->operands.count, count = operands + op->result_count;
    const syntax_attributes **attributes = NEW_ARRAY(in->scratch, const syntax_attributes *, count);
    tiling_list tilings = {0};
    for (int i = 0; i < count; i++) {
        attributes[i] = i < operands ? op->edges->operands[i] : op->edges->results[i - operands];
        PUSH(in->scratch, tilings, item_of(tilings_in(source, attributes[i]), 0, 1));
    }
    PUSH(in->scratch, tilings, item_of(tilings_in(source, op->edges->inside), 0, 1));
    mesh = mesh_for(source, tilings, is_nested || source->gspmd->devices == 1 ? mesh : NULL);

    uint32_t own_axes = axes_of_kind(source, tilings.at[count], mesh, TILING_MANUAL);
    const ir_sharding **shardings = NEW_ARRAY(in->memory, const ir_sharding *, count);
    for (int i = 0; i < count; i++) {
        const syntax_value *value = i < operands ? op->operands.at[i] : &op->results[i - operands];
        shardings[i] = sharding_on(source, tilings.at[i], mesh, value->type->rank, attributes[i]);
        own_axes &= ~axes_of_kind(source, tilings.at[i], mesh, TILING_MANUAL);
    }
    ir_spmd spmd = {mesh, axes_in(in->memory, mesh, own_axes), .operand_shardings = shardings,
                    .result_shardings = shardings + operands};
    return COPY_ARRAY(in->memory, ir_spmd, &spmd, 1);
}
