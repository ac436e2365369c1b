/* A context's settings, from its list and the environment. */
#ifndef WEFT_RUNTIME_OBJECTS_SETTINGS_H
#define WEFT_RUNTIME_OBJECTS_SETTINGS_H

#include "codegen/target.h"
#include "support/arena.h"

typedef enum { BACKEND_CPU, BACKEND_CUDA, BACKEND_INTERPRETER, BACKEND_COUNT } backend_kind;

typedef enum {
    LOG_COMPILE,
    LOG_CACHE,
    LOG_SHARD,
    LOG_TRANSFER,
    LOG_CLUSTER,
    LOG_PERF,
    LOG_TOPIC_COUNT
} log_topic;

extern const char *const log_topic_names[LOG_TOPIC_COUNT];

enum { USE_CUBLAS = 1, USE_NCCL = 2 };

typedef enum { OVERLAP_AUTO, OVERLAP_ON, OVERLAP_OFF } overlap_choice;

typedef struct {
    int count;
    backend_kind at[BACKEND_COUNT];
} backend_list;

typedef struct {
    backend_list backends;
    int cpu_devices, threads;
    codegen_target cpu_target;
    overlap_choice overlap;
    bool check_replicas, check_bounds, cuda_persistent;
    char *name;                /* NULL if unset */
    char *cuda_devices;        /* as written; NULL if unset */
    unsigned cuda_libraries;   /* USE_CUBLAS and USE_NCCL */
    char *cache, *dump;        /* folders; NULL is off */
    int64_t cache_limit;       /* bytes */
    int64_t memory_limit;      /* bytes; 0 is none */
    double collective_timeout; /* seconds */
    unsigned log;              /* a bit for each log_topic */
    /* As written, since only wf_cluster_join has a use for them; NULL if unset. */
    char *coordinator, *processes, *process, *secret;
} settings;

/* Strings go in `memory`. Raises. */
settings settings_read(arena *memory, const char *const *given);

#endif
