/* One program in many processes, started by mpirun or srun, or given a coordinator's address.
 *
 * Whatever involves a mesh that spans processes (a call, resharding, reading a whole array) must be
 * done by each process with a device in that mesh, in the same order. If they differ, or one fails
 * before data move, all get an error and may go on. If one fails later, or does not answer within
 * the collective_timeout setting, all get an error and so does every later such operation,
 * until they regroup. */
#ifndef WEFT_CLUSTER_H
#define WEFT_CLUSTER_H

#include "weft/mesh.h"

/* As wf_context_create, but the context also sees the devices of the job's other processes, which
 * all make this call. `communicator` is NULL for the whole job, or points to an MPI_Comm. MPI is
 * started if need be, and is then finalised when the process exits with status 0. In a lone process
 * this is wf_context_create. With the setting process=new it waits to be let into a running job. */
WF_API wf_context *wf_cluster_join(const char *const *settings, const void *communicator);

/* This process's rank and how many there are: 0 and 1 outside a cluster, and -1 for NULL. */
WF_API int wf_cluster_process(const wf_context *context);
WF_API int wf_cluster_size(const wf_context *context);

/* Every process's devices, in order of rank. Another's can be described and put in a mesh; its name
 * ends with its rank, as in "cuda:0@3". */
WF_API int wf_cluster_device_count(const wf_context *context);
WF_API wf_device *wf_cluster_device_at(wf_context *context, int index);
WF_API const char *wf_device_host(const wf_device *device); /* borrowed */

/* Waits for every process to call it, and brings wf_device_memory up to date for their devices. */
WF_API wf_status wf_cluster_sync(wf_context *context);

/* One user of a device. The figures are bytes, as wf_device_memory gives them. */
typedef struct {
    char name[64]; /* a context's `name` setting, if it is of this process */
    int process;   /* the rank, or -1 for programs outside the job */
    int64_t in_use, peak, pooled, limit;
} wf_tenant;

/* Lists who uses the hardware of one of this process's devices: its own context, the process's
 * other contexts, the job's other processes as of the last wf_cluster_sync, and on a GPU a last one
 * for all else. It fills in at most `capacity`, and returns how many there are, or -1. */
WF_API int wf_device_tenants(wf_device *device, wf_tenant *tenants, int capacity);

/* Where the job's processes may change; all call it, and no other thread uses the context
 * meanwhile. Those that wait to join are let in, and after a failure those that live form a job
 * again. `*step` is the caller's count of the steps that it has finished, and becomes the least
 * count among those that were in the job. Returns 0 if the job is as it was, -1 on failure, and 1
 * if it has been formed anew, as it has at the first call in a process that joined late. Ranks may
 * then differ, and a mesh with a process that has gone can no longer run. A job under MPI never
 * changes. */
WF_API int wf_cluster_regroup(wf_context *context, int64_t *step);

/* As wf_array_shard, for an array that only some of the job's processes hold: all call it, and the
 * others pass NULL. What a process that has just joined passes is ignored. The array may be on a
 * mesh that has lost processes; if no copy of some element is left, all get WF_ERROR_CLUSTER. */
WF_API wf_array *wf_cluster_carry(const wf_array *array, wf_mesh *mesh, const char *spec);

/* Ends every process of the job, this one too, with that exit status: the way out when one is
 * stuck. Outside a cluster it just returns. Weft never calls it. */
WF_API void wf_cluster_abort(wf_context *context, int status);

#endif
