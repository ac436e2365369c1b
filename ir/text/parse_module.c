/* Parses what lies around the ops: the module, its meshes, its functions and its locations. */
#include "ir/text/sdy.h"
#include "support/integer.h"

const char *parse_location(scanner *in) {
    if (!scan_accept(in, "loc")) return NULL;
    if (scan_peek(in) != '(') scan_fail_expecting(in, "'('");
    const char *inside = in->cursor + 1;
    scan_skip_brackets(in);
    return inside;
}

static int scan_small_integer(scanner *in) {
    return scan_at_number(in) ? (int)clamp_i64(scan_integer(in), 0, INT32_MAX) : 0;
}

/* After a string: "file":line:column. Each file's name is kept once. */
static ir_location read_file_location(syntax_module *source, span quoted) {
    scanner *in = &source->in;
    ir_location found = {.line = scan_small_integer(in)};
    if (scan_accept(in, ":")) found.column = scan_small_integer(in);
    /* With its quote, a file's name cannot be taken for an alias. */
    void **file = table_slot(&source->locations, quoted.at - 1, (size_t)quoted.size + 1);
    if (!*file) {
        in->cursor = quoted.at - 1;
        *file = (void *)scan_string(in, in->memory).at;
    }
    found.file = *file;
    return found;
}

/* Which frame of a Python stack is wanted. An alias keeps one of each. */
typedef enum { FRAME_INNERMOST, FRAME_OWN, FRAME_KINDS } frame_kind;

static bool is_installed(const char *file) {
    return strstr(file, "site-packages") || strstr(file, "dist-packages");
}

/* The first file in a location is the innermost frame, however names and call sites wrap it. */
static bool find_frame(syntax_module *source, const char *position, frame_kind wanted,
                       ir_location *found) {
    scanner *in = &source->in;
    if (!position) return false;
    in->cursor = position;
    for (int64_t depth = 1; depth > 0 && scan_peek(in);) {
        char next = scan_peek(in);
        if (next == '"') {
            span quoted = scan_quoted(in);
            if (!scan_accept(in, ":")) continue;
            const char *numbers = in->cursor;
            ir_location frame = read_file_location(source, quoted);
            in->cursor = numbers;
            if (wanted == FRAME_OWN && is_installed(frame.file)) continue;
            *found = frame;
            return true;
        }
        if (next == '#') {
            span alias = scan_name(in, '#');
            const ir_location *known = table_find(&source->locations, alias.at, (size_t)alias.size);
            if (!known || !known[wanted].file) continue;
            *found = known[wanted];
            return true;
        }
        depth += (next == '(') - (next == ')');
        in->cursor++;
    }
    return false;
}

bool find_user_location(syntax_module *source, const char *position, ir_location *found) {
    return find_frame(source, position, FRAME_INNERMOST, found);
}

bool find_own_location(syntax_module *source, const char *position, ir_location *found) {
    return find_frame(source, position, FRAME_OWN, found);
}

/* An alias uses only earlier ones, so each is resolved where it stands. */
static void parse_location_alias(syntax_module *source) {
    scanner *in = &source->in;
    span alias = scan_name(in, '#');
    scan_expect(in, "=");
    const char *inside = parse_location(in), *end = in->cursor;
    if (!inside) error_raise(WF_ERROR_UNSUPPORTED, "only a location may have an alias");
    ir_location frames[FRAME_KINDS] = {{0}};
    if (find_user_location(source, inside, &frames[FRAME_INNERMOST])) {
        find_own_location(source, inside, &frames[FRAME_OWN]);
        *table_slot(&source->locations, alias.at, (size_t)alias.size) =
            COPY_ARRAY(in->scratch, ir_location, frames, FRAME_KINDS);
    }
    in->cursor = end;
}

static void declare(syntax_module *source, table *symbols, span name, void *symbol) {
    void **slot = table_slot(symbols, name.at, (size_t)name.size);
    if (*slot)
        scan_fail(&source->in, name.at, WF_ERROR_PARSE, "@%.*s is defined twice", SHOWN(name));
    *slot = symbol;
}

/* The parts of a generic op that has no operands and no results, before and after its region. */
static void parse_generic_head(scanner *in, syntax_attributes *attributes) {
    scan_expect(in, "(");
    scan_expect(in, ")");
    if (!scan_accept(in, "<")) return;
    parse_dictionary(in, attributes);
    scan_expect(in, ">");
}

static void parse_generic_tail(scanner *in, syntax_attributes *attributes) {
    parse_dictionary(in, attributes);
    scan_expect(in, ":");
    scan_skip_value(in);
}

static void seek_required(scanner *in, const syntax_attributes *attributes, const char *name) {
    if (!seek_attribute(in, attributes, name))
        error_raise(WF_ERROR_PARSE, "the attribute %s is missing before this", name);
}

static void define_mesh(syntax_module *source, span name) {
    const ir_mesh *mesh = read_mesh(&source->in, name);
    declare(source, &source->meshes, name, (void *)mesh);
    if (mesh->axis_count) PUSH(source->in.memory, source->mesh_list, mesh);
}

static void parse_mesh(syntax_module *source) {
    syntax_attributes ignored = {0};
    span name = scan_name(&source->in, '@');
    scan_expect(&source->in, "=");
    define_mesh(source, name);
    parse_dictionary(&source->in, &ignored);
}

static void parse_generic_mesh(syntax_module *source) {
    scanner *in = &source->in;
    syntax_attributes attributes = {0};
    parse_generic_head(in, &attributes);
    parse_generic_tail(in, &attributes);
    const char *end = in->cursor;
    seek_required(in, &attributes, "sym_name");
    span name = scan_quoted(in);
    seek_required(in, &attributes, "mesh");
    define_mesh(source, name);
    in->cursor = end;
}

static syntax_function *open_function(syntax_module *source) {
    source->function = NEW(source->in.scratch, syntax_function);
    source->function->position = scan_position(&source->in);
    PUSH(source->in.scratch, source->function_list, source->function);
    return source->function;
}

static syntax_port parse_port(scanner *in) {
    syntax_port port = {.type = scan_type(in)};
    parse_dictionary(in, &port.attributes);
    port.location = parse_location(in);
    return port;
}

static void parse_function(syntax_module *source) {
    scanner *in = &source->in;
    syntax_function *function = open_function(source);
    if (!scan_accept(in, "public")) scan_accept(in, "private");
    function->name = scan_name(in, '@');
    declare(source, &source->functions, function->name, function);
    open_block(source);
    function->body = source->block;
    scan_expect(in, "(");
    for (int i = 0; scan_more(in, i, ")"); i++) {
        span name = scan_name(in, '%');
        scan_expect(in, ":");
        PUSH(in->scratch, function->arguments, parse_port(in));
        add_parameter(source, name, function->arguments.at[i].type);
    }
    if (scan_accept(in, "->")) {
        if (!scan_accept(in, "(")) {
            PUSH(in->scratch, function->results, {.type = scan_type(in)});
        } else {
            for (int i = 0; scan_more(in, i, ")"); i++)
                PUSH(in->scratch, function->results, parse_port(in));
        }
    }
    syntax_attributes ignored = {0};
    if (scan_accept(in, "attributes")) parse_dictionary(in, &ignored);
    function->arguments = flatten_ports(in->scratch, function->arguments);
    function->results = flatten_ports(in->scratch, function->results);
    parse_block(source, NULL);
}

static syntax_ports generic_ports(scanner *in, syntax_types types,
                                  const syntax_attributes *attributes, const char *name) {
    syntax_ports ports = {0};
    EACH (i, types) PUSH(in->scratch, ports, {.type = types.at[i]});
    if (!seek_attribute(in, attributes, name)) return ports;
    scan_expect(in, "[");
    for (int i = 0; scan_more(in, i, "]"); i++) {
        if (i == ports.count) error_raise(WF_ERROR_PARSE, "%s has too many items", name);
        parse_dictionary(in, &ports.at[i].attributes);
    }
    return ports;
}

static void parse_generic_function(syntax_module *source) {
    scanner *in = &source->in;
    syntax_function *function = open_function(source);
    syntax_attributes attributes = {0};
    parse_generic_head(in, &attributes);
    scan_expect(in, "(");
    open_block(source);
    function->body = source->block;
    parse_block(source, NULL);
    scan_expect(in, ")");
    parse_generic_tail(in, &attributes);

    const char *end = in->cursor;
    seek_required(in, &attributes, "sym_name");
    function->name = scan_quoted(in);
    declare(source, &source->functions, function->name, function);
    syntax_types inputs = {0}, outputs = {0};
    seek_required(in, &attributes, "function_type");
    parse_function_type(in, &inputs, &outputs);
    function->arguments =
        flatten_ports(in->scratch, generic_ports(in, inputs, &attributes, "arg_attrs"));
    function->results =
        flatten_ports(in->scratch, generic_ports(in, outputs, &attributes, "res_attrs"));
    in->cursor = end;
}

static bool parse_definition(syntax_module *source) {
    static const struct {
        const char *token;
        void (*parse)(syntax_module *);
    } definitions[] = {{"func.func", parse_function},
                       {"\"func.func\"", parse_generic_function},
                       {"sdy.mesh", parse_mesh},
                       {"\"sdy.mesh\"", parse_generic_mesh}};
    for (int i = 0; i < COUNT_OF(definitions); i++) {
        if (!scan_accept(&source->in, definitions[i].token)) continue;
        definitions[i].parse(source);
        parse_location(&source->in);
        return true;
    }
    return false;
}

static void parse_module_body(syntax_module *source) {
    scan_expect(&source->in, "{");
    while (!scan_accept(&source->in, "}"))
        if (!parse_definition(source)) scan_fail_expecting(&source->in, "func.func or '}'");
}

static bool parse_module_op(syntax_module *source) {
    scanner *in = &source->in;
    if (scan_accept(in, "module") || scan_accept(in, "builtin.module")) {
        if (scan_peek(in) == '@') source->name = scan_name(in, '@');
        if (scan_accept(in, "attributes")) parse_dictionary(in, &source->attributes);
        parse_module_body(source);
    } else if (scan_accept(in, "\"builtin.module\"")) {
        parse_generic_head(in, &source->attributes);
        scan_expect(in, "(");
        parse_module_body(source);
        scan_expect(in, ")");
        parse_generic_tail(in, &source->attributes);
        const char *end = in->cursor;
        if (seek_attribute(in, &source->attributes, "sym_name")) source->name = scan_quoted(in);
        in->cursor = end;
    } else {
        return false;
    }
    parse_location(in);
    return true;
}

void parse_module(syntax_module *source) {
    scanner *in = &source->in;
    if (scan_accept(in, "\xFF\xFE") || scan_accept(in, "\xFE\xFF"))
        scan_fail(in, in->start, WF_ERROR_UNSUPPORTED, "the text is UTF-16; save it as UTF-8");
    while (scan_position(in) < in->end || !source->function_list.count) {
        if (scan_peek(in) == '#') {
            parse_location_alias(source);
        } else if (!parse_definition(source) && !parse_module_op(source)) {
            scan_fail_expecting(in, "a module or a func.func");
        }
    }
}
