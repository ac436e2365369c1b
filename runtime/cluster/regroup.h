/* Bringing a context into line with its job's processes, at first and whenever they change. */
#ifndef WEFT_RUNTIME_CLUSTER_REGROUP_H
#define WEFT_RUNTIME_CLUSTER_REGROUP_H

#include "runtime/cluster/cluster.h"

/* Gives the link, the devices and the meshes the ranks of the link's `job`. */
wf_status regroup_number(cluster *link);

wf_status regroup_meet_devices(cluster *link);

/* Both, once the link has its membership. */
wf_status regroup_after_joining(cluster *link, bool is_newcomer);

#endif
