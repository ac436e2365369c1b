/* The kernel IR's ops that become inline PTX, as their intrinsics change between LLVM's versions.
 */
#ifndef WEFT_CODEGEN_GPU_PTX_INLINE_H
#define WEFT_CODEGEN_GPU_PTX_INLINE_H

#include "codegen/llvm/emitter.h"

enum { GLOBAL_SPACE = 1, SHARED_SPACE = 3 }; /* LLVM's numbers */

LLVMValueRef ptx_emit_instruction(emitter *e, const k_value *value);
LLVMValueRef ptx_emit_matrix_multiply(emitter *e, const k_value *value);
LLVMValueRef ptx_emit_to_bf16(emitter *e, const k_value *value);

#endif
