/* Making and ending NCCL's communicators. The members of a group use NCCL only if all of them can,
 * which they find out through the host. */
#include "runtime/cuda/groups.h"

#include "runtime/cluster/meeting/membership.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    ncclUniqueId id; /* the first member's counts */
    gpu_uuid uuid;
    bool is_able;
} offer;

wf_status nccl_check(ncclResult_t result) {
    return result ? error_set(WF_ERROR_DEVICE, "NCCL failed: %s", nccl.ncclGetErrorString(result))
                  : WF_OK;
}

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
static bool all_are_able(const offer *offers, int count) {
    for (int i = 0; i < count; i++) {
        if (!offers[i].is_able) return false;
        for (int j = 0; j < i; j++)
            if (!memcmp(&offers[i].uuid, &offers[j].uuid, sizeof offers->uuid)) return false;
    }
    return true;
}

static const char *words_for(ncclResult_t result) {
    return result ? nccl.ncclGetErrorString(result) : NULL;
}

/* Each communicator keeps threads and tens of megabytes or more, so their number is bounded. */
static const char *why_not_nccl(const wf_device *device) {
    enum { MOST_COMMUNICATORS = 16 };
    if (!(device->context->settings.cuda_libraries & USE_NCCL))
        return "cuda_libraries does not list it";
    int count = 0;
    for (const gpu_group *group = ((gpu *)device->state)->groups; group; group = group->next)
        count += group->uses_nccl;
    return count < MOST_COMMUNICATORS ? library_load(LIBRARY_NCCL) : "it is in too many groups";
}

static wf_status connect_members(participant *self, const collective *op, gpu_group *group) {
    const wf_context *context = self->device->context;
    offer own = {.uuid = self->device->uuid};
    const char *why_not = why_not_nccl(self->device);
    if (!why_not && op->self == 0) why_not = words_for(nccl.ncclGetUniqueId(&own.id));
    own.is_able = !why_not;
    const offer *offers = share(self, op, own);
    if (offers && all_are_able(offers, op->size)) {
        why_not = words_for(nccl.ncclCommInitRank(&group->link, op->size, offers->id, op->self));
        own.is_able = !why_not;
        offers = share(self, op, own);
        group->uses_nccl = offers && all_are_able(offers, op->size);
        if (own.is_able && !group->uses_nccl) nccl.ncclCommAbort(group->link);
    }
    if (!group->uses_nccl) group->link = NULL;
    if (!offers) return wf_last_status();
    if (!group->uses_nccl)
        context_log(context, LOG_CLUSTER, "%s goes without NCCL in a group of %d: %s",
                    self->device->name, op->size,
                    why_not ? why_not : "another member must, or two share a GPU");
    return WF_OK;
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

bool groups_wait_in_vain(const gpu *self) {
    const cluster *link = self->device->context->cluster;
    return link && link->members && membership_is_summoned(link->members);
}

void groups_abandon(gpu *self) {
    pthread_mutex_lock(&self->mutex);
    self->abandoned = true;
    for (gpu_group *group = self->groups; group; group = group->next) {
        if (group->link) nccl.ncclCommAbort(group->link);
        group->link = NULL;
    }
    pthread_mutex_unlock(&self->mutex);
}

void groups_release(gpu *self) {
    for (gpu_group *group; (group = self->groups); free(group)) {
        self->groups = group->next;
        if (group->link) nccl.ncclCommDestroy(group->link);
    }
}

/* Every group goes, on every GPU of the job, since the members of one must all make it or none. */
void groups_start_again(wf_device *device) {
    gpu *self = device->state;
    if (!self->groups || gpu_enter(self)) return;
    groups_abandon(self);
    gpu_drain(self);
    groups_release(self);
    self->abandoned = self->waits_for_processes = false;
    gpu_leave(self, WF_OK);
}
