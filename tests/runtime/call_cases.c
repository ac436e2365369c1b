/* Functions to call, and programs that call them. */
#include "tests/runtime/call_cases.h"

#include <stdio.h>

atomic_int cube_runs, count_runs;
float counted[64];

static int64_t elements_of(wf_buffer buffer) {
    int64_t elements = 1;
    for (int d = 0; d < buffer.rank; d++) elements *= buffer.dims[d];
    return elements;
}

static wf_status cube(const wf_call_frame *frame) {
    const float *x = frame->operands[0].data;
    float *y = frame->results[0].data;
    ++*(atomic_int *)frame->user;
    for (int64_t i = 0; i < elements_of(frame->operands[0]); i++) {
        if (x[i] < 0) {
            snprintf(frame->message, frame->message_capacity, "%g is negative", x[i]);
            return WF_ERROR_ARGUMENT;
        }
        y[i] = x[i] * x[i] * x[i];
    }
    return WF_OK;
}

static wf_status count(const wf_call_frame *frame) {
    const float *x = frame->operands[0].data;
    int before = count_runs++;
    counted[before] = x[0];
    if (x[0] < 0) return WF_ERROR_IO;
    for (int64_t i = 0; frame->result_count && i < elements_of(frame->results[0]); i++)
        ((float *)frame->results[0].data)[i] = x[i] + (float)before;
    return WF_OK;
}

static wf_status turn(const wf_call_frame *frame) {
    wf_buffer z = frame->operands[0], turned = frame->results[0];
    bool is_expected = z.dtype == WF_C64 && z.rank == 2 && turned.dtype == WF_C64 &&
                       turned.rank == 2 && !strcmp(frame->attribute, "{by = \"i\"}");
    if (!is_expected) return WF_ERROR_TYPE;
    for (int64_t i = 0; i < elements_of(z); i++) {
        ((float *)turned.data)[2 * i] = -((const float *)z.data)[2 * i + 1];
        ((float *)turned.data)[2 * i + 1] = ((const float *)z.data)[2 * i];
    }
    *(float *)frame->results[1].data = (float)z.dims[0];
    return WF_OK;
}

void register_test_calls(void) {
    ASSERT_OK(wf_register_call("cube", cube, &cube_runs));
    ASSERT_OK(wf_register_call("count", count, NULL));
    ASSERT_OK(wf_register_call("turn", turn, NULL));
    cube_runs = count_runs = 0;
}

/* Consumes the jit and the argument. */
static wf_status run_jit(wf_jit *jit, wf_array *x, float *result) {
    wf_array *y = NULL;
    wf_status status = wf_jit_call(must_exist(jit), &x, &y);
    if (!status) status = wf_array_to_host(y, result, wf_array_bytes(y));
    wf_array_release(y);
    wf_array_release(x);
    wf_jit_release(jit);
    return status;
}

wf_status run_on_ramp(wf_context *context, wf_fn *function, int64_t count, float *result) {
    return run_jit(wf_jit_create(context, function, 1, 1, NULL), ramp(context, count, 1), result);
}

static wf_value cubed(wf_value x) {
    wf_value y = x;
    wf_call("cube", NULL, 0, 1, &x, 1, &x, &y);
    return y;
}

static void cube_twice_and_in_vain(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    cubed(wf_neg(in[0]));
    out[0] = wf_add(cubed(wf_add(in[0], in[0])), cubed(wf_add(in[0], in[0])));
}

static void count_once(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_call_ordered("count", NULL, 0, 1, in, 1, in, out);
}

static void count_in_order(const wf_value *in, wf_value *out, void *user) {
    wf_value unused, hundreds = wf_mul(in[0], wf_float(100));
    count_once(&hundreds, &unused, user);
    count_once(&hundreds, &unused, user);
    wf_fori(wf_int(0), wf_int(3), count_once, NULL, 1, in, out);
    wf_call_ordered("count", NULL, 0, 1, in, 0, NULL, NULL);
}

static void cube_a_negative(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = cubed(wf_sub(in[0], wf_float(3)));
}

static void assert_pure_calls_merge_and_ordered_ones_do_not(wf_context *context) {
    float y[3];
    ASSERT_OK(run_on_ramp(context, cube_twice_and_in_vain, 3, y));
    cr_assert(y[0] == 16 && y[1] == 128 && y[2] == 432);
    cr_assert_eq(cube_runs, 1);

    ASSERT_OK(run_on_ramp(context, count_in_order, 3, y));
    cr_assert(y[0] == 10 && y[2] == 12);
    cr_assert_eq(count_runs, 6);
    cr_assert_arr_eq(counted, ((float[]){100, 100, 1, 3, 6, 1}), 6 * sizeof(float));
}

/* The function sees the operand by columns, and so has 3 rows; it writes its result by columns. */
static const char turning[] =
    "func.func @main(%x: tensor<6xf32>) -> tensor<2x3xf32> {\n"
    "%m = stablehlo.reshape %x : (tensor<6xf32>) -> tensor<2x3xf32>\n"
    "%n = stablehlo.multiply %m, %m : tensor<2x3xf32>\n"
    "%z = stablehlo.complex %m, %n : tensor<2x3xcomplex<f32>>\n"
    "%w:2 = stablehlo.custom_call @turn(%z) {backend_config = \"\", "
    "mhlo.backend_config = {by = \"i\"}, operand_layouts = [dense<[0, 1]> : tensor<2xindex>], "
    "result_layouts = [dense<[0, 1]> : tensor<2xindex>, dense<> : tensor<0xindex>]} : "
    "(tensor<2x3xcomplex<f32>>) -> (tensor<2x3xcomplex<f32>>, tensor<f32>)\n"
    "%a = stablehlo.real %w#0 : (tensor<2x3xcomplex<f32>>) -> tensor<2x3xf32>\n"
    "%b = stablehlo.imag %w#0 : (tensor<2x3xcomplex<f32>>) -> tensor<2x3xf32>\n"
    "%k = stablehlo.broadcast_in_dim %w#1, dims = [] : (tensor<f32>) -> tensor<2x3xf32>\n"
    "%c = stablehlo.multiply %b, %k : tensor<2x3xf32>\n"
    "%r = stablehlo.add %a, %c : tensor<2x3xf32>\n"
    "return %r : tensor<2x3xf32>}";

static void assert_text_calls_with_layouts_and_complex_numbers(wf_context *context) {
    float y[6];
    wf_jit *jit = wf_jit_from_text(context, turning, strlen(turning), "turning.mlir");
    ASSERT_OK(run_jit(jit, ramp(context, 6, 1), y));
    for (int i = 1; i <= 6; i++) cr_assert_eq(y[i - 1], (float)(3 * i - i * i));
}

/* As JAX writes an ordered callback in a branch, with a token in a loop's state. */
static const char checking[] =
    "sdy.mesh @one = <[], device_ids=[0]>\n"
    "func.func @main(%x: tensor<1xf32>) -> tensor<1xf32> {\n"
    "%t = stablehlo.create_token : !stablehlo.token\n"
    "%u = stablehlo.after_all %t, %t : !stablehlo.token\n"
    "%ten = stablehlo.constant dense<10.0> : tensor<f32>\n"
    "%l:2 = stablehlo.while(%v = %u, %y = %x) : !stablehlo.token, tensor<1xf32> cond {\n"
    "  %s = stablehlo.reshape %y : (tensor<1xf32>) -> tensor<f32>\n"
    "  %c = stablehlo.compare LT, %s, %ten : (tensor<f32>, tensor<f32>) -> tensor<i1>\n"
    "  stablehlo.return %c : tensor<i1>} do {\n"
    "  %d = stablehlo.add %y, %y : tensor<1xf32>\n"
    "  %w = func.call @check(%v, %d) : (!stablehlo.token, tensor<1xf32>) -> !stablehlo.token "
    "loc(callsite(\"/v/site-packages/lib.py\":5:1 at \"model.py\":42:7))\n"
    "  stablehlo.return %w, %d : !stablehlo.token, tensor<1xf32>}\n"
    "return %l#1 : tensor<1xf32>}\n"
    "func.func private @check(%t: !stablehlo.token {jax.token = true}, %x: tensor<1xf32>) -> "
    "!stablehlo.token {\n"
    "%six = stablehlo.constant dense<6.0> : tensor<f32>\n"
    "%s = stablehlo.reshape %x : (tensor<1xf32>) -> tensor<f32>\n"
    "%c = stablehlo.compare EQ, %s, %six : (tensor<f32>, tensor<f32>) -> tensor<i1>\n"
    "%r = \"stablehlo.if\"(%c) ({\n"
    "  %u = stablehlo.custom_call @xla_ffi_python_cpu_callback(%t, %x) {has_side_effect = true, "
    "sdy.sharding = #sdy.sharding_per_value<[<@one, []>]>} : (!stablehlo.token, tensor<1xf32>) -> "
    "!stablehlo.token loc(\"/v/site-packages/errors.py\":9:1)\n"
    "  stablehlo.return %u : !stablehlo.token}, {stablehlo.return %t : !stablehlo.token}) : "
    "(tensor<i1>) -> !stablehlo.token\n"
    "return %r : !stablehlo.token}";

static void assert_python_callback_fails_only_if_reached(wf_context *context) {
    float y;
    size_t size = strlen(checking);
    ASSERT_OK(run_jit(wf_jit_from_text(context, checking, size, NULL), ramp(context, 1, 1), &y));
    cr_assert_eq(y, 16);
    ASSERT_REFUSED(
        run_jit(wf_jit_from_text(context, checking, size, NULL), ramp(context, 1, 3), &y),
        WF_ERROR_UNSUPPORTED,
        "model.py:42: the program reached a Python callback at "
        "/v/site-packages/errors.py:9");
}

void assert_calls_are_made(wf_context *context) {
    register_test_calls();
    float y[3];
    ASSERT_REFUSED(run_on_ramp(context, cube_a_negative, 3, y), WF_ERROR_ARGUMENT,
                   "@cube failed: -2 is negative");
    ASSERT_CONTAINS(wf_last_error(), "call_cases.c:");
    cube_runs = 0;
    assert_pure_calls_merge_and_ordered_ones_do_not(context);
    assert_text_calls_with_layouts_and_complex_numbers(context);
    assert_python_callback_fails_only_if_reached(context);
}

static void count_then_cube(const wf_value *in, wf_value *out, void *user) {
    wf_value x = wf_neg(wf_neg(in[0]));
    count_once(&x, &x, user);
    count_once(&x, &x, user);
    out[0] = wf_add(cubed(x), in[0]);
}

static void count_blocks(const wf_value *in, wf_value *out, void *user) {
    wf_shard_map(count_once, user, 1, in, 1, out, "x=4", "x", "x");
}

static wf_status run_sharded(wf_context *context, wf_fn *function, float first, float *result) {
    wf_mesh *mesh = must_exist(wf_mesh_get(context, "x=2,y=2", 0, NULL));
    wf_array *whole = ramp(context, 8, first);
    wf_array *x = must_exist(wf_array_shard(whole, mesh, "x"));
    wf_array_release(whole);
    return run_jit(wf_jit_create(context, function, 1, 1, NULL), x, result);
}

void assert_sharded_calls_are_made(wf_context *context) {
    register_test_calls();
    float y[8];
    ASSERT_OK(run_sharded(context, count_then_cube, 0, y));
    cr_assert_eq(count_runs, 2);
    for (int i = 0; i < 8; i++) cr_assert_eq(y[i], (float)((i + 1) * (i + 1) * (i + 1) + i));

    /* One device fails while the others wait for its result. */
    ASSERT_REFUSED(run_sharded(context, count_then_cube, -1, y), WF_ERROR_IO, "@count failed");

    count_runs = 0;
    ASSERT_OK(run_sharded(context, count_blocks, 0, y));
    cr_assert_eq(count_runs, 4);
    cr_assert_eq(counted[0] + counted[1] + counted[2] + counted[3], 0 + 2 + 4 + 6);
}
