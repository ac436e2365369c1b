/* JAX's random numbers, as elementwise Threefry over iotas, so that they fuse and shard freely. */
#include "ir/threefry.h"
#include "tracer/arrays.h"

#include <math.h>

typedef struct {
    wf_value first, second;
} word_pair;

static bool is_legacy(void) {
    return tracing->scope->random_mode == WF_RANDOM_LEGACY;
}

void wf_random_set_mode(wf_random_mode mode) {
    BEGIN_OP();
    if (mode != WF_RANDOM_PARTITIONABLE && mode != WF_RANDOM_LEGACY)
        error_raise(WF_ERROR_ARGUMENT, "%d is not a wf_random_mode", (int)mode);
    tracing->scope->random_mode = mode;
}

static wf_value checked_keys(wf_value keys) {
    if (wf_dtype_of(keys) != WF_U32 || !wf_rank(keys) || wf_dim(keys, -1) != 2)
        error_raise(WF_ERROR_TYPE, "a key is u32[2], not %s", TYPE_TEXT(unwrap(keys)));
    return keys;
}

static wf_value checked_key(wf_value key) {
    if (wf_rank(checked_keys(key)) != 1)
        error_raise(WF_ERROR_TYPE, "takes one key, not %s; wf_vmap draws for a batch",
                    TYPE_TEXT(unwrap(key)));
    return key;
}

/* The batch of keys broadcasts against the counters. */
static word_pair threefry(wf_value keys, word_pair counters) {
    wf_value given[] = {wf_index(keys, "..., 0"), wf_index(keys, "..., 1"), counters.first,
                        counters.second};
    ir_values all = broadcast_together(unwrap_all_as(4, given, WF_U32));
    ir_value *words[2] = {all.at[2], all.at[3]};
    ir_threefry(builder(), all.at, words);
    return (word_pair){wrap(words[0]), wrap(words[1])};
}

static wf_value as_keys(word_pair words) {
    return wf_stack(WF_VALUES(words.first, words.second), -1);
}

static word_pair high_and_low(wf_value x) {
    wf_value high =
        dtype_size(wf_dtype_of(x)) == 8 ? wf_right_shift(x, wf_int(32)) : wf_zeros_like(x);
    return (word_pair){wf_cast(high, WF_U32), wf_cast(x, WF_U32)};
}

static wf_value joined(word_pair words) {
    return wf_or(wf_left_shift(wf_cast(words.first, WF_U64), wf_int(32)), words.second);
}

/* Each element's row-major position. */
static word_pair positions(ir_ints shape) {
    ir_type type = ir_tensor(ints_product(shape) > UINT32_MAX ? WF_U64 : WF_U32, shape);
    if (!shape.count || !ir_elements(type)) return high_and_low(wrap(zeros(type)));
    wf_value position = wrap(ir_iota(builder(), type, 0));
    for (int i = 1; i < shape.count; i++)
        position = wf_add(wf_mul(position, wf_int(shape.at[i])), wrap(ir_iota(builder(), type, i)));
    return high_and_low(position);
}

/* The legacy stream: the counters 0 to count - 1, whose two halves are paired. */
static wf_value legacy_words(wf_value keys, int64_t count) {
    if (count >= UINT32_MAX)
        error_raise(WF_ERROR_LIMIT, "the legacy mode draws fewer than 2^32 - 1 words at once");
    int64_t half = (count + 1) / 2;
    wf_value first = wf_arange(WF_U32, half), second = wf_add(first, wf_int(half));
    if (count % 2) second = wf_where(wf_equal(second, wf_int(count)), wf_int(0), second);
    word_pair words = threefry(wf_expand_dims(keys, -2), (word_pair){first, second});
    return wf_slice(wf_concatenate(WF_VALUES(words.first, words.second), -1), -1, 0, count);
}

static wf_value legacy_bits(wf_value key, ir_type type) {
    int64_t count = ir_elements(type);
    wf_value words = legacy_words(key, (ir_bytes(type) + 3) / 4), flat;
    if (type.dtype == WF_U64)
        flat =
            joined((word_pair){wf_slice(words, 0, 0, count), wf_slice(words, 0, count, 2 * count)});
    else
        flat = wf_slice(wf_reshape(wf_bitcast(words, type.dtype), WF_DIMS(-1)), 0, 0, count);
    return wf_reshape(flat, type.rank, type.dims);
}

wf_value wf_random_key(wf_value seed) {
    BEGIN_OP(NO_VALUE);
    ir_value *number = require_kind(unwrap_weak(seed).value, KIND_INTEGER, "the seed");
    return as_keys(high_and_low(wrap(number)));
}

wf_value wf_random_split(wf_value key, int64_t count) {
    BEGIN_OP(NO_VALUE);
    ir_ints shape = ir_shape(user_type(WF_U32, 1, &count));
    if (!is_legacy())
        return as_keys(threefry(wf_expand_dims(checked_keys(key), -2), positions(shape)));
    shape = ints_insert(shape_of(unwrap(checked_keys(key))), wf_rank(key) - 1, count);
    return wf_reshape(legacy_words(key, 2 * count), shape.count, shape.at);
}

wf_value wf_random_fold_in(wf_value key, wf_value data) {
    BEGIN_OP(NO_VALUE);
    ir_value *number = require_kind(unwrap_weak(data).value, KIND_INTEGER, "the data");
    return as_keys(threefry(checked_keys(key), (word_pair){wf_int(0), wrap(number)}));
}

static ir_type drawn_type(wf_dtype dtype, int rank, const int64_t *dims, dtype_kind kinds) {
    ir_type type = user_type(dtype, rank, dims);
    if (!dtype_is(dtype, kinds)) error_raise(WF_ERROR_TYPE, "cannot draw %s", dtypes[dtype].name);
    if (dtype_is_narrow(dtype))
        error_raise(WF_ERROR_TYPE, "cannot draw %s; draw a wider type, and cast it",
                    dtypes[dtype].name);
    return type;
}

wf_value wf_random_bits(wf_value key, wf_dtype dtype, int rank, const int64_t *dims) {
    BEGIN_OP(NO_VALUE);
    ir_type type = drawn_type(dtype, rank, dims, KIND_UNSIGNED);
    if (is_legacy()) return legacy_bits(checked_key(key), type);
    word_pair words = threefry(checked_key(key), positions(ir_shape(type)));
    return dtype == WF_U64 ? joined(words) : wf_cast(wf_xor(words.first, words.second), dtype);
}

wf_value wf_random_uniform(wf_value key, wf_dtype dtype, int rank, const int64_t *dims) {
    BEGIN_OP(NO_VALUE);
    dtype_info format = dtypes[drawn_type(dtype, rank, dims, KIND_FLOAT).dtype];
    int size = format.mantissa_bits < 8 ? 1 : format.size;
    wf_value bits = wf_random_bits(key, dtype_of(KIND_UNSIGNED, size), rank, dims);
    wf_value mantissa = wf_right_shift(wf_cast(bits, dtype_of(KIND_UNSIGNED, format.size)),
                                       wf_int(8 * size - format.mantissa_bits));
    int64_t one = (((int64_t)1 << (format.exponent_bits - 1)) - 1) << format.mantissa_bits;
    return wf_sub(wf_bitcast(wf_or(mantissa, wf_int(one)), dtype), wf_float(1));
}

/* In [low, 1). */
static wf_value uniform_from(double low, wf_value key, ir_type type) {
    wf_value least = wf_cast(wf_float(low), type.dtype);
    wf_value unit = wf_random_uniform(key, type.dtype, type.rank, type.dims);
    return wf_maximum(least, wf_add(wf_mul(unit, wf_sub(wf_float(1), least)), least));
}

wf_value wf_random_normal(wf_value key, wf_dtype dtype, int rank, const int64_t *dims) {
    BEGIN_OP(NO_VALUE);
    ir_type type = drawn_type(dtype, rank, dims, KIND_FLOAT);
    double above_minus_one = ldexp(1, -dtypes[dtype].mantissa_bits - 1) - 1;
    return wf_mul(wf_float(M_SQRT2), wf_erfinv(uniform_from(above_minus_one, key, type)));
}

wf_value wf_random_bernoulli(wf_value key, wf_value probability, int rank, const int64_t *dims) {
    BEGIN_OP(NO_VALUE);
    wf_dtype dtype = settled_dtype(promote_inexact(1, &probability));
    return wf_less(wf_random_uniform(key, dtype, rank, dims),
                   wf_full(dtype, rank, dims, probability));
}

/* A number of twice the type's bits, modulo the span, so that the bias is slight. */
wf_value wf_random_randint(wf_value key, wf_value low, wf_value high, int rank,
                           const int64_t *dims) {
    BEGIN_OP(NO_VALUE);
    wf_dtype asked = settled_dtype(promote(WF_VALUES(low, high)));
    int size = dtype_size(drawn_type(asked, rank, dims, KIND_INTEGER).dtype);
    wf_dtype dtype = size < 4 ? WF_I32 : asked, bits = size == 8 ? WF_U64 : WF_U32;
    low = wf_cast(low, dtype);
    high = wf_cast(high, dtype);
    wf_value span = wf_where(wf_less(low, high), wf_cast(wf_sub(high, low), bits), wf_int(1));
    wf_value root = wf_fmod(wf_int((int64_t)1 << 4 * dtype_size(bits)), span);
    wf_value keys = wf_random_split(checked_key(key), 2), digits[2];
    for (int i = 0; i < 2; i++)
        digits[i] = wf_fmod(wf_random_bits(wf_index(keys, "%d", i), bits, rank, dims), span);
    wf_value offset = wf_add(wf_mul(digits[0], wf_fmod(wf_square(root), span)), digits[1]);
    return wf_full(asked, rank, dims, wf_add(low, wf_cast(wf_fmod(offset, span), dtype)));
}

/* The largest logit after Gumbel noise is added. */
wf_value wf_random_categorical(wf_value key, wf_value logits, int axis) {
    BEGIN_OP(NO_VALUE);
    ir_type type = require_kind(unwrap(logits), KIND_FLOAT, "the logits")->type;
    /* With more classes than the noise has values, the first of many ties would always win. */
    int64_t noise_values = (int64_t)1 << dtypes[type.dtype].mantissa_bits;
    if (dtype_is_narrow(type.dtype)) logits = wf_cast(logits, type.dtype = WF_F32);
    if (wf_dim(logits, axis) > noise_values) type.dtype = working_dtype(type.dtype);
    double least_normal = ldexp(1, 2 - (1 << (dtypes[type.dtype].exponent_bits - 1)));
    wf_value noise = wf_neg(wf_log(wf_neg(wf_log(uniform_from(least_normal, key, type)))));
    return wf_argmax(wf_add(noise, logits), axis);
}

/* Sorts by random keys, often enough that ties are unlikely to last. */
wf_value wf_random_permutation(wf_value key, int64_t count) {
    BEGIN_OP(NO_VALUE);
    wf_value order = wf_arange(WF_I32, count);
    int rounds = count > 1 ? (int)ceil(3 * log((double)count) / log(UINT32_MAX)) : 0;
    for (checked_key(key); rounds; rounds--) {
        wf_value keys = wf_random_split(key, 2);
        wf_value ranks = wf_random_bits(wf_index(keys, "1"), WF_U32, 1, &count);
        order = wf_take(order, wf_argsort(ranks, 0), 0);
        key = wf_index(keys, "0");
    }
    return order;
}
