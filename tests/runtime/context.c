/* Settings, contexts and devices. */
#include "runtime/objects/context.h"
#include "tests/runtime/helpers.h"

#include <stdlib.h>

static wf_context *create_with(const char *setting) {
    return wf_context_create((const char *[]){setting, NULL});
}

Test(settings, a_given_value_wins_over_the_environment_unless_it_is_empty) {
    setenv("WEFT_CPU_DEVICES", " 3 ", 1);
    static const struct {
        const char *setting;
        int devices;
    } cases[] = {{"threads=1", 3}, {"CPU_Devices = 5", 5}, {"cpu_devices= ", 3}};
    for (int i = 0; i < 3; i++) {
        wf_context *context = CONTEXT(cases[i].setting);
        cr_assert_eq(wf_device_count(context), cases[i].devices);
        wf_context_release(context);
    }
}

Test(settings, a_bad_value_is_named_with_the_good_ones) {
    static const char *const cases[][2] = {
        {"backend=tpu", "backend=tpu: expected cpu, cuda (or gpu), interpreter"},
        {"backend=cpu,", "expected cpu"},
        {"cpu_devices=0", "from 1 to 4096"},
        {"threads=2x", "from 1 to 1024"},
        {"threads=99999999999999999999", "from 1 to 1024"},
        {"cpu_target=arm", "x86-64-v3"},
        {"memory_limit=2GiBs", "such as 500MB or 2GiB"},
        {"memory_limit=-1", "such as 500MB or 2GiB"},
        {"memory_limit=99999999TiB", "such as 500MB or 2GiB"},
        {"log=compile,all", "compile, cache, shard, transfer, cluster and perf"},
        {"colour=blue", "no setting is named \"colour\"; there are backend, cpu_devices"},
        {"threads", "name=value"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        ASSERT_REFUSED(!create_with(cases[i][0]), WF_ERROR_ARGUMENT, cases[i][1]);
    setenv("WEFT_BACKEND", "tpu", 1);
    ASSERT_REFUSED(!wf_context_create(NULL), WF_ERROR_ARGUMENT, "WEFT_BACKEND=tpu: expected cpu");
}

Test(settings, sizes_take_decimal_and_binary_units) {
    static const struct {
        const char *setting;
        int64_t bytes;
    } cases[] = {{"memory_limit=4096", 4096},
                 {"memory_limit=500MB", 500000000},
                 {"memory_limit=1.5 kib", 1536},
                 {"memory_limit=2GiB", INT64_C(2) << 30}};
    for (int i = 0; i < 4; i++) {
        wf_context *context = CONTEXT(cases[i].setting);
        cr_assert_eq(wf_device_memory(wf_device_at(context, 0), WF_MEMORY_LIMIT), cases[i].bytes);
        wf_context_release(context);
    }
}

Test(settings, a_path_keeps_its_case_and_the_cache_defaults_to_the_xdg_folder) {
    unsetenv("WEFT_CACHE");
    setenv("XDG_CACHE_HOME", "/Some/Where", 1);
    static const char *const cases[][2] = {
        {"cache=", "/Some/Where/weft"}, {"cache=My Cache ", "My Cache "}, {"cache= OFF", ""}};
    for (int i = 0; i < 3; i++) {
        wf_context *context = CONTEXT(cases[i][0]);
        cr_assert_str_eq(context->settings.cache ?: "", cases[i][1]);
        wf_context_release(context);
    }
}

Test(context, the_first_backend_that_starts_is_the_default_and_none_is_an_error) {
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    wf_context *context = CONTEXT("backend= GPU, Interpreter,cpu");
    cr_assert_eq(wf_last_status(), WF_OK);
    cr_assert_eq(wf_device_count(context), 1);
    cr_assert_str_eq(wf_device_name(wf_device_default(context)), "cpu:0");
    ASSERT_CONTAINS(wf_device_description(wf_device_default(context)), "interpreter");
    wf_context_release(context);
    ASSERT_REFUSED(!create_with("backend=cuda"), WF_ERROR_DEVICE, "no backend could start: cuda: ");
}

Test(context, devices_are_found_by_name_and_an_unknown_name_lists_them) {
    wf_context *context = CONTEXT("cpu_devices=2");
    cr_assert_eq(wf_device_find(context, "cpu:1"), wf_device_at(context, 1));
    cr_assert_gt(wf_device_memory(wf_device_at(context, 1), WF_MEMORY_PHYSICAL), 0);
    ASSERT_REFUSED(!wf_device_find(context, "cpu:2"), WF_ERROR_DEVICE, "one of cpu:0, cpu:1");
    ASSERT_REFUSED(!wf_device_at(context, -1), WF_ERROR_DEVICE, "the context has 2");
    wf_context_release(context);
}

Test(context, a_null_handle_keeps_the_first_message) {
    ASSERT_REFUSED(wf_array_wait(NULL), WF_ERROR_ARGUMENT, "wf_array_wait was given a NULL array");
    wf_context *context = CONTEXT("threads=1");
    wf_array *x = ramp(context, 2, 0);
    float data[2];
    wf_array *moved = wf_array_put(x, wf_device_find(context, "tpu:0"));
    ASSERT_REFUSED(wf_array_to_host(moved, data, sizeof data), WF_ERROR_DEVICE, "\"tpu:0\"");
    wf_array_release(x);
    wf_context_release(context);
}

Test(context, objects_may_be_released_in_any_order) {
    for (int last = 0; last < 3; last++) {
        wf_context *context = CONTEXT("threads=2");
        wf_jit *jit = wf_jit_create(context, double_one, 1, 1, NULL);
        wf_array *x = ramp(context, 8, 1);
        wf_executable *executable = must_exist(wf_jit_compile(jit, &x, NULL, 0));
        wf_context_release(context);
        wf_array *result = call_one(jit, x, NULL);
        wf_array_release(x);
        for (int i = 1; i <= 3; i++) {
            if ((last + i) % 3 == 0) wf_jit_release(jit);
            if ((last + i) % 3 == 1) {
                cr_assert_eq(wf_array_dims(wf_executable_result(executable, 0))[0], 8);
                wf_executable_release(executable);
            }
            if ((last + i) % 3 == 2) {
                assert_ramp(result, 2, 2);
                wf_array_release(result);
            }
        }
    }
}
