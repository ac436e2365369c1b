/* Code for one element of any value. The recursion is as deep as a stage is large, which fusion
 * bounds. */
#include "codegen/element/evaluate.h"

#include "codegen/element/fields.h"
#include "codegen/element/layout.h"
#include "codegen/kernel/place.h"
#include "codegen/math/elementwise.h"
#include "ir/query.h"
#include "support/integer.h"

#include <string.h>

evaluator *evaluator_create(arena *memory, const fusion *fused, const stage *s) {
    evaluator *e = NEW(memory, evaluator);
    kernel *k = k_create(memory, fused->target);
    *e = (evaluator){
        .fused = fused, .stage = s, .k = k, .space = {.k = k}, .known = {.memory = memory}};
    return e;
}

k_value *evaluator_buffer(evaluator *e, const ir_value *value) {
    value = stored_origin(value);
    EACH (i, e->placed)
        if (e->placed.at[i].value == value) return e->placed.at[i].x;
    int position = value_list_find(e->buffers, value);
    if (position < 0) {
        position = e->buffers.count;
        PUSH(e->k->memory, e->buffers, value);
    }
    const stage *producer = e->fused->facts[value->id].producer;
    bool is_in_kernel = e->spans_launch && producer && producer->launch == e->stage->launch;
    return k_buffer(e->k, position, producer != e->stage && !is_in_kernel);
}

static k_address address_of(evaluator *e, const ir_value *value, affine offset, bool writes) {
    PUSH(e->k->memory, e->accesses, (memory_access){value, offset, e->layout, writes});
    k_address address =
        affine_address(&e->space, evaluator_buffer(e, value), value->type.dtype, offset);
    if (address.lanes > 1) address.mask = e->lane_mask;
    return address;
}

/* Whether vectors may often lie wholly outside the array, where there may be no memory. */
static bool strays(const ir_value *value, affine offset, int lanes) {
    enum { STRAY_COST = 256 }; /* in tests of whether to skip a load; on Zen 5, for pads */
    int64_t elements = ir_elements(value->type);
    int64_t margin = max_i64(lanes, elements / STRAY_COST);
    interval range = affine_range(offset);
    return range.low <= -margin || range.high >= elements + margin - 1;
}

k_value *load_element(evaluator *e, const ir_value *value, affine offset, k_value *guard) {
    k_address address = address_of(e, value, offset, false);
    address.mask = k_and(address.mask, guard);
    k_value *field = address.stride > 1 && !address.mask ? load_field(e, value, offset) : NULL;
    if (field) return field;
    /* A processor is quick to skip a load only if it is told that no lane wants it. */
    if (guard && address.stride == 1 && target_has(e->k->target, HAS_WORD_MASKS) &&
        strays(value, offset, address.lanes))
        address.mask = k_and(address.mask, k_any(guard));
    return k_load(value->type.dtype, address);
}

void store_element(evaluator *e, const ir_value *value, affine offset, k_value *x) {
    k_address address = address_of(e, value, offset, true);
    if (value_list_find(e->streamed, value) >= 0)
        k_stream(address, x);
    else
        k_store(address, x);
}

typedef struct {
    int32_t value, call, guard, lane_mask;
    int64_t constant;
    uint64_t terms;
} element_key;

static element_key key_of(const evaluator *e, const ir_value *value, affine offset,
                          const k_value *guard) {
    uint64_t terms =
        offset.count ? hash_bytes(offset.at, (size_t)offset.count * sizeof *offset.at).low : 0;
    return (element_key){value->id,
                         value->region == e->called ? e->call : 0,
                         guard ? guard->id : -1,
                         e->lane_mask ? e->lane_mask->id : -1,
                         offset.constant,
                         terms};
}

static void remember(evaluator *e, element_key key, k_value *x) {
    *table_slot(&e->known, &key, sizeof key) = x;
}

static k_value *recall(const evaluator *e, element_key key) {
    k_value *x = table_find(&e->known, &key, sizeof key);
    return x && x->block->open ? x : NULL;
}

void evaluator_bind(evaluator *e, const ir_value *value, affine offset, k_value *x) {
    remember(e, key_of(e, value, offset, NULL), x);
}

void evaluate_region(evaluator *e, const ir_region *region, k_value *const *arguments,
                     k_value **results) {
    const ir_region *outer = e->called;
    int outer_call = e->call;
    e->called = region;
    e->call = ++e->call_count;
    EACH (i, region->parameters)
        evaluator_bind(e, region->parameters.at[i], affine_constant(0), arguments[i]);
    EACH (i, region->results) results[i] = evaluate(e, region->results.at[i], NULL, NULL);
    e->called = outer;
    e->call = outer_call;
}

/* Whether the value is read from memory here, and not computed. */
static bool is_loaded(const evaluator *e, const ir_value *value) {
    const value_facts *facts = e->fused->facts;
    return facts[value->id].stored && facts[stored_origin(value)->id].producer != e->stage;
}

static bool is_fusable_product(const evaluator *e, const ir_value *value) {
    const value_facts *facts = &e->fused->facts[value->id];
    wf_dtype dtype = value->type.dtype;
    return ir_is(value, IR_MULTIPLY) && facts->uses == 1 && !facts->stored &&
           (dtype == WF_F32 || dtype == WF_F64);
}

static k_value *multiply_add(evaluator *e, const ir_value *product, const affine *index,
                             k_value *guard, bool negated, k_value *sum) {
    k_value *x = evaluate(e, product->node->operands.at[0], index, guard);
    k_value *y = evaluate(e, product->node->operands.at[1], index, guard);
    return k_fma(negated ? k_unary(K_NEGATE, x) : x, y, sum);
}

k_value *evaluate_and_add(evaluator *e, const ir_value *value, const affine *index, k_value *guard,
                          k_value *sum) {
    if (is_fusable_product(e, value)) return multiply_add(e, value, index, guard, false, sum);
    return emit_binary(IR_ADD, sum, evaluate(e, value, index, guard));
}

static k_value *evaluate_elementwise(evaluator *e, const ir_node *node, const affine *index,
                                     k_value *guard) {
    ir_value *const *operands = node->operands.at;
    bool subtracts = node->op == IR_SUBTRACT;
    for (int side = 1; side >= 0 && (subtracts || node->op == IR_ADD); side--) {
        if (!is_fusable_product(e, operands[side])) continue;
        k_value *other = evaluate(e, operands[!side], index, guard);
        if (subtracts && side == 0) other = k_unary(K_NEGATE, other);
        return multiply_add(e, operands[side], index, guard, subtracts && side == 1, other);
    }
    k_value *elements[3] = {0};
    EACH (i, node->operands) elements[i] = evaluate(e, operands[i], index, guard);
    if (!e->skips_arithmetic || !dtype_is(operands[0]->type.dtype, KIND_FLOAT))
        return emit_elementwise(node, elements);
    /* An analysis asks only which values are equal, and a float's math is slow to emit. */
    return k_pure(K_UNKNOWN, node->results.at[0]->type.dtype, elements[0], elements[1], elements[2],
                  node->op);
}

/* A short reduction with one result, unrolled. */
static k_value *evaluate_reduce(evaluator *e, const ir_node *node, const affine *index,
                                k_value *guard) {
    const ir_value *operand = node->operands.at[0];
    ir_ints shape = ir_shape(operand->type);
    int64_t count = ir_elements(operand->type) / ir_elements(node->results.at[0]->type);
    k_value *pair[2] = {evaluate(e, node->operands.at[1], NULL, NULL)};
    for (int64_t i = 0; i < count; i++) {
        affine inner[WF_MAX_RANK];
        int kept = node->results.at[0]->type.rank;
        int64_t rest = i;
        for (int d = shape.count - 1; d >= 0; d--) {
            bool reduced = ir_ints_find(node->attrs[REDUCE_DIMENSIONS], d) >= 0;
            inner[d] = reduced ? affine_constant(rest % shape.at[d]) : index[--kept];
            if (reduced) rest /= shape.at[d];
        }
        if (ir_combiner_op(node->regions[0]) == IR_ADD) {
            pair[0] = evaluate_and_add(e, operand, inner, guard, pair[0]);
            continue;
        }
        pair[1] = evaluate(e, operand, inner, guard);
        evaluate_region(e, node->regions[0], pair, pair);
    }
    return pair[0];
}

static k_value *constant_element(evaluator *e, const ir_node *node, int64_t offset) {
    wf_dtype dtype = node->results.at[0]->type.dtype;
    size_t size = (size_t)dtype_size(dtype);
    uint64_t bits = 0;
    memcpy(&bits, (const char *)node->data + (size_t)offset * size, size);
    return k_bits(e->k, dtype, bits);
}

static k_value *evaluate_iota(evaluator *e, const ir_value *value, const affine *index) {
    int64_t along = ir_attr(value->node, IOTA_DIMENSION);
    wf_dtype counted_in = value->type.dims[along] < INT32_MAX / 2 ? WF_I32 : WF_I64;
    k_value *position = affine_emit(&e->space, index[along], counted_in);
    /* As unsigned, so that LLVM sees the upper half of a 64-bit counter to be zero. */
    if (counted_in == WF_I32 && dtype_is(value->type.dtype, KIND_INTEGER))
        position = k_bitcast(position, WF_U32);
    return emit_convert(position, value->type.dtype);
}

static k_value *evaluate_within_layout(evaluator *e, const ir_value *value, const affine *index,
                                       k_value *guard) {
    const ir_value *outer = e->layout;
    if (!outer && !ir_is(value, IR_RESHAPE)) e->layout = value; /* which keeps the position */
    k_value *x =
        (ir_is(value, IR_REDUCE) ? evaluate_reduce : evaluate_layout)(e, value->node, index, guard);
    e->layout = outer;
    return x;
}

static k_value *compute(evaluator *e, const ir_value *value, const affine *index, affine offset,
                        k_value *guard) {
    const ir_node *node = value->node;
    interval range = affine_range(offset);
    bool in_range = range.low >= 0 && range.high < ir_elements(value->type);
    if (ir_is(value, IR_CONSTANT)) {
        if (ir_elements(value->type) == 1) return constant_element(e, node, 0);
        if (in_range && !offset.count) return constant_element(e, node, offset.constant);
        return load_element(e, value, offset, in_range ? NULL : guard);
    }
    k_value *supplied = e->supply ? e->supply(e, value, offset, in_range ? NULL : guard) : NULL;
    if (supplied) return supplied;
    if (is_loaded(e, value)) return load_element(e, value, offset, in_range ? NULL : guard);
    if (ir_class_of(node) == CLASS_ELEMENTWISE) return evaluate_elementwise(e, node, index, guard);
    if (ir_class_of(node) == CLASS_LAYOUT || node->op == IR_DYNAMIC_UPDATE_SLICE)
        return evaluate_within_layout(e, value, index, guard);
    if (node->op == IR_IOTA) return evaluate_iota(e, value, index);
    if (node->op == IR_UNDEFINED) return k_bits(e->k, value->type.dtype, 0);
    if (node->op == IR_STORE || node->op == IR_BARRIER)
        return evaluate(e, node->operands.at[value->index], index, guard);
    if (node->op == IR_REDUCE && node->results.count == 1)
        return evaluate_within_layout(e, value, index, guard);
    ir_raise(node->location, WF_ERROR_UNSUPPORTED, "%s is not supported in a region of scalars",
             ir_ops[node->op].name);
}

static bool is_in_range(ir_type type, const affine *index) {
    for (int d = 0; d < type.rank; d++) {
        interval range = affine_range(index[d]);
        if (range.low < 0 || range.high >= type.dims[d]) return false;
    }
    return true;
}

/* Where its guard holds, an index is in range. */
static const affine *narrowed(evaluator *e, ir_type type, const affine *index) {
    affine *inside = COPY_ARRAY(e->k->memory, affine, index, type.rank);
    for (int d = 0; d < type.rank; d++) {
        interval range = affine_range(index[d]);
        if (range.low >= 0 && range.high < type.dims[d]) continue;
        k_value *any = k_place_here(e->k, (k_value){.op = K_UNKNOWN, .dtype = WF_I64, .lanes = 1});
        inside[d] = affine_of(&e->space, any, (interval){0, type.dims[d] - 1});
    }
    return inside;
}

void evaluator_hold(evaluator *e, const ir_value *value, k_value *x) {
    PUSH(e->k->memory, e->held, (held_element){value, x});
}

void evaluator_drop_held(evaluator *e) {
    e->held.count = 0;
}

void evaluator_limit_lanes(evaluator *e, affine index, int64_t size) {
    e->lane_mask = affine_within(&e->space, index, 0, size);
}

void evaluator_use_all_lanes(evaluator *e) {
    e->lane_mask = NULL;
}

k_value *evaluate(evaluator *e, const ir_value *value, const affine *index, k_value *guard) {
    bool is_own_result = value->node && value->node == e->stage->node;
    for (int i = e->held.count - 1; i >= 0; i--)
        if (e->held.at[i].value == value && (!e->layout || is_own_result)) return e->held.at[i].x;
    if (guard && e->narrows_guarded) index = narrowed(e, value->type, index);
    if (guard && is_in_range(value->type, index)) guard = NULL;
    affine offset = affine_flatten(&e->space, ir_shape(value->type), index);
    element_key key = key_of(e, value, offset, guard);
    k_value *x = recall(e, key);
    if (!x && guard) x = recall(e, key_of(e, value, offset, NULL));
    if (x) return x;
    x = compute(e, value, index, offset, guard);
    remember(e, key, x);
    return x;
}

k_value *evaluate_point(evaluator *e, const ir_value *value, const affine *point) {
    affine index[WF_MAX_RANK];
    affine_reshape(&e->space, e->stage->domain, point, ir_shape(value->type), index);
    return evaluate(e, value, index, NULL);
}
