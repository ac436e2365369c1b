/* A program built as IR, run beside the interpreter. */
#include "tests/codegen/built.h"

#include "ir/scalar.h"
#include "ir/text/text.h"
#include "runtime/objects/context.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MOST_ARGUMENTS = 4 };

static void *patterned(arena *memory, ir_type type, uint64_t seed) {
    int size = dtype_size(type.dtype);
    char *elements = NEW_ARRAY(memory, char, ir_bytes(type));
    for (int64_t i = 0; i < ir_elements(type); i++) {
        seed = seed * 6364136223846793005U + 1442695040888963407U;
        if (dtype_is(type.dtype, KIND_FLOAT))
            scalar_from_double(type.dtype, elements + i * size, (double)(seed >> 61) - 3);
        else
            scalar_from_unsigned(type.dtype, elements + i * size, seed >> 32);
    }
    return elements;
}

static wf_array *result_on(wf_context *context, const built *test, const ir_module *module,
                           bool checks_dump) {
    const char *source = ir_print(module);
    wf_jit *jit = wf_jit_from_text(context, source, strlen(source), "built.mlir");
    cr_assert_not_null(jit, "%s", wf_last_error());
    if (checks_dump) {
        char *dump = wf_jit_lower(jit, NULL, NULL, 0, test->stage, NULL);
        cr_assert_not_null(dump, "%s", wf_last_error());
        cr_assert_not_null(strstr(dump, test->sign), "no '%s' on %s for\n%s", test->sign,
                           test->target, source);
        cr_assert(!test->absent || !strstr(dump, test->absent), "%s", dump);
        wf_string_release(dump);
    }
    wf_array *in[MOST_ARGUMENTS] = {0}, *out = NULL;
    EACH (i, module->main->parameters) {
        ir_type type = module->main->parameters.at[i]->type;
        void *elements = patterned(module->memory, type, (uint64_t)i);
        if (test->spoil) test->spoil(i, elements);
        in[i] = wf_array_from_host(context, type.dtype, type.rank, type.dims, elements);
    }
    cr_assert_eq(wf_jit_call(jit, in, &out), WF_OK, "%s", wf_last_error());
    for (int i = 0; i < MOST_ARGUMENTS; i++) wf_array_release(in[i]);
    wf_jit_release(jit);
    return out;
}

void assert_built_right(built test) {
    arena *memory = arena_create();
    ir_builder b = ir_begin_module(memory);
    ir_value *result = test.build(&b, test.user);
    const ir_module *module = ir_end_module(&b, IR_VALUES(result));
    char setting[32];
    snprintf(setting, sizeof setting, "cpu_target=%s", test.target);
    wf_context *cpu =
        wf_context_create((const char *[]){"backend=cpu", "cache=off", setting, NULL});
    wf_context *oracle = wf_context_create((const char *[]){"backend=interpreter", NULL});
    if (test.change) test.change(&wf_device_at(cpu, 0)->target);
    /* The way that this machine takes depends on its caches. */
    bool checks_dump = test.sign && strcmp(test.target, "native") != 0;
    wf_array *got = result_on(cpu, &test, module, checks_dump);
    wf_array *wanted = result_on(oracle, &test, module, false);

    wf_dtype dtype = result->type.dtype;
    const char *xs = wf_array_data(got), *ys = wf_array_data(wanted);
    int64_t wrong = 0;
    for (int64_t at = 0; at < ir_bytes(result->type); at += dtype_size(dtype)) {
        double x = scalar_to_double(dtype, xs + at), y = scalar_to_double(dtype, ys + at);
        wrong += x != y && !(isnan(x) && isnan(y));
    }
    cr_assert_eq(wrong, 0, "%ld wrong on %s for\n%s", (long)wrong, test.target, ir_print(module));
    wf_array_release(got);
    wf_array_release(wanted);
    wf_context_release(cpu);
    wf_context_release(oracle);
    arena_release(memory);
}
