/* Arrays of all pairs are reduced without being stored. */
#include "tests/codegen/traced.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 2048, COLUMNS = 2050 };

/* Row i and column j have the weight w = 1 / (1 + |x_i - y_j|^2). The results are the sums of w
 * down the columns, then along the rows of w times those, then down the columns of w times the
 * latter. */
static void alternate(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value apart = wf_sub(wf_expand_dims(in[0], 1), wf_expand_dims(in[1], 0));
    wf_value weight =
        wf_div(wf_float(1), wf_add(wf_sum(wf_mul(apart, apart), WF_AXES(2)), wf_float(1)));
    out[0] = wf_sum(weight, WF_AXES(0));
    out[1] = wf_sum(wf_mul(weight, wf_expand_dims(out[0], 0)), WF_AXES(1));
    wf_value pull = wf_mul(weight, wf_expand_dims(out[1], 1));
    out[2] = wf_sum(wf_mul(wf_flip(apart, WF_AXES(2)), wf_expand_dims(pull, 2)), WF_AXES(0));
}

static const traced alternating = {alternate, {{ROWS, 2}, {COLUMNS, 2}}, .results = 3};

static double weight_of(const float *x, const float *y) {
    return 1 / (1 + pow(x[0] - y[0], 2) + pow(x[1] - y[1], 2));
}

Test(pairs, sums_along_rows_and_down_columns_are_right) {
    instance made = instantiate(&alternating, "threads=2", "backend=cpu", false);
    cr_assert_eq(wf_jit_call(made.jit, made.in, made.out), WF_OK, "%s", wf_last_error());
    const float(*x)[2] = wf_array_data(made.in[0]), (*y)[2] = wf_array_data(made.in[1]);
    const float *columns = wf_array_data(made.out[0]), *rows = wf_array_data(made.out[1]);
    const float(*pulls)[2] = wf_array_data(made.out[2]);
    for (int at = 0; at < ROWS; at += 89) {
        double column = 0, row = 0, pull = 0, pull_size = 0;
        for (int i = 0; i < ROWS; i++) {
            double term = weight_of(x[i], y[at]) * rows[i] * (x[i][1] - y[at][1]);
            column += weight_of(x[i], y[at]);
            pull += term;
            pull_size += fabs(term);
        }
        for (int j = 0; j < COLUMNS; j++) row += weight_of(x[at], y[j]) * columns[j];
        cr_assert_float_eq(columns[at], column, 1e-5 * column);
        cr_assert_float_eq(rows[at], row, 1e-5 * row);
        cr_assert_float_eq(pulls[at][0], pull, 1e-5 * pull_size);
    }
    release_instance(&made);
}

static void energy(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value apart = wf_sub(wf_expand_dims(in[0], 1), wf_expand_dims(in[0], 0));
    wf_value squares = wf_add(wf_sum(wf_mul(apart, apart), WF_AXES(2)), wf_float(0.1));
    wf_value force = wf_sum(wf_mul(apart, wf_expand_dims(wf_rsqrt(squares), 2)), WF_AXES(1));
    out[0] = wf_sum(wf_mul(force, force), WF_ALL);
}

static void energy_gradient(const wf_value *in, wf_value *out, void *user) {
    wf_grad(energy, user, 1, in, "0", out);
}

static long long planned_bytes(const traced *program) {
    instance made = instantiate(program, "backend=cpu", NULL, false);
    char *report = wf_jit_explain(made.jit, made.in, NULL, 0, WF_FORMAT_JSON);
    cr_assert_not_null(report, "%s", wf_last_error());
    cr_assert_not_null(strstr(report, "\"not_planned\": null"), "%s", report);
    long long bytes = atoll(strchr(strstr(report, "\"temporaries\""), ':') + 1);
    wf_string_release(report);
    release_instance(&made);
    return bytes;
}

Test(pairs, take_memory_linear_in_the_number_of_points) {
    enum { MOST_BYTES_A_POINT = 256 };
    cr_assert_lt(planned_bytes(&alternating), ROWS * MOST_BYTES_A_POINT);
    for (int64_t points = 2048; points <= 8192; points *= 4) {
        long long bytes = planned_bytes(&(traced){energy_gradient, {{points, 3}}});
        cr_assert(bytes > 0 && bytes < points * MOST_BYTES_A_POINT, "%lld bytes", bytes);
    }
}
