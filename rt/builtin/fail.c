/* Stands for what a program holds and Weft cannot run. The attribute is the message.
 *
 * Each file of this folder is a member of its own in libweft_rt.a, so that only programs that call
 * it link it. It may use libc and the public headers, and nothing else of Weft. */
#include "weft/exported.h"

#include <stdio.h>

wf_status wf_builtin_fail(const wf_call_frame *frame) {
    snprintf(frame->message, frame->message_capacity, "%s", (const char *)frame->attribute);
    return WF_ERROR_UNSUPPORTED;
}
