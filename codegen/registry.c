/* The one place in the code generator that knows which targets there are. */
#include "codegen/registry.h"

#include "codegen/cpu/x86/x86.h"
#include "codegen/gpu/ptx/ptx.h"
#include "support/error.h"

#include <string.h>

const char cpu_target_names[] = X86_TARGET_NAMES;
const char assembly_stage_names[] = "asm or ptx";

wf_status target_for_cpu(const char *name, codegen_target *target) {
    return x86_target(name, target);
}

wf_status target_named(const char *name, codegen_target *target) {
    int capability = ptx_capability_named(name);
    return capability ? ptx_target(capability, target) : target_for_cpu(name, target);
}

bool names_assembly_language(const char *stage) {
    return !strcmp(stage, "ptx");
}

wf_status target_for_stage(const char *stage, const char *name, codegen_target *target) {
    if (names_assembly_language(stage)) {
        if (!name && target->isa.architecture != ARCHITECTURE_PTX) name = "sm_80";
        if (name && !ptx_capability_named(name))
            return error_set(WF_ERROR_ARGUMENT, "PTX needs an arch such as sm_90, not \"%s\"",
                             name);
    }
    return name ? target_named(name, target) : WF_OK;
}

void register_targets_with_llvm(void) {
    x86_register_with_llvm();
    ptx_register_with_llvm();
}
