/* Arrays that devices hold as terms, and jits whose caller holds the blocks. */
#include "tests/runtime/helpers.h"
#include "tests/runtime/sharded/counting.h"

static wf_context *context;

static void set_up(void) {
    context = CONTEXT("cpu_devices=2");
}

static void tear_down(void) {
    wf_context_release(context);
}

TestSuite(unreduced, .init = set_up, .fini = tear_down);

#define MESH "sdy.mesh @mesh = <[\"x\"=2]>\n"
#define PAIR "tensor<2xf32>"
#define WHOLE "<@mesh, [{}]>"
#define TERMS "<@mesh, [{}], unreduced={\"x\"}>"
#define MAXIMA "<@mesh, [{}], unreduced=max{\"x\"}>"
#define PORT(sharding) PAIR " {sdy.sharding = #sdy.sharding" sharding "}"
#define MAIN(in, out, body) \
    MESH "func.func @main(%x: " PORT(in) ") -> (" PORT(out) ") {\n" body " : " PAIR " }"
#define MAPPED(in, out, body)                                                                 \
    "%r = sdy.manual_computation(%x) in_shardings=[" in "] out_shardings=[" out "]"           \
    " manual_axes={\"x\"} (%y: " PAIR ") {\n" body " : " PAIR " } : (" PAIR ") -> " PAIR "\n" \
    "return %r"
#define DOUBLED(x) "%twice = stablehlo.add " x ", " x " : " PAIR "\n"

static wf_jit *read_jit(const char *text) {
    return must_exist(wf_jit_from_text(context, text, strlen(text), NULL));
}

static wf_executable *compile_by_shards(const char *text) {
    wf_jit *jit = read_jit(text);
    ASSERT_OK(wf_jit_set_by_shards(jit));
    wf_executable *executable = must_exist(wf_jit_compile(jit, NULL, NULL, 0));
    wf_jit_release(jit);
    return executable;
}

/* Each list has the first device's two elements, and then the second's. */
static void expect_blocks(const char *text, const float given[4], const float expected[4]) {
    wf_executable *executable = compile_by_shards(text);
    wf_array *in[2], *out[2];
    for (size_t i = 0; i < 2; i++)
        in[i] = wf_array_create(wf_device_at(context, (int)i), WF_F32, WF_DIMS(2), given + 2 * i);
    ASSERT_OK(wf_executable_call_shards(executable, (wf_array *const *[]){in, in + 1},
                                        (wf_array * *[]){out, out + 1}, NULL));
    for (size_t i = 0; i < 2; i++) {
        float got[2];
        ASSERT_OK(wf_array_to_host(out[i], got, sizeof got));
        cr_expect(got[0] == expected[2 * i] && got[1] == expected[2 * i + 1],
                  "device %zu has %g %g after\n%s", i, got[0], got[1], text);
        wf_array_release(in[i]);
        wf_array_release(out[i]);
    }
    wf_executable_release(executable);
}

#define FLOATS(...) ((float[]){__VA_ARGS__})

Test(unreduced, terms_are_combined_only_where_a_value_is_needed) {
    const float terms[] = {1, 20, 3, 4};
    expect_blocks(MAIN(TERMS, WHOLE, "return %x"), terms, FLOATS(4, 24, 4, 24));
    expect_blocks(MAIN(MAXIMA, WHOLE, "return %x"), terms, FLOATS(3, 20, 3, 20));
    expect_blocks(MAIN(MAXIMA, TERMS, "return %x"), terms, FLOATS(3, 20, 0, 0));
    expect_blocks(MAIN(TERMS, TERMS, DOUBLED("%x") "return %twice"), terms, FLOATS(2, 40, 6, 8));
    expect_blocks(MAIN(TERMS, WHOLE, "%y = stablehlo.multiply %x, %x : " PAIR "\nreturn %y"), terms,
                  FLOATS(16, 576, 16, 576));
    expect_blocks(MAIN(WHOLE, TERMS, "return %x"), FLOATS(1, 2, 1, 2), FLOATS(1, 2, 0, 0));
}

Test(unreduced, terms_stay_apart_through_dynamic_slices_and_rounding) {
    expect_blocks(MAIN(TERMS, TERMS,
                       "%zero = stablehlo.constant dense<0> : tensor<i32>\n"
                       "%one = stablehlo.constant dense<1> : tensor<i32>\n"
                       "%second = stablehlo.optimization_barrier %one : tensor<i32>\n"
                       "%a = stablehlo.dynamic_slice %x, %second, sizes = [1]"
                       " : (" PAIR ", tensor<i32>) -> tensor<1xf32>\n"
                       "%b = sdy.sharding_constraint %a " TERMS " : tensor<1xf32>\n"
                       "%start = stablehlo.optimization_barrier %zero : tensor<i32>\n"
                       "%c = stablehlo.dynamic_update_slice %x, %b, %start"
                       " : (" PAIR ", tensor<1xf32>, tensor<i32>) -> " PAIR "\n"
                       "%d = sdy.sharding_constraint %c " TERMS " : " PAIR "\n"
                       "%e = stablehlo.convert %d : (" PAIR ") -> tensor<2xbf16>\n"
                       "%f = sdy.sharding_constraint %e " TERMS " : tensor<2xbf16>\n"
                       "%g = stablehlo.convert %f : (tensor<2xbf16>) -> " PAIR "\nreturn %g"),
                  FLOATS(1, 20, 3, 4), FLOATS(20, 20, 4, 4));
}

Test(unreduced, a_term_is_a_value_inside_a_shard_map) {
    expect_blocks(MAIN(TERMS, WHOLE, MAPPED(TERMS, TERMS, DOUBLED("%y") "sdy.return %twice")),
                  FLOATS(1, 20, 3, 4), FLOATS(8, 48, 8, 48));
    expect_blocks(MAIN(WHOLE, WHOLE, MAPPED(WHOLE, TERMS, "sdy.return %y")), FLOATS(1, 2, 1, 2),
                  FLOATS(2, 4, 2, 4));
}

Test(unreduced, a_whole_array_stands_for_the_sum) {
    const char *text = MAIN(TERMS, TERMS, DOUBLED("%x") "return %twice");
    wf_jit *jit = read_jit(text);
    wf_array *x = counting(context, WF_DIMS(2)), *y = call_one(jit, x, NULL), *refused = NULL;
    cr_expect(counts_by(y, 2));
    cr_expect_str_eq(wf_array_unreduced(y), "_");

    wf_executable *by_shards = compile_by_shards(text);
    cr_expect_str_eq(wf_array_unreduced(wf_executable_result(by_shards, 0)), "x");
    cr_expect_eq(wf_executable_call(by_shards, &x, &refused, NULL), WF_ERROR_SHARDING);
    wf_executable_release(by_shards);
    wf_array_release(x);
    wf_array_release(y);
    wf_jit_release(jit);
}

Test(unreduced, a_caller_that_holds_blocks_gets_equal_ones) {
    wf_executable *executable = compile_by_shards(
        MESH "func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {\n"
             "%y = sdy.sharding_constraint %x <@mesh, [{\"x\"}]> : tensor<3xf32>\n"
             "return %y : tensor<3xf32> }");
    cr_expect_str_eq(wf_array_spec(wf_executable_argument(executable, 0)), "_");
    cr_expect_str_eq(wf_array_spec(wf_executable_result(executable, 0)), "_");
    wf_executable_release(executable);
}
