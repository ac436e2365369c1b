/* A whole while loop as scalar code. Every element is evaluated at a constant index, so slices and
 * concatenations vanish. */
#include "codegen/element/scalar_while.h"

#include "codegen/element/layout.h"
#include "ir/query.h"
#include "support/integer.h"

/* One element of the state. */
typedef struct {
    int index;
    int64_t offset;
    k_value *variable, *now;
} cell;

typedef LIST(cell) cell_list;

static k_value *element_at(evaluator *e, const ir_value *value, int64_t offset) {
    affine index[WF_MAX_RANK];
    affine_unflatten(&e->space, affine_constant(offset), ir_shape(value->type), index);
    return evaluate(e, value, index, NULL);
}

static cell_list declare_state(evaluator *e, const ir_node *loop) {
    cell_list cells = {0};
    EACH (i, loop->operands)
        for (int64_t at = 0;
             !scalar_while_update(loop, i) && at < ir_elements(loop->operands.at[i]->type); at++)
            PUSH(e->k->memory, cells,
                 (cell){i, at, .variable = k_variable(element_at(e, loop->operands.at[i], at), 1)});
    return cells;
}

static void write_window(evaluator *e, const ir_node *update, const ir_value *array) {
    const ir_value *window = update->operands.at[1];
    for (int64_t at = 0; at < ir_elements(window->type); at++) {
        affine index[WF_MAX_RANK];
        affine_unflatten(&e->space, affine_constant(at), ir_shape(window->type), index);
        for (int d = 0; d < window->type.rank; d++)
            index[d] = affine_add_scaled(&e->space, index[d], update_start(e, update, d), 1);
        store_element(e, array, affine_flatten(&e->space, ir_shape(array->type), index),
                      element_at(e, window, at));
    }
}

/* In order, so that no evaluation recurses through the whole body. What is not used is dropped. */
static void evaluate_in_order(evaluator *e, const ir_region *region, cell_list cells) {
    EACH (i, cells)
        evaluator_bind(e, region->parameters.at[cells.at[i].index],
                       affine_constant(cells.at[i].offset), cells.at[i].now);
    EACH (i, region->nodes) {
        const ir_value *value = region->nodes.at[i]->results.at[0];
        for (int64_t at = 0;
             ir_class_of(value->node) == CLASS_ELEMENTWISE && at < ir_elements(value->type); at++)
            element_at(e, value, at);
    }
}

void emit_scalar_while(evaluator *e) {
    const ir_node *loop = e->stage->node;
    const ir_region *body = loop->regions[1];
    cell_list cells = declare_state(e, loop);
    k_loop_about(e->k, max_i64(ir_trip_count(loop), 1));
    EACH (i, cells) cells.at[i].now = k_get(cells.at[i].variable);
    evaluate_in_order(e, loop->regions[0], cells);
    k_leave_unless(element_at(e, loop->regions[0]->results.at[0], 0));
    evaluate_in_order(e, body, cells);
    EACH (i, loop->results)
        if (scalar_while_update(loop, i))
            write_window(e, scalar_while_update(loop, i), loop->results.at[i]);
    EACH (i, cells)
        k_set(cells.at[i].variable,
              element_at(e, body->results.at[cells.at[i].index], cells.at[i].offset));
    k_end(e->k);
    EACH (i, cells)
        store_element(e, loop->results.at[cells.at[i].index], affine_constant(cells.at[i].offset),
                      k_get(cells.at[i].variable));
}
