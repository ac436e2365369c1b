/* What a device can do at best, measured by small programs. */
#ifndef WEFT_RUNTIME_TIMING_CEILINGS_H
#define WEFT_RUNTIME_TIMING_CEILINGS_H

#include "runtime/timing/benchmark.h"

/* From the nearest. The last is the device's memory. */
enum { STORAGE_LEVELS = 4, MEMORY_LEVEL = STORAGE_LEVELS - 1 };

typedef struct {
    const char *name;
    int64_t bytes; /* that it holds for all threads together; 0 if there is no such level */
    double gbps;
    bool is_measured;
} storage_level;

/* A rate is 0 if the device has no room to find it out. */
typedef struct {
    wf_device *device;
    storage_level levels[STORAGE_LEVELS];
    double gflops[2]; /* f32, then f64 */
} device_ceilings;

/* Leaves the caches to be measured when they are asked for. */
device_ceilings measure_ceilings(wf_device *device);

/* The farthest level that is fast enough to explain a kernel's rate, or else the nearest that could
 * hold the bytes of one run of it. */
const storage_level *level_that_explains(device_ceilings *ceilings, double gbps, int64_t bytes);

#endif
