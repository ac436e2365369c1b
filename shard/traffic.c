/* Counting what a partitioned module moves and holds. */
#include "shard/traffic.h"

#include "ir/query.h"
#include "shard/route.h"

double traffic_bytes(const ir_node *node) {
    if (ir_class_of(node) != CLASS_COLLECTIVE) return 0;
    double bytes = 0;
    EACH (i, node->operands)
        bytes += route_bytes(node->op, (double)ir_bytes(node->operands.at[i]->type),
                             ir_group_size(node->spmd));
    return bytes;
}

static void measure_region(arena *memory, traffic_summary *summary, const ir_region *region,
                           traffic_item outer) {
    EACH (n, region->nodes) {
        const ir_node *node = region->nodes.at[n];
        if (node->op == IR_CONSTANT) summary->constants += (double)node->data_size;
        if (ir_class_of(node) == CLASS_COLLECTIVE && node->operands.count) {
            traffic_item item = {node, traffic_bytes(node), outer.times, outer.inexact};
            PUSH(memory, summary->collectives, item);
            summary->bytes += item.bytes * item.times;
        }
        int64_t trips = node->op == IR_WHILE ? ir_trip_count(node) : -1;
        traffic_item inner = {.times = outer.times * (double)(trips < 0 ? 1 : trips),
                              .inexact = outer.inexact || trips < 0};
        for (int r = 0; r < node->region_count; r++)
            measure_region(memory, summary, node->regions[r], inner);
    }
}

traffic_summary traffic_measure(const ir_module *module) {
    traffic_summary summary = {0};
    const ir_region *main = module->main;
    EACH (i, main->parameters) summary.arguments += (double)ir_bytes(main->parameters.at[i]->type);
    EACH (i, main->results) summary.results += (double)ir_bytes(main->results.at[i]->type);
    measure_region(module->memory, &summary, main, (traffic_item){.times = 1});
    return summary;
}
