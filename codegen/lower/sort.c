/* Lowers top_k, and sorts by keys, to weft.sort_keys on unsigned integers that have the same order.
 * Where equal keys can be told apart, each carries its position, which makes the sort stable and
 * says what to gather. A sort with any other comparator stays a sort. */
#include "codegen/lower/comparator.h"
#include "codegen/lower/lower.h"

#include "ir/query.h"
#include "support/integer.h"

static int width_of_type(const ir_value *x) {
    return 8 * dtype_size(x->type.dtype);
}

static wf_dtype unsigned_like(wf_dtype dtype) {
    return dtype_of(KIND_UNSIGNED, dtype_size(dtype));
}

static int64_t row_length(const ir_value *x) {
    return x->type.dims[x->type.rank - 1];
}

static ir_value *filled(ir_builder *b, const ir_value *like, uint64_t bits) {
    return ir_fill(b, like->type, &bits);
}

static ir_value *with_number(ir_builder *b, ir_op op, ir_value *x, uint64_t bits) {
    return ir_binary(b, op, x, filled(b, x, bits));
}

static ir_value *is_under(ir_builder *b, ir_value *x, uint64_t limit) {
    return ir_compare(b, IR_LT, x, filled(b, x, limit));
}

static ir_value *positions_like(ir_builder *b, const ir_value *x) {
    return ir_iota(b, x->type, x->type.rank - 1);
}

ir_value *build_sort_keys(ir_builder *b, ir_value *keys, int64_t keep, ir_ints bits) {
    ir_type type = keys->type;
    ir_dims shape = ir_dims_of(ir_shape(type));
    shape.at[shape.count - 1] = keep;
    return build_lowered(b, IR_SORT_KEYS, IR_VALUES(keys), (ir_ints[]){IR_INTS(keep), bits},
                         ir_tensor(type.dtype, ir_dims_view(&shape)));
}

ir_value *sort_parts(ir_builder *b, ir_value *keys, int64_t part_length, int64_t keep) {
    int64_t rows = keys->type.dims[0];
    int64_t parts = ceil_divide(keys->type.dims[1], part_length);
    ir_value *last = ir_identity(b, IR_MINIMUM, keys->type.dtype);
    keys = ir_pad_along(b, keys, last, 1, 0, parts * part_length - keys->type.dims[1]);
    keys = ir_reshape(b, keys, IR_INTS(rows * parts, part_length));
    keys = build_sort_keys(b, keys, keep, IR_INTS(0, width_of_type(keys)));
    return ir_reshape(b, keys, IR_INTS(rows, parts * keep));
}

/* Keys narrower than 32 bits come back as they were. The lowest `position_bits` count along rows.
 */
static ir_value *sorted(ir_rewriter *rewriter, ir_value *keys, int64_t keep, int position_bits) {
    ir_builder *b = rewriter->builder;
    ir_value *wide = width_of_type(keys) < 32 ? ir_convert(b, keys, WF_U32) : keys;
    wide = build_sort_keys(b, wide, keep, IR_INTS(position_bits, width_of_type(keys)));
    prepare_for_kernel(rewriter, wide->node, wide->node->operands, &wide);
    return ir_convert(b, wide, keys->type.dtype);
}

ir_value *take_in_rows(ir_builder *b, ir_value *x, ir_value *positions) {
    int last = x->type.rank - 1;
    ir_dims batch = ir_dims_range(0, last), sizes = ir_dims_filled(last + 1, 1);
    ir_ints attrs[GATHER_ATTRS] = {
        [INDEXING_COLLAPSED_DIMS] = IR_INTS(last),
        [INDEXING_OPERAND_BATCH] = ir_dims_view(&batch),
        [INDEXING_INDICES_BATCH] = ir_dims_view(&batch),
        [INDEXING_INDEX_MAP] = IR_INTS(last),
        [INDEXING_VECTOR_DIM] = IR_INTS(last + 1),
        [GATHER_SLICE_SIZES] = ir_dims_view(&sizes),
    };
    ir_request request = {.op = IR_GATHER, .operands = IR_VALUES(x, positions), .attrs = attrs};
    return ir_build(b, &request)->results.at[0];
}

/* Reverses the magnitudes of negative floats, which then compare as signed integers do. Doing it
 * again undoes it. */
static ir_value *reflect_negatives(ir_builder *b, ir_value *bits) {
    uint64_t top = (uint64_t)width_of_type(bits) - 1;
    ir_value *signs = with_number(b, IR_SHIFT_RIGHT_ARITHMETIC, bits, top);
    return ir_binary(b, IR_XOR, bits, with_number(b, IR_AND, signs, (UINT64_C(1) << top) - 1));
}

static uint64_t flipped_bits(wf_dtype dtype, bool descends) {
    uint64_t has_sign = dtype_is(dtype, KIND_SIGNED_NUMBER);
    return (has_sign << (8 * dtype_size(dtype) - 1)) ^ (descends ? UINT64_MAX : 0);
}

static ir_value *encode(ir_builder *b, ir_value *x, bool descends) {
    wf_dtype dtype = x->type.dtype;
    ir_value *bits = (dtype == WF_BOOL ? ir_convert : ir_bitcast)(b, x, unsigned_like(dtype));
    if (dtype_is(dtype, KIND_FLOAT)) bits = reflect_negatives(b, bits);
    return with_number(b, IR_XOR, bits, flipped_bits(dtype, descends));
}

/* Equal keys are equal elements here, so the keys are all that has to move. */
static ir_value *sort_values(ir_rewriter *rewriter, ir_value *x, bool descends, int64_t keep) {
    ir_builder *b = rewriter->builder;
    wf_dtype dtype = x->type.dtype;
    ir_value *keys = sorted(rewriter, encode(b, x, descends), keep, 0);
    ir_value *bits = with_number(b, IR_XOR, keys, flipped_bits(dtype, descends));
    if (dtype_is(dtype, KIND_FLOAT)) bits = reflect_negatives(b, bits);
    return (dtype == WF_BOOL ? ir_convert : ir_bitcast)(b, bits, dtype);
}

static bool has_room_for_ties(const ir_value *x) {
    return row_length(x) <= INT64_C(1) << dtypes[x->type.dtype].mantissa_bits;
}

/* Floats in NumPy's order, where zeros tie and so do NaNs. Only those need their positions, and the
 * bit patterns of NaN make room for them in a key no wider than the float. In ascending order the
 * keys are: negative numbers, zeros by position, positive numbers, NaNs by position. */
static ir_value *sort_floats(ir_rewriter *rewriter, ir_value *x) {
    ir_builder *b = rewriter->builder;
    const dtype_info *format = &dtypes[x->type.dtype];
    uint64_t sign = UINT64_C(1) << (width_of_type(x) - 1), length = (uint64_t)row_length(x);
    uint64_t infinity = sign - (UINT64_C(1) << format->mantissa_bits);
    uint64_t first_zero = infinity, last_zero = first_zero + length - 1;
    uint64_t first_nan = last_zero + infinity + 1;

    ir_value *bits = ir_bitcast(b, x, unsigned_like(x->type.dtype));
    ir_value *size = with_number(b, IR_AND, bits, sign - 1);
    ir_value *zeros = filled(b, bits, first_zero), *nans = filled(b, bits, first_nan);
    ir_value *number =
        ir_select(b, is_under(b, bits, sign), with_number(b, IR_ADD, size, last_zero),
                  ir_binary(b, IR_SUBTRACT, zeros, size));
    ir_value *tie = ir_binary(b, IR_ADD, ir_select(b, is_under(b, size, 1), zeros, nans),
                              positions_like(b, bits));
    ir_value *is_number = is_under(b, with_number(b, IR_SUBTRACT, size, 1), infinity);
    ir_value *keys = sorted(rewriter, ir_select(b, is_number, number, tie), row_length(x), 0);

    ir_value *position =
        ir_binary(b, IR_SUBTRACT, keys, ir_select(b, is_under(b, keys, first_nan), zeros, nans));
    number = ir_select(b, is_under(b, keys, first_zero),
                       ir_binary(b, IR_SUBTRACT, filled(b, keys, sign + first_zero), keys),
                       with_number(b, IR_SUBTRACT, keys, last_zero));
    return ir_select(b, is_under(b, position, length), take_in_rows(b, x, position),
                     ir_bitcast(b, number, x->type.dtype));
}

/* Refines `order`, which is NULL at first, by a more significant digit of up to 32 bits. */
static ir_value *order_by_digit(ir_rewriter *rewriter, ir_value *order, ir_value *digit,
                                int64_t keep) {
    ir_builder *b = rewriter->builder;
    int spare_bits = 32 - width_of_type(digit);
    bool is_narrow = spare_bits && row_length(digit) <= INT64_C(1) << spare_bits;
    uint64_t position_bits = is_narrow ? (uint64_t)spare_bits : 32;
    if (order) digit = take_in_rows(b, digit, order);
    ir_value *keys = ir_convert(b, digit, is_narrow ? WF_U32 : WF_U64);
    keys = with_number(b, IR_SHIFT_LEFT, keys, position_bits);
    keys = sorted(rewriter, ir_binary(b, IR_OR, keys, positions_like(b, keys)), keep,
                  (int)position_bits);
    ir_value *positions = with_number(b, IR_AND, keys, (UINT64_C(1) << position_bits) - 1);
    positions = ir_convert(b, positions, WF_I32);
    return order ? take_in_rows(b, order, positions) : positions;
}

static ir_value *order_by_key(ir_rewriter *rewriter, ir_value *order, ir_value *x, bool descends,
                              int64_t keep) {
    ir_builder *b = rewriter->builder;
    ir_value *key = encode(b, x, descends);
    if (width_of_type(key) < 64) return order_by_digit(rewriter, order, key, keep);
    order = order_by_digit(rewriter, order, ir_convert(b, key, WF_U32), row_length(key));
    ir_value *high = ir_convert(b, with_number(b, IR_SHIFT_RIGHT_LOGICAL, key, 32), WF_U32);
    return order_by_digit(rewriter, order, high, keep);
}

static bool is_used(const ir_rewriter *rewriter, const ir_node *node, int result) {
    return ((const lowering *)rewriter->user)->uses[node->results.at[result]->id] > 0;
}

bool lower_top_k(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                 ir_value **results) {
    ir_builder *b = rewriter->builder;
    ir_value *x = operands.at[0];
    int64_t keep = ir_attr(node, TOP_K_COUNT);
    results[1] = order_by_key(rewriter, NULL, x, true, keep);
    results[0] = is_used(rewriter, node, 1) ? take_in_rows(b, x, results[1])
                                            : sort_values(rewriter, x, true, keep);
    return true;
}

/* Which operand a value of the comparator is, where only that operand's result is used; or -1. */
static int lone_operand(const ir_rewriter *rewriter, const ir_node *node, const ir_value *value) {
    if (!value || value->node || value->region != node->regions[0]) return -1;
    EACH (i, node->results)
        if (i != value->index / 2 && is_used(rewriter, node, i)) return -1;
    return value->index / 2;
}

/* Where the one result in use can be read off its own sorted keys, replaces its row with it. */
static bool sort_alone(ir_rewriter *rewriter, const ir_node *node, sort_key key, ir_value **rows) {
    int plain = lone_operand(rewriter, node, key.value);
    int tied = key.descends ? -1 : lone_operand(rewriter, node, key_before_ties(key.value));
    if (plain >= 0)
        rows[plain] = sort_values(rewriter, rows[plain], key.descends, row_length(rows[0]));
    else if (tied >= 0 && has_room_for_ties(rows[tied]))
        rows[tied] = sort_floats(rewriter, rows[tied]);
    else
        return false;
    return true;
}

static void sort_together(ir_rewriter *rewriter, const ir_node *node, sort_key_list keys,
                          ir_value **rows) {
    ir_builder *b = rewriter->builder;
    ir_value *order = NULL;
    for (int i = keys.count - 1; i >= 0; i--) {
        ir_value *key = key_of_elements(rewriter, node->regions[0], keys.at[i].value,
                                        (ir_values){node->operands.count, rows});
        order = order_by_key(rewriter, order, key, keys.at[i].descends, row_length(key));
    }
    EACH (i, node->operands) {
        const ir_value *operand = node->operands.at[i];
        bool is_position = ir_is(operand, IR_IOTA) &&
                           ir_attr(operand->node, IOTA_DIMENSION) == ir_attr(node, SORT_DIMENSION);
        rows[i] = is_position ? ir_convert(b, order, operand->type.dtype)
                              : take_in_rows(b, rows[i], order);
    }
}

ir_value *swap_sorted_dimension(ir_builder *b, const ir_node *sort, ir_value *x) {
    int64_t dimension = ir_attr(sort, SORT_DIMENSION);
    ir_dims swap = ir_dims_range(0, x->type.rank);
    swap.at[dimension] = x->type.rank - 1;
    swap.at[x->type.rank - 1] = dimension;
    return ir_transpose(b, x, ir_dims_view(&swap));
}

bool lower_sort(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                ir_value **results) {
    ir_builder *b = rewriter->builder;
    sort_key_list keys = comparator_keys(b->module->memory, node->regions[0]);
    if (!keys.count || operands.at[0]->type.dims[ir_attr(node, SORT_DIMENSION)] > INT32_MAX)
        return false;
    EACH (i, operands) results[i] = swap_sorted_dimension(b, node, operands.at[i]);
    if (keys.count > 1 || !sort_alone(rewriter, node, keys.at[0], results))
        sort_together(rewriter, node, keys, results);
    EACH (i, operands) results[i] = swap_sorted_dimension(b, node, results[i]);
    return true;
}
