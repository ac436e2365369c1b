/* A buffer is an array that the client may delete, lend out or donate, from any thread. */
#ifndef WEFT_PJRT_BUFFER_H
#define WEFT_PJRT_BUFFER_H

#include "pjrt/plugin.h"

#include <pthread.h>

struct pjrt_buffer {
    pjrt_memory *memory;
    array_type type;
    size_t bytes;
    pjrt_event *computed;
    bool is_borrowed; /* the memory is the client's, so it must not be written to */

    pthread_mutex_t mutex; /* over the rest */
    wf_array *array;       /* NULL once it is deleted and nothing holds it */
    int holds;             /* running calls, and the client's external references */
    bool is_deleted, is_destroyed;
};

/* Takes the array, which may be NULL after a failure in Weft. */
pjrt_error *buffer_create(wf_array *array, pjrt_memory *memory, pjrt_event *computed,
                          pjrt_buffer **created);
void buffer_destroy(pjrt_buffer *buffer);
void buffer_delete(pjrt_buffer *buffer);

/* Keeps the array as it is until buffer_drop, and lends it. An error if it has been deleted. */
pjrt_error *buffer_hold(pjrt_buffer *buffer, wf_array **array);
void buffer_drop(pjrt_buffer *buffer);

/* For a holder: deletes the buffer, unless there is another holder. Gives whether the array may be
 * consumed, which it may not if its memory is borrowed. */
bool buffer_claim(pjrt_buffer *buffer);

#endif
