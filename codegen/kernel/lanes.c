/* The kernel IR's ops that move elements between lanes. */
#include "codegen/kernel/place.h"

#include "support/integer.h"

k_value *k_splat(k_value *x, int lanes) {
    if (x->lanes == lanes) return x;
    ENSURE(x->lanes == 1 && lanes <= K_MAX_LANES);
    return k_place_pure(
        x->owner, (k_value){.op = K_SPLAT, .dtype = x->dtype, .lanes = lanes, .operands = {x}});
}

k_value *k_extract(k_value *x, int lane) {
    if (x->lanes == 1) return x;
    ENSURE(lane < x->lanes);
    return k_place_pure(
        x->owner,
        (k_value){.op = K_EXTRACT, .dtype = x->dtype, .lanes = 1, .operands = {x}, .number = lane});
}

/* The bytes that a mask was loaded as, or NULL. They are quicker to shuffle than the mask. */
static k_value *bytes_of(k_value *mask) {
    if (mask->dtype != WF_BOOL || !target_has(mask->owner->target, HAS_SIMD)) return NULL;
    if (mask->op == K_LOAD) return k_convert(mask, WF_U8);
    if (mask->op != K_COMPARE || mask->number != IR_NE) return NULL;
    k_value *bytes = mask->operands[0], *other = mask->operands[1];
    bool is_zero = other->op == K_SPLAT && k_is_int(other->operands[0], 0);
    return bytes->dtype == WF_U8 && is_zero ? bytes : NULL;
}

k_value *k_shuffle(k_value *x, k_value *y, int lanes, const int64_t *picks) {
    if (!y) y = x;
    ENSURE(x->dtype == y->dtype && x->lanes == y->lanes && lanes <= K_MAX_LANES);
    if (lanes == 1) return k_extract(picks[0] < x->lanes ? x : y, (int)(picks[0] % x->lanes));
    if (x->lanes == 1) return k_select(k_lane_constants(x->owner, WF_BOOL, lanes, picks), y, x);
    if (bytes_of(x) && bytes_of(y))
        return k_compare(IR_NE, k_shuffle(bytes_of(x), bytes_of(y), lanes, picks),
                         k_int(x->owner, WF_U8, 0));
    return k_place_pure(
        x->owner,
        (k_value){
            .op = K_SHUFFLE, .dtype = x->dtype, .lanes = lanes, .operands = {x, y}, .list = picks});
}

k_value *k_lane_range(k_value *x, int first, int lanes) {
    if (x->lanes == 1 || x->lanes == lanes) return x;
    int64_t picks[K_MAX_LANES];
    for (int i = 0; i < lanes; i++) picks[i] = first + i;
    return k_shuffle(x, NULL, lanes, picks);
}

k_value *k_lane_steps(kernel *k, wf_dtype dtype, int lanes, int64_t step) {
    int64_t steps[K_MAX_LANES] = {0};
    for (int i = 0; i < lanes; i++) steps[i] = i * step;
    return k_lane_constants(k, dtype, lanes, steps);
}

/* A test at a border compares constants with a bound, so their extreme decides for all lanes. Gives
 * whether any lane has that `outcome`, or NULL for another kind of test. */
static k_value *any_at_border(k_value *test, bool outcome) {
    if (test->op == K_AND && !outcome) {
        k_value *first = any_at_border(test->operands[0], false);
        k_value *second = any_at_border(test->operands[1], false);
        return first && second ? k_or(first, second) : NULL;
    }
    if (test->op == K_SPLAT) return outcome ? test->operands[0] : k_not(test->operands[0]);
    if (test->op != K_COMPARE || test->number != IR_GE) return NULL;
    const k_value *constants = test->operands[0], *bound = test->operands[1];
    if (constants->op != K_LANE_CONSTANTS || bound->op != K_SPLAT ||
        !dtype_is(constants->dtype, KIND_SIGNED))
        return NULL;
    int64_t extreme = constants->list[0];
    for (int i = 1; i < constants->lanes; i++)
        extreme = (outcome ? max_i64 : min_i64)(extreme, constants->list[i]);
    return k_compare(outcome ? IR_GE : IR_LT, k_int(test->owner, constants->dtype, extreme),
                     bound->operands[0]);
}

k_value *k_any(k_value *condition) {
    if (condition->lanes == 1) return condition;
    bool is_negated = condition->op == K_XOR && condition->operands[1]->op == K_SPLAT &&
                      k_is_int(condition->operands[1]->operands[0], 1);
    k_value *known = any_at_border(is_negated ? condition->operands[0] : condition, !is_negated);
    if (known) return known;
    return k_place_pure(
        condition->owner,
        (k_value){.op = K_ANY, .dtype = WF_BOOL, .lanes = 1, .operands = {condition}});
}

k_value *k_lane_bits(k_value *condition) {
    ENSURE(condition->lanes > 1);
    return k_place_pure(
        condition->owner,
        (k_value){.op = K_LANE_BITS, .dtype = WF_I64, .lanes = 1, .operands = {condition}});
}

/* Exchanges blocks of `width` lanes between rows that are `distance` apart, within each run of
 * `period` lanes. Row i is left with the first halves of those runs, and its partner with the rest.
 */
static void interleave_rows(k_value **rows, int count, int distance, int width, int period) {
    for (int i = 0; i < count; i++) {
        if (i & distance) continue;
        k_value *x = rows[i], *y = rows[i + distance];
        for (int half = 0; half < 2; half++) {
            int64_t picks[K_MAX_LANES];
            for (int lane = 0; lane < count; lane++) {
                int block = lane % period / width;
                picks[lane] = block % 2 * count + lane / period * period + half * period / 2 +
                              block / 2 * width + lane % width;
            }
            rows[i + half * distance] = k_shuffle(x, y, count, picks);
        }
    }
}

/* Without full shuffles, a shuffle is one instruction if it stays within 16 bytes or moves them
 * whole. */
static void transpose_by_halves(k_value **rows, int count) {
    int within = (int)min_i64(count, 16 / dtype_size(rows[0]->dtype));
    for (int distance = within / 2; distance; distance /= 2)
        interleave_rows(rows, count, distance, 1, within);
    for (int distance = within; distance < count; distance *= 2)
        interleave_rows(rows, count, distance, distance, 2 * distance);
}

/* Otherwise each row of the upper half is interleaved with its match in the lower, once for each
 * bit of the side. That is a loop, as LLVM is slow to compile shuffles of shuffles. */
void k_transpose(k_value **rows, int count) {
    kernel *k = rows[0]->owner;
    int lanes = (int)max_i64(rows[0]->lanes, count);
    bool is_narrow =
        dtype_size(rows[0]->dtype) < 4 && count * dtype_size(rows[0]->dtype) <= LOCAL_SHUFFLE_BYTES;
    if (!target_has(k->target, HAS_FULL_SHUFFLES) && !is_narrow) {
        ENSURE(lanes == count);
        transpose_by_halves(rows, count);
        return;
    }
    k_value *variables[K_MAX_LANES];
    for (int i = 0; i < count; i++) variables[i] = k_variable(rows[i], lanes);
    k_for(k_int(k, WF_I64, 0), k_int(k, WF_I64, __builtin_ctz((unsigned)count)), 1);
    for (int i = 0; i < count; i++) rows[i] = k_get(variables[i]);
    for (int i = 0; i < count; i++) {
        int64_t picks[K_MAX_LANES];
        for (int lane = 0; lane < lanes; lane++) {
            int within = lane % count;
            picks[lane] = lane - within + (i % 2 * count + within) / 2 + lane % 2 * lanes;
        }
        k_set(variables[i], k_shuffle(rows[i / 2], rows[(i + count) / 2], lanes, picks));
    }
    k_end(k);
    for (int i = 0; i < count; i++) rows[i] = k_get(variables[i]);
}
