/* The inside of arrays. */
#ifndef WEFT_RUNTIME_OBJECTS_ARRAY_H
#define WEFT_RUNTIME_OBJECTS_ARRAY_H

#include "runtime/objects/context.h"

typedef enum { ARRAY_READY, ARRAY_DONATED, ARRAY_PLACEHOLDER } array_state;

/* The memory that an array owns. Donation moves it from one array to another. */
typedef struct {
    void *data;
    int64_t counted;          /* the bytes that count as in use */
    int size_class;           /* in the heap; 0 if the heap did not allocate it */
    bool is_read_only;        /* its owner has said so */
    void (*done)(void *user); /* for the caller's memory */
    void *user;
    wf_array *lender; /* for a view: the array that owns the memory, which the view holds */
} array_buffer;

struct wf_array {
    _Atomic int references;
    _Atomic int exports; /* live DLPack tensors */
    _Atomic int views;   /* buffers whose lender it is */
    array_state state;
    bool committed;
    bool is_offloaded;           /* it is in its GPU's host memory, or its shards are in theirs */
    wf_device *device;           /* NULL if sharded, or a placeholder */
    struct array_shards *shards; /* NULL unless sharded */
    uint64_t hash;               /* of the type */
    ir_type type;                /* its dims are those below */
    array_buffer buffer;
    wf_device *home; /* whose heap this struct came from; it also gives the context */
    wf_array *next;  /* while pooled */
    uint64_t released_at;
    uint64_t serial;               /* no other array from its home has had it */
    struct derived_array *derived; /* see derived.h */
    int64_t dims[WF_MAX_RANK];
};

/* These take a checked type, and give NULL with the error set on failure. The elements of a new
 * array are not set, and it is not committed. */
wf_array *array_create(wf_device *device, ir_type type);
wf_array *array_take(wf_device *device, ir_type type, int64_t bytes); /* 0 leaves out the buffer */
wf_array *array_placeholder(wf_context *context, ir_type type);
wf_array *array_copy(const wf_array *array, wf_device *device); /* of a ready array */

/* Another array over the memory of one that is ready and not sharded. */
wf_array *array_view(wf_array *array);

/* A placeholder that lives in an arena, to be lent out and never released. Raises. */
wf_array *array_signature(arena *memory, wf_context *context, ir_type type);

/* Whether the array has elements. If not, the error starts with `what`. */
wf_status array_check_ready(const wf_array *array, const char *what);

/* The error for an argument of `callee` that is NULL, is another context's, or has no elements. */
wf_status array_refuse_argument(const wf_array *array, const wf_context *context,
                                const char *callee, const char *argument);

/* Whether the caller's memory can hold that type. The error names `what`, and `index` unless -1. */
wf_status buffer_check(const wf_device *device, ir_type type, const void *data, const char *what,
                       int index);

/* The item at an index that the user gave, or NULL with an error that names `what`. */
wf_array *arrays_at(wf_array *const *arrays, int count, int index, const char *what);

/* Releases each, and sets it to NULL. */
void arrays_release(wf_array **arrays, int count);

/* One word more for a hash that is only ever a hint: what it stands for is compared too. */
static inline uint64_t hash_mix(uint64_t hash, uint64_t word) {
    return ((hash << 23 | hash >> 41) ^ word) * UINT64_C(0x9e3779b97f4a7c15) + 1;
}

/* Whether its memory, if it has any, is from the heap and is lent to no view. Two such arrays
 * cannot overlap. */
static inline bool array_owns_memory_alone(const wf_array *array) {
    if (!array->buffer.size_class) return !array->buffer.data;
    return !array->views;
}

/* Whether writing it would change what another sees: it has a view, is a view of an array that
 * something else holds, or was lent only for reading. */
static inline bool array_is_shared(const wf_array *array) {
    const wf_array *lender = array->buffer.lender;
    if (lender) return lender->references > 1 || lender->buffer.is_read_only;
    return array->views > 0 || array->buffer.is_read_only;
}

static inline wf_context *array_context(const wf_array *array) {
    return array->home->context;
}

#endif
