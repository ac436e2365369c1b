/* The one global symbol of an exported object. */
#include "codegen/llvm/emitter.h"
#include "program/program.h"

#include <string.h>

static LLVMValueRef add_constant(emitter *e, LLVMValueRef contents, const char *name) {
    LLVMValueRef global = LLVMAddGlobal(e->module, LLVMTypeOf(contents), name);
    LLVMSetInitializer(global, contents);
    LLVMSetGlobalConstant(global, true);
    LLVMSetAlignment(global, PROGRAM_ALIGNMENT);
    return global;
}

/* The linker binds a call of a built-in function, and so takes only those that are called. Any
 * other is left NULL, for the runtime to bind by name. */
static LLVMValueRef linked_function(emitter *e, arena *memory, const char *name) {
    LLVMTypeRef pointer = LLVMPointerTypeInContext(e->context, 0);
    if (strncmp(name, BUILTIN_PREFIX, strlen(BUILTIN_PREFIX)) != 0) return LLVMConstNull(pointer);
    const char *symbol = arena_format(memory, "wf_builtin_%s", name + strlen(BUILTIN_PREFIX));
    LLVMValueRef declared = LLVMGetNamedFunction(e->module, symbol);
    if (declared) return declared;
    LLVMTypeRef status = LLVMInt32TypeInContext(e->context);
    return LLVMAddFunction(e->module, symbol, LLVMFunctionType(status, &pointer, 1, false));
}

void llvm_emit_export(emitter *e, const llvm_unit *unit, LLVMValueRef *fields) {
    fields[0] = add_constant(
        e, LLVMConstStringInContext2(e->context, unit->image.data, unit->image.size, true),
        "weft.image");
    EACH (i, unit->kernels)
        fields[1 + i] = LLVMGetNamedFunction(e->module, unit->kernels.at[i].name);
    unsigned count = 1 + (unsigned)unit->kernels.count;
    for (unsigned i = 0; i < count; i++) LLVMSetLinkage(fields[i], LLVMInternalLinkage);
    const program *exported = unit->exported;
    EACH (i, exported->calls)
        fields[count++] = linked_function(e, unit->image.memory,
                                          exported->strings.at + exported->calls.at[i].name);
    add_constant(e, LLVMConstStructInContext(e->context, fields, count, false),
                 unit->export_symbol);
}
