/* Contexts and their devices.
 *
 * Throughout the API, a function that makes an object returns NULL on failure and the others return
 * a status; wf_last_error has the message. A NULL handle is an error that keeps the message of the
 * failure before it, so calls nest. Objects are counted and keep their context alive: any order of
 * release is right, and every release accepts NULL. Any number of threads may use a context. */
#ifndef WEFT_CONTEXT_H
#define WEFT_CONTEXT_H

#include "weft/base.h"

typedef struct wf_context wf_context;
typedef struct wf_device wf_device; /* borrowed: it lasts as long as its context */

/* Of the library in use, such as "0.1.0". */
WF_API const char *wf_version(void);

/* For a host that has a LAPACK already, in the whole process. `find` gives the address of a routine
 * such as "dsyevd", with 32-bit integers, or NULL to have the usual library loaded. WEFT_LAPACK
 * wins over it. */
WF_API void wf_provide_lapack(void *(*find)(const char *routine));

/* How a report is written. A function that returns `char *` gives a string for the caller to pass
 * to wf_string_release. */
typedef enum { WF_FORMAT_TEXT = 0, WF_FORMAT_JSON = 1, WF_FORMAT_DOT = 2 } wf_format;

WF_API void wf_string_release(char *string);

/* `settings` is NULL, or a list such as {"cpu_devices=8", NULL}. Each wins over the environment's
 * WEFT_CPU_DEVICES and so on. */
WF_API wf_context *wf_context_create(const char *const *settings);
WF_API void wf_context_release(wf_context *context);

/* The context's own default device is the first. */
WF_API int wf_device_count(const wf_context *context);
WF_API wf_device *wf_device_at(wf_context *context, int index);
WF_API wf_device *wf_device_find(wf_context *context, const char *name); /* "cpu:1", "cuda:0" */

WF_API const char *wf_device_name(const wf_device *device);
WF_API const char *wf_device_description(const wf_device *device); /* the hardware, in words */
WF_API int wf_device_process(const wf_device *device);             /* 0 outside a cluster */

/* A GPU's pinned host memory, which is outside its memory_limit; for a CPU, the device itself. It
 * stands for a device where arrays are created or put, and is their wf_array_device. Calls on them
 * run on the GPU. */
WF_API wf_device *wf_device_host_memory(wf_device *device);

typedef enum {
    WF_MEMORY_IN_USE = 0,  /* by this context's arrays and running calls */
    WF_MEMORY_PEAK = 1,    /* the most that has been in use */
    WF_MEMORY_POOLED = 2,  /* released, and kept for reuse */
    WF_MEMORY_LIMIT = 3,   /* the memory_limit setting, or 0 if there is none */
    WF_MEMORY_PHYSICAL = 4 /* what the hardware has */
} wf_memory_figure;

/* In bytes; -1 on failure. */
WF_API int64_t wf_device_memory(const wf_device *device, wf_memory_figure figure);

/* Where the calling thread makes arrays, and runs calls that nothing else places. To restore it,
 * set what you got before. */
WF_API wf_device *wf_device_default(wf_context *context);
WF_API wf_status wf_device_set_default(wf_context *context, wf_device *device);

#endif
