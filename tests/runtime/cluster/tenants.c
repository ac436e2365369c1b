/* Who uses a device. */
#include "tests/runtime/helpers.h"

Test(tenants, each_context_of_the_process_is_listed_with_its_name_and_figures) {
    wf_context *first = CONTEXT("name=Search", "cpu_devices=2");
    wf_context *second = CONTEXT("name=Ranking", "memory_limit=1MB");
    wf_array *held = ramp(second, 1024, 0);
    wf_tenant tenants[3] = {0};
    cr_assert_eq(wf_device_tenants(wf_device_at(first, 0), tenants, 3), 2);
    cr_assert_str_eq(tenants[0].name, "Search");
    cr_assert_str_eq(tenants[1].name, "Ranking");
    cr_assert(tenants[0].in_use == 0 && tenants[1].in_use == 4096 && tenants[1].limit == 1000000);
    cr_assert_eq(wf_device_tenants(wf_device_at(first, 1), NULL, 0), 1);
    wf_array_release(held);
    wf_context_release(second);
    cr_assert_eq(wf_device_tenants(wf_device_at(first, 0), NULL, 0), 1);
    wf_context_release(first);
}
