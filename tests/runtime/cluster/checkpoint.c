/* Checkpoints in one process; tests/cluster has those of several. */
#include "tests/runtime/helpers.h"
#include "tests/runtime/interrupt.h"
#include "tests/runtime/sharded/counting.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static wf_context *context;
static char folder[512];
static wf_array *params[3], *step;
static wf_array **const lists[] = {params, &step};

static void release_arrays(void) {
    for (int i = 0; i < 3; i++) wf_array_release(params[i]), params[i] = NULL;
    wf_array_release(step), step = NULL;
}

static void make_arrays(int64_t rows) {
    wf_mesh *mesh = wf_mesh_get(context, "a=2,b=3", 0, NULL);
    params[0] = moved(counting(context, WF_DIMS(rows, 7)), mesh, "a,b");
    params[1] = moved(counting(context, WF_DIMS(2, 4)), mesh, "b");
    params[2] = moved(counting(context, WF_DIMS(0, 3)), mesh, "a");
    step = wf_array_from_host(context, WF_I64, 0, NULL, &rows);
}

static wf_status save(int64_t rows) {
    make_arrays(rows);
    wf_status status = wf_checkpoint_save(context, folder, "params=3,step", lists);
    release_arrays();
    return status;
}

static wf_status load(wf_mesh *mesh, const char *specs) {
    return wf_checkpoint_load(context, folder, "params=3,step", lists, mesh, specs);
}

static void assert_loads(wf_mesh *mesh, const char *specs, int64_t rows) {
    ASSERT_OK(load(mesh, specs));
    int64_t saved;
    ASSERT_OK(wf_array_to_host(step, &saved, sizeof saved));
    cr_assert(saved == rows && wf_array_dims(params[0])[0] == rows);
    for (int i = 0; i < 3; i++)
        cr_assert(counts_by(params[i], 1) && wf_array_mesh(params[i]) == mesh);
    release_arrays();
}

static void set_up(void) {
    context = CONTEXT("cpu_devices=6");
    snprintf(folder, sizeof folder, "%s", scratch_path("saved"));
    ASSERT_OK(save(5));
}

static void tear_down(void) {
    wf_context_release(context);
}

TestSuite(checkpoint, .init = set_up, .fini = tear_down);

Test(checkpoint, loads_on_any_mesh_or_on_none) {
    assert_loads(wf_mesh_get(context, "x=4", 0, NULL), "params=_,x", 5);
    assert_loads(wf_mesh_get(context, "x=5", 0, NULL), NULL, 5);
    assert_loads(NULL, NULL, 5);
}

Test(checkpoint, a_piece_is_a_npy_file_of_its_block) {
    wf_array *piece =
        must_exist(wf_array_load(context, scratch_path("saved/save-1/params.1.1.npy")));
    cr_assert(wf_array_dims(piece)[0] == 1 && wf_array_dims(piece)[1] == 4);
    assert_ramp(piece, 4, 1);
    wf_array_release(piece);
    cr_assert_eq(count_files(scratch_path("saved/save-1")), 6 + 2 + 0 + 1);
}

Test(checkpoint, a_crash_or_a_failure_while_saving_leaves_the_last_one) {
    struct rlimit small = {4096, RLIM_INFINITY}; /* the system ends a process that writes past it */
    pid_t child = fork();
    if (!child) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        setrlimit(RLIMIT_FSIZE, &small);
        _exit((int)save(4000));
    }
    int status;
    waitpid(child, &status, 0);
    cr_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGXFSZ);
    assert_loads(NULL, NULL, 5);

    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &small);
    ASSERT_REFUSED(save(4000), WF_ERROR_IO, "params.0.0.npy");
    assert_loads(NULL, NULL, 5);

    ASSERT_OK(save(6));
    assert_loads(NULL, NULL, 6);
    cr_assert_eq(count_files(folder), 2); /* the manifest, and one save */
}

static void flip_bit(const char *path, long offset) {
    FILE *file = fopen(path, "r+b");
    fseek(file, offset, SEEK_SET);
    int byte = fgetc(file);
    fseek(file, offset, SEEK_SET);
    fputc(byte ^ 1, file);
    fclose(file);
}

Test(checkpoint, a_damaged_piece_is_refused_by_name) {
    const char *piece = scratch_path("saved/save-1/params.1.1.npy");
    flip_bit(piece, 130);
    ASSERT_REFUSED(load(NULL, NULL), WF_ERROR_PARSE,
                   "params.1.1.npy is damaged: its checksum is wrong");
    cr_assert(!params[0] && !params[1] && !step);
    cr_assert_eq(truncate(piece, 130), 0);
    ASSERT_REFUSED(load(NULL, NULL), WF_ERROR_PARSE, "params.1.1.npy is damaged: it has 130 bytes");
    unlink(piece);
    ASSERT_REFUSED(load(NULL, NULL), WF_ERROR_PARSE, "params.1.1.npy is missing");
}

Test(checkpoint, any_changed_byte_of_the_manifest_is_refused) {
    const char *manifest = scratch_path("saved/manifest");
    FILE *file = fopen(manifest, "rb");
    fseek(file, 0, SEEK_END);
    long size = ftell(file), version = (long)strlen("weft-checkpoint ");
    fclose(file);
    for (long offset = 0; offset < size; offset++) {
        flip_bit(manifest, offset);
        ASSERT_REFUSED(load(NULL, NULL), offset == version ? WF_ERROR_UNSUPPORTED : WF_ERROR_PARSE,
                       "saved/manifest is");
        flip_bit(manifest, offset);
    }
}

Test(checkpoint, what_is_not_there_is_named) {
    ASSERT_REFUSED(wf_checkpoint_load(context, folder, "params=2", lists, NULL, NULL),
                   WF_ERROR_ARGUMENT, "has 3 arrays in \"params\", not 2");
    ASSERT_REFUSED(wf_checkpoint_load(context, scratch_path("none"), "params=3", lists, NULL, NULL),
                   WF_ERROR_IO, "none/manifest");
    ASSERT_REFUSED(load(wf_mesh_get(context, "x=2", 0, NULL), "x"), WF_ERROR_SHARDING,
                   "cannot load step[0]");
}

static void put_file(const char *name, const char *contents) {
    char path[1024];
    snprintf(path, sizeof path, "%s", scratch_path(name));
    char *slash = strrchr(path, '/');
    *slash = 0;
    mkdir(path, 0777);
    *slash = '/';
    FILE *file = must_exist(fopen(path, "w"));
    fputs(contents, file);
    fclose(file);
}

static bool exists(const char *name) {
    return !access(scratch_path(name), F_OK);
}

Test(checkpoint, a_save_refuses_to_remove_what_is_not_ours) {
    static const struct {
        const char *name, *contents;
    } strangers[] = {
        {"saved/save-1/extra.0.0.npy", "\x93NUMPY"}, /* the manifest does not list it */
        {"saved/save-2/model.npy", "\x93NUMPY"},
        {"saved/save-2/w.0.0.npy", "mine"},
        {"saved/save-2/w.0.0.npy.kept", "\x93NUMPY"},
        {"saved/save-2/manifest", "weft-checkpoint 1\nsave 1\n"}, /* a checkpoint of its own */
        {"saved/save-2024/w.0.0.npy", "\x93NUMPY"},               /* no save had that number */
    };
    for (size_t i = 0; i < sizeof strangers / sizeof *strangers; i++) {
        put_file(strangers[i].name, strangers[i].contents);
        ASSERT_REFUSED(save(6), WF_ERROR_IO, strangers[i].name);
        cr_assert(!unlink(scratch_path(strangers[i].name)));
        assert_loads(NULL, NULL, 5);
    }
    put_file("saved/save-1/.hidden", "mine");
    put_file("saved/save-01/w.0.0.npy", "\x93NUMPY");
    ASSERT_OK(save(6));
    ASSERT_OK(save(7));
    cr_assert(exists("saved/save-1/.hidden") && exists("saved/save-01/w.0.0.npy"));
    cr_assert(exists("saved/save-2024"));
}

Test(checkpoint, a_save_replaces_only_a_manifest_of_our_version) {
    put_file("saved/manifest", "mine");
    ASSERT_REFUSED(save(6), WF_ERROR_IO, "saved/manifest is not");
    put_file("saved/manifest", "weft-checkpoint 2\n");
    ASSERT_REFUSED(save(6), WF_ERROR_UNSUPPORTED, "saved/manifest is of version 2");
    cr_assert(count_files(folder) == 2 && exists("saved/save-1/step.0.0.npy"));

    put_file("saved/manifest", "weft-checkpoint 1\nsave 1\narr");
    cr_assert(!chmod(scratch_path("saved/manifest"), 0604));
    ASSERT_OK(save(6));
    assert_loads(NULL, NULL, 6);
    struct stat facts;
    cr_assert(!stat(scratch_path("saved/manifest"), &facts) && (facts.st_mode & 0777) == 0604);
    cr_assert_eq(count_files(folder), 2);
}

static int save_six(void) {
    return (int)save(6);
}

static int count_saves(void) {
    return count_files(folder) - exists("saved/manifest");
}

/* Each kill is followed by a save that is watched at every step. */
Test(checkpoint, after_a_kill_at_any_point_there_are_never_three) {
    for (int kill_at = 1;; kill_at++) {
        pid_t child = child_start(save_six);
        if (!child_advance(child, kill_at)) break;
        child_kill(child);
        ASSERT_OK(load(NULL, NULL));
        release_arrays();
        int most = 0;
        for (child = child_start(save_six); child_advance(child, 8);)
            if (count_saves() > most) most = count_saves();
        cr_assert(most == 2 && count_saves() == 1, "%d after a kill at step %d", most, kill_at);
    }
}

Test(checkpoint, the_leftovers_of_the_first_release_go_before_a_save_writes) {
    put_file("saved/save-2/params.0.0.npy", "\x93NUMPY\1");
    put_file("saved/save-2/params.0.1.npy.4242-1f3a9c.tmp", "");
    put_file("saved/save-3/manifest.4243-1f3b00.tmp", "weft-chec");
    put_file("saved/save-4/manifest", "weft-checkpoint 1\nsave 4\nend");
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, RLIM_INFINITY});
    ASSERT_REFUSED(save(4000), WF_ERROR_IO, "File too large");
    cr_assert_eq(count_saves(), 1);
    assert_loads(NULL, NULL, 5);
}

static int load_one_whole(void) {
    if (load(NULL, NULL) || wf_last_status()) return 1;
    return *(const int64_t *)wf_array_data(step) != wf_array_dims(params[0])[0];
}

Test(checkpoint, a_load_that_is_overtaken_at_any_point_gives_one_whole) {
    for (int point = 1;; point++) {
        pid_t child = child_start(load_one_whole);
        if (!child_advance(child, point)) break;
        ASSERT_OK(save(5 + point % 2));
        child_finish(child);
    }
}

Test(checkpoint, a_load_that_is_slower_than_the_saves_ends) {
    pid_t child = child_start(load_one_whole);
    int saves = 0;
    while (child_advance(child, 11))
        if (count_saves() == 1) ASSERT_OK(save(5 + ++saves % 2)); /* else it would wait for room */
    cr_assert(saves > 3 && saves < 30, "%d saves", saves);
}

Test(checkpoint, a_load_that_holds_a_save_for_too_long_loses_it) {
    wf_context_release(context);
    context = CONTEXT("cpu_devices=6", "collective_timeout=0.02");
    int held = open(scratch_path("saved/save-1"), O_RDONLY);
    cr_assert(!flock(held, LOCK_SH));
    ASSERT_OK(save(6));
    cr_assert(exists("saved/save-1/step.0.0.npy"));
    ASSERT_OK(save(7));
    cr_assert_eq(count_saves(), 1);
}

Test(checkpoint, none_is_told_from_unreadable) {
    cr_assert_eq(wf_checkpoint_exists(context, folder), 1);
    cr_assert_eq(wf_checkpoint_exists(context, scratch_path("not/yet")), 0);
    put_file("killed/notes", "");
    put_file("killed/save-1/step.0.0.npy", "");
    cr_assert_eq(wf_checkpoint_exists(context, scratch_path("killed")), 0);
    cr_assert_eq(wf_last_status(), WF_OK);
    put_file("saved/manifest", "weft-checkpoint 1\n");
    cr_assert_eq(wf_checkpoint_exists(context, folder), 1);
    ASSERT_REFUSED(wf_checkpoint_exists(context, scratch_path("killed/notes")) == -1, WF_ERROR_IO,
                   "Not a directory");
    cr_assert(!symlink("unmounted", scratch_path("disk")));
    ASSERT_REFUSED(wf_checkpoint_exists(context, scratch_path("disk/run")) == -1, WF_ERROR_IO,
                   "cannot follow the link");
}

Test(checkpoint, a_started_save_needs_the_arrays_no_more_and_commits_by_itself) {
    ASSERT_OK(save(4));
    make_arrays(9);
    wf_saving *started = must_exist(wf_checkpoint_start(context, folder, "params=3,step", lists));
    release_arrays();
    make_arrays(5); /* in the same memory */
    release_arrays();
    while (!wf_checkpoint_is_written(started)) usleep(1000);
    assert_loads(NULL, NULL, 9);
    ASSERT_OK(wf_checkpoint_finish(started));
}

Test(checkpoint, a_started_save_that_fails_says_so_at_its_finish_and_leaves_the_old) {
    ASSERT_OK(save(4));
    make_arrays(900);
    struct rlimit before;
    cr_assert(!getrlimit(RLIMIT_FSIZE, &before) && signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    cr_assert(!setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, before.rlim_max}));
    wf_saving *started = must_exist(wf_checkpoint_start(context, folder, "params=3,step", lists));
    wf_status status = wf_checkpoint_finish(started);
    cr_assert(!setrlimit(RLIMIT_FSIZE, &before));
    ASSERT_REFUSED(status, WF_ERROR_IO, "params.0.0.npy");
    release_arrays();
    assert_loads(NULL, NULL, 4);
}
