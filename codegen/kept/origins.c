/* Follows sources and padding forwards, from the arguments and the literals. */
#include "codegen/kept/origins.h"

#include "codegen/codegen.h"
#include "ir/query.h"

#include <math.h>

/* Smaller ones stay in the program, as they are packed from the cache in a few microseconds. */
enum { LARGE_LITERAL_BYTES = 64 << 10 };

/* Times its sources. It allows for padding, and not for 4-bit weights as bytes. */
static const double MOST_GROWTH = 1.5;

typedef struct {
    arena *memory;
    value_origin *origins;
    bool has_sources;
} origin_search;

bool is_large_literal(const ir_value *value) {
    return ir_is(value, IR_CONSTANT) && value->node->data_size >= LARGE_LITERAL_BYTES;
}

static bool holds_large_literal(const ir_region *region) {
    EACH (i, region->nodes) {
        const ir_node *node = region->nodes.at[i];
        if (node->op == IR_CONSTANT && is_large_literal(node->results.at[0])) return true;
        for (int r = 0; r < node->region_count; r++)
            if (holds_large_literal(node->regions[r])) return true;
    }
    return false;
}

bool codegen_has_constants(const ir_module *module) {
    EACH (i, module->main->parameters)
        if (module->arguments[i].is_constant) return true;
    return holds_large_literal(module->main);
}

static value_origin as_source(const ir_value *value) {
    double bytes = (double)ir_bytes(value->type);
    return (value_origin){true, value, bytes, bytes};
}

static bool is_repeatable(const ir_node *node) {
    return ir_class_is_computation(ir_class_of(node)) && node->op != IR_UNDEFINED;
}

static bool repeats_a_source(const value_origin *origins, const ir_node *node, int position) {
    for (int i = 0; i < position; i++)
        if (origins[node->operands.at[i]->id].source ==
            origins[node->operands.at[position]->id].source)
            return true;
    return false;
}

static void add_sources(const value_origin *origins, const ir_node *node, value_origin *sum) {
    enum { MOST_COMPARED = 64 }; /* operands, which bounds the time for a long concatenation */
    EACH (i, node->operands) {
        const value_origin *operand = &origins[node->operands.at[i]->id];
        if (!operand->source) continue;
        sum->read_bytes += operand->read_bytes;
        if (i < MOST_COMPARED && repeats_a_source(origins, node, i)) continue;
        sum->source_bytes += operand->source_bytes;
        if (!sum->source || ir_bytes(operand->source->type) > ir_bytes(sum->source->type))
            sum->source = operand->source;
    }
    if (node->op == IR_PAD && ir_elements(node->operands.at[0]->type))
        sum->read_bytes *= (double)ir_elements(node->results.at[0]->type) /
                           (double)ir_elements(node->operands.at[0]->type);
    sum->read_bytes = fmin(sum->read_bytes, MOST_GROWTH * sum->source_bytes);
}

static void follow_region(origin_search *search, const ir_region *region);

/* A loop's state is taken to be padded if it starts so. */
static void follow_regions(origin_search *search, const ir_node *node) {
    for (int r = 0; r < node->region_count; r++) {
        const ir_region *region = node->regions[r];
        for (int i = 0; node->op == IR_WHILE && i < region->parameters.count; i++)
            search->origins[region->parameters.at[i]->id].follows_padding =
                search->origins[node->operands.at[i]->id].follows_padding;
        follow_region(search, region);
    }
}

static void follow_node(origin_search *search, const ir_node *node) {
    value_origin *origins = search->origins;
    if (search->has_sources && node->op == IR_CONSTANT && is_large_literal(node->results.at[0])) {
        origins[node->results.at[0]->id] = as_source(node->results.at[0]);
        return;
    }
    follow_regions(search, node);
    value_origin made = {.is_fixed = is_repeatable(node)};
    EACH (i, node->operands) {
        made.is_fixed &= origins[node->operands.at[i]->id].is_fixed;
        made.follows_padding |= origins[node->operands.at[i]->id].follows_padding;
    }
    if (made.is_fixed && node->region_count)
        made.is_fixed = !ir_captures(search->memory, node).count;
    if (made.is_fixed) add_sources(origins, node, &made);
    EACH (i, node->results) {
        value_origin *origin = &origins[node->results.at[i]->id];
        *origin = made;
        origin->read_bytes = fmin(made.read_bytes, (double)ir_bytes(node->results.at[i]->type));
    }
}

static void follow_region(origin_search *search, const ir_region *region) {
    EACH (i, region->nodes) follow_node(search, region->nodes.at[i]);
}

const value_origin *find_origins(const ir_module *module, bool has_sources) {
    origin_search search = {
        module->memory, NEW_ARRAY(module->memory, value_origin, module->value_count), has_sources};
    bool is_padded = false;
    EACH (i, module->main->parameters) {
        const ir_value *parameter = module->main->parameters.at[i];
        const ir_port *port = &module->arguments[i];
        if (port->sizes.count)
            is_padded = search.origins[parameter->id].follows_padding = true;
        else if (has_sources && port->is_constant)
            search.origins[parameter->id] = as_source(parameter);
    }
    if (has_sources || is_padded) follow_region(&search, module->main);
    return search.origins;
}

bool can_be_kept(const value_origin *origins, const ir_value *value) {
    const value_origin *origin = &origins[value->id];
    return origin->source && (double)ir_bytes(value->type) <= ceil(origin->read_bytes);
}

bool seems_padded(const ir_module *module, const value_origin *origins, const ir_value *value,
                  int axis) {
    if (!origins[value->id].follows_padding) return false;
    EACH (i, module->main->parameters) {
        ir_ints sizes = module->arguments[i].sizes;
        EACH (d, sizes)
            if (sizes.at[d] >= 0 &&
                module->main->parameters.at[i]->type.dims[d] == value->type.dims[axis])
                return true;
    }
    return false;
}
