/* Walks the ops and their regions, and spells each on a line of its own. */
#include "ir/bytecode/decoder.h"

/* What an op holds, in the order in which it is stored. */
enum {
    HAS_ATTRIBUTES = 0x01,
    HAS_PROPERTIES = 0x40,
    HAS_RESULTS = 0x02,
    HAS_OPERANDS = 0x04,
    HAS_SUCCESSORS = 0x08,
    HAS_USE_ORDERS = 0x20,
    HAS_REGIONS = 0x10,
};

typedef struct {
    entry *type; /* NULL until the value is defined */
    int name;
} value;

typedef struct {
    decoder *state;
    text *out;
    /* Of the regions that are open. Each has a place for all of its values from its start. */
    LIST(value) values;
    int first_visible; /* an operand counts from the nearest op that is isolated from the rest */
    int next_value;    /* of the innermost region */
    int depth;
    int hidden_results; /* of the innermost region: the tokens of an export's main */
    LIST(const op_encoding *) encodings; /* one for each of the container's names */
} walker;

typedef struct {
    size_t offset;
    const op_name *name;
    const op_encoding *encoding; /* may be NULL */
    entry *location, *attributes;
    const byte_range *properties;
    int first_result, result_count;
    byte_range operands; /* their indices */
    int operand_count, region_count;
    bool is_isolated;
} stored_op;

typedef struct {
    int op_count, first_argument, argument_count;
    entry **locations;                          /* of the arguments; each may be NULL */
    int outer_next_value, outer_hidden_results; /* to go back to */
} stored_block;

static void say(walker *walk, const char *string) {
    put(walk->state, walk->out, string);
}

static void say_value(walker *walk, int name) {
    say(walk, "%");
    put_number(walk->state, walk->out, name);
}

static void say_type(walker *walk, entry *type) {
    put_span(walk->state, walk->out, spell_type(walk->state, type));
}

static void say_attribute(walker *walk, const char *before, entry *attribute) {
    if (!attribute) return;
    say(walk, before);
    put_span(walk->state, walk->out, spell_attribute(walk->state, attribute));
}

static void begin_line(walker *walk, const stored_op *op) {
    if (walk->out->size) say(walk, "\n");
    PUSH(walk->state->file.memory, walk->state->line_offsets, op->offset);
}

static void define_value(walker *walk, const byte_range *in, entry *type) {
    if (walk->next_value == walk->values.count)
        fail_damaged(in, "a region has more values than it declares");
    walk->values.at[walk->next_value] = (value){type, walk->next_value};
    walk->next_value++;
}

static value take_operand(const walker *walk, byte_range *in) {
    int visible = walk->values.count - walk->first_visible;
    int index = check_index(in, take_number(in), visible, "value");
    value operand = walk->values.at[walk->first_visible + index];
    if (!operand.type) fail_damaged(in, "a value is used before it is defined");
    return operand;
}

/* The order of a value's uses matters only to MLIR's own data structures. */
static void skip_use_orders(byte_range *in, int value_count) {
    bool has_several = value_count > 1, is_pairs;
    for (int orders = has_several ? take_count(in) : 1; orders > 0; orders--) {
        if (has_several) take_number(in);
        for (int uses = check_count(in, take_flagged(in, &is_pairs)); uses > 0; uses--)
            take_number(in);
    }
}

/* All that comes before its regions. */
static stored_op take_op(walker *walk, byte_range *in) {
    const container *file = &walk->state->file;
    stored_op op = {.offset = byte_offset(in), .first_result = walk->next_value};
    int name = check_index(in, take_number(in), file->op_names.count, "op name");
    op.name = &file->op_names.at[name];
    op.encoding = walk->encodings.at[name];
    unsigned parts = take_byte(in);
    op.location = take_attribute(file, in);
    if (parts & HAS_ATTRIBUTES) op.attributes = take_attribute(file, in);
    if (parts & HAS_PROPERTIES) {
        int index = check_index(in, take_number(in), file->properties.count, "list of properties");
        op.properties = &file->properties.at[index];
    }
    if (parts & HAS_RESULTS) op.result_count = take_count(in);
    for (int i = 0; i < op.result_count; i++) define_value(walk, in, take_type(file, in));
    if (parts & HAS_OPERANDS) op.operand_count = take_count(in);
    op.operands = *in;
    for (int i = 0; i < op.operand_count; i++) take_number(in);
    if (parts & HAS_SUCCESSORS) fail_damaged(in, "an op of StableHLO cannot jump");
    if (parts & HAS_USE_ORDERS) skip_use_orders(in, op.result_count);
    if (parts & HAS_REGIONS) op.region_count = check_count(in, take_flagged(in, &op.is_isolated));
    return op;
}

static void take_arguments(walker *walk, byte_range *in, stored_block *block) {
    const container *file = &walk->state->file;
    block->argument_count = take_count(in);
    block->locations = NEW_ARRAY(file->memory, entry *, block->argument_count);
    for (int i = 0; i < block->argument_count; i++) {
        bool has_location;
        int type = check_index(in, take_flagged(in, &has_location), file->types.count, "type");
        define_value(walk, in, &file->types.at[type]);
        if (has_location) block->locations[i] = take_attribute(file, in);
    }
    if (take_byte(in)) skip_use_orders(in, block->argument_count);
}

/* Reads a region up to its first op. */
static stored_block open_region(walker *walk, byte_range *in) {
    enum { MODULE_AND_FUNCTION = 2 };
    if (walk->depth++ == IR_MAX_DEPTH + MODULE_AND_FUNCTION)
        error_raise(WF_ERROR_LIMIT, "regions are nested past the limit of %d", IR_MAX_DEPTH);
    if (take_number(in) != 1) fail_damaged(in, "a region of StableHLO has one block");
    stored_block block = {.first_argument = walk->values.count,
                          .outer_next_value = walk->next_value,
                          .outer_hidden_results = walk->hidden_results};
    walk->next_value = walk->values.count;
    walk->hidden_results = 0;
    int value_count = take_count(in);
    spend_room(walk->state, (size_t)value_count);
    for (int i = 0; i < value_count; i++) PUSH(walk->state->file.memory, walk->values, {NULL, 0});
    bool has_arguments;
    block.op_count = check_count(in, take_flagged(in, &has_arguments));
    if (has_arguments) take_arguments(walk, in, &block);
    return block;
}

static void spell_op(walker *walk, byte_range *in);

static void finish_region(walker *walk, byte_range *in, const stored_block *block) {
    for (int i = 0; i < block->op_count; i++) spell_op(walk, in);
    walk->values.count = block->first_argument;
    walk->next_value = block->outer_next_value;
    walk->hidden_results = block->outer_hidden_results;
    walk->depth--;
}

static void say_argument(walker *walk, int index) {
    say_value(walk, index);
    say(walk, ": ");
    say_type(walk, walk->values.at[index].type);
}

static void spell_regions(walker *walk, const stored_op *op, byte_range *in) {
    for (int region = 0; region < op->region_count; region++) {
        stored_block block = open_region(walk, in);
        say(walk, region ? ", {" : " ({");
        for (int i = 0; i < block.argument_count; i++) {
            say(walk, i ? ", " : "^entry(");
            say_argument(walk, block.first_argument + i);
        }
        if (block.argument_count) say(walk, "):");
        finish_region(walk, in, &block);
        begin_line(walk, op);
        say(walk, "}");
    }
    if (op->region_count) say(walk, ")");
}

/* An op whose version or attributes are unknown keeps its own name, under which it is refused. */
static void say_name(walker *walk, const stored_op *op, op_role role) {
    enum { VERSION_BYTES = sizeof "_v1" - 1 };
    span name = op->name->name, prefix = op->name->dialect->name;
    if (op->name->dialect->kind == DIALECT_VHLO) {
        bool is_first_version =
            name.size > VERSION_BYTES && !memcmp(name.at + name.size - VERSION_BYTES, "_v1", 3);
        if (op->encoding || (is_first_version && !op->properties)) {
            prefix = role == ROLE_CALL ? (span){"func", 4} : (span){"stablehlo", 9};
            name.size -= VERSION_BYTES;
        }
    }
    say(walk, "\"");
    put_span(walk->state, walk->out, prefix);
    say(walk, ".");
    put_span(walk->state, walk->out, name);
    say(walk, "\"");
}

/* Their names or their types, but for the first few. */
static void say_operands(walker *walk, const stored_op *op, int hidden, bool as_types) {
    byte_range indices = op->operands;
    say(walk, "(");
    for (int i = 0; i < op->operand_count; i++) {
        value operand = take_operand(walk, &indices);
        if (i < hidden) continue;
        if (i > hidden) say(walk, ", ");
        if (as_types)
            say_type(walk, operand.type);
        else
            say_value(walk, operand.name);
    }
    say(walk, ")");
}

/* The importer knows the operands' types, and takes one result's type without them. */
static void say_signature(walker *walk, const stored_op *op, int hidden) {
    say(walk, " : ");
    if (op->result_count != 1) {
        say_operands(walk, op, hidden, true);
        say(walk, " -> ");
    }
    say(walk, "(");
    for (int i = 0; i < op->result_count; i++) {
        if (i) say(walk, ", ");
        say_type(walk, walk->values.at[op->first_result + i].type);
    }
    say(walk, ")");
}

static void spell_generic(walker *walk, const stored_op *op, op_role role, byte_range *regions,
                          int inner_first_visible) {
    int hidden = role == ROLE_RETURN ? walk->hidden_results : 0;
    for (int i = 0; i < op->result_count; i++) {
        say_value(walk, op->first_result + i);
        say(walk, i + 1 < op->result_count ? ", " : " = ");
    }
    say_name(walk, op, role);
    say_operands(walk, op, hidden, false);
    if (op->properties && op->encoding) put_properties(walk->state, op->encoding, *op->properties);
    /* The importer refuses this name, so that nothing is dropped in silence. */
    if (op->properties && !op->encoding) say(walk, " <{stored_properties}>");
    int first_visible = walk->first_visible;
    walk->first_visible = inner_first_visible;
    spell_regions(walk, op, regions);
    walk->first_visible = first_visible;
    say_attribute(walk, " ", op->attributes);
    say_signature(walk, op, hidden);
    put_location(walk->state, op->location);
}

/* The dictionaries of a function's arguments or results. There may be none at all. */
typedef struct {
    byte_range items;
    int left;
} port_attributes;

static port_attributes open_port_attributes(const entry *array) {
    port_attributes list = {open_array(array), 0};
    list.left = take_count(&list.items);
    return list;
}

static entry *next_port_attributes(walker *walk, port_attributes *list) {
    return list->left-- > 0 ? take_attribute(&walk->state->file, &list->items) : NULL;
}

/* Writes the arguments that the export's caller gives and its main does not take, from `position`
 * up to one that it does. Returns that one's position. */
static int say_dropped_arguments(walker *walk, const export_signature *signature, int position) {
    for (; position < signature->dropped.count && signature->dropped.at[position]; position++) {
        say(walk, position ? ", %unused" : "%unused");
        put_number(walk->state, walk->out, position);
        say(walk, ": ");
        say(walk, signature->dropped.at[position]);
    }
    return position;
}

static int hidden_argument_count(const export_signature *signature) {
    return (signature->platform >= 0) + signature->token_count;
}

static void say_function_arguments(walker *walk, const stored_block *block, const entry *attributes,
                                   const export_signature *signature) {
    port_attributes list = open_port_attributes(attributes);
    int position = 0;
    say(walk, "(");
    for (int i = 0; i < block->argument_count; i++) {
        entry *dictionary = next_port_attributes(walk, &list);
        if (i < hidden_argument_count(signature)) continue;
        position = say_dropped_arguments(walk, signature, position);
        if (position++) say(walk, ", ");
        say_argument(walk, block->first_argument + i);
        say_attribute(walk, " ", dictionary);
        put_argument_name(walk->state, block->locations[i]);
    }
    say_dropped_arguments(walk, signature, position);
    say(walk, ")");
}

static void say_function_results(walker *walk, const entry *type, const entry *attributes,
                                 int hidden) {
    const container *file = &walk->state->file;
    port_attributes list = open_port_attributes(attributes);
    byte_range types = open_function_type(walk->state, type);
    int argument_count = take_count(&types);
    spend_room(walk->state, (size_t)argument_count);
    for (int i = 0; i < argument_count; i++) take_type(file, &types);
    say(walk, " -> (");
    for (int i = 0, count = take_count(&types); i < count; i++) {
        entry *result = take_type(file, &types), *dictionary = next_port_attributes(walk, &list);
        if (i < hidden) continue;
        if (i > hidden) say(walk, ", ");
        say_type(walk, result);
        say_attribute(walk, " ", dictionary);
    }
    say(walk, ")");
}

/* An export's main makes its own platform index and tokens. */
static void define_hidden_arguments(walker *walk, const stored_op *op, const stored_block *block,
                                    const export_signature *signature) {
    for (int i = 0; i < hidden_argument_count(signature) && i < block->argument_count; i++) {
        begin_line(walk, op);
        say_value(walk, block->first_argument + i);
        if (i == 0 && signature->platform >= 0) {
            say(walk, " = stablehlo.constant dense<");
            put_number(walk->state, walk->out, signature->platform);
            say(walk, "> : ");
        } else {
            say(walk, " = stablehlo.create_token : ");
        }
        say_type(walk, walk->values.at[block->first_argument + i].type);
    }
}

/* In the pretty form, which alone gives its arguments' names. */
static void spell_function(walker *walk, const stored_op *op, byte_range *region) {
    static const export_signature as_written = {.platform = -1};
    const container *file = &walk->state->file;
    if (!op->properties || op->region_count != 1) fail_damaged(region, "a function is incomplete");
    byte_range properties = *op->properties;
    entry *argument_attributes = take_attribute(file, &properties);
    entry *type = take_attribute(file, &properties);
    entry *result_attributes = take_attribute(file, &properties);
    entry *name = take_attribute(file, &properties);
    const export_signature *signature = walk->state->signature;
    if (!signature || !span_is(spell_attribute(walk->state, name), "\"main\""))
        signature = &as_written;

    stored_block block = open_region(walk, region);
    say_attribute(walk, "func.func @", name);
    say_function_arguments(walk, &block, argument_attributes, signature);
    say_function_results(walk, type, result_attributes, signature->token_count);
    say(walk, " {");
    define_hidden_arguments(walk, op, &block, signature);
    walk->hidden_results = signature->token_count;
    finish_region(walk, region, &block);
    say(walk, "}");
}

/* Casts stand where Shardy's ops meet VHLO's, whose types are the same under other names. */
static void pass_through(walker *walk, const stored_op *op, const byte_range *in) {
    byte_range indices = op->operands;
    if (op->operand_count != 1 || op->result_count != 1 || op->region_count)
        fail_damaged(in, "a cast has one operand and one result");
    walk->values.at[op->first_result] = take_operand(walk, &indices);
}

static void spell_op(walker *walk, byte_range *in) {
    stored_op op = take_op(walk, in);
    op_role role = op.encoding ? op.encoding->role : ROLE_OP;
    if (role == ROLE_CAST) {
        pass_through(walk, &op, in);
        return;
    }
    byte_range section;
    int first_visible = walk->first_visible, inner_first_visible = first_visible;
    if (op.is_isolated && op.region_count) {
        section = take_section(in, &(unsigned){0});
        in = &section;
        inner_first_visible = walk->values.count;
    }
    begin_line(walk, &op);
    if (role == ROLE_FUNCTION) {
        walk->first_visible = inner_first_visible;
        spell_function(walk, &op, in);
        walk->first_visible = first_visible;
    } else {
        spell_generic(walk, &op, role, in, inner_first_visible);
    }
}

void spell_module(decoder *state) {
    walker walk = {state, &state->out, .depth = 0};
    EACH (i, state->file.op_names)
        PUSH(state->file.memory, walk.encodings, find_encoding(&state->file.op_names.at[i]));
    byte_range in = state->file.ops;
    bool has_arguments;
    if (take_flagged(&in, &has_arguments) != 1 || has_arguments)
        fail_damaged(&in, "expected one module");
    spell_op(&walk, &in);
    say(&walk, "\n");
}
