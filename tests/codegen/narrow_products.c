/* Products of narrow factors: weights that are unpacked, and instructions that take words. */
#include "tests/codegen/built.h"

#include "codegen/codegen.h"
#include "codegen/cpu/x86/amx.h"
#include "program/x86/features.h"
#include "support/integer.h"
#include "tests/codegen/amx_model.h"
#include "tests/codegen/each_cpu.h"

#include <string.h>

enum { BLOCK = 32 };

static ir_value *with_number(ir_builder *b, ir_op op, ir_value *x, int64_t number) {
    return ir_binary(b, op, x, ir_fill_int(b, x->type, number));
}

/* Each gives [n, blocks, BLOCK] of f32. */
typedef ir_value *format(ir_builder *b, int64_t n, int64_t blocks);

static ir_value *scaled_by(ir_builder *b, ir_value *x, ir_value *scales) {
    scales = ir_broadcast(b, ir_convert(b, scales, WF_F32), ir_shape(x->type), IR_INTS(0, 1));
    return ir_binary(b, IR_MULTIPLY, ir_convert(b, x, WF_F32), scales);
}

static ir_value *scaled(ir_builder *b, ir_value *x) {
    return scaled_by(b, x, ir_parameter(b, (ir_type){WF_F16, 2, x->type.dims}));
}

static ir_value *nibbles(ir_builder *b, ir_value *bytes) {
    ir_value *parts[] = {with_number(b, IR_AND, bytes, 15),
                         with_number(b, IR_SHIFT_RIGHT_LOGICAL, bytes, 4)};
    return ir_concatenate(b, (ir_values){2, parts}, bytes->type.rank - 1);
}

static ir_value *centred(ir_builder *b, ir_value *codes) {
    return with_number(b, IR_SUBTRACT, ir_convert(b, codes, WF_I8), 8);
}

static ir_value *bytes(ir_builder *b, int64_t n, int64_t blocks) {
    return scaled(b, ir_parameter(b, ir_tensor(WF_I8, IR_INTS(n, blocks, BLOCK))));
}

static ir_value *pairs(ir_builder *b, int64_t n, int64_t blocks) {
    ir_value *x = nibbles(b, ir_parameter(b, ir_tensor(WF_U8, IR_INTS(n, blocks, BLOCK / 2, 1))));
    return scaled(b, centred(b, ir_reshape(b, x, IR_INTS(n, blocks, BLOCK))));
}

/* A block's scale is its first two bytes, of which only the sign and one bit are kept. */
static ir_value *halves_after_a_scale(ir_builder *b, int64_t n, int64_t blocks) {
    ir_value *raw = ir_parameter(b, ir_tensor(WF_U8, IR_INTS(n, blocks, 2 + BLOCK / 2)));
    ir_value *bits = ir_bitcast(b, ir_slice_along(b, raw, 2, 0, 2), WF_U16);
    bits = with_number(b, IR_OR, with_number(b, IR_AND, bits, 0x8400), 0x3800);
    ir_value *codes = nibbles(b, ir_slice_along(b, raw, 2, 2, 2 + BLOCK / 2));
    return scaled_by(b, centred(b, codes), ir_bitcast(b, bits, WF_F16));
}

static ir_value *codes_of_a_book(ir_builder *b, int64_t n, int64_t blocks) {
    ir_value *x = nibbles(b, ir_parameter(b, ir_tensor(WF_U8, IR_INTS(n, blocks, BLOCK / 2))));
    ir_value *book = ir_parameter(b, ir_tensor(WF_F32, IR_INTS(16)));
    ir_ints attrs[GATHER_ATTRS] = {[INDEXING_COLLAPSED_DIMS] = IR_INTS(0),
                                   [INDEXING_INDEX_MAP] = IR_INTS(0),
                                   [INDEXING_VECTOR_DIM] = IR_INTS(3),
                                   [GATHER_SLICE_SIZES] = IR_INTS(1)};
    ir_request request = {IR_GATHER, IR_VALUES(book, ir_convert(b, x, WF_I32)), attrs};
    return scaled(b, ir_build(b, &request)->results.at[0]);
}

static ir_value *halves_of_floats(ir_builder *b, int64_t n, int64_t blocks) {
    return ir_convert(b, ir_parameter(b, ir_tensor(WF_BF16, IR_INTS(n, blocks, BLOCK))), WF_F32);
}

typedef struct {
    format *weights;
    int64_t m, n, blocks;
} layer;

static ir_value *build_layer(ir_builder *b, const void *user) {
    const layer *given = user;
    int64_t depth = given->blocks * BLOCK;
    ir_value *x = ir_parameter(b, ir_tensor(WF_F32, IR_INTS(given->m, depth)));
    ir_value *w =
        ir_reshape(b, given->weights(b, given->n, given->blocks), IR_INTS(given->n, depth));
    return ir_unary(b, IR_ABS, ir_dot(b, x, w, IR_NO_INTS, IR_NO_INTS, IR_INTS(1), IR_INTS(1)));
}

TEST_ON_EACH_LEVEL(narrow_products, a_few_rows_unpack_the_weights_in_registers) {
    static const layer layers[] = {{bytes, 1, 37, 3},
                                   {pairs, 3, 48, 2},
                                   {halves_after_a_scale, 1, 32, 3},
                                   {codes_of_a_book, 2, 19, 4},
                                   {halves_of_floats, 1, 21, 5}};
    for (int i = 0; i < COUNT_OF(layers); i++)
        assert_built_right((built){build_layer, &layers[i], target, "fused", "in dots of",
                                   .absent = "multiply over"});
}

TEST_ON_EACH_LEVEL(narrow_products, many_rows_unpack_the_weights_a_tile_at_a_time) {
    static const layer layers[] = {{pairs, 32, 67, 3}, {halves_after_a_scale, 64, 65, 2}};
    for (int i = 0; i < COUNT_OF(layers); i++)
        assert_built_right((built){build_layer, &layers[i], target, "kernels", "// rows copied"});
}

Test(narrow_products, four_bits_pick_from_a_table) {
    skip_unless_it_runs_here("x86-64-v4");
    static const layer layers[] = {{pairs, 1, 32, 2}, {codes_of_a_book, 1, 32, 2}};
    for (int i = 0; i < COUNT_OF(layers); i++)
        assert_built_right((built){build_layer, &layers[i], "x86-64-v4", "kernels", "permute"});
}

typedef struct {
    wf_dtype left, right, sum;
    int64_t batch, m, n, k;
    bool is_transposed; /* the right side */
} product;

static ir_value *build_product(ir_builder *b, const void *user) {
    const product *p = user;
    ir_value *x = ir_parameter(b, ir_tensor(p->left, IR_INTS(p->batch, p->m, p->k)));
    ir_ints shape =
        p->is_transposed ? IR_INTS(p->batch, p->n, p->k) : IR_INTS(p->batch, p->k, p->n);
    ir_value *y = ir_parameter(b, ir_tensor(p->right, shape));
    return ir_dot(b, ir_convert(b, x, p->sum), ir_convert(b, y, p->sum), IR_INTS(0), IR_INTS(0),
                  IR_INTS(2), IR_INTS(1 + p->is_transposed));
}

TEST_ON_EACH_LEVEL(narrow_products, dot_products_end_raggedly_on_every_side) {
    static const product products[] = {{WF_F32, WF_F32, WF_F32, 3, 3, 61, 203, true},
                                       {WF_F64, WF_F64, WF_F64, 1, 3, 36, 277, true},
                                       {WF_I8, WF_I8, WF_I32, 2, 1, 17, 75, true}};
    for (int i = 0; i < COUNT_OF(products); i++)
        assert_built_right((built){build_product, &products[i], target, "fused", "in dots of"});
}

/* The levels lack the features of these, so each is expanded into plain code. */
static void list_every_instruction(codegen_target *target) {
    int lanes = target->vector_bytes / 4;
    matrix_instruction *rows = target->matrix_instructions;
    memmove(rows + 2, rows, (MOST_MATRIX_INSTRUCTIONS - 2) * sizeof *rows);
    rows[0] = (matrix_instruction){WF_I8, WF_I32, 1, lanes, 4, 4, .mixes_signs = 1};
    rows[1] = (matrix_instruction){WF_BF16, WF_F32, 1, lanes, 2, 2};
}

static void list_only_vnni(codegen_target *target) {
    for (matrix_instruction *row = target->matrix_instructions; row->m; row++)
        if (row->out == WF_I16) row->out = WF_I32;
}

/* So that the depth is taken in chunks. */
static void list_them_for_a_small_cache(codegen_target *target) {
    list_every_instruction(target);
    target->costs.tile.whole_panel_bytes = target->costs.tile.chunk_bytes = 1024;
}

TEST_ON_EACH_CPU(narrow_products, words_of_neighbours_are_multiplied_exactly) {
    static const product products[] = {
        {WF_I8, WF_I8, WF_I32, 1, 25, 63, 131},    {WF_U8, WF_U8, WF_I32, 2, 31, 32, 14, true},
        {WF_I8, WF_U8, WF_I32, 1, 24, 64, 40},     {WF_I16, WF_I16, WF_I32, 1, 29, 48, 33},
        {WF_BF16, WF_BF16, WF_F32, 1, 47, 32, 69},
    };
    bool is_native = !strcmp(target, "native");
    for (int i = 0; i < COUNT_OF(products); i++) {
        built test = {build_product, &products[i], target, "kernels", "matrix_multiply"};
        if (!is_native) test.change = i % 2 ? list_every_instruction : list_them_for_a_small_cache;
        assert_built_right(test);
    }
    assert_built_right((built){build_product, &products[0], target, "kernels", "matrix_multiply"});
}

typedef struct {
    format *weights;
    int64_t m, n, blocks;
    bool has_one_scale; /* for each row of both sides */
} quantised_layer;

static ir_value *build_quantised_layer(ir_builder *b, const void *user) {
    const quantised_layer *given = user;
    int64_t depth = given->blocks * BLOCK;
    ir_value *sides[2];
    for (int i = 0; i < 2; i++) {
        int64_t rows = i ? given->n : given->m;
        if (given->has_one_scale)
            sides[i] = scaled(b, ir_parameter(b, ir_tensor(WF_I8, IR_INTS(rows, 1, depth))));
        else
            sides[i] = (i ? given->weights : bytes)(b, rows, given->blocks);
        sides[i] = ir_reshape(b, sides[i], IR_INTS(rows, depth));
    }
    return ir_dot(b, sides[0], sides[1], IR_NO_INTS, IR_NO_INTS, IR_INTS(1), IR_INTS(1));
}

TEST_ON_EACH_CPU(narrow_products, two_quantised_sides_are_scaled_once_for_each_block) {
    static const quantised_layer layers[] = {{halves_after_a_scale, 19, 43, 5},
                                             {pairs, 16, 33, 2},
                                             {bytes, 21, 9, 3},
                                             {NULL, 17, 22, 3, true}};
    for (int i = 0; i < COUNT_OF(layers); i++) {
        built test = {build_quantised_layer, &layers[i], target, "kernels",
                      layers[i].weights ? "// integer sums scaled" : "matrix_multiply"};
        if (i % 2 == 0 && strcmp(target, "native") != 0) test.change = list_them_for_a_small_cache;
        assert_built_right(test);
    }
}

/* Every weight is 7 and every activation -128, which is the most that sums of i16 must hold. */
static void fill_with_extremes(int argument, void *elements) {
    if (argument == 0) memset(elements, INT8_MIN, (size_t)8 * 2 * BLOCK);
    if (argument == 2) memset(elements, UINT8_MAX, (size_t)24 * BLOCK);
}

Test(narrow_products, four_bits_are_summed_in_sixteen_without_vnni) {
    static const quantised_layer extreme = {pairs, 8, 24, 2};
    skip_unless_it_runs_here("x86-64-v3");
    assert_built_right((built){build_quantised_layer, &extreme, "x86-64-v3", "kernels",
                               "// sums of 16 bits", .spoil = fill_with_extremes});
}

Test(narrow_products, a_few_quantised_rows_are_integer_dots_with_avx2) {
    static const quantised_layer layers[] = {
        {halves_after_a_scale, 1, 43, 5}, {pairs, 3, 32, 2}, {pairs, 4, 17, 3}};
    skip_unless_it_runs_here("x86-64-v3");
    for (int i = 0; i < COUNT_OF(layers); i++)
        assert_built_right((built){build_quantised_layer, &layers[i], "x86-64-v3", "kernels",
                                   "// integer sums scaled", i == 2 ? list_only_vnni : NULL});
}

static void stream_small_ones(codegen_target *target) {
    target->costs.tile.streamed_panels_bytes = target->costs.tile.packed_once_bytes = 1024;
    target->costs.lowering.streamed_columns = target->costs.lowering.streamed_depth = 64;
    target->costs.lowering.streamed_narrow_vector_bytes = 0;
}

static ir_value *build_by_columns(ir_builder *b, const void *rows) {
    ir_value *x = ir_parameter(b, ir_tensor(WF_F32, IR_INTS(*(const int64_t *)rows, 70)));
    ir_value *w = ir_convert(b, ir_parameter(b, ir_tensor(WF_I8, IR_INTS(70, 403))), WF_F32);
    ir_value *scales = ir_parameter(b, ir_tensor(WF_F32, IR_INTS(403)));
    w = ir_binary(b, IR_MULTIPLY, w, ir_broadcast(b, scales, ir_shape(w->type), IR_INTS(1)));
    return ir_dot(b, x, w, IR_NO_INTS, IR_NO_INTS, IR_INTS(1), IR_INTS(0));
}

TEST_ON_EACH_LEVEL(narrow_products, weights_that_lie_along_columns_are_streamed) {
    assert_built_right((built){build_by_columns, &(int64_t){1}, target, "kernels",
                               "// right side streamed", stream_small_ones});
}

/* Steps of x = w x, each of which keeps only the signs. */
static ir_value *build_loop(ir_builder *b, const void *user) {
    (void)user;
    ir_type counter = {.dtype = WF_I32}, row = ir_tensor(WF_F32, IR_INTS(1, 64));
    ir_value *start[] = {ir_fill_int(b, counter, 0), ir_parameter(b, row)};
    ir_value *w = ir_reshape(b, pairs(b, 64, 2), IR_INTS(64, 64));
    ir_region *regions[2];
    for (int is_body = 0; is_body < 2; is_body++) {
        ir_begin_region(b);
        ir_value *i = ir_parameter(b, counter), *x = ir_parameter(b, row);
        if (!is_body) {
            regions[0] =
                ir_end_region(b, IR_VALUES(ir_compare(b, IR_LT, i, ir_fill_int(b, counter, 5))));
            continue;
        }
        x = ir_unary(b, IR_SIGN, ir_dot(b, x, w, IR_NO_INTS, IR_NO_INTS, IR_INTS(1), IR_INTS(1)));
        regions[1] = ir_end_region(b, IR_VALUES(with_number(b, IR_ADD, i, 1), x));
    }
    ir_request request = {IR_WHILE, {2, start}, .region_count = 2, .regions = regions};
    return ir_build(b, &request)->results.at[1];
}

Test(narrow_products, large_weights_stay_narrow_in_a_loop) {
    skip_unless_it_runs_here("x86-64-v3");
    assert_built_right((built){build_loop, NULL, "x86-64-v3", "fused", "multiply over"});
    assert_built_right((built){build_loop, NULL, "x86-64-v3", "fused", "in dots of",
                               stream_small_ones, .absent = "multiply over"});
}

typedef struct {
    wf_dtype dtype;
    int64_t channels;
} convolution;

static ir_value *build_convolution(ir_builder *b, const void *user) {
    const convolution *given = user;
    wf_dtype dtype = given->dtype;
    ir_value *x = ir_parameter(b, ir_tensor(dtype, IR_INTS(1, 9, 8, given->channels)));
    ir_value *w = ir_parameter(b, ir_tensor(dtype, IR_INTS(3, 3, given->channels, 32)));
    ir_ints ones = IR_INTS(1, 1);
    ir_ints attrs[CONVOLUTION_ATTRS] = {[CONVOLUTION_INPUT_DIMS] = IR_INTS(0, 3, 1, 2),
                                        [CONVOLUTION_KERNEL_DIMS] = IR_INTS(3, 2, 0, 1),
                                        [CONVOLUTION_OUTPUT_DIMS] = IR_INTS(0, 3, 1, 2),
                                        [CONVOLUTION_STRIDES] = ones,
                                        [CONVOLUTION_PAD_LOW] = ones,
                                        [CONVOLUTION_PAD_HIGH] = ones,
                                        [CONVOLUTION_INPUT_DILATIONS] = ones,
                                        [CONVOLUTION_KERNEL_DILATIONS] = ones,
                                        [CONVOLUTION_REVERSAL] = IR_INTS(0, 0),
                                        [CONVOLUTION_FEATURE_GROUPS] = IR_INTS(1),
                                        [CONVOLUTION_BATCH_GROUPS] = IR_INTS(1)};
    ir_type sum = {.dtype = dtype == WF_I8 ? WF_I32 : WF_F32};
    ir_request request = {IR_CONVOLUTION, IR_VALUES(x, w), attrs, .type_count = 1, .types = &sum};
    return ir_build(b, &request)->results.at[0];
}

/* A window's row is nine elements, which do not fill their last word. */
TEST_ON_EACH_LEVEL(narrow_products, a_convolution_takes_words_from_its_windows) {
    assert_built_right((built){build_convolution, &(convolution){WF_I8, 3}, target, "kernels",
                               "matrix_multiply", list_them_for_a_small_cache});
    assert_built_right((built){build_convolution, &(convolution){WF_BF16, 3}, target, "kernels",
                               "matrix_multiply", list_every_instruction});
}

static void offer_modelled_amx(codegen_target *target) {
    target->add_matrix_unit = add_modelled_amx;
}

static void offer_it_with_a_small_cache(codegen_target *target) {
    offer_modelled_amx(target);
    target->costs.tile.whole_panel_bytes = target->costs.tile.chunk_bytes = 2560;
}

static const product unit_products[] = {
    {WF_I8, WF_I8, WF_I32, 1, 45, 63, 131},    {WF_U8, WF_U8, WF_I32, 2, 32, 32, 192, true},
    {WF_I8, WF_U8, WF_I32, 1, 16, 80, 128},    {WF_U8, WF_I8, WF_I32, 1, 64, 16, 250, true},
    {WF_BF16, WF_BF16, WF_F32, 1, 33, 31, 96}, {WF_BF16, WF_BF16, WF_F32, 2, 30, 48, 101, true},
};

static void assert_right_in_modelled_amx(program_builder *build, const void *user,
                                         bool is_chunked) {
    assert_built_right((built){build, user, "x86-64-v3", "fused", "of the matrix unit",
                               is_chunked ? offer_it_with_a_small_cache : offer_modelled_amx});
    cr_assert_gt(modelled_multiplications(), 0);
}

Test(narrow_products, a_model_of_amx_multiplies_exactly) {
    skip_unless_it_runs_here("x86-64-v3");
    for (int i = 0; i < COUNT_OF(unit_products); i++)
        assert_right_in_modelled_amx(build_product, &unit_products[i], i % 2);
    assert_right_in_modelled_amx(build_quantised_layer, &(quantised_layer){NULL, 31, 30, 5, true},
                                 false);
    assert_right_in_modelled_amx(build_convolution, &(convolution){WF_BF16, 32}, true);
}

Test(narrow_products, amx_multiplies_exactly) {
    codegen_target target;
    cr_assert_eq(target_for_cpu("native", &target), WF_OK);
    if (!target.add_matrix_unit) cr_skip_test("this processor has no AMX");
    for (int i = 0; i < COUNT_OF(unit_products); i++)
        assert_built_right((built){build_product, &unit_products[i], "native"});
}

static int times_asked;

static void refuse(codegen_target *target) {
    (void)target;
    times_asked++;
}

static void offer_and_refuse(codegen_target *target) {
    target->add_matrix_unit = refuse;
}

Test(narrow_products, amx_is_asked_for_by_narrow_products_alone_which_go_on_without_it) {
    const product wide = {WF_F32, WF_F32, WF_F32, 1, 16, 16, 64};
    assert_built_right((built){build_product, &wide, "x86-64", .change = offer_and_refuse});
    cr_assert_eq(times_asked, 0);
    assert_built_right(
        (built){build_product, &unit_products[2], "x86-64", .change = offer_and_refuse});
    cr_assert_eq(times_asked, 1);
}

static void keep_dump(void *kept, codegen_dump stage, const char *dump) {
    (void)stage;
    text_format(kept, "%s", dump);
}

Test(narrow_products, amx_is_assembled_and_recorded_in_the_program) {
    static const char *const wanted[] = {"ldtilecfg", "tilezero",   "tileloadd",
                                         "tdpbssd",   "tilestored", "tilerelease"};
    arena *memory = arena_create();
    ir_builder b = ir_begin_module(memory);
    const ir_module *module = ir_end_module(&b, IR_VALUES(build_product(&b, unit_products)));
    text assembly = {.memory = memory};
    codegen_options options = {.dumps = DUMP_ASSEMBLY, .dump = keep_dump, .user = &assembly};
    cr_assert_eq(target_for_cpu("x86-64-v4", &options.target), WF_OK);
    options.target.add_matrix_unit = x86_add_amx;
    codegen_extend_target(&options.target, module);
    cr_assert(codegen_compile(memory, module, &options)->isa.features & X86_AMX_TILE);
    for (int i = 0; i < COUNT_OF(wanted); i++)
        cr_assert_not_null(strstr(text_string(&assembly), wanted[i]), "no %s", wanted[i]);
    arena_release(memory);
}
