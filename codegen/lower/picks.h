/* A few elements picked from a large array, as a loss picks each row's label, and the gradient of
 * that. Neither is to make the array be stored. Each is a rule, as those of lower.h are. */
#ifndef WEFT_CODEGEN_LOWER_PICKS_H
#define WEFT_CODEGEN_LOWER_PICKS_H

#include "ir/rewrite.h"

/* gather(f(x, y)) becomes f(gather(x), gather(y)), where nothing else wants f's result. */
ir_rule lower_sparse_gather;

/* A scatter of one element into each row of a constant becomes a comparison with the column. */
ir_rule lower_scatter_to_rows;

#endif
