/* Reads meshes, shardings and the groups of collectives. */
#include "ir/text/sdy.h"
#include "ir/text/spelling.h"
#include "support/integer.h"

typedef LIST(ir_axis) axis_list;

const ir_mesh *read_mesh(scanner *in, span name) {
    const char *start = scan_position(in);
    LIST(const char *) names = {0};
    LIST(int64_t) sizes = {0};
    ir_ints ids = {0};
    scan_accept(in, "#sdy.mesh");
    scan_expect(in, "<");
    scan_expect(in, "[");
    for (int i = 0; scan_more(in, i, "]"); i++) {
        PUSH(in->scratch, names, scan_string(in, in->scratch).at);
        scan_expect(in, "=");
        PUSH(in->scratch, sizes, scan_integer(in));
    }
    if (scan_accept(in, ",")) {
        scan_expect(in, "device_ids");
        scan_expect(in, "=");
        ids = read_integers(in);
    }
    scan_expect(in, ">");

    const char *end = in->cursor, *own_name = arena_format(in->scratch, "%.*s", name.size, name.at);
    in->cursor = start;
    ir_ints shape = {sizes.count, sizes.at};
    const ir_mesh *mesh = ir_mesh_create(in->memory, own_name, names.at, shape, NULL);
    if (ids.count && sizes.count) {
        if (ids.count != mesh->size)
            error_raise(WF_ERROR_SHARDING, "the mesh has %lld devices, but %d ids",
                        (long long)mesh->size, ids.count);
        mesh = ir_mesh_create(in->memory, own_name, names.at, shape, ids.at);
    }
    in->cursor = end;
    return mesh;
}

static const ir_mesh *read_or_find_mesh(syntax_module *source) {
    scanner *in = &source->in;
    if (scan_accept(in, "mesh") || scan_peek(in) == '#') return read_mesh(in, (span){"mesh", 4});
    const char *position = scan_position(in);
    span name = scan_name(in, '@');
    const ir_mesh *mesh = table_find(&source->meshes, name.at, (size_t)name.size);
    if (!mesh) scan_fail(in, position, WF_ERROR_SHARDING, "there is no mesh @%.*s", SHOWN(name));
    return mesh;
}

const ir_mesh *use_mesh(syntax_module *source, const ir_mesh *mesh) {
    bool is_largest = !source->largest_used || mesh->size > source->largest_used->size;
    if (mesh->axis_count && is_largest) source->largest_used = mesh;
    return mesh;
}

static const ir_mesh *read_mesh_reference(syntax_module *source) {
    return use_mesh(source, read_or_find_mesh(source));
}

static ir_axis read_whole_axis(scanner *in, const ir_mesh *mesh) {
    const char *position = scan_position(in), *name = scan_string(in, in->scratch).at;
    int axis = ir_mesh_find(mesh, name);
    if (axis < 0)
        scan_fail(in, position, WF_ERROR_SHARDING, "the mesh %s has no axis \"%s\"",
                  ir_mesh_text(in->scratch, mesh), name);
    return ir_whole_axis(mesh, axis);
}

/* (pre_size)size */
static ir_axis read_part(scanner *in, ir_axis whole) {
    const char *position = scan_position(in);
    ir_axis part = whole;
    scan_expect(in, "(");
    part.pre_size = scan_integer(in);
    scan_expect(in, ")");
    part.size = scan_integer(in);
    if (part.pre_size < 1 || part.size < 2 || whole.size % part.pre_size ||
        whole.size / part.pre_size % part.size)
        scan_fail(in, position, WF_ERROR_SHARDING, "this is no part of an axis of size %lld",
                  (long long)whole.size);
    return part;
}

static ir_axis read_axis(scanner *in, const ir_mesh *mesh) {
    ir_axis axis = read_whole_axis(in, mesh);
    return scan_accept(in, ":") ? read_part(in, axis) : axis;
}

static void add_axis(scanner *in, const ir_mesh *mesh, axis_list *axes,
                     ir_axis (*read)(scanner *, const ir_mesh *)) {
    const char *position = scan_position(in);
    ir_axis axis = read(in, mesh);
    EACH (i, *axes)
        if (ir_axis_overlaps(axes->at[i], axis))
            scan_fail(in, position, WF_ERROR_SHARDING, "the axis \"%s\" is used twice",
                      mesh->axis_names[axis.axis]);
    PUSH(in->memory, *axes, axis);
}

/* {"x", "y"}, and where `open` is given, {"x", ?}. */
static ir_axes read_axes(scanner *in, const ir_mesh *mesh, bool *open) {
    axis_list axes = {0};
    scan_expect(in, "{");
    for (int i = 0; scan_more(in, i, "}"); i++) {
        if (open && scan_accept(in, "?")) {
            *open = true;
        } else {
            add_axis(in, mesh, &axes, read_axis);
        }
    }
    return (ir_axes){axes.count, axes.at};
}

static ir_dim_sharding read_dimension(scanner *in, const ir_mesh *mesh) {
    ir_dim_sharding dimension = {0};
    dimension.axes = read_axes(in, mesh, &dimension.open);
    if (scan_peek(in) == 'p') {
        in->cursor++;
        uint64_t priority = scan_magnitude(in);
        dimension.priority = priority < INT32_MAX ? (int)priority : INT32_MAX;
    }
    return dimension;
}

static void read_unreduced(scanner *in, ir_sharding *sharding) {
    scan_expect(in, "=");
    for (ir_reduction reduction = 0; reduction < UNREDUCED_KINDS; reduction++)
        if (scan_accept(in, ir_reduction_names[reduction])) sharding->reduction = reduction;
    sharding->unreduced = read_axes(in, sharding->mesh, NULL);
}

const ir_sharding *read_sharding(syntax_module *source, int rank) {
    scanner *in = &source->in;
    const char *start = scan_position(in);
    ir_sharding *sharding = NEW(in->memory, ir_sharding);
    LIST(ir_dim_sharding) dims = {0};
    scan_accept(in, "#sdy.sharding");
    scan_expect(in, "<");
    sharding->mesh = read_mesh_reference(source);
    scan_expect(in, ",");
    scan_expect(in, "[");
    for (int i = 0; scan_more(in, i, "]"); i++)
        PUSH(in->memory, dims, read_dimension(in, sharding->mesh));
    if (rank == TOKEN_RANK) {
        PUSH(in->memory, dims, (ir_dim_sharding){0});
        rank = token_type.rank;
    }
    sharding->rank = dims.count;
    sharding->dims = dims.at;
    while (scan_more(in, 1, ">")) {
        if (scan_accept(in, "unreduced")) {
            read_unreduced(in, sharding);
            continue;
        }
        scan_expect(in, "replicated");
        scan_expect(in, "=");
        sharding->replicated = read_axes(in, sharding->mesh, NULL);
    }
    if (!sharding->mesh->axis_count) return NULL;
    const char *end = in->cursor;
    in->cursor = start;
    ir_sharding_check(sharding, rank);
    in->cursor = end;
    return sharding;
}

static const ir_sharding **read_shardings(syntax_module *source, const syntax_op *op,
                                          bool results) {
    scanner *in = &source->in;
    int count = results ? op->result_count : op->operands.count, i = 0;
    const ir_sharding **shardings = NEW_ARRAY(in->memory, const ir_sharding *, count);
    scan_accept(in, "#sdy.sharding_per_value<");
    scan_expect(in, "[");
    for (; scan_more(in, i, "]"); i++) {
        if (i == count) error_raise(WF_ERROR_SHARDING, "there are more shardings than values");
        int rank = sharded_rank((results ? &op->results[i] : op->operands.at[i])->type);
        shardings[i] = read_sharding(source, rank);
    }
    if (i < count) error_raise(WF_ERROR_SHARDING, "there are fewer shardings than values");
    return shardings;
}

const ir_sharding **read_result_shardings(syntax_module *source, const syntax_op *op) {
    return read_shardings(source, op, true);
}

static void share_mesh(ir_spmd *spmd, const ir_sharding *const *shardings, int count) {
    for (int i = 0; i < count; i++) {
        if (!shardings[i] || (spmd->mesh && !ir_mesh_equal(spmd->mesh, shardings[i]->mesh)))
            error_raise(WF_ERROR_SHARDING,
                        "a manual computation's shardings need one mesh, with axes");
        spmd->mesh = shardings[i]->mesh;
    }
}

const ir_spmd *read_manual_computation(syntax_module *source, const syntax_op *op,
                                       const ir_mesh *mesh) {
    scanner *in = &source->in;
    ir_spmd *spmd = NEW(in->memory, ir_spmd);
    require_attribute(in, op, "in_shardings", NULL);
    spmd->operand_shardings = read_shardings(source, op, false);
    share_mesh(spmd, spmd->operand_shardings, op->operands.count);
    require_attribute(in, op, "out_shardings", NULL);
    spmd->result_shardings = read_shardings(source, op, true);
    share_mesh(spmd, spmd->result_shardings, op->result_count);
    if (!spmd->mesh && mesh) spmd->mesh = use_mesh(source, mesh);
    if (!spmd->mesh) error_raise(WF_ERROR_SHARDING, "a manual computation needs a mesh");
    require_attribute(in, op, "manual_axes", NULL);
    scan_accept(in, "#sdy<manual_axes");
    spmd->axes = read_axes(in, spmd->mesh, NULL);
    return spmd;
}

/* A word in the pretty form, and its number in the generic one. */
static int64_t read_direction(scanner *in) {
    if (scan_at_number(in)) return scan_integer(in);
    for (int i = 0; i < COUNT_OF(propagation_directions); i++)
        if (scan_accept(in, propagation_directions[i])) return i;
    return -1;
}

const ir_spmd *read_propagation_barrier(syntax_module *source, const syntax_op *op) {
    scanner *in = &source->in;
    require_attribute(in, op, "allowed_direction", NULL);
    int64_t allowed = read_direction(in);
    if (allowed < 0 || allowed >= COUNT_OF(propagation_directions))
        error_raise(WF_ERROR_PARSE, "a propagation barrier allows NONE, FORWARD or BACKWARD");
    if (!source->mesh_list.count || op->result_count != 1) return NULL;
    /* A lone device goes with any mesh. */
    ir_sharding *open = NEW(in->memory, ir_sharding);
    open->mesh = ir_mesh_parse(in->memory, "devices=1");
    open->rank = op->results[0].type->rank;
    ir_dim_sharding *dims = NEW_ARRAY(in->memory, ir_dim_sharding, open->rank);
    for (int d = 0; d < open->rank; d++) dims[d].open = true;
    open->dims = dims;
    ir_spmd spmd = {
        open->mesh,
        .result_shardings = COPY_ARRAY(in->memory, const ir_sharding *, (void *)&open, 1),
        .stops_forward = allowed != ALLOWS_FORWARD, .stops_backward = allowed != ALLOWS_BACKWARD};
    return COPY_ARRAY(in->memory, ir_spmd, &spmd, 1);
}

/* #stablehlo.axis_ref<name = "x", sub_axis_info = (1)2>, or #sdy<axis_ref"x":(1)2> */
static ir_axis read_axis_reference(scanner *in, const ir_mesh *mesh) {
    if (!scan_accept(in, "#sdy<axis_ref")) {
        scan_expect(in, "#stablehlo.axis_ref<");
        scan_expect(in, "name");
        scan_expect(in, "=");
    }
    ir_axis axis = read_axis(in, mesh);
    if (scan_accept(in, ",")) {
        scan_expect(in, "sub_axis_info");
        scan_expect(in, "=");
        axis = read_part(in, axis);
    }
    scan_expect(in, ">");
    return axis;
}

static const ir_spmd *read_group_axes(syntax_module *source, const ir_mesh *mesh) {
    scanner *in = &source->in;
    ir_spmd *spmd = NEW(in->memory, ir_spmd);
    if (!scan_accept(in, "mesh_name")) scan_expect(in, "mesh");
    scan_expect(in, "=");
    if (mesh && scan_peek(in) != '@') {
        scan_skip_value(in); /* the mesh in force, written out */
        spmd->mesh = mesh;
    } else {
        spmd->mesh = read_mesh_reference(source);
    }
    scan_expect(in, ",");
    scan_expect(in, "axes");
    scan_expect(in, "=");
    scan_expect(in, "[");
    axis_list axes = {0};
    for (int i = 0; scan_more(in, i, "]"); i++)
        add_axis(in, spmd->mesh, &axes, read_axis_reference);
    spmd->axes = (ir_axes){axes.count, axes.at};
    return spmd;
}

static const char group_axes_opening[] = "#stablehlo.replica_group_mesh_axes<";

ir_ints read_group_rows(syntax_module *source, const ir_mesh *mesh, int64_t *size) {
    scanner *in = &source->in;
    if (scan_accept(in, group_axes_opening)) {
        const ir_spmd *along_axes = read_group_axes(source, mesh);
        *size = ir_group_size(along_axes);
        return ir_groups(in->scratch, along_axes);
    }
    const char *start = in->cursor;
    scan_skip_value(in);
    scan_expect(in, ":");
    ir_type type = *scan_type(in);
    *size = type.rank == 2 ? type.dims[1] : 0;
    in->cursor = start;
    ir_ints rows = read_integers(in);
    in->cursor = start;
    return rows;
}

static const ir_spmd *read_groups(syntax_module *source, const ir_mesh *mesh) {
    if (scan_accept(&source->in, group_axes_opening)) return read_group_axes(source, mesh);
    int64_t size;
    ir_ints rows = read_group_rows(source, mesh, &size);
    return ir_spmd_from_groups(source->in.memory, mesh, rows, size);
}

void check_group_span(const ir_spmd *spmd, int64_t devices) {
    if (ir_group_span(spmd) != devices)
        error_raise(WF_ERROR_SHARDING, "the groups hold %lld devices, but the mesh has %lld",
                    (long long)ir_group_span(spmd), (long long)devices);
}

/* The pairs as indices within a group, if every group has the same ones. */
static bool pairs_within_groups(arena *memory, const ir_spmd *spmd, ir_ints pairs,
                                ir_ints *result) {
    int64_t size = ir_group_size(spmd), *targets = NEW_ARRAY(memory, int64_t, size);
    LIST(int64_t) distinct = {0};
    for (int i = 0; i < pairs.count; i += 2) {
        int64_t from = ir_group_index(spmd, pairs.at[i]),
                to = ir_group_index(spmd, pairs.at[i + 1]);
        if (targets[from] == to + 1) continue;
        if (targets[from]) return false;
        targets[from] = to + 1;
        PUSH(memory, distinct, from);
        PUSH(memory, distinct, to);
    }
    *result = (ir_ints){distinct.count, distinct.at};
    return distinct.count * (spmd->mesh->size / size) == pairs.count;
}

static ir_axes axes_crossed(arena *memory, const ir_mesh *mesh, ir_ints pairs, bool all) {
    axis_list axes = {0};
    for (int index = 0; index < mesh->axis_count; index++) {
        ir_axis axis = ir_whole_axis(mesh, index);
        bool crossed = all;
        for (int i = 0; i < pairs.count && !crossed; i += 2)
            crossed = ir_axes_index(mesh, (ir_axes){1, &axis}, pairs.at[i]) !=
                      ir_axes_index(mesh, (ir_axes){1, &axis}, pairs.at[i + 1]);
        if (crossed) PUSH(memory, axes, axis);
    }
    return (ir_axes){axes.count, axes.at};
}

void permute_between(scanner *in, const ir_mesh *mesh, ir_ints pairs, ir_request *request) {
    if (!mesh || pairs.count % 2)
        error_raise(WF_ERROR_SHARDING, "a permute needs a mesh and pairs");
    char *seen = NEW_ARRAY(in->scratch, char, 2 * mesh->size);
    EACH (i, pairs)
        if (pairs.at[i] < 0 || pairs.at[i] >= mesh->size || seen[2 * pairs.at[i] + i % 2]++)
            error_raise(WF_ERROR_SHARDING, "the %s %lld is outside the mesh or repeated",
                        i % 2 ? "target" : "source", (long long)pairs.at[i]);
    ir_spmd *spmd = NEW(in->memory, ir_spmd);
    ir_ints *within = NEW(in->scratch, ir_ints);
    spmd->mesh = mesh;
    spmd->axes = axes_crossed(in->memory, mesh, pairs, false);
    if (!pairs_within_groups(in->scratch, spmd, pairs, within)) {
        spmd->axes = axes_crossed(in->memory, mesh, pairs, true);
        pairs_within_groups(in->scratch, spmd, pairs, within);
    }
    request->spmd = spmd;
    request->attrs = within;
}

void read_collective(syntax_module *source, const syntax_op *op, const ir_mesh *mesh,
                     ir_request *request) {
    scanner *in = &source->in;
    if (op->kind == IR_PERMUTE) {
        require_attribute(in, op, "source_target_pairs", NULL);
        const char *start = in->cursor;
        ir_ints pairs = read_integers(in);
        in->cursor = start;
        permute_between(in, mesh, pairs, request);
    } else if (op->kind != IR_PARTITION_ID) {
        require_attribute(in, op, "replica_groups", NULL);
        request->spmd = read_groups(source, mesh);
    }
}
