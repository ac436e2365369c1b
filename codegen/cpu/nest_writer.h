/* The state of a loop nest that is being emitted, and the loops that its bodies are made of. */
#ifndef WEFT_CODEGEN_CPU_NEST_WRITER_H
#define WEFT_CODEGEN_CPU_NEST_WRITER_H

#include "codegen/cpu/nest.h"
#include "codegen/element/point.h"

typedef struct nest_writer nest_writer;
typedef void nest_body(nest_writer *w);

struct nest_writer {
    evaluator *e;
    kernel *k;
    const stage *stage;
    const nest *shape;
    affine counters[WF_MAX_RANK + 1]; /* by loop */
    running_values running;
    k_value **variables, **values; /* one of each for each running value */
    affine jammed[JAMMED_STEPS];   /* the steps of that loop which are under way */
    int jammed_count;
    affine columns; /* the first of those that a transposing reduction has under way */
};

static inline bool is_op(const nest_writer *w, ir_op op) {
    return w->stage->node && w->stage->node->op == op;
}

void current_point(nest_writer *w, affine *point);

/* Opens what it takes to go over steps [first, end) of `width` iterations each, which may be
 * nothing. `start` is the first iteration of the current step. */
void open_steps(nest_writer *w, int loop, int64_t first, int64_t end, int64_t width, affine *start);

/* A stretch of a loop. The last may be cut short by the loop's end. */
typedef struct {
    int loop;
    affine start;
    int64_t length;
} stretch;

/* Opens a loop along it, `width` at a time, and gives the position within it. */
affine open_stretch(nest_writer *w, stretch along, int64_t width);

/* The kept or the reduced loops that have no other part to play, around a body. */
void scalar_loops(nest_writer *w, bool reduced, nest_body *body);

void lay_lanes_along(nest_writer *w, int loop, affine start);
void vector_loop(nest_writer *w, nest_body *body);

void map_body(nest_writer *w);

/* The tile loop and the vector loop, or just the one block of that which begins at `vector_start`.
 */
void tile_loops(nest_writer *w, const affine *vector_start, nest_body *body);

/* What goes inside the kept loops of a reduction or a scan. */
nest_body *running_body(const nest_writer *w);

#endif
