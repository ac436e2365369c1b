/* A loop nest over a stage's domain, and which of its loops lies along the vector lanes. */
#ifndef WEFT_CODEGEN_CPU_NEST_H
#define WEFT_CODEGEN_CPU_NEST_H

#include "codegen/cpu/cpu.h"

/* Walks one or more dimensions of the domain, in row-major order. */
typedef struct {
    uint32_t dimensions; /* a bit for each */
    int64_t size;
    bool is_reduced;
} nest_loop;

enum { NO_LOOP = -1, JAMMED_STEPS = 4 };

typedef struct {
    nest_loop at[WF_MAX_RANK + 1]; /* outermost first; the kept ones, at least one, lead */
    int count;
    int rows;   /* the loop whose range a call is given */
    int vector; /* runs innermost among the kept loops, or among the reduced ones */
    int lanes;
    /* Indices repeat their pattern after this many steps of the vector loop. It goes by a multiple
     * of that, so that each lane's quotients and remainders are constants. */
    int64_t period;
    int tail_lanes; /* fewer, for what is left of a map after its whole vectors; or 0 */
    int tile; /* a loop along which some inputs lie, read in squares and transposed; or NO_LOOP */
    int64_t vector_side, tile_side; /* of the block of squares that is transposed at a time */
    int unrolled; /* a short last loop of a map, whose results are interleaved; or NO_LOOP */
    int jammed; /* a loop of which JAMMED_STEPS are taken in one pass of the vector loop; or NO_LOOP
                 */
    int inside; /* a short loop of a map that runs inside the vector loop; or NO_LOOP */
    int folded; /* a kept loop whose rows have their lanes folded together; or NO_LOOP */
    int folded_rows;
    bool splits_all;            /* every loop is cut at its borders, whatever the body costs */
    bool is_strided;            /* so that a mask would turn its loads into gathers */
    bool accumulates_in_memory; /* the vector loop is kept, yet runs inside the reduced ones */
} nest;

/* Whether the stage has a few points for each row of a launch whose rows each fill the L1 cache.
 * Vectors across its rows would make every block that many rows. */
bool is_beside_long_rows(const codegen_target *target, const stage *s);

stage_kernel nest_emit(arena *memory, const fusion *fused, const stage *s, const nest *shape);

/* Whether the stage runs long enough to pay for compiling its body several times. */
static inline bool is_worth_copies(const stage *s) {
    enum { FEWEST_POINTS = 512 };
    return stage_points(s) >= FEWEST_POINTS;
}

/* The steps of the vector loop in one pass of its code: a whole number of vectors. */
int64_t nest_width(const nest *shape);

/* How many steps of a loop are taken together. */
int64_t nest_granule(const nest *shape, int loop);

/* Of a loop that goes `width` steps at a time: the next pass after `from` at which the test of a
 * pad or a concatenation starts or stops changing, or else `end`; and into how many pieces that
 * cuts it. */
int64_t nest_next_border(const stage *s, nest_loop loop, int64_t width, int64_t from, int64_t end);
int nest_pieces(const stage *s, nest_loop loop, int64_t width);

/* How far an index moves for one step of a loop. */
int64_t nest_step(const stage *s, nest_loop loop, affine index);

/* Whether one counter can serve both loops with no division. */
bool nest_runs_together(const stage *s, nest_loop outer, nest_loop inner);

/* If the access lies along the tile loop and across the vector loop, the value to transpose for it:
 * its outermost layout op, or what a reduction reads as it lies. Or else NULL. */
const ir_value *nest_transposed(const stage *s, const nest *shape, const memory_access *access);

#endif
