/* What the hot paths must not do. */
#include "runtime/jit/jit.h"
#include "tests/survival/allocations.h"
#include "weft/weft.h"

#include <criterion/criterion.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIDE = 96, NO_SECCOMP = 77 };

static void square(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_div(wf_matmul(in[0], in[0]), wf_float(SIDE));
}

static void square_often(const wf_value *in, wf_value *out, void *user) {
    wf_fori(wf_int(0), wf_int(20), square, user, 1, in, out);
}

static wf_context *context;
static wf_jit *jit;
static wf_array *ones;
static float data[SIDE * SIDE];

static void set_up(void) {
    context = wf_context_create((const char *[]){"backend=cpu", "cache=off", "threads=1", NULL});
    jit = wf_jit_create(context, square_often, 1, 1, NULL);
    for (int i = 0; i < SIDE * SIDE; i++) data[i] = 1;
    ones = wf_array_from_host(context, WF_F32, WF_DIMS(SIDE, SIDE), data);
}

static void tear_down(void) {
    wf_array_release(ones);
    wf_jit_release(jit);
    wf_context_release(context);
}

TestSuite(hot_path, .init = set_up, .fini = tear_down);

/* From now on, any system call but the one to exit ends this process. */
static bool forbid_system_calls(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
           !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
}

/* Runs `body` in a child, which fails if it allocates or makes a system call. */
static void assert_undisturbed(bool (*body)(void *data), void *argument) {
    pid_t child = fork();
    if (!child) {
        long before = allocations.tried;
        if (!forbid_system_calls()) _exit(NO_SECCOMP);
        bool right = body(argument);
        syscall(SYS_exit_group, !right || allocations.tried != before);
    }
    int status;
    cr_assert_eq(waitpid(child, &status, 0), child);
    if (WIFEXITED(status) && WEXITSTATUS(status) == NO_SECCOMP) cr_skip_test("no seccomp here");
    cr_assert_eq(status, 0);
}

static void *workspace;

/* With the locks held, waiting for one would end in a sleep. */
static bool run_with_locks_held(void *executable) {
    static float result[SIDE * SIDE];
    lock_take(jit->cache.lock);
    lock_take(&context->host->memory.lock);
    pthread_mutex_lock(&context->mutex);
    return !wf_executable_run(executable, (void *[]){data}, (void *[]){result}, workspace) &&
           result[SIDE * SIDE - 1] == 1;
}

Test(hot_path, a_first_run_on_the_callers_memory_needs_no_allocation_lock_or_system_call) {
    wf_executable *executable = wf_jit_compile(jit, &ones, NULL, 0);
    cr_assert_not_null(executable, "%s", wf_last_error());
    workspace = aligned_alloc(WF_WORKSPACE_ALIGNMENT, wf_executable_workspace_bytes(executable));
    assert_undisturbed(run_with_locks_held, executable);
    free(workspace);
    wf_executable_release(executable);
}

static bool call_a_few_times(void *unused) {
    (void)unused;
    bool right = true;
    for (int i = 0; i < 3; i++) {
        wf_array *result;
        right &= !wf_jit_call(jit, &ones, &result) && *(const float *)wf_array_data(result) == 1;
        wf_array_release(result);
    }
    return right;
}

Test(hot_path, a_warm_call_needs_no_allocation_or_system_call) {
    cr_assert(call_a_few_times(NULL), "%s", wf_last_error());
    assert_undisturbed(call_a_few_times, NULL);
}
