/* Exports the programs that run.c runs into the current folder. */
#include "weft/weft.h"

#include <stdio.h>

static void add_change(const wf_value *in, wf_value *out, void *user) {
    out[0] = wf_add(in[0], *(const wf_value *)user);
}

/* Adds x x + a constant to the weights three times, and sums them. */
static void train(const wf_value *in, wf_value *out, void *user) {
    wf_value change = wf_add(wf_matmul(in[1], in[1]), wf_from_array(user));
    wf_fori(wf_int(0), wf_int(3), add_change, &change, 1, in, out);
    out[1] = wf_sum(wf_cast(out[0], WF_I32), WF_ALL);
}

static void identity(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = in[0];
}

static void eigenvalues(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_eigh(in[0], NULL);
}

static wf_status export_eigh(wf_context *context, int64_t order, const char *name) {
    wf_array *a = wf_array_placeholder(context, WF_F64, WF_DIMS(order, order));
    wf_jit *jit = wf_jit_create(context, eigenvalues, 1, 1, NULL);
    wf_status status = wf_jit_export(jit, &a, NULL, 0, name);
    wf_jit_release(jit);
    wf_array_release(a);
    return status;
}

/* It has a constant that the host computes from the length, a sort along the batch, which cannot be
 * padded, a result that is shorter than its argument, and a length that it refuses. */
static void centre(const wf_value *in, wf_value *out, void *user) {
    int64_t length = wf_dim(in[0], 1);
    float ramp[20];
    for (int64_t i = 0; i < length; i++) ramp[i] = (float)(i * length);
    wf_array *table = wf_array_from_host(user, WF_F32, WF_DIMS(length == 13 ? 2 : length), ramp);
    wf_value centred = wf_sub(in[0], wf_mean(in[0], wf_keep(1)));
    out[0] = wf_index(wf_add(centred, wf_add(in[1], wf_from_array(table))), ":, 1:");
    out[1] = wf_sort(wf_index(in[0], ":, 0"), 0);
    out[2] = wf_add(in[2], wf_float((double)(wf_dim(in[0], 0) * length)));
    wf_array_release(table);
}

static int export_with_bounds(wf_context *context) {
    wf_array *in[] = {wf_array_placeholder(context, WF_F32, WF_DIMS(2, 5)),
                      wf_array_placeholder(context, WF_F32, WF_DIMS(5)),
                      wf_array_placeholder(context, WF_F32, 0, NULL)};
    wf_jit *jit = wf_jit_create(context, centre, 3, 3, context);
    int failed = wf_jit_set_bound(jit, "0", 0, 3) || wf_jit_set_bound(jit, "0,1", -1, 20) ||
                 wf_jit_donate(jit, "2") || wf_jit_export(jit, in, NULL, 0, "centred");
    wf_jit_release(jit);
    for (int i = 0; i < 3; i++) wf_array_release(in[i]);
    return failed;
}

int main(void) {
    enum { SIDE = 200 };
    float offsets[SIDE];
    for (int i = 0; i < SIDE; i++) offsets[i] = (float)(i % 7);
    wf_context *context = wf_context_create((const char *[]){"backend=cpu", NULL});
    wf_array *constant = wf_array_from_host(context, WF_F32, WF_DIMS(SIDE), offsets);
    wf_array *square = wf_array_placeholder(context, WF_F32, WF_DIMS(SIDE, SIDE));
    wf_jit *trainer = wf_jit_create(context, train, 2, 2, constant);
    wf_jit *copier = wf_jit_create(context, identity, 1, 1, NULL);
    int failed = wf_jit_donate(trainer, "0") ||
                 wf_jit_export(trainer, (wf_array *[]){square, square}, NULL, 0, "train") ||
                 wf_jit_export(copier, &constant, NULL, 0, "./identity") ||
                 export_eigh(context, 4, "small_eigh") || export_eigh(context, 40, "large_eigh") ||
                 export_with_bounds(context);
    if (failed) fprintf(stderr, "%s\n", wf_last_error());
    wf_jit_release(copier);
    wf_jit_release(trainer);
    wf_array_release(square);
    wf_array_release(constant);
    wf_context_release(context);
    return failed;
}
