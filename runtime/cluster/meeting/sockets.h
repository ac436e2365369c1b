/* TCP sockets with deadlines, which are values of clock_nanoseconds. They never block, raise
 * SIGPIPE or pass to another program. A failure leaves its cause in errno. */
#ifndef WEFT_RUNTIME_CLUSTER_MEETING_SOCKETS_H
#define WEFT_RUNTIME_CLUSTER_MEETING_SOCKETS_H

#include "rt/lock.h"

#include <net/if.h>
#include <netinet/in.h>
#include <stdbool.h>

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} socket_address;

typedef struct {
    char text[INET6_ADDRSTRLEN + IF_NAMESIZE];
} host_text;

static inline int64_t deadline_in(double seconds) {
    return clock_nanoseconds() + (int64_t)(1e9 * seconds);
}

static inline bool has_passed(int64_t deadline) {
    return clock_nanoseconds() >= deadline;
}

/* The host's first IPv4 address, or else its first. Returns NULL, or the resolver's reason. */
const char *socket_resolve(const char *host, int port, socket_address *found);

host_text socket_host_text(const socket_address *address);
socket_address socket_with_port(socket_address address, int port);

/* The name of the interface that has the address, if one has. */
bool socket_find_interface(const socket_address *address, char name[IF_NAMESIZE]);

/* These give a socket or -1. */
int socket_listen(const socket_address *where);
int socket_connect(const socket_address *to, int64_t deadline);

socket_address socket_own_address(int socket);

/* All of the bytes. The other end's hanging up is ECONNRESET. */
bool socket_read(int socket, void *data, size_t bytes, int64_t deadline);
bool socket_write(int socket, const void *data, size_t bytes, int64_t deadline);

/* Whether bytes or the other end's hanging up have come by then. */
bool socket_has_news(int socket, int64_t deadline);

#endif
