/* Before data move, processes check that all are well and about to do the same thing. */
#include "runtime/cluster/cluster.h"

#include <stdlib.h>
#include <string.h>

static void *allocate_for_messages(cluster *link, int64_t bytes) {
    void *memory = allocate_zeroed((size_t)bytes);
    if (!memory) cluster_fail(link);
    return memory;
}

wf_status cluster_share(cluster *link, ir_ints processes, const void *mine, int64_t bytes,
                        void *all, const char *what) {
    /* Messages use memory of their own, which can be left to MPI if the link breaks. */
    char *shares = allocate_for_messages(link, processes.count * bytes);
    if (!shares) return WF_ERROR_MEMORY;
    char *own =
        memcpy(shares + ir_ints_find(processes, link->job.process) * bytes, mine, (size_t)bytes);
    message_batch batch = {.link = link};
    EACH (i, processes) {
        if (processes.at[i] == link->job.process) continue;
        cluster_receive(&batch, (int)processes.at[i], TAG_PROCESS, shares + i * bytes, bytes);
        cluster_send(&batch, (int)processes.at[i], TAG_PROCESS, own, bytes);
    }
    wf_status status = cluster_wait(&batch, what);
    cluster_release_batch(&batch);
    if (!status) memcpy(all, shares, (size_t)(processes.count * bytes));
    if (!status || !cluster_keeps_memory(link)) free(shares);
    return status;
}

/* Small enough for MPI to send at once. */
typedef struct {
    hash128 subject;
    wf_status status;
    char words[236]; /* what it is about to do, or why it failed */
} intent;

static wf_status judge(ir_ints processes, const intent *all) {
    EACH (i, processes)
        if (all[i].status)
            return error_set(WF_ERROR_CLUSTER, "rank %d failed: %s", (int)processes.at[i],
                             all[i].words);
    EACH (i, processes)
        if (!hash_equal(all[i].subject, all[0].subject))
            return error_set(WF_ERROR_CLUSTER,
                             "the processes differ in program, shapes or shardings: "
                             "rank %d is about to %s, and rank %d to %s",
                             (int)processes.at[0], all[0].words, (int)processes.at[i],
                             all[i].words);
    return WF_OK;
}

void cluster_lock(cluster *link, ir_ints processes) {
    if (processes.count > 1) pthread_mutex_lock(&link->turn);
}

void cluster_unlock(cluster *link, ir_ints processes) {
    if (processes.count > 1) pthread_mutex_unlock(&link->turn);
}

wf_status cluster_agree(cluster *link, ir_ints processes, wf_status own, hash128 subject,
                        const char *what) {
    if (processes.count < 2) return own;
    if (processes.at[0] == CLUSTER_GONE)
        return error_set(WF_ERROR_CLUSTER, "cannot %s: a process of that mesh has left the job",
                         what);
    intent mine = {.subject = subject, .status = own};
    strncpy(mine.words, own ? wf_last_error() : what, sizeof mine.words - 1);
    char waiting[sizeof mine.words + 16] = "waiting to ";
    strncat(waiting, what, sizeof mine.words);
    intent *all = allocate_for_messages(link, processes.count * (int64_t)sizeof *all);
    cluster_lock(link, processes);
    wf_status status =
        all ? cluster_share(link, processes, &mine, sizeof mine, all, waiting) : WF_ERROR_MEMORY;
    if (!status) status = own ? own : judge(processes, all);
    link->refusals += status != WF_OK;
    cluster_unlock(link, processes);
    free(all);
    return status;
}
