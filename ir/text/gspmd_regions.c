/* GSPMD has no manual regions. A shard_map is written as
 *
 *     @Sharding -> @SPMDFullToShardShape -> call -> @Sharding -> @SPMDShardToFullShape
 *
 * for each operand and result. Here the call moves into a manual computation, and the four custom
 * calls are left to hand whole arrays on. Changes of shape that stand otherwise are refused later.
 */
#include "ir/text/gspmd.h"

static bool is_call_of(scanner *in, const syntax_op *op, const char *target) {
    if (!op || op->kind != IR_CALL || op->operands.count != 1 || op->result_count != 1)
        return false;
    EACH (i, op->attributes) {
        syntax_attribute attribute = op->attributes.at[i];
        bool names_target = !attribute.name.size || span_is(attribute.name, "call_target_name");
        if (!names_target || !attribute.value) continue;
        in->cursor = attribute.value;
        return span_is(scan_call_target(in), target);
    }
    return false;
}

static bool is_annotated(scanner *in, const syntax_op *op) {
    return seek_attribute(in, &op->attributes, "mhlo.sharding");
}

static bool is_annotated_call(scanner *in, const syntax_op *op, const char *target) {
    return is_call_of(in, op, target) && is_annotated(in, op);
}

/* Makes the op hand on an array of the type, and returns the attributes that it had. */
static const syntax_attributes *retire(scanner *in, syntax_op *op, const ir_type *type) {
    const syntax_attributes *had = COPY_ARRAY(in->scratch, syntax_attributes, &op->attributes, 1);
    op->kind = IMPORT_HINT;
    op->attributes = (syntax_attributes){0};
    op->results[0].type = type;
    return had;
}

/* The @Sharding whose value an operand is a shard of, or NULL. */
static syntax_op *entry_of(scanner *in, const syntax_value *operand) {
    if (operand->uses != 1 || !is_annotated_call(in, operand->maker, "SPMDFullToShardShape"))
        return NULL;
    syntax_op *outside = operand->maker->operands.at[0]->maker;
    return is_annotated_call(in, outside, "Sharding") ? outside : NULL;
}

static syntax_op *only_user(const syntax_value *value) {
    return value->uses == 1 ? value->user : NULL;
}

/* The @SPMDShardToFullShape that makes a whole of a result, or NULL. */
static syntax_op *exit_of(scanner *in, const syntax_value *result) {
    syntax_op *inside = only_user(result);
    if (!is_annotated_call(in, inside, "Sharding")) return NULL;
    syntax_op *outside = only_user(&inside->results[0]);
    return is_annotated_call(in, outside, "SPMDShardToFullShape") ? outside : NULL;
}

/* Only tokens pass its edges as they are. */
static bool is_manual_body(scanner *in, const syntax_op *call) {
    if (call->kind != SYNTAX_CALL) return false;
    int edges = 0;
    EACH (i, call->operands) {
        if (call->operands.at[i]->type == &token_type) continue;
        if (!entry_of(in, call->operands.at[i])) return false;
        edges++;
    }
    for (int i = 0; i < call->result_count; i++) {
        if (call->results[i].type == &token_type || !call->results[i].uses) continue;
        if (!exit_of(in, &call->results[i])) return false;
        edges++;
    }
    return edges;
}

static void move_operands(scanner *in, syntax_op *manual, syntax_op *call) {
    syntax_block *body = manual->regions.at[0];
    EACH (i, call->operands) {
        syntax_value *operand = call->operands.at[i], *parameter = NEW(in->scratch, syntax_value);
        parameter->type = operand->type;
        PUSH(in->scratch, body->parameters, parameter);
        syntax_op *outside = entry_of(in, operand);
        if (outside) {
            manual->edges->operands[i] = &outside->attributes;
            manual->edges->inside = retire(in, operand->maker, outside->results[0].type);
            operand = outside->operands.at[0];
        }
        PUSH(in->scratch, manual->operands, operand);
    }
    call->operands = body->parameters;
}

static void move_results(scanner *in, syntax_op *manual, syntax_op *call, syntax_op *finish) {
    manual->result_count = call->result_count;
    manual->results = call->results;
    call->results = COPY_ARRAY(in->scratch, syntax_value, call->results, call->result_count);
    for (int i = 0; i < call->result_count; i++) {
        PUSH(in->scratch, finish->operands, &call->results[i]);
        syntax_value *result = &manual->results[i];
        syntax_op *outside = exit_of(in, result);
        if (!outside) continue;
        result->type = outside->results[0].type;
        manual->edges->inside = retire(in, result->user, result->type);
        manual->edges->results[i] = retire(in, outside, result->type);
    }
}

static syntax_op *op_beside(arena *memory, const syntax_op *call, int kind) {
    syntax_op op = {kind, call->position, call->line, call->column, .location = call->location};
    return COPY_ARRAY(memory, syntax_op, &op, 1);
}

static syntax_op *manual_around(scanner *in, syntax_op *call) {
    arena *memory = in->scratch;
    syntax_op *manual = op_beside(memory, call, IR_MANUAL);
    syntax_op *finish = op_beside(memory, call, SYNTAX_RETURN);
    syntax_block *body = NEW(memory, syntax_block);
    PUSH(memory, body->ops, call);
    PUSH(memory, body->ops, finish);
    PUSH(memory, manual->regions, body);
    manual->edges = NEW(memory, struct gspmd_edges);
    manual->edges->operands = NEW_ARRAY(memory, const syntax_attributes *, call->operands.count);
    manual->edges->results = NEW_ARRAY(memory, const syntax_attributes *, call->result_count);
    move_operands(in, manual, call);
    move_results(in, manual, call, finish);
    return manual;
}

static void survey(syntax_module *source, const syntax_block *block) {
    EACH (n, block->ops) {
        syntax_op *op = block->ops.at[n];
        note_gspmd_sharding(source, &op->attributes);
        EACH (i, op->operands) {
            op->operands.at[i]->uses++;
            op->operands.at[i]->user = op;
        }
        for (int i = 0; i < op->result_count; i++) op->results[i].maker = op;
        EACH (r, op->regions) survey(source, op->regions.at[r]);
    }
}

static void make_regions(scanner *in, syntax_block *block) {
    EACH (n, block->ops) {
        syntax_op *op = block->ops.at[n];
        EACH (r, op->regions) make_regions(in, op->regions.at[r]);
        if (is_manual_body(in, op)) block->ops.at[n] = manual_around(in, op);
    }
}

static void survey_ports(syntax_module *source, syntax_ports ports) {
    EACH (i, ports) {
        note_gspmd_sharding(source, &ports.at[i].attributes);
        note_gspmd_sharding(source, &ports.at[i].of_tuple);
    }
}

void prepare_gspmd(syntax_module *source) {
    EACH (f, source->function_list) {
        const syntax_function *function = source->function_list.at[f];
        survey_ports(source, function->arguments);
        survey_ports(source, function->results);
        survey(source, function->body);
        if (source->gspmd) make_regions(&source->in, function->body);
    }
    add_gspmd_mesh(source);
}
