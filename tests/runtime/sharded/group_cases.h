/* Meshes of one device, and groups of unequal size, for the tests of each back end. */
#ifndef WEFT_TESTS_RUNTIME_SHARDED_GROUP_CASES_H
#define WEFT_TESTS_RUNTIME_SHARDED_GROUP_CASES_H

#include "tests/runtime/helpers.h"
#include "tests/runtime/sharded/counting.h"

#define COMBINER(op)                                 \
    "({ ^bb0(%a: tensor<f32>, %b: tensor<f32>):\n"   \
    "  %c = stablehlo." op " %a, %b : tensor<f32>\n" \
    "  stablehlo.return %c : tensor<f32> })\n"
#define ALONE "replica_groups = dense<0> : tensor<1x1xi64>"
#define SAME_TYPE " : (tensor<4xf32>) -> tensor<4xf32>\n"

/* Gives its argument back through every collective, plus three things that are zero. */
static const char bare_collectives[] =
    "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {\n"
    "%0 = \"stablehlo.all_reduce\"(%x) " COMBINER(
        "add") "{" ALONE "}" SAME_TYPE
               "%1 = \"stablehlo.reduce_scatter\"(%0) " COMBINER(
                   "maximum") "{scatter_dimension = 0 : i64, " ALONE "}" SAME_TYPE
                              "%2 = \"stablehlo.all_gather\"(%1) {all_gather_dim = 0 : i64, " ALONE
                              "}" SAME_TYPE "%3 = \"stablehlo.all_to_all\"(%2) {split_dimension = "
                              "0 : i64, concat_dimension = 0 : i64,"
                              " split_count = 1 : i64, " ALONE "}" SAME_TYPE
                              "%4 = \"stablehlo.collective_permute\"(%3)"
                              " {source_target_pairs = dense<0> : tensor<1x2xi64>}" SAME_TYPE
                              "%5 = \"stablehlo.collective_permute\"(%3)"
                              " {source_target_pairs = dense<> : tensor<0x2xi64>}" SAME_TYPE
                              "%6 = stablehlo.partition_id : tensor<ui32>\n"
                              "%7 = stablehlo.replica_id : tensor<ui32>\n"
                              "%8 = stablehlo.add %6, %7 : tensor<ui32>\n"
                              "%9 = stablehlo.convert %8 : (tensor<ui32>) -> tensor<f32>\n"
                              "%10 = stablehlo.broadcast_in_dim %9, dims = [] : (tensor<f32>) -> "
                              "tensor<4xf32>\n"
                              "%11 = stablehlo.add %4, %5 : tensor<4xf32>\n"
                              "%12 = stablehlo.add %10, %11 : tensor<4xf32>\n"
                              "return %12 : tensor<4xf32> }";

/* The first mesh is not used. */
static const char unequal_groups[] =
    "sdy.mesh @unused = <[\"a\"=2]>\n"
    "sdy.mesh @mesh = <[\"i\"=4]>\n"
    "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {\n"
    "%0 = sdy.manual_computation(%x) in_shardings=[<@mesh, [{\"i\"}]>]"
    " out_shardings=[<@mesh, [{\"i\"}]>] manual_axes={\"i\"} (%y: tensor<1xf32>) {\n"
    "%1 = \"stablehlo.all_reduce\"(%y) " COMBINER(
        "add") "{replica_groups = dense<[[2, -1, -1], [3, 0, 1]]> : tensor<2x3xi64>, "
               "use_global_device_ids}"
               " : (tensor<1xf32>) -> tensor<1xf32>\n"
               "sdy.return %1 : tensor<1xf32> }" SAME_TYPE "return %0 : tensor<4xf32> }";

static inline void through_every_collective(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value x = wf_pmin(wf_pmax(wf_pmean(wf_psum(in[0], "i"), "i"), "i"), "i");
    x = wf_all_to_all(wf_psum_scatter(wf_all_gather(x, "i", 0), "i", 0), "i", 0, 0);
    x = wf_add(wf_ppermute(x, "i", WF_DIMS(0)), wf_ppermute(x, "i", WF_DIMS(-1)));
    out[0] = wf_add(x, wf_axis_index("i"));
}

static inline void map_over_one_device(const wf_value *in, wf_value *out, void *user) {
    wf_value mapped, rows;
    wf_shard_map(through_every_collective, user, 1, in, 1, &mapped, "i=1", "i", "i");
    mapped = wf_reshape(mapped, WF_DIMS(1, 4));
    wf_pmap(through_every_collective, user, 1, &mapped, 1, &rows, "i=1", NULL, NULL);
    out[0] = wf_reshape(rows, WF_DIMS(4));
}

/* Releases the jit. */
static inline void assert_maps_0123_to(wf_context *context, wf_jit *jit, const float expected[4]) {
    wf_array *x = counting(context, WF_DIMS(4)), *y = call_one(must_exist(jit), x, NULL);
    float found[4];
    ASSERT_OK(wf_array_to_host(y, found, sizeof found));
    cr_assert_arr_eq(found, expected, sizeof found);
    wf_array_release(x);
    wf_array_release(y);
    wf_jit_release(jit);
}

static inline wf_jit *jit_of_text(wf_context *context, const char *source) {
    return wf_jit_from_text(context, source, strlen(source), NULL);
}

/* The context has four devices, and is released. */
static inline void assert_group_cases(wf_context *context) {
    const float same[] = {0, 1, 2, 3}, sums[] = {4, 4, 2, 4};
    assert_maps_0123_to(context, jit_of_text(context, bare_collectives), same);
    assert_maps_0123_to(context, wf_jit_create(context, map_over_one_device, 1, 1, NULL), same);
    assert_maps_0123_to(context, jit_of_text(context, unequal_groups), sums);
    wf_context_release(context);
}

#endif
