/* Reads placements. */
#include "ir/text/placements.h"

static bool seek_frontend_attribute(scanner *in, const syntax_op *op, const char *name) {
    syntax_attributes frontend = {0};
    if (!seek_attribute(in, &op->attributes, "mhlo.frontend_attributes")) return false;
    parse_dictionary(in, &frontend);
    return seek_attribute(in, &frontend, name);
}

/* Pinned memory serves for unpinned memory too. */
static ir_memory read_memory_kind(scanner *in) {
    const char *position = scan_position(in);
    span kind = scan_quoted(in);
    if (span_is(kind, "device")) return IR_DEVICE_MEMORY;
    if (span_is(kind, "pinned_host") || span_is(kind, "unpinned_host")) return IR_HOST_MEMORY;
    scan_fail(in, position, WF_ERROR_UNSUPPORTED,
              "the memory kind \"%.*s\" is not supported; use device or pinned_host", SHOWN(kind));
}

ir_memory read_port_memory(scanner *in, const syntax_port *port) {
    if (!seek_attribute(in, &port->attributes, "mhlo.memory_kind")) return IR_ANY_MEMORY;
    return read_memory_kind(in);
}

void read_move(scanner *in, syntax_op *op) {
    if (!seek_frontend_attribute(in, op, "_xla_buffer_placement")) return;
    op->kind = read_memory_kind(in) == IR_HOST_MEMORY ? IR_TO_HOST : IR_TO_DEVICE;
}

bool is_pinned_to_host(scanner *in, const syntax_op *op) {
    if (!seek_frontend_attribute(in, op, "_xla_compute_type")) return false;
    const char *position = scan_position(in);
    span type = scan_quoted(in);
    if (!span_is(type, "host") && !span_is(type, "dense"))
        scan_fail(in, position, WF_ERROR_UNSUPPORTED,
                  "the compute type \"%.*s\" is not supported; compute on device or device_host",
                  SHOWN(type));
    return span_is(type, "host");
}
