/* The CPU's ways of moving elements, in every size of element. */
#include "tests/codegen/traced.h"

#include "support/integer.h"
#include "tests/codegen/each_cpu.h"

#include <stdio.h>
#include <string.h>

static const wf_dtype types[] = {WF_BOOL, WF_U8, WF_I16, WF_I32};

static void assert_right(const traced *program, const char *target) {
    char setting[32];
    snprintf(setting, sizeof setting, "cpu_target=%s", target);
    assert_same_results(program, setting, "backend=interpreter", true);
}

/* The baseline has few shuffles, and may go any way that is right. */
static void assert_right_by(traced program, const char *target, const char *note) {
    assert_right(&program, target);
    if (!strcmp(target, "x86-64")) return;
    cr_assert_gt(count_in_dump(&program, "kernels", target, note), 0, "no '%s' for %s on %s", note,
                 program.integers ? wf_dtype_name(*program.integers) : "f32", target);
    cr_assert_eq(count_in_dump(&program, "llvm", target, "llvm.masked.gather"), 0);
}

static void indexed(const wf_value *in, wf_value *out, void *index) {
    out[0] = wf_index(in[0], "%s", (const char *)index);
}

TEST_ON_EACH_LEVEL(moves, pixels_are_loaded_whole_and_shuffled) {
    for (int i = 0; i < COUNT_OF(types); i++) {
        traced flipped = {indexed, {{3, 331, 3}}, .user = ":, ::-1", .integers = &types[i]};
        assert_right_by(flipped, target, "// whole periods");
    }
    traced thinned = {indexed, {{2, 701, 4}}, .user = ":, ::2, :3", .integers = &types[1]};
    assert_right_by(thinned, target, "// whole periods");
}

static void repeated(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_add(wf_index(wf_repeat(in[0], 3, 0), "1:"), in[1]);
}

TEST_ON_EACH_LEVEL(moves, a_division_of_the_lanes_is_done_while_compiling) {
    assert_right_by((traced){repeated, .shapes = {{301}, {902}}}, target, "// whole periods");
}

static void framed(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_pad(in[0], WF_AXES(0, 1), 7, 40, wf_int(9));
}

TEST_ON_EACH_LEVEL(moves, padded_pixels_are_split_at_their_borders) {
    traced program = {framed, {{3, 201, 3}}, .integers = &types[1]};
    assert_right_by(program, target, "// split at borders");
}

static void padded_far(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_pad(in[0], WF_AXES(0), 100, 100, wf_float(1));
}

TEST_ON_EACH_LEVEL(moves, rows_of_padding_read_nothing_outside_the_array) {
    traced program = {padded_far, .shapes = {{3, 128}}};
    cr_assert_gt(count_in_dump(&program, "llvm", target, "ptr @blank"), 0);
    cr_assert_eq(count_in_dump(&program, "llvm", target, "llvm.masked"), 0);
    assert_right(&program, target);
}

static void turned(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_swapaxes(wf_flip(in[0], WF_AXES(1)), 0, 1);
}

TEST_ON_EACH_LEVEL(moves, narrow_elements_are_transposed_in_blocks) {
    for (int i = 0; i < COUNT_OF(types); i++)
        assert_right_by((traced){turned, {{189, 251}}, .integers = &types[i]}, target,
                        "// transposed in blocks");
}

static void planes(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_moveaxis(in[0], 2, 0);
}

TEST_ON_EACH_LEVEL(moves, an_image_is_read_once_for_all_its_planes) {
    assert_right_by((traced){planes, .shapes = {{41, 53, 3}}}, target, "// planes in one pass");
}

static void row_results(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_argmax(in[0], WF_AXES(1));
    out[1] = wf_sum(in[0], WF_AXES(1));
}

TEST_ON_EACH_LEVEL(moves, short_rows_are_folded_together) {
    static const char note[] = "// rows folded together";
    traced program = {row_results, {{203, 21}}, .results = 2};
    if (!strcmp(target, "x86-64-v4")) /* fewer lanes are soon folded alone */
        cr_assert_gt(count_in_dump(&program, "kernels", target, note), 0);
    assert_right(&program, target);
    for (int i = 0; i < COUNT_OF(types); i++)
        assert_right(&(traced){row_results, {{203, 21}}, .results = 2, .integers = &types[i]},
                     target);
}

/* `user` is how many parts there are. Every fifth is three columns wide. */
static void side_by_side(const wf_value *in, wf_value *out, void *user) {
    wf_value parts[40];
    int count = *(const int *)user;
    for (int i = 0; i < count; i++)
        parts[i] = wf_index(in[0], "%d:%d, :%d", i, i + 53, i % 5 == 4 ? 3 : 1);
    out[0] = wf_concatenate(count, parts, 1);
}

TEST_ON_EACH_LEVEL(moves, many_columns_are_joined_by_one_kernel) {
    for (int i = 0; i < COUNT_OF(types); i++) {
        int count = i % 2 ? 21 : 5;
        traced program = {side_by_side, {{80, 3}}, .user = &count, .integers = &types[i]};
        cr_assert_eq(count_in_dump(&program, "fused", target, "join_columns over"), 1);
        assert_right(&program, target);
    }
}

static void pooled(const wf_value *in, wf_value *out, void *options) {
    out[0] = wf_max_pool(in[0], options);
}

Test(moves, overlapping_windows_share_partial_results) {
    static const char *const options[] = {"size=7x5, stride=1, padding=same",
                                          "size=1x59, stride=1x2, padding=same"};
    for (int i = 0; i < COUNT_OF(options); i++) {
        traced program = {pooled, {{1, 20, 130, 1}}, .user = (void *)options[i]};
        cr_assert_geq(count_of(fused_stages(&program), " over "), 2);
        assert_same_results(&program, "backend=cpu", "backend=interpreter", false);
    }
}

static void differences_of_eye(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value scaled = wf_abs(wf_mul(wf_add(wf_eye(WF_F32, 600), wf_float(2)), in[0]));
    out[0] = wf_sub(wf_index(scaled, "1:"), wf_index(scaled, ":-1"));
}

Test(moves, a_large_array_made_of_broadcasts_is_not_stored) {
    cr_assert_eq(count_of(fused_stages(&(traced){differences_of_eye, .shapes = {{600}}}), " over "),
                 1);
}

static void reduced_with_transposed(const wf_value *in, wf_value *out, void *along_rows) {
    wf_value products = wf_mul(in[0], wf_swapaxes(in[1], 0, 1));
    out[0] = wf_sum(products, along_rows ? WF_AXES(1) : WF_AXES(0, 1));
}

TEST_ON_EACH_LEVEL(moves, a_reduction_transposes_an_input_in_blocks) {
    traced program = {reduced_with_transposed, .shapes = {{93, 157}, {157, 93}}};
    assert_right_by(program, target, "// transposed in blocks");
    program.user = &program;
    assert_right_by(program, target, "// transposed in blocks");
}

static void reduced_with_own_transpose(const wf_value *in, wf_value *out, void *along_rows) {
    reduced_with_transposed((wf_value[]){in[0], in[0]}, out, along_rows);
}

TEST_ON_EACH_LEVEL(moves, an_argument_that_is_read_both_ways_is_transposed_for_one) {
    traced program = {reduced_with_own_transpose, .shapes = {{93, 93}}};
    program.user = &program;
    assert_right_by(program, target, "// transposed in blocks");
}

/* `axis` points to an int. */
static void joined_chains(const wf_value *in, wf_value *out, void *axis) {
    wf_value parts[3];
    for (int i = 0; i < COUNT_OF(parts); i++) {
        parts[i] = in[0];
        for (int step = 0; step < 12; step++)
            parts[i] = wf_xor(wf_mul(parts[i], wf_int(2 * step + 3)), wf_int(i + 1));
    }
    out[0] = wf_concatenate(COUNT_OF(parts), parts, *(const int *)axis);
}

TEST_ON_EACH_LEVEL(moves, each_part_of_a_concatenation_is_computed_only_where_it_lies) {
    for (int axis = 0; axis < 2; axis++)
        assert_right_by((traced){joined_chains, {{43, 256}}, .user = &axis, .integers = &types[3]},
                        target, "// every loop split");
}

static void one_channel_set(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_update(in[0], wf_index(in[1], ":, :1"), ":, 1:2");
}

TEST_ON_EACH_LEVEL(moves, a_channel_is_stored_without_a_scatter) {
    traced program = {one_channel_set, {{333, 3}, {333, 2}}, .integers = &types[1]};
    if (!strcmp(target, "x86-64-v4")) /* the others have no masks for bytes */
        cr_assert_eq(count_in_dump(&program, "llvm", target, "llvm.masked.scatter"), 0);
    assert_right(&program, target);
}

static void stack_reduced(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value parts[6];
    for (int i = 0; i < COUNT_OF(parts); i++) parts[i] = wf_mul(in[i % 2], wf_float(i - 2));
    out[0] = wf_sum(wf_stack(COUNT_OF(parts), parts, 0), WF_AXES(0));
    out[1] = wf_argmax(wf_stack(3, parts, 0), WF_AXES(0));
}

Test(moves, a_stack_that_is_reduced_is_never_made) {
    traced program = {stack_reduced, {{99}, {99}}, .results = 2};
    cr_assert_eq(count_of(fused_stages(&program), " over "), 1);
    assert_same_results(&program, "backend=cpu", "backend=interpreter", true);
}

static void channels_summed(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_sum(in[0], WF_AXES(1));
}

TEST_ON_EACH_LEVEL(moves, the_fields_of_records_share_their_loads) {
    for (int fields = 2; fields <= 8; fields++)
        assert_right(&(traced){channels_summed, {{131, fields}}, .integers = &types[1]}, target);
    traced program = {channels_summed, {{128, 4}}, .integers = &types[3]};
    cr_assert_eq(count_in_dump(&program, "kernels", target, "= load i32x"), 4);
}

static void summed_as_bytes(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_cast(wf_sum(wf_cast(in[0], WF_U32), WF_AXES(1)), WF_U8);
}

Test(moves, a_sum_that_is_narrowed_again_is_never_widened) {
    traced program = {summed_as_bytes, {{70, 45}}, .integers = &types[1]};
    cr_assert_eq(count_in_dump(&program, "fused", NULL, "ui32"), 0);
    assert_same_results(&program, "backend=cpu", "backend=interpreter", true);
}
