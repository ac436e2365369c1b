/* Finds, as the program runs, the part of the depth outside which a tile's factors are zero. */
#include "codegen/cpu/products/bands.h"

#include "codegen/lower/lower.h"
#include "support/integer.h"

#include <stdlib.h>

/* A scalar. The loops follow the operand's memory, and its outermost dimension is left to threads.
 */
static ir_value *is_all_finite(ir_builder *b, const contraction_operand *side) {
    ir_dims order = {0};
    for (int d = 0; d < side->value->type.rank; d++) {
        int at = order.count++;
        for (; at && llabs(side->strides[order.at[at - 1]]) < llabs(side->strides[d]); at--)
            order.at[at] = order.at[at - 1];
        order.at[at] = d;
    }
    ir_value *x = ir_transpose(b, side->value, ir_dims_view(&order));
    x = ir_reshape(b, x, IR_INTS(x->type.dims[0], ir_elements(x->type) / x->type.dims[0]));
    ir_value *zeros = ir_binary(b, IR_MULTIPLY, x, ir_fill_int(b, x->type, 0));
    ir_value *total = ir_reduce(b, IR_ADD, ir_reduce(b, IR_ADD, zeros, IR_INTS(1)), IR_INTS(0));
    return ir_unary(b, IR_IS_FINITE, total);
}

void build_bands(ir_builder *b, const contraction_operand *banded, const contraction_operand *other,
                 int64_t count, ir_value *bounds[2]) {
    int64_t tiles = ceil_divide(banded->free, count), depth = banded->depth;
    ir_value *x = ir_reshape(b, banded->value, IR_INTS(banded->free, depth));
    int along = banded->free_stride == 1 ? 0 : 1; /* the depth's place in memory */
    if (along == 0) x = ir_transpose(b, x, IR_INTS(1, 0));
    ir_value *counts = ir_compare(b, IR_NE, x, ir_fill_int(b, x->type, 0));
    ir_type numbers = ir_tensor(WF_I32, ir_shape(x->type));
    ir_value *position = ir_iota(b, numbers, along);
    ir_value *own[] = {position, ir_binary(b, IR_ADD, position, ir_fill_int(b, numbers, 1))};
    ir_value *is_finite = ir_broadcast(b, is_all_finite(b, other), IR_INTS(tiles), IR_NO_INTS);
    for (int is_end = 0; is_end < 2; is_end++) {
        ir_op op = is_end ? IR_MAXIMUM : IR_MINIMUM;
        int64_t of_none = is_end ? 0 : depth, of_all = depth - of_none;
        ir_value *bound = ir_select(b, counts, own[is_end], ir_fill_int(b, numbers, of_none));
        bound = ir_pad_along(b, ir_reduce(b, op, bound, IR_INTS(along)),
                             ir_fill_int(b, (ir_type){.dtype = WF_I32}, of_none), 0, 0,
                             tiles * count - banded->free);
        bound = ir_reduce(b, op, ir_reshape(b, bound, IR_INTS(tiles, count)), IR_INTS(1));
        bounds[is_end] = ir_select(b, is_finite, bound, ir_fill_int(b, bound->type, of_all));
    }
}
