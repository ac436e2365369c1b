/* Loops of small steps: which become one function, how they use vectors, and what is taken out of
 * them. Each is also compared with the interpreter. */
#include "tests/codegen/each_cpu.h"
#include "tests/codegen/traced.h"

#include <math.h>
#include <stdio.h>

#define TRACED(name) \
    static void name(const wf_value *in, wf_value *out, void *user __attribute__((unused)))

static void assert_agrees(const traced *program, const char *target) {
    const float tolerance = 2e-5F; /* of results near 1, whose errors die away from trip to trip */
    char setting[64];
    snprintf(setting, sizeof setting, "cpu_target=%s", target);
    instance made[] = {instantiate(program, setting, NULL, false),
                       instantiate(program, "backend=interpreter", NULL, false)};
    for (int i = 0; i < 2; i++)
        cr_assert_eq(wf_jit_call(made[i].jit, made[i].in, made[i].out), WF_OK, "%s",
                     wf_last_error());
    for (int r = 0; r < MOST_TRACED_ARRAYS && made[0].out[r]; r++) {
        const float *got = wf_array_data(made[0].out[r]), *expected = wf_array_data(made[1].out[r]);
        for (size_t i = 0; i < wf_array_bytes(made[0].out[r]) / sizeof(float); i++)
            if (!(fabsf(got[i] - expected[i]) <= tolerance * (1 + fabsf(expected[i]))))
                cr_assert_fail("result %d has %g at %zu, not %g", r, got[i], i, expected[i]);
    }
    for (int i = 0; i < 2; i++) release_instance(&made[i]);
}

static void assert_one_function(const traced *program) {
    const char *stages = fused_stages(program);
    cr_assert_eq(count_of(stages, "while in registers"), 1, "%s", stages);
    cr_assert_eq(count_of(stages, "region"), 0, "%s", stages);
}

static wf_value element(wf_value x, wf_value at) {
    return wf_sum(wf_slice_at(x, 0, at, 1), WF_ALL);
}

static wf_value with_element(wf_value x, wf_value at, wf_value number) {
    return wf_update_at(x, 0, at, wf_reshape(number, WF_DIMS(1)));
}

static wf_value less_one(wf_value at) {
    return wf_sub(at, wf_int(1));
}

/* The state of an insertion is the array, a place in it, and the element to insert. */
TRACED(is_misplaced) {
    out[0] =
        wf_and(wf_greater(in[1], wf_int(0)), wf_greater(element(in[0], less_one(in[1])), in[2]));
}

TRACED(make_room) {
    wf_value moved = with_element(in[0], in[1], element(in[0], less_one(in[1])));
    out[2] = in[2];
    out[1] = less_one(in[1]);
    out[0] = moved;
}

TRACED(insert) {
    wf_value state[] = {in[0], in[1], element(in[0], in[1])};
    wf_while(is_misplaced, make_room, NULL, 3, state, state);
    out[0] = with_element(state[0], state[1], state[2]);
}

TRACED(insertion_sort) {
    wf_fori(wf_int(1), wf_int(150), insert, NULL, 1, in, out);
}

Test(loops, a_nest_that_updates_an_array_is_one_function) {
    traced program = {insertion_sort, {{150}}};
    assert_one_function(&program);
    assert_agrees(&program, "native");
}

TRACED(bend) {
    wf_value x = element(in[0], in[1]);
    out[0] = with_element(in[0], in[1], wf_tanh(wf_add(wf_exp(x), wf_tanh(x))));
}

TRACED(halve) {
    out[0] = with_element(in[0], in[1], wf_mul(element(in[0], less_one(in[1])), wf_float(0.5)));
}

TRACED(bend_or_halve) {
    wf_cond(wf_greater(element(in[0], in[1]), wf_float(0)), bend, halve, NULL, 2, in, 1, out);
}

TRACED(bend_some) {
    wf_fori(wf_int(0), wf_int(200), bend_or_halve, NULL, 1, in, out);
}

Test(loops, only_the_costly_branch_is_jumped_over) {
    traced program = {bend_some, {{200}}};
    assert_one_function(&program);
    cr_assert_eq(count_in_dump(&program, "kernels", "x86-64-v4", " if "), 1);
    assert_agrees(&program, "native");
}

enum { MOST_POOLS = 300 };

TRACED(drain) {
    int count = *(const int *)user;
    wf_value inflow = in[count];
    for (int i = 0; i < count; i++) {
        wf_value outflow = wf_mul(wf_tanh(in[i]), wf_float(0.25));
        out[i] = wf_add(wf_sub(in[i], outflow), inflow);
        inflow = outflow;
    }
    out[count] = inflow;
}

TRACED(cascade) {
    int count = *(const int *)user;
    wf_value pools[MOST_POOLS + 1];
    for (int i = 0; i < count; i++) pools[i] = wf_sum(wf_slice_at(in[0], 0, wf_int(i), 9), WF_ALL);
    pools[count] = in[0];
    wf_scan(drain, user, count + 1, pools, count + 1, pools, count, -1);
    out[0] = pools[count];
}

/* A GPU's kernel could not be given the arrays that so many states start and end in. */
Test(loops, hundreds_of_states_are_in_registers_where_they_can_be) {
    traced program = {cascade, {{400}}, &(int){MOST_POOLS}};
    cr_assert_eq(count_in_dump(&program, "fused", "x86-64-v4", "in registers"), 1);
    cr_assert_eq(count_in_dump(&program, "fused", "sm_80", "in registers"), 0);
}

TEST_ON_EACH_LEVEL(loops, like_scalars_share_vectors) {
    traced program = {cascade, {{300}}, &(int){32}};
    cr_assert_eq(count_in_dump(&program, "kernels", target, "like scalars in vectors"), 1);
    cr_assert_eq(count_in_dump(&program, "kernels", target, "div f32 "), 0);
    assert_agrees(&program, target);
}

TRACED(attract) {
    wf_value gaps = wf_sub(wf_expand_dims(in[0], 0), wf_expand_dims(in[0], 1));
    wf_value squares = wf_add(wf_sum(wf_mul(gaps, gaps), WF_AXES(2)), wf_float(1));
    wf_value pulls = wf_mul(gaps, wf_expand_dims(wf_exp(wf_neg(squares)), 2));
    out[0] = out[1] = wf_add(in[0], wf_mul(wf_sum(pulls, WF_AXES(1)), wf_float(0.01)));
}

TRACED(bodies) {
    wf_scan(attract, NULL, 1, in, 2, out, 1, 40);
}

TEST_ON_EACH_LEVEL(loops, small_arrays_are_kept_in_vectors) {
    traced program = {bodies, {{4, 3}}, .results = 2};
    cr_assert_eq(count_in_dump(&program, "kernels", target, "arrays in vectors"), 1);
    assert_agrees(&program, target);
}

Test(loops, a_scan_does_not_fill_its_outputs_first) {
    const char *stages = fused_stages(&(traced){bodies, {{4, 3}}, .results = 2});
    cr_assert_eq(count_of(stages, "broadcast"), 0, "%s", stages);
}

/* Two updates meet in one element, and one is out of range. */
TRACED(push) {
    wf_value ends = wf_constant(WF_I32, WF_DIMS(5), (int32_t[]){1, 3, 1, 99, 0});
    if (*(const bool *)user) ends = wf_add(ends, wf_cast(wf_greater(in[0], wf_float(0)), WF_I32));
    out[0] = wf_scatter(wf_mul(in[0], wf_float(-0.5)), 1, &ends, in[1], WF_SCATTER_ADD);
}

TRACED(pushes) {
    wf_scan(push, user, 2, in, 1, out, 1, -1);
}

Test(loops, a_small_scatter_stays_in_registers) {
    for (int varies = 0; varies < 2; varies++) {
        traced program = {pushes, {{5}, {30, 5}}, &(bool){varies}};
        assert_one_function(&program);
        cr_assert_eq(count_in_dump(&program, "kernels", "x86-64-v4", "scratch") > 0, varies);
        assert_agrees(&program, "native");
    }
}

TRACED(propose) {
    wf_value score = wf_tanh(wf_sub(in[1], in[0]));
    out[0] = out[1] =
        wf_where(wf_greater(score, wf_float(0.25)), in[1], wf_mul(in[0], wf_float(0.5)));
}

TRACED(proposals) {
    wf_value operands[] = {element(in[0], wf_int(0)), in[0]};
    wf_scan(propose, NULL, 2, operands, 2, out, 1, -1);
}

Test(loops, a_late_choice_of_the_state_is_a_jump) {
    traced program = {proposals, {{100}}, .results = 2};
    cr_assert_eq(count_in_dump(&program, "kernels", "x86-64-v4", " if "), 1);
    assert_agrees(&program, "native");
}

TRACED(write_row) {
    out[0] = wf_update_at(in[0], 0, wf_add(in[2], wf_int(1)), in[1]);
    out[1] = wf_neg(in[1]);
}

TRACED(write_all_but_the_first_row) {
    wf_value state[] = {wf_ones(WF_F32, WF_DIMS(40, 8)), in[0]};
    wf_fori(wf_int(0), wf_int(40), write_row, NULL, 2, state, state);
    out[0] = state[0];
}

Test(loops, a_fill_stays_if_a_row_is_left) {
    traced program = {write_all_but_the_first_row, {{1, 8}}};
    cr_assert_eq(count_of(fused_stages(&program), "broadcast"), 1);
    assert_agrees(&program, "native");
}

/* Each matrix is the identity but for a little, so all are well conditioned. */
TRACED(refine) {
    wf_value identity = wf_eye(WF_F32, 5), step = wf_mul(in[1], wf_float(0.2));
    wf_value square = wf_add(wf_matmul(step, wf_swapaxes(step, 0, 1)), identity);
    wf_value turned = wf_solve(wf_flip(square, WF_AXES(0)), wf_cholesky(square));
    out[0] = wf_add(wf_mul(wf_matmul(step, in[0]), wf_float(0.5)), turned);
}

TRACED(filter) {
    wf_scan(refine, NULL, 2, in, 1, out, 1, -1);
}

Test(loops, small_products_and_factors_stay_in_registers) {
    traced program = {filter, {{5, 5}, {20, 5, 5}}};
    assert_one_function(&program);
    assert_agrees(&program, "native");
}

/* The state is a position and a key. */
TRACED(wander) {
    wf_value keys = wf_random_split(in[1], 2);
    wf_value noise = wf_random_normal(wf_index(keys, "1"), WF_F32, WF_DIMS(16));
    out[0] = wf_add(wf_mul(in[0], wf_float(0.5)), wf_mul(noise, in[2]));
    out[1] = wf_index(keys, "0");
    out[2] = wf_max(out[0], WF_ALL);
}

TRACED(random_walk) {
    wf_value state[] = {in[0], wf_random_key(wf_int(7)), in[1]};
    wf_scan_reverse(wander, NULL, 3, state, 3, state, 2, -1);
    out[0] = state[2];
    out[1] = wf_random_uniform(state[1], WF_F32, WF_DIMS(2));
}

Test(loops, random_numbers_are_drawn_ahead) {
    traced program = {random_walk, {{16}, {100}}, .results = 2};
    const char *stages = fused_stages(&program);
    cr_assert_eq(count_of(stages, "while in registers"), 2, "%s", stages); /* one lists the keys */
    cr_assert_eq(count_of(stages, ":f32[16,100]"), 1, "%s", stages);
    assert_agrees(&program, "native");
}

TRACED(force) {
    wf_value angles = wf_mul(wf_cast(in[1], WF_F32), wf_linspace(WF_F32, 0, 0x1p-11 * 15, 16));
    wf_value wave = wf_mul(wf_tanh(wf_sin(angles)), wf_cos(angles));
    out[0] = wf_add(wf_mul(in[0], wf_float(0.5)), wave);
}

TRACED(forced) {
    wf_fori(wf_int(3), wf_int(20003), force, NULL, 1, in, out);
}

Test(loops, a_long_loop_works_ahead_in_rounds) {
    traced program = {forced, {{16}}};
    const char *stages = fused_stages(&program);
    cr_assert_eq(count_of(stages, ":f32[16,10000]"), 1, "%s", stages);
    assert_agrees(&program, "native");
}

TRACED(toil) {
    wf_value x = in[1];
    for (int i = 0; i < *(const int *)user; i++) x = wf_add(x, in[0]);
    out[0] = x;
}

TRACED(toil_over_columns) {
    wf_value operands[] = {in[0], wf_swapaxes(in[1], 0, 1)};
    wf_scan(toil, user, 2, operands, 1, out, 1, -1);
}

/* Around these lengths, a stage's budget of instructions ends just at the transposition. */
Test(loops, a_long_step_does_not_transpose_all_its_input) {
    for (int length = 296; length <= 302; length++) {
        traced program = {toil_over_columns, {{200}, {200, 100}}, &length};
        const char *stages = fused_stages(&program);
        cr_assert_eq(count_of(stages, "transpose"), 0, "%s", stages);
    }
}

/* Of one member of a batch: a 2x3 state, and a row of inputs. */
TRACED(stir) {
    wf_value x = in[0], row = wf_cast(wf_greater(wf_index(in[1], "0"), wf_float(0)), WF_I32);
    for (int i = 0; i < 3; i++) {
        wf_value sums = wf_expand_dims(wf_sum(wf_mul(x, in[1]), WF_AXES(1)), 1);
        wf_value rest = wf_flip(wf_index(x, ":, 1:"), WF_AXES(1));
        x = wf_add(wf_concatenate(2, (wf_value[]){sums, rest}, 1),
                   wf_pad(wf_index(x, ":1"), WF_AXES(0), 1, 0, wf_float(0.5)));
        x = wf_mul(wf_update_at(x, 0, row, wf_expand_dims(in[1], 0)), wf_float(0.25));
    }
    out[0] = out[1] = x;
}

TRACED(stir_one) {
    wf_scan(stir, NULL, 2, in, 2, out, 1, -1);
}

TRACED(stir_all) {
    wf_vmap(stir_one, NULL, 2, in, 2, out, NULL, NULL);
}

Test(loops, a_batch_of_small_states_has_its_vectors_along_the_batch) {
    traced program = {stir_all, {{40, 2, 3}, {40, 12, 3}}, .results = 2};
    const char *stages = fused_stages(&program);
    cr_assert_geq(count_of(stages, ":f32[2,3,40]"), 3, "%s", stages);
    cr_assert_geq(count_of(stages, ":f32[12,2,3,40]"), 1, "%s", stages);
    assert_agrees(&program, "native");
}

TRACED(repeat_weights) {
    out[0] = wf_tanh(wf_add(in[0], wf_float(1)));
    out[1] = *(const wf_value *)user;
}

TRACED(add_row) {
    out[0] = wf_tanh(wf_add(in[0], in[1]));
}

TRACED(stack_and_read_back) {
    wf_value weights = wf_mul(in[0], in[0]), both[2];
    wf_scan(repeat_weights, &weights, 1, in, 2, both, 1, 20);
    wf_scan_reverse(add_row, NULL, 2, both, 1, out, 1, -1);
}

Test(loops, a_value_that_never_changes_is_not_stacked) {
    const traced program = {stack_and_read_back, {{3, 700}}};
    cr_assert_eq(count_of(fused_stages(&program), "f32[20,3,700]"), 0, "%s",
                 fused_stages(&program));
    assert_agrees(&program, "native");
}
