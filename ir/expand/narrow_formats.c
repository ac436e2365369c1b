/* Decoding and encoding the narrow types, with elementwise ops that fuse into their neighbours. */
#include "ir/expand/narrow_formats.h"

#include <math.h>

static ir_value *with(ir_builder *builder, ir_op op, ir_value *x, int64_t number) {
    return ir_binary(builder, op, x, ir_fill_int(builder, x->type, number));
}

static ir_value *tested(ir_builder *builder, ir_value *x, ir_direction direction, int64_t number) {
    return ir_compare(builder, direction, x, ir_fill_int(builder, x->type, number));
}

static ir_value *replaced(ir_builder *builder, ir_value *x, ir_value *condition, int64_t number) {
    return ir_select(builder, condition, ir_fill_int(builder, x->type, number), x);
}

static ir_value *is_nan(ir_builder *builder, ir_value *x) {
    return ir_compare(builder, IR_NE, x, x);
}

static int64_t low_bits(int count) {
    return (int64_t)(UINT64_MAX >> (64 - count));
}

static wf_dtype signed_like(wf_dtype dtype) {
    return dtype_of(KIND_SIGNED, dtype_size(dtype));
}

ir_value *narrow_decode_integer(ir_builder *builder, ir_value *code, int bits, bool is_signed) {
    code = with(builder, IR_AND, code, low_bits(bits));
    if (!is_signed) return code;
    /* Not a pair of shifts, which a vector unit may lack for bytes. */
    int64_t sign = INT64_C(1) << (bits - 1);
    ir_value *raised = ir_bitcast(builder, with(builder, IR_XOR, code, sign), WF_I8);
    return with(builder, IR_SUBTRACT, raised, sign);
}

/* A float's exponent and mantissa, put either side of the point in a wider one, give its value
 * times a power of two, subnormals included. f16 is preferred, since its subnormals are converted
 * at full speed where f32's may be multiplied slowly. */
static wf_dtype carrier_of(wf_dtype dtype) {
    int64_t highest_exponent = (int64_t)dtype_largest_code(dtype) >> dtypes[dtype].mantissa_bits;
    return highest_exponent < low_bits(dtypes[WF_F16].exponent_bits) ? WF_F16 : WF_F32;
}

static ir_value *decode_float(ir_builder *builder, ir_value *code, wf_dtype dtype) {
    wf_dtype carrier = carrier_of(dtype);
    const dtype_info *format = &dtypes[dtype], *wide = &dtypes[carrier];
    int size_bits = format->exponent_bits + format->mantissa_bits;
    int shift = wide->mantissa_bits - format->mantissa_bits;
    int64_t size_mask = low_bits(size_bits) << shift;
    int64_t sign = dtype_sign_bit(dtype) ? (int64_t)dtype_sign_bit(carrier) : 0;

    /* The sign goes to the top, and stays there while the rest comes back down. */
    ir_value *bits = ir_convert(builder, code, signed_like(carrier));
    int raise = wide->bits - 1 - size_bits;
    bits = with(builder, IR_SHIFT_LEFT, bits, raise);
    bits = with(builder, IR_SHIFT_RIGHT_ARITHMETIC, bits, raise - shift);
    bool has_same_fields = format->exponent_bits == wide->exponent_bits && sign;
    if (!has_same_fields) bits = with(builder, IR_AND, bits, sign | size_mask);

    ir_value *size = with(builder, IR_AND, bits, size_mask);
    ir_value *is_past = tested(builder, size, IR_GT, (int64_t)dtype_largest_code(dtype) << shift);
    int64_t infinity = low_bits(wide->exponent_bits) << wide->mantissa_bits;
    int64_t half = INT64_C(1) << (wide->mantissa_bits - 1), nan = infinity | half;
    if (format->specials == SPECIALS_IEEE && !has_same_fields)
        bits = ir_select(builder, is_past, with(builder, IR_OR, bits, infinity), bits);
    if (format->specials == SPECIALS_NAN_AT_TOP)
        bits = ir_select(builder, is_past, with(builder, IR_OR, bits, nan), bits);
    if (format->specials == SPECIALS_NAN_MINUS_ZERO)
        bits = replaced(builder, bits, tested(builder, bits, IR_EQ, sign), sign | nan);
    if (!dtype_has_zero(dtype)) bits = with(builder, IR_MAXIMUM, bits, half);

    ir_value *x = ir_convert(builder, ir_bitcast(builder, bits, carrier), WF_F32);
    ir_value *scale = ir_fill_float(builder, x->type, ldexp(1, wide->bias - format->bias));
    return ir_binary(builder, IR_MULTIPLY, x, scale);
}

ir_value *narrow_decode(ir_builder *builder, ir_value *code, wf_dtype dtype) {
    if (dtype_is(dtype, KIND_FLOAT)) return decode_float(builder, code, dtype);
    return narrow_decode_integer(builder, code, dtype_bits(dtype), dtype_is(dtype, KIND_SIGNED));
}

static ir_value *encode_integer(ir_builder *builder, ir_value *x, wf_dtype dtype) {
    if (dtype_is(x->type.dtype, KIND_FLOAT)) {
        bool is_signed = dtype_is(dtype, KIND_SIGNED);
        int64_t largest = low_bits(dtype_bits(dtype) - is_signed);
        x = with(builder, IR_MINIMUM, ir_convert(builder, x, WF_I8), largest);
        x = with(builder, IR_MAXIMUM, x, is_signed ? -largest - 1 : 0);
    }
    return with(builder, IR_AND, ir_convert(builder, x, WF_U8), low_bits(dtype_bits(dtype)));
}

/* A 64-bit integer as a double that rounds to a few bits as it would itself: what the double cannot
 * hold leaves a mark in a bit that it can, so that no false tie arises. */
static ir_value *rounded_to_odd(ir_builder *builder, ir_value *x) {
    const int64_t lost = 0x7ff, exact = INT64_C(1) << 53;
    ir_value *mark = with(builder, IR_ADD, with(builder, IR_AND, x, lost), lost);
    ir_value *odd = with(builder, IR_AND, ir_binary(builder, IR_OR, x, mark), ~lost);
    ir_value *nearest = ir_convert(builder, x, WF_F64);
    ir_value *is_exact = tested(builder, ir_unary(builder, IR_ABS, nearest), IR_LT, exact);
    return ir_select(builder, is_exact, nearest, ir_convert(builder, odd, WF_F64));
}

/* As f32 or f64, with nothing lost that could change how it rounds. */
static ir_value *ready_to_round(ir_builder *builder, ir_value *x, wf_dtype dtype) {
    if (x->type.dtype == WF_F64) return x;
    /* With f16's range or less, the type overflows before f32 runs out of integers. */
    if (dtypes[dtype].exponent_bits <= dtypes[WF_F16].exponent_bits)
        return ir_convert(builder, x, WF_F32);
    if (dtype_size(x->type.dtype) == 8) return rounded_to_odd(builder, x);
    return ir_convert(builder, x, WF_F64);
}

/* The code of |x|, or `most` if that is less. Adding a power of two whose last place is the narrow
 * type's at x makes the processor round, and leaves the significand in the sum's low bits. */
static ir_value *rounded_size(ir_builder *builder, ir_value *x, wf_dtype dtype, int64_t most) {
    const dtype_info *format = &dtypes[dtype], *wide = &dtypes[x->type.dtype];
    int dropped = wide->mantissa_bits - format->mantissa_bits;
    int64_t unit = INT64_C(1) << wide->mantissa_bits; /* of the exponent */
    int64_t rebias = (wide->bias - format->bias) * unit;
    ir_value *size = ir_bitcast(builder, x, signed_like(x->type.dtype));
    size = with(builder, IR_AND, size, low_bits(wide->bits - 1));
    size = with(builder, IR_MINIMUM, size, rebias + (most << dropped));
    if (!dtype_has_zero(dtype)) size = with(builder, IR_MAXIMUM, size, rebias);

    ir_value *exponent = with(builder, IR_AND, size, -unit);
    if (dtype_has_zero(dtype)) exponent = with(builder, IR_MAXIMUM, exponent, rebias + unit);
    ir_value *power = with(builder, IR_ADD, exponent, dropped * unit);
    ir_value *rounded = ir_bitcast(builder, size, x->type.dtype);
    rounded = ir_binary(builder, IR_ADD, rounded, ir_bitcast(builder, power, x->type.dtype));
    ir_value *significand =
        ir_binary(builder, IR_SUBTRACT, ir_bitcast(builder, rounded, size->type.dtype), power);
    /* The significand's leading 1 adds to the exponent, and so does a carry out of it. */
    ir_value *field = with(builder, IR_SUBTRACT, exponent, rebias + unit);
    field = with(builder, IR_SHIFT_RIGHT_ARITHMETIC, field, dropped);
    return ir_binary(builder, IR_ADD, field, significand);
}

static ir_value *encode_float(ir_builder *builder, ir_value *x, wf_dtype dtype) {
    const dtype_info *format = &dtypes[dtype];
    x = ready_to_round(builder, x, dtype);
    int64_t sign_bit = (int64_t)dtype_sign_bit(dtype);
    /* The code after the largest number is the infinity, or else the NaN, if there is either. */
    int64_t most = (int64_t)dtype_largest_code(dtype) + (format->specials != SPECIALS_NONE);
    ir_value *size = rounded_size(builder, x, dtype, most);
    if (format->specials == SPECIALS_IEEE)
        size = replaced(builder, size, is_nan(builder, x), most | 1 << (format->mantissa_bits - 1));
    if (!sign_bit) {
        ir_value *has_no_code = tested(builder, x, dtype_has_zero(dtype) ? IR_LT : IR_LE, 0);
        return ir_convert(builder, replaced(builder, size, has_no_code, most), WF_U8);
    }
    ir_value *sign = with(builder, IR_SHIFT_RIGHT_LOGICAL, ir_bitcast(builder, x, size->type.dtype),
                          dtype_bits(x->type.dtype) - format->bits);
    ir_value *code = ir_binary(builder, IR_OR, size, with(builder, IR_AND, sign, sign_bit));
    if (format->specials == SPECIALS_NAN_MINUS_ZERO)
        code = replaced(builder, code, tested(builder, size, IR_EQ, 0), 0);
    if (format->specials == SPECIALS_NONE)
        code = replaced(builder, code, is_nan(builder, x), sign_bit);
    return ir_convert(builder, code, WF_U8);
}

ir_value *narrow_encode(ir_builder *builder, ir_value *x, wf_dtype dtype) {
    if (dtype_is(x->type.dtype, KIND_COMPLEX)) x = ir_unary(builder, IR_REAL, x);
    if (dtype_is(dtype, KIND_FLOAT)) return encode_float(builder, x, dtype);
    return encode_integer(builder, x, dtype);
}

static int64_t order_bit(wf_dtype dtype) {
    if (dtype_is(dtype, KIND_FLOAT)) return (int64_t)dtype_sign_bit(dtype);
    return dtype_is(dtype, KIND_SIGNED) ? INT64_C(1) << (dtype_bits(dtype) - 1) : 0;
}

/* Reverses the order of a float's negative codes. A NaN in the place of -0 stays the first. */
static ir_value *mirror_negatives(ir_builder *builder, ir_value *code, wf_dtype dtype) {
    int64_t sign = order_bit(dtype);
    if (!dtype_is(dtype, KIND_FLOAT) || !sign) return code;
    bool lacks_minus_zero = dtypes[dtype].specials == SPECIALS_NAN_MINUS_ZERO;
    ir_value *mirrored = with(builder, IR_ADD, ir_unary(builder, IR_NOT, code), lacks_minus_zero);
    mirrored = with(builder, IR_OR, with(builder, IR_AND, mirrored, sign - 1), sign);
    return ir_select(builder, tested(builder, code, IR_GE, sign), mirrored, code);
}

ir_value *narrow_rank(ir_builder *builder, ir_value *code, wf_dtype dtype) {
    code = with(builder, IR_AND, code, low_bits(dtype_bits(dtype)));
    return with(builder, IR_XOR, mirror_negatives(builder, code, dtype), order_bit(dtype));
}

ir_value *narrow_unrank(ir_builder *builder, ir_value *rank, wf_dtype dtype) {
    return mirror_negatives(builder, with(builder, IR_XOR, rank, order_bit(dtype)), dtype);
}

ir_value *narrow_next_after(ir_builder *builder, ir_value *from, ir_value *toward, wf_dtype dtype) {
    ir_value *x = decode_float(builder, from, dtype), *y = decode_float(builder, toward, dtype);
    /* From either zero, the step starts at the one on y's side. */
    ir_value *sign = with(builder, IR_AND, toward, order_bit(dtype));
    ir_value *least = with(builder, IR_OR, sign, 1);
    ir_value *rank = narrow_rank(builder, from, dtype);
    ir_value *rises = ir_compare(builder, IR_LT, x, y);
    ir_value *step = replaced(builder, ir_fill_int(builder, rank->type, -1), rises, 1);
    ir_value *next = narrow_unrank(builder, ir_binary(builder, IR_ADD, rank, step), dtype);
    next = ir_select(builder, tested(builder, x, IR_EQ, 0), least, next);
    ir_value *falls = ir_compare(builder, IR_GT, x, y);
    next = ir_select(builder, ir_binary(builder, IR_OR, rises, falls), next, toward);
    next = ir_select(builder, is_nan(builder, x), from, next);
    return with(builder, IR_AND, next, low_bits(dtype_bits(dtype)));
}
