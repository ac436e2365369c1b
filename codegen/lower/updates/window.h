/* The part of an array that a slice or a gather reads, or that an update or a scatter writes, as
 * something that can be read and written in any array of that shape. */
#ifndef WEFT_CODEGEN_LOWER_UPDATES_WINDOW_H
#define WEFT_CODEGEN_LOWER_UPDATES_WINDOW_H

#include "codegen/lower/updates/updates.h"
#include "ir/rewrite.h"

/* One block, given by `starts`; or many, given by `indices` and a scatter's `attrs`. */
typedef struct {
    ir_ints shape; /* of the elements read or written */
    ir_values starts;
    ir_value *indices;
    const ir_ints *attrs;
} array_window;

/* A dynamic_update_slice, or a scatter of one array. Operand 0 is the array. */
bool is_update(const ir_value *value);
ir_value *update_elements(const ir_node *update);
double update_cost(const ir_node *update);
array_window window_of_update(const ir_node *update);

/* A dynamic_slice, a gather, or a slice without strides. */
bool is_window_read(const ir_node *node);
array_window window_of_read(ir_builder *b, const ir_node *read);

array_window window_at(ir_builder *b, ir_ints starts, ir_ints shape);

/* Single elements of a vector. */
array_window window_of_elements(ir_builder *b, ir_value *positions);

/* Writing skips a scatter's block that does not fit in the array. Reading gives `outside` for it,
 * or anything if that is NULL. */
ir_value *window_read(ir_builder *b, array_window part, ir_value *array, ir_value *outside);
ir_value *window_write(ir_builder *b, array_window part, ir_value *array, ir_value *elements);
ir_value *window_add(ir_builder *b, array_window part, ir_value *array, ir_value *elements);

#endif
