/* The built-in function that prints. Its attribute is the text, with a {} for each operand. */
#include "rt/calls.h"
#include "support/print_format.h"
#include "weft/exported.h"

#include <stdio.h>

typedef struct {
    arena *memory;
    const wf_call_frame *frame;
} print_job;

void print_line(void *user, const char *line, size_t size) {
    (void)user;
    fwrite(line, 1, size, stdout);
    fflush(stdout);
}

static void format_and_print(void *data) {
    const print_job *job = data;
    const wf_call_frame *frame = job->frame;
    text line = {.memory = job->memory};
    print_format(&line, frame->attribute, frame->attribute_size, frame->operand_count,
                 frame->operands);
    print_line(NULL, line.data, line.size);
}

wf_status wf_builtin_print(const wf_call_frame *frame) {
    print_job job = {arena_create(), frame};
    wf_status status = job.memory ? error_try(format_and_print, &job) : WF_ERROR_MEMORY;
    arena_release(job.memory);
    if (status) snprintf(frame->message, frame->message_capacity, "%s", wf_last_error());
    return status;
}
