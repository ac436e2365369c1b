/* What the reader makes of the forms that the printer never writes. */
#include "ir/interpreter/interpreter.h"
#include "support/integer.h"
#include "tests/ir/text/fixture.h"

#include <math.h>

#define CONSTANT(name, literal, type) \
    "%" name " = stablehlo.constant dense<" literal "> : " type "\n"
#define ASSERT_GIVES(ops, type, element, ...) \
    assert_gives(ops, type, (const element[]){__VA_ARGS__}, sizeof((const element[]){__VA_ARGS__}))

static void assert_gives(const char *ops, const char *type, const void *expected, size_t size) {
    const ir_module *module = must_read(main_of("", ops, type));
    cr_assert_eq((size_t)ir_bytes(module->main->results.at[0]->type), size);
    void *result = arena_allocate(text_memory(), size, 1);
    cr_assert_eq(ir_interpret(module, NULL, &result, (ir_print_sink){0}), WF_OK);
    cr_assert(!memcmp(result, expected, size), "wrong result from %s", ops);
}

#define ASSERT_LITERAL(literal, type, ...) \
    ASSERT_GIVES(CONSTANT("r", literal, type), type, __VA_ARGS__)

Test(reader, takes_every_form_of_literal) {
    ASSERT_LITERAL("[[1, -2], [0x10, 127]]", "tensor<2x2xi8>", int8_t, 1, -2, 16, 127);
    ASSERT_LITERAL("18446744073709551615", "tensor<2xui64>", uint64_t, UINT64_MAX, UINT64_MAX);
    ASSERT_LITERAL("-9223372036854775808", "tensor<i64>", int64_t, INT64_MIN);
    ASSERT_LITERAL("[0.1, -2.5E+3, 4.9e-324, 7, 0.00125e2, -0.0]", "tensor<6xf64>", double, 0.1,
                   -2500, 0x1p-1074, 7, 0.125, -0.0);
    ASSERT_LITERAL("[1.0, 0x7C00, 6.550400e+04]", "tensor<3xf16>", uint16_t, 0x3C00, 0x7C00,
                   0x7BFF);
    ASSERT_LITERAL("(1.5,-2.0)", "tensor<2xcomplex<f32>>", float, 1.5F, -2, 1.5F, -2);
    ASSERT_LITERAL("\"0x0100FFFF\"", "tensor<2xi16>", int16_t, 1, -1);
    ASSERT_LITERAL("\"0x0201\"", "tensor<3xi16>", int16_t, 258, 258, 258);
    ASSERT_LITERAL("\"0x0502\"", "tensor<10xi1>", char, 1, 0, 1, 0, 0, 0, 0, 0, 0, 1);
    ASSERT_LITERAL("\"0x010001\"", "tensor<3xi1>", char, 1, 0, 1);
    ASSERT_LITERAL("\"0xFF\"", "tensor<9xi1>", char, 1, 1, 1, 1, 1, 1, 1, 1, 1);
}

Test(reader, keeps_one_element_of_a_splat) {
    const char *type = "tensor<1000000x1000000xf32>";
    const ir_module *module =
        must_read(main_of("", CONSTANT("r", "1.0", "tensor<1000000x1000000xf32>"), type));
    cr_assert(ir_is(module->main->results.at[0], IR_BROADCAST));
}

Test(reader, takes_a_splat_of_no_elements) {
    const char *ops = CONSTANT("r", "\"0x0000803F\"", "tensor<0xf32>");
    const ir_module *module = must_read(main_of("", ops, "tensor<0xf32>"));
    cr_assert_eq(ir_elements(module->main->results.at[0]->type), 0);
}

#define F3 "tensor<3xf32>"
#define X CONSTANT("x", "[-2.0, 0.5, 8.0]", F3) CONSTANT("one", "1.0", "tensor<f32>")

Test(reader, expands_the_ops_that_the_ir_lacks) {
    ASSERT_GIVES(X "%r = stablehlo.clamp %x, %x, %one : (" F3 ", " F3 ", tensor<f32>) -> " F3, F3,
                 float, -2, 0.5F, 1);
    ASSERT_GIVES(X "%r = chlo.square %x : " F3 " -> " F3, F3, float, 4, 0.25F, 64);
    ASSERT_GIVES(X "%r = stablehlo.exp2 %x : " F3, F3, float, 0.25F, sqrtf(2), 256);
    ASSERT_GIVES(CONSTANT("x", "[8192.0, 0.0, 0.125]", F3) "%r = stablehlo.log2 %x : " F3, F3,
                 float, 13, -INFINITY, -3);
    ASSERT_GIVES(X "%r = stablehlo.dot %x, %x : (" F3 ", " F3 ") -> tensor<f32>", "tensor<f32>",
                 float, 68.25F);
    ASSERT_GIVES(X "%r = stablehlo.get_dimension_size %x, dim = 0 : (" F3 ") -> tensor<i32>",
                 "tensor<i32>", int32_t, 3);
    ASSERT_GIVES(X "%r = \"stablehlo.map\"(%x) ({ ^bb0(%e: tensor<f32>):\n"
                   "%two = stablehlo.constant dense<2.0> : tensor<f32>\n"
                   "%p = stablehlo.multiply %e, %two : tensor<f32>\n"
                   "%s = stablehlo.add %p, %one : tensor<f32>\n"
                   "stablehlo.return %s : tensor<f32> }) {dimensions = array<i64: 0>} : (" F3
                   ") -> " F3,
                 F3, float, -3, 2, 17);
    ASSERT_GIVES(CONSTANT("z", "(1.0,2.0)",
                          "tensor<complex<f32>>") "%r = chlo.conj %z : "
                                                  "tensor<complex<f32>> -> tensor<complex<f32>>",
                 "tensor<complex<f32>>", float, 1, -2);
}

Test(reader, fma_rounds_once) {
    ASSERT_GIVES(CONSTANT("x", "4097.0", "tensor<f32>")
                     CONSTANT("y", "-16785408.0",
                              "tensor<f32>") "%r = stablehlo.fma %x, %x, %y : tensor<f32>",
                 "tensor<f32>", float, 1);
}

Test(reader, the_high_half_of_a_product_is_right_for_every_pair_of_bytes) {
    for (int is_signed = 0; is_signed < 2; is_signed++) {
        static int8_t expected[256][256];
        for (int i = 0; i < 1 << 16; i++) {
            int x = is_signed ? (int8_t)(i / 256) : i / 256, y = is_signed ? (int8_t)i : i % 256;
            expected[i / 256][i % 256] = (int8_t)floor_divide(x * y, 256);
        }
        const char *type = is_signed ? "tensor<256x256xi8>" : "tensor<256x256xui8>";
        assert_gives(arena_format(text_memory(),
                                  "%%x = stablehlo.iota dim = 0 : %1$s\n"
                                  "%%y = stablehlo.iota dim = 1 : %1$s\n"
                                  "%%r = chlo.mulhi %%x, %%y : %1$s, %1$s -> %1$s",
                                  type),
                     type, expected, sizeof expected);
    }
}

#define CHOICE(literal)                                                                    \
    X CONSTANT("p", literal,                                                               \
               "tensor<i1>") "%n = stablehlo.negate %x : " F3 "\n"                         \
                             "%i = \"stablehlo.if\"(%p) ({ stablehlo.return %x : " F3      \
                             " }, { stablehlo.return %n : " F3 " }) : (tensor<i1>) -> " F3 \
                             "\n%s = stablehlo.select %p, %x, %n : tensor<i1>, " F3        \
                             "\n%r = stablehlo.add %i, %s : " F3

Test(reader, a_scalar_predicate_chooses_the_first_when_true) {
    ASSERT_GIVES(CHOICE("true"), F3, float, -4, 1, 16);
    ASSERT_GIVES(CHOICE("false"), F3, float, 4, -1, -16);
}

Test(reader, a_wider_combiner_accumulates_in_its_own_type) {
    ASSERT_GIVES(
        CONSTANT("x", "100", "tensor<3xi8>") CONSTANT(
            "zero", "0",
            "tensor<i8>") "%r = stablehlo.reduce(%x init: %zero) across dimensions = [0] : "
                          "(tensor<3xi8>, tensor<i8>) -> tensor<i32>\n"
                          "reducer(%a: tensor<i32>, %b: tensor<i32>) {\n"
                          "%s = stablehlo.add %a, %b : tensor<i32>\nstablehlo.return %s : "
                          "tensor<i32> }",
        "tensor<i32>", int32_t, 300);
}

static void assert_same_program(const char *parameters, const char *type, const char *first,
                                const char *second) {
    cr_assert_str_eq(ir_print(must_read(main_of(parameters, first, type))),
                     ir_print(must_read(main_of(parameters, second, type))));
}

#define M "tensor<2x2xf32>"
#define IMAGE "tensor<1x1x4xf32>"

Test(reader, pretty_and_generic_forms_agree) {
    assert_same_program("%x: " M, "tensor<1x1xf32>",
                        "%r = stablehlo.slice %x [1:2, 0:2:2] : (" M ") -> tensor<1x1xf32>",
                        "%r = \"stablehlo.slice\"(%x) {strides = dense<[1, 2]> : tensor<2xi64>, "
                        "start_indices = array<i64: 1, 0>, limit_indices = dense<2> : "
                        "tensor<2xi64>} : (" M ") -> tensor<1x1xf32>");
    assert_same_program("%x: " M, M,
                        "%r = stablehlo.dot_general %x, %x, contracting_dims = [0] x [1], "
                        "precision = [HIGHEST, DEFAULT] : (" M ", " M ") -> " M,
                        "%r = \"stablehlo.dot_general\"(%x, %x) <{dot_dimension_numbers = "
                        "#stablehlo.dot<lhs_contracting_dimensions = [0], "
                        "rhs_contracting_dimensions = [1]>}> : (" M ", " M ") -> " M);
    assert_same_program("%x: " M, "tensor<2x2xi1>",
                        "%r = stablehlo.compare  GE, %x, %x,  FLOAT : (" M ", " M
                        ") -> tensor<2x2xi1>",
                        "%r = \"stablehlo.compare\"(%x, %x) <{comparison_direction = "
                        "#stablehlo<comparison_direction GE>}> : (" M ", " M ") -> tensor<2x2xi1>");
    assert_same_program(
        "%x: " IMAGE, IMAGE,
        "%r = stablehlo.convolution(%x, %x) dim_numbers = [b, f, 0]x[o, i, 0]->"
        "[b, f, 0], window = {pad = [[1, 2]], reverse = [true]} : (" IMAGE ", " IMAGE ") -> " IMAGE,
        "%r = \"stablehlo.convolution\"(%x, %x) <{dimension_numbers = "
        "#stablehlo.conv<[b, f, 0]x[o, i, 0]->[b, f, 0]>, padding = dense<[[1, 2]]> "
        ": tensor<1x2xi64>, window_reversal = array<i1: true>, window_strides = "
        "array<i64: 1>}> : (" IMAGE ", " IMAGE ") -> " IMAGE);
}

Test(reader, takes_what_newer_jax_writes_for_lgamma_and_drops_what_says_nothing) {
    assert_same_program("%x: " M, M, "%r = chlo.lgamma %x : " M " -> " M,
                        "%r = stablehlo.custom_call @cpu_lgamma_ffi(%x) {backend_config = \"\", "
                        "operand_layouts = [dense<[1, 0]> : tensor<2xindex>]} : (" M ") -> " M);
    assert_same_program("%r: tensor<f32>", "tensor<f32>",
                        "\"stablehlo.optimization_barrier\"() : () -> ()",
                        "stablehlo.optimization_barrier() loc(unknown)\n"
                        "%s = sdy.sharding_constraint %r <mesh<[\"x\"=2]>, []> : tensor<f32>");
}

Test(reader, drops_hints_about_memory_layout_and_sharding) {
    assert_same_program(
        "%x: " M, M, "%r = stablehlo.negate %x : " M,
        "%a = stablehlo.custom_call @annotate_device_placement(%x) {has_side_effect = true} : (" M
        ") -> " M "\n%b = stablehlo.custom_call @LayoutConstraint(%a) : (" M ") -> " M
        "\nsdy.sharding_group %b group_id=0 : " M
        "\n\"sdy.sharding_group\"(%b) <{group_id = 0 : i64}> : (" M ") -> ()\n"
        "%r = stablehlo.negate %b : " M);
}

Test(reader, unreduced_axes_are_printed_as_they_were_read) {
    const ir_module *module = must_read(main_of(
        "%x: " M,
        "%r = sdy.sharding_constraint %x <mesh<[\"x\"=2]>, [{}, {}], unreduced=min{\"x\"}> : " M,
        M));
    cr_assert_not_null(strstr(ir_print(module), "[{}, {}], unreduced=min{\"x\"}>"));
}

Test(reader, approximate_top_k_is_exact) {
    const ir_module *module = must_read(
        "func.func @less(%a: tensor<f32>, %b: tensor<f32>, %c: tensor<i32>, %d: tensor<i32>) -> "
        "tensor<i1> {\n"
        "%r = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>\n"
        "stablehlo.return %r : tensor<i1> }\n"
        "func.func @main() -> tensor<2xi32> {\n"
        "%x = stablehlo.constant dense<[5.0, 2.0, 7.0, 1.0]> : tensor<4xf32>\n"
        "%i = stablehlo.iota dim = 0 : tensor<4xi32>\n"
        "%f = stablehlo.constant dense<0x7F800000> : tensor<f32>\n"
        "%n = stablehlo.constant dense<-1> : tensor<i32>\n"
        "%r:2 = stablehlo.custom_call @ApproxTopK(%x, %i, %f, %n) {called_computations = [@less], "
        "mhlo.backend_config = {recall_target = 0.95 : f32, reduction_dim = 0 : i64, top_k = 2}} : "
        "(tensor<4xf32>, tensor<4xi32>, tensor<f32>, tensor<i32>) -> "
        "(tensor<2xf32>, tensor<2xi32>)\n"
        "return %r#1 : tensor<2xi32> }");
    int32_t positions[2];
    cr_assert_eq(ir_interpret(module, NULL, (void *[]){positions}, (ir_print_sink){0}), WF_OK);
    cr_assert(positions[0] == 3 && positions[1] == 1);
}

#define PHILOX(state, results, type)                                   \
    CONSTANT("s", state, "tensor<3xui64>")                             \
    results " = stablehlo.rng_bit_generator %s, algorithm = PHILOX : " \
            "(tensor<3xui64>) -> (tensor<3xui64>, " type ")"

/* The known answer for a key and a counter of zeros is Random123's. */
Test(reader, philox_gives_the_published_bits_and_carries_in_its_counter) {
    ASSERT_GIVES(PHILOX("0", "%next, %r", "tensor<3xui32>"), "tensor<3xui32>", uint32_t, 0x6627E8D5,
                 0xE169C58D, 0xBC57AC4C);
    ASSERT_GIVES(PHILOX("0", "%next, %r", "tensor<2xui64>"), "tensor<2xui64>", uint64_t,
                 0xE169C58D6627E8D5, 0x9B00DBD8BC57AC4C);
    ASSERT_GIVES(PHILOX("[7, 0xFFFFFFFFFFFFFFFF, 4]", "%r, %bits", "tensor<5xui8>"),
                 "tensor<3xui64>", uint64_t, 7, 1, 5);
}

Test(reader, ignores_a_byte_order_mark_carriage_returns_and_comments) {
    const char *source = seed_program("control");
    text windows = {.memory = text_memory()};
    text_format(&windows, "\xEF\xBB\xBF// it's \"open\r\n");
    for (const char *next = source; *next; next++)
        text_format(&windows, *next == '\n' ? " // }\r%c" : "%c", *next);
    cr_assert_str_eq(ir_print(must_read(windows.data)), source);
}

Test(reader, a_node_has_the_users_line_or_its_callers_or_else_its_own) {
    const ir_module *module = must_read(seed_program("calls"));
    ir_location constant = module->main->nodes.at[0]->location;
    ir_location inlined = module->main->nodes.at[1]->location;
    cr_assert_str_eq(constant.file, "p.mlir");
    cr_assert(constant.line == 3 && constant.column == 10);
    cr_assert_str_eq(inlined.file, "model.py");
    cr_assert(inlined.line == 3 && inlined.column == 4);
    cr_assert_str_eq(module->arguments[0].name, "x");
}

Test(reader, a_node_in_a_package_or_a_shared_function_has_the_line_that_calls_it) {
    const ir_module *module =
        must_read("func.func @main(%x: tensor<f32>) -> tensor<f32> {\n"
                  "%a = stablehlo.abs %x : tensor<f32> loc(callsite(#layer at \"model.py\":7:1))\n"
                  "%b = call @shared(%a) : (tensor<f32>) -> tensor<f32> loc(\"model.py\":8:1)\n"
                  "%c = call @shared(%b) : (tensor<f32>) -> tensor<f32> loc(\"model.py\":9:1)\n"
                  "return %c : tensor<f32> }\n"
                  "func.func private @shared(%x: tensor<f32>) -> tensor<f32> {\n"
                  "%r = stablehlo.sine %x : tensor<f32> loc(callsite(#layer at \"model.py\":8:1))\n"
                  "%s = stablehlo.cosine %r : tensor<f32> loc(\"model.py\":2:1)\n"
                  "return %s : tensor<f32> }\n"
                  "#layer = loc(\"/site-packages/layers.py\":1:1)");
    static const int lines[] = {7, 8, 2, 9, 2};
    for (int i = 0; i < COUNT_OF(lines); i++) {
        cr_assert_str_eq(module->main->nodes.at[i]->location.file, "model.py");
        cr_assert_eq(module->main->nodes.at[i]->location.line, lines[i], "node %d", i);
    }
}

Test(reader, either_spelling_donates_an_argument) {
    const ir_module *module = must_read(main_of("%r: " M " {tf.aliasing_output = 0 : i32}, %b: " M
                                                " {jax.buffer_donor = true}, %c: " M
                                                " {jax.buffer_donor = false}, %d: " M,
                                                "", M));
    for (int i = 0; i < 4; i++) cr_assert_eq(module->arguments[i].donated, i < 2);
}

Test(reader, groups_may_be_given_by_mesh_axes) {
    const char *source = seed_program("manual");
    const char *dense = "dense<[[0, 2], [1, 3]]> : tensor<2x2xi64>", *place = strstr(source, dense);
    const char *by_axes = arena_format(
        text_memory(),
        "%.*s#stablehlo.replica_group_mesh_axes<mesh = @mesh, axes = [#stablehlo.axis_ref<name = "
        "\"x\">]>%s",
        (int)(place - source), source, place + strlen(dense));
    cr_assert_str_eq(ir_print(must_read(by_axes)), source);
}

Test(reader, a_long_chain_of_calls_needs_no_stack) {
    enum { LENGTH = 30000 };
    text source = {.memory = text_memory()};
    text_format(&source, "%s", main_of("%x: " M, "%r = call @f0(%x) : (" M ") -> " M, M));
    for (int i = 0; i < LENGTH; i++) {
        text_format(&source, "func.func @f%d(%%x: " M ") -> " M " {\n", i);
        text_format(&source, "%%y = stablehlo.abs %%x : " M "\n");
        if (i + 1 < LENGTH)
            text_format(&source, "%%z = call @f%d(%%y) : (" M ") -> " M "\n", i + 1);
        text_format(&source, "return %%%c : " M "\n}\n", i + 1 < LENGTH ? 'z' : 'y');
    }
    cr_assert_eq(must_read(source.data)->main->nodes.count, LENGTH);
}
