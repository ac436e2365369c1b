/* The states of a while loop that count its trips. */
#ifndef WEFT_IR_COUNTER_H
#define WEFT_IR_COUNTER_H

#include "ir/ir.h"

/* In trip t it is start + t * step, wrapped to its type. */
typedef struct {
    int64_t start, step;
} ir_counter;

/* Whether that state is a scalar that starts as a constant, and to which the body adds another. */
bool ir_find_counter(const ir_node *loop, int index, ir_counter *found);

#endif
