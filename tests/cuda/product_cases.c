/* The cases of products, and running one. */
#include "tests/cuda/product_cases.h"

#include "runtime/objects/context.h"
#include "tests/random/program.h"

#define EXPORTED(name, ...)                                    \
    void name(const wf_value *in, wf_value *out, void *user) { \
        (void)user;                                            \
        out[0] = __VA_ARGS__;                                  \
    }
#define FUNCTION(name, ...) static EXPORTED(name, __VA_ARGS__)

static wf_value turned(wf_value x) {
    return wf_swapaxes(x, -1, -2);
}

/* u8 [n, blocks, 16] and scales [n, blocks, 1], with each block's low nibbles before its high. */
static wf_value from_nibbles(wf_value codes, wf_value scales, wf_dtype dtype) {
    wf_value halves[] = {wf_and(codes, wf_int(15)), wf_right_shift(codes, wf_int(4))};
    wf_value numbers = wf_sub(wf_cast(wf_concatenate(2, halves, -1), WF_I8), wf_int(8));
    return wf_reshape(wf_mul(wf_cast(numbers, dtype), scales), WF_DIMS(wf_dim(codes, 0), -1));
}

/* u8 [k, n / 2], with neighbours in one byte. */
static wf_value from_paired_nibbles(wf_value codes) {
    wf_value halves[] = {wf_and(codes, wf_int(15)), wf_right_shift(codes, wf_int(4))};
    return wf_reshape(wf_cast(wf_stack(2, halves, -1), WF_F16), WF_DIMS(wf_dim(codes, 0), -1));
}

EXPORTED(gelu_layer, wf_gelu(wf_add(wf_matmul(in[0], in[1]), in[2])))
EXPORTED(byte_layer, wf_add(wf_matmul_as(in[0], turned(in[1]), WF_I32), in[2]))
EXPORTED(nibble_layer, wf_matmul(in[0], turned(from_nibbles(in[1], in[2], WF_BF16))))
EXPORTED(convolution_layer, wf_relu(wf_add(wf_conv(in[0], in[1], "padding=same"), in[2])))

FUNCTION(layer, wf_add(wf_matmul(in[0], in[1]), in[2]))
FUNCTION(turned_layer, wf_add(wf_matmul(turned(in[0]), turned(in[1])), in[2]))
FUNCTION(bytes_across, wf_matmul_as(turned(in[0]), in[1], WF_I32))
FUNCTION(widened, wf_matmul(in[0], wf_cast(in[1], WF_BF16)))
FUNCTION(paired_nibbles, wf_matmul(in[0], from_paired_nibbles(in[1])))
FUNCTION(q4_0, wf_matmul(in[0], turned(wf_dequantize(wf_and(in[1], wf_int(0x83)), "Q4_0"))))
FUNCTION(strided, wf_conv(in[0], in[1], "padding=1:2, stride=2x1, dilation=1x2"))
FUNCTION(channels_first, wf_conv(in[0], in[1], "padding=same, channels=first"))
FUNCTION(upsampling, wf_conv(in[0], in[1], "padding=1, input_dilation=3x2"))

/* Bit patterns from all over the type, against others. */
static wf_value paired_arithmetic(wf_dtype dtype) {
    wf_value bits = wf_mul(wf_arange(WF_U16, 1 << 12), wf_int(17));
    wf_value x = wf_bitcast(bits, dtype), y = wf_bitcast(wf_mul(bits, wf_int(769)), dtype);
    return wf_stack(3, (wf_value[]){wf_add(x, y), wf_sub(x, y), wf_mul(x, y)}, 0);
}

FUNCTION(bf16_pairs, wf_mul(paired_arithmetic(WF_BF16), in[0]))
FUNCTION(f16_pairs, wf_mul(paired_arithmetic(WF_F16), in[0]))

static const char kernel_gradient[] =
    "func.func @main(%x: tensor<3x9x8x16xbf16>, %g: tensor<3x9x8x24xbf16>)\n"
    "    -> tensor<3x3x16x24xf32> {\n"
    "  %w = stablehlo.convolution(%x, %g) dim_numbers = [f, 0, 1, b]x[i, 0, 1, o]->[0, 1, b, f],\n"
    "    window = {pad = [[1, 1], [1, 1]]}\n"
    "    {batch_group_count = 1 : i64, feature_group_count = 1 : i64}\n"
    "    : (tensor<3x9x8x16xbf16>, tensor<3x9x8x24xbf16>) -> tensor<3x3x16x24xf32>\n"
    "  return %w : tensor<3x3x16x24xf32>\n"
    "}\n";

const product_case product_cases[] = {
    {{"largest tiles", layer, "bf16 120 136, bf16 136 248, bf16 248", "128 by 256"}, 1},
    {{"turned tiles", turned_layer, "f16 200 128, f16 64 200, f16 128 64", ".trans"}, 1},
    {{"whole tiles with a residual", layer, "f32 128 72, f32 72 64, f32 128 64",
      "tiles of 128 by 64"},
     1},
    {{"turned f32 tiles", turned_layer, "f32 70 101, f32 67 70, f32 67", "cp.async.ca"}, 1},
    {{"bytes along the depth", byte_layer, "i8 70 272, i8 90 272, i32 90", "s32.s8.s8"}, 1},
    {{"bytes across", bytes_across, "u8 150 80, u8 150 144", "s32.u8.u8"}, 1},
    {{"depth in many parts", layer, "bf16 3 9000, bf16 9000 8, bf16 8", "weft_reduce"}, 100},
    {{"depth in a few parts", layer, "f32 5 1000, f32 1000 12, f32 12", "weft_add"}, 4},
    {{"widened weights", widened, "bf16 9 288, i8 288 80", "ld.global.v4"}, 1},
    {{"scaled nibbles", nibble_layer, "bf16 3 320, u8 70 10 16, bf16 70 10 1", "fma.rn.bf16x2"}, 1},
    {{"paired nibbles", paired_nibbles, "f16 17 100, u8 100 48", "prmt"}, 1},
    {{"Q4_0 weights", q4_0, "f32 6 160, u8 45 5 18", "prmt"}, 1},
    {{"convolution with borders", convolution_layer, "bf16 2 9 7 16, bf16 3 3 16 24, bf16 24",
      "cp.async.cg"},
     1},
    {{"strided convolution", strided, "f16 2 9 8 3, f16 3 2 3 20", "mma.sync"}, 1},
    {{"channels first", channels_first, "f32 2 8 6 7, f32 12 8 3 3", "cp.async.cg"}, 1},
    {{"transposed convolution", upsampling, "f32 1 5 6 8, f32 2 3 8 9", "cp.async"}, 1},
    {{"gradient of a kernel", NULL, kernel_gradient, "cp.async.cg"}, 1},
    {{"pairs of bf16", bf16_pairs, "bf16", "fma.rn.bf16x2"}, 1},
    {{"pairs of f16", f16_pairs, "f16", "fma.rn.f16x2"}, 1},
    {{0}},
};

/* Returns what the number was. */
static int64_t set_multiprocessors(wf_context *context, int64_t count) {
    grid_costs *costs = &wf_device_default(context)->target.costs.grid;
    int64_t before = costs->multiprocessors;
    costs->multiprocessors = count;
    return before;
}

wf_status product_case_check(const product_case *which) {
    wf_context *context = subjects_context();
    if (!context) return wf_last_status();
    int64_t real = set_multiprocessors(context, which->multiprocessors);
    wf_status status = case_check(&which->program);
    set_multiprocessors(context, real);
    return status;
}

char *product_case_lower(const product_case *which, const char *stage) {
    wf_context *context = subjects_context();
    if (!context) return NULL;
    int64_t real = set_multiprocessors(context, which->multiprocessors);
    wf_array *in[MOST_CASE_ARGUMENTS];
    wf_jit *jit = case_open(&which->program, context, NULL, in);
    char *lowered = wf_jit_lower(jit, *in ? in : NULL, NULL, 0, stage, NULL);
    case_close(jit, in);
    set_multiprocessors(context, real);
    return lowered;
}
