/* Compares a subject's results with the interpreter's on the program as it was generated. */
#include "ir/interpreter/interpreter.h"
#include "ir/passes.h"
#include "ir/scalar.h"
#include "tests/random/program.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static void **new_results(const ir_module *module) {
    ir_values results = module->main->results;
    void **buffers = NEW_ARRAY(module->memory, void *, results.count);
    EACH (i, results)
        buffers[i] = arena_allocate(module->memory, (size_t)ir_bytes(results.at[i]->type), 1);
    return buffers;
}

void **interpret_program(const ir_module *module, const void *const *arguments) {
    void **results = new_results(module);
    if (ir_interpret(module, arguments, results, (ir_print_sink){0})) error_raise_last();
    return results;
}

/* Any NaN equals any other, as their bits are not specified. */
static bool agree(wf_dtype dtype, const void *got, const void *expected, error_bound tolerance) {
    if (!memcmp(got, expected, (size_t)dtype_size(dtype)) || isinf(tolerance.absolute)) return true;
    double x = scalar_to_double(dtype, got), y = scalar_to_double(dtype, expected);
    if (isnan(x) && isnan(y)) return true;
    if (dtype_is_narrow(dtype)) return scalar_to_int(dtype, got) == scalar_to_int(dtype, expected);
    return tolerance.absolute > 0 &&
           fabs(x - y) <= tolerance.absolute + tolerance.relative * fabs(y);
}

static void compare_result(int index, ir_type type, const char *got, const char *expected,
                           error_bound tolerance) {
    wf_dtype part = dtype_part(type.dtype);
    int64_t wrong = 0, first = 0;
    for (int64_t at = 0, end = ir_bytes(type); at < end; at += dtype_size(part))
        if (!agree(part, got + at, expected + at, tolerance) && !wrong++) first = at;
    if (!wrong) return;
    error_raise(WF_ERROR_INTERNAL,
                "result %d, %s, has %" PRId64 " wrong numbers; element %" PRId64
                " is %.17g, not %.17g within %g plus %g of it",
                index, ir_type_name(type).text, wrong, first / dtype_size(type.dtype),
                scalar_to_double(part, got + first), scalar_to_double(part, expected + first),
                tolerance.absolute, tolerance.relative);
}

void check_program(const subject *tested, const random_program *program) {
    const ir_module *module = program->module;
    ir_verify(module);
    void **expected = interpret_program(module, program->arguments), **got = new_results(module);
    tested->run(tested->prepare ? tested->prepare(module, program->seed) : module,
                program->arguments, got);
    EACH (i, module->main->results) {
        const ir_value *result = module->main->results.at[i];
        compare_result(i, result->type, got[i], expected[i], program->tolerances[result->id]);
    }
}
