/* Where a scalar while's values are, and how they go between registers and memory. */
#include "codegen/registers/writer.h"

#include "codegen/element/layout.h"
#include "ir/query.h"
#include "support/integer.h"

typedef struct {
    k_value **elements; /* NULL for a version of an array */
    int writes;         /* the writer's, when they were computed */
    k_value *copy;      /* in scratch, for indices that are known only at run time */
    const k_block *copied_in;
    bool is_in_memory; /* of a version */
} held_value;

static held_value *find_held(const loop_writer *w, const ir_value *value) {
    return table_find(&w->held, &value->id, sizeof value->id);
}

static void set_held(loop_writer *w, const ir_value *value, held_value held) {
    *table_slot(&w->held, &value->id, sizeof value->id) =
        COPY_ARRAY(w->k->memory, held_value, &held, 1);
}

void hold_elements(loop_writer *w, const ir_value *value, k_value **elements) {
    set_held(w, value, (held_value){elements, w->writes});
}

void note_in_memory(loop_writer *w, const ir_value *version) {
    set_held(w, version, (held_value){.is_in_memory = true});
    w->writes++;
}

void forget_region(loop_writer *w, const ir_region *region) {
    w->e->known = (table){.memory = w->k->memory};
    EACH (n, region->nodes) {
        const ir_node *node = region->nodes.at[n];
        EACH (i, node->results) *table_slot(&w->held, &node->results.at[i]->id, sizeof(int)) = NULL;
        for (int r = 0; r < node->region_count; r++) forget_region(w, node->regions[r]);
    }
}

/* How many of a run of elements the next access takes. No mask is used, since a load cannot take
 * its data from a masked store that is still under way. */
static int piece_length(const loop_writer *w, wf_dtype dtype, int run) {
    if (w->packing < PACK_ARRAYS) return 1;
    int length = lanes_of_type(w->k->target, dtype);
    while (length > run) length /= 2;
    return length;
}

static k_address run_at(k_value *buffer, k_value *offset, int length) {
    return (k_address){buffer, offset, .stride = 1, .lanes = length};
}

static void load_run(loop_writer *w, wf_dtype dtype, k_value *buffer, k_value *offset, int run,
                     k_value **out) {
    for (int at = 0, length; at < run; at += length) {
        length = piece_length(w, dtype, run - at);
        k_value *piece = k_load(dtype, run_at(buffer, k_add(offset, k_index(w->k, at)), length));
        for (int lane = 0; lane < length; lane++) out[at + lane] = k_extract(piece, lane);
    }
}

/* A store that is not to be made writes back what is there, which needs no jump. */
static void store_run(loop_writer *w, k_value *buffer, k_value *offset, int run,
                      k_value *const *elements, k_value *condition) {
    for (int at = 0, length; at < run; at += length) {
        length = piece_length(w, elements[at]->dtype, run - at);
        if (k_pack_cost(elements + at, length) >= length - 1) length = 1;
        k_address address = run_at(buffer, k_add(offset, k_index(w->k, at)), length);
        k_value *piece = k_pack(elements + at, length);
        if (condition) piece = k_select(condition, piece, k_load(piece->dtype, address));
        k_store(address, piece);
    }
}

k_value **load_elements(loop_writer *w, k_value *buffer, ir_type type) {
    k_value **elements = new_elements(w, ir_elements(type));
    load_run(w, type.dtype, buffer, k_index(w->k, 0), (int)ir_elements(type), elements);
    return elements;
}

void store_elements(loop_writer *w, k_value *buffer, ir_type type, k_value *const *elements) {
    store_run(w, buffer, k_index(w->k, 0), (int)ir_elements(type), elements, NULL);
}

/* The offset, less any constant that is added last. That goes to `constant`. */
static const k_value *offset_base(const k_value *offset, int64_t *constant) {
    *constant = offset->number;
    if (offset->op == K_CONSTANT) return NULL;
    bool adds_constant = offset->op == K_ADD && offset->operands[1]->op == K_CONSTANT;
    *constant = adds_constant ? offset->operands[1]->number : 0;
    return adds_constant ? offset->operands[0] : offset;
}

/* Whether the load would give the same if it were made again now. */
static bool is_plain_load(const k_value *x, int first_fresh_id) {
    if (x->op != K_LOAD || x->operands[2]) return false;
    k_op buffer = x->operands[0]->op;
    return buffer == K_CONSTANT_BUFFER || (buffer == K_BUFFER && x->id >= first_fresh_id);
}

static bool loads_next_element(const k_value *load, const k_value *before) {
    int64_t at, before_at;
    return load->operands[0] == before->operands[0] &&
           offset_base(load->operands[1], &at) == offset_base(before->operands[1], &before_at) &&
           at == before_at + 1;
}

static void widen_loads(loop_writer *w, k_value **elements, int count, int first_fresh_id) {
    for (int at = 0, run; at < count; at += run) {
        const k_value *first = elements[at];
        run = 1;
        if (!is_plain_load(first, first_fresh_id)) continue;
        while (at + run < count && is_plain_load(elements[at + run], first_fresh_id) &&
               loads_next_element(elements[at + run], elements[at + run - 1]))
            run++;
        if (run > 1)
            load_run(w, first->dtype, first->operands[0], first->operands[1], run, elements + at);
    }
}

k_value **elements_of(loop_writer *w, const ir_value *value) {
    const held_value *held = find_held(w, value);
    if (held && surveyed(w->survey, value).home == HOME_REGISTERS) return held->elements;
    int count = element_count(value);
    k_value **elements = new_elements(w, count);
    int first_fresh_id = w->k->value_count;
    for (int at = 0; at < count; at++) {
        affine index[WF_MAX_RANK];
        affine_unflatten(&w->e->space, affine_constant(at), ir_shape(value->type), index);
        elements[at] = evaluate(w->e, value, index, NULL);
    }
    if (w->packing >= PACK_ARRAYS) widen_loads(w, elements, count, first_fresh_id);
    return elements;
}

static k_value *copy_in_scratch(loop_writer *w, const ir_value *value, held_value *held) {
    if (held->copy && held->copied_in->open) return held->copy;
    held->copy = k_scratch(w->k, ir_bytes(value->type));
    held->copied_in = w->k->current;
    store_elements(w, held->copy, value->type, held->elements);
    return held->copy;
}

/* Whether an element is as well found through the value's operand, which must not have changed. */
static bool is_seen_through(const loop_writer *w, const ir_value *value, const held_value *held) {
    if (!ir_is(value, IR_RESHAPE) && !ir_is(value, IR_SLICE) && !ir_is(value, IR_DYNAMIC_SLICE) &&
        !ir_is(value, IR_TRANSPOSE) && !ir_is(value, IR_BROADCAST))
        return false;
    const ir_value *operand = value->node->operands.at[0];
    return held->writes == w->writes || surveyed(w->survey, operand).home == HOME_REGISTERS ||
           operand->region->depth < w->survey->loop->regions[0]->depth;
}

void prepare_captures(loop_writer *w, const ir_node *loop) {
    w->writes++;
    ir_values captures = ir_captures(w->k->memory, loop);
    EACH (i, captures) {
        const ir_value *value = captures.at[i];
        surveyed_value own = surveyed(w->survey, value);
        if (own.home != HOME_REGISTERS || !own.is_indexed) continue;
        held_value *held = find_held(w, value);
        if (!is_seen_through(w, value, held)) copy_in_scratch(w, value, held);
    }
}

/* A small input is loaded in whole vectors, whichever elements are asked for first. */
static k_value *input_element(loop_writer *w, const ir_value *value, int64_t offset) {
    const held_value *held = find_held(w, value);
    if (held && held->elements[offset]->block->open) return held->elements[offset];
    k_value **elements = load_elements(w, evaluator_buffer(w->e, value), value->type);
    hold_elements(w, value, elements);
    return elements[offset];
}

static k_value *supply_element(evaluator *e, const ir_value *value, affine offset, k_value *guard) {
    loop_writer *w = e->supplier;
    surveyed_value own = surveyed(w->survey, value);
    int64_t count = ir_elements(value->type);
    bool is_known = !offset.count && offset.constant >= 0 && offset.constant < count;
    if (own.home == HOME_NONE) {
        bool is_input = e->fused->facts[value->id].stored && fits_registers(w->k->target, value);
        if (!is_input || !is_known || w->packing < PACK_ARRAYS) return NULL;
        return input_element(w, value, offset.constant);
    }
    held_value *held = find_held(w, value);
    if (!held) return NULL;
    if (held->is_in_memory)
        return load_element(e, w->survey->loop->results.at[own.array], offset, guard);
    if (is_known || count == 1) return held->elements[is_known ? offset.constant : 0];
    if (!offset.count || !count) return k_bits(w->k, value->type.dtype, 0); /* under a guard */
    if (is_seen_through(w, value, held)) return NULL;
    k_address address =
        affine_address(&e->space, copy_in_scratch(w, value, held), value->type.dtype, offset);
    address.mask = guard;
    return k_load(value->type.dtype, address);
}

void watch_evaluator(loop_writer *w) {
    w->e->supply = supply_element;
    w->e->supplier = w;
}

static void write_window(loop_writer *w, const ir_node *update) {
    const ir_value *version = update->results.at[0], *window = update->operands.at[1];
    const ir_value *array = w->survey->loop->results.at[surveyed(w->survey, version).array];
    index_space *space = &w->e->space;
    int run = 1; /* of elements that are neighbours in the array too */
    for (int d = window->type.rank - 1; d >= 0; d--) {
        run *= (int)window->type.dims[d];
        if (window->type.dims[d] != version->type.dims[d]) break;
    }
    k_value **elements = elements_of(w, window);
    for (int at = 0; at < element_count(window); at += run) {
        affine index[WF_MAX_RANK];
        affine_unflatten(space, affine_constant(at), ir_shape(window->type), index);
        for (int d = 0; d < window->type.rank; d++)
            index[d] = affine_add_scaled(space, index[d], update_start(w->e, update, d), 1);
        affine offset = affine_flatten(space, ir_shape(version->type), index);
        store_run(w, evaluator_buffer(w->e, array), affine_emit(space, offset, WF_I64), run,
                  elements + at, w->condition);
    }
}

void write_version(loop_writer *w, const ir_value *version) {
    value_list pending = {0};
    for (; !find_held(w, version); version = previous_version(version))
        PUSH(w->k->memory, pending, version);
    while (pending.count) {
        version = pending.at[--pending.count];
        if (ir_is(version, IR_DYNAMIC_UPDATE_SLICE)) write_window(w, version->node);
        note_in_memory(w, version);
    }
}
