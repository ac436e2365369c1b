/* Filling a tile from a value. Its runs are evaluated as anywhere else, and one that turns out to
 * be an aligned load, or else zeros, becomes an asynchronous copy. */
#include "codegen/gpu/products/shared_tile.h"

#include "support/integer.h"

#include <stdlib.h>
#include <string.h>

enum { LEAST_COPIED_BYTES = 4, LONGEST_RUN_BYTES = 64 };
enum { MOST_TABLE_ELEMENTS = 256 }; /* of an array that stays in cache however it is read */

static k_value *before_splat(k_value *x) {
    return x->op == K_SPLAT ? x->operands[0] : x;
}

/* Whether the run is one load from global memory, or zeros where a scalar mask is false. */
static bool is_load_or_zeros(k_value *run, int lanes, k_address *from) {
    k_value *mask = NULL;
    for (; run->op == K_SELECT; run = run->operands[1]) {
        k_value *condition = before_splat(run->operands[0]);
        const k_value *other = before_splat(run->operands[2]);
        if (condition->lanes > 1 || other->op != K_CONSTANT || other->number) return false;
        mask = k_and(mask, condition);
    }
    if (run->op != K_LOAD || run->lanes != lanes || run->operands[1]->lanes > 1) return false;
    *from = k_run(run->operands[0], run->operands[1], lanes);
    from->mask = mask;
    return from->buffer->op == K_CONSTANT_BUFFER;
}

/* Where an access's lanes lie, from worst to best. A RUN may have fewer elements, which they share.
 */
typedef enum { SCATTERED, RUN, ALIGNED_RUN } lane_spread;

static lane_spread spread_of(affine offset, int lanes) {
    int64_t first = offset.constant, alignment = lanes, least = 0, most = 0;
    int64_t distances[K_MAX_LANES] = {0}; /* from lane 0's element */
    EACH (i, offset) {
        const k_value *x = offset.at[i].atom->value;
        int64_t scale = offset.at[i].scale;
        if (x->lanes == 1) {
            alignment = gcd_i64(alignment, llabs(scale));
            continue;
        }
        if (x->op != K_LANE_CONSTANTS) return SCATTERED;
        first += scale * x->list[0];
        for (int lane = 0; lane < lanes; lane++)
            distances[lane] += scale * (x->list[lane] - x->list[0]);
    }
    for (int lane = 0; lane < lanes; lane++) {
        least = min_i64(least, distances[lane]);
        most = max_i64(most, distances[lane]);
    }
    if (most - least >= lanes) return SCATTERED;
    bool is_aligned = most == least || (alignment == lanes && (first + least) % lanes == 0);
    return is_aligned ? ALIGNED_RUN : RUN;
}

static int64_t widest_load(const kernel *k) {
    int64_t bytes = 1;
    EACH (i, k->top->values) {
        const k_value *x = k->top->values.at[i];
        if (x->op == K_LOAD) bytes = max_i64(bytes, (int64_t)x->lanes * dtype_size(x->dtype));
    }
    return bytes;
}

/* Tries the source's lanes at any place in the value, in a kernel that is thrown away. Gives the
 * bytes of the widest load, or 0 if they will not do. */
static int64_t try_lanes(arena *memory, const fusion *fused, const stage *s, tile_source *source) {
    ir_type type = source->value->type;
    int along = source->along_dimension;
    if (type.dims[along] % source->lanes) return 0;
    evaluator *e = evaluator_create(memory, fused, s);
    e->space.is_of_one_thread = true;
    affine index[WF_MAX_RANK];
    for (int d = 0; d < type.rank; d++) {
        int64_t count = d == along ? type.dims[d] / source->lanes : type.dims[d];
        index[d] = affine_of(&e->space, k_unknown(e->k, d), (interval){0, count - 1});
    }
    index[along] = affine_add_scaled(&e->space, affine_lane(&e->space, source->lanes), index[along],
                                     source->lanes);
    int atoms = e->space.atom_count;
    k_value *run = evaluate(e, source->value, index, NULL);
    k_address from;
    int bytes = source->lanes * dtype_size(type.dtype);
    source->is_copied = target_has(fused->target, HAS_ASYNC_COPIES) &&
                        bytes >= LEAST_COPIED_BYTES && bytes <= CHUNK_BYTES &&
                        is_load_or_zeros(run, source->lanes, &from);
    source->is_linear = e->space.atom_count == atoms && !e->space.borders.count;
    EACH (i, e->accesses) {
        const memory_access *access = &e->accesses.at[i];
        ir_type array = access->value->type;
        lane_spread spread = spread_of(access->offset, source->lanes);
        source->is_copied &= spread == ALIGNED_RUN;
        /* A run that is unpacked is worth having even if its loads must be cut up. */
        bool is_narrow = dtype_size(array.dtype) < dtype_size(type.dtype);
        if (spread < (is_narrow ? RUN : ALIGNED_RUN) && ir_elements(array) > MOST_TABLE_ELEMENTS)
            return 0;
    }
    return widest_load(e->k);
}

tile_source tile_source_of(arena *memory, const fusion *fused, const stage *s,
                           const ir_value *value, int line_dimension, int along_dimension) {
    tile_source source = {value, line_dimension, along_dimension,
                          .lanes = CHUNK_BYTES / dtype_size(value->type.dtype)};
    arena *scratch = arena_child(memory);
    int64_t loaded;
    while (!(loaded = try_lanes(scratch, fused, s, &source))) source.lanes /= 2;
    /* What is made from something narrower takes longer runs, until its loads fill a chunk. */
    while (!source.is_copied && loaded < CHUNK_BYTES &&
           source.lanes * dtype_size(value->type.dtype) < LONGEST_RUN_BYTES &&
           source.lanes < K_MAX_LANES / 2) {
        tile_source longer = source;
        longer.lanes *= 2;
        int64_t more = try_lanes(scratch, fused, s, &longer);
        if (!more) break;
        source = longer;
        loaded = more;
    }
    arena_release(scratch);
    return source;
}

static void store_later(const grid *g, shared_tile tile, affine line, affine along, k_value *run,
                        int lanes, k_value *is_wanted, pending_stores *pending) {
    int step = (int)min_i64(lanes, CHUNK_BYTES / dtype_size(tile.dtype));
    for (int first = 0; first < lanes; first += step) {
        k_address to = tile_address(g, tile, line, affine_scale(g->space, along, 1, first), step);
        to.mask = is_wanted;
        PUSH(g->k->memory, *pending, (pending_store){to, k_lane_range(run, first, step)});
    }
}

/* The tile's run of that number, counting along its lines. */
static void start_run(const grid *g, shared_tile tile, const tile_source *source,
                      const affine *corner, affine number, k_value *is_wanted,
                      pending_stores *pending) {
    ir_type type = source->value->type;
    int lanes = source->lanes;
    affine along;
    affine line = affine_divide(g->space, number, tile.length / lanes, &along);
    along = affine_scale(g->space, along, lanes, 0);

    affine index[WF_MAX_RANK];
    memcpy(index, corner, (size_t)type.rank * sizeof *index);
    affine *by_line = &index[source->line_dimension], *by_run = &index[source->along_dimension];
    *by_line = grid_offset(g, line, 1, *by_line);
    *by_run = grid_offset(g, along, 1, *by_run);
    k_value *inside =
        k_and(affine_within(g->space, *by_line, 0, type.dims[source->line_dimension]),
              affine_within(g->space, *by_run, 0, type.dims[source->along_dimension]));
    *by_run = grid_offset(g, affine_lane(g->space, lanes), 1, *by_run);
    k_value *zero = k_bits(g->k, tile.dtype, 0);
    k_value *run = k_is_int(inside, 0) ? zero : evaluate(g->e, source->value, index, inside);
    if (source->is_copied || !source->needs_no_zeros) run = k_select(inside, run, zero);

    k_address from;
    if (!source->is_copied || !is_load_or_zeros(run, lanes, &from)) {
        store_later(g, tile, line, along, run, lanes, is_wanted, pending);
        return;
    }
    k_address to = tile_address(g, tile, line, along, lanes);
    if (is_wanted) k_if(is_wanted, false);
    k_copy_async(tile.dtype, to, from);
    if (is_wanted) k_end(g->k);
}

void tile_start_fill(const grid *g, shared_tile tile, const tile_source *source,
                     const affine *corner, pending_stores *pending) {
    tile_source fitted = *source;
    fitted.lanes = (int)gcd_i64(source->lanes, tile.length);
    int64_t runs = tile.lines * tile.length / fitted.lanes;
    for (int64_t first = 0; first < runs; first += g->threads) {
        /* A thread that is left over repeats another's loads, which so need no branch. */
        affine number = affine_scale(g->space, g->thread, 1, first);
        k_value *is_wanted = affine_within(g->space, number, 0, runs);
        affine_divide(g->space, number, runs, &number);
        start_run(g, tile, &fitted, corner, number, is_wanted, pending);
    }
}

void tile_finish_fills(pending_stores *pending) {
    EACH (i, *pending) k_store(pending->at[i].address, pending->at[i].run);
    pending->count = 0;
}
