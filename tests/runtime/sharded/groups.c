/* Meshes of one device, groups of unequal size, and meshes that a text does not use. */
#include "tests/runtime/sharded/group_cases.h"

#include <stdio.h>

Test(groups, of_one_device_or_of_unequal_size_run_compiled_and_interpreted) {
    assert_group_cases(CONTEXT("cpu_devices=4"));
    assert_group_cases(CONTEXT("cpu_devices=4", "backend=interpreter"));
}

Test(groups, a_program_for_a_mesh_of_one_device_has_no_collective_and_is_exported) {
    wf_context *context = CONTEXT("cpu_devices=1");
    wf_array *x = wf_array_placeholder(context, WF_F32, WF_DIMS(4));
    wf_jit *jits[] = {jit_of_text(context, bare_collectives),
                      wf_jit_create(context, map_over_one_device, 1, 1, NULL)};
    for (int i = 0; i < 2; i++) {
        char *program = must_exist(wf_jit_lower(jits[i], &x, NULL, 0, "spmd", NULL));
        cr_assert(!strstr(program, "channel") && !strstr(program, "partition_id"), "%s", program);
        ASSERT_OK(wf_jit_export(jits[i], &x, NULL, 0, scratch_path("alone")));
        wf_string_release(program);
        wf_jit_release(jits[i]);
    }
    wf_array_release(x);
    wf_context_release(context);
}

/* The text with the first `old` replaced, good until the next. */
static const char *edited(const char *source, const char *old, const char *replacement) {
    static char copy[4096];
    const char *at = must_exist(strstr(source, old));
    snprintf(copy, sizeof copy, "%.*s%s%s", (int)(at - source), source, replacement,
             at + strlen(old));
    return copy;
}

Test(groups, unequal_ones_survive_printing_and_reading) {
    wf_context *context = CONTEXT("cpu_devices=4");
    wf_jit *jit = jit_of_text(context, edited(unequal_groups, "[2, -1, -1]", "[-1, 2, -1]"));
    char *program = must_exist(wf_jit_lower(jit, NULL, NULL, 0, "spmd", NULL));
    assert_maps_0123_to(context, jit_of_text(context, program), (float[]){4, 4, 2, 4});
    wf_string_release(program);
    wf_jit_release(jit);
    wf_context_release(context);
}

Test(groups, must_hold_the_whole_mesh_and_none_is_empty) {
    wf_context *context = CONTEXT("cpu_devices=4");
    ASSERT_REFUSED(!jit_of_text(context, edited(unequal_groups, "[3, 0, 1]", "[0, 1, -1]")),
                   WF_ERROR_SHARDING, "the groups hold 3 devices, but the mesh has 4");
    ASSERT_REFUSED(!jit_of_text(context, edited(unequal_groups, "[2, -1, -1]", "[-1, -1, -1]")),
                   WF_ERROR_SHARDING, "a group with no device");
    const char *gathers = edited(bare_collectives, "all_gather_dim = 0 : i64, " ALONE,
                                 "all_gather_dim = 0 : i64, "
                                 "replica_groups = dense<[[0, -1]]> : tensor<1x2xi64>");
    ASSERT_REFUSED(!jit_of_text(context, gathers), WF_ERROR_TYPE, "groups must be of one size");
    wf_context_release(context);
}

Test(groups, a_mesh_that_is_only_declared_does_not_bind_the_jit) {
    wf_context *context = CONTEXT("cpu_devices=4");
    wf_jit *jit = jit_of_text(context, "sdy.mesh @unused = <[\"a\"=3]>\n"
                                       "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {\n"
                                       "return %x : tensor<4xf32> }");
    ASSERT_OK(wf_jit_set_mesh(jit, wf_mesh_get(context, "b=4", 0, NULL)));
    assert_maps_0123_to(context, jit, (float[]){0, 1, 2, 3});
    wf_context_release(context);
}
