/* A step of a loop costs what it touches. Each step below touches a few elements of a large array;
 * in each setting, the loop must move no more bytes when the array is ten times as large, and must
 * agree with the interpreter. Elements are whole numbers, so only products and the shares of tied
 * maxima are rounded. */
#include "codegen/codegen.h"
#include "codegen/registry.h"
#include "ir/passes.h"
#include "tests/codegen/traced.h"
#include "tracer/trace.h"

#include <math.h>

enum { ELEMENTS = 1 << 13, LANES = 2, TRIPS = 12 };

/* Steps take the array, a running total and a counter, and give the first two. */
enum { ARRAY, TOTAL, COUNTER };

static wf_value place(const wf_value *in, int stride) {
    wf_value drift = wf_cast(wf_greater(in[TOTAL], wf_int(0)), WF_I32);
    return wf_add(wf_mul(wf_cast(in[COUNTER], WF_I32), wf_int(stride)), drift);
}

static wf_value element(wf_value x, wf_value at) {
    return wf_sum(wf_slice_at(x, 0, at, 1), WF_ALL);
}

static wf_value with_element(wf_value x, wf_value at, wf_value number) {
    return wf_update_at(x, 0, at, wf_reshape(number, WF_DIMS(1)));
}

/* Three places, of which two are the same, and one that is out of range. */
static wf_value some_places(const wf_value *in) {
    wf_value offsets = wf_constant(WF_I32, WF_DIMS(4), (int32_t[]){0, 2, 0, 1 << 30});
    return wf_add(offsets, place(in, 3));
}

#define STEP(name) \
    static void name(const wf_value *in, wf_value *out, void *user __attribute__((unused)))

static void only_read(const wf_value *in, wf_value *out, wf_value found) {
    out[TOTAL] = wf_add(in[TOTAL], wf_sum(found, WF_ALL));
    out[ARRAY] = in[ARRAY];
}

static void update(const wf_value *in, wf_value *out, wf_value array) {
    out[TOTAL] = wf_add(in[TOTAL], element(array, place(in, 2)));
    out[ARRAY] = array;
}

STEP(unchanged) {
    only_read(in, out, wf_float(1));
}

STEP(reads_two_slices) {
    only_read(in, out,
              wf_sub(wf_slice_at(in[ARRAY], 0, place(in, 1), 3),
                     wf_slice_at(in[ARRAY], 0, place(in, 2), 3)));
}

STEP(reads_fixed_places) {
    only_read(in, out, wf_add(wf_index(in[ARRAY], "3:5"), wf_index(in[ARRAY], "4:9:4")));
}

STEP(reads_rows) {
    only_read(in, out, wf_take(wf_reshape(in[ARRAY], WF_DIMS(-1, 4)), some_places(in), 0));
}

STEP(reads_through_layout) {
    wf_value columns = wf_swapaxes(wf_reshape(wf_flip(in[ARRAY], 0), WF_DIMS(2, -1)), 0, 1);
    only_read(in, out, wf_take(wf_index(columns, "1:"), some_places(in), 0));
}

STEP(reads_through_arithmetic) {
    wf_value scaled = wf_mul(wf_cast(wf_neg(in[ARRAY]), WF_F64), wf_float(2));
    only_read(in, out, wf_cast(wf_take(scaled, some_places(in), 0), WF_F32));
}

STEP(swaps_elements) {
    wf_value first = place(in, 1);
    wf_value second = place(in, 2);
    wf_value x = with_element(in[ARRAY], first, element(in[ARRAY], second));
    update(in, out, with_element(x, second, element(in[ARRAY], first)));
}

/* Its derivative needs the element that it read. */
STEP(takes_a_magnitude) {
    wf_value magnitude = wf_abs(element(in[ARRAY], place(in, 1)));
    update(in, out, with_element(in[ARRAY], place(in, 2), magnitude));
}

STEP(reads_old_elements_late) {
    update(in, out, with_element(in[ARRAY], place(in, 1), wf_float(1)));
    out[TOTAL] = wf_sub(out[TOTAL], element(in[ARRAY], place(in, 1)));
}

static void scatter(const wf_value *in, wf_value *out, wf_scatter_mode mode) {
    wf_value places = some_places(in);
    wf_value updates = wf_take(in[ARRAY], wf_add(places, wf_int(1)), 0);
    update(in, out, wf_scatter(in[ARRAY], 1, &places, updates, mode));
}

STEP(scatters_sums) {
    scatter(in, out, WF_SCATTER_ADD);
}

STEP(scatters_over) {
    scatter(in, out, WF_SCATTER_SET);
}

STEP(scatters_products) {
    scatter(in, out, WF_SCATTER_MUL);
}

STEP(scatters_maxima) {
    scatter(in, out, WF_SCATTER_MAX);
}

STEP(selects_an_update) {
    wf_value updated = with_element(in[ARRAY], place(in, 2), element(in[ARRAY], place(in, 1)));
    update(in, out, wf_where(wf_greater(in[TOTAL], wf_int(0)), updated, in[ARRAY]));
}

typedef struct {
    const char *name;
    wf_fn *step;
    bool only_reads;
} step_case;

#define READS(step) {#step, step, true}
#define WRITES(step) {#step, step, false}
static const step_case steps[] = {
    READS(reads_two_slices),     READS(reads_fixed_places),       READS(reads_rows),
    READS(reads_through_layout), READS(reads_through_arithmetic), WRITES(swaps_elements),
    WRITES(takes_a_magnitude),   WRITES(reads_old_elements_late), WRITES(scatters_sums),
    WRITES(scatters_over),       WRITES(scatters_products),       WRITES(scatters_maxima),
    WRITES(selects_an_update),
};

typedef enum { DIRECT, IN_A_BRANCH, IN_A_LOOP, NESTINGS } nesting;
typedef enum { PLAIN, BATCHED, DIFFERENTIATED, TRANSFORMS } transform;

typedef struct {
    step_case step;
    nesting nesting;
    transform transform;
    wf_value fixed; /* the array, if the step only reads it: loops then do not carry it */
} setting;

static void one_step(const wf_value *in, wf_value *out, void *user) {
    const setting *s = user;
    wf_value array = s->step.only_reads ? s->fixed : in[ARRAY];
    wf_value carried = in[ARRAY];
    s->step.step((wf_value[]){array, in[TOTAL], in[COUNTER]}, out, NULL);
    if (s->step.only_reads) out[ARRAY] = carried;
}

static void nested_step(const wf_value *in, wf_value *out, void *user) {
    const setting *s = user;
    wf_value is_odd = wf_equal(wf_fmod(place(in, 1), wf_int(2)), wf_int(1));
    switch (s->nesting) {
    case IN_A_BRANCH: wf_cond(is_odd, one_step, unchanged, user, 3, in, 2, out); break;
    case IN_A_LOOP: wf_fori(wf_int(0), wf_int(2), one_step, user, 2, in, out); break;
    default: one_step(in, out, user);
    }
}

/* The sum at the end reads every element, so that the array's cotangent is not sparse. */
static void run_loop(const wf_value *in, wf_value *out, void *user) {
    setting *s = user;
    s->fixed = in[0];
    wf_value state[] = {s->step.only_reads ? wf_float(0) : in[0], element(in[0], wf_int(0))};
    wf_fori(wf_int(0), wf_int(TRIPS), nested_step, user, 2, state, state);
    out[0] = wf_add(state[TOTAL], wf_sum(wf_abs(state[ARRAY]), WF_ALL));
    out[1] = state[ARRAY];
}

static void transformed(const wf_value *in, wf_value *out, void *user) {
    const setting *s = user;
    switch (s->transform) {
    case BATCHED:
        wf_vmap(run_loop, user, 1, (wf_value[]){wf_reshape(in[0], WF_DIMS(LANES, -1))}, 2, out,
                NULL, NULL);
        break;
    case DIFFERENTIATED: wf_value_and_grad(run_loop, user, 1, in, 2, out, NULL, &out[1]); break;
    default: run_loop(in, out, user);
    }
}

typedef struct {
    setting *setting;
    int64_t elements, bytes;
    arena *memory;
} measurement;

/* Each step inside a loop counts once, whichever branch it is in. */
static void count_bytes_in_loops(void *data) {
    measurement *m = data;
    trace_function function = {transformed, m->setting, 1, 2};
    ir_module *module =
        trace_to_module(m->memory, &function, &(ir_type){WF_F32, 1, &m->elements}, NULL);
    codegen_options options = {0};
    if (!module || target_for_cpu("x86-64", &options.target)) error_raise_last();
    const program *compiled = codegen_compile(m->memory, ir_simplify(module), &options);
    int loop_end = 0;
    EACH (i, compiled->steps) {
        const program_step *step = &compiled->steps.at[i];
        bool is_loop = step->kind == STEP_REPEAT || step->kind == STEP_WHILE;
        if (is_loop && step->end > loop_end) loop_end = step->end;
        if (i < loop_end) m->bytes += step->bytes + step->copied_bytes;
    }
}

static int64_t bytes_in_loops(setting *s, int64_t elements) {
    measurement m = {s, elements, .memory = arena_create()};
    cr_assert_eq(error_try(count_bytes_in_loops, &m), WF_OK, "%s", wf_last_error());
    arena_release(m.memory);
    return m.bytes;
}

static void assert_equal_numbers(setting *s) {
    traced function = {transformed, {{ELEMENTS}}, s, .results = 2};
    instance made[] = {instantiate(&function, NULL, NULL, true),
                       instantiate(&function, "backend=interpreter", NULL, true)};
    for (int i = 0; i < 2; i++)
        cr_assert_eq(wf_jit_call(made[i].jit, made[i].in, made[i].out), WF_OK, "%s",
                     wf_last_error());
    for (int r = 0; r < 2; r++) {
        const float *got = wf_array_data(made[0].out[r]);
        const float *expected = wf_array_data(made[1].out[r]);
        size_t wrong = 0;
        for (size_t i = 0; i < wf_array_bytes(made[0].out[r]) / sizeof(float); i++)
            wrong += !(fabsf(got[i] - expected[i]) <= 1e-6F * fabsf(expected[i]));
        cr_expect_eq(wrong, 0, "%s, nesting %d, transform %d: result %d is wrong", s->step.name,
                     s->nesting, s->transform, r);
    }
    for (int i = 0; i < 2; i++) release_instance(&made[i]);
}

static void check_every_step(transform how) {
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++)
        for (nesting where = DIRECT; where < NESTINGS; where++) {
            setting s = {steps[i], where, how};
            int64_t small = bytes_in_loops(&s, ELEMENTS);
            int64_t large = bytes_in_loops(&s, 10 * ELEMENTS);
            cr_expect_leq(large, small, "%s, nesting %d: %ld bytes a step grew to %ld", s.step.name,
                          where, small, large);
            assert_equal_numbers(&s);
        }
}

Test(touching, a_step_costs_what_it_touches) {
    check_every_step(PLAIN);
}

Test(touching, so_does_a_batch_of_steps) {
    check_every_step(BATCHED);
}

Test(touching, so_does_the_gradient_of_a_step) {
    check_every_step(DIFFERENTIATED);
}
