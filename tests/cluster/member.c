/* What one process does in each test of tests/cluster/coordinator.py: member SCENARIO [ARGUMENT].
 * It reports in lines on standard output, and waits for the end of standard input as its cue. */
#include "tests/cluster/rank.h"

#include <signal.h>

static const char *argument;

static void await_cue(void) {
    printf("rank %d of %d\n", rank, size);
    while (getchar() != EOF) continue;
}

static void own_handler(int number) {
    (void)number;
}

/* The host's handlers and its stack for them are as they were. */
static void guest(void) {
    static char room[1 << 16];
    struct sigaction before[NSIG] = {0}, after;
    stack_t stack = {room, 0, sizeof room};
    CHECK(!sigaltstack(&stack, NULL) && signal(SIGHUP, own_handler) != SIG_ERR);
    for (int number = 1; number < NSIG; number++) sigaction(number, NULL, &before[number]);
    join(NULL);
    for (int number = 1; number < NSIG; number++)
        CHECK(sigaction(number, NULL, &after) || after.sa_handler == before[number].sa_handler);
    CHECK(!sigaltstack(NULL, &stack) && stack.ss_sp == room);
    await_cue();
    CHECK(holds_in_a_child(is_outside_the_job));
    wf_array *x = moved(counting(context, WF_DIMS(300, 400)), line(false), "x");
    CHECK(counts_by(x, 1));
    wf_array_release(x);
    wf_context_release(context);
}

static void all_collectives(void) {
    join(NULL);
    collectives();
}

/* The others are busy, and hear nothing through their messages. */
static void abort_job(void) {
    join(NULL);
    wf_cluster_sync(context); /* the abort may overtake its end */
    if (rank == 1) wf_cluster_abort(context, 7);
    for (;;) pause();
}

/* It gives back its argument, but only if the processes can talk. */
static void add_nothing(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_add(in[0], wf_min(in[0], WF_ALL));
}

static bool can_run_on(wf_jit *jit, wf_array *x) {
    wf_array *y = NULL;
    bool is_right = !wf_jit_call(jit, &x, &y) && counts_by(y, 1);
    wf_array_release(y);
    return is_right;
}

static wf_array *carried(wf_array *array, const char *spec) {
    return wf_cluster_carry(array, line(false), spec);
}

static void regroup_at(int64_t step, int64_t expected_step, int expected_size) {
    int has_changed;
    while (!(has_changed = wf_cluster_regroup(context, &step))) usleep(2000);
    find_rank();
    CHECK(has_changed == 1 && step == expected_step && size == expected_size);
}

/* What both the old and the new do once a newcomer has made the job four again. */
static void go_on_with_newcomer(wf_array *array) {
    wf_array *x = carried(array, "_,x");
    CHECK(x && counts_by(x, 1) && can_run_on(wf_jit_create(context, add_nothing, 1, 1, NULL), x));
    wf_device *pair[] = {wf_mesh_device(line(false), 0), wf_mesh_device(line(false), 3)};
    x = wf_cluster_carry(x, wf_mesh_get(context, "x=2", 2, pair), "x");
    CHECK(x && (rank % 3 || counts_by(x, 1)));
    int64_t step = 9;
    CHECK(wf_cluster_regroup(context, &step) == 0 && step == 9);
}

/* Of four processes the first dies, and later another comes. */
static void survive(void) {
    join(NULL);
    wf_mesh *square = wf_mesh_get(context, "a=2,b=2", 0, NULL);
    wf_device *last_two[] = {wf_mesh_device(square, 2), wf_mesh_device(square, 3)};
    wf_array *whole = counting(context, WF_DIMS(9, 5));
    wf_array *twice = wf_array_shard(whole, square, "a"),
             *once = wf_array_shard(whole, square, "a,b");
    wf_array *apart = wf_array_shard(whole, wf_mesh_get(context, "x=2", 2, last_two), "x");
    wf_jit *jit = wf_jit_create(context, add_nothing, 1, 1, NULL);
    CHECK(can_run_on(jit, once) && !wf_cluster_sync(context));
    if (rank == 0) await_cue(); /* which is to be killed */
    puts("ready");
    CHECK_REFUSED(!can_run_on(jit, once), "rank ");
    CHECK(wf_last_status() == WF_ERROR_CLUSTER);

    int old_rank = rank;
    regroup_at(10 - rank, 7, 3);
    CHECK(rank == old_rank - 1 && wf_cluster_device_count(context) >= 3);
    CHECK(wf_device_process(wf_mesh_device(square, 0)) == -1);
    CHECK(wf_device_process(last_two[1]) == 2);
    CHECK_REFUSED(!can_run_on(jit, once), "has left the job");
    CHECK_REFUSED(!counts_by(once, 1), "was lost with");
    CHECK_REFUSED(!carried(once, "x"), "a part of f32[9,5] was lost");
    CHECK_REFUSED(!carried(NULL, "x"), "no process that is left holds");
    CHECK_REFUSED(!carried(rank ? twice : counting(context, WF_DIMS(3)), "x"),
                  "rank 0 carries f32[3]");
    CHECK_REFUSED(wf_checkpoint_save(context, argument, "x", (wf_array * *[]){&twice}), "has left");
    CHECK(counts_by(twice, 1));
    if (rank > 0) CHECK(can_run_on(jit, apart)); /* a mesh of those who live runs as before */
    CHECK(counts_by(carried(rank == 2 ? whole : NULL, "x"), 1));
    wf_array *x = carried(twice, "x");
    CHECK(x && can_run_on(jit, x));

    puts("three");
    regroup_at(8, 8, 4);
    CHECK(counts_by(carried(whole, ""), 1));
    go_on_with_newcomer(x);
}

/* Its own arrays are wrong, and must not be taken for the job's. */
static void come_late(void) {
    join(NULL);
    regroup_at(0, 8, 4);
    CHECK(rank == 3 && wf_mesh_size(line(false)) == 4); /* of GPUs it takes only the free one */
    wf_array *wrong = wf_array_from_host(context, WF_F32, WF_DIMS(9, 5), (float[45]){0});
    CHECK(counts_by(carried(wrong, ""), 1));
    go_on_with_newcomer(wrong);
}

/* Rank 2 dies with its part of a collective still queued, so that rank 1's GPU waits for ever. Rank
 * 0 has no part in it, and regroups. */
static void stuck_gpu(void) {
    join(NULL);
    wf_device *last_two[] = {wf_mesh_device(line(false), 1), wf_mesh_device(line(false), 2)};
    wf_array *whole = counting(context, WF_DIMS(8)), *y;
    wf_array *x = wf_array_shard(whole, wf_mesh_get(context, "x=2", 2, last_two), "x");
    wf_jit *jit = wf_jit_create(context, add_nothing, 1, 1, NULL);
    if (rank) CHECK(can_run_on(jit, x) && !wf_jit_call(jit, &x, &y));
    await_cue();
    if (rank) CHECK(wf_array_wait(y) == WF_ERROR_CLUSTER);
    regroup_at(0, 0, 2);
    CHECK(can_run_on(jit, carried(whole, "x")));
}

static bool move_about(wf_jit *jit, wf_array *state) {
    wf_array *rows = wf_array_shard(state, line(false), "x"), *y = NULL;
    wf_array *columns = wf_array_shard(rows, line(true), "_,x");
    static float elements[600 * 500];
    size_t bytes = wf_array_bytes(state);
    bool has_run = !wf_jit_call(jit, &columns, &y) && !wf_array_to_host(y, elements, bytes);
    for (size_t i = 0; has_run && i < bytes / sizeof(float); i++) CHECK(elements[i] == (float)i);
    wf_array_release(rows), wf_array_release(columns), wf_array_release(y);
    return has_run;
}

/* Sends long messages without end, whoever comes or goes. */
static void churn(void) {
    join(NULL);
    wf_jit *jit = wf_jit_create(context, add_nothing, 1, 1, NULL);
    bool is_on_gpus =
        strstr(wf_device_name(wf_device_default(context)), "cuda"); /* slow stand-ins */
    wf_array *state = counting(context, WF_DIMS(is_on_gpus ? 6 : 600, 500));
    bool is_new_job = true;
    for (int64_t step = 0;;) {
        int has_changed = wf_cluster_regroup(context, &step);
        CHECK(has_changed >= 0);
        find_rank();
        is_new_job |= has_changed;
        wf_array *brought = has_changed ? carried(state, "") : wf_array_retain(state);
        if (brought) wf_array_release(state), state = brought;
        if (!brought || !move_about(jit, state)) {
            CHECK(wf_last_status() == WF_ERROR_CLUSTER);
            continue;
        }
        if (is_new_job) printf("%d processes\n", size);
        is_new_job = false;
        step++;
    }
}

static void scale_first(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_mul(in[0], wf_sum(in[1], WF_ALL));
}

static void differing_replicas(void) {
    CHECK((context = wf_cluster_join((const char *[]){"check_replicas=on", NULL}, NULL)));
    find_rank();
    float own[] = {1, 2, 3, (float)rank};
    wf_array *same = counting(context, WF_DIMS(5)), *y;
    wf_array *whole = wf_array_from_host(context, WF_F32, WF_DIMS(4), own);
    wf_array *blocks[2] = {0};
    blocks[rank] = whole;
    wf_array *different[] = {whole, wf_array_shard(whole, line(false), "x"),
                             wf_array_from_shards(line(false), "_", WF_F32, WF_DIMS(4), blocks)};
    wf_array *x = wf_array_shard(same, line(false), "x");
    wf_jit *jit = wf_jit_create(context, scale_first, 2, 1, NULL);
    for (int i = 0; i < 3; i++) {
        CHECK_REFUSED(wf_jit_call(jit, (wf_array *[]){x, different[i]}, &y),
                      "argument 1, f32[4], should be the same everywhere, but rank 0 and rank 1");
        CHECK_REFUSED(wf_checkpoint_save(context, argument, "w", (wf_array * *[]){&different[i]}),
                      "w[0], f32[4], should be the same");
    }
    wf_array *halves = wf_array_from_shards(line(false), "x", WF_F32, WF_DIMS(8), blocks);
    CHECK(!wf_jit_call(jit, (wf_array *[]){x, halves}, &y) && counts_by(y, 13));

    wf_tenant tenants[2];
    CHECK(!wf_cluster_sync(context));
    CHECK(wf_device_tenants(wf_device_default(context), tenants, 2) == 2);
    CHECK(tenants[0].process == rank && tenants[1].process == !rank && tenants[1].in_use > 0);

    wf_saving *save = wf_checkpoint_start(context, argument, "x,y", (wf_array * *[]){&x, &same});
    wf_array_release(x);
    int is_written;
    while (!(is_written = wf_checkpoint_is_written(save))) usleep(1000);
    CHECK(is_written == 1 && !wf_checkpoint_exists(context, argument));
    CHECK(!wf_checkpoint_finish(save));
    CHECK(!wf_checkpoint_load(context, argument, "x", (wf_array * *[]){&x}, NULL, NULL));
    CHECK(counts_by(x, 1));
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {{"guest", guest},     {"collectives", all_collectives},
                     {"abort", abort_job}, {"survive", survive},
                     {"late", come_late},  {"churn", churn},
                     {"stuck", stuck_gpu}, {"replicas", differing_replicas}};
    setvbuf(stdout, NULL, _IOLBF, 0);
    argument = argv[argc - 1];
    for (size_t i = 0; argc > 1 && i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(argv[1], scenarios[i].name)) continue;
        scenarios[i].run();
        return 0;
    }
    return 2;
}
