/* Fits a Gaussian process to noisy samples of a curve, by the gradient of their likelihood, and
 * predicts the curve between them. The gradient passes through a Cholesky factor and a solve. */
#include <math.h>
#include <stdio.h>
#include <weft/weft.h>

enum { SAMPLES = 80, PROBES = 5, STEPS = 300 };
enum { PLACES, VALUES, PROBE_PLACES };    /* the arguments */
enum { HEIGHT, LENGTH, NOISE, SETTINGS }; /* what is fitted, as logarithms */

static const double TRUE_NOISE = 0.1, RATE = 0.0025;

static wf_value setting(wf_value logarithms, int which) {
    return wf_exp(wf_index(logarithms, "%d", which));
}

/* Between the curve at each of `rows` and at each of `columns`. */
static wf_value covariance(wf_value settings, wf_value rows, wf_value columns) {
    wf_value gaps = wf_div(wf_sub(wf_expand_dims(rows, 1), columns), setting(settings, LENGTH));
    return wf_mul(wf_square(setting(settings, HEIGHT)),
                  wf_exp(wf_mul(wf_square(gaps), wf_float(-0.5))));
}

static wf_value sample_covariance(wf_value settings, wf_value places) {
    wf_value noise = wf_mul(wf_square(setting(settings, NOISE)), wf_eye(WF_F64, SAMPLES));
    return wf_add(covariance(settings, places, places), noise);
}

/* Minus the logarithm of the samples' likelihood, but for a constant. */
static void surprise(const wf_value *in, wf_value *out, void *user) {
    const wf_value *data = user;
    wf_value factor = wf_cholesky(sample_covariance(in[0], data[PLACES]));
    wf_value whitened = wf_solve_triangular(factor, data[VALUES], WF_LOWER);
    wf_value diagonal = wf_sum(wf_mul(factor, wf_eye(WF_F64, SAMPLES)), 1);
    out[0] = wf_sum(wf_add(wf_mul(wf_square(whitened), wf_float(0.5)), wf_log(diagonal)), WF_ALL);
}

static void descend(const wf_value *in, wf_value *out, void *data) {
    wf_value gradient;
    wf_grad(surprise, data, 1, in, NULL, &gradient);
    out[0] = wf_sub(in[0], wf_mul(gradient, wf_float(RATE)));
}

static void fit_and_predict(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value data[] = {in[PLACES], in[VALUES]}, settings = wf_zeros(WF_F64, WF_DIMS(SETTINGS));
    wf_fori(wf_int(0), wf_int(STEPS), descend, data, 1, &settings, &settings);
    wf_value weights = wf_solve(sample_covariance(settings, in[PLACES]), in[VALUES]);
    out[0] = wf_exp(settings);
    out[1] = wf_matmul(covariance(settings, in[PROBE_PLACES], in[PLACES]), weights);
}

/* Spread evenly, with a deviation of 1. */
static double noise(void) {
    static unsigned state = 1;
    state = state * 1664525 + 1013904223;
    return sqrt(12) * (ldexp(state, -32) - 0.5);
}

int main(void) {
    double places[SAMPLES], values[SAMPLES], probes[PROBES] = {0.55, 2.05, 3.85, 5.35, 7.15};
    for (int i = 0; i < SAMPLES; i++) {
        places[i] = 0.1 * i;
        values[i] = sin(places[i]) + TRUE_NOISE * noise();
    }
    wf_context *context = wf_context_create(NULL);
    wf_jit *jit = wf_jit_create(context, fit_and_predict, 3, 2, NULL);
    wf_array *in[] = {wf_array_from_host(context, WF_F64, WF_DIMS(SAMPLES), places),
                      wf_array_from_host(context, WF_F64, WF_DIMS(SAMPLES), values),
                      wf_array_from_host(context, WF_F64, WF_DIMS(PROBES), probes)};
    wf_array *out[2] = {NULL, NULL};
    double fitted[SETTINGS], predicted[PROBES];
    int failed = wf_jit_call(jit, in, out) || wf_array_to_host(out[0], fitted, sizeof fitted) ||
                 wf_array_to_host(out[1], predicted, sizeof predicted);
    if (failed) {
        fprintf(stderr, "%s\n", wf_last_error());
    } else {
        printf("height %.3f, length %.3f, noise %.3f (truly %g)\n", fitted[HEIGHT], fitted[LENGTH],
               fitted[NOISE], TRUE_NOISE);
        failed = !(fabs(fitted[NOISE] / TRUE_NOISE - 1) < 0.2);
    }
    for (int i = 0; i < PROBES && !failed; i++) {
        printf("at %.2f: %6.3f (truly %6.3f)\n", probes[i], predicted[i], sin(probes[i]));
        failed = !(fabs(predicted[i] - sin(probes[i])) < TRUE_NOISE);
    }
    for (int i = 0; i < 3; i++) wf_array_release(in[i]);
    for (int i = 0; i < 2; i++) wf_array_release(out[i]);
    wf_jit_release(jit);
    wf_context_release(context);
    return failed;
}
