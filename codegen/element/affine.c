/* Index arithmetic. */
#include "codegen/element/affine.h"

#include "support/integer.h"

#include <stdlib.h>

static affine alone(const atom *only) {
    return (affine){0, 1, &only->itself};
}

/* Equal values with equal ranges are one atom, so that equal indices have equal terms. */
static atom *atom_of(index_space *space, k_value *value, interval range) {
    space->atoms.memory = space->k->memory;
    int64_t key[] = {value->id, range.low, range.high};
    void **slot = table_slot(&space->atoms, key, sizeof key);
    if (!*slot) {
        atom made = {.id = space->atom_count++, .value = value, .range = range};
        atom *kept = *slot = COPY_ARRAY(space->k->memory, atom, &made, 1);
        kept->itself = (affine_term){kept, 1};
    }
    return *slot;
}

affine affine_of(index_space *space, k_value *value, interval range) {
    if (value->op == K_CONSTANT) return affine_constant(value->number);
    if (range.low == range.high) return affine_constant(range.low);
    return alone(atom_of(space, value, range));
}

affine affine_lane(index_space *space, int lanes) {
    if (lanes == 1) return affine_constant(0);
    atom *lane = atom_of(space, k_lane_steps(space->k, WF_I32, lanes, 1), (interval){0, lanes - 1});
    lane->is_lane = true;
    return alone(lane);
}

affine affine_add_scaled(index_space *space, affine x, affine y, int64_t scale) {
    x.constant += y.constant * scale;
    if (!y.count || !scale) return x;
    if (!x.count && scale == 1) return (affine){x.constant, y.count, y.at};
    affine_term *terms = NEW_ARRAY(space->k->memory, affine_term, x.count + y.count);
    int count = 0;
    for (int i = 0, j = 0; i < x.count || j < y.count;) {
        int order = i == x.count ? 1 : j == y.count ? -1 : x.at[i].atom->id - y.at[j].atom->id;
        affine_term term = order <= 0 ? x.at[i++] : (affine_term){y.at[j].atom, 0};
        if (order >= 0) term.scale += y.at[j++].scale * scale;
        if (term.scale) terms[count++] = term;
    }
    return (affine){x.constant, count, terms};
}

affine affine_scale(index_space *space, affine x, int64_t scale, int64_t plus) {
    return affine_add_scaled(space, affine_constant(plus), x, scale);
}

interval affine_range(affine x) {
    interval range = {x.constant, x.constant};
    EACH (i, x) {
        int64_t first = x.at[i].atom->range.low * x.at[i].scale;
        int64_t last = x.at[i].atom->range.high * x.at[i].scale;
        range.low += min_i64(first, last);
        range.high += max_i64(first, last);
    }
    return range;
}

bool affine_equal(affine x, affine y) {
    if (x.constant != y.constant || x.count != y.count) return false;
    EACH (i, x)
        if (x.at[i].atom != y.at[i].atom || x.at[i].scale != y.at[i].scale) return false;
    return true;
}

bool affine_varies_by_lane(affine x) {
    EACH (i, x)
        if (x.at[i].atom->value->lanes > 1) return true;
    return false;
}

static int64_t scale_of(affine x, const atom *wanted) {
    EACH (i, x)
        if (x.at[i].atom == wanted) return x.at[i].scale;
    return 0;
}

int64_t affine_step(affine x, affine variable) {
    return variable.count ? scale_of(x, variable.at[0].atom) : 0;
}

/* Writes x as divisor * whole + rest, where the least that rest can be is in [0, divisor). */
static affine split_off(index_space *space, affine x, int64_t divisor, affine *rest) {
    affine_term *terms = NEW_ARRAY(space->k->memory, affine_term, x.count);
    affine whole = {.at = terms};
    EACH (i, x)
        if (x.at[i].scale % divisor == 0)
            terms[whole.count++] = (affine_term){x.at[i].atom, x.at[i].scale / divisor};
    *rest = affine_add_scaled(space, x, whole, -divisor);
    whole.constant = floor_divide(affine_range(*rest).low, divisor);
    rest->constant -= whole.constant * divisor;
    return whole;
}

/* The largest factor of the divisor that divides x with no arithmetic, as 16 does 16 i + lane. */
static int64_t free_factor(index_space *space, affine x, int64_t divisor) {
    int64_t best = 1;
    EACH (i, x) {
        int64_t factor = gcd_i64(llabs(x.at[i].scale), divisor);
        if (factor <= best) continue;
        affine rest;
        split_off(space, x, factor, &rest);
        if (affine_range(rest).high < factor) best = factor;
    }
    return best;
}

static bool fits_i32(affine x) {
    interval range = affine_range(x);
    return range.low > INT32_MIN / 2 && range.high < INT32_MAX / 2;
}

static bool is_constant_term(affine_term term) {
    return term.atom->value->op == K_LANE_CONSTANTS;
}

/* If the kernel need not run to tell x in each lane, gives that and returns the number of lanes.
 * Returns 0 otherwise, and for a plain constant. */
static int constant_lanes(affine x, int64_t *values) {
    EACH (i, x)
        if (!is_constant_term(x.at[i])) return 0;
    int lanes = x.count ? x.at[0].atom->value->lanes : 0;
    for (int lane = 0; lane < lanes; lane++) {
        values[lane] = x.constant;
        EACH (i, x) values[lane] += x.at[i].atom->value->list[lane] * x.at[i].scale;
    }
    return lanes;
}

/* The opposite. Values that rise evenly are a multiple of the lane. */
static affine of_constant_lanes(index_space *space, const int64_t *values, int lanes) {
    int64_t step = values[1] - values[0];
    interval range = {values[0], values[0]};
    bool is_even = true;
    for (int lane = 1; lane < lanes; lane++) {
        is_even &= values[lane] - values[lane - 1] == step;
        range = (interval){min_i64(range.low, values[lane]), max_i64(range.high, values[lane])};
    }
    if (is_even) return affine_scale(space, affine_lane(space, lanes), step, values[0]);
    wf_dtype dtype = range.low >= INT32_MIN && range.high <= INT32_MAX ? WF_I32 : WF_I64;
    return affine_of(space, k_lane_constants(space->k, dtype, lanes, values), range);
}

/* x is not negative. */
static affine emit_division(index_space *space, affine x, int64_t divisor, affine *remainder) {
    int64_t quotients[K_MAX_LANES], remainders[K_MAX_LANES];
    int lanes = constant_lanes(x, quotients);
    if (lanes) {
        for (int lane = 0; lane < lanes; lane++) {
            remainders[lane] = quotients[lane] % divisor;
            quotients[lane] /= divisor;
        }
        *remainder = of_constant_lanes(space, remainders, lanes);
        return of_constant_lanes(space, quotients, lanes);
    }
    wf_dtype dtype = fits_i32(x) ? WF_I32 : WF_I64;
    wf_dtype natural = dtype == WF_I32 ? WF_U32 : WF_U64;
    k_value *dividend = k_bitcast(affine_emit(space, x, dtype), natural);
    k_value *by = k_int(space->k, natural, divisor);
    k_value *quotient = k_div(dividend, by);
    k_value *left = k_sub(dividend, k_mul(quotient, by));
    interval range = {0, affine_range(x).high / divisor};
    atom *whole = atom_of(space, k_bitcast(quotient, dtype), range);
    atom *part = atom_of(space, k_bitcast(left, dtype), (interval){0, divisor - 1});
    part->quotient = whole;
    whole->dividend = part->dividend = x;
    whole->divisor = part->divisor = divisor;
    *remainder = alone(part);
    return alone(whole);
}

affine affine_divide(index_space *space, affine x, int64_t divisor, affine *remainder) {
    affine rest;
    affine quotient = split_off(space, x, divisor, &rest);
    if (affine_range(rest).high >= divisor) {
        int64_t factor = free_factor(space, rest, divisor);
        affine more;
        if (factor > 1) {
            affine coarse;
            more = affine_divide(space, split_off(space, rest, factor, &rest), divisor / factor,
                                 &coarse);
            rest = affine_add_scaled(space, rest, coarse, factor);
        } else {
            more = emit_division(space, rest, divisor, &rest);
        }
        quotient = affine_add_scaled(space, quotient, more, 1);
    }
    if (remainder) *remainder = rest;
    return quotient;
}

/* Puts each quotient and remainder that have met again back together. */
static affine recombined(index_space *space, affine x) {
    for (int i = x.count - 1; i >= 0; i--) {
        const atom *part = x.at[i].atom;
        int64_t scale = x.at[i].scale;
        if (!part->quotient || scale_of(x, part->quotient) != scale * part->divisor) continue;
        x = affine_add_scaled(space, x, alone(part), -scale);
        x = affine_add_scaled(space, x, alone(part->quotient), -scale * part->divisor);
        x = affine_add_scaled(space, x, part->dividend, scale);
        i = x.count;
    }
    return x;
}

affine affine_flatten(index_space *space, ir_ints shape, const affine *index) {
    affine offset = affine_constant(0);
    int64_t stride = 1;
    for (int i = shape.count - 1; i >= 0; stride *= shape.at[i--])
        offset = affine_add_scaled(space, offset, index[i], stride);
    return recombined(space, offset);
}

void affine_unflatten(index_space *space, affine offset, ir_ints shape, affine *index) {
    int first = 0;
    while (first < shape.count && shape.at[first] == 1) index[first++] = affine_constant(0);
    for (int i = shape.count - 1; i > first; i--)
        offset = affine_divide(space, offset, shape.at[i], &index[i]);
    if (first < shape.count) index[first] = offset;
}

/* Each run of dimensions is reshaped by itself, so that an index past the end of one, under a
 * mask, does not spill into the next. */
void affine_reshape(index_space *space, ir_ints from, const affine *index, ir_ints to,
                    affine *out) {
    if (!from.count) {
        EACH (d, to) out[d] = affine_constant(0);
        return;
    }
    for (int i = 0, j = 0; j < to.count;) {
        while (i < from.count && from.at[i] == 1) i++;
        int first_from = i;
        int first_to = j;
        int64_t read = 1;
        int64_t written = to.at[j++];
        while (read != written) {
            if (read < written)
                read *= from.at[i++];
            else
                written *= to.at[j++];
        }
        affine offset = affine_flatten(space, (ir_ints){i - first_from, from.at + first_from},
                                       index + first_from);
        affine_unflatten(space, offset, (ir_ints){j - first_to, to.at + first_to}, out + first_to);
    }
}

static k_value *emit_term(kernel *k, affine_term term, wf_dtype dtype) {
    int64_t values[K_MAX_LANES];
    int lanes = constant_lanes((affine){0, 1, &term}, values);
    if (lanes) return k_lane_constants(k, dtype, lanes, values);
    return k_mul(k_convert(term.atom->value, dtype), k_int(k, dtype, term.scale));
}

/* Terms from outer loops are summed first, so that the partial sums leave the inner ones. */
static k_value *emit_sum(index_space *space, affine x, wf_dtype dtype) {
    kernel *k = space->k;
    k_value *sum = k_int(k, dtype, 0);
    for (int depth = 0; depth <= k->current->depth; depth++)
        EACH (i, x) {
            k_value *value = x.at[i].atom->value;
            ENSURE(value->block->open);
            if (value->block->depth == depth) sum = k_add(sum, emit_term(k, x.at[i], dtype));
        }
    return k_add(sum, k_int(k, dtype, x.constant));
}

/* Returns the terms that vary by lane, and leaves the others in `uniform`. Several that are
 * constant in each lane come back as one. */
static affine split_lanes(index_space *space, affine x, affine *uniform) {
    affine_term *terms = NEW_ARRAY(space->k->memory, affine_term, x.count);
    affine varying = {.at = terms};
    EACH (i, x)
        if (x.at[i].atom->value->lanes > 1) terms[varying.count++] = x.at[i];
    *uniform = affine_add_scaled(space, x, varying, -1);
    int64_t values[K_MAX_LANES];
    int lanes = constant_lanes(varying, values);
    if (!lanes || (varying.count == 1 && varying.at[0].atom->is_lane)) return varying;
    varying = of_constant_lanes(space, values, lanes);
    uniform->constant += varying.constant;
    varying.constant = 0;
    return varying;
}

k_value *affine_emit(index_space *space, affine x, wf_dtype dtype) {
    PUSH(space->k->memory, space->emitted, x);
    affine uniform;
    affine varying = split_lanes(space, x, &uniform);
    return k_add(k_convert(emit_sum(space, uniform, WF_I64), dtype),
                 emit_sum(space, varying, dtype));
}

static k_value *emit_not_negative(index_space *space, affine x) {
    interval range = affine_range(x);
    if (range.low >= 0) return NULL;
    if (range.high < 0) return k_int(space->k, WF_BOOL, 0);
    int64_t values[K_MAX_LANES];
    int lanes = constant_lanes(x, values);
    if (lanes) {
        for (int lane = 0; lane < lanes; lane++) values[lane] = values[lane] >= 0;
        return k_lane_constants(space->k, WF_BOOL, lanes, values);
    }
    PUSH(space->k->memory, space->emitted, x);
    PUSH(space->k->memory, space->borders, x);
    affine uniform;
    affine varying = split_lanes(space, x, &uniform);
    wf_dtype dtype = varying.count && fits_i32(varying) && fits_i32(uniform) ? WF_I32 : WF_I64;
    k_value *bound = emit_sum(space, affine_scale(space, uniform, -1, 0), WF_I64);
    return k_compare(IR_GE, emit_sum(space, varying, dtype), k_convert(bound, dtype));
}

/* Whether x is in [0, count), by one comparison of words for all lanes; or NULL if it takes more.
 */
static k_value *test_in_one_word(index_space *space, affine x, int64_t count) {
    int64_t factor = free_factor(space, x, count);
    affine ignored;
    x = split_off(space, x, factor, &ignored);
    count /= factor;
    if (affine_varies_by_lane(x) || !fits_i32(x) || count > INT32_MAX) return NULL;
    PUSH(space->k->memory, space->emitted, x);
    PUSH(space->k->memory, space->borders, x);
    k_value *word = k_bitcast(emit_sum(space, x, WF_I32), WF_U32);
    return k_compare(IR_LT, word, k_int(space->k, WF_U32, count));
}

k_value *affine_within(index_space *space, affine x, int64_t start, int64_t limit) {
    interval range = affine_range(x);
    bool is_known = range.high < start || range.low >= limit || start >= limit ||
                    (range.low >= start && range.high < limit);
    int64_t values[K_MAX_LANES];
    if (space->is_of_one_thread && !is_known && !constant_lanes(x, values)) {
        k_value *test = test_in_one_word(space, affine_scale(space, x, 1, -start), limit - start);
        if (test) return test;
    }
    k_value *from_start = emit_not_negative(space, affine_scale(space, x, 1, -start));
    return k_and(from_start, emit_not_negative(space, affine_scale(space, x, -1, limit - 1)));
}

k_address affine_address(index_space *space, k_value *buffer, wf_dtype dtype, affine offset) {
    PUSH(space->k->memory, space->emitted, offset);
    affine uniform;
    affine varying = split_lanes(space, offset, &uniform);
    k_address address = {buffer, emit_sum(space, uniform, WF_I64), NULL, 0, 1};
    if (!varying.count) return address;
    address.lanes = varying.at[0].atom->value->lanes;
    if (varying.count == 1 && varying.at[0].atom->is_lane) {
        address.stride = varying.at[0].scale;
        return address;
    }
    address.buffer = k_advance(dtype, buffer, address.offset);
    address.offset = emit_sum(space, varying, fits_i32(varying) ? WF_I32 : WF_I64);
    return address;
}
