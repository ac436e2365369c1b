/* Collects a traced test's expectations as the results of one program. */
#include "tests/tracer/harness.h"

#include "ir/interpreter/interpreter.h"
#include "ir/passes.h"
#include "ir/scalar.h"
#include "tracer/arrays.h"
#include "tracer/trace.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_CHECKS = 64, MOST_ELEMENTS = 4096 };

static struct {
    wf_value values[2];
    double tolerance;
    const char *what;
    int line;
} checks[MOST_CHECKS];
static int check_count;
static char printed[1024];

static ir_type parse_type(const char **source, int64_t *dims) {
    ir_type type = {WF_BOOL, 0, dims};
    size_t length = strcspn(*source, "[");
    while (strlen(dtypes[type.dtype].name) != length ||
           strncmp(dtypes[type.dtype].name, *source, length) != 0)
        cr_assert_lt(++type.dtype, DTYPE_COUNT, "no type in %s", *source);
    char *at = (char *)*source + length;
    while (*at != ']' && *++at != ']') dims[type.rank++] = strtol(at, &at, 10);
    cr_assert_leq(ir_elements(type), MOST_ELEMENTS);
    *source = at + 1;
    return type;
}

static int64_t number_count(ir_type type) {
    return ir_bytes(type) / dtype_size(dtype_part(type.dtype));
}

/* Or else the simplifier would work out every result, and leave no code to be compiled. */
static wf_value hidden_from_folding(wf_value x) {
    BEGIN_OP(NO_VALUE);
    return wrap(build_value(IR_BARRIER, IR_VALUES(unwrap(x)), NULL));
}

static wf_value constant_of(ir_type type, const double *numbers) {
    static char data[MOST_ELEMENTS * 16];
    wf_dtype part = dtype_part(type.dtype);
    for (int64_t i = 0; i < number_count(type); i++)
        scalar_from_double(part, data + i * dtype_size(part), numbers[i]);
    return WF_LOCATED(hidden_from_folding(wf_constant(type.dtype, type.rank, type.dims, data)));
}

wf_value array(const char *source) {
    int64_t dims[WF_MAX_RANK];
    ir_type type = parse_type(&source, dims);
    static double numbers[2 * MOST_ELEMENTS];
    for (int64_t i = 0; i < number_count(type); i++) {
        char *end;
        numbers[i] = strtod(source, &end);
        cr_assert_neq(end, source, "too few numbers for %s", ir_type_name(type).text);
        source = end;
    }
    cr_assert_str_empty(source);
    return constant_of(type, numbers);
}

wf_value sample(const char *type_text, int seed) {
    int64_t dims[WF_MAX_RANK];
    ir_type type = parse_type(&type_text, dims);
    static double numbers[2 * MOST_ELEMENTS];
    for (int64_t i = 0; i < number_count(type); i++)
        numbers[i] = 0.1 + 0.8 * fmod(M_SQRT2 * (double)((i + 1) * (i + 2)) + M_PI * seed, 1);
    return constant_of(type, numbers);
}

void expect_values(wf_value actual, wf_value expected, double tolerance, const char *what,
                   int line) {
    cr_assert_lt(check_count, MOST_CHECKS);
    checks[check_count].values[0] = actual;
    checks[check_count].values[1] = expected;
    checks[check_count].tolerance = tolerance;
    checks[check_count].what = what;
    checks[check_count++].line = line;
}

static void trace_body(const wf_value *in, wf_value *out, void *body) {
    (void)in;
    check_count = 0;
    (*(void (**)(void))body)();
    for (int i = 0; i < 2 * MOST_CHECKS; i++)
        out[i] = i / 2 < check_count ? checks[i / 2].values[i % 2] : wf_int(0);
}

static ir_module *trace_test(arena *memory, void (*body)(void)) {
    trace_function function = {trace_body, (void *)&body, .output_count = 2 * MOST_CHECKS};
    return trace_to_module(memory, &function, NULL, NULL);
}

static void verify(void *module) {
    ir_verify(module);
}

static void record_print(void *user, const char *line, size_t size) {
    (void)user;
    cr_assert_lt(strlen(printed) + size, sizeof printed);
    strncat(printed, line, size);
}

const char *printed_text(void) {
    return printed;
}

static void run_compiled(void (*body)(void), ir_values results, void **data) {
    wf_context *context =
        wf_context_create((const char *[]){"backend=cpu", "cpu_devices=8", "cache=off", NULL});
    wf_jit *jit = wf_jit_create(context, trace_body, 0, results.count, (void *)&body);
    wf_array *out[2 * MOST_CHECKS];
    cr_assert_eq(wf_jit_call(jit, NULL, out), WF_OK, "%s", wf_last_error());
    EACH (i, results) {
        cr_assert_eq(wf_array_to_host(out[i], data[i], (size_t)ir_bytes(results.at[i]->type)),
                     WF_OK);
        wf_array_release(out[i]);
    }
    wf_jit_release(jit);
    wf_context_release(context);
}

static void compare(const char *how, int index, ir_type type, const char *actual,
                    const char *expected) {
    wf_dtype part = dtype_part(type.dtype);
    for (int64_t i = 0; i < number_count(type); i++) {
        double got = scalar_to_double(part, actual + i * dtype_size(part));
        double wanted = scalar_to_double(part, expected + i * dtype_size(part));
        if (got == wanted || (isnan(got) && isnan(wanted) && checks[index].tolerance == 0) ||
            fabs(got - wanted) <= checks[index].tolerance * (1 + fabs(wanted)))
            continue;
        cr_expect_fail("%s, line %d: %s: number %lld is %.12g, not %.12g", how, checks[index].line,
                       checks[index].what, (long long)i, got, wanted);
        return;
    }
}

static void compare_all(const char *how, ir_values results, void *const *data) {
    for (int i = 0; i < 2 * check_count; i += 2) {
        ir_type actual = results.at[i]->type, expected = results.at[i + 1]->type;
        cr_expect(ir_type_equal(actual, expected), "line %d: %s is %s, not %s", checks[i / 2].line,
                  checks[i / 2].what, ir_type_name(actual).text, ir_type_name(expected).text);
        if (ir_type_equal(actual, expected)) compare(how, i / 2, actual, data[i], data[i + 1]);
    }
}

void run_traced(void (*body)(void)) {
    arena *memory = arena_create();
    ir_module *module = trace_test(memory, body);
    cr_assert(module && error_try(verify, module) == WF_OK, "%s", wf_last_error());
    cr_assert_gt(check_count, 0);
    ir_values results = module->main->results;
    void *data[2 * MOST_CHECKS];
    EACH (i, results) data[i] = arena_allocate(memory, (size_t)ir_bytes(results.at[i]->type), 1);
    cr_assert_eq(ir_interpret(module, NULL, data, (ir_print_sink){record_print, NULL}), WF_OK, "%s",
                 wf_last_error());
    compare_all("interpreted", results, data);
    run_compiled(body, results, data);
    compare_all("compiled", results, data);
    arena_release(memory);
}

void run_failing(void (*body)(void), wf_status status, const char *message) {
    arena *memory = arena_create();
    cr_assert_null(trace_test(memory, body), "tracing succeeded");
    cr_expect_eq(wf_last_status(), status, "status %d: %s", wf_last_status(), wf_last_error());
    cr_expect_not_null(strstr(wf_last_error(), message), "%s", wf_last_error());
    arena_release(memory);
}
