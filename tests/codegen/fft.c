/* Compiled Fourier transforms against the interpreter, and the shape of their code. */
#include "tests/codegen/each_cpu.h"
#include "tests/codegen/traced.h"

#include "support/integer.h"

#include <complex.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

typedef enum { FORWARD, INVERSE, REAL, INVERSE_REAL } direction;

typedef struct {
    direction kind;
    wf_dtype part;
    int64_t shape[MOST_TRACED_RANK]; /* of the signal */
    int axes;                        /* the last ones; or if 0, the first alone */
} fft_case;

static wf_value transformed(const fft_case *which, wf_value real, wf_value imaginary) {
    wf_value z = wf_complex(real, imaginary);
    int axes = which->axes ? which->axes : 1;
    int64_t length = wf_dim(z, -1);
    switch (which->kind) {
    case FORWARD: return wf_fft(z, axes);
    case INVERSE: return wf_ifft(z, axes);
    case REAL: return wf_rfft(real, axes);
    default: return wf_irfft(wf_slice(z, -1, 0, length / 2 + 1), axes, length);
    }
}

static void trace_case(const wf_value *in, wf_value *out, void *user) {
    const fft_case *which = user;
    wf_value parts[2];
    for (int i = 0; i < 2; i++) parts[i] = wf_cast(in[i], which->part);
    for (int i = 0; i < 2 && !which->axes; i++) parts[i] = wf_moveaxis(parts[i], 0, -1);
    out[0] = wf_cast(transformed(which, parts[0], parts[1]), WF_C128);
    if (!which->axes) out[0] = wf_moveaxis(out[0], -1, 0);
}

static traced program_of(const fft_case *which) {
    traced program = {trace_case, .user = (void *)which};
    for (int i = 0; i < 2; i++) memcpy(program.shapes[i], which->shape, sizeof which->shape);
    return program;
}

/* The norm of the difference of the two results, over that of the second. Releases both. */
static double relative_error(instance got, instance wanted) {
    cr_assert_eq(wf_jit_call(got.jit, got.in, got.out), WF_OK, "%s", wf_last_error());
    cr_assert_eq(wf_jit_call(wanted.jit, wanted.in, wanted.out), WF_OK, "%s", wf_last_error());
    size_t bytes = wf_array_bytes(wanted.out[0]);
    double complex *x = malloc(bytes);
    const double complex *y = wf_array_data(wanted.out[0]);
    cr_assert_eq(wf_array_to_host(got.out[0], x, bytes), WF_OK, "%s", wf_last_error());
    double error = 0, norm = 0;
    for (size_t i = 0; i < bytes / sizeof *x; i++) {
        error += creal((x[i] - y[i]) * conj(x[i] - y[i]));
        norm += creal(y[i] * conj(y[i]));
    }
    free(x);
    release_instance(&got);
    release_instance(&wanted);
    return sqrt(error / norm);
}

/* Roundings that are independent add up as the root of their number, which goes as log n. */
static double allowed_error(const fft_case *which) {
    double points = 1;
    for (int d = 0; d < MOST_TRACED_RANK && which->shape[d]; d++) points *= (double)which->shape[d];
    return 0.8 * sqrt(log2(points)) * (which->part == WF_F32 ? FLT_EPSILON : DBL_EPSILON);
}

static void check_cases(const char *target, const fft_case *cases, int count) {
    char setting[64];
    snprintf(setting, sizeof setting, "cpu_target=%s", target);
    for (int i = 0; i < count; i++) {
        traced program = program_of(&cases[i]);
        double error = relative_error(instantiate(&program, setting, NULL, false),
                                      instantiate(&program, "backend=interpreter", NULL, false));
        cr_expect_leq(error, allowed_error(&cases[i]), "case %d is off by %g", i, error);
    }
}

TEST_ON_EACH_LEVEL(fft, every_radix_and_ragged_tile_agrees) {
    static const fft_case cases[] = {
        {FORWARD, WF_F32, {37, 8 * 5}, 1},    {INVERSE, WF_F64, {19, 9 * 7}, 1},
        {REAL, WF_F32, {33, 2 * 11 * 4}, 1},  {INVERSE_REAL, WF_F64, {9, 2 * 13 * 6}, 1},
        {FORWARD, WF_F64, {17 * 19, 11}, 0},  {INVERSE, WF_F32, {127, 3}, 0},
        {REAL, WF_F32, {20, 21}, 0},          {INVERSE_REAL, WF_F32, {22, 35}, 0},
        {REAL, WF_F64, {21, 15}, 1},          {INVERSE_REAL, WF_F32, {21, 15}, 1},
        {REAL, WF_F32, {50, 2}, 1},           {FORWARD, WF_F32, {1, 23}, 1},
        {INVERSE, WF_F32, {2, 6, 10, 18}, 3}, {INVERSE_REAL, WF_F64, {3, 1, 12}, 3},
    };
    check_cases(target, cases, COUNT_OF(cases));
}

TEST_ON_EACH_LEVEL(fft, long_transforms_and_large_primes_agree) {
    static const fft_case cases[] = {
        {FORWARD, WF_F32, {9, 2048}, 1}, {REAL, WF_F64, {2, 18000}, 1},
        {INVERSE, WF_F64, {5000, 2}, 0}, {INVERSE_REAL, WF_F32, {2, 2 * 131}, 1},
        {FORWARD, WF_F64, {1, 4099}, 1}, {INVERSE_REAL, WF_F32, {2 * 257, 5}, 0},
        {REAL, WF_F32, {3, 3 * 149}, 1}, {INVERSE, WF_F64, {2, 18 * 131}, 1},
    };
    check_cases(target, cases, COUNT_OF(cases));
}

/* Its tables are too large to be constants. */
Test(fft, the_error_of_a_very_long_transform_stays_small) {
    check_cases("native", &(fft_case){INVERSE, WF_F64, {1 << 17}, 1}, 1);
}

Test(fft, the_bits_do_not_depend_on_the_threads) {
    static const fft_case cases[] = {{FORWARD, WF_F32, {3 * 5 * 7 * 9 * 100}, 1},
                                     {REAL, WF_F32, {1001, 100}, 2}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        traced program = program_of(&cases[i]);
        assert_same_results(&program, "threads=1", "threads=3", false);
    }
}

Test(fft, a_sharded_transform_agrees) {
    static const fft_case which = {REAL, WF_F32, {20, 24, 30}, 2};
    static const char *const specs[] = {"x,_,_", "_,x,_"};
    traced program = program_of(&which);
    for (int i = 0; i < COUNT_OF(specs); i++) {
        instance sharded = instantiate(&program, "cpu_devices=4", NULL, false);
        wf_array *whole = sharded.in[0];
        sharded.in[0] =
            wf_array_shard(whole, wf_mesh_get(sharded.context, "x=4", 0, NULL), specs[i]);
        wf_array_release(whole);
        instance wanted = instantiate(&program, "backend=interpreter", NULL, false);
        cr_expect_leq(relative_error(sharded, wanted), allowed_error(&which));
    }
}

static void spectrogram(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_abs(wf_rfft(wf_mul(in[0], in[1]), 1));
}

Test(fft, a_window_and_a_magnitude_make_no_array) {
    const char *stages = fused_stages(&(traced){spectrogram, {{300, 400}, {400}}});
    cr_assert_eq(count_of(stages, "->"), 2, "%s", stages);
    cr_assert_eq(count_of(stages, "fourier over 300x402: #0 #1 ->"), 1, "%s", stages);
    cr_assert_eq(count_of(stages, "(block)"), 1, "%s", stages);
}

Test(fft, only_large_arrays_are_prefetched) {
    traced large = {spectrogram, {{3000, 400}, {400}}}, small = {spectrogram, {{30, 400}, {400}}};
    cr_assert_gt(count_in_dump(&large, "kernels", "x86-64-v4", "prefetch"), 0);
    cr_assert_eq(count_in_dump(&small, "kernels", "x86-64-v4", "prefetch"), 0);
}

static void transform_columns(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_moveaxis(wf_fft(wf_moveaxis(wf_complex(in[0], in[0]), 0, -1), 1), -1, 0);
}

Test(fft, a_leading_axis_is_transformed_where_it_lies) {
    const char *stages = fused_stages(&(traced){transform_columns, {{64, 100}}});
    cr_assert_eq(count_of(stages, "->"), 1, "%s", stages);
}

static void filter_once(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_real(wf_fft(wf_complex(in[0], in[0]), 1));
}

static void filter_often(const wf_value *in, wf_value *out, void *user) {
    wf_fori(wf_int(0), wf_int(100), filter_once, user, 1, in, out);
}

Test(fft, a_tiny_transform_stays_in_a_loops_registers) {
    const char *stages = fused_stages(&(traced){filter_often, {{4}}});
    cr_assert_eq(count_of(stages, "while in registers"), 1, "%s", stages);
}

Test(fft, tables_and_the_chirps_spectrum_are_made_outside_a_loop) {
    const char *stages = fused_stages(&(traced){filter_often, {{10007}}});
    cr_assert_eq(count_of(stages, "fourier"), 6, "%s", stages);
    cr_assert_eq(count_of(strstr(stages, "while"), "fourier"), 4, "%s", stages);
}
