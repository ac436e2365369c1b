/* Random choices, and the making of a whole program from steps. */
#include "tests/random/generator.h"

#include "ir/query.h"
#include "tests/random/program.h"

enum { USUAL_STEPS = 14, MAX_STEPS = 60, MAX_RESULTS = 5 };

static const struct {
    step *take;
    int weight;
} steps[] = {
    {step_source, 3},    {step_unary, 8},       {step_binary, 24},
    {step_select, 5},    {step_convert, 4},     {step_bitcast, 1},
    {step_complex, 1},   {step_broadcast, 4},   {step_reshape, 6},
    {step_transpose, 6}, {step_slice, 6},       {step_reverse, 2},
    {step_pad, 4},       {step_concatenate, 4}, {step_dynamic_slice, 3},
    {step_update, 5},    {step_gather, 3},      {step_scatter, 3},
    {step_reduce, 7},    {step_normalize, 6},   {step_argmax, 2},
    {step_window, 2},    {step_cumulative, 2},  {step_select_and_scatter, 1},
    {step_sort, 2},      {step_top_k, 1},       {step_random_bits, 1},
    {step_dot, 8},       {step_convolution, 3}, {step_loop, 5},
    {step_branch, 2},    {step_barrier, 1},     {step_rounded, 4},
    {step_run, 1},       {step_stencil, 3},     {step_chain, 3},
    {step_attention, 1}, {step_pick, 1},        {step_quantised, 2},
};

/* SplitMix64. */
uint64_t random_bits(generator *random) {
    uint64_t bits = random->state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

int64_t between(generator *random, int64_t low, int64_t high) {
    ENSURE(low <= high);
    return low + (int64_t)(random_bits(random) % (uint64_t)(high - low + 1));
}

int below(generator *random, int limit) {
    return (int)between(random, 0, limit - 1);
}

bool chance(generator *random, int percent) {
    return below(random, 100) < percent;
}

int64_t random_size(generator *random, int64_t most) {
    int64_t size = chance(random, 8) ? 1 : random->sizes[below(random, SIZE_CHOICES)];
    return size <= most ? size : between(random, 1, clamp_i64(most, 1, 5));
}

ir_dims random_shape(generator *random, int rank, int64_t max_elements) {
    ir_dims shape = {0}, order = random_permutation(random, rank);
    while (shape.count < rank) {
        ir_dims_push(&shape, random_size(random, max_elements));
        max_elements /= max_i64(shape.at[shape.count - 1], 1);
    }
    return permuted(VIEW(shape), &order);
}

ir_dims random_permutation(generator *random, int count) {
    ir_dims order = {.count = count};
    EACH (i, order) {
        int other = below(random, i + 1);
        order.at[i] = order.at[other];
        order.at[other] = i;
    }
    return order;
}

ir_dims random_subset(generator *random, int count, int percent) {
    ir_dims subset = {0};
    for (int i = 0; i < count; i++)
        if (chance(random, percent)) ir_dims_push(&subset, i);
    return subset;
}

wf_dtype any_dtype(generator *random) {
    if (chance(random, 25)) return (wf_dtype)between(random, WF_C128 + 1, DTYPE_COUNT - 1);
    return (wf_dtype)between(random, WF_BOOL, WF_C128);
}

wf_dtype random_dtype(generator *random, dtype_kind kinds) {
    wf_dtype dtype = random->usual_dtype;
    while (chance(random, 25) || !dtype_is(dtype, kinds)) {
        dtype = any_dtype(random);
        if (dtype_is(dtype, kinds)) break;
    }
    return dtype;
}

ir_dims permuted(ir_ints list, const ir_dims *order) {
    ir_dims result = {0};
    EACH (i, *order) ir_dims_push(&result, list.at[order->at[i]]);
    return result;
}

int64_t product_of(const ir_dims *shape) {
    return ir_elements(ir_tensor(WF_BOOL, ir_dims_view(shape)));
}

int64_t extent_of(ir_ints shape) {
    int64_t extent = 1;
    EACH (d, shape) extent *= max_i64(shape.at[d], 1);
    return extent;
}

ir_values build_op(generator *random, ir_op op, ir_values operands, const ir_ints *attrs,
                   ir_region *region) {
    ir_request request = {op, operands, attrs, .region_count = region != NULL, .regions = &region};
    return ir_build(random->builder, &request)->results;
}

void offer(generator *random, ir_value *value) {
    if (value && value->type.rank <= MAX_RANDOM_RANK &&
        extent_of(ir_shape(value->type)) <= 2 * random->max_elements)
        PUSH(random->memory, random->pool, value);
}

void take_steps(generator *random, int count) {
    int total = 0;
    for (int i = 0; i < COUNT_OF(steps); i++) total += steps[i].weight;
    while (count--) {
        int chosen = 0;
        for (int rest = below(random, total); rest >= steps[chosen].weight; chosen++)
            rest -= steps[chosen].weight;
        offer(random, steps[chosen].take(random));
    }
}

/* Sizes lie around the widths of vectors, tiles and blocks of threads. */
static void choose_sizes(generator *random, bool large) {
    int64_t scale = between(random, large ? 90 : 0, 99);
    random->max_elements = scale < 55 ? 600 : scale < 90 ? 6000 : 120000;
    for (int i = 0; i < SIZE_CHOICES; i++) {
        int64_t *size = &random->sizes[i];
        if (scale < 55 || i == 0)
            *size = between(random, 1, 9);
        else if (scale < 90 || i == 1)
            *size = ONE_OF(random, int, 4, 8, 12, 16, 24, 32, 48, 64);
        else if (scale < 98 || i == 2)
            *size = ONE_OF(random, int, 96, 128, 192, 256, 300, 384, 512);
        else
            *size = ONE_OF(random, int, 1024, 4096, 20000, 65536);
        if (*size > 3) *size += ONE_OF(random, int, -1, 0, 0, 1, 3);
    }
    if (scale < 20) random->max_elements = TINY_ELEMENTS;
    if (chance(random, 5)) random->sizes[0] = 0;
}

/* What nothing else uses, latest first, then some that are used. */
static ir_values choose_results(generator *random) {
    const int *uses = ir_count_uses(random->builder->module);
    __typeof__(random->rounded_results) results = random->rounded_results;
    for (int i = random->pool.count; i-- && results.count < MAX_RESULTS;)
        if (!uses[random->pool.at[i]->id]) PUSH(random->memory, results, random->pool.at[i]);
    while (!results.count || chance(random, 25))
        PUSH(random->memory, results, random->pool.at[below(random, random->pool.count)]);
    return (ir_values){results.count, results.at};
}

random_program generate_program(arena *memory, uint64_t seed, bool large) {
    ir_builder builder = ir_begin_module(memory);
    generator random = {.memory = memory, .builder = &builder, .state = seed};
    random.state = random_bits(&random);
    choose_sizes(&random, large);
    random.usual_dtype = chance(&random, 40) ? any_dtype(&random)
                                             : ONE_OF(&random, wf_dtype, WF_F32, WF_F32, WF_I32);
    pick(&random, KIND_ANY, 1);
    if (random.max_elements == TINY_ELEMENTS) {
        take_steps(&random, 2);
        offer(&random, step_loop(&random));
    } else {
        take_steps(&random, 1 + below(&random, chance(&random, 95) ? USUAL_STEPS : MAX_STEPS));
    }
    ir_module *module = ir_end_module(&builder, choose_results(&random));
    if (chance(&random, 35))
        EACH (i, random.arguments) module->arguments[i].donated = chance(&random, 70);

    error_bound *tolerances = NEW_ARRAY(memory, error_bound, module->value_count);
    EACH (id, random.facts) tolerances[id] = random.facts.at[id].tolerance;
    return (random_program){seed, module, random.arguments.at, tolerances};
}

random_program with_random_arguments(const ir_module *module, uint64_t seed) {
    generator random = {.memory = module->memory, .state = seed};
    EACH (i, module->main->parameters)
        PUSH(module->memory, random.arguments,
             whole_numbers(&random, module->main->parameters.at[i]->type, -5, 5));
    return (random_program){seed, module, random.arguments.at,
                            NEW_ARRAY(module->memory, error_bound, module->value_count)};
}
