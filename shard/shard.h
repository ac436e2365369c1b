/* From a program on whole arrays to the one program that every device of a mesh runs. All of it
 * raises on failure, needs no devices, and builds in the module's arena. */
#ifndef WEFT_SHARD_SHARD_H
#define WEFT_SHARD_SHARD_H

#include "ir/ir.h"
#include "weft/context.h"

/* Why there is nothing to propagate or partition, as a phrase for dumps and logs, or NULL if there
 * is. There is whenever a port, a value or a node names a mesh, even one of a single device, and
 * the module is not partitioned yet. */
const char *shard_why_not(const ir_module *module);

/* A copy of a simplified module in which every array value and every port has a closed sharding.
 * `strict` is as it will be for shard_partition. */
ir_module *shard_propagate(const ir_module *source, bool strict);

/* The simplified per-device program of a propagated module: no sharding ops, explicit collectives,
 * padded local shapes, `partitions` set, and each port with its sharding and its global type. The
 * padding of an argument may hold anything, and so may that of a result. With `strict`, gathering
 * the whole of a sharded value on every device is an error unless an annotation asks for it. */
ir_module *shard_partition(const ir_module *module, bool strict);

typedef struct {
    const char *name, *source;
    double flops; /* of the work that runs while it does */
} hidden_collective;

/* What the code generator plans for one device. */
typedef struct {
    int64_t workspace_bytes, scratch_bytes; /* for a run, and for each of its threads */
    const char *why_not;                    /* set if there is no plan */
    LIST(hidden_collective) hidden;
} plan_facts;

/* Describes a module that is partitioned, or that has nothing to partition: its ports, each
 * collective with its axes, bytes, source line and reason, and the memory of a device. */
const char *shard_report(const ir_module *module, plan_facts planned, wf_format format);

/* Draws which partition holds which block of an array. `names` has one for each partition, or is
 * NULL for their numbers. */
const char *shard_picture(arena *memory, const ir_sharding *sharding, ir_type global,
                          const char *const *names);

#endif
