/* The parts of an llvm_isa that suit any CPU. */
#ifndef WEFT_CODEGEN_CPU_LLVM_H
#define WEFT_CODEGEN_CPU_LLVM_H

#include "codegen/llvm/isa.h"

/* A program_entry. */
void cpu_declare(emitter *e, const kernel *k, const char *name);

/* K_PARAMETER, K_BUFFER and K_CONSTANT_BUFFER. */
LLVMValueRef cpu_emit_argument(emitter *e, const k_value *value);

LLVMValueRef cpu_readable_address(const emitter *e, const k_value *load);
LLVMValueRef cpu_masked_load(emitter *e, const k_value *load, LLVMValueRef address);
void cpu_masked_store(emitter *e, const k_value *store, LLVMValueRef x, LLVMValueRef address);

#endif
