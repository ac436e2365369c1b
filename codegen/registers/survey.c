/* Decides whether a loop can be a scalar while.
 *
 * A large state must be changed only by small windows. Those are written as late as can be: before
 * an inner loop or a branch takes the array, or at the end of their region. Until then memory holds
 * an older version, and a read of a newer one selects between the window and that. The survey goes
 * through the nodes in the order of their code, to see that no version is read after it is gone. */
#include "codegen/registers/survey.h"

#include "codegen/fuse/passes.h"
#include "codegen/registers/order.h"
#include "ir/query.h"
#include "support/integer.h"

/* Sizes of values. Past these, the loops of ordinary stages are as quick, and less code. */
enum {
    MOST_VALUE_REGISTERS = 16,
    MOST_VALUE_ELEMENTS = 128,
    LEAST_VALUE_ELEMENTS = 32, /* that fit, however narrow the registers */
    MOST_REDUCED_REGISTERS = 64,
    MOST_SCATTERED_ELEMENTS = 64,
    MOST_TERMS_IN_TURN = 32, /* of a reduction or a scan that cannot be reordered */
};

/* In instructions. A branch that is mispredicted half of the time takes as long as the first. */
enum { MOST_COST_IN_VAIN = 48, MOST_UNROLLED_COST = 600, INDEXING_COST = 4 };

/* Unrolling a loop of these few trips makes its indices constants. */
enum { MOST_UNROLLED_TRIPS = 8 };

int lanes_of_type(const codegen_target *target, wf_dtype dtype) {
    if (!target_has(target, HAS_SIMD)) return 1;
    return target->vector_bytes / (int)max_i64(dtype_size(dtype), 4);
}

bool fits_registers(const codegen_target *target, const ir_value *value) {
    int64_t most = (int64_t)MOST_VALUE_REGISTERS * lanes_of_type(target, value->type.dtype);
    return ir_elements(value->type) <= clamp_i64(most, LEAST_VALUE_ELEMENTS, MOST_VALUE_ELEMENTS);
}

bool fits_scattering(const codegen_target *target, const ir_node *scatter) {
    return scatter->results.count == 1 && fits_registers(target, scatter->results.at[0]) &&
           fits_registers(target, scatter->operands.at[2]) &&
           ir_elements(scatter->operands.at[2]->type) <= MOST_SCATTERED_ELEMENTS;
}

int64_t most_reduced_elements(const codegen_target *target, wf_dtype dtype) {
    return (int64_t)MOST_REDUCED_REGISTERS * lanes_of_type(target, dtype);
}

/* The array, from outside the region or a parameter of it, from which small updates make its
 * result, in loops and branches too; or NULL. */
static const ir_value *before_writes(const ir_region *region, int index) {
    const ir_value *value = region->results.at[index];
    while (value && value->node && value->region == region) {
        const ir_node *node = value->node;
        int which = value->index;
        if (node->op == IR_CASE) {
            value = before_writes(node->regions[0], which);
            for (int r = 1; r < node->region_count; r++)
                if (before_writes(node->regions[r], which) != value) return NULL;
        } else if (node->op == IR_WHILE) {
            const ir_region *body = node->regions[1];
            if (before_writes(body, which) != body->parameters.at[which]) return NULL;
            value = node->operands.at[which];
        } else if (node->op == IR_RESHAPE ||
                   (node->op == IR_DYNAMIC_UPDATE_SLICE &&
                    ir_elements(node->operands.at[1]->type) <= MOST_VALUE_ELEMENTS)) {
            value = node->operands.at[0];
        } else {
            return NULL;
        }
    }
    return value;
}

const ir_value *previous_version(const ir_value *version) {
    if (ir_is(version, IR_CASE)) return before_writes(version->node->regions[0], version->index);
    return version->node->operands.at[version->index];
}

bool is_state_in_memory(const ir_node *loop, int index) {
    const ir_region *body = loop->regions[1];
    return ir_elements(loop->results.at[index]->type) > MOST_SCALAR_ELEMENTS &&
           before_writes(body, index) == body->parameters.at[index];
}

int absorbed_operand(const fusion *fused, const ir_node *node) {
    bool is_sum = node->op == IR_REDUCE && ir_combiner_op(node->regions[0]) == IR_ADD;
    if (!is_sum && node->op != IR_ADD && node->op != IR_SUBTRACT) return -1;
    for (int side = is_sum ? 0 : 1; side >= 0; side--) {
        const ir_value *operand = node->operands.at[side];
        wf_dtype dtype = operand->type.dtype;
        if (ir_is(operand, IR_MULTIPLY) && (dtype == WF_F32 || dtype == WF_F64) &&
            fused->facts[operand->id].uses == 1 && operand->region == node->results.at[0]->region)
            return side;
    }
    return -1;
}

surveyed_value surveyed(const loop_survey *survey, const ir_value *value) {
    const surveyed_value *found = table_find(&survey->values, &value->id, sizeof value->id);
    return found ? *found : (surveyed_value){0};
}

bool is_inlined(const loop_survey *survey, const ir_region *region) {
    return table_find(&survey->inlined, (const void *)&region, sizeof region) != NULL;
}

typedef struct {
    loop_survey *found;
    const codegen_target *target;
    int clock;           /* the last generation given */
    int *in_memory;      /* by array: the generation that memory holds */
    bool *is_read_whole; /* by array */
    bool is_refused;
    int loops; /* met so far, and not unrolled */
} surveyor;

static surveyed_value *entry_for(surveyor *s, const ir_value *value) {
    void **slot = table_slot(&s->found->values, &value->id, sizeof value->id);
    if (!*slot) *slot = NEW(s->found->memory, surveyed_value);
    return *slot;
}

static void mark_inlined(surveyor *s, const ir_region *region) {
    *table_slot(&s->found->inlined, (const void *)&region, sizeof region) = s->found;
}

static bool is_array(const surveyor *s, const ir_value *value) {
    return surveyed(s->found, value).home == HOME_ARRAY;
}

static bool is_outside(const surveyor *s, const ir_value *value) {
    return value->region->depth < s->found->loop->regions[0]->depth;
}

static void add_cost(surveyor *s, int64_t cost, int64_t scalar_cost) {
    s->found->cost += cost;
    s->found->scalar_cost += scalar_cost;
    s->is_refused |= s->found->cost > MOST_LOOP_COST;
}

static int64_t registers_for(const surveyor *s, const ir_value *value) {
    return ceil_divide(ir_elements(value->type), lanes_of_type(s->target, value->type.dtype));
}

static void add_cost_for_each(surveyor *s, const ir_value *value, int64_t cost) {
    add_cost(s, cost * registers_for(s, value), cost * ir_elements(value->type));
}

/* Of a copy in scratch. The constant part also keeps all of those within a GPU's shared memory. */
static void add_copy_cost(surveyor *s, const ir_value *value) {
    add_cost_for_each(s, value, 1);
    add_cost(s, 2 * INDEXING_COST, 2 * INDEXING_COST);
}

static void mark_loop_versions(surveyor *s, const ir_node *loop, int index, int array);

static void mark_versions(surveyor *s, const ir_region *region, int index, int array) {
    const ir_value *value = region->results.at[index];
    for (; value->node && value->region == region; value = previous_version(value)) {
        const ir_node *node = value->node;
        *entry_for(s, value) = (surveyed_value){HOME_ARRAY, array};
        if (node->op == IR_WHILE) mark_loop_versions(s, node, value->index, array);
        for (int r = 0; node->op == IR_CASE && r < node->region_count; r++)
            mark_versions(s, node->regions[r], value->index, array);
    }
}

static void mark_loop_versions(surveyor *s, const ir_node *loop, int index, int array) {
    *entry_for(s, loop->results.at[index]) = (surveyed_value){HOME_ARRAY, array};
    for (int r = 0; r < loop->region_count; r++)
        *entry_for(s, loop->regions[r]->parameters.at[index]) = (surveyed_value){HOME_ARRAY, array};
    mark_versions(s, loop->regions[1], index, array);
}

static void read_version(surveyor *s, const ir_value *version, int64_t elements) {
    surveyed_value own = surveyed(s->found, version);
    s->is_refused |= own.generation < s->in_memory[own.array];
    add_cost(s, ceil_divide(elements, 2), elements);
    for (; !s->is_refused && surveyed(s->found, version).generation > s->in_memory[own.array];
         version = previous_version(version))
        add_cost(s, INDEXING_COST * elements, INDEXING_COST * elements);
}

/* That many elements of the value are wanted at this point. */
static void read_part(surveyor *s, const ir_value *value, int64_t elements) {
    surveyed_value own = surveyed(s->found, value);
    if (s->is_refused || own.home == HOME_REGISTERS) return;
    if (own.home == HOME_ARRAY) {
        read_version(s, value, elements);
    } else if (is_outside(s, value)) {
        int64_t loads = min_i64(elements, ir_elements(value->type));
        add_cost(s, fits_registers(s->target, value) ? 0 : ceil_divide(loads, 2), 0);
    } else if (value->node->operands.count) {
        int64_t cost = own.is_absorbed ? 1 : 1 + elements * node_cost(value->node);
        add_cost(s, cost, cost);
        EACH (i, value->node->operands) read_part(s, value->node->operands.at[i], elements);
    }
}

/* An array that is small enough is better in registers, if anything reads all of it. */
static void read_whole(surveyor *s, const ir_value *value) {
    surveyed_value own = surveyed(s->found, value);
    if (own.home == HOME_ARRAY && fits_registers(s->target, value))
        s->is_read_whole[own.array] = true;
    else if (own.is_absorbed)
        EACH (i, value->node->operands) read_whole(s, value->node->operands.at[i]);
    else
        read_part(s, value, ir_elements(value->type));
}

static void hold(surveyor *s, const ir_value *value) {
    s->is_refused |= !fits_registers(s->target, value);
    s->found->largest = max_i64(s->found->largest, ir_elements(value->type));
    entry_for(s, value)->home = HOME_REGISTERS;
}

static void note_written(surveyor *s, const ir_value *version) {
    surveyed_value own = surveyed(s->found, version);
    s->in_memory[own.array] = own.generation;
}

/* A parameter or a result of a loop or a branch. */
static void visit_passed(surveyor *s, const ir_value *value) {
    if (!is_array(s, value)) {
        hold(s, value);
        return;
    }
    entry_for(s, value)->generation = ++s->clock;
    note_written(s, value);
}

static void visit_region(surveyor *s, const ir_region *region, const ir_node *receiver);

static void visit_while(surveyor *s, const ir_node *loop) {
    const loop_survey before = *s->found;
    int loops_before = s->loops;
    bool has_arrays = false;
    EACH (i, loop->operands) {
        bool is_version = is_array(s, loop->results.at[i]);
        has_arrays |= is_version;
        if (!is_version && fits_registers(s->target, loop->operands.at[i]))
            read_whole(s, loop->operands.at[i]);
    }
    for (int r = 0; r < loop->region_count; r++) {
        EACH (i, loop->operands) visit_passed(s, loop->regions[r]->parameters.at[i]);
        visit_region(s, loop->regions[r], r ? loop : NULL);
    }
    EACH (i, loop->results) visit_passed(s, loop->results.at[i]);
    add_cost(s, loop->results.count, loop->results.count);

    int64_t trips = ir_trip_count(loop);
    int64_t cost = s->found->cost - before.cost;
    bool is_short =
        trips >= 0 && trips <= MOST_UNROLLED_TRIPS && trips * cost <= MOST_UNROLLED_COST;
    if (is_short && loop != s->found->loop && !has_arrays && s->loops == loops_before) {
        mark_inlined(s, loop->regions[1]);
        add_cost(s, (trips - 1) * cost, (trips - 1) * (s->found->scalar_cost - before.scalar_cost));
    } else {
        s->loops++;
    }
}

static void visit_case(surveyor *s, const ir_node *node, bool should_jump) {
    int64_t cost_in_vain = 0;
    for (int r = 0; r < node->region_count && !s->is_refused; r++) {
        EACH (i, node->results)
            if (is_array(s, node->results.at[i]))
                note_written(s, previous_version(node->results.at[i]));
        int64_t cost_before = s->found->cost;
        int loops_before = s->loops;
        visit_region(s, node->regions[r], node);
        int64_t cost = s->found->cost - cost_before;
        bool is_cheap = s->loops == loops_before && cost_in_vain + cost <= MOST_COST_IN_VAIN;
        if (is_cheap && !should_jump) {
            mark_inlined(s, node->regions[r]);
            cost_in_vain += cost;
        }
        add_cost(s, 1, 1);
    }
    EACH (i, node->results) {
        visit_passed(s, node->results.at[i]);
        if (!s->is_refused && !is_array(s, node->results.at[i]))
            add_cost_for_each(s, node->results.at[i], 1);
    }
}

/* An op with a region of scalars. Returns the cost of one call of that. */
static int64_t visit_combining(surveyor *s, const ir_node *node) {
    EACH (i, node->operands) read_whole(s, node->operands.at[i]);
    EACH (i, node->results) hold(s, node->results.at[i]);
    ir_values captures = ir_captures(s->found->memory, node);
    EACH (i, captures) read_whole(s, captures.at[i]);
    int64_t cost = 0;
    EACH (i, node->regions[0]->nodes) cost += node_cost(node->regions[0]->nodes.at[i]);
    return cost;
}

static void visit_scatter(surveyor *s, const ir_node *node) {
    s->is_refused |= !fits_scattering(s->target, node);
    if (s->is_refused) return;
    int64_t updates = ir_elements(node->operands.at[2]->type);
    int64_t cost = (visit_combining(s, node) + INDEXING_COST) * updates;
    add_cost(s, cost, cost);
    add_copy_cost(s, node->results.at[0]);
}

static void visit_reduction(surveyor *s, const ir_node *node) {
    const ir_value *terms = node->operands.at[0];
    int64_t elements = ir_elements(terms->type);
    int64_t in_turn = 1;
    if (node->op == IR_CUMULATIVE)
        in_turn = terms->type.dims[ir_attr(node, CUMULATIVE_DIMENSION)];
    else if (ir_combiner_op(node->regions[0]) == IR_OP_COUNT)
        in_turn = elements / max_i64(ir_elements(node->results.at[0]->type), 1);
    s->is_refused |= !elements || elements > most_reduced_elements(s->target, terms->type.dtype) ||
                     in_turn > MOST_TERMS_IN_TURN;
    if (s->is_refused) return;
    s->found->largest = max_i64(s->found->largest, elements);
    int64_t cost = visit_combining(s, node);
    add_cost(s, (cost + 2) * max_i64(registers_for(s, terms), in_turn), cost * elements);
}

static void visit_version(surveyor *s, const ir_node *node) {
    int generation = surveyed(s->found, node->operands.at[0]).generation;
    if (node->op == IR_DYNAMIC_UPDATE_SLICE) {
        generation = ++s->clock;
        const ir_value *window = node->operands.at[1];
        s->is_refused |= !fits_registers(s->target, window);
        read_whole(s, window);
        add_cost_for_each(s, window, 2);
    }
    entry_for(s, node->results.at[0])->generation = generation;
}

/* If `shares_code`, an op before it has paid for a vector that has room for this one. */
static void visit_small(surveyor *s, const ir_node *node, bool shares_code) {
    const ir_value *result = node->results.at[0];
    int64_t elements = ir_elements(result->type);
    bool is_indexing = node->op == IR_DYNAMIC_SLICE || node->op == IR_GATHER;
    EACH (i, node->operands) {
        const ir_value *operand = node->operands.at[i];
        bool is_sliced = i == 0 && (is_indexing || node->op == IR_SLICE);
        if (is_sliced || !fits_registers(s->target, operand))
            read_part(s, operand, elements);
        else
            read_whole(s, operand);
    }
    EACH (i, node->results) hold(s, node->results.at[i]);
    if (is_indexing && surveyed(s->found, node->operands.at[0]).home == HOME_REGISTERS) {
        entry_for(s, node->operands.at[0])->is_indexed = true;
        add_copy_cost(s, node->operands.at[0]);
    }
    if (node->op == IR_GATHER)
        add_cost(s, INDEXING_COST * elements, INDEXING_COST * elements);
    else if (ir_class_of(node) != CLASS_LAYOUT)
        add_cost_for_each(s, result, shares_code ? 2 : node_cost(node));
    else if (node->op != IR_RESHAPE && elements > 1)
        add_cost(s, registers_for(s, result), 0);
}

static void visit_turn(surveyor *s, const turn *next, bool shares_code) {
    const ir_node *node = next->node;
    ir_class op_class = ir_class_of(node);
    bool is_plain = op_class == CLASS_ELEMENTWISE || op_class == CLASS_LAYOUT ||
                    node->op == IR_DYNAMIC_UPDATE_SLICE || node->op == IR_STORE ||
                    node->op == IR_BARRIER;
    bool are_small = true;
    EACH (i, node->results) are_small &= fits_registers(s->target, node->results.at[i]);
    if (node->op == IR_WHILE)
        visit_while(s, node);
    else if (node->op == IR_CASE)
        visit_case(s, node, next->should_jump);
    else if (node->op == IR_REDUCE || node->op == IR_CUMULATIVE)
        visit_reduction(s, node);
    else if (node->op == IR_SCATTER)
        visit_scatter(s, node);
    else if (!is_plain || !node->results.count)
        s->is_refused |= op_class != CLASS_SOURCE && node->op != IR_UNDEFINED;
    else if (is_array(s, node->results.at[0]))
        visit_version(s, node);
    else if (!are_small)
        s->is_refused |= node->op == IR_STORE || node->op == IR_BARRIER;
    else if (!surveyed(s->found, node->results.at[0]).is_absorbed)
        visit_small(s, node, shares_code);
}

/* `receiver` has the results that the region's become, or is NULL for a condition. */
static void visit_region(surveyor *s, const ir_region *region, const ir_node *receiver) {
    enum { MOST_NODES = 4 * MOST_LOOP_COST }; /* most of which cost nothing */
    s->is_refused |= region->nodes.count > MOST_NODES;
    if (s->is_refused) return;
    EACH (i, region->nodes) {
        const ir_node *node = region->nodes.at[i];
        int side = absorbed_operand(s->found->fused, node);
        if (side >= 0) entry_for(s, node->operands.at[side])->is_absorbed = true;
    }
    turn_list turns = order_turns(s->found, region, false);
    int spare_lanes = 0; /* of the vector that like costly ops on scalars are filling */
    for (int i = 0; i < turns.count && !s->is_refused; i++) {
        const turn *next = &turns.at[i];
        if (!i || !share_a_turn(next, next - 1)) spare_lanes = 0;
        const ir_value *result = next->kind ? next->node->results.at[0] : NULL;
        bool is_packed =
            result && ir_elements(result->type) == 1 && dtype_is(result->type.dtype, KIND_FLOAT);
        visit_turn(s, next, is_packed && spare_lanes);
        if (is_packed && !spare_lanes) spare_lanes = lanes_of_type(s->target, result->type.dtype);
        spare_lanes -= is_packed;
    }
    EACH (i, region->results) {
        if (receiver && is_array(s, receiver->results.at[i])) continue;
        s->is_refused |= !fits_registers(s->target, region->results.at[i]);
        if (!s->is_refused) read_whole(s, region->results.at[i]);
    }
}

/* Of the states in `is_read_whole`, none is kept in memory. More may be added to it. */
static loop_survey *try_survey(arena *memory, const fusion *fused, const ir_node *loop,
                               bool *is_read_whole) {
    loop_survey *found = NEW(memory, loop_survey);
    *found = (loop_survey){memory, fused, loop, {.memory = memory}, {.memory = memory}};
    surveyor s = {found, fused->target, .in_memory = NEW_ARRAY(memory, int, loop->results.count),
                  .is_read_whole = is_read_whole};
    EACH (i, loop->results) {
        ir_type type = loop->results.at[i]->type;
        found->single_floats += ir_elements(type) == 1 && dtype_is(type.dtype, KIND_FLOAT);
        if (!is_read_whole[i] && is_state_in_memory(loop, i)) mark_loop_versions(&s, loop, i, i);
    }
    visit_while(&s, loop);
    return s.is_refused ? NULL : found;
}

static int count_true(const bool *flags, int count) {
    int found = 0;
    for (int i = 0; i < count; i++) found += flags[i];
    return found;
}

loop_survey *survey_loop(arena *memory, const fusion *fused, const ir_node *loop) {
    int count = loop->results.count;
    bool *is_read_whole = NEW_ARRAY(memory, bool, count);
    for (;;) {
        int known = count_true(is_read_whole, count);
        loop_survey *found = try_survey(memory, fused, loop, is_read_whole);
        if (count_true(is_read_whole, count) == known) return found;
    }
}

bool is_scalar_while(const ir_node *node, const fusion *fused) {
    if (node->op != IR_WHILE) return false;
    arena *memory = arena_child(fused->memory);
    bool fits = survey_loop(memory, fused, node) != NULL;
    arena_release(memory);
    return fits;
}
