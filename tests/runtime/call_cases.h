/* Calls out of a program, which every back end must make alike. */
#ifndef WEFT_TESTS_RUNTIME_CALL_CASES_H
#define WEFT_TESTS_RUNTIME_CALL_CASES_H

#include "tests/runtime/helpers.h"

#include <stdatomic.h>

/* Registers three functions on f32 arrays.
 *     cube   gives each element's cube, and fails for a negative one
 *     count  notes its operand's first element, and gives the operand plus how often it ran before
 *     turn   multiplies a complex matrix by i, and gives its number of rows too */
void register_test_calls(void);

extern atomic_int cube_runs, count_runs;
extern float counted[64];

/* The last result of the function, on 1, 2, ... `count`, as floats in `result`. */
wf_status run_on_ramp(wf_context *context, wf_fn *function, int64_t count, float *result);

/* Each of these releases nothing. */
void assert_calls_are_made(wf_context *context);
void assert_sharded_calls_are_made(wf_context *context); /* it needs four devices */

#endif
