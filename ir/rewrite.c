/* Copying a module through a rule. */
#include "ir/rewrite.h"

/* A sharding describes one shape, and a value that already has one keeps it. */
static void inherit_sharding(ir_value *value, const ir_value *old) {
    if (old->sharding && !value->sharding &&
        ir_ints_equal(ir_shape(value->type), ir_shape(old->type)))
        value->sharding = old->sharding;
}

ir_values ir_rewrite_values(const ir_rewriter *rewriter, ir_values old) {
    ir_value **values = NEW_ARRAY(rewriter->builder->module->graph, ir_value *, old.count);
    EACH (i, old) {
        values[i] = rewriter->map[old.at[i]->id];
        ENSURE(values[i]);
    }
    return (ir_values){old.count, values};
}

ir_node *ir_rewrite_node(ir_rewriter *rewriter, const ir_node *node, ir_values operands) {
    arena *memory = rewriter->builder->module->memory;
    ir_request request = ir_request_like(memory, node);
    request.operands = operands;
    if (node->region_count) {
        ir_region **regions = NEW_ARRAY(memory, ir_region *, node->region_count);
        for (int i = 0; i < node->region_count; i++)
            regions[i] = ir_rewrite_region(rewriter, node->regions[i]);
        request.regions = regions;
    }
    ir_node *built = ir_build(rewriter->builder, &request);
    for (int i = 0; i < built->results.count && i < node->results.count; i++)
        inherit_sharding(built->results.at[i], node->results.at[i]);
    return built;
}

void ir_rewrite_step(ir_rewriter *rewriter, const ir_node *node) {
    ir_module *module = rewriter->builder->module;
    ir_values operands = ir_rewrite_values(rewriter, node->operands);
    int first_new_id = module->value_count;
    ir_value **replaced = NEW_ARRAY(module->graph, ir_value *, node->results.count);
    ir_value *const *results = replaced;
    rewriter->builder->location = node->location;
    if (!rewriter->rule || !rewriter->rule(rewriter, node, operands, replaced))
        results = ir_rewrite_node(rewriter, node, operands)->results.at;
    EACH (i, node->results) {
        rewriter->map[node->results.at[i]->id] = results[i];
        if (results[i] && results[i]->id >= first_new_id)
            inherit_sharding(results[i], node->results.at[i]);
    }
}

ir_values ir_rewrite_inline(ir_rewriter *rewriter, const ir_region *region, ir_values arguments) {
    ENSURE(arguments.count == region->parameters.count);
    ir_location outer = rewriter->builder->location;
    EACH (i, arguments) rewriter->map[region->parameters.at[i]->id] = arguments.at[i];
    EACH (i, region->nodes) ir_rewrite_step(rewriter, region->nodes.at[i]);
    rewriter->builder->location = outer;
    return ir_rewrite_values(rewriter, region->results);
}

ir_values ir_copy_parameters(ir_builder *builder, const ir_region *region) {
    EACH (i, region->parameters) {
        const ir_value *old = region->parameters.at[i];
        ir_parameter(builder, old->type)->sharding = old->sharding;
    }
    return ir_parameters(builder->region);
}

ir_region *ir_rewrite_region(ir_rewriter *rewriter, const ir_region *region) {
    ir_begin_region(rewriter->builder);
    ir_values parameters = ir_copy_parameters(rewriter->builder, region);
    return ir_end_region(rewriter->builder, ir_rewrite_inline(rewriter, region, parameters));
}

ir_builder ir_begin_module_like(const ir_module *old) {
    ir_builder builder = ir_begin_module(old->memory);
    builder.module->graph = arena_child(old->memory);
    builder.module->name = old->name;
    builder.module->partitions = old->partitions;
    EACH (i, old->meshes) PUSH(old->memory, builder.module->meshes, old->meshes.at[i]);
    return builder;
}

ir_module *ir_end_module_like(ir_builder *builder, const ir_module *old, ir_values results) {
    ir_module *module = ir_end_module(builder, results);
    ENSURE(module->main->parameters.count == old->main->parameters.count);
    ENSURE(results.count == old->main->results.count);
    EACH (i, old->main->parameters) module->arguments[i] = old->arguments[i];
    EACH (i, results) module->results[i] = old->results[i];
    return module;
}

ir_module *ir_rewrite(const ir_module *module, ir_rule *rule, void *user) {
    ir_builder builder = ir_begin_module_like(module);
    ir_value **map = NEW_ARRAY(builder.module->graph, ir_value *, module->value_count);
    ir_rewriter rewriter = {&builder, map, rule, user};
    ir_values parameters = ir_copy_parameters(&builder, module->main);
    ir_values results = ir_rewrite_inline(&rewriter, module->main, parameters);
    return ir_end_module_like(&builder, module, results);
}

ir_module *ir_supersede(const ir_module *old, const ir_module *next) {
    if (old->graph != next->graph && old->graph != old->memory) arena_release(old->graph);
    return (ir_module *)next;
}
