/* A traced function with arguments of given shapes. */
#include "tests/codegen/traced.h"

#include "support/dtype.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static wf_array *patterned(wf_context *context, const wf_dtype *integers, const int64_t *shape,
                           uint64_t seed, bool exact) {
    int rank = 0;
    int64_t count = 1;
    while (rank < MOST_TRACED_RANK && shape[rank]) count *= shape[rank++];
    wf_dtype dtype = integers ? *integers : WF_F32;
    size_t size = (size_t)dtype_size(dtype);
    char *elements = malloc((size_t)count * size);
    cr_assert_not_null(elements);
    for (int64_t i = 0; i < count; i++) {
        seed = seed * 6364136223846793005U + 1442695040888963407U;
        float number = exact ? (float)(seed >> 61) - 3 : (float)(seed >> 40) / 0x1p23F - 1;
        uint64_t bits = dtype == WF_BOOL ? seed >> 60 == 0 : seed >> 32;
        memcpy(elements + (size_t)i * size, integers ? (void *)&bits : &number, size);
    }
    wf_array *array = wf_array_from_host(context, dtype, rank, shape, elements);
    free(elements);
    return array;
}

instance instantiate(const traced *program, const char *setting, const char *another, bool exact) {
    instance made = {.context = wf_context_create(
                         (const char *[]){"backend=cpu", "cache=off", setting, another, NULL})};
    cr_assert_not_null(made.context, "%s", wf_last_error());
    int count = 0;
    for (; count < MOST_TRACED_ARRAYS && program->shapes[count][0]; count++)
        made.in[count] = patterned(made.context, program->integers, program->shapes[count],
                                   (uint64_t)count, exact);
    made.jit = wf_jit_create(made.context, program->function, count,
                             program->results ? program->results : 1, program->user);
    if (program->donated) cr_assert_eq(wf_jit_donate(made.jit, program->donated), WF_OK);
    return made;
}

void release_instance(instance *made) {
    for (int i = 0; i < MOST_TRACED_ARRAYS; i++) {
        wf_array_release(made->in[i]);
        wf_array_release(made->out[i]);
    }
    wf_jit_release(made->jit);
    wf_context_release(made->context);
}

const char *fused_stages(const traced *program) {
    static char stages[1 << 14];
    instance made = instantiate(program, NULL, NULL, true);
    char *dump = wf_jit_lower(made.jit, made.in, NULL, 0, "fused", "x86-64-v4");
    cr_assert_not_null(dump, "%s", wf_last_error());
    snprintf(stages, sizeof stages, "%s", strstr(dump, "arguments:"));
    wf_string_release(dump);
    release_instance(&made);
    return stages;
}

int count_of(const char *string, const char *part) {
    int count = 0;
    for (; (string = strstr(string, part)); string++) count++;
    return count;
}

int count_in_dump(const traced *program, const char *stage, const char *target, const char *part) {
    instance made = instantiate(program, NULL, NULL, true);
    char *dump = wf_jit_lower(made.jit, made.in, NULL, 0, stage, target);
    cr_assert_not_null(dump, "%s", wf_last_error());
    int count = count_of(dump, part);
    wf_string_release(dump);
    release_instance(&made);
    return count;
}

void assert_same_results(const traced *program, const char *setting, const char *other,
                         bool exact) {
    instance made[] = {instantiate(program, setting, NULL, exact),
                       instantiate(program, other, NULL, exact)};
    for (int i = 0; i < 2; i++)
        cr_assert_eq(wf_jit_call(made[i].jit, made[i].in, made[i].out), WF_OK, "%s",
                     wf_last_error());
    for (int i = 0; i < MOST_TRACED_ARRAYS && made[0].out[i]; i++)
        cr_assert_arr_eq(wf_array_data(made[0].out[i]), wf_array_data(made[1].out[i]),
                         wf_array_bytes(made[0].out[i]), "result %d differs between %s and %s", i,
                         setting, other);
    for (int i = 0; i < 2; i++) release_instance(&made[i]);
}

void assert_near_interpreter(const traced *program, const char *target) {
    char setting[40];
    snprintf(setting, sizeof setting, "cpu_target=%s", target);
    instance made[] = {instantiate(program, setting, NULL, false),
                       instantiate(program, "backend=interpreter", NULL, false)};
    for (int i = 0; i < 2; i++)
        cr_assert_eq(wf_jit_call(made[i].jit, made[i].in, made[i].out), WF_OK, "%s",
                     wf_last_error());
    for (int i = 0; i < MOST_TRACED_ARRAYS && made[0].out[i]; i++) {
        const float *got = wf_array_data(made[0].out[i]), *wanted = wf_array_data(made[1].out[i]);
        size_t count = wf_array_bytes(made[0].out[i]) / sizeof *got, at = 0;
        while (at < count && fabsf(got[at] - wanted[at]) <= 2e-5F * (1 + fabsf(wanted[at]))) at++;
        cr_assert_eq(at, count, "result %d has %g at %zu, not %g", i, (double)got[at], at,
                     (double)wanted[at]);
    }
    for (int i = 0; i < 2; i++) release_instance(&made[i]);
}

void trace_einsum(const wf_value *in, wf_value *out, void *user) {
    out[0] = wf_einsum(user, 2, in);
}

void trace_softmax(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_softmax(in[0], WF_AXES(-1));
}

void trace_attention(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value scores = wf_einsum("hqd,hkd->hqk", 2, in);
    out[0] = wf_matmul(wf_softmax(wf_mul(scores, wf_float(0.125)), WF_AXES(-1)), in[2]);
}

/* Its arguments are the field and the counter. */
static void diffuse(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value padded = wf_pad(in[0], WF_AXES(0, 1), 1, 1, wf_float(0));
    wf_value vertical = wf_add(wf_index(padded, "2:, 1:-1"), wf_index(padded, ":-2, 1:-1"));
    out[0] = wf_sub(vertical, wf_add(wf_index(padded, "1:-1, 2:"), wf_index(padded, "1:-1, :-2")));
}

void trace_diffusion(const wf_value *in, wf_value *out, void *user) {
    wf_fori(wf_int(0), wf_int(9), diffuse, user, 1, in, out);
}
