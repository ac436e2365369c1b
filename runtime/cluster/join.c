/* Joining a job, by MPI or at a coordinator, leaving it, and asking about it. */
#include "runtime/cluster/coordinator.h"
#include "runtime/cluster/devices.h"
#include "runtime/cluster/launcher.h"
#include "runtime/cluster/meeting/membership.h"
#include "runtime/cluster/modules.h"
#include "runtime/cluster/regroup.h"
#include "weft/cluster.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static cluster *create_link(wf_context *context, const transport *carrier) {
    cluster *link = allocate_zeroed(sizeof *link);
    if (!link) return NULL;
    link->carrier = carrier;
    link->context = context;
    link->turn = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    link->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    return link;
}

static void agree_on_version(arena *memory, void *data) {
    cluster *link = data;
    const char *version = wf_version(), *what = arena_format(memory, "join with Weft %s", version);
    if (cluster_agree(link, link->everyone, WF_OK, hash_bytes(version, strlen(version)), what))
        error_raise_last();
}

static wf_status join_by_mpi(wf_context *context, const mpi_module *mpi, launcher started_by,
                             const void *mpi_comm) {
    cluster *link = create_link(context, &mpi->messages);
    if (!link) return wf_last_status();
    link->mpi = mpi;
    transport_handle ready;
    const char *failure = mpi->open(mpi_comm, &link->job, &ready);
    if (failure) return free(link), error_set(WF_ERROR_CLUSTER, "cannot join the job: %s", failure);
    context->cluster = link;
    if (cluster_wait_to_open(link, ready)) return WF_ERROR_CLUSTER;
    bool is_counted = !started_by.adopts && started_by.tasks != LAUNCHER_UNCOUNTED;
    if (is_counted && link->job.size != started_by.tasks)
        return error_set(WF_ERROR_CLUSTER,
                         "%s started %d tasks, but MPI joined %d; use the launcher of the MPI that "
                         "Weft was built with",
                         started_by.name, started_by.tasks, link->job.size);
    if (regroup_number(link) || with_arena(agree_on_version, link)) return wf_last_status();
    return regroup_meet_devices(link);
}

static void join_at_coordinator(void *data) {
    wf_context *context = data;
    coordinator plan = coordinator_find(context->memory, &context->settings);
    const char *obstacle;
    const ucx_module *ucx = module_load_ucx(&obstacle);
    if (!ucx)
        error_raise(WF_ERROR_CLUSTER,
                    "cannot join the job at %s:%d: %s; build Weft where libucx-dev and nettle-dev "
                    "are installed, and keep " UCX_MODULE " beside the library or on "
                    "LD_LIBRARY_PATH; or else start it with mpirun or srun --mpi=pmix",
                    plan.host, plan.port, obstacle);
    cluster *link = context->cluster = create_link(context, &ucx->messages);
    if (link) link->members = membership_join(context, ucx, plan, &link->job);
    if (!link || !link->members) error_raise_last();
    if (regroup_after_joining(link, plan.process == PROCESS_NEW)) error_raise_last();
}

/* An MPI launcher comes before JAX's variables, which may count nodes where it counts ranks. */
static wf_status join(wf_context *context, const void *mpi_comm) {
    if (!mpi_comm && coordinator_is_in_settings(&context->settings))
        return error_try(join_at_coordinator, context);
    launcher started_by = launcher_find(mpi_comm);
    if (!started_by.adopts && started_by.tasks == 1)
        return coordinator_is_in_jax_variables() ? error_try(join_at_coordinator, context) : WF_OK;
    saved_error earlier;
    error_save(&earlier);
    const mpi_module *mpi = launcher_transport(started_by);
    if (mpi) return join_by_mpi(context, mpi, started_by, mpi_comm);
    if (!launcher_is_srun(started_by)) return wf_last_status();
    error_restore(&earlier);
    return error_try(join_at_coordinator, context);
}

static void log_if_alone(arena *memory, void *data) {
    const wf_context *context = data;
    if (!context->cluster) devices_log_alone(memory, context);
}

wf_context *wf_cluster_join(const char *const *given, const void *mpi_comm) {
    wf_context *context = wf_context_create(given);
    if (!context) return NULL;
    if (!join(context, mpi_comm) && !with_arena(log_if_alone, context)) return context;
    wf_context_release(context);
    return NULL;
}

void cluster_leave_to_parent(cluster *link) {
    snprintf(link->reason, sizeof link->reason, "a child of fork is no part of its parent's job");
    link->broken = link->is_inherited = true;
    link->turn = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    link->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    EACH (i, link->devices) lock_drop(&link->devices.at[i]->memory.lock);
    if (link->members) membership_leave_to_parent(link->members);
}

void cluster_release(cluster *link) {
    /* Notices that are under way may point into it. */
    if (!link || link->is_inherited || cluster_keeps_memory(link)) return;
    link->carrier->close(
        &link->job); /* first, so that nobody takes it for gone with bytes unsent */
    membership_release(link->members);
    pthread_mutex_destroy(&link->turn);
    pthread_mutex_destroy(&link->mutex);
    free(link);
}

static void refresh(arena *memory, void *link) {
    devices_refresh(memory, link);
}

wf_status wf_cluster_sync(wf_context *context) {
    if (!context) return NULL_ERROR("context");
    cluster *link = context->cluster;
    if (!link) return WF_OK;
    cluster_lock(link, link->everyone);
    wf_status status = cluster_agree(link, link->everyone, WF_OK, (hash128){0, 0}, "sync");
    if (!status) status = with_arena(refresh, link);
    cluster_unlock(link, link->everyone);
    return status;
}

void wf_cluster_abort(wf_context *context, int status) {
    cluster *link = context ? context->cluster : NULL;
    if (link && link->mpi) link->mpi->abort(&link->job, status);
    if (!link || link->mpi) return;
    if (!link->is_inherited) {
        if (!wf_last_status()) error_set(WF_ERROR_CLUSTER, "it has called wf_cluster_abort");
        cluster_fail(link);
        membership_abort_others(link->members, status);
    }
    fflush(NULL);
    _exit(status);
}

int wf_cluster_process(const wf_context *context) {
    return context ? cluster_process(context) : (NULL_ERROR("context"), -1);
}

int wf_cluster_size(const wf_context *context) {
    if (!context) return NULL_ERROR("context"), -1;
    return context->cluster ? context->cluster->job.size : 1;
}

int wf_cluster_device_count(const wf_context *context) {
    return context && context->cluster ? context->cluster->devices.count : wf_device_count(context);
}

wf_device *wf_cluster_device_at(wf_context *context, int index) {
    if (!context || !context->cluster) return wf_device_at(context, index);
    int count = context->cluster->devices.count;
    if (index >= 0 && index < count) return context->cluster->devices.at[index];
    return FAIL_NULL(
        error_set(WF_ERROR_DEVICE, "there is no device %d: the job has %d", index, count));
}

const char *wf_device_host(const wf_device *device) {
    return device ? device->host : FAIL_NULL(NULL_ERROR("device"));
}
