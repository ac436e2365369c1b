/* A block takes a tile of a step: [outers, points, columns]. It goes through Stockham's passes, in
 * each of which a thread has a few butterflies in registers, and between which the points are in
 * shared memory. The first pass reads the operands, and the last writes the result. */
#ifndef WEFT_CODEGEN_GPU_FFT_TILE_H
#define WEFT_CODEGEN_GPU_FFT_TILE_H

#include "codegen/fourier/butterflies.h"
#include "codegen/fourier/step.h"

/* Where a tile lies in shared memory, in points: after every `period` of an outer there is a gap.
 */
typedef struct {
    int64_t period, gap, outer_pitch;
} tile_layout;

/* Butterfly j reads point j + r * items for each r below the radix, and leaves frequency q at point
 * j / done * done * radix + j % done + q * done. A pass of radix 1 only moves points, so that those
 * next to global memory have neighbouring threads on neighbouring addresses. */
typedef struct {
    int64_t radix, items;
    int64_t done;           /* the product of the earlier radices */
    bool has_columns_apart; /* neighbouring threads take points of one column */
    tile_layout layout;     /* of what it leaves, unless it is the last */
} fft_pass;

enum { MOST_PASSES = 16 };

typedef struct {
    fft_step step;
    wf_dtype dtype; /* of a part */
    int64_t outers, points, columns;
    int64_t threads, shared_points;
    int pass_count;
    fft_pass passes[MOST_PASSES];
} fft_plan;

fft_plan plan_fourier(const codegen_target *target, wf_dtype dtype, fft_step step);

stage_emitter gpu_emit_fourier;

#endif
