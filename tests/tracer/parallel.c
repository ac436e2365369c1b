/* shard_map, pmap and the collectives, on the interpreter's simulated devices. */
#include "tests/tracer/rules.h"

static const char *const MESH = "a=2,b=2";

static wf_value mapped(wf_fn *function, int count, const wf_value *in, const char *in_specs,
                       const char *out_specs) {
    wf_value result;
    wf_shard_map(function, NULL, count, in, 1, &result, MESH, in_specs, out_specs);
    return result;
}

#define BODY(name, ...)       \
    FUNCTION(name) {          \
        out[0] = __VA_ARGS__; \
    }

BODY(place, wf_add(in[0], wf_mul(wf_axis_index("b+a"), wf_int(wf_axis_size("a+b") * 10))))
BODY(total, wf_psum(wf_square(in[0]), "a"))
BODY(average, wf_pmean(in[0], "a+b"))
BODY(spread, wf_sub(wf_pmax(in[0], "b"), wf_pmin(in[0], "b")))
BODY(gathered, wf_all_gather(wf_square(in[0]), "b", 0))
BODY(scattered, wf_psum_scatter(wf_square(in[0]), "a", -1))
BODY(exchanged, wf_all_to_all(wf_square(in[0]), "a", 1, 0))
BODY(shifted, wf_ppermute(wf_square(in[0]), "a+b", WF_DIMS(1, 2, 3, -1)))
BODY(layer, wf_add(wf_psum(wf_matmul(in[0], in[1]), "b"), in[2]))
BODY(unreduced, in[0])

TRACED(parallel, collectives_give_their_definitions) {
    wf_value x = array("i32[4] 1 2 3 6"), square = array("i32[2,2] 1 2 3 4");
    EXPECT(mapped(place, 1, &x, "a+b", "a+b"), "i32[4] 1 82 43 126");
    EXPECT(mapped(total, 1, &x, "a+b", "b"), "i32[2] 10 40");
    EXPECT(mapped(average, 1, &x, "a+b", NULL), "f32[1] 3");
    EXPECT(mapped(spread, 1, &x, "a+b", "a"), "i32[2] 1 3");
    EXPECT(mapped(gathered, 1, &x, "b", "_"), "i32[4] 1 4 9 36");
    EXPECT(mapped(scattered, 1, &square, "a", "_,a"), "i32[1,2] 10 20");
    EXPECT(mapped(exchanged, 1, &square, "a", "_,a"), "i32[2,2] 1 4 9 16");
    EXPECT(mapped(shifted, 1, &x, "a+b", "a+b"), "i32[4] 0 1 4 9");
}

RULES(psum, "[4]", mapped(total, 1, &x, "a+b", "b"))
RULES(psum_of_a_whole_value, "[2]", mapped(total, 1, &x, "_", "_"))
RULES(pmax_and_pmin, "[4]", mapped(spread, 1, &x, "a+b", "a"))
RULES(all_gather, "[4]", mapped(gathered, 1, &x, "b", "_"))
RULES(psum_scatter, "[2,2]", mapped(scattered, 1, &x, "a", "_,a"))
RULES(all_to_all, "[2,2]", mapped(exchanged, 1, &x, "a", "_,a"))
RULES(ppermute, "[4]", mapped(shifted, 1, &x, "a+b", "a+b"))
RULES(tensor_parallel_layer, "[2,4] [4,2] [2]", mapped(layer, WF_VALUES(x, y, z), "a,b; b; _", "a"))
RULES(constraint, "[2,2]", wf_constrain(wf_square(x), MESH, "b,?"))

FUNCTION(plus_outer) {
    out[0] = wf_mul(wf_add(in[0], wf_psum(in[0], "i")), *(wf_value *)user);
}

static wf_value rows_on_devices(wf_value x, wf_value outer) {
    wf_pmap(plus_outer, &outer, 1, &x, 1, &x, "i=3", "1", NULL);
    return x;
}

TRACED(parallel, pmap_drops_the_axis_and_may_use_outer_values) {
    EXPECT(rows_on_devices(array("i32[2,3] 1 2 3 4 5 6"), array("i32[2] 1 10")),
           "i32[3,2] 7 190 8 200 9 210");
}

RULES(pmap, "[2,3] [2]", rows_on_devices(x, y))

BODY(rows_total, wf_psum(wf_all_gather(in[0], "b", 0), "a"))

FUNCTION(total_by_rows) {
    wf_vmap(rows_total, NULL, 1, in, 1, out, NULL, NULL);
}

TRACED(parallel, collectives_work_under_a_vmap_inside) {
    EXPECT(mapped(total_by_rows, WF_VALUES(array("i32[2,4] 1 2 3 4 5 6 7 8")), "_,a+b", "_"),
           "i32[2,2] 4 6 12 14");
}

/* The arguments are a weight, which is whole, and data. */
BODY(local_loss, wf_sum(wf_mul(wf_square(in[0]), in[1]), WF_ALL))

FUNCTION(mean_loss) {
    local_loss(in, out, user);
    out[0] = wf_add(wf_pmean(out[0], "a"), wf_sum(in[0], WF_ALL));
}

FUNCTION(summed_gradient) {
    wf_grad(local_loss, NULL, 2, in, "0", out);
}

FUNCTION(gradient_of_mean) {
    wf_grad(mean_loss, NULL, 2, in, "0", out);
}

FUNCTION(own_gradient) {
    wf_grad(local_loss, NULL, WF_VALUES(wf_pvary(in[0], "a"), in[1]), "0", out);
}

FUNCTION(mean_of_own_gradients) {
    own_gradient(in, out, user);
    out[0] = wf_pmean(out[0], "a");
}

FUNCTION(mean_of_summed_gradient) {
    summed_gradient(in, out, user);
    out[0] = wf_pmean(wf_mul(out[0], wf_float(0.1)), "a");
}

static wf_value on_weight_and_data(wf_fn *function, const char *out_spec) {
    return mapped(function, WF_VALUES(array("f32[1] 3"), array("f32[2] 1 10")), "_; a", out_spec);
}

TRACED(parallel, the_gradient_for_a_whole_value_is_summed_unless_it_is_made_to_vary) {
    EXPECT(on_weight_and_data(summed_gradient, "_"), "f32[1] 66");
    EXPECT(on_weight_and_data(gradient_of_mean, "_"), "f32[1] 34");
    EXPECT(on_weight_and_data(own_gradient, "a"), "f32[2] 6 60");
    EXPECT(on_weight_and_data(mean_of_own_gradients, "_"), "f32[1] 33");
}

RULES(gradient_inside, "[1] [2]", mapped(gradient_of_mean, WF_VALUES(x, y), "_; a", "_"))

BODY(clipped_cotangent, wf_minimum(in[2], wf_int(20)))

FUNCTION(clipped_loss) {
    wf_value weight;
    wf_custom_vjp(unreduced, clipped_cotangent, NULL, 1, in, 1, &weight);
    local_loss((wf_value[]){weight, in[1]}, out, user);
}

FUNCTION(clipped_gradient) {
    wf_grad(clipped_loss, NULL, 2, in, "0", out);
}

TRACED(parallel, a_custom_rule_sees_the_whole_cotangent) {
    EXPECT(on_weight_and_data(clipped_gradient, "_"), "f32[1] 20");
}

/* The weight comes to vary in the first step, so later gradients must not be summed. */
FUNCTION(local_step) {
    wf_value gradient;
    wf_grad(local_loss, NULL, WF_VALUES(in[0], *(wf_value *)user), "0", &gradient);
    out[0] = wf_add(gradient, *(wf_value *)user);
}

FUNCTION(local_steps) {
    wf_value data = in[1];
    wf_fori(wf_int(0), wf_int(2), local_step, &data, 1, in, out);
}

TRACED(parallel, loop_state_that_comes_to_vary_does_so_throughout) {
    EXPECT(on_weight_and_data(local_steps, "a"), "f32[2] 15 1410");
}

FAILING(parallel, averaging_a_summed_gradient_is_refused, WF_ERROR_SHARDING,
        "wf_pmean: this gradient is already summed over a") {
    on_weight_and_data(mean_of_summed_gradient, "_");
}

FAILING(parallel, a_varying_result_cannot_be_declared_whole, WF_ERROR_SHARDING,
        "result 0 may differ between devices along b") {
    mapped(unreduced, WF_VALUES(array("i32[4] 1 2 3 4")), "a+b", "a");
}

FAILING(parallel, a_result_that_varies_through_a_loop_cannot_be_whole, WF_ERROR_SHARDING,
        "may differ between devices along a") {
    on_weight_and_data(local_steps, "_");
}

FAILING(parallel, a_collective_needs_a_shard_map, WF_ERROR_SHARDING,
        "the axis \"a\" exists only inside") {
    wf_psum(wf_int(1), "a");
}

FAILING(parallel, a_collective_needs_its_axis, WF_ERROR_SHARDING, "\"i\"") {
    wf_value x = array("i32[2] 1 2");
    wf_shard_map(plus_outer, &x, 1, &x, 1, &x, MESH, NULL, NULL);
}

FAILING(parallel, blocks_must_divide, WF_ERROR_SHARDING,
        "argument 0 is i32[3], which \"a\" does not divide") {
    mapped(unreduced, WF_VALUES(array("i32[3] 1 2 3")), "a", "a");
}

FAILING(parallel, pmap_needs_a_row_for_each_device, WF_ERROR_SHARDING,
        "has size 2, but the mesh i=3 has 3 devices") {
    rows_on_devices(array("i32[1,2] 1 2"), wf_int(1));
}

FAILING(parallel, a_mesh_is_needed, WF_ERROR_SHARDING, "no mesh was named") {
    wf_constrain(wf_int(1), NULL, "");
}
