/* Loading a checkpoint. Each process reads, and checks, just the pieces that its own blocks meet.
 * A load takes no lock at first: if it fails and the manifest has changed, a save has overtaken
 * it, and every process starts again. */
#include "runtime/cluster/cluster.h"
#include "runtime/cluster/manifest.h"
#include "runtime/files/files.h"
#include "runtime/sharded/array.h"
#include "weft/checkpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

/* Holding a save can delay a later one, so it is kept for a load that is slower than the saves. */
enum { ATTEMPTS_BEFORE_HOLDING = 3, MOST_ATTEMPTS = 100 };

typedef struct {
    wf_context *context;
    const char *folder, *group_text, *specs;
    wf_array **const *lists;
    wf_mesh *mesh;
    arena *memory;
    group_list groups; /* once their lists have been cleared */
    const char **array_specs;
    bool holds;
    /* Of one attempt. */
    arena *attempt;
    text source; /* of the manifest; empty if it was not read */
    manifest contents;
    int held; /* the save's folder, locked, or -1 */
} loading;

/* -1 with errno set on failure. */
static int64_t file_size(const char *path) {
    struct stat status;
    return stat(path, &status) ? -1 : S_ISREG(status.st_mode) ? status.st_size : 0;
}

static void read_file(const char *path, char *data, size_t size) {
    FILE *file = size ? fopen(path, "rbe") : NULL;
    bool complete = !size || (file && fread(data, 1, size, file) == size);
    if (!complete) file_error("read", path);
    if (file) fclose(file);
    if (!complete) error_raise_last();
}

static array_block read_piece(const loading *job, arena *memory, const saved_array *saved,
                              int piece) {
    const char *path =
        arena_format(memory, "%s/%s", saved_folder_path(memory, job->folder, job->contents.number),
                     saved_piece_name(memory, saved, piece));
    int64_t size = file_size(path);
    if (size < 0 && errno != ENOENT) file_error("read", path), error_raise_last();
    if (size < 0) error_raise(WF_ERROR_PARSE, "the checkpoint is damaged: %s is missing", path);
    array_block elements;
    text file = saved_piece_file(memory, saved, piece, &elements);
    if ((size_t)size != file.size)
        error_raise(WF_ERROR_PARSE, "%s is damaged: it has %lld bytes, and should have %zu", path,
                    (long long)size, file.size);
    read_file(path, file.data, file.size);
    if (!hash_equal(hash_bytes(file.data, file.size), saved->checksums.at[piece]))
        error_raise(WF_ERROR_PARSE, "%s is damaged: its checksum is wrong", path);
    return elements;
}

static void fill(const loading *job, const saved_array *saved, const wf_array *array) {
    EACH (piece, saved->checksums) {
        arena *memory = arena_child(job->attempt);
        array_block from = {.bounds = saved_piece_bounds(saved, piece)};
        for (int slot = 0; slot < (job->mesh ? job->mesh->local.count : 1); slot++) {
            array_block to = job->mesh ? sharded_block(array, slot)
                                       : block_whole(job->context, array->type, array->device,
                                                     array->buffer.data);
            box common;
            if (!box_intersect(array->type.rank, &to.bounds, &from.bounds, &common)) continue;
            if (!from.data) from = read_piece(job, memory, saved, piece);
            if (block_copy(array->type, &to, &from)) error_raise_last();
        }
        arena_release(memory);
    }
}

/* A group's arrays follow each other in the manifest. */
static const saved_array *find_group(const loading *job, named_group group) {
    int first = 0, count = 0;
    EACH (i, job->contents.arrays) {
        const saved_array *saved = &job->contents.arrays.at[i];
        if (strcmp(saved->group, group.name)) continue;
        if (!count) first = i;
        if (i == first + count && saved->index == count) count++;
    }
    if (count != group.count)
        error_raise(WF_ERROR_ARGUMENT, "the checkpoint in %s has %d arrays in \"%s\", not %d",
                    job->folder, count, group.name, group.count);
    return count ? &job->contents.arrays.at[first] : NULL;
}

static wf_array *make_array(const loading *job, const saved_array *saved, const char *spec) {
    wf_device *holder = context_default_device(job->context);
    if (!job->mesh) return array_create(holder, saved->type);
    const layout *laid_out = layout_parse(job->mesh, spec ? spec : "", saved->type.rank);
    return laid_out ? sharded_create(laid_out, saved->type, holder->serves != NULL) : NULL;
}

static void check_arguments(void *data) {
    loading *job = data;
    job->groups = checkpoint_groups(job->memory, job->group_text, job->lists);
    int total = 0;
    EACH (i, job->groups)
        EACH (j, job->groups.at[i]) job->lists[i][j] = NULL, total++;
    if (!job->folder) error_raise(WF_ERROR_ARGUMENT, "a checkpoint needs a folder");
    if (job->specs && !job->mesh) error_null("wf_checkpoint_load", "mesh"), error_raise_last();
    if (job->mesh && job->mesh->context != job->context)
        error_raise(WF_ERROR_DEVICE, "the mesh belongs to another context");
    job->array_specs = groups_settings(job->memory, job->groups, total, job->specs);
}

static void read_manifest(void *data) {
    loading *job = data;
    job->attempt = arena_child(job->memory);
    const char *path = manifest_path(job->attempt, job->folder);
    job->source = manifest_read(job->attempt, path);
    job->contents = manifest_parse(job->attempt, path, job->source.data, job->source.size);
    if (!job->holds) return;
    job->held = open(saved_folder_path(job->attempt, job->folder, job->contents.number),
                     O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (job->held >= 0) flock(job->held, LOCK_SH | LOCK_NB);
}

static void read_arrays(void *data) {
    loading *job = data;
    EACH (i, job->groups) {
        named_group group = job->groups.at[i];
        const saved_array *saved = find_group(job, group);
        EACH (j, group) {
            if (!(job->lists[i][j] = make_array(job, &saved[j], job->array_specs[group.first + j])))
                error_raise(wf_last_status(), "cannot load %s[%d]: %s", group.name, j,
                            wf_last_error());
            fill(job, &saved[j], job->lists[i][j]);
        }
    }
}

static hash128 subject_of(const char *what) {
    return hash_bytes(what, strlen(what));
}

/* Whether `own` is true on any process, into `*any`. */
static wf_status on_any_process(wf_context *context, bool own, bool *any, const char *what) {
    cluster *link = context->cluster;
    *any = own;
    if (!link) return WF_OK;
    bool *all = allocate_zeroed((size_t)link->job.size * sizeof *all);
    if (!all) return cluster_fail(link), WF_ERROR_MEMORY;
    wf_status status = cluster_share(link, link->everyone, &own, sizeof own, all, what);
    EACH (i, link->everyone) *any |= all[i];
    free(all);
    return status;
}

typedef struct {
    const loading *job;
    bool changed;
} second_look;

static void compare_manifest(arena *memory, void *data) {
    second_look *look = data;
    text then = look->job->source;
    text now = manifest_read(memory, manifest_path(memory, look->job->folder));
    look->changed = now.size != then.size || memcmp(now.data, text_string(&then), now.size);
}

/* All processes have failed together, so each looks again after all have looked once. */
static bool was_overtaken(const loading *job) {
    saved_error failure;
    error_save(&failure);
    second_look look = {job, false};
    bool could_be_a_save = failure.status == WF_ERROR_PARSE || failure.status == WF_ERROR_IO ||
                           failure.status == WF_ERROR_CLUSTER;
    if (could_be_a_save) with_arena(compare_manifest, &look);
    bool overtaken;
    if (on_any_process(job->context, look.changed, &overtaken, "loading a checkpoint"))
        overtaken = false;
    error_restore(&failure);
    return overtaken;
}

static wf_status run_step(loading *job, void (*step)(void *data)) {
    wf_status status = error_try(step, job);
    hash128 subject = hash_pair(subject_of("load"), job->contents.checksum);
    return cluster_agree(job->context->cluster, cluster_everyone(job->context), status, subject,
                         "load a checkpoint");
}

static void release_arrays(const loading *job) {
    EACH (i, job->groups) arrays_release(job->lists[i], job->groups.at[i].count);
}

static void end_attempt(loading *job) {
    if (job->held >= 0) {
        flock(job->held, LOCK_UN); /* a child forked meanwhile shares the lock */
        close(job->held);
    }
    arena_release(job->attempt);
    job->held = -1;
    job->attempt = NULL;
    job->source = (text){0};
    job->contents = (manifest){0};
}

static wf_status load_latest(loading *job) {
    saved_error earlier;
    error_save(&earlier);
    for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        job->holds = attempt >= ATTEMPTS_BEFORE_HOLDING;
        wf_status status = run_step(job, read_manifest);
        if (!status) status = run_step(job, read_arrays);
        if (status) release_arrays(job);
        bool again = status && was_overtaken(job);
        end_attempt(job);
        if (!again) return status;
        error_restore(&earlier);
    }
    return error_set(WF_ERROR_IO, "the checkpoint in %s was replaced %d times while it was read",
                     job->folder, MOST_ATTEMPTS);
}

wf_status wf_checkpoint_load(wf_context *context, const char *folder, const char *groups,
                             wf_array **const *arrays, wf_mesh *mesh, const char *specs) {
    if (!context) return NULL_ERROR("context");
    loading job = {.context = context,
                   .folder = folder,
                   .group_text = groups,
                   .specs = specs,
                   .lists = arrays,
                   .mesh = mesh,
                   .memory = arena_create(),
                   .held = -1};
    if (!job.memory) return WF_ERROR_MEMORY;
    cluster_lock(context->cluster, cluster_everyone(context));
    wf_status status = run_step(&job, check_arguments);
    if (!status) status = load_latest(&job);
    cluster_unlock(context->cluster, cluster_everyone(context));
    arena_release(job.memory);
    return status;
}

typedef struct {
    const char *folder;
    bool found;
} search;

/* A link to nothing on the way is most likely a disk that is not mounted, and no proof of absence.
 */
static void look_for_manifest(arena *memory, void *data) {
    search *job = data;
    if (!job->folder || !*job->folder)
        error_raise(WF_ERROR_ARGUMENT, "a checkpoint needs a folder");
    const char *path = manifest_path(memory, job->folder);
    char *nearest = arena_format(memory, "%s", path);
    struct stat facts;
    while (lstat(nearest, &facts)) {
        if (errno != ENOENT) file_error("look for", path), error_raise_last();
        char *slash = strrchr(nearest, '/');
        if (!slash) return;
        *slash = 0;
    }
    if (stat(nearest, &facts)) file_error("follow the link", nearest), error_raise_last();
    job->found = !strcmp(nearest, path);
}

int wf_checkpoint_exists(wf_context *context, const char *folder) {
    if (!context) return NULL_ERROR("context"), -1;
    const char *what = "look for a checkpoint";
    search job = {folder, false};
    ir_ints everyone = cluster_everyone(context);
    cluster_lock(context->cluster, everyone);
    wf_status status = with_arena(look_for_manifest, &job);
    status = cluster_agree(context->cluster, everyone, status, subject_of(what), what);
    bool found = false;
    if (!status) status = on_any_process(context, job.found, &found, "looking for a checkpoint");
    cluster_unlock(context->cluster, everyone);
    return status ? -1 : found;
}
