/* Reads an op's attributes by the table of spellings. */
#include "ir/text/dense.h"
#include "ir/text/spelling.h"
#include "support/integer.h"

#include <ctype.h>

typedef LIST(int64_t) integer_list;

/* Hints, and promises that Weft has no use for. So is any name with a dialect's prefix. */
static const char *const harmless[] = {
    "indices_are_sorted",       "unique_indices",        "is_stable",      "precision",
    "precision_config",         "result_accuracy",       "channel_handle", "split_count",
    "has_side_effect",          "use_global_device_ids", "api_version",    "backend_config",
    "operand_layouts",          "result_layouts",        "is_sorted",      "group_id",
    "indices_of_shape_operands"};

static ir_ints view_of(integer_list list) {
    return (ir_ints){list.count, list.at};
}

static ir_ints repeated(scanner *in, int64_t number, int count) {
    integer_list list = {0};
    while (list.count < count) PUSH(in->scratch, list, number);
    return view_of(list);
}

static int64_t read_number(scanner *in) {
    if (scan_accept(in, "true")) return 1;
    return scan_accept(in, "false") ? 0 : scan_integer(in);
}

static ir_ints read_dense_integers(scanner *in) {
    const char *literal = in->cursor;
    scan_skip_value(in);
    scan_expect(in, ":");
    ir_type type = *scan_type(in);
    if (type.dtype != WF_I64 || ir_elements(type) > 2 * (int64_t)IR_MAX_DEVICES)
        scan_fail(in, literal, WF_ERROR_PARSE, "expected a short list of i64, but found %s",
                  ir_type_name(type).text);
    in->cursor = literal;
    dense_elements elements = read_dense(in, in->scratch, type);
    int count = (int)ir_elements(type);
    if (elements.splat) return repeated(in, *(const int64_t *)elements.data, count);
    return (ir_ints){count, elements.data};
}

static void read_nested(scanner *in, integer_list *list, int levels) {
    if (levels && scan_accept(in, "[")) {
        for (int i = 0; scan_more(in, i, "]"); i++) read_nested(in, list, levels - 1);
    } else {
        PUSH(in->scratch, *list, read_number(in));
    }
}

ir_ints read_integers(scanner *in) {
    integer_list list = {0};
    const char *start = scan_position(in);
    if (scan_accept(in, "dense<")) {
        in->cursor = start;
        return read_dense_integers(in);
    }
    if (scan_accept(in, "array<")) {
        scan_word(in);
        scan_accept(in, ":");
        for (int i = 0; scan_more(in, i, ">"); i++) PUSH(in->scratch, list, read_number(in));
    } else {
        read_nested(in, &list, 2);
    }
    return view_of(list);
}

const ir_ints *read_one_integer(scanner *in) {
    int64_t number = scan_integer(in);
    ir_ints attribute = {1, COPY_ARRAY(in->scratch, int64_t, &number, 1)};
    return COPY_ARRAY(in->scratch, ir_ints, &attribute, 1);
}

static int64_t read_enum(scanner *in, const char *const *words) {
    if (scan_accept(in, "#stablehlo<")) scan_expect(in, words[0]);
    text cases = {.memory = in->scratch};
    for (int i = 1; words[i]; i++)
        if (scan_accept(in, words[i])) return i - 1;
    for (int i = 1; words[i]; i++) text_format(&cases, "%s%s", i > 1 ? ", " : "one of ", words[i]);
    scan_fail_expecting(in, text_string(&cases));
}

static ir_ints read_ranges(scanner *in, int part) {
    integer_list list = {0};
    scan_expect(in, "[");
    for (int i = 0; scan_more(in, i, "]"); i++) {
        int64_t range[3] = {scan_integer(in), 0, 1};
        scan_expect(in, ":");
        range[1] = scan_integer(in);
        if (scan_accept(in, ":")) range[2] = scan_integer(in);
        PUSH(in->scratch, list, range[part]);
    }
    return view_of(list);
}

static int64_t read_float_format(scanner *in, int part) {
    int64_t bits[2];
    for (int i = 0; i < 2; i++) {
        if (scan_peek(in) != "em"[i]) scan_fail_expecting(in, "a format such as e5m10");
        in->cursor++;
        bits[i] = scan_integer(in);
    }
    return bits[part];
}

static ir_ints read_column(scanner *in, int part) {
    ir_ints pairs = read_integers(in);
    if (pairs.count % 2) error_raise(WF_ERROR_PARSE, "padding comes in pairs of low and high");
    integer_list list = {0};
    for (int i = part; i < pairs.count; i += 2) PUSH(in->scratch, list, pairs.at[i]);
    return view_of(list);
}

static void skip_parts(scanner *in, int count) {
    for (int i = 0; i < count; i++) {
        scan_skip_brackets(in);
        scan_expect(in, i ? "->" : "x");
    }
}

/* raw input_batch_dimension = 0, ..., which gives each role's dimension as the IR does. */
static ir_ints read_raw_layout(scanner *in, int part) {
    static const char *const roles[][3] = {
        {"input_batch_dimension", "input_feature_dimension", "input_spatial_dimensions"},
        {"kernel_output_feature_dimension", "kernel_input_feature_dimension",
         "kernel_spatial_dimensions"},
        {"output_batch_dimension", "output_feature_dimension", "output_spatial_dimensions"}};
    const char *start = scan_position(in);
    syntax_attributes fields = {0};
    parse_fields(in, &fields, ">");
    integer_list dimensions = {0};
    for (int role = 0; role < 3; role++) {
        if (!seek_attribute(in, &fields, roles[part][role]))
            scan_fail(in, start, WF_ERROR_PARSE, "this layout needs %s", roles[part][role]);
        ir_ints given = role < 2 ? *read_one_integer(in) : read_integers(in);
        EACH (i, given) PUSH(in->scratch, dimensions, given.at[i]);
    }
    return view_of(dimensions);
}

/* The text gives each dimension's role, and the IR each role's dimension. */
static ir_ints read_layout(scanner *in, int part) {
    scan_accept(in, "#stablehlo.conv<");
    if (scan_accept(in, "raw")) return read_raw_layout(in, part);
    skip_parts(in, part);
    integer_list roles = {0}, dimensions = {0};
    const char *start = scan_position(in);
    scan_expect(in, "[");
    for (int i = 0; scan_more(in, i, "]"); i++) {
        if (i == WF_MAX_RANK) scan_fail_expecting(in, "']'");
        int64_t role = scan_accept(in, part == 1 ? "o" : "b") ? 0
                       : scan_accept(in, part == 1 ? "i" : "f")
                           ? 1
                           : 2 + clamp_i64(scan_integer(in), -3, 99);
        PUSH(in->scratch, roles, role);
    }
    EACH (role, roles) {
        PUSH(in->scratch, dimensions, ir_ints_find(view_of(roles), role));
        if (dimensions.at[role] < 0)
            scan_fail(in, start, WF_ERROR_PARSE, "this layout repeats or leaves out a dimension");
    }
    return view_of(dimensions);
}

/* Returns whether it is tf32. No other matters: operands are never rounded below their own type. */
static bool read_precision_type(scanner *in) {
    const char *position = scan_position(in);
    span name = scan_word(in);
    bool is_float = name.size > 1 && name.at[0] == 'f' && isdigit((unsigned char)name.at[1]);
    if (!is_float && !span_is(name, "bf16") && !span_is(name, "tf32"))
        scan_fail(in, position, WF_ERROR_UNSUPPORTED, "a dot's precision type cannot be %.*s",
                  SHOWN(name));
    return span_is(name, "tf32");
}

static wf_dtype read_accumulation_type(scanner *in) {
    static const wf_dtype known[] = {WF_F16, WF_BF16, WF_F32, WF_F64};
    const char *position = scan_position(in);
    span name = scan_word(in);
    for (int i = 0; i < COUNT_OF(known); i++)
        if (span_is(name, dtypes[known[i]].name)) return known[i];
    if (span_is(name, "tf32")) return WF_F32;
    bool is_eight_bit = name.size > 3 && !strncmp(name.at, "f8E", 3);
    if (is_eight_bit) return WF_F16;
    scan_fail(in, position, WF_ERROR_UNSUPPORTED, "a dot's accumulation type cannot be %.*s",
              SHOWN(name));
}

static int64_t read_positive_count(scanner *in, span field) {
    const char *position = scan_position(in);
    int64_t count = scan_integer(in);
    if (count < 1)
        scan_fail(in, position, WF_ERROR_PARSE, "a dot's %.*s must be positive", SHOWN(field));
    return count;
}

static dot_algorithm read_algorithm(scanner *in) {
    scan_accept(in, "#stablehlo.dot_algorithm");
    scan_expect(in, "<");
    dot_algorithm algorithm = {.accumulation = WF_F32};
    int tf32_operands = 0;
    bool is_one_product = true;
    for (int i = 0; scan_more(in, i, ">"); i++) {
        span field = scan_word(in);
        scan_expect(in, "=");
        if (span_is(field, "lhs_precision_type") || span_is(field, "rhs_precision_type"))
            tf32_operands += read_precision_type(in);
        else if (span_is(field, "accumulation_type"))
            algorithm.accumulation = read_accumulation_type(in);
        else if (span_is(field, "lhs_component_count") || span_is(field, "rhs_component_count") ||
                 span_is(field, "num_primitive_operations"))
            is_one_product &= read_positive_count(in, field) == 1;
        else if (span_is(field, "allow_imprecise_accumulation"))
            read_number(in); /* a liberty that no target takes */
        else
            scan_fail(in, field.at, WF_ERROR_UNSUPPORTED, "a dot's algorithm has no field %.*s",
                      SHOWN(field));
    }
    algorithm.allows_tf32 = tf32_operands == 2 && is_one_product;
    return algorithm;
}

const dot_algorithm *read_dot_algorithm(scanner *in, const syntax_op *op) {
    if (!seek_attribute(in, &op->attributes, "algorithm")) return NULL;
    dot_algorithm algorithm = read_algorithm(in);
    return COPY_ARRAY(in->scratch, dot_algorithm, &algorithm, 1);
}

static bool is_one_number(attribute_form form) {
    return form <= FORM_ENUM || form == FORM_ALGORITHM;
}

static ir_ints read_value(scanner *in, const attribute_spelling *spelling, bool pretty) {
    switch (spelling->form) {
    case FORM_INT32:
        return repeated(in, pretty ? read_float_format(in, spelling->part) : scan_integer(in), 1);
    case FORM_NUMBER:
    case FORM_FLAG: return repeated(in, read_number(in), 1);
    case FORM_PROMISE: return repeated(in, 1, read_number(in) != 0);
    case FORM_ENUM: return repeated(in, read_enum(in, spelling->words), 1);
    case FORM_RANGES: return pretty ? read_ranges(in, spelling->part) : read_integers(in);
    case FORM_PAIRED: skip_parts(in, pretty ? spelling->part : 0); return read_integers(in);
    case FORM_PADDING: return read_column(in, spelling->part);
    case FORM_LAYOUT: return read_layout(in, spelling->part);
    case FORM_ALGORITHM: return repeated(in, read_algorithm(in).allows_tf32, 1);
    default: return read_integers(in);
    }
}

static int first_rank(const syntax_op *op) {
    return op->operands.count ? op->operands.at[0]->type->rank : 0;
}

static ir_ints default_value(scanner *in, const syntax_op *op, const attribute_spelling *spelling) {
    bool is_convolution = op->kind == IR_CONVOLUTION || op->kind == IMPORT_DYNAMIC_CONVOLUTION;
    int window_rank = first_rank(op) - (is_convolution ? 2 : 0);
    int count = is_one_number(spelling->form) ? 1 : window_rank;
    switch (spelling->absent) {
    case ABSENT_ERROR: require_attribute(in, op, spelling->name, NULL); break;
    case ABSENT_EMPTY: break;
    case ABSENT_ZERO: return repeated(in, 0, count);
    case ABSENT_ONE: return repeated(in, 1, count);
    case ABSENT_LAST: return repeated(in, -1, count);
    }
    return IR_NO_INTS;
}

static int attribute_count(int kind) {
    if (kind < IR_OP_COUNT) return ir_ops[kind].attrs;
    int count = 0;
    while (count < CONVOLUTION_ATTRS && op_spellings[kind].at[count].name) count++;
    return count;
}

/* The pretty form shows them by its two lists of operands. */
static ir_ints scan_operand_counts(scanner *in, const syntax_op *op) {
    const int64_t counts[] = {op->input_count, op->operands.count - op->input_count};
    return (ir_ints){2, COPY_ARRAY(in->scratch, int64_t, counts, 2)};
}

/* stablehlo.broadcast gives the sizes that go in front, so its operand's dimensions come last. */
static ir_ints dimensions_after_sizes(scanner *in, const syntax_op *op) {
    int first = read_integers(in).count;
    integer_list list = {0};
    while (list.count < first_rank(op)) PUSH(in->scratch, list, first + list.count);
    return view_of(list);
}

ir_ints *read_attributes(scanner *in, const syntax_op *op) {
    int count = attribute_count(op->kind);
    if (!count) return NULL;
    ir_ints *attrs = NEW_ARRAY(in->scratch, ir_ints, count);
    if (op->kind == IR_BROADCAST && (seek_attribute(in, &op->attributes, "broadcast_sizes") ||
                                     seek_attribute(in, &op->attributes, "sizes"))) {
        attrs[0] = dimensions_after_sizes(in, op);
        return attrs;
    }
    const char *pretty_value = NULL; /* kept for the later parts of the same value */
    for (int i = 0; i < count; i++) {
        const attribute_spelling *spelling = &op_spellings[op->kind].at[i];
        if (!spelling->part)
            pretty_value =
                seek_attribute(in, &op->attributes, spelling->pretty) ? in->cursor : NULL;
        if (pretty_value) in->cursor = pretty_value;
        bool found = pretty_value || seek_attribute(in, &op->attributes, spelling->name);
        attrs[i] = found ? read_value(in, spelling, pretty_value) : default_value(in, op, spelling);
    }
    if (op->kind == IMPORT_SCAN && !attrs[CHLO_SCAN_OPERAND_COUNTS].count)
        attrs[CHLO_SCAN_OPERAND_COUNTS] = scan_operand_counts(in, op);
    if (op->kind == IR_COMPARE)
        attrs[COMPARE_TOTAL_ORDER] = repeated(in, attrs[COMPARE_TOTAL_ORDER].at[0] == 1, 1);
    if (op->kind == IR_SORT && attrs[SORT_DIMENSION].at[0] < 0)
        attrs[SORT_DIMENSION] = repeated(in, attrs[SORT_DIMENSION].at[0] + first_rank(op), 1);
    return attrs;
}

static bool is_harmless(span name) {
    for (int i = 0; i < COUNT_OF(harmless); i++)
        if (span_is(name, harmless[i])) return true;
    return name.size && memchr(name.at, '.', (size_t)name.size);
}

void refuse_unread_attributes(scanner *in, const syntax_op *op) {
    EACH (i, op->attributes) {
        syntax_attribute attribute = op->attributes.at[i];
        if (attribute.used || is_harmless(attribute.name)) continue;
        if (attribute.name.size)
            scan_fail(in, attribute.name.at, WF_ERROR_UNSUPPORTED,
                      "%s: the attribute %.*s is unknown or repeated", syntax_kind_name(op->kind),
                      SHOWN(attribute.name));
        in->cursor = attribute.value ? attribute.value : op->position;
        scan_fail_expecting(in, "an operand or a named attribute");
    }
}
