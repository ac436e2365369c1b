/* The cases, and running one. */
#include "tests/cuda/cases.h"

#include "ir/text/text.h"
#include "runtime/objects/api.h"
#include "tests/cuda/attention_cases.h"
#include "tests/cuda/loop_cases.h"
#include "tests/cuda/product_cases.h"
#include "tests/random/program.h"

#include <stdlib.h>
#include <string.h>

#define FUNCTION(name, ...)                                           \
    static void name(const wf_value *in, wf_value *out, void *user) { \
        (void)user;                                                   \
        out[0] = __VA_ARGS__;                                         \
    }

FUNCTION(product, wf_matmul(in[0], in[1]))
FUNCTION(dense, wf_relu(wf_add(wf_matmul(in[0], in[1]), in[2])))
FUNCTION(transposed_product, wf_einsum("km,nk->mn", WF_VALUES(in[0], in[1])))
FUNCTION(sliced_product, wf_matmul(wf_index(in[0], "1:, 3:"), wf_index(in[1], ":, 1:-2")))
FUNCTION(convolution, wf_conv(in[0], in[1], "padding=same"))
FUNCTION(attention,
         wf_matmul(wf_softmax(wf_einsum("bqd,bkd->bqk", WF_VALUES(in[0], in[1])), -1), in[2]))
FUNCTION(gelu, wf_gelu(wf_add(in[0], in[1])))
FUNCTION(softmax, wf_softmax(in[0], -1))
FUNCTION(centred, wf_sub(in[0], wf_max(in[0], wf_keep(-1))))
FUNCTION(layer_norm, wf_div(wf_sub(in[0], wf_mean(in[0], wf_keep(-1))), wf_std(in[0], wf_keep(-1))))
FUNCTION(spectrum, wf_abs(wf_rfft(in[0], 2)))
FUNCTION(signal_of, wf_irfft(wf_complex(in[0], in[1]), 2, 2 * wf_dim(in[0], -1) - 2))
FUNCTION(waves, wf_fft(wf_complex(in[0], in[1]), 1))
FUNCTION(real_waves, wf_real(wf_fft(wf_complex(in[0], in[1]), 1)))
FUNCTION(total, wf_sum(in[0], WF_ALL))
FUNCTION(column_sums, wf_sum(in[0], 0))
FUNCTION(middle_sums, wf_sum(in[0], 1))
FUNCTION(column_argmax, wf_argmax(in[0], 0))
FUNCTION(planes, wf_transpose(in[0], 3, (int64_t[]){2, 0, 1}))
FUNCTION(side_by_side,
         wf_concatenate(WF_VALUES(in[0], in[1], wf_neg(in[0]), wf_abs(in[1]), in[0], in[1]), 1))
FUNCTION(row_argmax, wf_argmax(in[0], -1))
FUNCTION(transpose_add, wf_add(wf_swapaxes(in[0], -1, -2), in[1]))
FUNCTION(running_sum, wf_cumsum(in[0], -1))
FUNCTION(running_column_sum, wf_cumsum(in[0], 0))
FUNCTION(running_maximum,
         wf_cummax(wf_add(in[0], wf_div(wf_arange(WF_F32, wf_dim(in[0], -1)), wf_float(64))), -1))
FUNCTION(add_at, wf_scatter(in[0], 1, &in[1], in[2], WF_SCATTER_ADD))
FUNCTION(set_at, wf_scatter(in[0], 1, &in[1], in[2], WF_SCATTER_SET))
FUNCTION(multiply_at, wf_scatter(in[0], 1, &in[1], wf_or(in[2], wf_int(1)), WF_SCATTER_MUL))
FUNCTION(least_at, wf_scatter(in[0], 1, &in[1], in[2], WF_SCATTER_MIN))

/* The arguments have few values, and a sort needs many. */
static wf_value scrambled(wf_value x) {
    wf_value steps = wf_mod(wf_mul(wf_arange(WF_I32, wf_dim(x, -1)), wf_int(7919)), wf_int(10007));
    return wf_mul(x, steps);
}

FUNCTION(sorted, wf_sort(scrambled(in[0]), -1))
FUNCTION(sorting_order, wf_argsort(scrambled(in[0]), -1))
FUNCTION(short_keys_order, wf_argsort(wf_cast(scrambled(in[0]), WF_I16), -1))
FUNCTION(largest, wf_top_k(scrambled(in[0]), 20, NULL))
FUNCTION(roll_and_add, wf_add(wf_roll(in[0], 1, 0), in[1]))

static void many_trips(const wf_value *in, wf_value *out, void *user) {
    wf_fori(wf_int(0), wf_int(301), roll_and_add, user, 1, in, out);
}

static const char tf32_product[] =
    "func.func @main(%a: tensor<70x52xf32>, %b: tensor<52x90xf32>) -> tensor<70x90xf32> {\n"
    "  %c = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0], algorithm = <\n"
    "    lhs_precision_type = tf32, rhs_precision_type = tf32, accumulation_type = f32,\n"
    "    lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 1,\n"
    "    allow_imprecise_accumulation = false>\n"
    "    : (tensor<70x52xf32>, tensor<52x90xf32>) -> tensor<70x90xf32>\n"
    "  return %c : tensor<70x90xf32>\n"
    "}\n";

static const char sort_by_difference[] =
    "func.func @main(%x: tensor<2100x2xf32>) -> tensor<2100x2xf32> {\n"
    "  %y = \"stablehlo.sort\"(%x) <{dimension = 0 : i64, is_stable = true}> ({\n"
    "  ^bb0(%a: tensor<f32>, %b: tensor<f32>):\n"
    "    %p = stablehlo.abs %a : tensor<f32>\n"
    "    %q = stablehlo.abs %b : tensor<f32>\n"
    "    %d = stablehlo.subtract %p, %q : tensor<f32>\n"
    "    %z = stablehlo.constant dense<0.0> : tensor<f32>\n"
    "    %r = stablehlo.compare LT, %d, %z : (tensor<f32>, tensor<f32>) -> tensor<i1>\n"
    "    stablehlo.return %r : tensor<i1>\n"
    "  }) : (tensor<2100x2xf32>) -> tensor<2100x2xf32>\n"
    "  return %y : tensor<2100x2xf32>\n"
    "}\n";

/* Composes the maps v -> a v + b, which is associative and does not commute. */
#define COMPOSE(type, result)                                                             \
    "  ^bb0(%a: tensor<i32>, %b: tensor<i32>, %c: tensor<i32>, %d: tensor<i32>):\n"       \
    "    %ac = stablehlo.multiply %a, %c : tensor<i32>\n"                                 \
    "    %bc = stablehlo.multiply %b, %c : tensor<i32>\n"                                 \
    "    %sum = stablehlo.add %bc, %d : tensor<i32>\n"                                    \
    "    stablehlo.return %ac, %sum : tensor<i32>, tensor<i32>\n"                         \
    "  }) : (" type ", " type ", tensor<i32>, tensor<i32>) -> (" result ", " result ")\n" \
    "  return %r#1 : " result "\n}\n"
#define ODD_FACTORS(type, result)                                   \
    "func.func @main(%x: " type ", %y: " type ") -> " result " {\n" \
    "  %one = stablehlo.constant dense<1> : tensor<i32>\n"          \
    "  %zero = stablehlo.constant dense<0> : tensor<i32>\n"         \
    "  %ones = stablehlo.constant dense<1> : " type "\n"            \
    "  %odd = stablehlo.or %x, %ones : " type "\n"

static const char ordered_reduction[] =
    ODD_FACTORS("tensor<13004xi32>",
                "tensor<i32>") "  %r:2 = \"stablehlo.reduce\"(%odd, %y, %one, %zero) <{dimensions "
                               "= array<i64: 0>}> ({\n" COMPOSE("tensor<13004xi32>", "tensor<i32>");

static const char ordered_scan[] =
    ODD_FACTORS("tensor<515x32xi32>",
                "tensor<515x32xi32>") "  %r:2 = \"stablehlo.reduce_window\"(%odd, %y, %one, %zero) "
                                      "<{window_dimensions =\n"
                                      "    array<i64: 515, 1>, padding = dense<[[514, 0], [0, 0]]> "
                                      ": tensor<2x2xi64>}> ({\n" COMPOSE("tensor<515x32xi32>",
                                                                         "tensor<515x32xi32>");

/* Of single f32 elements, at indices of which some are out of range. */
#define SCATTER(count, op, a, b)                                                                   \
    "  %r = \"stablehlo.scatter\"(%x, %i, %u) <{scatter_dimension_numbers = #stablehlo.scatter<\n" \
    "    inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = "      \
    "1>}>\n"                                                                                       \
    "  ({ ^bb0(%old: tensor<f32>, %new: tensor<f32>):\n"                                           \
    "    %c = stablehlo." op " " a ", " b " : tensor<f32>\n"                                       \
    "    stablehlo.return %c : tensor<f32>\n"                                                      \
    "  }) : (tensor<5xf32>, tensor<" count "xi32>, tensor<" count "xf32>) -> tensor<5xf32>\n"

static const char ordered_scatter[] =
    "func.func @main(%x: tensor<5xf32>, %i: tensor<301xi32>, %u: tensor<301xf32>)\n"
    "    -> tensor<5xf32> {\n" SCATTER("301", "subtract", "%new",
                                       "%old") "  return %r : tensor<5xf32>\n}\n";

/* The result's bits would differ in NaNs, so its reciprocal shows the signs of its zeros. */
#define SPECIAL_EXTREMES(op, far)                                                                 \
    "func.func @main(%y: tensor<5xf32>) -> tensor<5xf32> {\n"                                     \
    "  %x = stablehlo.constant dense<[0xFFC00000, 0x7FC00000, " far ", " far ", " far "]>\n"      \
    "    : tensor<5xf32>\n"                                                                       \
    "  %j = stablehlo.constant dense<[0, 0, 1, 1, 2, 2, 3, 3, 4, 4]> : tensor<10xi32>\n"          \
    "  %v = stablehlo.constant dense<[1.0, -1.0, 1.0, -1.0, 0xFFC00000, 1.0, -1.0, 0x7FC00000,\n" \
    "    0.0, -0.0]> : tensor<10xf32>\n"                                                          \
    "  %i = stablehlo.concatenate %j, %j, %j, %j, dim = 0 : (tensor<10xi32>, tensor<10xi32>,\n"   \
    "    tensor<10xi32>, tensor<10xi32>) -> tensor<40xi32>\n"                                     \
    "  %w = stablehlo.concatenate %v, %v, %v, %v, dim = 0 : (tensor<10xf32>, tensor<10xf32>,\n"   \
    "    tensor<10xf32>, tensor<10xf32>) -> tensor<40xf32>\n"                                     \
    "  %u = stablehlo.optimization_barrier %w : tensor<40xf32>\n" SCATTER(                        \
        "40", op, "%old", "%new") "  %ones = stablehlo.constant dense<1.0> : tensor<5xf32>\n"     \
                                  "  %q = stablehlo.divide %ones, %r : tensor<5xf32>\n"           \
                                  "  return %q : tensor<5xf32>\n}\n"

/* Sorts positions under a < that NaNs make no order, and then again to show that none was lost. */
static const char sort_among_nans[] =
    "func.func @main(%x: tensor<4500xf32>) -> tensor<4500xi16> {\n"
    "  %roots = stablehlo.sqrt %x : tensor<4500xf32>\n"
    "  %i = stablehlo.iota dim = 0 : tensor<4500xi16>\n"
    "  %y:2 = \"stablehlo.sort\"(%roots, %i) <{dimension = 0 : i64}> ({\n"
    "  ^bb0(%a: tensor<f32>, %b: tensor<f32>, %c: tensor<i16>, %d: tensor<i16>):\n"
    "    %r = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>\n"
    "    stablehlo.return %r : tensor<i1>\n"
    "  }) : (tensor<4500xf32>, tensor<4500xi16>) -> (tensor<4500xf32>, tensor<4500xi16>)\n"
    "  %z = \"stablehlo.sort\"(%y#1) <{dimension = 0 : i64}> ({\n"
    "  ^bb0(%a: tensor<i16>, %b: tensor<i16>):\n"
    "    %r = stablehlo.compare LT, %a, %b : (tensor<i16>, tensor<i16>) -> tensor<i1>\n"
    "    stablehlo.return %r : tensor<i1>\n"
    "  }) : (tensor<4500xi16>) -> tensor<4500xi16>\n"
    "  return %z : tensor<4500xi16>\n"
    "}\n";

const gpu_case checked_cases[] = {
    {"ragged tiles", dense, "f32 2 67 37, f32 2 37 70, f32 70", "fma.rn.f32"},
    {"transposed f64 tiles", transposed_product, "f64 40 66, f64 72 40", "fma.rn.f64"},
    {"integer tiles", product, "i32 65 33, i32 33 68", "bar.sync"},
    {"f16 tensor cores", dense, "f16 70 72, f16 72 91, f16 91", "m16n8k16.row.col.f32.f16"},
    {"bf16 tensor cores", transposed_product, "bf16 41 67, bf16 80 41",
     "m16n8k16.row.col.f32.bf16"},
    {"tf32 tensor cores", NULL, tf32_product, "m16n8k8.row.col.f32.tf32"},
    {"convolution", convolution, "f32 2 9 7 8, f32 3 3 8 20", "bar.sync"},
    {"plain product", sliced_product, "f32 257 259, f32 256 259", "bar.sync"},
    {"plain transposed product", transposed_product, "bf16 256 264, bf16 256 256", "mma.sync"},
    {"attention's gradient on tensor cores", padded_gradient,
     "f16 258 1 16, f16 258 1 16, f16 258 1 16", "ex2.approx", 0.02},
    {"attention's gradient", causal_gradient, "f32 35 2 7, f32 99 1 7, f32 99 1 5", "shfl.sync",
     1e-4},
    {"decoding in parts", decoding, "bf16 2 1 3 24, bf16 2 530 1 24, bf16 2 530 1 24", "mma.sync",
     0.02},
    {"attention with empty rows", capped_window, "f32 90 1 8, f32 520 1 8, f32 520 1 8", "bar.red",
     1e-4},
    {"FFT with a computed chirp", spectrum, "f64 1 4099", "fma.rn.f64", 1e-10},
    {"FFT of two axes", spectrum, "f32 2 18 40", "fma.rn.f32", 1e-3},
    {"inverse real FFT", signal_of, "f32 3 17 46, f32 3 17 46", "weft_fourier", 1e-5},
    {"FFT in two steps", real_waves, "f64 4480, f64 4480", "weft_fourier", 1e-10},
    {"many short FFTs", real_waves, "f32 301 12, f32 301 12", "weft_fourier", 1e-4},
    {"vector map", gelu, "f32 37 64, f32 64", "ld.global.v4", 1e-5},
    {"rows in part of a warp", softmax, "f32 37 60", "shfl.sync", 1e-6},
    {"rows in several warps", softmax, "f32 5 1001", "st.shared", 1e-6},
    {"rows of bytes", centred, "i8 3 4104", "shfl.sync"},
    {"layer norm", layer_norm, "f64 7 768", "st.shared", 1e-12},
    {"long sum", total, "f32 70001", "shfl.sync"},
    {"column sums", column_sums, "bf16 900 72", "add"},
    {"columns in teams", column_argmax, "f32 401 32", "st.shared"},
    {"sums of a middle axis", middle_sums, "f32 7 90 5", "shfl.sync"},
    {"reducer that does not commute", NULL, ordered_reduction, "shfl.sync"},
    {"argmax", row_argmax, "f32 3 2500", "shfl.sync"},
    {"transposing tiles", transpose_add, "f32 2 45 70, f32 70 45", "st.shared"},
    {"narrow transposing tiles", planes, "u8 2 300 3", "st.shared"},
    {"scan that does not commute", NULL, ordered_scan, "st.shared"},
    {"narrow columns joined", side_by_side, "i16 301 1, i16 301 3", "weft_join_columns"},
    {"warp scans", running_sum, "i64 11 77", "shfl.sync"},
    {"column scans", running_column_sum, "f32 50 33", "add"},
    {"long scan", running_maximum, "f32 17001", "shfl.sync"},
    {"atomic sums", add_at, "f32 9 5, i32 300, f32 300 5", "global.add.f32"},
    {"widened atomics", least_at, "i8 9 40, i32 33, i8 33 40", "global.min.s32"},
    {"overwriting scatter", set_at, "f16 4 5, i32 300, f16 300 5", "global.max.s32"},
    {"scatter in order", least_at, "f32 9 40, i32 31, f32 31 40", "st.global"},
    {"float minima", least_at, "f64 9 40, i32 35, f64 35 40", "global.max.u64"},
    {"minima of NaNs and zeros", NULL, SPECIAL_EXTREMES("minimum", "9.0"), "global.min.s32"},
    {"maxima of NaNs and zeros", NULL, SPECIAL_EXTREMES("maximum", "-9.0"), "global.max.s32"},
    {"histogram in copies", add_at, "i32 7, i32 4100, i32 4100", "shared.add"},
    {"products of bytes", multiply_at, "i8 5 3, i32 70, i8 70 3", "global.cas.b32"},
    {"scatter by sorted runs", NULL, ordered_scatter, "weft_sort_keys"},
    {"short sorts", sorted, "f32 3 333", "st.shared"},
    {"long sort", sorted, "i32 9001", "max.u32"},
    {"radix sort", short_keys_order, "i32 8200", "vote.sync"},
    {"argsort", sorting_order, "f32 2 1030", "st.shared"},
    {"top k of a long row", largest, "i32 2 5000", "st.shared"},
    {"sort with a comparator", NULL, sort_by_difference, "weft_merge"},
    {"sort among NaNs", NULL, sort_among_nans, "weft_merge"},
    {"loop that swaps its state", many_trips, "i32 100", "weft_persistent"},
    {"recurrent rows", recurrent_cell, "f32 5 3 36, f32 72 72", "weft_persistent", 1e-5},
    {"while in one block", halving, "i32 37 45", "weft_persistent"},
    {"nested control", mixed_trips, "i32 9 13, i32 9", "weft_persistent"},
    {"ragged rows in a loop", diffusion, "i32 1301 7", "weft_persistent"},
    {"attention in a loop", repeated_attention, "f32 4 1 8, f32 100 1 8", "weft_persistent", 1e-4},
    {"counter that rides", counted_turns, "i32 120 301", "weft_with_rider"},
    {"batch of solves", batched_solve, "f32 1201 3 3, f32 1201 3 2", "weft_panels", 1e-4},
    {"batch of Cholesky", batched_cholesky, "f64 5 19 19", "weft_panels", 1e-12},
    {"solves in a loop", repeated_solve, "f32 40 3 3, f32 40 3 2", "weft_persistent", 1e-3},
    {"batch of eigenvalues", batched_eigenvalues, "f32 5 14 14", "weft_jacobi", 1e-4},
    {"batch of singular values", batched_singular_values, "f64 7 9 5", "weft_jacobi", 1e-11},
    {"batch of QR", batched_qr, "f32 7 11 11", "weft_panels", 1e-4},
    {0},
};

const gpu_case timed_cases[] = {
    {"f32 matmul", product, "f32 4096 4096, f32 4096 4096"},
    {"bf16 matmul", product, "bf16 4096 4096, bf16 4096 4096"},
    {"f32 dense layer", dense, "f32 4096 4096, f32 4096 4096, f32 4096"},
    {"bf16 dense layer", dense, "bf16 4096 4096, bf16 4096 4096, bf16 4096"},
    {"bf16 gelu layer", gelu_layer, "bf16 4096 4096, bf16 4096 4096, bf16 4096"},
    {"i8 layer", byte_layer, "i8 4096 4096, i8 4096 4096, i32 4096"},
    {"8 rows by bf16", dense, "bf16 8 4096, bf16 4096 4096, bf16 4096"},
    {"8 rows by 4 bits", nibble_layer, "bf16 8 4096, u8 4096 128 16, bf16 4096 128 1"},
    {"bf16 convolution", convolution_layer, "bf16 64 28 28 256, bf16 3 3 256 256, bf16 256"},
    {"attention", attention, "f32 16 1024 64, f32 16 1024 64, f32 16 1024 64"},
    {"causal bf16 attention", causal_attention,
     "bf16 8 2048 16 128, bf16 8 2048 16 128, bf16 8 2048 16 128"},
    {"convolution", convolution, "f32 32 56 56 64, f32 3 3 64 128"},
    {"gelu", gelu, "f32 8192 4096, f32 4096"},
    {"softmax", softmax, "f32 8192 4096"},
    {"layer norm", layer_norm, "f32 32768 1024"},
    {"column sums", column_sums, "f32 32768 1024"},
    {"transpose", transpose_add, "f32 4096 8192, f32 8192 4096"},
    {"cumulative sum", running_sum, "f32 16777216"},
    {"scatter", add_at, "f32 50000 256, i32 65536, f32 65536 256"},
    {"segment minima", least_at, "f32 2000, i32 4194304, f32 4194304"},
    {"sort", sorted, "f32 16777216"},
    {"argsort of rows", sorting_order, "f32 256 16384"},
    {"top k", largest, "f32 64 128000"},
    {"loop", many_trips, "i32 4096"},
    {"FFT of rows", waves, "f32 4096 2048, f32 4096 2048"},
    {"long FFT", waves, "f64 1048576, f64 1048576"},
    {"real FFT of two axes", spectrum, "f32 64 384 384"},
    {"recurrent network", recurrent_cell, "f32 256 64 128, f32 256 256"},
    {"6x6 solves", batched_solve, "f32 100000 6 6, f32 100000 6 1"},
    {"32x32 solves", batched_solve, "f32 4096 32 32, f32 4096 32 1"},
    {"32x32 Cholesky", batched_cholesky, "f32 4096 32 32"},
    {"32x32 eigenvalues", batched_eigenvalues, "f32 1024 32 32"},
    {"16x16 QR", batched_qr, "f32 16384 16 16"},
    {0},
};

static wf_array *read_argument(const char **types, wf_context *context, wf_device *device) {
    size_t length = strcspn(*types, " ");
    wf_dtype dtype = 0;
    while (strncmp(wf_dtype_name(dtype), *types, length) != 0) dtype++;
    int64_t dims[WF_MAX_RANK];
    int rank = 0;
    char *rest = (char *)*types + length;
    while (*rest == ' ') dims[rank++] = strtol(rest, &rest, 10);
    *types = rest + strspn(rest, ", ");
    return device ? wf_array_create(device, dtype, rank, dims, NULL)
                  : wf_array_placeholder(context, dtype, rank, dims);
}

wf_jit *case_open(const gpu_case *which, wf_context *context, wf_device *device, wf_array **in) {
    for (int i = 0; i < MOST_CASE_ARGUMENTS; i++) in[i] = NULL;
    if (!which->function)
        return wf_jit_from_text(context, which->types, strlen(which->types), which->name);
    int count = 0;
    for (const char *types = which->types; *types;)
        in[count++] = read_argument(&types, context, device);
    return wf_jit_create(context, which->function, count, 1, NULL);
}

void case_close(wf_jit *jit, wf_array **in) {
    for (int i = 0; i < MOST_CASE_ARGUMENTS; i++) wf_array_release(in[i]);
    wf_jit_release(jit);
}

char *case_lower(const gpu_case *which, const char *stage, const char *arch) {
    wf_context *context = wf_context_create((const char *[]){"backend=cpu", NULL});
    wf_array *in[MOST_CASE_ARGUMENTS];
    wf_jit *jit = case_open(which, context, NULL, in);
    char *lowered = wf_jit_lower(jit, *in ? in : NULL, NULL, 0, stage, arch);
    case_close(jit, in);
    wf_context_release(context);
    return lowered;
}

static void compare(arena *memory, void *data) {
    const gpu_case *which = data;
    char *lowered = case_lower(which, "simplified", NULL);
    if (!lowered) error_raise_last();
    const char *source = arena_format(memory, "%s", lowered);
    wf_string_release(lowered);
    random_program program =
        with_random_arguments(ir_read(memory, which->name, source, strlen(source)), 1);
    ((error_bound *)program.tolerances)[program.module->main->results.at[0]->id].absolute =
        which->tolerance;
    check_program(&subjects[0], &program);
}

wf_status case_check(const gpu_case *which) {
    return with_arena(compare, (void *)which);
}
