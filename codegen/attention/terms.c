/* Goes back from an op's sinks to its scores, totals and inputs. */
#include "codegen/attention/terms.h"

#include "codegen/math/elementwise.h"
#include "ir/query.h"

enum {
    MOST_TERMS = 256,
    CHEAP_MASK = 20, /* instructions that each head may repeat, so that a mask need not be stored */
};

/* Steps back over layout ops, as far as the view can follow. */
static void skip_layout(const pair_axes *axes, ir_value **value, ir_dims *view) {
    while ((*value)->node && operand_view(axes, (*value)->node, ir_dims_view(view), view))
        *value = (*value)->node->operands.at[0];
}

static bool is_mask_arithmetic(const pair_axes *axes, const ir_value *value, const ir_dims *view) {
    return value->node && ir_class_of(value->node) == CLASS_ELEMENTWISE &&
           has_role(axes, ir_dims_view(view), AXIS_COLUMN);
}

/* Of computing the value for each pair, or any number past `most`. What is costly and has fewer
 * axes would be an input. */
static int repeated_cost(const pair_axes *axes, const ir_value *value, const ir_dims *view,
                         int most) {
    int cost = 1 + elementwise_cost(value->node) / 2;
    for (int i = 0; i < value->node->operands.count && cost <= most; i++) {
        ir_value *operand = value->node->operands.at[i];
        ir_dims inner = *view;
        skip_layout(axes, &operand, &inner);
        if (!is_mask_arithmetic(axes, operand, &inner)) continue;
        int own = repeated_cost(axes, operand, &inner, most - cost);
        cost += own > most - cost && inner.count < view->count ? 1 : own;
    }
    return cost;
}

static const web_sink *reduction_giving(const term_graph *graph, const ir_value *value) {
    EACH (i, graph->sinks)
        if (graph->sinks.at[i]->node == value->node) return graph->sinks.at[i];
    return NULL;
}

static bool is_computed_inside(const term_graph *graph, const ir_value *value) {
    const web_note *note = &graph->search->notes[value->id];
    return note->owner == graph->whole && (note->view || note->time == graph->time);
}

/* Sets the kind, or fails. */
static bool classify(const term_graph *graph, term *made) {
    const ir_value *value = made->value;
    const pair_axes *axes = &graph->whole->axes;
    if (!is_computed_inside(graph, value)) {
        made->is_given = true;
        made->kind = ir_splat_element(value) ? TERM_CONSTANT : TERM_INPUT;
        made->varies =
            made->kind == TERM_INPUT && has_role(axes, ir_dims_view(&made->view), AXIS_COLUMN);
        if (is_mask_arithmetic(axes, value, &made->view) &&
            repeated_cost(axes, value, &made->view, CHEAP_MASK) <= CHEAP_MASK)
            made->kind = TERM_OPERATION;
        return true;
    }
    EACH (i, graph->whole->sources)
        if (graph->whole->sources.at[i].node == value->node)
            made->source = &graph->whole->sources.at[i];
    made->varies = made->source != NULL;
    made->kind = made->source ? TERM_SCORE : TERM_OPERATION;
    if (made->source || ir_class_of(value->node) == CLASS_ELEMENTWISE) return true;
    const web_sink *sink = reduction_giving(graph, value);
    made->kind = TERM_TOTAL;
    return sink && ir_ints_equal(ir_dims_view(&sink->result_view), ir_dims_view(&made->view));
}

static term *term_of(term_graph *graph, ir_value *value, const ir_dims *given, int depth) {
    arena *memory = graph->search->memory;
    ir_dims view = *given;
    skip_layout(&graph->whole->axes, &value, &view);
    while (is_computed_inside(graph, value) && is_empty_reduce(value->node)) {
        value = value->node->operands.at[0];
        skip_layout(&graph->whole->axes, &value, &view);
    }
    ir_dims key = joined_dims(IR_INTS(value->id), ir_dims_view(&view));
    size_t key_size = (size_t)key.count * sizeof *key.at;
    term *made = table_find(&graph->known, key.at, key_size);
    if (made) return made;

    made = NEW(memory, term);
    *made = (term){.value = value, .view = view};
    if (depth + graph->terms.count > MOST_TERMS || !classify(graph, made)) return NULL;
    for (int i = 0; made->kind == TERM_OPERATION && i < value->node->operands.count; i++) {
        made->operands[i] = term_of(graph, value->node->operands.at[i], &view, depth + 1);
        if (!made->operands[i]) return NULL;
        made->varies |= made->operands[i]->varies;
    }
    made->number = graph->terms.count;
    PUSH(memory, graph->terms, made);
    *table_slot(&graph->known, key.at, key_size) = made;
    return made;
}

bool find_terms(term_graph *graph) {
    graph->known.memory = graph->search->memory;
    EACH (i, graph->sinks) {
        ir_value *operand = graph->sinks.at[i]->operand;
        term *found = term_of(graph, operand, graph->search->notes[operand->id].view, 0);
        if (!found) return false;
        PUSH(graph->search->memory, graph->sink_terms, found);
    }
    return true;
}

ir_value *spread_over_pairs(term_graph *graph, ir_value *x, ir_ints view) {
    const pair_axes *axes = &graph->whole->axes;
    axis_role last = has_role(axes, view, AXIS_COLUMN) ? AXIS_COLUMN : AXIS_ROW;
    ir_dims to = {0}, shape = {0};
    for (axis_role role = AXIS_BATCH; role <= last; role++) {
        ir_dims more = axes_with_role(axes, role);
        to = joined_dims(ir_dims_view(&to), ir_dims_view(&more));
        ir_dims_push(&shape, size_of_role(axes, role));
    }
    x = rearrange(&graph->outside, axes, x, view, ir_dims_view(&to));
    return ir_reshape(&graph->outside, x, ir_dims_view(&shape));
}

ir_value *add_input(term_graph *graph, ir_value *x, ir_ints view) {
    PUSH(graph->search->memory, graph->inputs, spread_over_pairs(graph, x, view));
    return ir_parameter(&graph->inside, (ir_type){.dtype = x->type.dtype});
}

ir_value *build_operation(term_graph *graph, const term *like, ir_value *const *operands) {
    const ir_node *node = like->value->node;
    ir_type scalar = {.dtype = like->value->type.dtype};
    ir_request request = {.op = node->op,
                          .operands = {node->operands.count, operands},
                          .attrs = node->attrs,
                          .type_count = 1,
                          .types = &scalar};
    return ir_build(&graph->inside, &request)->results.at[0];
}
