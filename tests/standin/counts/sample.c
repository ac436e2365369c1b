/* Which blocks are counted, and the counts of each kernel. */
#include "counts/sample.h"

#include "counts/joins.h"
#include "counts/trace.h"

#include <math.h>
#include <stdio.h>

enum {
    LEAST_BLOCKS = 2,
    LEAST_UNEVEN_BLOCKS = 16, /* of a kernel whose blocks differ in their work */
    /* Instructions of a launch that always runs, since it may be counting a loop's trips. */
    TINY_LAUNCH = 20000,
};

typedef struct {
    kernel_counts counts;
    const ptx_kernel *kernel;
    long instructions;            /* of all threads that were counted */
    long least_block, most_block; /* the same, of one block */
} record;

static bool counts_are_kept;
static long budget;
static ARRAY(record) records;

void standin_start_counting(long new_budget) {
    counts_are_kept = true;
    budget = new_budget;
    records.count = 0;
}

const kernel_counts *standin_kernel_counts(size_t index) {
    return index < records.count ? &records.items[index].counts : NULL;
}

bool is_counting(void) {
    return counts_are_kept;
}

bool is_sampling(void) {
    return budget > 0;
}

static record *record_of(const ptx_launch *launch) {
    long blocks = (long)launch->grid[0] * launch->grid[1] * launch->grid[2];
    long threads = (long)launch->block[0] * launch->block[1] * launch->block[2];
    for (record *r = records.items; r != records.items + records.count; r++)
        if (r->kernel == launch->kernel && r->counts.blocks == blocks &&
            r->counts.threads == threads)
            return r;
    size_t shared_bytes = launch->kernel->shared_bytes + launch->dynamic_shared_bytes;
    record added = {{"", blocks, threads, (long)shared_bytes}, launch->kernel};
    snprintf(added.counts.name, sizeof added.counts.name, "%s", launch->kernel->name);
    APPEND(records, added);
    return &records.items[records.count - 1];
}

static long common_divisor(long a, long b) {
    return b ? common_divisor(b, a % b) : a;
}

/* A step that meets every place, and soon meets every part of any pattern that repeats. */
static long scattering_step(long places) {
    const double golden_section = 0.618;
    long step = lround(golden_section * (double)places);
    while (common_divisor(places, step) != 1) step++;
    return step;
}

/* Blocks come in pairs that lie as far from either end, so that work which grows along the grid, as
 * under a causal mask, averages out. */
static long nth_block(long n, long blocks, long step) {
    long place = n / 2 * step % (blocks / 2 ? blocks / 2 : 1);
    if (blocks % 2 && n == blocks - 1) return blocks / 2;
    return n % 2 ? blocks - 1 - place : place;
}

static bool has_enough(const record *r) {
    const double evenness = 1.05;
    bool is_even = (double)r->most_block <= evenness * (double)r->least_block;
    long counted = r->counts.blocks_counted;
    bool ends_pair = counted % r->counts.blocks % 2 == 0;
    return budget && r->instructions >= budget && ends_pair &&
           counted >= (is_even ? LEAST_BLOCKS : LEAST_UNEVEN_BLOCKS);
}

static int by_place(const void *a, const void *b) {
    const footprint *first = a, *second = b;
    if (first->writes != second->writes) return first->writes - second->writes;
    return (first->first > second->first) - (first->first < second->first);
}

/* Footprints that overlap are taken for one array, of which no more is moved than it has, nor than
 * is asked for. `scale` is from the sample to the launch. */
static double distinct_bytes(footprint *prints, size_t count, double scale) {
    qsort(prints, count, sizeof *prints, by_place);
    double sectors = 0;
    for (size_t n = 0; n < count;) {
        footprint whole = prints[n];
        for (n++; n < count && prints[n].writes == whole.writes && prints[n].first <= whole.last;
             n++) {
            if (prints[n].last > whole.last) whole.last = prints[n].last;
            whole.sectors += prints[n].sectors;
        }
        sectors += fmin((double)(whole.last - whole.first + 1), scale * whole.sectors);
    }
    return sectors * SECTOR_BYTES;
}

static CUresult count_launch(record *r, const ptx_launch *launch, block_runner runner) {
    kernel_counts *counts = &r->counts;
    size_t length = launch->kernel->code.count;
    int *joins = find_joins(launch->kernel);
    footprint *prints = allocate(length * sizeof *prints);
    long step = scattering_step(counts->blocks / 2 ? counts->blocks / 2 : 1), n = 0;
    CUresult failure = CUDA_SUCCESS;
    for (; n < counts->blocks && !failure && !has_enough(r); n++) {
        is_tracing = true;
        failure = runner.run(runner.data, (uint64_t)nth_block(n, counts->blocks, step));
        is_tracing = false;
        if (failure) break;
        long instructions = trace_replay(launch, joins, counts, prints);
        r->instructions += instructions;
        if (!r->least_block || instructions < r->least_block) r->least_block = instructions;
        if (instructions > r->most_block) r->most_block = instructions;
    }
    if (counts->launches == 1 && !failure) {
        double scale = (double)counts->blocks / (double)n;
        counts->distinct_bytes = fmin(distinct_bytes(prints, length, scale),
                                      scale * counts->totals[COUNT_L2_SECTORS] * SECTOR_BYTES);
    }
    free(prints);
    free(joins);
    return failure;
}

CUresult run_and_count(const ptx_launch *launch, block_runner runner) {
    record *r = record_of(launch);
    r->counts.launches++;
    bool is_tiny = r->most_block * r->counts.blocks <= TINY_LAUNCH;
    if (!has_enough(r)) return count_launch(r, launch, runner);
    for (long n = 0; is_tiny && n < r->counts.blocks; n++)
        TRY(runner.run(runner.data, (uint64_t)n));
    return CUDA_SUCCESS;
}
