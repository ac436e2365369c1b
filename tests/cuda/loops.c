/* How few launches loops take, and programs of more arrays than a kernel has parameters. */
#include "tests/cuda/cases.h"
#include "tests/cuda/fixture.h"

static const gpu_case *case_named(const char *name) {
    const gpu_case *which = checked_cases;
    while (strcmp(which->name, name) != 0) which++;
    return which;
}

static long commands(void) {
    return standin_calls("kernel") + standin_calls("cuMemcpyDtoDAsync_v2");
}

Test(loops, take_few_launches_and_no_waits) {
    static const struct {
        const char *name;
        long most_commands;
    } wanted[] = {{"recurrent rows", 1},         {"while in one block", 1}, {"nested control", 1},
                  {"counter that rides", 9 + 4}, {"solves in a loop", 1},   {"batch of solves", 4}};
    setenv("STANDIN_DRIVER", "12000", 1); /* whose graphs cannot decide conditions */
    wf_context *context = GPUS(NULL);
    wf_device *device = wf_device_find(context, "cuda:0");
    for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++) {
        wf_array *in[MOST_CASE_ARGUMENTS], *out;
        wf_jit *jit = must_exist(case_open(case_named(wanted[i].name), context, device, in));
        long before = commands(), reads_before = standin_calls("cuMemcpyDtoHAsync_v2");
        ASSERT_OK(wf_jit_call(jit, in, &out));
        ASSERT_OK(wf_array_wait(out));
        cr_expect_gt(commands(), before, "%s", wanted[i].name);
        cr_expect_leq(commands() - before, wanted[i].most_commands, "%s: %ld", wanted[i].name,
                      commands() - before);
        cr_expect_eq(standin_calls("cuMemcpyDtoHAsync_v2"), reads_before, "%s", wanted[i].name);
        wf_array_release(out);
        case_close(jit, in);
    }
    wf_context_release(context);
}

enum { MANY = 600, LENGTH = 40 };

static void sum_all(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = in[0];
    for (int i = 1; i < MANY; i++) out[0] = wf_add(out[0], in[i]);
    out[0] = wf_sub(out[0], wf_mul(in[0], wf_int(MANY - 1)));
}

static void pass_along(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    for (int i = 0; i < MANY; i++) out[i] = wf_add(in[i], in[(i + 1) % MANY]);
}

static void carry_all(const wf_value *in, wf_value *out, void *user) {
    wf_value first[MANY], last[MANY];
    for (int i = 0; i < MANY; i++) first[i] = wf_index(in[i], "1");
    wf_fori(wf_int(0), wf_int(9), pass_along, user, MANY, first, last);
    out[0] = wf_add(in[0], wf_sub(last[MANY - 20], last[5]));
}

Test(loops, and_sums_may_use_any_number_of_arrays) {
    wf_context *context = GPUS(NULL);
    wf_array *in[MANY], *out;
    for (int i = 0; i < MANY; i++) in[i] = ramp(context, LENGTH, (float)i);
    wf_fn *const functions[] = {sum_all, carry_all};
    const int firsts[] = {MANY * (MANY - 1) / 2, (MANY - 25) << 9};
    for (int i = 0; i < 2; i++) {
        wf_jit *jit = wf_jit_create(context, functions[i], MANY, 1, NULL);
        ASSERT_OK(wf_jit_call(jit, in, &out));
        finish_ramp(context, out, (float)firsts[i], 1);
        wf_jit_release(jit);
    }
    for (int i = 0; i < MANY; i++) wf_array_release(in[i]);
    wf_context_release(context);
}
