/* The collectives that are read as others, beside their definitions. */
#include "tests/shard/fixture.h"

SHARD_SUITE(exchanges);

#define ONE "tensor<1xf32>"
#define TOKEN "!stablehlo.token"
#define PAIRS(list, count) "source_target_pairs = dense<" list "> : tensor<" #count "x2xi64>"
#define CHANNEL(number) "channel_handle = #stablehlo.channel_handle<handle = " #number ", type = 1>"
#define SEND(name, x, attributes) \
    name " = \"stablehlo.send\"(" x ", %t) <{" attributes "}> : (" ONE ", " TOKEN ") -> " TOKEN "\n"
#define RECEIVE(name, attributes) \
    name ":2 = \"stablehlo.recv\"(%t) <{" attributes "}> : (" TOKEN ") -> (" ONE ", " TOKEN ")\n"
#define ONWARDS PAIRS("[[0, 1], [2, 3]]", 2)

/* On four devices, from one element %y each to another, %r. */
static const char *on_devices(const char *ops) {
    return arena_format(
        memory,
        "sdy.mesh @mesh = <[\"a\"=4]>\nfunc.func @main(%%x: tensor<4xf32>) -> tensor<4xf32> {\n"
        "%%m = sdy.manual_computation(%%x) in_shardings=[<@mesh, [{\"a\"}]>] "
        "out_shardings=[<@mesh, [{\"a\"}]>] manual_axes={\"a\"} (%%y: " ONE ") {\n"
        "%%t = stablehlo.create_token : " TOKEN "\n%s sdy.return %%r : " ONE
        " } : (tensor<4xf32>) -> tensor<4xf32>\nreturn %%m : tensor<4xf32> }",
        ops);
}

static void expect_elements(const char *ops, const float *expected) {
    const float x[] = {1, 2, -0.0f, 4};
    float got[4];
    run_on_devices(read_module(on_devices(ops)), (const void *[]){x}, (void *[]){got});
    cr_expect_arr_eq(got, expected, sizeof got, "%g %g %g %g", got[0], got[1], got[2], got[3]);
}

#define BROADCAST(groups, shape)                                                        \
    "%r = \"stablehlo.collective_broadcast\"(%y) <{replica_groups = dense<" groups "> " \
    ": tensor<" shape "xi64>}> : (" ONE ") -> " ONE "\n"

Test(exchanges, a_broadcast_gives_each_group_the_bits_of_its_first_and_the_rest_zeros) {
    expect_elements(BROADCAST("[[1, 0], [2, 3]]", "2x2"), (float[]){2, 2, -0.0f, -0.0f});
    expect_elements(BROADCAST("[[3, 0]]", "1x2"), (float[]){4, 0, 0, 4});
}

Test(exchanges, a_receive_takes_what_its_channel_sends) {
    expect_elements("%n = stablehlo.negate %y : " ONE "\n" SEND("%a", "%y", CHANNEL(1) ", " ONWARDS)
                        SEND("%b", "%n", CHANNEL(2) ", " ONWARDS)
                            RECEIVE("%r", CHANNEL(2) ", " ONWARDS)
                                RECEIVE("%s", CHANNEL(1) ", " ONWARDS),
                    (float[]){0, -1, 0, 0});
}

Test(exchanges, a_receive_may_come_before_its_send) {
    expect_elements(RECEIVE("%v", ONWARDS) "%r = stablehlo.add %v, %y : " ONE "\n"
                                           "%twice = stablehlo.add %y, %y : " ONE
                                           "\n" SEND("%a", "%twice", ONWARDS),
                    (float[]){1, 4, 0, 4});
}

static void read_ops(void *ops) {
    read_module(on_devices(ops));
}

Test(exchanges, transfers_that_are_no_permute_are_refused) {
    expect_error(read_ops, RECEIVE("%r", ONWARDS), "stablehlo.recv without its other half");
    expect_error(read_ops, SEND("%a", "%y", PAIRS("[[1, 0]]", 1)) RECEIVE("%r", ONWARDS),
                 "stablehlo.send without its other half");
    expect_error(read_ops, RECEIVE("%r", ONWARDS) SEND("%a", "%r", ONWARDS),
                 "a send that depends on its own recv");
    expect_error(read_ops, RECEIVE("%r", "is_host_transfer = true"), "recv with the host");
    expect_error(read_ops, BROADCAST("[[1, 4]]", "1x2"), "the device 4 is outside the mesh");
}

#define CUT "<@mesh, [{\"a\"}]>"
#define ROWS "<@mesh, [{\"a\"}, {}]>"
#define LISTS(n) "tensor<" #n "xi32>, tensor<" #n "xi32>, tensor<" #n "xi32>, tensor<" #n "xi32>"

/* Two devices, each with two slices for each. */
Test(exchanges, a_ragged_all_to_all_writes_each_slice_at_its_offset_and_leaves_the_rest) {
    ir_module *module = read_module(
        "sdy.mesh @mesh = <[\"a\"=2]>\n"
        "func.func @main(%x: tensor<8x1xi32>, %y: tensor<10x1xi32>, %a: tensor<8xi32>, "
        "%b: tensor<8xi32>, %c: tensor<8xi32>, %d: tensor<8xi32>) -> tensor<10x1xi32> {\n"
        "%m = sdy.manual_computation(%x, %y, %a, %b, %c, %d) in_shardings=[" ROWS ", " ROWS ", " CUT
        ", " CUT ", " CUT ", " CUT "] out_shardings=[" ROWS "] manual_axes={\"a\"} "
        "(%p: tensor<4x1xi32>, %q: tensor<5x1xi32>, %e: tensor<4xi32>, %f: tensor<4xi32>, "
        "%g: tensor<4xi32>, %h: tensor<4xi32>) {\n"
        "%r = stablehlo.custom_call @ragged_all_to_all(%p, %q, %e, %f, %g, %h) {backend_config = "
        "{replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>}} : (tensor<4x1xi32>, "
        "tensor<5x1xi32>, " LISTS(4) ") -> tensor<5x1xi32>\nsdy.return %r : tensor<5x1xi32> } : "
                                     "(tensor<8x1xi32>, tensor<10x1xi32>, " LISTS(
                                         8) ") -> tensor<10x1xi32>\n"
                                            "return %m : tensor<10x1xi32> }");
    const int32_t input[] = {1, 2, 3, 4, 5, 6, 7, 8}, output[] = {9, 9, 9, 9, 9, 9, 9, 9, 9, 9};
    const int32_t from[] = {0, 1, 1, 3, 2, 0, 0, 1}, sent[] = {1, 0, 2, 1, 2, 0, 0, 1};
    const int32_t to[] = {4, 0, 0, 4, 1, 0, 0, 2}, received[] = {1, 0, 2, 0, 2, 1, 0, 1};
    const int32_t expected[] = {9, 7, 8, 9, 1, 2, 3, 6, 9, 4};
    int32_t got[10];
    run_on_devices(module, (const void *[]){input, output, from, sent, to, received},
                   (void *[]){got});
    cr_expect_arr_eq(got, expected, sizeof got);
}
