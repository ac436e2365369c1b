/* chlo.ragged_dot: a dot whose left operand is cut into groups along one dimension, by sizes known
 * only at run time. A loop takes a tile of one group at a time, so the work follows the operands'
 * sizes and not the number of groups. */
#include "ir/expand/imported.h"
#include "ir/expand/linalg/matrices.h"
#include "support/integer.h"

#include <math.h>

enum { LHS, RHS, RESULT, ARRAYS, NOWHERE = -1 };

/* Which dimension of each array a dimension of the left operand is. */
typedef struct {
    int in[ARRAYS];
} axis;

typedef struct {
    ir_builder *builder;
    ir_value *operands[2];
    ir_ints attrs[DOT_ATTRS]; /* of a tile's dot, whose right operand has no group dimension */
    axis ragged, group;
    /* Where the sizes are not one list, they have a list for each place along these. */
    axis leading[WF_MAX_RANK];
    int leading_count;
    int64_t length, groups, tile;
} ragged_dot;

/* The part of each array that a step takes. */
typedef struct {
    ir_value *starts[ARRAYS][WF_MAX_RANK];
    ir_dims sizes[ARRAYS];
} blocks;

static void require(bool holds, const char *what) {
    if (!holds) error_raise(WF_ERROR_TYPE, "chlo.ragged_dot: %s", what);
}

static bool sums_groups(const ragged_dot *dot) {
    return dot->ragged.in[RESULT] == NOWHERE;
}

/* A group of s rows costs (s / tile + 1/2) (tile + p), if fetching its matrix takes as long as p
 * rows do; that is least at the root of 2 s p. */
static int64_t tile_length(int64_t length, int64_t groups) {
    const double rows_for_a_fetch = 48; /* an estimate for a matrix that is not in cache */
    enum { ROW_MULTIPLE = 12 };         /* which register tiles of 4, 6 or 12 rows divide */
    double rows = (double)length / (double)groups;
    int64_t tile = (int64_t)ceil(fmin(sqrt(2 * rows * rows_for_a_fetch), 2 * rows));
    return min_i64(tile > ROW_MULTIPLE ? round_up(tile, ROW_MULTIPLE) : tile, length);
}

static axis axis_of(const ir_ints *attrs, int64_t dimension, bool result_has_groups) {
    ir_ints batch = attrs[DOT_LHS_BATCH], summed = attrs[DOT_LHS_CONTRACT];
    int place = ir_ints_find(summed, dimension);
    if (place >= 0)
        return (axis){{(int)dimension, (int)attrs[DOT_RHS_CONTRACT].at[place], NOWHERE}};
    place = ir_ints_find(batch, dimension);
    if (place >= 0)
        return (axis){
            {(int)dimension, (int)attrs[DOT_RHS_BATCH].at[place], result_has_groups + place}};
    place = batch.count;
    for (int d = 0; d < dimension; d++)
        place += ir_ints_find(batch, d) < 0 && ir_ints_find(summed, d) < 0;
    return (axis){{(int)dimension, NOWHERE, result_has_groups + place}};
}

/* The batch dimensions, and then those of the ragged one's own sort that come before it. */
static void find_leading_axes(ragged_dot *dot, const ir_ints *attrs, ir_type sizes) {
    if (sizes.rank == 1) return;
    ir_dims leading = ir_dims_of(attrs[DOT_LHS_BATCH]);
    ir_ints summed = attrs[DOT_LHS_CONTRACT];
    int ragged = dot->ragged.in[LHS];
    if (sums_groups(dot)) {
        for (int i = 0; summed.at[i] != ragged; i++) ir_dims_push(&leading, summed.at[i]);
    } else {
        for (int d = 0; d < ragged; d++)
            if (axis_of(attrs, d, false).in[RHS] == NOWHERE) ir_dims_push(&leading, d);
    }
    require(sizes.rank == leading.count + 1, "the group sizes have the wrong rank");
    EACH (i, leading) {
        require(sizes.dims[i] == dot->operands[LHS]->type.dims[leading.at[i]],
                "the group sizes have the wrong shape");
        dot->leading[dot->leading_count++] = axis_of(attrs, leading.at[i], sums_groups(dot));
    }
}

static ir_value *without_groups(const ragged_dot *dot, ir_value *rhs) {
    ir_dims shape = {0};
    for (int d = 0; d < rhs->type.rank; d++)
        if (d != dot->group.in[RHS]) ir_dims_push(&shape, rhs->type.dims[d]);
    return ir_reshape(dot->builder, rhs, ir_dims_view(&shape));
}

static ir_value *product_of(const ragged_dot *dot, ir_value *lhs, ir_value *rhs, wf_dtype dtype) {
    ir_value *operands[] = {lhs, without_groups(dot, rhs)};
    ir_request request = {IR_DOT,
                          {2, operands},
                          dot->attrs,
                          .type_count = 1,
                          .types = &(ir_type){.dtype = dtype},
                          .types_are_hints = true};
    return import_op(dot->builder, IR_DOT, "chlo.ragged_dot", request, operands).at[0];
}

static void narrow_to(blocks *part, axis along, ir_value *start, int64_t size) {
    for (int array = 0; array < ARRAYS; array++) {
        if (along.in[array] == NOWHERE) continue;
        part->starts[array][along.in[array]] = start;
        part->sizes[array].at[along.in[array]] = size;
    }
}

static ir_value *block_of(ir_builder *builder, const blocks *part, int array, ir_value *x) {
    return ir_dynamic_slice(builder, x, (ir_values){x->type.rank, part->starts[array]},
                            ir_dims_view(&part->sizes[array]));
}

static ir_value *select_along(ir_builder *builder, ir_value *mask, int dimension, ir_value *yes,
                              ir_value *no) {
    mask = ir_broadcast(builder, mask, ir_shape(yes->type), IR_INTS(dimension));
    return ir_select(builder, mask, yes, no);
}

/* Adds to the result what one tile gives, where `is_inside` marks the rows of its group. */
static ir_value *with_tile(const ragged_dot *dot, const blocks *part, ir_value *is_inside,
                           ir_value *result) {
    ir_builder *builder = dot->builder;
    ir_value *factors[2];
    for (int side = LHS; side <= RHS; side++) {
        factors[side] = block_of(builder, part, side, dot->operands[side]);
        if (sums_groups(dot)) /* on both sides, or another group's infinity would give NaN */
            factors[side] = select_along(builder, is_inside, dot->ragged.in[side], factors[side],
                                         ir_fill_int(builder, factors[side]->type, 0));
    }
    ir_value *old = block_of(builder, part, RESULT, result);
    ir_value *made = product_of(dot, factors[LHS], factors[RHS], result->type.dtype);
    made = ir_reshape(builder, made, ir_shape(old->type));
    made = sums_groups(dot) ? ir_binary(builder, IR_ADD, old, made)
                            : select_along(builder, is_inside, dot->ragged.in[RESULT], made, old);
    return ir_dynamic_update_slice(builder, result, made,
                                   (ir_values){result->type.rank, part->starts[RESULT]});
}

static ir_value *spread_compare(ir_builder *builder, ir_direction direction, ir_value *list,
                                ir_value *scalar) {
    return ir_compare(builder, direction, list, spread_like(builder, scalar, list));
}

/* Goes through the rows up to the last of `ends`, each of which is where a group stops. */
static ir_value *with_groups(const ragged_dot *dot, blocks part, ir_value *ends, ir_value *result) {
    ir_builder *builder = dot->builder;
    ir_value *first = index_constant(builder, 0);
    ir_value *total = ir_reduce(builder, IR_MAXIMUM, ends, IR_INTS(0));
    ir_region *regions[2];
    ir_begin_region(builder);
    ir_value *row = ir_parameter(builder, first->type);
    ir_parameter(builder, result->type);
    regions[0] = ir_end_region(builder, IR_VALUES(ir_compare(builder, IR_LT, row, total)));

    ir_begin_region(builder);
    row = ir_parameter(builder, first->type);
    ir_value *so_far = ir_parameter(builder, result->type);
    ir_value *is_done = ir_convert(builder, spread_compare(builder, IR_LE, ends, row), WF_I32);
    ir_value *group = ir_reduce(builder, IR_ADD, is_done, IR_INTS(0));
    ir_value *end = ir_reshape(builder, line_at(builder, ends, 0, group), IR_NO_INTS);
    /* The last tile moves back to fit. */
    ir_value *start =
        ir_binary(builder, IR_MINIMUM, row, index_constant(builder, dot->length - dot->tile));
    end = ir_binary(builder, IR_MINIMUM, end,
                    ir_binary(builder, IR_ADD, start, index_constant(builder, dot->tile)));
    ir_value *rows = ir_iota(builder, ir_tensor(WF_I32, IR_INTS(dot->tile)), 0);
    rows = ir_binary(builder, IR_ADD, rows, spread_like(builder, start, rows));
    ir_value *is_reached = spread_compare(builder, IR_GE, rows, row);
    ir_value *is_inside =
        ir_binary(builder, IR_AND, is_reached, spread_compare(builder, IR_LT, rows, end));
    narrow_to(&part, dot->ragged, start, dot->tile);
    narrow_to(&part, dot->group, group, 1);
    regions[1] = ir_end_region(builder, IR_VALUES(end, with_tile(dot, &part, is_inside, so_far)));
    ir_request loop = {IR_WHILE, IR_VALUES(first, result), .region_count = 2, .regions = regions};
    return ir_build(builder, &loop)->results.at[1];
}

/* [lists, groups] of i32. A negative size counts as 0, and no group goes past the operand. */
static ir_value *group_ends(const ragged_dot *dot, ir_value *sizes) {
    ir_builder *builder = dot->builder;
    sizes = ir_reshape(builder, ir_convert(builder, sizes, WF_I64),
                       IR_INTS(ir_elements(sizes->type) / dot->groups, dot->groups));
    ir_value *length = ir_fill_int(builder, sizes->type, dot->length);
    sizes = ir_binary(builder, IR_MAXIMUM, sizes, ir_fill_int(builder, sizes->type, 0));
    sizes = ir_binary(builder, IR_MINIMUM, sizes, length);
    ir_value *ends = running_reduction(builder, IR_ADD, sizes, 1, false);
    return ir_convert(builder, ir_binary(builder, IR_MINIMUM, ends, length), WF_I32);
}

static ir_value *with_all_groups(const ragged_dot *dot, ir_value *sizes, ir_value *result) {
    ir_builder *builder = dot->builder;
    ir_value *ends = group_ends(dot, sizes), *zero = index_constant(builder, 0);
    const ir_value *arrays[ARRAYS] = {dot->operands[LHS], dot->operands[RHS], result};
    blocks part;
    for (int array = 0; array < ARRAYS; array++) {
        part.sizes[array] = ir_dims_of(ir_shape(arrays[array]->type));
        for (int d = 0; d < WF_MAX_RANK; d++) part.starts[array][d] = zero;
    }
    counted_loop lists = begin_counting(builder, ends->type.dims[0], IR_VALUES(result));
    ir_value *rest = lists.index;
    for (int i = dot->leading_count - 1; i >= 0; i--) {
        ir_value *size = index_constant(builder, sizes->type.dims[i]);
        narrow_to(&part, dot->leading[i], ir_binary(builder, IR_REMAINDER, rest, size), 1);
        rest = ir_binary(builder, IR_DIVIDE, rest, size);
    }
    ends = ir_reshape(builder, line_at(builder, ends, 0, lists.index), IR_INTS(dot->groups));
    return end_counting(builder, &lists, IR_VALUES(with_groups(dot, part, ends, lists.state[0])))
        .at[0];
}

/* The right operand's dimension numbers, once its group dimension is gone. */
static ir_ints renumbered(arena *memory, ir_ints dimensions, int group) {
    int64_t *numbers = COPY_ARRAY(memory, int64_t, dimensions.at, dimensions.count);
    EACH (i, dimensions) {
        require(group == NOWHERE || numbers[i] != group, "the group dimension has another role");
        numbers[i] -= group != NOWHERE && numbers[i] > group;
    }
    return (ir_ints){dimensions.count, numbers};
}

static ragged_dot described(ir_builder *builder, const ir_request *request) {
    static const int64_t no_tf32 = 0;
    arena *memory = builder->module->memory;
    const ir_ints *attrs = request->attrs;
    ir_value *const *in = request->operands.at;
    ir_ints ragged = attrs[RAGGED_DIMENSIONS], group = attrs[RAGGED_GROUP_DIMENSIONS];
    require(ragged.count == 1 && ragged.at[0] >= 0 && ragged.at[0] < in[LHS]->type.rank,
            "it needs one ragged dimension");
    require(in[2]->type.rank && dtype_is(in[2]->type.dtype, KIND_INTEGER),
            "the group sizes must be a list of integers");
    bool is_summed = ir_ints_find(attrs[DOT_LHS_CONTRACT], ragged.at[0]) >= 0;
    bool is_free = !is_summed && ir_ints_find(attrs[DOT_LHS_BATCH], ragged.at[0]) < 0;
    ragged_dot dot = {builder,
                      {in[LHS], in[RHS]},
                      .group = {{NOWHERE, NOWHERE, is_summed ? 0 : NOWHERE}},
                      .length = in[LHS]->type.dims[ragged.at[0]],
                      .groups = in[2]->type.dims[in[2]->type.rank - 1]};
    require(group.count == is_free, "only ragged rows have a group dimension, and then one");
    if (is_free) {
        require(group.at[0] >= 0 && group.at[0] < in[RHS]->type.rank &&
                    in[RHS]->type.dims[group.at[0]] == dot.groups,
                "the group dimension does not match the group sizes");
        dot.group.in[RHS] = (int)group.at[0];
    }
    dot.attrs[DOT_LHS_BATCH] = attrs[DOT_LHS_BATCH];
    dot.attrs[DOT_LHS_CONTRACT] = attrs[DOT_LHS_CONTRACT];
    dot.attrs[DOT_RHS_BATCH] = renumbered(memory, attrs[DOT_RHS_BATCH], dot.group.in[RHS]);
    dot.attrs[DOT_RHS_CONTRACT] = renumbered(memory, attrs[DOT_RHS_CONTRACT], dot.group.in[RHS]);
    dot.attrs[DOT_ALLOW_TF32] = (ir_ints){1, &no_tf32};
    return dot;
}

ir_value *import_ragged_dot(ir_builder *builder, const ir_request *request) {
    ragged_dot dot = described(builder, request);
    ir_type type = request->types[0];
    /* The dot with a single group checks the dimension numbers, and shows the result's shape. */
    ir_value *rhs = dot.operands[RHS], *sizes = request->operands.at[2];
    if (dot.group.in[RHS] != NOWHERE) {
        ir_dims one = ir_dims_of(ir_shape(rhs->type));
        one.at[dot.group.in[RHS]] = 1;
        rhs = ir_fill_int(builder, ir_tensor(rhs->type.dtype, ir_dims_view(&one)), 0);
    }
    ir_value *plain = product_of(&dot, dot.operands[LHS], rhs, type.dtype);
    bool has_groups = dot.group.in[RESULT] != NOWHERE;
    /* Groups of a batch dimension change nothing. */
    if (!has_groups && dot.group.in[RHS] == NOWHERE) return plain;
    ir_dims shape = ir_dims_filled(has_groups, dot.groups);
    EACH (d, ir_shape(plain->type)) ir_dims_push(&shape, plain->type.dims[d]);
    bool sums_in_f32 = has_groups && dtype_is_short_float(type.dtype);
    ir_value *result =
        ir_fill_int(builder, ir_tensor(sums_in_f32 ? WF_F32 : type.dtype, ir_dims_view(&shape)), 0);

    dot.ragged = axis_of(request->attrs, request->attrs[RAGGED_DIMENSIONS].at[0], has_groups);
    find_leading_axes(&dot, request->attrs, sizes->type);
    if (dot.length > INT32_MAX || ir_elements(sizes->type) > INT32_MAX)
        error_raise(WF_ERROR_LIMIT, "chlo.ragged_dot is past the limit of 2^31 rows or groups");
    if (dot.length && ir_elements(sizes->type)) {
        dot.tile = tile_length(dot.length, dot.groups);
        result = with_all_groups(&dot, sizes, result);
    }
    return ir_convert(builder, result, type.dtype);
}
