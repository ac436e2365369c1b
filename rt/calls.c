/* The registry of users' functions is a list that only grows, so that reading it needs no lock. */
#include "rt/calls.h"

#include "support/dtype.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct registered_call {
    registered_call *next;
    wf_call_fn *_Atomic function;
    void *_Atomic user;
    char name[];
};

static registered_call *_Atomic registry;

static registered_call *find(registered_call *first, const char *name) {
    while (first && strcmp(first->name, name) != 0) first = first->next;
    return first;
}

/* NULL if memory has run out. Of two threads that add one name, both get the same entry. */
static registered_call *find_or_add(const char *name) {
    size_t size = strlen(name) + 1;
    registered_call *added = calloc(1, sizeof *added + size);
    if (!added) return NULL;
    memcpy(added->name, name, size);
    added->next = atomic_load(&registry);
    for (;;) {
        registered_call *known = find(added->next, name);
        if (known) {
            free(added);
            return known;
        }
        if (atomic_compare_exchange_weak(&registry, &added->next, added)) return added;
    }
}

wf_status wf_register_call(const char *name, wf_call_fn *function, void *user) {
    if (!name || !*name) return error_set(WF_ERROR_ARGUMENT, "a call's name is NULL or empty");
    if (!strncmp(name, BUILTIN_PREFIX, strlen(BUILTIN_PREFIX)))
        return error_set(WF_ERROR_ARGUMENT,
                         "cannot register %s: names that start with \"%s\" are Weft's own", name,
                         BUILTIN_PREFIX);
    registered_call *entry = find_or_add(name);
    if (!entry) return error_set(WF_ERROR_MEMORY, "out of memory");
    entry->user = user;
    entry->function = function;
    return WF_OK;
}

bool call_is_registered(const char *name) {
    return find(registry, name) != NULL;
}

wf_status call_bind_registered(const char *name, call_binding *binding) {
    *binding = (call_binding){.registered = find(registry, name)};
    if (binding->registered) return WF_OK;
    return error_set(WF_ERROR_UNSUPPORTED,
                     "the program calls @%s, which is not registered; give it a function with "
                     "wf_register_call",
                     name);
}

static wf_status report_failure(call_binding binding, const char *source, wf_status status,
                                const char *message) {
    if (binding.builtin) return error_set(status, "%s", message);
    const char *colon = *source ? ": " : "";
    const char *name = binding.registered->name;
    if (*message) return error_set(status, "%s%s@%s failed: %s", source, colon, name, message);
    return error_set(status, "%s%s@%s failed with status %d", source, colon, name, (int)status);
}

wf_status call_invoke(call_binding binding, const char *source, wf_call_frame *frame) {
    wf_call_fn *function = binding.builtin;
    if (binding.registered) {
        function = binding.registered->function;
        frame->user = binding.registered->user;
    }
    if (!function)
        return report_failure(binding, source, WF_ERROR_UNSUPPORTED,
                              "it has no function; give it one with wf_register_call");
    char message[ERROR_MESSAGE_BYTES / 2];
    message[0] = 0;
    frame->message = message;
    frame->message_capacity = sizeof message;
    wf_status status = function(frame);
    frame->message = NULL;
    if (!status) return WF_OK;
    message[sizeof message - 1] = 0;
    return report_failure(binding, source, status, message);
}

wf_call_frame call_frame_of(const walker *run, const program_step *step, wf_buffer *buffers) {
    const program *compiled = run->compiled;
    const program_call *call = &compiled->calls.at[step->call];
    EACH (i, step->buffers) buffers[i].data = walker_address(run, step->buffers, i);
    buffers_describe(buffers, step->buffers.count, compiled->numbers.at + call->types.first);
    return (wf_call_frame){.operand_count = call->operand_count,
                           .result_count = step->buffers.count - call->operand_count,
                           .operands = buffers,
                           .results = buffers + call->operand_count,
                           .attribute = compiled->strings.at + call->attribute.first,
                           .attribute_size = (size_t)call->attribute.count};
}
