/* Which values are sparse: zeros, to which a few small terms have been added. */
#ifndef WEFT_CODEGEN_LOWER_UPDATES_SPARSITY_H
#define WEFT_CODEGEN_LOWER_UPDATES_SPARSITY_H

#include "codegen/lower/updates/window.h"

typedef struct {
    bool is_sparse;
    double cost;    /* of adding its terms to an array, in elements streamed */
    int terms;      /* how many there are; of a dense sum, how many sparse ones lead up to it */
    bool is_filled; /* as written, it takes an array of its own, and does not fuse into its user */
    bool has_control; /* a term comes out of a loop or a branch */
    bool may_overlap; /* two of its terms' elements may be added to each other */
    /* Of a loop's result: the cost of all that the loop adds to that state, if it does nothing else
     * with it; otherwise infinite. */
    double loop_cost;
} sparsity;

/* By value id. A sparse value that has terms is part of just one other, unless it is a single term,
 * so walking one down to its terms takes linear time. */
const sparsity *find_sparsity(const ir_module *module, const int *uses);

/* Whether a value may be taken apart by its user. */
bool is_sparse_operand(const sparsity *facts, const int *uses, const ir_value *value);

bool is_zeros(const ir_value *value);

#endif
