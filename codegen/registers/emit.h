/* A scalar while as a kernel. */
#ifndef WEFT_CODEGEN_REGISTERS_EMIT_H
#define WEFT_CODEGEN_REGISTERS_EMIT_H

#include "codegen/element/evaluate.h"

/* Of the evaluator's stage, a STAGE_SCALAR_WHILE, into its empty kernel. Where the target has
 * vectors, several ways of using them are estimated, and the quickest is emitted. */
void emit_scalar_while(evaluator *e);

#endif
