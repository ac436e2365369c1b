/* The kernel IR as text, for dumps. */
#include "codegen/kernel/kernel.h"

#include <inttypes.h>
#include <string.h>

static const char *const op_names[] = {
#define K_OP(id, name, traits) name,
#include "codegen/kernel/ops.def"
#undef K_OP
};

static void print_block(text *out, const k_block *block) {
    int indent = 2 * block->depth + 2;
    EACH (i, block->values) {
        const k_value *value = block->values.at[i];
        text_format(out, "%*s", indent, "");
        if (value->lanes && value->op != K_STORE) text_format(out, "%%%d = ", value->id);
        text_format(out, "%s", op_names[value->op]);
        if (value->lanes && !k_op_is(value->op, K_UNTYPED))
            text_format(out, " %s", dtypes[value->dtype].name);
        if (value->lanes > 1) text_format(out, "x%d", value->lanes);
        for (int j = 0; j < K_MAX_OPERANDS; j++)
            if (value->operands[j]) text_format(out, " %%%d", value->operands[j]->id);
        if (value->op == K_CONSTANT && dtype_is(value->dtype, KIND_FLOAT))
            text_format(out, " 0x%" PRIx64, (uint64_t)value->number);
        else if (value->number || k_op_is(value->op, K_NUMBERED))
            text_format(out, " %" PRId64, value->number);
        for (int j = 0; value->list && value->op != K_TABLE && j < value->lanes; j++)
            text_format(out, "%s%" PRId64, j ? "," : " ", value->list[j]);
        text_format(out, value->body ? " {\n" : "\n");
        if (!value->body) continue;
        print_block(out, value->body);
        text_format(out, "%*s}\n", indent, "");
    }
}

void k_note(kernel *k, const char *note) {
    EACH (i, k->notes)
        if (!strcmp(k->notes.at[i], note)) return;
    PUSH(k->memory, k->notes, note);
}

void k_print(text *out, const kernel *k, const char *name) {
    text_format(out, "kernel %s {\n", name);
    EACH (i, k->notes) text_format(out, "  // %s\n", k->notes.at[i]);
    print_block(out, k->top);
    text_format(out, "}\n");
}
