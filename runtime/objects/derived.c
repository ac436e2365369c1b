/* An owner's derived arrays are a list, the latest first, under the lock of its heap. */
#include "runtime/objects/derived.h"

#include <stdlib.h>

/* Times the sources: room for a matrix packed in both directions, and for a copy or two more. */
enum { MOST_COPIES = 4 };

typedef struct derived_array {
    derived_key key;
    wf_array *array;
    struct derived_array *next;
} derived_array;

wf_array *derived_find(wf_array *owner, derived_key key) {
    spin_lock *lock = &owner->home->memory.lock;
    lock_take(lock);
    const derived_array *entry = owner->derived;
    while (entry && !hash_equal(entry->key.slot, key.slot)) entry = entry->next;
    bool is_current = entry && hash_equal(entry->key.sources, key.sources);
    wf_array *found = is_current ? wf_array_retain(entry->array) : NULL;
    lock_drop(lock);
    return found;
}

static void release_list(derived_array *list) {
    while (list) {
        derived_array *next = list->next;
        wf_array_release(list->array);
        free(list);
        list = next;
    }
}

wf_status derived_add(wf_array *owner, derived_key key, wf_array *array, int64_t source_bytes) {
    enum { SPARE_BYTES = 4096 }; /* since the least block is larger than the least source */
    derived_array *added = allocate_zeroed(sizeof *added), *dropped = NULL;
    if (!added) return wf_last_status();
    int64_t room = MOST_COPIES * source_bytes + SPARE_BYTES - ir_bytes(array->type);
    spin_lock *lock = &owner->home->memory.lock;
    lock_take(lock);
    *added = (derived_array){key, wf_array_retain(array), owner->derived};
    owner->derived = added;
    for (derived_array **link = &added->next; *link;) {
        derived_array *entry = *link;
        int64_t bytes = ir_bytes(entry->array->type);
        if (bytes <= room && !hash_equal(entry->key.slot, key.slot)) {
            room -= bytes;
            link = &entry->next;
        } else {
            *link = entry->next;
            entry->next = dropped;
            dropped = entry;
        }
    }
    lock_drop(lock);
    release_list(dropped);
    return WF_OK;
}

void derived_release(wf_array *owner) {
    release_list(owner->derived);
    owner->derived = NULL;
}
