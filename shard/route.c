/* The cheapest way to turn one split of an array into another.
 *
 * A walk moves one digit at a time, and takes first the moves that shrink the block, then those
 * that keep its size, and last those that grow it. A permute can rename the digits at either end.
 */
#include "shard/route.h"

#include "support/integer.h"

#include <math.h>

typedef struct {
    route *out;
    const device_grid *grid;
    ir_type type;
    digit_list have[WF_MAX_RANK], want[WF_MAX_RANK];
    int kept[WF_MAX_RANK]; /* how many of a dimension's digits are in their final place */
    int64_t local[WF_MAX_RANK], final_extent[WF_MAX_RANK];
    digit_set used, wanted, partial;
} walker;

double route_bytes(ir_op op, double operand_bytes, int64_t group) {
    double others = (double)(group - 1);
    switch (op) {
    case IR_ALL_GATHER: return operand_bytes * others;
    case IR_ALL_REDUCE: return 2 * operand_bytes * others / (double)group;
    case IR_REDUCE_SCATTER:
    case IR_ALL_TO_ALL: return operand_bytes * others / (double)group;
    case IR_PERMUTE: return operand_bytes;
    default: return 0;
    }
}

static void join(digit_list *digits, digit_list more) {
    EACH (i, more) digits->at[digits->count++] = more.at[i];
}

/* Slices, scatters and gathers of one dimension in a row are one move. */
static void record(route *out, route_move move) {
    route_move *last = out->count ? &out->at[out->count - 1] : NULL;
    if (!last || last->op != move.op || move.op == IR_ALL_TO_ALL ||
        last->from_dim != move.from_dim || last->to_dim != move.to_dim) {
        out->at[out->count++] = move;
    } else if (move.op == IR_ALL_GATHER) {
        join(&move.digits, last->digits);
        *last = move;
    } else {
        join(&last->digits, move.digits);
    }
}

static void take(walker *walk, ir_op op, digit_list digits, int from_dim, int to_dim) {
    route_move move = {op, walk->grid, digits, from_dim, to_dim, 0, false};
    int64_t group = digits_size(walk->grid, digits);
    if (to_dim != NO_DIM && !walk->have[to_dim].count)
        walk->local[to_dim] = move.extent = walk->final_extent[to_dim];
    ir_type block = {walk->type.dtype, walk->type.rank, walk->local};
    if (op != IR_SLICE) walk->out->bytes += route_bytes(op, (double)ir_bytes(block), group);
    walk->partial &= ~digits_as_set(digits);
    if (from_dim != NO_DIM) {
        walk->have[from_dim].count -= digits.count;
        walk->used &= ~digits_as_set(digits);
        move.ends_whole = !walk->have[from_dim].count;
        walk->local[from_dim] =
            move.ends_whole ? walk->type.dims[from_dim] : walk->local[from_dim] * group;
    }
    if (to_dim != NO_DIM) {
        join(&walk->have[to_dim], digits);
        walk->used |= digits_as_set(digits);
        walk->kept[to_dim] += digits.count;
        walk->local[to_dim] /= group;
    }
    record(walk->out, move);
}

static bool has_excess(const walker *walk, int dim) {
    return walk->have[dim].count > walk->kept[dim];
}

static bool is_waiting(const walker *walk, int dim) {
    return !has_excess(walk, dim) && walk->kept[dim] < walk->want[dim].count;
}

/* Cuts a dimension by the digits that it wants next, as far as they are among `available`. */
static bool try_cut(walker *walk, ir_op op, digit_set available) {
    for (int d = 0; d < walk->type.rank; d++) {
        if (!is_waiting(walk, d)) continue;
        /* Scattering what is mostly padding costs more than an all-reduce. */
        if (op == IR_REDUCE_SCATTER && !walk->have[d].count &&
            walk->final_extent[d] > 2 * walk->type.dims[d])
            continue;
        digit_list run = {0};
        for (int i = walk->kept[d]; i < walk->want[d].count; i++) {
            if (!(available >> walk->want[d].at[i] & 1)) break;
            run.at[run.count++] = walk->want[d].at[i];
        }
        if (!run.count) continue;
        take(walk, op, run, NO_DIM, d);
        return true;
    }
    return false;
}

/* The minor digits of `from` that `to` wants next, in the same order; or none. */
static digit_list movable_digits(const walker *walk, int from, int to) {
    digit_list have = walk->have[from], want = walk->want[to], run = {0};
    int start = walk->kept[from], next = walk->kept[to];
    while (start < have.count && have.at[start] != want.at[next]) start++;
    for (int i = start; i < have.count; i++, next++) {
        if (next == want.count || have.at[i] != want.at[next]) return (digit_list){0};
        run.at[run.count++] = have.at[i];
    }
    return run;
}

static bool try_all_to_all(walker *walk) {
    for (int to = 0; to < walk->type.rank; to++)
        for (int from = 0; from < walk->type.rank && is_waiting(walk, to); from++) {
            digit_list run = movable_digits(walk, from, to);
            if (!run.count) continue;
            take(walk, IR_ALL_TO_ALL, run, from, to);
            return true;
        }
    return false;
}

static bool try_all_reduce(walker *walk) {
    if (!walk->partial) return false;
    take(walk, IR_ALL_REDUCE, digits_in(walk->partial), NO_DIM, NO_DIM);
    return true;
}

/* Prefers a digit that must go anyway, and then a dimension that others are waiting to cut. */
static bool try_gather(walker *walk) {
    int best = NO_DIM, best_score = -1;
    for (int d = 0; d < walk->type.rank; d++) {
        if (!has_excess(walk, d)) continue;
        bool unwanted = !(walk->wanted >> walk->have[d].at[walk->have[d].count - 1] & 1);
        int score = 2 * unwanted + (walk->kept[d] < walk->want[d].count);
        if (score <= best_score) continue;
        best = d;
        best_score = score;
    }
    if (best == NO_DIM) return false;
    digit_list minor = {1, {walk->have[best].at[walk->have[best].count - 1]}};
    take(walk, IR_ALL_GATHER, minor, best, NO_DIM);
    return true;
}

/* Both splits are on `grid`, or have no digits. */
static void walk_between(route *out, const device_grid *grid, ir_type type, const split *from,
                         const split *to) {
    walker walk = {out,
                   grid,
                   type,
                   .used = split_used(from),
                   .wanted = split_used(to),
                   .partial = from->partial};
    split_local_type(from, type, walk.local);
    for (int d = 0; d < type.rank; d++) {
        digit_list have = walk.have[d] = split_digits(from, d);
        digit_list want = walk.want[d] = split_digits(to, d);
        walk.final_extent[d] = round_up(type.dims[d], digits_size(grid, want));
        /* Blocks nest only if they are cut from the same padded length. */
        if (walk.final_extent[d] != walk.local[d] * digits_size(grid, have)) continue;
        int *kept = &walk.kept[d];
        while (*kept < have.count && *kept < want.count && have.at[*kept] == want.at[*kept])
            ++*kept;
    }
    while (try_cut(&walk, IR_SLICE, ~(walk.used | walk.partial)) ||
           try_cut(&walk, IR_REDUCE_SCATTER, walk.partial) || try_all_to_all(&walk) ||
           try_all_reduce(&walk) || try_gather(&walk)) {
    }
}

/* Gives a dimension the first digits of `pool` that are free and divide what it lacks. */
static void fill_from(split *cuts, int dim, int64_t *lacking, digit_list pool, bool prefix_only) {
    for (int i = 0; i < pool.count && *lacking > 1; i++) {
        int64_t size = cuts->grid->sizes[pool.at[i]];
        if (*lacking % size == 0 && !(split_used(cuts) >> pool.at[i] & 1)) {
            split_append(cuts, dim, pool.at[i]);
            *lacking /= size;
        } else if (prefix_only) {
            return;
        }
    }
}

/* A split with the block shape of `model`, as like `near` as can be and on its grid. */
static split renamed(const split *model, const split *near, int rank) {
    split cuts = {.grid = near->grid};
    int64_t lacking[WF_MAX_RANK];
    for (int d = 0; d < rank; d++) {
        lacking[d] = split_shards(model, d);
        fill_from(&cuts, d, &lacking[d], split_digits(near, d), true);
    }
    digit_list pool = {0};
    EACH (i, *near) pool.at[pool.count++] = near->at[i].digit;
    join(&pool, digits_in(near->partial));
    digit_set others =
        model->grid == near->grid ? split_used(model) : (1u << near->grid->count) - 1;
    join(&pool, digits_in(others & ~digits_as_set(pool)));
    for (int d = 0; d < rank; d++) fill_from(&cuts, d, &lacking[d], pool, false);
    return cuts;
}

static void permute(route *out, ir_type type, const split *from, const split *to) {
    if (split_equal(from, to)) return;
    out->bytes += split_local_bytes(to, type);
    out->before_permute = *from;
    out->after_permute = *to;
    out->at[out->count++] = (route_move){.op = IR_PERMUTE, .from_dim = NO_DIM, .to_dim = NO_DIM};
}

static void start(route *out) {
    out->bytes = 0;
    out->count = 0;
}

/* `to` is not partial. */
static void find_cheapest(route *best, ir_type type, const split *from, const split *to) {
    start(best);
    if (split_equal(from, to) || !ir_elements(type)) return;
    bool from_whole = !from->count && !from->partial;
    if (from_whole || !to->count || from->grid == to->grid) {
        walk_between(best, from_whole ? to->grid : from->grid, type, from, to);
        double least = fmin(split_local_bytes(from, type), split_local_bytes(to, type));
        if (!to->count || best->bytes <= least) return;
    } else {
        best->bytes = INFINITY;
    }
    route other;
    start(&other);
    split middle = renamed(to, from, type.rank);
    walk_between(&other, from->grid, type, from, &middle);
    permute(&other, type, &middle, to);
    if (other.bytes < best->bytes) *best = other;
    if (from->partial) return;

    start(&other);
    middle = renamed(from, to, type.rank);
    permute(&other, type, from, &middle);
    walk_between(&other, to->grid, type, &middle, to);
    if (other.bytes < best->bytes) *best = other;
}

void route_find(route *best, ir_type type, const split *from, const split *to) {
    split source = *from, target = *to;
    if (from->grid == to->grid) source.partial &= ~to->partial;
    target.partial = 0;
    find_cheapest(best, type, &source, &target);
}
