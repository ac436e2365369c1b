/* Collectives in a logarithmic number of rounds. */
#include "runtime/sharded/collectives.h"
#include "runtime/sharded/pieces.h"
#include "support/integer.h"
#include "tests/runtime/helpers.h"

#include <stdlib.h>

enum { MEMBERS = 21, MOST_ARRAYS = 3 };

typedef struct {
    collective op;
    atomic_int differences;
} trial;

static wf_status run_both_ways(participant *self, void *data) {
    trial *tried = data;
    collective op = tried->op;
    op.size = MEMBERS;
    op.self = (int)self->base.partition;
    op.members = self->mesh->local.at;
    self->name = "the collective";
    void *direct[2 * MOST_ARRAYS], *relayed[2 * MOST_ARRAYS];
    for (int i = 0; i < op.array_count; i++) {
        int64_t count = buffer_bytes(&op, i) / (int64_t)sizeof(float);
        float *input = direct[i] = relayed[i] = malloc((size_t)count * sizeof *input + 1);
        for (int64_t k = 0; k < count; k++) input[k] = 1 / (float)(1 + k + 7 * op.self + i);
        size_t bytes = (size_t)buffer_bytes(&op, op.array_count + i);
        direct[op.array_count + i] = calloc(bytes + 1, 1);
        relayed[op.array_count + i] = memset(malloc(bytes + 1), 0xff, bytes);
    }
    wf_status status = collective_on_host(self, &op, direct);
    if (!status) status = collective_in_rounds(self, &op, relayed);
    for (int i = op.array_count; i < 2 * op.array_count; i++) {
        tried->differences += memcmp(direct[i], relayed[i], (size_t)buffer_bytes(&op, i)) != 0;
        free(direct[i - op.array_count]);
        free(direct[i]);
        free(relayed[i]);
    }
    return status;
}

Test(relay, gives_the_bits_of_a_direct_exchange) {
    const collective_array whole = {WF_F32, 6, 6, 6}, spread = {WF_F32, 6, 6, 2};
    const collective_array cut = {WF_F32, 6, 3, 6}, both = {WF_F32, 12, 6, 2};
    /* The second is shared out, and leaves the last members no share. */
    const collective_array mixed[] = {{WF_F32, 1, 1, 1}, {WF_F32, 301, 301, 301}, {WF_F32}};
    const collective ops[] = {
        {COLLECTIVE_ALL_REDUCE, REDUCTION_ADD, 1, &whole},
        {COLLECTIVE_ALL_REDUCE, REDUCTION_ADD, 3, mixed},
        {COLLECTIVE_ALL_GATHER, REDUCTION_ADD, 1, &spread},
        {COLLECTIVE_REDUCE_SCATTER, REDUCTION_ADD, 1, &cut},
        {COLLECTIVE_ALL_TO_ALL, REDUCTION_ADD, 1, &both},
    };
    wf_context *context = CONTEXT("cpu_devices=21");
    wf_mesh *mesh = must_exist(wf_mesh_get(context, "x=21", 0, NULL));
    for (int i = 0; i < COUNT_OF(ops); i++) {
        trial tried = {ops[i]};
        ASSERT_OK(team_run(mesh, run_both_ways, &tried));
        cr_assert_eq(tried.differences, 0, "in collective %d", i);
    }
    wf_context_release(context);
}

/* A transport whose peers all do as this process does: a receive gets what is sent beside it. A
 * round is the messages that are started before a wait. */
static struct {
    void *to;
    const void *from;
    bool has_started;
    int rounds, messages;
} echo;

static void match_echo(int bytes) {
    if (!echo.to || !echo.from) return;
    memcpy(echo.to, echo.from, (size_t)bytes);
    echo.from = echo.to = NULL;
    echo.has_started = true;
    echo.messages++;
}

static const char *echo_receive(const transport_job *job, int process, int tag, void *data,
                                int bytes, transport_handle *request) {
    (void)job, (void)process, (void)tag, (void)request;
    echo.to = data;
    match_echo(bytes);
    return NULL;
}

static const char *echo_send(const transport_job *job, int process, int tag, const void *data,
                             int bytes, transport_handle *request) {
    (void)job, (void)process, (void)tag, (void)request;
    echo.from = data;
    match_echo(bytes);
    return NULL;
}

static const char *echo_test(const transport_job *job, transport_handle *request, bool *done) {
    (void)job, (void)request;
    echo.rounds += echo.has_started;
    echo.has_started = false;
    *done = true;
    return NULL;
}

static void sum_over_devices(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_psum(wf_add(in[0], wf_cast(wf_axis_index("x"), WF_F32)), "x");
}

static void on_each_device(const wf_value *in, wf_value *out, void *user) {
    wf_shard_map(sum_over_devices, user, 1, in, 1, out, "x=4096", "_", "_");
}

Test(relay, a_whole_call_with_a_small_all_reduce_among_4096_processes_takes_16_rounds) {
    enum { PROCESSES = 4096 };
    static const transport carrier = {
        .name = "echo", .send = echo_send, .receive = echo_receive, .test = echo_test};
    static uint64_t identities[PROCESSES];
    static wf_device others[PROCESSES], *devices[PROCESSES];
    wf_context *context = CONTEXT("cpu_devices=1");
    cluster link = {.carrier = &carrier,
                    .job = {.size = PROCESSES},
                    .context = context,
                    .identities = identities,
                    .turn = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};
    context->cluster = &link;
    for (int i = 0; i < PROCESSES; i++) {
        others[i].context = context;
        others[i].process = i;
        strcpy(others[i].name, "cpu:0");
        devices[i] = i ? &others[i] : wf_device_at(context, 0);
    }
    wf_jit *jit = wf_jit_create(context, on_each_device, 1, 1, NULL);
    ASSERT_OK(wf_jit_set_mesh(jit, wf_mesh_get(context, "x=4096", PROCESSES, devices)));
    wf_array *x = ramp(context, 2, 1), *y = NULL;
    ASSERT_OK(wf_jit_call(jit, &x, &y));
    cr_assert_eq(echo.rounds, 4 + 12); /* to agree on the call, and to reduce */
    cr_assert_eq(echo.messages, 4 * 7 + 12);
    float sums[2];
    ASSERT_OK(wf_array_to_host(y, sums, sizeof sums));
    cr_assert(sums[0] == PROCESSES && sums[1] == 2 * PROCESSES, "%g, %g", sums[0], sums[1]);
    wf_array_release(x);
    wf_array_release(y);
    wf_jit_release(jit);
    context->cluster = NULL;
    wf_context_release(context);
}
