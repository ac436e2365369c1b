/* Attention on a GPU: how it is split, and what it saves. cases.c has its results. */
#include "tests/cuda/attention_cases.h"
#include "tests/cuda/cases.h"
#include "tests/cuda/fixture.h"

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
