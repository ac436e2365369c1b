/* The disk cache. A new context stands for a new process. */
#include "tests/runtime/helpers.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static void add_table(const wf_value *in, wf_value *out, void *user) {
    out[0] = wf_add(in[0], wf_from_array(user));
}

/* Adds a constant ramp that starts at `first`, checks the sum, and returns the log. */
static const char *run_with(const char *setting, float first, bool donates) {
    char cache[1024];
    snprintf(cache, sizeof cache, "cache=%s", scratch_path("cache/weft"));
    wf_context *context = CONTEXT(cache, "log=cache", setting);
    wf_array *table = ramp(context, 1000, first), *x = ramp(context, 1000, 0);
    wf_jit *jit = wf_jit_create(context, add_table, 1, 1, table);
    if (donates) ASSERT_OK(wf_jit_donate(jit, "0"));
    capture_start(STDERR_FILENO);
    wf_array *sum = call_one(jit, x, NULL);
    const char *log = capture_end();
    assert_ramp(sum, first, 2);
    if (!donates) assert_ramp(x, 0, 1);
    wf_array_release(sum);
    wf_array_release(x);
    wf_array_release(table);
    wf_jit_release(jit);
    wf_context_release(context);
    return log;
}

static void assert_logs(const char *news) {
    const char *log = run_with("threads=1", 1, false);
    ASSERT_CONTAINS(log, news);
}

static const char *only_entry(void) {
    static char path[1024];
    glob_t found;
    cr_assert(!glob(scratch_path("cache/weft/*"), 0, NULL, &found) && found.gl_pathc == 1);
    snprintf(path, sizeof path, "%s", found.gl_pathv[0]);
    globfree(&found);
    return path;
}

Test(disk_cache, a_second_context_hits_and_the_files_are_private) {
    assert_logs(": stored: ");
    assert_logs(": hit: ");
    struct stat facts;
    cr_assert(!stat(only_entry(), &facts) && (facts.st_mode & 0777) == 0600);
    cr_assert(!stat(scratch_path("cache/weft"), &facts) && (facts.st_mode & 0777) == 0700);
}

Test(disk_cache, constants_donation_and_the_target_are_in_the_key) {
    run_with("threads=1", 1, true);
    run_with("threads=1", 1, false);
    run_with("threads=1", 2, false);
    run_with("cpu_target=x86-64", 1, false);
    run_with("threads=2", 1, false);
    cr_assert_eq(count_files(scratch_path("cache/weft")), 4);
}

Test(disk_cache, a_damaged_entry_is_a_miss_and_is_replaced) {
    assert_logs("stored");
    struct stat facts;
    cr_assert(!stat(only_entry(), &facts));
    for (off_t at = 3; at < facts.st_size; at += facts.st_size / 5) {
        int file = open(only_entry(), O_RDWR);
        unsigned char byte;
        cr_assert(pread(file, &byte, 1, at) == 1);
        byte ^= 1;
        cr_assert(pwrite(file, &byte, 1, at) == 1 && !close(file));
        assert_logs("damaged");
    }
    for (off_t size = facts.st_size - 1; size; size /= 64) {
        cr_assert(!truncate(only_entry(), size - 1));
        assert_logs("damaged");
    }
    assert_logs("hit");
}

Test(disk_cache, a_foreign_entry_is_a_miss) {
    run_with("threads=1", 2, false);
    char other[1024];
    snprintf(other, sizeof other, "%s", scratch_path("other"));
    cr_assert(!rename(only_entry(), other));
    assert_logs("stored");
    cr_assert(!chmod(only_entry(), 0666));
    assert_logs("others could write");
    cr_assert(!rename(other, only_entry()));
    assert_logs("damaged");
}

Test(disk_cache, a_folder_that_cannot_be_made_only_shows_in_the_log) {
    cr_assert(!close(creat(scratch_path("cache"), 0600)));
    assert_logs("cannot make");
    cr_assert_eq(wf_last_status(), WF_OK);
}

Test(disk_cache, stays_within_its_limit_and_leaves_other_files_alone) {
    assert_logs("stored");
    struct stat facts;
    cr_assert(!stat(only_entry(), &facts));
    cr_assert(!close(creat(scratch_path("cache/weft/notes.weft"), 0600)));
    char limit[64];
    snprintf(limit, sizeof limit, "cache_limit=%ld", (long)facts.st_size * 7 / 2);
    for (int first = 2; first < 8; first++) run_with(limit, (float)first, false);
    cr_assert_eq(count_files(scratch_path("cache/weft")), 3 + 1);
    cr_assert(!access(scratch_path("cache/weft/notes.weft"), F_OK));
}

Test(disk_cache, a_trim_removes_what_killed_writes_left_long_ago) {
    assert_logs("stored");
    char old[1100], recent[1100];
    snprintf(old, sizeof old, "%s.17-2a.tmp", only_entry());
    snprintf(recent, sizeof recent, "%s.weft-0.tmp", only_entry());
    struct stat facts;
    cr_assert(!stat(only_entry(), &facts));
    cr_assert(!close(creat(old, 0600)) && !close(creat(recent, 0600)));
    cr_assert(!utimensat(AT_FDCWD, old, (struct timespec[2]){{0}}, 0));
    char limit[64];
    snprintf(limit, sizeof limit, "cache_limit=%ld", (long)facts.st_size * 10);
    run_with(limit, 2, false);
    cr_assert(access(old, F_OK) && !access(recent, F_OK));
}

Test(disk_cache, a_link_in_place_of_an_entry_is_not_written_through) {
    assert_logs("stored");
    char entry[1024];
    snprintf(entry, sizeof entry, "%s", only_entry());
    cr_assert(!unlink(entry) && !symlink(scratch_path("elsewhere"), entry));
    assert_logs("stored");
    cr_assert(access(scratch_path("elsewhere"), F_OK));
}

static bool negates(const char *cache) {
    wf_context *context = wf_context_create((const char *[]){"backend=cpu", cache, NULL});
    wf_array *x = wf_array_from_host(context, WF_I32, 0, NULL, &(int32_t){7});
    int32_t negated;
    return !wf_array_to_host(wf_array_unary(wf_neg, x), &negated, sizeof negated) && negated == -7;
}

Test(disk_cache, many_processes_can_fill_it_at_once) {
    char cache[1024];
    snprintf(cache, sizeof cache, "cache=%s", scratch_path("cache/weft"));
    for (int i = 0; i < 8; i++)
        if (!fork()) _exit(!negates(cache));
    for (int i = 0, status; i < 8; i++) cr_assert(wait(&status) > 0 && status == 0);
    cr_assert_eq(count_files(scratch_path("cache/weft")), 1);
}
