/* What each family of ops costs when it is cut. Every program is also checked against its unsharded
 * result; the random programs cover the ops' other forms. */
#include "tests/shard/fixture.h"

SHARD_SUITE(ops);

static const char *matmul(int m, int k, int n, const char *dtype) {
    const char *a = arena_format(memory, "tensor<%dx%dx%s>", m, k, dtype);
    const char *b = arena_format(memory, "tensor<%dx%dx%s>", k, n, dtype);
    const char *c = arena_format(memory, "tensor<%dx%dx%s>", m, n, dtype);
    return arena_format(
        memory,
        "func.func @main(%%a: %s, %%b: %s) -> %s {\n"
        "%%c = stablehlo.dot_general %%a, %%b, contracting_dims = [1] x [0] : (%s, %s) -> %s\n"
        "return %%c : %s }",
        a, b, c, a, b, c, c);
}

Test(ops, a_matmul_cut_by_rows_or_columns_moves_nothing) {
    expect_collectives(sharded("x=2,y=2", LIST_OF("x,_", "_,y"), NONE, matmul(8, 8, 8, "f32")), "");
}

Test(ops, a_cut_contraction_is_reduced_as_the_result_needs) {
    const char *source = matmul(4, 30, 4, "f32");
    expect_collectives(sharded("x=4", LIST_OF("_,x", "x,_"), LIST_OF(""), source),
                       "all_reduce(x) f32[4,4]");
    expect_collectives(sharded("x=4", LIST_OF("_,x", "x,_"), LIST_OF("x"), source),
                       "reduce_scatter(x) f32[4,4]");
}

Test(ops, partial_sums_of_narrow_floats_travel_as_f32) {
    expect_collectives(
        sharded("x=4", LIST_OF("_,x", "x,_"), LIST_OF(""), matmul(2, 256, 2, "bf16")),
        "all_reduce(x) f32[2,2]");
}

Test(ops, a_conflict_moves_whichever_operand_is_smaller) {
    expect_collectives(sharded("x=4", LIST_OF("x,_", "x,_"), LIST_OF("x"), matmul(64, 8, 8, "f32")),
                       "all_gather(x) f32[2,8]");
    expect_collectives(
        sharded("x=4", LIST_OF("x,_", "x,_"), LIST_OF("x"), matmul(4, 64, 32, "f32")),
        "all_to_all(x) f32[1,64]; reduce_scatter(x) f32[4,32]");
}

/* A function of one argument, whose body leaves its result in %r. */
static const char *function(const char *from, const char *to, const char *body) {
    return arena_format(memory, "func.func @main(%%x: %s) -> %s {\n%s\nreturn %%r : %s }", from, to,
                        body, to);
}

static void expect_on_four(const char *spec, const char *result_spec, const char *source,
                           const char *collectives) {
    expect_collectives(sharded("x=4", LIST_OF(spec), LIST_OF(result_spec), source), collectives);
}

Test(ops, a_reduction_counts_its_start_once_and_its_padding_never) {
    expect_on_four(
        "x", "",
        function(
            "tensor<5xi32>", "tensor<i32>",
            "%c = stablehlo.constant dense<100> : tensor<i32>\n"
            "%r = stablehlo.reduce(%x init: %c) applies stablehlo.add across dimensions = [0] : "
            "(tensor<5xi32>, tensor<i32>) -> tensor<i32>"),
        "all_reduce(x) i32[]");
}

Test(ops, top_k_gathers_only_each_devices_best) {
    expect_on_four(
        "x", "",
        function(
            "tensor<64xf32>", "tensor<3xi32>",
            "%v, %r = chlo.top_k(%x, k = 3) : tensor<64xf32> -> (tensor<3xf32>, tensor<3xi32>)"),
        "all_gather(x) i32[3]; all_gather(x) f32[3]");
}

Test(ops, a_reshape_keeps_the_cut_where_the_factors_allow) {
    expect_on_four("x", "x,_",
                   function("tensor<24xi32>", "tensor<8x3xi32>",
                            "%r = stablehlo.reshape %x : (tensor<24xi32>) -> tensor<8x3xi32>"),
                   "");
    expect_on_four("_,x", "x",
                   function("tensor<4x8xi32>", "tensor<32xi32>",
                            "%r = stablehlo.reshape %x : (tensor<4x8xi32>) -> tensor<32xi32>"),
                   "all_to_all(x) i32[4,2]");
}

Test(ops, a_slice_of_a_pad_exchanges_one_row) {
    expect_on_four(
        "x", "x",
        function("tensor<16x3xf32>", "tensor<16x3xf32>",
                 "%c = stablehlo.constant dense<7.0> : tensor<f32>\n"
                 "%p = stablehlo.pad %x, %c, low = [1, 0], high = [1, 0], interior = [0, 0] : "
                 "(tensor<16x3xf32>, tensor<f32>) -> tensor<18x3xf32>\n"
                 "%r = stablehlo.slice %p [2:18, 0:3] : (tensor<18x3xf32>) -> tensor<16x3xf32>"),
        "collective_permute(x) f32[1,3]");
}

Test(ops, a_roll_exchanges_only_what_crosses) {
    expect_on_four("x", "x",
                   function("tensor<32xf32>", "tensor<32xf32>",
                            "%a = stablehlo.slice %x [30:32] : (tensor<32xf32>) -> tensor<2xf32>\n"
                            "%b = stablehlo.slice %x [0:30] : (tensor<32xf32>) -> tensor<30xf32>\n"
                            "%r = stablehlo.concatenate %a, %b, dim = 0 : (tensor<2xf32>, "
                            "tensor<30xf32>) -> tensor<32xf32>"),
                   "collective_permute(x) f32[2]");
}

Test(ops, setting_an_interior_exchanges_one_element) {
    expect_on_four(
        "x", "x",
        function("tensor<32xf32>", "tensor<32xf32>",
                 "%i = stablehlo.constant dense<1> : tensor<1xi32>\n"
                 "%u = stablehlo.slice %x [0:30] : (tensor<32xf32>) -> tensor<30xf32>\n"
                 "%r = \"stablehlo.scatter\"(%x, %i, %u) <{scatter_dimension_numbers = "
                 "#stablehlo.scatter<"
                 "update_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = "
                 "0>}> ({\n"
                 "^bb0(%a: tensor<f32>, %b: tensor<f32>): stablehlo.return %b : tensor<f32>\n"
                 "}) : (tensor<32xf32>, tensor<1xi32>, tensor<30xf32>) -> tensor<32xf32>"),
        "collective_permute(x) f32[1]");
}

static const char *sharded_segment_sum(int count) {
    const char *source = arena_format(
        memory,
        "func.func @main(%%u: tensor<%dxf32>, %%x: tensor<3xf32>) -> tensor<3xf32> {\n"
        "%%i = stablehlo.iota dim = 0 : tensor<%dxi32>\n"
        "%%r = \"stablehlo.scatter\"(%%x, %%i, %%u) <{scatter_dimension_numbers = "
        "#stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], "
        "index_vector_dim = 1>, indices_are_sorted = true, unique_indices = true}> ({\n"
        "^bb0(%%a: tensor<f32>, %%b: tensor<f32>):\n"
        "%%c = stablehlo.add %%a, %%b : tensor<f32>\n"
        "stablehlo.return %%c : tensor<f32>\n"
        "}) : (tensor<3xf32>, tensor<%dxi32>, tensor<%dxf32>) -> tensor<3xf32>\n"
        "return %%r : tensor<3xf32> }",
        count, count, count, count);
    return ir_print(partition_checked(sharded("x=4", LIST_OF("x", ""), LIST_OF(""), source)));
}

Test(ops, padded_indices_of_a_scatter_are_not_declared_sorted_or_unique) {
    const char *even = sharded_segment_sum(400), *padded = sharded_segment_sum(399);
    cr_assert(strstr(even, "indices_are_sorted") && strstr(even, "unique_indices"), "%s", even);
    cr_assert(!strstr(padded, "indices_are_sorted") && !strstr(padded, "unique_indices"), "%s",
              padded);
}

Test(ops, a_convolution_exchanges_its_halo) {
    expect_collectives(
        sharded("x=4", LIST_OF("_,x", ""), LIST_OF("_,x"),
                "func.func @main(%x: tensor<1x32x2xf32>, %w: tensor<4x2x2xf32>) -> "
                "tensor<1x32x2xf32> {\n"
                "%r = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], "
                "window = {pad = [[1, 2]]} {batch_group_count = 1 : i64, feature_group_count = 1 : "
                "i64} : "
                "(tensor<1x32x2xf32>, tensor<4x2x2xf32>) -> tensor<1x32x2xf32>\n"
                "return %r : tensor<1x32x2xf32> }"),
        "collective_permute(x) f32[1,1,2]; collective_permute(x) f32[1,2,2]");
}

Test(ops, a_running_sum_gathers_only_totals) {
    expect_on_four(
        "x", "x",
        function(
            "tensor<30xi32>", "tensor<30xi32>",
            "%c = stablehlo.constant dense<0> : tensor<i32>\n"
            "%r = \"stablehlo.reduce_window\"(%x, %c) <{padding = dense<[[0, 29]]> : "
            "tensor<1x2xi64>, "
            "window_dimensions = array<i64: 30>}> ({\n^bb0(%a: tensor<i32>, %b: tensor<i32>):\n"
            "%s = stablehlo.add %a, %b : tensor<i32>\nstablehlo.return %s : tensor<i32>\n"
            "}) : (tensor<30xi32>, tensor<i32>) -> tensor<30xi32>"),
        "all_gather(x) i32[1]");
}

Test(ops, a_lookup_in_a_cut_table_moves_only_the_rows_found) {
    expect_collectives(
        sharded("x=4", LIST_OF("x", ""), LIST_OF(""),
                "func.func @main(%t: tensor<99x2xf32>, %i: tensor<6xi32>) -> tensor<6x2xf32> {\n"
                "%r = \"stablehlo.gather\"(%t, %i) <{dimension_numbers = "
                "#stablehlo.gather<offset_dims = [1], "
                "collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, "
                "slice_sizes = array<i64: 1, 2>}> : (tensor<99x2xf32>, tensor<6xi32>) -> "
                "tensor<6x2xf32>\n"
                "return %r : tensor<6x2xf32> }"),
        "all_reduce(x) f32[6,2]");
}

Test(ops, updating_a_cut_cache_moves_nothing) {
    expect_collectives(sharded("x=4", LIST_OF("x", "", ""), LIST_OF("x"),
                               "func.func @main(%c: tensor<10xf32>, %u: tensor<3xf32>, %i: "
                               "tensor<i32>) -> tensor<10xf32> {\n"
                               "%r = stablehlo.dynamic_update_slice %c, %u, %i : "
                               "(tensor<10xf32>, tensor<3xf32>, tensor<i32>) -> tensor<10xf32>\n"
                               "return %r : tensor<10xf32> }"),
                       "");
}

Test(ops, a_shared_iota_is_made_in_each_users_own_blocks) {
    ir_module *local =
        partition_checked(sharded("x=4", NONE, LIST_OF("x,_", "_,x"),
                                  "func.func @main() -> (tensor<8x8xf32>, tensor<8x8xf32>) {\n"
                                  "%i = stablehlo.iota dim = 0 : tensor<8x8xf32>\n"
                                  "%n = stablehlo.multiply %i, %i : tensor<8x8xf32>\n"
                                  "return %i, %n : tensor<8x8xf32>, tensor<8x8xf32> }"));
    cr_expect_str_eq(list_collectives(local), "");
    cr_expect_null(strstr(strstr(ir_print(local), "{\n    %"), "8x8"), "%s", ir_print(local));
}

Test(ops, batches_of_transforms_and_solves_move_nothing) {
    expect_on_four("x", "x",
                   function("tensor<6x4xcomplex<f32>>", "tensor<6x4xcomplex<f32>>",
                            "%r = stablehlo.fft %x, type = FFT, length = [4] : "
                            "(tensor<6x4xcomplex<f32>>) -> tensor<6x4xcomplex<f32>>"),
                   "");
    expect_collectives(
        sharded("x=4", LIST_OF("", "_,x"), LIST_OF("_,x"),
                "func.func @main(%a: tensor<3x3xf32>, %b: tensor<3x7xf32>) -> tensor<3x7xf32> {\n"
                "%r = \"stablehlo.triangular_solve\"(%a, %b) <{left_side = true, lower = true, "
                "unit_diagonal = true, "
                "transpose_a = #stablehlo<transpose NO_TRANSPOSE>}> : (tensor<3x3xf32>, "
                "tensor<3x7xf32>) -> tensor<3x7xf32>\n"
                "return %r : tensor<3x7xf32> }"),
        "");
}

Test(ops, a_pad_before_a_window_joins_its_halo) {
    expect_on_four(
        "x", "x",
        function(
            "tensor<16xi32>", "tensor<32xi32>",
            "%c = stablehlo.constant dense<0> : tensor<i32>\n"
            "%p = stablehlo.pad %x, %c, low = [2], high = [1], interior = [1] : "
            "(tensor<16xi32>, tensor<i32>) -> tensor<34xi32>\n"
            "%r = \"stablehlo.reduce_window\"(%p, %c) <{window_dimensions = array<i64: 3>}> ({\n"
            "^bb0(%a: tensor<i32>, %b: tensor<i32>):\n"
            "%s = stablehlo.add %a, %b : tensor<i32>\nstablehlo.return %s : tensor<i32>\n"
            "}) : (tensor<34xi32>, tensor<i32>) -> tensor<32xi32>"),
        "collective_permute(x) i32[1]");
}

Test(ops, a_kernels_gradient_exchanges_halos_and_sums) {
    expect_collectives(
        sharded(
            "x=4", LIST_OF("_,x", "x"), LIST_OF(""),
            "func.func @main(%x: tensor<2x32x1xf32>, %d: tensor<32x1x2xf32>) -> tensor<2x3x2xf32> "
            "{\n"
            "%c = stablehlo.constant dense<0.0> : tensor<f32>\n"
            "%p = stablehlo.pad %x, %c, low = [0, 2, 0], high = [0, 0, 0], interior = [0, 0, 0] : "
            "(tensor<2x32x1xf32>, tensor<f32>) -> tensor<2x34x1xf32>\n"
            "%r = stablehlo.convolution(%p, %d) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], "
            "window = {} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : "
            "(tensor<2x34x1xf32>, tensor<32x1x2xf32>) -> tensor<2x3x2xf32>\n"
            "return %r : tensor<2x3x2xf32> }"),
        "collective_permute(x) f32[2,2,1]; all_reduce(x) f32[2,3,2]");
}
