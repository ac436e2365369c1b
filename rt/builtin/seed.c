/* Gives stablehlo.rng, which has no state of its own, a new one for each run: u64[2]. */
#include "weft/exported.h"

#include <stdatomic.h>
#include <stdio.h>

wf_status wf_builtin_seed(const wf_call_frame *frame) {
    static _Atomic uint64_t seeds_given;
    const wf_buffer *state = frame->results;
    if (frame->result_count != 1 || state->dtype != WF_U64 || state->rank != 1 ||
        state->dims[0] != 2) {
        snprintf(frame->message, frame->message_capacity, "its one result must be u64[2]");
        return WF_ERROR_TYPE;
    }
    uint64_t *key_and_counter = state->data;
    key_and_counter[0] = atomic_fetch_add(&seeds_given, 1);
    key_and_counter[1] = 0;
    return WF_OK;
}
