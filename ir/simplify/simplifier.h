/* What the simplifier's rules share. A node is built in the new module and then "settled": merged
 * with an equal one, or replaced by a rule. A rule's operands are settled already, and it settles
 * whatever it builds, so one sweep reaches the normal form:
 *
 * - A constant with one element throughout is a broadcast of a scalar, and an iota has rank 1.
 * - A broadcast adds elements, keeps its dimensions in order, and reads none of size 1.
 * - Only an empty constant is empty, and no arithmetic reads one. */
#ifndef WEFT_IR_SIMPLIFY_SIMPLIFIER_H
#define WEFT_IR_SIMPLIFY_SIMPLIFIER_H

#include "ir/query.h"
#include "ir/rewrite.h"
#include "support/hash.h"

typedef struct {
    const ir_region *region;
    bool is_loop;
} control_region;

typedef struct {
    ir_rewriter rewriter;
    ir_builder *builder;
    arena *scratch;        /* ends with the sweep */
    const int *uses;       /* by an old value's id */
    int *marks, last_mark; /* likewise, for searches */
    table settled;         /* a region and a node's key -> the values that replace the node */
    text key;
    int first_unsettled_id;
    int nesting; /* of rules within rules */
    bool saw_control;
    control_region controls[IR_MAX_DEPTH + 1]; /* the latest loop or branch region at each depth */
} simplifier;

/* Takes what a shorthand has just returned. */
ir_value *settle(simplifier *pass, ir_value *value);
ir_values settle_request(simplifier *pass, const ir_request *request);

/* Settled shorthands. */
ir_value *settled_spread(simplifier *pass, ir_value *scalar, ir_type type);
ir_value *settled_fill(simplifier *pass, ir_type type, const void *element);
ir_value *settled_reshape(simplifier *pass, ir_value *x, ir_ints shape);

/* Copies into the current region a value from outside that costs nothing to compute again. */
ir_value *bring_inside(simplifier *pass, ir_value *value);

/* A sharding asks something of propagation, so rules leave such a value and its node alone. */
static inline bool is_pinned(const simplifier *pass, const ir_value *value) {
    return value->sharding && !pass->builder->module->partitions;
}

/* The node that gives a value, if it is that op and rules may look into it. */
static inline const ir_node *made_by(const simplifier *pass, const ir_value *value, ir_op op) {
    return ir_is(value, op) && !is_pinned(pass, value) ? value->node : NULL;
}

static inline bool is_empty(const ir_value *value) {
    return ir_elements(value->type) == 0;
}

/* A broadcast, or a reshape that only adds dimensions of size 1, seen as a broadcast. */
typedef struct {
    ir_value *source;
    ir_dims dimensions;
} expansion;

bool as_expansion(const simplifier *pass, const ir_value *value, expansion *found);

/* The rules. Each returns what replaces the node, or NULL or no values if it has nothing better. */
ir_values simplify_empty_operands(simplifier *pass, const ir_node *node);
ir_value *simplify_constants(simplifier *pass, const ir_node *node);
ir_value *simplify_elementwise(simplifier *pass, const ir_node *node);
ir_value *simplify_layout(simplifier *pass, const ir_node *node);
ir_value *simplify_reduction(simplifier *pass, const ir_node *node);

/* These take a node of the old module, as an ir_rule does. */
void simplify_while(simplifier *pass, const ir_node *loop, ir_values operands, ir_value **results);
void simplify_case(simplifier *pass, const ir_node *node, ir_values operands, ir_value **results);
void simplify_manual(simplifier *pass, const ir_node *node, ir_values operands, ir_value **results);
void simplify_barrier(simplifier *pass, ir_values operands, ir_value **results);

#endif
