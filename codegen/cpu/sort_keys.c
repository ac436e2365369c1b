/* Sorts rows of keys with a bitonic network, in scratch memory padded to a power of two.
 *
 * The scratch is a matrix with a vector in each line, and the sorted order runs down its columns.
 * Most comparisons are therefore between whole vectors and need no shuffle. A long row takes all
 * the columns, which only the last few merges cross; short rows take a column each. The code is
 * one loop that does three steps of the network on eight vectors, and a table tells it where. */
#include "codegen/cpu/cpu.h"

#include "codegen/cpu/bitonic.h"
#include "codegen/math/numbers.h"
#include "codegen/shared_ops.h"
#include "support/integer.h"

enum { RADIX = 8, MOST_KEPT_IN_REGISTERS = 16 };

typedef struct {
    evaluator *e;
    kernel *k;
    const ir_value *input, *output;
    int64_t rows, length, keep;
    wf_dtype dtype; /* in which keys are held */
    int lanes, lane_bits;
    int64_t size;  /* of the matrix, in keys */
    k_value *work; /* the matrix, and room for a second one */
} sorter;

static k_value *load(const sorter *s, k_value *offset) {
    return k_load(s->dtype, k_run(s->work, offset, s->lanes));
}

static void store(const sorter *s, k_value *offset, k_value *keys) {
    k_store(k_run(s->work, offset, s->lanes), keys);
}

static k_value *padding(const sorter *s) {
    return last_key(s->k, s->dtype);
}

/* The network. */

/* For the hottest loops. A core may have one port for extremes and two for an exclusive or of
 * three, which however takes longer to compile. */
static void order_quickly(k_value **low, k_value **high) {
    k_value *both = k_xor(*low, *high);
    order_keys(low, high);
    if (has(both, HAS_TERNARY_LOGIC)) *high = k_xor(both, *low);
}

static void sort_runs_of_eight(const sorter *s) {
    static const int pairs[][2] = {{0, 2}, {1, 3}, {4, 6}, {5, 7}, {0, 4}, {1, 5}, {2, 6},
                                   {3, 7}, {0, 1}, {2, 3}, {4, 5}, {6, 7}, {2, 4}, {3, 5},
                                   {1, 4}, {3, 6}, {1, 2}, {3, 4}, {5, 6}};
    k_value *first = k_for(k_index(s->k, 0), k_index(s->k, s->size), RADIX * (int64_t)s->lanes);
    k_value *keys[RADIX];
    for (int i = 0; i < RADIX; i++) keys[i] = load(s, plus(first, i * s->lanes));
    for (int i = 0; i < COUNT_OF(pairs); i++) order_keys(&keys[pairs[i][0]], &keys[pairs[i][1]]);
    for (int i = 0; i < RADIX; i++) store(s, plus(first, i * s->lanes), keys[i]);
    k_end(s->k);
}

/* Half of a pass's vectors. */
static void spread(const sorter *s, k_address *places, k_value *first, k_value *step) {
    for (int i = 0; i < RADIX / 2; i++, first = k_advance(s->dtype, first, step))
        places[i] = k_run(first, k_index(s->k, 0), s->lanes);
}

/* Three steps of a merge, on vectors |step| keys apart. A negative step starts a merge of two
 * ascending runs: each key then meets its mirror image in the other run. */
static void merge_pass(const sorter *s, k_value *first, k_value *end, k_value *step) {
    k_value *stride = magnitude(step), *half = shifted_left(stride, 2);
    k_value *is_mirrored = is_below(step, 0);
    k_value *counter = k_for_about(shifted_right(first, 3), shifted_right(end, 3), s->lanes,
                                   s->size / RADIX / s->lanes); /* with the other blocks' */
    k_value *within = k_and(counter, plus(stride, -1));
    k_value *lower = k_add(times(k_xor(counter, within), RADIX), within);
    k_value *partner = k_xor(lower, k_select(is_mirrored, plus(times(half, 2), -s->lanes), half));
    k_value *upper = k_xor(partner, k_select(is_mirrored, k_sub(half, stride), k_index(s->k, 0)));
    k_address from[RADIX], to[RADIX / 2];
    spread(s, from, k_advance(s->dtype, s->work, lower), stride);
    spread(s, from + RADIX / 2, k_advance(s->dtype, s->work, partner), step);
    spread(s, to, k_advance(s->dtype, s->work, upper), stride);
    k_value *keys[RADIX];
    for (int i = 0; i < RADIX; i++) keys[i] = k_load(s->dtype, from[i]);
    for (int distance = RADIX / 2; distance; distance /= 2)
        for (int i = 0; i < RADIX; i++)
            if (!(i & distance)) order_quickly(&keys[i], &keys[i + distance]);
    for (int i = 0; i < RADIX; i++) k_store(i < RADIX / 2 ? from[i] : to[i - RADIX / 2], keys[i]);
    k_end(s->k);
}

/* The steps that cross columns, in a merge of runs that are each `columns` wide. */
static void merge_columns(const sorter *s, int columns) {
    k_value *top = k_for(k_index(s->k, 0), k_index(s->k, s->size / 2), s->lanes);
    k_value *bottom = k_sub(k_index(s->k, s->size - s->lanes), top);
    vector_pair pair = pair_of(load(s, top), load(s, bottom));
    order_lanes(&pair, columns, s->lanes + 2 * columns - 1);
    for (int bit = columns / 2; bit; bit /= 2) order_lanes(&pair, bit, bit);
    rearrange_pair(&pair, pair.places);
    store(s, top, pair.halves[0]);
    store(s, bottom, pair.halves[1]);
    k_end(s->k);
}

/* A sweep is passes that are done together on one block of the matrix after another, so that the
 * block stays in the cache. If `columns` is not 0, that merge_columns comes first. */
enum { SWEEP_COLUMNS, SWEEP_BLOCK, SWEEP_FIRST_PASS, SWEEP_END_PASS, SWEEP_FIELDS };

typedef struct {
    LIST(int64_t) sweeps, steps;
} sweep_plan;

static int64_t cached_keys(const sorter *s) {
    int64_t keys = RADIX * (int64_t)s->lanes;
    while (keys < s->size &&
           2 * keys * dtype_size(s->dtype) <= s->k->target->costs.nest.sorted_block_bytes)
        keys *= 2;
    return keys;
}

/* Plans the rest of a merge, from runs of `span` keys down. Where its steps do not come in threes,
 * the last pass repeats some, which changes nothing. */
static void plan_merge(const sorter *s, sweep_plan *plan, int64_t span, int columns) {
    arena *memory = s->k->memory;
    for (bool is_first = true; span > s->lanes; span /= RADIX, is_first = false) {
        int64_t block = max_i64(span, cached_keys(s)), stride = max_i64(span / RADIX, s->lanes);
        int64_t *sweep =
            plan->sweeps.count ? &plan->sweeps.at[plan->sweeps.count - SWEEP_FIELDS] : NULL;
        if (!sweep || sweep[SWEEP_BLOCK] != block || (is_first && columns)) {
            int64_t fields[] = {is_first ? columns : 0, block, plan->steps.count,
                                plan->steps.count};
            for (int i = 0; i < SWEEP_FIELDS; i++) PUSH(memory, plan->sweeps, fields[i]);
        }
        PUSH(memory, plan->steps, is_first && !columns ? -stride : stride);
        plan->sweeps.at[plan->sweeps.count - SWEEP_FIELDS + SWEEP_END_PASS]++;
    }
}

/* Sorts each run of that many columns. */
static void sort_matrix(const sorter *s, int width) {
    sweep_plan plan = {0};
    for (int64_t span = 2 * (int64_t)RADIX * s->lanes; span <= s->size; span *= 2)
        plan_merge(s, &plan, span, 0);
    for (int columns = 1; columns < width; columns *= 2) plan_merge(s, &plan, s->size, columns);
    sort_runs_of_eight(s);
    if (!plan.steps.count) return;

    k_value *sweeps = k_table(s->k, WF_I64, plan.sweeps.count, plan.sweeps.at);
    k_value *steps = k_table(s->k, WF_I64, plan.steps.count, plan.steps.at);
    const k_block *outside = s->k->current;
    k_value *position = k_for(k_index(s->k, 0), k_index(s->k, plan.sweeps.count), SWEEP_FIELDS);
    k_value *sweep[SWEEP_FIELDS];
    for (int i = 0; i < SWEEP_FIELDS; i++)
        sweep[i] = k_load(WF_I64, k_run(sweeps, plus(position, i), 1));
    for (int columns = 1; columns < width; columns *= 2) {
        k_if(equals(sweep[SWEEP_COLUMNS], columns), false);
        merge_columns(s, columns);
        k_end(s->k);
    }
    bool has_blocks = cached_keys(s) < s->size;
    if (has_blocks) k_note(s->k, "passes done in blocks");
    k_value *first = k_index(s->k, 0),
            *block = has_blocks ? sweep[SWEEP_BLOCK] : k_index(s->k, s->size);
    if (has_blocks) first = k_mul(k_for(first, k_div(k_index(s->k, s->size), block), 1), block);
    k_value *pass = k_for_about(sweep[SWEEP_FIRST_PASS], sweep[SWEEP_END_PASS], 1,
                                plan.steps.count * SWEEP_FIELDS / plan.sweeps.count);
    merge_pass(s, first, k_add(first, block), k_load(WF_I64, k_run(steps, pass, 1)));
    k_end_to(s->k, outside);
}

/* Getting keys in and out. */

/* Where the columns lie one after another, as the keys do outside. */
static k_value *flat_start(const sorter *s) {
    return k_index(s->k, s->lane_bits % 2 * s->size);
}

/* Between the matrix and its flat form. Each round is a perfect shuffle, or its inverse, which
 * rotates the bits of every key's position by one. */
static void transpose(const sorter *s, bool to_flat) {
    int64_t picks[2 * K_MAX_LANES];
    for (int i = 0; i < 2 * s->lanes; i++) {
        int flat = i / 2 + i % 2 * s->lanes;
        picks[to_flat ? flat : i] = to_flat ? i : flat;
    }
    k_value *round = k_for(k_index(s->k, 0), k_index(s->k, s->lane_bits), 1);
    k_value *from =
        k_mul(masked(plus(round, to_flat ? 0 : s->lane_bits), 1), k_index(s->k, s->size));
    k_value *to = k_sub(k_index(s->k, s->size), from);
    k_value *i = k_for(k_index(s->k, 0), k_index(s->k, s->size / 2), s->lanes);
    k_value *apart[] = {i, k_add(i, k_index(s->k, s->size / 2))};
    k_value *adjacent[] = {times(i, 2), plus(times(i, 2), s->lanes)};
    vector_pair pair;
    for (int h = 0; h < 2; h++)
        pair.halves[h] = load(s, k_add(from, (to_flat ? adjacent : apart)[h]));
    rearrange_pair(&pair, picks);
    for (int h = 0; h < 2; h++)
        store(s, k_add(to, (to_flat ? apart : adjacent)[h]), pair.halves[h]);
    k_end(s->k);
    k_end(s->k);
}

/* The index of a run of lanes in a row of the input or the output. Sets the lane mask. */
static void place_lanes(const sorter *s, ir_type type, k_value *row, k_value *column, int lanes,
                        affine *index) {
    index_space *space = &s->e->space;
    int last = type.rank - 1;
    affine_unflatten(space, affine_of(space, row, (interval){0, s->rows - 1}),
                     (ir_ints){last, type.dims}, index);
    affine start =
        affine_of(space, column, (interval){0, round_up(type.dims[last], lanes) - lanes});
    index[last] = affine_add_scaled(space, start, affine_lane(space, lanes), 1);
    evaluator_limit_lanes(s->e, index[last], type.dims[last]);
}

static k_value *read_keys(const sorter *s, k_value *row, k_value *column, int lanes) {
    affine index[WF_MAX_RANK];
    place_lanes(s, s->input->type, row, column, lanes, index);
    k_value *keys = flip_sign(evaluate(s->e, s->input, index, NULL), s->dtype);
    return k_splat(k_select(s->e->lane_mask, keys, padding(s)), lanes);
}

static void pad(const sorter *s, k_value *first, k_value *end, int lanes) {
    k_store(k_run(s->work, k_for(first, end, lanes), lanes), padding(s));
    k_end(s->k);
}

/* Fills `capacity` keys of the scratch from `start` on. */
static void read_row(const sorter *s, k_value *row, k_value *start, int64_t capacity) {
    int lanes = (int)min_i64(s->lanes, capacity);
    int64_t filled = round_up(s->length, lanes);
    k_value *column = k_for(k_index(s->k, 0), k_index(s->k, filled), lanes);
    k_store(k_run(s->work, k_add(start, column), lanes), read_keys(s, row, column, lanes));
    k_end(s->k);
    if (filled < capacity)
        pad(s, k_add(start, k_index(s->k, filled)), k_add(start, k_index(s->k, capacity)), lanes);
}

static void write_row(const sorter *s, k_value *row, k_value *start, int64_t capacity) {
    int lanes = (int)min_i64(s->lanes, capacity);
    k_value *column = k_for(k_index(s->k, 0), k_index(s->k, s->keep), lanes);
    k_value *keys = k_load(s->dtype, k_run(s->work, k_add(start, column), lanes));
    affine index[WF_MAX_RANK];
    place_lanes(s, s->output->type, row, column, lanes, index);
    store_element(s->e, s->output, affine_flatten(&s->e->space, ir_shape(s->output->type), index),
                  flip_sign(keys, s->output->type.dtype));
    k_end(s->k);
}

/* The strategies. */

static k_value *for_rows(const sorter *s, int step) {
    k_value *row =
        k_for_about(k_parameter(s->k, 0), k_parameter(s->k, 1), step, ceil_divide(s->rows, step));
    return row;
}

static void sort_long_rows(const sorter *s) {
    k_note(s->k, "rows sorted one by one");
    k_value *row = for_rows(s, 1);
    read_row(s, row, k_index(s->k, 0), s->size);
    sort_matrix(s, s->lanes);
    transpose(s, true);
    write_row(s, row, flat_start(s), s->size);
    k_end(s->k);
}

static void sort_short_rows(const sorter *s) {
    k_note(s->k, "rows sorted side by side");
    int64_t capacity = s->size / s->lanes;
    k_value *first = for_rows(s, s->lanes);
    k_value *count = at_most(k_sub(k_parameter(s->k, 1), first), s->lanes);
    k_value *i = k_for(k_index(s->k, 0), count, 1);
    read_row(s, k_add(first, i), k_add(flat_start(s), k_mul(i, k_index(s->k, capacity))), capacity);
    k_end(s->k);
    transpose(s, false);
    sort_matrix(s, 1);
    transpose(s, true);
    i = k_for(k_index(s->k, 0), count, 1);
    write_row(s, k_add(first, i), k_add(flat_start(s), k_mul(i, k_index(s->k, capacity))),
              capacity);
    k_end(s->k);
    k_end(s->k);
}

static void flatten_first_column(const sorter *s) {
    k_value *i = k_for(k_index(s->k, 0), k_index(s->k, s->keep), 1);
    k_store(k_run(s->work, i, 1), k_load(s->dtype, k_run(s->work, times(i, s->lanes), 1)));
    k_end(s->k);
}

static void insert(const sorter *s, k_value *const *best, k_value *keys) {
    for (int i = 0; i < s->keep; i++) {
        k_value *kept = k_get(best[i]);
        order_quickly(&kept, &keys);
        k_set(best[i], kept);
    }
}

/* For very few keys. Each lane keeps its own best in registers; then ever fewer lanes take in
 * those of the lanes above them. */
static void select_in_registers(const sorter *s) {
    k_note(s->k, "selected in registers");
    k_value *row = for_rows(s, 1), *best[MOST_KEPT_IN_REGISTERS];
    for (int i = 0; i < s->keep; i++) best[i] = k_variable(padding(s), s->lanes);
    k_value *column = k_for(k_index(s->k, 0), k_index(s->k, s->length), s->lanes);
    insert(s, best, read_keys(s, row, column, s->lanes));
    k_end(s->k);
    k_value *distance = k_variable(k_index(s->k, s->lanes / 2), 1);
    k_loop(s->k);
    for (int i = 0; i < s->keep; i++)
        store(s, k_index(s->k, i * (int64_t)s->lanes), k_get(best[i]));
    k_value *above = k_get(distance);
    k_leave_unless(is_above(above, 0));
    insert(s, best, load(s, k_for(above, k_index(s->k, s->keep * s->lanes), s->lanes)));
    k_end(s->k);
    k_set(distance, shifted_right(above, 1));
    k_end(s->k);
    flatten_first_column(s);
    write_row(s, row, k_index(s->k, 0), s->size);
    k_end(s->k);
}

/* Appends the vectors that have a key below `limit`, until the matrix is full or the row ends. */
static void collect(const sorter *s, k_value *row, k_value *progress, k_value *limit) {
    k_value *filled = k_variable(k_index(s->k, s->keep), 1);
    k_loop_about(s->k, s->length / s->lanes);
    k_value *column = k_get(progress), *end = k_get(filled);
    k_leave_unless(k_and(k_compare(IR_LT, column, k_index(s->k, s->length)),
                         k_compare(IR_LE, end, k_index(s->k, s->size - s->lanes))));
    k_value *keys = read_keys(s, row, column, s->lanes);
    store(s, end, keys);
    k_value *is_wanted = k_convert(k_any(k_compare(IR_LT, keys, limit)), WF_I64);
    k_set(filled, k_add(end, times(is_wanted, s->lanes)));
    k_set(progress, plus(column, s->lanes));
    k_end(s->k);
    pad(s, k_get(filled), k_index(s->k, s->size), s->lanes);
}

/* For few keys out of many. The best so far stand at the start of a small matrix, and each sort of
 * it lowers the limit that later keys must pass. */
static void select_by_limit(const sorter *s) {
    k_note(s->k, "selected by a limit");
    k_value *zero = k_index(s->k, 0), *keep = k_index(s->k, s->keep);
    k_value *row = for_rows(s, 1);
    k_value *progress = k_variable(zero, 1);
    pad(s, zero, keep, s->lanes);
    k_loop(s->k);
    k_leave_unless(k_compare(IR_LT, k_get(progress), k_index(s->k, s->length)));
    collect(s, row, progress, k_load(s->dtype, k_run(s->work, plus(keep, -1), 1)));
    sort_matrix(s, s->lanes);
    flatten_first_column(s);
    k_end(s->k);
    write_row(s, row, zero, s->size);
    k_end(s->k);
}

static int64_t network_size_for(int64_t least) {
    return power_of_two_from(max_i64(least, RADIX));
}

static int64_t selecting_size(int lanes, int64_t keep) {
    return network_size_for(2 * keep) * lanes;
}

bool selects_keys(const codegen_target *target, ir_type keys, int64_t keep) {
    int lanes = target->vector_bytes / dtype_size(keys.dtype);
    return keep <= MOST_KEPT_IN_REGISTERS ||
           4 * selecting_size(lanes, keep) <= network_size_for(keys.dims[keys.rank - 1]);
}

static stage_kernel emit_sort_keys(arena *memory, const fusion *fused, const stage *sort) {
    evaluator *e = evaluator_create(memory, fused, sort);
    sorter s = {e, e->k, sort->node->operands.at[0], .output = sort->node->results.at[0]};
    ir_type type = s.input->type;
    int key_bytes = dtype_size(type.dtype);
    s.length = type.dims[type.rank - 1];
    s.rows = ir_elements(type) / s.length;
    s.keep = ir_attr(sort->node, SORT_KEYS_KEEP);
    s.dtype = dtype_of(KIND_SIGNED, key_bytes);
    s.lanes = fused->target->vector_bytes / key_bytes;
    s.lane_bits = __builtin_ctz((unsigned)s.lanes);
    s.size = network_size_for(s.length);
    void (*strategy)(const sorter *) = sort_long_rows;
    if (s.size < RADIX * (int64_t)s.lanes) {
        strategy = sort_short_rows;
        s.size *= s.lanes;
    } else if (selects_keys(fused->target, type, s.keep)) {
        strategy = s.keep <= MOST_KEPT_IN_REGISTERS ? select_in_registers : select_by_limit;
        s.size = selecting_size(s.lanes, s.keep);
    }
    s.work = k_scratch(e->k, 2 * s.size * key_bytes);
    strategy(&s);
    return cpu_finish(e, s.rows, strategy == sort_short_rows ? s.lanes : 1);
}

const kernel_op cpu_sort_keys = {
    .op = IR_SORT_KEYS,
    .prepare = cpu_prepare_sort_keys,
    .wants = sort_keys_wants,
    .emit = emit_sort_keys,
};
