/* How files are replaced, seen through wf_array_save. */
#include "tests/runtime/helpers.h"
#include "tests/runtime/interrupt.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { ABSENT = 0, OLD = 1, NEW = 2, NPY_BYTES = 128 + 4 * sizeof(float), NOBODY = 65534 };

static wf_context *context;
static wf_array *old, *new;
static const char *const pair[] = {"a.npy", "b.npy"};

static void set_up(void) {
    context = CONTEXT("threads=1");
    old = ramp(context, 4, OLD);
    new = ramp(context, 4, NEW);
    cr_assert(!chdir(scratch_path(".")));
}

static void tear_down(void) {
    wf_array_release(old);
    wf_array_release(new);
    wf_context_release(context);
}

TestSuite(replace, .init = set_up, .fini = tear_down);

static int age_of(const char *path) {
    if (access(path, F_OK)) return ABSENT;
    wf_array *array = must_exist(wf_array_load(context, path));
    int first = (int)*(const float *)wf_array_data(array);
    wf_array_release(array);
    return first;
}

static struct stat facts_of(const char *path) {
    struct stat facts;
    cr_assert(!lstat(path, &facts), "%s", path);
    return facts;
}

Test(replace, keeps_the_mode_and_the_owner) {
    ASSERT_OK(wf_array_save(old, "a.npy"));
    bool given_away = !chown("a.npy", NOBODY, NOBODY);
    umask(077);
    cr_assert(!chmod("a.npy", 0764));
    ASSERT_OK(wf_array_save(new, "a.npy"));
    cr_assert_eq(facts_of("a.npy").st_mode & 0777, 0764);
    cr_assert_eq(facts_of("a.npy").st_uid, given_away ? NOBODY : geteuid());
}

Test(replace, follows_links_even_to_nothing) {
    cr_assert(!mkdir("in", 0777) && !symlink("in/link", "a.npy") && !symlink("real", "in/link"));
    ASSERT_OK(wf_array_save(old, "a.npy"));
    cr_assert_eq(age_of("in/real"), OLD);
    ASSERT_OK(wf_array_save(new, "a.npy"));
    cr_assert_eq(age_of("in/real"), NEW);
    cr_assert(S_ISLNK(facts_of("a.npy").st_mode) && S_ISLNK(facts_of("in/link").st_mode));
    cr_assert(!symlink("loop", "loop"));
    ASSERT_REFUSED(wf_array_save(new, "loop"), WF_ERROR_IO, "loop: Too many levels");
}

Test(replace, writes_into_a_pipe) {
    cr_assert(!mkfifo("pipe", 0600));
    int reader = open("pipe", O_RDONLY | O_NONBLOCK);
    ASSERT_OK(wf_array_save(new, "pipe"));
    char bytes[2 * NPY_BYTES];
    cr_assert_eq(read(reader, bytes, sizeof bytes), NPY_BYTES);
    cr_assert(S_ISFIFO(facts_of("pipe").st_mode));
}

Test(replace, a_pipe_whose_reader_leaves_is_an_error) {
    cr_assert(!mkfifo("pipe", 0600));
    if (!fork()) {
        alarm(10);
        _exit(open("pipe", O_RDONLY) < 0);
    }
    wf_array *large = ramp(context, 1 << 19, 0);
    ASSERT_REFUSED(wf_array_save(large, "pipe"), WF_ERROR_IO, "Broken pipe");
    wf_array_release(large);
}

static int save_as_a_plain_user(void) {
    if (!geteuid() && setuid(NOBODY)) return 1;
    return wf_array_save(new, "a.npy") != WF_ERROR_IO || wf_array_save(new, "b.npy");
}

Test(replace, refuses_a_read_only_file) {
    ASSERT_OK(wf_array_save(old, "a.npy"));
    cr_assert(!chmod("a.npy", 0444) && !chmod(".", 0777));
    child_finish(child_start(save_as_a_plain_user));
    cr_assert_eq(age_of("a.npy"), OLD);
}

/* Makes a system call fail from here on, if its third argument has all of `bits`. */
static void fail_call(unsigned call, unsigned bits, unsigned error) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, bits),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, bits, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
        cr_skip_test("this system has no seccomp");
}

static int save_one(void) {
    return (int)wf_array_save(new, "a.npy");
}

static int save_pair(void) {
    return (int)wf_array_save_all(2, (wf_array *[]){new, new}, pair);
}

static void interrupt_everywhere(void) {
    for (int step = 1;; step++) {
        ASSERT_OK(wf_array_save_all(2, (wf_array *[]){old, old}, pair));
        cr_assert_eq(count_files("."), 2);
        pid_t child = child_start(save_pair);
        if (!child_advance(child, step)) break;
        child_kill(child);
        cr_assert_neq(age_of("a.npy") | age_of("b.npy"), OLD | NEW, "at step %d", step);
    }
    for (int step = 1;; step++) {
        pid_t child = child_start(save_one);
        if (!child_advance(child, step)) break;
        cr_assert_neq(age_of("a.npy"), ABSENT);
        bool was_drafting = !access("a.npy.weft-0.tmp", F_OK);
        ASSERT_OK(wf_array_save(old, "a.npy")); /* a second writer does the first no harm */
        child_finish(child);
        cr_assert(!was_drafting || age_of("a.npy") == NEW);
        cr_assert_eq(count_files("."), 2);
    }
}

Test(replace, a_kill_at_any_point_mixes_nothing_and_the_next_write_tidies) {
    interrupt_everywhere();
}

Test(replace, the_same_holds_without_nameless_files) {
    fail_call(SYS_openat, O_TMPFILE, EOPNOTSUPP);
    cr_assert_lt(open(".", O_TMPFILE | O_WRONLY, 0600), 0);
    interrupt_everywhere();
}

Test(replace, a_kill_leaves_nothing_of_a_new_file) {
    if (close(open(".", O_TMPFILE | O_WRONLY, 0600))) cr_skip_test("no O_TMPFILE here");
    for (int step = 1;; step++) {
        pid_t child = child_start(save_one);
        if (!child_advance(child, step)) break;
        child_kill(child);
        unlink("a.npy");
        cr_assert_eq(count_files("."), 0);
    }
}

Test(replace, a_failure_while_renaming_brings_the_old_files_back) {
    ASSERT_OK(wf_array_save_all(2, (wf_array *[]){old, old}, pair));
    cr_assert(!mkdir("a.npy.weft-old.tmp", 0777));
    ASSERT_REFUSED(save_pair(), WF_ERROR_IO, "a.npy");
    cr_assert(age_of("a.npy") == OLD && age_of("b.npy") == OLD && count_files(".") == 3);
}

Test(replace, a_set_may_have_more_files_than_there_are_descriptors) {
    enum { COUNT = 200 };
    char names[COUNT][16];
    const char *paths[COUNT];
    wf_array *arrays[COUNT];
    for (int i = 0; i < COUNT; i++) {
        snprintf(names[i], sizeof *names, "%d.npy", i);
        paths[i] = names[i];
        arrays[i] = new;
    }
    cr_assert(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){COUNT / 2, COUNT / 2}));
    ASSERT_OK(wf_array_save_all(COUNT, arrays, paths));
    cr_assert(count_files(".") == COUNT && age_of("0.npy") == NEW && age_of("199.npy") == NEW);
}
