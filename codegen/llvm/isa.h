/* What a target tells the code that turns kernels into LLVM IR, and that into an object. */
#ifndef WEFT_CODEGEN_LLVM_ISA_H
#define WEFT_CODEGEN_LLVM_ISA_H

#include "codegen/llvm/emitter.h"

struct llvm_isa {
    const char *triple;
    /* Appends LLVM's list, as in "+this,+that". The processor's name is the target's. */
    void (*list_features)(const codegen_target *target, text *out);
    bool loads_assembly; /* an object is its assembly as text, with a zero byte after it */
    unsigned table_address_space;
    /* Whether to hide from LLVM's strength reduction all but the loops that gain from it. */
    bool limits_strength_reduction;

    /* Adds the function to the module, and sets the emitter's `function` and `scratch`. */
    void (*declare)(emitter *e, const kernel *k, const char *name);
    /* An op that is K_BY_TARGET. */
    LLVMValueRef (*emit)(emitter *e, const k_value *value);
    /* Any other value, where LLVM would make poor code of the usual IR; else NULL. May be NULL. */
    LLVMValueRef (*emit_better)(emitter *e, const k_value *value);

    /* Somewhere that a scalar load can read instead, where its mask is false; or NULL. */
    LLVMValueRef (*readable_address)(const emitter *e, const k_value *load);
    /* Of a contiguous vector: llvm_masked_load and llvm_masked_store, or something quicker. */
    LLVMValueRef (*masked_load)(emitter *e, const k_value *load, LLVMValueRef address);
    void (*masked_store)(emitter *e, const k_value *store, LLVMValueRef x, LLVMValueRef address);
};

#endif
