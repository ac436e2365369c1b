/* The custom calls by which JAX asks LAPACK, a GPU's libraries or a TPU for a factorisation or a
 * solve, built from the IR's ops. An importer finds the call by name, and hands over its settings.
 */
#ifndef WEFT_IR_EXPAND_LINALG_CALLS_H
#define WEFT_IR_EXPAND_LINALG_CALLS_H

#include "ir/builder.h"

enum { MOST_FACTOR_SETTINGS = 4 };

typedef struct factor_call factor_call;

/* A row of the table. */
typedef struct {
    const char *names; /* apart by spaces; a ? stands for any one character */
    int operand_count, result_count;
    /* Those of its backend_config, each an integer, a character's code or a flag. */
    const char *settings[MOST_FACTOR_SETTINGS];
    void (*build)(ir_builder *b, const factor_call *call, const ir_request *request,
                  ir_value **results);
} factor_target;

struct factor_call {
    const factor_target *target;
    const char *name;
    int64_t settings[MOST_FACTOR_SETTINGS]; /* in the target's order */
    /* As in an ir_call, if the program gives them. They only have to be what the library reads. */
    const ir_ints *operand_orders, *result_orders;
};

/* NULL if it is none of these. */
const factor_target *find_factor_target(const char *name);

/* The request has the operands and the stated types, and a factor_call as its data. */
ir_values build_factor_call(ir_builder *b, const ir_request *request);

#endif
