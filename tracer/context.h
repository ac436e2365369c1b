/* The thread's open trace, and the frame in which every public op runs.
 *
 * Code inside an op raises plain messages. The outermost op catches them, adds its name and the
 * user's location, and makes the error stick. So ops may be written with other ops. */
#ifndef WEFT_TRACER_CONTEXT_H
#define WEFT_TRACER_CONTEXT_H

#include "ir/builder.h"
#include "tracer/flow.h"
#include "tracer/groups.h"
#include "tracer/lists.h"
#include "weft/ops.h"
#include "weft/random.h"

/* An op that catches a raise returns at once, and reads no local that it has changed. */
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wclobbered"
#endif

/* A weak value takes the type of what it meets. A weak scalar made of numbers alone is held in 64
 * bits, so that it loses nothing before then. */
typedef struct {
    ir_value *value;
    bool weak;
} traced;

/* A function's arguments or results. */
typedef struct {
    int count;
    wf_value *values;
    group_list groups;
} scope_side;

/* One run of a user's function. */
typedef struct scope {
    struct scope *outer;
    uint64_t id; /* unique in the process */
    int depth, outer_locations;
    bool closed, sees_outer_groups;
    scope_side inputs, outputs;
    const void *static_data;
    size_t static_size;
    const ir_mesh *manual_mesh; /* inside a shard_map */
    flow_marks manual_axes;     /* of it, and of those around it */
    wf_random_mode random_mode;
} scope;

/* What a wf_value's `node` indexes. */
typedef struct {
    const scope *owner;
    traced content;
    struct pullback *pullback; /* in place of the content */
} slot;

/* The loops whose bodies are being traced: see trace_loop_body. */
typedef struct {
    int depth, deepest; /* now, and so far within the outermost */
    bool in_draft;      /* one of them will trace its body again if a loop inside asks it to */
    bool has_deferred;  /* a loop has asked */
} loop_nest;

typedef struct {
    ir_builder builder;
    arena *scratch; /* released when the trace ends */
    scope *scope;
    LIST(slot) slots;
    LIST(ir_location) locations; /* from wf_at, innermost last */
    const char *last_file;
    const char *op;      /* the outermost running op; NULL while the user's code runs */
    const ir_mesh *mesh; /* the jit's, or NULL */
    flow varying;
    loop_nest loops;
    scope_side spare; /* stands for an unknown group */
    wf_status status;
    char message[1024];
} tracer;

extern _Thread_local tracer *tracing;

static inline ir_builder *builder(void) {
    return &tracing->builder;
}

static inline arena *scratch(void) {
    return tracing->scratch;
}

static inline arena *module_memory(void) {
    return tracing->builder.module->memory;
}

typedef struct {
    bool outermost;
    jmp_buf escape, *outer_escape;
    ir_location outer_location;
    scope *caller; /* put back if a raise leaves a called function's scope open */
} op_frame;

bool op_enter(op_frame *frame, const char *name);
void op_leave(op_frame *frame);
void op_fail(void); /* makes the last error stick, unless one has already */

/* The first statement of an op. `failure` is what the op returns if it, or the trace, has failed.
 */
#define BEGIN_OP(failure)                              \
    op_frame frame __attribute__((cleanup(op_leave))); \
    if (!op_enter(&frame, __func__)) return failure;   \
    if (frame.outermost) {                             \
        if (setjmp(frame.escape)) {                    \
            op_fail();                                 \
            return failure;                            \
        }                                              \
    }

/* A copy that lives as long as the module; NULL stays NULL. */
const char *lasting_file_name(const char *file);

#define NO_VALUE ((wf_value){0, 0})

static inline bool is_no_value(wf_value x) {
    return !x.trace && !x.node;
}

/* New handles belong to the running function. Looking one up raises if it is not alive. */
wf_value new_slot(slot contents);
slot find_slot(wf_value x);

wf_value wrap_weak(traced x);
wf_value wrap(ir_value *value);
void wrap_all(ir_values values, wf_value *out);
traced unwrap_weak(wf_value x);

/* Raise, naming `what`, for a NULL pointer, and for a count that is negative or past the limit
 * of a program's size, or a NULL list of some. */
void check_pointer(bool is_set, const char *what);
void check_list(int count, const void *items, const char *what);

/* A user's list of integers or type, checked. */
ir_ints user_ints(int count, const int64_t *items);
ir_ints user_dims(int rank, const int64_t *dims); /* only the rank is checked */
ir_type user_type(wf_dtype dtype, int rank, const int64_t *dims);

/* The axis, from 0, among `rank`. */
int user_axis(int64_t axis, int rank);

#define TYPE_TEXT(value) (ir_type_name((value)->type).text)

#endif
