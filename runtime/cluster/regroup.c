/* Changing a job's processes while it runs. The context stays, with its arrays, meshes and
 * executables: ranks are renumbered in place, and keep their order. */
#include "runtime/cluster/regroup.h"

#include "runtime/cluster/devices.h"
#include "runtime/cluster/meeting/membership.h"
#include "runtime/sharded/mesh.h"
#include "support/integer.h"
#include "weft/cluster.h"

#include <stdio.h>
#include <stdlib.h>

/* A try fails only if a process does, so more than this many mean that the network is at fault. */
enum { MOST_TRIES = 8 };

/* A mesh that has lost processes lists CLUSTER_GONE once, first. */
static void renumber_mesh(wf_mesh *mesh, const int *ranks) {
    int64_t *processes = (int64_t *)mesh->processes.at;
    int first = mesh->processes.count;
    for (int i = mesh->processes.count - 1; i >= 0; i--) {
        bool stays = processes[i] != CLUSTER_GONE && ranks[processes[i]] != CLUSTER_GONE;
        if (stays) processes[--first] = ranks[processes[i]];
    }
    if (first) processes[--first] = CLUSTER_GONE;
    mesh->processes = (ir_ints){mesh->processes.count - first, processes + first};
}

static void renumber_devices(cluster *link, const int *ranks) {
    int kept = 0;
    EACH (i, link->devices) {
        wf_device *device = link->devices.at[i];
        device_set_process(device, ranks[device->process]);
        if (device->process != CLUSTER_GONE) link->devices.at[kept++] = device;
    }
    link->devices.count = kept;
    EACH (i, link->context->devices) link->context->devices.at[i]->process = link->job.process;
}

/* The context's mutex is held. */
static void renumber(arena *temporary, void *data) {
    cluster *link = data;
    int size = link->job.size;
    int64_t *everyone = NEW_ARRAY(link->context->memory, int64_t, size);
    uint64_t *identities = NEW_ARRAY(link->context->memory, uint64_t, size);
    for (int i = 0; i < size; i++) {
        everyone[i] = i;
        identities[i] = link->members ? membership_identity(link->members, i) : (uint64_t)i;
    }
    int *ranks = NEW_ARRAY(temporary, int, link->everyone.count), next = 0;
    EACH (old, link->everyone) {
        bool stays = next < size && identities[next] == link->identities[old];
        ranks[old] = stays ? next++ : CLUSTER_GONE;
    }
    renumber_devices(link, ranks);
    EACH (i, link->meshes) renumber_mesh(link->meshes.at[i], ranks);
    link->everyone = (ir_ints){size, everyone};
    link->identities = identities;
}

wf_status regroup_number(cluster *link) {
    pthread_mutex_lock(&link->context->mutex);
    wf_status status = with_arena(renumber, link);
    pthread_mutex_unlock(&link->context->mutex);
    return status;
}

static void meet_devices(arena *memory, void *link) {
    devices_meet(memory, link);
}

wf_status regroup_meet_devices(cluster *link) {
    wf_status status = with_arena(meet_devices, link);
    if (status) cluster_fail(link);
    return status;
}

static wf_status enter_roster(cluster *link) {
    link->broken = false;
    if (!regroup_number(link)) return regroup_meet_devices(link);
    cluster_fail(link);
    return wf_last_status();
}

/* A process may die in the middle of this too. */
static wf_status form_anew(cluster *link, int64_t step) {
    wf_status status = WF_ERROR_CLUSTER;
    for (int tries = 0; tries < MOST_TRIES && status == WF_ERROR_CLUSTER; tries++) {
        link->broken = true;
        if (membership_renew(link->members, step)) {
            snprintf(link->reason, sizeof link->reason, "%s", wf_last_error());
            return wf_last_status();
        }
        step = membership_step(link->members);
        status = enter_roster(link);
    }
    return status;
}

wf_status regroup_after_joining(cluster *link, bool is_newcomer) {
    link->has_just_joined = link->lacks_state = is_newcomer;
    saved_error earlier;
    error_save(&earlier);
    wf_status status = enter_roster(link);
    if (status == WF_ERROR_CLUSTER && is_newcomer)
        status = form_anew(link, membership_step(link->members));
    if (!status) error_restore(&earlier);
    return status;
}

typedef struct {
    int64_t step, newcomers;
} standing;

/* Among processes that are all well: the least step, and whether any has newcomers at its door. */
static wf_status compare_standing(cluster *link, standing *own) {
    EACH (i, link->context->devices) { /* work in a queue may need the others */
        wf_device *device = link->context->devices.at[i];
        if (device->backend->regroup && device->backend->wait(device)) cluster_fail(link);
    }
    standing *all = allocate_zeroed((size_t)link->job.size * sizeof *all);
    wf_status status = cluster_agree(link, link->everyone, all ? WF_OK : WF_ERROR_MEMORY,
                                     (hash128){0, 1}, "regroup");
    if (!status) status = cluster_share(link, link->everyone, own, sizeof *own, all, "regrouping");
    for (int i = 0; i < link->job.size && !status; i++) {
        own->step = min_i64(own->step, all[i].step);
        own->newcomers = max_i64(own->newcomers, all[i].newcomers);
    }
    free(all);
    return status;
}

static int regroup(cluster *link, int64_t *step) {
    if (link->has_just_joined) {
        link->has_just_joined = false;
        *step = membership_step(link->members);
        return 1;
    }
    /* Unless a failure has come between, a newcomer has been brought the state by now. */
    if (link->lacks_state && (!link->broken || *step > membership_step(link->members)))
        link->lacks_state = false;
    standing own = {*step, link->members ? membership_newcomers(link->members) : 0};
    wf_status status = link->broken ? WF_ERROR_CLUSTER : compare_standing(link, &own);
    if (!status && !own.newcomers) {
        *step = own.step;
        return 0;
    }
    if (status && !link->broken) return -1; /* they disagree, and all know it */
    if (!link->members)
        return FAIL_NEGATIVE(
            error_set(WF_ERROR_CLUSTER, "a job under MPI cannot regroup: %s", link->reason));
    if (form_anew(link, *step)) return -1;
    EACH (i, link->context->devices) {
        wf_device *device = link->context->devices.at[i];
        if (device->backend->regroup) device->backend->regroup(device);
    }
    *step = membership_step(link->members);
    context_log(link->context, LOG_CLUSTER, "regrouped as rank %d of %d, at step %lld",
                link->job.process, link->job.size, (long long)*step);
    return 1;
}

int wf_cluster_regroup(wf_context *context, int64_t *step) {
    if (!context || !step) return FAIL_NEGATIVE(NULL_ERROR(context ? "step" : "context"));
    cluster *link = context->cluster;
    if (!link) return 0;
    if (link->is_inherited) return FAIL_NEGATIVE(error_set(WF_ERROR_CLUSTER, "%s", link->reason));
    saved_error earlier;
    error_save(&earlier);
    pthread_mutex_lock(&link->turn);
    int has_changed = regroup(link, step);
    pthread_mutex_unlock(&link->turn);
    if (has_changed >= 0) error_restore(&earlier);
    return has_changed;
}
