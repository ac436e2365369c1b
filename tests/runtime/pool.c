/* The thread pool, and how many cores it takes. */
#include "rt/pool.h"
#include "rt/lock.h"
#include "runtime/files/files.h"
#include "runtime/files/replace.h"
#include "tests/runtime/helpers.h"

#include <dirent.h>
#include <sched.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4, MOST_BLOCKS = 200 };

typedef struct {
    _Atomic int runs[MOST_BLOCKS], working[THREADS], clashes;
} tally;

static void count_block(void *data, int64_t block, int worker) {
    tally *counts = data;
    counts->clashes += counts->working[worker]++;
    counts->runs[block]++;
    counts->working[worker]--;
}

Test(pool, every_block_runs_once_and_no_worker_is_shared) {
    pool *team = pool_create(THREADS);
    for (int job = 0; job < 10 * MOST_BLOCKS; job++) {
        int blocks = job % MOST_BLOCKS;
        tally counts = {0};
        pool_run(team, 1 + job % THREADS, blocks, count_block, &counts);
        for (int i = 0; i < MOST_BLOCKS; i++)
            if (counts.runs[i] != (i < blocks)) cr_assert_fail("block %d of %d", i, blocks);
        if (counts.clashes) cr_assert_fail("a worker was shared");
    }
    pool_release(team);
}

typedef struct {
    _Atomic int arrived;
    int workers[THREADS];
} meeting;

/* Ends only when every block has begun, so each must have a thread of its own. */
static void meet(void *data, int64_t block, int worker) {
    meeting *all = data;
    all->workers[block] = worker;
    for (all->arrived++; all->arrived < THREADS;) sched_yield();
}

static int sleeping_workers(void) {
    DIR *threads = must_exist(opendir("/proc/self/task"));
    int asleep = 0;
    for (const struct dirent *next; (next = readdir(threads));) {
        char path[300], line[64] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/stat", next->d_name);
        FILE *file = fopen(path, "r");
        asleep += file && fgets(line, sizeof line, file) && strstr(line, "(weft worker) S");
        if (file) fclose(file);
    }
    closedir(threads);
    return asleep;
}

Test(pool, workers_start_on_need_keep_their_blocks_and_sleep_when_idle, .timeout = 60) {
    int before = count_files("/proc/self/task");
    pool *team = pool_create(THREADS);
    pool_run(team, THREADS, 1, count_block, &(tally){0});
    cr_assert_eq(count_files("/proc/self/task"), before);
    for (int round = 0; round < 3; round++) {
        meeting all = {0};
        pool_run(team, THREADS, THREADS, meet, &all);
        cr_assert_arr_eq(all.workers, ((int[]){0, 1, 2, 3}), sizeof all.workers);
        while (sleeping_workers() < THREADS - 1) usleep(1000);
    }
    pool_release(team);
}

typedef struct {
    pool *team;
    atomic_bool long_began, short_ended;
} two_jobs;

static void outlast_short_job(void *data, int64_t block, int worker) {
    (void)block, (void)worker;
    two_jobs *jobs = data;
    for (jobs->long_began = true; !jobs->short_ended;) sched_yield();
}

static void *run_long_job(void *data) {
    pool_run(((two_jobs *)data)->team, THREADS, 64, outlast_short_job, data);
    return NULL;
}

Test(pool, a_short_job_ends_while_a_long_one_holds_the_workers, .timeout = 60) {
    two_jobs jobs = {.team = pool_create(THREADS)};
    pthread_t thread;
    cr_assert(!pthread_create(&thread, NULL, run_long_job, &jobs));
    while (!jobs.long_began) sched_yield();
    tally counts = {0};
    pool_run(jobs.team, THREADS, 8, count_block, &counts);
    jobs.short_ended = true;
    pthread_join(thread, NULL);
    cr_assert_eq(counts.runs[7], 1);
    pool_release(jobs.team);
}

static bool adds_to_a_million(wf_context *context) {
    wf_array *x = wf_array_create(wf_device_default(context), WF_I32, WF_DIMS(1 << 20), NULL);
    wf_array *one = wf_array_from_host(context, WF_I32, 0, NULL, &(int32_t){1});
    wf_array *sum = wf_array_binary(wf_add, x, one);
    bool right = sum && ((const int32_t *)wf_array_data(sum))[(1 << 20) - 1] == 1;
    wf_array_release(sum);
    wf_array_release(one);
    wf_array_release(x);
    return right;
}

Test(pool, a_child_of_fork_can_make_a_context_and_drop_its_parents, .timeout = 60) {
    const char *settings[] = {"backend=cpu", "cache=off", "threads=2", NULL};
    wf_context *context = wf_context_create(settings);
    cr_assert(adds_to_a_million(context));
    pid_t child = fork();
    if (!child) {
        wf_context *own = wf_context_create(settings);
        bool right = adds_to_a_million(own) && adds_to_a_million(context);
        wf_context_release(own);
        wf_context_release(context);
        _exit(!right);
    }
    int status;
    cr_assert(waitpid(child, &status, 0) == child && status == 0);
    wf_context_release(context);
}

static void put_file(const char *folder, const char *name, const char *contents) {
    ASSERT_OK(folder_create(scratch_path(folder), 0700));
    char path[256];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    ASSERT_OK(file_write(scratch_path(path), contents, strlen(contents)));
}

static int cores_for(const char *membership) {
    char root[1024];
    snprintf(root, sizeof root, "%s", scratch_path("cgroup"));
    put_file(".", "membership", membership);
    return cgroup_cores(scratch_path("membership"), root);
}

Test(cores, the_tightest_quota_of_a_cgroup_and_its_parents_counts) {
    put_file("cgroup/job", "cpu.max", "250000 100000\n");
    put_file("cgroup/job/step", "cpu.max", "max 100000\n");
    put_file("cgroup/cpu,cpuacct", "cpu.cfs_quota_us", "50000\n");
    put_file("cgroup/cpu,cpuacct", "cpu.cfs_period_us", "100000\n");
    cr_assert_eq(cores_for("0::/job/step\n"), 3);
    cr_assert_eq(cores_for("5:memory:/job\n3:cpu,cpuacct:/hidden/by/a/container\n"), 1);
    cr_assert_eq(cores_for("0::/\nnonsense\n"), POOL_MAX_THREADS);
}

Test(cores, the_affinity_mask_counts) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    cr_assert(!sched_setaffinity(0, sizeof one, &one));
    cr_assert_eq(pool_allowed_cores(), 1);
}
