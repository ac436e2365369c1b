/* The thread's last error, and unwinding to the innermost error_try. */
#include "support/error.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local wf_status last_status;
static _Thread_local char last_message[ERROR_MESSAGE_BYTES];
static _Thread_local jmp_buf *innermost_try;

wf_status wf_last_status(void) {
    return last_status;
}

const char *wf_last_error(void) {
    return last_message;
}

void wf_clear_error(void) {
    last_status = WF_OK;
    last_message[0] = 0;
}

PRINTF_LIKE(2, 0) static void record(wf_status status, const char *format, va_list arguments) {
    char message[ERROR_MESSAGE_BYTES] = "";
    vsnprintf(message, sizeof message, format, arguments);
    memcpy(last_message, message, sizeof message);
    last_status = status;
}

wf_status error_set(wf_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    record(status, format, arguments);
    va_end(arguments);
    return status;
}

wf_status error_try(void (*body)(void *data), void *data) {
    jmp_buf escape;
    jmp_buf *outer = innermost_try;
    if (setjmp(escape)) {
        innermost_try = outer;
        return last_status;
    }
    innermost_try = &escape;
    body(data);
    innermost_try = outer;
    return WF_OK;
}

jmp_buf *error_redirect(jmp_buf *escape) {
    jmp_buf *previous = innermost_try;
    innermost_try = escape;
    return previous;
}

void error_raise(wf_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    record(status, format, arguments);
    va_end(arguments);
    error_raise_last();
}

void error_raise_last(void) {
    longjmp(*innermost_try, 1);
}
