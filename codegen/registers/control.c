/* The regions, loops and branches of a scalar while. */
#include "codegen/registers/emit.h"

#include "codegen/registers/writer.h"
#include "ir/counter.h"
#include "ir/query.h"

#include <math.h>

/* The elements of each of several values; NULL for those that are not in registers. */
typedef k_value ***value_elements;

typedef struct {
    int value, element;
} element_place;

/* A variable, and the elements that its lanes carry. */
typedef struct {
    k_value *variable;
    int count;
    element_place places[K_MAX_LANES];
} carrier;

/* The variables that take a node's results round its loop, or out of its branches. */
typedef struct {
    const ir_node *node;
    LIST(carrier) carriers;
} carriage;

static value_elements new_value_elements(const loop_writer *w, int count) {
    return NEW_ARRAY(w->k->memory, k_value **, count);
}

static bool is_array(const loop_writer *w, const ir_value *value) {
    return surveyed(w->survey, value).home == HOME_ARRAY;
}

static k_value *packed_for(const carrier *c, value_elements from) {
    k_value *lanes[K_MAX_LANES];
    EACH (lane, *c) lanes[lane] = from[c->places[lane].value][c->places[lane].element];
    return k_pack(lanes, c->count);
}

static void close_carrier(loop_writer *w, carriage *all, carrier *open, value_elements initial) {
    if (!open->count) return;
    open->variable = k_variable(packed_for(open, initial), k_packed_lanes(open->count));
    PUSH(w->k->memory, all->carriers, *open);
    open->count = 0;
}

static carriage declare_carriage(loop_writer *w, const ir_node *node, value_elements initial) {
    carriage all = {node};
    carrier singles[2] = {0}; /* of f32 and of f64 */
    EACH (i, node->results) {
        if (!initial[i]) continue;
        wf_dtype dtype = node->results.at[i]->type.dtype;
        int count = element_count(node->results.at[i]);
        int lanes = w->packing >= PACK_ARRAYS ? lanes_of_type(w->k->target, dtype) : 1;
        bool joins_others =
            w->packing >= PACK_LIKE_SCALARS && count == 1 && (dtype == WF_F32 || dtype == WF_F64);
        carrier own = {0};
        carrier *open = joins_others ? &singles[dtype == WF_F64] : &own;
        for (int element = 0; element < count; element++) {
            open->places[open->count++] = (element_place){i, element};
            if (open->count == lanes) close_carrier(w, &all, open, initial);
        }
        close_carrier(w, &all, &own, initial);
    }
    for (int i = 0; i < 2; i++) close_carrier(w, &all, &singles[i], initial);
    return all;
}

static void set_carriage(const carriage *all, value_elements from) {
    EACH (i, all->carriers)
        k_set(all->carriers.at[i].variable, packed_for(&all->carriers.at[i], from));
}

static value_elements get_carriage(const loop_writer *w, const carriage *all) {
    ir_values results = all->node->results;
    value_elements found = new_value_elements(w, results.count);
    EACH (i, results)
        if (!is_array(w, results.at[i])) found[i] = new_elements(w, element_count(results.at[i]));
    EACH (i, all->carriers) {
        const carrier *c = &all->carriers.at[i];
        k_value *vector = k_get(c->variable);
        EACH (lane, *c)
            found[c->places[lane].value][c->places[lane].element] = k_extract(vector, lane);
    }
    return found;
}

/* Parameters or results: arrays are in memory whenever they pass from one region to another. */
static void bind_passed(loop_writer *w, ir_values values, value_elements elements) {
    EACH (i, values) {
        if (is_array(w, values.at[i]))
            note_in_memory(w, values.at[i]);
        else
            hold_elements(w, values.at[i], elements[i]);
    }
}

/* Gives those of the values that go to `receiver` in registers, and then writes the others. */
static value_elements pass_on(loop_writer *w, ir_values values, const ir_node *receiver) {
    value_elements elements = new_value_elements(w, values.count);
    EACH (i, values)
        if (!is_array(w, receiver->results.at[i])) elements[i] = elements_of(w, values.at[i]);
    EACH (i, values)
        if (!elements[i]) write_version(w, values.at[i]);
    return elements;
}

static void select_by_jumping(loop_writer *w, const ir_node *node) {
    k_value *condition = elements_of(w, node->operands.at[0])[0];
    k_value **yes = elements_of(w, node->operands.at[1]),
            **no = elements_of(w, node->operands.at[2]);
    carriage all = declare_carriage(w, node, &no);
    k_if(condition, false);
    set_carriage(&all, &yes);
    k_end(w->k);
    bind_passed(w, node->results, get_carriage(w, &all));
}

static void emit_node(loop_writer *w, const ir_node *node);

static void emit_region(loop_writer *w, const ir_region *region) {
    turn_list turns = order_turns(w->survey, region, w->packing >= PACK_LIKE_SCALARS);
    for (int i = 0, count; i < turns.count; i += count) {
        const ir_node *node = turns.at[i].node;
        count = 1;
        while (i + count < turns.count && share_a_turn(&turns.at[i], &turns.at[i + count])) count++;
        if (ir_class_of(node) != CLASS_ELEMENTWISE)
            emit_node(w, node);
        else if (turns.at[i].should_jump)
            select_by_jumping(w, node);
        else if (surveyed(w->survey, node->results.at[0]).home == HOME_REGISTERS)
            emit_like_ops(w, &turns.at[i], count);
    }
}

static value_elements emit_trip(loop_writer *w, const ir_node *loop, value_elements state) {
    const ir_region *body = loop->regions[1];
    bind_passed(w, ir_parameters(body), state);
    emit_region(w, body);
    return pass_on(w, body->results, loop);
}

/* Counters are worked out from the number of the trip, whose range then spares indices a clamp. */
static void set_counters(loop_writer *w, const ir_node *loop, k_value *trip, value_elements state) {
    EACH (i, loop->results) {
        ir_counter counter;
        if (!ir_find_counter(loop, i, &counter)) continue;
        k_value *count = k_mul(trip, k_index(w->k, counter.step));
        state[i] = new_elements(w, 1);
        state[i][0] =
            k_convert(k_add(count, k_index(w->k, counter.start)), loop->results.at[i]->type.dtype);
    }
}

static value_elements emit_counted(loop_writer *w, const ir_node *loop, value_elements initial,
                                   int64_t trips) {
    EACH (i, loop->results)
        if (ir_find_counter(loop, i, &(ir_counter){0})) initial[i] = NULL;
    carriage all = declare_carriage(w, loop, initial);
    k_value *trip = k_for(k_index(w->k, 0), k_index(w->k, trips), 1);
    value_elements state = get_carriage(w, &all);
    set_counters(w, loop, trip, state);
    set_carriage(&all, emit_trip(w, loop, state));
    k_end(w->k);
    state = get_carriage(w, &all);
    set_counters(w, loop, k_index(w->k, trips), state);
    return state;
}

static value_elements emit_uncounted(loop_writer *w, const ir_node *loop, value_elements initial) {
    enum { GUESSED_TRIPS = 16 };
    const ir_region *condition = loop->regions[0];
    carriage all = declare_carriage(w, loop, initial);
    k_loop_about(w->k, GUESSED_TRIPS);
    value_elements state = get_carriage(w, &all);
    bind_passed(w, ir_parameters(condition), state);
    emit_region(w, condition);
    k_leave_unless(elements_of(w, condition->results.at[0])[0]);
    set_carriage(&all, emit_trip(w, loop, state));
    k_end(w->k);
    return get_carriage(w, &all);
}

static value_elements emit_loop(loop_writer *w, const ir_node *loop, value_elements state) {
    int64_t trips = ir_trip_count(loop);
    if (is_inlined(w->survey, loop->regions[1])) {
        for (int64_t trip = 0; trip < trips; trip++) {
            forget_region(w, loop->regions[1]);
            state = emit_trip(w, loop, state);
        }
        return state;
    }
    prepare_captures(w, loop);
    return trips < 0 ? emit_uncounted(w, loop, state) : emit_counted(w, loop, state, trips);
}

static k_value *is_taken(const ir_node *node, k_value *index, int branch) {
    ir_direction direction = branch == node->region_count - 1 ? IR_GE : IR_EQ;
    return k_compare(direction, k_bitcast(index, WF_U32), k_int(index->owner, WF_U32, branch));
}

static value_elements emit_branch(loop_writer *w, const ir_node *node, int branch) {
    emit_region(w, node->regions[branch]);
    return pass_on(w, node->regions[branch]->results, node);
}

/* Nothing traps, so a cheap branch is computed whether it is taken or not. Returns the results of
 * whichever of those is taken, and anything if none is. */
static value_elements emit_cheap_branches(loop_writer *w, const ir_node *node, k_value *index) {
    value_elements results = new_value_elements(w, node->results.count);
    k_value *outer = w->condition;
    for (int r = 0; r < node->region_count; r++) {
        if (!is_inlined(w->survey, node->regions[r])) continue;
        k_value *taken = is_taken(node, index, r);
        w->condition = k_and(outer, taken);
        value_elements given = emit_branch(w, node, r);
        EACH (i, node->results) {
            if (!given[i]) continue;
            int count = element_count(node->results.at[i]);
            if (results[i])
                given[i] = select_each(w, repeated(w, taken, count), count, given[i], results[i]);
            results[i] = given[i];
        }
    }
    w->condition = outer;
    return results;
}

static value_elements emit_case(loop_writer *w, const ir_node *node) {
    k_value *index = elements_of(w, node->operands.at[0])[0];
    EACH (i, node->results)
        if (is_array(w, node->results.at[i]))
            write_version(w, previous_version(node->results.at[i]));
    value_elements results = emit_cheap_branches(w, node, index);
    bool are_all_cheap = true;
    for (int r = 0; r < node->region_count; r++)
        are_all_cheap &= is_inlined(w->survey, node->regions[r]);
    if (are_all_cheap) return results;

    EACH (i, node->results) {
        const ir_value *result = node->results.at[i];
        if (results[i] || is_array(w, result)) continue;
        results[i] = repeated(w, k_bits(w->k, result->type.dtype, 0), element_count(result));
    }
    carriage all = declare_carriage(w, node, results);
    for (int r = 0; r < node->region_count; r++) {
        if (is_inlined(w->survey, node->regions[r])) continue;
        k_if(is_taken(node, index, r), false);
        set_carriage(&all, emit_branch(w, node, r));
        k_end(w->k);
    }
    return get_carriage(w, &all);
}

static void emit_node(loop_writer *w, const ir_node *node) {
    if (node->op == IR_WHILE)
        bind_passed(w, node->results, emit_loop(w, node, pass_on(w, node->operands, node)));
    else if (node->op == IR_CASE)
        bind_passed(w, node->results, emit_case(w, node));
    else if (surveyed(w->survey, node->results.at[0]).home != HOME_REGISTERS)
        return;
    else if (node->op == IR_REDUCE || node->op == IR_CUMULATIVE)
        emit_held_reduction(w, node);
    else if (node->op == IR_SCATTER)
        emit_held_scatter(w, node);
    else if (node->op == IR_DYNAMIC_UPDATE_SLICE)
        emit_held_update(w, node);
    else
        EACH (i, node->results)
            hold_elements(w, node->results.at[i], elements_of(w, node->results.at[i]));
}

static void emit_with(evaluator *e, const loop_survey *survey, packing how) {
    const ir_node *loop = survey->loop;
    loop_writer w = {e, e->k, survey, how, .held = {.memory = e->k->memory}};
    watch_evaluator(&w);
    value_elements state = new_value_elements(&w, loop->results.count);
    EACH (i, loop->results) {
        const ir_value *result = loop->results.at[i];
        if (is_array(&w, result)) continue;
        if (is_state_in_memory(loop, i))
            state[i] = load_elements(&w, evaluator_buffer(e, result), result->type);
        else
            state[i] = elements_of(&w, loop->operands.at[i]);
    }
    state = emit_loop(&w, loop, state);
    EACH (i, loop->results) {
        const ir_value *result = loop->results.at[i];
        if (state[i]) store_elements(&w, evaluator_buffer(e, result), result->type, state[i]);
    }
    e->supply = NULL;
}

/* In cycles. An instruction's share of LLVM's time is spread over some thousands of calls. */
static double estimate(const evaluator *e, const loop_survey *survey, packing how) {
    enum { CYCLES_TO_COMPILE = 20 };
    arena *memory = arena_child(e->k->memory);
    evaluator *trial = evaluator_create(memory, e->fused, e->stage);
    emit_with(trial, survey, how);
    k_finish(trial->k);
    double cycles = k_serial_cycles(trial->k) + CYCLES_TO_COMPILE * trial->k->value_count;
    arena_release(memory);
    return cycles;
}

/* Vectors do less work, but each shuffle makes the next trip wait. */
static packing choose_packing(const evaluator *e, const loop_survey *survey) {
    enum { MANY_SCALARS = 8 };
    if (!target_has(e->k->target, HAS_SIMD)) return PACK_COSTLY_OPS;
    bool has_arrays = survey->largest > 1;
    packing first = survey->scalar_cost <= MOST_LOOP_COST ? PACK_COSTLY_OPS : PACK_ARRAYS;
    packing last = has_arrays ? PACK_ARRAYS : first;
    if (survey->single_floats >= MANY_SCALARS) last = PACK_LIKE_SCALARS;
    packing best = first;
    double least = INFINITY;
    for (packing how = first; how <= last && first != last; how++) {
        double cycles = estimate(e, survey, how);
        if (cycles >= least) continue;
        best = how;
        least = cycles;
    }
    return best;
}

void emit_scalar_while(evaluator *e) {
    static const char *const notes[] = {"elements apart", "arrays in vectors",
                                        "like scalars in vectors"};
    arena *memory = arena_child(e->k->memory);
    const loop_survey *survey = survey_loop(memory, e->fused, e->stage->node);
    packing how = choose_packing(e, survey);
    k_note(e->k, notes[how]);
    emit_with(e, survey, how);
    arena_release(memory);
}
