/* Tables of roots of unity. A small one is a constant, and a large one is computed by the program,
 * so that neither compiling nor the object grows with a transform's length. */
#ifndef WEFT_IR_EXPAND_FFT_ROOTS_H
#define WEFT_IR_EXPAND_FFT_ROOTS_H

#include "ir/expand/expand.h"

enum { MOST_CONSTANT_ROOTS = 4096 }; /* in one table: some tenths of a millisecond of compiling */

typedef struct {
    double cosine, sine;
} phase;

/* Of `steps` / `period` of a turn, which may be negative. Quarter turns are exact. */
phase phase_of(int64_t steps, int64_t period);

/* Each gives an array of a complex `dtype`, in memory. Here w is 1 / `period` of a turn. */
ir_value *root_powers(ir_builder *builder, wf_dtype dtype, int64_t count, int64_t step,
                      int64_t period); /* w ^ (step i) */
ir_value *root_products(ir_builder *builder, wf_dtype dtype, int64_t rows, int64_t columns,
                        int64_t step, int64_t period); /* w ^ (step i j) */
ir_value *root_squares(ir_builder *builder, wf_dtype dtype, int64_t count, int sign,
                       int64_t period); /* w ^ (sign i i) */

/* The spectrum of the conjugate of root_squares(count, sign, 2 count), taken as even and wrapped
 * round `padded` points, of which there are at most MOST_CONSTANT_ROOTS. */
ir_value *constant_chirp_filter(ir_builder *builder, wf_dtype dtype, int64_t count, int sign,
                                int64_t padded);

/* The same complex value, with its parts in memory. Unlike a barrier, this can leave a loop. */
ir_value *store_parts(ir_builder *builder, ir_value *z);

#endif
