/* The functions of the cases that are about loops and small matrices. */
#include "tests/cuda/loop_cases.h"

#include "tests/cuda/attention_cases.h"

static void cell_step(const wf_value *in, wf_value *out, void *weights) {
    wf_value gates = wf_matmul(wf_concatenate(2, in, 1), *(const wf_value *)weights);
    gates =
        wf_reshape(wf_div(gates, wf_float(256)), WF_DIMS(wf_dim(in[0], 0), 2, wf_dim(in[0], 1)));
    out[0] = out[1] = wf_mul(wf_tanh(wf_index(gates, ":, 0")), wf_sigmoid(wf_index(gates, ":, 1")));
}

void recurrent_cell(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value weights = in[1], last[2];
    wf_scan(cell_step, &weights, WF_VALUES(wf_index(in[0], "0"), in[0]), 2, last, 1, -1);
    out[0] = last[1];
}

static void is_large(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_greater(wf_sum(wf_abs(in[0]), WF_ALL), wf_int(40000));
}

static void halve(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value spread = wf_sub(wf_max(in[0], wf_keep(0)), wf_min(in[0], wf_keep(1)));
    out[0] = wf_floor_div(wf_add(wf_mul(wf_flip(in[0], 1), wf_int(7)), spread), wf_int(16));
}

void halving(const wf_value *in, wf_value *out, void *user) {
    wf_value start = wf_mul(in[0], wf_int(100));
    wf_while(is_large, halve, user, 1, &start, out);
}

static void sort_rows(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_reshape(wf_sort(wf_reshape(in[0], WF_DIMS(-1)), 0), WF_DIMS(wf_dim(in[0], 0), -1));
}

static void accumulate(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_mod(wf_cumsum(in[0], 0), wf_int(101));
}

static void accumulate_often(const wf_value *in, wf_value *out, void *user) {
    wf_fori(wf_int(0), wf_mod(wf_index(in[0], "0, 0"), wf_int(3)), accumulate, user, 1, in, out);
}

static void mixed_trip(const wf_value *in, wf_value *out, void *indices) {
    wf_fn *const branches[] = {sort_rows, accumulate, accumulate_often};
    wf_value added = wf_scatter(in[0], 1, indices, wf_flip(in[0], 1), WF_SCATTER_ADD);
    wf_switch(wf_mod(in[1], wf_int(3)), 3, branches, NULL, 1, &added, 1, out);
    out[1] = wf_add(in[1], wf_int(1));
}

void mixed_trips(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value indices = in[1], last[2];
    wf_fori(wf_int(0), wf_int(7), mixed_trip, &indices, 2, (wf_value[]){in[0], wf_int(0)}, last);
    out[0] = last[0];
}

static void diffuse(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value around = wf_add(wf_roll(in[0], 1, 1), wf_roll(in[0], -1, 1));
    out[0] = wf_add(wf_sub(around, wf_max(in[0], wf_keep(1))), in[1]);
    out[1] = wf_add(wf_mul(in[1], wf_int(3)), wf_int(1));
}

void diffusion(const wf_value *in, wf_value *out, void *user) {
    wf_value last[2];
    wf_fori(wf_int(0), wf_int(9), diffuse, user, 2, (wf_value[]){in[0], wf_sum(in[0], WF_ALL)},
            last);
    out[0] = wf_add(wf_flip(last[0], 0), last[1]);
}

static void attend(const wf_value *in, wf_value *out, void *keys) {
    wf_value key = *(const wf_value *)keys, attended;
    capped_window((wf_value[]){in[0], key, key}, &attended, NULL);
    out[0] = wf_add(attended, wf_max(wf_mul(key, wf_index(attended, "0")), wf_keep(0)));
}

void repeated_attention(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value keys = in[1];
    wf_fori(wf_int(0), wf_int(2), attend, &keys, 1, in, out);
}

static void turn(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_add(wf_flip(wf_flip(in[0], 0), 1), in[1]);
    out[1] = wf_add(in[1], wf_int(1));
}

void counted_turns(const wf_value *in, wf_value *out, void *user) {
    wf_value last[2];
    wf_fori(wf_int(0), wf_int(9), turn, user, 2, (wf_value[]){in[0], wf_int(5)}, last);
    out[0] = last[0];
}

/* Far from singular. */
static wf_value weighted(wf_value a) {
    int64_t side = wf_dim(a, -1);
    return wf_add(wf_div(a, wf_int(16 * side)), wf_eye(wf_dtype_of(a), side));
}

void batched_solve(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_solve(wf_roll(weighted(in[0]), 1, 1), in[1]);
}

void batched_cholesky(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_cholesky(weighted(in[0]));
}

void batched_qr(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value q, r = wf_qr(weighted(in[0]), &q);
    out[0] = wf_add(q, r);
}

static void solve_again(const wf_value *in, wf_value *out, void *matrices) {
    wf_value moved = wf_add(*(const wf_value *)matrices, wf_tanh(wf_index(in[0], ":, :, :1")));
    batched_solve((wf_value[]){moved, in[0]}, out, NULL);
}

void repeated_solve(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    wf_value matrices = in[0];
    wf_fori(wf_int(0), wf_int(9), solve_again, &matrices, 1, &in[1], out);
}

void batched_eigenvalues(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_eigh(in[0], NULL);
}

void batched_singular_values(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_svd(in[0], NULL, NULL);
}
