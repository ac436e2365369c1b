/* What the public functions share: how they fail, and what they hand to the user. */
#ifndef WEFT_RUNTIME_OBJECTS_API_H
#define WEFT_RUNTIME_OBJECTS_API_H

#include "support/arena.h"

/* The error for a NULL handle. It keeps the thread's latest failure if there is one, since that
 * most likely made the handle NULL. Never WF_OK. */
wf_status error_null(const char *function, const char *what);
#define NULL_ERROR(what) error_null(__func__, what)

/* For `return` in a function that gives a pointer, or a number that is never negative. */
#define FAIL_NULL(status) ((void)(status), NULL)
#define FAIL_NEGATIVE(status) ((void)(status), -1)

wf_status error_no_memory(void);

/* Around what may fail without failing the call, so that the user never sees that error. */
typedef struct {
    wf_status status;
    char message[ERROR_MESSAGE_BYTES];
} saved_error;

void error_save(saved_error *saved);
void error_restore(const saved_error *saved);

/* To be freed; NULL with the error set on failure. */
void *allocate_zeroed(size_t bytes);

/* A copy for the user to pass to wf_string_release, or NULL with the error set. */
char *string_for_user(const char *string);

/* Runs a body that may raise, with an arena that is released afterwards. */
wf_status with_arena(void (*body)(arena *memory, void *data), void *data);

#endif
