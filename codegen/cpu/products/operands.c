/* Writes a weft.contract, with its operands in the forms that its tiling reads. */
#include "codegen/cpu/products/choice.h"

#include "codegen/cpu/products/bands.h"
#include "codegen/lower/lower.h"
#include "codegen/lower/unpacking.h"
#include "support/integer.h"

/* Gives [batch, free, depth], in the order in which the side that is unpacked comes. */
static ir_value *as_matrices(ir_builder *b, const contraction_operand *side, ir_value *x,
                             const contraction_operand *unpacked) {
    x = ir_reshape(b, x, IR_INTS(side->batch, side->free, side->depth));
    return unpacks_along_depth(unpacked) ? in_unpacked_order(b, x, unpacked->unpacking) : x;
}

static ir_value *build_contract(ir_builder *b, const tiling *t, ir_value **operands, int64_t *items,
                                const codegen_target *target) {
    int count = 0;
    while (count < MOST_CONTRACT_OPERANDS && operands[count]) count++;
    items[TILING_INSTRUCTION] = t->instruction - target->matrix_instructions;
    items[TILING_ROWS] = t->rows;
    items[TILING_IN_UNIT] = is_of_unit(t->instruction);
    ir_ints shape = IR_INTS(t->vector->batch, t->broadcast->free, t->vector->free);
    return build_lowered(b, IR_CONTRACT, (ir_values){count, operands},
                         &(ir_ints){TILING_ITEMS, items},
                         ir_tensor(scales_blocks(t) ? WF_F32 : t->instruction->out, shape));
}

static ir_value *build_dots(ir_builder *b, const tiling *t, const codegen_target *target) {
    const contraction_operand *few = t->broadcast, *many = t->vector;
    ir_value *lhs = as_matrices(b, few, few->value, many);
    bool is_ready = few->is_direct && few->depth_stride == 1 && few->depth_run == few->depth &&
                    many->unpacking.interleaved <= 1;
    if (!is_ready) lhs = build_store(b, lhs);
    lhs = ir_reshape(b, lhs, IR_INTS(few->batch, few->free, 1, few->depth));
    ir_value *rhs = ir_reshape(b, as_matrices(b, many, many->value, many),
                               IR_INTS(many->batch, many->free, many->depth, 1));
    int64_t lanes = dot_lanes(many, t->instruction);
    int64_t items[TILING_ITEMS] = {[TILING_DOT_COLUMNS] = t->width,
                                   [TILING_BY_PANEL] = true,
                                   [TILING_READ_LANES] = lanes,
                                   [TILING_PERIOD] = max_i64(lanes, many->unpacking.period),
                                   [TILING_UNPACKS_RIGHT] = unpacks_along_depth(many)};
    if (many->scales) {
        items[TILING_BLOCK] = items[TILING_PERIOD] = many->depth / many->scales->type.dims[2];
        items[TILING_BIAS] = -range_of_integer(many->value).low;
    }
    return build_contract(b, t, (ir_value *[]){lhs, rhs, few->scales, many->scales, NULL}, items,
                          target);
}

/* Gives [batch, m, k outer, k inner], and says in the items how the kernel is to read it. */
static ir_value *broadcast_side(ir_builder *b, const tiling *t, int64_t *items) {
    enum { SHORTEST_RUN = 6 };
    const contraction_operand *side = t->broadcast;
    ir_ints whole = IR_INTS(side->batch, side->free, 1, side->depth);
    if (unpacks_along_depth(side)) {
        items[TILING_UNPACKS_LEFT] = true;
        items[TILING_READ_LANES] = side->unpacking.lanes;
        items[TILING_PERIOD] = side->unpacking.period;
        return ir_reshape(b, as_matrices(b, side, side->value, side), whole);
    }
    /* Each block of panels would widen the rows again. */
    bool widens = side->is_widened && lies_along_depth(side) && !t->by_panel;
    bool is_usable = side->is_direct && side->depth_run >= min_i64(SHORTEST_RUN, side->depth);
    if (takes_words(t)) is_usable = lies_along_depth(side);
    if (scales_blocks(t) && side->depth_run != side->depth) is_usable = widens = false;
    /* It would likewise pack them again, so they are transposed once instead. */
    if (t->packs_rows && t->by_panel) is_usable = false;
    bool stays = widens || is_usable;
    int64_t run = stays ? side->depth_run : side->depth;
    if (widens || takes_words(t)) {
        int64_t lanes = (int64_t)t->instruction->n * t->instruction->packing;
        while (lanes > run) lanes /= 2;
        items[TILING_READ_LANES] = items[TILING_PERIOD] = lanes;
    }
    if (!stays) return ir_reshape(b, build_store(b, side->value), whole);
    return ir_reshape(b, side->value, IR_INTS(side->batch, side->free, side->depth / run, run));
}

/* Of [batch, free, depth], each `count` neighbours in a run of the depth as one word. The word is
 * signed if they are. */
static ir_value *as_words(ir_builder *b, ir_value *x, int64_t run, int64_t count) {
    int64_t batch = x->type.dims[0], free = x->type.dims[1], runs = x->type.dims[2] / run;
    wf_dtype word = dtype_is(x->type.dtype, KIND_SIGNED) ? WF_I32 : WF_U32;
    x = ir_bitcast(b, x, dtype_unsigned_like(x->type.dtype));
    x = ir_pad_along(b, ir_reshape(b, x, IR_INTS(batch, free, runs, run)),
                     ir_fill_int(b, (ir_type){.dtype = x->type.dtype}, 0), 3, 0,
                     round_up(run, count) - run);
    int64_t words = runs * ceil_divide(run, count);
    x = ir_reshape(b, x, IR_INTS(batch, free, words, count));
    ir_value *whole = NULL;
    for (int64_t i = 0; i < count; i++) {
        ir_value *piece = ir_convert(b, ir_slice_along(b, x, 3, i, i + 1), word);
        ir_value *place = ir_fill_int(b, piece->type, i * dtype_bits(x->type.dtype));
        whole = i ? ir_binary(b, IR_OR, whole, ir_binary(b, IR_SHIFT_LEFT, piece, place)) : piece;
    }
    return ir_reshape(b, whole, IR_INTS(batch, free, words));
}

/* From [batch, columns, depth] to [batch, panel, depth, panel width]. */
static ir_value *in_panels(ir_builder *b, const tiling *t, ir_value *x) {
    int64_t columns = t->vector->free, panels = ceil_divide(columns, t->width);
    x = ir_pad_along(b, x, ir_fill_int(b, (ir_type){.dtype = x->type.dtype}, 0), 1, 0,
                     panels * t->width - columns);
    x = ir_reshape(b, x, IR_INTS(t->vector->batch, panels, t->width, x->type.dims[2]));
    return ir_transpose(b, x, IR_INTS(0, 1, 3, 2));
}

/* Gives [batch, panel, k, panel width], for rows that come in runs of that length. */
static ir_value *vector_side(ir_builder *b, const tiling *t, int64_t run) {
    const contraction_operand *side = t->vector;
    ir_value *x = side->value;
    if (is_scattered(t)) x = build_store(b, x);
    x = as_matrices(b, side, x, t->broadcast);
    if (takes_words(t)) x = as_words(b, x, run, t->instruction->packing);
    /* A transposition is quick only where it reads plain vectors. */
    bool is_rearranged =
        takes_words(t) || unpacks_along_depth(side) ||
        (unpacks_along_depth(t->broadcast) && t->broadcast->unpacking.interleaved > 1);
    if (is_rearranged && (side->free_stride != 1 || is_scattered(t))) x = build_store(b, x);
    x = in_panels(b, t, x);
    return t->packs ? build_store(b, x) : x;
}

/* What the kernel adds to the rows, for an instruction that takes one factor of each signedness. */
static int64_t row_bias(const tiling *t) {
    wf_dtype dtype = t->vector->value->type.dtype;
    if (t->instruction->out == WF_I16) return -range_of_integer(t->broadcast->value).low;
    if (t->instruction->mixes_signs != 1 || dtype != t->broadcast->value->type.dtype) return 0;
    return dtype == WF_I8 ? -INT8_MIN : INT8_MIN;
}

/* What undoes that in the sum of each block of the depth, as [batch, columns, blocks]; or NULL. */
static ir_value *sign_correction(ir_builder *b, const tiling *t, int64_t blocks) {
    const contraction_operand *side = t->vector;
    if (!row_bias(t)) return NULL;
    ir_value *x = ir_reshape(b, ir_convert(b, side->value, WF_I32),
                             IR_INTS(side->batch, side->free, blocks, side->depth / blocks));
    if (side->free_stride == 1) { /* the loops follow memory */
        x = ir_reduce(b, IR_ADD, ir_transpose(b, x, IR_INTS(0, 2, 3, 1)), IR_INTS(2));
        x = ir_transpose(b, x, IR_INTS(0, 2, 1));
    } else {
        x = ir_reduce(b, IR_ADD, x, IR_INTS(3));
    }
    return ir_binary(b, IR_MULTIPLY, x, ir_fill_int(b, x->type, -row_bias(t)));
}

/* From [batch, free, 1], along the result's rows if `place` is 1 and its columns if it is 2. */
static ir_value *spread_over(ir_builder *b, const ir_value *result, ir_value *x, int place) {
    x = ir_reshape(b, x, (ir_ints){2, x->type.dims});
    return ir_broadcast(b, x, ir_shape(result->type), IR_INTS(0, place));
}

/* What is left to do to sums that are of the whole depth. */
static ir_value *finish_sums(ir_builder *b, const tiling *t, ir_value *sums) {
    ir_value *correction = sign_correction(b, t, 1);
    if (correction) sums = ir_binary(b, IR_ADD, sums, spread_over(b, sums, correction, 2));
    if (!t->vector->scales) return sums;
    ir_value *scales = ir_binary(b, IR_MULTIPLY, spread_over(b, sums, t->broadcast->scales, 1),
                                 spread_over(b, sums, t->vector->scales, 2));
    return ir_binary(b, IR_MULTIPLY, ir_convert(b, sums, WF_F32), scales);
}

static ir_value *build_tiles(ir_builder *b, const tiling *t, const codegen_target *target) {
    int64_t items[TILING_ITEMS] = {[TILING_BY_PANEL] = t->by_panel,
                                   [TILING_SKIPS] = t->skips,
                                   [TILING_BIAS] = row_bias(t),
                                   [TILING_PACKS_ROWS] = t->packs_rows && !t->by_panel,
                                   [TILING_UNPACKS_RIGHT] = !t->packs && unpacks_across(t->vector)};
    ir_value *operands[MOST_CONTRACT_OPERANDS] = {broadcast_side(b, t, items)};
    operands[1] = vector_side(b, t, operands[0]->type.dims[3]);
    if (t->skips == SKIPS_BY_ROWS)
        build_bands(b, t->broadcast, t->vector, t->rows, operands + OPERAND_BAND);
    if (t->skips == SKIPS_BY_PANEL)
        build_bands(b, t->vector, t->broadcast, t->width, operands + OPERAND_BAND);
    if (!scales_blocks(t)) return finish_sums(b, t, build_contract(b, t, operands, items, target));

    int64_t blocks = t->vector->scales->type.dims[2];
    items[TILING_BLOCK] = t->vector->depth / blocks;
    operands[OPERAND_ROW_SCALES] = t->broadcast->scales;
    operands[OPERAND_COLUMN_SCALES] = build_store(b, in_panels(b, t, t->vector->scales));
    ir_value *correction = sign_correction(b, t, blocks);
    if (correction) operands[OPERAND_STARTS] = build_store(b, in_panels(b, t, correction));
    return build_contract(b, t, operands, items, target);
}

/* With zeros up to a whole number of instructions. */
static contraction_operand with_padded_depth(ir_builder *b, const contraction_operand *side,
                                             int64_t step, const codegen_target *target) {
    ir_value *x = ir_reshape(b, side->value, IR_INTS(side->batch, side->free, side->depth));
    x = ir_pad_along(b, x, ir_fill_int(b, (ir_type){.dtype = x->type.dtype}, 0), 2, 0,
                     round_up(side->depth, step) - side->depth);
    contraction_operand padded =
        describe_operand(b, build_store(b, x), IR_INTS(0), IR_INTS(2), target);
    padded.scales = side->scales;
    return padded;
}

ir_value *cpu_tile(ir_builder *b, const contraction_operand sides[2], const codegen_target *target,
                   bool transposed_next, bool allows_tf32) {
    (void)allows_tf32;
    tiling t = choose_tiling(sides, target, transposed_next);
    contraction_operand factors[] = {*t.broadcast, *t.vector};
    for (int i = 0; i < 2 && !t.instruction->mixes_signs; i++)
        factors[i] = converted_operand(b, factors[i], t.instruction->in);
    bool pads = is_of_unit(t.instruction) && t.vector->depth % t.instruction->k;
    for (int i = 0; i < 2 && pads; i++)
        factors[i] = with_padded_depth(b, &factors[i], t.instruction->k, target);
    t.broadcast = &factors[0];
    t.vector = &factors[1];
    ir_value *result = t.is_of_dots ? build_dots(b, &t, target) : build_tiles(b, &t, target);
    return t.swaps ? ir_transpose(b, result, IR_INTS(0, 2, 1)) : result;
}
