/* Moves between memories, and code that is pinned to the host. */
#include "ir/placement.h"

#include "tracer/arrays.h"
#include "tracer/trace.h"
#include "weft/transform.h"

static wf_value move(ir_op op, wf_value x) {
    traced given = unwrap_weak(x);
    given.value = ir_unary(builder(), op, given.value);
    return wrap_weak(given);
}

wf_value wf_to_host_memory(wf_value x) {
    BEGIN_OP(NO_VALUE);
    return move(IR_TO_HOST, x);
}

wf_value wf_to_device_memory(wf_value x) {
    BEGIN_OP(NO_VALUE);
    return move(IR_TO_DEVICE, x);
}

void trace_on_host(wf_fn *body, void *user, const wf_value *in, wf_value *out) {
    const ir_region *region = tracing ? builder()->region : NULL;
    int first = region ? region->nodes.count : 0;
    body(in, out, user);
    if (region) ir_pin_to_host(region, first);
}
