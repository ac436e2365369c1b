/* The x86-64 targets: the levels of its ABI, and this machine. */
#include "codegen/cpu/x86/x86.h"

#include "codegen/cpu/cpu.h"
#include "codegen/cpu/x86/amx.h"
#include "program/x86/features.h"
#include "rt/processor.h"
#include "support/integer.h"

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    const char *name, *tuned_for;
    uint64_t features;
    int vector_bytes, vector_registers;
    int64_t l1_bytes, l2_bytes; /* of a typical core */
} level;

/* The best first. */
static const level levels[] = {
    {"x86-64-v4", "x86-64-v4", X86_LEVEL_4, 64, 32, 32 << 10, 1 << 20},
    {"x86-64-v3", "generic", X86_LEVEL_3, 32, 16, 32 << 10, 512 << 10},
    {"x86-64", "generic", 0, 16, 16, 32 << 10, 512 << 10},
};

static uint64_t capabilities_of(uint64_t features) {
    uint64_t has = 0;
    if (features & X86_SSE4_1) has |= HAS_ROUNDING;
    if (features & X86_FMA) has |= HAS_FMA;
    if (features & X86_F16C) has |= HAS_F16_CONVERSION;
    if (features & X86_AVX2) has |= HAS_WORD_MASKS;
    if (features & X86_AVX512VL) has |= HAS_SCALE | HAS_RSQRT_14 | HAS_TERNARY_LOGIC;
    if (features & X86_AVX512BW) has |= HAS_MASK_REGISTERS | HAS_FULL_SHUFFLES;
    if (features & X86_AVX512_VBMI) has |= HAS_BYTE_SHUFFLES;
    return has;
}

static bool is_zen(const codegen_target *target) {
    return !strncmp(target->tuned_for, "znver", strlen("znver"));
}

/* Where Intel's cores differ from cpu_costs, by the one with AVX-512 that it mentions. Any core
 * that is not known to be a Zen is taken for one of them. */
static void tune_for_intel(codegen_target *target) {
    target_costs *costs = &target->costs;
    costs->nest.pages_fetched_in_turn = 4;
    costs->tile.dot_fetch_level = 2; /* L1 has too few buffers for the lines on their way */
    if (!(target->isa.features & X86_AVX512F)) return;
    costs->instruction.gather_lane_cycles = 1.2;
    costs->instruction.scatter_lane_cycles = 1.6;
    costs->nest.copied_body_work = INT64_MAX; /* the core overlaps a loop's iterations by itself */
    costs->nest.transposed_side_elements = 1; /* a register holds a whole cache line */
}

/* The instructions that multiply neighbours along the depth in one lane, the best first. */
static void add_narrow_instructions(codegen_target *target) {
    uint64_t features = target->isa.features;
    int lanes = target->vector_bytes / 4;
    if (features & (features & X86_AVX512F ? X86_AVX512_VNNI : X86_AVX_VNNI))
        target_add_matrix_instruction(
            target, (matrix_instruction){WF_I8, WF_I32, 1, lanes, 4, 4, .mixes_signs = 1});
    else if (features & X86_AVX2)
        target_add_matrix_instruction(
            target, (matrix_instruction){WF_I8, WF_I16, 1, lanes, 4, 4, .mixes_signs = 1});
    target_add_matrix_instruction(target, (matrix_instruction){WF_I16, WF_I32, 1, lanes, 2, 2});
    /* Intel's cores take as long for it as for the two multiply-adds, by Intel's tables. */
    if (features & X86_AVX512_BF16 && is_zen(target))
        target_add_matrix_instruction(target,
                                      (matrix_instruction){WF_BF16, WF_F32, 1, lanes, 2, 2});
}

static void describe(const level *chosen, codegen_target *target) {
    *target = (codegen_target){.isa = {ARCHITECTURE_X86_64, chosen->features},
                               .capabilities = capabilities_of(chosen->features),
                               .vector_bytes = chosen->vector_bytes,
                               .vector_registers = chosen->vector_registers,
                               .llvm = &x86_llvm};
    snprintf(target->name, sizeof target->name, "%s", chosen->name);
    snprintf(target->tuned_for, sizeof target->tuned_for, "%s", chosen->tuned_for);
    cpu_complete_target(target, chosen->l1_bytes, chosen->l2_bytes);
    if (!is_zen(target)) tune_for_intel(target);
    add_narrow_instructions(target);
}

static void add_amx_if_allowed(codegen_target *target) {
    codegen_target extended = *target;
    x86_add_amx(&extended);
    if (processor_allows(extended.isa)) *target = extended;
}

static void describe_this_machine(codegen_target *target) {
    const level *best = levels;
    while (best->features & ~processor_isa().features) best++;
    level here = *best;
    if (here.features & X86_AVX512F)
        here.features |=
            processor_isa().features & (X86_AVX512_VNNI | X86_AVX512_BF16 | X86_AVX512_VBMI);
    else if (here.features & X86_AVX2)
        here.features |= processor_isa().features & X86_AVX_VNNI;
    /* A virtual machine may report no cache, or an absurd one. */
    long l1_bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE);
    long l2_bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
    if (l1_bytes >= 16 << 10) here.l1_bytes = l1_bytes;
    if (l2_bytes >= 128 << 10) here.l2_bytes = l2_bytes;
    char *name = LLVMGetHostCPUName();
    here.tuned_for = name;
    describe(&here, target);
    LLVMDisposeMessage(name);
    if (here.features & X86_AVX512F && processor_isa().features & X86_AMX_TILE)
        target->add_matrix_unit = add_amx_if_allowed;
}

wf_status x86_target(const char *name, codegen_target *target) {
    if (!strcmp(name, "native")) {
        describe_this_machine(target);
        return WF_OK;
    }
    for (int i = 0; i < COUNT_OF(levels); i++) {
        if (strcmp(name, levels[i].name) != 0) continue;
        describe(&levels[i], target);
        return WF_OK;
    }
    return error_set(WF_ERROR_ARGUMENT, "unknown CPU target '%s': expected " X86_TARGET_NAMES,
                     name);
}
