/* Programs that reach each kind of CUDA graph. They need no test framework, so that gpu_check runs
 * them too. */
#ifndef WEFT_TESTS_CUDA_GRAPH_CASES_H
#define WEFT_TESTS_CUDA_GRAPH_CASES_H

#include "weft/weft.h"

/* Of a square i32 matrix and an i32 count, which decides trips and branches. One result. */
typedef struct {
    const char *name;
    wf_fn *function;
} graph_case;

extern const graph_case graph_cases[]; /* ends with a NULL name */

enum { GRAPH_CASE_CALLS = 5 };

/* Calls it on the default device, with other values each time, and compares with the interpreter.
 * It waits three times a call: to send each argument, and to fetch the result. */
wf_status graph_case_check(const graph_case *which, wf_context *context);

#endif
