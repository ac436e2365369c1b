/* Both ends of a visit. */
#include "runtime/cluster/meeting/door.h"

#include "rt/pool.h"
#include "runtime/objects/api.h"
#include "support/integer.h"
#include "weft_build.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <unistd.h>

enum {
    TICK_MILLISECONDS = 20,
    /* Those that have not yet shown the secret can hold no more of the process's files than this,
     * and have less time when they hold them all. */
    MOST_STRANGERS = 128,
    CROWDED_PATIENCE_SECONDS = 1,
    LONGEST_ANSWER = 1 << 28, /* bytes */
};

struct door {
    credentials keys;
    door_keeper keeper;
    pthread_t thread;
    _Atomic int listeners[2]; /* or -1 */
    int closing;              /* an eventfd */
    visitor *strangers[MOST_STRANGERS];
    int stranger_count;
};

static bool make_greeting(greeting *made) {
    *made = (greeting){.build = WEFT_BUILD};
    memcpy(made->magic, GREETING_MAGIC, sizeof made->magic);
    return !getentropy(made->nonce, sizeof made->nonce);
}

static visit_result compare_greetings(const greeting *own, const greeting *other) {
    if (memcmp(own->magic, other->magic, sizeof own->magic)) return VISIT_NOT_WEFT;
    return memcmp(own->build, other->build, sizeof own->build) ? VISIT_OTHER_BUILD : VISIT_OK;
}

static void sign(credentials keys, const greeting *challenge, const void *data, size_t bytes,
                 unsigned char *signature) {
    keys.ucx->sign(keys.secret, challenge->nonce, sizeof challenge->nonce, data, bytes, signature);
}

/* A nonce is good for one try, so the comparison's time tells nothing. */
static bool is_signed(credentials keys, const greeting *challenge, const void *data, size_t bytes,
                      const unsigned char *signature) {
    unsigned char expected[SIGNATURE_BYTES];
    sign(keys, challenge, data, bytes, expected);
    return !memcmp(expected, signature, sizeof expected);
}

void visitor_dismiss(visitor *guest) {
    close(guest->socket);
    free(guest);
}

void visitor_answer(visitor *guest, credentials keys, const answer *given) {
    int64_t deadline = deadline_in(DOOR_PATIENCE_SECONDS);
    size_t bytes = answer_bytes(given);
    unsigned char signature[SIGNATURE_BYTES];
    sign(keys, &guest->said.greeted, given, bytes, signature);
    if (socket_write(guest->socket, &bytes, sizeof bytes, deadline) &&
        socket_write(guest->socket, given, bytes, deadline))
        socket_write(guest->socket, signature, sizeof signature, deadline);
    visitor_dismiss(guest);
}

/* Says whether there was anybody that could be taken. */
static bool greet_next(door *self, int listener) {
    socket_address from = {0};
    int line =
        accept4(listener, &from.any, &(socklen_t){sizeof from}, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (line < 0 && errno == EMFILE) {
        self->keeper.turned_away(self->keeper.owner, NULL, "for lack of files (ulimit -n)");
        usleep(1000 * TICK_MILLISECONDS); /* or poll would find it again at once */
    }
    if (line < 0) return false;
    visitor *guest = calloc(1, sizeof *guest);
    if (guest && make_greeting(&guest->welcome) &&
        socket_write(line, &guest->welcome, sizeof guest->welcome, 0)) {
        guest->socket = line;
        guest->from = from;
        guest->arrival = clock_nanoseconds();
        self->strangers[self->stranger_count++] = guest;
    } else {
        free(guest);
        close(line);
    }
    return true;
}

static void check_request(door *self, visitor *guest) {
    if (is_signed(self->keys, &guest->welcome, &guest->said, offsetof(signed_request, signature),
                  guest->said.signature)) {
        self->keeper.receive(self->keeper.owner, guest);
        return;
    }
    self->keeper.turned_away(self->keeper.owner, guest, "for having another secret");
    /* An answer of no bytes, since signing one would give a stranger something to guess against. */
    socket_write(guest->socket, &(size_t){0}, sizeof(size_t), 0);
    visitor_dismiss(guest);
}

/* Reads what has come, and says whether the door is done with the guest. */
static bool hear_stranger(door *self, visitor *guest, int patience) {
    ssize_t count = recv(guest->socket, (char *)&guest->said + guest->heard,
                         sizeof guest->said - guest->heard, 0);
    bool has_hung_up = !count || (count < 0 && errno != EAGAIN);
    if (count > 0) guest->heard += (size_t)count;
    visit_result greeted = VISIT_OK;
    if (guest->heard >= sizeof(greeting))
        greeted = compare_greetings(&guest->welcome, &guest->said.greeted);
    if (greeted == VISIT_OK && guest->heard == sizeof guest->said) {
        check_request(self, guest);
        return true;
    }
    if (greeted == VISIT_OTHER_BUILD)
        self->keeper.turned_away(self->keeper.owner, guest, "for being another build of Weft");
    bool is_late = has_passed(guest->arrival + patience * INT64_C(1000000000));
    if (greeted == VISIT_OK && !has_hung_up && !is_late) return false;
    visitor_dismiss(guest);
    return true;
}

/* Says whether the door is still open. */
static bool wait_for_news(door *self) {
    struct pollfd watched[1 + COUNT_OF(self->listeners) + MOST_STRANGERS] = {
        {self->closing, POLLIN}};
    nfds_t count = 1;
    for (int i = 0; i < COUNT_OF(self->listeners) && self->stranger_count < MOST_STRANGERS; i++)
        watched[count++] = (struct pollfd){self->listeners[i], POLLIN};
    for (int i = 0; i < self->stranger_count; i++)
        watched[count++] = (struct pollfd){self->strangers[i]->socket, POLLIN};
    poll(watched, count, TICK_MILLISECONDS);
    return !watched[0].revents;
}

static void *keep_door(void *data) {
    door *self = data;
    while (wait_for_news(self)) {
        bool is_crowded = self->stranger_count == MOST_STRANGERS;
        int patience = is_crowded ? CROWDED_PATIENCE_SECONDS : DOOR_PATIENCE_SECONDS;
        for (int i = self->stranger_count - 1; i >= 0; i--)
            if (hear_stranger(self, self->strangers[i], patience))
                self->strangers[i] = self->strangers[--self->stranger_count];
        for (int i = 0; i < COUNT_OF(self->listeners); i++)
            while (self->listeners[i] >= 0 && self->stranger_count < MOST_STRANGERS &&
                   greet_next(self, self->listeners[i]))
                continue;
        self->keeper.tick(self->keeper.owner);
    }
    return NULL;
}

door *door_open(int listener, credentials keys, door_keeper keeper) {
    door *self = allocate_zeroed(sizeof *self);
    if (self) {
        *self = (door){keys, keeper, .listeners = {listener, -1}, eventfd(0, EFD_CLOEXEC)};
        if (self->closing >= 0 && thread_start(&self->thread, keep_door, self)) return self;
        error_set(WF_ERROR_LIMIT, "cannot start a thread to answer the job's other processes");
        if (self->closing >= 0) close(self->closing);
    }
    close(listener);
    free(self);
    return NULL;
}

void door_add_listener(door *self, int listener) {
    self->listeners[1] = listener;
}

bool door_has_two_listeners(const door *self) {
    return self->listeners[1] >= 0;
}

void door_close_inherited(door *self) {
    for (int i = 0; i < COUNT_OF(self->listeners); i++) {
        int listener = atomic_exchange(&self->listeners[i], -1);
        if (listener >= 0) close(listener);
    }
}

void door_close(door *self) {
    if (!self) return;
    eventfd_write(self->closing, 1);
    pthread_join(self->thread, NULL);
    close(self->closing);
    door_close_inherited(self);
    for (int i = 0; i < self->stranger_count; i++) visitor_dismiss(self->strangers[i]);
    free(self);
}

static visit_result broken_off(void) {
    return errno == ETIMEDOUT ? VISIT_SILENT : VISIT_CUT_OFF;
}

visit_result visit_ask(visit *call, const request *asked, int64_t deadline) {
    greeting welcome;
    if (!make_greeting(&call->own) ||
        !socket_read(call->socket, &welcome, sizeof welcome, deadline))
        return broken_off();
    visit_result greeted = compare_greetings(&call->own, &welcome);
    if (greeted == VISIT_OTHER_BUILD) /* so that the door can say why nobody came */
        socket_write(call->socket, &call->own, sizeof call->own, deadline);
    if (greeted != VISIT_OK) return greeted;
    signed_request said = {call->own, *asked};
    sign(call->keys, &welcome, &said, offsetof(signed_request, signature), said.signature);
    return socket_write(call->socket, &said, sizeof said, deadline) ? VISIT_OK : broken_off();
}

visit_result visit_hear(visit *call, int64_t deadline, answer **heard) {
    size_t bytes;
    if (!socket_read(call->socket, &bytes, sizeof bytes, deadline)) return broken_off();
    if (!bytes) return VISIT_OTHER_SECRET;
    if (bytes < sizeof(answer) || bytes > LONGEST_ANSWER) return VISIT_NOT_WEFT;
    answer *given = malloc(bytes + SIGNATURE_BYTES);
    visit_result result = VISIT_OK;
    if (!given || !socket_read(call->socket, given, bytes + SIGNATURE_BYTES, deadline))
        result = broken_off();
    else if (!is_signed(call->keys, &call->own, given, bytes, (unsigned char *)given + bytes))
        result = VISIT_OTHER_SECRET;
    else if (bytes != answer_bytes(given))
        result = VISIT_NOT_WEFT;
    if (result == VISIT_OK)
        *heard = given;
    else
        free(given);
    return result;
}
