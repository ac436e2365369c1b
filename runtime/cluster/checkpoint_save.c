/* Saving a checkpoint. Pieces go into a new folder, and reach the disk before one rename puts the
 * new manifest in place of the old; only then do older pieces go. Rank 0 does all but the pieces.
 */
#include "runtime/cluster/cluster.h"
#include "runtime/cluster/manifest.h"
#include "runtime/files/files.h"
#include "runtime/files/replace.h"
#include "runtime/sharded/array.h"
#include "support/integer.h"
#include "weft/checkpoint.h"
#include "weft/cluster.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    const wf_array *array;
    int saved; /* its array's place in the manifest */
    int64_t number;
    int process, slot; /* of the shard that is written */
} piece;

typedef struct {
    wf_context *context;
    const char *folder, *groups;
    wf_array **const *lists;
    arena *memory;
    manifest contents;
    LIST(piece) pieces;
    hash128 subject;
    DIR *listing; /* of `folder`, and locked; on rank 0 */
    bool committed;
} saving;

/* The first of the devices that hold a block writes it, and rank 0 an array that is not sharded. */
static void assign_pieces(saving *job, const wf_array *array, saved_array *saved) {
    int first = job->pieces.count;
    for (int64_t number = 0; number < saved_piece_count(saved); number++) {
        PUSH(job->memory, job->pieces, (piece){array, job->contents.arrays.count, number, 0, 0});
        PUSH(job->memory, saved->checksums, (hash128){0, 0});
    }
    if (!array->shards) return;
    const layout *laid_out = array->shards->laid_out;
    const wf_mesh *mesh = laid_out->mesh;
    job->subject = hash_pair(job->subject, laid_out->identity);
    for (int position = (int)mesh->shape->size - 1; position >= 0; position--) {
        box bounds = block_at(laid_out, array->type, position).bounds, common;
        if (!box_intersect(array->type.rank, &bounds, &bounds, &common)) continue; /* it is empty */
        int64_t number = 0;
        for (int d = 0; d < array->type.rank; d++)
            number = number * ceil_divide(array->dims[d], saved->piece_dims[d]) +
                     bounds.starts[d] / saved->piece_dims[d];
        job->pieces.at[first + number].process = mesh->devices[position]->process;
        job->pieces.at[first + number].slot = mesh->slots[position];
    }
}

static void add_array(saving *job, named_group group, int index, const wf_array *array) {
    const char *name = arena_format(job->memory, "%s[%d]", group.name, index);
    if (!array) error_raise(WF_ERROR_ARGUMENT, "cannot save %s, which is NULL", name);
    if (array_context(array) != job->context)
        error_raise(WF_ERROR_ARGUMENT, "%s belongs to another context", name);
    if (array_check_ready(array, name)) error_raise_last();
    const ir_sharding *sharding = array->shards ? array->shards->laid_out->sharding : NULL;
    int64_t *dims = NEW_ARRAY(job->memory, int64_t, array->type.rank);
    saved_array saved = {
        group.name, index, array->type, ir_local_type(sharding, array->type, dims).dims, {0}};
    assign_pieces(job, array, &saved);
    PUSH(job->memory, job->contents.arrays, saved);
}

static void plan(void *data) {
    saving *job = data;
    group_list groups = checkpoint_groups(job->memory, job->groups, job->lists);
    EACH (i, groups)
        EACH (j, groups.at[i]) add_array(job, groups.at[i], j, job->lists[i][j]);
    text described = manifest_print(job->memory, &job->contents);
    job->subject = hash_pair(job->subject, hash_bytes(described.data, described.size));
}

/* The number in the name "save-N", or 0. */
static int64_t save_number(const char *name) {
    const char *digits = name + strlen("save-");
    if (strncmp(name, "save-", strlen("save-")) || digits[strspn(digits, "0123456789")]) return 0;
    return strlen(digits) < 18 ? strtoll(digits, NULL, 10) : 0;
}

static void make_folder(void *data) {
    saving *job = data;
    if (cluster_process(job->context)) return;
    if (folder_create(job->folder, 0777)) error_raise_last();
    if (!(job->listing = opendir(job->folder))) file_error("open", job->folder), error_raise_last();
    if (flock(dirfd(job->listing), LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
        error_raise(WF_ERROR_IO, "another save into %s is under way", job->folder);
    int64_t latest = 0;
    for (const struct dirent *entry; (entry = readdir(job->listing));)
        latest = max_i64(latest, save_number(entry->d_name));
    const char *path = saved_folder_path(job->memory, job->folder, latest + 1);
    if (mkdir(path, 0777)) file_error("make", path), error_raise_last();
    job->contents.number = latest + 1;
}

/* Some file systems cannot flush a folder, and say so with EINVAL. */
static void flush(const char *path) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    wf_status status =
        file < 0 || (fsync(file) && errno != EINVAL) ? file_error("flush", path) : WF_OK;
    if (file >= 0) close(file);
    if (status) error_raise_last();
}

static void write_file(const char *path, text contents) {
    if (file_write(path, contents.data, contents.size)) error_raise_last();
    flush(path);
}

static hash128 *checksum_of(const saving *job, piece part) {
    return &job->contents.arrays.at[part.saved].checksums.at[part.number];
}

static void write_piece(saving *job, piece part) {
    arena *memory = arena_child(job->memory);
    const saved_array *saved = &job->contents.arrays.at[part.saved];
    const wf_array *array = part.array;
    array_block to, from = array->shards ? sharded_block(array, part.slot)
                                         : block_whole(job->context, array->type, array->device,
                                                       array->buffer.data);
    text file = saved_piece_file(memory, saved, part.number, &to);
    if (block_copy(array->type, &to, &from)) error_raise_last();
    *checksum_of(job, part) = hash_bytes(file.data, file.size);
    write_file(saved_piece_path(memory, job->folder, job->contents.number, saved, part.number),
               file);
    arena_release(memory);
}

/* Returns every process's `bytes`, in order of rank. */
static const void *share(saving *job, const void *own, int64_t bytes) {
    cluster *link = job->context->cluster;
    if (!link) return own;
    void *all = NEW_ARRAY(job->memory, char, bytes * link->job.size);
    if (cluster_share(link, link->everyone, own, bytes, all, "saving a checkpoint"))
        error_raise_last();
    return all;
}

static void write_pieces(void *data) {
    saving *job = data;
    job->contents.number = *(const int64_t *)share(job, &job->contents.number, sizeof(int64_t));
    EACH (i, job->pieces)
        if (job->pieces.at[i].process == cluster_process(job->context))
            write_piece(job, job->pieces.at[i]);
    flush(saved_folder_path(job->memory, job->folder, job->contents.number));
}

static void gather_checksums(saving *job) {
    int64_t *counts = NEW_ARRAY(job->memory, int64_t, wf_cluster_size(job->context)), width = 0;
    int64_t *places = NEW_ARRAY(job->memory, int64_t, job->pieces.count);
    EACH (i, job->pieces) {
        places[i] = counts[job->pieces.at[i].process]++;
        width = max_i64(width, places[i] + 1);
    }
    hash128 *own = NEW_ARRAY(job->memory, hash128, width);
    EACH (i, job->pieces)
        if (job->pieces.at[i].process == cluster_process(job->context))
            own[places[i]] = *checksum_of(job, job->pieces.at[i]);
    const hash128 *all = share(job, own, width * (int64_t)sizeof *own);
    EACH (i, job->pieces)
        *checksum_of(job, job->pieces.at[i]) = all[job->pieces.at[i].process * width + places[i]];
}

static void commit(void *data) {
    saving *job = data;
    gather_checksums(job);
    if (cluster_process(job->context)) return;
    const char *draft = manifest_path(
        job->memory, saved_folder_path(job->memory, job->folder, job->contents.number));
    const char *path = manifest_path(job->memory, job->folder);
    write_file(draft, manifest_print(job->memory, &job->contents));
    flush(job->folder);
    if (rename(draft, path)) file_error("write", path), error_raise_last();
    job->committed = true;
    flush(job->folder);
}

/* What cannot be removed stays, and does no harm. */
static void remove_save(int parent, const char *name) {
    int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = folder < 0 ? NULL : fdopendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (strstr(entry->d_name, ".npy") ||
            !strncmp(entry->d_name, "manifest", strlen("manifest")))
            unlinkat(folder, entry->d_name, 0);
    if (listing)
        closedir(listing);
    else if (folder >= 0)
        close(folder);
    unlinkat(parent, name, AT_REMOVEDIR);
}

/* After a success every other save goes, those of crashes too; before the rename, only this one. */
static void tidy(const saving *job, bool succeeded) {
    rewinddir(job->listing);
    for (const struct dirent *entry; (entry = readdir(job->listing));) {
        int64_t number = save_number(entry->d_name);
        if (number && (number == job->contents.number ? !job->committed : succeeded))
            remove_save(dirfd(job->listing), entry->d_name);
    }
    closedir(job->listing);
}

wf_status wf_checkpoint_save(wf_context *context, const char *folder, const char *groups,
                             wf_array **const *arrays) {
    if (!context) return NULL_ERROR("context");
    if (!folder || !*folder) return error_set(WF_ERROR_ARGUMENT, "a checkpoint needs a folder");
    static void (*const steps[])(void *) = {plan, make_folder, write_pieces, commit};
    saving job = {.context = context, .folder = folder, .groups = groups, .lists = arrays};
    if (!(job.memory = arena_create())) return WF_ERROR_MEMORY;
    ir_ints everyone = cluster_everyone(context);
    wf_status status = WF_OK;
    cluster_lock(context->cluster, everyone);
    for (int i = 0; i < COUNT_OF(steps) && !status; i++) {
        status = error_try(steps[i], &job);
        status =
            cluster_agree(context->cluster, everyone, status, job.subject, "save a checkpoint");
    }
    cluster_unlock(context->cluster, everyone);
    if (job.listing) tidy(&job, !status);
    arena_release(job.memory);
    return status;
}
