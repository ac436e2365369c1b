/* Prints a node's attributes by the table of spellings. */
#include "ir/text/spelling.h"

#include <inttypes.h>

static const char tf32_algorithm[] =
    "<lhs_precision_type = tf32, rhs_precision_type = tf32, accumulation_type = f32, "
    "lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 1, "
    "allow_imprecise_accumulation = false>";

void print_integers(text *out, ir_ints list) {
    EACH (i, list) text_format(out, "%s%" PRId64, i ? ", " : "", list.at[i]);
}

void print_string(text *out, const char *bytes, size_t size) {
    size_t written = 0;
    text_append(out, "\"", 1);
    for (size_t i = 0; i < size; i++) {
        unsigned char byte = (unsigned char)bytes[i];
        if (byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\') continue;
        text_append(out, bytes + written, i - written);
        text_format(out, "\\%02X", byte);
        written = i + 1;
    }
    if (written < size) text_append(out, bytes + written, size - written);
    text_append(out, "\"", 1);
}

const char *symbol_name(arena *memory, const char *name) {
    static const char plain[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_.";
    if (*name > '9' && !name[strspn(name, plain)]) return arena_format(memory, "@%s", name);
    text symbol = {.memory = memory};
    text_format(&symbol, "@");
    print_string(&symbol, name, strlen(name));
    return text_string(&symbol);
}

static void print_list(text *out, ir_ints list) {
    text_format(out, "[");
    print_integers(out, list);
    text_format(out, "]");
}

void print_matrix(text *out, ir_ints items, int64_t width) {
    text_format(out, "dense<");
    for (int i = 0; i < items.count; i += (int)width) {
        text_format(out, i ? ", " : "[");
        print_list(out, (ir_ints){(int)width, items.at + i});
    }
    text_format(out, "%s> : tensor<%" PRId64 "x%" PRId64 "xi64>", items.count ? "]" : "",
                items.count / width, width);
}

static const char *flag_name(int64_t flag) {
    return flag ? "true" : "false";
}

static void print_padding(text *out, ir_ints low, ir_ints high) {
    int64_t pairs[2 * WF_MAX_RANK], *next = pairs;
    EACH (i, low) {
        *next++ = low.at[i];
        *next++ = high.at[i];
    }
    print_matrix(out, (ir_ints){2 * low.count, pairs}, 2);
}

static void print_layouts(text *out, const ir_ints *layouts) {
    static const char *const before[] = {"#stablehlo.conv<[", "]x[", "]->["};
    for (int part = 0; part < 3; part++) {
        EACH (dimension, layouts[part]) {
            int role = ir_ints_find(layouts[part], dimension);
            text_format(out, "%s", dimension ? ", " : before[part]);
            if (role < 2) text_format(out, "%c", (part == 1 ? "oi" : "bf")[role]);
            if (role >= 2) text_format(out, "%d", role - 2);
        }
    }
    text_format(out, "]>");
}

/* `value` is followed by the other parts that share its spelling. */
static void print_generic_value(text *out, const attribute_spelling *spelling,
                                const ir_ints *value) {
    switch (spelling->form) {
    case FORM_NUMBER: text_format(out, "%" PRId64 " : i64", value->at[0]); break;
    case FORM_INT32: text_format(out, "%" PRId64 " : i32", value->at[0]); break;
    case FORM_PROMISE:
    case FORM_FLAG: text_format(out, "%s", flag_name(value->at[0])); break;
    case FORM_ENUM:
        text_format(out, "#stablehlo<%s %s>", spelling->words[0],
                    spelling->words[1 + value->at[0]]);
        break;
    case FORM_FLAGS:
        text_format(out, "array<i1");
        EACH (i, *value) text_format(out, "%s%s", i ? ", " : ": ", flag_name(value->at[i]));
        text_format(out, ">");
        break;
    case FORM_PADDING: print_padding(out, value[0], value[1]); break;
    case FORM_LAYOUT: print_layouts(out, value); break;
    default:
        text_format(out, "array<i64%s", value->count ? ": " : "");
        print_integers(out, *value);
        text_format(out, ">");
    }
}

static void print_structure(text *out, const ir_node *node) {
    const op_spelling *spellings = &op_spellings[node->op];
    const char *separator = "";
    text_format(out, ", %s<", spellings->structure);
    for (int i = 0; i < spellings->fields; i++) {
        if (!node->attrs[i].count) continue;
        text_format(out, "%s%s = ", separator, spellings->at[i].name);
        (spellings->at[i].form == FORM_NUMBER ? print_integers : print_list)(out, node->attrs[i]);
        separator = ", ";
    }
    text_format(out, ">");
}

void print_generic_attributes(text *out, const ir_node *node) {
    const op_spelling *spellings = &op_spellings[node->op];
    if (is_internal_op(node->op)) {
        for (int i = 0; i < ir_ops[node->op].attrs; i++) {
            text_format(out, ", attribute%d = ", i);
            print_list(out, node->attrs[i]);
        }
        return;
    }
    if (spellings->structure) print_structure(out, node);
    for (int i = spellings->fields; i < ir_ops[node->op].attrs; i++) {
        const attribute_spelling *spelling = &spellings->at[i];
        if (!spelling->name || spelling->part) continue;
        if (spelling->form == FORM_PROMISE && !node->attrs[i].count) continue;
        text_format(out, ", %s = ", spelling->name);
        print_generic_value(out, spelling, &node->attrs[i]);
    }
    if (node->op == IR_SORT) text_format(out, ", is_stable = true");
}

bool has_pretty_attributes(const ir_node *node) {
    for (int i = 0; i < ir_ops[node->op].attrs; i++)
        if (!op_spellings[node->op].at[i].pretty) return false;
    return true;
}

static void print_pretty_value(text *out, const attribute_spelling *spelling,
                               const ir_ints *value) {
    switch (spelling->form) {
    case FORM_NUMBER: print_integers(out, *value); break;
    case FORM_INT32:
        text_format(out, "e%" PRId64 "m%" PRId64, value[0].at[0], value[1].at[0]);
        break;
    case FORM_FLAG: text_format(out, "%s", flag_name(value->at[0])); break;
    case FORM_ENUM: text_format(out, "%s", spelling->words[1 + value->at[0]]); break;
    case FORM_PAIRED:
        print_list(out, value[0]);
        text_format(out, " x ");
        print_list(out, value[1]);
        break;
    case FORM_ALGORITHM: text_format(out, "%s", tf32_algorithm); break;
    default: print_list(out, *value);
    }
}

static void print_ranges(text *out, const ir_ints *attrs) {
    text_format(out, " [");
    EACH (i, attrs[SLICE_STARTS]) {
        text_format(out, "%s%" PRId64 ":%" PRId64, i ? ", " : "", attrs[SLICE_STARTS].at[i],
                    attrs[SLICE_LIMITS].at[i]);
        int64_t stride = attrs[SLICE_STRIDES].at[i];
        if (stride != 1) text_format(out, ":%" PRId64, stride);
    }
    text_format(out, "]");
}

static bool is_left_out(const ir_node *node, int position) {
    if (node->op == IR_DOT && position == DOT_LHS_BATCH) return !node->attrs[position].count;
    if (node->op == IR_COMPARE && position == COMPARE_DIRECTION) return true; /* it comes first */
    const attribute_spelling *spelling = &op_spellings[node->op].at[position];
    return spelling->part || (spelling->absent == ABSENT_ZERO && !ir_attr(node, position));
}

void print_pretty_attributes(text *out, const ir_node *node) {
    if (node->op == IR_SLICE) {
        print_ranges(out, node->attrs);
        return;
    }
    for (int i = 0; i < ir_ops[node->op].attrs; i++) {
        const attribute_spelling *spelling = &op_spellings[node->op].at[i];
        if (is_left_out(node, i)) continue;
        text_format(out, "%s %s%s", node->operands.count ? "," : "", spelling->pretty,
                    *spelling->pretty ? " = " : "");
        print_pretty_value(out, spelling, &node->attrs[i]);
    }
}
