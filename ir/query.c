/* Questions that passes ask of the IR. */
#include "ir/query.h"

#include "ir/counter.h"
#include "ir/scalar.h"
#include "support/hash.h"

#include <string.h>

static void count_uses(const ir_region *region, int *uses) {
    EACH (n, region->nodes) {
        const ir_node *node = region->nodes.at[n];
        EACH (i, node->operands) uses[node->operands.at[i]->id]++;
        for (int i = 0; i < node->region_count; i++) count_uses(node->regions[i], uses);
    }
    EACH (i, region->results) uses[region->results.at[i]->id]++;
}

int *ir_count_uses(const ir_module *module) {
    int *uses = NEW_ARRAY(module->memory, int, module->value_count);
    count_uses(module->main, uses);
    return uses;
}

typedef struct {
    table seen;
    int depth; /* values in shallower regions come from outside */
    LIST(ir_value *) found;
} capture_search;

static void capture_values(capture_search *search, ir_values values) {
    EACH (i, values) {
        ir_value *value = values.at[i];
        if (value->region->depth >= search->depth) continue;
        void **seen = table_slot(&search->seen, &value->id, sizeof value->id);
        if (!*seen) PUSH(search->seen.memory, search->found, value);
        *seen = value;
    }
}

static void capture_regions(capture_search *search, const ir_node *node) {
    for (int i = 0; i < node->region_count; i++) {
        const ir_region *region = node->regions[i];
        EACH (n, region->nodes) {
            capture_values(search, region->nodes.at[n]->operands);
            capture_regions(search, region->nodes.at[n]);
        }
        capture_values(search, region->results);
    }
}

ir_values ir_captures(arena *memory, const ir_node *node) {
    if (!node->region_count) return (ir_values){0};
    capture_search search = {.seen = {.memory = memory}, .depth = node->regions[0]->depth};
    capture_regions(&search, node);
    return (ir_values){search.found.count, search.found.at};
}

bool ir_holds_class(const ir_node *node, ir_class op_class) {
    for (int i = 0; i < node->region_count; i++)
        EACH (n, node->regions[i]->nodes)
            if (ir_holds_class(node->regions[i]->nodes.at[n], op_class)) return true;
    return ir_class_of(node) == op_class;
}

bool ir_has_effect(const ir_node *node) {
    return ir_holds_class(node, CLASS_EFFECT);
}

const void *ir_splat_element(const ir_value *value) {
    while (ir_is(value, IR_BROADCAST) || ir_is(value, IR_RESHAPE))
        value = value->node->operands.at[0];
    if (!ir_is(value, IR_CONSTANT) || !value->node->data_size) return NULL;
    const char *data = value->node->data;
    size_t size = (size_t)dtype_size(value->type.dtype);
    return memcmp(data, data + size, value->node->data_size - size) ? NULL : data;
}

bool ir_splat_int(const ir_value *value, int64_t *number) {
    const void *element = dtype_is(value->type.dtype, KIND_BITS) ? ir_splat_element(value) : NULL;
    if (element) *number = scalar_to_int(value->type.dtype, element);
    return element;
}

static bool are_scalars(ir_values values) {
    EACH (i, values)
        if (values.at[i]->type.rank) return false;
    return true;
}

bool ir_is_scalar_op(const ir_node *node) {
    bool is_simple = ir_class_of(node) == CLASS_ELEMENTWISE || node->op == IR_CONSTANT ||
                     node->op == IR_BROADCAST || node->op == IR_RESHAPE;
    return is_simple && are_scalars(node->operands) && are_scalars(node->results);
}

ir_op ir_combiner_op(const ir_region *region) {
    if (region->parameters.count != 2 || region->results.count != 1) return IR_OP_COUNT;
    const ir_node *node = region->results.at[0]->node;
    if (!node || node->operands.count != 2) return IR_OP_COUNT;
    ir_value *const *operands = node->operands.at, *const *parameters = region->parameters.at;
    int swapped = operands[0] != parameters[0];
    if (operands[swapped] != parameters[0] || operands[!swapped] != parameters[1])
        return IR_OP_COUNT;
    switch (node->op) {
    case IR_ADD:
    case IR_MULTIPLY:
    case IR_MAXIMUM:
    case IR_MINIMUM:
    case IR_AND:
    case IR_OR:
    case IR_XOR: return node->op;
    default: return IR_OP_COUNT;
    }
}

static bool integer_constant(const ir_value *value, __int128 *number) {
    int64_t bits;
    if (!ir_splat_int(value, &bits)) return false;
    *number = value->type.dtype == WF_U64 ? (__int128)(uint64_t)bits : bits;
    return true;
}

/* Whether a value inside a loop is a constant, or state that starts as one and never changes. */
static bool loop_constant(const ir_node *loop, const ir_value *value, __int128 *number) {
    const ir_region *body = loop->regions[1];
    if (!value->node && (value->region == loop->regions[0] || value->region == body)) {
        if (body->results.at[value->index] != body->parameters.at[value->index]) return false;
        value = loop->operands.at[value->index];
    }
    return integer_constant(value, number);
}

/* Whether a parameter of the condition starts as a constant, and the body adds another to it. */
static bool is_counter(const ir_node *loop, const ir_value *value, __int128 *start,
                       __int128 *step) {
    if (value->node || value->region != loop->regions[0]) return false;
    if (!integer_constant(loop->operands.at[value->index], start)) return false;
    const ir_value *before = loop->regions[1]->parameters.at[value->index];
    const ir_value *after = loop->regions[1]->results.at[value->index];
    if (!ir_is(after, IR_ADD) && !ir_is(after, IR_SUBTRACT)) return false;
    ir_value *const *terms = after->node->operands.at;
    int swapped = ir_is(after, IR_ADD) && terms[1] == before;
    if (terms[swapped] != before || !loop_constant(loop, terms[!swapped], step)) return false;
    if (ir_is(after, IR_SUBTRACT)) *step = -*step;
    return true;
}

/* How many steps leave "counter `direction` bound" true, where the bound is `distance` above the
 * start; -1 if there is no end. */
static __int128 count_steps(ir_direction direction, __int128 distance, __int128 step) {
    switch (direction) {
    case IR_LT: return distance <= 0 ? 0 : step > 0 ? (distance + step - 1) / step : -1;
    case IR_LE: return count_steps(IR_LT, distance + 1, step);
    case IR_GT: return count_steps(IR_LT, -distance, -step);
    case IR_GE: return count_steps(IR_LE, -distance, -step);
    case IR_NE:
        if (!distance) return 0;
        return step && distance % step == 0 && distance / step > 0 ? distance / step : -1;
    default: return distance ? 0 : step ? 1 : -1;
    }
}

static bool is_in_range(wf_dtype dtype, __int128 number) {
    __int128 span = (__int128)1 << dtype_bits(dtype);
    __int128 lowest = dtype_is(dtype, KIND_SIGNED) ? -span / 2 : 0;
    return lowest <= number && number < lowest + span;
}

bool ir_find_counter(const ir_node *loop, int index, ir_counter *found) {
    const ir_value *state = loop->regions[0]->parameters.at[index];
    __int128 start, step;
    if (state->type.rank || !dtype_is(state->type.dtype, KIND_INTEGER) ||
        !is_counter(loop, state, &start, &step))
        return false;
    *found = (ir_counter){(int64_t)start, (int64_t)step};
    return true;
}

int64_t ir_trip_count(const ir_node *loop) {
    static const ir_direction mirrored[] = {IR_EQ, IR_NE, IR_GT, IR_GE, IR_LT, IR_LE};
    const ir_value *answer = loop->regions[0]->results.at[0];
    __int128 start, step, bound;
    if (loop_constant(loop, answer, &bound)) return bound ? -1 : 0;
    if (!ir_is(answer, IR_COMPARE)) return -1;
    ir_value *const *sides = answer->node->operands.at;
    wf_dtype dtype = sides[0]->type.dtype;
    for (int side = 0; side < 2 && dtype_is(dtype, KIND_INTEGER); side++) {
        if (!is_counter(loop, sides[side], &start, &step)) continue;
        if (!loop_constant(loop, sides[!side], &bound)) continue;
        ir_direction direction = (ir_direction)ir_attr(answer->node, COMPARE_DIRECTION);
        __int128 trips = count_steps(side ? mirrored[direction] : direction, bound - start, step);
        if (trips >= 0 && trips <= INT64_MAX && is_in_range(dtype, start + trips * step))
            return (int64_t)trips;
    }
    return -1;
}

bool ir_is_cumulative(const ir_node *node, int *dimension, bool *reverse) {
    if (node->op != IR_REDUCE_WINDOW) return false;
    const ir_ints *attrs = node->attrs;
    ir_type type = node->operands.at[0]->type;
    int found = -1;
    for (int d = 0; d < type.rank; d++) {
        int64_t size = attrs[WINDOW_SIZES].at[d];
        int64_t low = attrs[WINDOW_PAD_LOW].at[d], high = attrs[WINDOW_PAD_HIGH].at[d];
        if (attrs[WINDOW_STRIDES].at[d] != 1 || attrs[WINDOW_BASE_DILATIONS].at[d] != 1 ||
            attrs[WINDOW_DILATIONS].at[d] != 1 || low + high != size - 1 || (low && high))
            return false;
        if (size == 1) continue;
        if (size != type.dims[d] || found >= 0) return false;
        found = d;
    }
    if (found < 0) return false;
    *dimension = found;
    *reverse = attrs[WINDOW_PAD_HIGH].at[found];
    return true;
}
