/* Products of which a part is left out: half of a symmetric one, zeros, and what is never read. */
#include "tests/codegen/built.h"

#include "codegen/lower/lower.h"
#include "support/integer.h"
#include "tests/codegen/each_cpu.h"

#include <math.h>

static ir_value *matrix(ir_builder *b, int64_t rows, int64_t columns) {
    return ir_parameter(b, ir_tensor(WF_F32, IR_INTS(rows, columns)));
}

static ir_value *times(ir_builder *b, ir_value *x, ir_value *y) {
    return ir_dot(b, x, y, IR_NO_INTS, IR_NO_INTS, IR_INTS(1), IR_INTS(0));
}

static ir_value *build_gram(ir_builder *b, const void *shape) {
    ir_value *x = ir_parameter(b, (ir_type){WF_F32, 2, shape});
    return times(b, ir_transpose(b, x, IR_INTS(1, 0)), x);
}

static ir_value *build_square(ir_builder *b, const void *user) {
    (void)user;
    ir_value *x = matrix(b, 40, 40);
    return times(b, x, x);
}

static void mirror_small_ones(codegen_target *target) {
    target->costs.lowering.mirrored_side_elements = 8;
}

TEST_ON_EACH_LEVEL(partial_products, half_of_a_symmetric_one_is_computed) {
    static const int64_t shapes[][2] = {{20, 101}, {2051, 19}};
    for (int i = 0; i < COUNT_OF(shapes); i++)
        assert_built_right((built){build_gram, shapes[i], target, "kernels",
                                   "// upper tiles skipped", mirror_small_ones});
    assert_built_right((built){build_square, NULL, target, .change = mirror_small_ones});
}

/* Column j is 2 from row j - 3 to row j + 3, but the last columns are all zero. */
static ir_value *build_banded(ir_builder *b, const void *is_on_the_left) {
    ir_type type = ir_tensor(WF_I32, IR_INTS(70, 110));
    ir_value *distance = ir_binary(b, IR_SUBTRACT, ir_iota(b, type, 0), ir_iota(b, type, 1));
    ir_value *is_near =
        ir_compare(b, IR_LE, ir_unary(b, IR_ABS, distance), ir_fill_int(b, type, 3));
    ir_value *band = ir_convert(b, is_near, WF_F32);
    band = ir_binary(b, IR_ADD, band, band);
    if (*(const bool *)is_on_the_left)
        return times(b, ir_transpose(b, band, IR_INTS(1, 0)), matrix(b, 70, 64));
    return times(b, matrix(b, 65, 70), band);
}

static void add_an_infinity(int argument, void *elements) {
    (void)argument;
    ((float *)elements)[1000] = INFINITY;
}

TEST_ON_EACH_LEVEL(partial_products, zeros_outside_a_band_are_skipped_unless_they_make_a_nan) {
    for (int i = 0; i < 3; i++)
        assert_built_right((built){build_banded, &(bool){i == 1}, target, "kernels",
                                   "// zeros outside a band skipped",
                                   .spoil = i == 2 ? add_an_infinity : NULL});
}

static ir_value *batched_product(ir_builder *b) {
    ir_value *x = ir_parameter(b, ir_tensor(WF_F32, IR_INTS(7, 2, 11)));
    ir_value *y = ir_parameter(b, ir_tensor(WF_F32, IR_INTS(2, 7, 130)));
    return ir_dot(b, x, y, IR_INTS(1), IR_INTS(0), IR_INTS(0), IR_INTS(1));
}

static ir_value *build_slice(ir_builder *b, const void *user) {
    (void)user;
    return ir_slice(b, batched_product(b), IR_INTS(1, 2, 5), IR_INTS(2, 11, 100), IR_INTS(1, 1, 3));
}

/* The positions are bytes, so that some are out of range on either side. */
static ir_value *some_columns(ir_builder *b, ir_ints shape) {
    ir_value *bytes = ir_convert(b, ir_parameter(b, ir_tensor(WF_U8, shape)), WF_I32);
    return ir_binary(b, IR_SUBTRACT, bytes, ir_fill_int(b, bytes->type, 40));
}

static ir_value *build_gather(ir_builder *b, const void *user) {
    (void)user;
    ir_value *product = batched_product(b);
    return take_in_rows(b, product, some_columns(b, IR_INTS(2, 11, 1)));
}

static ir_value *build_one_hot(ir_builder *b, const void *user) {
    (void)user;
    ir_value *product = batched_product(b);
    ir_value *hot =
        ir_broadcast(b, some_columns(b, IR_INTS(11)), ir_shape(product->type), IR_INTS(1));
    ir_value *is_hot = ir_compare(b, IR_EQ, hot, ir_iota(b, hot->type, 2));
    return ir_select(b, is_hot, product, ir_fill_int(b, product->type, 5));
}

Test(partial_products, only_the_elements_that_are_read_are_computed) {
    assert_built_right((built){build_slice, NULL, "x86-64", "fused", "<1x7x32xf32>"});
    assert_built_right((built){build_gather, NULL, "x86-64", "fused", "<22x7xf32>"});
    assert_built_right((built){build_one_hot, NULL, "x86-64", "fused", "<22x7xf32>"});
}

static ir_value *build_convolution(ir_builder *b, const void *user) {
    (void)user;
    ir_value *x = ir_parameter(b, ir_tensor(WF_F32, IR_INTS(2, 9, 5, 14)));
    ir_value *w = ir_parameter(b, ir_tensor(WF_F32, IR_INTS(17, 9, 2, 3)));
    ir_ints in_order = IR_INTS(0, 1, 2, 3), ones = IR_INTS(1, 1);
    ir_ints attrs[CONVOLUTION_ATTRS] = {
        [CONVOLUTION_INPUT_DIMS] = in_order,    [CONVOLUTION_KERNEL_DIMS] = in_order,
        [CONVOLUTION_OUTPUT_DIMS] = in_order,   [CONVOLUTION_STRIDES] = ones,
        [CONVOLUTION_PAD_LOW] = IR_INTS(2, -1), [CONVOLUTION_PAD_HIGH] = IR_INTS(1, 2),
        [CONVOLUTION_INPUT_DILATIONS] = ones,   [CONVOLUTION_KERNEL_DILATIONS] = IR_INTS(2, 1),
        [CONVOLUTION_REVERSAL] = IR_INTS(0, 1), [CONVOLUTION_FEATURE_GROUPS] = IR_INTS(1),
        [CONVOLUTION_BATCH_GROUPS] = IR_INTS(1)};
    return ir_build(b, &(ir_request){IR_CONVOLUTION, IR_VALUES(x, w), attrs})->results.at[0];
}

TEST_ON_EACH_LEVEL(partial_products, a_convolution_may_take_each_image_as_one_row) {
    assert_built_right((built){build_convolution, NULL, target, "fused", "<2x88x9x2x3xf32>"});
}
