/* What one rank does in each test of tests/cluster/mpi.sh: job SCENARIO [FOLDER]. */
#include "tests/cluster/rank.h"

#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const char *folder;

static void arrays(void) {
    wf_mesh *mesh = line(false);
    wf_array *whole = moved(counting(context, WF_DIMS(9, 5)), mesh, "x"), *own[16] = {0};
    for (int i = 0; i < wf_mesh_size(mesh); i++) {
        own[i] = wf_array_get_shard(whole, i);
        CHECK(!own[i] == (wf_device_process(wf_mesh_device(mesh, i)) != rank));
    }
    wf_array *x = wf_array_from_shards(mesh, "x", WF_F32, WF_DIMS(9, 5), own);
    CHECK(counts_by(x, 1));
    CHECK(counts_by(x = moved(x, line(true), "_,x"), 1));
    x = moved(x, mesh, "");
    if (rank == 1) CHECK(counts_by(x, 1)); /* reading what is replicated needs nobody else */

    wf_device *last = wf_cluster_device_at(context, wf_cluster_device_count(context) - 1);
    wf_array *ballast =
        rank == size - 1 ? wf_array_create(last, WF_U8, WF_DIMS(1 << 20), NULL) : NULL;
    CHECK(!wf_cluster_sync(context));
    CHECK(wf_device_process(last) == size - 1 &&
          wf_device_memory(last, WF_MEMORY_IN_USE) >= 1 << 20);
    char host[256];
    CHECK(!gethostname(host, sizeof host) && !strcmp(host, wf_device_host(last)));
    wf_array_release(ballast);
}

/* The array times the sum of its elements, so that the processes must talk. */
static void scale(const wf_value *in, wf_value *out, void *user) {
    out[0] = wf_mul(in[0], wf_add(wf_sum(in[0], WF_ALL), wf_float(*(const double *)user)));
}

static wf_jit *scaling(const double *extra) {
    wf_jit *jit = wf_jit_create(context, scale, 1, 1, (void *)extra);
    CHECK(!wf_jit_set_shardings(jit, "x", "x") && !wf_jit_set_mesh(jit, line(false)));
    return jit;
}

static void mismatches(void) {
    const double none = 0, own = rank;
    wf_jit *same = scaling(&none), *different = scaling(&own);
    wf_array *x = counting(context, WF_DIMS(8)), *longer = counting(context, WF_DIMS(8 + rank)), *y;
    wf_array *scalar = counting(context, 0, NULL);
    CHECK_REFUSED(wf_jit_call(same, &longer, &y), "rank 0 is about to call jit(f32[8])");
    CHECK(strstr(wf_last_error(), "rank 1 to call jit(f32[9])"));
    CHECK_REFUSED(wf_jit_call(different, &x, &y), "the processes differ in program");
    CHECK_REFUSED(wf_jit_call(same, rank == 1 ? &scalar : &x, &y),
                  rank == 1 ? "argument 0" : "rank 1 failed: ");
    CHECK_REFUSED(rank ? wf_cluster_sync(context) : wf_jit_call(same, &x, &y), "rank 1 to sync");
    CHECK(!wf_jit_call(same, &x, &y) && counts_by(y, 28));
}

static void together(void) {
    CHECK(holds_in_a_child(is_outside_the_job));
    collectives();
    arrays();
    mismatches();
}

static void save(void) {
    wf_array *x = moved(counting(context, WF_DIMS(9, 5)), line(false), "x");
    wf_array *y = counting(context, WF_DIMS(3));
    for (int i = 0; i < 2; i++)
        CHECK(!wf_checkpoint_save(context, folder, "x,y", (wf_array * *[]){&x, &y}));
}

static void resume(void) {
    wf_array *x, *y;
    CHECK(wf_checkpoint_exists(context, rank == 1 ? "absent" : folder) == 1);
    CHECK(wf_checkpoint_exists(context, "absent") == 0);
    CHECK(
        !wf_checkpoint_load(context, folder, "x,y", (wf_array * *[]){&x, &y}, line(true), "x=_,x"));
    CHECK(counts_by(x, 1) && counts_by(y, 1));
}

static atomic_bool loads_done;

/* Stands for another job, which saves 0, 1, 2... */
static void *save_without_end(void *unused) {
    wf_context *alone = wf_context_create(NULL);
    for (int32_t step = 0; !loads_done; step++) {
        wf_array *x = wf_array_from_host(alone, WF_I32, 0, NULL, &step);
        CHECK(!wf_checkpoint_save(alone, folder, "x=3", (wf_array * *[]){(wf_array *[]){x, x, x}}));
        wf_array_release(x);
    }
    wf_context_release(alone);
    return unused;
}

static void overlap(void) {
    enum { SAVES_TO_SEE = 30 };
    pthread_t saver = 0;
    if (!rank) CHECK(!pthread_create(&saver, NULL, save_without_end, NULL));
    while (!wf_checkpoint_exists(context, folder)) continue;
    for (int32_t seen = 0, latest = -1; seen < SAVES_TO_SEE;) {
        wf_array *x[3];
        CHECK(!wf_checkpoint_load(context, folder, "x=3", (wf_array * *[]){x}, NULL, NULL));
        int32_t step = *(const int32_t *)wf_array_data(x[0]);
        CHECK(step == *(const int32_t *)wf_array_data(x[2]));
        seen += step != latest;
        latest = step;
        MPI_Bcast(&step, 1, MPI_INT32_T, 0, MPI_COMM_WORLD);
        CHECK(step == latest);
        for (int i = 0; i < 3; i++) wf_array_release(x[i]);
    }
    loads_done = true;
    if (!rank) pthread_join(saver, NULL);
}

static void scale_again_and_again(const wf_value *in, wf_value *out, void *user) {
    wf_fori(wf_int(0), wf_int(INT32_MAX), scale, user, 1, in, out);
}

/* The last rank is lost in the middle of a call. The script checks what the others then say. */
static void lose_a_rank(int signal_number) {
    wf_jit *jit = wf_jit_create(context, scale_again_and_again, 1, 1, &(double){0});
    wf_array *x = moved(counting(context, WF_DIMS(8)), line(false), "x"), *y;
    CHECK(wf_jit_compile(jit, &x, NULL, 0) && !wf_cluster_sync(context));
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = signal_number};
    const struct itimerspec soon = {.it_value.tv_nsec = 300 * 1000 * 1000};
    if (rank == size - 1)
        CHECK(!timer_create(CLOCK_MONOTONIC, &event, &timer) &&
              !timer_settime(timer, 0, &soon, NULL));
    CHECK(wf_jit_call(jit, &x, &y) == WF_ERROR_CLUSTER &&
          wf_cluster_sync(context) == WF_ERROR_CLUSTER);
    fprintf(stderr, "%s\n", wf_last_error());
    wf_cluster_abort(context, 1);
}

static void stop(void) {
    lose_a_rank(SIGSTOP);
}

static void die(void) {
    lose_a_rank(SIGKILL);
}

/* Even and odd ranks are separate jobs, and MPI stays the host's to use and to finalise. */
static void adopt(void) {
    int level, world_rank, sum = 1;
    MPI_Comm half;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, 0, &half);
    join(&half);
    CHECK(rank == world_rank / 2 && size == 2);
    mismatches();
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK(sum == 4);
    wf_context_release(context);
    MPI_Finalize();
}

static void send_to_next(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_ppermute(in[0], "x", WF_DIMS(1, -1));
}

static void shift(const wf_value *in, wf_value *out, void *user) {
    wf_shard_map(send_to_next, user, 1, in, 1, out, NULL, "x", "x");
}

/* One message of more than MPI's counts can hold. Rank 0's pages are zero but for a few marks, and
 * cost nothing until they are copied. */
static void huge(void) {
    const int64_t bytes = (INT64_C(1) << 31) + 4099,
                  marks[] = {0, INT32_MAX, INT64_C(1) << 31, bytes - 1};
    unsigned char *data = calloc(1, (size_t)bytes);
    for (int i = 0; i < 4 && !rank; i++) data[marks[i]] = (unsigned char)(i + 1);
    wf_array *own[2] = {0}, *y;
    own[rank] = wf_array_wrap(wf_device_at(context, 0), WF_U8, WF_DIMS(bytes), data, NULL, NULL);
    wf_array *x = wf_array_from_shards(line(false), "x", WF_U8, WF_DIMS(2 * bytes), own);
    CHECK(!wf_jit_call(wf_jit_create(context, shift, 1, 1, NULL), &x, &y));
    wf_array_release(x);
    const unsigned char *arrived = rank ? wf_array_data(wf_array_get_shard(y, 1)) : data;
    for (int i = 0; i < 4; i++) CHECK(arrived && arrived[marks[i]] == i + 1);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {{"together", together}, {"collectives", collectives},
                     {"save", save},         {"resume", resume},
                     {"stop", stop},         {"die", die},
                     {"adopt", adopt},       {"huge", huge},
                     {"overlap", overlap}};
    folder = argv[argc - 1];
    for (size_t i = 0; argc > 1 && i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(argv[1], scenarios[i].name)) continue;
        if (scenarios[i].run != adopt) join(NULL);
        scenarios[i].run();
        return 0;
    }
    return 2;
}
