/* Each resource needs some time for its share of a launch, and the bound is the longest. */
#include "bench/gpu/bound.h"

#include <math.h>

/* From NVIDIA's white papers, for the SXM parts with 80 GB at their boost clocks. The A100's L2
 * gives 5,120 bytes a clock in all. The H100's is not published, so it has the 64 an SM can take.
 */
const gpu_model gpu_models[] = {
    {"A100", 80, .sms = 108, .hertz = 1.41e9, .memory_bytes_a_second = 2.039e12,
     .shared_bytes = 164 << 10, .half_flops = 2048, .f32_lanes = 64, .f64_lanes = 32,
     .l2_bytes = 5120.0 / 108},
    {"H100", 90, .sms = 132, .hertz = 1.83e9, .memory_bytes_a_second = 3.35e12,
     .shared_bytes = 228 << 10, .half_flops = 4096, .f32_lanes = 128, .f64_lanes = 64,
     .l2_bytes = 64},
    {0},
};

/* What an SM of either has, from the CUDA programming guide. */
enum {
    MOST_WARPS = 64,
    MOST_BLOCKS = 32,
    SCHEDULERS = 4, /* each issues an instruction a clock, and has a quarter of the registers */
    REGISTERS = 65536,
    REGISTER_GRAIN = 8,           /* of a thread's */
    RESERVED_SHARED_BYTES = 1024, /* for each block */
    INTEGER_LANES = 64,
    SPECIAL_LANES = 16,
};

/* Between the starts of two kernels of which one waits for the other. An estimate. */
static const double LAUNCH_SECONDS = 1e-6;

double in_a_launch(const kernel_counts *counts, count_kind kind) {
    return counts->totals[kind] / (double)counts->blocks_counted * (double)counts->blocks;
}

double issued_instructions(const kernel_counts *counts) {
    double issued = 0;
    for (count_kind kind = 0; kind < COUNT_FREE; kind++) issued += in_a_launch(counts, kind);
    return issued;
}

static double resident_blocks(const gpu_model *gpu, const kernel_counts *counts, int registers) {
    double warps = ceil((double)counts->threads / WARP);
    double warp_registers = WARP * REGISTER_GRAIN * ceil(fmax(registers, 1) / REGISTER_GRAIN);
    double most_warps = SCHEDULERS * floor((double)REGISTERS / SCHEDULERS / warp_registers);
    double by_memory = gpu->shared_bytes / (double)(counts->shared_bytes + RESERVED_SHARED_BYTES);
    return floor(fmin(fmin(most_warps, MOST_WARPS) / warps, fmin(by_memory, MOST_BLOCKS)));
}

launch_bound bound_launch(const gpu_model *gpu, const kernel_counts *counts, int registers) {
    double blocks = (double)counts->blocks, resident = resident_blocks(gpu, counts, registers);
    /* A clock's worth of the launch's work takes this long, as the busiest SM has its share. */
    double clock = ceil(blocks / gpu->sms) / blocks / gpu->hertz;
    double wavefronts =
        in_a_launch(counts, COUNT_WAVEFRONTS) + in_a_launch(counts, COUNT_L1_WAVEFRONTS);
    double waves = ceil(blocks / gpu->sms / resident);
    double mean_warp = issued_instructions(counts) / blocks / ceil((double)counts->threads / WARP);
    const launch_bound needs[] = {
        {LAUNCH_SECONDS, "launch"},
        {clock * in_a_launch(counts, COUNT_HALF_WORK) / gpu->half_flops, "tensor"},
        {clock * in_a_launch(counts, COUNT_F32) * WARP / gpu->f32_lanes, "f32"},
        {clock * in_a_launch(counts, COUNT_F64) * WARP / gpu->f64_lanes, "f64"},
        {clock * in_a_launch(counts, COUNT_INTEGER) * WARP / INTEGER_LANES, "integer"},
        {clock * in_a_launch(counts, COUNT_SPECIAL) * WARP / SPECIAL_LANES, "special"},
        {clock * issued_instructions(counts) / SCHEDULERS, "issue"},
        {clock * wavefronts, "shared/L1"},
        {clock * in_a_launch(counts, COUNT_L2_SECTORS) * SECTOR_BYTES / gpu->l2_bytes, "L2"},
        {counts->distinct_bytes / gpu->memory_bytes_a_second, "memory"},
        {fmax(counts->longest_warp, waves * mean_warp) / gpu->hertz, "one warp"},
    };
    launch_bound bound = needs[0];
    for (size_t i = 1; i < COUNT(needs); i++)
        if (needs[i].seconds > bound.seconds) bound = needs[i];
    double peak = gpu->half_flops * gpu->sms * gpu->hertz;
    bound.tensor_share = in_a_launch(counts, COUNT_HALF_WORK) / peak / bound.seconds;
    bound.occupancy = resident * ceil((double)counts->threads / WARP) / MOST_WARPS;
    return bound;
}
