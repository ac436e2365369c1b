/* A fully sharded step over a stack of layers. */
#include "tests/runtime/sharded/overlap_cases.h"

#include <math.h>
#include <stdio.h>

enum { WIDTH = 8, BATCH = 64, MOST_LAYERS = 24 };

typedef struct {
    int64_t layers;
    const char *weights_spec;
    bool is_unrolled;
} model;

static void layer(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_tanh(wf_matmul(in[0], in[1]));
}

static void loss(const wf_value *in, wf_value *out, void *user) {
    const model *shape = user;
    wf_value x = in[1];
    if (!shape->is_unrolled) wf_scan(layer, NULL, 2, (wf_value[]){x, in[0]}, 1, &x, 1, -1);
    for (int64_t i = 0; shape->is_unrolled && i < shape->layers; i++) {
        wf_value weights = wf_slice_at(in[0], 0, wf_int(i), 1);
        layer((wf_value[]){x, wf_reshape(weights, WF_DIMS(WIDTH, WIDTH))}, &x, NULL);
    }
    out[0] = wf_sum(wf_mul(x, x), WF_ALL);
}

static void step(const wf_value *in, wf_value *out, void *user) {
    wf_value gradient;
    wf_grad(loss, user, 2, in, "0", &gradient);
    out[0] = wf_sub(in[0], gradient);
}

static wf_jit *make_step(wf_context *context, model *shape) {
    wf_jit *jit = must_exist(wf_jit_create(context, step, 2, 1, shape));
    char specs[64];
    snprintf(specs, sizeof specs, "%s; x", shape->weights_spec);
    ASSERT_OK(wf_jit_set_mesh(jit, wf_mesh_get(context, "x=2", 0, NULL)));
    ASSERT_OK(wf_jit_set_shardings(jit, specs, shape->weights_spec));
    return jit;
}

static void release_step(wf_jit *jit, wf_array **in) {
    wf_array_release(in[0]);
    wf_array_release(in[1]);
    wf_jit_release(jit);
}

static int count_hidden_in(wf_context *context, model shape) {
    wf_array *in[] = {wf_array_placeholder(context, WF_F32, WF_DIMS(shape.layers, WIDTH, WIDTH)),
                      wf_array_placeholder(context, WF_F32, WF_DIMS(BATCH, WIDTH))};
    wf_jit *jit = make_step(context, &shape);
    char *report = must_exist(wf_jit_explain(jit, in, NULL, 0, WF_FORMAT_JSON));
    int count = 0;
    for (const char *at = report; (at = strstr(at, "\"flops\"")); at++) count++;
    wf_string_release(report);
    release_step(jit, in);
    return count;
}

int count_hidden(wf_context *context, int64_t layers) {
    return count_hidden_in(context, (model){layers, "_,x"});
}

static void run_step(wf_context *context, model shape, float *weights) {
    wf_array *in[2], *out;
    float waves[MOST_LAYERS * WIDTH * WIDTH];
    for (int i = 0; i < MOST_LAYERS * WIDTH * WIDTH; i++) waves[i] = sinf((float)(i * i)) / 2;
    in[0] = wf_array_from_host(context, WF_F32, WF_DIMS(shape.layers, WIDTH, WIDTH), waves);
    in[1] = wf_array_from_host(context, WF_F32, WF_DIMS(BATCH, WIDTH), waves);
    wf_jit *jit = make_step(context, &shape);
    ASSERT_OK(wf_jit_call(jit, in, &out));
    ASSERT_OK(wf_array_to_host(out, weights, wf_array_bytes(out)));
    wf_array_release(out);
    release_step(jit, in);
}

void assert_overlap_changes_no_bit(wf_context *overlapping, wf_context *plain) {
    /* The second needs its pieces packed, and the last has more gathers than may run at once. */
    const model models[] = {{9, "_,x"}, {5, "_,_,x"}, {6, "_"}, {18, "_,x", true}};
    for (size_t i = 0; i < sizeof models / sizeof *models; i++) {
        float found[MOST_LAYERS * WIDTH * WIDTH] = {0}, expected[MOST_LAYERS * WIDTH * WIDTH] = {0};
        cr_assert_gt(count_hidden_in(overlapping, models[i]), 0, "in model %zu", i);
        run_step(overlapping, models[i], found);
        run_step(plain, models[i], expected);
        cr_assert_arr_eq(found, expected, sizeof found, "in model %zu", i);
    }
    wf_context_release(overlapping);
    wf_context_release(plain);
}
