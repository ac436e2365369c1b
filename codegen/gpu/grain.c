/* How a stage's arrays lie in memory. Only speed depends on what is found here. */
#include "codegen/gpu/grain.h"

#include "codegen/fuse/analysis.h"
#include "codegen/gpu/grid.h"
#include "codegen/lower/lower.h"
#include "support/integer.h"

#include <stdlib.h>

enum { USUAL_BYTES = 4 }; /* of an element, where no access says */

static int64_t usual_step(affine x, const atom *counter) {
    int64_t step = 0;
    EACH (i, x) {
        const atom *own = x.at[i].atom;
        if (own == counter) step += x.at[i].scale;
        if (!own->divisor) continue;
        int64_t inner = usual_step(own->dividend, counter);
        step += x.at[i].scale * (own->quotient ? inner % own->divisor : inner / own->divisor);
    }
    return step;
}

int64_t access_step(const stage *s, const memory_access *access, int dimension) {
    affine counter = s->analysis->index[dimension];
    return counter.count ? usual_step(access->offset, counter.at[0].atom) : 0;
}

int innermost_of(const stage *s, uint32_t dimensions) {
    int d = s->domain.count - 1;
    while (d >= 0 && (s->domain.at[d] == 1 || !(dimensions >> d & 1))) d--;
    return d;
}

/* Of the point at that row-major position in some dimensions, from the first point's. */
static int64_t distance_to(const stage *s, const memory_access *access, uint32_t dimensions,
                           int64_t position) {
    int64_t elements = 0;
    for (int d = s->domain.count - 1; d >= 0 && position; d--) {
        if (!(dimensions >> d & 1)) continue;
        elements += position % s->domain.at[d] * llabs(access_step(s, access, d));
        position /= s->domain.at[d];
    }
    return elements;
}

/* The sectors that a warp touches, if `count` threads at a time lie along the `fast` dimensions.
 * No access counts for less than a coalesced one. */
static int64_t warp_sectors(const stage *s, uint32_t fast, int64_t count) {
    int64_t total = 0;
    EACH (i, s->analysis->accesses) {
        const memory_access *access = &s->analysis->accesses.at[i];
        int size = dtype_size(access->value->type.dtype);
        int64_t sectors[WARP];
        int found = 0;
        for (int thread = 0; thread < WARP; thread++) {
            int64_t elements = distance_to(s, access, fast, thread % count) +
                               distance_to(s, access, ~fast, thread / count);
            sectors[found] = elements * size / SECTOR_BYTES;
            int first = 0;
            while (sectors[first] != sectors[found]) first++;
            found += first == found;
        }
        total += max_i64(found, WARP * size / SECTOR_BYTES);
    }
    return total;
}

int64_t column_run(int64_t inner, int element_bytes) {
    int64_t line = LINE_BYTES / element_bytes;
    bool lines_would_straddle = inner < 2 * line && inner % line;
    return lines_would_straddle ? inner : line;
}

/* The size of the narrowest element that lies along the results and across the terms, or 0. */
static int column_element_bytes(const stage *s, int result, int term) {
    int bytes = 0;
    EACH (i, s->analysis->accesses) {
        const memory_access *access = &s->analysis->accesses.at[i];
        int size = dtype_size(access->value->type.dtype);
        bool is_column =
            llabs(access_step(s, access, result)) == 1 && llabs(access_step(s, access, term)) > 1;
        if (is_column && (!bytes || size < bytes)) bytes = size;
    }
    return bytes;
}

stage_grain grain_of(const stage *s) {
    enum {
        FEWEST_SHARED = 8,   /* terms; for fewer, L1 makes up for a thread's strides */
        FEWEST_ORDERED = 32, /* the same, for an unknown reducer */
        LONG_ROW = 128,      /* terms, beside which combining the threads costs little */
    };
    int64_t terms = points_in(s, s->reduced);
    bool is_scan = s->node && s->node->op == IR_CUMULATIVE;
    stage_grain grain = {.run = 1};
    grain.is_ordered = is_scan ? !reduction_commutes(s->node) : !running_commutes(s);
    grain.shares_terms = terms >= (grain.is_ordered ? FEWEST_ORDERED : FEWEST_SHARED);
    if (!grain.shares_terms) return grain;
    int result = innermost_of(s, ~s->reduced), term = innermost_of(s, s->reduced);
    grain.is_along_terms = true;
    if (result < 0) return grain;

    int64_t inner = 1;
    for (int d = result; d >= 0 && (s->domain.at[d] == 1 || !(s->reduced >> d & 1)); d--)
        inner *= s->domain.at[d];
    int64_t by_terms = warp_sectors(s, s->reduced, min_i64(terms, WARP));
    int64_t by_results = warp_sectors(s, ~s->reduced, min_i64(inner, WARP));
    bool has_long_rows = term > result && terms >= LONG_ROW;
    grain.is_along_terms = by_terms < by_results || (by_terms == by_results && has_long_rows);
    int bytes = column_element_bytes(s, result, term);
    if (!grain.is_along_terms)
        grain.run = column_run(inner, bytes ? bytes : USUAL_BYTES);
    else if (bytes)
        grain.run = min_i64(inner, SECTOR_BYTES / bytes);
    return grain;
}

/* Whether the lanes touch one aligned vector, or else what no choice of lanes would make one. */
static bool suits_neighbours(affine offset, const atom *lane) {
    int lanes = lane->value->lanes;
    int64_t step = 0;
    bool is_aligned = true;
    EACH (i, offset) {
        const atom *own = offset.at[i].atom;
        bool changes_slowly = own->divisor && !own->quotient;
        if (own == lane)
            step = offset.at[i].scale;
        else if (own->value->lanes > 1 && !changes_slowly)
            return false;
        else
            is_aligned &= offset.at[i].scale % lanes == 0;
    }
    return !step || (llabs(step) == 1 && is_aligned && (offset.constant + (step < 0)) % lanes == 0);
}

static void touch_point(evaluator *e, const affine *point) {
    const stage *s = e->stage;
    EACH (i, s->reductions)
        EACH (j, s->reductions.at[i]->results)
            evaluate(e, s->reductions.at[i]->operands.at[j], point, NULL);
    if (s->node) emit_update(e, s->node, point);
    emit_maps(e, point);
}

/* Analyses one point again, with neighbouring lanes along those dimensions. */
static bool has_whole_vectors(const fusion *fused, const stage *s, uint32_t along, int lanes) {
    arena *memory = arena_child(fused->memory);
    evaluator *e = evaluator_create(memory, fused, s);
    e->skips_arithmetic = true;
    affine point[WF_MAX_RANK];
    access_analysis found = {&e->space, point};
    affine lane = affine_lane(&e->space, lanes);
    affine vector = analysis_counter(&found, points_in(s, along) / lanes);
    grid_point(&(grid){e, e->k, &e->space}, along, analysis_counter(&found, points_in(s, ~along)),
               affine_add_scaled(&e->space, lane, vector, lanes), point);
    if (s->kernel_op)
        s->kernel_op->analyze(e, &found);
    else
        touch_point(e, point);
    bool are_whole = true;
    EACH (i, e->accesses) are_whole &= suits_neighbours(e->accesses.at[i].offset, lane.at[0].atom);
    EACH (i, e->space.borders) are_whole &= !affine_varies_by_lane(e->space.borders.at[i]);
    arena_release(memory);
    return are_whole;
}

stage_lanes lanes_for(const fusion *fused, const stage *s, stage_grain grain) {
    enum { MOST_LANES = 8 };
    uint32_t along = grain.is_along_terms ? s->reduced : ~s->reduced;
    int innermost = innermost_of(s, along);
    if (innermost < 0) return (stage_lanes){1, false, USUAL_BYTES};
    int bytes = 0;
    EACH (i, s->analysis->accesses) {
        const memory_access *access = &s->analysis->accesses.at[i];
        if (access_step(s, access, innermost))
            bytes = (int)max_i64(bytes, dtype_size(access->value->type.dtype));
    }
    if (!bytes) bytes = USUAL_BYTES;
    if (s->cost > fused->target->costs.grid.vector_stage_cost)
        return (stage_lanes){1, false, bytes};
    int most = (int)min_i64(fused->target->vector_bytes / bytes, MOST_LANES);
    int lanes = (int)gcd_i64(most, points_in(s, along));
    if (lanes > 1 && 2 * lanes >= most && has_whole_vectors(fused, s, along, lanes))
        return (stage_lanes){lanes, true, bytes};
    return (stage_lanes){most, false, bytes};
}
