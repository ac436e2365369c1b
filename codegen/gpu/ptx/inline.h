/* The kernel IR's ops that become inline PTX, as their intrinsics change between LLVM's versions.
 */
#ifndef WEFT_CODEGEN_GPU_PTX_INLINE_H
#define WEFT_CODEGEN_GPU_PTX_INLINE_H

#include "codegen/llvm/emitter.h"

enum { GLOBAL_SPACE = 1, SHARED_SPACE = 3 }; /* LLVM's numbers */

LLVMValueRef ptx_emit_instruction(emitter *e, const k_value *value);
LLVMValueRef ptx_emit_matrix_multiply(emitter *e, const k_value *value);
LLVMValueRef ptx_emit_to_bf16(emitter *e, const k_value *value);

/* A pure instruction that takes words or f32, and gives a word. */
LLVMValueRef ptx_on_words(emitter *e, const char *name, const LLVMValueRef *operands, int count);

/* The isa's `emit_better`, in packed.c. */
LLVMValueRef ptx_emit_packed(emitter *e, const k_value *value);

#endif
