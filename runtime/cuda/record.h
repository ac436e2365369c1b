/* Turns a loop or a branch, with all that is inside it, into one graph. */
#ifndef WEFT_RUNTIME_CUDA_RECORD_H
#define WEFT_RUNTIME_CUDA_RECORD_H

#include "runtime/cuda/graph.h"

enum { MOST_NODES = 2048 }; /* of a graph, which bounds the time to make it */

/* The step has only launches, copies, swaps and such steps inside. Of a counted loop the graph does
 * `trips` trips; otherwise that is 1. It leaves every buffer at the address that it has in `run`.
 * NULL with the error set on failure, which is WF_ERROR_UNSUPPORTED if a graph would not pay. */
CUgraphExec record_control(const gpu_program *loaded, const walker *run, const program_step *step,
                           int64_t *trips);

#endif
