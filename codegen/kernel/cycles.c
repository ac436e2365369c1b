/* Estimates a kernel's time, to choose among ways of writing it and to size its blocks. */
#include "codegen/kernel/masks.h"

#include "support/integer.h"

#include <math.h>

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
    /* Such a mask is constant, or the same in all lanes. The store is a few narrower ones. */
    if (stores && value->operands[2] && !can_mask(target, value->dtype))
        return costs->store_in_pieces_cycles;
    return registers_of(value) * (stores ? costs->store_cycles : costs->load_cycles);
}

/* Whether each run of that many lanes is made of the same run of the two operands, or is a copy of
 * any one run. */
static bool stays_within(const k_value *shuffle, int run) {
    int lanes = shuffle->operands[0]->lanes;
    bool is_local = true, is_copied = true;
    for (int i = 0; i < shuffle->lanes; i++) {
        is_local &= shuffle->list[i] % lanes / run == i / run;
        is_copied &= shuffle->list[i] == shuffle->list[i - i % run] + i % run;
    }
    return is_local || is_copied;
}

static double shuffle_cycles(const k_value *value) {
    enum { CROSSING_FACTOR = 2 };
    const codegen_target *target = value->owner->target;
    int size = dtype_size(value->dtype);
    int64_t bytes = (int64_t)value->lanes * size;
    bool moves_freely = size >= (target_has(target, HAS_FULL_SHUFFLES) ? 2 : 4) ||
                        target_has(target, HAS_BYTE_SHUFFLES);
    bool is_first_lanes = true; /* which are in their register already */
    for (int i = 0; i < value->lanes; i++) is_first_lanes &= value->list[i] == i;
    if (is_first_lanes && value->lanes < value->operands[0]->lanes) return 0;
    double count = registers_of(value);
    if (!moves_freely && bytes > LOCAL_SHUFFLE_BYTES &&
        !stays_within(value, LOCAL_SHUFFLE_BYTES / size))
        count = (double)ceil_divide(CROSSING_FACTOR * bytes, LOCAL_SHUFFLE_BYTES);
    return count * target->costs.instruction.shuffle_cycles;
}

static double divide_cycles(const k_value *value) {
    const instruction_costs *costs = &value->owner->target->costs.instruction;
    int size = dtype_size(value->dtype);
    if (dtype_is(value->dtype, KIND_FLOAT))
        return costs->float_divide_cycles + costs->float_divide_byte_cycles * value->lanes * size;
    const k_value *divisor = value->operands[1];
    if (divisor->op == K_SPLAT) divisor = divisor->operands[0];
    if (divisor->op == K_CONSTANT && __builtin_popcountll((uint64_t)divisor->number) == 1)
        return value->lanes > 1 ? costs->vector_cycles * registers_of(value) : costs->scalar_cycles;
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
    case K_SHUFFLE: return shuffle_cycles(value);
    case K_DIV:
    case K_REM:
    case K_SQRT: return divide_cycles(value);
    default: break;
    }
    if (value->lanes == 1) return costs->scalar_cycles;
    double registers = registers_of(value);
    if (value->op == K_COMPARE || value->op == K_CONVERT)
        registers = fmax(registers, registers_of(value->operands[0]));
    return registers * costs->vector_cycles;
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

static double value_latency(const k_value *value) {
    enum { NARROW_BYTES = 16 }; /* within which a shuffle is no slower than arithmetic */
    const instruction_costs *costs = &value->owner->target->costs.instruction;
    switch (value->op) {
    case K_BITCAST:
    case K_GET:
    case K_SET: return 0;
    case K_LOAD: return costs->load_latency_cycles;
    case K_DIV:
    case K_REM:
    case K_SQRT: return costs->divide_latency_cycles;
    case K_EXTRACT: return value->number ? costs->shuffle_latency_cycles : 0;
    case K_SPLAT:
    case K_INSERT:
    case K_SHUFFLE:
        if (value->lanes * dtype_size(value->dtype) <= NARROW_BYTES) return costs->latency_cycles;
        return costs->shuffle_latency_cycles;
    default:
        return value->lanes > 1 || dtype_is(value->dtype, KIND_FLOAT) ? costs->latency_cycles : 1;
    }
}

static double serial_work(const k_value *value) {
    double cycles = value_cycles(value);
    if (cycles == 0 || !dtype_is(value->dtype, KIND_FLOAT)) return cycles;
    return fmax(cycles, value->owner->target->costs.instruction.scalar_float_cycles);
}

/* One trip of a loop, in cycles. */
typedef struct {
    int depth;
    double *ready; /* by id: since the trip began; -INFINITY if it need not wait for the last one */
    double work, longest_wait, inner_loops;
} trip_timing;

static double ready_time(const trip_timing *trip, const k_value *value) {
    double ready = -INFINITY;
    for (int i = value->op == K_SET; i < K_MAX_OPERANDS; i++) {
        const k_value *operand = value->operands[i];
        if (operand && (operand->block->depth >= trip->depth || operand->op == K_VARIABLE))
            ready = fmax(ready, trip->ready[operand->id]);
    }
    return ready + value_latency(value);
}

static double trip_cycles(const k_block *body, double *ready);

static void time_block(trip_timing *trip, const k_block *block) {
    EACH (i, block->values) {
        const k_value *value = block->values.at[i];
        if (value->op == K_IF) {
            if (!value->number) time_block(trip, value->body);
        } else if (value->body) {
            trip->inner_loops += trips_of(value->body) * trip_cycles(value->body, trip->ready);
        } else {
            double ready = ready_time(trip, value);
            /* What a jump decides is waited for only when the jump goes that way. */
            if (value->op == K_SET && block->depth > trip->depth) ready /= 2;
            trip->ready[value->op == K_SET ? value->operands[0]->id : value->id] = ready;
            if (value->op == K_SET) trip->longest_wait = fmax(trip->longest_wait, ready);
            trip->work += serial_work(value);
        }
    }
}

static double trip_cycles(const k_block *body, double *ready) {
    const double not_hidden = 0.5; /* of the shorter of the work and the wait, by the longer */
    EACH (i, body->values)
        if (body->values.at[i]->op == K_SET) ready[body->values.at[i]->operands[0]->id] = 0;
    trip_timing trip = {body->depth, ready};
    time_block(&trip, body);
    return fmax(trip.work, trip.longest_wait) + not_hidden * fmin(trip.work, trip.longest_wait) +
           trip.inner_loops;
}

double k_serial_cycles(const kernel *k) {
    return trip_cycles(k->top, NEW_ARRAY(k->memory, double, k->value_count));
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
