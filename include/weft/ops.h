/* Array ops for traced functions, with NumPy's names and broadcasting and JAX's type promotion.
 * Values are never freed, and a failure sticks to the trace: see trace.h. */
#ifndef WEFT_OPS_H
#define WEFT_OPS_H

#include "weft/trace.h"

/* ---- Creation ---- */

/* Weakly typed numbers: they take the type of what they meet, and are otherwise f32 and i32. */
WF_API wf_value wf_float(double number);
WF_API wf_value wf_int(int64_t number);

WF_API wf_value wf_constant(wf_dtype dtype, int rank, const int64_t *dims,
                            const void *data); /* copies the row-major elements */
WF_API wf_value wf_zeros(wf_dtype dtype, int rank, const int64_t *dims);
WF_API wf_value wf_ones(wf_dtype dtype, int rank, const int64_t *dims);
WF_API wf_value wf_full(wf_dtype dtype, int rank, const int64_t *dims, wf_value fill);
WF_API wf_value wf_zeros_like(wf_value x);
WF_API wf_value wf_ones_like(wf_value x);
WF_API wf_value wf_arange(wf_dtype dtype, int64_t count); /* 0, 1, ..., count - 1 */
WF_API wf_value wf_linspace(wf_dtype dtype, double first, double last, int64_t count);
WF_API wf_value wf_eye(wf_dtype dtype, int64_t size);

WF_API wf_value wf_cast(wf_value x, wf_dtype dtype);
/* The same bits as another type. A smaller type adds a last axis, and a larger one removes it. */
WF_API wf_value wf_bitcast(wf_value x, wf_dtype dtype);
/* The f32 numbers that an array of wf_weights_array stands for. "Q4_0", "Q4_1", "Q5_0", "Q5_1",
 * "Q8_0", "Q4_K", "Q5_K" and "Q6_K" turn u8[..., blocks, bytes of a block] into [..., numbers];
 * "F16", "BF16", "F32" and "F64" only cast. A product that is the one use never stores them. */
WF_API wf_value wf_dequantize(wf_value x, const char *format);
/* Rounds floats to i8 times an f32 scale, which each `block` neighbours along the axis share, and
 * gives that as f32. A block of 0 is the whole axis. A product along that axis with quantised
 * weights then sums integers. Derivatives pass through as if nothing were rounded. */
WF_API wf_value wf_quantize_activations(wf_value x, int axis, int64_t block);

/* ---- Elementwise ---- */

WF_API wf_value wf_add(wf_value x, wf_value y);
WF_API wf_value wf_sub(wf_value x, wf_value y);
WF_API wf_value wf_mul(wf_value x, wf_value y);
WF_API wf_value wf_div(wf_value x, wf_value y); /* integers give floats */
WF_API wf_value wf_floor_div(wf_value x, wf_value y);
WF_API wf_value wf_mod(wf_value x, wf_value y);  /* has the sign of y */
WF_API wf_value wf_fmod(wf_value x, wf_value y); /* has the sign of x */
WF_API wf_value wf_pow(wf_value x, wf_value y);  /* a wf_int exponent gives multiplications */
WF_API wf_value wf_maximum(wf_value x, wf_value y);
WF_API wf_value wf_minimum(wf_value x, wf_value y);
WF_API wf_value wf_clip(wf_value x, wf_value low, wf_value high);
WF_API wf_value wf_where(wf_value condition, wf_value yes, wf_value no);

WF_API wf_value wf_neg(wf_value x);
WF_API wf_value wf_abs(wf_value x);
WF_API wf_value wf_sign(wf_value x);
WF_API wf_value wf_square(wf_value x);
WF_API wf_value wf_floor(wf_value x);
WF_API wf_value wf_ceil(wf_value x);
WF_API wf_value wf_trunc(wf_value x);
WF_API wf_value wf_round(wf_value x); /* ties go to the even neighbour */
WF_API wf_value wf_nextafter(wf_value x, wf_value toward);
WF_API wf_value wf_reduce_precision(wf_value x, int exponent_bits, int mantissa_bits);

WF_API wf_value wf_sqrt(wf_value x);
WF_API wf_value wf_rsqrt(wf_value x);
WF_API wf_value wf_cbrt(wf_value x);
WF_API wf_value wf_exp(wf_value x);
WF_API wf_value wf_expm1(wf_value x);
WF_API wf_value wf_log(wf_value x);
WF_API wf_value wf_log1p(wf_value x);
WF_API wf_value wf_logaddexp(wf_value x, wf_value y);
WF_API wf_value wf_sin(wf_value x);
WF_API wf_value wf_cos(wf_value x);
WF_API wf_value wf_tan(wf_value x);
WF_API wf_value wf_asin(wf_value x);
WF_API wf_value wf_acos(wf_value x);
WF_API wf_value wf_atan(wf_value x);
WF_API wf_value wf_atan2(wf_value y, wf_value x);
WF_API wf_value wf_sinh(wf_value x);
WF_API wf_value wf_cosh(wf_value x);
WF_API wf_value wf_tanh(wf_value x);
WF_API wf_value wf_asinh(wf_value x);
WF_API wf_value wf_acosh(wf_value x);
WF_API wf_value wf_atanh(wf_value x);
WF_API wf_value wf_erf(wf_value x);
WF_API wf_value wf_erfc(wf_value x);
WF_API wf_value wf_erfinv(wf_value x);
WF_API wf_value wf_lgamma(wf_value x);
WF_API wf_value wf_digamma(wf_value x);
WF_API wf_value wf_polygamma(wf_value order, wf_value x);
WF_API wf_value wf_zeta(wf_value x, wf_value q); /* Hurwitz's */
WF_API wf_value wf_i1e(wf_value x);              /* the Bessel function I1(x) exp(-|x|) */

WF_API wf_value wf_equal(wf_value x, wf_value y);
WF_API wf_value wf_not_equal(wf_value x, wf_value y);
WF_API wf_value wf_less(wf_value x, wf_value y);
WF_API wf_value wf_less_equal(wf_value x, wf_value y);
WF_API wf_value wf_greater(wf_value x, wf_value y);
WF_API wf_value wf_greater_equal(wf_value x, wf_value y);
WF_API wf_value wf_isfinite(wf_value x);
WF_API wf_value wf_isnan(wf_value x);

/* Logical on bool, bitwise on integers. */
WF_API wf_value wf_and(wf_value x, wf_value y);
WF_API wf_value wf_or(wf_value x, wf_value y);
WF_API wf_value wf_xor(wf_value x, wf_value y);
WF_API wf_value wf_not(wf_value x);
WF_API wf_value wf_left_shift(wf_value x, wf_value bits);
WF_API wf_value wf_right_shift(wf_value x, wf_value bits); /* keeps the sign of signed types */
WF_API wf_value wf_popcount(wf_value x);
WF_API wf_value wf_leading_zeros(wf_value x);

WF_API wf_value wf_complex(wf_value real, wf_value imaginary);
WF_API wf_value wf_real(wf_value x);
WF_API wf_value wf_imag(wf_value x);
WF_API wf_value wf_conj(wf_value x);

/* ---- Sets of axes ---- */

/* One axis as it is, WF_AXES(0, 2) or WF_ALL. Around any of those, wf_keep asks a reduction to
 * keep the axes, with size 1: wf_mean(x, wf_keep(-1)). An op that takes an `int axis` refuses a
 * set. */
typedef int64_t wf_axes;
#define WF_ALL ((wf_axes)1 << 40)
#define WF_AXES(...) wf_axes_of(WF_DIMS(__VA_ARGS__))
WF_API wf_axes wf_axes_of(int count, const int64_t *axes);
WF_API wf_axes wf_keep(wf_axes axes);

/* ---- Shapes ---- */

WF_API wf_value wf_reshape(wf_value x, int rank, const int64_t *dims); /* one size may be -1 */
WF_API wf_value wf_broadcast_to(wf_value x, int rank, const int64_t *dims);
WF_API wf_value wf_expand_dims(wf_value x, int axis);
WF_API wf_value wf_squeeze(wf_value x, int axis);
/* The result's axis i is axes[i]. With 0, NULL the axes are reversed. */
WF_API wf_value wf_transpose(wf_value x, int count, const int64_t *axes);
WF_API wf_value wf_swapaxes(wf_value x, int first, int second);
WF_API wf_value wf_moveaxis(wf_value x, int from, int to);
WF_API wf_value wf_flip(wf_value x, wf_axes axes);
WF_API wf_value wf_roll(wf_value x, int64_t shift, int axis);
WF_API wf_value wf_repeat(wf_value x, int64_t times, int axis); /* a a b b */
WF_API wf_value wf_tile(wf_value x, int64_t times, int axis);   /* a b a b */
WF_API wf_value wf_concatenate(int count, const wf_value *parts, int axis);
WF_API wf_value wf_stack(int count, const wf_value *parts, int axis);
WF_API void wf_split(wf_value x, int axis, int count, wf_value *parts); /* of equal size */
/* Negative amounts cut. */
WF_API wf_value wf_pad(wf_value x, wf_axes axes, int64_t before, int64_t after, wf_value fill);
/* Zeros above, or below, a diagonal of the last two axes; the main one is 0. */
WF_API wf_value wf_tril(wf_value x, int64_t diagonal);
WF_API wf_value wf_triu(wf_value x, int64_t diagonal);

/* ---- Indexing and updates ---- */

/* x[index] and x with x[index] = value. The index is NumPy's, as a printf-style format:
 * wf_index(x, "%d, 1:-1, ..., ::2, None", row). */
WF_API wf_value wf_index(wf_value x, const char *index, ...) __attribute__((format(printf, 2, 3)));
WF_API wf_value wf_update(wf_value x, wf_value value, const char *index, ...)
    __attribute__((format(printf, 3, 4)));

/* start:stop along one axis. As in NumPy, negative ends count from the last and both are cut to
 * fit. */
WF_API wf_value wf_slice(wf_value x, int axis, int64_t start, int64_t stop);

/* A block whose start is known at run time, along one axis or along all. Starts are integer
 * scalars; a negative one counts from the end, and each is then moved so that the block fits. */
WF_API wf_value wf_slice_at(wf_value x, int axis, wf_value start, int64_t size);
WF_API wf_value wf_update_at(wf_value x, int axis, wf_value start, wf_value block);
WF_API wf_value wf_dynamic_slice(wf_value x, int count, const wf_value *starts, int rank,
                                 const int64_t *sizes);
WF_API wf_value wf_dynamic_update_slice(wf_value x, int count, const wf_value *starts,
                                        wf_value block);

/* Indexing by integer arrays. A negative index counts from the end. One that is still out of range
 * reads the nearest element, and writes nothing. */
WF_API wf_value wf_take(wf_value x, wf_value indices, int axis);
WF_API wf_value wf_take_along_axis(wf_value x, wf_value indices, int axis);

typedef enum {
    WF_SCATTER_SET = 0, /* one of the updates to an element wins */
    WF_SCATTER_ADD = 1,
    WF_SCATTER_MUL = 2,
    WF_SCATTER_MIN = 3,
    WF_SCATTER_MAX = 4
} wf_scatter_mode;

/* x[i, j, ...] for index arrays that broadcast together, and x with those elements updated. */
WF_API wf_value wf_gather(wf_value x, int count, const wf_value *indices);
WF_API wf_value wf_scatter(wf_value x, int count, const wf_value *indices, wf_value updates,
                           wf_scatter_mode mode);

/* ---- Reductions and sorting ---- */

/* Sums and products of bool and of small integers have 32 bits. */
WF_API wf_value wf_sum(wf_value x, wf_axes axes);
WF_API wf_value wf_prod(wf_value x, wf_axes axes);
WF_API wf_value wf_max(wf_value x, wf_axes axes);
WF_API wf_value wf_min(wf_value x, wf_axes axes);
WF_API wf_value wf_any(wf_value x, wf_axes axes);
WF_API wf_value wf_all(wf_value x, wf_axes axes);
WF_API wf_value wf_mean(wf_value x, wf_axes axes);
WF_API wf_value wf_var(wf_value x, wf_axes axes); /* divides by the count */
WF_API wf_value wf_std(wf_value x, wf_axes axes);
WF_API wf_value wf_logsumexp(wf_value x, wf_axes axes);
/* The first such position, as i32, row-major over the axes. A NaN wins. */
WF_API wf_value wf_argmax(wf_value x, wf_axes axes);
WF_API wf_value wf_argmin(wf_value x, wf_axes axes);

WF_API wf_value wf_cumsum(wf_value x, int axis);
WF_API wf_value wf_cumprod(wf_value x, int axis);
WF_API wf_value wf_cummax(wf_value x, int axis);
WF_API wf_value wf_cummin(wf_value x, int axis);

/* Stable and ascending, with NaNs last. Positions are i32. */
WF_API wf_value wf_sort(wf_value x, int axis);
WF_API wf_value wf_argsort(wf_value x, int axis);
/* The k largest along the last axis, in descending order. `positions` may be NULL. */
WF_API wf_value wf_top_k(wf_value x, int64_t k, wf_value *positions);

/* ---- Linear algebra ---- */

WF_API wf_value wf_matmul(wf_value x, wf_value y);
/* The same, with products and sums in `dtype`, which the result has: i32 for i8, say. The operands'
 * types may differ. Floats of fewer than 32 bits are summed in f32, and rounded once. */
WF_API wf_value wf_matmul_as(wf_value x, wf_value y, wf_dtype dtype);
/* The same over any axes, which are paired in order. The result has the batch axes, then x's
 * others, then y's: wf_dot_general(x, y, WF_DIMS(2), WF_DIMS(1), WF_DIMS(0), WF_DIMS(0), WF_F32).
 */
WF_API wf_value wf_dot_general(wf_value x, wf_value y, int x_summed_count, const int64_t *x_summed,
                               int y_summed_count, const int64_t *y_summed, int x_batch_count,
                               const int64_t *x_batch, int y_batch_count, const int64_t *y_batch,
                               wf_dtype dtype);
/* wf_einsum("bqd,bkd->bqk", WF_VALUES(q, k)). Operands are contracted from left to right. */
WF_API wf_value wf_einsum(const char *subscripts, int count, const wf_value *operands);

/* The lower triangular L with L L^H = (a + a^H) / 2; NaN if that is not positive definite. */
WF_API wf_value wf_cholesky(wf_value a);

enum { WF_LOWER = 0, WF_UPPER = 1, WF_TRANSPOSED = 2, WF_UNIT_DIAGONAL = 4 };

/* The x with a x = b, reading one triangle of a. `flags` is an or of the above; b is a matrix, or
 * a vector if it has fewer axes than a. */
WF_API wf_value wf_solve_triangular(wf_value a, wf_value b, int flags);

/* The ascending eigenvalues of (a + a^H) / 2, and their vectors as columns. Here and in the SVD, a
 * pointer may be NULL, and a large matrix needs LAPACK when the program runs. */
WF_API wf_value wf_eigh(wf_value a, wf_value *vectors);
/* The descending s with a = u diag(s) vh. There is a column of u and a row of vh for each, or in
 * the full SVD both are square. */
WF_API wf_value wf_svd(wf_value a, wf_value *u, wf_value *vh);
WF_API wf_value wf_svd_full(wf_value a, wf_value *u, wf_value *vh);

/* Over the last 1, 2 or 3 axes. `length` is the size of the last axis of wf_irfft's result. */
WF_API wf_value wf_fft(wf_value x, int axis_count);
WF_API wf_value wf_ifft(wf_value x, int axis_count);
WF_API wf_value wf_rfft(wf_value x, int axis_count);
WF_API wf_value wf_irfft(wf_value x, int axis_count, int64_t length);

/* ---- Neural networks ---- */

WF_API wf_value wf_relu(wf_value x);
WF_API wf_value wf_leaky_relu(wf_value x, double slope);
WF_API wf_value wf_elu(wf_value x);
WF_API wf_value wf_gelu(wf_value x); /* the tanh form */
WF_API wf_value wf_silu(wf_value x);
WF_API wf_value wf_sigmoid(wf_value x);
WF_API wf_value wf_softplus(wf_value x);
WF_API wf_value wf_softmax(wf_value x, wf_axes axes);
WF_API wf_value wf_log_softmax(wf_value x, wf_axes axes);
WF_API wf_value wf_one_hot(wf_value indices, int64_t classes, wf_dtype dtype); /* on a last axis */

/* softmax(q k^T * scale) v, for each head. q is [batch..., queries, heads, depth], and k and v are
 * [batch..., keys, groups, depth], where each group serves an equal run of the heads; v's depth,
 * which the result has, may differ. Only the first `length` keys count: it is an integer, or one
 * for each of the batch, or no value for all. Options are text, or NULL: "causal, window=128".
 *   causal   a query sees no key after its own position
 *   window   nor one that is this far from it, or further
 *   queries  last (the default): they stand at the last positions of the length, as when they have
 *            just been added to a cache; or first: from position 0
 * A scale of 0 stands for 1 / sqrt(depth). A query that sees no key gives zeros. */
WF_API wf_value wf_attention(wf_value q, wf_value k, wf_value v, wf_value length, double scale,
                             const char *options);

/* x is [batch, spatial..., channels] and the kernel [spatial..., in / groups, out]. Options are
 * text, or NULL: "stride=2, padding=same". A number is for every spatial axis; 2x1 gives each its
 * own.
 *   stride          1, and for pooling the size
 *   padding         valid (the default), same, a number, or before:after
 *   dilation        of the window
 *   channels        last (the default), or first: [batch, channels, spatial...], and a kernel of
 *                   [out, in / groups, spatial...]
 *   size            pooling only, and required there
 *   groups          convolution only
 *   input_dilation  convolution only: it makes a transposed convolution
 * An average counts padding as zeros. */
WF_API wf_value wf_conv(wf_value x, wf_value kernel, const char *options);
WF_API wf_value wf_max_pool(wf_value x, const char *options);
WF_API wf_value wf_avg_pool(wf_value x, const char *options);

/* ---- Effects ---- */

/* Prints a line each time the program runs, with each {} replaced by the next value. */
WF_API void wf_print(const char *format, int count, const wf_value *values);

#endif
