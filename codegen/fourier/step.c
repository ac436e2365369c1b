/* weft.fourier: how it is built, its sizes, and how it fuses. */
#include "codegen/fourier/step.h"

#include "codegen/fuse/analysis.h"
#include "codegen/lower/lower.h"

#include <math.h>

bool is_paired(fft_step step) {
    return step.is_real && step.length % 2 == 0;
}

int64_t step_points(fft_step step) {
    return is_paired(step) ? step.length / 2 : step.length;
}

int64_t step_slots(fft_step step) {
    if (!step.is_real) return 2 * step.length;
    return step.sign < 0 ? 2 * (step.length / 2 + 1) : step.length;
}

ir_value *build_fourier_step(ir_builder *b, ir_value *x, fft_step step) {
    complex_pair parts = is_complex(x) ? parts_of(b, x) : (complex_pair){x, NULL};
    ir_values operands = {is_complex(x) ? 2 : 1, (ir_value *[]){parts.real, parts.imaginary}};
    ir_ints attrs[FOURIER_ATTRS] = {[FOURIER_LENGTH] = IR_INTS(step.length),
                                    [FOURIER_SIGN] = IR_INTS(step.sign),
                                    [FOURIER_REAL] = IR_INTS(step.is_real),
                                    [FOURIER_TRANSPOSES] = IR_INTS(step.transposes),
                                    [FOURIER_DIVISOR] = IR_INTS(step.divisor)};
    int64_t slots = step_slots(step);
    x = build_lowered(b, IR_FOURIER, operands, attrs,
                      ir_tensor(parts.real->type.dtype, IR_INTS(step.outer, slots * step.inner)));
    if (step.is_real && step.sign > 0)
        return ir_reshape(b, x, IR_INTS(step.outer, slots, step.inner));
    ir_ints shape = step.transposes ? IR_INTS(step.outer, step.inner, slots / 2)
                                    : IR_INTS(step.outer, slots / 2, step.inner);
    return join_parts(b, deinterleave(b, x, shape));
}

fft_step step_of(const ir_node *node) {
    const int64_t *dims = node->operands.at[0]->type.dims;
    return (fft_step){.outer = dims[0],
                      .length = ir_attr(node, FOURIER_LENGTH),
                      .inner = dims[2],
                      .sign = (int)ir_attr(node, FOURIER_SIGN),
                      .is_real = ir_attr(node, FOURIER_REAL),
                      .transposes = ir_attr(node, FOURIER_TRANSPOSES),
                      .divisor = ir_attr(node, FOURIER_DIVISOR)};
}

/* The expansion of a tiny transform can stay in a loop's registers, and a kernel cannot. */
bool fourier_accepts(const codegen_target *target, const ir_node *node) {
    enum { MOST_EXPANDED_ELEMENTS = 4 }; /* whose matrix a scalar while still unrolls */
    (void)target;
    return ir_elements(node->operands.at[0]->type) > MOST_EXPANDED_ELEMENTS;
}

/* Whether neighbours in the value come from neighbours in memory, as far as `budget` ops show. */
static bool is_read_in_runs(const ir_value *value, int *budget) {
    const ir_node *node = value->node;
    bool is_layout = node && ir_class_of(node) == CLASS_LAYOUT;
    if (!is_layout && !(node && ir_class_of(node) == CLASS_ELEMENTWISE)) return true;
    if (--*budget < 0) return false;
    if (is_layout && node->op != IR_RESHAPE && node->op != IR_BROADCAST && node->op != IR_SLICE &&
        node->op != IR_DYNAMIC_SLICE)
        return false;
    EACH (i, node->operands)
        if (!is_read_in_runs(node->operands.at[i], budget)) return false;
    return true;
}

/* A loop nest does borders and transpositions far better than a tile's plain loads would. */
demand fourier_wants(const ir_node *node, int position) {
    enum { MOST_FUSED_OPS = 200 };
    int budget = MOST_FUSED_OPS;
    return is_read_in_runs(node->operands.at[position], &budget) ? WANTED_ONCE : WANTED_STORED;
}

void fourier_describe(stage *s) {
    s->domain = ir_shape(s->node->results.at[0]->type);
}

void fourier_analyze(evaluator *e, access_analysis *found) {
    const ir_node *node = e->stage->node;
    const int64_t *dims = node->operands.at[0]->type.dims;
    affine index[3] = {found->index[0]};
    for (int d = 1; d < 3; d++) index[d] = analysis_counter(found, dims[d]);
    EACH (i, node->operands) evaluate(e, node->operands.at[i], index, NULL);
    const ir_value *result = node->results.at[0];
    store_element(e, result, found->position, k_bits(e->k, result->type.dtype, 0));
    analysis_add_rows(found, found->index[0], dims[0]);
}

double fourier_flops(const ir_node *node) {
    fft_step step = step_of(node);
    return (step.is_real ? 1.25 : 2.5) * log2((double)step.length);
}
