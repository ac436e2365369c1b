/* Compiled sorts and top_k against the interpreter, bit for bit. */
#include "codegen/lower/lower.h"
#include "ir/interpreter/interpreter.h"
#include "ir/interpreter/tensor.h"
#include "ir/passes.h"
#include "ir/text/text.h"
#include "tests/codegen/each_cpu.h"
#include "tests/codegen/math/mapped.h"
#include "weft/weft.h"

#include <criterion/criterion.h>
#include <math.h>

enum { MOST_ARRAYS = 3 };

/* A quarter of the elements are zeros or, in floats, infinities and NaNs with any payload. Another
 * quarter come from a few values, so that there are ties. */
static tensor random_tensor(arena *memory, ir_type type, uint64_t *state) {
    tensor x = tensor_create(memory, type);
    const dtype_info *format = &dtypes[type.dtype];
    uint64_t sign = UINT64_C(1) << (8 * format->size - 1);
    uint64_t infinity = sign - (UINT64_C(1) << format->mantissa_bits);
    for (int64_t i = 0; i < ir_elements(type); i++) {
        uint64_t bits = next_random(state), choice = next_random(state) % 12;
        uint64_t specials[] = {bits & sign, (bits & sign) | infinity, bits | infinity};
        if (type.dtype == WF_BOOL)
            bits &= 1;
        else if (choice < 6)
            bits = choice < 3 ? specials[choice] : bits & (sign | 3);
        store_bits(x, i, bits);
    }
    return x;
}

static bool keeps_comparator(const ir_module *module) {
    codegen_target target;
    target_for_cpu("native", &target);
    const ir_region *lowered = lower(ir_simplify(module), &target)->main;
    EACH (i, lowered->nodes)
        if (lowered->nodes.at[i]->op == IR_SORT) return true;
    return false;
}

/* Also checks which way the sort is done, and releases the builder's arena. */
static void check_program(ir_builder *b, ir_values results, bool by_comparator,
                          const char *target) {
    const ir_module *module = ir_end_module(b, results);
    const char *source = ir_print(module);
    cr_assert_eq(keeps_comparator(module), by_comparator, "%s", source);
    const char *setting = arena_format(module->memory, "cpu_target=%s", target);
    wf_context *context =
        wf_context_create((const char *[]){"backend=cpu", "cache=off", setting, NULL});
    wf_jit *jit = wf_jit_from_text(context, source, strlen(source), "sort.mlir");
    wf_array *in[MOST_ARRAYS] = {0}, *out[MOST_ARRAYS] = {0};
    const void *arguments[MOST_ARRAYS];
    void *want[MOST_ARRAYS];
    uint64_t state = 1;
    EACH (i, module->main->parameters) {
        ir_type type = module->main->parameters.at[i]->type;
        arguments[i] = random_tensor(module->memory, type, &state).data;
        in[i] = wf_array_from_host(context, type.dtype, type.rank, type.dims, arguments[i]);
    }
    EACH (i, results) want[i] = tensor_create(module->memory, results.at[i]->type).data;
    cr_assert_eq(ir_interpret(module, arguments, want, (ir_print_sink){0}), WF_OK);
    cr_assert_eq(wf_jit_call(jit, in, out), WF_OK, "%s", wf_last_error());
    EACH (i, results)
        cr_assert(!memcmp(wf_array_data(out[i]), want[i], wf_array_bytes(out[i])),
                  "result %d of %s", i, source);
    for (int i = 0; i < MOST_ARRAYS; i++) {
        wf_array_release(in[i]);
        wf_array_release(out[i]);
    }
    wf_jit_release(jit);
    wf_context_release(context);
    arena_release(module->memory);
}

/* Given each operand's two elements in turn. */
typedef ir_value *comparator(ir_builder *b, ir_value *const *pairs);

static ir_values build_sort(ir_builder *b, ir_values operands, int dimension, comparator *test) {
    ir_value *pairs[2 * MOST_ARRAYS];
    ir_begin_region(b);
    for (int i = 0; i < 2 * operands.count; i++)
        pairs[i] = ir_parameter(b, (ir_type){.dtype = operands.at[i / 2]->type.dtype});
    ir_region *region = ir_end_region(b, IR_VALUES(test(b, pairs)));
    ir_request request = {IR_SORT, operands, (ir_ints[]){IR_INTS(dimension)}, .region_count = 1,
                          .regions = &region};
    return ir_build(b, &request)->results;
}

static void check_sort(ir_ints types, ir_ints shape, int dimension, comparator *test,
                       bool by_comparator) {
    ir_builder b = ir_begin_module(arena_create());
    ir_value *operands[MOST_ARRAYS];
    EACH (i, types) operands[i] = ir_parameter(&b, ir_tensor((wf_dtype)types.at[i], shape));
    check_program(&b, build_sort(&b, (ir_values){types.count, operands}, dimension, test),
                  by_comparator, "native");
}

static ir_value *ordered(ir_builder *b, ir_direction direction, ir_value *x, ir_value *y) {
    ir_ints attrs[] = {IR_INTS(direction), IR_INTS(dtype_is(x->type.dtype, KIND_FLOAT))};
    ir_request request = {.op = IR_COMPARE, .operands = IR_VALUES(x, y), .attrs = attrs};
    return ir_build(b, &request)->results.at[0];
}

static ir_value *ascending(ir_builder *b, ir_value *const *pairs) {
    return ordered(b, IR_LT, pairs[0], pairs[1]);
}

static ir_value *descending(ir_builder *b, ir_value *const *pairs) {
    return ordered(b, IR_GT, pairs[0], pairs[1]);
}

static ir_value *numpy_key(ir_builder *b, ir_value *x) {
    ir_value *zero = ir_fill_float(b, x->type, 0);
    ir_value *unsigned_zero = ir_select(b, ir_compare(b, IR_EQ, x, zero), zero, x);
    return ir_select(b, ir_compare(b, IR_NE, x, x), ir_fill_float(b, x->type, NAN), unsigned_zero);
}

static ir_value *as_numpy(ir_builder *b, ir_value *const *pairs) {
    return ordered(b, IR_LT, numpy_key(b, pairs[0]), numpy_key(b, pairs[1]));
}

Test(sort, zeros_and_nans_keep_their_order_and_bits_in_numpys_order) {
    check_sort(IR_INTS(WF_F32), IR_INTS(9, 300), 1, as_numpy, false);
    check_sort(IR_INTS(WF_F64), IR_INTS(3, 11, 5), 1, as_numpy, false);
    check_sort(IR_INTS(WF_BF16), IR_INTS(2, 128), 1, as_numpy, false); /* just room for the ties */
    check_sort(IR_INTS(WF_BF16), IR_INTS(2, 129), 1, as_numpy, false);
}

Test(sort, every_kind_of_key_sorts_both_ways) {
    static const wf_dtype types[] = {WF_BOOL, WF_I8, WF_F16, WF_U32, WF_I64, WF_F64};
    for (int i = 0; i < COUNT_OF(types); i++) {
        check_sort(IR_INTS(types[i]), IR_INTS(20, 3), 0, i % 2 ? ascending : descending, false);
        check_sort(IR_INTS(types[i], WF_I16), IR_INTS(150), 0, i % 2 ? descending : ascending,
                   false);
    }
}

Test(sort, argsort_is_stable) {
    for (int along = 0; along < 2; along++) {
        ir_builder b = ir_begin_module(arena_create());
        ir_value *x = ir_parameter(&b, ir_tensor(WF_F32, IR_INTS(70, 500)));
        ir_value *iota = ir_iota(&b, ir_tensor(WF_I64, ir_shape(x->type)), along);
        check_program(&b, IR_VALUES(build_sort(&b, IR_VALUES(x, iota), 1, as_numpy).at[1]), false,
                      "native");
    }
}

/* By the first operand's last two bits, and then by the second operand, descending. */
static ir_value *by_two_keys(ir_builder *b, ir_value *const *pairs) {
    ir_value *mask = ir_fill_int(b, pairs[0]->type, 3);
    ir_value *x = ir_binary(b, IR_AND, pairs[0], mask), *y = ir_binary(b, IR_AND, pairs[1], mask);
    ir_value *on_tie =
        ir_binary(b, IR_AND, ordered(b, IR_EQ, x, y), ordered(b, IR_LT, pairs[3], pairs[2]));
    return ir_binary(b, IR_OR, ordered(b, IR_LT, x, y), on_tie);
}

Test(sort, later_keys_settle_ties) {
    check_sort(IR_INTS(WF_I32, WF_F64, WF_U8), IR_INTS(4, 200), 1, by_two_keys, false);
}

static ir_value *plain_less(ir_builder *b, ir_value *const *pairs) {
    return ir_compare(b, IR_LT, pairs[0], pairs[1]);
}

static ir_value *with_unlike_sides(ir_builder *b, ir_value *const *pairs) {
    return ordered(b, IR_LT, pairs[0], ir_unary(b, IR_NEGATE, pairs[1]));
}

static ir_value *across_operands(ir_builder *b, ir_value *const *pairs) {
    return ordered(b, IR_LT, pairs[0], pairs[3]);
}

Test(sort, any_other_comparator_is_obeyed_even_if_it_is_no_order) {
    check_sort(IR_INTS(WF_F32, WF_BOOL), IR_INTS(3, 37, 2), 1, plain_less, true);
    check_sort(IR_INTS(WF_I32), IR_INTS(50, 64), 1, with_unlike_sides, true);
    check_sort(IR_INTS(WF_U8, WF_U8), IR_INTS(5), 0, across_operands, true);
}

static void assert_kernel_notes(const ir_module *module, const char *target, const char *strategy) {
    const char *source = ir_print(module);
    wf_context *context = wf_context_create((const char *[]){"backend=cpu", "cache=off", NULL});
    wf_jit *jit = wf_jit_from_text(context, source, strlen(source), "sort.mlir");
    char *kernels = wf_jit_lower(jit, NULL, NULL, 0, "kernels", target);
    cr_assert(kernels && strstr(kernels, strategy), "not '%s' on %s:\n%s", strategy, target,
              source);
    wf_string_release(kernels);
    wf_jit_release(jit);
    wf_context_release(context);
}

static ir_values build_top_k(ir_builder *b, wf_dtype dtype, ir_ints shape, int64_t count) {
    ir_request request = {.op = IR_TOP_K,
                          .operands = IR_VALUES(ir_parameter(b, ir_tensor(dtype, shape))),
                          .attrs = (ir_ints[]){IR_INTS(count)}};
    return ir_build(b, &request)->results;
}

static void check_top_k(const char *target, wf_dtype dtype, ir_ints shape, int64_t count,
                        int results) {
    ir_builder b = ir_begin_module(arena_create());
    check_program(&b, (ir_values){results, build_top_k(&b, dtype, shape, count).at}, false, target);
}

Test(sort, top_k_prefers_the_earlier_of_equal_elements) {
    check_top_k("native", WF_F32, IR_INTS(40, 700), 8, 2);
    check_top_k("native", WF_F32, IR_INTS(2, 5000), 20, 2);
    check_top_k("native", WF_BF16, IR_INTS(2, 50, 8), 2, 2);
    check_top_k("native", WF_I64, IR_INTS(100), 3, 2);
    check_top_k("native", WF_F32, IR_INTS(4, 5), 0, 2);
}

/* The values of top_k are the sorted keys themselves. */
static void check_keys(const char *target, int64_t rows, int64_t length, int64_t keep,
                       const char *strategy) {
    ir_builder b = ir_begin_module(arena_create());
    ir_value *keys = build_top_k(&b, WF_U32, IR_INTS(rows, length), keep).at[0];
    if (strategy) assert_kernel_notes(ir_end_module(&b, IR_VALUES(keys)), target, strategy);
    arena_release(b.module->memory);
    check_top_k(target, WF_U32, IR_INTS(rows, length), keep, 1);
    check_top_k(target, WF_F64, IR_INTS(rows, length), keep, 1);
}

TEST_ON_EACH_LEVEL(sort, short_rows_are_sorted_side_by_side) {
    check_keys(target, 37, 1, 1, "side by side");
    check_keys(target, 37, 7, 7, "side by side");
    check_keys(target, 37, 15, 10, "side by side");
    check_keys(target, 37, 29, 10, NULL); /* short only for the wider registers */
}

TEST_ON_EACH_LEVEL(sort, long_rows_are_sorted_whether_or_not_they_fit_the_cache) {
    check_keys(target, 3, 128, 128, "one by one");
    check_keys(target, 2, 20001, 20001, "passes done in blocks");
}

TEST_ON_EACH_LEVEL(sort, a_very_long_row_is_sorted_in_runs_and_merged) {
    check_keys(target, 2, 35001, 30000, "merge_keys");
    ir_builder b = ir_begin_module(arena_create());
    ir_value *x = ir_parameter(&b, ir_tensor(WF_U64, IR_INTS(40960)));
    check_program(&b, build_sort(&b, IR_VALUES(x), 0, descending), false, target);
}

Test(sort, a_few_keys_are_selected_from_parts_of_a_very_long_row) {
    check_keys("native", 1, 140001, 5, "sort_keys_1");
}

TEST_ON_EACH_LEVEL(sort, a_few_keys_are_selected_from_many) {
    check_keys(target, 6, 301, 1, "selected in registers");
    check_keys(target, 6, 256, 16, "selected in registers");
    check_keys(target, 6, 9001, 19, "selected by a limit");
}

Test(sort, selection_holds_where_every_key_is_better_than_the_last) {
    ir_builder b = ir_begin_module(arena_create());
    ir_value *x = ir_parameter(&b, ir_tensor(WF_U8, IR_INTS(2, 9001)));
    ir_value *rising = ir_iota(&b, ir_tensor(WF_I32, ir_shape(x->type)), 1);
    ir_request request = {.op = IR_TOP_K,
                          .operands =
                              IR_VALUES(ir_binary(&b, IR_ADD, rising, ir_convert(&b, x, WF_I32))),
                          .attrs = (ir_ints[]){IR_INTS(30)}};
    check_program(&b, ir_build(&b, &request)->results, false, "native");
}
