/* Chooses a product's tiles, by estimating the time of each tiling that fits a multiprocessor. */
#include "codegen/gpu/products/products.h"

#include "support/integer.h"

#include <math.h>

/* Of one multiprocessor: from NVIDIA's programming guide, and its white paper on the H100. */
enum {
    REGISTERS = 65536,
    MOST_WARPS = 48,
    MOST_BLOCKS = 16,
    SCHEDULERS = 4,
    RESERVED_BYTES = 1024, /* of shared memory, for each block after the first */
    BANKS_BYTES = 128,     /* a line of all its banks */
};
static const double SHARED_BYTES_A_CLOCK = BANKS_BYTES;
/* Multiply-adds a clock, times the size of a factor, with tensor cores and without. */
static const double TENSOR_FACTOR_BYTES = 4096, THREAD_FACTOR_BYTES = 512;

/* Estimates, none of them measured on a GPU. */
static const double L2_BYTES_A_CLOCK = 48, MEMORY_LATENCY_CLOCKS = 700, BARRIER_CLOCKS = 40;
static const double LAUNCH_CLOCKS = 4000; /* that a second kernel adds, however small */

enum {
    MOST_BLOCK_WARPS = 8,
    MOST_STAGES = 4,
    MOST_THREAD_REGISTERS = 250,
    OTHER_REGISTERS = 32,  /* that a thread needs besides those that are counted here */
    MOST_RUNS = 32,        /* that a thread fills for one slab, which bounds the code */
    MOST_MULTIPLIES = 128, /* matrix instructions in a slab, likewise */
};

/* What filling one slab takes. */
typedef struct {
    int64_t runs, registers, instructions; /* of a thread */
    int64_t fetched_bytes;                 /* of the block, in whole sectors */
    bool is_copied;
} fill_needs;

static int64_t block_warps(const product_tiling *tiling) {
    return tiling->warps[0] * tiling->warps[1];
}

static fill_needs needs_of_fill(const product_facts *product, const product_tiling *tiling) {
    enum { SECTOR_BYTES = 32, COPY_INSTRUCTIONS = 3, INDEX_INSTRUCTIONS = 8, INDEX_REGISTERS = 4 };
    enum { LANE_INSTRUCTIONS = 4 }; /* to unpack or convert an element */
    int64_t size = dtype_size(product->factor);
    fill_needs needs = {.is_copied = true};
    for (factor_side side = 0; side < 2; side++) {
        const factor_facts *factor = &product->factors[side];
        int64_t width = tile_side(tiling, side), used = min_i64(width, factor->size);
        int64_t lanes = min_i64(factor->lanes, factor->along_depth ? tiling->slab : width);
        int64_t runs = ceil_divide(width * tiling->slab / lanes, WARP * block_warps(tiling));
        int64_t registers = 1, instructions = COPY_INSTRUCTIONS;
        if (!factor->is_linear) {
            registers = INDEX_REGISTERS;
            instructions += INDEX_INSTRUCTIONS;
        }
        if (!factor->is_copied) {
            registers += ceil_divide(lanes * size, sizeof(uint32_t));
            instructions += LANE_INSTRUCTIONS * lanes;
        }
        needs.runs += runs;
        needs.registers += runs * registers;
        needs.instructions += runs * instructions;
        needs.is_copied &= factor->is_copied;
        /* Memory is quickest in runs of two sectors or more. */
        int64_t line = (factor->along_depth ? tiling->slab : used) * size;
        needs.fetched_bytes += (factor->along_depth ? used : tiling->slab) *
                               (round_up(line, SECTOR_BYTES) + SECTOR_BYTES / 2);
    }
    return needs;
}

static int64_t thread_registers(const product_facts *product, const product_tiling *tiling,
                                fill_needs fill) {
    const int64_t *sides = tiling->warp_sides;
    int64_t sums = sides[0] * sides[1] / WARP * dtype_size(product->sum) / 4;
    int64_t factors = product->instruction
                          ? 2 * (sides[0] + sides[1]) * FRAGMENT_BYTES / WARP / 4
                          : (sides[0] / threads_along[0] + sides[1] / threads_along[1]) * 4;
    return sums + factors + fill.registers + OTHER_REGISTERS;
}

static int64_t shared_bytes(const product_facts *product, const product_tiling *tiling) {
    int64_t m = tile_side(tiling, 0), n = tile_side(tiling, 1);
    return max_i64(tiling->stages * (m + n) * tiling->slab * dtype_size(product->factor),
                   m * n * dtype_size(product->result));
}

/* The clocks for which a block's slab keeps the busiest resource busy, and a little for the others,
 * which never hide behind it wholly. */
static double slab_clocks(const product_facts *product, const product_tiling *tiling,
                          fill_needs fill, int64_t resident_warps) {
    const int64_t *sides = tiling->warp_sides;
    int64_t warps = block_warps(tiling), m = tile_side(tiling, 0), n = tile_side(tiling, 1);
    double slab_bytes = (double)(tiling->slab * dtype_size(product->factor));
    double math = (double)(m * n) * slab_bytes;
    double read_lines = (double)(sides[0] + sides[1]);
    double issued = (double)(fill.instructions * warps) / (double)SCHEDULERS;
    if (product->instruction) {
        math /= TENSOR_FACTOR_BYTES;
        issued += math / 2;
    } else {
        /* A warp's load of 16 bytes a thread takes two turns, however many threads share them. */
        int64_t loads = sides[0] / threads_along[0] + sides[1] / threads_along[1];
        read_lines = (double)loads * 2 * SHARED_BYTES_A_CLOCK / (double)CHUNK_BYTES;
        math /= THREAD_FACTOR_BYTES;
        issued +=
            math + (double)(loads * warps) * slab_bytes / (double)CHUNK_BYTES / (double)SCHEDULERS;
    }
    double idling = fmax(1, (double)SCHEDULERS / (double)resident_warps);
    double arithmetic = fmax(math, issued) * idling;
    double shared =
        ((double)warps * read_lines + (double)(m + n)) * slab_bytes / SHARED_BYTES_A_CLOCK;
    double fetching = (double)fill.fetched_bytes / L2_BYTES_A_CLOCK;
    double longest = fmax(arithmetic, fmax(shared, fetching));
    return longest + (arithmetic + shared + fetching - longest) / 8;
}

/* Infinite if it does not fit. */
static double product_clocks(const grid_costs *costs, const product_facts *product,
                             const product_tiling *tiling) {
    fill_needs fill = needs_of_fill(product, tiling);
    int64_t registers = thread_registers(product, tiling, fill), warps = block_warps(tiling);
    int64_t bytes = shared_bytes(product, tiling);
    if (fill.runs > MOST_RUNS || registers > MOST_THREAD_REGISTERS ||
        bytes > costs->block_shared_bytes)
        return INFINITY;
    int64_t m = tile_side(tiling, 0), n = tile_side(tiling, 1);
    int64_t blocks = product->batch * ceil_divide(product->factors[0].size, m) *
                     ceil_divide(product->factors[1].size, n);
    int64_t each = ceil_divide(blocks, costs->multiprocessors);
    int64_t resident =
        min_i64(min_i64(MOST_WARPS, REGISTERS / WARP / registers) / warps,
                (costs->block_shared_bytes + RESERVED_BYTES) / (bytes + RESERVED_BYTES));
    resident = min_i64(resident, min_i64(each, MOST_BLOCKS));

    /* Blocks share the multiprocessor's resources, and those that are resident wait together. */
    double slabs = (double)ceil_divide(product->depth, tiling->slab);
    double result_bytes = (double)(m * n * dtype_size(product->result));
    double busy = slab_clocks(product, tiling, fill, resident * warps);
    double ending = result_bytes * (2.0 / SHARED_BYTES_A_CLOCK + 1.0 / L2_BYTES_A_CLOCK);
    double zeros = (double)((tiling->stages - 1) * (m + n) * tiling->slab); /* past the last slab */
    ending += zeros * dtype_size(product->factor) / SHARED_BYTES_A_CLOCK;
    /* Loads to registers are not under way while the last ones are being stored. */
    double waiting = fill.is_copied
                         ? MEMORY_LATENCY_CLOCKS / fmax(1, (double)tiling->stages - 1.5)
                         : MEMORY_LATENCY_CLOCKS + (double)fill.fetched_bytes / L2_BYTES_A_CLOCK +
                               (double)(fill.instructions * ceil_divide(warps, SCHEDULERS));
    double rounds = (double)ceil_divide(each, resident);
    double working = (double)each * busy, waited = rounds * waiting;
    double trip = fmax(working, waited) + fmin(working, waited) / 16 + rounds * BARRIER_CLOCKS;
    return slabs * trip + (double)each * ending + rounds * MEMORY_LATENCY_CLOCKS;
}

/* Tries each slab and number of stages with those warps. Without tensor cores a slab is always a
 * full line of banks. */
static void try_pipelines(const grid_costs *costs, const product_facts *product,
                          product_tiling tiling, product_tiling *best) {
    int64_t least = product->instruction ? FRAGMENT_BYTES : BANKS_BYTES;
    int64_t most = product->instruction ? 2 * BANKS_BYTES : BANKS_BYTES;
    int64_t multiplies =
        2 * tiling.warp_sides[0] / FRAGMENT_SIDE * tiling.warp_sides[1] / FRAGMENT_SIDE;
    for (int64_t bytes = least; bytes <= most; bytes *= 2) {
        if (product->instruction && multiplies * bytes / FRAGMENT_BYTES > MOST_MULTIPLIES) break;
        tiling.slab = bytes / dtype_size(product->factor);
        int64_t slabs = ceil_divide(product->depth, tiling.slab);
        for (tiling.stages = min_i64(slabs, 2); tiling.stages <= min_i64(slabs, MOST_STAGES);
             tiling.stages++) {
            tiling.clocks = product_clocks(costs, product, &tiling);
            if (tiling.clocks < best->clocks) *best = tiling;
        }
    }
}

product_tiling choose_product_tiling(const codegen_target *target, const product_facts *product) {
    enum { MOST_FRAGMENTS = 4, MOST_THREAD_SIDE = 8 };
    int64_t least[2] = {FRAGMENT_SIDE, FRAGMENT_SIDE};
    int64_t most[2] = {(int64_t)MOST_FRAGMENTS * FRAGMENT_SIDE,
                       (int64_t)MOST_FRAGMENTS * FRAGMENT_SIDE};
    if (!product->instruction) {
        least[0] = threads_along[0];
        least[1] = threads_along[1] * CHUNK_BYTES / dtype_size(product->factor);
        for (int i = 0; i < 2; i++) most[i] = threads_along[i] * MOST_THREAD_SIDE;
    }
    product_tiling best = {.clocks = INFINITY};
    for (int64_t m = least[0]; m <= most[0]; m *= 2)
        for (int64_t n = least[1]; n <= most[1]; n *= 2)
            for (int64_t down = 1; down <= MOST_BLOCK_WARPS; down *= 2)
                for (int64_t across = 1; down * across <= MOST_BLOCK_WARPS; across *= 2)
                    try_pipelines(&target->costs.grid, product,
                                  (product_tiling){{down, across}, {m, n}}, &best);
    ENSURE(isfinite(best.clocks));
    return best;
}

int64_t choose_part_depth(const codegen_target *target, const product_facts *product) {
    enum { GRAIN_BYTES = 256, MOST_PARTS = 256, MOST_TILE_ELEMENTS = 256 * 128 };
    int64_t grain = GRAIN_BYTES / dtype_size(product->factor);
    int64_t processors = target->costs.grid.multiprocessors;
    double results = (double)product->batch * (double)product->factors[0].size *
                     (double)product->factors[1].size;
    int64_t best_depth = product->depth;
    if (product->depth < 2 * grain) return best_depth;
    double best = choose_product_tiling(target, product).clocks;
    for (int64_t wanted = 2; wanted <= MOST_PARTS; wanted += max_i64(1, wanted / 3)) {
        product_facts part = *product;
        part.depth = round_up(ceil_divide(product->depth, wanted), grain);
        part.result = product->sum;
        int64_t parts = ceil_divide(product->depth, part.depth);
        part.batch *= parts;
        double summed_bytes = (double)(parts + 1) * results * dtype_size(product->sum);
        double summing =
            LAUNCH_CLOCKS + summed_bytes / (double)processors / (L2_BYTES_A_CLOCK / 2.0);
        if (summing > best ||
            (double)wanted * results > 2 * (double)MOST_TILE_ELEMENTS * (double)processors)
            break;
        double clocks = choose_product_tiling(target, &part).clocks + summing;
        if (clocks < best) {
            best = clocks;
            best_depth = part.depth;
        }
        if (part.depth == grain) break;
    }
    return best_depth;
}
