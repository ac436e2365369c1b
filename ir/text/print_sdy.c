/* Prints meshes, shardings and the groups of collectives. */
#include "ir/text/sdy.h"
#include "ir/text/spelling.h"

#include <inttypes.h>

static bool is_taken(const mesh_names *names, const char *name) {
    EACH (i, names->names)
        if (!strcmp(names->names.at[i], name)) return true;
    return false;
}

const char *name_mesh(mesh_names *names, const ir_mesh *mesh) {
    EACH (i, names->meshes)
        if (ir_mesh_equal(names->meshes.at[i], mesh)) return names->names.at[i];
    const char *name = symbol_name(names->memory, mesh->name);
    for (int number = names->names.count; is_taken(names, name) || !strcmp(name, "@main"); number++)
        name = arena_format(names->memory, "@mesh_%d", number);
    PUSH(names->memory, names->meshes, mesh);
    PUSH(names->memory, names->names, name);
    return name;
}

static void print_axis_name(text *out, const ir_mesh *mesh, int axis) {
    print_string(out, mesh->axis_names[axis], strlen(mesh->axis_names[axis]));
}

void print_meshes(text *out, const mesh_names *names) {
    EACH (i, names->meshes) {
        const ir_mesh *mesh = names->meshes.at[i];
        text_format(out, "  sdy.mesh %s = <[", names->names.at[i]);
        for (int axis = 0; axis < mesh->axis_count; axis++) {
            if (axis) text_format(out, ", ");
            print_axis_name(out, mesh, axis);
            text_format(out, "=%" PRId64, mesh->axis_sizes[axis]);
        }
        if (mesh->device_ids) {
            text_format(out, "], device_ids=[");
            print_integers(out, (ir_ints){(int)mesh->size, mesh->device_ids});
        }
        text_format(out, "]>\n");
    }
}

/* Shardy wants neighbouring parts of one axis written as one. */
void print_axes(text *out, const ir_mesh *mesh, ir_axes axes) {
    EACH (i, axes) {
        if (i) text_format(out, ", ");
        ir_axis axis = axes.at[i];
        while (i + 1 < axes.count && axes.at[i + 1].axis == axis.axis &&
               axes.at[i + 1].pre_size == axis.pre_size * axis.size)
            axis.size *= axes.at[++i].size;
        print_axis_name(out, mesh, axis.axis);
        if (axis.size != mesh->axis_sizes[axis.axis])
            text_format(out, ":(%" PRId64 ")%" PRId64, axis.pre_size, axis.size);
    }
}

void print_sharding(text *out, mesh_names *names, const ir_sharding *sharding) {
    text_format(out, "<%s, [", name_mesh(names, sharding->mesh));
    for (int d = 0; d < sharding->rank; d++) {
        ir_dim_sharding dimension = sharding->dims[d];
        text_format(out, "%s{", d ? ", " : "");
        print_axes(out, sharding->mesh, dimension.axes);
        text_format(out, "%s}", !dimension.open ? "" : dimension.axes.count ? ", ?" : "?");
        if (dimension.priority && (dimension.open || dimension.axes.count))
            text_format(out, "p%d", dimension.priority);
    }
    text_format(out, "]");
    if (sharding->replicated.count) {
        text_format(out, ", replicated={");
        print_axes(out, sharding->mesh, sharding->replicated);
        text_format(out, "}");
    }
    if (sharding->unreduced.count) {
        bool is_sum = sharding->reduction == UNREDUCED_SUM;
        text_format(out, ", unreduced=%s{", is_sum ? "" : ir_reduction_names[sharding->reduction]);
        print_axes(out, sharding->mesh, sharding->unreduced);
        text_format(out, "}");
    }
    text_format(out, ">");
}

void print_shardings(text *out, mesh_names *names, const ir_sharding *const *shardings, int count) {
    text_format(out, "[");
    for (int i = 0; i < count; i++) {
        if (i) text_format(out, ", ");
        print_sharding(out, names, shardings[i]);
    }
    text_format(out, "]");
}

void print_collective_attributes(text *out, const ir_node *node, int channel) {
    ir_ints groups = ir_groups(out->memory, node->spmd);
    int64_t size = ir_group_size(node->spmd);
    text_format(out, ", channel_handle = #stablehlo.channel_handle<handle = %d, type = 1>",
                channel);
    if (node->op == IR_PERMUTE) {
        ir_ints within = node->attrs[PERMUTE_PAIRS];
        LIST(int64_t) pairs = {0};
        for (int64_t row = 0; row < groups.count; row += size)
            EACH (i, within) PUSH(out->memory, pairs, groups.at[row + within.at[i]]);
        text_format(out, ", source_target_pairs = ");
        print_matrix(out, (ir_ints){pairs.count, pairs.at}, 2);
        return;
    }
    text_format(out, ", replica_groups = ");
    print_matrix(out, groups, size);
    if (node->op == IR_ALL_TO_ALL) {
        text_format(out, ", split_count = %" PRId64 " : i64", size);
    } else {
        text_format(out, ", use_global_device_ids");
    }
}
