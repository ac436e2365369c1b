/* One side of a contraction, and how it lies in memory. */
#ifndef WEFT_CODEGEN_LOWER_OPERAND_H
#define WEFT_CODEGEN_LOWER_OPERAND_H

#include "codegen/target.h"
#include "ir/builder.h"

/* The vectors in which an operand is computed from narrower arrays with plain loads. */
typedef struct {
    int lanes;           /* 0 if it is not such an operand */
    int interleaved;     /* vectors that take turns along it, as the two halves of a byte may */
    int64_t period;      /* elements, after which the code repeats */
    bool is_along_depth; /* or else along the free dimensions */
} unpacking;

typedef struct {
    ir_value *value; /* with its dimensions in the order batch, free, contracted */
    int batch_rank, free_rank;
    int64_t batch, free, depth; /* the products of those three runs */
    /* Whether reading an element is a load at an offset linear in its index. If not, the strides
     * say only how the elements that it is made from lie. */
    bool is_direct;
    bool is_computed; /* by ops that a loop of products and sums could do as it goes */
    bool is_widened;  /* it would be direct, but for a conversion */
    /* Another way to read it, without storing it. The fields above assume that it is stored. */
    unpacking unpacking;
    bool is_invariant; /* in the loop around the contraction, out of which its packing is lifted */
    bool is_constant;  /* its packing is kept between calls, unless that widens it */
    bool is_padded;    /* along a free dimension, to a bound that most calls stay below */
    /* Both operands are the same, and no result above the diagonal is read. */
    bool wants_lower_triangle;
    bool may_be_banded; /* it comes from positions and constants alone, and looks to have zeros */
    /* NULL, or f32 [batch, free, blocks], by which each block of the depth is multiplied. The other
     * operand then has them too, and the contraction gives f32. */
    ir_value *scales;
    int64_t strides[WF_MAX_RANK];
    /* The longest trailing runs of free and of contracted elements that have one stride. */
    int64_t free_run, free_stride, depth_run, depth_stride;
} contraction_operand;

contraction_operand describe_operand(ir_builder *builder, ir_value *x, ir_ints batch,
                                     ir_ints contracted, const codegen_target *target);

contraction_operand converted_operand(ir_builder *builder, contraction_operand operand,
                                      wf_dtype dtype);

#endif
