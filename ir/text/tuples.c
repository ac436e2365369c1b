/* Tuples exist only in the text. As each op is parsed, a tuple gives way to the tensors in it. */
#include "ir/text/spelling.h"

static void push_leaf_types(arena *memory, syntax_types *leaves, const ir_type *type) {
    const tuple_type *tuple = as_tuple(type);
    if (!tuple) {
        PUSH(memory, *leaves, type);
        return;
    }
    EACH (i, tuple->items) push_leaf_types(memory, leaves, tuple->items.at[i]);
}

static int leaf_count(const ir_type *type) {
    return as_tuple(type) ? as_tuple(type)->leaf_count : 1;
}

/* Makes a value for each tensor in these, and has them stand for those. */
static syntax_value *make_leaves(arena *memory, syntax_value *values, int *count) {
    syntax_types types = {0};
    for (int i = 0; i < *count; i++) push_leaf_types(memory, &types, values[i].type);
    syntax_value *leaves = NEW_ARRAY(memory, syntax_value, types.count);
    syntax_value **places = NEW_ARRAY(memory, syntax_value *, types.count + 1);
    EACH (i, types) {
        leaves[i].type = types.at[i];
        places[i] = &leaves[i];
    }
    for (int i = 0; i < *count; i++) {
        values[i].leaves = places;
        places += leaf_count(values[i].type);
    }
    *count = types.count;
    return leaves;
}

void push_leaves(arena *memory, syntax_values *list, syntax_value *value) {
    if (!as_tuple(value->type)) {
        PUSH(memory, *list, value);
        return;
    }
    if (!value->leaves) make_leaves(memory, value, &(int){1});
    for (int i = 0; i < leaf_count(value->type); i++) PUSH(memory, *list, value->leaves[i]);
}

syntax_ports flatten_ports(arena *memory, syntax_ports ports) {
    syntax_ports flat = {0};
    EACH (i, ports) {
        if (!as_tuple(ports.at[i].type)) {
            PUSH(memory, flat, ports.at[i]);
            continue;
        }
        syntax_types types = {0};
        push_leaf_types(memory, &types, ports.at[i].type);
        EACH (k, types)
            PUSH(memory, flat,
                 {.type = types.at[k],
                  .leaf = k,
                  .leaves = types.count,
                  .of_tuple = ports.at[i].attributes});
    }
    return flat;
}

/* The op's result is just those tensors. */
static void stand_for(scanner *in, syntax_op *op, syntax_value **leaves, int count) {
    syntax_types written = {0};
    if (op->result_count == 1) push_leaf_types(in->scratch, &written, op->results[0].type);
    bool fits = op->result_count == 1 && written.count == count;
    for (int i = 0; fits && i < count; i++) fits = ir_type_equal(*written.at[i], *leaves[i]->type);
    if (!fits)
        scan_fail(in, op->position, WF_ERROR_TYPE, "%s does not give the type that is written",
                  syntax_kind_name(op->kind));
    op->results[0].leaves = leaves;
}

static void take_item(scanner *in, syntax_op *op) {
    const tuple_type *tuple = op->operands.count == 1 ? as_tuple(op->operands.at[0]->type) : NULL;
    const char *end = in->cursor;
    require_attribute(in, op, "index", "");
    ir_ints index = read_integers(in);
    if (!tuple || index.count != 1 || index.at[0] < 0 || index.at[0] >= tuple->items.count)
        scan_fail(in, op->position, WF_ERROR_TYPE, "%s needs a tuple, and an index within it",
                  syntax_kind_name(op->kind));
    in->cursor = end;
    int first = 0;
    for (int i = 0; i < index.at[0]; i++) first += leaf_count(tuple->items.at[i]);
    stand_for(in, op, op->operands.at[0]->leaves + first, leaf_count(tuple->items.at[index.at[0]]));
}

static bool touches_tuple(const syntax_op *op) {
    EACH (i, op->operands)
        if (as_tuple(op->operands.at[i]->type)) return true;
    for (int i = 0; i < op->result_count; i++)
        if (as_tuple(op->results[i].type)) return true;
    return false;
}

bool flatten_op(scanner *in, syntax_op *op) {
    if (op->kind == SYNTAX_TUPLE_ITEM) {
        take_item(in, op);
        return false;
    }
    if (op->kind != SYNTAX_TUPLE && !touches_tuple(op)) return true;
    syntax_values flat = {0};
    EACH (i, op->operands) push_leaves(in->scratch, &flat, op->operands.at[i]);
    op->operands = flat;
    if (op->kind == SYNTAX_TUPLE)
        stand_for(in, op, flat.at, flat.count);
    else
        op->results = make_leaves(in->scratch, op->results, &op->result_count);
    return op->kind != SYNTAX_TUPLE;
}
