/* Makes a vector of scalars. Those that were extracted from vectors are shuffled out of these. */
#include "codegen/kernel/pack.h"

#include "codegen/kernel/place.h"
#include "support/integer.h"

int k_packed_lanes(int count) {
    int lanes = 1;
    while (lanes < count) lanes *= 2;
    return lanes;
}

/* The vector that a scalar is a lane of, or else itself. */
static k_value *source_of(k_value *x) {
    return x->op == K_EXTRACT ? x->operands[0] : x;
}

static bool is_first_from_source(k_value *const *scalars, int at) {
    for (int i = 0; i < at; i++)
        if (source_of(scalars[i]) == source_of(scalars[at])) return false;
    return true;
}

static bool are_all_equal(k_value *const *scalars, int count) {
    for (int i = 1; i < count; i++)
        if (scalars[i] != scalars[0]) return false;
    return true;
}

int k_pack_cost(k_value *const *scalars, int count) {
    int sources = 0;
    bool has_fixed = false, is_in_place = true;
    for (int i = 0; i < count; i++) {
        const k_value *x = scalars[i];
        bool is_fixed = !x->block->depth; /* so that it is packed outside every loop */
        has_fixed |= is_fixed;
        sources += !is_fixed && is_first_from_source(scalars, i);
        is_in_place &= x->op == K_EXTRACT && x->number == i;
    }
    if (!sources || count == 1 || (sources == 1 && is_in_place && !has_fixed)) return 0;
    return (int)max_i64(sources + has_fixed - 1, 1);
}

/* Lane i of the result is lane at[i] of `vector`, or is still to come if that is negative. */
typedef struct {
    int lanes;
    k_value *vector;
    int64_t at[K_MAX_LANES];
} assembly;

static k_value *widened(k_value *x, int lanes) {
    if (x->lanes == lanes) return x;
    int64_t picks[K_MAX_LANES];
    for (int i = 0; i < lanes; i++) picks[i] = i % x->lanes;
    return k_shuffle(x, NULL, lanes, picks);
}

/* Moves every lane to its place, and takes from `source` those for which from[i] is not negative.
 */
static void shuffle_in(assembly *a, k_value *source, const int64_t *from) {
    int width = (int)max_i64(a->vector->lanes, source ? source->lanes : 0);
    bool is_in_place = !source && width == a->lanes;
    int64_t picks[K_MAX_LANES];
    for (int i = 0; i < a->lanes; i++) {
        picks[i] = a->at[i] >= 0 ? a->at[i] : i % width;
        if (source && from[i] >= 0) picks[i] = width + from[i];
        is_in_place &= picks[i] == i;
        a->at[i] = i;
    }
    if (is_in_place) return;
    a->vector = k_shuffle(widened(a->vector, width), source ? widened(source, width) : NULL,
                          a->lanes, picks);
}

static void add_vector(assembly *a, k_value *source, const int64_t *from) {
    if (a->vector) {
        shuffle_in(a, source, from);
        return;
    }
    a->vector = source;
    for (int i = 0; i < a->lanes; i++) a->at[i] = from[i];
}

/* Spare lanes repeat the last scalar, or go on along its vector if that is lined up with them. */
static int64_t lane_in_source(k_value *const *scalars, int count, int lanes, int lane) {
    const k_value *x = scalars[min_i64(lane, count - 1)];
    if (x->op != K_EXTRACT) return lane;
    bool goes_on =
        lane >= count && x->operands[0]->lanes >= lanes && x->number % lanes == count - 1;
    return goes_on ? x->number + lane - (count - 1) : x->number;
}

static void add_source(assembly *a, k_value *const *scalars, int count, int first) {
    k_value *source = source_of(scalars[first]);
    int64_t from[K_MAX_LANES];
    int uses = 0;
    for (int i = 0; i < a->lanes; i++) {
        bool is_own = source_of(scalars[min_i64(i, count - 1)]) == source;
        from[i] = is_own ? lane_in_source(scalars, count, a->lanes, i) : -1;
        uses += is_own;
    }
    if (source->lanes > 1) {
        add_vector(a, source, from);
    } else if (uses > 1 || !a->vector) {
        add_vector(a, k_splat(source, a->lanes), from);
    } else {
        shuffle_in(a, NULL, NULL);
        a->vector = k_place_pure(source->owner, (k_value){.op = K_INSERT,
                                                          .dtype = source->dtype,
                                                          .lanes = a->lanes,
                                                          .operands = {a->vector, source},
                                                          .number = first});
    }
}

static void add_constants(assembly *a, k_value *const *scalars, int count) {
    int64_t bits[K_MAX_LANES] = {0}, from[K_MAX_LANES];
    bool has_any = false;
    for (int i = 0; i < a->lanes; i++) {
        const k_value *x = scalars[min_i64(i, count - 1)];
        from[i] = x->op == K_CONSTANT ? i : -1;
        if (from[i] >= 0) bits[i] = x->number;
        has_any |= from[i] >= 0;
    }
    if (has_any)
        add_vector(a, k_lane_constants(scalars[0]->owner, scalars[0]->dtype, a->lanes, bits), from);
}

/* Outer blocks' sources come first, so that their part is made outside the loops. Of one block's,
 * vectors come before scalars, as two of them take one shuffle. */
k_value *k_pack(k_value *const *scalars, int count) {
    if (count == 1 || (scalars[0]->op != K_EXTRACT && are_all_equal(scalars, count)))
        return scalars[0];
    assembly a = {k_packed_lanes(count)};
    add_constants(&a, scalars, count);
    for (int depth = 0; depth <= scalars[0]->owner->current->depth; depth++)
        for (int pass = 0; pass < 2; pass++)
            for (int i = count - 1; i >= 0; i--) {
                const k_value *source = source_of(scalars[i]);
                bool is_due = source->block->depth == depth && (source->lanes == 1) == pass;
                if (is_due && source->op != K_CONSTANT && is_first_from_source(scalars, i))
                    add_source(&a, scalars, count, i);
            }
    shuffle_in(&a, NULL, NULL);
    return a.vector;
}
