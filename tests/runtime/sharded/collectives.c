/* Collectives between the devices of one process, and how a call ends when one goes wrong. */
#include "runtime/sharded/collectives.h"
#include "collective_cases.h"
#include "runtime/sharded/reduce.h"
#include "tests/runtime/helpers.h"

#include <math.h>
#include <unistd.h>

static void assert_collectives(int rows, int columns, wf_dtype dtype, int length) {
    wf_context *context = CONTEXT("cpu_devices=40");
    const char *failure = check_collectives(context, rows, columns, dtype, length);
    cr_assert_null(failure, "on %dx%d: %s", rows, columns, failure);
    wf_context_release(context);
}

Test(collectives, agree_with_the_interpreter_in_every_type) {
    for (int dtype = WF_BOOL; dtype <= WF_C128; dtype++)
        assert_collectives(2, 2, (wf_dtype)dtype, 3);
}

Test(collectives, agree_with_the_interpreter_on_other_meshes) {
    assert_collectives(1, 1, WF_F32, 2);
    assert_collectives(3, 2, WF_I32, 1);
    assert_collectives(2, 4, WF_F64, 1);
    assert_collectives(2, 20, WF_I32, 1);
}

Test(collectives, agree_with_the_interpreter_when_long_or_empty) {
    assert_collectives(3, 1, WF_F32, 1001);
    assert_collectives(2, 2, WF_F32, 0);
}

Test(collectives, a_maximum_keeps_nan_and_orders_the_zeros) {
    const float a[] = {NAN, 1, -0.0f, 0.0f, -INFINITY}, b[] = {1, NAN, 0.0f, -0.0f, 2};
    const char *sources[] = {(const char *)a, (const char *)b};
    float most[5], least[5];
    reduce_buffers(REDUCTION_MAXIMUM, WF_F32, most, sources, 2, 5);
    reduce_buffers(REDUCTION_MINIMUM, WF_F32, least, sources, 2, 5);
    cr_assert(isnan(most[0]) && isnan(most[1]) && isnan(least[0]) && isnan(least[1]));
    cr_assert(!signbit(most[2]) && !signbit(most[3]) && signbit(least[2]) && signbit(least[3]));
    cr_assert(most[4] == 2 && least[4] == -INFINITY);
}

Test(collectives, halves_accumulate_in_f32_and_round_to_even) {
    /* 2048 + 1 + 1, 2048 + 1 + 0, 2050 + 1 + 0, three least subnormals, and 65504 + 16 + 0. */
    const uint16_t a[] = {0x6800, 0x6800, 0x6801, 1, 0x7bff},
                   b[] = {0x3c00, 0x3c00, 0x3c00, 1, 0x4c00};
    const uint16_t c[] = {0x3c00, 0, 0, 1, 0}, expected[] = {0x6801, 0x6800, 0x6802, 3, 0x7c00};
    uint16_t sum[5];
    reduce_buffers(REDUCTION_ADD, WF_F16, sum,
                   (const char *[]){(const char *)a, (const char *)b, (const char *)c}, 3, 5);
    cr_assert_arr_eq(sum, expected, sizeof sum);
}

typedef enum { FAILS, ENDS, DAWDLES, COMES } conduct;

static wf_status meet_unless_third(participant *self, void *data) {
    conduct third = self->base.partition == 2 ? *(conduct *)data : COMES;
    self->name = "the meeting";
    if (third == FAILS) return error_set(WF_ERROR_MEMORY, "no room");
    if (third == ENDS) return WF_OK;
    if (third == DAWDLES) return sleep(1), WF_OK;
    return team_meet(self, IR_INTS(0, 1, 2, 3));
}

Test(collectives, a_device_that_fails_ends_or_is_late_ends_the_call_on_all) {
    wf_context *context = CONTEXT("cpu_devices=4", "collective_timeout=0.3");
    wf_mesh *mesh = wf_mesh_get(context, "x=4", 0, NULL);
    ASSERT_REFUSED(team_run(mesh, meet_unless_third, &(conduct){FAILS}), WF_ERROR_MEMORY,
                   "on cpu:2: no room");
    ASSERT_REFUSED(team_run(mesh, meet_unless_third, &(conduct){ENDS}), WF_ERROR_SHARDING,
                   "the meeting waits for cpu:2, which has ended without it");
    ASSERT_REFUSED(team_run(mesh, meet_unless_third, &(conduct){DAWDLES}), WF_ERROR_DEVICE,
                   "the meeting timed out (collective_timeout): cpu:2 has not come");
    cr_assert_null(check_collectives(context, 2, 2, WF_I32, 1));
    wf_context_release(context);
}

typedef struct {
    int members;
    atomic_int passed;
    atomic_bool has_failed;
} gathering;

/* The last device fails, and only then does the one before it come to a meeting of the rest. */
static wf_status meet_beside_a_failure(participant *self, void *data) {
    gathering *all = data;
    int partition = (int)self->base.partition;
    self->name = "the meeting";
    if (partition == all->members) {
        all->has_failed = true;
        return error_set(WF_ERROR_MEMORY, "no room");
    }
    if (partition == all->members - 1) {
        while (!all->has_failed) usleep(1000);
        usleep(20 * 1000);
    }
    if (team_meet(self, (ir_ints){all->members, self->mesh->local.at})) return wf_last_status();
    all->passed++;
    return WF_OK;
}

/* Were some to pass and others not, a GPU would wait in NCCL for a peer that has gone. */
Test(collectives, a_failure_elsewhere_does_not_split_a_meeting) {
    wf_context *context = CONTEXT("cpu_devices=13");
    const char *const meshes[] = {"x=3", "x=13"};
    for (int i = 0; i < 2; i++) {
        wf_mesh *mesh = must_exist(wf_mesh_get(context, meshes[i], 0, NULL));
        gathering all = {.members = mesh->local.count - 1};
        ASSERT_REFUSED(team_run(mesh, meet_beside_a_failure, &all), WF_ERROR_MEMORY, "no room");
        cr_assert_eq(all.passed, all.members);
    }
    wf_context_release(context);
}

static wf_status meet_in_a_crowd(participant *self, void *data) {
    self->name = "the meeting";
    if ((int)self->base.partition == *(int *)data) return usleep(5000), WF_OK;
    return team_meet(self, self->mesh->local);
}

Test(collectives, a_large_meeting_ends_when_any_member_does) {
    wf_context *context = CONTEXT("cpu_devices=12");
    wf_mesh *mesh = must_exist(wf_mesh_get(context, "x=12", 0, NULL));
    ASSERT_REFUSED(team_run(mesh, meet_in_a_crowd, &(int){0}), WF_ERROR_SHARDING,
                   "waits for cpu:0, which has ended");
    ASSERT_REFUSED(team_run(mesh, meet_in_a_crowd, &(int){7}), WF_ERROR_SHARDING,
                   "waits for cpu:7, which has ended");
    ASSERT_OK(team_run(mesh, meet_in_a_crowd, &(int){-1}));
    wf_context_release(context);
}

static const char subtracts[] =
    "module attributes {weft.partitions = 2 : i32} {\n"
    "  func.func @main(%x: tensor<f32>) -> tensor<f32> {\n"
    "    %y = \"stablehlo.all_reduce\"(%x) ({\n"
    "    ^bb0(%a: tensor<f32>, %b: tensor<f32>):\n"
    "      %c = stablehlo.subtract %a, %b : tensor<f32>\n"
    "      stablehlo.return %c : tensor<f32>\n"
    "    }) {replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>} : (tensor<f32>) -> tensor<f32>\n"
    "    return %y : tensor<f32>\n"
    "  }\n"
    "}\n";

Test(collectives, another_reduction_is_refused_by_name) {
    wf_context *context = CONTEXT("cpu_devices=2");
    wf_jit *jit = must_exist(wf_jit_from_text(context, subtracts, strlen(subtracts), "p.mlir"));
    ASSERT_REFUSED(!wf_jit_compile(jit, NULL, NULL, 0), WF_ERROR_UNSUPPORTED,
                   "stablehlo.all_reduce: the region must be one add");
    wf_jit_release(jit);
    wf_context_release(context);
}
