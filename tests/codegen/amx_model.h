/* AMX in plain C, so that any processor can test the kernels that use it. */
#ifndef WEFT_TESTS_CODEGEN_AMX_MODEL_H
#define WEFT_TESTS_CODEGEN_AMX_MODEL_H

#include "codegen/target.h"

/* Gives the target AMX's instructions. Code is written as for the real ones, and each of LLVM's
 * intrinsics is then replaced by a call. What would fault on a processor aborts. */
void add_modelled_amx(codegen_target *target);

/* How many multiplications have run since the last call. No thread may have tiles configured. */
int64_t modelled_multiplications(void);

#endif
