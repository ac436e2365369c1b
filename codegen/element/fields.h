/* Loads of one field of neighbouring records, such as a pixel's channel or a real part. */
#ifndef WEFT_CODEGEN_ELEMENT_FIELDS_H
#define WEFT_CODEGEN_ELEMENT_FIELDS_H

#include "codegen/element/evaluate.h"

/* For an offset at which every lane is in range. The records are loaded whole, so all their fields
 * share the loads and some of the shuffles. NULL if the lanes do not step through records. */
k_value *load_field(evaluator *e, const ir_value *value, affine offset);

#endif
