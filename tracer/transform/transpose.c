/* The transposes of ops that are linear in an operand. */
#include "support/integer.h"
#include "tracer/transform/derivative.h"

bool has_transpose(const ir_node *node, const flow *active) {
    if (node->op == IR_TRIANGULAR_SOLVE) return !flow_of(active, node->operands.at[0]);
    if (node->op == IR_TRIDIAGONAL_SOLVE) {
        ir_value *const *bands = node->operands.at;
        return !flow_of(active, bands[0]) && !flow_of(active, bands[1]) &&
               !flow_of(active, bands[2]);
    }
    if (node->op == IR_SELECT_AND_SCATTER) return selected_extremum(node) != IR_OP_COUNT;
    return node->op == IR_DOT || node->op == IR_CONVOLUTION || is_linear(node) || is_scaling(node);
}

static ir_value *zero_element(const ir_value *like) {
    return scalar_int(like->type.dtype, 0);
}

static ir_value *sum_of_all(ir_value *x) {
    return ir_reduce(builder(), IR_ADD, x, ints_range(0, x->type.rank));
}

static ir_value *broadcast_cotangent(site at, ir_value *cotangent) {
    ir_ints dimensions = at.node->attrs[BROADCAST_DIMENSIONS], shape = shape_of(at.in.at[0]);
    ir_ints summed = IR_NO_INTS, sources = IR_NO_INTS;
    for (int axis = 0; axis < cotangent->type.rank; axis++) {
        int source = ir_ints_find(dimensions, axis);
        if (source >= 0 && shape.at[source] == cotangent->type.dims[axis])
            sources = ints_join(sources, IR_INTS(source));
        else
            summed = ints_join(summed, IR_INTS(axis));
    }
    if (summed.count) cotangent = ir_reduce(builder(), IR_ADD, cotangent, summed);
    return ir_broadcast(builder(), cotangent, shape, sources);
}

static ir_value *slice_cotangent(site at, ir_value *cotangent) {
    ir_ints starts = at.node->attrs[SLICE_STARTS], strides = at.node->attrs[SLICE_STRIDES];
    int64_t high[WF_MAX_RANK];
    EACH (i, starts) {
        int64_t count = cotangent->type.dims[i];
        high[i] = at.in.at[0]->type.dims[i] - starts.at[i] -
                  (count ? (count - 1) * strides.at[i] + 1 : 0);
    }
    /* Like the slice, it is recorded even where it changes nothing. */
    ir_ints attrs[] = {starts, {starts.count, high}, ints_plus(strides, -1)};
    ir_request pad = {IR_PAD, IR_VALUES(cotangent, zero_element(cotangent)), .attrs = attrs};
    return ir_build(builder(), &pad)->results.at[0];
}

static ir_value *pad_cotangent(site at, int operand, ir_value *cotangent) {
    const ir_ints *attrs = at.node->attrs;
    if (operand == 1) {
        ir_value *is_padding =
            repeat_op(at, IR_VALUES(zeros(at.in.at[0]->type), number_like(at.in.at[1], 1)));
        return sum_of_all(unwrap(wf_where(wrap(is_padding), wrap(cotangent), wf_int(0))));
    }
    int rank = cotangent->type.rank;
    if (!ir_elements(cotangent->type)) return NULL;
    int64_t low[WF_MAX_RANK], high[WF_MAX_RANK];
    for (int i = 0; i < rank; i++) {
        low[i] = -attrs[PAD_LOW].at[i];
        high[i] = -attrs[PAD_HIGH].at[i];
    }
    ir_value *inner = ir_pad(builder(), cotangent, zero_element(cotangent), (ir_ints){rank, low},
                             (ir_ints){rank, high}, ints_fill(rank, 0));
    return ir_slice(builder(), inner, ints_fill(rank, 0), shape_of(inner),
                    ints_plus(attrs[PAD_INTERIOR], 1));
}

static ir_value *concatenate_cotangent(site at, int operand, ir_value *cotangent) {
    int axis = (int)ir_attr(at.node, CONCATENATE_DIMENSION);
    int64_t start = 0;
    for (int i = 0; i < operand; i++) start += at.in.at[i]->type.dims[axis];
    return ir_slice_along(builder(), cotangent, axis, start,
                          start + at.in.at[operand]->type.dims[axis]);
}

static ir_value *update_cotangent(site at, int operand, ir_value *cotangent) {
    ir_values starts = values_from(at.in, 2);
    if (operand == 1) return ir_dynamic_slice(builder(), cotangent, starts, shape_of(at.in.at[1]));
    return ir_dynamic_update_slice(builder(), cotangent, zeros(at.in.at[1]->type), starts);
}

ir_value *clamped_indices(const ir_ints *attrs, ir_value *indices, ir_ints shape, ir_ints sizes) {
    ir_ints axes = attrs[INDEXING_INDEX_MAP];
    if (!axes.count) return indices;
    wf_dtype dtype = indices->type.dtype;
    value_list lasts = {0};
    EACH (i, axes) {
        int64_t last = shape.at[axes.at[i]] - sizes.at[axes.at[i]];
        values_push(&lasts, scalar_int(dtype, min_i64(last, greatest_of(dtype))));
    }
    ir_value *last = lasts.at[0];
    if (axes.count > 1)
        last = ir_broadcast(builder(), stack_last(VALUES_OF(lasts)), shape_of(indices),
                            attrs[INDEXING_VECTOR_DIM]);
    return unwrap(wf_clip(wrap(indices), wf_int(0), wrap(last)));
}

/* The most slices of a gather that can hold one and the same element. */
static int64_t most_overlaps(const ir_ints *attrs, const ir_value *indices) {
    ir_ints apart = ints_join(attrs[INDEXING_INDICES_BATCH], attrs[INDEXING_VECTOR_DIM]);
    return ints_product(ints_pick(shape_of(indices), ints_others(indices->type.rank, apart)));
}

/* A gather moves a slice that does not fit, where a scatter would drop it. */
static ir_value *gather_cotangent(site at, ir_value *cotangent) {
    const ir_ints *attrs = at.node->attrs;
    ir_value *indices =
        clamped_indices(attrs, at.in.at[1], shape_of(at.in.at[0]), attrs[GATHER_SLICE_SIZES]);
    /* A scatter rounds after each term, so in 16 bits a long sum of equal ones stops growing. */
    wf_dtype dtype = cotangent->type.dtype;
    if (most_overlaps(attrs, indices) > (int64_t)2 << dtypes[dtype].mantissa_bits)
        dtype = working_dtype(dtype);
    return build_scatter(IR_ADD, zeros(ir_tensor(dtype, shape_of(at.in.at[0]))), indices,
                         converted(cotangent, dtype), attrs);
}

ir_value *gather_under_updates(site at, ir_value *x) {
    ir_ints attrs[GATHER_ATTRS];
    for (int i = 0; i < INDEXING_ATTRS; i++) attrs[i] = at.node->attrs[i];
    ir_value *indices = at.in.at[1], *updates = at.in.at[2];
    ir_ints window = attrs[INDEXING_WINDOW_DIMS], sizes = ints_fill(x->type.rank, 1);
    ir_ints windowed = ints_others(
        x->type.rank, ints_join(attrs[INDEXING_COLLAPSED_DIMS], attrs[INDEXING_OPERAND_BATCH]));
    EACH (i, window)
        sizes = ints_replace(sizes, (int)windowed.at[i], updates->type.dims[window.at[i]]);
    attrs[GATHER_SLICE_SIZES] = sizes;
    wf_value fits =
        wf_equal(wrap(indices), wrap(clamped_indices(attrs, indices, shape_of(x), sizes)));
    int64_t vector_axis = attrs[INDEXING_VECTOR_DIM].at[0];
    if (vector_axis < indices->type.rank) fits = wf_all(fits, vector_axis);
    ir_value *found = build_value(IR_GATHER, IR_VALUES(x, indices), attrs);
    return ir_select(builder(), spread_back(unwrap(fits), shape_of(found), window), found,
                     zeros(found->type));
}

/* Where updates replace, only the last to land on an element counts. Scattering their numbers shows
 * which that is. */
static ir_value *scatter_cotangent(site at, int operand, ir_value *cotangent) {
    bool adds = combiner_of(at.node) != SCATTER_REPLACES;
    ir_value *indices = at.in.at[1], *updates = at.in.at[2];
    if (operand == 0)
        return adds ? cotangent
                    : repeat_op(at, IR_VALUES(cotangent, indices, zeros(updates->type)));
    ir_value *under = gather_under_updates(at, cotangent);
    if (combiner_of(at.node) == IR_SUBTRACT) return ir_unary(builder(), IR_NEGATE, under);
    if (adds) return under;
    int64_t count = ir_elements(updates->type);
    wf_dtype dtype = count > INT32_MAX ? WF_I64 : WF_I32;
    ir_value *numbers = ir_reshape(builder(), unwrap(wf_arange(dtype, count)), shape_of(updates));
    ir_value *winners =
        build_scatter(SCATTER_REPLACES, zeros(ir_tensor(dtype, shape_of(cotangent))), indices,
                      numbers, at.node->attrs);
    ir_value *has_won = ir_compare(builder(), IR_EQ, gather_under_updates(at, winners), numbers);
    return ir_select(builder(), has_won, under, zeros(under->type));
}

static ir_value *dot_cotangent(site at, int operand, ir_value *cotangent) {
    const ir_ints *attrs = at.node->attrs;
    ir_ints batch[2] = {attrs[DOT_LHS_BATCH], attrs[DOT_RHS_BATCH]};
    ir_ints summed[2] = {attrs[DOT_LHS_CONTRACT], attrs[DOT_RHS_CONTRACT]}, free[2];
    for (int i = 0; i < 2; i++)
        free[i] = ints_others(at.in.at[i]->type.rank, ints_join(batch[i], summed[i]));
    int other = 1 - operand, middle = batch[0].count + free[0].count;
    ir_value *factor = converted(at.in.at[other], cotangent->type.dtype);
    /* The product has the other operand's contracted axes in their own order. */
    ir_ints restored = IR_NO_INTS, leading = ints_range(0, batch[0].count);
    for (int axis = 0; axis < factor->type.rank; axis++) {
        int pair = ir_ints_find(summed[other], axis);
        if (pair >= 0) restored = ints_join(restored, IR_INTS(summed[operand].at[pair]));
    }
    ir_value *product = operand == 0 ? ir_dot(builder(), cotangent, factor, leading, batch[1],
                                              ints_range(middle, cotangent->type.rank), free[1])
                                     : ir_dot(builder(), factor, cotangent, batch[0], leading,
                                              free[0], ints_range(leading.count, middle));
    ir_ints rest = operand == 0 ? ints_join(free[0], restored) : ints_join(restored, free[1]);
    return ir_transpose(builder(), product, ints_inverse(ints_join(batch[operand], rest)));
}

/* Transforms of complex numbers are symmetric matrices. The real ones keep half a spectrum, in
 * which every term but the first and the Nyquist term stands for two. */
static ir_value *fourier_cotangent(site at, ir_value *cotangent) {
    ir_ints lengths = at.node->attrs[FFT_LENGTHS];
    int64_t length = lengths.at[lengths.count - 1];
    wf_value g = wrap(cotangent);
    if (ir_attr(at.node, FFT_KIND) == FFT_REAL)
        return unwrap(wf_fft(wf_pad(g, -1, 0, length - wf_dim(g, -1), wf_int(0)), lengths.count));
    if (ir_attr(at.node, FFT_KIND) != FFT_INVERSE_REAL) return repeat_op(at, IR_VALUES(cotangent));
    wf_value twice_position = wf_mul(wf_arange(WF_I64, length / 2 + 1), wf_int(2));
    wf_value weight = wf_where(wf_fmod(twice_position, wf_int(length)), wf_int(2), wf_int(1));
    wf_value spectrum = wf_conj(wf_rfft(g, lengths.count));
    return unwrap(wf_div(wf_mul(spectrum, weight), wf_int(ints_product(lengths))));
}

static ir_value *solve_cotangent(site at, ir_value *cotangent) {
    ir_ints attrs[SOLVE_ATTRS];
    for (int i = 0; i < SOLVE_ATTRS; i++) attrs[i] = at.node->attrs[i];
    int64_t kind = ir_attr(at.node, SOLVE_TRANSPOSE);
    attrs[SOLVE_TRANSPOSE] = IR_INTS(kind == SOLVE_PLAIN ? SOLVE_TRANSPOSED : SOLVE_PLAIN);
    ir_value *a = kind == SOLVE_ADJOINT ? unwrap(wf_conj(wrap(at.in.at[0]))) : at.in.at[0];
    return build_value(IR_TRIANGULAR_SOLVE, IR_VALUES(a, cotangent), attrs);
}

static ir_value *collective_cotangent(const ir_node *node, ir_value *cotangent) {
    ir_op op = node->op == IR_ALL_GATHER       ? IR_REDUCE_SCATTER
               : node->op == IR_REDUCE_SCATTER ? IR_ALL_GATHER
                                               : node->op;
    ir_ints attrs[ALL_TO_ALL_ATTRS] = {0};
    int count = ir_ops[op].attrs;
    for (int i = 0; i < count; i++) attrs[i] = node->attrs[count - 1 - i];
    if (op == IR_PERMUTE) {
        int64_t *swapped = NEW_ARRAY(scratch(), int64_t, attrs[0].count);
        EACH (i, attrs[0]) swapped[i] = attrs[0].at[i ^ 1];
        attrs[0].at = swapped;
    }
    ir_region *sum =
        ir_ops[op].regions ? ir_combiner(builder(), IR_ADD, cotangent->type.dtype) : NULL;
    ir_request request = {op,
                          IR_VALUES(cotangent),
                          attrs,
                          .region_count = sum != NULL,
                          .regions = &sum,
                          .spmd = node->spmd};
    return ir_build(builder(), &request)->results.at[0];
}

static ir_value *elementwise_cotangent(site at, int operand, ir_value *cotangent) {
    wf_value g = wrap(cotangent), zero = wf_int(0);
    bool was_complex = dtype_is(at.in.at[0]->type.dtype, KIND_COMPLEX);
    switch (at.node->op) {
    case IR_SELECT:
        return unwrap(
            wf_where(wrap(at.in.at[0]), operand == 1 ? g : zero, operand == 1 ? zero : g));
    case IR_CONVERT:
    case IR_REAL: return cotangent;
    case IR_IMAG: return was_complex ? unwrap(wf_complex(zero, wf_neg(g))) : NULL;
    case IR_COMPLEX: return unwrap(operand == 0 ? wf_real(g) : wf_neg(wf_imag(g)));
    case IR_REDUCE_PRECISION: return repeat_op(at, IR_VALUES(cotangent));
    default: return elementwise_term(at, operand, cotangent);
    }
}

/* The initial value starts each sum, and fills the padding too. */
static ir_value *window_start_cotangent(site at, ir_value *cotangent) {
    ir_value *counts =
        repeat_op(at, IR_VALUES(zeros(at.in.at[0]->type), number_like(at.in.at[1], 1)));
    return sum_of_all(ir_binary(builder(), IR_MULTIPLY, counts, cotangent));
}

static ir_value *selection_cotangent(site at, int operand, ir_value *cotangent) {
    if (operand != 1) return operand ? sum_of_all(cotangent) : NULL;
    return pick_in_windows(selected_extremum(at.node), at.in.at[0], cotangent, at.node->attrs,
                           shape_of(at.in.at[1]));
}

/* The result may still need converting to the operand's element type. */
static ir_value *transpose_op(site at, int operand, ir_value *cotangent) {
    const ir_ints *attrs = at.node->attrs;
    const ir_value *x = at.in.at[0];
    switch (at.node->op) {
    case IR_BROADCAST: return broadcast_cotangent(at, cotangent);
    case IR_RESHAPE: return ir_reshape(builder(), cotangent, shape_of(x));
    case IR_TRANSPOSE: return ir_transpose(builder(), cotangent, ints_inverse(attrs[0]));
    case IR_SLICE: return slice_cotangent(at, cotangent);
    case IR_REVERSE:
    case IR_CONSTRAINT: return repeat_op(at, IR_VALUES(cotangent));
    case IR_PAD: return pad_cotangent(at, operand, cotangent);
    case IR_CONCATENATE: return concatenate_cotangent(at, operand, cotangent);
    case IR_DYNAMIC_SLICE:
        return ir_dynamic_update_slice(builder(), zeros(x->type), cotangent, values_from(at.in, 1));
    case IR_DYNAMIC_UPDATE_SLICE: return update_cotangent(at, operand, cotangent);
    case IR_GATHER: return gather_cotangent(at, cotangent);
    case IR_SCATTER: return scatter_cotangent(at, operand, cotangent);
    case IR_REDUCE:
        return operand ? sum_of_all(cotangent) : spread_back(cotangent, shape_of(x), attrs[0]);
    case IR_REDUCE_WINDOW:
        return operand ? window_start_cotangent(at, cotangent)
                       : window_sum_cotangent(at, cotangent);
    case IR_SELECT_AND_SCATTER: return selection_cotangent(at, operand, cotangent);
    case IR_DOT: return dot_cotangent(at, operand, cotangent);
    case IR_CONVOLUTION: return convolution_cotangent(at, operand, cotangent);
    case IR_FFT: return fourier_cotangent(at, cotangent);
    case IR_TRIANGULAR_SOLVE: return solve_cotangent(at, cotangent);
    case IR_TRIDIAGONAL_SOLVE: return tridiagonal_cotangent(at, cotangent);
    case IR_TO_HOST: return ir_unary(builder(), IR_TO_DEVICE, cotangent);
    case IR_TO_DEVICE: return ir_unary(builder(), IR_TO_HOST, cotangent);
    case IR_BARRIER:
    case IR_VARY: return cotangent;
    default:
        if (ir_class_of(at.node) == CLASS_COLLECTIVE)
            return collective_cotangent(at.node, cotangent);
        return elementwise_cotangent(at, operand, cotangent);
    }
}

ir_value *operand_cotangent(site at, int operand, ir_values cotangents) {
    /* Linear ops with several results give one for each operand. */
    ir_value *cotangent = cotangents.at[cotangents.count > 1 ? operand : 0];
    if (!cotangent || !ir_elements(at.in.at[operand]->type)) return NULL;
    cotangent = transpose_op(at, operand, cotangent);
    return cotangent ? converted(cotangent, at.in.at[operand]->type.dtype) : NULL;
}
