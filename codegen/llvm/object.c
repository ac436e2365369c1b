/* Kernels through LLVM to one object. The kernel IR is already optimised, so the only IR pass is
 * the one that puts variables in registers. */
#include "codegen/llvm/object.h"

#include "codegen/llvm/cache.h"
#include "codegen/llvm/isa.h"
#include "codegen/registry.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <pthread.h>
#include <string.h>

void llvm_start(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_targets_with_llvm);
}

void codegen_llvm_version(unsigned *major, unsigned *minor, unsigned *patch) {
    LLVMGetVersion(major, minor, patch);
}

/* What LLVM owns during a compile, so that one place can free it. */
typedef struct {
    const llvm_unit *unit;
    llvm_output output;
    text *out;
    emitter e;
    LLVMTargetMachineRef machine;
    LLVMMemoryBufferRef code;
    char *message;
} compilation;

static void create_machine(compilation *c) {
    const codegen_target *own = c->unit->target;
    const char *triple = own->llvm->triple;
    text features = {.memory = c->out->memory};
    own->llvm->list_features(own, &features);
    LLVMTargetRef target;
    if (LLVMGetTargetFromTriple(triple, &target, &c->message))
        error_raise(WF_ERROR_UNSUPPORTED, "LLVM lacks the target: %s", c->message);

    LLVMCodeGenOptLevel effort = c->unit->is_quick ? LLVMCodeGenLevelNone : LLVMCodeGenLevelLess;
    c->machine = LLVMCreateTargetMachine(target, triple, own->name, text_string(&features), effort,
                                         LLVMRelocPIC, LLVMCodeModelSmall);
}

static void choose_machine(compilation *c) {
    if (c->unit->cache) c->machine = llvm_take_machine(c->unit->cache, c->unit);
    if (!c->machine) create_machine(c);
    LLVMSetTarget(c->e.module, c->unit->target->llvm->triple);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(c->machine);
    LLVMSetModuleDataLayout(c->e.module, layout);
    LLVMDisposeTargetData(layout);
}

static void run_passes(compilation *c) {
    if (!c->e.has_variables && !c->unit->target->sanitize) return;
    const char *passes = c->unit->target->sanitize ? "function(mem2reg),asan" : "mem2reg";
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef error = LLVMRunPasses(c->e.module, passes, c->machine, options);
    LLVMDisposePassBuilderOptions(options);
    if (!error) return;
    char *message = LLVMGetErrorMessage(error);
    error_set(WF_ERROR_INTERNAL, "internal error in LLVM's passes: %s", message);
    LLVMDisposeErrorMessage(message);
    error_raise_last();
}

static void emit_module(compilation *c) {
    EACH (i, c->unit->kernels) {
        named_kernel next = c->unit->kernels.at[i];
        arena *scratch = arena_child(c->out->memory);
        c->e.memory = scratch;
        c->e.values = NEW_ARRAY(scratch, LLVMValueRef, next.body->value_count);
        llvm_emit_function(&c->e, next.body, next.name);
        arena_release(scratch);
    }
    if (c->unit->export_symbol)
        llvm_emit_export(&c->e, c->unit,
                         NEW_ARRAY(c->out->memory, LLVMValueRef,
                                   1 + c->unit->kernels.count + c->unit->exported->calls.count));
    /* LLVM would end the process on a module that is not valid. */
    if (LLVMVerifyModule(c->e.module, LLVMReturnStatusAction, &c->message))
        error_raise(WF_ERROR_INTERNAL, "internal error: invalid LLVM IR: %s", c->message);
    LLVMDisposeMessage(c->message);
    c->message = NULL;
}

static void compile(void *data) {
    compilation *c = data;
    choose_machine(c);
    emit_module(c);
    run_passes(c);
    if (c->output == OUTPUT_LLVM) {
        c->message = LLVMPrintModuleToString(c->e.module);
        text_append(c->out, c->message, strlen(c->message));
        return;
    }
    bool is_text = c->unit->target->llvm->loads_assembly;
    LLVMCodeGenFileType type =
        c->output == OUTPUT_OBJECT && !is_text ? LLVMObjectFile : LLVMAssemblyFile;
    if (LLVMTargetMachineEmitToMemoryBuffer(c->machine, c->e.module, type, &c->message, &c->code))
        error_raise(WF_ERROR_INTERNAL, "internal error in LLVM's code generator: %s", c->message);
    text_append(c->out, LLVMGetBufferStart(c->code), LLVMGetBufferSize(c->code));
    if (is_text && c->output == OUTPUT_OBJECT) text_append(c->out, "", 1);
}

void llvm_compile(const llvm_unit *unit, llvm_output output, text *out) {
    llvm_start();
    LLVMContextRef context = LLVMContextCreate();
    LLVMContextSetDiscardValueNames(context, true);
    compilation c = {.unit = unit, .output = output, .out = out};
    c.e = (emitter){.target = unit->target,
                    .context = context,
                    .module = LLVMModuleCreateWithNameInContext("weft", context),
                    .builder = LLVMCreateBuilderInContext(context)};
    wf_status status = error_try(compile, &c);
    LLVMDisposeMessage(c.message);
    if (c.code) LLVMDisposeMemoryBuffer(c.code);
    if (!status && unit->cache)
        llvm_give_machine(unit->cache, unit, c.machine);
    else if (c.machine)
        LLVMDisposeTargetMachine(c.machine);
    LLVMDisposeBuilder(c.e.builder);
    LLVMDisposeModule(c.e.module);
    LLVMContextDispose(context);
    if (status) error_raise_last();
}
