/* Attention on a GPU: how it is split, and what it saves. cases.c has its results. */
#include "tests/cuda/attention_cases.h"
#include "tests/cuda/cases.h"
#include "tests/cuda/fixture.h"

#include <math.h>

static int count_sweeps(const gpu_case *which, const char *arch) {
    char *fused = must_exist(case_lower(which, "fused", arch));
    int count = 0;
    for (const char *at = fused; (at = strstr(at + 1, "attention over"));) count++;
    wf_string_release(fused);
    return count;
}

Test(attention, it_takes_few_sweeps_or_else_stays_as_products) {
    static const char narrow[] = "bf16 128 2 64, bf16 128 2 64, bf16 128 2 64";
    static const char widest[] = "f64 128 1 256, f64 128 1 256, f64 128 1 256";
    cr_expect_eq(count_sweeps(&(gpu_case){"softmax", causal_attention, narrow}, "sm_80"), 1);
    cr_expect_eq(count_sweeps(&(gpu_case){"gradient", causal_gradient, narrow}, "sm_80"), 3);
    cr_expect_eq(count_sweeps(&(gpu_case){"too wide", causal_gradient, widest}, "sm_75"), 0);
}

/* Its terms may pass the end of f16, though its result does not. */
static void widened_triangle(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value wide[] = {wf_cast(in[0], WF_F32), wf_cast(in[1], WF_F32)};
    wf_value position = wf_arange(WF_I32, wf_dim(in[0], 0));
    wf_value terms = wf_where(wf_less_equal(position, wf_expand_dims(position, 1)),
                              wf_mul(wf_einsum("td,sd->ts", 2, wide), wf_float(4096)), wf_float(0));
    out[0] = wf_cast(wf_div(wf_matmul(terms, wf_cast(in[2], WF_F32)), wf_float(4096)), WF_F16);
}

Test(attention, terms_that_were_widened_for_their_range_stay_wide) {
    const gpu_case triangle = {"triangle", widened_triangle, "f16 96 8, f16 96 8, f16 96 8",
                               .tolerance = 1e-9};
    show_four_gpus();
    setenv("WEFT_BACKEND", "cuda", 1);
    cr_assert_eq(count_sweeps(&triangle, "sm_80"), 1);
    cr_assert_eq(case_check(&triangle), WF_OK, "%s", wf_last_error());
}

/* A weight of 0 would not hide a NaN that was read. */
Test(attention, hidden_tiles_are_not_read) {
    static float zeros[128][8], values[128][8], results[128][8];
    values[127][0] = NAN;
    wf_context *context = GPUS("cache=off");
    wf_array *keys = wf_array_from_host(context, WF_F32, WF_DIMS(128, 1, 8), zeros);
    wf_array *in[] = {keys, keys, wf_array_from_host(context, WF_F32, WF_DIMS(128, 1, 8), values)};
    wf_array *out = NULL;
    wf_jit *jit = wf_jit_create(context, causal_attention, 3, 1, NULL);
    cr_assert_eq(wf_jit_call(jit, in, &out), WF_OK, "%s", wf_last_error());
    cr_assert_eq(wf_array_to_host(out, results, sizeof results), WF_OK, "%s", wf_last_error());
    cr_assert_eq(results[63][0], 0);
    cr_assert(isnan(results[127][0]));
    wf_array_release(out);
    wf_array_release(in[2]);
    wf_array_release(keys);
    wf_jit_release(jit);
    wf_context_release(context);
}

/* The scores alone would take 256 KiB. */
Test(attention, a_gradient_runs_in_less_memory_than_the_scores) {
    wf_context *context = GPUS("memory_limit=192KiB");
    const gpu_case gradient = {"gradient", causal_gradient,
                               "f32 256 1 8, f32 256 1 8, f32 256 1 8"};
    wf_array *in[MOST_CASE_ARGUMENTS], *out = NULL;
    wf_jit *jit = case_open(&gradient, context, wf_device_find(context, "cuda:0"), in);
    cr_assert_eq(wf_jit_call(jit, in, &out), WF_OK, "%s", wf_last_error());
    static float results[3][256][8];
    cr_assert_eq(wf_array_to_host(out, results, sizeof results), WF_OK, "%s", wf_last_error());
    /* With zeros for arguments, only the last query sees the last value, as one of 256. */
    cr_assert_float_eq(results[2][255][7], 1.0F / 256, 1e-9F);
    wf_array_release(out);
    case_close(jit, in);
    wf_context_release(context);
}
