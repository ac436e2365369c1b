/* What every call goes through: the lock, the count, injected failures and the names of errors. */
#include "driver/driver.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

typedef struct {
    char *name;
    long calls, failing_call;
    int code;
} entry_record;

static pthread_mutex_t driver_lock = PTHREAD_MUTEX_INITIALIZER;
/* Apart from the driver's, since jobs count calls too. */
static pthread_mutex_t records_lock = PTHREAD_MUTEX_INITIALIZER;
static ARRAY(entry_record) records;

static entry_record *lock_record(const char *name) {
    pthread_mutex_lock(&records_lock);
    for (size_t i = 0; i < records.count; i++)
        if (strcmp(records.items[i].name, name) == 0) return &records.items[i];
    APPEND(records, (entry_record){must_have(strdup(name))});
    return &records.items[records.count - 1];
}

long standin_calls(const char *entry) {
    long calls = lock_record(entry)->calls;
    pthread_mutex_unlock(&records_lock);
    return calls;
}

void standin_fail(const char *entry, long nth, int code) {
    entry_record *record = lock_record(entry);
    record->failing_call = record->calls + nth;
    record->code = code;
    pthread_mutex_unlock(&records_lock);
}

int standin_count_call(const char *entry) {
    settings();
    entry_record *record = lock_record(entry);
    int code = ++record->calls == record->failing_call ? record->code : 0;
    pthread_mutex_unlock(&records_lock);
    return code;
}

int standin_refuse(int code, const char *format, ...) {
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "stand-in GPU: %s\n", message);
    return code;
}

int standin_hang(int code, const char *why) {
    standin_count_call("hang");
    return standin_refuse(code, "the real thing would hang: %s", why);
}

double standin_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

bool standin_is_overdue(double start) {
    return standin_seconds() - start > (double)settings()->timeout;
}

CUresult driver_enter(const char *entry, entry_needs needs) {
    pthread_mutex_lock(&driver_lock);
    TRY(standin_count_call(entry));
    if (needs >= NEEDS_INIT && !device_count) return CUDA_ERROR_NOT_INITIALIZED;
    if (needs < NEEDS_CONTEXT) return CUDA_SUCCESS;
    if (!current_context())
        return standin_refuse(CUDA_ERROR_INVALID_CONTEXT, "%s needs a current context", entry);
    TRY(check_context(current_context()));
    return current_context()->fault;
}

void driver_leave(UNUSED const CUresult *entered) {
    pthread_mutex_unlock(&driver_lock);
}

void driver_pause(void) {
    pthread_mutex_unlock(&driver_lock);
    usleep(200);
    pthread_mutex_lock(&driver_lock);
}

static CUresult describe(CUresult code, const char **name, const char **text) {
#define ROW(suffix, number, words) {number, "CUDA_ERROR_" #suffix, words},
    static const struct {
        CUresult code;
        const char *name, *text;
    } errors[] = {{CUDA_SUCCESS, "CUDA_SUCCESS", "no error"}, CUDA_ERRORS(ROW)};
    *name = *text = NULL;
    for (size_t i = 0; i < COUNT(errors); i++)
        if (errors[i].code == code) *name = errors[i].name, *text = errors[i].text;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult code, const char **name) {
    return describe(code, name, &(const char *){NULL});
}

CUresult cuGetErrorString(CUresult code, const char **text) {
    return describe(code, &(const char *){NULL}, text);
}
