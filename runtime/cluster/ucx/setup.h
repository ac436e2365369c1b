/* Starting UCX as a guest in the host's process. */
#ifndef WEFT_RUNTIME_CLUSTER_UCX_SETUP_H
#define WEFT_RUNTIME_CLUSTER_UCX_SETUP_H

#include <stdbool.h>
#include <ucp/api/ucp.h>

/* For tagged messages, on that network interface and on any RDMA ports. Each request begins with
 * `request_bytes` for the caller. */
ucs_status_t ucx_create_context(const char *interface, bool is_ipv6, size_t request_bytes,
                                ucp_context_h *context);

ucs_status_t ucx_create_worker(ucp_context_h context, ucp_worker_h *worker);

#endif
