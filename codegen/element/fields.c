/* Loads of one field of neighbouring records. */
#include "codegen/element/fields.h"

#include "support/integer.h"

/* Every `count`th lane of that many vectors in a row, from lane `first`. Overwrites `vectors`. */
static k_value *every_nth_lane(k_value **vectors, int count, int first) {
    int lanes = vectors[0]->lanes;
    int64_t picks[K_MAX_LANES];
    for (; count % 2 == 0; count /= 2, first /= 2) {
        for (int lane = 0; lane < lanes; lane++) picks[lane] = 2 * lane + first % 2;
        for (int i = 0; i < count; i += 2)
            vectors[i / 2] = k_shuffle(vectors[i], vectors[i + 1], lanes, picks);
    }
    k_value *result = vectors[0];
    for (int source = 1; source < count; source++) {
        for (int lane = 0; lane < lanes; lane++) {
            int at = lane * count + first;
            picks[lane] = lane;
            if (at / lanes == source) picks[lane] = lanes + at % lanes;
            if (at < lanes && source == 1) picks[lane] = at;
        }
        result = k_shuffle(result, vectors[source], lanes, picks);
    }
    return result;
}

/* How many of the value's elements are sure to be in memory together. */
static int64_t elements_at_hand(const evaluator *e, const ir_value *value) {
    const value_facts *facts = &e->fused->facts[stored_origin(value)->id];
    int64_t elements = ir_elements(value->type);
    return facts->in_block ? elements / facts->producer->launch->rows : elements;
}

k_value *load_field(evaluator *e, const ir_value *value, affine offset) {
    int lanes = 0;
    int64_t fields = 0;
    EACH (i, offset) {
        const atom *own = offset.at[i].atom;
        if (own->value->lanes == 1) continue;
        if (!own->is_lane) return NULL;
        lanes = own->value->lanes;
        fields = offset.at[i].scale;
    }
    if (fields < 2 || fields > min_i64(MOST_SHUFFLED_LOADS, lanes) ||
        !target_has(e->k->target, HAS_SIMD) || elements_at_hand(e, value) % fields)
        return NULL;
    EACH (i, offset)
        if (offset.at[i].scale % fields) return NULL;

    int64_t field = offset.constant - floor_divide(offset.constant, fields) * fields;
    offset = affine_add_scaled(&e->space, offset, affine_lane(&e->space, lanes), 1 - fields);
    offset.constant -= field;
    k_value *vectors[MOST_SHUFFLED_LOADS];
    for (int i = 0; i < fields; i++, offset.constant += lanes)
        vectors[i] = k_load(value->type.dtype, affine_address(&e->space, evaluator_buffer(e, value),
                                                              value->type.dtype, offset));
    return every_nth_lane(vectors, (int)fields, (int)field);
}
