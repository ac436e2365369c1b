/* Functions of yours that a program calls as it runs. Programs name them, in StableHLO's
 * custom_call or in wf_call, and never hold an address. These are in libweft_rt.a too. */
#ifndef WEFT_CALL_H
#define WEFT_CALL_H

#include "weft/base.h"

/* A dense, row-major array in host memory, aligned to its elements. */
typedef struct {
    void *data;
    wf_dtype dtype;
    int rank;
    const int64_t *dims;
} wf_buffer;

/* What a function is given. All of it lasts only until the function returns. */
typedef struct {
    int operand_count, result_count;
    const wf_buffer *operands; /* to read */
    const wf_buffer *results;  /* to fill; they overlap nothing else */
    const void *attribute;     /* bytes that the program keeps for this call, and then a zero */
    size_t attribute_size;
    void *user;    /* as registered */
    char *message; /* where a function that fails may write why, as with snprintf */
    size_t message_capacity;
} wf_call_frame;

/* Any status but WF_OK ends the program's run, which returns that status. */
typedef wf_status wf_call_fn(const wf_call_frame *frame);

/* Gives `name` a function, for the whole process. The name is copied, and may not start with
 * "weft.". Registering it again replaces the function, in programs already compiled too; none of
 * them may be running. With a NULL function the name is only declared: programs that call it can
 * be read and exported, and fail if they run. */
WF_API wf_status wf_register_call(const char *name, wf_call_fn *function, void *user);

#endif
