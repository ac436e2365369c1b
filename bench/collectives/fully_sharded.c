/* Times a fully sharded training step, a scan over layers, on all the processes of a job. Alone, it
 * times one process's share of the arithmetic. It prints the median in milliseconds. */
#include <weft/weft.h>

#include <stdio.h>
#include <stdlib.h>

enum { LAYERS = 12, WIDTH = 256, ROWS_A_PROCESS = 24576 };

static void layer(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_tanh(wf_matmul(in[0], in[1]));
}

static void loss(const wf_value *in, wf_value *out, void *user) {
    wf_value x;
    wf_scan(layer, user, 2, (wf_value[]){in[1], in[0]}, 1, &x, 1, -1);
    out[0] = wf_mean(wf_mul(x, x), WF_ALL);
}

static void step(const wf_value *in, wf_value *out, void *user) {
    wf_value gradient;
    wf_grad(loss, user, 2, in, "0", &gradient);
    out[0] = wf_sub(in[0], wf_mul(gradient, wf_float(0.1)));
}

static wf_array *zeros(wf_mesh *mesh, wf_context *context, const char *spec, int rank,
                       const int64_t *dims) {
    size_t count = 1;
    for (int d = 0; d < rank; d++) count *= (size_t)dims[d];
    float *data = calloc(count, sizeof *data);
    wf_array *whole = wf_array_from_host(context, WF_F32, rank, dims, data);
    wf_array *sharded = wf_array_shard(whole, mesh, spec);
    wf_array_release(whole);
    free(data);
    return sharded;
}

int main(void) {
    wf_context *context = wf_cluster_join((const char *[]){"cpu_devices=1", NULL}, NULL);
    int64_t processes = wf_cluster_size(context);
    char axes[32];
    snprintf(axes, sizeof axes, "x=%d", (int)processes);
    wf_mesh *mesh = wf_mesh_get(context, axes, 0, NULL);
    wf_array *in[] = {zeros(mesh, context, "_,x", WF_DIMS(LAYERS, WIDTH, WIDTH)),
                      zeros(mesh, context, "x", WF_DIMS(processes * ROWS_A_PROCESS, WIDTH))};
    wf_jit *jit = wf_jit_create(context, step, 2, 1, NULL);
    wf_jit_set_shardings(jit, "_,x; x", "_,x");
    wf_benchmark *timed = wf_jit_benchmark(jit, in, NULL, 0, 3);
    if (!timed) return fprintf(stderr, "%s\n", wf_last_error()), 1;
    if (wf_cluster_process(context) == 0)
        printf("%.1f\n", 1e-3 * wf_benchmark_get(timed, WF_MEDIAN_US));
    wf_benchmark_release(timed);
    wf_jit_release(jit);
    wf_array_release(in[0]);
    wf_array_release(in[1]);
    wf_context_release(context);
    return 0;
}
