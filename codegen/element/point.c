/* What a stage does at one point of its domain. */
#include "codegen/element/point.h"

#include "codegen/element/layout.h"
#include "codegen/lower/lower.h"
#include "codegen/math/elementwise.h"
#include "ir/query.h"

void emit_maps(evaluator *e, const affine *point) {
    const stage *s = e->stage;
    affine offset = affine_flatten(&e->space, s->domain, point);
    k_value **elements = NEW_ARRAY(e->k->memory, k_value *, s->maps.count);
    EACH (i, s->maps) elements[i] = evaluate_point(e, s->maps.at[i], point);
    EACH (i, s->maps)
        if (value_list_find(s->outputs, s->maps.at[i]) >= 0)
            store_element(e, s->maps.at[i], offset, elements[i]);
}

void emit_update(evaluator *e, const ir_node *node, const affine *point) {
    const ir_value *result = node->results.at[0];
    affine index[WF_MAX_RANK];
    for (int d = 0; d < result->type.rank; d++)
        index[d] = affine_add_scaled(&e->space, point[d], update_start(e, node, d), 1);
    affine offset = affine_flatten(&e->space, ir_shape(result->type), index);
    store_element(e, result, offset, evaluate(e, node->operands.at[1], point, NULL));
}

void emit_scatter_at(evaluator *e, const affine *point, affine offset) {
    const ir_node *node = e->stage->node;
    int count = node->results.count;
    k_value **values = NEW_ARRAY(e->k->memory, k_value *, 2 * count);
    for (int i = 0; i < count; i++) {
        values[i] = load_element(e, node->results.at[i], offset, NULL);
        values[count + i] = evaluate(e, node->operands.at[count + 1 + i], point, NULL);
    }
    evaluate_region(e, node->regions[0], values, values);
    for (int i = 0; i < count; i++) store_element(e, node->results.at[i], offset, values[i]);
}

void emit_scatter(evaluator *e, const affine *point) {
    const ir_node *node = e->stage->node;
    affine index[WF_MAX_RANK];
    k_value *applies = indexed_position(e, node, point, NULL, index);
    affine offset = affine_flatten(&e->space, ir_shape(node->results.at[0]->type), index);
    if (applies) k_if(applies, false);
    emit_scatter_at(e, point, offset);
    if (applies) k_end(e->k);
}

static void add_running(arena *memory, running_values *running, const ir_node *node) {
    PUSH(memory, running->nodes, (running_node){node, running->values.count});
    EACH (i, node->results) PUSH(memory, running->values, node->results.at[i]);
}

running_values running_values_of(evaluator *e) {
    const stage *s = e->stage;
    running_values running = {0};
    if (s->node && s->node->op == IR_CUMULATIVE) add_running(e->k->memory, &running, s->node);
    EACH (i, s->reductions) add_running(e->k->memory, &running, s->reductions.at[i]);
    return running;
}

void running_init(evaluator *e, running_values running, k_value **values) {
    EACH (i, running.values) {
        const ir_node *node = running.values.at[i]->node;
        values[i] = evaluate(
            e, node->operands.at[node->results.count + running.values.at[i]->index], NULL, NULL);
    }
}

bool running_commutes(const stage *s) {
    EACH (i, s->reductions)
        if (!reduction_commutes(s->reductions.at[i])) return false;
    return true;
}

/* The other commuting reductions can take their init any number of times. */
static bool counts_repeats(const ir_node *node) {
    ir_op op = ir_combiner_op(node->regions[0]);
    return op == IR_ADD || op == IR_XOR || op == IR_MULTIPLY;
}

void running_neutral(evaluator *e, running_values running, k_value **values) {
    running_init(e, running, values);
    EACH (i, running.nodes) {
        const ir_node *node = running.nodes.at[i].node;
        k_value **value = &values[running.nodes.at[i].first];
        double neutral = ir_combiner_op(node->regions[0]) == IR_MULTIPLY ? 1.0 : -0.0;
        if (counts_repeats(node))
            *value = emit_convert(k_float(e->k, WF_F32, neutral), (*value)->dtype);
    }
}

static void combine(evaluator *e, const ir_node *node, k_value **values, k_value *const *later) {
    int count = node->results.count;
    k_value **arguments = NEW_ARRAY(e->k->memory, k_value *, 2 * count);
    for (int i = 0; i < count; i++) {
        arguments[i] = values[i];
        arguments[count + i] = later[i];
    }
    evaluate_region(e, node->regions[0], arguments, values);
}

void running_combine(evaluator *e, running_values running, k_value **values,
                     k_value *const *later) {
    EACH (i, running.nodes) {
        running_node next = running.nodes.at[i];
        k_value **own = values + next.first;
        k_value *const *other = later + next.first;
        if (next.node->op != IR_REDUCE || !is_extremum_search(next.node)) {
            combine(e, next.node, own, other);
            continue;
        }
        /* Of two NaNs the search keeps its first argument, so that must be the one found first. */
        k_value *in_order = k_compare(IR_LE, own[1], other[1]);
        k_value *second[2];
        for (int j = 0; j < 2; j++) {
            second[j] = k_select(in_order, other[j], own[j]);
            own[j] = k_select(in_order, own[j], other[j]);
        }
        combine(e, next.node, own, second);
    }
}

void running_step(evaluator *e, running_values running, const affine *point, k_value **values) {
    EACH (i, running.nodes) {
        const ir_node *node = running.nodes.at[i].node;
        k_value **own = values + running.nodes.at[i].first;
        if (ir_combiner_op(node->regions[0]) == IR_ADD) {
            *own = evaluate_and_add(e, node->operands.at[0], point, NULL, *own);
            continue;
        }
        k_value **elements = NEW_ARRAY(e->k->memory, k_value *, node->results.count);
        EACH (j, node->results) elements[j] = evaluate(e, node->operands.at[j], point, NULL);
        combine(e, node, own, elements);
    }
}

affine reduced_offset(evaluator *e, const affine *point) {
    int64_t sizes[WF_MAX_RANK];
    affine index[WF_MAX_RANK];
    int rank = 0;
    EACH (d, e->stage->domain) {
        if (e->stage->reduced >> d & 1) continue;
        sizes[rank] = e->stage->domain.at[d];
        index[rank++] = point[d];
    }
    return affine_flatten(&e->space, (ir_ints){rank, sizes}, index);
}

void running_fold_lanes(evaluator *e, running_values running, k_value **values, int lanes,
                        int left) {
    ir_op op = ir_combiner_op(running.nodes.at[0].node->regions[0]);
    bool is_one_flag = running.values.count == 1 && values[0]->dtype == WF_BOOL;
    if (is_one_flag && left == 1 && (op == IR_OR || op == IR_AND)) {
        values[0] = op == IR_OR ? k_any(values[0]) : k_not(k_any(k_not(values[0])));
        return;
    }
    k_value **upper = NEW_ARRAY(e->k->memory, k_value *, running.values.count);
    for (int half = lanes / 2; half >= left; half /= 2) {
        EACH (i, running.values) {
            upper[i] = k_lane_range(values[i], half, half);
            values[i] = k_lane_range(values[i], 0, half);
        }
        running_combine(e, running, values, upper);
    }
}

void running_add_init(evaluator *e, running_values running, k_value **values) {
    k_value **inits = NEW_ARRAY(e->k->memory, k_value *, running.values.count);
    running_init(e, running, inits);
    EACH (i, running.nodes) {
        running_node next = running.nodes.at[i];
        if (counts_repeats(next.node))
            combine(e, next.node, values + next.first, inits + next.first);
    }
}
