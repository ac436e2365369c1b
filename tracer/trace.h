/* What the runtime needs of the tracer. Nothing here raises. */
#ifndef WEFT_TRACER_TRACE_H
#define WEFT_TRACER_TRACE_H

#include "ir/ir.h"
#include "tracer/groups.h"
#include "weft/trace.h"

typedef struct {
    wf_fn *function;
    void *user;
    int input_count, output_count;
    group_list input_groups, output_groups; /* may be empty */
    const void *static_data;
    size_t static_size;
} trace_function;

/* Runs the function on arguments of these types, and returns its program: core ops only, not yet
 * canonical, with the ports named after the groups. NULL with the error set on failure.
 * `mesh` is what wf_shard_map and wf_constrain use when they name none; it may be NULL, and must
 * live as long as the arena. Everything else is copied. */
ir_module *trace_to_module(arena *memory, const trace_function *function, const ir_type *types,
                           const ir_mesh *mesh);

/* The rest are ops: each takes the location from wf_at, and a failure sticks to the open trace. */

/* A jit called inside a trace. The module is copied, constants and meshes included. */
void trace_inline_function(const trace_function *function, const wf_value *in, wf_value *out);
void trace_inline_module(const ir_module *module, const wf_value *in, wf_value *out);

/* Runs `body`, which traces ops, and pins those to the host. */
void trace_on_host(wf_fn *body, void *user, const wf_value *in, wf_value *out);

/* A constant whose bytes `read` writes. It returns WF_OK, or a status with the error set. */
typedef wf_status trace_reader(const void *source, void *data, size_t size);
wf_value trace_constant(ir_type type, trace_reader *read, const void *source);

/* Makes the thread's last error stick to the open trace, in place of an op. */
void trace_fail_with_last_error(void);

#endif
