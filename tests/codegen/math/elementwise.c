/* Every elementwise op on every type and x86 target, against the interpreter. It computes floats
 * with libm in a wider type, and rounds once. */
#include "tests/codegen/each_cpu.h"
#include "tests/codegen/math/mapped.h"

#include "ir/interpreter/interpreter.h"
#include "ir/interpreter/tensor.h"

#include <criterion/criterion.h>
#include <math.h>

enum { SAMPLES = 8192, MOST_OUTPUTS = 64 };

/* How many floats a result may lie from the correctly rounded one; 0 for the exact ops. */
static const int allowed_steps[IR_OP_COUNT] = {
    [IR_RSQRT] = 1, [IR_CBRT] = 1,       [IR_EXP] = 2,     [IR_EXPM1] = 2,       [IR_LOG] = 2,
    [IR_LOG1P] = 2, [IR_LOGISTIC] = 3,   [IR_SIN] = 3,     [IR_COS] = 3,         [IR_TAN] = 4,
    [IR_TANH] = 3,  [IR_ASIN] = 3,       [IR_ACOS] = 3,    [IR_ATAN] = 2,        [IR_SINH] = 3,
    [IR_COSH] = 2,  [IR_ASINH] = 3,      [IR_ACOSH] = 3,   [IR_ATANH] = 3,       [IR_ERF] = 3,
    [IR_ERFC] = 3,  [IR_ERF_INV] = 3,    [IR_POWER] = 2,   [IR_ATAN2] = 3,       [IR_LGAMMA] = 8,
    [IR_ZETA] = 64, [IR_BESSEL_I1E] = 8, [IR_DIGAMMA] = 8, [IR_POLYGAMMA] = 256,
};

/* Among them are ties, the ends of ranges, and the f32 and f64 nearest to multiples of pi / 2. */
static const double edges[] = {
    0,
    0.5,
    1,
    1.5,
    2,
    2.5,
    3,
    7,
    8,
    32,
    64,
    88.7,
    103.9,
    128,
    255,
    709.7,
    745.1,
    2049,
    65504,
    65520,
    0x1p-25,
    0x1p-14,
    0x1p-133,
    0x1p-149,
    0x1p-1074,
    0x1p31,
    0x1p32,
    0x1p63,
    0x1p64,
    M_PI_2,
    M_PI,
    0x1.f9cbe2p7,
    0x1.f37c8ap95,
    0x1.6ac5b262ca1ffp849,
    0x1.fffffep-2,
    0x1.fffffep-1,
    0x1.fffffffffffffp-1,
    0x1.fffffep127,
    0x1.fffffffffffffp1023,
    0x1.0100000001p0,
    0x1.0020000001p0,
    INFINITY,
    NAN,
};
enum { EDGES = 2 * COUNT_OF(edges) };

static void store_edge(tensor x, int64_t position, int64_t edge) {
    store_real(x, position, edge % 2 ? -edges[edge / 2] : edges[edge / 2]);
}

/* Any bits; numbers of ordinary sizes; integers one away from a tie in a narrower type. */
static void store_random(tensor x, int64_t position, uint64_t *state) {
    uint64_t bits = next_random(state), choice = next_random(state);
    double unit = (double)(int64_t)bits * 0x1p-63;
    if (x.type.dtype == WF_BOOL)
        store_bits(x, position, bits & 1);
    else if (choice % 4 == 0)
        store_bits(x, position, bits);
    else if (dtype_is(x.type.dtype, KIND_FLOAT))
        store_real(x, position, ldexp(unit, (int)(choice / 4 % 12) - 3));
    else if (choice % 4 == 1)
        store_bits(x, position, bits >> choice / 4 % 64);
    else
        store_bits(x, position, (UINT64_C(0x101) << choice / 4 % 56) + bits % 3 - 1);
}

/* Every pair of edges, and then random numbers. */
static void fill_inputs(tensor x, tensor y) {
    uint64_t state = 1;
    for (int64_t i = 0; i < ir_elements(x.type); i++) {
        store_random(x, i, &state);
        store_random(y, i, &state);
        if (i >= EDGES * EDGES) continue;
        store_edge(x, i, i / EDGES);
        store_edge(y, i, i % EDGES);
    }
}

static bool is_within(tensor got, tensor want, int64_t i, int steps) {
    uint64_t a = load_bits(got, i), b = load_bits(want, i);
    if (a == b || !dtype_is(want.type.dtype, KIND_FLOAT)) return a == b;
    long double x = load_real(got, i), y = load_real(want, i);
    if (isnan(x) || isnan(y)) return isnan(x) && isnan(y);
    return (a > b ? a - b : b - a) <= (uint64_t)steps;
}

/* These have zeros among their sums, near which only the absolute error is small. */
static bool is_absolutely_within(ir_op op, tensor got, tensor want, int64_t i) {
    if (op != IR_LGAMMA && op != IR_DIGAMMA && op != IR_ZETA && op != IR_POLYGAMMA) return false;
    return fabsl(load_real(got, i) - load_real(want, i)) <= allowed_steps[op] * 0x1p-51;
}

static tensor expected_result(arena *memory, const ir_node *node, const tensor *inputs) {
    const void *operands[3];
    EACH (i, node->operands) {
        const ir_value *value = node->operands.at[i];
        tensor x = value->node ? tensor_create(memory, value->type) : inputs[value->index];
        ir_type scalar = {.dtype = value->type.dtype};
        if (value->node) tensor_fill(x, (tensor){scalar, (char *)ir_splat_element(value)});
        operands[i] = x.data;
    }
    tensor result = tensor_create(memory, node->results.at[0]->type);
    ir_evaluate(memory, node, operands, (void *[]){result.data});
    return result;
}

static void check_output(const char *target, const ir_node *node, const tensor *inputs, tensor got,
                         tensor want, int steps) {
    for (int64_t i = 0; i < ir_elements(got.type); i++) {
        if (is_within(got, want, i, steps) ||
            (steps && is_absolutely_within(node->op, got, want, i)))
            continue;
        cr_expect_fail("%s on %s: %s(%La, %La) gives %s %La, not %La", ir_ops[node->op].name,
                       target, dtypes[inputs[0].type.dtype].name, load_real(inputs[0], i),
                       load_real(inputs[1], i), dtypes[got.type.dtype].name, load_real(got, i),
                       load_real(want, i));
        return;
    }
}

static void run_mapping(mapping *map, const char *target, int lanes, const tensor *inputs,
                        tensor *outputs) {
    void *buffers[2 + MOST_OUTPUTS] = {inputs[0].data, inputs[1].data};
    EACH (i, map->outputs) {
        outputs[i] = tensor_create(map->builder.module->memory, map->outputs.at[i]->type);
        buffers[2 + i] = outputs[i].data;
    }
    loaded_kernel loaded = mapping_load(map, target, lanes);
    loaded.entry(buffers, 0, ir_elements(inputs[0].type), NULL);
    unload_kernel(&loaded);
}

/* Whole registers must agree with the interpreter, and single lanes with whole registers. */
static void check_mapping(const char *target, mapping *map, const tensor *inputs) {
    arena *memory = map->builder.module->memory;
    tensor want[MOST_OUTPUTS], wide[MOST_OUTPUTS], single[MOST_OUTPUTS];
    cr_assert_leq(map->outputs.count, MOST_OUTPUTS);
    EACH (i, map->outputs) want[i] = expected_result(memory, map->outputs.at[i]->node, inputs);
    codegen_target described;
    target_for_cpu(target, &described);
    run_mapping(map, target, described.vector_bytes / (int)sizeof(float), inputs, wide);
    run_mapping(map, target, 1, inputs, single);
    EACH (i, map->outputs) {
        const ir_node *node = map->outputs.at[i]->node;
        int steps = allowed_steps[node->op];
        if (steps && dtype_size(want[i].type.dtype) == 2) steps = 1;
        check_output(target, node, inputs, wide[i], want[i], steps);
        check_output("one lane", node, inputs, single[i], wide[i], 0);
    }
}

typedef void choose_outputs(mapping *map, tensor *inputs);

static void check_types(const char *target, ir_ints types, int64_t count, choose_outputs *choose) {
    EACH (i, types) {
        arena *memory = arena_create();
        mapping map = mapping_begin(memory, (wf_dtype)types.at[i], count);
        ir_type type = map.inputs[0]->type;
        tensor inputs[2] = {tensor_create(memory, type), tensor_create(memory, type)};
        fill_inputs(inputs[0], inputs[1]);
        choose(&map, inputs);
        check_mapping(target, &map, inputs);
        arena_release(memory);
    }
}

#define FLOATS WF_F16, WF_BF16, WF_F32, WF_F64
#define INTEGERS WF_BOOL, WF_I8, WF_I16, WF_I32, WF_I64, WF_U8, WF_U16, WF_U32, WF_U64

static void add_ops(mapping *map, bool exact) {
    wf_dtype dtype = map->inputs[0]->type.dtype;
    for (ir_op op = 0; op < IR_COMPARE; op++) {
        if (ir_ops[op].op_class != CLASS_ELEMENTWISE || !dtype_is(dtype, ir_ops[op].kinds))
            continue;
        bool is_exact = !allowed_steps[op] || !dtype_is(dtype, KIND_FLOAT);
        if (is_exact == exact && op != IR_COMPLEX && op != IR_ZETA && op != IR_POLYGAMMA &&
            op != IR_FMA)
            mapping_add_op(map, op);
    }
}

static void choose_exact_ops(mapping *map, tensor *inputs) {
    add_ops(map, true);
    for (int total = 0; total <= dtype_is(inputs[0].type.dtype, KIND_FLOAT); total++)
        for (int direction = IR_EQ; direction <= IR_GE; direction++) {
            ir_request request = {.op = IR_COMPARE,
                                  .operands = {2, map->inputs},
                                  .attrs = (ir_ints[]){IR_INTS(direction), IR_INTS(total)}};
            mapping_add(map, ir_build(&map->builder, &request)->results.at[0]);
        }
}

TEST_ON_EACH_LEVEL(elementwise, integer_ops_have_defined_results_everywhere) {
    check_types(target, IR_INTS(INTEGERS), SAMPLES, choose_exact_ops);
}

TEST_ON_EACH_LEVEL(elementwise, exact_float_ops_are_exact) {
    check_types(target, IR_INTS(FLOATS), 2 * SAMPLES, choose_exact_ops);
}

static void choose_functions(mapping *map, tensor *inputs) {
    (void)inputs;
    add_ops(map, false);
}

TEST_ON_EACH_LEVEL(elementwise, functions_are_within_their_bounds) {
    check_types(target, IR_INTS(WF_F32, WF_F64), 3 * SAMPLES, choose_functions);
}

static void choose_some_functions(mapping *map, tensor *inputs) {
    (void)inputs;
    mapping_add_op(map, IR_EXP);
    mapping_add_op(map, IR_POWER);
    mapping_add_op(map, IR_DIGAMMA);
}

TEST_ON_EACH_LEVEL(elementwise, functions_of_short_floats_are_rounded_from_a_wider_type) {
    check_types(target, IR_INTS(WF_F16, WF_BF16), SAMPLES, choose_some_functions);
}

/* Orders from -1 to 6.5, at arguments from -2 up, with the poles. */
static void choose_zetas(mapping *map, tensor *inputs) {
    for (int64_t i = 0; i < ir_elements(inputs[0].type); i++) {
        int64_t step = i / 16;
        store_real(inputs[0], i, 0.5L * (i % 16) - 1);
        store_real(inputs[1], i, step < 32 ? 0.2L * (step - 10) : powl(1.3L, step - 32));
    }
    mapping_add_op(map, IR_ZETA);
    mapping_add_op(map, IR_POLYGAMMA);
}

TEST_ON_EACH_LEVEL(elementwise, zeta_and_polygamma_are_within_their_bounds) {
    check_types(target, IR_INTS(WF_F32, WF_F64), 1024, choose_zetas);
}

static void choose_conversions(mapping *map, tensor *inputs) {
    wf_dtype from = inputs[0].type.dtype;
    for (int64_t i = 0; dtype_size(from) == 2 && i < 1 << 16; i++)
        store_bits(inputs[0], i, (uint64_t)i);
    for (wf_dtype to = WF_BOOL; to <= WF_F64; to++)
        if (to != from) mapping_add(map, ir_convert(&map->builder, map->inputs[0], to));
}

TEST_ON_EACH_LEVEL(elementwise, conversions_round_once_and_saturate) {
    check_types(target, IR_INTS(WF_F16, WF_BF16, WF_I16, WF_U16), 1 << 16, choose_conversions);
    check_types(target,
                IR_INTS(WF_BOOL, WF_I8, WF_U8, WF_I32, WF_U32, WF_I64, WF_U64, WF_F32, WF_F64),
                2 * SAMPLES, choose_conversions);
}

static void choose_precisions(mapping *map, tensor *inputs) {
    (void)inputs;
    static const int formats[][2] = {{5, 10}, {8, 7}, {4, 3}, {5, 0}, {1, 2}, {8, 23}, {11, 30}};
    for (int i = 0; i < COUNT_OF(formats); i++) {
        ir_request request = {.op = IR_REDUCE_PRECISION,
                              .operands = {1, map->inputs},
                              .attrs = (ir_ints[]){IR_INTS(formats[i][0]), IR_INTS(formats[i][1])}};
        mapping_add(map, ir_build(&map->builder, &request)->results.at[0]);
    }
}

TEST_ON_EACH_LEVEL(elementwise, reduce_precision_rounds_and_flushes) {
    check_types(target, IR_INTS(FLOATS), 2 * SAMPLES, choose_precisions);
}

static void choose_constant_operands(mapping *map, tensor *inputs) {
    static const double constants[] = {0, -0.0, -1, 2, 7, 100, NAN};
    ir_type type = inputs[0].type;
    bool is_float = dtype_is(type.dtype, KIND_FLOAT);
    ir_ints ops = is_float
                      ? IR_INTS(IR_MAXIMUM, IR_MINIMUM)
                      : IR_INTS(IR_DIVIDE, IR_REMAINDER, IR_SHIFT_LEFT, IR_SHIFT_RIGHT_ARITHMETIC);
    for (int c = 0; c < COUNT_OF(constants); c++) {
        ir_value *constant = ir_fill_float(&map->builder, type, constants[c]);
        EACH (i, ops) {
            mapping_add(map, ir_binary(&map->builder, (ir_op)ops.at[i], map->inputs[0], constant));
            if (is_float)
                mapping_add(map,
                            ir_binary(&map->builder, (ir_op)ops.at[i], constant, map->inputs[0]));
        }
    }
}

TEST_ON_EACH_LEVEL(elementwise, constant_operands_change_no_result) {
    check_types(target, IR_INTS(WF_BF16, WF_F32, WF_F64, WF_I32, WF_U8), SAMPLES,
                choose_constant_operands);
}

/* x * x + z, where z is minus the rounded square: the result is what that rounding lost. */
TEST_ON_EACH_LEVEL(elementwise, fma_keeps_the_whole_product) {
    arena *memory = arena_create();
    mapping map = mapping_begin(memory, WF_F64, 1);
    ir_request request = {.op = IR_FMA,
                          .operands = IR_VALUES(map.inputs[0], map.inputs[0], map.inputs[1])};
    mapping_add(&map, ir_build(&map.builder, &request)->results.at[0]);
    double x = 1 + 0x1p-40, z = -(1 + 0x1p-39), result = 0;
    loaded_kernel loaded = mapping_load(&map, target, 1);
    loaded.entry((void *[]){&x, &z, &result}, 0, 1, NULL);
    cr_assert_eq(result, 0x1p-80);
    unload_kernel(&loaded);
    arena_release(memory);
}

Test(elementwise, results_do_not_depend_on_the_number_of_lanes) {
    arena *memory = arena_create();
    mapping map = mapping_begin(memory, WF_F32, 2 * SAMPLES);
    ir_ints ops = IR_INTS(IR_EXP, IR_RSQRT, IR_SIN, IR_COS, IR_ERF_INV, IR_REMAINDER);
    EACH (i, ops) mapping_add_op(&map, (ir_op)ops.at[i]);
    ir_type type = map.inputs[0]->type;
    tensor inputs[2] = {tensor_create(memory, type), tensor_create(memory, type)};
    tensor widest[MOST_OUTPUTS], narrower[MOST_OUTPUTS];
    fill_inputs(inputs[0], inputs[1]);
    run_mapping(&map, "native", K_MAX_LANES, inputs, widest);
    for (int lanes = 2; lanes < K_MAX_LANES; lanes *= 4) {
        run_mapping(&map, "native", lanes, inputs, narrower);
        EACH (i, ops)
            check_output("native", map.outputs.at[i]->node, inputs, narrower[i], widest[i], 0);
    }
    arena_release(memory);
}
