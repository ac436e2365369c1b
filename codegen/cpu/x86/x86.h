/* The x86-64 targets. */
#ifndef WEFT_CODEGEN_CPU_X86_X86_H
#define WEFT_CODEGEN_CPU_X86_X86_H

#include "codegen/target.h"

#define X86_TARGET_NAMES "native, x86-64, x86-64-v3 or x86-64-v4"

wf_status x86_target(const char *name, codegen_target *target);

extern const llvm_isa x86_llvm;
void x86_register_with_llvm(void);

#endif
