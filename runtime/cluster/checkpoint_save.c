/* Saving a checkpoint. Pieces go into a new folder, and reach the disk before one rename puts the
 * new manifest in place of the old; only then do the old pieces go. Rank 0 does all but the pieces.
 */
#include "runtime/cluster/checkpoint_folder.h"
#include "runtime/cluster/cluster.h"
#include "runtime/files/files.h"
#include "runtime/sharded/array.h"
#include "support/integer.h"
#include "weft/checkpoint.h"
#include "weft/cluster.h"

#include <fcntl.h>
#include <stdio.h>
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
    checkpoint_folder place; /* on rank 0 */
    const char *save_path;
    int save; /* open, so that a rank that outlives its job cannot write into a later save */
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
    write_file(job, memory, saved_piece_name(memory, saved, part.number), file, NULL);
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
    job->save_path = saved_folder_path(job->memory, job->folder, job->contents.number);
    job->save = open(job->save_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (job->save < 0) file_error("open", job->save_path), error_raise_last();
    EACH (i, job->pieces)
        if (job->pieces.at[i].process == cluster_process(job->context))
            write_piece(job, job->pieces.at[i]);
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

wf_status wf_checkpoint_save(wf_context *context, const char *folder, const char *groups,
                             wf_array **const *arrays) {
    if (!context) return NULL_ERROR("context");
    if (!folder || !*folder) return error_set(WF_ERROR_ARGUMENT, "a checkpoint needs a folder");
    static void (*const steps[])(void *) = {plan, make_folder, write_pieces, commit};
    saving job = {
        .context = context, .folder = folder, .groups = groups, .lists = arrays, .save = -1};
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
    if (job.save >= 0) close(job.save);
    if (!status) checkpoint_folder_remove_old(&job.place);
    if (!job.committed) checkpoint_folder_remove_new(&job.place);
    checkpoint_folder_close(&job.place);
    arena_release(job.memory);
    return status;
}
