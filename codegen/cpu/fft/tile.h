/* A tile is as many transforms as a vector has lanes, side by side in the thread's scratch. Its
 * slots are vectors: point i has its real parts in slot 2 i, and its imaginary ones in the next. So
 * every butterfly is between whole vectors, and every twiddle is a scalar. See docs/fft.md. */
#ifndef WEFT_CODEGEN_CPU_FFT_TILE_H
#define WEFT_CODEGEN_CPU_FFT_TILE_H

#include "codegen/cpu/cpu.h"
#include "codegen/fourier/butterflies.h"
#include "codegen/fourier/step.h"

/* Up to this prime, the definition is less work than a convolution with a chirp. */
enum { LARGEST_PRIME_RADIX = 127 };

/* The part of an array that the next tile will touch: runs of bytes, `stride` apart. */
typedef struct {
    k_value *buffer, *start;
    int64_t run, stride, runs_a_point;
} fetched_stream;

typedef struct {
    kernel *k;
    wf_dtype dtype;
    int lanes, sign;
    int64_t points;
    k_value *slots;
    k_value *places; /* for each frequency, and one more, its offset after tile_transform */
    LIST(fetched_stream) streams;
} fft_tile;

/* With room for a point more, and for whole squares of points. */
fft_tile tile_create(kernel *k, wf_dtype dtype, int lanes, int64_t points, int sign);

/* The slots from an offset in elements on. */
k_value *tile_from(const fft_tile *tile, k_value *offset);
k_value *tile_frequency(const fft_tile *tile, k_value *frequency, int64_t more);
k_value *slot_load(const fft_tile *tile, k_value *from, int64_t slot);
void slot_store(const fft_tile *tile, k_value *from, int64_t slot, k_value *x);

/* In place, from points in order to frequencies at their places. */
void tile_transform(const fft_tile *tile);

/* For a real signal whose samples were taken in pairs as points. Forwards it follows the transform,
 * and gives twice the spectrum. Backwards it comes before. */
void tile_mix_mirrored(const fft_tile *tile);

/* `number` is the tile's, or that of its first row. */
void tile_choose_streams(evaluator *e, fft_tile *tile, k_value *number);
/* Those points' share of the streams. */
void tile_fetch(const fft_tile *tile, k_value *first_point, int64_t points);

/* Roughly, the vector instructions of tile_transform for each point. */
double tile_work(int64_t points);

/* How many transforms the step's kernel does at once. */
int step_lanes(const codegen_target *target, wf_dtype dtype, fft_step step);

stage_emitter emit_fourier;

#endif
