/* Ops of several steps, and derivatives, on types too narrow for what is computed on the way. */
#include "tests/tracer/harness.h"

#include <math.h>

enum { MANY = 80000 }; /* past f16's greatest number, 65,504 */

static wf_value many(const char *element) {
    return wf_broadcast_to(array(element), WF_DIMS(MANY));
}

static wf_value last(wf_value x) {
    return wf_index(x, "-1");
}

static wf_value rounded(wf_dtype dtype, double number) {
    return wf_cast(wf_float(number), dtype);
}

#define EXPECT_ROUNDED(actual, dtype, number) EXPECT_SAME(actual, rounded(dtype, number), 0)

TRACED(narrow_types, sums_of_exponentials_do_not_overflow) {
    wf_value x = many("f16[] 1");
    EXPECT_ROUNDED(wf_logsumexp(x, 0), WF_F16, 1 + log(MANY));
    EXPECT_ROUNDED(last(wf_softmax(x, 0)), WF_F16, 1.0 / MANY);
    EXPECT_ROUNDED(last(wf_log_softmax(x, 0)), WF_F16, -log(MANY));
    EXPECT_ROUNDED(last(wf_softmax(many("bf16[] 1"), 0)), WF_BF16, 1.0 / MANY);
}

FUNCTION(mean_of_devices) {
    out[0] = wf_pmean(in[0], "a");
}

static wf_value averaged_over_devices(wf_value x) {
    wf_shard_map(mean_of_devices, NULL, 1, &x, 1, &x, "a=2", "a", NULL);
    return x;
}

TRACED(narrow_types, averages_do_not_overflow) {
    EXPECT(wf_mean(many("f16[] 3"), 0), "f16[] 3");
    EXPECT(wf_std(array("f16[2] -1000 1000"), 0), "f16[] 1000");
    EXPECT(wf_avg_pool(array("f16[1,2,1] 60000 60000"), "size=2"), "f16[1,1,1] 60000");
    wf_value image = wf_reshape(many("f16[] 0.5"), WF_DIMS(1, 200, 400, 1));
    EXPECT(wf_avg_pool(image, "size=200x400"), "f16[1,1,1,1] 0.5");
    EXPECT(averaged_over_devices(array("f16[2] 60000 60000")), "f16[1] 60000");
    EXPECT(averaged_over_devices(array("i8[2] 100 120")), "f32[1] 110");
}

TRACED(narrow_types, products_keep_their_partial_results) {
    wf_value factors = array("f16[4] 512 512 512 0.000244140625");
    EXPECT(wf_prod(factors, 0), "f16[] 32768");
    EXPECT(last(wf_cumprod(factors, 0)), "f16[] 32768");
    EXPECT_ROUNDED(wf_pow(array("f16[] 512"), wf_int(-2)), WF_F16, 1.0 / (512 * 512));
    EXPECT_ROUNDED(wf_pow(array("bf16[] 1.0078125"), wf_int(500)), WF_BF16, pow(1.0078125, 500));
    wf_value large = array("f16[1] 512"), small = array("f16[1] 0.0625");
    EXPECT(wf_einsum("i,i,i->", WF_VALUES(large, large, small)), "f16[] 16384");
    EXPECT(wf_einsum("i,j->j", WF_VALUES(many("f16[] 1"), small)), "f16[1] 5000");
    EXPECT(wf_cholesky(array("f16[1,1] 40000")), "f16[1,1] 200");
    EXPECT(wf_floor_div(array("bf16[] 130"), array("bf16[] 1.0546875")), "bf16[] 123");
}

TRACED(narrow_types, integers_do_not_wrap_on_the_way_to_a_float) {
    EXPECT(wf_gelu(array("i8[2] 6 100")), "f32[2] 6 100");
    EXPECT_NEAR(wf_logaddexp(array("u8[] 1"), array("u8[] 200")), "f32[] 200", 1e-6);
    EXPECT(wf_cholesky(array("i8[1,1] 100")), "f32[1,1] 10");
    EXPECT_SAME(wf_linspace(WF_I32, 0, 49, 50), wf_arange(WF_I32, 50), 0);
    EXPECT(last(wf_linspace(WF_F16, 0, 1, MANY)), "f16[] 1");
}

typedef wf_value unary(wf_value x);

FUNCTION(sum_of_function) {
    out[0] = wf_sum((*(unary **)user)(in[0]), WF_ALL);
}

static wf_value gradient(unary *function, wf_value x) {
    wf_grad(sum_of_function, (void *)&function, 1, &x, NULL, &x);
    return x;
}

static wf_value greatest(wf_value x) {
    return wf_max(x, 0);
}

static wf_value smooth_greatest(wf_value x) {
    return wf_logsumexp(x, 0);
}

static wf_value scattered_greatest(wf_value x) {
    wf_value places = wf_zeros(WF_I32, wf_rank(x), wf_shape(x));
    return wf_scatter(wf_zeros(wf_dtype_of(x), WF_DIMS(1)), 1, &places, x, WF_SCATTER_MAX);
}

static wf_value first_many_times(wf_value x) {
    return wf_take(x, wf_zeros(WF_I32, WF_DIMS(8192)), 0);
}

TRACED(narrow_types, derivatives_count_many_ties) {
    EXPECT_ROUNDED(last(gradient(greatest, many("f16[] 1"))), WF_F16, 1.0 / MANY);
    EXPECT_ROUNDED(last(gradient(smooth_greatest, many("f16[] 1"))), WF_F16, 1.0 / MANY);
    EXPECT_ROUNDED(last(gradient(scattered_greatest, many("bf16[] 1"))), WF_BF16, 1.0 / MANY);
    EXPECT(gradient(first_many_times, array("bf16[2] 1 2")), "bf16[2] 8192 0");
    EXPECT(gradient(first_many_times, array("f16[2] 1 2")), "f16[2] 8192 0");
}

static wf_value angle(wf_value y) {
    return wf_atan2(y, wf_int(512));
}

TRACED(narrow_types, derivatives_square_large_numbers) {
    wf_value x = array("f16[] 512");
    EXPECT_ROUNDED(gradient(wf_asinh, x), WF_F16, 1.0 / 512);
    EXPECT_ROUNDED(gradient(wf_atan, x), WF_F16, 1.0 / (512 * 512));
    EXPECT_ROUNDED(gradient(angle, x), WF_F16, 1.0 / 1024);
    EXPECT(gradient(wf_gelu, x), "f16[] 1");
}

/* 16 uniform draws all fall in the first quarter with a chance of 2^-32. */
TRACED(narrow_types, a_draw_reaches_every_one_of_many_classes) {
    enum { DRAWS = 16, CLASSES = 2048 };
    wf_value logits = wf_broadcast_to(array("bf16[] 0"), WF_DIMS(DRAWS, CLASSES));
    wf_value drawn = wf_random_categorical(wf_random_key(wf_int(1)), logits, -1);
    EXPECT(wf_greater(wf_max(drawn, 0), wf_int(CLASSES / 4)), "bool[] 1");
}

TRACED(narrow_types, products_are_summed_in_the_type_that_is_asked_for) {
    wf_value x = array("i8[2] 100 -100"), y = array("u8[2] 255 5");
    EXPECT(wf_matmul_as(x, x, WF_I32), "i32[] 20000");
    EXPECT(wf_matmul_as(x, y, WF_I32), "i32[] 25000");
    EXPECT(wf_matmul_as(array("f8e4m3fn[2] 448 1"), array("f8e5m2[2] 1024 3"), WF_F32),
           "f32[] 458755");
    EXPECT(wf_dot_general(array("i4[2] -8 7"), array("i4[2] -8 7"), 0, NULL, 0, NULL, WF_DIMS(0),
                          WF_DIMS(0), WF_I8),
           "i8[2] 64 49");
}

FAILING(narrow_types, floats_are_not_summed_as_integers, WF_ERROR_TYPE, "cannot be summed as i32") {
    wf_matmul_as(array("f32[1] 1"), array("f32[1] 1"), WF_I32);
}

TRACED(narrow_types, a_narrow_type_takes_in_plain_numbers) {
    EXPECT(wf_add(array("f8e4m3fn[2] 1 16"), wf_float(0.5)), "f8e4m3fn[2] 1.5 16");
    EXPECT(wf_mul(array("i32[1] 3"), array("f4e2m1fn[1] 0.5")), "f4e2m1fn[1] 1.5");
    EXPECT(wf_add(array("i4[2] 7 -8"), wf_int(1)), "i4[2] -8 -7");
}

FAILING(narrow_types, a_narrow_float_is_not_widened_unasked, WF_ERROR_TYPE,
        "f8e5m2 and f16 have no common type") {
    wf_add(array("f8e5m2[1] 1"), array("f16[1] 1"));
}

FAILING(narrow_types, a_narrow_integer_is_not_widened_unasked, WF_ERROR_TYPE, "no common type") {
    wf_mul(array("i4[1] 1"), wf_float(0.5));
}
