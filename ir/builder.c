/* Making modules, regions and nodes. */
#include "ir/builder.h"

#include "ir/rules/rules.h"

#include <stdarg.h>
#include <stdio.h>

enum { MESSAGE_BYTES = 2048 };

void ir_raise(ir_location location, wf_status status, const char *format, ...) {
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    const char *file = location.file ? location.file : "", *joint = location.file ? ":" : "";
    if (location.line && location.column)
        error_raise(status, "%s%s%d:%d: %s", file, joint, location.line, location.column, message);
    if (location.line) error_raise(status, "%s%s%d: %s", file, joint, location.line, message);
    error_raise(status, "%s%s%s", file, location.file ? ": " : "", message);
}

static ir_values keep_values(arena *memory, ir_values values) {
    EACH (i, values) ENSURE(values.at[i]);
    return (ir_values){values.count, COPY_ARRAY(memory, ir_value *, values.at, values.count)};
}

static const ir_ints *keep_attrs(arena *memory, const ir_ints *attrs, int count) {
    if (!count) return NULL;
    ir_ints *kept = COPY_ARRAY(memory, ir_ints, attrs, count);
    for (int i = 0; i < count; i++)
        kept[i].at = COPY_ARRAY(memory, int64_t, kept[i].at, kept[i].count);
    return kept;
}

ir_builder ir_begin_module(arena *memory) {
    ir_module *module = NEW(memory, ir_module);
    *module = (ir_module){memory, .graph = memory, .name = "main", .main = NEW(memory, ir_region)};
    return (ir_builder){.module = module, .region = module->main};
}

ir_module *ir_end_module(ir_builder *builder, ir_values results) {
    ir_module *module = builder->module;
    ENSURE(builder->region == module->main);
    module->main->results = keep_values(module->memory, results);
    module->arguments = NEW_ARRAY(module->memory, ir_port, module->main->parameters.count);
    module->results = NEW_ARRAY(module->memory, ir_port, results.count);
    return module;
}

void ir_begin_region(ir_builder *builder) {
    if (builder->region->depth == IR_MAX_DEPTH)
        ir_raise(builder->location, WF_ERROR_LIMIT, "regions are nested past the limit of %d",
                 IR_MAX_DEPTH);
    ir_region *region = NEW(builder->module->memory, ir_region);
    *region = (ir_region){.parent = builder->region, .depth = builder->region->depth + 1};
    builder->region = region;
}

ir_region *ir_end_region(ir_builder *builder, ir_values results) {
    ir_region *region = builder->region;
    ENSURE(region->parent);
    region->results = keep_values(builder->module->memory, results);
    builder->region = region->parent;
    return region;
}

static ir_value *new_value(ir_builder *builder, ir_type type, ir_node *node, int index) {
    ir_module *module = builder->module;
    if (module->value_count == INT32_MAX)
        ir_raise(builder->location, WF_ERROR_LIMIT, "the program is past the limit of 2^31 values");
    ir_value *value = NEW(module->graph, ir_value);
    *value = (ir_value){type, node, builder->region, index, module->value_count++, NULL};
    return value;
}

ir_value *ir_parameter(ir_builder *builder, ir_type type) {
    arena *memory = builder->module->memory;
    wf_status status = ir_type_check(type);
    if (status) ir_raise(builder->location, status, "%s", wf_last_error());
    type.dims = type.rank ? COPY_ARRAY(memory, int64_t, type.dims, type.rank) : NULL;
    ir_value *value = new_value(builder, type, NULL, builder->region->parameters.count);
    PUSH(memory, builder->region->parameters, value);
    return value;
}

ir_node *ir_build(ir_builder *builder, const ir_request *request) {
    ir_module *module = builder->module;
    arena *memory = module->graph;
    if (module->node_count == IR_MAX_NODES)
        ir_raise(builder->location, WF_ERROR_LIMIT, "the program is past the limit of %d ops",
                 IR_MAX_NODES);
    int count;
    const ir_type *types = ir_infer_types(module->memory, request, builder->location, &count);

    ir_node *node = NEW(memory, ir_node);
    ir_value **results = NEW_ARRAY(memory, ir_value *, count);
    for (int i = 0; i < count; i++) results[i] = new_value(builder, types[i], node, i);
    *node = (ir_node){.op = request->op,
                      .region_count = request->region_count,
                      .operands = keep_values(memory, request->operands),
                      .results = {count, results},
                      .attrs = keep_attrs(memory, request->attrs, ir_ops[request->op].attrs),
                      .data = request->data,
                      .data_size = request->data_size,
                      .spmd = request->spmd,
                      .location = builder->location};
    if (request->region_count)
        node->regions = COPY_ARRAY(memory, ir_region *, request->regions, request->region_count);
    PUSH(memory, builder->region->nodes, node);
    module->node_count++;
    return node;
}

ir_request ir_request_like(arena *memory, const ir_node *node) {
    ir_type *types = node->results.count == 1 ? &node->results.at[0]->type
                                              : NEW_ARRAY(memory, ir_type, node->results.count);
    if (node->results.count > 1)
        EACH (i, node->results) types[i] = node->results.at[i]->type;
    return (ir_request){.op = node->op,
                        .operands = node->operands,
                        .attrs = node->attrs,
                        .region_count = node->region_count,
                        .regions = node->regions,
                        .type_count = node->results.count,
                        .types = types,
                        .types_are_hints = true,
                        .data = node->data,
                        .data_size = node->data_size,
                        .spmd = node->spmd};
}
