/* Fourier transforms as a few short ones, with ordinary ops between them. An engine does the short
 * ones: matrix products on any target, or a target's own kernel. See docs/fft.md. */
#ifndef WEFT_IR_EXPAND_FFT_FFT_H
#define WEFT_IR_EXPAND_FFT_FFT_H

#include "ir/expand/expand.h"

/* Transforms along the middle of an [outer, length, inner] array. */
typedef struct {
    int64_t outer, length, inner;
    int sign;        /* of the exponent: -1 forwards */
    bool is_real;    /* the signal is, and its spectrum stops after length / 2 + 1 points */
    bool transposes; /* the result is [outer, inner, length] */
    int64_t divisor; /* of the result */
} fft_step;

typedef struct fft_engine fft_engine;

struct fft_engine {
    /* It is given no step with an outer dimension, and none that is real or transposes. Any other
     * engine is given all but inverse real steps of odd length; and where a complex step has an
     * inner dimension, its operand may stop early, with the rest taken as zeros. */
    bool does_only_columns;
    int64_t largest_prime; /* in the length of any step */
    /* The factor of the length to do first, which is all of it where one step is best. */
    int64_t (*first_length)(const fft_engine *engine, wf_dtype part, fft_step whole);
    ir_value *(*build)(ir_builder *builder, ir_value *x, fft_step step);
    const void *user;
};

/* The result of an IR_FFT node whose operand is now `x`. */
ir_value *build_fft(ir_builder *builder, const fft_engine *engine, const ir_node *node,
                    ir_value *x);

#endif
