/* The part of the depth outside which a tile's factors are zero. */
#ifndef WEFT_CODEGEN_CPU_PRODUCTS_BANDS_H
#define WEFT_CODEGEN_CPU_PRODUCTS_BANDS_H

#include "codegen/lower/operand.h"

/* For each `count` rows of `banded`, the first position in the depth at which one is not zero, and
 * the position after the last. They take in the whole depth unless all of `other` is finite, since
 * zero times anything else is NaN. There must be one batch. */
void build_bands(ir_builder *b, const contraction_operand *banded, const contraction_operand *other,
                 int64_t count, ir_value *bounds[2]);

#endif
