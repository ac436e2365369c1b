/* Links calls to their functions, and measures the program before any of it is inlined. */
#include "ir/text/spelling.h"

static void check_port(scanner *in, const char *position, const char *what, int index,
                       const ir_type *given, const syntax_function *function,
                       const syntax_ports *ports) {
    if (!ir_type_equal(*given, *ports->at[index].type))
        scan_fail(in, position, WF_ERROR_TYPE, "%s %d is %s, but @%.*s declares %s", what, index,
                  ir_type_name(*given).text, SHOWN(function->name),
                  ir_type_name(*ports->at[index].type).text);
}

static void check_count(scanner *in, const char *position, const char *what, int given,
                        const syntax_function *function, const syntax_ports *ports) {
    if (given != ports->count)
        scan_fail(in, position, WF_ERROR_TYPE, "there are %d %ss here, but @%.*s declares %d",
                  given, what, SHOWN(function->name), ports->count);
}

static void check_values(scanner *in, const char *position, const char *what, syntax_values values,
                         const syntax_function *function, const syntax_ports *ports) {
    check_count(in, position, what, values.count, function, ports);
    EACH (i, values) check_port(in, position, what, i, values.at[i]->type, function, ports);
}

static void begin_measuring(scanner *in, syntax_function *function, syntax_function *caller) {
    const syntax_block *body = function->body;
    const syntax_op *finish = body->ops.at[body->ops.count - 1];
    check_values(in, function->position, "argument", body->parameters, function,
                 &function->arguments);
    check_values(in, finish->position, "result", finish->operands, function, &function->results);
    function->state = MEASURING;
    function->caller = caller;
}

/* A composite has no structures, and lists this one's fields in the order of their spellings. */
static void name_ragged_dimensions(scanner *in, syntax_op *op) {
    if (!seek_attribute(in, &op->attributes, "ragged_dot_dimension_numbers")) return;
    const attribute_spelling *fields = op_spellings[IMPORT_RAGGED_DOT].at;
    scan_expect(in, "[");
    for (int i = 0; scan_more(in, i, "]"); i++) {
        if (!fields[i].name) scan_fail_expecting(in, "']'");
        span name = {fields[i].name, (int)strlen(fields[i].name)};
        PUSH(in->scratch, op->attributes, {name, scan_position(in), false});
        scan_skip_value(in);
        if (scan_accept(in, ":")) scan_skip_value(in);
    }
}

/* Serialising turns CHLO's ops, and elementwise ones newer than its target, into composites. */
static syntax_op *find_named_op(scanner *in, const syntax_op *composite) {
    const syntax_attributes *attributes = &composite->attributes;
    if (seek_attribute(in, attributes, "version") && scan_integer(in) > 1) return NULL;
    if (!seek_attribute(in, attributes, "name") && !seek_attribute(in, attributes, "")) return NULL;
    span name = scan_quoted(in);
    int kind = syntax_kind_named(name);
    if (kind < 0) return NULL;
    bool is_elementwise = kind < IR_OP_COUNT && ir_ops[kind].op_class == CLASS_ELEMENTWISE;
    if (!is_elementwise && strncmp(name.at, "chlo.", 5) != 0) return NULL;
    syntax_op *op = COPY_ARRAY(in->scratch, syntax_op, composite, 1);
    op->kind = kind;
    op->attributes = (syntax_attributes){0};
    if (seek_attribute(in, attributes, "composite_attributes"))
        parse_dictionary(in, &op->attributes);
    if (kind == IMPORT_RAGGED_DOT) name_ragged_dimensions(in, op);
    return op;
}

static void link_call(syntax_module *source, syntax_op *call) {
    scanner *in = &source->in;
    bool composite = call->kind == SYNTAX_COMPOSITE;
    require_attribute(in, call, composite ? "decomposition" : "callee", composite ? NULL : "");
    span name = scan_name(in, '@');
    syntax_function *callee = table_find(&source->functions, name.at, (size_t)name.size);
    if (!callee) scan_fail(in, call->position, WF_ERROR_PARSE, "@%.*s is not defined", SHOWN(name));
    if (callee->state == MEASURING)
        scan_fail(in, call->position, WF_ERROR_UNSUPPORTED,
                  "the call to @%.*s is recursive, which is not supported", SHOWN(name));
    check_values(in, call->position, "argument", call->operands, callee, &callee->arguments);
    check_count(in, call->position, "result", call->result_count, callee, &callee->results);
    EACH (i, callee->results)
        check_port(in, call->position, "result", i, call->results[i].type, callee,
                   &callee->results);
    if (composite) call->named = find_named_op(in, call);
    call->callee = callee;
}

/* A call counts as an op, so that a tree of calls to nothing is refused too. */
static void measure(syntax_module *source, syntax_function *entry) {
    scanner *in = &source->in;
    begin_measuring(in, entry, NULL);
    for (syntax_function *function = entry; function;) {
        if (function->op_count > IR_MAX_NODES)
            scan_fail(in, function->position, WF_ERROR_LIMIT,
                      "@%.*s is past the limit of 10 million ops after inlining",
                      SHOWN(function->name));
        if (function->next == function->calls.count) {
            function->state = MEASURED;
            function = function->caller;
            continue;
        }
        syntax_op *call = function->calls.at[function->next];
        if (!call->callee) link_call(source, call);
        if (call->callee->state == MEASURED) {
            function->op_count += call->callee->op_count;
            function->next++;
        } else {
            begin_measuring(in, call->callee, function);
            function = call->callee;
        }
    }
}

syntax_function *link_functions(syntax_module *source) {
    syntax_function *entry = table_find(&source->functions, "main", 4);
    if (!entry && source->functions.count == 1) entry = source->function_list.at[0];
    if (!entry)
        scan_fail(&source->in, source->function_list.at[0]->position, WF_ERROR_PARSE,
                  "there are several functions, and none is called @main");
    measure(source, entry);
    return entry;
}
