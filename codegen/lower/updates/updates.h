/* Rewrites that make a step cost what it touches. Derivatives and vmap write a change to a few
 * elements of a large array as arithmetic on whole arrays; these write it as an update again, which
 * the planner does in place. Each pass takes a canonical module and gives one. */
#ifndef WEFT_CODEGEN_LOWER_UPDATES_UPDATES_H
#define WEFT_CODEGEN_LOWER_UPDATES_UPDATES_H

#include "ir/ir.h"

/* x + (zeros but for a few elements) adds those elements to x, also where a branch or a loop made
 * them. */
const ir_module *add_sparse_terms_in_place(const ir_module *module);

/* An elementwise op that gives an array back but for a few elements, as where(p, updated x, x)
 * does, computes just those. */
const ir_module *patch_in_place(const ir_module *module);

/* An updated array of which only a few elements are read starts from just those elements. */
const ir_module *narrow_read_updates(const ir_module *module);

/* Reaching a part of an array takes a launch, which costs about as much as streaming this many
 * elements; and an element costs this many times as much in a part as in a stream. Both are
 * estimates, on the safe side. */
enum { ELEMENTS_FOR_A_LAUNCH = 64, COST_OF_A_TOUCHED_ELEMENT = 8 };

/* What touching that many elements of an array costs, in elements streamed. */
static inline double touching_cost(double elements) {
    if (elements < ELEMENTS_FOR_A_LAUNCH) elements = ELEMENTS_FOR_A_LAUNCH;
    return COST_OF_A_TOUCHED_ELEMENT * elements;
}

static inline bool is_cheaper_than_a_pass(double cost, const ir_value *array) {
    return cost <= (double)ir_elements(array->type);
}

#endif
