/* GSPMD's annotations, and Shardy's propagation barrier. */
#include "tests/shard/fixture.h"

#include <stdio.h>

SHARD_SUITE(gspmd);

static const char *annotated(const char *first, const char *second) {
    return arena_format(memory,
                        "func.func @main(%%x: tensor<6x6xi32> {mhlo.sharding = \"%s\"})\n"
                        "-> (tensor<6x6xi32> {mhlo.sharding = \"%s\"}) {\n"
                        "return %%x : tensor<6x6xi32> }",
                        first, second);
}

/* Each device's row and column of tiles. */
static const char *tiles_of(const ir_sharding *sharding) {
    text tiles = {.memory = memory};
    for (int64_t device = 0; device < sharding->mesh->size; device++)
        text_format(&tiles, "%s%d%d", device ? " " : "",
                    (int)ir_axes_index(sharding->mesh, sharding->dims[0].axes, device),
                    (int)ir_axes_index(sharding->mesh, sharding->dims[1].axes, device));
    return text_string(&tiles);
}

Test(gspmd, each_form_gives_each_device_its_tile_whatever_else_the_program_has) {
    const char *cases[][2] = {
        {"{devices=[2,3]<=[6]}", "00 01 02 10 11 12"},
        {"{devices=[3,2]<=[2,3]T(1,0)}", "00 10 20 01 11 21"},
        {"{devices=[2,3]<=[2,3]T(1,0)}", "00 02 11 01 10 12"},
        {"{devices=[3,2]5,0,4,1,3,2}", "01 11 21 20 10 00"},
        {"{devices=[1,2,3]<=[3,2]T(1,0) last_tile_dim_replicate}", "00 01 00 01 00 01"},
        {"{devices=[3,1,2]1,0,3,2,4,5 last_tile_dims={replicated}}", "00 00 10 10 20 20"},
        {"{replicated}", "00 00 00 00 00 00"},
        {"{maximal device=2 metadata={source_line=3}}", "00 00 00 00 00 00"},
    };
    enum { TILED = 6, CASES = 8 };
    for (int i = 0; i < TILED; i++)
        for (int j = 0; j < CASES; j++) {
            ir_module *module = read_module(annotated(cases[i][0], cases[j][0]));
            cr_expect_str_eq(tiles_of(module->arguments[0].sharding), cases[i][1]);
            cr_expect_str_eq(tiles_of(module->results[0].sharding), cases[j][1]);
            partition_checked(module);
        }
}

Test(gspmd, one_device_is_not_sharded) {
    cr_expect_not_null(shard_why_not(read_module(annotated("{replicated}", "{maximal device=0}"))));
}

Test(gspmd, a_tuple_and_an_op_carry_their_shardings) {
    ir_module *module = read_module(
        "func.func @main(%t: tuple<tensor<4xi32>, tensor<4xi32>>\n"
        "{mhlo.sharding = \"{{replicated}, {devices=[2]<=[2]}}\"}) -> tensor<4xi32> {\n"
        "%x = stablehlo.get_tuple_element %t[1] : (tuple<tensor<4xi32>, tensor<4xi32>>) -> "
        "tensor<4xi32>\n"
        "%n = stablehlo.negate %x {mhlo.sharding = \"{replicated}\"} : tensor<4xi32>\n"
        "return %n : tensor<4xi32> }");
    expect_collectives(module, "all_gather(a) i32[2]");
}

static const char *seed_text(void) {
    enum { MOST_BYTES = 8192 };
    char *source = arena_allocate(memory, MOST_BYTES, 1);
    FILE *file = fopen(WEFT_SOURCE_DIR "/tests/fuzz/seeds/program/gspmd.mlir", "r");
    cr_assert_not_null(file);
    cr_assert_lt(fread(source, 1, MOST_BYTES, file), MOST_BYTES);
    fclose(file);
    return source;
}

Test(gspmd, manual_subgroups_nest) {
    ir_module *module = read_module(seed_text());
    const int32_t x[] = {1, 2, 3, 4, 10, 20, 30, 40}, expected[] = {11, 22, 33, 44};
    int32_t sums[4];
    run_on_devices(module, (const void *[]){x}, (void *[]){sums});
    cr_expect_arr_eq(sums, expected, sizeof sums);
    expect_collectives(module, "collective_permute(b+a) i32[2,1]; all_reduce(a) i32[2,1]");
}

static void read_text(void *source) {
    read_module(source);
}

Test(gspmd, what_cannot_be_honoured_is_refused) {
    const char *cases[][2] = {
        {"{devices=[2,2]0,1,2,2}", "devices must hold each of 0 to 3 once"},
        {"{devices=[2,2]<=[2,2]T(0,0)}", "transposition must hold each of 0 to 1 once"},
        {"{devices=[4]<=[4]}", "has 1 dimensions, but the array has rank 2"},
        {"{devices=[3,1]<=[3]}", "has 3 devices, but the program has 4"},
        {"{devices=[65536,2]<=[4]}", "at most 65536 devices"},
        {"{manual}", "a manual sharding outside a manual computation"},
        {"{{replicated}, {replicated}}", "2 shardings here, for 1 values"},
        {"\\08\\03", "as a protocol buffer is not supported"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        expect_error(read_text, (void *)annotated("{devices=[2,2]<=[4]}", cases[i][0]),
                     cases[i][1]);
    expect_error(read_text,
                 "func.func @main(%x: tensor<4xi32>) -> tensor<2xi32> {\n"
                 "%r = stablehlo.custom_call @SPMDFullToShardShape(%x) {mhlo.sharding = "
                 "\"{manual}\"} : (tensor<4xi32>) -> tensor<2xi32>\nreturn %r : tensor<2xi32> }",
                 "@SPMDFullToShardShape is not supported; give it the result of a @Sharding");
}

/* The specs of the argument and the result, given one of them. */
static const char *across_barrier(const char *direction, const char **in, const char **out) {
    const char *source =
        arena_format(memory,
                     "sdy.mesh @mesh = <[\"x\"=2]>\n"
                     "func.func @main(%%x: tensor<4xi32>) -> tensor<4xi32> {\n"
                     "%%r = sdy.propagation_barrier %%x allowed_direction=%s : tensor<4xi32>\n"
                     "return %%r : tensor<4xi32> }",
                     direction);
    ir_module *local = partition_checked(read_module(ir_print(sharded("x=2", in, out, source))));
    return arena_format(memory, "%s %s", ir_sharding_text(memory, local->arguments[0].sharding),
                        ir_sharding_text(memory, local->results[0].sharding));
}

Test(gspmd, a_propagation_barrier_lets_shardings_through_one_way) {
    cr_expect_str_eq(across_barrier("FORWARD", LIST_OF("x"), NONE), "x x");
    cr_expect_str_eq(across_barrier("FORWARD", NONE, LIST_OF("x")), "_ x");
    cr_expect_str_eq(across_barrier("BACKWARD", LIST_OF("x"), NONE), "x _");
    cr_expect_str_eq(across_barrier("BACKWARD", NONE, LIST_OF("x")), "x x");
    cr_expect_str_eq(across_barrier("NONE", LIST_OF("x"), NONE), "x _");
    cr_expect_str_eq(across_barrier("NONE", NONE, LIST_OF("x")), "_ x");
}
