/* The collectives that turn one sharding into another. */
#include "tests/shard/fixture.h"

SHARD_SUITE(reshard);

static ir_module *resharded(const char *mesh, const char *shape, const char *from, const char *to) {
    const char *source = arena_format(
        memory,
        "func.func @main(%%x: tensor<%sxi32>) -> tensor<%sxi32> { return %%x : tensor<%sxi32> }",
        shape, shape, shape);
    return sharded(mesh, LIST_OF(from), LIST_OF(to), source);
}

Test(reshard, each_change_takes_its_cheapest_collective) {
    static const char *const cases[][3] = {
        {"_,_", "x,y", ""},
        {"x,_", "x+y,_", ""},
        {"x,y", "x,_", "all_gather(y) i32[4,4]"},
        {"x+y,_", "_,_", "all_gather(x+y) i32[2,8]"},
        {"x,_", "_,x", "all_to_all(x) i32[4,8]"},
        {"x,y", "y,x", "collective_permute(x+y) i32[4,4]"},
        {"x,_", "y+x,_", "collective_permute(x+y) i32[2,8]"},
        {"x,_", "_,y", "all_gather(x) i32[4,4]"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        expect_collectives(resharded("x=2,y=2", "8x8", cases[i][0], cases[i][1]), cases[i][2]);
}

Test(reshard, every_pair_of_specs_keeps_an_uneven_array) {
    const char **specs = LIST_OF("_,_", "x,_", "_,y", "x,y", "y,x", "x+y,_", "y+x,_", "_,x+y");
    for (int from = 0; specs[from]; from++)
        for (int to = 0; specs[to]; to++)
            partition_checked(resharded("x=2,y=3", "7x4", specs[from], specs[to]));
}

Test(reshard, axes_of_unequal_size_swap_without_a_gather) {
    ir_module *local = partition_checked(resharded("x=2,y=4", "8x8", "x,y", "y,x"));
    cr_expect_eq(traffic_measure(local).bytes, 0.5 * 32 + 32, "%s", list_collectives(local));
}

Test(reshard, an_empty_array_moves_nothing) {
    expect_collectives(resharded("x=4", "0x8", "_,x", "x,_"), "");
}

static ir_module *between_meshes(const char *first, const char *second, const char *spec) {
    return read_module(arena_format(
        memory,
        "sdy.mesh @first = <%s>\nsdy.mesh @second = <%s>\n"
        "func.func @main(%%x: tensor<12x6xi32> {sdy.sharding = #sdy.sharding<@first, %s>}) -> "
        "(tensor<12x6xi32> {sdy.sharding = #sdy.sharding<@second, %s>}) { return %%x : "
        "tensor<12x6xi32> }",
        first, second, spec, spec));
}

Test(reshard, another_order_of_devices_costs_one_permute) {
    expect_collectives(
        between_meshes("[\"a\"=4]", "[\"a\"=4], device_ids=[2, 0, 3, 1]", "[{\"a\"}, {}]"),
        "collective_permute(a) i32[3,6]");
}

Test(reshard, meshes_with_no_common_refinement_work) {
    partition_checked(
        between_meshes("[\"a\"=2, \"b\"=3]", "[\"a\"=3, \"b\"=2]", "[{\"a\"}, {\"b\"}]"));
}

static void propagate(void *module) {
    shard_propagate(module, false);
}

Test(reshard, meshes_of_different_sizes_are_refused) {
    expect_error(propagate, between_meshes("[\"a\"=2]", "[\"a\"=4]", "[{\"a\"}, {}]"),
                 "the meshes a=2 and a=4 of one program differ in size");
}
