/* Starting UCX as a guest in the host's process. Where the user has set one of UCX's own variables,
 * that wins. */
#include "runtime/cluster/ucx/setup.h"

#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <ucm/api/ucm.h>
#include <ucs/config/global_opts.h>

/* By default UCX logs to standard output, and patches mmap's code while other threads may run it.
 */
static void keep_to_itself(void) {
    if (!getenv("UCX_LOG_LEVEL")) ucs_global_opts_set_value("LOG_LEVEL", "fatal");
    if (!getenv("UCX_MEM_EVENTS")) ucm_global_opts.enable_events = 0;
}

/* UCX would listen on every interface. RDMA ports have no socket, and stay in its list. */
static void list_devices(const char *interface, char *list, size_t room) {
    snprintf(list, room, "%s", interface);
    glob_t ports;
    if (glob("/sys/class/infiniband/*/ports/*", 0, NULL, &ports)) return;
    for (size_t i = 0; i < ports.gl_pathc; i++) {
        char adapter[64], port[8];
        if (sscanf(ports.gl_pathv[i], "/sys/class/infiniband/%63[^/]/ports/%7s", adapter, port) < 2)
            continue;
        size_t used = strlen(list);
        snprintf(list + used, room - used, ",%s:%s", adapter, port);
    }
    globfree(&ports);
}

/* Asked to report peers that fail, UCX shares memory only if told that it may, and that is sound
 * only for its "posix" kind, which checks that the peer's process can be seen. It is used where the
 * job is known to be on one host. A process takes 4 MiB, and containers often have 64 in all. */
static bool should_share_memory(const char *interface) {
    const unsigned long long enough = 1 << 30;
    struct statvfs room;
    return !strcmp(interface, "lo") && !statvfs("/dev/shm", &room) &&
           room.f_bavail * room.f_frsize >= enough;
}

static ucs_status_t configure(ucp_config_t *config, const char *interface, bool is_ipv6) {
    char devices[2048];
    list_devices(interface, devices, sizeof devices);
    bool shares_memory = should_share_memory(interface) && !getenv("UCX_TLS");
    const struct {
        const char *variable, *name, *value;
    } choices[] = {
        {"UCX_NET_DEVICES", "NET_DEVICES", devices},
        {"UCX_TLS", "TLS", shares_memory ? "^sysv" : "^sysv,posix"},
        {"UCX_MM_ERROR_HANDLING", "MM_ERROR_HANDLING", shares_memory ? "y" : NULL},
        {"UCX_TCP_AF_PRIO", "AF_PRIO", is_ipv6 ? "inet6,inet" : "inet"},
        {"UCX_TCP_CONN_NB", "CONN_NB", "y"}, /* connecting to a host that is down would block */
        {"UCX_KEEPALIVE_INTERVAL", "KEEPALIVE_INTERVAL", "1s"},
    };
    ucs_status_t status = UCS_OK;
    for (size_t i = 0; i < sizeof choices / sizeof *choices && status == UCS_OK; i++)
        if (choices[i].value && !getenv(choices[i].variable))
            status = ucp_config_modify(config, choices[i].name, choices[i].value);
    return status;
}

/* A thread that UCX starts inherits the mask, and must not be sent the host's signals. */
static sigset_t block_signals(void) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    return before;
}

ucs_status_t ucx_create_context(const char *interface, bool is_ipv6, size_t request_bytes,
                                ucp_context_h *context) {
    keep_to_itself();
    ucp_config_t *config;
    ucs_status_t status = ucp_config_read(NULL, NULL, &config);
    if (status != UCS_OK) return status;
    status = configure(config, interface, is_ipv6);
    ucp_params_t wanted = {.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_REQUEST_SIZE,
                           .features = UCP_FEATURE_TAG,
                           .request_size = request_bytes};
    sigset_t before = block_signals();
    if (status == UCS_OK) status = ucp_init(&wanted, config, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    ucp_config_release(config);
    return status;
}

ucs_status_t ucx_create_worker(ucp_context_h context, ucp_worker_h *worker) {
    ucp_worker_params_t wanted = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                  .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    sigset_t before = block_signals();
    ucs_status_t status = ucp_worker_create(context, &wanted, worker);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return status;
}
