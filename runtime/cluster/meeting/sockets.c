/* TCP sockets with deadlines. */
#include "runtime/cluster/meeting/sockets.h"

#include "support/integer.h"

#include <errno.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static bool is_ipv6(const socket_address *address) {
    return address->any.sa_family == AF_INET6;
}

static socklen_t size_of(const socket_address *address) {
    return is_ipv6(address) ? sizeof address->v6 : sizeof address->v4;
}

socket_address socket_with_port(socket_address address, int port) {
    *(is_ipv6(&address) ? &address.v6.sin6_port : &address.v4.sin_port) = htons((uint16_t)port);
    return address;
}

const char *socket_resolve(const char *host, int port, socket_address *found) {
    struct addrinfo *list;
    int code = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &list);
    if (code) return gai_strerror(code);
    const struct addrinfo *best = list;
    while (best && best->ai_family != AF_INET) best = best->ai_next;
    if (!best) best = list;
    socket_address address = {0};
    memcpy(&address, best->ai_addr, best->ai_addrlen);
    *found = socket_with_port(address, port);
    freeaddrinfo(list);
    return NULL;
}

host_text socket_host_text(const socket_address *address) {
    host_text host = {"?"};
    getnameinfo(&address->any, size_of(address), host.text, sizeof host.text, NULL, 0,
                NI_NUMERICHOST);
    return host;
}

/* The loopback interface has the whole of its network. */
static bool has_address(const struct ifaddrs *interface, const socket_address *address) {
    const socket_address *own = (const socket_address *)interface->ifa_addr;
    if (!own || own->any.sa_family != address->any.sa_family) return false;
    if (is_ipv6(address)) return IN6_ARE_ADDR_EQUAL(&own->v6.sin6_addr, &address->v6.sin6_addr);
    in_addr_t difference = own->v4.sin_addr.s_addr ^ address->v4.sin_addr.s_addr;
    if (interface->ifa_flags & IFF_LOOPBACK)
        difference &= ((const socket_address *)interface->ifa_netmask)->v4.sin_addr.s_addr;
    return !difference;
}

bool socket_find_interface(const socket_address *address, char name[IF_NAMESIZE]) {
    struct ifaddrs *list;
    if (getifaddrs(&list)) return false;
    const struct ifaddrs *found = list;
    while (found && !has_address(found, address)) found = found->ifa_next;
    bool exists = found;
    if (exists) /* without the label of an alias, as in "eth0:1" */
        snprintf(name, IF_NAMESIZE, "%.*s", (int)strcspn(found->ifa_name, ":"), found->ifa_name);
    freeifaddrs(list);
    return exists;
}

static bool wait_for(int socket, short events, int64_t deadline) {
    enum { LONGEST_MILLISECONDS = 60 * 1000 };
    do {
        int64_t left = (deadline - clock_nanoseconds()) / 1000000 + 1;
        int milliseconds = (int)clamp_i64(left, 0, LONGEST_MILLISECONDS);
        if (poll(&(struct pollfd){socket, events}, 1, milliseconds) > 0) return true;
    } while (!has_passed(deadline));
    errno = ETIMEDOUT;
    return false;
}

bool socket_has_news(int socket, int64_t deadline) {
    return wait_for(socket, POLLIN, deadline);
}

static int create_socket(const socket_address *address) {
    return socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static int close_because(int socket, int cause) {
    close(socket);
    errno = cause;
    return -1;
}

int socket_listen(const socket_address *where) {
    int listener = create_socket(where);
    if (listener < 0) return -1;
    /* The last job's connections to this port may linger for a minute. */
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(listener, &where->any, size_of(where)) || listen(listener, SOMAXCONN))
        return close_because(listener, errno);
    return listener;
}

socket_address socket_own_address(int socket) {
    socket_address own = {0};
    getsockname(socket, &own.any, &(socklen_t){sizeof own});
    return own;
}

int socket_connect(const socket_address *to, int64_t deadline) {
    int line = create_socket(to), cause = 0;
    if (line < 0) return -1;
    if (connect(line, &to->any, size_of(to)) && errno != EINPROGRESS)
        return close_because(line, errno);
    if (!wait_for(line, POLLOUT, deadline)) return close_because(line, errno);
    getsockopt(line, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    /* With nobody at a port of this host, a socket can be given that port and reach itself. */
    socket_address own = socket_own_address(line);
    if (!cause && !memcmp(&own, to, size_of(to))) cause = ECONNREFUSED;
    return cause ? close_because(line, cause) : line;
}

static bool may_try_again(int socket, short events, int64_t deadline) {
    return (errno == EAGAIN || errno == EINTR) && wait_for(socket, events, deadline);
}

bool socket_read(int socket, void *data, size_t bytes, int64_t deadline) {
    for (size_t done = 0; done < bytes;) {
        ssize_t count = recv(socket, (char *)data + done, bytes - done, 0);
        if (!count) errno = ECONNRESET;
        if (count > 0)
            done += (size_t)count;
        else if (!may_try_again(socket, POLLIN, deadline))
            return false;
    }
    return true;
}

bool socket_write(int socket, const void *data, size_t bytes, int64_t deadline) {
    for (size_t done = 0; done < bytes;) {
        ssize_t count = send(socket, (const char *)data + done, bytes - done, MSG_NOSIGNAL);
        if (count >= 0)
            done += (size_t)count;
        else if (!may_try_again(socket, POLLOUT, deadline))
            return false;
    }
    return true;
}
