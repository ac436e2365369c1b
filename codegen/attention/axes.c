/* Views of the axes of pairs. */
#include "codegen/attention/axes.h"

static bool find_edges(const pair_axes *axes, ir_ints view, ir_type type, int *edges,
                       axis_cut *cut) {
    int next = 0;
    for (int d = 0; d < type.rank; d++) {
        edges[d] = next;
        for (int64_t left = type.dims[d]; left > 1; next++) {
            if (next == view.count) return false;
            int axis = (int)view.at[next];
            int64_t size = axes->sizes[axis];
            if (cut && size > left && size % left == 0 && axes->roles[axis] != AXIS_COLUMN)
                *cut = (axis_cut){axis, left};
            if (left % size) return false;
            left /= size;
        }
    }
    edges[type.rank] = next;
    return true;
}

bool axes_in(const pair_axes *axes, ir_ints view, ir_type type, ir_ints dimensions, ir_dims *found,
             axis_cut *cut) {
    int edges[WF_MAX_RANK + 1];
    if (!find_edges(axes, view, type, edges, cut)) return false;
    ir_dims held = {0};
    EACH (i, dimensions)
        for (int at = edges[dimensions.at[i]]; at < edges[dimensions.at[i] + 1]; at++)
            ir_dims_push(&held, view.at[at]);
    *found = held;
    return true;
}

bool cut_axis(pair_axes *axes, axis_cut cut) {
    if (axes->count == MOST_AXES) return false;
    for (int axis = axes->count++; axis > cut.axis; axis--) {
        axes->sizes[axis] = axes->sizes[axis - 1];
        axes->roles[axis] = axes->roles[axis - 1];
    }
    axes->sizes[cut.axis] = cut.outer;
    axes->sizes[cut.axis + 1] /= cut.outer;
    return true;
}

bool operand_view(const pair_axes *axes, const ir_node *node, ir_ints view, ir_dims *found) {
    if (node->op == IR_RESHAPE) {
        *found = ir_dims_of(view);
        return true;
    }
    if (node->op != IR_TRANSPOSE && node->op != IR_BROADCAST) return false;
    ir_type from = node->operands.at[0]->type;
    ir_dims dimensions = {0};
    for (int d = 0; d < from.rank; d++) {
        if (from.dims[d] == 1) continue;
        if (node->op == IR_TRANSPOSE)
            ir_dims_push(&dimensions, ir_ints_find(node->attrs[TRANSPOSE_PERMUTATION], d));
        else
            ir_dims_push(&dimensions, node->attrs[BROADCAST_DIMENSIONS].at[d]);
    }
    return axes_in(axes, view, node->results.at[0]->type, ir_dims_view(&dimensions), found, NULL);
}

/* The longest axis of the rows goes first, as it is the one of positions: a block of rows then has
 * all the heads of a few positions, and needs few columns. */
ir_dims axes_with_role(const pair_axes *axes, axis_role role) {
    ir_dims list = {0};
    for (int axis = 0; axis < axes->count; axis++) {
        if (axes->roles[axis] != role) continue;
        int at = list.count++;
        for (; role == AXIS_ROW && at && axes->sizes[list.at[at - 1]] < axes->sizes[axis]; at--)
            list.at[at] = list.at[at - 1];
        list.at[at] = axis;
    }
    return list;
}

bool are_all_with_role(const pair_axes *axes, ir_ints list, axis_role role) {
    EACH (i, list)
        if (axes->roles[list.at[i]] != role) return false;
    return list.count == axes_with_role(axes, role).count;
}

bool has_role(const pair_axes *axes, ir_ints view, axis_role role) {
    EACH (i, view)
        if (axes->roles[view.at[i]] == role) return true;
    return false;
}

int64_t size_of_role(const pair_axes *axes, axis_role role) {
    int64_t size = 1;
    for (int axis = 0; axis < axes->count; axis++)
        if (axes->roles[axis] == role) size *= axes->sizes[axis];
    return size;
}

ir_dims joined_dims(ir_ints first, ir_ints second) {
    ir_dims both = ir_dims_of(first);
    EACH (i, second) ir_dims_push(&both, second.at[i]);
    return both;
}

ir_dims other_dimensions(int rank, ir_ints taken, ir_ints also_taken) {
    ir_dims others = {0};
    for (int d = 0; d < rank; d++)
        if (ir_ints_find(taken, d) < 0 && ir_ints_find(also_taken, d) < 0) ir_dims_push(&others, d);
    return others;
}

static ir_dims sizes_along(const pair_axes *axes, ir_ints view, int64_t depth) {
    ir_dims sizes = {0};
    EACH (i, view) ir_dims_push(&sizes, view.at[i] == DEPTH_AXIS ? depth : axes->sizes[view.at[i]]);
    return sizes;
}

ir_value *rearrange(ir_builder *b, const pair_axes *axes, ir_value *x, ir_ints view, ir_ints to) {
    int64_t depth = ir_elements(x->type);
    ir_dims places = {0};
    EACH (i, view) {
        if (view.at[i] != DEPTH_AXIS) depth /= axes->sizes[view.at[i]];
        ir_dims_push(&places, ir_ints_find(to, view.at[i]));
    }
    ir_dims before = sizes_along(axes, view, depth), after = sizes_along(axes, to, depth);
    return ir_broadcast(b, ir_reshape(b, x, ir_dims_view(&before)), ir_dims_view(&after),
                        ir_dims_view(&places));
}
