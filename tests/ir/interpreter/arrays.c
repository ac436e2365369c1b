/* The interpreter's array ops, on examples small enough to work out from the spec. */
#include "tests/ir/interpreter/fixture.h"

#include <complex.h>

FIXTURE_SUITE(interpreter_arrays);

Test(interpreter_arrays, layout_ops_move_elements) {
    ir_value *x = counting(WF_I32, IR_INTS(2, 3)), *nine = SCALAR(WF_I32, 9);
    EXPECT_ALL(
        IR_VALUES(ir_transpose(builder, x, IR_INTS(1, 0)), ir_reverse(builder, x, IR_INTS(1)),
                  ir_slice(builder, x, IR_INTS(1, 0), IR_INTS(2, 3), IR_INTS(INT64_MAX / 2, 2)),
                  ir_pad(builder, x, nine, IR_INTS(-1, 1), IR_INTS(0, -1), IR_INTS(0, 1))),
        "[[0, 3], [1, 4], [2, 5]] [[2, 1, 0], [5, 4, 3]] [[3, 5]] [[9, 3, 9, 4, 9]]");
    x = ir_broadcast(builder, counting(WF_I8, IR_INTS(2, 1)), IR_INTS(2, 2), IR_INTS(1, 0));
    ir_value *empty = counting(WF_I8, IR_INTS(2, 0));
    EXPECT_SHOWN(ir_concatenate(builder, IR_VALUES(x, empty, x), 1),
                 "[[0, 1, 0, 1], [0, 1, 0, 1]]");
}

Test(interpreter_arrays, dynamic_starts_are_clamped) {
    ir_value *x = counting(WF_I32, IR_INTS(4)), *update = VECTOR(WF_I32, 8, 9);
    ir_value *far = SCALAR(WF_U64, UINT64_MAX), *negative = SCALAR(WF_I8, -1);
    EXPECT_ALL(IR_VALUES(ir_dynamic_slice(builder, x, IR_VALUES(far), IR_INTS(2)),
                         ir_dynamic_update_slice(builder, x, update, IR_VALUES(negative))),
               "[2, 3] [8, 9, 2, 3]");
}

Test(interpreter_arrays, gather_clamps_each_window_in_its_own_batch) {
    ir_value *x = counting(WF_I32, IR_INTS(3, 4)), *starts = VECTOR(WF_I32, 1, 7, -2);
    const ir_ints *attrs = ATTRIBUTES(IR_INTS(1), IR_NO_INTS, IR_INTS(0), IR_INTS(0), IR_INTS(1),
                                      IR_INTS(1), IR_INTS(1, 2));
    EXPECT_SHOWN(value_of(IR_GATHER, IR_VALUES(x, starts), attrs, NULL),
                 "[[1, 2], [6, 7], [8, 9]]");
}

Test(interpreter_arrays, scatter_skips_whole_windows_and_applies_the_rest_in_order) {
    ir_value *x = VECTOR(WF_I32, 100, 100, 100, 100), *starts = VECTOR(WF_I32, 1, 3, 0, -1);
    ir_value *updates = counting(WF_I32, IR_INTS(4, 2));
    ir_begin_region(builder);
    ir_parameter(builder, ir_tensor(WF_I32, IR_NO_INTS));
    ir_value *update = ir_parameter(builder, ir_tensor(WF_I32, IR_NO_INTS));
    ir_region *replace = ir_end_region(builder, IR_VALUES(update));
    const ir_ints attrs[SCATTER_ATTRS] = {IR_INTS(1), IR_NO_INTS, IR_NO_INTS,
                                          IR_NO_INTS, IR_INTS(0), IR_INTS(1)};
    EXPECT_SHOWN(value_of(IR_SCATTER, IR_VALUES(x, starts, updates), attrs, replace),
                 "[4, 5, 1, 100]");
}

Test(interpreter_arrays, a_reduction_takes_its_init_once_and_its_elements_in_order) {
    ir_value *x = counting(WF_I32, IR_INTS(2, 3)), *initial = SCALAR(WF_I32, 100);
    EXPECT_SHOWN(value_of(IR_REDUCE, IR_VALUES(x, initial), ATTRIBUTES(IR_INTS(0)),
                          ir_combiner(builder, IR_SUBTRACT, WF_I32)),
                 "[97, 95, 93]");
}

Test(interpreter_arrays, long_and_narrow_sums_lose_nothing) {
    ir_value *halves = ir_fill_float(builder, ir_tensor(WF_BF16, IR_INTS(4096)), 0.5);
    ir_value *tenths = ir_fill_float(builder, ir_tensor(WF_F32, IR_INTS(100000)), 0.1);
    EXPECT_ALL(
        IR_VALUES(ir_reduce(builder, IR_ADD, halves, IR_INTS(0)),
                  ir_dot(builder, halves, halves, IR_NO_INTS, IR_NO_INTS, IR_INTS(0), IR_INTS(0)),
                  ir_reduce(builder, IR_ADD, tenths, IR_INTS(0))),
        "2048 1024 10000");
}

static ir_value *window_sums(ir_value *x, int initial, int64_t size, int64_t low, int64_t high,
                             int64_t base_dilation) {
    const ir_ints *attrs = ATTRIBUTES(IR_INTS(size), IR_INTS(1), IR_INTS(low), IR_INTS(high),
                                      IR_INTS(base_dilation), IR_INTS(1));
    ir_value *start = SCALAR(x->type.dtype, initial);
    return value_of(IR_REDUCE_WINDOW, IR_VALUES(x, start), attrs,
                    ir_combiner(builder, IR_ADD, x->type.dtype));
}

Test(interpreter_arrays, a_windows_padding_and_holes_hold_the_init) {
    ir_value *x = VECTOR(WF_I32, 1, 2, 3);
    EXPECT_ALL(IR_VALUES(window_sums(x, 10, 2, 1, 0, 2), window_sums(x, 10, 3, 2, 0, 1)),
               "[21, 21, 22, 22, 23] [31, 23, 16]");
}

/* Window by window, this would be 10^11 additions. */
Test(interpreter_arrays, cumulative_windows_run_in_both_directions_over_long_arrays) {
    enum { LENGTH = 300000 };
    ir_value *ones = ir_fill_int(builder, ir_tensor(WF_F32, IR_INTS(LENGTH)), 1);
    ir_value *forward = window_sums(ones, 0, LENGTH, LENGTH - 1, 0, 1);
    EXPECT_ALL(IR_VALUES(forward, window_sums(ones, 0, LENGTH, 0, LENGTH - 1, 1)),
               "[1, 2, 3, ..., 299998, 299999, 300000] [300000, 299999, 299998, ..., 3, 2, 1]");
}

Test(interpreter_arrays, select_and_scatter_prefers_the_first_and_ignores_padding) {
    ir_value *x = VECTOR(WF_I32, -5, -5, 7, 1), *source = VECTOR(WF_I32, 1, 10, 100, 1000);
    ir_value *zero = SCALAR(WF_I32, 0);
    ir_region *regions[] = {binary_region(IR_COMPARE, IR_GE, WF_I32),
                            ir_combiner(builder, IR_ADD, WF_I32)};
    ir_request request = {
        IR_SELECT_AND_SCATTER, IR_VALUES(x, source, zero),
        ATTRIBUTES(IR_INTS(2), IR_INTS(1), IR_INTS(1), IR_INTS(0), IR_INTS(1), IR_INTS(1)),
        .region_count = 2, .regions = regions};
    EXPECT_ALL(ir_build(builder, &request)->results, "[11, 0, 1100, 0]");
}

Test(interpreter_arrays, sort_and_top_k_are_stable) {
    ir_value *keys = array_of(WF_F32, IR_INTS(3, 2), NUMBERS(0, 5, -0.0, 4, -1, 3));
    EXPECT_SHOWN(value_of(IR_SORT, IR_VALUES(keys), ATTRIBUTES(IR_INTS(0)),
                          binary_region(IR_COMPARE, IR_LT, WF_F32)),
                 "[[-1, 3], [0, 4], [-0, 5]]");
    ir_value *x = VECTOR(WF_F32, 2, -1, NAN, 2);
    EXPECT_ALL(node_of(IR_TOP_K, IR_VALUES(x), ATTRIBUTES(IR_INTS(3)), NULL),
               "[nan, 2, 2] [2, 0, 3]");
}

Test(interpreter_arrays, dot_pairs_any_dimensions) {
    ir_value *a = counting(WF_I32, IR_INTS(3, 2)), *b = counting(WF_I32, IR_INTS(2, 2, 3));
    EXPECT_SHOWN(ir_dot(builder, a, b, IR_INTS(1), IR_INTS(0), IR_INTS(0), IR_INTS(2)),
                 "[[10, 28], [67, 94]]");
}

Test(interpreter_arrays, convolution_dilates_reverses_and_groups) {
    ir_value *x = counting(WF_F32, IR_INTS(1, 2, 3));
    ir_value *kernel = array_of(WF_F32, IR_INTS(2, 1, 2), NUMBERS(1, 10, 100, 1000));
    ir_ints plain = IR_INTS(0, 1, 2), one = IR_INTS(1);
    const ir_ints *attrs = ATTRIBUTES(plain, plain, plain, IR_INTS(2), IR_INTS(2), IR_INTS(0),
                                      IR_INTS(2), IR_INTS(2), one, IR_INTS(2), one);
    EXPECT_SHOWN(value_of(IR_CONVOLUTION, IR_VALUES(x, kernel), attrs, NULL),
                 "[[[0, 1, 12], [300, 3400, 4500]]]");
}

Test(interpreter_arrays, fft_agrees_with_its_definition) {
    for (int64_t length = 1; length <= 9; length++) {
        ir_value *x = noise(WF_C128, IR_INTS(length), 1);
        ir_value *spectrum =
            value_of(IR_FFT, IR_VALUES(x), ATTRIBUTES(IR_INTS(FFT_FORWARD), IR_INTS(length)), NULL);
        tensor *results = interpret(finish(IR_VALUES(x, spectrum)), NULL);
        for (int64_t k = 0; k < length; k++) {
            wide_number rest = load_complex(results[1], k);
            for (int64_t i = 0; i < length; i++)
                rest -= load_complex(results[0], i) * cexpl(-2 * M_PIl * I * i * k / length);
            cr_expect_lt(cabsl(rest), 1e-15);
        }
    }
    ir_value *half = value_of(IR_FFT, IR_VALUES(VECTOR(WF_F32, 1, 2, 3, 4)),
                              ATTRIBUTES(IR_INTS(FFT_REAL), IR_INTS(4)), NULL);
    EXPECT_ALL(IR_VALUES(half, value_of(IR_FFT, IR_VALUES(half),
                                        ATTRIBUTES(IR_INTS(FFT_INVERSE_REAL), IR_INTS(4)), NULL)),
               "complex([10, -2, -2], [0, 2, 0]) [1, 2, 3, 4]");
}

Test(interpreter_arrays, solves_and_cholesky_read_one_triangle) {
    ir_value *a = array_of(WF_F32, IR_INTS(2, 2), NUMBERS(4, NAN, 2, 10));
    ir_value *b = array_of(WF_F32, IR_INTS(1, 2), NUMBERS(8, 20));
    const ir_ints *from_right =
        ATTRIBUTES(IR_INTS(0), IR_INTS(1), IR_INTS(0), IR_INTS(SOLVE_PLAIN));
    EXPECT_ALL(IR_VALUES(value_of(IR_TRIANGULAR_SOLVE, IR_VALUES(a, b), from_right, NULL),
                         value_of(IR_CHOLESKY, IR_VALUES(a), ATTRIBUTES(IR_INTS(1)), NULL),
                         value_of(IR_CHOLESKY, IR_VALUES(a), ATTRIBUTES(IR_INTS(0)), NULL)),
               "[[1, 2]] [[2, 0], [1, 3]] [[nan, nan], [nan, nan]]");
}

/* The first block is Threefry's published one, 0x6b200159 and 0x99ba4efe; the rest are XLA's. */
Test(interpreter_arrays, random_bits_are_laid_out_as_in_xla) {
    ir_value *state = VECTOR(WF_U64, 0, 0);
    ir_type types[] = {state->type, ir_tensor(WF_U32, IR_INTS(3, 2))};
    ir_request request = {IR_RANDOM_BITS, IR_VALUES(state), .type_count = 2, .types = types};
    EXPECT_ALL(
        ir_build(builder, &request)->results,
        "[0, 3] [[1797259609, 2579123966], [1351547692, 3235790642], [1688610540, 4229293427]]");
}
