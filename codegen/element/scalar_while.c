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
    k_value *variable, *now, *next;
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
             !is_state_in_memory(loop, i) && at < ir_elements(loop->operands.at[i]->type); at++)
            PUSH(e->k->memory, cells,
                 (cell){i, at, .variable = k_variable(element_at(e, loop->operands.at[i], at), 1)});
    return cells;
}

/* One element that a step stores, if `condition` holds or is NULL. */
typedef struct {
    const ir_value *array;
    affine offset;
    k_value *element, *condition;
} pending_store;

typedef LIST(pending_store) store_list;

static void add_window(evaluator *e, const ir_node *update, pending_store store,
                       store_list *stores) {
    const ir_value *window = update->operands.at[1];
    for (int64_t at = ir_elements(window->type) - 1; at >= 0; at--) {
        affine index[WF_MAX_RANK];
        affine_unflatten(&e->space, affine_constant(at), ir_shape(window->type), index);
        for (int d = 0; d < window->type.rank; d++)
            index[d] = affine_add_scaled(&e->space, index[d], update_start(e, update, d), 1);
        store.offset = affine_flatten(&e->space, ir_shape(update->results.at[0]->type), index);
        store.element = element_at(e, window, at);
        PUSH(e->k->memory, *stores, store);
    }
}

/* Adds the stores that make a region's result of the array that it began with, last first. */
static void find_stores(evaluator *e, const ir_region *region, int index, pending_store store,
                        store_list *stores) {
    const ir_value *value = region->results.at[index];
    while (value->node && value->region == region) {
        const ir_node *node = value->node;
        if (node->op != IR_CASE) {
            if (node->op == IR_DYNAMIC_UPDATE_SLICE) add_window(e, node, store, stores);
            value = node->operands.at[0];
            continue;
        }
        for (int r = 0; r < node->region_count; r++) {
            pending_store inner = store;
            inner.condition = k_and(store.condition, is_branch_taken(e, node, r));
            find_stores(e, node->regions[r], value->index, inner, stores);
        }
        value = before_writes(node->regions[0]->results.at[value->index], node->regions[0]);
    }
}

/* A store that is not to be made writes back what is there, which needs no jump. */
static void make_store(evaluator *e, pending_store store) {
    k_value *element = store.element;
    if (store.condition)
        element =
            k_select(store.condition, element, load_element(e, store.array, store.offset, NULL));
    store_element(e, store.array, store.offset, element);
}

/* In order, so that no evaluation recurses through the whole body. What is not used is dropped. */
static void evaluate_in_order(evaluator *e, const ir_region *region, cell_list cells) {
    EACH (i, cells)
        evaluator_bind(e, region->parameters.at[cells.at[i].index],
                       affine_constant(cells.at[i].offset), cells.at[i].now);
    EACH (i, region->nodes) {
        const ir_node *node = region->nodes.at[i];
        for (int r = 0; node->op == IR_CASE && r < node->region_count; r++)
            evaluate_in_order(e, node->regions[r], (cell_list){0});
        if (ir_class_of(node) != CLASS_ELEMENTWISE) continue;
        const ir_value *value = node->results.at[0];
        for (int64_t at = 0; at < ir_elements(value->type); at++) element_at(e, value, at);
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
    store_list stores = {0};
    EACH (i, loop->results)
        if (is_state_in_memory(loop, i))
            find_stores(e, body, i, (pending_store){loop->results.at[i]}, &stores);
    EACH (i, cells)
        cells.at[i].next = element_at(e, body->results.at[cells.at[i].index], cells.at[i].offset);
    /* Every load of the step has been made by now. */
    while (stores.count) make_store(e, stores.at[--stores.count]);
    EACH (i, cells) k_set(cells.at[i].variable, cells.at[i].next);
    k_end(e->k);
    EACH (i, cells)
        store_element(e, loop->results.at[cells.at[i].index], affine_constant(cells.at[i].offset),
                      k_get(cells.at[i].variable));
}
