/* GGUF's quantised blocks as numbers, written with other ops, which a product then fuses. The
 * layouts are ggml's. A block is the last axis, and every multiplication and addition is in ggml's
 * order. Integers go straight to f32 and meet their scale last, as integer products require. */
#include "support/integer.h"
#include "tracer/arrays.h"

#include <string.h>

static wf_value bytes_at(wf_value blocks, int64_t start, int64_t count) {
    return wf_slice(blocks, -1, start, start + count);
}

/* The last `old_axes` axes in another shape. */
static wf_value reshape_end(wf_value x, int old_axes, ir_ints end) {
    ir_dims dims = ir_dims_of((ir_ints){wf_rank(x) - old_axes, wf_shape(x)});
    EACH (i, end) ir_dims_push(&dims, end.at[i]);
    return wf_reshape(x, dims.count, dims.at);
}

/* An f16 of each block, with a last axis of 1. */
static wf_value half_at(wf_value blocks, int64_t start) {
    return wf_expand_dims(wf_cast(wf_bitcast(bytes_at(blocks, start, 2), WF_F16), WF_F32), -1);
}

static wf_value bits_at(wf_value x, wf_value lowest, int count) {
    return wf_and(wf_right_shift(x, lowest), wf_int((1 << count) - 1));
}

/* The low halves of the bytes, then their high halves. */
static wf_value nibbles(wf_value x) {
    return wf_concatenate(WF_VALUES(wf_and(x, wf_int(15)), wf_right_shift(x, wf_int(4))), -1);
}

static wf_value with_high_bits(wf_value low_four, wf_value high) {
    return wf_or(low_four, wf_left_shift(high, wf_int(4)));
}

static wf_value scaled(wf_value codes, wf_value scale) {
    return wf_mul(wf_cast(codes, WF_F32), scale);
}

static wf_value centred(wf_value codes, int middle) {
    return wf_sub(wf_cast(codes, WF_I8), wf_int(middle));
}

/* A word of 32 fifth bits, then 16 bytes of nibbles. */
static wf_value five_bit_codes(wf_value blocks, int64_t start) {
    wf_value word = wf_expand_dims(wf_bitcast(bytes_at(blocks, start, 4), WF_U32), -1);
    wf_value fifth = wf_cast(bits_at(word, wf_arange(WF_U32, 32), 1), WF_U8);
    return with_high_bits(nibbles(bytes_at(blocks, start + 4, 16)), fifth);
}

static wf_value q8_0(wf_value blocks) {
    return scaled(wf_bitcast(bytes_at(blocks, 2, 32), WF_I8), half_at(blocks, 0));
}

static wf_value q4_0(wf_value blocks) {
    return scaled(centred(nibbles(bytes_at(blocks, 2, 16)), 8), half_at(blocks, 0));
}

static wf_value q4_1(wf_value blocks) {
    return wf_add(scaled(nibbles(bytes_at(blocks, 4, 16)), half_at(blocks, 0)), half_at(blocks, 2));
}

static wf_value q5_0(wf_value blocks) {
    return scaled(centred(five_bit_codes(blocks, 2), 16), half_at(blocks, 0));
}

static wf_value q5_1(wf_value blocks) {
    return wf_add(scaled(five_bit_codes(blocks, 4), half_at(blocks, 0)), half_at(blocks, 2));
}

/* Eight factors of 6 bits, as [..., 8, 1]. Four are the low bits of `first`; the others have their
 * top two bits above those, and the rest in `low_four`. */
static wf_value six_bit_factors(wf_value first, wf_value low_four, wf_value scale) {
    wf_value later = with_high_bits(low_four, wf_right_shift(first, wf_int(6)));
    wf_value factors = wf_concatenate(WF_VALUES(wf_and(first, wf_int(63)), later), -1);
    return wf_expand_dims(scaled(factors, scale), -1);
}

/* Q4_K and Q5_K start with a scale and a minimum for each of 8 runs of 32 codes. */
static wf_value scaled_runs(wf_value blocks, wf_value codes) {
    wf_value shared = bytes_at(blocks, 12, 4);
    wf_value scales =
        six_bit_factors(bytes_at(blocks, 4, 4), wf_and(shared, wf_int(15)), half_at(blocks, 0));
    wf_value minima = six_bit_factors(bytes_at(blocks, 8, 4), wf_right_shift(shared, wf_int(4)),
                                      half_at(blocks, 2));
    return wf_sub(scaled(codes, scales), minima);
}

/* Each 32 bytes hold two runs. */
static wf_value nibble_runs(wf_value blocks, int64_t start) {
    wf_value pairs = reshape_end(bytes_at(blocks, start, 128), 1, IR_INTS(4, 32));
    return reshape_end(nibbles(pairs), 2, IR_INTS(8, 32));
}

static wf_value q4_k(wf_value blocks) {
    return scaled_runs(blocks, nibble_runs(blocks, 16));
}

static wf_value q5_k(wf_value blocks) {
    wf_value run = wf_expand_dims(wf_arange(WF_U8, 8), -1);
    wf_value fifth = bits_at(wf_expand_dims(bytes_at(blocks, 16, 32), -2), run, 1);
    return scaled_runs(blocks, with_high_bits(nibble_runs(blocks, 48), fifth));
}

/* Each half has 64 bytes of nibbles and 32 of pairs of bits. A run of 16 codes has an i8 factor. */
static wf_value q6_k(wf_value blocks) {
    wf_value low = nibbles(reshape_end(bytes_at(blocks, 0, 128), 1, IR_INTS(2, 64)));
    wf_value packed = reshape_end(bytes_at(blocks, 128, 64), 1, IR_INTS(2, 32)), pairs[4];
    for (int64_t i = 0; i < 4; i++) pairs[i] = bits_at(packed, wf_int(2 * i), 2);
    wf_value codes = centred(with_high_bits(low, wf_concatenate(4, pairs, -1)), 32);
    wf_value scales = scaled(wf_bitcast(bytes_at(blocks, 192, 16), WF_I8), half_at(blocks, 208));
    return scaled(reshape_end(codes, 2, IR_INTS(16, 16)), wf_expand_dims(scales, -1));
}

typedef struct {
    const char *name;
    wf_dtype dtype;
    int block_bytes, block_numbers;
    wf_value (*unpack)(wf_value blocks); /* NULL if the elements are the numbers */
} stored_format;

static const stored_format formats[] = {
    {"F16", WF_F16},
    {"BF16", WF_BF16},
    {"F32", WF_F32},
    {"F64", WF_F64},
    {"Q4_0", WF_U8, 18, 32, q4_0},
    {"Q4_1", WF_U8, 20, 32, q4_1},
    {"Q5_0", WF_U8, 22, 32, q5_0},
    {"Q5_1", WF_U8, 24, 32, q5_1},
    {"Q8_0", WF_U8, 34, 32, q8_0},
    {"Q4_K", WF_U8, 144, 256, q4_k},
    {"Q5_K", WF_U8, 176, 256, q5_k},
    {"Q6_K", WF_U8, 210, 256, q6_k},
};

static const stored_format *format_named(const char *name) {
    if (!name) error_raise(WF_ERROR_ARGUMENT, "the format is NULL");
    for (int i = 0; i < COUNT_OF(formats); i++)
        if (strcmp(formats[i].name, name) == 0) return &formats[i];
    error_raise(WF_ERROR_UNSUPPORTED,
                "the format is %s; expected F16, BF16, F32, F64, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, "
                "Q4_K, Q5_K or Q6_K",
                name);
}

wf_value wf_dequantize(wf_value x, const char *format) {
    BEGIN_OP(NO_VALUE);
    const stored_format *stored = format_named(format);
    ir_type type = unwrap(x)->type;
    if (type.dtype != stored->dtype)
        error_raise(WF_ERROR_TYPE, "%s is stored as %s, but the array is %s", format,
                    dtypes[stored->dtype].name, ir_type_name(type).text);
    if (!stored->unpack) return wf_cast(x, WF_F32);
    if (type.rank < 2 || type.dims[type.rank - 1] != stored->block_bytes)
        error_raise(WF_ERROR_TYPE, "%s is stored as u8[..., blocks, %d], but the array is %s",
                    format, stored->block_bytes, ir_type_name(type).text);
    wf_value numbers = stored->unpack(x);
    int outer_axes = type.rank - 2;
    return reshape_end(numbers, wf_rank(numbers) - outer_axes,
                       IR_INTS(type.dims[outer_axes] * stored->block_numbers));
}
