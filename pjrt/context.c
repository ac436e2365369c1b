/* Makes a client's context from its options. In a job of several processes, the first chooses a
 * port and tells the others through the client's store. */
#include "pjrt/plugin.h"

#include <netdb.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { STORE_TIMEOUT_MILLISECONDS = 300 * 1000, MOST_ADDED_SETTINGS = 4 };

static bool has_name(const pjrt_named_value *option, const char *name) {
    return option->name_size == strlen(name) && !memcmp(option->name, name, option->name_size);
}

/* "name=value", to be freed. */
static pjrt_error *write_setting(const pjrt_named_value *option, char **setting) {
    int name_size = (int)option->name_size, size;
    if (option->type == VALUE_STRING)
        size = asprintf(setting, "%.*s=%.*s", name_size, option->name, (int)option->value_size,
                        option->string_value);
    else if (option->type == VALUE_INT64)
        size =
            asprintf(setting, "%.*s=%lld", name_size, option->name, (long long)option->int64_value);
    else
        return error_create(CODE_INVALID_ARGUMENT, "the option %.*s must be a string or an integer",
                            name_size, option->name);
    if (size >= 0) return NULL;
    *setting = NULL;
    return error_out_of_memory();
}

static const pjrt_named_value *find_option(const Client_Create_args *args, const char *name) {
    for (size_t i = 0; i < args->num_options; i++)
        if (has_name(&args->create_options[i], name)) return &args->create_options[i];
    return NULL;
}

static int64_t number_option(const Client_Create_args *args, const char *name, int64_t fallback) {
    const pjrt_named_value *option = find_option(args, name);
    return option && option->type == VALUE_INT64 ? option->int64_value : fallback;
}

/* JAX gives the first three to every plugin. */
static bool is_setting(const pjrt_named_value *option) {
    return !has_name(option, "node_id") && !has_name(option, "num_nodes") &&
           !has_name(option, "partition_index") && !has_name(option, "coordinator_host");
}

static bool is_given(const Client_Create_args *args, const char *setting, const char *variable) {
    const char *value = getenv(variable);
    return find_option(args, setting) || (value && *value);
}

/* This process's place in a job, as settings. */
typedef struct {
    char processes[32], process[32], coordinator[NI_MAXHOST + 32];
    int port_holder; /* a socket, or -1 */
} job_place;

/* Binds a socket without listening, so that the system deals the port to nobody else before Weft
 * takes it. Returns the port, or 0. */
static int hold_port(const char *host, int *holder) {
    struct addrinfo *found, wanted = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
    if (getaddrinfo(host, NULL, &wanted, &found)) {
        wanted.ai_family = AF_INET6;
        if (getaddrinfo(host, NULL, &wanted, &found)) return 0;
    }
    char port[NI_MAXSERV] = "0";
    *holder = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (!setsockopt(*holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) &&
        !bind(*holder, found->ai_addr, found->ai_addrlen) &&
        !getsockname(*holder, found->ai_addr, &found->ai_addrlen))
        getnameinfo(found->ai_addr, found->ai_addrlen, NULL, 0, port, sizeof port, NI_NUMERICSERV);
    freeaddrinfo(found);
    return (int)strtol(port, NULL, 10);
}

static pjrt_error *store_error(pjrt_code code, const char *message, size_t size) {
    return error_create(code, "Weft's processes cannot find each other: %.*s", (int)size, message);
}

static const pjrt_callback_error make_error = store_error;

/* Port 0 tells the others that there is none, so that they do not wait. */
static pjrt_error *publish_address(const Client_Create_args *args, const char *key,
                                   job_place *place) {
    char host[NI_MAXHOST] = "";
    const pjrt_named_value *given = find_option(args, "coordinator_host");
    if (given && given->type == VALUE_STRING)
        snprintf(host, sizeof host, "%.*s", (int)given->value_size, given->string_value);
    else
        gethostname(host, sizeof host - 1);
    snprintf(place->coordinator, sizeof place->coordinator, "coordinator=%s:%d", host,
             hold_port(host, &place->port_holder));
    pjrt_put_args put = {sizeof put,
                         .key = key,
                         .key_size = strlen(key),
                         .value = place->coordinator,
                         .value_size = strlen(place->coordinator),
                         .callback_error = &make_error,
                         .user_arg = args->kv_put_user_arg};
    return args->kv_put_callback(&put);
}

static pjrt_error *fetch_address(const Client_Create_args *args, const char *key,
                                 job_place *place) {
    pjrt_get_args get = {sizeof get,
                         .key = key,
                         .key_size = strlen(key),
                         .timeout_in_ms = STORE_TIMEOUT_MILLISECONDS,
                         .callback_error = &make_error,
                         .user_arg = args->kv_get_user_arg};
    pjrt_error *error = args->kv_get_callback(&get);
    if (error) return error;
    snprintf(place->coordinator, sizeof place->coordinator, "%.*s", (int)get.value_size, get.value);
    get.value_deleter_callback(get.value);
    return NULL;
}

static pjrt_error *find_place(const Client_Create_args *args, job_place *place) {
    long long process = number_option(args, "node_id", -1);
    snprintf(place->process, sizeof place->process, "process=%lld", process);
    snprintf(place->processes, sizeof place->processes, "processes=%lld",
             (long long)number_option(args, "num_nodes", 1));
    if (is_given(args, "coordinator", "WEFT_COORDINATOR")) return NULL;
    if (!args->kv_get_callback || !args->kv_put_callback)
        return error_create(CODE_INVALID_ARGUMENT,
                            "several nodes need a key-value store, or the option coordinator");
    static atomic_int jobs_joined; /* a key can be set only once */
    char key[32];
    snprintf(key, sizeof key, "weft:coordinator:%d", jobs_joined++);
    pjrt_error *error =
        process ? fetch_address(args, key, place) : publish_address(args, key, place);
    const char *port = strrchr(place->coordinator, ':');
    if (error || !port || strcmp(port, ":0")) return error;
    return error_create(CODE_UNAVAILABLE,
                        "process 0 cannot listen for Weft's others (%s); set WEFT_COORDINATOR",
                        place->coordinator);
}

/* `settings` has room for those that are added. GPUs are taken only if asked for, since a client
 * makes every plugin that is installed start, and may want them for another. */
static pjrt_error *create(const Client_Create_args *args, const char **settings,
                          wf_context **context) {
    const char **next = settings;
    while (*next) next++;
    if (!is_given(args, "backend", "WEFT_BACKEND")) *next++ = "backend=cpu";
    if (number_option(args, "num_nodes", 1) < 2) {
        *context = wf_context_create(settings);
        return *context ? NULL : error_from_weft();
    }
    job_place place = {.port_holder = -1};
    pjrt_error *error = find_place(args, &place);
    *next++ = place.processes;
    *next++ = place.process;
    if (*place.coordinator) *next = place.coordinator;
    if (!error) *context = wf_cluster_join(settings, NULL);
    if (!error && !*context) error = error_from_weft();
    if (place.port_holder >= 0) close(place.port_holder);
    return error;
}

pjrt_error *context_create(const Client_Create_args *args, wf_context **context) {
    char **settings =
        (char **)calloc(args->num_options + MOST_ADDED_SETTINGS + 1, sizeof *settings);
    if (!settings) return error_out_of_memory();
    size_t count = 0;
    pjrt_error *error = NULL;
    for (size_t i = 0; !error && i < args->num_options; i++)
        if (is_setting(&args->create_options[i]))
            error = write_setting(&args->create_options[i], &settings[count++]);
    if (!error) error = create(args, (const char **)settings, context);
    for (size_t i = 0; i < count; i++) free(settings[i]);
    free((void *)settings);
    return error;
}
