/* Parses ops and blocks, in the generic and the pretty form, into syntax. */
#include "ir/text/syntax.h"
#include "support/integer.h"

typedef struct {
    const char *name;
    int kind;
} named_kind;

static const named_kind other_ops[] = {
    {"return", SYNTAX_RETURN},
    {"func.return", SYNTAX_RETURN},
    {"stablehlo.return", SYNTAX_RETURN},
    {"sdy.return", SYNTAX_RETURN},
    {"call", SYNTAX_CALL},
    {"func.call", SYNTAX_CALL},
    {"stablehlo.composite", SYNTAX_COMPOSITE},
    {"stablehlo.if", IMPORT_IF},
    {"stablehlo.clamp", IMPORT_CLAMP},
    {"chlo.square", IMPORT_SQUARE},
    {"stablehlo.exp2", IMPORT_EXP2},
    {"stablehlo.log2", IMPORT_LOG2},
    {"chlo.conj", IMPORT_CONJUGATE},
    {"chlo.mulhi", IMPORT_MULTIPLY_HIGH},
    {"stablehlo.dot", IMPORT_DOT},
    {"stablehlo.map", IMPORT_MAP},
    {"stablehlo.get_dimension_size", IMPORT_DIMENSION_SIZE},
    {"stablehlo.replica_id", IMPORT_REPLICA_ID},
    {"stablehlo.create_token", IMPORT_TOKEN},
    {"stablehlo.after_all", IMPORT_TOKEN},
    {"stablehlo.tuple", SYNTAX_TUPLE},
    {"stablehlo.get_tuple_element", SYNTAX_TUPLE_ITEM},
    {"stablehlo.batch_norm_inference", IMPORT_BATCH_NORM_INFERENCE},
    {"stablehlo.batch_norm_training", IMPORT_BATCH_NORM_TRAINING},
    {"stablehlo.batch_norm_grad", IMPORT_BATCH_NORM_GRAD},
    {"stablehlo.dynamic_reshape", IMPORT_DYNAMIC_RESHAPE},
    {"stablehlo.dynamic_broadcast_in_dim", IMPORT_DYNAMIC_BROADCAST},
    {"stablehlo.dynamic_iota", IMPORT_DYNAMIC_IOTA},
    {"stablehlo.dynamic_pad", IMPORT_DYNAMIC_PAD},
    {"stablehlo.dynamic_gather", IMPORT_DYNAMIC_GATHER},
    {"stablehlo.dynamic_conv", IMPORT_DYNAMIC_CONVOLUTION},
    {"stablehlo.real_dynamic_slice", IMPORT_REAL_DYNAMIC_SLICE},
    {"stablehlo.rng", IMPORT_RNG},
    {"chlo.ragged_dot", IMPORT_RAGGED_DOT},
    {"chlo.scan", IMPORT_SCAN},
    {"stablehlo.broadcast", IR_BROADCAST},
    {"chlo.tan", IR_TAN},
    {"chlo.constant", IR_CONSTANT},
    {"sdy.constant", IR_CONSTANT},
    {"sdy.reshard", IR_CONSTRAINT},
    {"sdy.sharding_group", IMPORT_SHARDING_GROUP},
    {"sdy.propagation_barrier", SYNTAX_PROPAGATION_BARRIER},
    {"stablehlo.send", SYNTAX_SEND},
    {"stablehlo.recv", SYNTAX_RECEIVE},
    {"stablehlo.collective_broadcast", SYNTAX_COLLECTIVE_BROADCAST},
};

/* The fields inside these count as the op's own attributes. */
static const char *const structures[] = {"#stablehlo.gather<", "#stablehlo.scatter<",
                                         "#stablehlo.dot<", "#chlo.ragged_dot<"};

/* The values that one name stands for. */
typedef struct {
    syntax_value *at;
    int64_t count;
    const syntax_block *block;
} binding;

typedef struct {
    span name;
    int64_t count;
} result_name;

const char *syntax_kind_name(int kind) {
    if (kind < IR_OP_COUNT) return ir_ops[kind].name;
    for (int i = 0; i < COUNT_OF(other_ops); i++)
        if (other_ops[i].kind == kind) return other_ops[i].name;
    return ir_ops[kind == IMPORT_PHILOX ? IR_RANDOM_BITS : IR_CALL].name;
}

int syntax_kind_named(span name) {
    for (int op = 0; op < IR_OP_COUNT; op++)
        if (span_is(name, ir_ops[op].name) && !is_internal_op((ir_op)op)) return op;
    for (int i = 0; i < COUNT_OF(other_ops); i++)
        if (span_is(name, other_ops[i].name)) return other_ops[i].kind;
    return -1;
}

static int parse_kind(syntax_module *source) {
    scanner *in = &source->in;
    const char *position = scan_position(in);
    if (!scan_at_word(in) && scan_peek(in) != '"') scan_fail_expecting(in, "an op");
    span name = scan_word_or_quoted(in);
    void **known = table_slot(&source->kinds, name.at, (size_t)name.size);
    if (!*known) {
        int kind = syntax_kind_named(name);
        if (kind < 0) {
            scan_refuse(in, position, "the op %.*s is not supported", SHOWN(name));
            return SYNTAX_UNKNOWN;
        }
        *known = COPY_ARRAY(in->scratch, int, &kind, 1);
    }
    return *(int *)*known;
}

bool seek_attribute(scanner *in, const syntax_attributes *attributes, const char *name) {
    if (!name) return false;
    EACH (i, *attributes) {
        syntax_attribute *attribute = &attributes->at[i];
        if (*name ? !span_is(attribute->name, name) : attribute->name.size || attribute->used)
            continue;
        attribute->used = true;
        in->cursor = attribute->value ? attribute->value : attribute->name.at;
        return true;
    }
    return false;
}

void require_attribute(scanner *in, const syntax_op *op, const char *name, const char *pretty) {
    if (!seek_attribute(in, &op->attributes, name) && !seek_attribute(in, &op->attributes, pretty))
        scan_fail(in, op->position, WF_ERROR_PARSE, "%s needs the attribute %s",
                  syntax_kind_name(op->kind), name);
}

static void add_value(scanner *in, syntax_attributes *attributes, span name) {
    PUSH(in->scratch, *attributes, {name, scan_position(in), false});
    scan_skip_value(in);
}

void parse_fields(scanner *in, syntax_attributes *attributes, const char *closing) {
    for (int i = 0; scan_more(in, i, closing); i++) {
        span name = scan_word(in);
        scan_expect(in, "=");
        add_value(in, attributes, name);
    }
}

static bool accept_structure(scanner *in) {
    for (int i = 0; i < COUNT_OF(structures); i++)
        if (scan_accept(in, structures[i])) return true;
    return false;
}

void parse_dictionary(scanner *in, syntax_attributes *attributes) {
    if (!scan_accept(in, "{")) return;
    for (int i = 0; scan_more(in, i, "}"); i++) {
        span name = scan_word_or_quoted(in);
        if (!scan_accept(in, "=")) {
            PUSH(in->scratch, *attributes, {name, NULL, false});
        } else if (accept_structure(in)) {
            parse_fields(in, attributes, ">");
        } else {
            add_value(in, attributes, name);
            if (scan_accept(in, ":")) scan_skip_value(in);
        }
    }
}

static void bind(syntax_module *source, span name, syntax_value *values, int64_t count) {
    scanner *in = &source->in;
    void **slot = table_slot(&source->values, name.at, (size_t)name.size);
    if (!*slot) *slot = NEW(in->scratch, binding);
    binding *bound = *slot;
    if (bound->block && !bound->block->closed)
        scan_fail(in, name.at - 1, WF_ERROR_PARSE, "%%%.*s is defined twice", SHOWN(name));
    *bound = (binding){values, count, source->block};
}

static syntax_value *parse_operand(syntax_module *source) {
    scanner *in = &source->in;
    const char *position = scan_position(in);
    span name = scan_name(in, '%');
    int64_t index = scan_accept(in, "#") ? scan_integer(in) : 0;
    const binding *bound = table_find(&source->values, name.at, (size_t)name.size);
    if (!bound || bound->block->closed)
        scan_fail(in, position, WF_ERROR_PARSE, "%%%.*s is not defined here", SHOWN(name));
    if (index < 0 || index >= bound->count)
        scan_fail(in, position, WF_ERROR_PARSE, "%%%.*s has no result #%lld", SHOWN(name),
                  (long long)index);
    syntax_value *value = &bound->at[index];
    return value->leaves && !as_tuple(value->type) ? value->leaves[0] : value;
}

static void parse_operand_list(syntax_module *source, syntax_op *op) {
    scan_expect(&source->in, "(");
    for (int i = 0; scan_more(&source->in, i, ")"); i++)
        PUSH(source->in.scratch, op->operands, parse_operand(source));
}

/* (T, T), or T alone, or T, T where `bare_list` allows. */
static void parse_types(scanner *in, syntax_types *types, bool bare_list) {
    if (scan_accept(in, "(")) {
        for (int i = 0; scan_more(in, i, ")"); i++) PUSH(in->scratch, *types, scan_type(in));
        return;
    }
    do PUSH(in->scratch, *types, scan_type(in));
    while (bare_list && scan_accept(in, ","));
}

void parse_function_type(scanner *in, syntax_types *inputs, syntax_types *outputs) {
    parse_types(in, inputs, false);
    scan_expect(in, "->");
    parse_types(in, outputs, false);
}

static void check_operand_type(scanner *in, const syntax_op *op, int index,
                               const ir_type *written) {
    const ir_type *actual = op->operands.at[index]->type;
    if (actual != written && !ir_type_equal(*actual, *written))
        scan_fail(in, op->position, WF_ERROR_TYPE, "%s: operand %d is %s, but is written as %s",
                  syntax_kind_name(op->kind), index, ir_type_name(*actual).text,
                  ir_type_name(*written).text);
}

static void check_operand_types(scanner *in, const syntax_op *op, syntax_types written) {
    if (written.count != op->operands.count)
        scan_fail(in, op->position, WF_ERROR_PARSE, "%s has %d operands, but types for %d",
                  syntax_kind_name(op->kind), op->operands.count, written.count);
    EACH (i, written) check_operand_type(in, op, i, written.at[i]);
}

static void set_results(scanner *in, syntax_op *op, const ir_type *const *types, int count) {
    op->result_count = count;
    op->results = NEW_ARRAY(in->scratch, syntax_value, count);
    for (int i = 0; i < count; i++) op->results[i].type = types[i];
}

/* Without an arrow, the list is of the operands where the op only hands them on, and otherwise
 * ends with the type of the one result. */
static void parse_signature(scanner *in, syntax_op *op) {
    syntax_types inputs = {0}, outputs = {0};
    scan_expect(in, ":");
    parse_types(in, &inputs, true);
    if (scan_accept(in, "->")) {
        parse_types(in, &outputs, false);
        check_operand_types(in, op, inputs);
        set_results(in, op, outputs.at, outputs.count);
    } else if (op->kind == SYNTAX_RETURN || op->kind == IR_WHILE || op->kind == IR_BARRIER) {
        check_operand_types(in, op, inputs);
        if (op->kind != SYNTAX_RETURN) set_results(in, op, inputs.at, inputs.count);
    } else if (inputs.count) {
        set_results(in, op, &inputs.at[inputs.count - 1], 1);
    }
}

syntax_block *open_block(syntax_module *source) {
    if (source->depth++ > IR_MAX_DEPTH)
        error_raise(WF_ERROR_LIMIT, "regions are nested past the limit of %d", IR_MAX_DEPTH);
    syntax_block *outer = source->block;
    source->block = NEW(source->in.scratch, syntax_block);
    return outer;
}

static syntax_value *new_parameter(syntax_module *source, const ir_type *type) {
    syntax_value *value = NEW(source->in.scratch, syntax_value);
    value->type = type;
    push_leaves(source->in.scratch, &source->block->parameters, value);
    return value;
}

void add_parameter(syntax_module *source, span name, const ir_type *type) {
    bind(source, name, new_parameter(source, type), 1);
}

static void parse_parameters(syntax_module *source) {
    scanner *in = &source->in;
    scan_expect(in, "(");
    for (int i = 0; scan_more(in, i, ")"); i++) {
        span name = scan_name(in, '%');
        scan_expect(in, ":");
        add_parameter(source, name, scan_type(in));
        parse_location(in);
    }
}

static syntax_block *open_region(syntax_module *source, syntax_op *op) {
    syntax_block *outer = open_block(source);
    PUSH(source->in.scratch, op->regions, source->block);
    return outer;
}

static void close_block(syntax_module *source, syntax_block *outer) {
    source->block->closed = true;
    source->block = outer;
    source->depth--;
}

static syntax_op *new_op(syntax_module *source, int kind, const char *position) {
    scanner *in = &source->in;
    syntax_op *op = NEW(in->scratch, syntax_op);
    ir_location place = scan_location(in, position);
    *op = (syntax_op){kind, position, place.line, place.column, .location = NULL};
    PUSH(in->scratch, source->block->ops, op);
    source->function->op_count += kind != SYNTAX_RETURN;
    if (kind == SYNTAX_CALL || kind == SYNTAX_COMPOSITE)
        PUSH(in->scratch, source->function->calls, op);
    return op;
}

/* An optional ({region}, ...), and then an optional dictionary. */
static void parse_regions(syntax_module *source, syntax_op *op) {
    scanner *in = &source->in;
    if (scan_accept(in, "("))
        for (int i = 0; scan_more(in, i, ")"); i++) parse_block(source, open_region(source, op));
    parse_dictionary(in, &op->attributes);
}

/* "name"(operands) <{properties}> ({region}, ...) {attributes} : (types) -> types */
static void parse_generic(syntax_module *source, syntax_op *op) {
    scanner *in = &source->in;
    parse_operand_list(source, op);
    if (scan_accept(in, "<")) {
        parse_dictionary(in, &op->attributes);
        scan_expect(in, ">");
    }
    parse_regions(source, op);
    parse_signature(in, op);
}

/* An operand, a list of them, name = value, or a value alone. */
static void parse_item(syntax_module *source, syntax_op *op) {
    scanner *in = &source->in;
    const char *position = scan_position(in);
    if (scan_peek(in) == '%') {
        PUSH(in->scratch, op->operands, parse_operand(source));
        if (scan_peek(in) == '%') scan_fail_expecting(in, "','");
        return;
    }
    span name = scan_at_word(in) ? scan_word(in) : (span){0};
    if (!name.size || !scan_accept(in, "=")) {
        in->cursor = position;
        add_value(in, &op->attributes, (span){0});
    } else if (span_is(name, "window") && scan_accept(in, "{")) {
        parse_fields(in, &op->attributes, "}");
    } else {
        add_value(in, &op->attributes, name);
    }
}

/* Stops before the types, or before a second list in parentheses. */
static void parse_items(syntax_module *source, syntax_op *op) {
    scanner *in = &source->in;
    if (scan_peek(in) == '@') add_value(in, &op->attributes, (span){0});
    if (scan_accept(in, "("))
        for (int i = 0; scan_more(in, i, ")"); i++) parse_item(source, op);
    for (char next; (next = scan_peek(in)) != ':' && next != '(';) {
        if (next == '{') {
            parse_dictionary(in, &op->attributes);
            continue;
        }
        if (!next || next == '}' || next == '=') scan_fail_expecting(in, "':' and the op's types");
        parse_item(source, op);
        scan_accept(in, ",");
    }
}

/* The region that `applies stablehlo.add` stands for. */
static void add_combiner(syntax_module *source, syntax_op *op, int kind) {
    arena *scratch = source->in.scratch;
    const ir_type *scalar = op->operands.at[op->operands.count - 1]->type;
    syntax_block *outer = open_region(source, op);
    syntax_op *combine = new_op(source, kind, op->position);
    for (int i = 0; i < 2; i++) PUSH(scratch, combine->operands, new_parameter(source, scalar));
    set_results(&source->in, combine, &scalar, 1);
    syntax_op *finish = new_op(source, SYNTAX_RETURN, op->position);
    PUSH(scratch, finish->operands, combine->results);
    close_block(source, outer);
}

/* reducer(%a: T, %b: T) (%c: U, %d: U) {...}, whose block takes a, c, b, d. */
static void parse_reducer(syntax_module *source, syntax_op *op) {
    scanner *in = &source->in;
    scan_expect(in, "reducer");
    syntax_block *outer = open_region(source, op);
    syntax_values *parameters = &source->block->parameters;
    for (int pairs = 1; scan_peek(in) == '('; pairs++) {
        parse_parameters(source);
        if (parameters->count != 2 * pairs)
            error_raise(WF_ERROR_PARSE, "a reducer's parameters come in pairs");
    }
    syntax_value **written =
        COPY_ARRAY(in->scratch, syntax_value *, (void *)parameters->at, parameters->count);
    EACH (i, *parameters) parameters->at[i / 2 + i % 2 * (parameters->count / 2)] = written[i];
    parse_block(source, outer);
}

static void parse_reduce(syntax_module *source, syntax_op *op) {
    scanner *in = &source->in;
    syntax_values initial = {0};
    do {
        scan_expect(in, "(");
        PUSH(in->scratch, op->operands, parse_operand(source));
        scan_expect(in, "init");
        scan_expect(in, ":");
        PUSH(in->scratch, initial, parse_operand(source));
        scan_expect(in, ")");
    } while (scan_accept(in, ","));
    EACH (i, initial) PUSH(in->scratch, op->operands, initial.at[i]);
    if (scan_accept(in, "applies")) {
        int kind = parse_kind(source);
        if (kind >= IR_OP_COUNT) error_raise(WF_ERROR_PARSE, "a reduction cannot apply this op");
        add_combiner(source, op, kind);
    }
    scan_expect(in, "across");
    parse_items(source, op);
    parse_signature(in, op);
    if (!op->regions.count) parse_reducer(source, op);
}

static void parse_while(syntax_module *source, syntax_op *op) {
    scanner *in = &source->in;
    LIST(span) names = {0};
    scan_expect(in, "(");
    for (int i = 0; scan_more(in, i, ")"); i++) {
        PUSH(in->scratch, names, scan_name(in, '%'));
        parse_location(in);
        scan_expect(in, "=");
        PUSH(in->scratch, op->operands, parse_operand(source));
    }
    if (names.count) parse_signature(in, op);
    if (scan_accept(in, "attributes")) parse_dictionary(in, &op->attributes);
    for (int region = 0; region < 2; region++) {
        scan_expect(in, region ? "do" : "cond");
        syntax_block *outer = open_region(source, op);
        EACH (i, names) add_parameter(source, names.at[i], op->operands.at[i]->type);
        parse_block(source, outer);
    }
}

/* chlo.scan(inputs) inits (carries) dimension=0 attributes {...} {region} : types */
static void parse_scan(syntax_module *source, syntax_op *op) {
    scanner *in = &source->in;
    parse_operand_list(source, op);
    op->input_count = op->operands.count;
    scan_expect(in, "inits");
    parse_operand_list(source, op);
    parse_item(source, op);
    if (scan_accept(in, "attributes")) parse_dictionary(in, &op->attributes);
    parse_block(source, open_region(source, op));
    parse_signature(in, op);
}

static void parse_pretty(syntax_module *source, syntax_op *op) {
    scanner *in = &source->in;
    if (op->kind == IR_REDUCE) {
        parse_reduce(source, op);
    } else if (op->kind == IR_WHILE) {
        parse_while(source, op);
    } else if (op->kind == IMPORT_SCAN) {
        parse_scan(source, op);
    } else if (op->kind == IR_BARRIER && scan_accept(in, "(")) {
        scan_expect(in, ")");
    } else if (op->kind != SYNTAX_RETURN || scan_peek(in) == '%') {
        parse_items(source, op);
        if (op->kind == SYNTAX_COMPOSITE) parse_regions(source, op);
        if (op->kind == IR_MANUAL) {
            syntax_block *outer = open_region(source, op);
            parse_parameters(source);
            parse_block(source, outer);
            parse_dictionary(in, &op->attributes);
        }
        parse_signature(in, op);
    }
}

/* Its parameters are a pair for each of the scalars that make the second half of the operands. */
static void call_as_comparator(syntax_module *source, const syntax_op *op, syntax_op *call) {
    static const ir_type truth = {.dtype = WF_BOOL};
    int first_scalar = op->operands.count / 2;
    for (int i = 2 * first_scalar; i < 2 * op->operands.count; i++)
        PUSH(source->in.scratch, call->operands,
             new_parameter(source, op->operands.at[i / 2]->type));
    set_results(&source->in, call, (const ir_type *[]){&truth}, 1);
}

/* An array for each result is followed by as many initial values. */
static void call_as_reducer(syntax_module *source, const syntax_op *op, syntax_op *call) {
    int count = op->result_count;
    const ir_type **types = NEW_ARRAY(source->in.scratch, const ir_type *, count);
    for (int i = 0; i < count; i++) types[i] = op->operands.at[count + i]->type;
    for (int i = 0; i < 2 * count; i++)
        PUSH(source->in.scratch, call->operands, new_parameter(source, types[i % count]));
    set_results(&source->in, call, types, count);
}

/* A custom call names its comparator or its reducer. This makes it a region, which calls that
 * function. */
static void add_called_region(syntax_module *source, syntax_op *op) {
    scanner *in = &source->in;
    const char *end = in->cursor;
    if (seek_attribute(in, &op->attributes, "called_computations") && scan_accept(in, "[") &&
        scan_peek(in) == '@') {
        syntax_block *outer = open_region(source, op);
        syntax_op *call = new_op(source, SYNTAX_CALL, op->position);
        add_value(in, &call->attributes, (span){0});
        if (op->operands.count == 2 * op->result_count + DYNAMIC_WINDOW_LISTS)
            call_as_reducer(source, op, call);
        else
            call_as_comparator(source, op, call);
        syntax_op *finish = new_op(source, SYNTAX_RETURN, op->position);
        for (int i = 0; i < call->result_count; i++)
            PUSH(in->scratch, finish->operands, &call->results[i]);
        close_block(source, outer);
    }
    in->cursor = end;
}

static syntax_op *parse_op(syntax_module *source) {
    scanner *in = &source->in;
    LIST(result_name) names = {0};
    int64_t named = 0;
    if (scan_peek(in) == '%')
        for (int i = 0; scan_more(in, i, "="); i++) {
            result_name result = {scan_name(in, '%'), 1};
            if (scan_accept(in, ":")) result.count = clamp_i64(scan_integer(in), 0, INT32_MAX);
            named += result.count;
            PUSH(in->scratch, names, result);
        }
    const char *position = scan_position(in);
    bool generic = scan_peek(in) == '"';
    int first_refusal = in->refusals.count;
    syntax_op *op = new_op(source, parse_kind(source), position);
    generic ? parse_generic(source, op) : parse_pretty(source, op);
    op->location = parse_location(in);
    if (op->kind == IR_CALL) add_called_region(source, op);
    op->first_refusal = first_refusal;
    if (!op->regions.count || op->kind == SYNTAX_UNKNOWN)
        op->refusal_count = in->refusals.count - first_refusal;
    if (names.count && named != op->result_count)
        scan_fail(in, position, WF_ERROR_PARSE, "%s has %d results, but names for %lld",
                  syntax_kind_name(op->kind), op->result_count, (long long)named);
    syntax_value *next = op->results;
    EACH (i, names) {
        if (!names.at[i].count) scan_fail(in, position, WF_ERROR_PARSE, "a name needs a result");
        bind(source, names.at[i].name, next, names.at[i].count);
        next += names.at[i].count;
    }
    if (!flatten_op(in, op)) source->block->ops.count--;
    return op;
}

void parse_block(syntax_module *source, syntax_block *outer) {
    scanner *in = &source->in;
    scan_expect(in, "{");
    if (scan_peek(in) == '^') {
        scan_name(in, '^');
        if (scan_peek(in) == '(') parse_parameters(source);
        scan_expect(in, ":");
    }
    do {
        if (scan_peek(in) == '}') scan_fail_expecting(in, "a return before the region ends");
    } while (parse_op(source)->kind != SYNTAX_RETURN);
    scan_expect(in, "}");
    close_block(source, outer);
}
