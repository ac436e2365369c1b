/* Propagation and planning over whole programs. */
#include "tests/shard/fixture.h"

SHARD_SUITE(programs);

static const char *spec_of(const ir_port *port) {
    return ir_sharding_text(memory, port->sharding);
}

static const char *const scale_and_transpose =
    "func.func @main(%x: tensor<8x4xf32>, %s: tensor<4xf32>) -> tensor<4x8xf32> {\n"
    "%b = stablehlo.broadcast_in_dim %s, dims = [1] : (tensor<4xf32>) -> tensor<8x4xf32>\n"
    "%m = stablehlo.multiply %x, %b : tensor<8x4xf32>\n"
    "%r = stablehlo.transpose %m, dims = [1, 0] : (tensor<8x4xf32>) -> tensor<4x8xf32>\n"
    "return %r : tensor<4x8xf32> }";

Test(programs, shardings_spread_forwards_backwards_and_sideways) {
    ir_module *forward =
        shard_propagate(sharded("a=2,b=2", LIST_OF("a,b"), NONE, scale_and_transpose), false);
    cr_expect_str_eq(spec_of(&forward->results[0]), "b,a");
    cr_expect_str_eq(spec_of(&forward->arguments[1]), "b");
    ir_module *backward =
        shard_propagate(sharded("a=2,b=2", NONE, LIST_OF("_,a+b"), scale_and_transpose), false);
    cr_expect_str_eq(spec_of(&backward->arguments[0]), "a+b,_");
}

Test(programs, only_open_dimensions_gain_axes) {
    ir_module *open = shard_propagate(
        sharded("a=2,b=2", LIST_OF("a,?"), LIST_OF("b,a"), scale_and_transpose), false);
    cr_expect_str_eq(spec_of(&open->arguments[0]), "a,b");
    ir_module *closed = shard_propagate(
        sharded("a=2,b=2", LIST_OF("a,_"), LIST_OF("b,a"), scale_and_transpose), false);
    cr_expect_str_eq(spec_of(&closed->arguments[0]), "a,_");
}

Test(programs, an_unannotated_program_says_why_it_is_not_sharded) {
    cr_expect_not_null(strstr(shard_why_not(read_module(scale_and_transpose)), "names a mesh"));
    cr_expect_null(shard_why_not(sharded("a=1", LIST_OF("a"), NONE, scale_and_transpose)));
}

static const char *const loop =
    "func.func @main(%x: tensor<8x4xi32>, %w: tensor<4x4xi32>, %n: tensor<i32>) -> tensor<8x4xi32> "
    "{\n"
    "%zero = stablehlo.constant dense<0> : tensor<i32>\n%one = stablehlo.constant dense<1> : "
    "tensor<i32>\n"
    "%r:2 = stablehlo.while(%i = %zero, %h = %x) : tensor<i32>, tensor<8x4xi32> cond {\n"
    "%c = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>\n"
    "stablehlo.return %c : tensor<i1> } do {\n"
    "%j = stablehlo.add %i, %one : tensor<i32>\n"
    "%d = stablehlo.dot_general %h, %w, contracting_dims = [1] x [0] : "
    "(tensor<8x4xi32>, tensor<4x4xi32>) -> tensor<8x4xi32>\n"
    "stablehlo.return %j, %d : tensor<i32>, tensor<8x4xi32> }\n"
    "return %r#1 : tensor<8x4xi32> }";

Test(programs, a_loop_keeps_its_state_cut_and_gathers_its_weights_before_it_starts) {
    ir_module *local = partition_checked(sharded("x=4", LIST_OF("x", "x"), NONE, loop));
    cr_expect_str_eq(spec_of(&local->results[0]), "x,_");
    cr_assert_str_eq(list_collectives(local), "all_gather(x) i32[1,4]");
    cr_expect_not(traffic_measure(local).collectives.at[0].inexact);
}

static const char *two_sums(const char *results, const char *ending) {
    return arena_format(
        memory,
        "func.func @main(%%x: tensor<64x4xf32>, %%y: tensor<64x4xf32>) -> %s {\n"
        "%%c = stablehlo.constant dense<0.0> : tensor<f32>\n"
        "%%a = stablehlo.reduce(%%x init: %%c) applies stablehlo.add across dimensions = [0] : "
        "(tensor<64x4xf32>, tensor<f32>) -> tensor<4xf32>\n"
        "%%b = stablehlo.reduce(%%y init: %%c) applies stablehlo.add across dimensions = [0] : "
        "(tensor<64x4xf32>, tensor<f32>) -> tensor<4xf32>\n%s }",
        results, ending);
}

Test(programs, partial_sums_that_are_added_are_reduced_once) {
    const char *source = two_sums(
        "tensor<4xf32>", "%r = stablehlo.add %a, %b : tensor<4xf32>\nreturn %r : tensor<4xf32>");
    expect_collectives(sharded("x=4", LIST_OF("x", "x"), LIST_OF(""), source),
                       "all_reduce(x) f32[4]");
}

Test(programs, small_independent_all_reduces_are_combined) {
    const char *source = two_sums(
        "(tensor<4xf32>, tensor<4xf32>)",
        "%n = stablehlo.abs %a : tensor<4xf32>\nreturn %n, %b : tensor<4xf32>, tensor<4xf32>");
    expect_collectives(sharded("x=4", LIST_OF("x", "x"), LIST_OF("", ""), source),
                       "all_reduce(x) f32[4] f32[4]");
}

Test(programs, a_value_that_is_gathered_for_one_user_is_sliced_for_another) {
    expect_collectives(
        sharded("x=4", LIST_OF("x,_"), LIST_OF("_,x", ""),
                "func.func @main(%x: tensor<8x8xf32>) -> (tensor<8x8xf32>, tensor<8x8xf32>) {\n"
                "return %x, %x : tensor<8x8xf32>, tensor<8x8xf32> }"),
        "all_gather(x) f32[2,8]");
}

Test(programs, a_manual_region_leaves_its_other_axes_to_propagation) {
    ir_module *module = read_module(
        "sdy.mesh @mesh = <[\"a\"=2, \"b\"=2]>\n"
        "func.func @main(%x: tensor<4x6xi32> {sdy.sharding = #sdy.sharding<@mesh, [{\"a\"}, "
        "{\"b\"}]>}) -> tensor<2x6xi32> {\n"
        "%r = sdy.manual_computation(%x) in_shardings=[<@mesh, [{\"a\"}, {?}]>] "
        "out_shardings=[<@mesh, [{}, {?}]>] "
        "manual_axes={\"a\"} (%block: tensor<2x6xi32>) {\n"
        "%s = \"stablehlo.all_reduce\"(%block) <{channel_handle = #stablehlo.channel_handle<handle "
        "= 1, type = 1>, "
        "replica_groups = dense<[[0, 2], [1, 3]]> : tensor<2x2xi64>, use_global_device_ids}> ({\n"
        "^bb0(%p: tensor<i32>, %q: tensor<i32>):\n%t = stablehlo.add %p, %q : tensor<i32>\n"
        "stablehlo.return %t : tensor<i32> }) : (tensor<2x6xi32>) -> tensor<2x6xi32>\n"
        "sdy.return %s : tensor<2x6xi32> } : (tensor<4x6xi32>) -> tensor<2x6xi32>\n"
        "return %r : tensor<2x6xi32> }");
    expect_collectives(module, "all_reduce(a) i32[2,3]");
}

static void count_line(void *count, const char *line, size_t size) {
    *(int *)count += size == 9 && !memcmp(line, "x=[1, 2]\n", size);
}

Test(programs, a_print_shows_the_whole_array_once) {
    ir_module *local =
        partition_verified(sharded("x=2", LIST_OF("x"), NONE,
                                   "func.func @main(%x: tensor<2xi32>) {\n"
                                   "stablehlo.custom_call @weft.print(%x) {backend_config = "
                                   "\"x={}\"} : (tensor<2xi32>) -> ()\nreturn }"),
                           false);
    int count = 0;
    const void *blocks[] = {&(int32_t){1}, &(int32_t){2}};
    cr_assert_eq(ir_interpret(local, blocks, NULL, (ir_print_sink){count_line, &count}), WF_OK);
    cr_expect_eq(count, 1);
}

static void partition_strictly(void *module) {
    partition_verified(module, true);
}

static const char *const transform =
    "func.func @main(%x: tensor<8xcomplex<f32>>) -> tensor<8xcomplex<f32>> {\n"
    "%r = stablehlo.fft %x, type = FFT, length = [8] : (tensor<8xcomplex<f32>>) -> "
    "tensor<8xcomplex<f32>>\n"
    "return %r : tensor<8xcomplex<f32>> }";

Test(programs, strict_refuses_only_the_gathers_that_nobody_asked_for) {
    expect_error(partition_strictly, sharded("x=4", LIST_OF("x"), NONE, transform),
                 "test.mlir:2:6: strict sharding: stablehlo.fft needs all of complex64[8]");
    ir_module *asked = sharded("a=4", LIST_OF("a", ""), LIST_OF(""), scale_and_transpose);
    cr_expect_eq(error_try(partition_strictly, asked), WF_OK, "%s", wf_last_error());
}

Test(programs, the_program_does_not_grow_with_the_mesh) {
    const char *source =
        two_sums("tensor<4xf32>",
                 "%r = stablehlo.multiply %a, %b : tensor<4xf32>\nreturn %r : tensor<4xf32>");
    ir_module *few =
        partition_verified(sharded("x=2,y=2", LIST_OF("x", "x"), LIST_OF(""), source), false);
    ir_module *many =
        partition_verified(sharded("x=32,y=2048", LIST_OF("x", "x"), LIST_OF(""), source), false);
    cr_expect_eq(many->partitions, 65536);
    cr_expect_eq(many->node_count, few->node_count);
}

Test(programs, a_cut_that_an_op_cannot_keep_moves_over_if_its_users_can_follow) {
    expect_collectives(
        sharded("x=4", LIST_OF("x"), LIST_OF(""),
                "func.func @main(%x: tensor<64x8xi32>) -> tensor<1x8xi32> {\n"
                "%s = \"stablehlo.sort\"(%x) <{dimension = 0 : i64}> ({\n"
                "^bb0(%a: tensor<i32>, %b: tensor<i32>):\n"
                "%c = stablehlo.compare LT, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>\n"
                "stablehlo.return %c : tensor<i1> }) : (tensor<64x8xi32>) -> tensor<64x8xi32>\n"
                "%r = stablehlo.slice %s [32:33, 0:8] : (tensor<64x8xi32>) -> tensor<1x8xi32>\n"
                "return %r : tensor<1x8xi32> }"),
        "all_to_all(x) i32[16,8]; all_gather(x) i32[1,2]");
}

Test(programs, an_all_reduce_that_is_written_twice_is_sent_once) {
    const char *sum =
        "sdy.manual_computation(%x) in_shardings=[<@mesh, [{\"a\"}]>] out_shardings=[<@mesh, "
        "[{}]>] "
        "manual_axes={\"a\"} (%block: tensor<2xi32>) {\n"
        "%s = \"stablehlo.all_reduce\"(%block) <{channel_handle = #stablehlo.channel_handle<handle "
        "= 1, type = 1>, "
        "replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>, use_global_device_ids}> ({\n"
        "^bb0(%p: tensor<i32>, %q: tensor<i32>):\n%t = stablehlo.add %p, %q : tensor<i32>\n"
        "stablehlo.return %t : tensor<i32> }) : (tensor<2xi32>) -> tensor<2xi32>\n";
    const char *end = " : tensor<2xi32> } : (tensor<4xi32>) -> tensor<2xi32>\n";
    const char *source =
        arena_format(memory,
                     "sdy.mesh @mesh = <[\"a\"=2]>\n"
                     "func.func @main(%%x: tensor<4xi32>) -> (tensor<2xi32>, tensor<2xi32>) {\n"
                     "%%first = %ssdy.return %%s%s"
                     "%%second = %s%%n = stablehlo.negate %%s : tensor<2xi32>\nsdy.return %%n%s"
                     "return %%first, %%second : tensor<2xi32>, tensor<2xi32> }",
                     sum, end, sum, end);
    expect_collectives(read_module(source), "all_reduce(a) i32[2]");
}
