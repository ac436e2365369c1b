/* Replaying regions, and building the nodes that hold them. */
#include "tracer/walk.h"
#include "support/stack.h"

table map_create(void) {
    return (table){.memory = scratch()};
}

ir_value *map_get(const table *map, const ir_value *key) {
    return table_find(map, (const void *)&key, sizeof(const ir_value *));
}

void map_set(table *map, const ir_value *key, ir_value *value) {
    *table_slot(map, (const void *)&key, sizeof(const ir_value *)) = value;
}

walk walk_create(walk_visitor *visit) {
    return (walk){visit, map_create()};
}

ir_value *walk_value(const walk *replay, ir_value *old) {
    ir_value *fresh = map_get(&replay->values, old);
    return fresh ? fresh : old;
}

ir_values walk_values(const walk *replay, ir_values old) {
    ir_value **fresh = NEW_ARRAY(scratch(), ir_value *, old.count);
    EACH (i, old) fresh[i] = walk_value(replay, old.at[i]);
    return (ir_values){old.count, fresh};
}

void walk_bind(walk *replay, ir_values old, ir_values fresh) {
    EACH (i, old) map_set(&replay->values, old.at[i], fresh.at[i]);
}

typedef struct {
    walk *replay;
    const ir_region *region;
} region_walk;

static void visit_nodes(void *data) {
    walk *replay = ((region_walk *)data)->replay;
    const ir_region *region = ((region_walk *)data)->region;
    EACH (i, region->nodes) {
        const ir_node *node = region->nodes.at[i];
        builder()->location = node->location;
        ir_values results = replay->visit(replay, node, walk_values(replay, node->operands));
        walk_bind(replay, node->results, results);
    }
}

ir_values walk_inline(walk *replay, const ir_region *region, ir_values arguments) {
    ir_location location = builder()->location;
    walk_bind(replay, ir_parameters(region), arguments);
    stack_call(STACK_FOR_ONE_LEVEL, visit_nodes, &(region_walk){replay, region});
    builder()->location = location;
    return walk_values(replay, region->results);
}

ir_request walk_request(walk *replay, const ir_node *node, ir_values operands) {
    ir_region **regions = NEW_ARRAY(scratch(), ir_region *, node->region_count);
    for (int i = 0; i < node->region_count; i++) {
        ir_values old = ir_parameters(node->regions[i]);
        ir_begin_region(builder());
        ir_values parameters = new_parameters(old.count, types_of(old));
        regions[i] = ir_end_region(builder(), walk_inline(replay, node->regions[i], parameters));
    }
    ir_request request = ir_request_like(scratch(), node);
    request.operands = operands;
    request.regions = regions;
    return request;
}

ir_values walk_copy(walk *replay, const ir_node *node, ir_values operands) {
    ir_request request = walk_request(replay, node, operands);
    return ir_build(builder(), &request)->results;
}

static ir_ints global_shape(ir_ints local, const ir_sharding *sharding, flow_marks manual) {
    EACH (i, local) {
        ir_axes axes = sharding->dims[i].axes;
        EACH (j, axes)
            if (manual >> axes.at[j].axis & 1)
                local = ints_replace(local, i, ints_product(IR_INTS(local.at[i], axes.at[j].size)));
    }
    return local;
}

ir_values build_control(const ir_node *like, ir_values operands, ir_region *const *regions,
                        const ir_ints *attrs, const ir_spmd *spmd) {
    ir_values given = like->op == IR_WHILE ? operands : regions[0]->results;
    ir_type *types = types_of(given);
    attrs = attrs ? attrs : like->attrs;
    spmd = spmd ? spmd : like->spmd;
    EACH (i, given) {
        ir_ints shape = ir_shape(types[i]);
        if (like->op == IR_SCAN && i >= attrs[SCAN_STATE].at[0])
            shape = ints_insert(shape, 0, attrs[SCAN_LENGTH].at[0]);
        if (like->op == IR_MANUAL)
            shape = global_shape(shape, spmd->result_shardings[i], marks_of_axes(spmd->axes));
        types[i] = ir_tensor(types[i].dtype, shape);
    }
    ir_request request = {.op = like->op,
                          .operands = operands,
                          .attrs = attrs,
                          .region_count = like->region_count,
                          .regions = regions,
                          .type_count = given.count,
                          .types = types,
                          .spmd = spmd};
    return ir_build(builder(), &request)->results;
}

ir_values build_scan(ir_region *body, ir_values operands, int state_count, int64_t length,
                     bool reverse) {
    ir_ints attrs[SCAN_ATTRS] = {[SCAN_STATE] = IR_INTS(state_count),
                                 [SCAN_LENGTH] = IR_INTS(length),
                                 [SCAN_REVERSE] = IR_INTS(reverse)};
    return build_control(&(ir_node){.op = IR_SCAN, .region_count = 1}, operands, &body, attrs,
                         NULL);
}

spmd_draft draft_spmd(const ir_spmd *like, int operand_count, int result_count) {
    spmd_draft draft = {COPY_ARRAY(module_memory(), ir_spmd, like, 1),
                        NEW_ARRAY(module_memory(), const ir_sharding *, operand_count),
                        NEW_ARRAY(module_memory(), const ir_sharding *, result_count)};
    draft.spmd->operand_shardings = operand_count ? draft.operands : NULL;
    draft.spmd->result_shardings = result_count ? draft.results : NULL;
    return draft;
}
