/* The ops that the reader builds from others, against values worked out by hand. */
#include "ir/text/text.h"
#include "tests/ir/interpreter/fixture.h"
#include "tests/ir/text/fixture.h"

FIXTURE_SUITE(imported);

#define CONSTANT(name, elements, type) name " = stablehlo.constant dense<" elements "> : " type "\n"
#define I2 "tensor<2xi32>"
#define I4 "tensor<4xi32>"
#define I22 "tensor<2x2xi32>"
#define F2 "tensor<2xf32>"
#define F22 "tensor<2x2xf32>"

/* The ops end with %r, of that type. */
static void expect_result(const char *ops, const char *type, const char *wanted) {
    tensor result = *interpret(must_read(main_of("", ops, type)), NULL);
    text shown_result = {.memory = memory};
    print_format(&shown_result, "{}", 2, 1,
                 &(wf_buffer){result.data, result.type.dtype, result.type.rank, result.type.dims});
    shown_result.data[shown_result.size - 1] = 0;
    cr_expect_str_eq(shown_result.data, wanted, "%s gives %s", ops, shown_result.data);
}

static void expect_error(const char *parameters, const char *ops, const char *type,
                         const char *words) {
    const char *source = main_of(parameters, ops, type);
    cr_expect(!try_reading(source, strlen(source)) && strstr(wf_last_error(), words), "%s: %s", ops,
              wf_last_error());
}

static const char *ragged(const char *rhs, const char *rhs_type, const char *sizes,
                          const char *numbers, const char *type) {
    return arena_format(
        memory,
        "%%x = stablehlo.constant dense<[[1, 2], [3, 4], [5, 6], [7, 8]]> : tensor<4x2xi32>\n"
        "%%w = stablehlo.constant dense<%s> : %s\n"
        "%%g = stablehlo.constant dense<%s> : tensor<3xi32>\n"
        "%%r = \"chlo.ragged_dot\"(%%x, %%w, %%g) <{ragged_dot_dimension_numbers = "
        "#chlo.ragged_dot<%s>}> : (tensor<4x2xi32>, %s, tensor<3xi32>) -> %s",
        rhs, rhs_type, sizes, numbers, rhs_type, type);
}

Test(imported, ragged_rows_take_their_groups_matrix) {
    const char *numbers = "lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1], "
                          "lhs_ragged_dimensions = [0], rhs_group_dimensions = [0]";
    const char *w = "[[1, 0], [9, 9], [0, 10]]", *type = "tensor<3x2xi32>";
    expect_result(ragged(w, type, "[1, 0, 2]", numbers, I4), I4, "[1, 40, 60, 0]");
    expect_result(ragged(w, type, "[3, -2, 2147483647]", numbers, I4), I4, "[1, 3, 5, 80]");
    expect_error("", ragged("1", I22, "1", numbers, I4), I4, "does not match the group sizes");
}

Test(imported, a_ragged_sum_gives_a_result_for_each_group) {
    const char *numbers = "lhs_contracting_dimensions = [0], rhs_contracting_dimensions = [0], "
                          "lhs_ragged_dimensions = [0]";
    const char *type = "tensor<3x2xi32>";
    expect_result(ragged("[1, 10, 100, 1000]", I4, "[1, 0, 2]", numbers, type), type,
                  "[[1, 2], [0, 0], [530, 640]]");
}

/* The features have means 2 and 4, and with epsilon 0 deviations 1 and 2. */
#define NORM_OPERANDS                               \
    CONSTANT("%x", "[[1.0, 2.0], [3.0, 6.0]]", F22) \
    CONSTANT("%scale", "[2.0, 3.0]", F2)            \
    CONSTANT("%offset", "[10.0, 20.0]", F2)         \
    CONSTANT("%mean", "[2.0, 4.0]", F2) CONSTANT("%variance", "[0.75, 3.75]", F2)
#define THREE_RESULTS " -> (" F22 ", " F2 ", " F2 ")"

Test(imported, batch_norms_follow_the_specification) {
    expect_result(NORM_OPERANDS
                  "%r = \"stablehlo.batch_norm_inference\"(%x, %scale, %offset, %mean, %variance) "
                  "{epsilon = 2.5e-1 : f32, feature_index = 1 : i64} : (" F22 ", " F2 ", " F2
                  ", " F2 ", " F2 ") -> " F22,
                  F22, "[[8, 17], [12, 23]]");
    expect_result(NORM_OPERANDS
                  "%y, %m, %r = \"stablehlo.batch_norm_training\"(%x, %scale, %offset) "
                  "{epsilon = 0.0 : f32, feature_index = 1 : i64} : (" F22 ", " F2 ", " F2
                  ")" THREE_RESULTS,
                  F2, "[1, 4]");
    expect_result(NORM_OPERANDS
                  "%dx, %r, %db = \"stablehlo.batch_norm_grad\"(%x, %scale, %mean, %variance, %x) "
                  "{epsilon = 0.25 : f32, feature_index = 1 : i64} : (" F22 ", " F2 ", " F2 ", " F2
                  ", " F22 ")" THREE_RESULTS,
                  F2, "[2, 4]");
}

static const char *scan(const char *attributes, const char *op) {
    return arena_format(memory,
                        "%%x = stablehlo.constant dense<[1, 2, 3, 4]> : " I4 "\n"
                        "%%i = stablehlo.constant dense<10> : tensor<i32>\n"
                        "%%r, %%last = chlo.scan(%%x) inits (%%i) dimension=0 attributes {%s} {\n"
                        "^bb0(%%a: tensor<i32>, %%b: tensor<i32>):\n"
                        "%%c = stablehlo.%s %%a, %%b : tensor<i32>\n"
                        "stablehlo.return %%c, %%c : tensor<i32>, tensor<i32>\n"
                        "} : (" I4 ", tensor<i32>) -> (" I4 ", tensor<i32>)",
                        attributes, op);
}

Test(imported, scans_go_either_way) {
    expect_result(scan("is_associative = true", "add"), I4, "[11, 13, 16, 20]");
    expect_result(scan("is_associative = true, is_reverse = true", "add"), I4, "[20, 19, 17, 14]");
    expect_result(scan("", "subtract"), I4, "[-9, 11, -8, 12]");
    expect_result(scan("is_reverse = true", "subtract"), I4, "[8, -7, 9, -6]");
}

#define SQUARE \
    CONSTANT("%x", "[[1, 2], [3, 4]]", I22) CONSTANT("%one", "1", I2) CONSTANT("%zero", "0", I2)

Test(imported, dynamic_ops_take_sizes_that_follow_from_constants) {
    expect_result(SQUARE "%two = stablehlo.add %one, %one : " I2 "\n"
                         "%r = stablehlo.dynamic_iota %two, dim = 1 : (" I2 ") -> " I22,
                  I22, "[[0, 1], [0, 1]]");
    expect_result(SQUARE CONSTANT("%p", "9", "tensor<i32>")
                      CONSTANT("%high", "[-1, 0]",
                               I2) "%r = stablehlo.dynamic_pad %x, %p, %one, %high, %zero : (" I22
                                   ", tensor<i32>, " I2 ", " I2 ", " I2 ") -> tensor<2x3xi32>",
                  "tensor<2x3xi32>", "[[9, 9, 9], [9, 1, 2]]");
    expect_error("", SQUARE "%r = stablehlo.dynamic_reshape %x, %one : (" I22 ", " I2 ") -> " I22,
                 I22, "gives i32[1,1]");
    expect_error("%s: " I2,
                 SQUARE "%r = stablehlo.real_dynamic_slice %x, %zero, %one, %s : (" I22 ", " I2
                        ", " I2 ", " I2 ") -> " I22,
                 I22, "not constants");
}

Test(imported, tuples_are_their_tensors) {
    const ir_module *module = must_read(seed_program("tuples"));
    cr_assert(module->main->parameters.count == 2 && module->main->results.count == 2);
    const void *arguments[] = {(int32_t[]){3}, (float[]){1, 5}};
    const tensor *results = interpret(module, arguments);
    cr_expect(load_real(results[0], 1) == 40 && load_real(results[1], 0) == 0);
    expect_error("%t: tuple<" I2 ">",
                 "%r = stablehlo.get_tuple_element %t[1] : (tuple<" I2 ">) -> " I2, I2,
                 "index within");
    expect_error("%t: tuple<" I2 ">",
                 "%r = stablehlo.get_tuple_element %t[0] : (tuple<" I2 ">) -> " F2, F2,
                 "type that is written");
}

Test(imported, a_reducer_may_branch) {
    expect_result(
        CONSTANT("%x", "[3, 9, -2, 4]", I4) CONSTANT(
            "%i", "0",
            "tensor<i32>") "%r = stablehlo.reduce(%x init: %i) across dimensions = [0] : (" I4
                           ", tensor<i32>) -> tensor<i32>\n"
                           "reducer(%a: tensor<i32>, %b: tensor<i32>) {\n"
                           "%p = stablehlo.compare GT, %a, %b : (tensor<i32>, tensor<i32>) -> "
                           "tensor<i1>\n"
                           "%m = \"stablehlo.if\"(%p) ({stablehlo.return %a : tensor<i32>}, "
                           "{stablehlo.return %b : tensor<i32>}) : (tensor<i1>) -> tensor<i32>\n"
                           "stablehlo.return %m : tensor<i32>}",
        "tensor<i32>", "9");
}

Test(imported, a_reducer_may_use_arrays) {
    expect_result(
        SQUARE CONSTANT(
            "%i", "10",
            "tensor<i32>") "%r = stablehlo.reduce(%x init: %i) across dimensions = [0] : (" I22
                           ", tensor<i32>) -> " I2 "\n"
                           "reducer(%a: tensor<i32>, %b: tensor<i32>) {\n"
                           "%pair = stablehlo.broadcast_in_dim %b, dims = [] : (tensor<i32>) -> " I2
                           "\n"
                           "%m = stablehlo.reduce(%pair init: %a) applies stablehlo.add across "
                           "dimensions = [0] : (" I2 ", tensor<i32>) -> tensor<i32>\n"
                           "stablehlo.return %m : tensor<i32>}",
        I2, "[18, 22]");
}

Test(imported, a_broadcast_puts_its_sizes_in_front) {
    expect_result(CONSTANT("%v", "[3, 4]", I2) "%r = stablehlo.broadcast %v, sizes = [2] : (" I2
                                               ") -> " I22,
                  I22, "[[3, 4], [3, 4]]");
}
