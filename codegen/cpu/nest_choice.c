/* Chooses a stage's loop nest. Where the innermost loop does not plainly suit the vector lanes,
 * each other choice is emitted too, and the one with the lowest estimate is kept. */
#include "codegen/cpu/nest.h"

#include "codegen/element/point.h"
#include "codegen/fuse/analysis.h"
#include "codegen/shared_ops.h"
#include "support/integer.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* Sizes of a stage's body, as its `cost`. From CHAIN_BODY on, its steps wait for each other. */
enum { SHORT_BODY = 4, CHAIN_BODY = 16, MEDIUM_BODY = 24, LONG_BODY = 160 };

static bool is_op(const stage *s, ir_op op) {
    return s->node && s->node->op == op;
}

int64_t nest_step(const stage *s, nest_loop loop, affine index) {
    if (!loop.dimensions) return 0;
    return affine_step(index, s->analysis->index[31 - __builtin_clz(loop.dimensions)]);
}

const ir_value *nest_transposed(const stage *s, const nest *shape, const memory_access *access) {
    enum { LONG_ROW = 32 }; /* shorter ones do better with their lanes folded */
    int64_t across = nest_step(s, shape->at[shape->vector], access->offset);
    int64_t along = nest_step(s, shape->at[shape->tile], access->offset);
    if (llabs(along) != 1 || llabs(across) <= 1) return NULL;
    if (access->layout) return access->layout->type.rank ? access->layout : NULL;
    bool is_reduced_row = s->reductions.count && !access->writes &&
                          shape->at[shape->tile].size >= LONG_ROW &&
                          ir_elements(access->value->type) == stage_points(s);
    return is_reduced_row ? access->value : NULL;
}

bool nest_runs_together(const stage *s, nest_loop outer, nest_loop inner) {
    if (outer.is_reduced != inner.is_reduced) return false;
    EACH (i, s->analysis->emitted) {
        affine used = s->analysis->emitted.at[i];
        if (nest_step(s, outer, used) != nest_step(s, inner, used) * inner.size) return false;
    }
    return true;
}

static void join_loops(nest *shape, int outer) {
    shape->at[outer].dimensions |= shape->at[outer + 1].dimensions;
    shape->at[outer].size *= shape->at[outer + 1].size;
    shape->count--;
    memmove(&shape->at[outer + 1], &shape->at[outer + 2],
            (size_t)(shape->count - outer - 1) * sizeof(nest_loop));
}

static nest plain_nest(const stage *s) {
    nest shape = {.at = {{.size = 1}},
                  .count = 1,
                  .lanes = 1,
                  .period = 1,
                  .folded = NO_LOOP,
                  .inside = NO_LOOP,
                  .tile = NO_LOOP,
                  .unrolled = NO_LOOP,
                  .jammed = NO_LOOP};
    for (unsigned reduced = 0; reduced < 2; reduced++)
        EACH (d, s->domain) {
            if (s->domain.at[d] == 1 || (s->reduced >> d & 1) != reduced) continue;
            nest_loop outer = shape.at[shape.count - 1];
            nest_loop next = shape.at[shape.count++] =
                (nest_loop){1U << d, s->domain.at[d], reduced};
            bool is_needed_for_rows =
                shape.count == 2 && s->launch->rows && outer.size % s->launch->rows;
            if ((!outer.dimensions && !reduced) || is_needed_for_rows ||
                (outer.dimensions && nest_runs_together(s, outer, next)))
                join_loops(&shape, shape.count - 2);
        }
    return shape;
}

static bool can_be_vector(const stage *s, const nest *shape, int loop) {
    if (shape->at[loop].size == 1) return false;
    return !shape->at[loop].is_reduced || running_commutes(s);
}

/* Narrow types are widened to 32 bits for their arithmetic. */
static int register_lanes(const fusion *fused, const stage *s) {
    wf_dtype dtype = (s->outputs.count ? s->outputs.at[0] : s->maps.at[0])->type.dtype;
    return fused->target->vector_bytes / (int)max_i64(dtype_size(dtype), 4);
}

static int lanes_for(int lanes, int64_t size) {
    while (lanes / 2 >= size) lanes /= 2;
    return lanes;
}

/* A chain of dependent steps needs several registers in flight, and so does a very short body.
 * A long body is such a chain too, but each copy of it takes time to compile. */
static int registers_wanted(const fusion *fused, const stage *s, const nest *shape) {
    bool is_across_lanes = shape->at[shape->vector].is_reduced;
    if ((is_op(s, IR_CUMULATIVE) && is_across_lanes) || shape->jammed != NO_LOOP) return 1;
    if (s->reduced && !shape->accumulates_in_memory) {
        if (s->cost <= SHORT_BODY) return is_across_lanes ? 4 : 8;
        return s->cost <= MEDIUM_BODY ? 2 : 1;
    }
    if (s->cost <= SHORT_BODY) return 4;
    if (s->cost < CHAIN_BODY ||
        stage_points(s) < fused->target->costs.nest.copied_body_work / s->cost)
        return 1;
    return s->cost <= LONG_BODY ? 4 : 2;
}

/* The outermost kept loop with steps enough for threads to share, or else the one with the most. A
 * chained stage has its launch's rows in its first loop. */
static void choose_row_loop(const stage *s, nest *shape) {
    enum { ENOUGH_STEPS = 12, VECTORS_WORTH_A_STEP = 8 };
    int64_t best = 0;
    shape->rows = shape->inside == 0 ? shape->vector : 0;
    if (s->launch->rows) return;
    for (int i = 0; i < shape->count && !shape->at[i].is_reduced && best < ENOUGH_STEPS; i++) {
        int64_t step = nest_granule(shape, i);
        if (i == shape->vector) step = max_i64(step, (int64_t)VECTORS_WORTH_A_STEP * shape->lanes);
        int64_t steps = shape->at[i].size / step;
        if (steps <= best || i == shape->unrolled || i == shape->inside) continue;
        best = steps;
        shape->rows = i;
    }
}

/* Gives the vector loop several registers' worth of lanes, where it is long enough. */
static void widen(const fusion *fused, const stage *s, nest *shape) {
    int64_t size = shape->at[shape->vector].size;
    int narrow = shape->lanes;
    bool is_column = s->reduced && !shape->at[shape->vector].is_reduced;
    bool has_narrow_tail = !s->reduced && !s->reductions.count && s->cost > SHORT_BODY;
    for (int wanted = registers_wanted(fused, s, shape); wanted > 1 && shape->lanes < K_MAX_LANES;
         wanted /= 2) {
        int64_t wider = (int64_t)2 * shape->lanes;
        /* A partial last step wastes lanes, unless it is narrow or a small share of the loop. */
        bool fills = size % wider == 0 || (has_narrow_tail && size >= 2 * wider) ||
                     (s->reduced && size >= 4 * wider);
        bool coarsens_rows =
            s->launch->rows && shape->vector == 0 && size / s->launch->rows % wider;
        if (fills && (is_column || !coarsens_rows)) shape->lanes *= 2;
    }
    if (has_narrow_tail && shape->lanes > narrow && size % shape->lanes) shape->tail_lanes = narrow;
}

/* Whether the stage reads a large array once, from beyond the L2 cache. */
static bool reads_from_afar(const fusion *fused, const stage *s) {
    EACH (i, s->inputs) {
        const ir_value *input = s->inputs.at[i];
        const stage *producer = fused->facts[input->id].producer;
        if (ir_bytes(input->type) > fused->target->costs.nest.cached_array_bytes &&
            ir_elements(input->type) >= stage_points(s) / 2 &&
            !(producer && producer->launch == s->launch))
            return true;
    }
    return false;
}

/* The loop whose rows a light reduction should read several of at once, or NO_LOOP. Each row is
 * then a stream for the hardware to fetch, and they share their other loads. */
static int loop_to_jam(const fusion *fused, const stage *s, const nest *shape) {
    enum { MANY_POINTS = 1 << 16, LONG_ROW = 512 /* elements */ };
    const nest_loop *vector = &shape->at[shape->vector];
    if (!s->reductions.count || s->maps.count || s->cost > SHORT_BODY ||
        stage_points(s) < MANY_POINTS || vector->size < LONG_ROW || shape->lanes == 1)
        return NO_LOOP;
    /* Prefetches may make several streams of one. */
    if (reads_from_afar(fused, s) && fused->target->costs.nest.pages_fetched_in_turn > 1)
        return NO_LOOP;
    int loop = shape->count - 1;
    if (vector->is_reduced) {
        while (shape->at[loop].is_reduced) loop--;
        EACH (i, s->launch->stages) /* that many rows may not stay in cache for another stage */
            if (s->launch->stages.at[i] != s &&
                stage_points(s->launch->stages.at[i]) >= stage_points(s))
                return NO_LOOP;
    } else if (!shape->accumulates_in_memory) {
        return NO_LOOP;
    }
    return shape->at[loop].size >= 2 * JAMMED_STEPS ? loop : NO_LOOP;
}

/* An outer loop whose steps read between those of the vector loop, as an image's planes do of its
 * pixels, or NO_LOOP. Left outside, each of its steps would fetch the whole input again. */
static int loop_to_move_inside(const fusion *fused, const stage *s, const nest *shape) {
    enum { MOST_STREAMS = 16 };
    if (s->reduced || s->reductions.count || shape->unrolled != NO_LOOP) return NO_LOOP;
    nest_loop vector = shape->at[shape->vector];
    EACH (i, s->analysis->accesses) {
        const memory_access *access = &s->analysis->accesses.at[i];
        int64_t step = llabs(nest_step(s, vector, access->offset));
        int64_t span_bytes = step * vector.size * dtype_size(access->value->type.dtype);
        if (span_bytes <= fused->target->costs.block.block_bytes) continue;
        for (int loop = s->launch->rows ? 1 : 0; loop < shape->vector; loop++) {
            int64_t own = llabs(nest_step(s, shape->at[loop], access->offset));
            if (own && own < step && shape->at[loop].size <= MOST_STREAMS) return loop;
        }
    }
    return NO_LOOP;
}

static nest with_vector_loop(const fusion *fused, const stage *s, nest shape, int loop,
                             bool is_contiguous) {
    enum { MOST_STREAMS = 8 };
    int64_t size = shape.at[loop].size;
    int64_t reduced = 1;
    EACH (i, shape)
        if (shape.at[i].is_reduced) reduced *= shape.at[i].size;
    shape.vector = loop;
    EACH (i, s->analysis->accesses) {
        int64_t step = nest_step(s, shape.at[loop], s->analysis->accesses.at[i].offset);
        shape.is_strided |= step > 1 && step <= MOST_SHUFFLED_LOADS;
    }
    shape.lanes = lanes_for(register_lanes(fused, s), size);
    bool columns_stay_in_cache =
        reduced * size <= fused->target->costs.nest.cached_columns_bytes / (int64_t)sizeof(float) &&
        !reads_from_afar(fused, s);
    shape.accumulates_in_memory = s->reductions.count && !shape.at[loop].is_reduced &&
                                  is_contiguous && reduced > MOST_STREAMS &&
                                  !columns_stay_in_cache && size > (int64_t)4 * shape.lanes;
    if (is_contiguous && !s->analysis->borders.count) {
        shape.jammed = loop_to_jam(fused, s, &shape);
        widen(fused, s, &shape);
    }
    if (!is_contiguous) shape.inside = loop_to_move_inside(fused, s, &shape);
    return shape;
}

/* Whether every access either stands still along the loop or moves by one element. */
static bool is_contiguous_along(const stage *s, nest_loop loop) {
    EACH (i, s->analysis->emitted) {
        affine used = s->analysis->emitted.at[i];
        int64_t step = nest_step(s, loop, used);
        if (step > 1 || step < -1) return false;
        for (int d = 0; d < s->domain.count; d++) {
            int64_t own = affine_step(used, s->analysis->index[d]);
            if (loop.dimensions >> d & 1 && !own != !step) return false;
        }
    }
    return true;
}

typedef struct {
    arena *memory;
    const fusion *fused;
    const stage *stage;
    int narrowest; /* the size of the smallest elements that it loads or stores */
    stage_kernel best;
} contest;

/* It wins if it takes no more than `factor` of the best one's time, and has no more than that many
 * values, which bounds LLVM's time. Returns how many it has. */
static int enter(contest *c, nest shape, double factor, int most_values) {
    choose_row_loop(c->stage, &shape);
    stage_kernel next = nest_emit(c->memory, c->fused, c->stage, &shape);
    if (shape.tile != NO_LOOP) { /* the estimate takes the last block to be whole */
        int64_t vector = shape.at[shape.vector].size, tile = shape.at[shape.tile].size;
        next.rows.cycles *=
            (double)round_up(vector, shape.lanes) / (double)round_up(vector, shape.vector_side) *
            (double)round_up(tile, shape.lanes) / (double)round_up(tile, shape.tile_side);
    }
    int values = next.body->value_count;
    if (!c->best.body || (values <= most_values && next.rows.cycles < c->best.rows.cycles * factor))
        c->best = next;
    return values;
}

/* Each piece of a loop then has only its own part of a concatenation, and no masks. */
static bool may_split_all(const stage *s, const nest *shape) {
    enum { MOST_PIECES = 9, FEWEST_POINTS = 1 << 15 };
    if (!s->analysis->borders.count || stage_points(s) < FEWEST_POINTS || shape->lanes == 1 ||
        shape->tile != NO_LOOP || is_op(s, IR_CUMULATIVE))
        return false;
    int pieces = 1;
    for (int i = 0; i < shape->count && pieces <= MOST_PIECES; i++)
        if (i != shape->unrolled)
            pieces *= nest_pieces(s, shape->at[i], i == shape->vector ? nest_width(shape) : 1);
    return pieces > 1 && pieces <= MOST_PIECES;
}

/* Long enough to use whole lines and several of them, unless it would coarsen a launch's rows. */
static int64_t block_side(const contest *c, const nest *shape, int loop) {
    enum { LINE = 64 /* bytes */, SIDE_LINES = 2 };
    bool holds_results = c->stage->reductions.count && !shape->at[loop].is_reduced;
    if (holds_results || (c->stage->launch->rows && loop == 0)) return shape->lanes;
    int64_t longest = max_i64(c->fused->target->costs.nest.transposed_side_elements, shape->lanes);
    if (c->narrowest < 4) longest = max_i64(longest, (int64_t)SIDE_LINES * LINE / c->narrowest);
    return min_i64(longest, round_up(shape->at[loop].size, shape->lanes));
}

/* Completes a nest whose lanes are chosen, and tries it unless its code would be too long. */
static void try_lanes(contest *c, nest shape, double factor) {
    enum { MOST_COPIES = 9, MOST_COPIED_COST = 120, FEWEST_PASSES = 2 };
    enum { MOST_UNROLLED_VALUES = 1200, LOOP_VALUES = 40 };
    int64_t copies = nest_width(&shape) / shape.lanes;
    if (copies > 1 && (copies > MOST_COPIES || copies * c->stage->cost > MOST_COPIED_COST ||
                       shape.at[shape.vector].size < FEWEST_PASSES * nest_width(&shape)))
        return;
    if (shape.tile != NO_LOOP) {
        shape.vector_side = block_side(c, &shape, shape.vector);
        shape.tile_side = block_side(c, &shape, shape.tile);
    }
    int values =
        enter(c, shape, factor, shape.unrolled == NO_LOOP ? INT_MAX : MOST_UNROLLED_VALUES);
    shape.splits_all = may_split_all(c->stage, &shape);
    if (shape.splits_all) enter(c, shape, factor * factor, 2 * values + LOOP_VALUES);
}

/* Narrow elements are also tried with lanes enough to fill 16 bytes, within which they are quick to
 * shuffle, and a whole register. That copies the code for any wider ones, so it must gain more. */
static void try_nest(contest *c, nest shape) {
    enum { MOST_COPIED_COST = 64 };
    double factor = c->fused->target->costs.nest.choice_factor;
    try_lanes(c, shape, factor);
    bool scans_lanes = is_op(c->stage, IR_CUMULATIVE) && shape.at[shape.vector].is_reduced;
    if (c->narrowest >= 4 || shape.lanes == 1 || scans_lanes || c->stage->cost > MOST_COPIED_COST)
        return;
    int widths[] = {LOCAL_SHUFFLE_BYTES, c->fused->target->vector_bytes};
    for (int i = 0; i < COUNT_OF(widths); i++) {
        int lanes = lanes_for(widths[i] / c->narrowest, shape.at[shape.vector].size);
        if (lanes <= shape.lanes) continue;
        shape.lanes = lanes;
        shape.tail_lanes = 0;
        try_lanes(c, shape, factor * factor);
    }
}

static void try_tiles(contest *c, nest shape) {
    const stage *s = c->stage;
    if (is_op(s, IR_CUMULATIVE) || !running_commutes(s)) return;
    shape.lanes = register_lanes(c->fused, s);
    shape.inside = NO_LOOP;
    for (shape.tile = 0; shape.tile < shape.count; shape.tile++) {
        if (s->reductions.count && !shape.at[shape.tile].is_reduced) continue;
        bool helps = false;
        EACH (i, s->analysis->accesses)
            helps |= shape.tile != shape.vector &&
                     nest_transposed(s, &shape, &s->analysis->accesses.at[i]);
        if (helps) try_nest(c, shape);
    }
}

static void try_unrolling(contest *c, nest shape, int inner) {
    enum { LONGEST = 8, MOST_UNROLLED_COST = 240 };
    const stage *s = c->stage;
    int64_t size = shape.at[inner].size;
    /* The cost counts every part of a concatenation along the loop, and each step has just one. */
    bool is_short = size * s->cost <= MOST_UNROLLED_COST;
    EACH (i, s->analysis->borders)
        is_short |= nest_step(s, shape.at[inner], s->analysis->borders.at[i]) != 0;
    if (s->node || s->reductions.count || size > LONGEST || !is_short) return;

    shape.unrolled = inner;
    try_nest(c, with_vector_loop(c->fused, s, shape, inner - 1, false));
}

/* The loop over the domain's last dimension. */
static int innermost_loop(const nest *shape) {
    int best = 0;
    EACH (i, *shape)
        if (shape->at[i].dimensions > shape->at[best].dimensions) best = i;
    return best;
}

static bool has_unknown_steps(const stage *s) {
    EACH (i, s->analysis->accesses)
        EACH (j, s->analysis->accesses.at[i].offset)
            if (s->analysis->accesses.at[i].offset.at[j].atom->quotient) return true;
    return false;
}

/* Results need not go through memory where the inputs are broadcasts, with no rows to stream. */
static void try_registers(contest *c, nest shape) {
    enum { MOST_READS = 8 /* of an element */, REGISTERS = 4 };
    const stage *s = c->stage;
    if (!shape.accumulates_in_memory || s->maps.count || s->cost >= CHAIN_BODY) return;
    EACH (i, s->inputs)
        if (ir_elements(s->inputs.at[i]->type) >= stage_points(s) / MOST_READS) return;
    shape.accumulates_in_memory = false;
    shape.jammed = NO_LOOP;
    shape.lanes = REGISTERS * register_lanes(c->fused, s);
    try_nest(c, shape);
}

/* Where a row is short, folding its lanes takes much of its time. */
static void try_folding(contest *c, nest shape) {
    enum { LONGEST_ROW = 64 /* vectors */, FEWEST_ROWS = 4, FEWEST_GROUPS = 4 };
    const stage *s = c->stage;
    if (!s->reductions.count || !shape.at[shape.vector].is_reduced || shape.jammed != NO_LOOP)
        return;
    int64_t row = 1;
    for (shape.folded = shape.count - 1; shape.at[shape.folded].is_reduced; shape.folded--)
        row *= shape.at[shape.folded].size;
    shape.folded_rows = (int)min_i64(shape.lanes, register_lanes(c->fused, s));
    if (shape.folded_rows >= FEWEST_ROWS && row <= (int64_t)LONGEST_ROW * shape.folded_rows &&
        shape.at[shape.folded].size >= (int64_t)FEWEST_GROUPS * shape.folded_rows)
        try_nest(c, shape);
}

/* After how many steps of the loop the remainders of its divisions repeat; 1 if it has none. */
static int64_t period_of(const stage *s, nest_loop loop) {
    enum { TOO_LONG = 1 << 20 };
    int64_t period = 1;
    EACH (i, s->analysis->emitted)
        EACH (j, s->analysis->emitted.at[i]) {
            const atom *part = s->analysis->emitted.at[i].at[j].atom;
            int64_t step = part->divisor ? llabs(nest_step(s, loop, part->dividend)) : 0;
            if (!step) continue;
            int64_t own = min_i64(part->divisor / gcd_i64(step, part->divisor), TOO_LONG);
            period = min_i64(period / gcd_i64(period, own) * own, TOO_LONG);
        }
    return period;
}

static void try_period(contest *c, nest shape, int64_t period) {
    shape.period = period;
    if (period > 1 && is_worth_copies(c->stage)) try_nest(c, shape);
}

/* Short last loops may do better as part of the one before them: a whole period at a time, or else
 * divisions and all. */
static void try_joining(contest *c, nest shape, int inner) {
    const stage *s = c->stage;
    if (shape.at[inner].is_reduced) return;
    for (; inner > 0 && shape.at[inner].size <= K_MAX_LANES; inner--) {
        int64_t size = shape.at[inner].size;
        int64_t period = size * period_of(s, shape.at[inner - 1]);
        join_loops(&shape, inner - 1);
        nest joined = with_vector_loop(c->fused, s, shape, inner - 1, false);
        if (size < register_lanes(c->fused, s)) try_nest(c, joined);
        try_period(c, joined, period);
    }
}

static int narrowest_size(const stage *s) {
    int size = 8;
    EACH (i, s->analysis->accesses) {
        const memory_access *access = &s->analysis->accesses.at[i];
        if (access->offset.count) size = (int)min_i64(size, dtype_size(access->value->type.dtype));
    }
    return size;
}

stage_kernel cpu_loops(arena *memory, const fusion *fused, const stage *s) {
    contest c = {.memory = memory, .fused = fused, .stage = s, .narrowest = narrowest_size(s)};
    nest plain = plain_nest(s);
    if (is_beside_long_rows(fused->target, s)) {
        plain.vector = plain.count - 1;
        enter(&c, plain, 1, INT_MAX);
        return c.best;
    }
    int inner = innermost_loop(&plain);
    for (int i = 0; i < plain.count; i++) {
        int loop = (inner + plain.count - i) % plain.count;
        if (!can_be_vector(s, &plain, loop)) continue;
        bool is_contiguous = is_contiguous_along(s, plain.at[loop]);
        nest shape = with_vector_loop(fused, s, plain, loop, is_contiguous);
        try_nest(&c, shape);
        try_registers(&c, shape);
        try_folding(&c, shape);
        try_period(&c, with_vector_loop(fused, s, plain, loop, false),
                   period_of(s, plain.at[loop]));
        if (!i && is_contiguous && !has_unknown_steps(s) &&
            plain.at[loop].size >= register_lanes(fused, s))
            return c.best;
        if (!is_contiguous) try_tiles(&c, shape);
    }
    if (inner > 0) try_unrolling(&c, plain, inner);
    try_joining(&c, plain, inner);
    plain.vector = plain.count - 1;
    try_nest(&c, plain);
    return c.best;
}

/* A scan is a loop nest like any other, with a body of its own. */
const kernel_op cpu_scan = {
    .op = IR_CUMULATIVE,
    .wants = scan_wants,
    .describe = scan_describe,
    .analyze = analyze_loops,
    .is_light = true,
    .emit = cpu_loops,
};
