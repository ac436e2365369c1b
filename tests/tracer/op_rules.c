/* Every op under jvp, grad, second derivatives and vmap. */
#include "tests/tracer/rules.h"

#include "ir/text/text.h"
#include "tracer/trace.h"

/* Arguments lie between 0.1 and 0.9. */
static wf_value centred(wf_value x) {
    return wf_mul(wf_sub(x, wf_float(0.5)), wf_int(2));
}

/* Integers from -1 to limit, so some are out of range, that differ across a batch. */
static wf_value indices(wf_value x, int limit) {
    return wf_sub(wf_cast(wf_mod(wf_mul(x, wf_int(97)), wf_int(limit + 2)), WF_I32), wf_int(1));
}

static wf_value parts(wf_value z) {
    return wf_stack(WF_VALUES(wf_real(z), wf_imag(z)), 0);
}

static wf_value well_conditioned(wf_value a) {
    return wf_add(a, wf_mul(wf_eye(WF_F64, wf_dim(a, -1)), wf_int(3)));
}

#define UNARY(op) RULES(op, "[2,2]", wf_##op(x))
#define SIGNED(op) RULES(op, "[6]", wf_##op(centred(x)))
#define BINARY(op) RULES(op, "[2,3] [3]", wf_##op(x, y))
#define ALONG(op) RULES(op, "[2,5,2]", wf_##op(centred(x), 1))
#define OVER(op) RULES(op, "[3,2,3]", wf_##op(centred(x), WF_AXES(0, -1)))
#define COMPLEX(op) RULES(complex_##op, "[3] [3]", parts(wf_##op(wf_complex(centred(x), y))))

UNARY(sqrt)
UNARY(rsqrt)
UNARY(log)
UNARY(lgamma)
UNARY(digamma)
SIGNED(neg)
SIGNED(abs)
SIGNED(sign)
SIGNED(floor)
SIGNED(round)
SIGNED(exp)
SIGNED(expm1)
SIGNED(log1p)
SIGNED(sin)
SIGNED(cos)
SIGNED(tan)
SIGNED(tanh)
SIGNED(asin)
SIGNED(acos)
SIGNED(atan)
SIGNED(sinh)
SIGNED(cosh)
SIGNED(asinh)
SIGNED(atanh)
SIGNED(erf)
SIGNED(erfc)
SIGNED(erfinv)
SIGNED(sigmoid)
SIGNED(relu)
SIGNED(elu)
SIGNED(gelu)
SIGNED(silu)
SIGNED(softplus)
RULES(cbrt, "[3]", wf_cbrt(wf_neg(x)))
RULES(acosh, "[3]", wf_acosh(wf_add(x, wf_int(1))))
RULES(polygamma, "[3]", wf_polygamma(wf_int(2), wf_add(x, wf_int(1))))
RULES(zeta, "[3]", wf_zeta(wf_float(2.5), wf_add(x, wf_int(1))))
RULES(integer_power, "[3]", wf_pow(wf_add(x, wf_int(1)), wf_int(-3)))
RULES(reduce_precision, "[3]", wf_reduce_precision(x, 11, 50))
RULES(where, "[2,3] [3] []", wf_where(wf_less(x, y), wf_square(x), wf_mul(y, z)))
BINARY(add)
BINARY(sub)
BINARY(mul)
BINARY(div)
BINARY(fmod)
BINARY(mod)
BINARY(pow)
BINARY(maximum)
BINARY(minimum)
BINARY(atan2)
BINARY(nextafter)
BINARY(logaddexp)

COMPLEX(abs)
COMPLEX(sign)
COMPLEX(conj)
COMPLEX(exp)
COMPLEX(log)
COMPLEX(sqrt)
COMPLEX(tanh)
COMPLEX(acosh)
RULES(complex_quotient, "[3] [3]", parts(wf_div(wf_cast(x, WF_C128), wf_complex(y, x))))
RULES(fft, "[2,3] [2,3]", parts(wf_fft(wf_complex(x, y), 2)))
RULES(ifft, "[2,3] [2,3]", parts(wf_ifft(wf_complex(x, y), 1)))
RULES(rfft, "[3,4]", parts(wf_rfft(x, 2)))
RULES(irfft_even, "[3] [3]", wf_irfft(wf_complex(x, y), 1, 4))
RULES(irfft_odd, "[2,3] [2,3]", wf_irfft(wf_complex(x, y), 2, 5))

RULES(broadcast, "[2,1]", wf_broadcast_to(x, WF_DIMS(2, 2, 3)))
RULES(transpose, "[2,3,2]", wf_reshape(wf_transpose(x, WF_DIMS(1, 2, 0)), WF_DIMS(4, 3)))
RULES(index, "[5,4]", wf_index(x, "4:0:-2, 1:3"))
RULES(update, "[5,3] [2]", wf_update(x, y, "1:3, 1"))
RULES(strided_update, "[5,3] []", wf_update(x, y, "::2, ::-2"))
RULES(pad, "[3,3] []", wf_pad(x, WF_ALL, 2, -1, y))
RULES(concatenate, "[2,1] [2,3]", wf_concatenate(WF_VALUES(x, y, x), 1))
RULES(slice_at, "[2,5] []", wf_slice_at(x, 1, indices(y, 5), 2))
RULES(update_at, "[2,5] [2,2] []", wf_update_at(x, 1, indices(z, 5), y))
RULES(take, "[2,4,2] [2,3]", wf_take(x, indices(y, 4), 1))
RULES(take_along_axis, "[2,4] [2,5]", wf_take_along_axis(x, indices(y, 4), 1))
RULES(gather, "[3,2,2] [5] [5]", wf_gather(x, WF_VALUES(indices(y, 3), indices(z, 2))))

#define SCATTER(name, mode) \
    RULES(name, "[3,2] [7,2] [7]", wf_scatter(x, WF_VALUES(indices(z, 3)), y, mode))
SCATTER(scatter_set, WF_SCATTER_SET)
SCATTER(scatter_add, WF_SCATTER_ADD)
SCATTER(scatter_mul, WF_SCATTER_MUL)
SCATTER(scatter_min, WF_SCATTER_MIN)
SCATTER(scatter_max, WF_SCATTER_MAX)

OVER(sum)
OVER(prod)
OVER(max)
OVER(min)
OVER(var)
OVER(logsumexp)
ALONG(softmax)
ALONG(log_softmax)
ALONG(cumsum)
ALONG(cumprod)
ALONG(cummax)
ALONG(cummin)
ALONG(sort)
RULES(top_k, "[2,5]", wf_top_k(x, 3, NULL))
RULES(argmax, "[3,4]", wf_take(x, wf_argmax(x, 0), 0))
RULES(argsort, "[5] [5]", wf_take(x, wf_argsort(y, 0), 0))

RULES(matmul, "[2,2,3] [3,2]", wf_matmul(x, y))
RULES(batched_matmul, "[2,2,3] [2,3,1]", wf_matmul(x, y))
RULES(einsum, "[2,3,2,2] [2,2,3,2]", wf_einsum("kibj,jbil->lbk", WF_VALUES(x, y)))
RULES(cholesky, "[2,3,3]", wf_cholesky(well_conditioned(x)))
RULES(complex_cholesky, "[3,3] [3,3]", parts(wf_cholesky(wf_complex(well_conditioned(x), y))))
RULES(solve, "[3,3] [3,2]", wf_solve_triangular(well_conditioned(x), y, WF_LOWER))
RULES(transposed_solve, "[3,3] [3]",
      wf_solve_triangular(x, y, WF_UPPER | WF_TRANSPOSED | WF_UNIT_DIAGONAL))

RULES(conv, "[2,4,3,2] [2,2,2,1]", wf_conv(x, y, "stride=2x1, padding=same"))
RULES(grouped_conv, "[2,4,5] [6,2,2]",
      wf_conv(x, y, "groups=2, channels=first, dilation=2, padding=1:-1"))
RULES(transposed_conv, "[1,3,2] [3,2,2]", wf_conv(x, y, "input_dilation=2, padding=2, stride=3"))
RULES(max_pool, "[1,5,4,2]", wf_max_pool(x, "size=3x2, stride=2, padding=same"))
RULES(avg_pool, "[2,7,1]", wf_avg_pool(x, "size=2, stride=3, dilation=2, padding=1:0"))
RULES(empty_arrays, "[0,2] [2,3]", wf_add(y, wf_sum(wf_matmul(wf_exp(x), y), 0)))

/* Only StableHLO text has a fused multiply-add. */
static wf_value fused_multiply_add(const wf_value *in) {
    static const char source[] = "func.func @main(%x: tensor<3xf64>, %y: tensor<3xf64>, %z: "
                                 "tensor<3xf64>) -> tensor<3xf64> {"
                                 "  %r = stablehlo.fma %x, %y, %z : tensor<3xf64>\n"
                                 "  return %r : tensor<3xf64>\n"
                                 "}";
    arena *memory = arena_create();
    wf_value result;
    trace_inline_module(ir_read(memory, "fma.mlir", source, sizeof source - 1), in, &result);
    arena_release(memory);
    return result;
}

RULES(fma, "[3] [3] [3]", fused_multiply_add(in))

RULES(i1e, "[8]", wf_i1e(wf_mul(centred(x), array("f64[8] 0 1 3 10 30 60 100 1000"))))
RULES(dot_general, "[3,2,4] [2,3,2]",
      wf_dot_general(x, y, WF_DIMS(0), WF_DIMS(-2), WF_DIMS(1), WF_DIMS(2), WF_F64))
RULES(matmul_in_another_type, "[2,3] [3]", parts(wf_matmul_as(x, y, WF_C128)))
