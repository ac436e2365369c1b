/* Arrays that were computed from a constant one, and that it holds until it is released. Any thread
 * may find and add them. */
#ifndef WEFT_RUNTIME_OBJECTS_DERIVED_H
#define WEFT_RUNTIME_OBJECTS_DERIVED_H

#include "runtime/objects/array.h"

typedef struct {
    hash128 slot;    /* how it was made; an owner has one array for each */
    hash128 sources; /* which arrays it was made from */
} derived_key;

/* A new reference, or NULL. */
wf_array *derived_find(wf_array *owner, derived_key key);

/* Retains the array. The oldest go if all would take several times the `source_bytes`. */
wf_status derived_add(wf_array *owner, derived_key key, wf_array *array, int64_t source_bytes);

/* For an owner with no reference left. */
void derived_release(wf_array *owner);

#endif
