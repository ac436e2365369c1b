/* A traced function with arguments of given shapes, for tests of the code made for it. */
#ifndef WEFT_TESTS_CODEGEN_TRACED_H
#define WEFT_TESTS_CODEGEN_TRACED_H

#include "weft/weft.h"

#include <criterion/criterion.h>
#include <stdbool.h>

enum { MOST_TRACED_ARRAYS = 4, MOST_TRACED_RANK = 4 };

/* Shapes and arguments end at the first 0. There is one result, unless more are asked for. */
typedef struct {
    wf_fn *function;
    int64_t shapes[MOST_TRACED_ARRAYS][MOST_TRACED_RANK];
    void *user;
    int results;
    const char *donated;
    const wf_dtype *integers; /* the arguments' type, which is bool or an integer; NULL for f32 */
} traced;

typedef struct {
    wf_context *context;
    wf_jit *jit;
    wf_array *in[MOST_TRACED_ARRAYS], *out[MOST_TRACED_ARRAYS];
} instance;

/* Arguments are f32: small whole numbers, so that sums are exact, or else fractions. */
instance instantiate(const traced *program, const char *setting, const char *another, bool exact);
void release_instance(instance *made);

/* The stages and launches for x86-64-v4, as `weft lower --stage fused` lists them. Freed by the
 * next call. */
const char *fused_stages(const traced *program);
int count_of(const char *string, const char *part);

/* How often a dump of that stage has `part`. */
int count_in_dump(const traced *program, const char *stage, const char *target, const char *part);

/* Checks that the two settings give results with the same bits. */
void assert_same_results(const traced *program, const char *setting, const char *other, bool exact);

/* Checks that a CPU target gives the interpreter's f32 results on fractions, but for rounding. */
void assert_near_interpreter(const traced *program, const char *target);

/* Traced functions that several tests use. `user` is einsum's subscripts. */
wf_fn trace_einsum, trace_softmax, trace_attention, trace_diffusion;

#endif
