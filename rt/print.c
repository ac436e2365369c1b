/* Prints that a program makes as it runs. Part of libweft_rt.a. */
#include "ir/interpreter/interpreter.h"
#include "rt/schedule.h"

#include <stdio.h>
#include <string.h>

typedef struct {
    arena *memory;
    schedule *run;
    const program_step *step;
} print_job;

void print_line(void *user, const char *line, size_t size) {
    (void)user;
    fwrite(line, 1, size, stdout);
    fflush(stdout);
}

static void format_and_print(void *data) {
    const print_job *job = data;
    const program *compiled = job->run->compiled;
    program_span buffers = job->step->buffers;
    ir_type *types = NEW_ARRAY(job->memory, ir_type, buffers.count);
    const void **elements = NEW_ARRAY(job->memory, const void *, buffers.count);
    int next = job->step->details.first;
    EACH (i, buffers) {
        const int64_t *detail = &compiled->numbers.at[next];
        types[i] = (ir_type){(wf_dtype)detail[0], (int)detail[1], detail + 2};
        next += 2 + types[i].rank;
        size_t bytes = (size_t)ir_bytes(types[i]);
        void *copy = arena_allocate(job->memory, bytes, 1);
        if (bytes && schedule_read(job->run, copy, schedule_address(job->run, buffers, i), bytes))
            error_raise_last();
        elements[i] = copy;
    }
    const char *format = compiled->strings.at + job->step->text;
    text line = {.memory = job->memory};
    ir_format_print(&line, format, strlen(format), buffers.count, types, elements);
    print_line(NULL, line.data, line.size);
}

wf_status schedule_print(schedule *run, const program_step *step) {
    print_job job = {arena_create(), run, step};
    wf_status status = job.memory ? error_try(format_and_print, &job) : WF_ERROR_MEMORY;
    arena_release(job.memory);
    return status;
}
