/* A compiled program on its devices, with the answers to what a client asks about it. */
#ifndef WEFT_PJRT_EXECUTABLE_H
#define WEFT_PJRT_EXECUTABLE_H

#include "pjrt/plugin.h"
#include "pjrt/protobuf.h"

#include <stdatomic.h>

/* The arguments, or the results. Each list has an item for each. */
typedef struct {
    size_t count;
    pjrt_type *types;
    size_t *ranks;
    int64_t *dims; /* of one device's block: those of each in turn */
    pjrt_row_major **layouts;
    char **shardings; /* serialised OpSharding messages */
    size_t *sharding_sizes;
    int64_t bytes; /* on one device */
} port_list;

/* For each result: the kind of memory that it goes to. */
typedef struct {
    int *kinds;
    const char **names;
    size_t *name_sizes;
} result_memories;

enum { COST_COUNT = 2 };

struct pjrt_executable {
    _Atomic int references;
    atomic_bool is_deleted;
    pjrt_client *client;
    wf_executable *compiled;

    /* What it was compiled from: a message that is also its serialised form, and its two parts. */
    proto_writer source;
    byte_span program, options;

    size_t device_count;
    pjrt_device **devices;        /* by partition */
    size_t local_count;           /* of them in this process, which may be none */
    pjrt_device **local_devices;  /* in order of partition */
    pjrt_logical_id *logical_ids; /* of those */
    proto_writer assignment;      /* a DeviceAssignmentProto */

    port_list arguments, results;
    bool *donates; /* for each argument */
    result_memories memories;
    pjrt_named_value costs[COST_COUNT];
    char *_Atomic text; /* the partitioned program, made when first asked for */
};

/* compile.c */

/* The program, read again and placed on the executable's devices. NULL after a failure in Weft. */
wf_jit *executable_read(const pjrt_executable *executable);

/* memories.c */

pjrt_error *result_memories_choose(pjrt_executable *executable);
void result_memories_release(result_memories *memories);

/* reports.c */

void costs_describe(pjrt_executable *executable);

/* ports.c */

/* Fills in the two lists and `donates`. */
pjrt_error *ports_describe(pjrt_executable *executable);
void ports_release(port_list *ports);

#endif
