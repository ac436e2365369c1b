/* The x86 targets, and what this machine has. */
#include "codegen/target.h"

#include "program/x86/features.h"
#include "rt/processor.h"
#include "support/error.h"

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void describe_this_machine(codegen_target *target) {
    long l1 = sysconf(_SC_LEVEL1_DCACHE_SIZE);
    long l2 = sysconf(_SC_LEVEL2_CACHE_SIZE);
    if (l1 >= 16 << 10) target->l1_bytes = l1;
    if (l2 >= 128 << 10) target->l2_bytes = l2;
    char *cpu = LLVMGetHostCPUName();
    memset(target->cpu, 0, sizeof target->cpu);
    snprintf(target->cpu, sizeof target->cpu, "%s", cpu);
    LLVMDisposeMessage(cpu);
}

bool target_is_zen(const codegen_target *target) {
    return !strncmp(target->cpu, "znver", strlen("znver"));
}

bool target_is_wide_intel(const codegen_target *target) {
    return target->level == 4 && !target_is_zen(target);
}

static bool runs_here(program_isa needed) {
    program_isa here = processor_isa();
    return needed.architecture == here.architecture && !(needed.features & ~here.features);
}

bool target_runs_here(const codegen_target *target) {
    return runs_here(target->isa);
}

static int level_here(void) {
    if (runs_here(x86_isa_of_level(4))) return 4;
    return runs_here(x86_isa_of_level(3)) ? 3 : 1;
}

wf_status target_x86(const char *name, codegen_target *target) {
    bool native = !strcmp(name, "native");
    int level = native                       ? level_here()
                : !strcmp(name, "x86-64")    ? 1
                : !strcmp(name, "x86-64-v3") ? 3
                : !strcmp(name, "x86-64-v4") ? 4
                                             : 0;
    if (!level)
        return error_set(WF_ERROR_ARGUMENT,
                         "unknown CPU target '%s': expected native, x86-64, x86-64-v3 or x86-64-v4",
                         name);
    memset(target, 0, sizeof *target);
    target->isa = x86_isa_of_level(level);
    target->kind = TARGET_X86;
    target->level = level;
    target->vector_bytes = level == 4 ? 64 : level == 3 ? 32 : 16;
    target->vector_registers = level == 4 ? 32 : 16;
    target->has_fma = level >= 3;
    target->l1_bytes = 32 << 10;
    target->l2_bytes = level == 4 ? 1 << 20 : 512 << 10;
    snprintf(target->cpu, sizeof target->cpu, "%s", level == 4 ? "x86-64-v4" : "generic");
    if (native) describe_this_machine(target);
    return WF_OK;
}
