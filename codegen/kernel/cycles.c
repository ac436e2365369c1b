/* Estimates a kernel's time, to choose among ways of writing it and to size its blocks. */
#include "codegen/kernel/kernel.h"

#include "support/integer.h"

static double registers_of(const k_value *value) {
    return (double)ceil_divide((int64_t)value->lanes * dtype_size(value->dtype),
                               value->owner->target->vector_bytes);
}

static double access_cycles(const k_value *value) {
    const codegen_target *target = value->owner->target;
    const instruction_costs *costs = &target->costs.instruction;
    bool is_word = dtype_size(value->dtype) >= 4;
    bool stores = value->op == K_STORE;
    if (value->operands[1]->lanes > 1) {
        if (!is_word) return value->lanes * costs->narrow_lane_cycles;
        return value->lanes * (stores ? costs->scatter_lane_cycles : costs->gather_lane_cycles);
    }
    bool can_mask =
        target_has(target, HAS_MASK_REGISTERS) || (is_word && target_has(target, HAS_WORD_MASKS));
    if (value->operands[2] && !can_mask) return value->lanes * costs->masked_lane_cycles;
    return registers_of(value) * (stores ? costs->store_cycles : costs->load_cycles);
}

static double divide_cycles(const k_value *value) {
    const instruction_costs *costs = &value->owner->target->costs.instruction;
    int size = dtype_size(value->dtype);
    if (dtype_is(value->dtype, KIND_FLOAT))
        return costs->float_divide_cycles + costs->float_divide_byte_cycles * value->lanes * size;
    return costs->integer_divide_cycles * (size == 8 ? value->lanes : registers_of(value));
}

static double value_cycles(const k_value *value) {
    const instruction_costs *costs = &value->owner->target->costs.instruction;
    switch (value->op) {
    case K_CONSTANT:
    case K_LANE_CONSTANTS:
    case K_BITCAST:
    case K_VARIABLE:
    case K_GET:
    case K_SET: return 0;
    case K_LOAD:
    case K_STORE: return access_cycles(value);
    case K_SHUFFLE: return costs->shuffle_cycles * registers_of(value);
    case K_DIV:
    case K_REM:
    case K_SQRT: return divide_cycles(value);
    default:
        return value->lanes > 1 ? costs->vector_cycles * registers_of(value) : costs->scalar_cycles;
    }
}

static double trips_of(const k_block *block) {
    const k_value *control = block->control;
    if (block->trips) return (double)block->trips;
    if (control->op == K_IF) return control->number ? 0 : 1;
    if (control->op != K_FOR || control->operands[0]->op != K_CONSTANT ||
        control->operands[1]->op != K_CONSTANT)
        return 1;
    return (double)ceil_divide(control->operands[1]->number - control->operands[0]->number,
                               control->number);
}

static double block_cycles(const k_block *block) {
    double cycles = 0;
    EACH (i, block->values) {
        const k_value *value = block->values.at[i];
        if (value->body)
            cycles += value->owner->target->costs.instruction.branch_cycles +
                      trips_of(value->body) * block_cycles(value->body);
        else
            cycles += value_cycles(value);
    }
    return cycles;
}

double k_cycles(const kernel *k) {
    return block_cycles(k->top);
}

bool k_is_index_arithmetic(const k_value *value) {
    return value->lanes == 1 && value->dtype == WF_I64 && k_op_is(value->op, K_INDEXING);
}

bool k_is_bound_by_addresses(const k_block *body) {
    enum { FEW_TRIPS = 8, SHARE = 8 /* more than one cycle in so many */ };
    double cycles = 0;
    EACH (i, body->values)
        if (k_is_index_arithmetic(body->values.at[i])) cycles += value_cycles(body->values.at[i]);
    bool accumulates = false;
    EACH (i, body->values) accumulates |= body->values.at[i]->op == K_SET;
    return (accumulates || trips_of(body) > FEW_TRIPS) && cycles * SHARE > block_cycles(body);
}
