/* The host inside a GPU's program: parts that are pinned to it, and arrays in its memory. */
#include "tests/cuda/fixture.h"

#include <math.h>
#include <stdio.h>

enum { WIDTH = 64, LAYERS = 16, STACK_BYTES = LAYERS * WIDTH * (int)sizeof(float) };

static wf_device *host_memory(wf_context *context, int gpu) {
    return wf_device_host_memory(wf_device_at(context, gpu));
}

static wf_jit *pinned(wf_context *context, wf_fn *function, int n_in, const char *device) {
    wf_jit *jit = must_exist(wf_jit_create(context, function, n_in, 1, NULL));
    ASSERT_OK(wf_jit_set_device(jit, wf_device_find(context, device)));
    return jit;
}

static int count_in_lowered(wf_jit *jit, wf_array *const *in, const char *stage, const char *part) {
    char *lowered = must_exist(wf_jit_lower(jit, in, NULL, 0, stage, NULL));
    int count = 0;
    for (const char *at = lowered; (at = strstr(at, part)); at++) count++;
    wf_string_release(lowered);
    return count;
}

/* Releases both. */
static void assert_close(wf_array *found, wf_array *expected) {
    size_t bytes = wf_array_bytes(expected);
    float *x = must_exist(malloc(bytes)), *y = must_exist(malloc(bytes));
    ASSERT_OK(wf_array_to_host(found, x, bytes));
    ASSERT_OK(wf_array_to_host(expected, y, bytes));
    for (size_t i = 0; i < bytes / sizeof(float); i++)
        cr_assert(fabsf(x[i] - y[i]) <= 1e-5f * (1 + fabsf(y[i])), "%zu: %g, not %g", i, x[i],
                  y[i]);
    free(x);
    free(y);
    wf_array_release(found);
    wf_array_release(expected);
}

static wf_array *call_on_cpu(wf_fn *function, int n_in, wf_array *const *in, void *user) {
    wf_context *context = CONTEXT(NULL);
    wf_jit *jit = wf_jit_create(context, function, n_in, 1, user);
    wf_array *copies[2] = {NULL, NULL};
    for (int i = 0; i < n_in; i++) copies[i] = wf_array_put(in[i], wf_device_at(context, 0));
    wf_array *result = call_one(jit, copies[0], copies[1]);
    for (int i = 0; i < n_in; i++) wf_array_release(copies[i]);
    wf_jit_release(jit);
    wf_context_release(context);
    return result;
}

/* f32[rows, WIDTH], of small numbers that differ. */
static wf_array *make_stack(wf_device *holder, int64_t rows) {
    float *data = must_exist(malloc((size_t)rows * WIDTH * sizeof(float)));
    for (int i = 0; i < rows * WIDTH; i++) data[i] = 0.5f + (float)(i % 37) / 64;
    wf_array *stack = must_exist(wf_array_create(holder, WF_F32, WF_DIMS(rows, WIDTH), data));
    free(data);
    return stack;
}

static void draw(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value key = wf_random_key(wf_cast(wf_sum(in[0], WF_ALL), WF_I32));
    out[0] = wf_random_normal(key, WF_F32, WF_DIMS(WIDTH));
}

static void add_noise(const wf_value *in, wf_value *out, void *drawer) {
    wf_value doubled = wf_add(in[0], in[0]), noise;
    (drawer ? wf_jit_inline : draw)(&doubled, &noise, drawer);
    out[0] = wf_add(doubled, noise);
}

Test(host, draws_a_gpu_jits_random_numbers) {
    wf_context *context = GPUS(NULL);
    wf_jit *drawer = pinned(context, draw, 1, "cpu:0");
    wf_jit *jit = wf_jit_create(context, add_noise, 1, 1, drawer);
    wf_array *x = ramp(context, WIDTH, 0);
    for (int call = 0; call < 2; call++) {
        wf_array *noisy = call_one(jit, x, NULL);
        cr_assert_eq(wf_array_device(noisy), wf_device_at(context, 0));
        assert_close(noisy, call_on_cpu(add_noise, 1, &x, NULL));
    }
    cr_assert_eq(count_in_lowered(jit, &x, "fused", "custom_call @weft.host_part"), 1);
    cr_assert_gt(count_in_lowered(jit, &x, "simplified", "stablehlo.xor"), 0);
    cr_assert_eq(count_in_lowered(jit, &x, "fused", "stablehlo.xor"), 0);
    wf_array_release(x);
    wf_jit_release(jit);
    wf_jit_release(drawer);
    wf_context_release(context);
}

static void wave(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_sin(in[0]);
}

static void wave_of_square(const wf_value *in, wf_value *out, void *waver) {
    wf_value square = wf_mul(in[0], in[0]);
    (waver ? wf_jit_inline : wave)(&square, out, waver);
}

static void sum_of_waves(const wf_value *in, wf_value *out, void *waver) {
    wf_scan(wave_of_square, waver, 1, in, 1, out, 1, 3);
    out[0] = wf_sum(out[0], WF_ALL);
}

static void slope(const wf_value *in, wf_value *out, void *waver) {
    wf_grad(sum_of_waves, waver, 1, in, NULL, out);
}

static void slopes(const wf_value *in, wf_value *out, void *waver) {
    wf_vmap(slope, waver, 1, in, 1, out, NULL, NULL);
}

Test(host, keeps_its_part_under_scan_grad_vmap_and_sharding) {
    wf_context *context = GPUS(NULL);
    wf_jit *waver = pinned(context, wave, 1, "cpu:0");
    wf_jit *jit = wf_jit_create(context, slopes, 1, 1, waver);
    wf_array *x = make_stack(wf_device_at(context, 0), 4);
    wf_array *split = wf_array_shard(x, wf_mesh_get(context, "x=2", 0, NULL), "x, _");
    for (int is_split = 0; is_split < 2; is_split++) {
        wf_array *given = is_split ? split : x;
        assert_close(call_one(jit, given, NULL), call_on_cpu(slopes, 1, &x, NULL));
        cr_assert_gt(count_in_lowered(jit, &given, "spmd", "stablehlo.cosine"), 0);
        cr_assert_eq(count_in_lowered(jit, &given, "fused", "stablehlo.cosine"), 0);
        cr_assert_eq(count_in_lowered(jit, &given, "fused", "stablehlo.sine"), 0);
    }
    wf_array_release(split);
    wf_array_release(x);
    wf_jit_release(jit);
    wf_jit_release(waver);
    wf_context_release(context);
}

Test(host, is_the_only_device_that_takes_a_part) {
    wf_context *context = GPUS(NULL);
    wf_jit *waver = pinned(context, wave, 1, "cuda:1");
    wf_jit *jit = wf_jit_create(context, wave_of_square, 1, 1, waver);
    wf_array *x = ramp(context, 4, 0), *y;
    ASSERT_REFUSED(wf_jit_call(jit, &x, &y), WF_ERROR_DEVICE, "is pinned to cuda:1");
    ASSERT_OK(wf_jit_set_device(jit, wf_device_at(context, 1)));
    assert_close(call_one(jit, x, NULL), call_on_cpu(wave_of_square, 1, &x, NULL));
    ASSERT_REFUSED(wf_jit_set_device(jit, host_memory(context, 0)), WF_ERROR_DEVICE, "a memory");
    wf_array_release(x);
    wf_jit_release(jit);
    wf_jit_release(waver);
    wf_context_release(context);
}

static void double_row(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value row = wf_to_device_memory(in[0]);
    out[0] = wf_to_host_memory(wf_add(row, row));
}

static void double_rows(const wf_value *in, wf_value *out, void *user) {
    wf_scan(double_row, user, 1, in, 1, out, 0, -1);
}

Test(host, memory_gives_and_takes_only_the_rows_of_a_scan) {
    wf_context *context = GPUS("memory_limit=2048");
    wf_jit *jit = wf_jit_create(context, double_rows, 1, 1, NULL);
    wf_array *stack = make_stack(host_memory(context, 0), LAYERS);
    long before = standin_pinned_traffic();
    wf_array *doubled = call_one(jit, stack, NULL);
    ASSERT_OK(wf_array_wait(doubled));
    cr_assert_eq(standin_pinned_traffic() - before, 2 * STACK_BYTES);
    cr_assert_eq(wf_array_device(doubled), host_memory(context, 0));
    cr_assert_eq(((const float *)wf_array_data(doubled))[0], 1);
    assert_close(doubled, call_on_cpu(double_rows, 1, &stack, NULL));
    wf_array_release(stack);
    wf_jit_release(jit);
    wf_context_release(context);
}

/* The state is kept for the way back, so it waits on the host too. */
static void layer(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value x = wf_to_device_memory(in[0]), weights = wf_to_device_memory(in[1]);
    out[0] = wf_to_host_memory(wf_add(x, wf_mul(wf_tanh(wf_mul(x, weights)), wf_float(0.1))));
}

static void loss_of(const wf_value *in, wf_value *out, void *user) {
    wf_value start[] = {wf_to_host_memory(in[1]), in[0]}, last;
    wf_scan(layer, user, 2, start, 1, &last, 1, -1);
    last = wf_to_device_memory(last);
    out[0] = wf_mean(wf_mul(last, last), WF_ALL);
}

static void update_layer(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value momentum = wf_mul(wf_to_device_memory(in[1]), wf_float(0.9));
    momentum = wf_add(momentum, wf_to_device_memory(in[2]));
    out[0] = wf_to_host_memory(wf_sub(wf_to_device_memory(in[0]), wf_mul(momentum, wf_float(50))));
    out[1] = wf_to_host_memory(momentum);
}

/* weights, momenta, input -> weights, momenta, loss */
static void train_step(const wf_value *in, wf_value *out, void *user) {
    wf_value rows[] = {in[0], in[1], in[0]};
    wf_value_and_grad(loss_of, user, 2, (wf_value[]){in[0], in[2]}, 1, &out[2], "0", &rows[2]);
    wf_scan(update_layer, user, 3, rows, 2, out, 0, -1);
}

enum { STEPS = 3 };

/* Gives the weights. With a mesh, each layer is split over it. */
static wf_array *train(wf_context *context, wf_mesh *mesh, float losses[STEPS]) {
    wf_device *holder = host_memory(context, 0);
    wf_array *state[3] = {make_stack(holder, LAYERS),
                          wf_array_create(holder, WF_F32, WF_DIMS(LAYERS, WIDTH), NULL)};
    for (int i = 0; mesh && i < 2; i++) {
        wf_array *whole = state[i];
        state[i] = wf_array_shard(whole, mesh, "_, x");
        wf_array_release(whole);
    }
    wf_array *input = ramp(context, WIDTH, -20);
    wf_jit *step = wf_jit_create(context, train_step, 3, 3, NULL);
    ASSERT_OK(wf_jit_donate(step, "0:2"));
    for (int i = 0; i < STEPS; i++) {
        wf_array *in[] = {state[0], state[1], input};
        ASSERT_OK(wf_jit_call(step, in, state));
        ASSERT_OK(wf_array_to_host(state[2], &losses[i], sizeof(float)));
        wf_array_release(in[0]);
        wf_array_release(in[1]);
        wf_array_release(state[2]);
    }
    cr_assert_eq(wf_jit_compile_count(step), 1);
    wf_array_release(state[1]);
    wf_array_release(input);
    wf_jit_release(step);
    return state[0];
}

static void assert_trains_as_a_cpu_does(wf_context *context, wf_mesh *mesh) {
    wf_context *plain = CONTEXT(NULL);
    float losses[STEPS], expected[STEPS];
    assert_close(train(context, mesh, losses), train(plain, NULL, expected));
    for (int i = 0; i < STEPS; i++) cr_assert(fabsf(losses[i] / expected[i] - 1) < 1e-5f);
    cr_assert_lt(losses[STEPS - 1], losses[0]);
    wf_context_release(plain);
}

Test(host, memory_holds_a_model_that_is_too_large_for_the_gpu) {
    wf_context *context = GPUS("memory_limit=3072");
    ASSERT_REFUSED(!wf_array_create(wf_device_at(context, 0), WF_F32, WF_DIMS(LAYERS, WIDTH), NULL),
                   WF_ERROR_MEMORY, "cuda:0");
    assert_trains_as_a_cpu_does(context, NULL);
    wf_context_release(context);
}

Test(host, memory_holds_the_shards_of_such_a_model) {
    wf_context *context = GPUS(NULL);
    assert_trains_as_a_cpu_does(context, wf_mesh_get(context, "x=2", 0, NULL));
    for (int gpu = 0; gpu < 2; gpu++) {
        cr_assert_lt(wf_device_memory(wf_device_at(context, gpu), WF_MEMORY_PEAK), STACK_BYTES / 2);
        cr_assert_gt(wf_device_memory(host_memory(context, gpu), WF_MEMORY_PEAK), STACK_BYTES);
    }
    wf_context_release(context);
}

static void remade_layer(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_tanh(wf_matmul(wf_to_device_memory(in[1]), wf_to_device_memory(in[0])));
}

static void unrolled_loss(const wf_value *in, wf_value *out, void *user) {
    wf_value x = in[0];
    for (int i = 0; i < LAYERS; i++)
        wf_remat(remade_layer, user, 2, (wf_value[]){wf_to_host_memory(x), in[1]}, 1, &x);
    out[0] = wf_sum(x, WF_ALL);
}

static void unrolled_slope(const wf_value *in, wf_value *out, void *user) {
    wf_grad(unrolled_loss, user, 2, in, "0", out);
}

Test(host, memory_holds_weights_and_activations_between_unrolled_layers) {
    enum { SIDE = 16, MATRIX_BYTES = SIDE * SIDE * (int)sizeof(float) };
    wf_context *context = GPUS(NULL);
    float data[SIDE * SIDE];
    for (int i = 0; i < SIDE * SIDE; i++)
        data[i] = (float)(i % (SIDE + 1) == 0) + (float)(i % 3 - 1) / 64;
    wf_array *x = wf_array_create(host_memory(context, 0), WF_F32, WF_DIMS(SIDE, SIDE), data);
    wf_jit *jit = wf_jit_create(context, unrolled_slope, 2, 1, NULL);
    assert_close(call_one(jit, x, x), call_on_cpu(unrolled_slope, 2, (wf_array *[]){x, x}, NULL));
    cr_assert_lt(wf_device_memory(wf_device_at(context, 0), WF_MEMORY_PEAK),
                 LAYERS / 2 * MATRIX_BYTES);
    wf_array_release(x);
    wf_jit_release(jit);
    wf_context_release(context);
}

Test(host, memory_takes_a_checkpoint_as_the_default_device) {
    wf_context *context = GPUS("memory_limit=2048");
    wf_device *memory = host_memory(context, 0);
    wf_array *stack = make_stack(memory, LAYERS), *loaded;
    ASSERT_OK(
        wf_checkpoint_save(context, scratch_path("saved"), "stack", (wf_array * *[]){&stack}));
    ASSERT_OK(wf_device_set_default(context, memory));
    ASSERT_OK(wf_checkpoint_load(context, scratch_path("saved"), "stack", (wf_array * *[]){&loaded},
                                 NULL, NULL));
    cr_assert_eq(wf_array_device(loaded), memory);
    wf_jit *jit = wf_jit_create(context, double_rows, 1, 1, NULL);
    assert_close(call_one(jit, loaded, NULL), call_on_cpu(double_rows, 1, &stack, NULL));
    ASSERT_REFUSED(!wf_mesh_get(context, "x=1", 1, &memory), WF_ERROR_DEVICE, "a memory");
    wf_array_release(loaded);
    wf_array_release(stack);
    wf_jit_release(jit);
    wf_context_release(context);
}

#define ROW "tensor<64xf32>"
#define ON_HOST " {mhlo.frontend_attributes = {_xla_compute_type = \"host\"}}"
#define PINNED " {mhlo.memory_kind = \"pinned_host\"}"

/* (2 x, 2 x + y), where x and 2 x are never on the device. */
static const char offloaded_text[] =
    "func.func @main(%x: " ROW PINNED ", %y: " ROW ") -> (" ROW PINNED ", " ROW ") {\n"
    "  %0 = call @twice(%x)" ON_HOST " : (" ROW ") -> " ROW "\n"
    "  %1 = stablehlo.custom_call @annotate_device_placement(%0) {has_side_effect = true, "
    "mhlo.frontend_attributes = {_xla_buffer_placement = \"device\"}} : (" ROW ") -> " ROW "\n"
    "  %2 = stablehlo.add %1, %y : " ROW "\n"
    "  return %0, %2 : " ROW ", " ROW "\n}\n"
    "func.func private @twice(%x: " ROW ") -> " ROW " {\n"
    "  %0 = stablehlo.add %x, %x : " ROW "\n  return %0 : " ROW "\n}\n";

static void assert_text_is_placed(wf_context *context, const char *source) {
    wf_jit *jit = must_exist(wf_jit_from_text(context, source, strlen(source), NULL));
    wf_array *y = ramp(context, WIDTH, 0), *out[2];
    wf_array *x = wf_array_put(y, host_memory(context, 0));
    ASSERT_OK(wf_array_wait(x));
    long before = standin_pinned_traffic();
    ASSERT_OK(wf_jit_call(jit, (wf_array *[]){x, y}, out));
    ASSERT_OK(wf_array_wait(out[1]));
    cr_assert_eq(standin_pinned_traffic() - before, WIDTH * sizeof(float));
    cr_assert_eq(wf_array_device(out[0]), host_memory(context, 0));
    cr_assert_eq(wf_array_device(out[1]), wf_device_at(context, 0));
    finish_ramp(context, out[0], 0, 2);
    finish_ramp(context, out[1], 0, 3);
    ASSERT_OK(wf_jit_call(jit, (wf_array *[]){y, x}, out)); /* each from the other memory */
    finish_ramp(context, out[0], 0, 2);
    finish_ramp(context, out[1], 0, 3);
    wf_array_release(x);
    wf_array_release(y);
    wf_jit_release(jit);
}

Test(host, placements_are_read_from_text_printed_and_cached) {
    char cache[512];
    snprintf(cache, sizeof cache, "cache=%s", scratch_path("cache"));
    wf_context *context = GPUS(cache);
    wf_jit *jit = wf_jit_from_text(context, offloaded_text, strlen(offloaded_text), NULL);
    char *printed = must_exist(wf_jit_lower(jit, NULL, NULL, 0, "simplified", NULL));
    for (int i = 0; i < 2; i++) assert_text_is_placed(context, offloaded_text);
    cr_assert_eq(count_files(scratch_path("cache")), 2); /* for %y in either memory */
    assert_text_is_placed(context, printed);
    wf_string_release(printed);
    wf_jit_release(jit);
    wf_context_release(context);
}

Test(host, placements_cost_a_cpu_nothing) {
    wf_context *context = CONTEXT(NULL);
    cr_assert_eq(host_memory(context, 0), wf_device_at(context, 0));
    wf_jit *jit = wf_jit_from_text(context, offloaded_text, strlen(offloaded_text), NULL);
    cr_assert_eq(count_in_lowered(jit, NULL, "simplified", "mhlo."), 0);
    wf_jit_release(jit);
    wf_context_release(context);
}

Test(host, unknown_placements_are_refused) {
    static const char *const texts[] = {
        "func.func @main(%x: " ROW " {mhlo.memory_kind = \"far\"}) {\n return\n}",
        "func.func @main(%x: " ROW ") {\n %0 = stablehlo.abs %x {mhlo.frontend_attributes = "
        "{_xla_compute_type = \"far\"}} : " ROW "\n return\n}"};
    wf_context *context = CONTEXT(NULL);
    for (int i = 0; i < 2; i++)
        ASSERT_REFUSED(!wf_jit_from_text(context, texts[i], strlen(texts[i]), NULL),
                       WF_ERROR_UNSUPPORTED, "\"far\" is not supported");
    wf_context_release(context);
}
