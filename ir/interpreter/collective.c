/* Collectives and manual computations. A device reads what it needs from its peers' operands. */
#include "ir/interpreter/machine.h"

#include <inttypes.h>

static int64_t size_of_group(const ir_spmd *spmd, int64_t device) {
    int64_t size = ir_group_size(spmd);
    while (ir_group_member(spmd, device, size - 1) < 0) size--;
    return size;
}

static int64_t group_size(const evaluation *run) {
    return size_of_group(run->node->spmd, run->device);
}

static int64_t own_index(const evaluation *run) {
    return ir_group_index(run->node->spmd, run->device);
}

static tensor peer_operand(const evaluation *run, int64_t member, int operand) {
    int64_t peer = ir_group_member(run->node->spmd, run->device, member);
    return value_on(run->state, run->node->operands.at[operand], peer);
}

void check_groups_present(const machine *state, const ir_node *node, device_list devices) {
    const ir_spmd *spmd = node->spmd;
    if (node->op == IR_PARTITION_ID) return;
    int64_t spanned = ir_group_span(spmd);
    if (spanned != state->device_count)
        ir_raise(node->location, WF_ERROR_SHARDING,
                 "%s spans %" PRId64 " devices, but runs on %" PRId64, ir_ops[node->op].name,
                 spanned, state->device_count);
    if (devices.count == state->device_count) return;
    EACH (d, devices)
        for (int64_t member = 0; member < size_of_group(spmd, devices.at[d]); member++) {
            int64_t peer = ir_group_member(spmd, devices.at[d], member);
            if (ir_ints_find(devices, peer) < 0)
                ir_raise(node->location, WF_ERROR_SHARDING,
                         "device %" PRId64 " reaches %s, but device %" PRId64
                         " of its group does not",
                         devices.at[d], ir_ops[node->op].name, peer);
        }
}

void evaluate_partition_id(const evaluation *run) {
    store_bits(run->out[0], 0, (uint64_t)run->device);
}

/* Block `index` of a tensor that is cut along `dimension` into blocks of `length`. */
static view block_of(tensor x, int64_t dimension, int64_t index, int64_t length) {
    int64_t starts[WF_MAX_RANK] = {0};
    starts[dimension] = index * length;
    return view_from(x, starts);
}

/* Reduces one tensor from each member, in the group's order. */
static void reduce_members(const evaluation *run, const tensor *members, tensor out) {
    fold total = fold_create(run, run->node->regions[0]);
    for (int64_t i = 0, count = ir_elements(out.type), size = group_size(run); i < count; i++) {
        fold_start(&total, &members[0], i);
        for (int64_t member = 1; member < size; member++) fold_add(&total, &members[member], i);
        fold_store(&total, &out, i);
    }
}

/* Devices run in order, so the lowest of a group has the result before the others. */
static bool copy_from_earlier_member(const evaluation *run) {
    for (int64_t member = 0, size = group_size(run); member < size; member++) {
        int64_t peer = ir_group_member(run->node->spmd, run->device, member);
        if (peer >= run->device) continue;
        EACH (i, run->node->results)
            tensor_copy(run->out[i], value_on(run->state, run->node->results.at[i], peer));
        return true;
    }
    return false;
}

void evaluate_all_reduce(const evaluation *run) {
    if (copy_from_earlier_member(run)) return;
    tensor *members = NEW_ARRAY(run->scratch, tensor, group_size(run));
    EACH (i, run->node->operands) {
        for (int64_t member = 0; member < group_size(run); member++)
            members[member] = peer_operand(run, member, i);
        reduce_members(run, members, run->out[i]);
    }
}

void evaluate_reduce_scatter(const evaluation *run) {
    tensor out = run->out[0], *members = NEW_ARRAY(run->scratch, tensor, group_size(run));
    int64_t dimension = ir_attr(run->node, COLLECTIVE_DIMENSION);
    for (int64_t member = 0; member < group_size(run); member++) {
        members[member] = tensor_create(run->scratch, out.type);
        view_copy(view_of(members[member]),
                  block_of(peer_operand(run, member, 0), dimension, own_index(run),
                           out.type.dims[dimension]),
                  ir_shape(out.type));
    }
    reduce_members(run, members, out);
}

void evaluate_all_gather(const evaluation *run) {
    int64_t dimension = ir_attr(run->node, COLLECTIVE_DIMENSION);
    ir_ints shape = ir_shape(run->in[0].type);
    for (int64_t member = 0; member < group_size(run); member++)
        view_copy(block_of(run->out[0], dimension, member, shape.at[dimension]),
                  view_of(peer_operand(run, member, 0)), shape);
}

void evaluate_all_to_all(const evaluation *run) {
    int64_t split = ir_attr(run->node, ALL_TO_ALL_SPLIT);
    int64_t joined = ir_attr(run->node, ALL_TO_ALL_CONCATENATE);
    ir_type whole = run->in[0].type;
    int64_t *part = COPY_ARRAY(run->scratch, int64_t, whole.dims, whole.rank);
    part[split] /= group_size(run);
    for (int64_t member = 0; member < group_size(run); member++)
        view_copy(block_of(run->out[0], joined, member, part[joined]),
                  block_of(peer_operand(run, member, 0), split, own_index(run), part[split]),
                  (ir_ints){whole.rank, part});
}

/* A device that nobody sends to gets zeros. */
void evaluate_permute(const evaluation *run) {
    ir_ints pairs = run->node->attrs[PERMUTE_PAIRS];
    int64_t own = own_index(run);
    memset(run->out[0].data, 0, (size_t)ir_bytes(run->out[0].type));
    for (int i = 0; i < pairs.count; i += 2)
        if (pairs.at[i + 1] == own) tensor_copy(run->out[0], peer_operand(run, pairs.at[i], 0));
}

static bool is_manual(const ir_spmd *spmd, ir_axis axis) {
    EACH (i, spmd->axes)
        if (ir_axis_overlaps(spmd->axes.at[i], axis)) return true;
    return false;
}

/* The part of `whole` that a device sees inside a manual computation. */
static view manual_block(const ir_spmd *spmd, const ir_sharding *sharding, tensor whole,
                         ir_type local, int64_t device) {
    int64_t starts[WF_MAX_RANK] = {0};
    for (int d = 0; sharding && d < local.rank; d++) {
        ir_axes axes = sharding->dims[d].axes;
        EACH (i, axes)
            if (is_manual(spmd, axes.at[i]))
                starts[d] = starts[d] * axes.at[i].size +
                            ir_axes_index(spmd->mesh, (ir_axes){1, &axes.at[i]}, device);
        starts[d] *= local.dims[d];
    }
    return view_from(whole, starts);
}

static void enter_manual(machine *state, const ir_node *node, int64_t device) {
    EACH (i, node->operands) {
        tensor whole = value_on(state, node->operands.at[i], device);
        tensor local = value_on(state, node->regions[0]->parameters.at[i], device);
        view_copy(
            view_of(local),
            manual_block(node->spmd, node->spmd->operand_shardings[i], whole, local.type, device),
            ir_shape(local.type));
    }
}

/* Where devices hold the same block, the first of them is taken. */
static void leave_manual(machine *state, const ir_node *node, int64_t device) {
    const ir_spmd *spmd = node->spmd;
    for (int64_t member = ir_group_size(spmd) - 1; member >= 0; member--) {
        int64_t peer = ir_group_member(spmd, device, member);
        EACH (i, node->results) {
            tensor whole = value_on(state, node->results.at[i], device);
            tensor local = value_on(state, node->regions[0]->results.at[i], peer);
            view_copy(manual_block(spmd, spmd->result_shardings[i], whole, local.type, peer),
                      view_of(local), ir_shape(local.type));
        }
    }
}

/* The outermost one starts all the mesh's devices. Those that differ only along axes that are not
 * manual compute the same values. */
void run_manual(machine *state, const ir_node *node, device_list devices) {
    const ir_region *body = node->regions[0];
    int64_t outer_count = state->device_count;
    arena *scratch = arena_child(state->memory);
    device_list inner = devices;
    if (outer_count == 1) {
        state->device_count = node->spmd->mesh->size;
        int64_t *all = NEW_ARRAY(scratch, int64_t, state->device_count);
        inner = (device_list){(int)state->device_count, all};
        EACH (d, inner) all[d] = d;
    }
    check_groups_present(state, node, inner);
    define_values(state, ir_parameters(body));
    EACH (d, inner) enter_manual(state, node, inner.at[d]);
    run_region(state, body, inner);
    EACH (d, devices) leave_manual(state, node, devices.at[d]);
    state->device_count = outer_count;
    arena_release(scratch);
}
