/* weft.fourier is one step of an FFT, on any target. Its operands are the parts of an array, and
 * its result has a complex array's bytes, so that a program's result needs no more work. */
#ifndef WEFT_CODEGEN_FOURIER_STEP_H
#define WEFT_CODEGEN_FOURIER_STEP_H

#include "codegen/kernel_op.h"
#include "ir/expand/fft/fft.h"

/* An engine's `build`. */
ir_value *build_fourier_step(ir_builder *b, ir_value *x, fft_step step);

fft_step step_of(const ir_node *node);

/* Whether a real signal's samples are taken in pairs, as the points of a complex one. */
bool is_paired(fft_step step);
int64_t step_points(fft_step step); /* of the complex transform that it takes */
int64_t step_slots(fft_step step);  /* the real numbers that each transform gives */

/* A target's entry. */
bool fourier_accepts(const codegen_target *target, const ir_node *node);
demand fourier_wants(const ir_node *node, int position);
void fourier_describe(stage *s);
void fourier_analyze(evaluator *e, access_analysis *found);
double fourier_flops(const ir_node *node);

#define FOURIER_ENTRY(target_restate, target_emit) \
    {.op = IR_FOURIER,                             \
     .instead_of = IR_FFT,                         \
     .accepts = fourier_accepts,                   \
     .restate = (target_restate),                  \
     .wants = fourier_wants,                       \
     .describe = fourier_describe,                 \
     .analyze = fourier_analyze,                   \
     .flops = fourier_flops,                       \
     .emit = (target_emit)}

#endif
