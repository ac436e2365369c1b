/* The scalars of a weft.attention's region: what each comes from, and building them again. */
#ifndef WEFT_CODEGEN_ATTENTION_SCALARS_H
#define WEFT_CODEGEN_ATTENTION_SCALARS_H

#include "codegen/attention/attention.h"

typedef struct {
    uint32_t scores, totals; /* a bit for each source, and for each sink */
    bool varies;             /* along a row */
    bool is_constant;
    ir_value *array; /* of an input's element; otherwise NULL */
} scalar_origin;

typedef struct {
    int first_id, count;
    scalar_origin *origins;
} scalar_table;

scalar_table tabulate_scalars(arena *memory, const attention *op);

/* Below the table's count. */
static inline int scalar_number(const scalar_table *scalars, const ir_value *value) {
    ENSURE(value->id >= scalars->first_id && value->id < scalars->first_id + scalars->count);
    return value->id - scalars->first_id;
}

static inline scalar_origin *origin_of(const scalar_table *scalars, const ir_value *value) {
    return &scalars->origins[scalar_number(scalars, value)];
}

/* Builds scalars again: in the region of a new op, or outside as arrays of [batch, rows]. */
typedef struct {
    ir_builder *b;
    const scalar_table *scalars;
    attention *into; /* gains the inputs that are met; NULL for arrays */
    ir_ints shape;   /* empty in a region */
    ir_value **made; /* by a scalar's number */
} scalar_copier;

/* It opens the new op's region, and gives the op the other's sizes. */
scalar_copier begin_region_like(ir_builder *b, const attention *op, const scalar_table *scalars,
                                attention *into);
scalar_copier begin_arrays(ir_builder *b, const attention *op, const scalar_table *scalars);

/* Each score, and each total that has no array, must be given its copy before it is met. */
void set_copy(const scalar_copier *copier, const ir_value *value, ir_value *copy);
ir_value *copy_scalar(const scalar_copier *copier, const ir_value *value);

/* In a region: the element of a new input. */
ir_value *add_copied_input(const scalar_copier *copier, ir_value *array);

/* In a region: the op's `clear_first`, `clear_end` and `masks`. */
void copy_clear_range(const scalar_copier *copier, const attention *op);

#endif
