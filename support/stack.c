/* Measuring the stack that is left, and switching to a fresh one. */
#include "support/stack.h"

#include <pthread.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <ucontext.h>

/* Only the pages that are touched take memory. The guard is at the low end, and is too wide for a
 * frame to step over. */
enum { FRESH_STACK_BYTES = 2 * STACK_FOR_PASSES, GUARD_BYTES = 1 << 20 };

typedef struct {
    const void *lowest;
    size_t bytes;
} stack_extent;

typedef struct {
    void (*body)(void *data);
    void *data;
    wf_status status;
    ucontext_t caller, callee;
} stack_switch;

static _Thread_local stack_extent current;   /* empty until it is first asked for */
static _Thread_local stack_switch *starting; /* makecontext can pass on no pointer */

/* AddressSanitizer must be told of each switch. They are NULL in any other process. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
__attribute__((weak)) void __sanitizer_start_switch_fiber(void **saved, const void *lowest,
                                                          size_t bytes);
__attribute__((weak)) void __sanitizer_finish_switch_fiber(void *saved, const void **old_lowest,
                                                           size_t *old_bytes);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static stack_extent thread_stack(void) {
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes)) return (stack_extent){0};
    void *lowest = NULL;
    size_t bytes = 0;
    pthread_attr_getstack(&attributes, &lowest, &bytes);
    pthread_attr_destroy(&attributes);
    return (stack_extent){lowest, bytes};
}

static bool has_room(stack_need need) {
    if (!current.bytes) current = thread_stack();
    uintptr_t left = (uintptr_t)__builtin_frame_address(0) - (uintptr_t)current.lowest;
    bool is_known_stack = left < current.bytes;
    return is_known_stack && left >= need;
}

/* A raise is caught here, so that none jumps from one stack to another. */
static void run_switched(void) {
    stack_switch *call = starting;
    stack_extent old = {0};
    if (__sanitizer_finish_switch_fiber)
        __sanitizer_finish_switch_fiber(NULL, &old.lowest, &old.bytes);
    call->status = error_try(call->body, call->data);
    if (__sanitizer_start_switch_fiber) __sanitizer_start_switch_fiber(NULL, old.lowest, old.bytes);
}

/* Not inlined: the two contexts would be in the frame of every level of a recursion. */
__attribute__((noinline)) static wf_status try_on(char *stack, void (*body)(void *data),
                                                  void *data) {
    stack_switch call = {.body = body, .data = data};
    getcontext(&call.callee);
    call.callee.uc_stack = (stack_t){.ss_sp = stack, .ss_size = FRESH_STACK_BYTES};
    call.callee.uc_link = &call.caller;
    makecontext(&call.callee, run_switched, 0);
    stack_extent outer = current;
    current = (stack_extent){stack, FRESH_STACK_BYTES};
    starting = &call;
    void *saved = NULL;
    if (__sanitizer_start_switch_fiber)
        __sanitizer_start_switch_fiber(&saved, stack, FRESH_STACK_BYTES);
    swapcontext(&call.caller, &call.callee);
    if (__sanitizer_finish_switch_fiber) __sanitizer_finish_switch_fiber(saved, NULL, NULL);
    starting = NULL;
    current = outer;
    return call.status;
}

wf_status stack_try(stack_need need, void (*body)(void *data), void *data) {
    if (has_room(need)) return error_try(body, data);
    size_t bytes = GUARD_BYTES + FRESH_STACK_BYTES;
    char *mapping = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    bool is_mapped = mapping != MAP_FAILED;
    wf_status status;
    if (is_mapped && !mprotect(mapping + GUARD_BYTES, FRESH_STACK_BYTES, PROT_READ | PROT_WRITE))
        status = try_on(mapping + GUARD_BYTES, body, data);
    else
        status = error_set(WF_ERROR_MEMORY, "out of memory for a stack");
    if (is_mapped) munmap(mapping, bytes);
    return status;
}

void stack_call(stack_need need, void (*body)(void *data), void *data) {
    if (stack_try(need, body, data)) error_raise_last();
}
