/* The transformations' own interfaces, and custom derivatives. */
#include "tests/tracer/rules.h"

FUNCTION(product_and_count) {
    out[0] = wf_mul(wf_mul(in[0], wf_stop_gradient(in[1])), in[2]);
    out[1] = wf_add(in[2], wf_int(1));
}

TRACED(transform, gradients_come_in_the_order_selected_beside_other_results) {
    wf_value out[2], gradients[2];
    wf_value_and_grad(product_and_count, NULL, WF_VALUES(wf_float(2), wf_float(3), wf_int(5)), 2,
                      out, "1,0", gradients);
    EXPECT(out[0], "f32[] 30");
    EXPECT(out[1], "i32[] 6");
    EXPECT(gradients[0], "f32[] 0");
    EXPECT(gradients[1], "f32[] 15");
}

FUNCTION(squares_and_sums) {
    out[0] = wf_add(wf_square(in[0]), wf_cumsum(in[0], 0));
}

FUNCTION(pull_back) {
    wf_pullback(*(wf_value *)user, in, out);
}

TRACED(transform, a_mapped_pullback_gives_the_jacobian) {
    wf_value result, jacobian;
    wf_value pullback =
        wf_vjp(squares_and_sums, NULL, WF_VALUES(array("f32[2] 3 4")), 1, &result, NULL);
    wf_vmap(pull_back, &pullback, WF_VALUES(wf_eye(WF_F32, 2)), 1, &jacobian, NULL, NULL);
    EXPECT(result, "f32[2] 12 23");
    EXPECT(jacobian, "f32[2,2] 7 0 1 9");
}

FUNCTION(plus_outer) {
    out[0] = wf_add(in[0], *(wf_value *)user);
}

/* x times the derivative of x + y for y, which is x and not 2x. */
FUNCTION(times_inner_derivative) {
    wf_value x = in[0], derivative;
    wf_grad(plus_outer, &x, 1, &x, NULL, &derivative);
    out[0] = wf_mul(x, derivative);
}

static wf_value derivative(wf_fn *function, wf_value x) {
    wf_grad(function, NULL, 1, &x, NULL, &x);
    return x;
}

TRACED(transform, nested_derivatives_are_kept_apart) {
    EXPECT(derivative(times_inner_derivative, wf_float(5)), "f32[] 1");
}

#define BODY(name, ...)       \
    FUNCTION(name) {          \
        out[0] = __VA_ARGS__; \
    }

BODY(largest, wf_max(in[0], 0))
BODY(product, wf_prod(in[0], 0))
BODY(rectified, wf_relu(in[0]))
BODY(softened, wf_softplus(in[0]))
BODY(zeroth_power, wf_pow(in[0], wf_float(0)))
BODY(narrowed, wf_cast(wf_square(wf_cast(in[0], WF_BF16)), WF_F32))

TRACED(transform, ties_and_zeros_follow_jax) {
    EXPECT(derivative(largest, array("f32[3] 2 1 2")), "f32[3] 0.5 0 0.5");
    EXPECT(derivative(product, array("f32[3] 2 0 5")), "f32[3] 0 10 0");
    EXPECT(derivative(rectified, wf_float(0)), "f32[] 0");
    EXPECT(derivative(softened, wf_float(0)), "f32[] 0.5");
    EXPECT(derivative(zeroth_power, wf_float(0)), "f32[] 0");
    EXPECT(derivative(narrowed, array("f64[] 3")), "f64[] 6");
}

/* x exp(y), which only its rules can differentiate. */
BODY(opaque, wf_stop_gradient(wf_mul(in[0], wf_exp(in[1]))))
BODY(opaque_tangent, wf_add(wf_mul(in[3], wf_exp(in[1])), wf_mul(in[4], in[2])))

FUNCTION(opaque_cotangents) {
    out[0] = wf_mul(in[3], wf_exp(in[1]));
    out[1] = wf_mul(in[3], in[2]);
}

FUNCTION(with_jvp_rule) {
    wf_custom_jvp(opaque, opaque_tangent, NULL, 2, in, 1, out);
}

FUNCTION(with_vjp_rule) {
    wf_custom_vjp(opaque, opaque_cotangents, NULL, 2, in, 1, out);
}

FUNCTION(rows_with_vjp_rule) {
    wf_vmap(with_vjp_rule, NULL, 2, in, 1, out, "0; _", NULL);
}

TRACED(transform, a_custom_jvp_serves_every_transformation) {
    check_all_rules((subject){with_jvp_rule, NULL, "[2] [2]"});
}

TRACED(transform, a_custom_vjp_serves_reverse_mode_and_survives_vmap) {
    check_reverse_mode((subject){with_vjp_rule, NULL, "[2] [2]"});
    check_reverse_mode((subject){rows_with_vjp_rule, NULL, "[3,2] [2]"});
    check_batching((subject){with_vjp_rule, NULL, "[2] [2]"});
}

FAILING(transform, a_custom_vjp_has_no_forward_mode, WF_ERROR_UNSUPPORTED,
        "no forward derivative") {
    check_forward_mode((subject){with_vjp_rule, NULL, "[2] [2]"});
}

FUNCTION(sum_and_second) {
    out[0] = wf_add(in[0], in[1]);
    out[1] = in[1];
}

TRACED(transform, vmap_places_its_results_axes) {
    wf_value in[] = {array("i32[3] 10 20 30"), array("i32[2] 1 2")}, out[2];
    wf_vmap(sum_and_second, NULL, 2, in, 2, out, "1=_", "-1; _");
    EXPECT(out[0], "i32[2,3] 11 21 31 12 22 32");
    EXPECT(out[1], "i32[2] 1 2");
    wf_vmap(sum_and_second, NULL, 2, in, 2, out, "0; _", NULL);
    EXPECT(out[1], "i32[3,2] 1 2 1 2 1 2");
}

FAILING(transform, mapped_sizes_must_agree, WF_ERROR_TYPE,
        "argument 0 is i32[3], and argument 1 is i32[2]") {
    wf_value out[2];
    wf_vmap(sum_and_second, NULL, WF_VALUES(array("i32[3] 1 2 3"), array("i32[2] 1 2")), 2, out,
            NULL, NULL);
}

FAILING(transform, a_mapped_result_needs_an_axis, WF_ERROR_TYPE,
        "result 0 depends on a mapped argument") {
    wf_value x = array("f32[2] 1 2");
    wf_vmap(rectified, NULL, 1, &x, 1, &x, NULL, "_");
}

FAILING(transform, grad_needs_a_scalar, WF_ERROR_TYPE,
        "wf_grad: the result to differentiate must be a scalar, not f32[2]") {
    derivative(rectified, array("f32[2] 1 2"));
}

FAILING(transform, an_integer_has_no_gradient, WF_ERROR_TYPE,
        "argument 0 is i32[], which has no gradient") {
    derivative(rectified, wf_int(1));
}

BODY(zeta_order, wf_zeta(in[0], wf_int(2)))

FAILING(transform, a_missing_derivative_is_named, WF_ERROR_UNSUPPORTED, "zeta has no derivative") {
    derivative(zeta_order, wf_float(1));
}
