/* What is printed reads back the same. MLIR itself accepts the seeds that stand for it here. */
#include "ir/builder.h"
#include "support/integer.h"
#include "tests/ir/text/fixture.h"

Test(printer, gives_back_the_text_that_was_read) {
    static const char *const names[] = {"elementwise", "layout",  "indexing", "windows",
                                        "algebra",     "control", "sharded",  "manual"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        const char *source = seed_program(names[i]), *printed = ir_print(must_read(source));
        cr_assert_str_eq(printed, source, "%s", printed);
    }
}

Test(printer, keeps_the_global_view_of_a_partitioned_module) {
    const char *source =
        "module @p attributes {mhlo.num_partitions = 2 : i32, weft.partitions = 2 : i32} {\n"
        "  sdy.mesh @mesh = <[\"x\"=2]>\n"
        "  func.func public @main(%arg0: tensor<3xf32> {weft.global_type = tensor<5xf32>, "
        "weft.sharding = #sdy.sharding<@mesh, [{\"x\"}]>}) -> (tensor<3xf32> "
        "{weft.global_type = tensor<3xf32>}) {\n"
        "    return %arg0 : tensor<3xf32>\n"
        "  }\n"
        "}\n";
    const ir_module *module = must_read(source);
    cr_assert_eq(module->partitions, 2);
    cr_assert_eq(module->arguments[0].global_type.dims[0], 5);
    cr_assert_str_eq(ir_print(module), source);
}

static void assert_constant_survives(ir_type type, const unsigned char *bytes) {
    ir_builder builder = ir_begin_module(text_memory());
    const char *printed =
        ir_print(ir_end_module(&builder, IR_VALUES(ir_constant(&builder, type, bytes))));
    const ir_node *constant = must_read(printed)->main->results.at[0]->node;
    cr_assert(!memcmp(constant->data, bytes, (size_t)ir_bytes(type)), "%s", printed);
}

Test(printer, keeps_every_bit_of_constants_of_every_type) {
    unsigned char bytes[16 * 150];
    uint64_t state = 1;
    for (int round = 0; round < 20 * DTYPE_COUNT; round++) {
        wf_dtype dtype = (wf_dtype)(round % DTYPE_COUNT);
        for (size_t i = 0; i < sizeof bytes; i++) {
            state = state * 6364136223846793005U + 1;
            bytes[i] =
                (unsigned char)(state >> (dtype_bits(dtype) < 8 ? 64 - dtype_bits(dtype) : 56));
        }
        assert_constant_survives(ir_tensor(dtype, IR_INTS(3, 2, round % 4 ? 16 : 25)), bytes);
    }
    assert_constant_survives(ir_tensor(WF_F32, IR_INTS(2, 0)), bytes);
}

Test(printer, escapes_names_and_tells_meshes_of_one_name_apart) {
    arena *memory = text_memory();
    const char *axis = "a\"}\n\\";
    ir_builder builder = ir_begin_module(memory);
    ir_value *x = ir_parameter(&builder, ir_tensor(WF_F32, IR_INTS(8)));
    ir_module *module = ir_end_module(&builder, IR_VALUES(x));
    module->name = "<lambda> \"{";
    const ir_mesh *odd = ir_mesh_create(memory, "mesh", &axis, IR_INTS(4), NULL);
    module->arguments[0].sharding = ir_sharding_replicated(memory, odd, 1);
    module->results[0].sharding = ir_sharding_parse(memory, ir_mesh_parse(memory, "x=4"), "x", 1);
    const ir_module *again = must_read(ir_print(module));
    cr_assert(ir_sharding_equal(again->arguments[0].sharding, module->arguments[0].sharding));
    cr_assert(ir_sharding_equal(again->results[0].sharding, module->results[0].sharding));
}
