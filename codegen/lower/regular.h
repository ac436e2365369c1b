/* Indexing and index arithmetic whose pattern is known while compiling. Each is a rule, as those of
 * lower.h are. */
#ifndef WEFT_CODEGEN_LOWER_REGULAR_H
#define WEFT_CODEGEN_LOWER_REGULAR_H

#include "ir/rewrite.h"

/* A gather whose indices are progressions, as a signal's frames are, becomes a view. */
ir_rule lower_regular_gather;

/* A gather that is regular but for a choice among stacked arrays becomes selects among them. */
ir_rule lower_choice;

/* The remainder of a progression that is never negative is taken as unsigned, and `< 0` of it is
 * false. That leaves nothing of the correction with which `%` rounds down. */
ir_rule lower_remainder, lower_sign_test;

#endif
