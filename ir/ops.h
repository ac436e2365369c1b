/* The op table's types, and the position of each attribute in a node. */
#ifndef WEFT_IR_OPS_H
#define WEFT_IR_OPS_H

#include "ir/type.h"

typedef enum {
#define OP(id, ...) IR_##id,
#include "ir/ops.def"
#undef OP
    IR_OP_COUNT
} ir_op;

/* Their order means nothing: the predicates below name the sets that passes ask about. */
typedef enum {
    CLASS_SOURCE,      /* no operands */
    CLASS_ELEMENTWISE, /* each element comes from the operands' elements at the same index */
    CLASS_LAYOUT,      /* each element is a copy of one operand's element */
    CLASS_ARRAY,       /* any other computation; its regions take and give scalars */
    CLASS_CONTROL,
    /* Its results depend on its operands alone, but it may fail: it is merged with an equal one and
     * removed if unused, and never run where the program would not have run it. */
    CLASS_CALL,
    CLASS_EFFECT, /* never removed, repeated or reordered among its kind */
    CLASS_SHARDING,
    CLASS_COLLECTIVE, /* depends on the device that runs it */
    CLASS_MOVE, /* between memories; merged or lifted from a loop, it would hold memory longer */
} ir_class;

/* Each element of the result is made on its own, from at most one element of each operand. */
static inline bool ir_class_is_per_element(ir_class op_class) {
    return op_class == CLASS_SOURCE || op_class == CLASS_ELEMENTWISE || op_class == CLASS_LAYOUT;
}

/* It only computes its results from its operands: it has no control flow and no effect, and says
 * nothing about devices. */
static inline bool ir_class_is_computation(ir_class op_class) {
    return ir_class_is_per_element(op_class) || op_class == CLASS_ARRAY;
}

/* A dense factorisation, or a solve or a product with its factors. */
static inline bool is_factorization(ir_op op) {
    return op == IR_TRIANGULAR_SOLVE || op == IR_CHOLESKY || op == IR_LU || op == IR_QR ||
           op == IR_REFLECT;
}

enum { IR_MANY = -1 };

typedef struct {
    const char *name;
    int operands, results, regions, attrs;
    ir_class op_class;
    dtype_kind kinds;
} ir_op_info;

extern const ir_op_info ir_ops[IR_OP_COUNT];

/* Every attribute is a list of integers. A number, a flag or an enum is a list of one. Defaults are
 * written out: a list that has an item for each dimension is never left empty. */
enum { IOTA_DIMENSION, IOTA_ATTRS };
enum { COMPARE_DIRECTION, COMPARE_TOTAL_ORDER, COMPARE_ATTRS };
enum { PRECISION_EXPONENT_BITS, PRECISION_MANTISSA_BITS, PRECISION_ATTRS };
enum { BROADCAST_DIMENSIONS, BROADCAST_ATTRS };
enum { TRANSPOSE_PERMUTATION, TRANSPOSE_ATTRS };
enum { SLICE_STARTS, SLICE_LIMITS, SLICE_STRIDES, SLICE_ATTRS };
enum { REVERSE_DIMENSIONS, REVERSE_ATTRS };
enum { PAD_LOW, PAD_HIGH, PAD_INTERIOR, PAD_ATTRS };
enum { CONCATENATE_DIMENSION, CONCATENATE_ATTRS };
enum { DYNAMIC_SLICE_SIZES, DYNAMIC_SLICE_ATTRS };
enum { REDUCE_DIMENSIONS, REDUCE_ATTRS };
enum { SORT_DIMENSION, SORT_ATTRS }; /* every sort is stable */
enum { TOP_K_COUNT, TOP_K_ATTRS };
enum { FFT_KIND, FFT_LENGTHS, FFT_ATTRS };
enum { SOLVE_LEFT_SIDE, SOLVE_LOWER, SOLVE_UNIT_DIAGONAL, SOLVE_TRANSPOSE, SOLVE_ATTRS };
enum { CHOLESKY_LOWER, CHOLESKY_ATTRS };
/* Whether it is by the adjoint of Q, and whether x counts as zero below its diagonal. */
enum { REFLECT_ADJOINT, REFLECT_TRIANGULAR, REFLECT_ATTRS };
enum { TRIDIAGONAL_PERTURBS, TRIDIAGONAL_ATTRS }; /* whether pivots near zero are raised */
/* Empty, unless the function sees other types than the values have: see ir_call_signature. */
enum { CALL_SIGNATURE, CALL_ATTRS };
enum { SPECTRUM_VECTORS, SPECTRUM_ATTRS }; /* an ir_vectors */
enum { COLLECTIVE_DIMENSION, COLLECTIVE_ATTRS };
enum { ALL_TO_ALL_SPLIT, ALL_TO_ALL_CONCATENATE, ALL_TO_ALL_ATTRS };
enum { PERMUTE_PAIRS, PERMUTE_ATTRS }; /* source, target, ...: positions within a group */

/* Gather and scatter share their dimension numbers. The comments give the spec's two names. */
enum {
    INDEXING_WINDOW_DIMS,    /* offset_dims, update_window_dims */
    INDEXING_COLLAPSED_DIMS, /* collapsed_slice_dims, inserted_window_dims */
    INDEXING_OPERAND_BATCH,  /* operand_batching_dims, input_batching_dims */
    INDEXING_INDICES_BATCH,  /* start_indices_batching_dims, scatter_indices_batching_dims */
    INDEXING_INDEX_MAP,      /* start_index_map, scatter_dims_to_operand_dims */
    INDEXING_VECTOR_DIM,     /* index_vector_dim */
    INDEXING_ATTRS
};
enum { GATHER_SLICE_SIZES = INDEXING_ATTRS, GATHER_ATTRS };
/* What a program promises of a scatter's indices: {1}, or else empty. */
enum { SCATTER_SORTED = INDEXING_ATTRS, SCATTER_UNIQUE, SCATTER_ATTRS };

/* select_and_scatter's dilations are all 1. */
enum {
    WINDOW_SIZES,
    WINDOW_STRIDES,
    WINDOW_PAD_LOW,
    WINDOW_PAD_HIGH,
    WINDOW_BASE_DILATIONS,
    WINDOW_DILATIONS,
    WINDOW_ATTRS
};

enum {
    DOT_LHS_BATCH,
    DOT_RHS_BATCH,
    DOT_LHS_CONTRACT,
    DOT_RHS_CONTRACT,
    DOT_ALLOW_TF32, /* the program asked for tf32 products; a target may ignore it */
    DOT_ATTRS
};

enum {
    CONVOLUTION_INPUT_DIMS,  /* batch, feature, spatial... */
    CONVOLUTION_KERNEL_DIMS, /* output feature, input feature, spatial... */
    CONVOLUTION_OUTPUT_DIMS, /* batch, feature, spatial... */
    CONVOLUTION_STRIDES,
    CONVOLUTION_PAD_LOW,
    CONVOLUTION_PAD_HIGH,
    CONVOLUTION_INPUT_DILATIONS,
    CONVOLUTION_KERNEL_DILATIONS,
    CONVOLUTION_REVERSAL,
    CONVOLUTION_FEATURE_GROUPS,
    CONVOLUTION_BATCH_GROUPS,
    CONVOLUTION_ATTRS
};

/* A scan's first SCAN_STATE operands and results are carried; the rest have a row for each step. */
enum { SCAN_STATE, SCAN_LENGTH, SCAN_REVERSE, SCAN_ATTRS };
/* The marks, as tracer/flow.h has them, that the result keeps from the operand and that it gains.
 */
enum { VARY_KEPT, VARY_ADDED, VARY_ATTRS };

/* A step along the result's dimension d is STEPS[d] steps along the operand's DIMENSIONS[d]. */
enum { VIEW_DIMENSIONS, VIEW_STEPS, VIEW_ATTRS };
enum { CUMULATIVE_DIMENSION, CUMULATIVE_REVERSE, CUMULATIVE_ATTRS };
enum {
    FOURIER_LENGTH,
    FOURIER_SIGN,
    FOURIER_REAL,
    FOURIER_TRANSPOSES,
    FOURIER_DIVISOR,
    FOURIER_ATTRS
};
enum { CONTRACT_TILING, CONTRACT_ATTRS };
enum { ATTENTION_DOMAIN, ATTENTION_SOURCES, ATTENTION_SINKS, ATTENTION_ATTRS };
enum { PANELS_PLAN, PANELS_ATTRS };
/* The bits are a first and an end. Keys are 0 above them, and each row is in order below them. */
enum { SORT_KEYS_KEEP, SORT_KEYS_BITS, SORT_KEYS_ATTRS };
enum { JACOBI_SINGULAR, JACOBI_VECTORS, JACOBI_ATTRS };

typedef enum { IR_EQ, IR_NE, IR_LT, IR_LE, IR_GT, IR_GE } ir_direction;
typedef enum { FFT_FORWARD, FFT_INVERSE, FFT_REAL, FFT_INVERSE_REAL } ir_fft_kind;
/* Thin vectors are one for each value, and full ones a whole basis. */
typedef enum { VECTORS_NONE, VECTORS_THIN, VECTORS_FULL } ir_vectors;
typedef enum { SOLVE_PLAIN, SOLVE_TRANSPOSED, SOLVE_ADJOINT } ir_solve_transpose;

#endif
