/* Tests whose body is a traced function. The body states expectations, which are checked twice:
 * on the interpreter's results, and on those of code compiled for the CPU. */
#ifndef WEFT_TESTS_TRACER_HARNESS_H
#define WEFT_TESTS_TRACER_HARNESS_H

#include "weft/weft.h"

#include <criterion/criterion.h>

/* From text: "f32[2,2] 1 2 3 4". A complex element is two numbers. */
wf_value array(const char *source);

/* Fixed numbers between 0.1 and 0.9, all distinct, for a type such as "f64[2,3]". */
wf_value sample(const char *type, int seed);

/* The types must be equal, and each element within `tolerance` times 1 + |expected|. */
void expect_values(wf_value actual, wf_value expected, double tolerance, const char *what,
                   int line);

#define EXPECT(actual, text) expect_values(actual, array(text), 0, #actual, __LINE__)
#define EXPECT_NEAR(actual, text, tolerance) \
    expect_values(actual, array(text), tolerance, #actual, __LINE__)
#define EXPECT_SAME(actual, expected, tolerance) \
    expect_values(actual, expected, tolerance, #actual, __LINE__)

void run_traced(void (*body)(void));
void run_failing(void (*body)(void), wf_status status, const char *message);

/* What the last run printed. */
const char *printed_text(void);

#define TRACED(suite, name) \
    static void name(void); \
    Test(suite, name) {     \
        run_traced(name);   \
    }                       \
    static void name(void)

/* Tracing the body must fail with that status, and a message that holds those words. */
#define FAILING(suite, name, status, message) \
    static void name(void);                   \
    Test(suite, name) {                       \
        run_failing(name, status, message);   \
    }                                         \
    static void name(void)

/* The head of a wf_fn, which need not use all its parameters. */
#define FUNCTION(name)                                           \
    static void name(const wf_value *in __attribute__((unused)), \
                     wf_value *out __attribute__((unused)), void *user __attribute__((unused)))

#endif
