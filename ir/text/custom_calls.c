/* Reads stablehlo.custom_call, which is whatever its target's name makes it. */
#include "ir/call.h"
#include "ir/expand/library_calls.h"
#include "ir/text/placements.h"
#include "ir/text/spelling.h"
#include "support/integer.h"

/* Fills in what the op's attributes say. */
typedef void call_reader(scanner *in, const syntax_op *op, ir_request *request);

static void read_print(scanner *in, const syntax_op *op, ir_request *request) {
    require_attribute(in, op, "backend_config", NULL);
    span format = scan_string(in, in->memory);
    request->data = format.at;
    request->data_size = (size_t)format.size;
}

static void read_top_k(scanner *in, const syntax_op *op, ir_request *request) {
    syntax_op settings = {op->kind, op->position, .location = NULL};
    require_attribute(in, op, "mhlo.backend_config", NULL);
    parse_dictionary(in, &settings.attributes);
    require_attribute(in, &settings, "reduction_dim", NULL);
    request->attrs = read_one_integer(in);
}

static void read_exact_top_k(scanner *in, const syntax_op *op, ir_request *request) {
    syntax_op settings = {op->kind, op->position, .location = NULL};
    require_attribute(in, op, "mhlo.attributes", NULL);
    parse_dictionary(in, &settings.attributes);
    if (seek_attribute(in, &settings.attributes, "largest") && scan_accept(in, "false"))
        error_raise(WF_ERROR_UNSUPPORTED, "@mhlo.topk of the smallest is not supported; sort");
    require_attribute(in, &settings, "k", NULL);
    request->attrs = read_one_integer(in);
}

static bool has_token_result(const syntax_op *op) {
    for (int i = 0; i < op->result_count; i++)
        if (op->results[i].type == &token_type) return true;
    return false;
}

/* A token holds nothing, so the order that it gives is kept by keeping the program's. */
static bool is_ordered(scanner *in, const syntax_op *op) {
    if (has_token_result(op)) return true;
    return seek_attribute(in, &op->attributes, "has_side_effect") && !scan_accept(in, "false");
}

static void read_callback(scanner *in, const syntax_op *op, ir_request *request) {
    ir_call *call = NEW(in->scratch, ir_call);
    call->is_ordered = is_ordered(in, op);
    request->data = call;
    seek_attribute(in, &op->attributes, "output_operand_aliases"); /* it never runs */
}

/* The op gives its operand, and its annotation is read as any op's is. */
static void require_sharding(scanner *in, const syntax_op *op, ir_request *request) {
    (void)request;
    require_attribute(in, op, "mhlo.sharding", NULL);
}

static void require_message(scanner *in, const syntax_op *op, ir_request *request) {
    (void)request;
    require_attribute(in, op, "error_message", NULL);
}

/* The targets that Weft knows. Any other is a function to be found by its name. */
static const struct {
    const char *name;
    int kind;          /* an ir_op, an import_kind or a syntax_kind */
    call_reader *read; /* may be NULL */
} known_targets[] = {
    {"weft.print", IR_PRINT, read_print},
    {"cpu_lgamma_ffi", IR_LGAMMA, NULL},
    {"cpu_digamma_ffi", IR_DIGAMMA, NULL},
    {"mhlo.erf", IR_ERF, NULL}, /* these three are in older exports, where newer have composites */
    {"mhlo.tan", IR_TAN, NULL},
    {"mhlo.topk", IR_TOP_K, read_exact_top_k},
    {"shape_assertion", SYNTAX_SHAPE_ASSERTION, require_message},
    {"stablehlo.dynamic_reduce_window", IMPORT_DYNAMIC_REDUCE_WINDOW, NULL},
    {"stablehlo.dynamic_top_k", IMPORT_DYNAMIC_TOP_K, NULL},
    {"ApproxTopK", IMPORT_APPROXIMATE_TOP_K, read_top_k},
    {"annotate_device_placement", IMPORT_HINT, NULL},
    {"Sharding", IMPORT_HINT, require_sharding},
    {"ragged_all_to_all", SYNTAX_RAGGED_ALL_TO_ALL, NULL},
    {"LayoutConstraint", IMPORT_HINT, NULL},
    {"xla_ffi_python_cpu_callback", SYNTAX_PYTHON_CALLBACK, read_callback},
    {"xla_ffi_python_gpu_callback", SYNTAX_PYTHON_CALLBACK, read_callback},
    {"xla_ffi_partitioned_python_cpu_callback", SYNTAX_PYTHON_CALLBACK, read_callback},
    {"xla_ffi_partitioned_python_gpu_callback", SYNTAX_PYTHON_CALLBACK, read_callback},
    {"xla_buffer_python_cpu_callback", SYNTAX_PYTHON_CALLBACK, read_callback},
    {"xla_buffer_python_gpu_callback", SYNTAX_PYTHON_CALLBACK, read_callback},
    {"xla_python_cpu_callback", SYNTAX_PYTHON_CALLBACK, read_callback},
    {"xla_python_gpu_callback", SYNTAX_PYTHON_CALLBACK, read_callback},
};

/* The first whose text is part of the target's name applies. */
static const struct {
    const char *part, *remedy;
} remedies[] = {
    {"tpu_custom_call", "give pallas_call interpret=True"},
    {"triton", "give pallas_call interpret=True"},
    {"mosaic", "give pallas_call interpret=True"},
    {"ShardShape", "give it the result of a @Sharding, and its own to one call, as shard_map does"},
    {"ToFullShape", "give it a call's result through a @Sharding, as shard_map does"},
    {"", "give it a function with wf_register_call, or compute it outside the program"},
};

static _Noreturn void refuse_target(scanner *in, const char *position, const char *name) {
    int row = 0;
    while (!strstr(name, remedies[row].part)) row++;
    scan_fail(in, position, WF_ERROR_UNSUPPORTED, "the custom call @%.100s is not supported; %s",
              name, remedies[row].remedy);
}

/* dense<[0, 1]> : tensor<2xindex>, which lists dimensions from minor to major. */
static ir_ints read_order(scanner *in) {
    ir_ints layout = IR_NO_INTS;
    scan_expect(in, "dense<");
    if (scan_peek(in) != '>') layout = read_integers(in);
    scan_expect(in, ">");
    scan_expect(in, ":");
    scan_skip_value(in);
    int64_t *order = NEW_ARRAY(in->scratch, int64_t, layout.count);
    EACH (d, layout) order[d] = layout.at[layout.count - 1 - d];
    return (ir_ints){layout.count, order};
}

/* NULL if the op gives none. */
static const ir_ints *read_orders(scanner *in, const syntax_op *op, bool of_results) {
    static const int64_t only_dimension = 0;
    if (!seek_attribute(in, &op->attributes, of_results ? "result_layouts" : "operand_layouts"))
        return NULL;
    LIST(ir_ints) orders = {0};
    scan_expect(in, "[");
    for (int i = 0; scan_more(in, i, "]"); i++) PUSH(in->scratch, orders, read_order(in));
    int count = of_results ? op->result_count : op->operands.count;
    if (orders.count != count)
        error_raise(WF_ERROR_PARSE, "there are %d layouts here, for %d values", orders.count,
                    count);
    EACH (i, orders) {
        const syntax_value *value = of_results ? &op->results[i] : op->operands.at[i];
        if (value->type == &token_type) orders.at[i] = (ir_ints){1, &only_dimension};
    }
    return orders.at;
}

/* A string's bytes, or a dictionary's text. Empty if it is absent, or an empty dictionary. */
static span read_config(scanner *in, const syntax_op *op, const char *name) {
    if (!seek_attribute(in, &op->attributes, name)) return (span){0};
    if (scan_peek(in) == '"') return scan_string(in, in->scratch);
    const char *start = in->cursor;
    scan_expect(in, "{");
    if (scan_accept(in, "}")) return (span){0};
    in->cursor = start;
    scan_skip_brackets(in);
    return (span){start, (int)(in->cursor - start)};
}

static bool has_items(scanner *in, const syntax_op *op, const char *list) {
    return seek_attribute(in, &op->attributes, list) &&
           !(scan_accept(in, "[") && scan_accept(in, "]"));
}

static const ir_call *read_named_call(scanner *in, const syntax_op *op, const char *name) {
    if (has_items(in, op, "output_operand_aliases"))
        error_raise(WF_ERROR_UNSUPPORTED,
                    "@%.100s: a result cannot be in an operand's memory; drop "
                    "input_output_aliases, and have the function write all of its result",
                    name);
    if (op->regions.count)
        error_raise(WF_ERROR_UNSUPPORTED,
                    "@%.100s: a function cannot be given computations; drop called_computations",
                    name);
    span config = read_config(in, op, "backend_config");
    if (!config.size) config = read_config(in, op, "mhlo.backend_config");
    ir_call *call = NEW(in->scratch, ir_call);
    *call = (ir_call){name, config.at, (size_t)config.size, .is_ordered = is_ordered(in, op)};
    call->operand_orders = read_orders(in, op, false);
    call->result_orders = read_orders(in, op, true);
    return call;
}

static const foreign_call *read_library_call(scanner *in, const syntax_op *op, const char *name) {
    foreign_call *call = NEW(in->scratch, foreign_call);
    *call = (foreign_call){name, .configuration = ""};
    syntax_attributes settings = {0};
    if (seek_attribute(in, &op->attributes, "backend_config") && scan_peek(in) == '"')
        call->configuration = scan_string(in, in->scratch).at;
    if (seek_attribute(in, &op->attributes, "mhlo.backend_config") ||
        seek_attribute(in, &op->attributes, "backend_config"))
        parse_dictionary(in, &settings);
    EACH (i, settings) {
        syntax_attribute given = settings.at[i];
        if (!given.value || *given.value == '"') continue;
        in->cursor = given.value;
        int64_t number = scan_accept(in, "true");
        if (!number && !scan_accept(in, "false")) number = scan_integer(in);
        PUSH(in->scratch, call->settings,
             (call_setting){arena_format(in->scratch, "%.*s", SHOWN(given.name)), number});
    }
    call->operand_orders = read_orders(in, op, false);
    call->result_orders = read_orders(in, op, true);
    seek_attribute(in, &op->attributes, "output_operand_aliases"); /* they only save memory */
    return call;
}

/* The reader itself makes calls of built-in functions, and what it makes must read back. */
static bool has_function(const syntax_module *source, const char *name) {
    if (source->can_call) return source->can_call(name);
    return !strncmp(name, "weft.", strlen("weft."));
}

span scan_call_target(scanner *in) {
    const char *position = scan_position(in);
    bool is_symbol = *position == '@' && position + 1 < in->end;
    if (is_symbol && position[1] != '"') return scan_name(in, '@');
    in->cursor += is_symbol;
    return scan_string(in, in->scratch);
}

void read_custom_call(syntax_module *source, syntax_op *op, ir_request *request) {
    scanner *in = &source->in;
    require_attribute(in, op, "call_target_name", "");
    const char *position = scan_position(in);
    span target = scan_call_target(in);
    for (int i = 0; i < COUNT_OF(known_targets); i++) {
        if (!span_is(target, known_targets[i].name)) continue;
        op->kind = known_targets[i].kind;
        if (known_targets[i].read) known_targets[i].read(in, op, request);
        if (op->kind == IMPORT_HINT) read_move(in, op);
        return;
    }
    const char *name = arena_format(in->scratch, "%.*s", target.size, target.at);
    bool is_whole = strlen(name) == (size_t)target.size;
    if (is_whole && is_library_target(name)) {
        op->kind = IMPORT_LIBRARY_CALL;
        request->data = read_library_call(in, op, name);
        return;
    }
    if (!is_whole || !has_function(source, name)) refuse_target(in, position, name);
    request->data = read_named_call(in, op, name);
}

static const char *line_text(arena *memory, ir_location line) {
    return arena_format(memory, "%s:%d", line.file, line.line);
}

/* The lines go into the attribute, and not only the node's location, so that they are hashed: a
 * program from the disk cache then names its own. */
ir_values build_python_callback(ir_builder *builder, const ir_request *request, ir_location own,
                                ir_location innermost) {
    arena *memory = builder->module->memory;
    const char *line = line_text(memory, own), *inside = line_text(memory, innermost);
    if (!strcmp(line, inside)) inside = NULL;
    ir_call call = *(const ir_call *)request->data;
    call.name = "weft.fail";
    call.attribute =
        arena_format(memory,
                     "%s: the program reached a Python callback%s%s, which Weft cannot "
                     "run; if it reports an error, then its check has failed",
                     line, inside ? " at " : "", inside ? inside : "");
    call.attribute_size = strlen(call.attribute);
    return ir_build_call(builder, &call, (ir_values){0}, request->type_count, request->types);
}
