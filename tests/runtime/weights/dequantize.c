/* wf_dequantize, against what the gguf package makes of random blocks. */
#include "tests/runtime/helpers.h"

static void dequantize(const wf_value *in, wf_value *out, void *format) {
    out[0] = wf_dequantize(in[0], format);
}

/* No product in these formats is rounded, so FMAs change nothing. */
Test(dequantize, every_format_has_the_bits_that_the_gguf_package_gives) {
    wf_context *context = CONTEXT("threads=1");
    wf_weights *file =
        wf_weights_open(context, WEFT_SOURCE_DIR "/tests/runtime/weights/blocks.gguf");
    cr_assert_not_null(wf_weights_name(file, 19));
    for (int i = 0; wf_weights_name(file, i); i += 2) {
        const char *format = wf_weights_format(file, wf_weights_name(file, i));
        wf_array *blocks = wf_weights_array(file, wf_weights_name(file, i));
        wf_array *expected = wf_weights_array(file, wf_weights_name(file, i + 1));
        wf_jit *jit = wf_jit_create(context, dequantize, 1, 1, (void *)format);
        wf_array *numbers = call_one(jit, blocks, NULL);
        cr_assert_eq(wf_array_rank(numbers), 2);
        cr_assert_arr_eq(wf_array_dims(numbers), wf_array_dims(expected), 2 * sizeof(int64_t));
        cr_expect_arr_eq(wf_array_data(numbers), wf_array_data(expected), wf_array_bytes(expected),
                         "%s", format);
        wf_array_release(numbers);
        wf_array_release(expected);
        wf_array_release(blocks);
        wf_jit_release(jit);
    }
    wf_weights_release(file);
    wf_context_release(context);
}

static void layer(const wf_value *in, wf_value *out, void *format) {
    out[0] = wf_matmul(wf_dequantize(in[0], format), in[1]);
}

/* NULL on failure. */
static char *fused_layer(const char *format, int64_t blocks, int64_t block_bytes) {
    wf_context *context = CONTEXT("threads=1");
    wf_array *in[] = {wf_array_placeholder(context, WF_U8, WF_DIMS(512, blocks, block_bytes)),
                      wf_array_placeholder(context, WF_F32, WF_DIMS(1024))};
    wf_jit *jit = wf_jit_create(context, layer, 2, 1, (void *)format);
    char *text = wf_jit_lower(jit, in, NULL, 0, "fused", "x86-64-v3");
    wf_jit_release(jit);
    wf_array_release(in[0]);
    wf_array_release(in[1]);
    wf_context_release(context);
    return text;
}

Test(dequantize, a_product_unpacks_the_blocks_in_registers) {
    const struct {
        const char *format;
        int blocks, block_bytes;
    } cases[] = {{"Q4_0", 32, 18}, {"Q4_1", 32, 20}, {"Q5_0", 32, 22}, {"Q5_1", 32, 24},
                 {"Q8_0", 32, 34}, {"Q4_K", 4, 144}, {"Q5_K", 4, 176}, {"Q6_K", 4, 210}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char *text =
            must_exist(fused_layer(cases[i].format, cases[i].blocks, cases[i].block_bytes));
        cr_expect(strstr(text, "in dots of"), "%s: %s", cases[i].format, text);
        wf_string_release(text);
    }
}

Test(dequantize, a_format_that_does_not_fit_is_refused) {
    ASSERT_REFUSED(!fused_layer("Q8_0", 32, 18), WF_ERROR_TYPE, "u8[..., blocks, 34]");
    ASSERT_REFUSED(!fused_layer("F16", 32, 18), WF_ERROR_TYPE, "stored as f16");
    ASSERT_REFUSED(!fused_layer("IQ4_NL", 32, 18), WF_ERROR_UNSUPPORTED, "the format is IQ4_NL");
    ASSERT_REFUSED(!fused_layer(NULL, 32, 18), WF_ERROR_ARGUMENT, "the format is NULL");
}
