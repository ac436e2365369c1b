/* The GPU schedule: one kernel for each launch. */
#ifndef WEFT_CODEGEN_GPU_GPU_H
#define WEFT_CODEGEN_GPU_GPU_H

#include "codegen/stage_kernel.h"
#include "program/matmul.h"

/* Its `rows` are the grid's blocks, and its `granule` the threads of each. It lives in `memory`. */
stage_kernel ptx_launch(arena *memory, const fusion *fused, const launch *l);

/* Whether the stage is one plain matrix product, worth a library's call. If so, `buffers` are its
 * two factors and its result. */
bool ptx_plain_matmul(arena *memory, const fusion *fused, const stage *s, program_matmul *matmul,
                      const ir_value **buffers);

#endif
