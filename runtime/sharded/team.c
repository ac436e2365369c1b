/* The threads of a sharded call, and how they wait for each other. */
#include "runtime/sharded/team.h"

#include "runtime/sharded/courier.h"
#include "support/integer.h"

#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* How long a participant yields its core before it sleeps, after any spinning. */
enum { AWAKE_NANOSECONDS = 100 * 1000 };

/* Up to this many, each member of a meeting greets every other, which takes one exchange of cache
 * lines. More meet through the first of them, which takes two, and linear work. */
enum { SMALL_MEETING = 8 };

/* How long a participant sleeps at a meeting before it looks at the deadline again. */
enum { LONGEST_SLEEP_NANOSECONDS = 1000 * 1000 * 1000 };

typedef struct team {
    struct team *next; /* while idle */
    participant *participants;
    _Atomic uint32_t *arrivals; /* a row for each participant */
    int capacity, started;      /* of participants; the first has no thread of its own */
    int cores;
    uint32_t generation; /* of forks, when its threads started */
    /* The call under way. No work ends the threads. */
    uint32_t calls;
    int count;
    wf_status (*work)(participant *self, void *data);
    void *data;
    _Atomic wf_status failure;
    char message[1024];
} team;

void *scratch_reserve(scratch *memory, int64_t bytes) {
    if (memory->at && bytes <= memory->bytes) return memory->at;
    free(memory->at);
    memory->bytes = round_up(bytes + 1, CACHE_LINE);
    memory->at = aligned_alloc(CACHE_LINE, (size_t)memory->bytes);
    if (!memory->at)
        error_set(WF_ERROR_MEMORY, "out of memory for %lld bytes of a collective",
                  (long long)bytes);
    return memory->at;
}

typedef struct {
    /* There are more participants than cores, so spinning would keep another from its work. */
    bool crowded;
    int64_t start, waited; /* nanoseconds */
} patience;

/* One round of a wait whose conditions the caller tests between rounds; the likeliest is that
 * `word` changes. The flag goes up a round before the sleep, so whoever changes a condition later
 * sees it. */
static void wait_round(participant *self, patience *wait, const _Atomic uint32_t *word,
                       uint32_t value, int64_t longest_sleep) {
    if (wait->waited < AWAKE_NANOSECONDS) {
        if (!wait->crowded && spin_while_equal(word, value)) return;
        sched_yield();
    } else if (atomic_exchange(&self->asleep, 1)) {
        futex_wait_for(&self->asleep, 1, longest_sleep);
    }
    int64_t now = clock_nanoseconds();
    if (!wait->start) wait->start = now;
    wait->waited = now - wait->start;
}

static void stay_awake(participant *self, const patience *wait) {
    if (wait->waited >= AWAKE_NANOSECONDS) self->asleep = 0;
}

static void wake(participant *sleeper) {
    if (sleeper->asleep && atomic_exchange(&sleeper->asleep, 0)) futex_wake_all(&sleeper->asleep);
}

static void wait_for_change(participant *self, const _Atomic uint32_t *word, uint32_t value,
                            bool crowded) {
    patience wait = {.crowded = crowded};
    while (*word == value) wait_round(self, &wait, word, value, INT64_MAX);
    stay_awake(self, &wait);
}

static bool is_crowded(const team *crew) {
    return crew->count > crew->cores;
}

participant *team_participant(const participant *self, int64_t partition) {
    const wf_mesh *mesh = self->mesh;
    return mesh->devices[partition]->backend ? &self->team->participants[mesh->slots[partition]]
                                             : NULL;
}

/* Across processes the roll call says more, so it goes first. */
static double deadline_seconds(const wf_mesh *mesh) {
    return mesh->context->settings.collective_timeout +
           (mesh->processes.count > 1 ? 2 * CLUSTER_ROLL_CALL_SECONDS : 0);
}

/* Another participant's failure does not end the wait, unless it is the peer's. Otherwise one
 * member could leave a meeting that the others have passed. */
static wf_status wait_for_greeting(participant *self, participant *peer, uint32_t absent) {
    team *crew = self->team;
    const _Atomic uint32_t *word = &peer->arrivals[self - crew->participants];
    patience wait = {.crowded = is_crowded(crew)};
    bool watches = false;
    wf_status status = WF_OK;
    while (*word == absent && !status) {
        if (!watches && wait.waited >= AWAKE_NANOSECONDS) {
            watches = true;
            self->watched = peer;
            peer->watchers++;
        }
        double left = 1e9 * deadline_seconds(self->mesh) - (double)wait.waited;
        wait_round(self, &wait, word, absent, (int64_t)fmin(left + 1, LONGEST_SLEEP_NANOSECONDS));
        bool ended = peer->finished == self->ordered;
        if (*word != absent) break;
        if (ended)
            status = error_set(WF_ERROR_SHARDING, "%s waits for %s, which has ended without it",
                               self->name, peer->device->name);
        else if (1e-9 * (double)wait.waited > deadline_seconds(self->mesh))
            status =
                error_set(WF_ERROR_DEVICE, "%s timed out (collective_timeout): %s has not come",
                          self->name, peer->device->name);
    }
    if (watches) peer->watchers--;
    stay_awake(self, &wait);
    return status;
}

static void greet(participant *self, ir_ints partitions) {
    EACH (i, partitions) {
        participant *peer = team_participant(self, partitions.at[i]);
        if (!peer || peer == self) continue;
        self->arrivals[peer - self->team->participants]++;
        wake(peer);
    }
}

static wf_status wait_for_greetings(participant *self, ir_ints partitions, bool has_greeted) {
    EACH (i, partitions) {
        participant *peer = team_participant(self, partitions.at[i]);
        if (!peer || peer == self) continue;
        uint32_t absent = self->arrivals[peer - self->team->participants] - has_greeted;
        if (wait_for_greeting(self, peer, absent)) return wf_last_status();
    }
    return WF_OK;
}

wf_status team_meet(participant *self, ir_ints partitions) {
    if (partitions.count > SMALL_MEETING) {
        const int64_t *first = partitions.at;
        while (!team_participant(self, *first)) first++;
        if (team_participant(self, *first) == self) {
            if (wait_for_greetings(self, partitions, false)) return wf_last_status();
            greet(self, partitions);
            return WF_OK;
        }
        partitions = (ir_ints){1, first};
    }
    greet(self, partitions);
    return wait_for_greetings(self, partitions, true);
}

static void work_as_participant(participant *self) {
    team *crew = self->team;
    wf_status status = crew->work(self, crew->data), none = WF_OK;
    if (status && atomic_compare_exchange_strong(&crew->failure, &none, status)) {
        if (status != WF_ERROR_CLUSTER)
            error_set(status, "on %s: %s", self->device->name, wf_last_error());
        snprintf(crew->message, sizeof crew->message, "%s", wf_last_error());
        if (self->mesh->processes.count > 1) cluster_fail(self->mesh->context->cluster);
    }
    if (status) courier_settle(self);
    /* The caller may start another call once this participant has finished. */
    int count = crew->count;
    self->finished = self->ordered;
    wake(crew->participants);
    for (int i = 1; i < count && self->watchers; i++)
        if (crew->participants[i].watched == self) wake(&crew->participants[i]);
}

static void *serve(void *data) {
    participant *self = data;
    for (bool crowded = true;;) {
        wait_for_change(self, &self->ordered, self->finished, crowded);
        if (!self->team->work) return NULL;
        crowded = is_crowded(self->team);
        work_as_participant(self);
    }
}

static void give_order(participant *worker) {
    worker->ordered = worker->team->calls;
    wake(worker);
}

static void release_team(team *crew) {
    if (crew->generation != fork_generation()) crew->started = 1;
    crew->work = NULL;
    crew->calls++;
    for (int i = 1; i < crew->started; i++) give_order(&crew->participants[i]);
    for (int i = 1; i < crew->started; i++) pthread_join(crew->participants[i].thread, NULL);
    for (int i = 0; i < crew->capacity; i++) {
        participant *place = &crew->participants[i];
        courier_release(place, crew->generation == fork_generation());
        free(place->addresses.at);
        free(place->staging.at);
        free(place->relay.at);
        free(place->mirror.at);
        cluster_release_batch(&place->messages);
    }
    free(crew->arrivals);
    free(crew);
}

/* Rows of arrivals have cache lines of their own. A large team touches few of them, so they come
 * from calloc, whose untouched pages cost nothing. */
static team *create_team(int capacity) {
    size_t head = (size_t)round_up(sizeof(team), CACHE_LINE), count = (size_t)capacity;
    size_t row = (size_t)round_up(capacity, CACHE_LINE / sizeof(uint32_t));
    size_t bytes = head + count * sizeof(participant);
    char *memory = aligned_alloc(CACHE_LINE, bytes);
    _Atomic uint32_t *arrivals = calloc(count + 1, row * sizeof(uint32_t));
    if (!memory || !arrivals) {
        free(memory);
        free(arrivals);
        return FAIL_NULL(error_set(WF_ERROR_MEMORY, "out of memory for %d devices", capacity));
    }
    team *crew = memset(memory, 0, bytes);
    crew->participants = (participant *)(memory + head);
    crew->arrivals = arrivals;
    crew->capacity = capacity;
    crew->generation = fork_generation();
    crew->cores = pool_allowed_cores();
    size_t unaligned = -(uintptr_t)arrivals % CACHE_LINE / sizeof(uint32_t);
    for (size_t i = 0; i < count; i++) {
        crew->participants[i].team = crew;
        crew->participants[i].arrivals = arrivals + unaligned + i * row;
    }
    for (crew->started = 1; crew->started < capacity; crew->started++) {
        participant *worker = &crew->participants[crew->started];
        if (thread_start(&worker->thread, serve, worker)) continue;
        release_team(crew);
        error_set(WF_ERROR_MEMORY, "cannot start a thread for each of %d devices", capacity);
        return NULL;
    }
    return crew;
}

/* An idle team that is too small is replaced, so there are never more teams than calls at once. So
 * is one whose threads stayed behind at a fork. */
static team *take_team(wf_context *context, int count) {
    pthread_mutex_lock(&context->mutex);
    team *crew = context->idle_teams;
    if (crew) context->idle_teams = crew->next;
    pthread_mutex_unlock(&context->mutex);
    if (crew && crew->capacity >= count && crew->generation == fork_generation()) return crew;
    if (crew) release_team(crew);
    return create_team(count);
}

static void give_team_back(wf_context *context, team *crew) {
    pthread_mutex_lock(&context->mutex);
    crew->next = context->idle_teams;
    context->idle_teams = crew;
    pthread_mutex_unlock(&context->mutex);
}

static void recover(team *crew, const wf_mesh *mesh) {
    for (int i = 0; i < crew->count; i++) {
        participant *place = &crew->participants[i];
        for (int peer = 0; peer < crew->count; peer++) place->arrivals[peer] = 0;
        place->messages.requests.count = 0;
        if (mesh->processes.count > 1 && cluster_keeps_memory(place->messages.link))
            place->staging = place->relay = place->mirror = (scratch){0};
    }
    crew->failure = WF_OK;
}

wf_status team_run(const wf_mesh *mesh, wf_status (*work)(participant *self, void *data),
                   void *data) {
    if (!mesh->local.count) return WF_OK;
    team *crew = take_team(mesh->context, mesh->local.count);
    if (!crew) {
        if (mesh->processes.count > 1) cluster_fail(mesh->context->cluster);
        return WF_ERROR_MEMORY;
    }
    crew->count = mesh->local.count;
    crew->work = work;
    crew->calls++;
    crew->data = data;
    EACH (i, mesh->local) {
        participant *place = &crew->participants[i];
        place->base.partition = (uint32_t)mesh->local.at[i];
        place->mesh = mesh;
        place->device = mesh->devices[place->base.partition];
        place->messages.link = mesh->context->cluster;
    }
    EACH (i, mesh->local) give_order(&crew->participants[i]);
    work_as_participant(crew->participants);
    EACH (i, mesh->local) {
        const _Atomic uint32_t *finished = &crew->participants[i].finished;
        uint32_t latest = *finished;
        if (latest != crew->calls)
            wait_for_change(crew->participants, finished, latest, is_crowded(crew));
    }
    wf_status status = crew->failure ? error_set(crew->failure, "%s", crew->message) : WF_OK;
    if (status) recover(crew, mesh);
    give_team_back(mesh->context, crew);
    return status;
}

void team_release_idle(wf_context *context) {
    while (context->idle_teams) {
        team *crew = context->idle_teams;
        context->idle_teams = crew->next;
        release_team(crew);
    }
}
