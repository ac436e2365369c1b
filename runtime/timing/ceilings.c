/* What a device can do at best, measured by small programs. */
#include "runtime/timing/ceilings.h"

#include "support/integer.h"
#include "weft/control.h"
#include "weft/ops.h"

#include <math.h>
#include <unistd.h>

enum {
    STREAM_ELEMENTS = 16 << 20,      /* two such arrays overflow most caches */
    FMA_ELEMENTS_A_THREAD = 1 << 15, /* these stay in its cache */
    /* Chains are emitted one after another. At this depth a processor has enough of them in sight
     * to hide an FMA's latency, and the chain that joins them is not the bottleneck. */
    FMA_DEPTH = 9,
    FMA_CHAINS = 24,
    CACHED_ELEMENTS_A_CALL = 1 << 24, /* over all passes, beside which a call costs nothing */
    GPU_CACHE_BYTES = 32 << 20,       /* a little less than the L2 of an A100 or an H100 */
};

static const double CEILING_SECONDS = 0.05;

static void triad(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_add(in[0], wf_mul(in[1], wf_float(3)));
}

static void inner_product(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_sum(wf_mul(in[0], in[1]), WF_AXES(0));
}

static void triad_in_place(const wf_value *in, wf_value *out, void *user) {
    triad(in, out, user);
    out[1] = in[1];
}

static void repeated_triad(const wf_value *in, wf_value *out, void *user) {
    wf_value last[2];
    wf_value passes = wf_int(ceil_divide(CACHED_ELEMENTS_A_CALL, wf_size(in[0])));
    wf_fori(wf_int(0), passes, triad_in_place, user, 2, in, last);
    out[0] = last[0];
}

static void multiply_add(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = in[1];
    for (int i = 0; i < FMA_CHAINS; i++) {
        wf_value chain = wf_float(i + 3);
        for (int depth = 0; depth < FMA_DEPTH; depth++) chain = wf_add(wf_mul(chain, in[0]), in[1]);
        out[0] = wf_add(wf_mul(out[0], in[0]), chain);
    }
}

/* Billions of elements a second at best. A failure gives 0, and leaves the last error alone. */
static double best_rate(wf_device *device, wf_fn *function, wf_dtype dtype, int64_t elements) {
    saved_error earlier;
    error_save(&earlier);
    wf_jit *jit = wf_jit_create(device->context, function, 2, 1, NULL);
    wf_jit_set_name(jit, "ceiling");
    wf_array *in[2];
    for (int i = 0; i < 2; i++) in[i] = wf_array_create(device, dtype, 1, &elements, NULL);
    wf_benchmark *timed = wf_jit_benchmark(jit, in, NULL, 0, CEILING_SECONDS);
    double rate = timed ? 1e-3 * (double)elements / timed->figures[WF_MINIMUM_US] : 0;
    wf_benchmark_release(timed);
    arrays_release(in, 2);
    wf_jit_release(jit);
    error_restore(&earlier);
    return rate;
}

static double best_gflops(wf_device *device, wf_dtype dtype) {
    int64_t threads = device->context->settings.threads;
    int64_t elements = device->backend->on_host ? threads * FMA_ELEMENTS_A_THREAD : STREAM_ELEMENTS;
    return 2 * FMA_CHAINS * (FMA_DEPTH + 1) * best_rate(device, multiply_add, dtype, elements);
}

/* A store first reads its line, so a kernel that only reads may pass a triad. */
static double memory_gbps(wf_device *device) {
    return sizeof(float) * fmax(3 * best_rate(device, triad, WF_F32, STREAM_ELEMENTS),
                                2 * best_rate(device, inner_product, WF_F32, STREAM_ELEMENTS));
}

/* The two arrays fill half of it, or less of an L3 cache, which other cores use too. What fits an
 * L1 cache is too little for threads to share, so that is measured on one. */
static double cache_gbps(const device_ceilings *ceilings, int level) {
    int64_t cores = level == 0 ? ceilings->device->context->settings.threads : 1;
    int64_t elements = ceilings->levels[level].bytes / cores / 4 / (int64_t)sizeof(float);
    if (level == 2) elements = min_i64(elements, ceilings->levels[1].bytes / 2);
    double passes = (double)ceil_divide(CACHED_ELEMENTS_A_CALL, elements);
    return 3 * sizeof(float) * (double)cores * passes *
           best_rate(ceilings->device, repeated_triad, WF_F32, elements);
}

/* A virtual machine may report no cache. */
static int64_t cache_bytes(int name, int64_t typical) {
    long reported = sysconf(name);
    return reported >= 16 << 10 ? reported : typical;
}

device_ceilings measure_ceilings(wf_device *device) {
    device_ceilings found = {
        device,
        {{"L1"}, {"L2", GPU_CACHE_BYTES}, {"L3"}, {"memory", INT64_MAX, memory_gbps(device), true}},
        {best_gflops(device, WF_F32), best_gflops(device, WF_F64)},
    };
    if (!device->backend->on_host) return found;
    int64_t threads = device->context->settings.threads;
    found.levels[0].bytes = threads * cache_bytes(_SC_LEVEL1_DCACHE_SIZE, 32 << 10);
    found.levels[1].bytes = threads * cache_bytes(_SC_LEVEL2_CACHE_SIZE, 512 << 10);
    found.levels[2].bytes = cache_bytes(_SC_LEVEL3_CACHE_SIZE, 32 << 20);
    return found;
}

const storage_level *level_that_explains(device_ceilings *ceilings, double gbps, int64_t bytes) {
    const storage_level *found = &ceilings->levels[MEMORY_LEVEL];
    for (int i = MEMORY_LEVEL - 1; i >= 0 && found->gbps > 0 && found->gbps < gbps; i--) {
        storage_level *level = &ceilings->levels[i];
        if (level->bytes < bytes) continue;
        if (!level->is_measured) level->gbps = cache_gbps(ceilings, i);
        level->is_measured = true;
        if (level->gbps > found->gbps) found = level;
    }
    return found;
}
