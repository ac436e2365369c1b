/* Walks a program's steps: the control flow that CPUs and GPUs share. */
#ifndef WEFT_RT_WALKER_H
#define WEFT_RT_WALKER_H

#include "program/program.h"

typedef struct walker walker;

/* Added to at each run of a launch or a call. */
typedef struct {
    int64_t runs;
    double seconds;
} step_timing;

/* One device's link to the others in a sharded call. Embed it at the start of a larger struct. */
typedef struct communicator {
    uint32_t partition;
    /* Does a STEP_COLLECTIVE, STEP_START or STEP_WAIT. A failure ends the walk. */
    wf_status (*collective)(struct communicator *self, const walker *run, const program_step *step);
} communicator;

/* What a device does for the walker, in order. Each may fail, with the error set. */
typedef struct {
    wf_status (*launch)(walker *run, const program_step *step);
    wf_status (*copy)(walker *run, const program_step *step); /* of at least one byte */
    wf_status (*call)(walker *run, const program_step *step);
    /* To the host and from it; done on return. NULL where the host can use the device's memory. */
    wf_status (*read)(walker *run, void *host, const void *from, size_t bytes);
    wf_status (*write)(walker *run, void *to, const void *host, size_t bytes);
    /* NULL, or offered each loop and branch, and a while again before each trip. It may do trips of
     * a repeat, or all the rest of another, and then sets `taken` to how many, or to 1. It leaves
     * the addresses as they were. */
    wf_status (*take)(walker *run, const program_step *step, int64_t *taken);
} walker_ops;

/* One run of a program on one device. Embed it at the start of a larger struct. */
struct walker {
    const program *compiled;
    const walker_ops *ops;
    void **addresses;    /* one for each of the program's buffers; swaps change them */
    communicator *peers; /* NULL unless the program is partitioned */
};

/* Fills `addresses`. A BUFFER_BLOCK is left for the launch to place. */
void walker_bind(walker *run, void *const *arguments, void *const *results, void *constants,
                 void *workspace);

/* Runs the steps in [first, end), which lie at one level. */
wf_status walker_run(walker *run, int first, int end);

/* The address of a step's or a kernel's buffer. */
static inline void *walker_address(const walker *run, program_span buffers, int index) {
    return run->addresses[run->compiled->numbers.at[buffers.first + index]];
}

#endif
