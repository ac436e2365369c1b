/* Room for deep recursion, however small the stack of the thread that called us. */
#ifndef WEFT_SUPPORT_STACK_H
#define WEFT_SUPPORT_STACK_H

#include "support/error.h"

typedef enum {
    /* Bytes for one level of a recursion that asks again at the next, with all that it calls. */
    STACK_FOR_ONE_LEVEL = 64 << 10,
    /* Bytes for any pass, LLVM's too, over regions nested to the limit. */
    STACK_FOR_PASSES = 4 << 20,
} stack_need;

/* error_try, with at least that much stack. If the caller has less left, or is on a stack of
 * unknown size such as a coroutine's, `body` runs on a fresh one. The thread stays the same. */
wf_status stack_try(stack_need need, void (*body)(void *data), void *data);

/* The same, but what `body` raises is raised on. */
void stack_call(stack_need need, void (*body)(void *data), void *data);

#endif
