/* What the programs that are one process of a job share. */
#ifndef WEFT_TESTS_CLUSTER_RANK_H
#define WEFT_TESTS_CLUSTER_RANK_H

#include "tests/runtime/fork.h"
#include "tests/runtime/sharded/collective_cases.h"
#include "tests/runtime/sharded/counting.h"

#include <stdio.h>
#include <string.h>

static wf_context *context;
static int rank, size;

static inline void check(bool holds, const char *condition, const char *file, int line) {
    if (holds) return;
    fprintf(stderr, "%s:%d: on rank %d, not %s; the last error: %s\n", file, line, rank, condition,
            wf_last_error());
    exit(2);
}

#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)
#define CHECK_REFUSED(failed, words) CHECK((failed) && strstr(wf_last_error(), words))

static inline void find_rank(void) {
    rank = wf_cluster_process(context);
    size = wf_cluster_size(context);
}

static inline void join(const void *communicator) {
    CHECK((context = wf_cluster_join(NULL, communicator)));
    find_rank();
}

/* Of every device in the job that is of the default kind. */
static inline wf_mesh *line(bool backwards) {
    wf_device *devices[16];
    const char *kind = wf_device_name(wf_device_default(context));
    int count = 0;
    for (int i = 0, all = wf_cluster_device_count(context); i < all; i++) {
        wf_device *device = wf_cluster_device_at(context, backwards ? all - 1 - i : i);
        if (!strncmp(wf_device_name(device), kind, strcspn(kind, ":"))) devices[count++] = device;
    }
    char axes[16];
    snprintf(axes, sizeof axes, "x=%d", count);
    return wf_mesh_get(context, axes, count, devices);
}

static inline void collectives(void) {
    int columns = wf_mesh_size(line(false)) / 2;
    const struct {
        wf_dtype dtype;
        int length;
    } cases[] = {{WF_F32, 3}, {WF_BF16, 1}, {WF_I64, 301}, {WF_F32, 0}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const char *failure =
            check_collectives(context, 2, columns, cases[i].dtype, cases[i].length);
        check(!failure, failure, __FILE__, __LINE__);
    }
}

static inline bool is_outside_the_job(void) {
    bool refused = wf_cluster_sync(context) && strstr(wf_last_error(), "a child of fork");
    wf_context_release(context);
    return refused;
}

#endif
