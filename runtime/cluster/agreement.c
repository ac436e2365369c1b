/* Before data move, processes check that all are well and about to do the same thing. */
#include "runtime/cluster/cluster.h"

#include "support/integer.h"

#include <stdlib.h>
#include <string.h>

/* Up to this many processes share in one round, its square in two, and so on. */
enum { FAN_OUT = 8 };

static void *allocate_for_messages(cluster *link, int64_t bytes) {
    void *memory = allocate_zeroed((size_t)bytes);
    if (!memory) cluster_fail(link);
    return memory;
}

/* One round of Bruck's gather. Each process holds the shares of `held` processes from itself on,
 * and gets as many from each of several further ones. */
static void start_round(message_batch *batch, ir_ints processes, char *shares, int64_t bytes,
                        int held) {
    int count = processes.count, own = ir_ints_find(processes, batch->link->job.process);
    for (int distance = held; distance < count && distance < FAN_OUT * held; distance += held) {
        int64_t size = min_i64(held, count - distance) * bytes;
        cluster_receive(batch, (int)processes.at[(own + distance) % count], TAG_PROCESS,
                        shares + distance * bytes, size);
        cluster_send(batch, (int)processes.at[(own + count - distance) % count], TAG_PROCESS,
                     shares, size);
    }
}

wf_status cluster_share(cluster *link, ir_ints processes, const void *mine, int64_t bytes,
                        void *all, const char *what) {
    /* Messages use memory of their own, which can be left to MPI if the link breaks. */
    char *shares = allocate_for_messages(link, processes.count * bytes);
    if (!shares) return WF_ERROR_MEMORY;
    memcpy(shares, mine, (size_t)bytes);
    message_batch batch = {.link = link};
    wf_status status = cluster_wait(&batch, what);
    for (int held = 1; held < processes.count && !status; held *= FAN_OUT) {
        start_round(&batch, processes, shares, bytes, held);
        status = cluster_wait(&batch, what);
    }
    cluster_release_batch(&batch);
    if (!status) {
        size_t before = (size_t)(ir_ints_find(processes, link->job.process) * bytes);
        size_t from_here = (size_t)(processes.count * bytes) - before;
        memcpy((char *)all + before, shares, from_here);
        memcpy(all, shares + from_here, before);
    }
    if (!status || !cluster_keeps_memory(link)) free(shares);
    return status;
}

typedef struct {
    hash128 subject;
    int64_t status;
} intent;

/* What a process is about to do, or why it failed. These are shared only if the intents differ. */
typedef struct {
    char text[236];
} intent_words;

/* The first process that failed, or else the first whose subject is another, or -1. */
static int find_dissenter(ir_ints processes, const intent *all) {
    EACH (i, processes)
        if (all[i].status) return i;
    EACH (i, processes)
        if (!hash_equal(all[i].subject, all[0].subject)) return i;
    return -1;
}

static wf_status explain_dissent(ir_ints processes, int dissenter, bool has_failed,
                                 const intent_words *all) {
    int rank = (int)processes.at[dissenter];
    if (has_failed)
        return error_set(WF_ERROR_CLUSTER, "rank %d failed: %s", rank, all[dissenter].text);
    return error_set(WF_ERROR_CLUSTER,
                     "the processes differ in program, shapes or shardings: "
                     "rank %d is about to %s, and rank %d to %s",
                     (int)processes.at[0], all[0].text, rank, all[dissenter].text);
}

static wf_status compare_intents(cluster *link, ir_ints processes, intent mine, const char *what,
                                 intent *all) {
    intent_words words = {0};
    strncpy(words.text, mine.status ? wf_last_error() : what, sizeof words.text - 1);
    char waiting[sizeof words.text + 16] = "waiting to ";
    strncat(waiting, what, sizeof words.text);
    if (cluster_share(link, processes, &mine, sizeof mine, all, waiting)) return wf_last_status();
    int dissenter = find_dissenter(processes, all);
    if (dissenter < 0) return WF_OK;

    intent_words *all_words = allocate_for_messages(link, processes.count * (int64_t)sizeof words);
    if (!all_words) return WF_ERROR_MEMORY;
    wf_status status = cluster_share(link, processes, &words, sizeof words, all_words, waiting);
    if (!status && mine.status) status = (wf_status)mine.status;
    if (!status) status = explain_dissent(processes, dissenter, all[dissenter].status, all_words);
    free(all_words);
    return status;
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
    intent *all = allocate_for_messages(link, processes.count * (int64_t)sizeof *all);
    cluster_lock(link, processes);
    wf_status status =
        all ? compare_intents(link, processes, (intent){subject, own}, what, all) : WF_ERROR_MEMORY;
    link->refusals += status != WF_OK;
    cluster_unlock(link, processes);
    free(all);
    return status;
}
