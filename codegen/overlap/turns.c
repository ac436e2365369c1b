/* The order in which a region's collectives start. Time is counted in slow nodes along the longest
 * path. A collective that waits for such work starts when that is done. One that does not, such as
 * the gather of a weight, could start at once, but its result takes memory: it goes ahead of the
 * time at which it is needed only as far as a budget allows. */
#include "codegen/overlap/turns.h"

#include "ir/passes.h"
#include "support/integer.h"

#include <limits.h>
#include <stdlib.h>

typedef struct {
    int ready, needed; /* times */
} value_times;

typedef struct {
    const ir_node *node;
    int time, position;
} timed_transfer;

typedef LIST(timed_transfer) transfer_list;

typedef struct {
    arena *memory;
    value_times *times; /* by value id */
    int *turns;         /* by the id of a collective's first result */
    table *by_address;
} ordering;

int64_t growth_bytes(const ir_node *transfer) {
    const ir_value *result = transfer->results.at[0];
    return ir_bytes(result->type) - ir_bytes(transfer->operands.at[0]->type);
}

int64_t early_bytes_budget(const ir_region *region) {
    enum { LEAST_BUDGET_BYTES = 16 << 20 };
    int64_t largest = 0;
    EACH (i, region->nodes)
        if (is_transfer(region->nodes.at[i]))
            largest = max_i64(largest, growth_bytes(region->nodes.at[i]));
    return max_i64(2 * largest, LEAST_BUDGET_BYTES);
}

static int ready_time(const ordering *o, const ir_region *region, ir_values values) {
    int time = 0;
    EACH (i, values)
        if (values.at[i]->region == region)
            time = (int)max_i64(time, o->times[values.at[i]->id].ready);
    return time;
}

static void need_by(const ordering *o, ir_values values, int time) {
    EACH (i, values) {
        int *needed = &o->times[values.at[i]->id].needed;
        *needed = (int)min_i64(*needed, time);
    }
}

/* What a loop's body gives the next trip has its memory in any case, so it is needed at once. */
static transfer_list time_transfers(const ordering *o, const ir_region *region) {
    EACH (n, region->nodes) {
        const ir_node *node = region->nodes.at[n];
        int ready = ready_time(o, region, node_inputs(o->memory, node)) + !is_quick(node);
        EACH (i, node->results) o->times[node->results.at[i]->id] = (value_times){ready, INT_MAX};
    }
    if (region->parent) need_by(o, region->results, 0);
    transfer_list transfers = {0};
    for (int n = region->nodes.count - 1; n >= 0; n--) {
        const ir_node *node = region->nodes.at[n];
        ir_values inputs = node_inputs(o->memory, node);
        int time = ready_time(o, region, inputs);
        if (!time && is_quick(node)) {
            time = INT_MAX;
            EACH (i, node->results)
                time = (int)min_i64(time, o->times[node->results.at[i]->id].needed);
        }
        EACH (i, inputs)
            if (inputs.at[i]->region == region) need_by(o, IR_VALUES(inputs.at[i]), time);
        if (is_transfer(node)) PUSH(o->memory, transfers, (timed_transfer){node, time, n});
    }
    return transfers;
}

static int by_time(const void *a, const void *b) {
    const timed_transfer *x = a, *y = b;
    if (x->time != y->time) return x->time < y->time ? -1 : 1;
    return x->position - y->position;
}

/* Each that could start at once takes the time of the earliest with which it fits the budget. */
static void bring_forward(const ordering *o, const ir_region *region, transfer_list transfers) {
    int64_t budget = early_bytes_budget(region), bytes = 0;
    transfer_list unhindered = {0};
    int earliest = 0;
    EACH (i, transfers) {
        timed_transfer *own = &transfers.at[i];
        own->position = i;
        if (o->times[own->node->results.at[0]->id].ready) continue;
        PUSH(o->memory, unhindered, *own);
        bytes += max_i64(growth_bytes(own->node), 0);
        while (bytes > budget) bytes -= max_i64(growth_bytes(unhindered.at[earliest++].node), 0);
        own->time = earliest ? unhindered.at[earliest].time : 0;
    }
}

static void order_region(const ordering *o, const ir_region *region) {
    transfer_list transfers = time_transfers(o, region);
    if (transfers.count) {
        qsort(transfers.at, (size_t)transfers.count, sizeof *transfers.at, by_time);
        bring_forward(o, region, transfers);
        qsort(transfers.at, (size_t)transfers.count, sizeof *transfers.at, by_time);
    }
    EACH (i, transfers) o->turns[transfers.at[i].node->results.at[0]->id] = i;
    EACH (n, region->nodes)
        for (int r = 0; r < region->nodes.at[n]->region_count; r++)
            order_region(o, region->nodes.at[n]->regions[r]);
}

static bool give_turn(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                      ir_value **results) {
    if (!is_transfer(node)) return false;
    const ordering *o = rewriter->user;
    ir_node *built = ir_rewrite_node(rewriter, node, operands);
    built->spmd = COPY_ARRAY(o->memory, ir_spmd, node->spmd, 1);
    uintptr_t address = (uintptr_t)built->spmd;
    *table_slot(o->by_address, &address, sizeof address) = &o->turns[node->results.at[0]->id];
    EACH (i, built->results) results[i] = built->results.at[i];
    return true;
}

const ir_module *order_collectives(const ir_module *module, table *turns) {
    arena *memory = module->memory;
    ordering o = {memory, NEW_ARRAY(memory, value_times, module->value_count),
                  NEW_ARRAY(memory, int, module->value_count), turns};
    order_region(&o, module->main);
    return ir_rewrite(module, give_turn, &o);
}

int turn_of(const table *turns, const ir_node *transfer) {
    uintptr_t address = (uintptr_t)transfer->spmd;
    const int *turn = table_find(turns, &address, sizeof address);
    return turn ? *turn : INT_MAX;
}
