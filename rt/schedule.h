/* Walks a program's steps: the control flow that CPUs and GPUs share. It belongs to libweft_rt.a,
 * and so needs libc alone. */
#ifndef WEFT_RT_SCHEDULE_H
#define WEFT_RT_SCHEDULE_H

#include "program/program.h"

typedef struct schedule schedule;

/* Added to at each run of a launch. */
typedef struct {
    int64_t runs;
    double seconds;
} step_timing;

/* One device's link to the others in a sharded call. Embed it at the start of a larger struct. */
typedef struct communicator {
    uint32_t partition;
    /* Does a STEP_COLLECTIVE; schedule_address gives its buffers. A failure ends the walk. */
    wf_status (*collective)(struct communicator *self, const schedule *run,
                            const program_step *step);
} communicator;

/* What a device does for the walker, in order. Each may fail, with the error set. */
typedef struct {
    wf_status (*launch)(schedule *run, const program_step *step);
    wf_status (*copy)(schedule *run, const program_step *step); /* of at least one byte */
    /* To the host and from it; done on return. NULL where the host can use the device's memory. */
    wf_status (*read)(schedule *run, void *host, const void *from, size_t bytes);
    wf_status (*write)(schedule *run, void *to, const void *host, size_t bytes);
} schedule_ops;

/* One run of a program on one device. Embed it at the start of a larger struct. */
struct schedule {
    const program *compiled;
    const schedule_ops *ops;
    void **addresses;    /* one for each of the program's buffers; swaps change them */
    communicator *peers; /* NULL unless the program is partitioned */
};

/* Fills `addresses`. A BUFFER_BLOCK is left for the launch to place. */
void schedule_bind(schedule *run, void *const *arguments, void *const *results, void *constants,
                   void *workspace);

/* Runs the steps in [first, end), which lie at one level. */
wf_status schedule_walk(schedule *run, int first, int end);

/* Copies from the device's memory to the host's. */
wf_status schedule_read(schedule *run, void *host, const void *from, size_t bytes);

/* Does a STEP_PRINT. Its line goes to print_line, which writes to standard output. */
wf_status schedule_print(schedule *run, const program_step *step);
void print_line(void *user, const char *line, size_t size);

/* As integers, since the base may be NULL or a GPU's, and the sum may lie outside its object. */
static inline void *address_plus(const void *base, int64_t bytes) {
    return (void *)((uintptr_t)base + (uintptr_t)bytes);
}

/* The address of a step's or a call's buffer. */
static inline void *schedule_address(const schedule *run, program_span buffers, int index) {
    return run->addresses[run->compiled->numbers.at[buffers.first + index]];
}

#endif
