/* Training steps on 8 devices, beside the bytes and the memory of plans made by hand. */
#include "tests/runtime/helpers.h"

#include <math.h>
#include <stdio.h>

static wf_context *context;

static void set_up(void) {
    context = CONTEXT("cpu_devices=8");
}

static void tear_down(void) {
    wf_context_release(context);
}

TestSuite(training, .init = set_up, .fini = tear_down);

#define FUNCTION(name) \
    static void name(const wf_value *in, wf_value *out, void *user __attribute__((unused)))

enum { MOST_LAYERS = 64, MIB = 1 << 20 };

/* What a device receives in a gather or a scatter among 8, for each element of the whole. */
static const double RING_BYTES = 4 * 7 / 8.0;

static wf_jit *sharded_jit(wf_fn *function, void *user, int n_in, int n_out, const char *in_specs,
                           const char *out_specs) {
    wf_jit *jit = must_exist(wf_jit_create(context, function, n_in, n_out, user));
    ASSERT_OK(wf_jit_set_mesh(jit, wf_mesh_get(context, "a=4,b=2", 0, NULL)));
    ASSERT_OK(wf_jit_set_shardings(jit, in_specs, out_specs));
    return jit;
}

static wf_array *waves(int rank, const int64_t *dims) {
    int64_t count = 1;
    for (int d = 0; d < rank; d++) count *= dims[d];
    float *values = must_exist(malloc((size_t)count * sizeof *values));
    for (int64_t i = 0; i < count; i++) values[i] = sinf((float)(i * i % 101)) / 4;
    wf_array *array = must_exist(wf_array_from_host(context, WF_F32, rank, dims, values));
    free(values);
    return array;
}

static void expect_close(wf_jit *jit, wf_jit *alone, wf_array **in, double tolerance) {
    enum { MOST_ELEMENTS = 4096 };
    float values[2][MOST_ELEMENTS] = {{0}}, largest = 0, error = 0;
    for (int i = 0; i < 2; i++) {
        wf_array *result;
        ASSERT_OK(wf_jit_call(i ? alone : jit, in, &result));
        cr_assert_leq(wf_array_bytes(result), sizeof values[i]);
        ASSERT_OK(wf_array_to_host(result, values[i], wf_array_bytes(result)));
        wf_array_release(result);
    }
    for (int i = 0; i < MOST_ELEMENTS; i++) {
        cr_assert(isfinite(values[0][i]));
        largest = fmaxf(largest, fabsf(values[1][i]));
        error = fmaxf(error, fabsf(values[0][i] - values[1][i]));
    }
    cr_expect_lt(error, tolerance * largest, "%g of %g", error, largest);
}

/* The function takes weights and data, which this releases, and gives an array like the weights. */
typedef struct {
    wf_fn *function;
    void *user;
    wf_array *in[2];
    const char *weight_spec, *data_spec;
    double tolerance;
} step;

static void expect_bytes(step tested, double by_hand) {
    char specs[64];
    snprintf(specs, sizeof specs, "%s; %s", tested.weight_spec, tested.data_spec);
    wf_jit *jit = sharded_jit(tested.function, tested.user, 2, 1, specs, tested.weight_spec);
    char *report = must_exist(wf_jit_explain(jit, tested.in, NULL, 0, WF_FORMAT_JSON));
    const char *total = NULL;
    for (const char *at = report; (at = strstr(at, "\"bytes\":")); at++) total = at;
    cr_expect_eq(strtod(must_exist((char *)total) + strlen("\"bytes\":"), NULL), by_hand,
                 "not %g bytes: %s", by_hand, report);
    wf_string_release(report);

    wf_jit *alone = wf_jit_create(context, tested.function, 2, 1, tested.user);
    expect_close(jit, alone, tested.in, fmax(tested.tolerance, 1e-5));
    wf_jit_release(jit);
    wf_jit_release(alone);
    for (int i = 0; i < 2; i++) wf_array_release(tested.in[i]);
}

/* From activations and a weight. */
FUNCTION(layer) {
    out[0] = wf_add(in[0], wf_tanh(wf_matmul(in[0], in[1])));
}

/* Losses, from weights and data. A plain mean gives the way back no sign of how the batch is cut.
 */
FUNCTION(one_layer) {
    layer((wf_value[]){in[1], in[0]}, out, NULL);
    out[0] = wf_mean(out[0], WF_ALL);
}

FUNCTION(short_layer) {
    one_layer((wf_value[]){wf_cast(in[0], WF_BF16), wf_cast(in[1], WF_BF16)}, out, NULL);
}

FUNCTION(layers) {
    wf_scan(layer, NULL, WF_VALUES(in[1], in[0]), 1, out, 1, -1);
    out[0] = wf_mean(out[0], WF_ALL);
}

FUNCTION(gradient) {
    wf_grad(*(wf_fn **)user, NULL, 2, in, "0", out);
}

/* The state is the total and the weights. */
FUNCTION(add_gradient) {
    gradient(in + 1, out, user);
    out[0] = wf_add(in[0], wf_div(out[0], wf_max(in[1], WF_ALL)));
    out[1] = in[1];
}

FUNCTION(accumulated) {
    wf_value state[2];
    wf_scan(add_gradient, user, WF_VALUES(wf_mul(in[0], wf_float(1e-3)), in[0], in[1]), 2, state, 2,
            -1);
    out[0] = state[0];
}

#define LOSS(function) (&(wf_fn *){function})

Test(training, scanned_layers_gather_each_weight_twice_and_scatter_it_once) {
    const char *specs[] = {"_,a+b", "_,_,b+a"};
    for (int i = 0; i < 2; i++)
        expect_bytes((step){gradient,
                            LOSS(layers),
                            {waves(WF_DIMS(3, 16, 16)), waves(WF_DIMS(512, 16))},
                            specs[i],
                            "a+b",
                            0},
                     3 * RING_BYTES * 3 * 16 * 16);
}

Test(training, accumulated_gradients_are_reduced_once) {
    expect_bytes((step){accumulated,
                        LOSS(one_layer),
                        {waves(WF_DIMS(16, 16)), waves(WF_DIMS(3, 64, 16))},
                        "_",
                        "_,a+b",
                        0},
                 2 * RING_BYTES * 16 * 16);
}

Test(training, terms_ride_through_nested_scans) {
    expect_bytes((step){accumulated,
                        LOSS(layers),
                        {waves(WF_DIMS(2, 16, 16)), waves(WF_DIMS(3, 64, 16))},
                        "_",
                        "_,a+b",
                        0},
                 2 * RING_BYTES * 2 * 16 * 16);
}

/* One device rounds each gradient to 8 bits, and the mesh does not. */
Test(training, terms_of_short_floats_ride_in_f32) {
    expect_bytes((step){accumulated,
                        LOSS(short_layer),
                        {waves(WF_DIMS(16, 16)), waves(WF_DIMS(3, 64, 16))},
                        "_",
                        "_,a+b",
                        1.0 / 128},
                 2 * RING_BYTES * 16 * 16);
}

/* As JAX's gradients do, the first scan stacks its weights' transposes for the second. */
FUNCTION(layer_that_keeps) {
    layer(in, out, user);
    out[1] = wf_transpose(in[1], WF_DIMS(1, 0));
}

FUNCTION(tied_layer) {
    out[0] = wf_matmul(wf_matmul(in[0], in[1]), in[2]);
    out[1] = wf_matmul(wf_transpose(out[0], WF_DIMS(1, 0)), in[0]);
}

FUNCTION(there_and_back) {
    wf_value there[2], back[2];
    wf_scan(layer_that_keeps, NULL, WF_VALUES(in[1], in[0]), 2, there, 1, -1);
    wf_scan_reverse(tied_layer, NULL, WF_VALUES(there[0], in[0], there[1]), 2, back, 1, -1);
    out[0] = back[1];
}

Test(training, a_kept_copy_of_the_weights_is_not_gathered_beside_them) {
    expect_bytes((step){there_and_back,
                        NULL,
                        {waves(WF_DIMS(3, 16, 16)), waves(WF_DIMS(512, 16))},
                        "_,a+b",
                        "a+b",
                        0},
                 3 * RING_BYTES * 3 * 16 * 16);
}

/* Large models, which are only compiled. The arguments are the data and then the weights. */

FUNCTION(remat_layer) {
    wf_remat(layer, NULL, 2, in, 1, out);
}

FUNCTION(unrolled_loss) {
    wf_value x = in[0];
    for (int i = 1; i < wf_group_size(NULL); i++)
        (*(wf_fn **)user)((wf_value[]){x, in[i]}, &x, NULL);
    out[0] = wf_mean(wf_square(x), WF_ALL);
}

FUNCTION(unrolled_step) {
    int count = wf_group_size(NULL);
    char weights[16];
    snprintf(weights, sizeof weights, "1:%d", count);
    wf_grad(unrolled_loss, user, count, in, weights, out);
    for (int i = 1; i < count; i++) out[i - 1] = wf_sub(in[i], wf_mul(out[i - 1], wf_float(0.1)));
}

static size_t workspace_of(wf_jit *jit, wf_array **in) {
    wf_executable *executable = must_exist(wf_jit_compile(jit, in, NULL, 0));
    size_t bytes = wf_executable_workspace_bytes(executable);
    wf_executable_release(executable);
    wf_jit_release(jit);
    return bytes;
}

Test(training, with_remat_a_gib_of_weights_needs_under_200_mib_a_device) {
    wf_array *in[1 + MOST_LAYERS] = {wf_array_placeholder(context, WF_F32, WF_DIMS(2048, 2048))};
    for (int i = 1; i <= MOST_LAYERS; i++) in[i] = in[0];
    wf_jit *jit =
        sharded_jit(unrolled_step, LOSS(remat_layer), 1 + MOST_LAYERS, MOST_LAYERS, "a+b", "a+b");
    size_t bytes = workspace_of(jit, in);
    cr_expect_lt(bytes, 200 * MIB, "%zu MiB", bytes / MIB);
    wf_array_release(in[0]);
}

/* Holding all the weights or all the terms would move fewer bytes. */
Test(training, accumulation_keeps_a_large_model_sharded) {
    wf_array *in[] = {wf_array_placeholder(context, WF_F32, WF_DIMS(MOST_LAYERS, 2048, 2048)),
                      wf_array_placeholder(context, WF_F32, WF_DIMS(16, 4096, 2048))};
    size_t bytes = workspace_of(sharded_jit(accumulated, LOSS(layers), 2, 1, "_,a+b", "_,a+b"), in);
    cr_expect_lt(bytes, 512 * MIB, "%zu MiB", bytes / MIB);
    for (int i = 0; i < 2; i++) wf_array_release(in[i]);
}

FUNCTION(wide_layer) {
    out[0] = wf_add(in[0], wf_matmul(wf_tanh(wf_matmul(in[0], in[1])), in[2]));
}

FUNCTION(wide_loss) {
    wf_scan(wide_layer, NULL, 3, in, 1, out, 1, -1);
    out[0] = wf_mean(out[0], WF_ALL);
}

FUNCTION(wide_gradients) {
    wf_grad(wide_loss, NULL, 3, in, "1:3", out);
}

/* With so small a batch the layers are tensor parallel, for which the first weights lie wrongly. */
Test(training, large_weights_are_resharded_a_layer_at_a_time) {
    wf_array *in[] = {wf_array_placeholder(context, WF_F32, WF_DIMS(1024, 1024)),
                      wf_array_placeholder(context, WF_F32, WF_DIMS(32, 1024, 4096)),
                      wf_array_placeholder(context, WF_F32, WF_DIMS(32, 4096, 1024))};
    wf_jit *jit = sharded_jit(wide_gradients, NULL, 3, 2, "a+b; _,a+b; _,a+b", "_,a+b");
    size_t bytes = workspace_of(jit, in), one_stack = (size_t)64 * MIB;
    cr_expect_lt(bytes, one_stack, "%zu MiB", bytes / MIB);
    for (int i = 0; i < 3; i++) wf_array_release(in[i]);
}

/* A pipeline over `a`. Each stage's two weights are split over `b` by constraints. */

FUNCTION(stage) {
    wf_value up = wf_constrain(wf_squeeze(in[0], 0), NULL, "_,b");
    wf_value down = wf_constrain(wf_transpose(up, WF_DIMS(1, 0)), NULL, "b,_");
    wf_value y = wf_matmul(wf_tanh(wf_matmul(in[1], up)), down);
    out[0] = wf_ppermute(wf_constrain(y, NULL, "_"), "a", WF_DIMS(1, 2, 3, 0));
}

FUNCTION(pipeline) {
    wf_shard_map_over(stage, NULL, 2, in, 1, out, "a=4,b=2", "a", "a", "a");
}

Test(training, a_stage_of_a_pipeline_is_tensor_parallel_inside) {
    wf_array *in[] = {waves(WF_DIMS(4, 8, 32)), waves(WF_DIMS(16, 8))};
    wf_jit *jit = sharded_jit(pipeline, NULL, 2, 1, NULL, NULL);
    char *report = must_exist(wf_jit_explain(jit, in, NULL, 0, WF_FORMAT_TEXT));
    const char *expected[] = {"as [a,_,b], in blocks of f32[1,8,16]", "collectives: 2,",
                              "all_reduce of f32[4,8] over b", "permute of f32[4,8] over a"};
    for (int i = 0; i < 4; i++) cr_expect_not_null(strstr(report, expected[i]), "%s", report);
    wf_string_release(report);
    wf_jit_release(jit);
    for (int i = 0; i < 2; i++) wf_array_release(in[i]);
}
