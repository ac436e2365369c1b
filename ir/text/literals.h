/* The elements of constant ops. A symbolic program is read again for each size, so its large ones
 * are decoded once, with its outline, and later modules point to those. */
#ifndef WEFT_IR_TEXT_LITERALS_H
#define WEFT_IR_TEXT_LITERALS_H

#include "ir/text/dense.h"
#include "ir/text/syntax.h"

/* Of a constant with one result. */
dense_elements read_literal(scanner *in, const syntax_op *op);

/* Into the module's arena. The table is for the scanners of later readings of the same source. */
const table *decode_large_literals(syntax_module *source);

#endif
