/* The ops that are expanded whole. */
#include "tests/ir/expand/agreement.h"

FIXTURE_SUITE(expand_ops);

Test(expand_ops, a_module_with_nothing_to_expand_is_returned_as_it_is) {
    ir_module *module = finish(IR_VALUES(ir_unary(builder, IR_EXP, VECTOR(WF_F32, 1, 2))));
    cr_expect_eq(ir_expand(module), module);
}

Test(expand_ops, bitcasts_between_any_two_sizes_keep_the_bytes) {
    static const wf_dtype types[] = {WF_I8, WF_BF16, WF_I32, WF_F64, WF_C64, WF_C128};
    for (int from = 0; from < COUNT_OF(types); from++)
        for (int to = 0; to < COUNT_OF(types); to++) {
            if (dtype_is(types[from], KIND_COMPLEX) != dtype_is(types[to], KIND_COMPLEX)) continue;
            int64_t last = max_i64(dtype_size(types[to]) / dtype_size(types[from]), 1);
            ir_value *x = noise(types[from], IR_INTS(3, last), 100);
            expect_agreement(IR_VALUES(ir_bitcast(builder, x, types[to])), 0);
        }
}

Test(expand_ops, random_bits_agree_at_every_width_and_parity) {
    static const wf_dtype types[] = {WF_U8, WF_I16, WF_U32, WF_F32, WF_U64};
    const ir_ints shapes[] = {IR_NO_INTS, IR_INTS(0), IR_INTS(3, 4, 2), IR_INTS(3, 5, 3)};
    for (int i = 0; i < COUNT_OF(types) * COUNT_OF(shapes); i++) {
        ir_value *state = VECTOR(WF_U64, 0x123456789abcdef, UINT32_MAX - 3);
        ir_type stated[] = {state->type,
                            ir_tensor(types[i / COUNT_OF(shapes)], shapes[i % COUNT_OF(shapes)])};
        ir_request request = {IR_RANDOM_BITS, IR_VALUES(state), .type_count = 2, .types = stated};
        expect_agreement(ir_build(builder, &request)->results, 0);
    }
}

Test(expand_ops, select_and_scatter_keeps_ties_overlaps_and_padding) {
    for (ir_direction direction = IR_LT; direction <= IR_GE; direction++) {
        ir_value *x = noise(WF_I32, IR_INTS(5, 6), 3), *source = noise(WF_I32, IR_INTS(4, 6), 99);
        ir_value *initial = SCALAR(WF_I32, 7);
        ir_region *regions[] = {binary_region(IR_COMPARE, direction, WF_I32),
                                ir_combiner(builder, IR_SUBTRACT, WF_I32)};
        const ir_ints *attrs = ATTRIBUTES(IR_INTS(2, 3), IR_INTS(2, 1), IR_INTS(3, 1),
                                          IR_INTS(0, 1), IR_INTS(1, 1), IR_INTS(1, 1));
        ir_request request = {IR_SELECT_AND_SCATTER, IR_VALUES(x, source, initial), attrs,
                              .region_count = 2, .regions = regions};
        expect_agreement(ir_build(builder, &request)->results, 0);
    }
}

static ir_value *fft_of_noise(ir_fft_kind kind, int size, ir_ints shape, int dimensions) {
    ir_ints lengths = {dimensions, shape.at + shape.count - dimensions};
    ir_dims given = ir_dims_of(shape);
    int64_t *last = &given.at[shape.count - 1];
    if (kind == FFT_INVERSE_REAL && *last) *last = *last / 2 + 1;
    wf_dtype dtype =
        kind == FFT_REAL ? dtype_of(KIND_FLOAT, size) : dtype_of(KIND_COMPLEX, 2 * size);
    ir_value *x = noise(dtype, ir_dims_view(&given), 1);
    return value_of(IR_FFT, IR_VALUES(x), ATTRIBUTES(IR_INTS(kind), lengths), NULL);
}

Test(expand_ops, ffts_agree_at_smooth_and_prime_lengths) {
    static const int64_t lengths[] = {0, 1, 2, 3, 16, 18, 32, 33, 61, 67, 2 * 67, 19 * 23, 1024};
    for (ir_fft_kind kind = FFT_FORWARD; kind <= FFT_INVERSE_REAL; kind++)
        for (int size = 4; size <= 8; size += 4) {
            for (int i = 0; i < COUNT_OF(lengths); i++)
                expect_agreement(IR_VALUES(fft_of_noise(kind, size, IR_INTS(2, lengths[i]), 1)), 4);
            expect_agreement(IR_VALUES(fft_of_noise(kind, size, IR_INTS(2, 3, 5, 4), 3)), 4);
        }
}

static int expanded_size(ir_value *value) {
    return ir_expand(finish(IR_VALUES(value)))->node_count;
}

Test(expand_ops, a_long_fft_takes_few_ops) {
    cr_expect_lt(expanded_size(fft_of_noise(FFT_FORWARD, 4, IR_INTS(1 << 16), 1)), 200);
    cr_expect_lt(expanded_size(fft_of_noise(FFT_FORWARD, 4, IR_INTS(8191), 1)), 700);
}

Test(expand_ops, a_long_ffts_constants_are_small) {
    ir_builder b = ir_begin_module(arena_create());
    ir_value *x = ir_parameter(&b, ir_tensor(WF_F32, IR_INTS(2 * 1000003)));
    ir_request request = {IR_FFT, IR_VALUES(x), ATTRIBUTES(IR_INTS(FFT_REAL), ir_shape(x->type))};
    const ir_module *module = ir_end_module(&b, ir_build(&b, &request)->results);
    const ir_region *expanded = ir_simplify(ir_expand(module))->main;
    size_t bytes = 0;
    EACH (i, expanded->nodes) bytes += expanded->nodes.at[i]->data_size;
    cr_expect_lt(bytes, 1 << 20);
    arena_release(module->memory);
}

/* Well conditioned, and different in its two triangles. */
static ir_value *dominant_matrices(wf_dtype dtype, int64_t size) {
    ir_type type = ir_tensor(WF_I32, IR_INTS(2, size, size));
    ir_value *row = ir_iota(builder, type, 1), *column = ir_iota(builder, type, 2);
    ir_value *identity = ir_convert(builder, ir_compare(builder, IR_EQ, row, column), dtype);
    return ir_binary(builder, IR_ADD, identity,
                     noise(dtype, ir_shape(type), 0.7 / (double)(size + 1)));
}

static ir_value *solution(wf_dtype dtype, int64_t size, int options) {
    bool left = options & 1;
    ir_value *a = dominant_matrices(dtype, size);
    ir_value *b = noise(dtype, IR_INTS(2, left ? size : 3, left ? 3 : size), 1);
    const ir_ints *attrs = ATTRIBUTES(IR_INTS(left), IR_INTS(options >> 1 & 1),
                                      IR_INTS(options >> 2 & 1), IR_INTS(options >> 3));
    return value_of(IR_TRIANGULAR_SOLVE, IR_VALUES(a, b), attrs, NULL);
}

Test(expand_ops, triangular_solves_agree_in_every_form) {
    for (int options = 0; options < 24; options++) {
        expect_agreement(IR_VALUES(solution(WF_C64, 5, options)), 4);
        expect_agreement(IR_VALUES(solution(WF_BF16, options % 3, options)), 1);
    }
    expect_agreement(IR_VALUES(solution(WF_F64, 70, 0)), 4);
    cr_expect_eq(expanded_size(solution(WF_F32, 384, 3)), expanded_size(solution(WF_F32, 768, 3)));
}

Test(expand_ops, cholesky_agrees_whole_and_in_blocks) {
    static const struct {
        wf_dtype dtype;
        int64_t size;
    } examples[] = {{WF_F32, 0}, {WF_C64, 1}, {WF_F16, 4}, {WF_C128, 6}, {WF_F32, 67}};
    for (int i = 0; i < 2 * COUNT_OF(examples); i++) {
        ir_value *a = dominant_matrices(examples[i / 2].dtype, examples[i / 2].size);
        expect_agreement(
            IR_VALUES(value_of(IR_CHOLESKY, IR_VALUES(a), ATTRIBUTES(IR_INTS(i % 2)), NULL)), 4);
    }
}

Test(expand_ops, cholesky_spoils_only_the_matrix_that_is_not_definite) {
    ir_value *a = array_of(WF_F32, IR_INTS(2, 2, 2), NUMBERS(1, 2, 2, 1, 4, NAN, 2, 10));
    expect_agreement(IR_VALUES(value_of(IR_CHOLESKY, IR_VALUES(a), ATTRIBUTES(IR_INTS(1)), NULL)),
                     0);
}

static ir_values results_of(ir_op op, ir_values operands, const ir_ints *attrs) {
    return ir_build(builder, &(ir_request){op, operands, .attrs = attrs})->results;
}

/* With its large elements in the last rows, and in reverse. */
static ir_value *oblong_matrices(wf_dtype dtype, int64_t rows, int64_t columns) {
    ir_value *a = dominant_matrices(dtype, rows > columns ? rows : columns);
    a = ir_slice(builder, a, IR_INTS(0, 0, 0), IR_INTS(1, rows, columns), IR_INTS(1, 1, 1));
    return ir_reverse(builder, a, IR_INTS(1));
}

Test(expand_ops, lu_and_qr_agree_whole_and_in_panels) {
    static const struct {
        wf_dtype dtype;
        int64_t rows, columns;
    } examples[] = {{WF_C64, 5, 3}, {WF_F32, 3, 5}, {WF_F32, 69, 66}, {WF_F32, 65, 68}};
    for (int i = 0; i < COUNT_OF(examples); i++) {
        wf_dtype dtype = examples[i].dtype;
        int64_t rows = examples[i].rows, columns = examples[i].columns;
        expect_agreement(results_of(IR_LU, IR_VALUES(oblong_matrices(dtype, rows, columns)), NULL),
                         8);
        ir_value *a = ir_reverse(builder, oblong_matrices(dtype, rows, columns), IR_INTS(1));
        ir_values qr = results_of(IR_QR, IR_VALUES(a), NULL);
        ir_value *x = noise(dtype, IR_INTS(1, rows, i % 2 ? 2 : rows / 2), 1);
        x = value_of(IR_REFLECT, IR_VALUES(qr.at[0], qr.at[1], x),
                     ATTRIBUTES(IR_INTS(i % 2), IR_INTS(i / 2)), NULL);
        expect_agreement(IR_VALUES(qr.at[0], qr.at[1], x), 16);
    }
}

Test(expand_ops, tridiagonal_solves_agree_where_rows_swap_and_pivots_vanish) {
    for (int perturbs = 0; perturbs < 2; perturbs++) {
        ir_value *lower = array_of(WF_F32, IR_INTS(4), NUMBERS(NAN, 4, 8, perturbs ? 0 : 1));
        ir_value *diagonal = array_of(WF_F32, IR_INTS(4), NUMBERS(1, 2, 1, perturbs ? 0 : 3));
        ir_value *upper = array_of(WF_F32, IR_INTS(4), NUMBERS(2, 1, 3, NAN));
        ir_values operands = IR_VALUES(lower, diagonal, upper, noise(WF_F32, IR_INTS(4, 2), 1));
        expect_agreement(results_of(IR_TRIDIAGONAL_SOLVE, operands, ATTRIBUTES(IR_INTS(perturbs))),
                         4);
    }
}
