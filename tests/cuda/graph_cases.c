/* The cases, and running one. */
#include "tests/cuda/graph_cases.h"

#include "support/error.h"

#include <string.h>

enum { SIDE = 34 };

/* A transpose is not done in place, so a state that takes its result trades places with it. */
static wf_value stirred(wf_value x) {
    return wf_add(wf_mul(wf_swapaxes(x, 0, 1), wf_int(3)), wf_arange(WF_I32, SIDE));
}

static void stir(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = stirred(in[0]);
}

static void keep(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = in[0];
}

static void stir_often(const wf_value *in, wf_value *out, void *user) {
    wf_fori(wf_int(0), wf_int(9), stir, user, 1, in, out);
}

static void many_launches(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = in[0];
    for (int i = 0; i < 4; i++) out[0] = wf_cumsum(wf_add(stirred(out[0]), in[1]), 1);
}

static void open_loop(const wf_value *in, wf_value *out, void *user) {
    wf_fori(wf_int(0), in[1], stir, user, 1, in, out);
}

static void rotate(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = in[1];
    out[1] = wf_sub(stirred(in[0]), in[1]);
}

static void rotating_loop(const wf_value *in, wf_value *out, void *user) {
    wf_value last[2];
    wf_fori(wf_int(0), in[1], rotate, user, 2, (wf_value[]){in[0], stirred(in[0])}, last);
    out[0] = wf_sub(stirred(last[0]), last[1]);
}

/* The index is out of range at either end for some counts. */
static void branch(const wf_value *in, wf_value *out, void *user) {
    wf_fn *const branches[] = {stir, keep, stir_often};
    wf_switch(wf_sub(in[1], wf_int(1)), 3, branches, user, 1, in, 1, out);
}

static void branch_and_count(const wf_value *in, wf_value *out, void *user) {
    branch(in, out, user);
    out[1] = wf_mod(wf_add(in[1], wf_int(2)), wf_int(5));
}

static void branches_in_a_counted_loop(const wf_value *in, wf_value *out, void *user) {
    wf_value last[2];
    wf_fori(wf_int(0), wf_int(17), branch_and_count, user, 2, in, last);
    out[0] = last[0];
}

static void loop_and_branch(const wf_value *in, wf_value *out, void *user) {
    wf_value middle[2] = {in[0], in[1]};
    open_loop(in, middle, user);
    branch_and_count(middle, out, user);
}

static void nested_loops(const wf_value *in, wf_value *out, void *user) {
    wf_value last[2];
    wf_fori(wf_int(0), in[1], loop_and_branch, user, 2, in, last);
    out[0] = last[0];
}

const graph_case graph_cases[] = {
    {"a call that comes back", many_launches},
    {"a loop of unknown trips", open_loop},
    {"a loop that rotates three arrays", rotating_loop},
    {"a branch", branch},
    {"branches in a counted loop", branches_in_a_counted_loop},
    {"nested loops", nested_loops},
    {0},
};

typedef struct {
    int32_t at[SIDE * SIDE];
} matrix;

static wf_status call(wf_context *context, wf_jit *jit, int32_t count, matrix *result) {
    matrix x;
    for (int i = 0; i < SIDE * SIDE; i++) x.at[i] = i * (count + 1);
    wf_array *in[] = {wf_array_from_host(context, WF_I32, WF_DIMS(SIDE, SIDE), x.at),
                      wf_array_from_host(context, WF_I32, 0, NULL, &count)};
    wf_array *out = NULL;
    wf_status status = wf_jit_call(jit, in, &out);
    if (!status) status = wf_array_to_host(out, result->at, sizeof result->at);
    wf_array_release(out);
    wf_array_release(in[1]);
    wf_array_release(in[0]);
    return status;
}

wf_status graph_case_check(const graph_case *which, wf_context *context) {
    wf_context *oracle = wf_context_create((const char *[]){"backend=interpreter", NULL});
    wf_jit *tested = wf_jit_create(context, which->function, 2, 1, NULL);
    wf_jit *interpreted = wf_jit_create(oracle, which->function, 2, 1, NULL);
    wf_status status = WF_OK;
    for (int count = 0; count < GRAPH_CASE_CALLS && !status; count++) {
        matrix got, wanted;
        if (call(context, tested, count, &got) || call(oracle, interpreted, count, &wanted))
            status = wf_last_status();
        else if (memcmp(&got, &wanted, sizeof got) != 0)
            status = error_set(WF_ERROR_INTERNAL, "its result for a count of %d is wrong", count);
    }
    wf_jit_release(tested);
    wf_jit_release(interpreted);
    wf_context_release(oracle);
    return status;
}
