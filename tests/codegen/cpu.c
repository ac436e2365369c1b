/* The CPU's paths that only large or unusual shapes take, which random programs seldom reach. */
#include "tests/codegen/traced.h"

#include "support/integer.h"
#include "tests/codegen/each_cpu.h"

#include <stdio.h>
#include <string.h>

static void assert_right(const traced *program, const char *target) {
    char setting[32];
    snprintf(setting, sizeof setting, "cpu_target=%s", target);
    assert_same_results(program, setting, "backend=interpreter", true);
}

/* Also checks that the stage's dump has `sign`, unless the path depends on this machine's caches.
 */
static void assert_right_by(const traced *program, const char *target, const char *stage,
                            const char *sign) {
    if (strcmp(target, "native") != 0)
        cr_assert_gt(count_in_dump(program, stage, target, sign), 0, "no '%s' on %s", sign, target);
    assert_right(program, target);
}

/* The same for a kernel's note, where one target goes another way, which must be right too. */
static void assert_right_by_note_but_on(const char *other, const traced *program,
                                        const char *target, const char *note) {
    if (!strcmp(target, other))
        assert_right(program, target);
    else
        assert_right_by(program, target, "kernels", note);
}

TEST_ON_EACH_CPU(cpu, a_deep_contraction_is_summed_in_chunks) {
    assert_right_by(&(traced){trace_einsum, {{8, 7, 4301}, {8, 4301, 19}}, .user = "bmk,bkn->bmn"},
                    target, "kernels", "// depth in chunks");
}

TEST_ON_EACH_CPU(cpu, a_small_result_of_a_great_depth_is_summed_in_parts) {
    traced program = {trace_einsum, {{9001, 13}, {9001, 21}}, .user = "km,kn->mn"};
    assert_right_by(&program, target, "fused", "reduce over");
}

TEST_ON_EACH_CPU(cpu, transposed_rows_are_packed) {
    assert_right_by(&(traced){trace_einsum, {{257, 101}, {257, 64}}, .user = "km,kn->mn"}, target,
                    "kernels", "// rows packed");
}

TEST_ON_EACH_CPU(cpu, rows_that_many_panels_share_are_transposed_once) {
    assert_right_by(&(traced){trace_einsum, {{401, 67}, {401, 530}}, .user = "km,kn->mn"}, target,
                    "fused", "store over 67x401:");
}

TEST_ON_EACH_CPU(cpu, several_rows_are_reduced_at_once) {
    static const char note[] = "// several rows at once";
    codegen_target described;
    target_for_cpu(target, &described);
    /* Too many to walk down in cache, and too few to come from memory. */
    int64_t elements = described.costs.nest.cached_array_bytes * 3 / 4 / (int64_t)sizeof(float);
    for (int64_t more = 0; more <= 2; more += 2) {
        traced along = {trace_einsum, {{130 + more, 601}, {601}}, .user = "mk,k->m"};
        assert_right_by(&along, target, "kernels", note);
        traced down = {
            trace_einsum, {{90 + more, elements / 90 | 1}, {90 + more}}, .user = "km,k->m"};
        assert_right_by(&down, target, "kernels", note);
    }
}

TEST_ON_EACH_CPU(cpu, a_few_vectors_are_multiplied_along_the_rows) {
    const traced programs[] = {
        {trace_einsum, {{41, 139}, {139, 3}}, .user = "mk,kn->mn"},
        {trace_einsum, {{2, 2, 600}, {2, 61, 600}}, .user = "bmk,bnk->bmn"},
    };
    for (int i = 0; i < COUNT_OF(programs); i++) {
        assert_right_by(&programs[i], target, "fused", "in dots of");
    }
}

static void column_sum_and_maximum(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_sum(in[0], WF_AXES(0));
    out[1] = wf_max(in[0], WF_AXES(0));
}

TEST_ON_EACH_CPU(cpu, reductions_in_padded_blocks_share_a_pass) {
    traced program = {column_sum_and_maximum, {{10007, 3}}, .results = 2};
    cr_assert_eq(count_in_dump(&program, "fused", target, "x1024rx3"), 1);
    assert_right(&program, target);
}

static void scramble(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value row = wf_cast(in[1], WF_I32);
    out[0] = wf_cast(in[0], WF_I32);
    for (int i = 0; i < 20; i++) out[0] = wf_add(wf_mul(out[0], wf_int(2 * i + 3)), row);
    out[0] = wf_cast(out[0], WF_F32);
}

/* x86-64-v4 is tuned for cores that need no such help. */
TEST_ON_EACH_CPU(cpu, a_long_body_takes_several_registers_and_a_narrow_tail) {
    traced program = {scramble, .shapes = {{1500, 149}, {149}}};
    assert_right_by_note_but_on("x86-64-v4", &program, target, "// narrow tail");
}

TEST_ON_EACH_CPU(cpu, large_panels_are_packed_a_few_at_a_time) {
    traced program = {trace_einsum, {{25, 150}, {150, 1009}}, .user = "mk,kn->mn"};
    assert_right_by(&program, target, "fused", "by panel");
}

TEST_ON_EACH_CPU(cpu, operands_trade_places_so_that_the_smaller_is_packed) {
    traced program = {trace_einsum, {{19, 257}, {531, 257}}, .user = "mk,nk->mn"};
    assert_right_by(&program, target, "fused", "contract over 1x531x19");
}

static void add_transposed(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_add(in[0], wf_swapaxes(in[1], 0, 1));
}

/* Squares of four lanes are not worth it. */
TEST_ON_EACH_CPU(cpu, a_large_result_is_streamed_from_transposed_tiles) {
    traced program = {add_transposed, .shapes = {{1001, 1600}, {1600, 1001}}};
    assert_right_by_note_but_on("x86-64", &program, target,
                                "// transposed in blocks\n  // stores streamed");
}

TEST_ON_EACH_CPU(cpu, transposed_blocks_end_raggedly_on_both_sides) {
    traced program = {add_transposed, .shapes = {{139, 67}, {67, 139}}};
    assert_right_by_note_but_on("x86-64", &program, target, "// transposed in blocks");
}

static void twice(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_add(in[0], in[0]);
}

Test(cpu, a_streamed_result_may_lie_at_any_address) {
    enum { COUNT = 1 << 21 };
    traced program = {twice, .shapes = {{COUNT}}};
    cr_assert_eq(count_in_dump(&program, "kernels", NULL, "// stores streamed"), 1);
    instance made = instantiate(&program, NULL, NULL, true);
    wf_executable *executable = wf_jit_compile(made.jit, made.in, NULL, 0);
    const float *in = wf_array_data(made.in[0]);
    float *room = aligned_alloc(64, (COUNT + 16) * sizeof(float));
    for (int shift = 0; shift < 2; shift++) {
        cr_assert_eq(
            wf_executable_run(executable, (void *[]){(void *)in}, (void *[]){room + shift}, NULL),
            WF_OK);
        int wrong = 0;
        for (int i = 0; i < COUNT; i++) wrong += room[shift + i] != 2 * in[i];
        cr_assert_eq(wrong, 0);
    }
    free(room);
    wf_executable_release(executable);
    release_instance(&made);
}

TEST_ON_EACH_CPU(cpu, a_stencil_is_split_at_its_borders) {
    assert_right_by(&(traced){trace_diffusion, .shapes = {{37, 131}}}, target, "kernels",
                    "// split at borders");
}

static void sums(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_sum(in[0], WF_AXES(0));
    out[1] = wf_sum(in[0], WF_AXES(0, 1));
    wf_value rows = wf_cast(wf_mul(wf_abs(wf_index(in[0], ":, 0")), wf_float(9)), WF_I32);
    out[2] = wf_scatter(wf_index(in[0], ":9"), 1, &rows, in[0], WF_SCATTER_ADD);
}

Test(cpu, rounded_results_have_the_same_bits_on_any_number_of_threads) {
    const traced programs[] = {
        {sums, {{3001, 259}}, .results = 3},
        {trace_attention, .shapes = {{3, 301, 40}, {3, 301, 40}, {3, 301, 40}}},
        {trace_einsum, {{20011, 30}, {20011, 50}}, .user = "km,kn->mn"},
        {trace_einsum, {{90, 700}, {700, 900}}, .user = "mk,kn->mn"},
    };
    for (int i = 0; i < COUNT_OF(programs); i++) {
        assert_same_results(&programs[i], "threads=1", "threads=2", false);
        assert_same_results(&programs[i], "threads=1", "threads=23", false);
    }
}

static void multiply_by_repeated(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value repeated = wf_broadcast_to(in[1], WF_DIMS(3, 20, 40));
    out[0] = wf_einsum("bmk,bkn->bmn", 2, (wf_value[]){in[0], repeated});
}

Test(cpu, a_matrix_that_is_repeated_for_each_batch_is_in_one_product) {
    traced program = {multiply_by_repeated, {{3, 11, 20}, {20, 40}}};
    cr_assert_eq(count_of(fused_stages(&program), "contract over 1x33x40"), 1);
    assert_same_results(&program, "backend=cpu", "backend=interpreter", true);
}

static void convolve(const wf_value *in, wf_value *out, void *options) {
    out[0] = wf_conv(in[0], in[1], options);
}

Test(cpu, a_transposed_convolution_multiplies_no_inserted_zeros) {
    traced program = {convolve, {{1, 9, 8}, {4, 8, 16}}, .user = "input_dilation=2, padding=3"};
    cr_assert_eq(count_of(fused_stages(&program), "contract over 1x10x32"), 1);
    static const char *const options[] = {"input_dilation=2, padding=2:1",
                                          "input_dilation=3x2, padding=4:5",
                                          "input_dilation=4x3, padding=0"};
    for (int i = 0; i < COUNT_OF(options); i++) {
        program = (traced){convolve, {{2, 5, 4, 3}, {5, 3, 3, 7}}, .user = (void *)options[i]};
        assert_same_results(&program, "backend=cpu", "backend=interpreter", true);
    }
}
