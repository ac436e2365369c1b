/* The promises of docs/numerics.md, on compiled code. */
#include "tests/runtime/numbers/compiled.h"

#include <fenv.h>
#include <float.h>
#include <xmmintrin.h>

FIXTURE_SUITE(numbers);

static ir_value *binary(ir_op op, ir_value *x, ir_value *y) {
    return ir_binary(builder, op, x, y);
}

static ir_value *with(ir_op op, ir_value *x, double number) {
    return binary(op, x, ir_fill_float(builder, x->type, number));
}

static ir_value *awkward_floats(wf_dtype dtype) {
    return given(VECTOR(dtype, 0, -0.0, 1, -1, 5, 0.1, 1e-3, 1e-7, 1e-40, 1e-310, 3e38, 1e308, 6e4,
                        INFINITY, -INFINITY, NAN));
}

Test(numbers, no_rewrite_changes_a_value) {
    for (wf_dtype dtype = WF_F16; dtype <= WF_F64; dtype++) {
        ir_value *x = awkward_floats(dtype), *zero = ir_fill_int(builder, x->type, 0);
        expect_as_interpreted(IR_VALUES(
            with(IR_DIVIDE, x, 3), with(IR_ADD, x, 0), with(IR_MULTIPLY, x, 0),
            binary(IR_SUBTRACT, x, x), binary(IR_DIVIDE, x, x), binary(IR_SUBTRACT, zero, x),
            ir_compare(builder, IR_EQ, x, x), with(IR_SUBTRACT, with(IR_ADD, x, 1000), 1000),
            with(IR_MULTIPLY, with(IR_MULTIPLY, x, 4), 0.25), with(IR_MAXIMUM, x, -INFINITY),
            with(IR_MAXIMUM, x, -0.0), with(IR_MINIMUM, x, 0),
            ir_unary(builder, IR_SQRT, binary(IR_MULTIPLY, x, x)),
            ir_convert(builder, ir_convert(builder, x, WF_BF16), dtype)));
    }
}

Test(numbers, the_logarithm_of_an_exponential_still_overflows) {
    ir_value *x = given(VECTOR(WF_F32, 100, -200, 1e-30));
    expect_as_interpreted(IR_VALUES(ir_unary(builder, IR_LOG, ir_unary(builder, IR_EXP, x))));
}

Test(numbers, a_call_ignores_the_callers_floating_point_mode_and_restores_it) {
    enum { LENGTH = 1 << 18, DENORMALS_ARE_ZERO = 0x40 };
    ir_value *tiny = given_filled(WF_F32, IR_INTS(LENGTH), 1e-40);
    ir_value *folded = with(IR_DIVIDE, VECTOR(WF_F32, 1e-40, 1, 5), 3);
    ir_module *module =
        finish(IR_VALUES(with(IR_MULTIPLY, tiny, 3), with(IR_ADD, tiny, 1), folded));
    tensor *wanted = interpret(module, (const void *const *)given_buffers.at);
    const char *source = ir_print(module);
    unsigned plain = _mm_getcsr(), controls = ~(unsigned)_MM_EXCEPT_MASK;
    unsigned odd = plain | _MM_FLUSH_ZERO_ON | DENORMALS_ARE_ZERO | _MM_ROUND_UP;
    for (int i = 0; i < 2; i++) {
        fesetround(FE_UPWARD);
        _mm_setcsr(odd);
        tensor *got = run_text(source, module, i ? "backend=interpreter" : "threads=2");
        unsigned after = _mm_getcsr();
        cr_expect_eq(fegetround(), FE_UPWARD);
        fesetround(FE_TONEAREST);
        _mm_setcsr(plain);
        cr_expect_eq(after & controls, odd & controls);
        expect_same(module, got, wanted);
    }
}

/* The square rounds its last term away, which an FMA would keep. */
Test(numbers, a_product_with_another_use_is_rounded_before_it_is_added) {
    ir_value *x = given_filled(WF_F32, IR_INTS(37), 1 + FLT_EPSILON);
    ir_value *rounded = given_filled(WF_F32, IR_INTS(37), -1 - 2 * FLT_EPSILON);
    ir_value *product = binary(IR_MULTIPLY, x, x);
    expect_as_interpreted(IR_VALUES(binary(IR_ADD, product, rounded), with(IR_DIVIDE, product, 2)));
}

static void expect_zeros(ir_values values) {
    ir_module *module = finish(values);
    tensor *zeros = NEW_ARRAY(memory, tensor, values.count);
    EACH (i, values) zeros[i] = tensor_create(memory, values.at[i]->type);
    for (int i = 0; i < COUNT_OF(targets); i++)
        expect_same(module, run_compiled(module, targets[i]), zeros);
}

/* Each maximum is found in one loop, and subtracted from the same value in another. */
Test(numbers, a_value_computed_twice_has_the_same_bits) {
    ir_ints shape = IR_INTS(67, 131);
    ir_value *x = given(noise(WF_F32, shape, 1)), *gaps[2];
    ir_value *y = ir_unary(builder, IR_EXP, with(IR_ADD, binary(IR_MULTIPLY, x, x), 0.3));
    for (int d = 0; d < 2; d++) {
        ir_value *top = ir_reduce(builder, IR_MAXIMUM, y, IR_INTS(d));
        ir_value *gap = binary(IR_SUBTRACT, ir_broadcast(builder, top, shape, IR_INTS(!d)), y);
        gaps[d] = ir_reduce(builder, IR_MINIMUM, gap, IR_INTS(d));
    }
    expect_zeros((ir_values){2, gaps});
}

/* Along the first dimension. */
static ir_value *running_sum(ir_value *x, bool reverse) {
    ir_dims ones = ir_dims_filled(x->type.rank, 1), window = ones;
    ir_dims none = ir_dims_filled(x->type.rank, 0), padding = none;
    window.at[0] = x->type.dims[0];
    padding.at[0] = x->type.dims[0] - 1;
    ir_value *zero = SCALAR(x->type.dtype, 0);
    ir_ints one = ir_dims_view(&ones);
    return value_of(IR_REDUCE_WINDOW, IR_VALUES(x, zero),
                    ATTRIBUTES(ir_dims_view(&window), one, ir_dims_view(reverse ? &none : &padding),
                               ir_dims_view(reverse ? &padding : &none), one, one),
                    ir_combiner(builder, IR_ADD, x->type.dtype));
}

static ir_value *product_over(ir_value *x, int dimension) {
    return ir_dot(builder, x, x, IR_NO_INTS, IR_NO_INTS, IR_INTS(dimension), IR_INTS(dimension));
}

Test(numbers, sums_have_the_same_bits_at_every_thread_count) {
    static const char *const settings[] = {"threads=1", "threads=2", "threads=5"};
    ir_value *x = given(noise(WF_F32, IR_INTS(4099, 130), 1));
    ir_value *flat = ir_reshape(builder, x, IR_INTS(ir_elements(x->type)));
    ir_module *module = finish(IR_VALUES(
        ir_reduce(builder, IR_ADD, x, IR_INTS(0)), ir_reduce(builder, IR_ADD, x, IR_INTS(1)),
        ir_reduce(builder, IR_ADD, x, IR_INTS(0, 1)), product_over(x, 0), product_over(flat, 0),
        running_sum(flat, false)));
    tensor *first = run_compiled(module, "threads=2");
    for (int i = 0; i < COUNT_OF(settings); i++)
        expect_same(module, run_compiled(module, settings[i]), first);
}

/* Taken one by one in f32, a million tenths are off by a part in a hundred. */
Test(numbers, long_sums_are_blocked) {
    enum { LENGTH = 1 << 20 };
    ir_value *x = given_filled(WF_F32, IR_INTS(LENGTH, 2), 0.1);
    ir_value *rows = ir_reshape(builder, x, IR_INTS(2, LENGTH));
    ir_module *module = finish(IR_VALUES(
        ir_reduce(builder, IR_ADD, x, IR_INTS(0, 1)), ir_reduce(builder, IR_ADD, x, IR_INTS(0)),
        ir_reduce(builder, IR_ADD, rows, IR_INTS(1)), product_over(x, 0), product_over(rows, 1),
        running_sum(x, true)));
    const double per_row[] = {0.2, 0.1, 0.1, 0.01, 0.01, 0.1};
    for (int t = 0; t < COUNT_OF(targets); t++) {
        tensor *got = run_compiled(module, targets[t]);
        for (int i = 0; i < COUNT_OF(per_row); i++)
            cr_expect_lt(fabsl(load_real(got[i], 0) / (per_row[i] * (double)LENGTH) - 1), 1e-4,
                         "sum %d is %Lg", i, load_real(got[i], 0));
    }
}

Test(numbers, a_long_running_sum_joins_its_blocks_in_either_direction) {
    ir_value *x = ir_convert(builder, given(noise(WF_I8, IR_INTS(20011, 3), 99)), WF_F32);
    expect_as_interpreted(IR_VALUES(running_sum(x, false), running_sum(x, true)));
}

/* In their own types, these sums would stop at 2,048 and at 256. */
Test(numbers, f16_and_bf16_accumulate_in_f32) {
    enum { LENGTH = 40000 };
    for (wf_dtype dtype = WF_F16; dtype <= WF_BF16; dtype++) {
        ir_value *x = given_filled(dtype, IR_INTS(LENGTH, 3), 1), *zero = SCALAR(dtype, 0);
        ir_value *line = given_filled(dtype, IR_INTS(LENGTH), 1);
        ir_ints ones = IR_INTS(1, 1), none = IR_INTS(0, 0);
        ir_value *windows =
            value_of(IR_REDUCE_WINDOW, IR_VALUES(x, zero),
                     ATTRIBUTES(IR_INTS(LENGTH - 1, 1), ones, none, none, ones, ones),
                     ir_combiner(builder, IR_ADD, dtype));
        expect_as_interpreted(IR_VALUES(ir_reduce(builder, IR_ADD, x, IR_INTS(0)),
                                        ir_reduce(builder, IR_ADD, line, IR_INTS(0)),
                                        product_over(x, 0), running_sum(line, false), windows));
    }
}

static ir_value *awkward_integers(wf_dtype dtype) {
    return given(VECTOR(dtype, 0, 1, -1, 7, 8, 16, 32, 64, 65, 0x1p64, -0x1p64));
}

Test(numbers, integer_division_and_shifts_never_trap) {
    for (wf_dtype dtype = WF_I8; dtype <= WF_U64; dtype++) {
        ir_value *line = awkward_integers(dtype);
        ir_ints shape = IR_INTS(line->type.dims[0], line->type.dims[0]);
        ir_value *x = ir_broadcast(builder, line, shape, IR_INTS(0));
        ir_value *y = ir_broadcast(builder, line, shape, IR_INTS(1));
        expect_as_interpreted(IR_VALUES(
            binary(IR_DIVIDE, x, y), binary(IR_REMAINDER, x, y), binary(IR_SHIFT_LEFT, x, y),
            binary(IR_SHIFT_RIGHT_LOGICAL, x, y), binary(IR_SHIFT_RIGHT_ARITHMETIC, x, y),
            with(IR_DIVIDE, x, 0), with(IR_DIVIDE, x, -1), with(IR_REMAINDER, x, 0),
            with(IR_SHIFT_LEFT, x, 100)));
    }
}

Test(numbers, floats_saturate_as_integers) {
    for (wf_dtype from = WF_F16; from <= WF_F64; from++) {
        ir_value *x = awkward_floats(from), *converted[WF_U64 + 1];
        for (wf_dtype to = WF_BOOL; to <= WF_U64; to++) converted[to] = ir_convert(builder, x, to);
        expect_as_interpreted((ir_values){COUNT_OF(converted), converted});
    }
}

Test(numbers, indices_out_of_range_stay_inside_their_buffers) {
    static const wf_dtype index_types[] = {WF_I8, WF_U32, WF_I64, WF_U64};
    for (int i = 0; i < COUNT_OF(index_types); i++) {
        ir_value *x = given(noise(WF_I32, IR_INTS(9), 99)),
                 *starts = awkward_integers(index_types[i]);
        ir_value *updates = given(noise(WF_I32, IR_INTS(starts->type.dims[0], 2), 99));
        ir_value *far = given(SCALAR(index_types[i], 0x1p64));
        ir_value *low = given(SCALAR(index_types[i], -0x1p64));
        const ir_ints *attrs = ATTRIBUTES(IR_INTS(1), IR_NO_INTS, IR_NO_INTS, IR_NO_INTS,
                                          IR_INTS(0), IR_INTS(1), IR_INTS(2));
        ir_ints indexing[SCATTER_ATTRS] = {0};
        for (int j = 0; j < INDEXING_ATTRS; j++) indexing[j] = attrs[j];
        ir_value *part = ir_dynamic_slice(builder, x, IR_VALUES(far), IR_INTS(4));
        expect_as_interpreted(IR_VALUES(value_of(IR_GATHER, IR_VALUES(x, starts), attrs, NULL),
                                        value_of(IR_SCATTER, IR_VALUES(x, starts, updates),
                                                 indexing, ir_combiner(builder, IR_ADD, WF_I32)),
                                        ir_dynamic_update_slice(builder, x, part, IR_VALUES(low))));
    }
}

Test(numbers, rng_stays_within_its_bounds_and_differs_from_run_to_run) {
    static const char source[] =
        "func.func @main() -> tensor<4096xbf16> {\n"
        "%low = stablehlo.constant dense<2.0> : tensor<bf16>\n"
        "%high = stablehlo.constant dense<4.0> : tensor<bf16>\n"
        "%shape = stablehlo.constant dense<4096> : tensor<1xi64>\n"
        "%r = stablehlo.rng %low, %high, %shape, distribution = UNIFORM\n"
        "    : (tensor<bf16>, tensor<bf16>, tensor<1xi64>) -> tensor<4096xbf16>\n"
        "return %r : tensor<4096xbf16>}";
    const ir_module *module = ir_read(memory, "rng.mlir", source, sizeof source - 1);
    tensor first = *run_text(source, module, targets[0]),
           second = *run_text(source, module, targets[0]);
    long double sum = 0;
    for (int i = 0; i < 4096; i++) {
        cr_assert(load_real(first, i) >= 2 && load_real(first, i) < 4);
        sum += load_real(first, i);
    }
    cr_expect(fabsl(sum / 4096 - 3) < 0.05L); /* five standard errors */
    cr_expect(memcmp(first.data, second.data, (size_t)ir_bytes(first.type)));
}
