/* Attention with exact results: scores are so far apart that each weight is 0 or 1, and the weights
 * are not divided by their sum. Masks may hide whole rows, or be too weak to hide anything. */
#include "tests/random/generator.h"

enum { LARGEST_ELEMENT = 2, SCORE_STEP = 1024 };

typedef struct {
    int64_t batch, rows, columns;
    wf_dtype dtype, factor_dtype;
} pairs;

/* [batch, lines, depth], in any order in memory. */
static ir_value *new_factor(generator *random, pairs all, int64_t lines, int64_t depth) {
    ir_dims order = chance(random, 50) ? ir_dims_range(0, 3) : random_permutation(random, 3);
    ir_dims shape = permuted(IR_INTS(all.batch, lines, depth), &order), back = {0};
    for (int d = 0; d < 3; d++) ir_dims_push(&back, ir_ints_find(VIEW(order), d));
    ir_value *x = new_argument(random, ir_tensor(all.factor_dtype, VIEW(shape)));
    x = ir_transpose(random->builder, tamed(random, x, LARGEST_ELEMENT), VIEW(back));
    return ir_convert(random->builder, x, all.dtype);
}

/* Compares the column with a row's position or a length, or is data for columns or for rows. */
static ir_value *random_mask(generator *random, ir_ints shape) {
    ir_builder *b = random->builder;
    ir_type positions = ir_tensor(WF_I32, shape);
    if (chance(random, 20)) {
        int along = chance(random, 60) ? 2 : 1;
        ir_value *data =
            new_argument(random, ir_tensor(WF_BOOL, IR_INTS(shape.at[0], shape.at[along])));
        return ir_broadcast(b, data, shape, IR_INTS(0, along));
    }
    ir_value *edge = new_indices(random, ir_tensor(WF_I32, IR_INTS(shape.at[0])), shape.at[2]);
    edge = ir_broadcast(b, edge, shape, IR_INTS(0));
    if (chance(random, 50)) edge = ir_fill_int(b, positions, between(random, -3, shape.at[2] / 2));
    if (chance(random, 70)) edge = ir_binary(b, IR_ADD, edge, ir_iota(b, positions, 1));
    ir_value *column = ir_iota(b, positions, 2);
    ir_direction direction = (ir_direction)between(random, IR_EQ, IR_GE);
    return chance(random, 50) ? ir_compare(b, direction, column, edge)
                              : ir_compare(b, direction, edge, column);
}

static ir_value *masked(generator *random, ir_value *scores) {
    ir_builder *b = random->builder;
    ir_value *mask = random_mask(random, ir_shape(scores->type));
    if (chance(random, 40))
        mask = ir_binary(b, chance(random, 70) ? IR_AND : IR_OR, mask,
                         random_mask(random, ir_shape(scores->type)));
    ir_value *low = ir_fill_float(b, scores->type, ONE_OF(random, double, -0x1p10, -0x1p22));
    if (chance(random, 30)) return ir_select(b, mask, low, scores);
    if (chance(random, 50)) return ir_select(b, mask, scores, low);
    return ir_binary(b, IR_ADD, scores, ir_select(b, mask, ir_fill_int(b, scores->type, 0), low));
}

ir_value *step_attention(generator *random) {
    ir_builder *b = random->builder;
    if (b->region->depth) return NULL;
    pairs all = {between(random, 1, 2), between(random, 1, chance(random, 40) ? 7 : 60),
                 between(random, 96, 140), chance(random, 80) ? WF_F32 : WF_F64};
    all.factor_dtype = all.dtype;
    if (all.dtype == WF_F32 && chance(random, 40))
        all.factor_dtype = ONE_OF(random, wf_dtype, WF_F16, WF_BF16);
    /* Enough for a GPU to split the keys among its blocks. */
    if (all.rows < 20 && chance(random, 30)) all.columns = between(random, 512, 600);
    int64_t depth = between(random, 1, 18), width = between(random, 1, 34);
    ir_value *queries = new_factor(random, all, all.rows, depth);
    ir_value *scores = ir_dot(b, queries, new_factor(random, all, all.columns, depth), IR_INTS(0),
                              IR_INTS(0), IR_INTS(2), IR_INTS(2));
    scores = ir_binary(b, IR_MULTIPLY, scores, ir_fill_int(b, scores->type, SCORE_STEP));
    for (int count = below(random, 3); count--;) scores = masked(random, scores);
    ir_value *peak = reduce_and_spread(random, IR_MAXIMUM, scores, &(ir_dims){1, {2}});
    ir_value *weights = ir_unary(b, IR_EXP, ir_binary(b, IR_SUBTRACT, scores, peak));
    weights = ir_convert(b, ir_convert(b, weights, all.factor_dtype), all.dtype);
    if (chance(random, 40)) {
        ir_value *gradient = ir_dot(b, weights, new_factor(random, all, all.rows, width),
                                    IR_INTS(0), IR_INTS(0), IR_INTS(1), IR_INTS(1));
        offer(random, bounded(random, gradient, (double)(LARGEST_ELEMENT * all.rows)));
    }
    ir_value *mixed = ir_dot(b, weights, new_factor(random, all, all.columns, width), IR_INTS(0),
                             IR_INTS(0), IR_INTS(2), IR_INTS(1));
    return bounded(random, mixed, (double)(LARGEST_ELEMENT * all.columns));
}
