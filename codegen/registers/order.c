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

typedef struct {
    const loop_survey *survey;
    const ir_region *region;
    table turns;   /* by node */
    table results; /* the region's, by id */
    bool gathers_cheap;
} ordering;

static const turn *turn_of(const ordering *o, const ir_value *value) {
    if (value->region != o->region || !value->node) return NULL;
    return table_find(&o->turns, (const void *)&value->node, sizeof value->node);
}

/* Integer states are mostly counters, which never wait. */
static lateness lateness_of(const ordering *o, const ir_value *value) {
    if (turn_of(o, value)) return turn_of(o, value)->lateness;
    bool is_state = value->region == o->region && dtype_is(value->type.dtype, KIND_FLOAT);
    return is_state ? SOON_AFTER_STATE : NOT_OF_STATE;
}

static void wait_for(const ordering *o, turn *own, ir_values inputs) {
    EACH (i, inputs) {
        const turn *maker = turn_of(o, inputs.at[i]);
        if (maker && compare_readiness(maker->ready, own->ready) > 0) own->ready = maker->ready;
        if (lateness_of(o, inputs.at[i]) > own->lateness)
            own->lateness = lateness_of(o, inputs.at[i]);
    }
}

static bool chooses_result_late(const ordering *o, const ir_node *node) {
    const ir_value *result = node->results.at[0], *condition = node->operands.at[0];
    if (node->op != IR_SELECT || !table_find(&o->results, &result->id, sizeof result->id))
        return false;
    if (ir_is(condition, IR_BROADCAST)) condition = condition->node->operands.at[0];
    return ir_elements(condition->type) == 1 && lateness_of(o, condition) == LONG_AFTER_STATE;
}

static void place_elementwise(const ordering *o, turn *own) {
    const ir_value *result = own->node->results.at[0];
    if (surveyed(o->survey, result).is_absorbed ||
        !fits_registers(o->survey->fused->target, result))
        return;
    own->should_jump = chooses_result_late(o, own->node);
    if (node_cost(own->node) >= COSTLY_OP) {
        own->ready = (readiness){own->ready.controls, own->ready.costly + 1, 0};
        own->kind = kind_of(o->survey, own->node, true);
        if (own->lateness == SOON_AFTER_STATE) own->lateness = LONG_AFTER_STATE;
    } else if (o->gathers_cheap && !own->should_jump) {
        own->ready.cheap++;
        own->kind = kind_of(o->survey, own->node, false);
    }
}

turn_list order_turns(const loop_survey *survey, const ir_region *region, bool gathers_cheap) {
    arena *memory = survey->memory;
    int count = region->nodes.count;
    turn_list turns = {NEW_ARRAY(memory, turn, count), count, count};
    ordering o = {survey, region, {.memory = memory}, {.memory = memory}, gathers_cheap};
    EACH (i, region->results)
        *table_slot(&o.results, &region->results.at[i]->id, sizeof(int)) = region->results.at[i];
    int controls = 0;
    EACH (i, region->nodes) {
        const ir_node *node = region->nodes.at[i];
        turn *own = *table_slot(&o.turns, (const void *)&node, sizeof node) = &turns.at[i];
        *own = (turn){node, .position = i};
        wait_for(&o, own, node->operands);
        if (node->op == IR_WHILE || node->op == IR_CASE) {
            own->ready = (readiness){.controls = ++controls};
            own->should_jump = own->lateness == LONG_AFTER_STATE;
        } else if (ir_class_of(node) == CLASS_ELEMENTWISE) {
            place_elementwise(&o, own);
        } else {
            wait_for(&o, own, ir_captures(memory, node));
        }
    }
    if (count) qsort(turns.at, (size_t)count, sizeof(turn), by_turn);
    return turns;
}
