/* Saving a checkpoint. Pieces go into a new folder, and reach the disk before one rename puts the
 * new manifest in place of the old; only then do the old pieces go. Rank 0 does all but the pieces.
 */
#include "runtime/cluster/checkpoint_save.h"

#include "runtime/cluster/checkpoint_folder.h"
#include "runtime/cluster/cluster.h"
#include "runtime/cluster/replicas.h"
#include "runtime/files/files.h"
#include "runtime/sharded/array.h"
#include "support/integer.h"
#include "weft/cluster.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
    const wf_array *array;
    int saved; /* its array's place in the manifest */
    int64_t number;
    int process, slot; /* of the shard that is written */
    text file;         /* if it has been copied ahead; in an arena of its own */
} piece;

struct saving {
    wf_context *context;
    int rank; /* when it began */
    const char *folder, *groups;
    wf_array **const *lists;
    arena *memory;
    group_list named;
    manifest contents;
    LIST(piece) pieces;
    hash128 subject;
    checkpoint_folder place; /* on rank 0 */
    const char *save_path;
    int save; /* open, so that a rank that outlives its job cannot write into a later save */
    bool committed;
};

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
        if (mesh->devices[position]->process == CLUSTER_GONE)
            error_raise(WF_ERROR_CLUSTER, "a process of the mesh \"%s\" has left the job",
                        mesh->axes);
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
    ir_type type = array->type; /* the save may outlive the array */
    type.dims = COPY_ARRAY(job->memory, int64_t, type.dims, type.rank);
    saved_array saved = {group.name, index, type, ir_local_type(sharding, type, dims).dims, {0}};
    assign_pieces(job, array, &saved);
    PUSH(job->memory, job->contents.arrays, saved);
}

static void plan(void *data) {
    saving *job = data;
    job->folder = arena_format(job->memory, "%s", job->folder);
    job->subject = replicas_subject(job->context, job->subject);
    group_list groups = job->named = checkpoint_groups(job->memory, job->groups, job->lists);
    EACH (i, groups)
        EACH (j, groups.at[i]) add_array(job, groups.at[i], j, job->lists[i][j]);
    text described = manifest_print(job->memory, &job->contents);
    job->subject = hash_pair(job->subject, hash_bytes(described.data, described.size));
}

static void check_replicas(void *data) {
    const saving *job = data;
    for (int i = 0; i < job->named.count && job->context->settings.check_replicas; i++)
        EACH (j, job->named.at[i]) {
            const char *name = arena_format(job->memory, "%s[%d]", job->named.at[i].name, j);
            if (replicas_check(job->context, cluster_everyone(job->context),
                               replicas_of(&job->lists[i][j], name)))
                error_raise_last();
        }
}

static void make_folder(void *data) {
    saving *job = data;
    if (cluster_process(job->context)) return;
    job->place = (checkpoint_folder){job->memory, job->folder};
    /* The other ranks are waiting for this one, and must not give up on it. */
    checkpoint_folder_begin(&job->place, job->context->settings.collective_timeout / 2);
    job->contents.number = job->place.begun;
}

/* Nobody reads it before the manifest is renamed, so it needs no draft. `old` may be NULL. */
static void write_file(const saving *job, arena *memory, const char *name, text contents,
                       const struct stat *old) {
    const char *path = arena_format(memory, "%s/%s", job->save_path, name);
    int file = openat(job->save, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0) file_error("write", path), error_raise_last();
    if (old) file_copy_permissions(file, old);
    wf_status status = file_write_all(file, contents.data, contents.size)
                           ? file_flush(file, path)
                           : file_error("write", path);
    if (close(file) && !status) status = file_error("write", path);
    if (status) error_raise_last();
}

static hash128 *checksum_of(const saving *job, piece part) {
    return &job->contents.arrays.at[part.saved].checksums.at[part.number];
}

static text copy_piece(const saving *job, piece part) {
    const saved_array *saved = &job->contents.arrays.at[part.saved];
    const wf_array *array = part.array;
    array_block to, from = array->shards ? sharded_block(array, part.slot)
                                         : block_whole(job->context, array->type, array->device,
                                                       array->buffer.data);
    text file = saved_piece_file(arena_child(job->memory), saved, part.number, &to);
    if (block_copy(array->type, &to, &from)) error_raise_last();
    return file;
}

static void copy_pieces(void *data) {
    const saving *job = data;
    EACH (i, job->pieces)
        if (job->pieces.at[i].process == job->rank)
            job->pieces.at[i].file = copy_piece(job, job->pieces.at[i]);
}

static void write_piece(const saving *job, piece part) {
    const saved_array *saved = &job->contents.arrays.at[part.saved];
    text file = part.file.data ? part.file : copy_piece(job, part);
    *checksum_of(job, part) = hash_bytes(file.data, file.size);
    write_file(job, file.memory, saved_piece_name(file.memory, saved, part.number), file, NULL);
    arena_release(file.memory);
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

static void open_folder(void *data) {
    saving *job = data;
    job->contents.number = *(const int64_t *)share(job, &job->contents.number, sizeof(int64_t));
    job->save_path = saved_folder_path(job->memory, job->folder, job->contents.number);
    job->save = open(job->save_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (job->save < 0) file_error("open", job->save_path), error_raise_last();
}

static void write_pieces(void *data) {
    const saving *job = data;
    EACH (i, job->pieces)
        if (job->pieces.at[i].process == job->rank) write_piece(job, job->pieces.at[i]);
    if (file_flush(job->save, job->save_path)) error_raise_last();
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
    const char *path = manifest_path(job->memory, job->folder);
    int folder = dirfd(job->place.listing);
    struct stat old;
    write_file(job, job->memory, "manifest", manifest_print(job->memory, &job->contents),
               stat(path, &old) ? NULL : &old);
    if (file_flush(folder, job->folder)) error_raise_last();
    if (renameat(job->save, "manifest", folder, "manifest"))
        file_error("write", path), error_raise_last();
    job->committed = true;
    if (file_flush(folder, job->folder)) error_raise_last();
}

static wf_status agree(const saving *job, wf_status own) {
    return cluster_agree(job->context->cluster, cluster_everyone(job->context), own, job->subject,
                         "save a checkpoint");
}

static wf_status do_together(saving *job, void (*step)(void *data)) {
    return agree(job, error_try(step, job));
}

void saving_drop(saving *job) {
    if (job->save >= 0) close(job->save);
    if (!job->committed) checkpoint_folder_remove_new(&job->place);
    checkpoint_folder_close(&job->place);
    arena_release(job->memory);
    free(job);
}

saving *saving_begin(wf_context *context, const char *folder, const char *groups,
                     wf_array **const *arrays, bool copies) {
    if (!context) return FAIL_NULL(NULL_ERROR("context"));
    if (!folder || !*folder)
        return FAIL_NULL(error_set(WF_ERROR_ARGUMENT, "a checkpoint needs a folder"));
    saving *job = allocate_zeroed(sizeof *job);
    if (!job) return NULL;
    *job = (saving){context, cluster_process(context), folder,    groups,
                    arrays,  arena_create(),           .save = -1};
    if (!job->memory) return free(job), NULL;
    cluster_lock(context->cluster, cluster_everyone(context));
    bool failed = do_together(job, plan) || error_try(check_replicas, job) ||
                  (copies && do_together(job, copy_pieces)) || do_together(job, make_folder) ||
                  do_together(job, open_folder);
    cluster_unlock(context->cluster, cluster_everyone(context));
    if (!failed) return job;
    saving_drop(job);
    return NULL;
}

wf_status saving_write(saving *job) {
    return error_try(write_pieces, job);
}

wf_status saving_end(saving *job, wf_status written) {
    wf_context *context = job->context;
    cluster_lock(context->cluster, cluster_everyone(context));
    wf_status status = agree(job, written);
    if (!status) status = do_together(job, commit);
    cluster_unlock(context->cluster, cluster_everyone(context));
    if (!status) checkpoint_folder_remove_old(&job->place);
    saving_drop(job);
    return status;
}

wf_status wf_checkpoint_save(wf_context *context, const char *folder, const char *groups,
                             wf_array **const *arrays) {
    saving *job = saving_begin(context, folder, groups, arrays, false);
    return job ? saving_end(job, saving_write(job)) : wf_last_status();
}
