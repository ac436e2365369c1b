/* What compiles leave for later ones: objects, by the kernels in them, and LLVM's machines. Any
 * thread may call these. */
#ifndef WEFT_CODEGEN_LLVM_CACHE_H
#define WEFT_CODEGEN_LLVM_CACHE_H

#include "codegen/codegen.h"
#include "codegen/llvm/object.h"

#include <llvm-c/TargetMachine.h>

/* Where the cache has code for a kernel, appends a copy of its object to `objects`, and gives the
 * kernel its `object` there and its name in it. Raises. */
void llvm_find_kernels(codegen_cache *cache, arena *memory, const codegen_target *target,
                       kernel_list kernels, object_list *objects);

/* Keeps a copy of the unit's object. Raises. */
void llvm_keep_object(codegen_cache *cache, arena *memory, const llvm_unit *unit,
                      program_bytes code);

/* A machine serves one thread at a time, which takes it and gives it back. NULL if none is idle. */
LLVMTargetMachineRef llvm_take_machine(codegen_cache *cache, const llvm_unit *unit);
void llvm_give_machine(codegen_cache *cache, const llvm_unit *unit, LLVMTargetMachineRef machine);

#endif
