/* x86's matrix instructions in LLVM IR. */
#ifndef WEFT_CODEGEN_CPU_X86_WORD_PRODUCTS_H
#define WEFT_CODEGEN_CPU_X86_WORD_PRODUCTS_H

#include "codegen/llvm/emitter.h"

/* A K_MATRIX_MULTIPLY, whose factors are words with the type of its sums. */
LLVMValueRef x86_emit_word_products(emitter *e, const k_value *value);

#endif
