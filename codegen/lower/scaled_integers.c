/* Splits operands into bytes and scales, so that a block's sum is of integers and is scaled once.
 */
#include "codegen/lower/scaled_integers.h"

#include "codegen/lower/lower.h"
#include "support/integer.h"

#include <stddef.h>

enum {
    LONGEST_BLOCK = 1 << 14, /* whose sum fits i32, also after a change of signedness */
    LONGEST_PART = 256,      /* of a row that has several scales */
    SHORTEST_BLOCK = 16,
    DOT_BLOCK = 32,
    FEWEST_ROWS = 8, /* on each side, for tiles */
};

static bool is_rearranged(const ir_value *x) {
    return ir_is(x, IR_RESHAPE) || ir_is(x, IR_TRANSPOSE);
}

/* Does to `source` the reshapes and transposes that x ends with. */
static ir_value *rearranged_like(ir_builder *b, const ir_value *x, ir_value *source) {
    if (!is_rearranged(x)) return source;
    source = rearranged_like(b, x->node->operands.at[0], source);
    if (ir_is(x, IR_RESHAPE)) return ir_reshape(b, source, ir_shape(x->type));
    return ir_transpose(b, source, x->node->attrs[TRANSPOSE_PERMUTATION]);
}

static const ir_value *before_rearranging(const ir_value *x) {
    while (is_rearranged(x)) x = x->node->operands.at[0];
    return x;
}

typedef struct {
    ir_value *integers, *scales; /* each has the operand's shape */
} factors;

static bool split(ir_builder *b, const ir_value *x, factors *found) {
    const ir_value *product = before_rearranging(x);
    if (x->type.dtype != WF_F32 || !ir_is(product, IR_MULTIPLY)) return false;
    for (int i = 0; i < 2; i++) {
        ir_value *wide = product->node->operands.at[i], *scales = product->node->operands.at[!i];
        const ir_value *converted = before_rearranging(wide);
        if (!ir_is(converted, IR_CONVERT) || !ir_is(before_rearranging(scales), IR_BROADCAST))
            continue;
        ir_value *bytes = converted->node->operands.at[0];
        if (bytes->type.dtype != WF_I8 && bytes->type.dtype != WF_U8) continue;
        *found = (factors){rearranged_like(b, x, rearranged_like(b, wide, bytes)),
                           rearranged_like(b, x, scales)};
        return true;
    }
    return false;
}

static ir_value *in_blocks(ir_builder *b, const contraction_operand *side, ir_value *x,
                           int64_t block) {
    return ir_reshape(b, x, IR_INTS(side->batch, side->free, side->depth / block, block));
}

static bool is_shared_by(ir_builder *b, const contraction_operand *side, ir_value *scales,
                         int64_t block, const codegen_target *target) {
    if (side->depth % block) return false;
    contraction_operand blocks =
        describe_operand(b, in_blocks(b, side, scales, block), IR_INTS(0), IR_INTS(3), target);
    return (blocks.is_direct || blocks.is_widened) && blocks.depth_stride == 0;
}

/* The whole depth, or a power of two, or 0. */
static int64_t longest_block(ir_builder *b, const contraction_operand sides[2],
                             const factors parts[2], const codegen_target *target) {
    int64_t block = sides[0].depth <= LONGEST_BLOCK ? sides[0].depth : LONGEST_PART;
    while (block >= SHORTEST_BLOCK) {
        if (is_shared_by(b, &sides[0], parts[0].scales, block, target) &&
            is_shared_by(b, &sides[1], parts[1].scales, block, target))
            return block;
        int64_t shorter = LONGEST_PART;
        while (shorter >= block) shorter /= 2;
        block = shorter;
    }
    return 0;
}

/* A block must be one register, unpacked in two halves. Its weights must have seven bits at most,
 * so that two products add up within i16. Larger registers unpack floats as quickly. */
static bool suits_dots(const contraction_operand integers[2], int64_t block,
                       const codegen_target *target) {
    bool swaps = integers[0].free > integers[1].free;
    const contraction_operand *few = &integers[swaps], *many = &integers[!swaps];
    unpacking how = many->unpacking;
    integer_range range = range_of_integer(many->value);
    return block == DOT_BLOCK && target->vector_bytes == DOT_BLOCK && block < many->depth &&
           how.is_along_depth && how.lanes == DOT_BLOCK / 2 && how.period <= block &&
           few->value->type.dtype == WF_I8 && range.low <= 0 && range.high - range.low <= INT8_MAX;
}

void take_out_scales(ir_builder *b, contraction_operand sides[2], const codegen_target *target) {
    const matrix_instruction *instruction = target_narrow_instruction(target, WF_I8, WF_U8, WF_I32);
    if (!instruction || instruction->m != 1) return;
    int64_t fewest = min_i64(sides[0].free, sides[1].free);
    bool is_of_dots = fewest <= MOST_INTEGER_DOT_ROWS;
    if ((is_of_dots ? max_i64(sides[0].free, sides[1].free) : fewest) < FEWEST_ROWS) return;
    factors parts[2];
    for (int i = 0; i < 2; i++)
        if (!split(b, sides[i].value, &parts[i])) return;
    int64_t block = longest_block(b, sides, parts, target);
    if (!block) return;

    contraction_operand integers[2];
    for (int i = 0; i < 2; i++) {
        const contraction_operand *side = &sides[i];
        ir_value *x =
            ir_reshape(b, parts[i].integers, IR_INTS(side->batch, side->free, side->depth));
        integers[i] = describe_operand(b, x, IR_INTS(0), IR_INTS(2), target);
        /* Unpacking must not move an element out of its block. */
        unpacking how = integers[i].unpacking;
        if (how.interleaved > 1 && block % ((int64_t)how.lanes * how.interleaved)) return;
        ir_value *scales = ir_slice_along(b, in_blocks(b, side, parts[i].scales, block), 3, 0, 1);
        integers[i].scales = ir_reshape(b, scales, (ir_ints){3, scales->type.dims});
    }
    if (is_of_dots && !suits_dots(integers, block, target)) return;
    for (int i = 0; i < 2; i++) sides[i] = integers[i];
}
