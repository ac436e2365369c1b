/* Matrix products, triangular solves, Cholesky factors and Fourier transforms. */
#include "tracer/matrices.h"

static bool can_sum_in(wf_dtype sum, wf_dtype term) {
    if (dtype_is(term, KIND_COMPLEX)) return dtype_is(sum, KIND_COMPLEX);
    if (dtype_is(term, KIND_FLOAT)) return dtype_is(sum, KIND_INEXACT);
    return sum != WF_BOOL || term == WF_BOOL;
}

/* `axes` are the first of a dot's attributes. */
static wf_value dot_in(wf_dtype dtype, ir_value *const given[2], const ir_ints *axes) {
    ir_type type = user_type(dtype, 0, NULL);
    ir_value *pair[2] = {given[0], given[1]};
    bool is_mixed = pair[0]->type.dtype != pair[1]->type.dtype;
    for (int i = 0; i < 2; i++) {
        if (!can_sum_in(dtype, pair[i]->type.dtype))
            error_raise(WF_ERROR_TYPE, "products of %s cannot be summed as %s", TYPE_TEXT(pair[i]),
                        dtypes[dtype].name);
        if (is_mixed) pair[i] = converted(pair[i], working_dtype(dtype));
    }
    ir_ints attrs[DOT_ATTRS] = {axes[0], axes[1], axes[2], axes[3], IR_INTS(false)};
    ir_request request = {IR_DOT,          {2, pair},      attrs,
                          .type_count = 1, .types = &type, .types_are_hints = true};
    return wrap(ir_build(builder(), &request)->results.at[0]);
}

static ir_ints user_axes_of(wf_value x, int count, const int64_t *axes) {
    ir_ints given = user_ints(count, axes), found = IR_NO_INTS;
    if (count > wf_rank(x))
        error_raise(WF_ERROR_TYPE, "%s does not have %d axes", TYPE_TEXT(unwrap(x)), count);
    EACH (i, given) found = ints_join(found, IR_INTS(user_axis(given.at[i], wf_rank(x))));
    return found;
}

wf_value wf_dot_general(wf_value x, wf_value y, int x_summed_count, const int64_t *x_summed,
                        int y_summed_count, const int64_t *y_summed, int x_batch_count,
                        const int64_t *x_batch, int y_batch_count, const int64_t *y_batch,
                        wf_dtype dtype) {
    BEGIN_OP(NO_VALUE);
    ir_value *pair[2] = {unwrap(x), unwrap(y)};
    ir_ints axes[] = {[DOT_LHS_BATCH] = user_axes_of(x, x_batch_count, x_batch),
                      [DOT_RHS_BATCH] = user_axes_of(y, y_batch_count, y_batch),
                      [DOT_LHS_CONTRACT] = user_axes_of(x, x_summed_count, x_summed),
                      [DOT_RHS_CONTRACT] = user_axes_of(y, y_summed_count, y_summed)};
    return dot_in(dtype, pair, axes);
}

wf_value wf_matmul(wf_value x, wf_value y) {
    BEGIN_OP(NO_VALUE);
    ir_values given = unwrap_promoted(WF_VALUES(x, y));
    return wf_matmul_as(wrap(given.at[0]), wrap(given.at[1]), given.at[0]->type.dtype);
}

wf_value wf_matmul_as(wf_value x, wf_value y, wf_dtype dtype) {
    BEGIN_OP(NO_VALUE);
    ir_value *pair[2] = {require_rank(unwrap(x), 1), require_rank(unwrap(y), 1)};
    int64_t columns = wf_dim(x, -1), rows = wf_dim(y, wf_rank(y) > 1 ? -2 : 0);
    if (columns != rows)
        error_raise(WF_ERROR_TYPE, "%s and %s do not fit: %lld columns meet %lld rows",
                    TYPE_TEXT(pair[0]), TYPE_TEXT(pair[1]), (long long)columns, (long long)rows);
    /* One right-hand matrix serves all the left's rows in one product, with no batch. */
    bool batched = wf_rank(x) > 1 && wf_rank(y) > 2;
    if (batched) broadcast_batches(pair);
    int left_rank = pair[0]->type.rank, right_rank = pair[1]->type.rank;
    ir_ints batch = ints_range(0, batched ? left_rank - 2 : 0);
    ir_ints axes[] = {batch, batch, IR_INTS(left_rank - 1),
                      IR_INTS(right_rank > 1 ? right_rank - 2 : 0)};
    return dot_in(dtype, pair, axes);
}

wf_value wf_cholesky(wf_value a) {
    BEGIN_OP(NO_VALUE);
    require_square(unwrap(a));
    wf_value wide = to_working(wrap(unwrap_inexact(a)));
    wf_value symmetric = wf_div(wf_add(wide, wf_conj(wf_swapaxes(wide, -1, -2))), wf_int(2));
    ir_value *factor = build_value(IR_CHOLESKY, IR_VALUES(unwrap(symmetric)), &IR_INTS(true));
    return from_working(wf_tril(wrap(factor), 0), wf_dtype_of(a));
}

wf_value wf_solve_triangular(wf_value a, wf_value b, int flags) {
    BEGIN_OP(NO_VALUE);
    if (flags & ~(WF_UPPER | WF_TRANSPOSED | WF_UNIT_DIAGONAL))
        error_raise(WF_ERROR_ARGUMENT, "%d is not a set of flags", flags);
    wf_dtype dtype = settled_dtype(promote_inexact(WF_VALUES(a, b)));
    ir_value *pair[2] = {require_square(unwrap_as(a, dtype)), require_rank(unwrap_as(b, dtype), 1)};
    bool is_vector = wf_rank(b) < wf_rank(a);
    if (is_vector) pair[1] = insert_axis(pair[1], wf_rank(b), 1);
    broadcast_batches(pair);
    ir_ints attrs[SOLVE_ATTRS] = {
        [SOLVE_LEFT_SIDE] = IR_INTS(true),
        [SOLVE_LOWER] = IR_INTS(!(flags & WF_UPPER)),
        [SOLVE_UNIT_DIAGONAL] = IR_INTS((flags & WF_UNIT_DIAGONAL) != 0),
        [SOLVE_TRANSPOSE] = IR_INTS(flags & WF_TRANSPOSED ? SOLVE_TRANSPOSED : SOLVE_PLAIN)};
    wf_value x = wrap(build_value(IR_TRIANGULAR_SOLVE, (ir_values){2, pair}, attrs));
    return is_vector ? wf_squeeze(x, -1) : x;
}

static wf_value fourier(ir_fft_kind kind, wf_value x, int axis_count, int64_t last_length) {
    if (axis_count < 1 || axis_count > 3)
        error_raise(WF_ERROR_ARGUMENT, "takes 1, 2 or 3 axes, not %d", axis_count);
    ir_value *value = require_rank(unwrap_inexact(x), axis_count);
    bool wide = dtype_part(value->type.dtype) == WF_F64;
    if (kind == FFT_REAL)
        value = converted(require_kind(value, KIND_FLOAT, "the operand"), wide ? WF_F64 : WF_F32);
    else
        value = converted(value, wide ? WF_C128 : WF_C64);
    ir_ints lengths = ints_part(shape_of(value), wf_rank(x) - axis_count, wf_rank(x));
    ir_ints attrs[FFT_ATTRS] = {IR_INTS(kind), ints_replace(lengths, axis_count - 1, last_length)};
    return wrap(build_value(IR_FFT, IR_VALUES(value), attrs));
}

wf_value wf_fft(wf_value x, int axis_count) {
    BEGIN_OP(NO_VALUE);
    return fourier(FFT_FORWARD, x, axis_count, wf_dim(x, -1));
}

wf_value wf_ifft(wf_value x, int axis_count) {
    BEGIN_OP(NO_VALUE);
    return fourier(FFT_INVERSE, x, axis_count, wf_dim(x, -1));
}

wf_value wf_rfft(wf_value x, int axis_count) {
    BEGIN_OP(NO_VALUE);
    return fourier(FFT_REAL, x, axis_count, wf_dim(x, -1));
}

wf_value wf_irfft(wf_value x, int axis_count, int64_t length) {
    BEGIN_OP(NO_VALUE);
    if (length < 1) error_raise(WF_ERROR_ARGUMENT, "the length is %lld", (long long)length);
    x = wf_pad(x, -1, 0, length / 2 + 1 - wf_dim(x, -1), wf_int(0));
    return fourier(FFT_INVERSE_REAL, x, axis_count, length);
}
