/* What the plugin's files share: errors, events, element types, and the client with its devices.
 * The plugin uses Weft's public API alone. A function that gives a pjrt_error gives NULL for
 * success. */
#ifndef WEFT_PJRT_PLUGIN_H
#define WEFT_PJRT_PLUGIN_H

#include "pjrt/abi/abi.h"
#include "weft/weft.h"

/* error.c */

pjrt_error *error_create(pjrt_code code, const char *format, ...)
    __attribute__((format(printf, 2, 3), returns_nonnull));
pjrt_error *error_copy(const pjrt_error *error); /* of NULL too */
void error_release(pjrt_error *error);
pjrt_error *error_out_of_memory(void) __attribute__((returns_nonnull));

/* Takes this thread's latest failure in Weft. */
pjrt_error *error_from_weft(void) __attribute__((returns_nonnull));

/* event.c */

pjrt_event *event_ready(void); /* always the same one, which releasing leaves alone */

/* One that is not ready yet, or NULL. It has two references: the second is given up by event_set.
 */
pjrt_event *event_create(void);
void event_set(pjrt_event *event, pjrt_error *error); /* takes the error */
pjrt_event *event_retain(pjrt_event *event);
void event_release(pjrt_event *event);

/* An event for the same moment as `work`, which it takes. */
pjrt_event *event_follow(wf_event *work);

/* types.c */

pjrt_type type_to_pjrt(wf_dtype dtype);

typedef struct {
    wf_dtype dtype;
    int rank;
    int64_t dims[WF_MAX_RANK];
} array_type;

/* A token becomes a bool[0]. */
pjrt_error *type_from_pjrt(pjrt_type element, const int64_t *dims, size_t rank, array_type *type);

/* layouts.c */

/* Refuses all but NULL and a dense, row-major layout. */
pjrt_error *layout_check(const pjrt_layout *layout, const array_type *type);
bool strides_are_row_major(const int64_t *byte_strides, const array_type *type);
pjrt_row_major *layout_of_rank(int rank); /* static */

/* context.c */

pjrt_error *context_create(const Client_Create_args *args, wf_context **context);

/* client.c */

enum { MEMORY_KIND_COUNT = 3 }; /* the first is the default */

struct pjrt_memory {
    const void *function_table; /* NULL, for a client that looks for one */
    pjrt_device *device;
    wf_device *place; /* where its arrays are */
    bool is_on_host;
    int kind;
    char name[64];
};

struct pjrt_device {
    pjrt_client *client;
    wf_device *device;
    int id;       /* in the job */
    int local_id; /* in this process; -1 for another's */
    char name[32];
    pjrt_memory memories[MEMORY_KIND_COUNT];
};

struct pjrt_client {
    wf_context *context;
    int device_count, local_count;
    pjrt_device **devices, **local_devices; /* the second is a run of the first */
    pjrt_memory **memories;                 /* each local device's in turn */
    char version[32];
};

extern const char *const memory_kind_names[MEMORY_KIND_COUNT];

pjrt_error *client_find_device(const pjrt_client *client, int64_t id, pjrt_device **device);

static inline bool device_is_local(const pjrt_device *device) {
    return device->local_id >= 0;
}

pjrt_error *device_check_local(const pjrt_device *device);

/* For what is handed out with a deleter, but lasts as long as the object that it came from. */
void delete_nothing(void *object);

#endif
