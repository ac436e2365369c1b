/* Index arithmetic that must cancel for loads to stay contiguous. */
#include "codegen/element/affine.h"

#include "codegen/registry.h"

#include <criterion/criterion.h>

static arena *memory;
static codegen_target target;
static index_space space;

static void begin(void) {
    memory = arena_create();
    target_for_cpu("x86-64", &target);
    space = (index_space){.k = k_create(memory, &target)};
}

static void end(void) {
    arena_release(memory);
}

TestSuite(affine, .init = begin, .fini = end);

static affine counter(int position, int64_t size) {
    return affine_of(&space, k_parameter(space.k, position), (interval){0, size - 1});
}

Test(affine, an_offset_survives_being_split_and_joined) {
    affine offset = counter(0, 105);
    affine index[3];
    affine_unflatten(&space, offset, IR_INTS(3, 5, 7), index);
    cr_assert(affine_equal(affine_flatten(&space, IR_INTS(3, 5, 7), index), offset));
}

Test(affine, lanes_stay_out_of_a_division_by_a_multiple_of_their_count) {
    affine lane = affine_lane(&space, 16);
    affine column;
    affine row =
        affine_divide(&space, affine_add_scaled(&space, lane, counter(0, 100), 16), 64, &column);
    cr_assert_not(affine_varies_by_lane(row));
    cr_assert_eq(affine_step(column, lane), 1);
    cr_assert_eq(affine_range(column).high, 63);
}

Test(affine, division_rounds_down) {
    affine remainder;
    affine quotient =
        affine_divide(&space, affine_scale(&space, counter(0, 2), 1, -5), 3, &remainder);
    cr_assert(affine_equal(quotient, affine_constant(-2)));
    cr_assert_eq(affine_range(remainder).low, 1);
    cr_assert_eq(affine_range(remainder).high, 2);
}

Test(affine, ranges_settle_tests) {
    affine x = counter(0, 10);
    cr_assert_null(affine_within(&space, x, 0, 10));
    cr_assert(k_is_int(affine_within(&space, x, 10, 20), 0));
    cr_assert_eq(affine_within(&space, x, 0, 9)->op, K_COMPARE);
}
