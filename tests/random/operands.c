/* Bounds, and finding or making operands that a step can use. */
#include "ir/scalar.h"
#include "tests/random/generator.h"

#include <string.h>

value_facts *facts_of(generator *random, const ir_value *value) {
    while (random->facts.count <= value->id)
        PUSH(random->memory, random->facts, (value_facts){.bound = UNBOUNDED});
    return &random->facts.at[value->id];
}

double bound_of(generator *random, const ir_value *value) {
    return value->type.dtype == WF_BOOL ? 1 : facts_of(random, value)->bound;
}

double exact_limit(wf_dtype dtype) {
    dtype = dtype_part(dtype);
    if (dtype_is(dtype, KIND_FLOAT)) {
        uint64_t largest = dtype_largest_code(dtype);
        return fmin(ldexp(1, dtypes[dtype].mantissa_bits + 1),
                    floor(scalar_to_double(dtype, &largest)));
    }
    return dtype == WF_BOOL ? 1 : ldexp(1, (int)min_i64(dtype_bits(dtype) - 1, 53)) - 1;
}

double sum_limit(wf_dtype dtype) {
    if (dtype_is(dtype, KIND_BITS)) return UNBOUNDED; /* they wrap, in any order */
    return fmax(exact_limit(dtype), exact_limit(WF_F32));
}

ir_value *bounded(generator *random, ir_value *value, double bound) {
    wf_dtype dtype = value->type.dtype;
    bool holds = bound <= exact_limit(dtype) && dtype_has_zero(dtype);
    facts_of(random, value)->bound = holds ? bound : UNBOUNDED;
    return value;
}

ir_value *filled(generator *random, ir_type type, double number) {
    bool is_whole =
        number == floor(number) && (number >= 0 || !dtype_is(type.dtype, KIND_UNSIGNED));
    return bounded(random, ir_fill_float(random->builder, type, number),
                   is_whole ? fabs(number) : UNBOUNDED);
}

ir_value *tamed(generator *random, ir_value *x, double limit) {
    ir_builder *builder = random->builder;
    if (bound_of(random, x) <= limit) return x;
    wf_dtype dtype = x->type.dtype;
    if (dtype_is(dtype, KIND_COMPLEX)) {
        ir_value *real = tamed(random, ir_unary(builder, IR_REAL, x), limit);
        ir_value *imaginary = tamed(random, ir_unary(builder, IR_IMAG, x), limit);
        double bound = fmax(bound_of(random, real), bound_of(random, imaginary));
        return bounded(random, ir_binary(builder, IR_COMPLEX, real, imaginary), bound);
    }
    double bound = fmin(floor(limit), ONE_OF(random, int, 4, 7, 10));
    ir_value *whole = dtype_is(dtype, KIND_FLOAT) ? ir_convert(builder, x, WF_I32) : x;
    whole = ir_binary(builder, IR_REMAINDER, whole, filled(random, whole->type, bound + 1));
    return bounded(random, ir_convert(builder, whole, dtype), bound);
}

ir_value *summable(generator *random, ir_value *x, int64_t terms) {
    return tamed(random, x, sum_limit(x->type.dtype) / (double)(terms + 1));
}

ir_value *without_nan(generator *random, ir_value *x) {
    if (!dtype_is(x->type.dtype, KIND_FLOAT) || bound_of(random, x) < UNBOUNDED) return x;
    ir_value *is_number = ir_compare(random->builder, IR_EQ, x, x);
    return ir_select(random->builder, is_number, x, filled(random, x->type, 2));
}

ir_value *with_dtype(generator *random, ir_value *x, wf_dtype dtype) {
    if (x->type.dtype == dtype) return x;
    bool wraps = dtype_is(x->type.dtype, KIND_SIGNED) && dtype_is(dtype, KIND_UNSIGNED);
    double bound = wraps ? UNBOUNDED : bound_of(random, x);
    return bounded(random, ir_convert(random->builder, x, dtype), bound);
}

/* Cuts or pads dimensions where the ranks match, and the flattened elements otherwise. */
ir_value *fitted(generator *random, ir_value *x, ir_ints shape) {
    ir_builder *builder = random->builder;
    double bound = fmax(bound_of(random, x), 1);
    if (ir_ints_equal(ir_shape(x->type), shape)) return x;
    if (!x->type.rank) return bounded(random, ir_broadcast(builder, x, shape, IR_NO_INTS), bound);
    int64_t elements = ir_elements(ir_tensor(WF_BOOL, shape));
    ir_ints target = x->type.rank == shape.count ? shape : (ir_ints){1, &elements};
    if (x->type.rank != shape.count) x = ir_reshape(builder, x, IR_INTS(ir_elements(x->type)));
    EACH (d, target) {
        int64_t spare = max_i64(x->type.dims[d] - target.at[d], 0),
                start = between(random, 0, spare);
        x = ir_slice_along(builder, x, d, start, start + x->type.dims[d] - spare);
    }
    EACH (d, target) {
        int64_t missing = target.at[d] - x->type.dims[d], low = between(random, 0, missing);
        ir_value *one = filled(random, ir_tensor(x->type.dtype, IR_NO_INTS), 1);
        x = ir_pad_along(builder, x, one, d, low, missing - low);
    }
    return bounded(random, ir_reshape(builder, x, shape), bound);
}

const void *whole_numbers(generator *random, ir_type type, int64_t low, int64_t high) {
    char *data = arena_allocate(random->memory, (size_t)ir_bytes(type), 1);
    wf_dtype part = dtype_part(type.dtype);
    if (dtype_is(part, KIND_BOOL | KIND_UNSIGNED)) low = 0;
    if (part == WF_BOOL) high = 1;
    for (int64_t at = 0, end = ir_bytes(type); at < end; at += dtype_size(part))
        scalar_from_int(part, data + at, between(random, low, high));
    return data;
}

/* Numbers of every sort, with many from the edges of the type. */
static const void *any_numbers(generator *random, ir_type type) {
    char *data = arena_allocate(random->memory, (size_t)ir_bytes(type), 1);
    size_t size = (size_t)dtype_size(type.dtype);
    for (char *element = data, *end = data + ir_bytes(type); element < end; element += size) {
        uint64_t bits = random_bits(random);
        if (chance(random, 3))
            scalar_from_double(type.dtype, element,
                               ONE_OF(random, double, NAN, INFINITY, -INFINITY, -0.0, 0, -1, 0.5));
        else if (chance(random, dtype_is(type.dtype, KIND_FLOAT) ? 5 : 50))
            memcpy(element, &bits, size);
        else
            scalar_from_double(type.dtype, element, ldexp((double)(int32_t)bits, -25));
    }
    return data;
}

/* Returns their bound. */
static double random_elements(generator *random, ir_type type, const void **data) {
    if (dtype_is(type.dtype, KIND_INTEGER | KIND_FLOAT) && chance(random, 15)) {
        *data = any_numbers(random, type);
        return UNBOUNDED;
    }
    int bound = ONE_OF(random, int, 2, 3, 5, 9, 60);
    *data = whole_numbers(random, type, -bound, bound);
    return bound;
}

static ir_value *add_argument(generator *random, ir_type type, const void *data) {
    ir_builder outermost = {.module = random->builder->module,
                            .region = random->builder->module->main};
    PUSH(random->memory, random->arguments, data);
    return ir_parameter(&outermost, type);
}

ir_value *new_argument(generator *random, ir_type type) {
    const void *data;
    double bound = random_elements(random, type, &data);
    return bounded(random, add_argument(random, type, data), bound);
}

ir_value *new_constant(generator *random, ir_type type) {
    const void *data;
    double bound = random_elements(random, type, &data);
    return bounded(random, ir_constant(random->builder, type, data), bound);
}

ir_value *new_indices(generator *random, ir_type type, int64_t size) {
    if (chance(random, 15)) return pick_typed(random, type);
    int64_t stray = chance(random, 30) ? 2 : 0;
    const void *data = whole_numbers(random, type, -stray, max_i64(size - 1, 0) + stray);
    bool is_constant = ir_elements(type) <= 64 && chance(random, 25);
    return is_constant ? ir_constant(random->builder, type, data)
                       : add_argument(random, type, data);
}

/* Recent values are likelier, which makes chains. */
static ir_value *from_pool(generator *random) {
    int count = random->pool.count;
    if (!count) return NULL;
    return random->pool.at[chance(random, 65) ? count - 1 : below(random, count)];
}

ir_value *pick(generator *random, dtype_kind kinds, int min_rank) {
    for (int tries = 0; tries < 4; tries++) {
        ir_value *x = from_pool(random);
        if (!x || x->type.rank < min_rank) continue;
        return dtype_is(x->type.dtype, kinds) ? x
                                              : with_dtype(random, x, random_dtype(random, kinds));
    }
    int rank =
        (int)max_i64(min_rank, ONE_OF(random, int, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6));
    ir_dims shape = random_shape(random, rank, random->max_elements);
    ir_value *x = new_argument(random, ir_tensor(random_dtype(random, kinds), VIEW(shape)));
    offer(random, x);
    return x;
}

/* A broadcast of `x` if its dimensions appear in order in the shape, or NULL. */
static ir_value *spread_if_it_fits(generator *random, ir_value *x, ir_ints shape) {
    ir_dims map = {0};
    EACH (d, shape)
        if (map.count < x->type.rank && x->type.dims[map.count] == shape.at[d])
            ir_dims_push(&map, d);
    if (map.count < x->type.rank) return NULL;
    return bounded(random, ir_broadcast(random->builder, x, shape, VIEW(map)), bound_of(random, x));
}

ir_value *pick_typed(generator *random, ir_type type) {
    for (int tries = below(random, 5); tries > 0; tries--) {
        ir_value *x = random->pool.at[below(random, random->pool.count)];
        x = spread_if_it_fits(random, x, ir_shape(type));
        if (x) return with_dtype(random, x, type.dtype);
    }
    ir_dims some = random_subset(random, type.rank, 50), part = permuted(ir_shape(type), &some);
    switch (below(random, 10)) {
    case 0:
    case 1:
        return with_dtype(random, fitted(random, from_pool(random), ir_shape(type)), type.dtype);
    case 2: return filled(random, type, ONE_OF(random, int, 0, 1, 1, 2, 3, 4, -1));
    case 3:
    case 4: {
        ir_value *x = new_argument(random, ir_tensor(type.dtype, VIEW(part)));
        return bounded(random, ir_broadcast(random->builder, x, ir_shape(type), VIEW(some)),
                       bound_of(random, x));
    }
    case 5:
        return ir_elements(type) <= 64 ? new_constant(random, type) : new_argument(random, type);
    default: return new_argument(random, type);
    }
}
