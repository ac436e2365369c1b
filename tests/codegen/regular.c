/* Indexing whose pattern is known while compiling, and what only looks like it. */
#include "tests/codegen/built.h"

#include "support/integer.h"

#include <criterion/criterion.h>

#define TENSOR(dtype, ...) ir_tensor(dtype, IR_INTS(__VA_ARGS__))

static void assert_right_with(program_builder *build, const void *user, const char *sign,
                              const char *absent) {
    assert_built_right((built){build, user, "x86-64-v3", "fused", sign, .absent = absent});
}

static ir_value *gather(ir_builder *b, ir_value *x, ir_value *indices, const ir_ints *attrs) {
    return ir_build(b, &(ir_request){IR_GATHER, IR_VALUES(x, indices), attrs})->results.at[0];
}

static ir_value *with_number(ir_builder *b, ir_op op, ir_value *x, int64_t number) {
    return ir_binary(b, op, x, ir_fill_int(b, x->type, number));
}

static ir_value *is_negative(ir_builder *b, ir_value *x) {
    return ir_compare(b, IR_LT, x, ir_fill_int(b, x->type, 0));
}

enum { FRAMES = 23, WIDTH = 19, SAMPLES = 300 };

typedef struct {
    int64_t first, hop, step;
    bool is_regular;
    wf_dtype dtype;
    int64_t window;          /* of samples at each index */
    bool is_listed, is_bent; /* the indices are a constant; its last element is off by one */
} framing;

static ir_value *frame_indices(ir_builder *b, const framing *how) {
    ir_type type = TENSOR(how->dtype, FRAMES, WIDTH);
    if (how->is_listed) {
        int32_t list[FRAMES * WIDTH];
        for (int i = 0; i < COUNT_OF(list); i++)
            list[i] = (int32_t)(how->first + i / WIDTH * how->hop + i % WIDTH * how->step);
        list[COUNT_OF(list) - 1] += how->is_bent;
        return ir_constant(b, type, list);
    }
    ir_value *at = ir_binary(b, IR_ADD, with_number(b, IR_MULTIPLY, ir_iota(b, type, 0), how->hop),
                             with_number(b, IR_MULTIPLY, ir_iota(b, type, 1), how->step));
    at = with_number(b, IR_ADD, at, how->first);
    return ir_select(b, is_negative(b, at), with_number(b, IR_ADD, at, SAMPLES), at);
}

static ir_value *framed(ir_builder *b, const void *user) {
    const framing *how = user;
    ir_value *x = ir_parameter(b, TENSOR(WF_I32, 3, SAMPLES));
    ir_ints attrs[GATHER_ATTRS] = {[INDEXING_WINDOW_DIMS] = IR_INTS(1, 3),
                                   [INDEXING_INDEX_MAP] = IR_INTS(1),
                                   [INDEXING_VECTOR_DIM] = IR_INTS(2),
                                   [GATHER_SLICE_SIZES] = IR_INTS(2, how->window)};
    return gather(b, x, frame_indices(b, how), attrs);
}

Test(regular, frames_are_a_view_unless_an_index_is_clamped_or_wraps) {
    static const framing cases[] = {
        {5, 7, 1, true, WF_I32, .window = 1},
        {61, 10, 1, true, WF_I64, .window = 1}, /* up to the last sample */
        {62, 10, 1, false, WF_I32, .window = 1},
        {59, 10, 1, true, WF_I32, .window = 3},
        {60, 10, 1, false, WF_I32, .window = 3},
        {18, 1, -1, true, WF_I32, .window = 1}, /* a Toeplitz matrix */
        {17, 1, -1, false, WF_I32, .window = 1},
        {-1, -3, -2, true, WF_I16, .window = 1},
        {4, 0, 1, true, WF_I32, .window = 1},
        {17, 10, 1, true, WF_U8, .window = 1},
        {18, 10, 1, false, WF_U8, .window = 1},
        {200, -7, 2, true, WF_I32, .window = 1, .is_listed = true},
        {200, -7, 2, false, WF_I32, .window = 1, .is_listed = true, .is_bent = true},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        if (cases[i].is_regular)
            assert_right_with(framed, &cases[i], "func", "gather");
        else
            assert_right_with(framed, &cases[i], "gather", NULL);
    }
}

/* x[n, 2 i + 1, 30 - j] for a batch n, which is the result's last dimension. */
static ir_value *batched_pairs(ir_builder *b, const void *is_diagonal) {
    ir_value *x = ir_parameter(b, TENSOR(WF_I32, 5, 40, 31));
    ir_type type = TENSOR(WF_I32, 1, 17, 9, 5);
    ir_value *rows = with_number(b, IR_ADD, with_number(b, IR_MULTIPLY, ir_iota(b, type, 1), 2), 1);
    ir_value *columns =
        ir_binary(b, IR_SUBTRACT, ir_fill_int(b, type, 30), ir_iota(b, type, is_diagonal ? 1 : 2));
    ir_ints attrs[GATHER_ATTRS] = {
        [INDEXING_COLLAPSED_DIMS] = IR_INTS(1, 2), [INDEXING_OPERAND_BATCH] = IR_INTS(0),
        [INDEXING_INDICES_BATCH] = IR_INTS(3),     [INDEXING_INDEX_MAP] = IR_INTS(2, 1),
        [INDEXING_VECTOR_DIM] = IR_INTS(0),        [GATHER_SLICE_SIZES] = IR_INTS(1, 1, 1)};
    return gather(b, x, ir_concatenate(b, IR_VALUES(columns, rows), 0), attrs);
}

Test(regular, each_component_of_an_index_walks_its_own_dimension) {
    assert_right_with(batched_pairs, NULL, "weft.view", "gather");
    assert_right_with(batched_pairs, "diagonal", "gather", NULL);
}

static ir_value *stack_of_multiples(ir_builder *b, ir_value *x, int first, int count) {
    ir_value *parts[16];
    for (int i = 0; i < count; i++) parts[i] = with_number(b, IR_MULTIPLY, x, first + i + 2);
    return ir_concatenate(b, (ir_values){count, parts}, 0);
}

/* Some choices lie outside the stack, on either side. */
static ir_value *chosen(ir_builder *b, const void *user) {
    (void)user;
    ir_value *stack = stack_of_multiples(b, ir_parameter(b, TENSOR(WF_I32, 1, SAMPLES)), 0, 5);
    ir_type type = TENSOR(WF_I32, SAMPLES, 1);
    ir_value *choices = with_number(b, IR_REMAINDER, ir_parameter(b, type), 8);
    ir_ints attrs[GATHER_ATTRS] = {[INDEXING_COLLAPSED_DIMS] = IR_INTS(0, 1),
                                   [INDEXING_INDEX_MAP] = IR_INTS(0, 1),
                                   [INDEXING_VECTOR_DIM] = IR_INTS(1),
                                   [GATHER_SLICE_SIZES] = IR_INTS(1, 1)};
    return gather(b, stack, ir_concatenate(b, IR_VALUES(choices, ir_iota(b, type, 0)), 1), attrs);
}

Test(regular, a_choice_among_stacked_arrays_is_made_by_selects) {
    assert_right_with(chosen, NULL, "select", "gather");
}

static ir_value *wrapped_round(ir_builder *b, const void *first) {
    ir_value *x = ir_parameter(b, TENSOR(WF_I32, SAMPLES));
    ir_value *at = with_number(b, IR_ADD, ir_iota(b, x->type, 0), *(const int *)first);
    ir_value *left = with_number(b, IR_REMAINDER, at, 7);
    left = ir_select(b, is_negative(b, left), with_number(b, IR_ADD, left, 7), left);
    return ir_binary(b, IR_ADD, x, left);
}

Test(regular, a_remainder_of_what_is_never_negative_needs_no_correction) {
    assert_right_with(wrapped_round, &(int){0}, "ui32", "select");
    assert_right_with(wrapped_round, &(int){-1}, "select", "ui32");
}

static ir_value *stacked_in_groups(ir_builder *b, const void *user) {
    (void)user;
    ir_value *x = ir_parameter(b, TENSOR(WF_I32, 1, 33));
    ir_value *first = stack_of_multiples(b, x, 0, 6), *second = stack_of_multiples(b, x, 6, 6);
    return ir_concatenate(b, IR_VALUES(first, second, x), 0);
}

Test(regular, the_groups_of_a_long_stack_are_never_made) {
    assert_right_with(stacked_in_groups, NULL, "13x33", "6x33");
}

/* The sum of one array less the greatest element of another, neither from an identity. */
static ir_value *reduced_together(ir_builder *b, const void *user) {
    (void)user;
    ir_type type = TENSOR(WF_I32, 50000), scalar = {.dtype = WF_I32};
    ir_value *x = ir_parameter(b, type), *y = ir_parameter(b, type);
    ir_value *start = ir_fill_int(b, scalar, 5), *p[4];
    ir_begin_region(b);
    for (int i = 0; i < COUNT_OF(p); i++) p[i] = ir_parameter(b, scalar);
    ir_value *sum = ir_binary(b, IR_ADD, p[0], p[2]);
    ir_region *region = ir_end_region(b, IR_VALUES(sum, ir_binary(b, IR_MAXIMUM, p[3], p[1])));
    ir_request request = {IR_REDUCE, IR_VALUES(x, y, start, start), &IR_INTS(0), .region_count = 1,
                          .regions = &region};
    ir_values both = ir_build(b, &request)->results;
    return ir_binary(b, IR_SUBTRACT, both.at[0], both.at[1]);
}

Test(regular, unrelated_results_of_a_reducer_are_plain_reductions) {
    assert_right_with(reduced_together, NULL, "applies stablehlo.maximum", NULL);
}
