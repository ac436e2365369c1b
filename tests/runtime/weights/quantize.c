/* wf_quantize_activations. */
#include "tests/runtime/helpers.h"

typedef struct {
    int axis;
    int64_t block;
} blocking;

static void quantize(const wf_value *in, wf_value *out, void *user) {
    const blocking *how = user;
    out[0] = wf_quantize_activations(in[0], how->axis, how->block);
}

static void sum_of_squares(const wf_value *in, wf_value *out, void *user) {
    quantize(in, out, user);
    out[0] = wf_sum(wf_square(out[0]), WF_ALL);
}

static void gradient(const wf_value *in, wf_value *out, void *user) {
    wf_grad(sum_of_squares, user, 1, in, NULL, out);
}

/* Whether the call succeeds. */
static bool apply(wf_fn *function, blocking how, float *result) {
    static const float x[2][4] = {{127, 2.25F, -508, 7}, {0, 0, 254, -63.5F}};
    wf_context *context = CONTEXT("threads=1");
    wf_array *in = wf_array_from_host(context, WF_F32, WF_DIMS(2, 4), x), *out = NULL;
    wf_jit *jit = wf_jit_create(context, function, 1, 1, &how);
    bool fine = !wf_jit_call(jit, &in, &out) && !wf_array_to_host(out, result, sizeof x);
    wf_array_release(in);
    wf_array_release(out);
    wf_jit_release(jit);
    wf_context_release(context);
    return fine;
}

static void assert_gives(wf_fn *function, blocking how, const float wanted[8]) {
    float got[8];
    cr_assert(apply(function, how, got), "%s", wf_last_error());
    for (int i = 0; i < 8; i++) cr_assert_eq(got[i], wanted[i], "%d: %g", i, (double)got[i]);
}

Test(quantize, a_block_is_rounded_to_a_127th_of_its_largest) {
    assert_gives(quantize, (blocking){-1, 2}, (float[]){127, 2, -508, 8, 0, 0, 254, -64});
    assert_gives(quantize, (blocking){1, 0}, (float[]){128, 4, -508, 8, 0, 0, 254, -64});
    assert_gives(gradient, (blocking){1, 2}, (float[]){254, 4, -1016, 16, 0, 0, 508, -128});
    float unused[8];
    ASSERT_REFUSED(!apply(quantize, (blocking){1, 3}, unused), WF_ERROR_ARGUMENT,
                   "a block of 3 does not divide axis 1");
}

static void layer(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_matmul(wf_dequantize(in[0], "Q4_0"), wf_quantize_activations(in[1], 0, 32));
}

Test(quantize, a_product_with_quantised_weights_sums_integers) {
    wf_context *context = CONTEXT("threads=1");
    wf_array *in[] = {wf_array_placeholder(context, WF_U8, WF_DIMS(64, 4, 18)),
                      wf_array_placeholder(context, WF_BF16, WF_DIMS(128, 16))};
    wf_jit *jit = wf_jit_create(context, layer, 2, 1, NULL);
    char *text = must_exist(wf_jit_lower(jit, in, NULL, 0, "kernels", "x86-64-v3"));
    ASSERT_CONTAINS(text, "integer sums scaled");
    wf_string_release(text);
    wf_jit_release(jit);
    wf_array_release(in[0]);
    wf_array_release(in[1]);
    wf_context_release(context);
}
