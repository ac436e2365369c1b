/* Calls of the user's own functions. */
#include "ir/call.h"

#include "tracer/arrays.h"
#include "weft/control.h"

static void build_call(ir_call call, int n_in, const wf_value *in, int n_out, const wf_value *like,
                       wf_value *out) {
    check_pointer(call.name && *call.name, "the name");
    if (!strncmp(call.name, "weft.", strlen("weft.")))
        error_raise(WF_ERROR_ARGUMENT, "names that start with \"weft.\" are Weft's own");
    check_pointer(call.attribute || !call.attribute_size, "the attribute");
    check_list(n_out, out, "the list of results");
    ir_values operands = unwrap_all(n_in, in);
    const ir_type *types = types_of(unwrap_all(n_out, like));
    wrap_all(ir_build_call(builder(), &call, operands, n_out, types), out);
}

void wf_call(const char *name, const void *attribute, size_t attribute_size, int n_in,
             const wf_value *in, int n_out, const wf_value *like, wf_value *out) {
    BEGIN_OP();
    ir_call call = {name, attribute, attribute_size, .is_ordered = false};
    build_call(call, n_in, in, n_out, like, out);
}

void wf_call_ordered(const char *name, const void *attribute, size_t attribute_size, int n_in,
                     const wf_value *in, int n_out, const wf_value *like, wf_value *out) {
    BEGIN_OP();
    ir_call call = {name, attribute, attribute_size, .is_ordered = true};
    build_call(call, n_in, in, n_out, like, out);
}
