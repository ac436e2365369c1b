/* A sweep's kernel, while it is written. Scores, terms and sums never leave registers. */
#ifndef WEFT_CODEGEN_GPU_ATTENTION_WRITER_H
#define WEFT_CODEGEN_GPU_ATTENTION_WRITER_H

#include "codegen/gpu/attention/sweep.h"

typedef struct {
    const ir_value *part, *scale; /* of its term; the second may be NULL */
    /* Variables. Each of the thread's lines has `runs`, which hold its share of a total, or its
     * runs of a product. */
    int runs;
    k_value **sums;
    /* Of a maximum, a variable for each line: what stands for it in the weights summed so far. It
     * lags a little, and is the same for all sharers. */
    k_value **shifts;
} running_sink;

/* One of a row's own numbers, which one thread works out for all that meet the row. */
typedef struct {
    const ir_value *scalar;
    k_value *buffer;
} staged_scalar;

typedef struct {
    grid g;
    kernel *k;
    attention op;
    scalar_table scalars;
    sweep_plan plan;
    affine batch, part;
    int64_t parts;
    affine block_start, warp_start; /* the block's first line; the warp's, in the block */
    affine place, group, sharer;    /* the thread's in its warp: group * sharers + sharer */
    int runs;                       /* of each of the thread's lines in a tile */
    running_sink *sinks;
    LIST(staged_scalar) staged;
    /* The step that is being written. */
    affine tile_start; /* among the others */
    k_value *copy;     /* 0 or 1, an i64: which one holds it, of tiles that have two */
    bool is_clear;     /* none of the op's masks hides a pair, and no other is past the end */
} sweep_writer;

/* In the block. */
static inline affine thread_line(const sweep_writer *w, int line) {
    affine first = grid_offset(&w->g, w->warp_start, 1, w->group);
    return affine_scale(w->g.space, first, 1, (int64_t)line * (WARP / w->plan.sharers));
}

/* Where one of the thread's runs starts: in a tile, or along a product's width. */
static inline affine run_start(const sweep_writer *w, int run, int lanes) {
    return affine_scale(w->g.space, w->sharer, lanes, (int64_t)run * w->plan.sharers * lanes);
}

/* x of the warp's thread whose place differs in those bits. */
static inline k_value *from_partner(const sweep_writer *w, k_value *x, int bits) {
    k_value *place = affine_emit(w->g.space, w->place, WF_I32);
    return k_from_thread(x, k_xor(place, k_int(w->k, WF_I32, bits)));
}

static inline k_value *any_in_warp(k_value *condition) {
    return k_instruction(GPU_ANY_IN_WARP, WF_BOOL, 1, (k_operands){{condition}});
}

/* ---- products.c: runs of pairs are by line, and then along it ---- */

k_value **emit_tile_scores(const sweep_writer *w, const attention_source *source);
void add_tile_product(const sweep_writer *w, int sink, k_value *const *terms);

/* ---- terms.c ---- */

/* Where the region is evaluated: at a run of pairs, or at a row. */
typedef struct {
    affine line, other; /* among all; either may be past the end */
    int lanes;          /* along the others */
    k_value **known;    /* by a scalar's number */
} pair_point;

pair_point point_of_row(const sweep_writer *w, affine row);
void bind_scalar(const sweep_writer *w, pair_point at, const ir_value *value, k_value *x);
k_value *scalar_at(const sweep_writer *w, pair_point at, const ir_value *value);

/* Finds the sinks' parts and scales, and what a sweep by columns stages. */
void plan_terms(sweep_writer *w);

/* The first loads the tile's rows, and the second stores their numbers, for after a barrier. */
pair_point start_staging(const sweep_writer *w);
void finish_staging(const sweep_writer *w, pair_point at);

/* Adds the tile's pairs to every sink. `scores` has those of each source. */
void add_tile(const sweep_writer *w, k_value **const *scores);

/* ---- sinks.c ---- */

void begin_sinks(sweep_writer *w);
void clear_sinks(const sweep_writer *w);

k_value *weight_of(const sweep_writer *w, k_value *exponent);

/* Brings a maximum's shifts up to date if they lag too far, and gives a line's for its weights. */
void follow_maximum(const sweep_writer *w, int sink);
k_value *current_shift(const sweep_writer *w, int sink, int line);
k_value *combine_terms(sink_kind kind, k_value *x, k_value *y);
k_value *neutral_term(const sweep_writer *w, sink_kind kind);

/* After the last tile: gives each sharer its lines' whole sums. */
void finish_sums(const sweep_writer *w);

/* After that: whether the op's `is_exact` is false for any of the block's rows. It is a barrier. */
k_value *is_any_row_inexact(const sweep_writer *w);
void store_results(const sweep_writer *w);

/* ---- tiles.c ---- */

/* Which tiles of the others a block visits. All is the same for all its threads, and i32. */
typedef struct {
    k_value *tile, *end;             /* variables */
    k_value *share_end, *needed_end; /* of this part, and of all */
    k_value *hole; /* a variable, if there are parts: from that tile it jumps to `needed_end` */
    k_value *is_widened;              /* a variable */
    k_value *clear_first, *clear_end; /* among the others, for a sweep by rows */
} tile_walk;

tile_walk begin_walk(const sweep_writer *w);
affine start_of_tile(const sweep_writer *w, k_value *tile);

/* Starts again, with all the tiles that no other part has. */
void widen_walk(const sweep_writer *w, const tile_walk *walk);

/* The one after the walk's, which is not below its end if there is none. */
k_value *next_tile(const sweep_writer *w, const tile_walk *walk);
k_value *is_tile_clear(const sweep_writer *w, const tile_walk *walk);

/* Whether the warp's own lines need the walk's tile; NULL if that is not worth asking. */
k_value *is_warp_needed(const sweep_writer *w, const tile_walk *walk);

#endif
