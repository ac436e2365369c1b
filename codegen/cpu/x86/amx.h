/* Intel's matrix unit. */
#ifndef WEFT_CODEGEN_CPU_X86_AMX_H
#define WEFT_CODEGEN_CPU_X86_AMX_H

#include "codegen/llvm/emitter.h"

/* Adds its features and its instructions, whether or not this machine has them. */
void x86_add_amx(codegen_target *target);

/* A K_COMMAND, whose number is a unit_command. */
LLVMValueRef x86_emit_amx(emitter *e, const k_value *value);

#endif
