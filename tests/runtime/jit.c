/* Calls, the memory cache, static arguments, logs and dumps. */
#include "runtime/jit/jit.h"
#include "tests/runtime/helpers.h"

#include <float.h>
#include <stdio.h>
#include <unistd.h>
#include <xmmintrin.h>

static const char negation[] = "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {\n"
                               "  %0 = stablehlo.negate %x : tensor<4xf32>\n"
                               "  return %0 : tensor<4xf32>\n"
                               "}\n";

static void double_a_ramp(wf_context *context, wf_jit *jit, int64_t count) {
    wf_array *x = ramp(context, count, 1), *result = call_one(jit, x, NULL);
    cr_assert_eq(wf_array_dims(result)[0], count);
    assert_ramp(result, 2, 2);
    wf_array_release(result);
    wf_array_release(x);
}

Test(jit, traces_once_for_each_signature) {
    static const char *const backends[] = {"backend=cpu", "backend=interpreter"};
    for (int i = 0; i < 2; i++) {
        wf_context *context = CONTEXT(backends[i]);
        int traces = 0;
        wf_jit *jit = wf_jit_create(context, double_one, 1, 1, &traces);
        for (int call = 0; call < 9; call++) double_a_ramp(context, jit, 7 + 100000 * (call % 3));
        cr_assert(traces == 3 && wf_jit_compile_count(jit) == 3);
        wf_jit_release(jit);
        wf_context_release(context);
    }
}

Test(jit, a_full_cache_drops_what_was_used_longest_ago) {
    wf_context *context = CONTEXT("backend=interpreter");
    wf_jit *jit = wf_jit_create(context, double_one, 1, 1, NULL);
    for (int count = 1; count <= CACHE_CAPACITY + 1; count++) {
        double_a_ramp(context, jit, count);
        double_a_ramp(context, jit, 1);
    }
    double_a_ramp(context, jit, 3);
    cr_assert_eq(wf_jit_compile_count(jit), CACHE_CAPACITY + 1);
    double_a_ramp(context, jit, 2);
    cr_assert_eq(wf_jit_compile_count(jit), CACHE_CAPACITY + 2);
    wf_jit_release(jit);
    wf_context_release(context);
}

Test(jit, equal_hashes_do_not_make_signatures_equal) {
    wf_context *context = CONTEXT("backend=interpreter");
    wf_jit *jit = wf_jit_create(context, double_one, 1, 1, NULL);
    wf_array *x = ramp(context, 3, 0), *y = ramp(context, 4, 0);
    y->hash = x->hash;
    wf_array *results[] = {call_one(jit, x, NULL), call_one(jit, y, NULL), x, y};
    cr_assert_eq(wf_array_dims(results[1])[0], 4);
    arrays_release(results, 4);
    wf_jit_release(jit);
    wf_context_release(context);
}

static void scale_by_static(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_mul(in[0], wf_float(*(const float *)wf_static_argument(sizeof(float))));
}

Test(jit, a_static_argument_is_part_of_the_signature) {
    wf_context *context = CONTEXT("threads=1");
    wf_jit *jit = wf_jit_create(context, scale_by_static, 1, 1, NULL);
    wf_array *x = ramp(context, 5, 1), *result;
    for (int call = 0; call < 4; call++) {
        float factor = (float)(3 + call % 2);
        ASSERT_OK(wf_jit_call_static(jit, &x, &result, &factor, sizeof factor));
        assert_ramp(result, factor, factor);
        wf_array_release(result);
    }
    cr_assert_eq(wf_jit_compile_count(jit), 2);
    wf_array_release(x);
    wf_jit_release(jit);
    wf_context_release(context);
}

Test(jit, the_log_says_what_changed) {
    wf_context *context = CONTEXT("log=compile", "cpu_devices=2");
    wf_jit *jit = wf_jit_create(context, add_two, 2, 1, NULL);
    ASSERT_OK(wf_jit_set_name(jit, "step"));
    wf_array *one = ramp(context, 1, 0), *x = ramp(context, 8, 0), *y = ramp(context, 9, 0);
    capture_start(STDERR_FILENO);
    wf_array_release(call_one(jit, one, x));
    wf_array_release(call_one(jit, one, y));
    ASSERT_OK(wf_jit_set_device(jit, wf_device_at(context, 1)));
    wf_array_release(call_one(jit, one, y));
    const char *log = capture_end();
    ASSERT_CONTAINS(log, "weft compile: step: argument 1 was f32[8], is f32[9]\n");
    ASSERT_CONTAINS(log, "weft compile: step: the device was cpu:0, is cpu:1\n");
    arrays_release((wf_array *[]){one, x, y}, 3);
    wf_jit_release(jit);
    wf_context_release(context);
}

Test(jit, a_failed_trace_gives_no_results_and_leaves_the_jit_usable) {
    wf_context *context = CONTEXT("threads=1"), *other = CONTEXT("threads=1");
    wf_jit *jit = wf_jit_create(context, add_two, 2, 1, NULL);
    wf_array *x = ramp(context, 3, 0), *y = ramp(context, 4, 0), *foreign = ramp(other, 3, 0);
    for (int attempt = 0; attempt < 2; attempt++) {
        wf_array *result = x;
        ASSERT_REFUSED(wf_jit_call(jit, (wf_array *[]){x, y}, &result), WF_ERROR_TYPE,
                       "helpers.c:");
        cr_assert_null(result);
    }
    wf_array *sum;
    ASSERT_REFUSED(wf_jit_call(jit, (wf_array *[]){x, foreign}, &sum), WF_ERROR_ARGUMENT,
                   "argument 1 belongs to another context");
    ASSERT_REFUSED(wf_jit_call(jit, NULL, &sum), WF_ERROR_ARGUMENT, "arguments are NULL");
    ASSERT_REFUSED(wf_jit_donate(jit, "0"), WF_ERROR_ARGUMENT, "before the first use");
    assert_ramp(sum = call_one(jit, x, x), 0, 2);
    arrays_release((wf_array *[]){x, y, foreign, sum}, 4);
    wf_jit_release(jit);
    wf_context_release(context);
    wf_context_release(other);
}

typedef struct {
    wf_jit *jit;
    wf_array *x;
} recursion;

static void call_itself(const wf_value *in, wf_value *out, void *user) {
    recursion *self = user;
    wf_array *result;
    if (wf_jit_call(self->jit, &self->x, &result)) wf_fail("%s", wf_last_error());
    out[0] = in[0];
}

Test(jit, calling_itself_while_traced_is_an_error_and_not_a_hang) {
    wf_context *context = CONTEXT("threads=1");
    recursion self = {wf_jit_create(context, call_itself, 1, 1, &self), ramp(context, 1, 0)};
    wf_array *result;
    ASSERT_REFUSED(wf_jit_call(self.jit, &self.x, &result), WF_ERROR_USER, "calls itself");
    wf_array_release(self.x);
    wf_jit_release(self.jit);
    wf_context_release(context);
}

Test(jit, text_declares_its_arguments_and_refuses_others) {
    wf_context *context = CONTEXT("threads=1");
    ASSERT_REFUSED(!wf_jit_from_text(context, negation, 59, "cut.mlir"), WF_ERROR_PARSE,
                   "cut.mlir:2:");
    wf_jit *jit = must_exist(wf_jit_from_text(context, negation, strlen(negation), NULL));
    cr_assert(wf_jit_argument_count(jit) == 1 && wf_jit_result_count(jit) == 1);
    cr_assert_eq(wf_array_dims(wf_jit_argument(jit, 0))[0], 4);
    ASSERT_REFUSED(!wf_jit_argument(jit, 1), WF_ERROR_ARGUMENT, "no argument 1");
    wf_array *x = ramp(context, 4, 1), *y = ramp(context, 5, 1), *result;
    ASSERT_REFUSED(wf_jit_call(jit, &y, &result), WF_ERROR_TYPE,
                   "argument 0 is f32[5], but the program expects f32[4]");
    assert_ramp(result = call_one(jit, x, NULL), -1, -1);
    arrays_release((wf_array *[]){x, y, result}, 3);
    wf_jit_release(jit);
    wf_context_release(context);
}

typedef struct {
    wf_jit *traced, *read;
    wf_array *constant;
} parts;

static void use_parts(const wf_value *in, wf_value *out, void *user) {
    const parts *given = user;
    wf_value doubled, negated;
    wf_jit_inline(in, &doubled, given->traced);
    wf_jit_inline(&doubled, &negated, given->read);
    out[0] = wf_add(negated, wf_from_array(given->constant));
}

Test(jit, jits_and_arrays_can_be_used_inside_a_trace) {
    wf_context *context = CONTEXT("threads=1");
    parts given = {wf_jit_create(context, double_one, 1, 1, NULL),
                   wf_jit_from_text(context, negation, strlen(negation), NULL),
                   ramp(context, 4, 10)};
    wf_jit *jit = wf_jit_create(context, use_parts, 1, 1, &given);
    wf_array *x = ramp(context, 4, 1), *result = call_one(jit, x, NULL);
    assert_ramp(result, 8, -1);
    cr_assert_eq(wf_jit_compile_count(given.traced) + wf_jit_compile_count(given.read), 0);
    arrays_release((wf_array *[]){x, result, given.constant}, 3);
    wf_jit_release(given.traced);
    wf_jit_release(given.read);
    wf_jit_release(jit);
    wf_context_release(context);
}

enum { MANY = 300 };

static void reverse_and_double(const wf_value *in, wf_value *out, void *user) {
    for (int i = 0; i < MANY; i++) double_one(&in[MANY - 1 - i], &out[i], user);
}

Test(jit, takes_and_gives_hundreds_of_arrays) {
    wf_context *context = CONTEXT("backend=interpreter");
    wf_jit *jit = wf_jit_create(context, reverse_and_double, MANY, MANY, NULL);
    wf_array *in[MANY], *out[MANY];
    for (int i = 0; i < MANY; i++) in[i] = ramp(context, 2, (float)i);
    ASSERT_OK(wf_jit_call(jit, in, out));
    for (int i = 0; i < MANY; i++) assert_ramp(out[i], (float)(2 * (MANY - 1 - i)), 2);
    arrays_release(in, MANY);
    arrays_release(out, MANY);
    cr_assert_eq(wf_device_memory(wf_device_default(context), WF_MEMORY_IN_USE), 0);
    wf_jit_release(jit);
    wf_context_release(context);
}

Test(jit, a_call_keeps_subnormals_and_then_restores_the_callers_mode) {
    wf_context *context = CONTEXT("threads=2");
    enum { COUNT = 1 << 20, FLUSH_TO_ZERO = 0x8040 };
    static float tiny[COUNT];
    for (int i = 0; i < COUNT; i++) tiny[i] = FLT_TRUE_MIN;
    wf_array *x = wf_array_from_host(context, WF_F32, WF_DIMS(COUNT), tiny);
    unsigned before = _mm_getcsr();
    _mm_setcsr(before | FLUSH_TO_ZERO);
    wf_array *sum = must_exist(wf_array_binary(wf_add, x, x));
    cr_assert_eq(_mm_getcsr() & FLUSH_TO_ZERO, FLUSH_TO_ZERO);
    _mm_setcsr(before);
    assert_ramp(sum, 2 * FLT_TRUE_MIN, 0);
    arrays_release((wf_array *[]){x, sum}, 2);
    wf_context_release(context);
}

static void print_argument(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_print("x is {}", 1, in);
    out[0] = in[0];
}

Test(jit, a_print_goes_to_standard_output_at_each_call) {
    wf_context *context = CONTEXT("threads=1");
    wf_jit *jit = wf_jit_create(context, print_argument, 1, 1, NULL);
    wf_array *x = wf_array_from_host(context, WF_I32, 0, NULL, &(int32_t){42});
    capture_start(STDOUT_FILENO);
    for (int call = 0; call < 2; call++) wf_array_release(call_one(jit, x, NULL));
    const char *printed = capture_end();
    cr_assert_str_eq(printed, "x is 42\nx is 42\n");
    wf_array_release(x);
    wf_jit_release(jit);
    wf_context_release(context);
}

Test(lower, gives_each_stage_for_any_cpu) {
    wf_context *context = CONTEXT("threads=1");
    wf_jit *jit = wf_jit_from_text(context, negation, strlen(negation), NULL);
    static const char *const cases[][3] = {{"simplified", NULL, "stablehlo.negate"},
                                           {"spmd", NULL, "// nothing was sharded: "},
                                           {"llvm", NULL, "define "},
                                           {"asm", "x86-64-v4", "ret"}};
    for (int i = 0; i < 4; i++) {
        char *lowered = must_exist(wf_jit_lower(jit, NULL, NULL, 0, cases[i][0], cases[i][1]));
        ASSERT_CONTAINS(lowered, cases[i][2]);
        wf_string_release(lowered);
    }
    ASSERT_REFUSED(!wf_jit_lower(jit, NULL, NULL, 0, "hlo", NULL), WF_ERROR_ARGUMENT, "simplified");
    ASSERT_REFUSED(!wf_jit_lower(jit, NULL, NULL, 0, "asm", "z80"), WF_ERROR_ARGUMENT, "x86-64-v3");
    cr_assert_eq(wf_jit_compile_count(jit), 0);
    wf_jit_release(jit);
    wf_context_release(context);
}

Test(dump, each_compile_gets_a_folder_with_every_stage) {
    char setting[1024];
    snprintf(setting, sizeof setting, "dump=%s", scratch_path("new/dumps"));
    for (int run = 0; run < 2; run++) {
        wf_context *context = CONTEXT(setting);
        wf_jit *jit = wf_jit_create(context, double_one, 1, 1, NULL);
        ASSERT_OK(wf_jit_set_name(jit, "../a b"));
        double_a_ramp(context, jit, 4);
        wf_jit_release(jit);
        wf_context_release(context);
    }
    cr_assert_eq(count_files(scratch_path("new/dumps")), 2);
    cr_assert_eq(count_files(scratch_path("new/dumps/001-___a_b")), 8);
}

Test(dump, a_sharded_compile_logs_and_dumps_the_partitioners_report) {
    char setting[1024];
    snprintf(setting, sizeof setting, "dump=%s", scratch_path("dumps"));
    wf_context *context = CONTEXT(setting, "log=shard", "cpu_devices=2");
    wf_jit *jit = wf_jit_create(context, double_one, 1, 1, NULL);
    wf_array *whole = ramp(context, 4, 1);
    wf_array *x =
        must_exist(wf_array_shard(whole, wf_mesh_get(context, "rows=2", 0, NULL), "rows"));
    capture_start(STDERR_FILENO);
    wf_array *result = call_one(jit, x, NULL);
    const char *log = capture_end();
    ASSERT_CONTAINS(log, "weft shard: jit:");
    ASSERT_CONTAINS(log, "rows");
    cr_assert(!access(scratch_path("dumps/000-jit/3-report.txt"), R_OK));
    arrays_release((wf_array *[]){whole, x, result}, 3);
    wf_jit_release(jit);
    wf_context_release(context);
}
