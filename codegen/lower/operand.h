/* One side of a contraction, and how it lies in memory. */
#ifndef WEFT_CODEGEN_LOWER_OPERAND_H
#define WEFT_CODEGEN_LOWER_OPERAND_H

#include "codegen/target.h"
#include "ir/builder.h"

typedef struct {
    ir_value *value; /* with its dimensions in the order batch, free, contracted */
    int batch_rank, free_rank;
    int64_t batch, free, depth; /* the products of those three runs */
    /* Whether reading an element is a load at an offset linear in its index. If not, the strides
     * say only how the elements that it is made from lie. */
    bool is_direct;
    bool is_widened;   /* it would be direct, but for a conversion */
    bool is_invariant; /* in the loop around the contraction, out of which its packing is lifted */
    int64_t strides[WF_MAX_RANK];
    /* The longest trailing runs of free and of contracted elements that have one stride. */
    int64_t free_run, free_stride, depth_run, depth_stride;
} contraction_operand;

contraction_operand describe_operand(ir_builder *builder, ir_value *x, ir_ints batch,
                                     ir_ints contracted, const codegen_target *target);

#endif
