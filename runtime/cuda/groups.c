/* Making and ending NCCL's communicators. The members of a group use NCCL only if all of them can,
 * which they find out through the host. */
#include "runtime/cuda/groups.h"

#include "rt/pool.h"
#include "runtime/cluster/meeting/membership.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Of one GPU. Each keeps threads, and tens of megabytes or more. */
enum { MOST_COMMUNICATORS = 16 };

/* In rising order: a group is as far as the least of its members. */
typedef enum { MEMBER_UNABLE, MEMBER_STARTING, MEMBER_ABLE } member_state;

typedef struct {
    ncclUniqueId id; /* the first member's counts */
    gpu_uuid uuid;
    member_state state;
} offer;

/* Every member's offer, in the participant's memory, or NULL with the error set. */
static const offer *share(participant *self, const collective *op, offer own) {
    void **buffers = scratch_reserve(&self->mirror, 2 * (int64_t)sizeof(void *) +
                                                        (op->size + 1) * (int64_t)sizeof own);
    if (!buffers) return NULL;
    offer *offers = (offer *)(buffers + 2);
    *offers = own;
    buffers[0] = offers;
    buffers[1] = offers + 1;
    collective gather = *op;
    gather.kind = COLLECTIVE_ALL_GATHER;
    gather.array_count = 1;
    gather.arrays = &(collective_array){WF_U8, sizeof own, sizeof own, sizeof own};
    return collective_on_host(self, &gather, buffers) ? NULL : offers + 1;
}

/* NCCL also refuses a group in which two processes share a GPU. */
static member_state state_of_all(const offer *offers, int count) {
    member_state least = MEMBER_ABLE;
    for (int i = 0; i < count; i++) {
        if (offers[i].state < least) least = offers[i].state;
        for (int j = 0; j < i; j++)
            if (!memcmp(&offers[i].uuid, &offers[j].uuid, sizeof offers->uuid))
                return MEMBER_UNABLE;
    }
    return least;
}

static ncclResult_t state_of(ncclComm_t link) {
    ncclResult_t state = 0;
    ncclResult_t failure = nccl.ncclCommGetAsyncError(link, &state);
    return failure ? failure : state;
}

static void *abort_link(void *link) {
    nccl.ncclCommAbort(link);
    return NULL;
}

static void *destroy_link(void *link) {
    nccl.ncclCommDestroy(link);
    return NULL;
}

/* Either way of ending a communicator may wait for its other ranks on this host, and for the GPU's
 * other communicators. So each has a thread, which is left to itself after the deadline. */
typedef struct {
    void *(*end)(void *link);
    struct timespec deadline;
} ending;

static ending ending_within(double seconds, void *(*end)(void *link)) {
    ending how = {end};
    clock_gettime(CLOCK_REALTIME, &how.deadline);
    how.deadline.tv_sec += (time_t)ceil(fmin(seconds, INT32_MAX));
    return how;
}

/* Kernels stop as soon as an abort begins. The rest of it only frees resources. */
static ending aborting(void) {
    enum { PATIENCE_SECONDS = 1 };
    return ending_within(PATIENCE_SECONDS, abort_link);
}

/* Says whether there is a thread to await. */
static bool start_ending(const ending *how, ncclComm_t link, pthread_t *thread) {
    if (thread_start(thread, how->end, link)) return true;
    abort_link(link);
    return false;
}

static void await_ending(const ending *how, pthread_t thread) {
    if (pthread_timedjoin_np(thread, NULL, &how->deadline)) pthread_detach(thread);
}

static const char *words_for(ncclResult_t result) {
    return result ? nccl.ncclGetErrorString(result) : NULL;
}

static const char *why_not_nccl(const wf_device *device) {
    if (!(device->context->settings.cuda_libraries & USE_NCCL))
        return "cuda_libraries does not list it";
    int count = 0;
    for (const gpu_group *group = ((gpu *)device->state)->groups; group; group = group->next)
        count += group->uses_nccl;
    return count < MOST_COMMUNICATORS ? library_load(LIBRARY_NCCL) : "it is in too many groups";
}

/* Only from NCCL 2.14 on can a communicator's calls return while they wait for other ranks. */
static ncclResult_t start_link(ncclComm_t *link, const collective *op, ncclUniqueId id) {
    enum { NONBLOCKING_VERSION = 21400 };
    int version = 0;
    nccl.ncclGetVersion(&version);
    if (version < NONBLOCKING_VERSION || !nccl.ncclCommInitRankConfig)
        return nccl.ncclCommInitRank(link, op->size, id, op->self);
    ncclConfig_t config = {sizeof config, .magic = 0xcafebeef, NONBLOCKING_VERSION, .blocking = 0};
    return nccl.ncclCommInitRankConfig(link, op->size, id, op->self, &config);
}

/* The members keep telling each other how far they are, so all give up as soon as one does. */
static wf_status start_together(participant *self, const collective *op, gpu_group *group,
                                ncclUniqueId id, const char **why_not) {
    gpu *owner = self->device->state;
    int64_t start = clock_nanoseconds();
    for (ncclResult_t result = start_link(&group->link, op, id);; result = state_of(group->link)) {
        offer own = {.uuid = self->device->uuid, .state = MEMBER_UNABLE};
        if (!result)
            own.state = MEMBER_ABLE;
        else if (result != ncclInProgress)
            *why_not = words_for(result);
        else if (gpu_nap(owner, start))
            own.state = MEMBER_STARTING;
        else
            *why_not = "it did not start in time (collective_timeout)";
        const offer *offers = share(self, op, own);
        if (!offers) return wf_last_status();
        member_state state = state_of_all(offers, op->size);
        group->uses_nccl = state == MEMBER_ABLE;
        if (state != MEMBER_STARTING) return WF_OK;
    }
}

static wf_status connect_members(participant *self, const collective *op, gpu_group *group) {
    offer own = {.uuid = self->device->uuid};
    const char *why_not = why_not_nccl(self->device);
    if (!why_not && op->self == 0) why_not = words_for(nccl.ncclGetUniqueId(&own.id));
    if (!why_not) gpu_make_room(self->device->state);
    own.state = why_not ? MEMBER_UNABLE : MEMBER_ABLE;
    const offer *offers = share(self, op, own);
    if (!offers) return wf_last_status();
    wf_status status = WF_OK;
    if (state_of_all(offers, op->size) == MEMBER_ABLE)
        status = start_together(self, op, group, offers->id, &why_not);
    if (group->uses_nccl) return WF_OK;

    ending how = aborting();
    pthread_t thread;
    if (group->link && start_ending(&how, group->link, &thread)) await_ending(&how, thread);
    group->link = NULL;
    if (!status)
        context_log(self->device->context, LOG_CLUSTER, "%s goes without NCCL in a group of %d: %s",
                    self->device->name, op->size,
                    why_not ? why_not : "another member must, or two share a GPU");
    return status;
}

static bool has_members(const gpu_group *group, const wf_mesh *mesh, const collective *op) {
    for (int i = 0; i < group->size && i < op->size; i++)
        if (group->members[i] != mesh->devices[op->members[i]]) return false;
    return group->size == op->size;
}

gpu_group *group_find(participant *self, const collective *op) {
    gpu *owner = self->device->state;
    for (gpu_group *group = owner->groups; group; group = group->next)
        if (has_members(group, self->mesh, op)) return group;
    gpu_group *group = allocate_zeroed(sizeof *group + (size_t)op->size * sizeof(wf_device *));
    if (!group) return NULL;
    group->size = op->size;
    for (int i = 0; i < op->size; i++) {
        group->members[i] = self->mesh->devices[op->members[i]];
        group->spans_processes |= !group->members[i]->backend;
    }
    if (op->size > 1 && connect_members(self, op, group)) return free(group), NULL;
    group->next = owner->groups;
    owner->groups = group;
    return group;
}

wf_status group_meet(participant *self, const collective *op, const gpu_group *group) {
    if (!group->spans_processes) return team_meet(self, (ir_ints){op->size, op->members});
    return share(self, op, (offer){0}) ? WF_OK : wf_last_status();
}

/* A process that has begun to regroup would leave this one out, were this to wait on for NCCL. */
static bool is_summoned(const gpu *self) {
    const cluster *link = self->device->context->cluster;
    return link && link->members && membership_is_summoned(link->members);
}

wf_status group_settle(gpu *self, const gpu_group *group, ncclResult_t result) {
    int64_t start = clock_nanoseconds();
    while (result == ncclInProgress && !self->abandoned) {
        if (is_summoned(self) || !gpu_nap(self, start))
            return error_set(WF_ERROR_CLUSTER, "NCCL did not reach the other GPUs of a group in "
                                               "time (collective_timeout)");
        result = state_of(group->link);
    }
    if (!nccl_has_failed(result)) return WF_OK;
    self->nccl_failure = result;
    return error_set(WF_ERROR_DEVICE, "NCCL failed: %s", words_for(result));
}

static bool has_failed_link(gpu *self) {
    if (pthread_mutex_trylock(&self->mutex)) return false; /* its holder may be inside NCCL */
    bool has_failed = false;
    for (const gpu_group *group = self->groups; group && !has_failed; group = group->next) {
        ncclResult_t state = group->link ? state_of(group->link) : 0;
        has_failed = nccl_has_failed(state);
        if (has_failed) self->nccl_failure = state;
    }
    pthread_mutex_unlock(&self->mutex);
    return has_failed;
}

/* An error may be reported to one GPU alone, and be the reason that another is stuck. */
void groups_watch(gpu *self) {
    if (is_summoned(self)) groups_abandon(self);
    const wf_context *context = self->device->context;
    EACH (i, context->devices) {
        const wf_device *device = context->devices.at[i];
        if (device->backend == &cuda_backend && device->state && has_failed_link(device->state))
            groups_abandon(device->state);
    }
}

/* Ends the GPU's communicators, and so those of each GPU of this process that shares one. They
 * have all begun to end before any is awaited. */
static void end_links(gpu *self, const ending *how, ncclResult_t cause) {
    if (how->end == abort_link) {
        if (cause) self->nccl_failure = cause;
        self->abandoned = true; /* first, since it makes group_settle give up the mutex */
    } else if (!gpu_enter(self)) {
        gpu_drain(self); /* while there are still communicators to abort at its deadline */
        gpu_leave(self, WF_OK);
    }
    const gpu_group *ended[MOST_COMMUNICATORS];
    pthread_t threads[MOST_COMMUNICATORS];
    int ended_count = 0, thread_count = 0;
    pthread_mutex_lock(&self->mutex);
    for (gpu_group *group = self->groups; group; group = group->next) {
        if (!group->link) continue;
        thread_count += start_ending(how, group->link, &threads[thread_count]);
        group->link = NULL;
        ended[ended_count++] = group;
    }
    pthread_mutex_unlock(&self->mutex);
    for (int i = 0; i < ended_count; i++)
        for (int member = 0; member < ended[i]->size; member++) {
            gpu *other = ended[i]->members[member]->state;
            if (other && other != self) end_links(other, how, cause);
        }
    for (int i = 0; i < thread_count; i++) await_ending(how, threads[i]);
}

void groups_abandon(gpu *self) {
    ending how = aborting();
    end_links(self, &how, self->nccl_failure);
}

void groups_release(gpu *self) {
    if (!self->groups) return;
    ending how = ending_within(self->device->context->settings.collective_timeout, destroy_link);
    if (self->abandoned) how = aborting();
    end_links(self, &how, 0);
    for (gpu_group *group; (group = self->groups); free(group)) self->groups = group->next;
}

/* Every group goes, on every GPU of the job, since the members of one must all make it or none. */
void groups_start_again(wf_device *device) {
    gpu *self = device->state;
    if ((!self->groups && !self->abandoned) || gpu_enter(self)) return;
    self->abandoned = true;
    groups_release(self);
    gpu_drain(self);
    self->abandoned = self->waits_for_processes = false;
    self->nccl_failure = 0;
    gpu_leave(self, WF_OK);
}
