/* Between the narrow types' codes, held in u8, and numbers that targets compute on. All of it is
 * derived from the rows of the dtype table. A code's unused high bits are ignored, and made 0. */
#ifndef WEFT_IR_EXPAND_NARROW_FORMATS_H
#define WEFT_IR_EXPAND_NARROW_FORMATS_H

#include "ir/builder.h"

/* Exact: gives f32, i8 or u8. */
ir_value *narrow_decode(ir_builder *builder, ir_value *code, wf_dtype dtype);

/* An integer's bits as i8 or as u8, whichever its own kind is. */
ir_value *narrow_decode_integer(ir_builder *builder, ir_value *code, int bits, bool is_signed);

/* Converts from any type that is not narrow. */
ir_value *narrow_encode(ir_builder *builder, ir_value *x, wf_dtype dtype);

/* A u8 that has the code's place in the total order, and back. */
ir_value *narrow_rank(ir_builder *builder, ir_value *code, wf_dtype dtype);
ir_value *narrow_unrank(ir_builder *builder, ir_value *rank, wf_dtype dtype);

ir_value *narrow_next_after(ir_builder *builder, ir_value *from, ir_value *toward, wf_dtype dtype);

#endif
