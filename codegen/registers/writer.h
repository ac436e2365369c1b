/* What the files that write a scalar while share.
 *
 * A value in registers is a list of scalars, so layout ops move nothing. An op gathers its
 * operands' scalars into vectors with k_pack, and its result's scalars are lanes extracted from
 * one. Those that line up are packed for nothing, and extractions that no scalar op uses are
 * dropped. */
#ifndef WEFT_CODEGEN_REGISTERS_WRITER_H
#define WEFT_CODEGEN_REGISTERS_WRITER_H

#include "codegen/element/evaluate.h"
#include "codegen/kernel/pack.h"
#include "codegen/registers/order.h"

/* What goes into vectors. Each includes those before it. */
typedef enum {
    PACK_COSTLY_OPS,
    PACK_ARRAYS,
    PACK_LIKE_SCALARS,
} packing;

typedef struct {
    evaluator *e;
    kernel *k;
    const loop_survey *survey;
    packing packing;
    table held;         /* by a value's id */
    int writes;         /* grows wherever an array may change */
    k_value *condition; /* under which branches that are computed in any case are taken, or NULL */
} loop_writer;

static inline k_value **new_elements(const loop_writer *w, int64_t count) {
    return NEW_ARRAY(w->k->memory, k_value *, count);
}

static inline int element_count(const ir_value *value) {
    return (int)ir_elements(value->type);
}

static inline k_value **repeated(const loop_writer *w, k_value *x, int count) {
    k_value **elements = new_elements(w, count);
    for (int i = 0; i < count; i++) elements[i] = x;
    return elements;
}

/* In values.c. Elements are in row-major order. */
void watch_evaluator(loop_writer *w);
void hold_elements(loop_writer *w, const ir_value *value, k_value **elements);
void forget_region(loop_writer *w, const ir_region *region); /* so that it can be emitted again */
k_value **elements_of(loop_writer *w, const ir_value *value);
k_value **load_elements(loop_writer *w, k_value *buffer, ir_type type);
void store_elements(loop_writer *w, k_value *buffer, ir_type type, k_value *const *elements);
/* Before a loop: puts in memory what it would otherwise put there at each trip. */
void prepare_captures(loop_writer *w, const ir_node *loop);
/* Writes the windows by which a version of an array differs from what memory holds. */
void write_version(loop_writer *w, const ir_value *version);
void note_in_memory(loop_writer *w, const ir_value *version);

/* An operation on each lane. */
typedef struct lane_op {
    void (*apply)(const struct lane_op *op, k_value *const *in, k_value **out);
    int input_count, output_count, cost;
    const ir_node *node;
    evaluator *e;
    int absorbed;     /* as absorbed_operand gives it */
    bool is_gathered; /* its lanes are from different values */
} lane_op;

/* In arithmetic.c. `in` and `out` have a list of `count` scalars for each input and output. */
void apply_to_lanes(loop_writer *w, const lane_op *op, int count, k_value **const *in,
                    k_value **const *out);
void emit_like_ops(loop_writer *w, const turn *turns, int count);
k_value **select_each(loop_writer *w, k_value **conditions, int count, k_value **yes, k_value **no);
lane_op region_op(const loop_writer *w, const ir_node *node); /* of a reducer, or the like */

/* In updates.c: a dynamic_update_slice, and a scatter. */
void emit_held_update(loop_writer *w, const ir_node *node);
void emit_held_scatter(loop_writer *w, const ir_node *node);

/* In reductions.c: a reduce or a cumulative op. */
void emit_held_reduction(loop_writer *w, const ir_node *node);

#endif
