/* Our own declarations of the PJRT C API's binary interface. Fields have their published names, so
 * that tests/pjrt/declarations.c can compare each with the published header. */
#ifndef WEFT_PJRT_ABI_ABI_H
#define WEFT_PJRT_ABI_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A client uses the Shardings extension from 0.91 on, and from 0.114 may look inside errors and
 * memories. */
enum { ABI_MAJOR_VERSION = 0, ABI_MINOR_VERSION = 112 };

/* The objects are the plugin's to define. A device is also its own description, and an executable
 * is always loaded. */
typedef struct pjrt_error pjrt_error;
typedef struct pjrt_event pjrt_event;
typedef struct pjrt_client pjrt_client;
typedef struct pjrt_device pjrt_device;
typedef struct pjrt_memory pjrt_memory;
typedef struct pjrt_buffer pjrt_buffer;
typedef struct pjrt_executable pjrt_executable;
typedef struct pjrt_row_major pjrt_row_major;

typedef void pjrt_deleter(void *object);
typedef void pjrt_on_ready(pjrt_error *error, void *user);
typedef void pjrt_on_delete(void *data, void *user);

typedef enum {
    CODE_INVALID_ARGUMENT = 3,
    CODE_RESOURCE_EXHAUSTED = 8,
    CODE_UNIMPLEMENTED = 12,
    CODE_INTERNAL = 13,
    CODE_UNAVAILABLE = 14
} pjrt_code;

typedef enum {
#define TYPE(name, number, weft_name) TYPE_##name = (number),
#include "pjrt/abi/types.def"
#undef TYPE
} pjrt_type;

/* With these the plugin may go on using the host's memory; with lower values it has to copy. */
typedef enum { HOST_IMMUTABLE_ZERO_COPY = 2, HOST_MUTABLE_ZERO_COPY = 3 } pjrt_host_semantics;

typedef enum { EXTENSION_LAYOUTS = 4, EXTENSION_SHARDINGS = 19 } pjrt_extension_type;

typedef struct pjrt_extension {
    size_t struct_size;
    pjrt_extension_type type;
    const struct pjrt_extension *next;
} pjrt_extension;

/* How nearly every struct starts. The caller's may be longer than ours, or by age shorter. */
#define ABI_HEADER      \
    size_t struct_size; \
    const pjrt_extension *extension_start;

#define ABI_HAS(args, field) \
    ((args)->struct_size >= (size_t)((const char *)(&(args)->field + 1) - (const char *)(args)))

typedef enum { VALUE_STRING, VALUE_INT64, VALUE_INT64_LIST, VALUE_FLOAT } pjrt_value_type;

typedef struct {
    ABI_HEADER
    const char *name;
    size_t name_size;
    pjrt_value_type type;
    union {
        const char *string_value;
        int64_t int64_value;
        const int64_t *int64_array_value;
        float float_value;
    };
    size_t value_size;
} pjrt_named_value;

typedef struct {
    ABI_HEADER
    char *code;
    size_t code_size;
    const char *format;
    size_t format_size;
} pjrt_program;

typedef enum { LAYOUT_TILED, LAYOUT_STRIDES } pjrt_layout_type;

typedef struct {
    ABI_HEADER
    union {
        struct {
            ABI_HEADER
            const int64_t *minor_to_major;
            size_t minor_to_major_size;
            const int64_t *tile_dims;
            const size_t *tile_dim_sizes;
            size_t num_tiles;
        } tiled;
        struct {
            ABI_HEADER
            const int64_t *byte_strides;
            size_t num_byte_strides;
        } strides;
    };
    pjrt_layout_type type;
} pjrt_layout;

typedef struct {
    int replica, partition;
} pjrt_logical_id;

typedef struct {
    ABI_HEADER
    void *send_callbacks, *recv_callbacks;
    size_t num_send_ops, num_recv_ops;
    int launch_id;
    const int64_t *non_donatable_input_indices;
    size_t num_non_donatable_input_indices;
} pjrt_execute_options;

/* A store that the client's processes share. A failure is an error that `callback_error` made. */
typedef pjrt_error *(*pjrt_callback_error)(pjrt_code code, const char *message, size_t size);

typedef struct {
    ABI_HEADER
    const char *key;
    size_t key_size;
    int timeout_in_ms;
    const pjrt_callback_error *callback_error;
    void *user_arg;
    char *value;
    size_t value_size;
    void (*value_deleter_callback)(char *value);
} pjrt_get_args;

typedef struct {
    ABI_HEADER
    const char *key;
    size_t key_size;
    const char *value;
    size_t value_size;
    const pjrt_callback_error *callback_error;
    void *user_arg;
} pjrt_put_args;

typedef pjrt_error *pjrt_get(pjrt_get_args *args);
typedef pjrt_error *pjrt_put(pjrt_put_args *args);

/* For each function Name: its struct, Name_args, and the plugin's pjrt_Name. */
#define FIELD(type, name) type name;
#define DECLARE(result, name, fields) \
    typedef struct {                  \
        ABI_HEADER fields             \
    } name##_args;                    \
    result pjrt_##name(name##_args *args);
#define CALL(name, fields) DECLARE(pjrt_error *, name, fields)
#define PROCEDURE(name, fields) DECLARE(void, name, fields)
#define ABSENT(name)
#include "pjrt/abi/calls.def"
#include "pjrt/abi/layouts.def"
#include "pjrt/abi/shardings.def"
#undef FIELD
#undef DECLARE
#undef CALL
#undef PROCEDURE
#undef ABSENT

#define CALL(name, fields) pjrt_error *(*name)(name##_args *);
#define PROCEDURE(name, fields) void (*name)(name##_args *);
#define ABSENT(name) pjrt_error *(*name)(void *);

typedef struct {
    ABI_HEADER
    struct {
        ABI_HEADER
        int major_version, minor_version;
    } pjrt_api_version;
#include "pjrt/abi/calls.def"
} pjrt_api;

typedef struct {
    pjrt_extension base;
#include "pjrt/abi/layouts.def"
} pjrt_layouts_extension;

typedef struct {
    pjrt_extension base;
#include "pjrt/abi/shardings.def"
} pjrt_shardings_extension;

#undef CALL
#undef PROCEDURE
#undef ABSENT

#endif
