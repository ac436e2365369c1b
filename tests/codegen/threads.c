/* How evenly many threads would share a program, by counting its tasks. */
#include "tests/codegen/traced.h"

#include "rt/launch.h"
#include "runtime/jit/executable.h"
#include "support/integer.h"

/* The part of a launch that the busiest thread gets. */
static double largest_share(const program_step *step, int threads) {
    if (!step->parallel) return 1;
    launch_tasks tasks = cpu_launch_tasks(step, threads);
    double share = (double)(ceil_divide(tasks.count, threads) * tasks.rows) / (double)step->rows;
    if (tasks.cuts == 1) return share;
    return share * (double)ceil_divide(step->slices, tasks.cuts) / (double)step->slices;
}

/* A launch takes as long as its operations and bytes, and counts once even if it is in a loop. */
static double speedup(const program *compiled, int threads) {
    enum { OPERATIONS_A_BYTE = 4 };
    double alone = 0, shared = 0;
    EACH (i, compiled->steps) {
        const program_step *step = &compiled->steps.at[i];
        if (step->kind != STEP_LAUNCH) continue;
        double work = (double)step->flops + OPERATIONS_A_BYTE * (double)step->bytes;
        alone += work;
        shared += work * largest_share(step, threads);
    }
    return alone / shared;
}

static void assert_speedups(const traced *function, double on_16, double on_64) {
    instance made = instantiate(function, NULL, NULL, true);
    wf_executable *executable = wf_jit_compile(made.jit, made.in, NULL, 0);
    cr_assert_not_null(executable, "%s", wf_last_error());
    double found[] = {speedup(executable->compiled, 16), speedup(executable->compiled, 64)};
    cr_assert(found[0] >= on_16 && found[1] >= on_64, "%.1f and %.1f times for\n%s", found[0],
              found[1], fused_stages(function));
    wf_executable_release(executable);
    release_instance(&made);
}

Test(threads, blocks_that_are_few_are_cut_evenly) {
    program_step step = {STEP_LAUNCH, .rows = 6400, .block_rows = 100, .least_rows = 1,
                         .parallel = 1};
    for (int threads = 1; threads <= 128; threads++)
        cr_assert_lt(largest_share(&step, threads) * threads, 1.13, "%d threads", threads);
}

Test(threads, a_product_with_few_panels_is_shared_by_slices_of_them) {
    traced product = {trace_einsum, {{1024, 1024}, {1024, 1024}}, .user = "mk,kn->mn"};
    assert_speedups(&product, 12, 40);
    product = (traced){trace_einsum, {{301, 1100}, {1100, 450}}, .user = "mk,kn->mn"};
    assert_speedups(&product, 9, 30);
    assert_same_results(&product, "threads=1", "threads=61", false);
}

Test(threads, a_deep_product_is_shared_by_every_part_of_its_depth) {
    traced product = {trace_einsum, {{20011, 64}, {20011, 64}}, .user = "km,kn->mn"};
    assert_speedups(&product, 10, 20);
}

static void sort_row(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_sort(in[0], 0);
}

static void count_values(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value bins = wf_cast(in[0], WF_I32);
    out[0] = wf_scatter(wf_arange(WF_I32, 100), 1, &bins, wf_int(1), WF_SCATTER_ADD);
}

static void sum_segments(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value segments = wf_cast(in[1], WF_I32);
    out[0] = wf_scatter(in[0], 1, &segments, in[2], WF_SCATTER_ADD);
}

static void running_count(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_cumsum(wf_cast(in[0], WF_I32), 0);
}

static void costly_sum(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value x = in[0];
    for (int i = 0; i < 8; i++) x = wf_log(wf_add(wf_exp(x), wf_float(1)));
    out[0] = wf_sum(x, WF_AXES(0));
}

Test(threads, one_long_row_is_shared) {
    assert_speedups(&(traced){sort_row, .shapes = {{1 << 20}}}, 15, 55);
    assert_speedups(&(traced){running_count, .shapes = {{1 << 20}}}, 14, 40);
    assert_speedups(&(traced){costly_sum, .shapes = {{1 << 15}}}, 7, 7);
}

Test(threads, scatters_are_shared) {
    assert_speedups(&(traced){count_values, .shapes = {{1 << 20}}}, 10, 20);
    assert_speedups(&(traced){sum_segments, .shapes = {{2048, 64}, {100000}, {100000, 64}}}, 14,
                    40);
    assert_speedups(&(traced){sum_segments, .shapes = {{65536}, {1 << 19}, {1 << 19}}}, 7, 7);
}

/* The product's rows are chained in groups of 53, which its tiles do not divide. */
static void band_by_groups(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value band = wf_tril(wf_ones(WF_F32, WF_DIMS((int64_t)17 * 53, wf_dim(in[0], 0))), 0);
    wf_value groups = wf_reshape(wf_matmul(band, in[0]), WF_DIMS(17, -1));
    out[0] = wf_sub(groups, wf_expand_dims(wf_max(groups, WF_AXES(1)), 1));
}

Test(threads, a_banded_product_is_the_same_however_its_rows_are_cut) {
    traced product = {band_by_groups, {{900, 96}}};
    cr_assert_eq(count_in_dump(&product, "kernels", "x86-64-v4", "zeros outside a band"), 1);
    assert_same_results(&product, "threads=1", "threads=7", true);
}

static void mix_rows_and_multiply(const wf_value *in, wf_value *out, void *weights) {
    wf_value mixed = wf_tanh(wf_mul(wf_flip(in[0], WF_AXES(1)), in[0]));
    out[0] = wf_matmul(mixed, *(const wf_value *)weights);
}

static void mix_twice(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value weights = in[1];
    wf_fori(wf_int(0), wf_int(2), mix_rows_and_multiply, &weights, 1, in, out);
}

Test(threads, a_product_that_overwrites_its_chains_input_is_not_sliced) {
    traced loop = {mix_twice, {{8, 50, 384}, {8, 384, 384}}};
    assert_same_results(&loop, "threads=1", "threads=29", true);
}
