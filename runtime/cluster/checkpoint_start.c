/* A save that a thread writes while the program goes on. Processes talk only inside the calls. */
#include "runtime/cluster/checkpoint_save.h"
#include "runtime/cluster/cluster.h"

#include <stdio.h>
#include <stdlib.h>

struct wf_saving {
    wf_context *context;
    saving *job;     /* NULL once the thread has ended it */
    bool is_alone;   /* then the thread commits it too */
    hash128 members; /* of the job, when it began */
    uint32_t generation;
    pthread_t thread;
    bool has_thread;
    atomic_bool is_written;
    wf_status status;
    char message[ERROR_MESSAGE_BYTES];
};

static hash128 members_of(const wf_context *context) {
    const cluster *link = context->cluster;
    if (!link) return (hash128){0};
    return hash_bytes(link->identities, (size_t)link->job.size * sizeof *link->identities);
}

static void *write_save(void *data) {
    wf_saving *save = data;
    save->status = saving_write(save->job);
    if (save->is_alone) {
        save->status = saving_end(save->job, save->status);
        save->job = NULL;
    }
    if (save->status) snprintf(save->message, sizeof save->message, "%s", wf_last_error());
    save->is_written = true;
    return NULL;
}

wf_saving *wf_checkpoint_start(wf_context *context, const char *folder, const char *groups,
                               wf_array **const *arrays) {
    saving *job = saving_begin(context, folder, groups, arrays, true);
    if (!job) return NULL;
    wf_saving *save = allocate_zeroed(sizeof *save);
    if (!save) {
        if (context->cluster) cluster_fail(context->cluster);
        saving_drop(job);
        return NULL;
    }
    save->context = context_retain(context);
    save->job = job;
    save->is_alone = !context->cluster;
    save->members = members_of(context);
    save->generation = fork_generation();
    save->has_thread = thread_start(&save->thread, write_save, save);
    if (!save->has_thread) write_save(save);
    return save;
}

static wf_status check_process(const wf_saving *save) {
    if (save->generation == fork_generation()) return WF_OK;
    return error_set(WF_ERROR_ARGUMENT, "the save belongs to the parent of this child of fork");
}

static wf_status check_members(const wf_saving *save) {
    if (hash_equal(save->members, members_of(save->context))) return WF_OK;
    return error_set(WF_ERROR_CLUSTER, "the job has regrouped since the save began");
}

int wf_checkpoint_is_written(const wf_saving *save) {
    if (!save) return FAIL_NEGATIVE(NULL_ERROR("save"));
    if (check_process(save) || check_members(save)) return -1;
    bool own = save->is_written;
    if (save->is_alone) return own;
    cluster *link = save->context->cluster;
    const char *what = "ask whether a checkpoint is written";
    bool *all = allocate_zeroed((size_t)link->job.size);
    cluster_lock(link, link->everyone);
    wf_status status =
        cluster_agree(link, link->everyone, all ? WF_OK : WF_ERROR_MEMORY, save->members, what);
    if (!status) status = cluster_share(link, link->everyone, &own, sizeof own, all, what);
    cluster_unlock(link, link->everyone);
    for (int i = 0; all && i < link->job.size; i++) own &= all[i];
    free(all);
    return status ? -1 : own;
}

wf_status wf_checkpoint_finish(wf_saving *save) {
    if (!save) return NULL_ERROR("save");
    if (check_process(save)) return wf_last_status();
    if (save->has_thread) pthread_join(save->thread, NULL);
    wf_status status = check_members(save);
    if (status) {
        saving_drop(save->job);
    } else {
        if (save->status) status = error_set(save->status, "%s", save->message);
        if (save->job) status = saving_end(save->job, status);
    }
    wf_context_release(save->context);
    free(save);
    return status;
}
