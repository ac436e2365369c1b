/* Complex values as pairs: the functions against libm's, and the ops that only carry them. */
#include "tests/ir/expand/agreement.h"

#include <float.h>

FIXTURE_SUITE(expand_complex);

enum { FUNCTION_EPSILONS = 4 };

/* Every x + iy with parts from the list, in either sign. */
static ir_value *plane(wf_dtype dtype, const long double *sizes, int count) {
    ir_value *line = array_of(dtype_part(dtype), IR_INTS(count), sizes);
    line = ir_concatenate(builder, IR_VALUES(line, ir_unary(builder, IR_NEGATE, line)), 0);
    ir_ints shape = IR_INTS(2 * count, 2 * count);
    ir_value *real = ir_broadcast(builder, line, shape, IR_INTS(0));
    return ir_binary(builder, IR_COMPLEX, real, ir_broadcast(builder, line, shape, IR_INTS(1)));
}

static bool is_close(long double got, long double wanted, long double slack) {
    return got == wanted || (isnan(got) && isnan(wanted)) || fabsl(got - wanted) <= slack;
}

/* Each part is held to the size of the finite parts of its own number. */
static void expect_each_close(ir_value *operand, ir_value *result, double epsilons) {
    ir_module *module = finish(IR_VALUES(operand, result));
    tensor *wanted = interpret(module, NULL), *got = interpret_expanded(module, NULL);
    long double smallest = dtype_part(result->type.dtype) == WF_F32 ? FLT_MIN : DBL_MIN;
    for (int64_t i = 0; i < ir_elements(result->type); i++) {
        wide_number z = load_complex(wanted[0], i);
        wide_number a = load_complex(got[1], i), b = load_complex(wanted[1], i);
        long double size =
            hypotl(isfinite(creall(b)) ? creall(b) : 0, isfinite(cimagl(b)) ? cimagl(b) : 0);
        long double slack = epsilons * epsilon_of(result->type.dtype) * fmaxl(size, smallest);
        if (!is_close(creall(a), creall(b), slack) || !is_close(cimagl(a), cimagl(b), slack))
            cr_expect_fail("%s of %s (%Lg, %Lg) is (%.17Lg, %.17Lg), not (%.17Lg, %.17Lg)",
                           ir_ops[result->node->op].name, dtypes[operand->type.dtype].name,
                           creall(z), cimagl(z), creall(a), cimagl(a), creall(b), cimagl(b));
    }
}

static void check_function(ir_op op, const long double *sizes, int count) {
    for (wf_dtype dtype = WF_C64; dtype <= WF_C128; dtype++) {
        ir_value *z = plane(dtype, sizes, count);
        expect_each_close(z, ir_unary(builder, op, z), FUNCTION_EPSILONS);
    }
}

Test(expand_complex, functions_are_accurate_near_zero_one_and_their_branch_cuts) {
    static const long double sizes[] = {0, 1e-30, 1e-5, 0.3, 0.6, 0.8, 0.999,
                                        1, 1.001, 2,    30,  89,  1e30};
    for (ir_op op = 0; op < IR_OP_COUNT; op++)
        if (ir_ops[op].op_class == CLASS_ELEMENTWISE && ir_ops[op].operands == 1 &&
            ir_ops[op].kinds & KIND_COMPLEX && ir_ops[op].kinds != KIND_ANY)
            check_function(op, sizes, COUNT_OF(sizes));
}

Test(expand_complex, functions_reach_the_ends_of_the_range_as_in_c) {
    static const long double sizes[] = {0, 1e-320, 1e-43, 1, 3e38, 1e200, 1.7e308, INFINITY};
    static const ir_op ops[] = {IR_ABS,  IR_SQRT,  IR_LOG,   IR_LOG1P, IR_ASIN,
                                IR_ACOS, IR_ASINH, IR_ACOSH, IR_ATAN,  IR_ATANH};
    for (int i = 0; i < COUNT_OF(ops); i++) check_function(ops[i], sizes, COUNT_OF(sizes));
}

Test(expand_complex, signs_and_tangents_of_infinities_are_as_in_c) {
    static const long double sizes[] = {1, 1e30, INFINITY};
    static const ir_op ops[] = {IR_SIGN, IR_TAN, IR_TANH};
    for (int i = 0; i < COUNT_OF(ops); i++) check_function(ops[i], sizes, COUNT_OF(sizes));
}

Test(expand_complex, binary_ops_agree) {
    static const struct {
        ir_op op;
        double epsilons;
    } examples[] = {{IR_ADD, 0},      {IR_SUBTRACT, 0}, {IR_MAXIMUM, 0}, {IR_MINIMUM, 0},
                    {IR_MULTIPLY, 2}, {IR_DIVIDE, 2},   {IR_POWER, 8},   {IR_ATAN2, 32}};
    for (int i = 0; i < 2 * COUNT_OF(examples); i++) {
        wf_dtype dtype = i % 2 ? WF_C64 : WF_C128;
        ir_value *z = noise(dtype, IR_INTS(100), 2), *w = noise(dtype, IR_INTS(100), 2);
        expect_each_close(z, ir_binary(builder, examples[i / 2].op, z, w),
                          examples[i / 2].epsilons);
    }
}

Test(expand_complex, division_survives_huge_zero_and_infinite_divisors) {
    static const long double sizes[] = {0, 1e-30, 1, 1e30, INFINITY};
    ir_value *w = plane(WF_C64, sizes, COUNT_OF(sizes));
    expect_each_close(w, ir_binary(builder, IR_DIVIDE, ir_fill_int(builder, w->type, 3), w), 2);
}

Test(expand_complex, comparisons_go_by_the_real_part_and_then_the_imaginary) {
    for (ir_direction direction = IR_EQ; direction <= IR_GE; direction++) {
        ir_value *z = plane(WF_C64, NUMBERS(0, 1, NAN), 3);
        expect_agreement(
            IR_VALUES(ir_compare(builder, direction, z, ir_fill_int(builder, z->type, 1))), 0);
    }
}

Test(expand_complex, arguments_and_results_keep_their_bytes) {
    ir_value *z = ir_parameter(builder, ir_tensor(WF_C64, IR_INTS(1, 2)));
    ir_module *module = finish(IR_VALUES(ir_binary(builder, IR_MULTIPLY, z, z)));
    tensor *got = interpret_expanded(module, (const void *[]){(float[]){1, 2, 3, 4}});
    cr_expect_arr_eq(got->data, ((float[]){-3, 4, -7, 24}), 4 * sizeof(float));
}

Test(expand_complex, array_ops_carry_both_parts) {
    ir_value *z = noise(WF_C64, IR_INTS(4, 3), 1), *one = SCALAR(WF_C64, 1);
    ir_value *square = ir_dot(builder, z, z, IR_NO_INTS, IR_NO_INTS, IR_INTS(0), IR_INTS(0));
    ir_value *sorted = value_of(IR_SORT, IR_VALUES(z), ATTRIBUTES(IR_INTS(0)),
                                binary_region(IR_COMPARE, IR_LT, WF_C64));
    expect_agreement(IR_VALUES(square, sorted, ir_pad_along(builder, z, one, 1, 2, -1),
                               ir_reduce(builder, IR_ADD, z, IR_INTS(0)),
                               ir_reduce(builder, IR_MULTIPLY, z, IR_INTS(1)),
                               ir_reduce(builder, IR_MAXIMUM, z, IR_INTS(0, 1)),
                               ir_convert(builder, z, WF_C128), counting(WF_C64, IR_INTS(3))),
                     2);
}

Test(expand_complex, loops_and_prints_carry_both_parts) {
    ir_value *start = ir_binary(builder, IR_COMPLEX, SCALAR(WF_F32, 1), SCALAR(WF_F32, -1));
    ir_region *regions[2];
    for (int i = 0; i < 2; i++) {
        ir_begin_region(builder);
        ir_value *z = ir_parameter(builder, start->type), *size = ir_unary(builder, IR_ABS, z);
        if (i) add_print("{} after {}", IR_VALUES(ir_unary(builder, IR_REAL, z), z));
        ir_value *result = i ? ir_binary(builder, IR_MULTIPLY, z, start)
                             : ir_compare(builder, IR_LT, size, SCALAR(WF_F32, 2.5));
        regions[i] = ir_end_region(builder, IR_VALUES(result));
    }
    ir_request loop = {IR_WHILE, IR_VALUES(start), .region_count = 2, .regions = regions};
    expect_agreement(ir_build(builder, &loop)->results, 0);
    cr_expect_str_eq(text_string(&printed), "1 after complex(1, -1)\n0 after complex(0, -2)\n");
}

Test(expand_complex, collectives_add_and_multiply) {
    const ir_mesh *mesh = ir_mesh_parse(memory, "a=2");
    const ir_sharding *cut = ir_sharding_parse(memory, mesh, "a", 1);
    ir_spmd group = {.mesh = mesh, .axes = cut->dims[0].axes}, manual = group;
    manual.operand_shardings = manual.result_shardings = &cut;
    for (int i = 0; i < 4; i++) {
        ir_value *z = noise(WF_C64, IR_INTS(8), 1);
        ir_begin_region(builder);
        ir_value *block = ir_parameter(builder, ir_tensor(WF_C64, IR_INTS(4)));
        ir_region *combiner = ir_combiner(builder, i % 2 ? IR_MULTIPLY : IR_ADD, WF_C64);
        ir_request reduce = {i / 2 ? IR_REDUCE_SCATTER : IR_ALL_REDUCE,
                             IR_VALUES(block),
                             ATTRIBUTES(IR_INTS(0)),
                             1,
                             &combiner,
                             .spmd = &group};
        ir_region *body = ir_end_region(builder, ir_build(builder, &reduce)->results);
        ir_type whole = ir_tensor(WF_C64, IR_INTS(i / 2 ? 4 : 8));
        ir_request map = {IR_MANUAL, IR_VALUES(z), NULL, 1, &body, 1, &whole, .spmd = &manual};
        expect_agreement(ir_build(builder, &map)->results, 2);
    }
}
