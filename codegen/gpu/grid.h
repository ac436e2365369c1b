/* What the GPU's kernels share: their place in the grid, and small loops. */
#ifndef WEFT_CODEGEN_GPU_GRID_H
#define WEFT_CODEGEN_GPU_GRID_H

#include "codegen/element/point.h"
#include "codegen/gpu/gpu.h"
#include "codegen/gpu/instructions.h"

enum { BLOCK_THREADS = 256 };

typedef struct {
    evaluator *e;
    kernel *k;
    index_space *space;
    int64_t blocks, threads;
    affine block, thread;
} grid;

/* Starts a kernel at the stage. grid_end closes whatever is still open, and ends it. */
grid grid_begin(arena *memory, const fusion *fused, const stage *s, int64_t blocks,
                int64_t threads);
stage_kernel grid_end(const grid *g);

affine grid_offset(const grid *g, affine major, int64_t scale,
                   affine minor); /* major * scale + minor */

/* Opens what it takes to run `index` over first, first + step... below `count`: a loop, a test
 * or nothing. `first` is below `step`. */
void grid_stride(const grid *g, affine first, int64_t step, int64_t count, affine *index);

/* The index, or the last below `count` if it is past that. */
affine grid_clamp(const grid *g, affine index, int64_t count);

/* Opens a test that `index` is below `count`, unless it always is, and narrows its range. */
void grid_guard(const grid *g, affine *index, int64_t count);

/* The stage's point whose dimensions in `inner` are at the row-major offset `inner_offset`, and
 * whose others are at `outer_offset`. */
void grid_point(const grid *g, uint32_t inner, affine outer_offset, affine inner_offset,
                affine *point);

/* The product of the domain's dimensions in `dimensions`. */
int64_t points_in(const stage *s, uint32_t dimensions);

/* The most lanes, up to 16 bytes of them, that divide `count`. */
int widest_lanes(wf_dtype dtype, int64_t count);

stage_kernel gpu_rows(arena *memory, const fusion *fused, const launch *l);

/* Of the stage cut into `rows`, how many a block must take for its accesses to be coalesced. */
int64_t fewest_block_rows(const stage *s, int64_t rows);

/* Of a map that reads something transposed, the dimension that this lies along. Or else -1. */
int transposed_dimension(const stage *s);
stage_kernel gpu_transposing(arena *memory, const fusion *fused, const stage *s);

#endif
