/* Ends a run, with the attribute as its message. Without operands it stands for what a program
 * holds and Weft cannot run. Two i64 operands are a start that is out of range, and the last that
 * is not.
 *
 * Each file of this folder is a member of its own in libweft_rt.a, so that only programs that call
 * it link it. It may use libc and the public headers, and nothing else of Weft. */
#include "weft/exported.h"

#include <inttypes.h>
#include <stdio.h>

static int is_number(wf_buffer buffer) {
    return buffer.dtype == WF_I64 && !buffer.rank;
}

wf_status wf_builtin_fail(const wf_call_frame *frame) {
    const char *message = frame->attribute;
    const wf_buffer *numbers = frame->operands;
    if (frame->operand_count == 2 && is_number(numbers[0]) && is_number(numbers[1])) {
        snprintf(frame->message, frame->message_capacity,
                 "%s: it starts at %" PRId64 ", and may start from 0 to %" PRId64, message,
                 *(const int64_t *)numbers[0].data, *(const int64_t *)numbers[1].data);
        return WF_ERROR_ARGUMENT;
    }
    snprintf(frame->message, frame->message_capacity, "%s", message);
    return WF_ERROR_UNSUPPORTED;
}
