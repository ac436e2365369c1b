/* What the expansions share. They come in three rounds: the first replaces whole ops and may use
 * any type, the second holds each narrow value in a u8, and the third splits every complex value
 * into two real ones. */
#ifndef WEFT_IR_EXPAND_EXPAND_H
#define WEFT_IR_EXPAND_EXPAND_H

#include "ir/rewrite.h"

/* Each has the form of an ir_rule that always applies. */
typedef void expansion(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                       ir_value **results);

expansion expand_fft, expand_factorization, expand_tridiagonal_solve;
expansion expand_eigh, expand_svd;

ir_module *encode_narrow_values(const ir_module *module);
ir_module *split_complex(const ir_module *module);

static inline bool any_narrow(ir_values values) {
    EACH (i, values)
        if (dtype_is_narrow(values.at[i]->type.dtype)) return true;
    return false;
}

typedef struct {
    ir_value *real, *imaginary;
} complex_pair;

/* Any elementwise op that takes complex numbers, has no attributes and is not a conversion. One
 * with a real result leaves `imaginary` NULL. A unary op ignores `w`. */
complex_pair complex_elementwise(ir_builder *builder, ir_op op, complex_pair z, complex_pair w);

/* Between a pair and the real [elements, 2] array that has a complex array's bytes. */
ir_value *interleave(ir_builder *builder, complex_pair z);
complex_pair deinterleave(ir_builder *builder, ir_value *pairs, ir_ints shape);

static inline bool is_complex(const ir_value *value) {
    return dtype_is(value->type.dtype, KIND_COMPLEX);
}

static inline bool any_complex(ir_values values) {
    EACH (i, values)
        if (is_complex(values.at[i])) return true;
    return false;
}

static inline complex_pair parts_of(ir_builder *builder, ir_value *z) {
    ir_value *real = ir_unary(builder, IR_REAL, z);
    return (complex_pair){real, ir_unary(builder, IR_IMAG, z)};
}

static inline ir_value *join_parts(ir_builder *builder, complex_pair z) {
    return ir_binary(builder, IR_COMPLEX, z.real, z.imaginary);
}

#endif
