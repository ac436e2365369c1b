/* The order in which a region of a scalar while is computed. */
#ifndef WEFT_CODEGEN_REGISTERS_ORDER_H
#define WEFT_CODEGEN_REGISTERS_ORDER_H

#include "codegen/registers/survey.h"

/* In instructions: an op that is worth gathering into a vector, and taking apart again. */
enum { COSTLY_OP = 14 };

/* When a value is ready: after so many loops and branches, then so many costly ops in a row, then
 * so many other ops in a row. */
typedef struct {
    int controls, costly, cheap;
} readiness;

/* How long after the start of a trip a value comes. */
typedef enum { NOT_OF_STATE, SOON_AFTER_STATE, LONG_AFTER_STATE } lateness;

typedef struct {
    const ir_node *node;
    readiness ready;
    uint64_t kind; /* the same for ops that can share an instruction; 0 if it is not gathered */
    lateness lateness;
    /* Of a branch, or of a select between a region's results by one condition. If that is late,
     * even a jump that is guessed wrong half of the time lets the next trip start sooner. */
    bool should_jump;
    int position; /* in the region */
} turn;

typedef LIST(turn) turn_list;

/* Each op comes as early as it can, and loops and branches as late, in their own order. Costly ops
 * wait for their like; so do cheap ones if `gathers_cheap`. */
turn_list order_turns(const loop_survey *survey, const ir_region *region, bool gathers_cheap);

/* Whether the two are like ops, of which neither needs the other. */
bool share_a_turn(const turn *a, const turn *b);

#endif
