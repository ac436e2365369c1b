/* The state shared by the files that turn kernel IR into LLVM IR. */
#ifndef WEFT_CODEGEN_LLVM_EMITTER_H
#define WEFT_CODEGEN_LLVM_EMITTER_H

#include "codegen/llvm/object.h"

#include <llvm-c/Core.h>

typedef struct {
    const codegen_target *target;
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    LLVMValueRef function;
    LLVMValueRef scratch; /* the address of the function's */
    arena *memory;        /* for temporaries, which last as long as the function is being emitted */
    LLVMValueRef *values; /* by kernel value id */
    bool has_variables;   /* in any function so far */
} emitter;

/* Adds the kernel to the module as a function. `values` has room for each of its values. */
void llvm_emit_function(emitter *e, const kernel *k, const char *name);

/* Hides the unit's functions behind its export symbol. `fields` has room for one more than those.
 */
void llvm_emit_export(emitter *e, const llvm_unit *unit, LLVMValueRef *fields);

/* `number` is 0 for an attribute that takes none. */
LLVMAttributeRef llvm_attribute(const emitter *e, const char *name, int number);

void llvm_add_flag(emitter *e, const char *name); /* to the function */

LLVMBasicBlockRef llvm_new_block(emitter *e);
void llvm_continue_at(emitter *e, LLVMBasicBlockRef block);

/* `lanes` lanes of x followed by y, from `first` on and wrapping at `period`. */
LLVMValueRef llvm_lane_run(emitter *e, LLVMValueRef x, LLVMValueRef y, int first, int lanes,
                           int period);

LLVMValueRef llvm_splat(emitter *e, LLVMValueRef x, int lanes);

LLVMValueRef llvm_emit_arithmetic(emitter *e, const k_value *value);
LLVMValueRef llvm_emit_access(emitter *e, const k_value *value);

/* Accesses. In memory a bool is a byte, and these take and give it so. */
LLVMTypeRef llvm_stored_type(const emitter *e, wf_dtype dtype, int lanes);
LLVMValueRef llvm_address(emitter *e, const k_value *value);
LLVMValueRef llvm_unmasked_load(emitter *e, const k_value *load, LLVMValueRef address);
LLVMValueRef llvm_aligned_store(emitter *e, LLVMValueRef x, LLVMValueRef address, int alignment);
LLVMValueRef llvm_masked_load(emitter *e, const k_value *load, LLVMValueRef address);
void llvm_masked_store(emitter *e, const k_value *store, LLVMValueRef x, LLVMValueRef address);

/* In registers: bool is i1, and f16 and bf16 are i16. */
LLVMTypeRef llvm_type(const emitter *e, wf_dtype dtype, int lanes);
LLVMValueRef llvm_constant(const emitter *e, wf_dtype dtype, int64_t bits);
LLVMValueRef llvm_constants(const emitter *e, wf_dtype dtype, int lanes, const int64_t *bits);

/* Calls an intrinsic whose name is completed by the `overloads`, a list that ends with NULL. */
LLVMValueRef llvm_intrinsic(emitter *e, const char *name, LLVMTypeRef *overloads,
                            LLVMValueRef *arguments, unsigned count);

static inline LLVMValueRef llvm_operand(const emitter *e, const k_value *value, int position) {
    return value->operands[position] ? e->values[value->operands[position]->id] : NULL;
}

#endif
