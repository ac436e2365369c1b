/* The one global symbol of an exported object. */
#include "codegen/llvm/emitter.h"
#include "program/program.h"

static LLVMValueRef add_constant(emitter *e, LLVMValueRef contents, const char *name) {
    LLVMValueRef global = LLVMAddGlobal(e->module, LLVMTypeOf(contents), name);
    LLVMSetInitializer(global, contents);
    LLVMSetGlobalConstant(global, true);
    LLVMSetAlignment(global, PROGRAM_ALIGNMENT);
    return global;
}

void llvm_emit_export(emitter *e, const llvm_unit *unit, LLVMValueRef *fields) {
    fields[0] = add_constant(
        e,
        LLVMConstStringInContext2(e->context, unit->description.data, unit->description.size, true),
        "weft.image");
    EACH (i, unit->kernels)
        fields[1 + i] = LLVMGetNamedFunction(e->module, unit->kernels.at[i].name);
    unsigned count = 1 + (unsigned)unit->kernels.count;
    for (unsigned i = 0; i < count; i++) LLVMSetLinkage(fields[i], LLVMInternalLinkage);
    add_constant(e, LLVMConstStructInContext(e->context, fields, count, false),
                 unit->export_symbol);
}
