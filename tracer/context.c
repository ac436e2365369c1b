/* The op frame, locations, sticky errors and the handles of values. */
#include "tracer/context.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

_Thread_local tracer *tracing;

const char *lasting_file_name(const char *file) {
    if (!file) return NULL;
    if (!tracing->last_file || strcmp(tracing->last_file, file) != 0)
        tracing->last_file = arena_format(module_memory(), "%s", file);
    return tracing->last_file;
}

static void push_location(void *data) {
    ir_location location = *(ir_location *)data;
    location.file = lasting_file_name(location.file);
    PUSH(scratch(), tracing->locations, location);
}

void wf_at(const char *file, int line) {
    if (!tracing || tracing->status) return;
    if (error_try(push_location, &(ir_location){file, line, 0})) op_fail();
}

bool op_enter(op_frame *frame, const char *name) {
    frame->outermost = false;
    if (!tracing) {
        error_set(WF_ERROR_TRACE, "%s was called outside a traced function", name);
        return false;
    }
    if (tracing->status) return false;
    if (tracing->op) return true;
    tracing->op = name;
    frame->outermost = true;
    frame->outer_escape = error_redirect(&frame->escape);
    frame->outer_location = builder()->location;
    frame->caller = tracing->scope;
    if (tracing->locations.count > tracing->scope->outer_locations)
        builder()->location = tracing->locations.at[--tracing->locations.count];
    return true;
}

void op_leave(op_frame *frame) {
    if (!frame->outermost) return;
    tracing->op = NULL;
    tracing->scope = frame->caller;
    builder()->location = frame->outer_location;
    error_redirect(frame->outer_escape);
}

/* The builder's messages begin with the location already. */
static const char *without_location(const char *message, const char *file) {
    if (!file || strncmp(message, file, strlen(file)) != 0) return message;
    const char *end = strstr(message + strlen(file), ": ");
    return end ? end + 2 : message;
}

void op_fail(void) {
    if (tracing->status) return;
    ir_location location = builder()->location;
    wf_status status = wf_last_status();
    error_set(status, "%s", without_location(wf_last_error(), location.file));
    bool is_public = tracing->op && strncmp(tracing->op, "wf_", 3) == 0;
    if (is_public && status != WF_ERROR_USER)
        error_set(status, "%s: %s", tracing->op, wf_last_error());
    if (location.file)
        error_set(status, "%s:%d: %s", location.file, location.line, wf_last_error());
    tracing->status = status;
    snprintf(tracing->message, sizeof tracing->message, "%s", wf_last_error());
}

void wf_fail(const char *format, ...) {
    BEGIN_OP();
    check_pointer(format, "the message");
    char message[sizeof tracing->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    error_raise(WF_ERROR_USER, "%s", message);
}

wf_status wf_trace_status(void) {
    return tracing ? tracing->status : WF_ERROR_TRACE;
}

wf_value new_slot(slot contents) {
    contents.owner = tracing->scope;
    PUSH(scratch(), tracing->slots, contents);
    return (wf_value){tracing->scope->id, (uint64_t)tracing->slots.count - 1};
}

slot find_slot(wf_value x) {
    if (is_no_value(x)) error_raise(WF_ERROR_TRACE, "a value was never set");
    const slot *found = x.node < (uint64_t)tracing->slots.count ? &tracing->slots.at[x.node] : NULL;
    if (!found || found->owner->id != x.trace)
        error_raise(WF_ERROR_TRACE, "a value belongs to another trace, or was never set");
    if (found->owner->closed)
        error_raise(WF_ERROR_TRACE, "a value has outlived the function that made it");
    return *found;
}

wf_value wrap_weak(traced x) {
    return new_slot((slot){.content = x});
}

wf_value wrap(ir_value *value) {
    return wrap_weak((traced){value, false});
}

void wrap_all(ir_values values, wf_value *out) {
    check_list(values.count, out, "results");
    EACH (i, values) out[i] = wrap(values.at[i]);
}

traced unwrap_weak(wf_value x) {
    slot found = find_slot(x);
    if (found.pullback) error_raise(WF_ERROR_TYPE, "wf_vjp's value is only for wf_pullback");
    return found.content;
}

void check_pointer(bool is_set, const char *what) {
    if (!is_set) error_raise(WF_ERROR_ARGUMENT, "%s is NULL", what);
}

void check_list(int count, const void *items, const char *what) {
    if (count < 0) error_raise(WF_ERROR_ARGUMENT, "the count of %s is %d", what, count);
    if (count > IR_MAX_NODES)
        error_raise(WF_ERROR_LIMIT, "the count of %s, %d, is past the limit of %d", what, count,
                    IR_MAX_NODES);
    if (count && !items) error_raise(WF_ERROR_ARGUMENT, "the list of %s is NULL", what);
}

ir_ints user_ints(int count, const int64_t *items) {
    check_list(count, items, "integers");
    return (ir_ints){count, items};
}

ir_ints user_dims(int rank, const int64_t *dims) {
    if (rank > WF_MAX_RANK)
        error_raise(WF_ERROR_LIMIT, "rank %d is past the limit of %d", rank, WF_MAX_RANK);
    return user_ints(rank, dims);
}

ir_type user_type(wf_dtype dtype, int rank, const int64_t *dims) {
    ir_type type = {dtype, rank, dims};
    if (ir_type_check(type)) error_raise_last();
    return type;
}

int user_axis(int64_t axis, int rank) {
    if (axis < -2 * WF_MAX_RANK || axis > 2 * WF_MAX_RANK)
        error_raise(WF_ERROR_TYPE,
                    "axis %lld is out of range for rank %d; where one axis is wanted, a set such "
                    "as WF_ALL cannot stand",
                    (long long)axis, rank);
    if (axis < -rank || axis >= rank)
        error_raise(WF_ERROR_TYPE, "axis %lld is out of range for rank %d", (long long)axis, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}
