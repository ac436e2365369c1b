/* The transport on UCX. */
#include "runtime/cluster/transport.h"

#include "runtime/cluster/ucx/setup.h"

#include <nettle/hmac.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    PARTING_SECONDS = 5, /* for the peers to confirm that they have all that was sent */
    SENDER_SHIFT = 32,   /* UCX's tag is the sender's rank above ours */
};

typedef struct {
    ucp_ep_h endpoint;    /* NULL until first used */
    ucs_status_t failure; /* why it can no longer be reached */
} peer;

/* This process's end of a job. */
typedef struct station {
    struct station *next;
    pid_t opener;
    ucp_context_h context;
    ucp_worker_h worker; /* NULL once abandoned */
    const char *addresses;
    size_t stride;
    peer *peers;
    int peer_count;
} station;

/* What UCX keeps for us at the start of each of its requests. */
typedef struct {
    int process;
} request_note;

/* Threads take turns. Only parting waits for another process in its turn. */
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static station *stations;

static const char *const ABANDONED = "the job has failed";

__attribute__((format(printf, 1, 2))) static const char *failure(const char *format, ...) {
    static _Thread_local char words[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(words, sizeof words, format, arguments);
    va_end(arguments);
    return words;
}

static const char *lost(int process, ucs_status_t status) {
    return failure("rank %d has gone or cannot be reached (%s)", process,
                   ucs_status_string(status));
}

static station *begin_turn(const transport_job *job) {
    pthread_mutex_lock(&turn);
    return job->communicator.pointer;
}

static const char *end_turn(const char *words) {
    pthread_mutex_unlock(&turn);
    return words;
}

static time_t clock_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec;
}

static void finish_by(station *self, ucs_status_ptr_t request, time_t deadline) {
    if (!UCS_PTR_IS_PTR(request)) return;
    while (ucp_request_check_status(request) == UCS_INPROGRESS && clock_seconds() < deadline)
        if (!ucp_worker_progress(self->worker)) usleep(100);
    ucp_request_free(request);
}

/* Afterwards UCX uses no message's memory. */
static void drop_worker(station *self) {
    const ucp_request_param_t at_once = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                         .flags = UCP_EP_CLOSE_FLAG_FORCE};
    time_t deadline = clock_seconds() + PARTING_SECONDS;
    for (int i = 0; i < self->peer_count; i++)
        if (self->peers[i].endpoint)
            finish_by(self, ucp_ep_close_nbx(self->peers[i].endpoint, &at_once), deadline);
    if (self->worker) ucp_worker_destroy(self->worker);
    free(self->peers);
    self->worker = NULL;
    self->peers = NULL;
    self->peer_count = 0;
}

/* A send is done when its bytes have left our memory, and hanging up could still lose them. */
static void part(station *self) {
    time_t deadline = clock_seconds() + PARTING_SECONDS;
    if (self->worker)
        finish_by(self, ucp_worker_flush_nbx(self->worker, &(ucp_request_param_t){0}), deadline);
    drop_worker(self);
}

/* It also keeps other threads out of UCX while its destructors run. A child of fork has the list,
 * but no part in the jobs, and may have been born in another thread's turn. */
static void part_at_exit(void) {
    if (!stations || stations->opener != getpid()) return;
    pthread_mutex_lock(&turn);
    for (station *each = stations; each; each = each->next)
        if (each->opener == getpid()) part(each);
    end_turn(NULL);
}

static const char *create_station(transport_job *job, const char *interface, bool is_ipv6) {
    station *self = calloc(1, sizeof *self);
    if (!self) return "out of memory";
    ucs_status_t status =
        ucx_create_context(interface, is_ipv6, sizeof(request_note), &self->context);
    if (status != UCS_OK) {
        free(self);
        return failure("UCX cannot start on %s (%s); UCX_LOG_LEVEL=warn says more", interface,
                       ucs_status_string(status));
    }
    static bool parts_at_exit;
    if (!parts_at_exit) parts_at_exit = !atexit(part_at_exit);
    self->opener = getpid();
    self->next = stations;
    stations = job->communicator.pointer = self;
    job->any_thread = true;
    return NULL;
}

static const char *create_worker(station *self, void *address, size_t *bytes) {
    drop_worker(self);
    size_t room = *bytes;
    ucp_address_t *own;
    ucs_status_t status = ucx_create_worker(self->context, &self->worker);
    if (status == UCS_OK) status = ucp_worker_get_address(self->worker, &own, bytes);
    if (status != UCS_OK)
        return failure("UCX cannot make a worker (%s)", ucs_status_string(status));
    if (*bytes <= room) memcpy(address, own, *bytes);
    ucp_worker_release_address(self->worker, own);
    return *bytes <= room ? NULL : "UCX's address is too long; list fewer in UCX_NET_DEVICES";
}

static const char *open_job(transport_job *job, const char *interface, bool is_ipv6, void *address,
                            size_t *bytes) {
    const char *words = begin_turn(job) ? NULL : create_station(job, interface, is_ipv6);
    return end_turn(words ? words : create_worker(job->communicator.pointer, address, bytes));
}

static const char *introduce(const transport_job *job, const char *addresses, size_t stride) {
    station *self = begin_turn(job);
    self->peers = calloc((size_t)job->size, sizeof *self->peers);
    if (!self->peers) return end_turn("out of memory");
    self->peer_count = job->size;
    self->addresses = addresses;
    self->stride = stride;
    return end_turn(NULL);
}

static void close_job(transport_job *job) {
    station *self = begin_turn(job);
    if (self) {
        part(self);
        ucp_cleanup(self->context);
        station **place = &stations;
        while (*place != self) place = &(*place)->next;
        *place = self->next;
        free(self);
    }
    job->communicator.pointer = NULL;
    end_turn(NULL);
}

static void abandon(const transport_job *job) {
    drop_worker(begin_turn(job));
    end_turn(NULL);
}

static void progress(const transport_job *job) {
    station *self = begin_turn(job);
    while (self && self->worker && ucp_worker_progress(self->worker)) continue;
    end_turn(NULL);
}

static void note_failure(void *data, ucp_ep_h endpoint, ucs_status_t status) {
    (void)endpoint;
    ((peer *)data)->failure = status;
}

static peer *connected(station *self, int process) {
    peer *other = &self->peers[process];
    if (other->endpoint || other->failure != UCS_OK) return other;
    ucp_ep_params_t wanted = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = (const ucp_address_t *)(self->addresses + (size_t)process * self->stride),
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {note_failure, other}};
    ucs_status_t status = ucp_ep_create(self->worker, &wanted, &other->endpoint);
    if (status != UCS_OK) *other = (peer){.failure = status};
    return other;
}

static ucp_tag_t tag_from(int sender, int tag) {
    return (ucp_tag_t)sender << SENDER_SHIFT | (ucp_tag_t)tag;
}

/* Spares UCX asking the GPU's driver whose memory it is. */
static const ucp_request_param_t on_host = {.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE,
                                            .memory_type = UCS_MEMORY_TYPE_HOST};

/* A request that was done at once is NULL. */
static const char *keep_request(ucs_status_ptr_t started, int process, transport_handle *request) {
    if (UCS_PTR_IS_ERR(started)) return lost(process, UCS_PTR_STATUS(started));
    if (started) ((request_note *)started)->process = process;
    request->pointer = started;
    return NULL;
}

static const char *start_send(const transport_job *job, int process, int tag, const void *data,
                              int bytes, transport_handle *request) {
    station *self = job->communicator.pointer;
    if (!self->peers) return ABANDONED;
    const peer *other = connected(self, process);
    if (other->failure != UCS_OK) return lost(process, other->failure);
    ucs_status_ptr_t started = ucp_tag_send_nbx(other->endpoint, data, (size_t)bytes,
                                                tag_from(job->process, tag), &on_host);
    return keep_request(started, process, request);
}

static const char *send_bytes(const transport_job *job, int process, int tag, const void *data,
                              int bytes, transport_handle *request) {
    begin_turn(job);
    return end_turn(start_send(job, process, tag, data, bytes, request));
}

/* It connects too, since only an endpoint hears that the sender has gone. */
static const char *receive_bytes(const transport_job *job, int process, int tag, void *data,
                                 int bytes, transport_handle *request) {
    station *self = begin_turn(job);
    if (!self->peers) return end_turn(ABANDONED);
    connected(self, process);
    ucs_status_ptr_t started = ucp_tag_recv_nbx(self->worker, data, (size_t)bytes,
                                                tag_from(process, tag), UINT64_MAX, &on_host);
    return end_turn(keep_request(started, process, request));
}

static const char *test_request(station *self, request_note *request, bool *done) {
    int process = request->process;
    if (ucp_request_check_status(request) == UCS_INPROGRESS) ucp_worker_progress(self->worker);
    ucs_status_t parted = self->peers[process].failure;
    /* What the peer sent before it went may still be unread. */
    while (parted != UCS_OK && ucp_worker_progress(self->worker)) continue;
    ucs_status_t status = ucp_request_check_status(request);
    if (status == UCS_INPROGRESS) return parted == UCS_OK ? NULL : lost(process, parted);
    ucp_request_free(request);
    *done = true;
    return status == UCS_OK ? NULL : lost(process, status);
}

static const char *test(const transport_job *job, transport_handle *request, bool *done) {
    *done = !request->pointer;
    if (*done) return NULL;
    station *self = begin_turn(job);
    return end_turn(self->peers ? test_request(self, request->pointer, done) : ABANDONED);
}

static void post(const transport_job *job, int process, int tag, const void *data, int bytes) {
    transport_handle request = {0};
    begin_turn(job);
    start_send(job, process, tag, data, bytes, &request);
    if (request.pointer) ucp_request_free(request.pointer); /* it goes on all the same */
    end_turn(NULL);
}

static int take_posted(station *self, int tag, void *data, int bytes) {
    ucp_worker_progress(self->worker);
    ucp_tag_recv_info_t found;
    ucp_tag_message_h message =
        ucp_tag_probe_nb(self->worker, (ucp_tag_t)tag, UINT32_MAX, true, &found);
    if (!message) return -1;
    finish_by(self, ucp_tag_msg_recv_nbx(self->worker, data, (size_t)bytes, message, &on_host),
              clock_seconds() + PARTING_SECONDS);
    ucp_tag_t sender = found.sender_tag >> SENDER_SHIFT;
    return sender < (ucp_tag_t)self->peer_count ? (int)sender : -1;
}

static int poll_tag(const transport_job *job, int tag, void *data, int bytes) {
    station *self = begin_turn(job);
    int sender = self->peers ? take_posted(self, tag, data, bytes) : -1;
    end_turn(NULL);
    return sender;
}

static void sign(const char *secret, const void *nonce, size_t nonce_bytes, const void *data,
                 size_t bytes, unsigned char *signature) {
    struct hmac_sha256_ctx state;
    hmac_sha256_set_key(&state, strlen(secret), (const uint8_t *)secret);
    hmac_sha256_update(&state, nonce_bytes, nonce);
    hmac_sha256_update(&state, bytes, data);
    hmac_sha256_digest(&state, SIGNATURE_BYTES, signature);
}

__attribute__((visibility("default"))) const ucx_module weft_transport = {
    .messages = {.version = TRANSPORT_VERSION,
                 .name = "UCX",
                 .close = close_job,
                 .abandon = abandon,
                 .send = send_bytes,
                 .receive = receive_bytes,
                 .test = test,
                 .post = post,
                 .poll = poll_tag},
    .open = open_job,
    .introduce = introduce,
    .progress = progress,
    .sign = sign,
};
