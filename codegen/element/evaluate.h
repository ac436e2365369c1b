/* Code for one element, or one vector of elements, of any value. Layout ops become arithmetic on
 * the index, elementwise ops become instructions, and stored values become loads. Every target's
 * loops are built around this. */
#ifndef WEFT_CODEGEN_ELEMENT_EVALUATE_H
#define WEFT_CODEGEN_ELEMENT_EVALUATE_H

#include "codegen/fuse/fusion.h"

typedef struct {
    const ir_value *value;
    k_value *x;
} held_element;

typedef struct evaluator {
    const fusion *fused;
    const stage *stage;
    kernel *k;
    index_space space;
    k_value *lane_mask;  /* the lanes that accesses may touch; NULL for all */
    value_list buffers;  /* the kernel's, by position */
    value_list streamed; /* the outputs that are written past the caches */
    access_list accesses;
    table known;               /* elements already computed */
    LIST(held_element) held;   /* by evaluator_hold */
    LIST(held_element) placed; /* buffers that the kernel has made for itself */
    const ir_region *called;   /* the region of scalars being evaluated, or NULL */
    int call, call_count;   /* each call of one has a number, as its values differ between calls */
    const ir_value *layout; /* the outermost op being evaluated that moves elements, or NULL */
    bool spans_launch; /* the kernel has all of a launch's stages, and `stage` moves along them */
    bool skips_arithmetic; /* only the accesses are wanted, and the kernel is thrown away */
    bool narrows_guarded;  /* in an analysis: an index that may stray counts as any in range */
    /* If set, it is asked first for each element, and may give NULL. `supplier` is its own. */
    k_value *(*supply)(struct evaluator *e, const ir_value *value, affine offset, k_value *guard);
    void *supplier;
} evaluator;

/* Starts a kernel for the stage. */
evaluator *evaluator_create(arena *memory, const fusion *fused, const stage *s);

/* Where `guard` is false, the index may be out of range and the result is anything. */
k_value *evaluate(evaluator *e, const ir_value *value, const affine *index, k_value *guard);

/* At a point of the stage's domain, of a value with as many elements. */
k_value *evaluate_point(evaluator *e, const ir_value *value, const affine *point);

/* Of a multiply that the sum alone uses, sum + value is one fused instruction. */
k_value *evaluate_and_add(evaluator *e, const ir_value *value, const affine *index, k_value *guard,
                          k_value *sum);

/* Makes `x` the value's element at that row-major offset. */
void evaluator_bind(evaluator *e, const ir_value *value, affine offset, k_value *x);

/* Makes `x` the value's element at the stage's current point, until evaluator_drop_held. */
void evaluator_hold(evaluator *e, const ir_value *value, k_value *x);
void evaluator_drop_held(evaluator *e);

/* Keeps later accesses to the lanes in which `index` is below `size`. Lane 0 must be one. */
void evaluator_limit_lanes(evaluator *e, affine index, int64_t size);
void evaluator_use_all_lanes(evaluator *e);

/* Calls a region of scalars on every lane. `results` may be `arguments`. */
void evaluate_region(evaluator *e, const ir_region *region, k_value *const *arguments,
                     k_value **results);

/* A stored value's buffer, and its elements at a row-major offset. */
k_value *evaluator_buffer(evaluator *e, const ir_value *value);
k_value *load_element(evaluator *e, const ir_value *value, affine offset, k_value *guard);
void store_element(evaluator *e, const ir_value *value, affine offset, k_value *x);

#endif
