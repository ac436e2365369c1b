/* The kernel IR's builder, and its accesses and loops as compiled code. */
#include "tests/codegen/harness.h"

#include "support/integer.h"
#include "tests/codegen/each_cpu.h"

#include <criterion/criterion.h>

enum { LANES = 16 };

typedef struct {
    int64_t stride;
    bool masked;
} strided_copy;

static void build_strided_copy(kernel *k, void *user) {
    const strided_copy *copy = user;
    k_value *zero = k_int(k, WF_I64, 0);
    k_value *mask = k_compare(IR_LT, k_lane_steps(k, WF_I32, LANES, 1), k_int(k, WF_I32, 11));
    if (!copy->masked) mask = NULL;
    k_value *x = k_load(WF_I32, (k_address){k_buffer(k, 0, true), zero, mask, copy->stride, LANES});
    k_store((k_address){k_buffer(k, 1, false), zero, mask, 1, LANES}, x);
}

static void check_strided_copy(const char *target, strided_copy copy) {
    int32_t in[256];
    int32_t out[LANES] = {0};
    for (int i = 0; i < COUNT_OF(in); i++) in[i] = i;
    loaded_kernel loaded = load_kernel(target, build_strided_copy, &copy);
    _Alignas(PROGRAM_ALIGNMENT) char scratch[1024];
    cr_assert_leq(loaded.scratch_bytes, (int64_t)sizeof scratch);
    loaded.entry((void *[]){in + 128, out}, 0, 1, scratch);
    for (int i = 0; i < LANES; i++)
        cr_assert_eq(out[i], copy.masked && i >= 11 ? 0 : 128 + i * copy.stride);
    unload_kernel(&loaded);
}

TEST_ON_EACH_LEVEL(kernel, loads_follow_their_stride_and_mask) {
    for (int stride = -2; stride <= 5; stride++) {
        check_strided_copy(target, (strided_copy){stride, false});
        check_strided_copy(target, (strided_copy){stride, true});
    }
}

static void build_transpose(kernel *k, void *user) {
    (void)user;
    k_value *rows[LANES];
    for (int64_t i = 0; i < LANES; i++)
        rows[i] = k_load(
            WF_I32, (k_address){k_buffer(k, 0, true), k_int(k, WF_I64, i * LANES), NULL, 1, LANES});
    k_transpose(rows, LANES);
    for (int64_t i = 0; i < LANES; i++)
        k_store((k_address){k_buffer(k, 1, false), k_int(k, WF_I64, i * LANES), NULL, 1, LANES},
                rows[i]);
}

TEST_ON_EACH_LEVEL(kernel, a_square_is_transposed_in_registers) {
    int32_t in[LANES * LANES];
    int32_t out[LANES * LANES];
    for (int i = 0; i < COUNT_OF(in); i++) in[i] = i;
    loaded_kernel loaded = load_kernel(target, build_transpose, NULL);
    loaded.entry((void *[]){in, out}, 0, 1, NULL);
    for (int i = 0; i < COUNT_OF(in); i++) cr_assert_eq(out[i], i % LANES * LANES + i / LANES);
    unload_kernel(&loaded);
}

static void build_sum_of_odd_rows(kernel *k, void *user) {
    (void)user;
    k_value *zero = k_int(k, WF_I64, 0);
    k_value *sum = k_variable(zero, 1);
    k_value *row = k_for(k_parameter(k, 0), k_parameter(k, 1), 1);
    k_if(k_compare(IR_NE, k_and(row, k_int(k, WF_I64, 1)), zero), false);
    k_set(sum, k_add(k_get(sum), row));
    k_end(k);
    k_end(k);
    k_store((k_address){k_buffer(k, 0, false), zero, NULL, 1, 1}, k_get(sum));
}

Test(kernel, variables_cross_loops_and_branches) {
    int64_t sum = -1;
    loaded_kernel loaded = load_kernel("native", build_sum_of_odd_rows, NULL);
    loaded.entry((void *[]){&sum}, 2, 8, NULL);
    cr_assert_eq(sum, 3 + 5 + 7);
    loaded.entry((void *[]){&sum}, 3, 3, NULL);
    cr_assert_eq(sum, 0);
    unload_kernel(&loaded);
}

Test(kernel, pure_values_are_shared_and_leave_loops_but_not_branches) {
    arena *memory = arena_create();
    codegen_target target;
    target_for_cpu("x86-64", &target);
    kernel *k = k_create(memory, &target);
    k_value *end = k_parameter(k, 1);
    k_value *row = k_for(k_parameter(k, 0), end, 1);
    cr_assert_eq(k_mul(end, end)->block, k->top);
    cr_assert_eq(k_mul(row, end), k_mul(row, end));
    cr_assert_eq(k_mul(row, end)->block, k->current);
    k_if(k_compare(IR_LT, row, end), true);
    cr_assert_eq(k_add(end, end)->block, k->current);
    arena_release(memory);
}
