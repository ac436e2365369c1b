/* The PTX targets. */
#include "codegen/gpu/ptx/ptx.h"

#include "codegen/gpu/gpu.h"
#include "support/integer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The best first. Nothing newer is used, and a driver compiles PTX for any later GPU. */
static const struct {
    int capability;
    uint64_t features;
} generations[] = {{90, PTX_SM_80 | PTX_SM_90}, {80, PTX_SM_80}, {75, 0}};

/* From that capability up to the next row's. Shared memory is from the CUDA Programming Guide's
 * table of technical specifications, and the multiprocessors are those of the GPU named. */
static const struct {
    int capability, block_shared_kib, multiprocessors;
} sizes[] = {
    {110, 99, 170},  /* RTX 5090, and the least that a later one is likely to have */
    {100, 227, 148}, /* B200 */
    {90, 227, 132},  /* H100 */
    {86, 99, 128},   /* RTX 4090 */
    {80, 163, 108},  /* A100 */
    {75, 64, 40},    /* T4 */
};

/* The shapes of mma.sync, the best first. */
static const struct {
    uint64_t features;
    matrix_instruction instruction;
} tensor_cores[] = {
    {PTX_SM_80, {WF_F16, WF_F32, .m = 16, .n = 8, .k = 16, .packing = 2}},
    {PTX_SM_80, {WF_BF16, WF_F32, .m = 16, .n = 8, .k = 16, .packing = 2}},
    {PTX_SM_80, {WF_F32, WF_F32, .m = 16, .n = 8, .k = 8, .packing = 1, .kept_mantissa_bits = 10}},
    {PTX_SM_80, {WF_I8, WF_I32, .m = 16, .n = 8, .k = 32, .packing = 4}},
    {PTX_SM_80, {WF_U8, WF_I32, .m = 16, .n = 8, .k = 32, .packing = 4}},
    {0, {WF_F16, WF_F32, .m = 16, .n = 8, .k = 8, .packing = 2}},
};

static void describe(int capability, uint64_t features, codegen_target *target) {
    *target = (codegen_target){.isa = {ARCHITECTURE_PTX, features},
                               .capabilities = HAS_FMA | HAS_ROUNDING | HAS_F16_CONVERSION,
                               .vector_bytes = 16,
                               .llvm = &ptx_llvm,
                               .assembly_ending = "ptx"};
    snprintf(target->name, sizeof target->name, "sm_%d", capability);
    if (features & PTX_SM_80)
        target->capabilities |=
            HAS_NAN_MAXIMUM | HAS_BF16_CONVERSION | HAS_PAIRED_FMA | HAS_ASYNC_COPIES;
    gpu_complete_target(target);
    for (int i = 0; i < COUNT_OF(tensor_cores); i++)
        if (!(tensor_cores[i].features & ~features))
            target_add_matrix_instruction(target, tensor_cores[i].instruction);
}

static void set_sizes(int capability, grid_costs *costs) {
    int row = 0;
    while (capability < sizes[row].capability) row++;
    costs->block_shared_bytes = (int64_t)sizes[row].block_shared_kib << 10;
    costs->multiprocessors = sizes[row].multiprocessors;
}

wf_status ptx_target(int capability, codegen_target *target) {
    for (int i = 0; i < COUNT_OF(generations); i++) {
        if (capability < generations[i].capability) continue;
        describe(generations[i].capability, generations[i].features, target);
        set_sizes(capability, &target->costs.grid);
        return WF_OK;
    }
    return error_set(WF_ERROR_UNSUPPORTED, "sm_%d is too old: Weft needs sm_75 or later",
                     capability);
}

int ptx_capability_named(const char *name) {
    if (strncmp(name, "sm_", strlen("sm_")) != 0) return 0;
    char *rest;
    long capability = strtol(name + strlen("sm_"), &rest, 10);
    return capability > 0 && capability < 1000 && !*rest ? (int)capability : 0;
}
