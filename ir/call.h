/* Calls of functions that the runtime finds by name: IR_CALL and IR_ORDERED_CALL. The function is a
 * user's, or one of rt/builtins.def. */
#ifndef WEFT_IR_CALL_H
#define WEFT_IR_CALL_H

#include "ir/builder.h"

#include <string.h>

typedef struct {
    const char *name;
    const void *attribute; /* only the function knows what it means */
    size_t attribute_size;
    bool is_ordered;
    /* NULL, or for each operand or result its dimensions from major to minor as the function wants
     * them in memory. It sees the array transposed to that order. */
    const ir_ints *operand_orders, *result_orders;
} ir_call;

/* Copies the name and the attribute. The results have `types`, whatever their orders. */
ir_values ir_build_call(ir_builder *builder, const ir_call *call, ir_values operands,
                        int result_count, const ir_type *types);

static inline bool ir_is_call(const ir_node *node) {
    return node->op == IR_CALL || node->op == IR_ORDERED_CALL;
}

/* A node's data is the name, the attribute, and a zero after each. */
static inline ir_call ir_call_of(const ir_node *node) {
    const char *name = node->data;
    size_t name_size = strlen(name) + 1;
    return (ir_call){name, name + name_size, node->data_size - name_size - 1,
                     .is_ordered = node->op == IR_ORDERED_CALL};
}

/* Each value's dtype, rank and dimensions in turn. */
ir_ints ir_signature_of(arena *memory, ir_values values);

/* The same for the buffers that a call's function sees, operands first. */
ir_ints ir_call_signature(arena *memory, const ir_node *node);

#endif
