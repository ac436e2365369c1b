/* Sorts a region's nodes so that like ops, which vectors can do together, are neighbours. */
#include "codegen/registers/order.h"

#include "codegen/fuse/passes.h"
#include "ir/query.h"

#include <stdlib.h>

static int compare_readiness(readiness a, readiness b) {
    if (a.controls != b.controls) return a.controls - b.controls;
    return a.costly != b.costly ? a.costly - b.costly : a.cheap - b.cheap;
}

/* What is not gathered may need what is, at the same readiness. */
static int by_turn(const void *first, const void *second) {
    const turn *a = first, *b = second;
    int order = compare_readiness(a->ready, b->ready);
    if (order) return order;
    if (a->kind != b->kind) return a->kind > b->kind ? -1 : 1;
    return a->position - b->position;
}

bool share_a_turn(const turn *a, const turn *b) {
    return a->kind && a->kind == b->kind && !compare_readiness(a->ready, b->ready);
}

/* Cheap ops are alike only if their operands come from like ops, so that lanes tend to line up.
 * Costly ones must have the same constant operands, for which there may be quicker code. */
static int64_t operand_trait(const ir_value *operand, bool is_costly) {
    if (!is_costly) return operand->node ? operand->node->op : IR_OP_COUNT;
    const void *element = ir_splat_element(operand);
    return element ? (int64_t)hash_bytes(element, (size_t)dtype_size(operand->type.dtype)).low : 0;
}

static uint64_t kind_of(const loop_survey *survey, const ir_node *node, bool is_costly) {
    int64_t traits[8] = {node->op, node->results.at[0]->type.dtype,
                         node->operands.at[0]->type.dtype, absorbed_operand(survey->fused, node)};
    EACH (i, node->operands) traits[4 + i] = operand_trait(node->operands.at[i], is_costly);
    uint64_t kind = hash_bytes(traits, sizeof traits).low;
    for (int i = 0; i < ir_ops[node->op].attrs; i++)
        EACH (j, node->attrs[i]) kind = kind * 31 + (uint64_t)node->attrs[i].at[j];
    return kind | 1;
}

static readiness operands_ready(const table *turns, const ir_region *region, ir_values operands) {
    readiness ready = {0};
    EACH (i, operands) {
        const ir_value *operand = operands.at[i];
        if (operand->region != region || !operand->node) continue;
        const turn *maker = table_find(turns, (const void *)&operand->node, sizeof operand->node);
        if (compare_readiness(maker->ready, ready) > 0) ready = maker->ready;
    }
    return ready;
}

turn_list order_turns(const loop_survey *survey, const ir_region *region, bool gathers_cheap) {
    arena *memory = survey->memory;
    int count = region->nodes.count;
    turn_list turns = {NEW_ARRAY(memory, turn, count), count, count};
    table by_node = {.memory = memory};
    int controls = 0;
    EACH (i, region->nodes) {
        const ir_node *node = region->nodes.at[i];
        turn *own = *table_slot(&by_node, (const void *)&node, sizeof node) = &turns.at[i];
        *own = (turn){node, .position = i};
        if (node->op == IR_WHILE || node->op == IR_CASE) {
            own->ready.controls = ++controls;
            own->waits_long = operands_ready(&by_node, region, node->operands).costly > 0;
            continue;
        }
        ir_values inputs = ir_join_values(memory, node->operands, ir_captures(memory, node));
        own->ready = operands_ready(&by_node, region, inputs);
        if (ir_class_of(node) != CLASS_ELEMENTWISE) continue;
        const ir_value *result = node->results.at[0];
        if (surveyed(survey, result).is_absorbed || !fits_registers(survey->fused->target, result))
            continue;
        bool is_costly = node_cost(node) >= COSTLY_OP;
        if (is_costly)
            own->ready = (readiness){own->ready.controls, own->ready.costly + 1, 0};
        else if (gathers_cheap)
            own->ready.cheap++;
        if (is_costly || gathers_cheap) own->kind = kind_of(survey, node, is_costly);
    }
    if (count) qsort(turns.at, (size_t)count, sizeof(turn), by_turn);
    return turns;
}
