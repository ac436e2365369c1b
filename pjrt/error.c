/* Errors, which the client owns once it has been given them. */
#include "pjrt/plugin.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct pjrt_error {
    const void *function_table; /* NULL, for a client that looks for one */
    pjrt_code code;
    char *message;
};

static pjrt_error out_of_memory = {.code = CODE_RESOURCE_EXHAUSTED, .message = "out of memory"};

pjrt_error *error_out_of_memory(void) {
    return &out_of_memory;
}

pjrt_error *error_create(pjrt_code code, const char *format, ...) {
    pjrt_error *error = calloc(1, sizeof *error);
    if (!error) return &out_of_memory;
    error->code = code;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&error->message, format, arguments);
    va_end(arguments);
    if (size >= 0) return error;
    free(error);
    return &out_of_memory;
}

pjrt_error *error_copy(const pjrt_error *error) {
    return error ? error_create(error->code, "%s", error->message) : NULL;
}

void error_release(pjrt_error *error) {
    if (!error || error == &out_of_memory) return;
    free(error->message);
    free(error);
}

static pjrt_code code_of(wf_status status) {
    switch (status) {
    case WF_ERROR_UNSUPPORTED:
    case WF_ERROR_LIMIT: return CODE_UNIMPLEMENTED;
    case WF_ERROR_MEMORY: return CODE_RESOURCE_EXHAUSTED;
    case WF_ERROR_CLUSTER: return CODE_UNAVAILABLE;
    case WF_ERROR_USER: /* as XLA reports a callback's exception */
    case WF_ERROR_INTERNAL: return CODE_INTERNAL;
    default: return CODE_INVALID_ARGUMENT;
    }
}

pjrt_error *error_from_weft(void) {
    pjrt_error *error = error_create(code_of(wf_last_status()), "%s", wf_last_error());
    wf_clear_error();
    return error;
}

void pjrt_Error_Destroy(Error_Destroy_args *args) {
    error_release(args->error);
}

void pjrt_Error_Message(Error_Message_args *args) {
    args->message = args->error->message;
    args->message_size = strlen(args->message);
}

pjrt_error *pjrt_Error_GetCode(Error_GetCode_args *args) {
    args->code = args->error->code;
    return NULL;
}

/* Ours have none. */
pjrt_error *pjrt_Error_ForEachPayload(Error_ForEachPayload_args *args) {
    (void)args;
    return NULL;
}
