/* The kernel of a scatter. Updates to one element are applied in row-major order and by one thread,
 * however the work is cut.
 *
 * Threads share a loop along which updates cannot collide, if there is one. Otherwise each owns a
 * range of the operand, reads all the indices, and applies the updates that land in its range. It
 * reads them a vector at a time and lists its own, a chunk at a time, so that no branch depends on
 * an index. Where they are sorted, it reads only the stretch that can be its own. */
#include "codegen/cpu/scatter.h"

#include "codegen/cpu/nest.h"
#include "codegen/element/layout.h"
#include "codegen/element/point.h"
#include "codegen/lower/lower.h"
#include "codegen/math/numbers.h"
#include "codegen/shared_ops.h"
#include "support/integer.h"

/* Zen 5, on sparse products, histograms, and segment sums of rows of 3 to 128 floats. */
enum {
    LISTED_INDICES = 64,   /* the fewest that are worth a list */
    CHUNK_INDICES = 1024,  /* whose list and starts stay in the L1 cache */
    STEP_ELEMENTS = 1024,  /* of updates, worth a step of a loop that threads share */
    SHORT_WINDOW = 8,      /* elements, in fewer of which updates are not computed */
    OWNERS_FOR_A_BYTE = 2, /* of a window; with more, reading the indices takes the longest */
    MOST_OWNERS = 256,
    OWNERS_IN_A_BLOCK = 64, /* even one thread cuts an operand that is worth more */
    MOST_SAMPLES = 256,     /* of sorted indices */
    LONG_RUN = 24, /* updates, over which one mispredicted branch is cheaper than their waits */
    COPIED_OPERAND_BYTES = 64 << 10,
    UPDATES_WORTH_A_COPY = 8, /* for each element */
    ITEMS_AHEAD = 16,         /* in a list, at which long windows are fetched */
    COPIED_BODY_COST = 24,    /* the most at which a window's tail is written without a mask */
};

enum { LISTED_LANES = 8 }; /* that one row of the table of set bits covers */

typedef struct {
    evaluator *e;
    kernel *k;
    const ir_node *node;
    ir_type operand;
    nest_loop loops[WF_MAX_RANK]; /* over the updates, outermost first */
    int count;
    int window;     /* from this loop on, the index stays the same */
    bool is_listed; /* of the loop before `window` */
    int lanes;      /* of the last loop */
    int shared;     /* the loop whose range a call is given, or NO_LOOP */
    int64_t owners; /* the most that are worth having, if a call is given a range of keys */
    affine point[WF_MAX_RANK];
} scatterer;

/* What the node says. */

static ir_type updates_of(const ir_node *node) {
    return node->operands.at[node->results.count + 1]->type;
}

static uint32_t window_dimensions(const ir_node *node) {
    uint32_t dimensions = 0;
    EACH (i, node->attrs[INDEXING_WINDOW_DIMS])
        dimensions |= 1U << node->attrs[INDEXING_WINDOW_DIMS].at[i];
    return dimensions;
}

/* The elements of the updates' last dimensions that one index places. */
static int64_t inner_window(const ir_node *node) {
    ir_type updates = updates_of(node);
    int64_t elements = 1;
    for (int d = updates.rank - 1; d >= 0; d--) {
        if (updates.dims[d] > 1 && !(window_dimensions(node) >> d & 1)) break;
        elements *= updates.dims[d];
    }
    return elements;
}

/* A window's key is its start's offset in the operand, but for the dimensions along which it has
 * several elements. So windows with different keys do not overlap. */
static affine key_of(const scatterer *s, const affine *start) {
    affine index[WF_MAX_RANK];
    ir_dims window = scatter_window_shape(s->node);
    EACH (d, window) index[d] = window.at[d] > 1 ? affine_constant(0) : start[d];
    return affine_flatten(&s->e->space, ir_shape(s->operand), index);
}

static int64_t key_count(const ir_node *node) {
    ir_type operand = node->results.at[0]->type;
    ir_dims window = scatter_window_shape(node);
    int64_t last = 0;
    EACH (d, window) {
        bool moves = ir_ints_find(node->attrs[INDEXING_INDEX_MAP], d) >= 0 ||
                     ir_ints_find(node->attrs[INDEXING_OPERAND_BATCH], d) >= 0;
        last *= operand.dims[d];
        if (moves && window.at[d] == 1) last += operand.dims[d] - 1;
    }
    return last + 1;
}

/* A power of two, no more than `worth`. */
static int64_t owners_up_to(const ir_node *node, int64_t worth) {
    int64_t bytes = key_count(node) * dtype_size(updates_of(node).dtype);
    int64_t owners = 1;
    while (2 * owners <= min_i64(worth, MOST_OWNERS) && owners * OWNED_BYTES < bytes) owners *= 2;
    return owners;
}

int64_t scatter_owners(const ir_node *node) {
    int64_t window_bytes = max_i64(dtype_size(updates_of(node).dtype), 4) * inner_window(node);
    return owners_up_to(node, OWNERS_FOR_A_BYTE * window_bytes);
}

/* Clamping keeps the order of single indices, but not that of vectors of them. */
static bool has_sorted_keys(const scatterer *s) {
    return s->node->attrs[SCATTER_SORTED].count && s->node->attrs[INDEXING_INDEX_MAP].count == 1 &&
           s->window == 1 && !s->node->attrs[INDEXING_OPERAND_BATCH].count;
}

/* The plan. */

static bool can_join(const scatterer *s, nest_loop outer, nest_loop inner) {
    uint32_t both = outer.dimensions | inner.dimensions;
    uint32_t window = window_dimensions(s->node) & both;
    uint32_t colliding = colliding_dimensions(s->node) & both;
    if ((window && window != both) || (colliding && colliding != both)) return false;
    bool lengthens_list = !window && colliding && inner.size < LISTED_INDICES;
    return lengthens_list || nest_runs_together(s->e->stage, outer, inner);
}

static void find_loops(scatterer *s) {
    ir_ints domain = s->e->stage->domain;
    EACH (d, domain) {
        if (domain.at[d] == 1) continue;
        nest_loop next = {1U << d, domain.at[d]};
        if (s->count && can_join(s, s->loops[s->count - 1], next)) {
            s->count--;
            next.dimensions |= s->loops[s->count].dimensions;
            next.size *= s->loops[s->count].size;
        }
        s->loops[s->count++] = next;
        if (!(window_dimensions(s->node) >> d & 1)) s->window = s->count;
    }
}

/* Lanes must not collide, so they lie within the window, where the operand is contiguous. Narrow
 * types are widened to 32 bits for their arithmetic. */
static int choose_lanes(const scatterer *s) {
    if (s->window == s->count) return 1;
    ir_dims window = scatter_window_shape(s->node);
    for (int d = window.count - 1; window.at[d] == 1; d--)
        if (s->operand.dims[d] > 1) return 1;
    int lanes = s->k->target->vector_bytes / (int)max_i64(dtype_size(s->operand.dtype), 4);
    while (lanes > s->loops[s->count - 1].size) lanes /= 2;
    return lanes;
}

static int64_t most_owners(const scatterer *s) {
    if (!s->window || s->loops[s->window - 1].size < LISTED_INDICES) return 1;
    return has_sorted_keys(s) ? owners_up_to(s->node, MOST_OWNERS) : scatter_owners(s->node);
}

static int64_t steps_of(const scatterer *s, int loop) {
    int64_t size = s->loops[loop].size;
    if (s->is_listed && loop == s->window - 1) return ceil_divide(size, CHUNK_INDICES);
    return loop == s->count - 1 ? size / s->lanes : size;
}

/* Finds the loop with the most steps along which no updates collide, and returns how many. */
static int64_t choose_shared_loop(scatterer *s) {
    uint32_t colliding = s->node->attrs[SCATTER_UNIQUE].count ? 0 : colliding_dimensions(s->node);
    int64_t elements = stage_points(s->e->stage);
    int64_t most = 1;
    for (int i = 0; i < s->count && most < MOST_OWNERS; elements /= s->loops[i++].size) {
        int64_t steps = min_i64(steps_of(s, i), elements / STEP_ELEMENTS);
        if (s->loops[i].dimensions & colliding || steps <= most) continue;
        most = steps;
        s->shared = i;
    }
    return most;
}

static void plan(scatterer *s) {
    enum { ENOUGH_STEPS = 16 };
    find_loops(s);
    s->lanes = choose_lanes(s);
    if (stage_points(s->e->stage) < LARGE_SCATTER_ELEMENTS) return;
    s->is_listed = s->window && s->loops[s->window - 1].size >= LISTED_INDICES &&
                   inner_window(s->node) < SHORT_WINDOW;
    int64_t steps = choose_shared_loop(s);
    int64_t owners = most_owners(s);
    /* The most owners spend half of their time on each other's indices. */
    if (owners == 1 || (steps > 1 && steps >= min_i64(owners / 2, ENOUGH_STEPS))) return;
    s->shared = NO_LOOP;
    s->owners = owners;
    s->is_listed = true;
}

/* Loops. */

static void move_to(scatterer *s, int loop, affine position) {
    uint32_t dimensions = s->loops[loop].dimensions;
    for (int d = s->e->stage->domain.count - 1; d >= 0; d--) {
        if (!(dimensions >> d & 1)) continue;
        s->point[d] = position;
        if (dimensions & ((1U << d) - 1))
            position =
                affine_divide(&s->e->space, position, s->e->stage->domain.at[d], &s->point[d]);
    }
}

/* `first` is a position from which `lanes` of them are in the loop. */
static affine run_from(const scatterer *s, int loop, k_value *first, int lanes) {
    index_space *space = &s->e->space;
    affine start = affine_of(space, first, (interval){0, s->loops[loop].size - lanes});
    return affine_add_scaled(space, start, affine_lane(space, lanes), 1);
}

static affine open_steps(const scatterer *s, int loop) {
    int64_t steps = steps_of(s, loop);
    if (steps == 1) return affine_constant(0);
    k_value *counter = loop == s->shared
                           ? k_for_about(k_parameter(s->k, 0), k_parameter(s->k, 1), 1, steps)
                           : k_for(k_index(s->k, 0), k_index(s->k, steps), 1);
    return affine_of(&s->e->space, counter, (interval){0, steps - 1});
}

/* Windows. `start` is the offset that the point has in the operand while their loops are at 0. */

static void apply_lanes(scatterer *s, affine start) {
    index_space *space = &s->e->space;
    const ir_ints *attrs = s->node->attrs;
    uint32_t inner = 0;
    for (int i = s->window; i < s->count; i++) inner |= s->loops[i].dimensions;
    affine within[WF_MAX_RANK];
    for (int d = 0, next = 0; d < s->operand.rank; d++) {
        within[d] = affine_constant(0);
        if (!is_in_scatter_window(s->node, d)) continue;
        int64_t along = attrs[INDEXING_WINDOW_DIMS].at[next++];
        if (inner >> along & 1) within[d] = s->point[along];
    }
    affine offset = affine_flatten(space, ir_shape(s->operand), within);
    emit_scatter_at(s->e, s->point, affine_add_scaled(space, start, offset, 1));
}

/* In ever narrower vectors, as a load cannot take its value from a masked store that is still
 * under way. A long body takes the mask, to be compiled only once more. */
static void apply_tail(scatterer *s, affine start) {
    index_space *space = &s->e->space;
    int last = s->count - 1;
    int64_t size = s->loops[last].size;
    for (int64_t done = size / s->lanes * s->lanes, lanes = s->lanes; done < size; done += lanes) {
        while (lanes > size - done && s->e->stage->cost <= COPIED_BODY_COST) lanes /= 2;
        affine position = affine_scale(space, affine_lane(space, (int)lanes), 1, done);
        move_to(s, last, position);
        evaluator_limit_lanes(s->e, position, size);
        apply_lanes(s, start);
        evaluator_use_all_lanes(s->e);
    }
}

static void apply_window(scatterer *s, affine start) {
    index_space *space = &s->e->space;
    int last = s->count - 1;
    if (s->window > last) {
        apply_lanes(s, start);
        return;
    }
    for (int i = s->window; i < last; i++) move_to(s, i, open_steps(s, i));
    const k_block *outside = s->k->current;
    move_to(s, last,
            affine_add_scaled(space, affine_lane(space, s->lanes), open_steps(s, last), s->lanes));
    apply_lanes(s, start);
    k_end_to(s->k, outside);
    if (s->shared == last) k_if(equals(k_parameter(s->k, 1), (double)steps_of(s, last)), false);
    apply_tail(s, start);
}

static void apply_if_it_fits(scatterer *s) {
    affine start[WF_MAX_RANK];
    k_value *fits = indexed_position(s->e, s->node, s->point, NULL, start);
    if (fits) k_if(fits, false);
    apply_window(s, affine_flatten(&s->e->space, ir_shape(s->operand), start));
}

/* Lists. */

typedef struct {
    k_value *first, *end; /* positions in the listed loop */
} stretch;

/* The positions at which sorted indices can be in the call's range, by evenly spaced samples. If
 * those show the promise to be false, it is all of them. */
static stretch sorted_stretch(scatterer *s) {
    kernel *k = s->k;
    k_note(k, "sorted indices");
    int64_t size = s->loops[0].size;
    int64_t spacing = round_up(ceil_divide(size, MOST_SAMPLES), LISTED_INDICES);
    k_value *first = k_variable(k_index(k, 0), 1);
    k_value *end = k_variable(k_index(k, size), 1);
    k_value *previous = k_variable(k_index(k, 0), 1);
    k_value *is_sorted = k_variable(k_int(k, WF_BOOL, 1), 1);
    k_value *position = k_for(k_index(k, 0), k_index(k, size + spacing), spacing);
    move_to(s, 0, run_from(s, 0, k_min(position, k_index(k, size - 1)), 1));
    affine start[WF_MAX_RANK];
    indexed_position(s->e, s->node, s->point, NULL, start);
    k_value *key = affine_emit(&s->e->space, key_of(s, start), WF_I64);
    k_set(first, k_select(k_compare(IR_LT, key, k_parameter(k, 0)), position, k_get(first)));
    k_set(end, k_select(k_compare(IR_GE, key, k_parameter(k, 1)), k_min(position, k_get(end)),
                        k_get(end)));
    k_set(is_sorted, k_and(k_get(is_sorted), k_compare(IR_GE, key, k_get(previous))));
    k_set(previous, key);
    k_end(k);
    return (stretch){k_select(k_get(is_sorted), k_get(first), k_index(k, 0)),
                     k_select(k_get(is_sorted), k_get(end), k_index(k, size))};
}

static stretch open_chunks(scatterer *s) {
    kernel *k = s->k;
    int loop = s->window - 1;
    stretch all = {k_index(k, 0), k_index(k, s->loops[loop].size)};
    if (s->owners > 1 && has_sorted_keys(s)) all = sorted_stretch(s);
    if (s->shared == loop)
        all = (stretch){times(k_parameter(k, 0), CHUNK_INDICES),
                        k_min(times(k_parameter(k, 1), CHUNK_INDICES), all.end)};
    k_value *first = k_for_about(all.first, all.end, CHUNK_INDICES, steps_of(s, loop));
    return (stretch){first, k_min(plus(first, CHUNK_INDICES), all.end)};
}

/* Fetches `elements` from where each load since access `first` began, if its array is large. Loads
 * that were made only for this are dropped. */
static void fetch_loaded(const scatterer *s, int first, int64_t elements, int level) {
    enum { LINE = 64, MOST_LINES = 8 };
    int64_t near_bytes = s->k->target->costs.nest.cached_array_bytes;
    if (level == 1) near_bytes /= 2; /* the operand takes its share of the L2 cache */
    for (int i = first; i < s->e->accesses.count; i++) {
        memory_access access = s->e->accesses.at[i];
        const ir_value *value = stored_origin(access.value);
        if (ir_bytes(value->type) <= near_bytes) continue;
        k_value *offset = affine_emit(&s->e->space, access.offset, WF_I64);
        int64_t step = LINE / dtype_size(value->type.dtype);
        for (int64_t at = 0; at < min_i64(elements, MOST_LINES * step); at += step)
            k_prefetch(level, value->type.dtype, evaluator_buffer(s->e, value),
                       k_add(offset, k_index(s->k, at)));
    }
}

static void fetch_updates(scatterer *s, k_value *position, int64_t windows, int level) {
    int first = s->e->accesses.count;
    move_to(s, s->window - 1, run_from(s, s->window - 1, position, 1));
    evaluate(s->e, s->node->operands.at[s->node->results.count + 1], s->point, NULL);
    fetch_loaded(s, first, windows * inner_window(s->node), level);
}

/* Listing and applying take turns, so the hardware would lose track of both their streams. Short
 * windows share lines with their neighbours, and are fetched only if some here are `wanted`. */
static void fetch_from_next_chunk(scatterer *s, k_value *position, int lanes, k_value *wanted) {
    int first = s->e->accesses.count;
    int loop = s->window - 1;
    k_value *later = k_min(plus(position, CHUNK_INDICES), k_index(s->k, s->loops[loop].size - 1));
    affine start[WF_MAX_RANK];
    move_to(s, loop, run_from(s, loop, later, 1));
    indexed_position(s->e, s->node, s->point, NULL, start);
    fetch_loaded(s, first, lanes, 2);
    if (inner_window(s->node) < SHORT_WINDOW)
        fetch_updates(s, k_select(is_above(wanted, 0), later, k_index(s->k, 0)), lanes, 2);
}

/* For each byte, the numbers of its set bits, as bytes. */
static k_value *table_of_set_bits(kernel *k) {
    int64_t rows[1 << LISTED_LANES] = {0};
    for (int bits = 0; bits < COUNT_OF(rows); bits++)
        for (int lane = LISTED_LANES - 1; lane >= 0; lane--)
            if (bits >> lane & 1) rows[bits] = rows[bits] << 8 | lane;
    return k_table(k, WF_I64, COUNT_OF(rows), rows);
}

static k_value *is_owned(const scatterer *s, const affine *start, wf_dtype dtype) {
    k_value *first = k_convert(k_parameter(s->k, 0), dtype);
    k_value *count = k_sub(k_convert(k_parameter(s->k, 1), dtype), first);
    k_value *key = affine_emit(&s->e->space, key_of(s, start), dtype);
    return k_compare(IR_LT, bits_of(k_sub(key, first)), bits_of(count));
}

typedef struct {
    k_value *starts; /* of the window at each of a chunk's positions, as an offset */
    wf_dtype start_dtype;
    k_value *wanted; /* those positions, as u16, whose updates are to be applied */
    k_value *count;
} chunk_list;

static chunk_list list_chunk(scatterer *s, stretch chunk) {
    kernel *k = s->k;
    int loop = s->window - 1;
    int lanes = (int)max_i64(k->target->vector_bytes / 4, LISTED_LANES);
    int64_t size = s->loops[loop].size;
    wf_dtype dtype = ir_elements(s->operand) > INT32_MAX ? WF_I64 : WF_I32;
    k_value *starts = k_scratch(k, (int64_t)(lanes + CHUNK_INDICES) * dtype_size(dtype));
    chunk_list list = {k_advance(dtype, starts, k_index(k, lanes)), dtype,
                       k_scratch(k, (int64_t)(CHUNK_INDICES + ITEMS_AHEAD) * dtype_size(WF_U16))};
    k_value *count = k_variable(k_index(k, 0), 1);
    k_value *listed_from = k_variable(k_int(k, WF_U16, 0), LISTED_LANES);

    k_value *next =
        k_for_about(chunk.first, chunk.end, lanes, min_i64(size, CHUNK_INDICES) / lanes);
    /* The last vector is moved back so as to end with the loop, and its first lanes are dropped. */
    k_value *position = size % lanes ? k_min(next, k_index(k, size - lanes)) : next;
    move_to(s, loop, run_from(s, loop, position, lanes));
    affine start[WF_MAX_RANK];
    k_value *applies = indexed_position(s->e, s->node, s->point, NULL, start);
    if (s->owners > 1) applies = k_and(applies, is_owned(s, start, dtype));
    affine offset = affine_flatten(&s->e->space, ir_shape(s->operand), start);
    k_store(k_run(list.starts, k_sub(position, chunk.first), lanes),
            affine_emit(&s->e->space, offset, dtype));

    k_value *bits = k_lane_bits(k_splat(applies ? applies : k_int(k, WF_BOOL, 1), lanes));
    if (size % lanes) bits = k_binary(K_SHIFT_RIGHT, bits, k_sub(next, position));
    fetch_from_next_chunk(s, position, lanes, bits);
    k_value *set_bits = table_of_set_bits(k);
    for (int lane = 0; lane < lanes; lane += LISTED_LANES) {
        k_value *byte = masked(shifted_right(bits, lane), low_bits(LISTED_LANES));
        k_value *set = k_load(WF_U8, k_run(set_bits, times(byte, LISTED_LANES), LISTED_LANES));
        k_store(k_run(list.wanted, k_get(count), LISTED_LANES),
                k_add(k_convert(set, WF_U16), k_get(listed_from)));
        k_set(count, k_add(k_get(count), k_unary(K_POPCOUNT, byte)));
        k_set(listed_from, plus(k_get(listed_from), LISTED_LANES));
    }
    k_end(k);
    list.count = k_get(count);
    k_store(k_run(list.wanted, list.count, ITEMS_AHEAD), k_int(k, WF_U16, 0));
    return list;
}

static k_value *listed_position(chunk_list list, k_value *item) {
    return k_convert(k_load(WF_U16, k_run(list.wanted, item, 1)), WF_I64);
}

/* Where single floats have many updates each, those often follow each other, as a segment's do. */
static bool may_have_long_runs(const scatterer *s) {
    return s->owners > 1 && s->window == s->count && s->node->results.count == 1 &&
           dtype_is(s->operand.dtype, KIND_FLOAT) &&
           stage_points(s->e->stage) / key_count(s->node) >= LONG_RUN;
}

/* The element that was updated last stays in a register, as a load would wait for its store. */
static void apply_to_kept(scatterer *s, k_value *kept_start, k_value *kept, k_value *start,
                          affine offset) {
    const ir_value *result = s->node->results.at[0];
    k_if(k_compare(IR_NE, start, k_get(kept_start)), false);
    k_set(kept, load_element(s->e, result, offset, NULL));
    k_set(kept_start, start);
    k_end(s->k);
    k_value *pair[] = {k_get(kept), evaluate(s->e, s->node->operands.at[2], s->point, NULL)};
    evaluate_region(s->e, s->node->regions[0], pair, pair);
    k_set(kept, pair[0]);
    store_element(s->e, result, offset, pair[0]);
}

static void apply_listed(scatterer *s) {
    kernel *k = s->k;
    k_note(k, s->owners > 1 ? "updates listed by owner" : "updates listed");
    int loop = s->window - 1;
    stretch chunk = open_chunks(s);
    chunk_list list = list_chunk(s, chunk);
    k_value *kept_start = k_variable(k_int(k, list.start_dtype, -1), 1);
    k_value *kept = k_variable(k_bits(k, s->operand.dtype, 0), 1);
    k_value *item =
        k_for_about(k_index(k, 0), list.count, 1, min_i64(s->loops[loop].size, CHUNK_INDICES));
    k_value *in_chunk = listed_position(list, item);
    if (inner_window(s->node) >= SHORT_WINDOW)
        fetch_updates(s, k_add(chunk.first, listed_position(list, plus(item, ITEMS_AHEAD))), 1, 1);
    k_value *start = k_load(list.start_dtype, k_run(list.starts, in_chunk, 1));
    move_to(s, loop, run_from(s, loop, k_add(chunk.first, in_chunk), 1));
    affine offset = affine_of(&s->e->space, start, (interval){0, ir_elements(s->operand) - 1});
    if (may_have_long_runs(s))
        apply_to_kept(s, kept_start, kept, start, offset);
    else
        apply_window(s, offset);
}

/* Owners. */

/* A core fetches the lines beside those that it uses, and so would keep taking its neighbour's. A
 * small operand whose rows are the windows is therefore updated in the owner's scratch. */
static bool is_updated_in_scratch(const scatterer *s) {
    int64_t elements = ir_elements(s->operand);
    return s->owners > 1 && s->node->results.count == 1 && !has_sorted_keys(s) &&
           key_count(s->node) == elements - inner_window(s->node) + 1 &&
           ir_bytes(s->operand) <= COPIED_OPERAND_BYTES &&
           stage_points(s->e->stage) / elements >= UPDATES_WORTH_A_COPY;
}

static void copy_owned_rows(const scatterer *s, k_value *from, k_value *to) {
    k_value *row = k_index(s->k, inner_window(s->node));
    k_value *ends[2];
    for (int i = 0; i < 2; i++)
        ends[i] = k_mul(k_div(k_add(k_parameter(s->k, i), plus(row, -1)), row), row);
    k_value *offset = k_for_about(ends[0], ends[1], 1, ir_elements(s->operand));
    k_store(k_run(to, offset, 1), k_load(s->operand.dtype, k_run(from, offset, 1)));
    k_end(s->k);
}

static void apply_all(scatterer *s) {
    for (int i = 0; i < s->window - s->is_listed; i++) move_to(s, i, open_steps(s, i));
    if (s->is_listed)
        apply_listed(s);
    else
        apply_if_it_fits(s);
    k_end_to(s->k, s->k->top);
}

static void apply_all_in_scratch(scatterer *s) {
    k_note(s->k, "updated in scratch");
    const ir_value *result = s->node->results.at[0];
    k_value *operand = evaluator_buffer(s->e, result);
    k_value *copy = k_scratch(s->k, ir_bytes(s->operand));
    PUSH(s->k->memory, s->e->placed, (held_element){result, copy});
    copy_owned_rows(s, operand, copy);
    apply_all(s);
    copy_owned_rows(s, copy, operand);
}

static stage_kernel finish_owned(const scatterer *s) {
    int64_t keys = key_count(s->node);
    int64_t granule =
        round_up(ceil_divide(keys, s->owners), OWNED_BYTES / dtype_size(s->operand.dtype));
    stage_kernel made = cpu_finish(s->e, keys, granule);
    if (inner_window(s->node) < SHORT_WINDOW) made.rows.cycles /= 2; /* the rest is not shared */
    made.rows.fewest = granule * OWNERS_IN_A_BLOCK;
    return made;
}

static stage_kernel emit_cpu_scatter(arena *memory, const fusion *fused, const stage *scatter) {
    evaluator *e = evaluator_create(memory, fused, scatter);
    scatterer s = {e, e->k, scatter->node, scatter->node->results.at[0]->type, .shared = NO_LOOP};
    plan(&s);
    if (is_updated_in_scratch(&s))
        apply_all_in_scratch(&s);
    else
        apply_all(&s);
    if (s.owners > 1) return finish_owned(&s);
    return cpu_finish(e, s.shared == NO_LOOP ? 1 : steps_of(&s, s.shared), 1);
}

/* A large scatter computes its indices in vectors. Its updates, if their windows are too short for
 * that, are better computed by a stage of their own. */
static demand cpu_scatter_wants(const ir_node *node, int position) {
    ir_type updates = updates_of(node);
    if (position < node->results.count || ir_elements(updates) < LARGE_SCATTER_ELEMENTS)
        return scatter_wants(node, position);
    if (position > node->results.count)
        return inner_window(node) < SHORT_WINDOW ? WANTED_SHARED : WANTED_ONCE;
    bool is_read_again = (window_dimensions(node) & 1 && updates.dims[0] > 1) ||
                         scatter_owners(node) > OWNERS_IN_A_BLOCK;
    return is_read_again ? WANTED_REPEATED : WANTED_OUTSIDE;
}

const kernel_op cpu_scatter = {
    .op = IR_SCATTER,
    .prepare = cpu_prepare_scatter,
    .wants = cpu_scatter_wants,
    .describe = scatter_describe,
    .analyze = scatter_analyze,
    .updates_in_place = true,
    .is_light = true,
    .emit = emit_cpu_scatter,
};
