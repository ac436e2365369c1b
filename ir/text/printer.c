/* Prints a module as StableHLO: in the pretty form where that is regular, else the generic one. */
#include "ir/call.h"
#include "ir/query.h"
#include "ir/text/dense.h"
#include "ir/text/sdy.h"
#include "ir/text/spelling.h"
#include "ir/text/text.h"

#include <inttypes.h>

typedef struct {
    const ir_module *module;
    text out;
    mesh_names meshes;
    int *numbers; /* by a value's id: its node's, or its own as a parameter */
    int node_count, parameter_count, channel_count, indent;
} printer;

static void put(printer *state, const char *string) {
    text_append(&state->out, string, strlen(string));
}

static void start_line(printer *state) {
    text_format(&state->out, "\n%*s", 2 * state->indent, "");
}

static void print_type(printer *state, ir_type type) {
    put(state, "tensor<");
    for (int i = 0; i < type.rank; i++) text_format(&state->out, "%" PRId64 "x", type.dims[i]);
    text_format(&state->out, "%s>", dtypes[type.dtype].mlir_name);
}

static void print_types(printer *state, ir_values values) {
    EACH (i, values) {
        if (i) put(state, ", ");
        print_type(state, values.at[i]->type);
    }
}

static void print_value(printer *state, const ir_value *value) {
    text_format(&state->out, value->node ? "%%%d" : "%%arg%d", state->numbers[value->id]);
    if (value->node && value->node->results.count > 1)
        text_format(&state->out, "#%d", value->index);
}

static void print_values(printer *state, const char *before, ir_values values, const char *after) {
    put(state, before);
    EACH (i, values) {
        if (i) put(state, ", ");
        print_value(state, values.at[i]);
    }
    put(state, after);
}

static void print_parameter(printer *state, const ir_value *parameter) {
    state->numbers[parameter->id] = state->parameter_count++;
    if (parameter->index) put(state, ", ");
    print_value(state, parameter);
    put(state, ": ");
    print_type(state, parameter->type);
}

static void print_parameters(printer *state, const ir_region *region) {
    put(state, "(");
    EACH (i, region->parameters) print_parameter(state, region->parameters.at[i]);
    put(state, ")");
}

static void print_node(printer *state, const ir_node *node);

/* From after the opening brace. */
static void print_body(printer *state, const ir_region *region, const char *terminator) {
    state->indent++;
    EACH (i, region->nodes) print_node(state, region->nodes.at[i]);
    start_line(state);
    put(state, terminator);
    if (region->results.count) print_values(state, " ", region->results, " : ");
    print_types(state, region->results);
    state->indent--;
    start_line(state);
    put(state, "}");
}

/* Takes items that each start with ", ". */
static void print_dictionary(printer *state, const char *opening, const text *items,
                             const char *closing) {
    if (items->size) text_format(&state->out, "%s%s%s", opening, items->data + 2, closing);
}

static const ir_sharding *open_sharding(arena *memory, const ir_mesh *mesh, int rank) {
    ir_dim_sharding *dims = NEW_ARRAY(memory, ir_dim_sharding, rank);
    for (int d = 0; d < rank; d++) dims[d].open = true;
    return COPY_ARRAY(memory, ir_sharding, &((ir_sharding){mesh, rank, dims, {0}}), 1);
}

static bool is_custom_call(const ir_node *node) {
    return node->op == IR_PRINT || ir_is_call(node) || ir_class_of(node) == CLASS_MOVE;
}

static ir_call custom_call_of(const ir_node *node) {
    if (ir_is_call(node)) return ir_call_of(node);
    if (ir_class_of(node) == CLASS_MOVE) return (ir_call){"annotate_device_placement", ""};
    return (ir_call){"weft.print", node->data, node->data_size, .is_ordered = true};
}

static const char *memory_kind(bool is_host) {
    return is_host ? "pinned_host" : "device";
}

static void print_placement(text *items, const ir_node *node) {
    static const char opening[] = ", mhlo.frontend_attributes = {";
    if (ir_class_of(node) == CLASS_MOVE)
        text_format(items, "%s_xla_buffer_placement = \"%s\"}", opening,
                    memory_kind(node->op == IR_TO_HOST));
    else if (node->location.on_host && ir_class_of(node) != CLASS_SHARDING)
        text_format(items, "%s_xla_compute_type = \"host\"}", opening);
}

/* The attributes that any op may have, as items. Shardy wants a sharding for all results or none.
 */
static text extra_attributes(printer *state, const ir_node *node) {
    arena *memory = state->out.memory;
    text items = {.memory = memory};
    if (is_custom_call(node)) {
        ir_call call = custom_call_of(node);
        text_format(&items, ", backend_config = ");
        print_string(&items, call.attribute, call.attribute_size);
        if (call.is_ordered) text_format(&items, ", has_side_effect = true");
    }
    print_placement(&items, node);
    const ir_mesh *mesh = NULL;
    EACH (i, node->results)
        if (node->results.at[i]->sharding) mesh = node->results.at[i]->sharding->mesh;
    if (!mesh || state->module->partitions || ir_class_of(node) == CLASS_SHARDING) return items;
    const ir_sharding **shardings = NEW_ARRAY(memory, const ir_sharding *, node->results.count);
    EACH (i, node->results) {
        const ir_value *result = node->results.at[i];
        shardings[i] =
            result->sharding ? result->sharding : open_sharding(memory, mesh, result->type.rank);
    }
    text_format(&items, ", sdy.sharding = #sdy.sharding_per_value<");
    print_shardings(&items, &state->meshes, shardings, node->results.count);
    text_format(&items, ">");
    return items;
}

static void print_extra_attributes(printer *state, const ir_node *node, const char *opening) {
    text items = extra_attributes(state, node);
    print_dictionary(state, opening, &items, "}");
}

static void print_signature(printer *state, const ir_node *node) {
    bool one = node->results.count == 1;
    put(state, " : (");
    print_types(state, node->operands);
    put(state, one ? ") -> " : ") -> (");
    print_types(state, node->results);
    put(state, one ? "" : ")");
}

static void print_generic(printer *state, const ir_node *node) {
    text_format(&state->out, "\"%s\"", ir_ops[node->op].name);
    print_values(state, "(", node->operands, ")");
    text items = {.memory = state->out.memory};
    print_generic_attributes(&items, node);
    if (node->op == IR_RANDOM_BITS)
        text_format(&items, ", rng_algorithm = #stablehlo<rng_algorithm THREE_FRY>");
    if (ir_class_of(node) == CLASS_COLLECTIVE)
        print_collective_attributes(&items, node, ++state->channel_count);
    print_dictionary(state, " <{", &items, "}>");
    for (int i = 0; i < node->region_count; i++) {
        put(state, i ? ", {" : " ({");
        if (node->regions[i]->parameters.count) {
            start_line(state);
            put(state, "^bb0");
            print_parameters(state, node->regions[i]);
            put(state, ":");
        }
        print_body(state, node->regions[i], "stablehlo.return");
    }
    if (node->region_count) put(state, ")");
    print_extra_attributes(state, node, " {");
    print_signature(state, node);
}

static void print_while(printer *state, const ir_node *node) {
    put(state, "stablehlo.while(");
    EACH (i, node->operands) {
        for (int region = 0; region < 2; region++)
            state->numbers[node->regions[region]->parameters.at[i]->id] = state->parameter_count;
        text_format(&state->out, "%s%%arg%d = ", i ? ", " : "", state->parameter_count++);
        print_value(state, node->operands.at[i]);
    }
    put(state, node->operands.count ? ") : " : ")");
    print_types(state, node->operands);
    print_extra_attributes(state, node, " attributes {");
    start_line(state);
    put(state, "cond {");
    print_body(state, node->regions[0], "stablehlo.return");
    put(state, " do {");
    print_body(state, node->regions[1], "stablehlo.return");
}

static void print_manual(printer *state, const ir_node *node) {
    const ir_spmd *spmd = node->spmd;
    print_values(state, "sdy.manual_computation(", node->operands, ") in_shardings=");
    print_shardings(&state->out, &state->meshes, spmd->operand_shardings, node->operands.count);
    put(state, " out_shardings=");
    print_shardings(&state->out, &state->meshes, spmd->result_shardings, node->results.count);
    put(state, " manual_axes={");
    print_axes(&state->out, spmd->mesh, spmd->axes);
    put(state, "} ");
    print_parameters(state, node->regions[0]);
    put(state, " {");
    print_body(state, node->regions[0], "sdy.return");
    print_signature(state, node);
}

/* The op of a region that is just (a, b) -> a op b, where MLIR too would write `applies`. */
static const char *applied_op(const ir_region *region) {
    if (region->nodes.count != 1 || region->parameters.count != 2) return NULL;
    const ir_node *node = region->nodes.at[0];
    bool commutes = node->op == IR_ADD || node->op == IR_MULTIPLY || node->op == IR_MAXIMUM ||
                    node->op == IR_MINIMUM || node->op == IR_AND || node->op == IR_OR;
    if (!commutes || region->results.at[0] != node->results.at[0]) return NULL;
    EACH (i, node->operands)
        if (node->operands.at[i] != region->parameters.at[i]) return NULL;
    return ir_ops[node->op].name;
}

static void print_applied_reduce(printer *state, const ir_node *node) {
    print_values(state, "stablehlo.reduce(", IR_VALUES(node->operands.at[0]), " init: ");
    print_value(state, node->operands.at[1]);
    text_format(&state->out, ") applies %s across dimensions = [", applied_op(node->regions[0]));
    print_integers(&state->out, node->attrs[REDUCE_DIMENSIONS]);
    put(state, "]");
    print_extra_attributes(state, node, " {");
    print_signature(state, node);
}

/* Whether the pretty form may give the result's type alone. */
static bool has_one_type(const ir_node *node) {
    if (!node->operands.count) return node->results.count == 1;
    if (node->op == IR_COMPARE || node->op == IR_SELECT || node->op == IR_BITCAST) return false;
    if (ir_class_of(node) != CLASS_ELEMENTWISE && node->op != IR_REVERSE &&
        node->op != IR_CONSTRAINT)
        return false;
    return ir_type_equal(node->operands.at[0]->type, node->results.at[0]->type);
}

static void print_pretty_types(printer *state, const ir_node *node) {
    bool chlo = !strncmp(ir_ops[node->op].name, "chlo.", 5);
    if (!chlo && !has_one_type(node)) {
        print_signature(state, node);
        return;
    }
    put(state, " : ");
    if (chlo) print_types(state, node->operands);
    if (chlo) put(state, " -> ");
    print_types(state, node->results);
}

static void print_propagation_barrier(printer *state, const ir_node *node) {
    int allowed = ALLOWS_NONE;
    if (!node->spmd->stops_forward) allowed = ALLOWS_FORWARD;
    if (!node->spmd->stops_backward) allowed = ALLOWS_BACKWARD;
    print_values(state, "sdy.propagation_barrier ", node->operands, "");
    text_format(&state->out, " allowed_direction=%s", propagation_directions[allowed]);
    print_extra_attributes(state, node, " {");
    print_pretty_types(state, node);
}

static void print_pretty(printer *state, const ir_node *node) {
    if (ir_is_propagation_barrier(node)) {
        print_propagation_barrier(state, node);
        return;
    }
    put(state, ir_ops[node->op].name);
    if (node->op == IR_COMPARE)
        text_format(&state->out, " %s,",
                    op_spellings[IR_COMPARE].at[0].words[1 + ir_attr(node, COMPARE_DIRECTION)]);
    if (node->operands.count) print_values(state, " ", node->operands, "");
    print_pretty_attributes(&state->out, node);
    print_extra_attributes(state, node, " {");
    if (node->op == IR_CONSTANT || node->op == IR_CONSTRAINT) put(state, " ");
    if (node->op == IR_CONSTANT) print_dense(&state->out, node->results.at[0]->type, node->data);
    if (node->op == IR_CONSTRAINT)
        print_sharding(&state->out, &state->meshes, node->spmd->result_shardings[0]);
    print_pretty_types(state, node);
}

static void print_custom_call(printer *state, const ir_node *node) {
    const char *target = symbol_name(state->out.memory, custom_call_of(node).name);
    text_format(&state->out, "%s %s", ir_ops[IR_CALL].name, target);
    print_values(state, "(", node->operands, ")");
    print_extra_attributes(state, node, " {");
    print_signature(state, node);
}

static bool is_regular(const ir_node *node) {
    if (node->op == IR_PARTITION_ID) return true;
    return !is_internal_op(node->op) && !node->region_count && ir_ops[node->op].results == 1 &&
           has_pretty_attributes(node);
}

static void print_node(printer *state, const ir_node *node) {
    start_line(state);
    EACH (i, node->results) state->numbers[node->results.at[i]->id] = state->node_count;
    if (node->results.count) text_format(&state->out, "%%%d", state->node_count++);
    if (node->results.count > 1) text_format(&state->out, ":%d", node->results.count);
    if (node->results.count) put(state, " = ");
    if (node->op == IR_WHILE) {
        print_while(state, node);
    } else if (is_custom_call(node)) {
        print_custom_call(state, node);
    } else if (node->op == IR_MANUAL) {
        print_manual(state, node);
    } else if (node->op == IR_REDUCE && applied_op(node->regions[0])) {
        print_applied_reduce(state, node);
    } else {
        (is_regular(node) ? print_pretty : print_generic)(state, node);
    }
}

static void print_port(printer *state, const ir_port *port, const ir_sharding *known) {
    bool partitioned = state->module->partitions;
    const ir_sharding *sharding = known && !partitioned ? known : port->sharding;
    const char *separator = " {";
    if (port->donated) {
        text_format(&state->out, "%sjax.buffer_donor = true", separator);
        separator = ", ";
    }
    if (port->memory) {
        text_format(&state->out, "%smhlo.memory_kind = \"%s\"", separator,
                    memory_kind(port->memory == IR_HOST_MEMORY));
        separator = ", ";
    }
    if (partitioned) {
        text_format(&state->out, "%sweft.global_type = ", separator);
        print_type(state, port->global_type);
        separator = ", ";
    }
    if (sharding) {
        text_format(&state->out, "%s%s.sharding = #sdy.sharding", separator,
                    partitioned ? "weft" : "sdy");
        print_sharding(&state->out, &state->meshes, sharding);
    }
    if (port->donated || port->memory || partitioned || sharding) put(state, "}");
}

static void print_main(printer *state) {
    const ir_module *module = state->module;
    const ir_region *body = module->main;
    put(state, "  func.func public @main(");
    EACH (i, body->parameters) {
        print_parameter(state, body->parameters.at[i]);
        print_port(state, &module->arguments[i], body->parameters.at[i]->sharding);
    }
    put(state, ") -> (");
    EACH (i, body->results) {
        if (i) put(state, ", ");
        print_type(state, body->results.at[i]->type);
        print_port(state, &module->results[i], NULL);
    }
    put(state, ") {");
    print_body(state, body, "return");
}

/* The meshes stand first, but are known only once the function has been printed. */
const char *ir_print(const ir_module *module) {
    arena *scratch = arena_child(module->memory);
    printer state = {module, .out.memory = scratch, .meshes.memory = scratch, .indent = 1,
                     .numbers = NEW_ARRAY(scratch, int, module->value_count)};
    EACH (i, module->meshes) name_mesh(&state.meshes, module->meshes.at[i]);
    print_main(&state);

    text head = {.memory = scratch};
    text_format(&head, "module ");
    if (module->name) text_format(&head, "%s ", symbol_name(scratch, module->name));
    if (module->partitions)
        text_format(&head,
                    "attributes {mhlo.num_partitions = %" PRId64
                    " : i32, weft.partitions = %" PRId64 " : i32} ",
                    module->partitions, module->partitions);
    text_format(&head, "{\n");
    print_meshes(&head, &state.meshes);
    put(&state, "\n}\n");
    char *whole = NEW_ARRAY(module->memory, char, head.size + state.out.size + 1);
    memcpy(whole, head.data, head.size);
    memcpy(whole + head.size, state.out.data, state.out.size);
    arena_release(scratch);
    return whole;
}
