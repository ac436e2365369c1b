/* A kernel that a target gains by one entry, here the Cholesky factor of a 1 x 1 matrix. */
#include "codegen/cpu/cpu.h"

#include "codegen/element/point.h"
#include "codegen/fuse/analysis.h"
#include "ir/expand/expand.h"
#include "ir/text/text.h"
#include "runtime/objects/context.h"
#include "tests/codegen/traced.h"

#include <stdio.h>
#include <string.h>

enum { BATCH = 3000 };

static bool accepts(const codegen_target *target, const ir_node *node) {
    (void)target;
    ir_type type = node->results.at[0]->type;
    return type.rank == 3 && type.dims[2] == 1;
}

/* The diagonal of a Hermitian matrix is real, and so is that of its factor. */
static bool restate(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                    ir_value **results) {
    ir_builder *b = rewriter->builder;
    ir_value *real = ir_unary(b, IR_REAL, operands.at[0]);
    ir_value *root = ir_rewrite_node(rewriter, node, IR_VALUES(real))->results.at[0];
    results[0] = join_parts(b, (complex_pair){root, ir_fill_int(b, root->type, 0)});
    return true;
}

static demand wants(const ir_node *node, int position) {
    (void)node, (void)position;
    return WANTED_ONCE;
}

static void describe(stage *s) {
    s->domain = ir_shape(s->node->results.at[0]->type);
}

static void analyze(evaluator *e, access_analysis *found) {
    evaluate(e, e->stage->node->operands.at[0], found->index, NULL);
    analyze_maps_of_results(e, found);
    analysis_add_rows(found, found->index[0], e->stage->domain.at[0]);
}

static stage_kernel emit(arena *memory, const fusion *fused, const stage *s) {
    evaluator *e = evaluator_create(memory, fused, s);
    int64_t rows = s->domain.at[0];
    k_value *row = k_for(k_parameter(e->k, 0), k_parameter(e->k, 1), 1);
    affine point[3] = {affine_of(&e->space, row, (interval){0, rows - 1})};
    k_value *x = evaluate(e, s->node->operands.at[0], point, NULL);
    evaluator_hold(e, s->node->results.at[0], k_unary(K_SQRT, x));
    emit_maps(e, point);
    k_end(e->k);
    return cpu_finish(e, rows, 1);
}

static const kernel_op roots = {
    .op = IR_CHOLESKY,
    .instead_of = IR_CHOLESKY,
    .accepts = accepts,
    .wants = wants,
    .describe = describe,
    .analyze = analyze,
    .takes_maps = true,
    .emit = emit,
};

/* Doubles the magnitudes of the factors of x squared, and with `sums` adds up each 100 of them. */
static const char *program_text(arena *memory, int64_t side, bool is_complex, bool sums) {
    ir_builder b = ir_begin_module(memory);
    ir_value *x = ir_parameter(&b, ir_tensor(WF_F32, IR_INTS(BATCH, side, side)));
    x = ir_binary(&b, IR_MULTIPLY, x, x);
    if (is_complex) x = join_parts(&b, (complex_pair){x, ir_fill_int(&b, x->type, 0)});
    x = ir_build(&b, &(ir_request){IR_CHOLESKY, IR_VALUES(x), &IR_INTS(1)})->results.at[0];
    x = ir_unary(&b, IR_ABS, x);
    x = ir_binary(&b, IR_ADD, x, x);
    if (sums) x = ir_reduce(&b, IR_ADD, ir_reshape(&b, x, IR_INTS(BATCH / 100, 100)), IR_INTS(1));
    return ir_print(ir_end_module(&b, IR_VALUES(x)));
}

typedef struct {
    char stages[1 << 14];
    float results[BATCH];
} outcome;

/* On a CPU that has the entry, with 1, 2, 3... along the diagonals and zeros elsewhere. */
static const outcome *run(const kernel_op *entry, int64_t side, bool is_complex, bool sums) {
    static outcome made;
    wf_context *context = wf_context_create((const char *[]){"backend=cpu", "cache=off", NULL});
    wf_device_at(context, 0)->target.kernel_ops =
        (const kernel_op *[]){entry, &cpu_contraction, NULL};
    arena *memory = arena_create();
    const char *source = program_text(memory, side, is_complex, sums);
    wf_jit *jit = wf_jit_from_text(context, source, strlen(source), "roots.mlir");
    char *dump = wf_jit_lower(jit, NULL, NULL, 0, "fused", NULL);
    cr_assert_not_null(dump, "%s", wf_last_error());
    snprintf(made.stages, sizeof made.stages, "%s", strstr(dump, "arguments:"));

    float *elements = NEW_ARRAY(memory, float, BATCH *side *side);
    for (int64_t i = 0; i < BATCH * side; i++) elements[i * side + i % side] = (float)(i + 1);
    wf_array *in = wf_array_from_host(context, WF_F32, 3, (int64_t[]){BATCH, side, side}, elements);
    wf_array *out = NULL;
    cr_assert_eq(wf_jit_call(jit, &in, &out), WF_OK, "%s", wf_last_error());
    memcpy(made.results, wf_array_data(out), sizeof(float) * (sums ? BATCH / 100 : BATCH));
    wf_array_release(in);
    wf_array_release(out);
    wf_string_release(dump);
    wf_jit_release(jit);
    wf_context_release(context);
    arena_release(memory);
    return &made;
}

static void assert_one_stage_of_roots(const outcome *made) {
    cr_assert_eq(count_of(made->stages, "cholesky over"), 1, "%s", made->stages);
    cr_assert_eq(count_of(made->stages, "->"), 1, "%s", made->stages);
    for (int i = 0; i < BATCH; i++) cr_assert_eq(made->results[i], 2.0F * (float)(i + 1));
}

Test(kernel_op, the_ops_before_and_after_join_its_stage) {
    assert_one_stage_of_roots(run(&roots, 1, false, false));
}

Test(kernel_op, a_complex_node_is_restated_on_its_parts) {
    kernel_op entry = roots;
    entry.restate = restate;
    assert_one_stage_of_roots(run(&entry, 1, true, false));
}

Test(kernel_op, its_stage_is_chained_with_one_that_reads_its_rows) {
    const outcome *made = run(&roots, 1, false, true);
    cr_assert_eq(count_of(made->stages, "in blocks of 30 rows\n  cholesky"), 1, "%s", made->stages);
    for (int i = 0; i < BATCH / 100; i++)
        cr_assert_eq(made->results[i], (float)(20000 * i + 10100));
}

Test(kernel_op, a_node_that_it_does_not_accept_is_expanded) {
    const outcome *made = run(&roots, 2, false, false);
    cr_assert_eq(count_of(made->stages, "cholesky"), 0, "%s", made->stages);
    cr_assert_arr_eq(made->results, ((float[]){2, 0, 0, 4}), 4 * sizeof(float));
}
