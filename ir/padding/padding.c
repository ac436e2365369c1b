/* Compares the traces, and gives the padded module its arguments. */
#include "ir/padding/padder.h"
#include "support/corner.h"
#include "support/text.h"

#include <string.h>

bool varies(varying number) {
    return number.in[0] != number.in[1] || number.in[1] != number.in[2];
}

varying varying_sum(varying a, int sign, varying b) {
    for (int t = 0; t < TRACE_COUNT; t++) a.in[t] += sign * b.in[t];
    return a;
}

varying size_of(const padder *p, const ir_value *old, int64_t axis) {
    varying size;
    for (int t = 0; t < TRACE_COUNT; t++) size.in[t] = p->values[t][old->id]->type.dims[axis];
    return size;
}

static const ir_node *node_in(const padder *p, int trace, const ir_node *old) {
    return p->values[trace][old->results.at[0]->id]->node;
}

varying attribute_of(const padder *p, const ir_node *old, int position, int item) {
    varying number;
    for (int t = 0; t < TRACE_COUNT; t++)
        number.in[t] = node_in(p, t, old)->attrs[position].at[item];
    return number;
}

bool attribute_varies(const padder *p, const ir_node *old, int position) {
    EACH (i, old->attrs[position])
        if (varies(attribute_of(p, old, position, i))) return true;
    return false;
}

unsigned varying_axes(const padder *p, const ir_value *old) {
    unsigned axes = 0;
    for (int d = 0; d < old->type.rank; d++) axes |= (unsigned)varies(size_of(p, old, d)) << d;
    return axes;
}

void refuse_padding(const ir_node *old) {
    ir_raise(old->location, WF_ERROR_UNSUPPORTED, "this %s needs its exact sizes",
             ir_ops[old->op].name);
}

/* Arguments that hold the same in every trace are one. */
static ir_value *argument_for(padder *p, const padding_argument contents[TRACE_COUNT]) {
    text key = {.memory = p->memory};
    for (int t = 0; t < TRACE_COUNT; t++) {
        ir_type type = contents[t].type;
        int64_t head[] = {type.dtype, type.rank};
        text_append(&key, (const char *)head, sizeof head);
        if (type.rank)
            text_append(&key, (const char *)type.dims, (size_t)type.rank * sizeof *type.dims);
        text_append(&key, contents[t].elements, (size_t)ir_bytes(type));
    }
    void **known = table_slot(&p->arguments, key.data, key.size);
    if (*known) return *known;
    ir_builder in_main = {p->builder.module, .region = p->builder.module->main};
    PUSH(p->memory, p->made.extra, contents[TRACE_EXACT]);
    return *known = ir_parameter(&in_main, contents[TRACE_AT_BOUND].type);
}

static ir_value *argument_for_number(padder *p, varying number) {
    int32_t *narrow = NEW_ARRAY(p->memory, int32_t, TRACE_COUNT);
    padding_argument contents[TRACE_COUNT];
    for (int t = 0; t < TRACE_COUNT; t++) {
        narrow[t] = (int32_t)number.in[t];
        if (narrow[t] != number.in[t])
            error_raise(WF_ERROR_UNSUPPORTED, "a size that varies is past the limit of 2^31");
        contents[t] = (padding_argument){{.dtype = WF_I32}, &narrow[t]};
    }
    return argument_for(p, contents);
}

ir_value *number_at_run_time(padder *p, varying number, ir_type type) {
    if (!varies(number)) return ir_fill_int(&p->builder, type, number.in[0]);
    ir_value *scalar = ir_convert(&p->builder, argument_for_number(p, number), type.dtype);
    return ir_broadcast(&p->builder, scalar, ir_shape(type), IR_NO_INTS);
}

static bool same_data(const ir_node *a, const ir_node *b) {
    return a->data_size == b->data_size &&
           (!a->data_size || a->data == b->data || !memcmp(a->data, b->data, a->data_size));
}

ir_value *constant_at_run_time(padder *p, const ir_node *old) {
    padding_argument contents[TRACE_COUNT];
    bool differs = varying_axes(p, old->results.at[0]);
    for (int t = 0; t < TRACE_COUNT; t++) {
        const ir_node *node = node_in(p, t, old);
        contents[t] = (padding_argument){node->results.at[0]->type, node->data};
        differs = differs || (node != old && !same_data(node, old));
    }
    if (differs) return argument_for(p, contents);
    ir_request request = ir_request_like(p->memory, old);
    return ir_build(&p->builder, &request)->results.at[0];
}

static bool same_ids(ir_values a, ir_values b) {
    if (a.count != b.count) return false;
    EACH (i, a)
        if (a.at[i]->id != b.at[i]->id) return false;
    return true;
}

static bool fits_inside(ir_type type, ir_type bound) {
    if (type.dtype != bound.dtype || type.rank != bound.rank) return false;
    for (int d = 0; d < type.rank; d++) {
        bool is_emptied = bound.dims[d] && !type.dims[d];
        if (type.dims[d] > bound.dims[d] || is_emptied) return false;
    }
    return true;
}

/* The next three compare part of a trace with the one at the bounds, and list its values. */

static bool match_values(ir_values own, ir_values old, const ir_value **list) {
    if (!same_ids(own, old)) return false;
    EACH (i, own) {
        if (!fits_inside(own.at[i]->type, old.at[i]->type)) return false;
        list[own.at[i]->id] = own.at[i];
    }
    return true;
}

static bool match_region(const ir_region *own, const ir_region *old, const ir_value **list);

static bool match_node(const ir_node *own, const ir_node *old, const ir_value **list) {
    if (own->op != old->op || own->region_count != old->region_count) return false;
    if (own->op != IR_CONSTANT && !same_data(own, old)) return false;
    for (int i = 0; i < ir_ops[own->op].attrs; i++)
        if (own->attrs[i].count != old->attrs[i].count) return false;
    for (int i = 0; i < own->region_count; i++)
        if (!match_region(own->regions[i], old->regions[i], list)) return false;
    return same_ids(own->operands, old->operands) && match_values(own->results, old->results, list);
}

static bool match_region(const ir_region *own, const ir_region *old, const ir_value **list) {
    if (own->nodes.count != old->nodes.count || !same_ids(own->results, old->results)) return false;
    EACH (i, own->nodes)
        if (!match_node(own->nodes.at[i], old->nodes.at[i], list)) return false;
    return match_values(ir_parameters(own), ir_parameters(old), list);
}

static ir_ints port_sizes(padder *p, const ir_value *old) {
    unsigned axes = varying_axes(p, old);
    if (!axes) return IR_NO_INTS;
    int64_t *sizes = NEW_ARRAY(p->memory, int64_t, old->type.rank);
    for (int d = 0; d < old->type.rank; d++)
        sizes[d] = axes >> d & 1 ? argument_for_number(p, size_of(p, old, d))->index : -1;
    return (ir_ints){old->type.rank, sizes};
}

static ir_port *sized_ports(padder *p, const ir_port *given, ir_values old) {
    ir_port *ports = COPY_ARRAY(p->memory, ir_port, given, old.count);
    EACH (i, old) ports[i].sizes = port_sizes(p, old.at[i]);
    return ports;
}

padded_module ir_pad_to_bounds(const ir_module *const traces[TRACE_COUNT]) {
    const ir_module *exact = traces[TRACE_EXACT], *old = traces[TRACE_AT_BOUND];
    arena *memory = exact->memory;
    padder p = {ir_begin_module_like(exact), memory, .arguments.memory = memory};
    for (int t = 0; t < TRACE_COUNT; t++) {
        p.values[t] = NEW_ARRAY(memory, const ir_value *, old->value_count);
        if (!match_region(traces[t]->main, old->main, p.values[t]))
            error_raise(WF_ERROR_UNSUPPORTED, "its ops are not those that it has at its bounds");
    }
    ir_rewriter rewriter = {&p.builder, NEW_ARRAY(memory, ir_value *, old->value_count), pad_node,
                            &p};
    ir_values parameters = ir_copy_parameters(&p.builder, old->main);
    ir_values results = ir_rewrite_inline(&rewriter, old->main, parameters);
    const ir_port *arguments = sized_ports(&p, exact->arguments, ir_parameters(old->main));
    ir_port *result_ports = sized_ports(&p, exact->results, old->main->results);
    p.made.module = ir_end_module(&p.builder, results);
    EACH (i, parameters) p.made.module->arguments[i] = arguments[i];
    p.made.module->results = result_ports;
    return p.made;
}

void ir_copy_corner(void *to, ir_type to_type, const void *from, ir_type from_type) {
    copy_corner(dtype_size(to_type.dtype), to_type.rank, to, to_type.dims, from, from_type.dims);
}
