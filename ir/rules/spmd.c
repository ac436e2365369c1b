/* The type rules of sharding ops and collectives. */
#include "ir/rules/rules.h"

#include <inttypes.h>

static const ir_spmd *spmd_of(const typing *check) {
    REQUIRE(check, check->request->spmd, "it needs a mesh");
    return check->request->spmd;
}

static void check_sharding(const typing *check, const ir_sharding *sharding, ir_type type) {
    REQUIRE(check, sharding->rank == type.rank, "a sharding of rank %d does not fit %s",
            sharding->rank, ir_type_name(type).text);
}

void rule_constraint(typing *check) {
    const ir_spmd *spmd = spmd_of(check);
    REQUIRE(check, spmd->result_shardings && spmd->result_shardings[0], "it needs a sharding");
    check_sharding(check, spmd->result_shardings[0], operand_type(check, 0));
    rule_identity(check);
}

/* Into how many parts the manual axes split a dimension. */
static int64_t manual_parts(const typing *check, const ir_sharding *sharding, int dimension) {
    ir_axes manual = spmd_of(check)->axes, axes = sharding->dims[dimension].axes;
    int64_t parts = 1;
    EACH (i, axes)
        EACH (m, manual)
            if (manual.at[m].axis == axes.at[i].axis) parts *= axes.at[i].size;
    return parts;
}

static ir_type global_type(const typing *check, ir_type local, const ir_sharding *sharding) {
    check_sharding(check, sharding, local);
    int64_t *dims = NEW_ARRAY(check->memory, int64_t, local.rank);
    for (int d = 0; d < local.rank; d++)
        dims[d] = typing_size(check, (__int128)local.dims[d] * manual_parts(check, sharding, d));
    return (ir_type){local.dtype, local.rank, dims};
}

void rule_manual(typing *check) {
    const ir_spmd *spmd = spmd_of(check);
    const ir_region *body = check->request->regions[0];
    REQUIRE(check, body->parameters.count == check->request->operands.count,
            "its body must have a parameter for each operand");
    EACH (i, body->parameters) {
        ir_type local = body->parameters.at[i]->type;
        ir_type whole = global_type(check, local, spmd->operand_shardings[i]);
        REQUIRE(check, ir_type_equal(whole, operand_type(check, i)),
                "the body's %s is a shard of %s, not of operand %d", ir_type_name(local).text,
                ir_type_name(whole).text, i);
    }
    EACH (i, body->results)
        typing_give(check,
                    global_type(check, body->results.at[i]->type, spmd->result_shardings[i]));
}

static int64_t group_size(const typing *check) {
    int64_t size = ir_group_size(spmd_of(check));
    REQUIRE(check, 1 <= size && size <= IR_MAX_DEVICES, "a group has from 1 to %d devices",
            IR_MAX_DEVICES);
    bool has_short_group = ir_ints_find(spmd_of(check)->groups, -1) >= 0;
    REQUIRE(check, !has_short_group || check->request->op == IR_ALL_REDUCE,
            "its groups must be of one size");
    return size;
}

void rule_partition_id(typing *check) {
    typing_give(check, scalar_type(WF_U32));
}

void rule_all_reduce(typing *check) {
    group_size(check);
    REQUIRE(check, check->request->operands.count, "it needs an operand");
    EACH (i, check->request->operands)
        REQUIRE(check, operand_type(check, i).dtype == operand_type(check, 0).dtype,
                "the element types differ");
    typing_combiner(check, check->request->regions[0], 1);
    rule_identity(check);
}

/* Gives the operand with one dimension divided among the group, and one joined over it. Each is
 * named by an attribute, or is -1. */
static void give_regrouped(typing *check, int split_attr, int joined_attr) {
    ir_type type = operand_type(check, 0);
    int64_t devices = group_size(check);
    ir_dims dims = ir_dims_of(ir_shape(type));
    if (split_attr >= 0) {
        int split = typing_dimension(check, split_attr, type);
        REQUIRE(check, dims.at[split] % devices == 0,
                "dimension %d does not divide among %" PRId64 " devices", split, devices);
        dims.at[split] /= devices;
    }
    if (joined_attr >= 0) {
        int joined = typing_dimension(check, joined_attr, type);
        dims.at[joined] = typing_size(check, (__int128)dims.at[joined] * devices);
    }
    typing_give_shape(check, type.dtype, ir_dims_view(&dims));
}

void rule_all_gather(typing *check) {
    give_regrouped(check, -1, COLLECTIVE_DIMENSION);
}

void rule_reduce_scatter(typing *check) {
    typing_combiner(check, check->request->regions[0], 1);
    give_regrouped(check, COLLECTIVE_DIMENSION, -1);
}

void rule_all_to_all(typing *check) {
    give_regrouped(check, ALL_TO_ALL_SPLIT, ALL_TO_ALL_CONCATENATE);
}

void rule_permute(typing *check) {
    int64_t devices = group_size(check);
    ir_ints pairs = check->attrs[PERMUTE_PAIRS];
    REQUIRE(check, pairs.count % 2 == 0, "each source needs a target");
    bool *seen = NEW_ARRAY(check->memory, bool, 2 * devices);
    EACH (i, pairs) {
        int64_t device = pairs.at[i];
        REQUIRE(check, 0 <= device && device < devices,
                "there is no device %" PRId64 " in a group of %" PRId64, device, devices);
        REQUIRE(check, !seen[2 * device + i % 2], "device %" PRId64 " is a %s twice", device,
                i % 2 ? "target" : "source");
        seen[2 * device + i % 2] = true;
    }
    rule_identity(check);
}
