/* A device's memory: counted against the limit, and pooled. It comes as arrays with their buffers
 * attached, so that a result or a workspace costs one lock, and no allocation once warm. */
#ifndef WEFT_RUNTIME_OBJECTS_HEAP_H
#define WEFT_RUNTIME_OBJECTS_HEAP_H

#include "rt/lock.h"
#include "weft/array.h"

enum { HEAP_CLASSES = 448 };

/* Starts as zero. */
typedef struct {
    spin_lock lock;
    int64_t arrays;               /* in use; while there are any, the heap holds its context */
    int64_t in_use, peak, pooled; /* bytes */
    uint64_t clock;               /* counts takings and releases */
    wf_array *idle[HEAP_CLASSES]; /* by size, the latest first */
} heap;

/* An array with one reference and room for `bytes`, whose type is for the caller to set. NULL with
 * the error set on failure. */
wf_array *heap_take(wf_device *device, int64_t bytes);

/* Takes back an array that has no reference left. */
void heap_give(wf_array *array);

/* Frees all that is pooled. */
void heap_drain(wf_device *device);

#endif
