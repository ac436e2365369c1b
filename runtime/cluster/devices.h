/* A job's devices: which GPUs each process takes, and what each knows of the others'. All the
 * processes call these together. They raise. */
#ifndef WEFT_RUNTIME_CLUSTER_DEVICES_H
#define WEFT_RUNTIME_CLUSTER_DEVICES_H

#include "runtime/cluster/cluster.h"

/* A process that has not yet done so chooses its GPUs, and all list the devices that are new. */
void devices_meet(arena *memory, cluster *link);

/* Brings the figures of the others' memory up to date. */
void devices_refresh(arena *memory, cluster *link);

/* Logs what a process that has no job took. */
void devices_log_alone(arena *memory, const wf_context *context);

/* Sets the rank of a device's process, which is part of the name of another's. */
void device_set_process(wf_device *device, int process);

#endif
