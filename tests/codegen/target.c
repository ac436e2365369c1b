/* Targets as data. */
#include "codegen/registry.h"

#include "support/integer.h"

#include <criterion/criterion.h>
#include <string.h>

static codegen_target named(const char *name) {
    codegen_target target;
    memset(&target, name[strlen(name) - 1], sizeof target);
    cr_assert_eq(target_named(name, &target), WF_OK, "%s", wf_last_error());
    return target;
}

static bool share_a_key(codegen_target a, codegen_target b) {
    return hash_equal(target_hash(&a), target_hash(&b));
}

Test(target, only_targets_with_the_same_code_share_a_cache_key) {
    static const char *const names[] = {"x86-64", "x86-64-v3", "x86-64-v4", "sm_75",
                                        "sm_80",  "sm_86",     "sm_90"};
    for (int i = 0; i < COUNT_OF(names); i++)
        for (int j = 0; j < COUNT_OF(names); j++)
            cr_assert_eq(share_a_key(named(names[i]), named(names[j])), i == j);
    cr_assert(share_a_key(named("sm_86"), named("sm_89")));
}

Test(target, a_cost_or_a_matrix_instruction_changes_the_key) {
    codegen_target changed = named("x86-64-v3");
    changed.costs.tile.chunk_bytes++;
    cr_assert_not(share_a_key(changed, named("x86-64-v3")));
    changed = named("x86-64-v3");
    target_add_matrix_instruction(
        &changed, (matrix_instruction){WF_I8, WF_I32, .m = 1, .n = 8, .k = 4, .packing = 4});
    cr_assert_not(share_a_key(changed, named("x86-64-v3")));
}

Test(target, an_instruction_that_cuts_its_factors_is_found_only_if_allowed) {
    codegen_target gpu = named("sm_80");
    cr_assert_null(target_matrix_instruction(&gpu, WF_F32, WF_F32, false));
    cr_assert_not_null(target_matrix_instruction(&gpu, WF_F32, WF_F32, true));
}
