/* Loading a checkpoint. Each process reads, and checks, just the pieces that its own blocks meet.
 */
#include "runtime/cluster/cluster.h"
#include "runtime/cluster/manifest.h"
#include "runtime/files/files.h"
#include "runtime/sharded/array.h"
#include "weft/checkpoint.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

typedef struct {
    wf_context *context;
    const char *folder, *group_text, *specs;
    wf_array **const *lists;
    wf_mesh *mesh;
    arena *memory;
    group_list groups; /* once their lists have been cleared */
    manifest contents;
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

static manifest read_manifest(arena *memory, const char *folder) {
    const char *path = manifest_path(memory, folder);
    int64_t size = file_size(path);
    if (size < 0) file_error("find the checkpoint", path), error_raise_last();
    char *source = NEW_ARRAY(memory, char, size + 1);
    read_file(path, source, (size_t)size);
    return manifest_parse(memory, path, source, (size_t)size);
}

static array_block read_piece(const loading *job, arena *memory, const saved_array *saved,
                              int piece) {
    const char *path = saved_piece_path(memory, job->folder, job->contents.number, saved, piece);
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
        arena *memory = arena_child(job->memory);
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
    if (!job->mesh) return array_create(context_default_device(job->context), saved->type);
    const layout *laid_out = layout_parse(job->mesh, spec ? spec : "", saved->type.rank);
    return laid_out ? sharded_create(laid_out, saved->type) : NULL;
}

static void load(void *data) {
    loading *job = data;
    job->groups = checkpoint_groups(job->memory, job->group_text, job->lists);
    int total = 0;
    EACH (i, job->groups)
        EACH (j, job->groups.at[i]) job->lists[i][j] = NULL, total++;
    if (!job->folder) error_raise(WF_ERROR_ARGUMENT, "a checkpoint needs a folder");
    if (job->specs && !job->mesh) error_null("wf_checkpoint_load", "mesh"), error_raise_last();
    if (job->mesh && job->mesh->context != job->context)
        error_raise(WF_ERROR_DEVICE, "the mesh belongs to another context");
    const char **specs = groups_settings(job->memory, job->groups, total, job->specs);
    job->contents = read_manifest(job->memory, job->folder);
    EACH (i, job->groups) {
        named_group group = job->groups.at[i];
        const saved_array *saved = find_group(job, group);
        EACH (j, group) {
            if (!(job->lists[i][j] = make_array(job, &saved[j], specs[group.first + j])))
                error_raise(wf_last_status(), "cannot load %s[%d]: %s", group.name, j,
                            wf_last_error());
            fill(job, &saved[j], job->lists[i][j]);
        }
    }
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
                   .memory = arena_create()};
    wf_status status = job.memory ? error_try(load, &job) : WF_ERROR_MEMORY;
    status = cluster_agree(context->cluster, cluster_everyone(context), status,
                           job.contents.checksum, "load a checkpoint");
    for (int i = 0; status && i < job.groups.count; i++)
        arrays_release(arrays[i], job.groups.at[i].count);
    arena_release(job.memory);
    return status;
}
