/* Composites, and branches that cannot be taken. */
#include "tests/ir/text/fixture.h"

#define T "tensor<4xf32>"

/* The decomposition negates, so that it can be told from the named op. */
static const char *printed_composite(const char *name, const char *attributes) {
    const char *op =
        arena_format(text_memory(),
                     "%%r = stablehlo.composite \"%s\" %%x {%sdecomposition = @f} : (" T ") -> " T,
                     name, attributes);
    return ir_print(must_read(arena_format(text_memory(),
                                           "%sfunc.func @f(%%x: " T ") -> " T " {\n"
                                           "%%r = stablehlo.negate %%x : " T "\n"
                                           "return %%r : " T "\n}",
                                           main_of("%x: " T, op, T))));
}

Test(inlining, composites_become_the_op_that_they_name) {
    static const char *const names[] = {"chlo.erf", "chlo.sinh", "stablehlo.tan"};
    for (int i = 0; i < 3; i++) {
        const char *printed = printed_composite(names[i], "version = 1 : i32, ");
        cr_assert(strstr(printed, names[i]) && !strstr(printed, "negate"), "%s", printed);
    }
}

Test(inlining, composites_give_their_attributes_to_the_op) {
    const char *source =
        "func.func @main(%x: " T ") -> tensor<2xi32> {\n"
        "%r:2 = stablehlo.composite \"chlo.top_k\" %x {composite_attributes = {k = 2 : i64},\n"
        "  decomposition = @f} : (" T ") -> (tensor<2xf32>, tensor<2xi32>)\n"
        "return %r#1 : tensor<2xi32>\n}\n"
        "func.func @f(%x: " T ") -> (tensor<2xf32>, tensor<2xi32>) {\n"
        "%v = stablehlo.iota dim = 0 : tensor<2xf32>\n"
        "%i = stablehlo.iota dim = 0 : tensor<2xi32>\n"
        "return %v, %i : tensor<2xf32>, tensor<2xi32>\n}";
    const ir_node *node = must_read(source)->main->results.at[0]->node;
    cr_assert_eq(node->op, IR_TOP_K);
    cr_assert_eq(ir_attr(node, 0), 2);
}

/* In the forms that serialising gives them. The decomposition is again one negation. */
Test(inlining, composites_carry_regions_and_structures) {
    static const char *const ops[] = {
        "%r = stablehlo.composite \"chlo.ragged_dot\" %x, %w, %g {composite_attributes = {\n"
        "  ragged_dot_dimension_numbers = [dense<> : tensor<0xi64>, dense<> : tensor<0xi64>,\n"
        "  dense<1> : tensor<1xi64>, dense<1> : tensor<1xi64>, dense<0> : tensor<1xi64>,\n"
        "  dense<0> : tensor<1xi64>]}, decomposition = @f} : (tensor<4x3xf32>,\n"
        "  tensor<2x3x3xf32>, tensor<2xi32>) -> tensor<4x3xf32>",
        "%r, %last = stablehlo.composite \"chlo.scan\" %x, %c ({\n"
        "^bb0(%a: tensor<3xf32>, %b: tensor<3xf32>):\n"
        "  %s = stablehlo.atan2 %a, %b : tensor<3xf32>\n"
        "  stablehlo.return %s, %s : tensor<3xf32>, tensor<3xf32>\n"
        "}) {composite_attributes = {dimension = 0 : i64, operandSegmentSizes = array<i32: 1, 1>,\n"
        "  resultSegmentSizes = array<i32: 1, 1>}, decomposition = @g}\n"
        "  : (tensor<4x3xf32>, tensor<3xf32>) -> (tensor<4x3xf32>, tensor<3xf32>)"};
    static const char *const expected[] = {"dot_general", "atan2"};
    static const char decompositions[] =
        "func.func @f(%x: tensor<4x3xf32>, %w: tensor<2x3x3xf32>, %g: tensor<2xi32>)\n"
        "  -> tensor<4x3xf32> { %r = stablehlo.negate %x : tensor<4x3xf32>\n"
        "  return %r : tensor<4x3xf32> }\n"
        "func.func @g(%x: tensor<4x3xf32>, %c: tensor<3xf32>) -> (tensor<4x3xf32>, tensor<3xf32>)\n"
        "  { %r = stablehlo.negate %x : tensor<4x3xf32>\n"
        "  return %r, %c : tensor<4x3xf32>, tensor<3xf32> }";
    const char *parameters =
        "%x: tensor<4x3xf32>, %w: tensor<2x3x3xf32>, %g: tensor<2xi32>, %c: tensor<3xf32>";
    for (int i = 0; i < 2; i++) {
        const char *main = main_of(parameters, ops[i], "tensor<4x3xf32>");
        const char *printed =
            ir_print(must_read(arena_format(text_memory(), "%s%s", main, decompositions)));
        cr_assert_not_null(strstr(printed, expected[i]), "%s", printed);
    }
}

Test(inlining, composites_are_otherwise_their_decomposition) {
    static const char *const cases[][2] = {
        {"my.erf", ""},
        {"chlo.erf", "version = 2 : i32, "},
        {"chlo.erf", "composite_attributes = {scaled = true}, "},
        {"chlo.zeta", ""}, /* which takes two operands */
    };
    for (int i = 0; i < 4; i++) {
        const char *printed = printed_composite(cases[i][0], cases[i][1]);
        cr_assert(strstr(printed, "negate") && !strstr(printed, "chlo"), "%s", printed);
    }
}

Test(inlining, older_exports_name_such_ops_by_custom_calls) {
    const char *ops =
        "%e = stablehlo.custom_call @mhlo.erf(%x) {mhlo.attributes = {}} : (" T ") -> " T "\n"
        "%r, %i = stablehlo.custom_call @mhlo.topk(%e) {mhlo.attributes = {k = 2 : i64,\n"
        "  largest = true}, mhlo.version = 1 : i64} : (" T ") -> (tensor<2xf32>, tensor<2xi32>)";
    const ir_module *module = must_read(main_of("%x: " T, ops, "tensor<2xf32>"));
    const ir_node *node = module->main->results.at[0]->node;
    cr_assert(node->op == IR_TOP_K && ir_attr(node, 0) == 2);
    cr_assert(ir_is(node->operands.at[0], IR_ERF));
}

/* As JAX writes a choice by platform. Platform 0 takes the branch that Weft cannot run. */
static const ir_module *try_for_platform(int platform) {
    const char *ops = arena_format(
        text_memory(),
        "%%platform = stablehlo.constant dense<%d> : tensor<i32>\n"
        "%%rule = \"stablehlo.case\"(%%platform) ({\n"
        "  %%c = stablehlo.constant dense<1> : tensor<i32> stablehlo.return %%c : tensor<i32>}, {\n"
        "  %%c = stablehlo.constant dense<0> : tensor<i32> stablehlo.return %%c : tensor<i32>})\n"
        "  : (tensor<i32>) -> tensor<i32>\n"
        "%%r = \"stablehlo.case\"(%%rule) ({stablehlo.return %%x : " T "}, {\n"
        "  %%y = stablehlo.custom_call @tpu_custom_call(%%x) : (" T ") -> " T "\n"
        "  stablehlo.return %%y : " T "}) : (tensor<i32>) -> " T,
        platform);
    const char *source = main_of("%x: " T, ops, T);
    return try_reading(source, strlen(source));
}

Test(inlining, another_platforms_custom_call_is_not_refused) {
    cr_assert_not_null(try_for_platform(1), "%s", wf_last_error());
    cr_assert_null(try_for_platform(0));
    cr_assert_not_null(strstr(wf_last_error(), "@tpu_custom_call is not supported"));
}
