/* Building the moves of a route. */
#include "shard/device.h"

#include "shard/route.h"

/* The split's digits, and then the rest of `group`: a numbering of the group's devices in which
 * those that hold one block are next to each other. */
static digit_list block_order(const split *cuts, digit_set group) {
    digit_list order = {0}, rest = digits_in(group & ~split_used(cuts));
    EACH (i, *cuts) order.at[order.count++] = cuts->at[i].digit;
    EACH (i, rest) order.at[order.count++] = rest.at[i];
    return order;
}

/* The position, with other digits 0, whose digits in `order` spell `number`. */
static int64_t position_of(const device_grid *grid, digit_list order, int64_t number) {
    int64_t position = 0;
    for (int i = order.count - 1; i >= 0; i--) {
        position += number % grid->sizes[order.at[i]] * grid->strides[order.at[i]];
        number /= grid->sizes[order.at[i]];
    }
    return position;
}

static int64_t number_at(const device_grid *grid, digit_list order, int64_t position) {
    int64_t number = 0;
    EACH (i, order) {
        int64_t size = grid->sizes[order.at[i]];
        number = number * size + position / grid->strides[order.at[i]] % size;
    }
    return number;
}

/* The splits have blocks of one shape. Between grids, the group is every device. */
static ir_value *permute_blocks(device_builder *out, ir_value *x, const split *from,
                                const split *to) {
    bool same_grid = from->grid == to->grid;
    digit_set group = same_grid ? split_used(from) | split_used(to) : (1u << from->grid->count) - 1;
    device_axis axis = {from->grid, block_order(from, group)};
    digit_list target_order = block_order(to, group);
    int64_t count = device_axis_size(axis), moved = 0;
    int64_t *pairs = NEW_ARRAY(out->graph->memory, int64_t, 2 * count);
    for (int64_t source = 0; source < count; source++) {
        int64_t position = position_of(to->grid, target_order, source);
        if (!same_grid)
            position = ir_mesh_position(from->grid->meshes.at[0],
                                        ir_mesh_partition(to->grid->meshes.at[0], position));
        pairs[2 * source] = source;
        pairs[2 * source + 1] = number_at(from->grid, axis.digits, position);
    }
    int64_t holders = count / split_total_shards(from);
    for (int64_t source = 0; source < count; source++)
        moved += pairs[2 * source + 1] / holders != source / holders;
    if (!moved) return x;
    return device_collective(out, IR_PERMUTE, axis, x, &(ir_ints){(int)(2 * count), pairs}, IR_ADD);
}

static ir_value *build_move(device_builder *out, ir_value *x, const route *way,
                            const route_move *move, ir_op combiner) {
    device_axis axis = {move->grid, move->digits};
    switch (move->op) {
    case IR_SLICE: {
        int64_t block = x->type.dims[move->to_dim] / device_axis_size(axis);
        return device_slice_at(out, x, move->to_dim, device_offset(out, axis, block), block);
    }
    case IR_PERMUTE: return permute_blocks(out, x, &way->before_permute, &way->after_permute);
    case IR_ALL_GATHER: return device_all_gather(out, axis, x, move->from_dim);
    default: {
        ir_ints attrs[] = {IR_INTS(move->to_dim), IR_INTS(move->from_dim)};
        return device_collective(out, move->op, axis, x, attrs, combiner);
    }
    }
}

ir_value *device_reshard(device_builder *out, ir_value *block, ir_type global, const split *from,
                         const split *to, ir_op combiner) {
    int64_t dims[WF_MAX_RANK];
    if (!ir_elements(global))
        return ir_fill_int(out->builder, split_local_type(to, global, dims), 0);
    route way;
    route_find(&way, (ir_type){block->type.dtype, global.rank, global.dims}, from, to);
    digit_set partial = from->partial & ~to->partial;
    EACH (i, way) {
        const route_move *move = &way.at[i];
        if (move->extent) block = device_resize(out, block, move->to_dim, move->extent);
        block = build_move(out, block, &way, move, combiner);
        if (move->ends_whole)
            block = device_resize(out, block, move->from_dim, global.dims[move->from_dim]);
        partial &= ~digits_as_set(move->digits);
        if (!partial) block = ir_convert(out->builder, block, global.dtype);
    }
    return block;
}
