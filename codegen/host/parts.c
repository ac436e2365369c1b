/* Gathers the nodes that are pinned to the host into parts, and makes each a call of a program of
 * its own. A node's turn is the first in which all that it reads is ready; the device has the even
 * turns and the host the odd ones, so the two wait for each other as seldom as they can. */
#include "codegen/host/host.h"

#include "ir/call.h"
#include "ir/passes.h"
#include "ir/placement.h"
#include "ir/query.h"
#include "program/image.h"
#include "support/integer.h"

typedef LIST(const ir_node *) node_list;
typedef LIST(ir_value *) part_values;

typedef struct {
    int turn;
    bool is_read_in_other_turn;
    int last_part; /* the latest that has it in `in_part` */
} value_turn;

typedef struct {
    arena *memory;
    const codegen_options *options;
    value_turn *values; /* by an old value's id, as is the next */
    ir_value **in_part;
    int part_count;
} outlining;

/* Each side makes these for itself. */
static bool is_generated(const ir_node *node) {
    if (node && node->op == IR_BROADCAST) node = node->operands.at[0]->node;
    return node && ir_class_of(node) == CLASS_SOURCE;
}

/* Collectives are the device's, so a loop that has one is entered, to find the parts inside. */
static bool runs_on_host(const ir_node *node) {
    return node->location.on_host && !is_generated(node) && ir_class_of(node) != CLASS_MOVE &&
           !ir_holds_class(node, CLASS_COLLECTIVE);
}

static ir_values inputs_of(arena *memory, const ir_node *node) {
    return ir_join_values(memory, node->operands, ir_captures(memory, node));
}

typedef LIST(node_list) turn_list;

static turn_list deal_turns(outlining *pass, const ir_region *region) {
    turn_list turns = {0};
    int last_effect = 0;
    EACH (n, region->nodes) {
        const ir_node *node = region->nodes.at[n];
        ir_values inputs = inputs_of(pass->memory, node);
        bool has_effect = ir_has_effect(node);
        int turn = has_effect ? last_effect : 0;
        EACH (i, inputs)
            if (inputs.at[i]->region == region)
                turn = (int)max_i64(turn, pass->values[inputs.at[i]->id].turn);
        if (turn % 2 != runs_on_host(node)) turn++;
        if (has_effect) last_effect = turn;
        EACH (i, inputs) {
            value_turn *input = &pass->values[inputs.at[i]->id];
            if (inputs.at[i]->region == region && input->turn != turn)
                input->is_read_in_other_turn = true;
        }
        EACH (i, node->results) pass->values[node->results.at[i]->id].turn = turn;
        while (turns.count <= turn) PUSH(pass->memory, turns, (node_list){0});
        PUSH(pass->memory, turns.at[turn], node);
    }
    EACH (i, region->results) pass->values[region->results.at[i]->id].is_read_in_other_turn = true;
    return turns;
}

typedef struct {
    outlining *pass;
    ir_rewriter rewriter;
    part_values inputs, outputs; /* old values */
} host_part;

static void bring_into_part(host_part *part, ir_value *old) {
    outlining *pass = part->pass;
    if (pass->values[old->id].last_part == pass->part_count) return;
    pass->values[old->id].last_part = pass->part_count;
    if (is_generated(old->node)) {
        EACH (i, old->node->operands) bring_into_part(part, old->node->operands.at[i]);
        ir_rewrite_step(&part->rewriter, old->node);
        return;
    }
    pass->in_part[old->id] = ir_parameter(part->rewriter.builder, old->type);
    PUSH(pass->memory, part->inputs, old);
}

static ir_module *build_part(host_part *part, node_list nodes) {
    outlining *pass = part->pass;
    EACH (n, nodes) {
        ir_values inputs = inputs_of(pass->memory, nodes.at[n]);
        EACH (i, inputs) bring_into_part(part, inputs.at[i]);
        ir_rewrite_step(&part->rewriter, nodes.at[n]);
        EACH (i, nodes.at[n]->results) {
            ir_value *result = nodes.at[n]->results.at[i];
            pass->values[result->id].last_part = pass->part_count;
            if (pass->values[result->id].is_read_in_other_turn)
                PUSH(pass->memory, part->outputs, result);
        }
    }
    ir_values outputs = {part->outputs.count, part->outputs.at};
    return ir_end_module(part->rewriter.builder, ir_rewrite_values(&part->rewriter, outputs));
}

static text compile_part(const outlining *pass, ir_module *module, ir_location location) {
    const codegen_options *outer = pass->options;
    if (!outer->host)
        ir_raise(location, WF_ERROR_UNSUPPORTED,
                 "this is pinned to the host, whose backend here is the interpreter; list cpu");
    codegen_options options = {.target = *outer->host,
                               .cache = outer->cache,
                               .run_tasks = outer->run_tasks,
                               .pool = outer->pool,
                               .threads = outer->threads};
    text image = {.memory = pass->memory};
    module = ir_simplify(ir_drop_placements(module));
    image_append(&image, codegen_compile(pass->memory, module, &options));
    return image;
}

/* What has only just come from the host need not make the journey. */
static ir_value *to_host(ir_builder *builder, ir_value *value) {
    if (ir_is(value, IR_TO_DEVICE)) value = value->node->operands.at[0];
    return ir_unary(builder, IR_TO_HOST, value);
}

static void call_part(ir_rewriter *outer, node_list nodes) {
    outlining *pass = outer->user;
    pass->part_count++;
    ir_builder inner = ir_begin_module(pass->memory), *builder = outer->builder;
    host_part part = {pass, {&inner, pass->in_part}};
    text image = compile_part(pass, build_part(&part, nodes), nodes.at[0]->location);

    builder->location = nodes.at[0]->location;
    builder->location.on_host = false;
    ir_value **operands = NEW_ARRAY(pass->memory, ir_value *, part.inputs.count);
    EACH (i, part.inputs) operands[i] = to_host(builder, outer->map[part.inputs.at[i]->id]);
    ir_type *types = NEW_ARRAY(pass->memory, ir_type, part.outputs.count);
    EACH (i, part.outputs) types[i] = part.outputs.at[i]->type;
    ir_call call = {HOST_PART_CALL, image.data, image.size};
    EACH (n, nodes) call.is_ordered |= ir_has_effect(nodes.at[n]);
    ir_values results = ir_build_call(builder, &call, (ir_values){part.inputs.count, operands},
                                      part.outputs.count, types);
    EACH (i, results)
        outer->map[part.outputs.at[i]->id] = ir_unary(builder, IR_TO_DEVICE, results.at[i]);
}

static ir_values outline_region(ir_rewriter *rewriter, const ir_region *region) {
    ir_values parameters = ir_copy_parameters(rewriter->builder, region);
    EACH (i, parameters) rewriter->map[region->parameters.at[i]->id] = parameters.at[i];
    turn_list turns = deal_turns(rewriter->user, region);
    EACH (turn, turns) {
        if (turn % 2 && turns.at[turn].count) call_part(rewriter, turns.at[turn]);
        if (turn % 2) continue;
        EACH (n, turns.at[turn]) ir_rewrite_step(rewriter, turns.at[turn].at[n]);
    }
    return ir_rewrite_values(rewriter, region->results);
}

static bool rewrite_for_device(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                               ir_value **results) {
    const outlining *pass = rewriter->user;
    ir_builder *builder = rewriter->builder;
    builder->location.on_host = false;
    if (node->op == IR_TO_HOST) {
        results[0] = to_host(builder, operands.at[0]);
        return true;
    }
    if (node->op != IR_WHILE && node->op != IR_CASE) return false;
    ir_location location = builder->location;
    ir_region **regions = NEW_ARRAY(pass->memory, ir_region *, node->region_count);
    for (int r = 0; r < node->region_count; r++) {
        ir_begin_region(builder);
        regions[r] = ir_end_region(builder, outline_region(rewriter, node->regions[r]));
    }
    builder->location = location;
    ir_request request = ir_request_like(pass->memory, node);
    request.operands = operands;
    request.regions = regions;
    ir_values built = ir_build(builder, &request)->results;
    EACH (i, built) results[i] = built.at[i];
    return true;
}

static bool drop_constraint(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                            ir_value **results) {
    (void)rewriter;
    if (node->op == IR_CONSTRAINT) results[0] = operands.at[0];
    return node->op == IR_CONSTRAINT;
}

const ir_module *outline_host_parts(const ir_module *module, const codegen_options *options) {
    arena *memory = module->memory;
    module = ir_rewrite(module, drop_constraint, NULL);
    outlining pass = {memory, options, NEW_ARRAY(memory, value_turn, module->value_count),
                      NEW_ARRAY(memory, ir_value *, module->value_count)};
    ir_builder builder = ir_begin_module_like(module);
    ir_rewriter rewriter = {&builder, NEW_ARRAY(memory, ir_value *, module->value_count),
                            rewrite_for_device, &pass};
    ir_values given = outline_region(&rewriter, module->main);
    ir_value **results = COPY_ARRAY(memory, ir_value *, given.at, given.count);
    EACH (i, given)
        if (module->results[i].memory == IR_HOST_MEMORY) results[i] = to_host(&builder, results[i]);
    ir_module *outlined = ir_end_module_like(&builder, module, (ir_values){given.count, results});

    const bool *is_offloaded = find_offloaded(outlined);
    EACH (i, given)
        if (outlined->results[i].memory == IR_ANY_MEMORY)
            outlined->results[i].memory =
                is_offloaded[results[i]->id] ? IR_HOST_MEMORY : IR_DEVICE_MEMORY;
    return ir_canonicalize(outlined);
}
