/* Loops nested to the limit: how often they are traced, and the stack that they need. */
#include "ir/ir.h"
#include "tests/tracer/harness.h"

#include <pthread.h>
#include <string.h>

enum { SMALL_STACK_BYTES = 256 << 10 };

typedef enum { BY_FORI, BY_SCAN, BY_WHILE } loop_kind;

/* Each loop runs once, and adds the next loop's result to its state. The innermost adds x. */
typedef struct {
    loop_kind kind;
    int levels_left;
    bool starts_weak;
    wf_value x;
    int innermost_traces;
    pthread_t thread; /* the one that ran the innermost body */
} nest;

static wf_value nested_sum(nest *loops);

FUNCTION(add_inner) {
    out[0] = wf_add(in[0], nested_sum(user));
}

/* The stacked row has the state's type only once that has settled. */
FUNCTION(add_inner_and_stack) {
    add_inner(in, out, user);
    out[1] = wf_add(in[0], wf_int(0));
}

FUNCTION(add_inner_and_count) {
    add_inner(in, out, user);
    out[1] = wf_add(in[1], wf_int(1));
}

FUNCTION(has_not_run) {
    out[0] = wf_less(in[1], wf_int(1));
}

static wf_value nested_sum(nest *loops) {
    if (!loops->levels_left) {
        loops->innermost_traces++;
        loops->thread = pthread_self();
        return loops->x;
    }
    wf_value state[] = {loops->starts_weak ? wf_float(0) : wf_zeros_like(loops->x), wf_int(0)};
    loops->levels_left--;
    switch (loops->kind) {
    case BY_FORI: wf_fori(wf_int(0), wf_int(1), add_inner, loops, 1, state, state); break;
    case BY_WHILE: wf_while(has_not_run, add_inner_and_count, loops, 2, state, state); break;
    case BY_SCAN:
        wf_scan(add_inner_and_stack, loops, 1, state, 2, state, 1, 1);
        state[0] = wf_add(state[0], wf_squeeze(state[1], 0));
        break;
    }
    loops->levels_left++;
    return state[0];
}

FUNCTION(run_nest) {
    nest *loops = user;
    loops->x = in[0];
    out[0] = nested_sum(loops);
}

FUNCTION(gradient_of_nest) {
    wf_grad(run_nest, user, 1, in, NULL, out);
}

FUNCTION(tangent_of_nest) {
    wf_value result;
    wf_jvp(run_nest, user, 1, in, 1, &result, in, out);
}

FUNCTION(batch_of_nests) {
    wf_value batch = wf_stack(WF_VALUES(in[0], in[0]), 0);
    wf_vmap(run_nest, user, 1, &batch, 1, &batch, NULL, NULL);
    out[0] = wf_sum(batch, 0);
}

FUNCTION(sum_of_own_nests) {
    wf_value own = wf_pvary(in[0], "a");
    run_nest(&own, &own, user);
    out[0] = wf_psum(own, "a");
}

FUNCTION(nests_on_devices) {
    wf_shard_map(sum_of_own_nests, user, 1, in, 1, out, "a=2", NULL, NULL);
}

enum { WEAK_DEPTH = 14 };

static wf_value weak_nest(wf_fn *function, loop_kind kind, const char *x) {
    nest loops = {kind, WEAK_DEPTH, .starts_weak = true};
    wf_value value = array(x);
    function(&value, &value, &loops);
    cr_expect_leq(loops.innermost_traces, 2 * WEAK_DEPTH, "kind %d, %s", kind, x);
    return value;
}

TRACED(nesting, weak_state_does_not_double_the_traces_at_each_level) {
    EXPECT(weak_nest(run_nest, BY_FORI, "f32[] 3"), "f32[] 3");
    EXPECT(weak_nest(run_nest, BY_FORI, "f16[] 3"), "f16[] 3");
    EXPECT(weak_nest(run_nest, BY_WHILE, "f64[] 3"), "f64[] 3");
    EXPECT(weak_nest(run_nest, BY_SCAN, "f64[] 3"), "f64[] 3");
    EXPECT(weak_nest(gradient_of_nest, BY_FORI, "f32[] 3"), "f32[] 1");
    EXPECT(weak_nest(batch_of_nests, BY_SCAN, "f32[] 3"), "f32[] 6");
    EXPECT(weak_nest(nests_on_devices, BY_FORI, "f32[] 3"), "f32[] 6");
}

typedef struct {
    const char *backend;
    wf_fn *function;
    nest loops;
    wf_status status;
    float result, result_from_text;
} deep_run;

static wf_status call_on_three(wf_context *context, wf_jit *jit, float *result, char **source) {
    wf_array *x = wf_array_from_host(context, WF_F32, 0, NULL, &(float){3}), *y = NULL;
    wf_status status = wf_jit_call(jit, &x, &y);
    if (!status) status = wf_array_to_host(y, result, sizeof *result);
    if (!status && source) *source = wf_jit_lower(jit, &x, NULL, 0, "simplified", NULL);
    wf_array_release(x);
    wf_array_release(y);
    wf_jit_release(jit);
    return status;
}

/* Runs the function, and then the text that it lowers to. */
static void *run_deep(void *data) {
    deep_run *run = data;
    wf_context *context =
        wf_context_create((const char *[]){run->backend, "cpu_devices=2", "cache=off", NULL});
    wf_jit *jit = wf_jit_create(context, run->function, 1, 1, &run->loops);
    char *source = NULL;
    run->status = call_on_three(context, jit, &run->result, &source);
    if (source) {
        jit = wf_jit_from_text(context, source, strlen(source), NULL);
        run->status = call_on_three(context, jit, &run->result_from_text, NULL);
    }
    wf_string_release(source);
    wf_context_release(context);
    return NULL;
}

static deep_run on_small_stack(const char *backend, wf_fn *function, loop_kind kind, int depth) {
    deep_run run = {backend, function, {kind, depth}};
    pthread_attr_t attributes;
    pthread_t thread;
    cr_assert(!pthread_attr_init(&attributes));
    cr_assert(!pthread_attr_setstacksize(&attributes, SMALL_STACK_BYTES));
    cr_assert(!pthread_create(&thread, &attributes, run_deep, &run));
    cr_assert(!pthread_join(thread, NULL));
    pthread_attr_destroy(&attributes);
    if (!run.status) cr_expect(pthread_equal(run.loops.thread, thread));
    return run;
}

static void check_deep(const char *backend, wf_fn *function, loop_kind kind, int depth,
                       float expected) {
    deep_run run = on_small_stack(backend, function, kind, depth);
    cr_assert_eq(run.status, WF_OK, "status %d", run.status);
    cr_expect_eq(run.result, expected);
    cr_expect_eq(run.result_from_text, expected);
}

Test(nesting, the_deepest_loops_compile_and_run_on_a_small_stack) {
    check_deep("backend=cpu", run_nest, BY_WHILE, IR_MAX_DEPTH, 3);
    check_deep("backend=cpu", run_nest, BY_FORI, IR_MAX_DEPTH, 3);
}

Test(nesting, the_deepest_loops_are_interpreted_on_a_small_stack) {
    check_deep("backend=interpreter", run_nest, BY_WHILE, IR_MAX_DEPTH, 3);
}

Test(nesting, the_deepest_loops_are_transformed_on_a_small_stack) {
    check_deep("backend=cpu", tangent_of_nest, BY_WHILE, IR_MAX_DEPTH - 1, 3);
    check_deep("backend=cpu", batch_of_nests, BY_WHILE, IR_MAX_DEPTH - 1, 6);
    check_deep("backend=cpu", nests_on_devices, BY_WHILE, IR_MAX_DEPTH - 2, 6);
}

Test(nesting, the_deepest_loops_have_a_gradient_on_a_small_stack) {
    check_deep("backend=cpu", gradient_of_nest, BY_FORI, IR_MAX_DEPTH - 1, 1);
}

Test(nesting, loops_past_the_limit_are_refused_on_a_small_stack) {
    deep_run run = on_small_stack("backend=cpu", run_nest, BY_FORI, IR_MAX_DEPTH + 1);
    cr_expect_eq(run.status, WF_ERROR_LIMIT);
}
