/* The check_replicas setting: arrays that are taken to be the same in every process must be. */
#ifndef WEFT_RUNTIME_CLUSTER_REPLICAS_H
#define WEFT_RUNTIME_CLUSTER_REPLICAS_H

#include "runtime/sharded/array.h"

typedef struct {
    const char *name;
    ir_type type;
    const layout *laid_out;  /* NULL if it is not sharded */
    wf_array *const *blocks; /* one for each local slot, or else the array itself */
    hash128 cut_from;        /* as in array_shards */
} replicas;

replicas replicas_of(wf_array *const *array, const char *name);

/* Of a ready array that is not sharded. */
wf_status replicas_hash(const wf_array *array, hash128 *hash);

/* All of `processes` call it with arrays of one type and layout, and get the same answer. */
wf_status replicas_check(wf_context *context, ir_ints processes, replicas array);

/* To be mixed into what processes agree on, as those that check must all do so. */
static inline hash128 replicas_subject(const wf_context *context, hash128 subject) {
    subject.low += context->settings.check_replicas;
    return subject;
}

#endif
