/* The narrow types: their formats against published figures, rounding against its definition, and
 * compiled code against the interpreter on every code. */
#include "tests/runtime/numbers/compiled.h"

#include <float.h>

FIXTURE_SUITE(narrow);

/* From the OCP's 8-bit and microscaling specifications, and StableHLO's RFCs. */
static const struct format {
    wf_dtype dtype;
    int nans, infinities;
    double least, largest;
} formats[] = {
    {WF_F4E2M1FN, 0, 0, 0.5, 6},
    {WF_F6E2M3FN, 0, 0, 0.125, 7.5},
    {WF_F6E3M2FN, 0, 0, 0.0625, 28},
    {WF_F8E3M4, 30, 2, 0x1p-6, 15.5},
    {WF_F8E4M3, 14, 2, 0x1p-9, 240},
    {WF_F8E4M3B11FNUZ, 1, 0, 0x1p-13, 30},
    {WF_F8E4M3FN, 2, 0, 0x1p-9, 448},
    {WF_F8E4M3FNUZ, 1, 0, 0x1p-10, 240},
    {WF_F8E5M2, 6, 2, 0x1p-16, 57344},
    {WF_F8E5M2FNUZ, 1, 0, 0x1p-17, 57344},
    {WF_F8E8M0FNU, 1, 0, 0x1p-127, 0x1p127},
};

#define EACH_FORMAT(format) \
    for (const struct format *format = formats; format < formats + COUNT_OF(formats); format++)
#define EACH_NARROW(dtype) for (wf_dtype dtype = WF_C128 + 1; (int)dtype < DTYPE_COUNT; dtype++)

static double value_at(wf_dtype dtype, int code) {
    return wf_element_get(dtype, &(uint8_t){(uint8_t)code});
}

static double rounded(wf_dtype dtype, double number) {
    uint8_t code;
    cr_assert_eq(wf_element_set(dtype, &code, number), WF_OK);
    return value_at(dtype, code);
}

Test(narrow, formats_have_their_published_ranges) {
    EACH_FORMAT(format) {
        struct format found = {.least = INFINITY};
        for (int code = 0; code < 1 << dtype_bits(format->dtype); code++) {
            double number = value_at(format->dtype, code);
            found.nans += isnan(number) != 0;
            found.infinities += isinf(number) != 0;
            if (!isfinite(number) || number <= 0) continue;
            found.least = fmin(found.least, number);
            found.largest = fmax(found.largest, number);
        }
        cr_expect(found.nans == format->nans && found.infinities == format->infinities &&
                      found.least == format->least && found.largest == format->largest,
                  "%s", wf_dtype_name(format->dtype));
    }
    cr_expect_eq(value_at(WF_I4, 0x08), -8);
    cr_expect_eq(value_at(WF_I4, 0xf7), 7);
    cr_expect_eq(value_at(WF_U2, 0xfe), 2);
}

Test(narrow, numbers_round_to_the_nearest_and_then_to_an_even_significand) {
    EACH_FORMAT(format) {
        wf_dtype dtype = format->dtype;
        for (int code = 0; value_at(dtype, code) < format->largest; code++) {
            double low = value_at(dtype, code), high = value_at(dtype, code + 1);
            double tie = (low + high) / 2, even = fmod(low / (high - low), 2) == 0 ? low : high;
            cr_assert_eq(rounded(dtype, low), low);
            cr_assert_eq(rounded(dtype, nextafter(tie, 0)), low);
            cr_assert_eq(rounded(dtype, tie), even, "%s %g", wf_dtype_name(dtype), tie);
            cr_assert_eq(rounded(dtype, nextafter(tie, INFINITY)), high);
            if (dtype != WF_F8E8M0FNU) cr_assert_eq(rounded(dtype, -tie), -even);
        }
    }
}

Test(narrow, each_type_has_its_own_overflow_nan_and_zero) {
    ir_value *x = VECTOR(WF_F64, 1e9, -INFINITY, NAN, -0.0, 1e-60);
    EXPECT_SHOWN(ir_convert(builder, x, WF_F8E5M2), "[inf, -inf, nan, -0, 0]");
    cr_expect_eq(rounded(WF_F8E4M3FN, 464), 448);
    cr_expect(isnan(rounded(WF_F8E4M3FN, 465)) && isnan(rounded(WF_F8E4M3FNUZ, -INFINITY)));
    cr_expect(!signbit(rounded(WF_F8E4M3FNUZ, -1e-9)) && signbit(rounded(WF_F8E4M3FN, -1e-9)));
    cr_expect_eq(rounded(WF_F4E2M1FN, -INFINITY), -6);
    cr_expect_eq(rounded(WF_F4E2M1FN, NAN), 0);
    cr_expect(isnan(rounded(WF_F8E8M0FNU, 0)) && isnan(rounded(WF_F8E8M0FNU, -1)));
    cr_expect_eq(rounded(WF_F8E8M0FNU, 1e-60), 0x1p-127);
    cr_expect_eq(rounded(WF_I4, -100), -8);
    cr_expect(isnan(wf_element_get(WF_I4, NULL)));
    cr_expect_eq(wf_element_set((wf_dtype)DTYPE_COUNT, &(double){0}, 1), WF_ERROR_ARGUMENT);
}

/* Element i has the byte i / period, so bits that the type does not use are set too. */
static ir_value *given_codes(wf_dtype dtype, int64_t count, int64_t period) {
    uint8_t *codes = NEW_ARRAY(memory, uint8_t, count);
    for (int64_t i = 0; i < count; i++) codes[i] = (uint8_t)(i / period);
    return given(ir_constant(builder, ir_tensor(dtype, IR_INTS(count)), codes));
}

/* Every number of six significant bits, which includes every tie, and its neighbours in `dtype`. */
static ir_value *given_ties(wf_dtype dtype) {
    LIST(long double) numbers = {0};
    bool is_integer = dtype_is(dtype, KIND_INTEGER);
    long double step = dtype == WF_F32 ? FLT_EPSILON : DBL_EPSILON;
    for (int exponent = is_integer ? -5 : -135; exponent < (is_integer ? 59 : 125); exponent++)
        for (int significand = 32; significand < 64; significand++)
            for (int side = -1; side <= 1; side++) {
                long double tie = ldexpl(significand, exponent);
                long double number = tie + side * (is_integer ? 1 : tie * step);
                PUSH(memory, numbers, number);
                PUSH(memory, numbers, -number);
            }
    static const long double specials[] = {0,   -0.0L, INFINITY, -INFINITY,
                                           NAN, -NAN,  1e-44L,   1e300L};
    for (int i = 0; i < COUNT_OF(specials); i++) PUSH(memory, numbers, specials[i]);
    return given(array_of(dtype, IR_INTS(numbers.count), numbers.at));
}

Test(narrow, compiled_conversions_round_once) {
    LIST(ir_value *) results = {0};
    ir_value *sources[] = {given_ties(WF_F32), given_ties(WF_F64), given_ties(WF_I64)};
    EACH_NARROW(dtype) {
        for (int i = 0; i < COUNT_OF(sources); i++)
            PUSH(memory, results, ir_convert(builder, sources[i], dtype));
        PUSH(memory, results, ir_convert(builder, given_codes(dtype, 256, 1), WF_F32));
    }
    expect_as_interpreted((ir_values){results.count, results.at});
}

Test(narrow, ops_agree_on_every_pair_of_codes) {
    static const ir_op integer_ops[] = {IR_DIVIDE, IR_POWER, IR_SHIFT_LEFT, IR_SHIFT_RIGHT_LOGICAL,
                                        IR_SHIFT_RIGHT_ARITHMETIC};
    LIST(ir_value *) results = {0};
    EACH_NARROW(dtype) {
        ir_value *x = given_codes(dtype, 65536, 256), *y = given_codes(dtype, 65536, 1);
        if (dtype_is(dtype, KIND_FLOAT)) {
            PUSH(memory, results, ir_binary(builder, IR_NEXT_AFTER, x, y));
            PUSH(memory, results, ir_binary(builder, IR_DIVIDE, x, y));
            PUSH(memory, results,
                 value_of(IR_COMPARE, IR_VALUES(x, y), ATTRIBUTES(IR_INTS(IR_LT), IR_INTS(1)),
                          NULL));
            continue;
        }
        for (int i = 0; i < COUNT_OF(integer_ops); i++)
            PUSH(memory, results, ir_binary(builder, integer_ops[i], x, y));
        PUSH(memory, results, ir_unary(builder, IR_LEADING_ZEROS, y));
    }
    expect_as_interpreted((ir_values){results.count, results.at});
}

Test(narrow, bitcasts_pack_the_first_element_lowest) {
    ir_value *bytes = given(VECTOR(WF_U8, 0x21, 0xf8));
    ir_value *bools = ir_bitcast(builder, bytes, WF_BOOL);
    ir_value *results[] = {ir_bitcast(builder, bytes, WF_I4),
                           ir_bitcast(builder, ir_bitcast(builder, bytes, WF_U2), WF_I8),
                           ir_bitcast(builder, ir_reshape(builder, bools, IR_INTS(4, 4)), WF_U4)};
    const tensor *got = run_compiled(finish((ir_values){3, results}), targets[0]);
    cr_expect(!memcmp(got[0].data, "\x01\x02\x08\x0f", 4));
    cr_expect(!memcmp(got[1].data, "\x21\xf8", 2));
    cr_expect(!memcmp(got[2].data, "\x01\x02\x08\x0f", 4));
}

/* The lowest number is not -infinity here, and adding NaN is not adding -0. */
Test(narrow, identities_are_those_that_the_type_has) {
    ir_value *x = given(VECTOR(WF_F8E4M3FN, -3, -448)), *y = given(VECTOR(WF_F8E8M0FNU, 2, 4));
    ir_value *results[] = {ir_reduce(builder, IR_MAXIMUM, x, IR_INTS(0)),
                           ir_binary(builder, IR_MAXIMUM, x, ir_fill_float(builder, x->type, -NAN)),
                           ir_binary(builder, IR_ADD, y, ir_fill_float(builder, y->type, NAN))};
    const tensor *got = run_compiled(finish((ir_values){3, results}), targets[0]);
    cr_expect_eq(load_real(got[0], 0), -3);
    cr_expect(isnan(load_real(got[1], 0)) && isnan(load_real(got[2], 0)));
}
