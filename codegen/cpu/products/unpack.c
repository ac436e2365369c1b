/* Reading a contraction's operand in vectors along its depth.
 *
 * Whatever is computed from four bits of each lane, and from values that all lanes share, has only
 * sixteen results. Those are computed as one vector, from which a permutation picks. */
#include "codegen/cpu/products/unpack.h"

#include "codegen/kernel/place.h"
#include "support/integer.h"

enum { CODE_BITS = 4, CODES = 1 << CODE_BITS };

/* Bits [shift, shift + 4) of each lane of `source`. */
typedef struct {
    k_value *source;
    int shift;
} code;

static bool is_uniform(const k_value *x) {
    return !x || x->lanes == 1 || x->op == K_SPLAT;
}

/* An f16 is spread as it is loaded, and only then widened, which saves two moves. The builder would
 * widen it first. */
k_value *spread_scale(k_value *scale, int lanes) {
    if (scale->op != K_CONVERT || scale->operands[0]->dtype != WF_F16) return k_splat(scale, lanes);
    k_value *halves = k_splat(scale->operands[0], lanes);
    return k_place_pure(scale->owner, (k_value){K_CONVERT, WF_F32, lanes, .operands = {halves}});
}

static k_value *spread_again(k_value *x) {
    return x && x->op == K_SPLAT ? spread_scale(x->operands[0], x->lanes) : x;
}

static bool is_narrow_integer(const k_value *x) {
    return dtype_is(x->dtype, KIND_INTEGER) && dtype_size(x->dtype) < 4;
}

/* Whether x is one integer in every lane. */
static bool is_constant(const k_value *x, int64_t *number) {
    if (!x || x->op != K_SPLAT || x->operands[0]->op != K_CONSTANT) return false;
    *number = x->operands[0]->number;
    return true;
}

/* Whether x is an op with a constant that keeps no more than four bits of its other operand. */
static bool is_code(const k_value *x, code *found) {
    int64_t number;
    if (!dtype_is(x->dtype, KIND_INTEGER) || !is_constant(x->operands[1], &number)) return false;
    int top = 8 * dtype_size(x->dtype) - CODE_BITS;
    *found = (code){x->operands[0], x->op == K_SHIFT_RIGHT ? top : 0};
    if (x->op == K_AND) return number >= 0 && number < CODES;
    return (x->op == K_SHIFT_LEFT || x->op == K_SHIFT_RIGHT) && number >= top;
}

static bool acts_on_each_lane(const k_value *x) {
    if (x->op == K_LOAD) return x->operands[1]->lanes > 1 && !x->operands[2];
    return x->operands[0] && x->op != K_SHUFFLE && x->op != K_GET && x->op != K_PERMUTE;
}

typedef struct {
    code read;
    int visits;
} tabulation;

/* x with code i in lane i; or NULL, if it depends on more than one code. */
static k_value *tabulate(tabulation *t, k_value *x) {
    enum { MOST_VISITS = 200 };
    if (is_uniform(x)) return spread_again(x);
    if (++t->visits > MOST_VISITS || !acts_on_each_lane(x)) return NULL;
    code own;
    if (is_code(x, &own)) {
        if (t->read.source && (t->read.source != own.source || t->read.shift != own.shift))
            return NULL;
        t->read = own;
        int64_t codes[CODES];
        for (int i = 0; i < CODES; i++) codes[i] = (int64_t)((uint64_t)i << own.shift);
        return k_binary(x->op, k_lane_constants(x->owner, x->dtype, CODES, codes), x->operands[1]);
    }
    k_value *operands[3] = {0};
    for (int i = 0; i < 3 && x->operands[i]; i++) {
        operands[i] = tabulate(t, x->operands[i]);
        if (!operands[i]) return NULL;
    }
    if (x->op == K_LOAD) return k_load(x->dtype, (k_address){operands[0], operands[1]});
    return k_pure(x->op, x->dtype, operands[0], operands[1], operands[2], x->number);
}

/* Words with the same low bits. Shifts are done on the words, as bytes have no instruction. */
static k_value *as_words(k_value *x) {
    wf_dtype natural = dtype_unsigned_like(x->dtype);
    if (x->op == K_BITCAST && dtype_is(x->operands[0]->dtype, KIND_INTEGER))
        return as_words(x->operands[0]);
    if (x->op == K_SHIFT_RIGHT && x->dtype == natural && dtype_size(natural) < 4)
        return k_binary(K_SHIFT_RIGHT, as_words(x->operands[0]), k_convert(x->operands[1], WF_U32));
    return k_convert(k_bitcast(x, natural), WF_U32);
}

/* The numbers of x as i32, and their range. Cutting and centring codes is done on the words, where
 * nothing wraps. Bytes are then widened as they are loaded, which takes no shuffle. */
static k_value *widened_early(k_value *x, interval *range) {
    int64_t count = INT64_C(1) << dtype_bits(x->dtype), number = 0;
    int64_t least = dtype_is(x->dtype, KIND_SIGNED) ? -count / 2 : 0;
    bool is_cast = (x->op == K_BITCAST || x->op == K_CONVERT) && is_narrow_integer(x->operands[0]);
    bool is_arithmetic =
        x->op == K_AND || x->op == K_SHIFT_RIGHT || x->op == K_ADD || x->op == K_SUB;
    if (is_cast || (is_arithmetic && is_constant(x->operands[1], &number))) {
        k_value *wide = widened_early(x->operands[0], range);
        if (is_arithmetic) wide = k_binary(x->op, wide, k_int(x->owner, WF_I32, number));
        if (x->op == K_SUB) number = -number;
        if (x->op == K_AND)
            *range = number < 0 ? (interval){INT32_MIN, INT32_MAX} : (interval){0, number};
        else if (x->op == K_SHIFT_RIGHT)
            *range = (interval){range->low >> number, range->high >> number};
        else
            *range = (interval){range->low + number, range->high + number};
        if (range->low >= least && range->high < least + count) return wide;
    }
    *range = (interval){least, least + count - 1};
    return k_convert(x, WF_I32);
}

/* The same f32, where that is a narrow integer or a product with one. */
static k_value *with_early_widening(k_value *x) {
    if (x->op == K_MUL && x->operands[0]->op != K_MUL && x->operands[1]->op != K_MUL)
        return k_mul(with_early_widening(x->operands[0]), with_early_widening(x->operands[1]));
    if (x->op != K_CONVERT || !is_narrow_integer(x->operands[0])) return spread_again(x);
    return k_convert(widened_early(x->operands[0], &(interval){0}), x->dtype);
}

static bool widens_early(const k_value *x) {
    return x->dtype == WF_F32 && !target_has(x->owner->target, HAS_FULL_SHUFFLES);
}

/* NULL if it cannot be. */
static k_value *picked_from_table(k_value *x) {
    if (x->dtype != WF_F32 || x->lanes != CODES || widens_early(x)) return NULL;
    tabulation t = {0};
    k_value *results = tabulate(&t, x);
    if (!results || !t.read.source || dtype_size(t.read.source->dtype) > 4) return NULL;
    k_value *picks =
        k_binary(K_SHIFT_RIGHT, as_words(t.read.source), k_int(x->owner, WF_U32, t.read.shift));
    return k_binary(K_PERMUTE, results, k_bitcast(picks, WF_F32));
}

k_value *evaluate_unpacked(evaluator *e, const ir_value *value, const affine *index) {
    k_value *x = evaluate(e, value, index, NULL);
    if (widens_early(x)) return with_early_widening(x);
    k_value *picked = picked_from_table(x);
    return picked ? picked : x;
}

scaled_integers evaluate_scaled(evaluator *e, const ir_value *value, const affine *index) {
    k_value *x = evaluate(e, value, index, NULL);
    bool is_product = x->op == K_MUL && dtype_is(x->dtype, KIND_FLOAT) && !picked_from_table(x);
    for (int i = 0; i < 2 && is_product; i++) {
        k_value *integers = x->operands[i], *scale = x->operands[!i];
        if (integers->op != K_CONVERT || !dtype_is(integers->operands[0]->dtype, KIND_INTEGER) ||
            scale->op != K_SPLAT)
            continue;
        if (widens_early(x)) integers = with_early_widening(integers);
        return (scaled_integers){integers, scale->operands[0]};
    }
    return (scaled_integers){0};
}

static bool was_read_before(const evaluator *e, int first_access, int access) {
    for (int i = first_access; i < access; i++)
        if (e->accesses.at[i].value == e->accesses.at[access].value) return true;
    return false;
}

/* Where the first lane reads. */
static affine uniform_part(index_space *space, affine offset) {
    affine uniform = offset;
    EACH (i, offset)
        if (offset.at[i].atom->value->lanes > 1)
            uniform = affine_add_scaled(space, uniform, (affine){0, 1, &offset.at[i]}, -1);
    return uniform;
}

row_streams find_row_streams(evaluator *e, int first_access, affine row, affine step) {
    row_streams found = {0};
    for (int i = first_access; i < e->accesses.count; i++) {
        memory_access access = e->accesses.at[i];
        row_stream next = {access.value, uniform_part(&e->space, access.offset),
                           affine_step(access.offset, row), affine_step(access.offset, step)};
        if (next.row_stride > 0 && next.stride > 0 && !was_read_before(e, first_access, i) &&
            !e->fused->facts[stored_origin(access.value)->id].in_block)
            PUSH(e->k->memory, found, next);
    }
    return found;
}
