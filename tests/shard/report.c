/* The report and the picture. */
#include "tests/shard/fixture.h"

SHARD_SUITE(report);

static const plan_facts planned = {1024, 64};

static ir_module *row_sums(void) {
    ir_module *module = sharded(
        "x=4", LIST_OF("_,x"), LIST_OF(""),
        "func.func @main(%x: tensor<256x8xf32>) -> tensor<256xf32> {\n"
        "%c = stablehlo.constant dense<0.0> : tensor<f32>\n"
        "%r = stablehlo.reduce(%x init: %c) applies stablehlo.add across dimensions = [1] : "
        "(tensor<256x8xf32>, tensor<f32>) -> tensor<256xf32>\nreturn %r : tensor<256xf32> }");
    module->arguments[0].name = "a\"]; \\\n";
    return partition_verified(module, false);
}

static void expect_holds(const char *whole, const char *part) {
    cr_expect_not_null(strstr(whole, part), "\"%s\" is not in\n%s", part, whole);
}

Test(report, text_gives_each_collectives_axes_bytes_line_and_reason) {
    const char *page = shard_report(row_sums(), planned, WF_FORMAT_TEXT);
    expect_holds(page, "f32[256,8] as [_,x], in blocks of f32[256,2]");
    expect_holds(page,
                 "all_reduce of f32[256] over x: 1.5 KiB\n    test.mlir:3: stablehlo.reduce leaves "
                 "f32[256] in partial results, and result 0 needs it replicated");
    expect_holds(page, "arguments    2.0 KiB\n  results      1.0 KiB");
    expect_holds(page, "temporaries  1.0 KiB, and 64 B for each thread");
}

Test(report, json_and_dot_keep_names_as_text) {
    const char *json = shard_report(row_sums(), planned, WF_FORMAT_JSON);
    expect_holds(json, "{\"name\": \"a\\\"]; \\\\\\n\", \"type\": \"f32[256,8]\"");
    expect_holds(json,
                 "\"axes\": \"x\", \"operands\": \"f32[256]\", \"bytes\": 1536, \"times\": 1");
    const char *dot = shard_report(row_sums(), planned, WF_FORMAT_DOT);
    expect_holds(dot, "[label=\"argument a\\\"]; \\\\\\n\\nf32[256,8] [_,x]\"");
    expect_holds(dot, "over x: 1.5 KiB");
}

Test(report, an_unsharded_program_is_reported_as_such) {
    ir_module *module = read_module(
        "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> { return %x : tensor<2xf32> }");
    expect_holds(shard_report(module, planned, WF_FORMAT_TEXT), "nothing was sharded: no argument");
    expect_holds(shard_report(module, planned, WF_FORMAT_JSON),
                 "\"devices\": 1, \"not_sharded\": \"no argument");
}

static const char *picture(const char *mesh, const char *spec, ir_ints shape) {
    return shard_picture(memory,
                         ir_sharding_parse(memory, ir_mesh_parse(memory, mesh), spec, shape.count),
                         ir_tensor(WF_F32, shape), NULL);
}

Test(report, the_picture_shows_each_blocks_range_and_holders) {
    cr_expect_str_eq(picture("a=2,b=2,c=2", "a,c", IR_INTS(5, 8)),
                     "f32[5,8] as [a,c] on a=2,b=2,c=2\n"
                     "      0:4   4:8\n"
                     "    +-----+-----+\n"
                     "0:3 | 0,2 | 1,3 |\n"
                     "    +-----+-----+\n"
                     "3:5 | 4,6 | 5,7 |\n"
                     "    +-----+-----+\n");
}

Test(report, the_picture_of_a_large_mesh_is_cut_short) {
    const char *drawn = picture("a=64,b=32,c=8", "a,b", IR_INTS(64, 64));
    expect_holds(drawn, "| 0,1,2,3,...");
    expect_holds(drawn, "(the first of 64 by 32 blocks)");
}
