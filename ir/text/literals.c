/* A literal is known by where its op is in the text. */
#include "ir/text/literals.h"

enum { LARGE_BYTES = 1024 };

static ptrdiff_t key_of(const scanner *in, const syntax_op *op) {
    return op->position - in->start;
}

dense_elements read_literal(scanner *in, const syntax_op *op) {
    require_attribute(in, op, "value", "");
    ptrdiff_t key = key_of(in, op);
    const dense_elements *known = in->literals ? table_find(in->literals, &key, sizeof key) : NULL;
    if (known) return *known;
    ir_type type = *op->results[0].type;
    if (in->binary && scan_accept(in, "dense<bytes")) return read_referenced_bytes(in, type);
    return read_dense(in, in->memory, type);
}

static void decode_in_block(scanner *in, const syntax_block *block, table *literals) {
    EACH (i, block->ops) {
        const syntax_op *op = block->ops.at[i];
        EACH (r, op->regions) decode_in_block(in, op->regions.at[r], literals);
        bool is_literal = op->kind == IR_CONSTANT && op->result_count == 1 && op->results[0].type;
        if (!is_literal || op->refusal_count || ir_bytes(*op->results[0].type) < LARGE_BYTES)
            continue;
        dense_elements elements = read_literal(in, op);
        ptrdiff_t key = key_of(in, op);
        *table_slot(literals, &key, sizeof key) =
            COPY_ARRAY(in->memory, dense_elements, &elements, 1);
    }
}

const table *decode_large_literals(syntax_module *source) {
    table *literals = NEW(source->in.memory, table);
    literals->memory = source->in.memory;
    EACH (i, source->function_list)
        decode_in_block(&source->in, source->function_list.at[i]->body, literals);
    return literals;
}
