/* The partitioner's account of itself, as text, JSON or DOT. */
#include "shard/shard.h"

#include "ir/query.h"
#include "shard/traffic.h"

#include <string.h>

typedef struct {
    const ir_module *module;
    arena *memory;
    text out;
    traffic_summary traffic;
    plan_facts planned;
    LIST(const ir_mesh *) meshes;
} report;

typedef struct {
    const char *name, *spec, *mesh; /* the last two are NULL if nothing is sharded */
    ir_type_text type, block;
} port_row;

typedef struct {
    const char *op, *axes, *mesh, *types, *source, *reason;
} collective_row;

static int port_count(const report *page, bool results) {
    return results ? page->module->main->results.count : page->module->main->parameters.count;
}

static port_row describe_port(const report *page, bool result, int index) {
    const ir_module *module = page->module;
    const ir_port *port = result ? &module->results[index] : &module->arguments[index];
    ir_type block = (result ? module->main->results.at : module->main->parameters.at)[index]->type;
    port_row row = {port->name,
                    .type = ir_type_name(module->partitions ? port->global_type : block),
                    .block = ir_type_name(block)};
    if (!row.name) row.name = arena_format(page->memory, "%d", index);
    if (port->sharding) {
        row.spec = ir_sharding_text(page->memory, port->sharding);
        row.mesh = ir_mesh_text(page->memory, port->sharding->mesh);
    }
    return row;
}

static const char *short_name(ir_op op) {
    return strchr(ir_ops[op].name, '.') + 1;
}

static const char *types_text(arena *memory, ir_values values) {
    text types = {.memory = memory};
    EACH (i, values)
        text_format(&types, "%s%s", i ? ", " : "", ir_type_name(values.at[i]->type).text);
    return text_string(&types);
}

static const char *source_text(arena *memory, ir_location location) {
    return location.file ? arena_format(memory, "%s:%d", location.file, location.line) : "";
}

static collective_row describe_collective(const report *page, const ir_node *node) {
    const ir_spmd *spmd = node->spmd;
    collective_row row = {short_name(node->op),
                          "",
                          "",
                          types_text(page->memory, node->operands),
                          source_text(page->memory, node->location),
                          spmd->reason ? spmd->reason : "the program asks for it"};
    if (spmd->groups.count) {
        row.axes = arena_format(page->memory, "groups of %lld", (long long)spmd->group_size);
    } else {
        row.axes = ir_axes_text(page->memory, spmd->mesh, spmd->axes);
        row.mesh = ir_mesh_text(page->memory, spmd->mesh);
    }
    if (node->operands.count > 1)
        row.reason = arena_format(page->memory, "%s; %d more share the collective", row.reason,
                                  node->operands.count - 1);
    return row;
}

static void note_mesh(report *page, const ir_mesh *mesh) {
    EACH (i, page->meshes)
        if (ir_mesh_equal(page->meshes.at[i], mesh)) return;
    if (mesh) PUSH(page->memory, page->meshes, mesh);
}

static void find_meshes(report *page) {
    for (int result = 0; result < 2; result++)
        for (int i = 0; i < port_count(page, result); i++) {
            const ir_port *port = result ? &page->module->results[i] : &page->module->arguments[i];
            if (port->sharding) note_mesh(page, port->sharding->mesh);
        }
    EACH (i, page->traffic.collectives)
        note_mesh(page, page->traffic.collectives.at[i].node->spmd->mesh);
}

static const char *bytes_text(const report *page, double bytes) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    if (bytes < 1024) return arena_format(page->memory, "%.0f B", bytes);
    int unit = 0;
    for (bytes /= 1024; bytes >= 1024 && unit < 3; unit++) bytes /= 1024;
    return arena_format(page->memory, "%.1f %s", bytes, units[unit]);
}

/* Axes are ambiguous only where there are several meshes. */
static const char *on_mesh(const report *page, const char *mesh) {
    return page->meshes.count > 1 && *mesh ? arena_format(page->memory, " of %s", mesh) : "";
}

static void write_text_ports(report *page, bool results) {
    text_format(&page->out, "\n%s\n", results ? "results" : "arguments");
    for (int i = 0; i < port_count(page, results); i++) {
        port_row row = describe_port(page, results, i);
        text_format(&page->out, "  %-4s %s", row.name, row.type.text);
        if (row.spec)
            text_format(&page->out, " as [%s]%s, in blocks of %s", row.spec,
                        on_mesh(page, row.mesh), row.block.text);
        text_format(&page->out, "\n");
    }
}

static void write_text_collective(report *page, traffic_item item) {
    collective_row row = describe_collective(page, item.node);
    text_format(&page->out, "  %s of %s over %s%s: %s", row.op, row.types, row.axes,
                on_mesh(page, row.mesh), bytes_text(page, item.bytes));
    if (item.times != 1) text_format(&page->out, ", %.0f times", item.times);
    if (item.inexact) text_format(&page->out, ", whenever its loop or branch runs");
    text_format(&page->out, "\n    %s%s%s\n", row.source, *row.source ? ": " : "", row.reason);
}

static void write_text(report *page) {
    const traffic_summary *traffic = &page->traffic;
    if (!page->module->partitions)
        text_format(&page->out, "nothing was sharded: %s\n", shard_why_not(page->module));
    EACH (i, page->meshes)
        text_format(&page->out, "mesh %s: %lld devices%s\n",
                    ir_mesh_text(page->memory, page->meshes.at[i]),
                    (long long)page->meshes.at[i]->size,
                    page->meshes.at[i]->device_ids ? ", in an order of its own" : "");
    write_text_ports(page, false);
    write_text_ports(page, true);
    text_format(&page->out, "\ncollectives: %d, in which a device receives %s a call\n",
                traffic->collectives.count, bytes_text(page, traffic->bytes));
    EACH (i, traffic->collectives) write_text_collective(page, traffic->collectives.at[i]);
    if (page->planned.hidden.count) text_format(&page->out, "\nhidden behind other work\n");
    EACH (i, page->planned.hidden) {
        hidden_collective item = page->planned.hidden.at[i];
        text_format(&page->out, "  %s%s%s: %.0f MFLOP\n", item.name, *item.source ? " at " : "",
                    item.source, 1e-6 * item.flops);
    }
    text_format(&page->out,
                "\nmemory of a device\n  arguments    %s\n  results      %s\n  constants    %s\n",
                bytes_text(page, traffic->arguments), bytes_text(page, traffic->results),
                bytes_text(page, traffic->constants));
    if (page->planned.why_not) {
        text_format(&page->out, "  temporaries  unknown: %s\n", page->planned.why_not);
        return;
    }
    text_format(&page->out, "  temporaries  %s, and %s for each thread\n",
                bytes_text(page, (double)page->planned.workspace_bytes),
                bytes_text(page, (double)page->planned.scratch_bytes));
}

static void write_field(report *page, const char *before, const char *key, const char *value) {
    text_format(&page->out, "%s\"%s\": ", before, key);
    if (value)
        text_quoted(&page->out, value);
    else
        text_format(&page->out, "null");
}

static void write_json_ports(report *page, bool results) {
    text_format(&page->out, ",\n \"%s\": [", results ? "results" : "arguments");
    for (int i = 0; i < port_count(page, results); i++) {
        port_row row = describe_port(page, results, i);
        write_field(page, i ? ",\n  {" : "\n  {", "name", row.name);
        write_field(page, ", ", "type", row.type.text);
        write_field(page, ", ", "mesh", row.mesh);
        write_field(page, ", ", "sharding", row.spec);
        write_field(page, ", ", "block", row.block.text);
        text_format(&page->out, "}");
    }
    text_format(&page->out, "]");
}

static void write_json(report *page) {
    const traffic_summary *traffic = &page->traffic;
    int64_t devices = page->module->partitions;
    text_format(&page->out, "{\"devices\": %lld", (long long)(devices ? devices : 1));
    write_field(page, ", ", "not_sharded", devices ? NULL : shard_why_not(page->module));
    write_json_ports(page, false);
    write_json_ports(page, true);
    text_format(&page->out, ",\n \"collectives\": [");
    EACH (i, traffic->collectives) {
        traffic_item item = traffic->collectives.at[i];
        collective_row row = describe_collective(page, item.node);
        write_field(page, i ? ",\n  {" : "\n  {", "op", row.op);
        write_field(page, ", ", "mesh", row.mesh);
        write_field(page, ", ", "axes", row.axes);
        write_field(page, ", ", "operands", row.types);
        text_format(&page->out, ", \"bytes\": %.0f, \"times\": %.0f, \"times_known\": %s",
                    item.bytes, item.times, item.inexact ? "false" : "true");
        write_field(page, ", ", "source", row.source);
        write_field(page, ", ", "reason", row.reason);
        text_format(&page->out, "}");
    }
    text_format(&page->out, "],\n \"hidden\": [");
    EACH (i, page->planned.hidden) {
        hidden_collective item = page->planned.hidden.at[i];
        write_field(page, i ? ",\n  {" : "\n  {", "name", item.name);
        write_field(page, ", ", "source", item.source);
        text_format(&page->out, ", \"flops\": %.0f}", item.flops);
    }
    text_format(&page->out,
                "],\n \"bytes\": %.0f,\n \"memory\": {\"arguments\": %.0f, \"results\": %.0f, "
                "\"constants\": %.0f, \"temporaries\": %lld, \"thread_temporaries\": %lld",
                traffic->bytes, traffic->arguments, traffic->results, traffic->constants,
                (long long)page->planned.workspace_bytes, (long long)page->planned.scratch_bytes);
    write_field(page, ", ", "not_planned", page->planned.why_not);
    text_format(&page->out, "}}\n");
}

/* A node goes by its first result. Sources, and scalars spread from them, would only clutter. */
static int dot_id(const ir_value *value) {
    return value->node ? value->node->results.at[0]->id : value->id;
}

static bool is_drawn(const ir_value *value) {
    return !ir_is(value, IR_CONSTANT) && !ir_splat_element(value);
}

static void write_dot_node(report *page, const char *id, const char *label, const char *style) {
    text_format(&page->out, "  %s [label=", id);
    text_quoted(&page->out, label);
    text_format(&page->out, "%s];\n", style);
}

static void write_dot_edges(report *page, ir_values from, const char *to, const char *style) {
    EACH (i, from)
        if (is_drawn(from.at[i]))
            text_format(&page->out, "  v%d -> %s%s;\n", dot_id(from.at[i]), to, style);
}

static void write_dot_region(report *page, const ir_region *region);

static void write_dot_op(report *page, const ir_node *node, const char *id) {
    const char *label = arena_format(page->memory, "%s\n%s", short_name(node->op),
                                     types_text(page->memory, node->results));
    bool moves = ir_class_of(node) == CLASS_COLLECTIVE && node->operands.count;
    if (moves) {
        collective_row row = describe_collective(page, node);
        label = arena_format(page->memory, "%s\nover %s: %s\n%s\n%s", label, row.axes,
                             bytes_text(page, traffic_bytes(node)), row.source, row.reason);
    }
    write_dot_node(page, id, label, moves ? ", style=filled, fillcolor=orange" : "");
    write_dot_edges(page, node->operands, id, "");
    for (int r = 0; ir_class_of(node) == CLASS_CONTROL && r < node->region_count; r++) {
        const ir_region *region = node->regions[r];
        text_format(&page->out, "  subgraph cluster_%s_%d {\n", id, r);
        EACH (i, region->parameters) {
            const ir_value *parameter = region->parameters.at[i];
            write_dot_node(page, arena_format(page->memory, "v%d", parameter->id),
                           ir_type_name(parameter->type).text, ", shape=ellipse");
        }
        write_dot_region(page, region);
        text_format(&page->out, "  }\n");
        write_dot_edges(page, region->results, id, " [style=dashed]");
    }
}

static void write_dot_region(report *page, const ir_region *region) {
    EACH (n, region->nodes) {
        const ir_node *node = region->nodes.at[n];
        if (!node->results.count) /* its place in the text is as good a name as any */
            write_dot_op(page, node, arena_format(page->memory, "n%zu", page->out.size));
        else if (is_drawn(node->results.at[0]))
            write_dot_op(page, node, arena_format(page->memory, "v%d", node->results.at[0]->id));
    }
}

static void write_dot_port(report *page, bool result, int index, const char *id) {
    port_row row = describe_port(page, result, index);
    const char *label = arena_format(page->memory, "%s %s\n%s [%s]", result ? "result" : "argument",
                                     row.name, row.type.text, row.spec ? row.spec : "");
    write_dot_node(page, id, label, ", shape=ellipse, style=filled, fillcolor=lightblue");
}

static void write_dot(report *page) {
    const ir_region *main = page->module->main;
    text_format(&page->out, "digraph program {\n  node [shape=box];\n");
    EACH (i, main->parameters)
        write_dot_port(page, false, i,
                       arena_format(page->memory, "v%d", main->parameters.at[i]->id));
    write_dot_region(page, main);
    EACH (i, main->results) {
        const char *id = arena_format(page->memory, "r%d", i);
        write_dot_port(page, true, i, id);
        write_dot_edges(page, IR_VALUES(main->results.at[i]), id, "");
    }
    text_format(&page->out, "}\n");
}

const char *shard_report(const ir_module *module, plan_facts planned, wf_format format) {
    report page = {
        module, module->memory, {.memory = module->memory}, traffic_measure(module), planned};
    find_meshes(&page);
    if (format == WF_FORMAT_JSON)
        write_json(&page);
    else if (format == WF_FORMAT_DOT)
        write_dot(&page);
    else
        write_text(&page);
    return text_string(&page.out);
}
