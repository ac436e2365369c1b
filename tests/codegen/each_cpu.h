/* Tests that are made once for each CPU target. One that this machine cannot run shows as skipped.
 */
#ifndef WEFT_TESTS_CODEGEN_EACH_CPU_H
#define WEFT_TESTS_CODEGEN_EACH_CPU_H

#include "codegen/registry.h"

#include <criterion/criterion.h>

static inline void skip_unless_it_runs_here(const char *name) {
    codegen_target target;
    cr_assert_eq(target_for_cpu(name, &target), WF_OK, "%s", wf_last_error());
    if (!target_runs_here(&target)) cr_skip_test("this processor cannot run %s", name);
}

#define TEST_ON_CPU(suite, name, suffix, target) \
    Test(suite, name##_on_##suffix) {            \
        skip_unless_it_runs_here(target);        \
        name(target);                            \
    }

#define TESTS_ON_LEVELS(suite, name)             \
    static void name(const char *target);        \
    TEST_ON_CPU(suite, name, baseline, "x86-64") \
    TEST_ON_CPU(suite, name, v3, "x86-64-v3")    \
    TEST_ON_CPU(suite, name, v4, "x86-64-v4")

/* These two are followed by a body, in which `target` is the target's name. The second also takes
 * this machine, with its own caches and tuning. */
#define TEST_ON_EACH_LEVEL(suite, name) \
    TESTS_ON_LEVELS(suite, name)        \
    static void name(const char *target)

#define TEST_ON_EACH_CPU(suite, name)          \
    TESTS_ON_LEVELS(suite, name)               \
    TEST_ON_CPU(suite, name, native, "native") \
    static void name(const char *target)

#endif
