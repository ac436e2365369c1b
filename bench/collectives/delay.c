/* A slow cable: delay MILLISECONDS makes the network interfaces cable0 and cable1, and carries each
 * packet from one to the other that much later. Kernels without netem can run this. */
#include <fcntl.h>
#include <linux/if.h>
#include <linux/if_tun.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum { MOST_PACKET_BYTES = 1 << 16, MOST_PACKETS = 1024 };

typedef struct {
    double due;
    int to;
    size_t bytes;
    char data[MOST_PACKET_BYTES];
} packet;

static packet ring[MOST_PACKETS];

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static int make_end(int number) {
    struct ifreq request = {.ifr_flags = IFF_TAP | IFF_NO_PI};
    snprintf(request.ifr_name, sizeof request.ifr_name, "cable%d", number);
    int end = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
    if (end >= 0 && !ioctl(end, TUNSETIFF, &request)) return end;
    perror("/dev/net/tun");
    exit(1);
}

int main(int argc, char **argv) {
    if (argc != 2) return fputs("usage: delay MILLISECONDS\n", stderr), 2;
    double delay = 1e-3 * strtod(argv[1], NULL);
    struct pollfd ends[] = {{make_end(0), POLLIN}, {make_end(1), POLLIN}};
    for (size_t first = 0, next = 0;;) {
        double wait = first < next ? ring[first % MOST_PACKETS].due - seconds_now() : 0.5;
        if (wait > 0) ppoll(ends, 2, &(struct timespec){.tv_nsec = (long)(1e9 * wait)}, NULL);
        for (int from = 0; from < 2 && next - first < MOST_PACKETS; from++) {
            packet *taken = &ring[next % MOST_PACKETS];
            ssize_t bytes = read(ends[from].fd, taken->data, sizeof taken->data);
            if (bytes <= 0) continue;
            taken->due = seconds_now() + delay;
            taken->to = ends[!from].fd;
            taken->bytes = (size_t)bytes;
            next++;
        }
        for (; first < next && ring[first % MOST_PACKETS].due <= seconds_now(); first++) {
            const packet *sent = &ring[first % MOST_PACKETS];
            if (write(sent->to, sent->data, sent->bytes) < 0) continue; /* that end is down */
        }
    }
}
