/* shard_map over some axes: nested, with constraints, and under the transformations. */
#include "tests/tracer/rules.h"

static const char *const MESH = "a=2,b=2";

static wf_value over(const char *axes, wf_fn *function, int count, const wf_value *in,
                     const char *in_specs, const char *out_specs) {
    wf_value result;
    wf_shard_map_over(function, NULL, count, in, 1, &result, MESH, axes, in_specs, out_specs);
    return result;
}

#define BODY(name, ...)       \
    FUNCTION(name) {          \
        out[0] = __VA_ARGS__; \
    }

BODY(same, in[0])
BODY(place, wf_add(in[0], wf_mul(wf_axis_index("a+b"), wf_int(10))))
BODY(places, over(NULL, place, 1, in, "b", "b"))
BODY(inner_total, wf_psum(wf_square(in[0]), "b"))
BODY(totals, over("b", inner_total, 1, in, "b", "_"))
BODY(total_of_totals, wf_psum(wf_square(over("b", inner_total, 1, in, "b", "_")), "a"))
BODY(outer_total, wf_psum(wf_mul(in[0], in[1]), "a"))
BODY(outer_total_inside, over("b", outer_total, 2, in, "b; _", "b"))
BODY(constrained_product,
     wf_psum(wf_matmul(wf_constrain(in[0], NULL, "_,b"), wf_constrain(in[1], NULL, "b,_")), "a"))

FUNCTION(rows_apart) {
    wf_pmap(inner_total, NULL, 1, in, 1, out, NULL, NULL, NULL);
}

TRACED(nested_maps, each_map_cuts_along_its_own_axes) {
    wf_value x = array("i32[4] 1 2 3 6");
    EXPECT(over("a", places, 1, &x, "a", "a"), "i32[4] 1 12 23 36");
    EXPECT(over("a", totals, 1, &x, "a", "a"), "i32[2] 5 45");
    EXPECT(over("a", total_of_totals, 1, &x, "a", "_"), "i32[1] 2050");
    EXPECT(over("a", rows_apart, 1, &x, "a", "a"), "i32[4] 5 5 45 45");
    EXPECT(over("a", outer_total_inside, WF_VALUES(x, array("i32[1] 2")), "a; _", "_"),
           "i32[2] 8 16");
}

RULES(nested_sums, "[4]", over("a", total_of_totals, 1, &x, "a", "_"))
RULES(an_outer_axis_inside, "[4] [1]", over("a", outer_total_inside, WF_VALUES(x, y), "a; _", "_"))
RULES(constraints_inside, "[2,4] [4,2]",
      over("a", constrained_product, WF_VALUES(x, y), "_,a; a", "_"))

/* The arguments are a weight, which is whole, and data. */
BODY(inner_loss, wf_psum(wf_sum(wf_mul(wf_square(in[0]), in[1]), WF_ALL), "b"))
BODY(loss, over("b", inner_loss, 2, in, "_; b", "_"))

FUNCTION(gradient) {
    wf_grad(loss, NULL, 2, in, "0", out);
}

FUNCTION(own_gradient) {
    wf_grad(loss, NULL, WF_VALUES(wf_pvary(in[0], "a"), in[1]), "0", out);
}

TRACED(nested_maps, a_gradient_between_two_maps_is_summed_once_over_each) {
    wf_value in[] = {array("f32[1] 3"), array("f32[4] 1 10 100 1000")};
    EXPECT(over("a", gradient, 2, in, "_; a", "_"), "f32[1] 6666");
    EXPECT(over("a", own_gradient, 2, in, "_; a", "a"), "f32[2] 66 6600");
}

static void map_four(const char *axes, wf_fn *function, const char *in_spec, const char *out_spec) {
    over(axes, function, WF_VALUES(array("i32[4] 1 2 3 4")), in_spec, out_spec);
}

FAILING(nested_maps, what_varies_outside_varies_after_an_inner_map, WF_ERROR_SHARDING,
        "result 0 may differ between devices along a") {
    map_four("a", totals, "a", "_");
}

FAILING(nested_maps, an_automatic_axis_has_no_collectives, WF_ERROR_SHARDING,
        "wf_psum: b is automatic here") {
    map_four("a", inner_total, "a", "a");
}

FAILING(nested_maps, an_axis_is_mapped_once, WF_ERROR_SHARDING, "b is manual already") {
    map_four("b", totals, "b", "b");
}

FAILING(nested_maps, some_axis_must_be_left, WF_ERROR_SHARDING,
        "every axis of the mesh a=2,b=2 is manual already") {
    map_four(NULL, places, "a", "a+b");
}

FAILING(nested_maps, specs_name_only_the_maps_axes, WF_ERROR_SHARDING,
        "the spec \"a+b\" names b, but the map is only over a") {
    map_four("a", same, "a+b", "a");
}

BODY(cut_by_a, wf_constrain(in[0], NULL, "a"))
BODY(cut_elsewhere, wf_constrain(in[0], "c=4", "c"))

FAILING(nested_maps, a_constraint_names_no_manual_axis, WF_ERROR_SHARDING,
        "names a, which is manual here") {
    map_four("a", cut_by_a, "a", "a");
}

FAILING(nested_maps, there_is_one_mesh_inside, WF_ERROR_SHARDING, "the mesh cannot be c=4") {
    map_four("a", cut_elsewhere, "a", "a");
}
