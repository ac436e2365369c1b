/* Spreading marks through nodes and regions. */
#include "ir/query.h"
#include "support/stack.h"
#include "tracer/context.h"

flow flow_create(flow_kind kind) {
    return (flow){kind, {.memory = scratch()}, 0};
}

/* The table holds a number for each value, and for each open region how many nodes were seen. */
static uint32_t number_of(const flow *analysis, const void *key) {
    const uint32_t *number = table_find(&analysis->marks, (const void *)&key, sizeof key);
    return number ? *number : 0;
}

static void set_number(flow *analysis, const void *key, uint32_t number) {
    uint32_t *copy = COPY_ARRAY(scratch(), uint32_t, &number, 1);
    *table_slot(&analysis->marks, (const void *)&key, sizeof key) = copy;
}

flow_marks flow_of(const flow *analysis, const ir_value *value) {
    return number_of(analysis, value);
}

flow_marks flow_of_any(const flow *analysis, ir_values values) {
    flow_marks marks = 0;
    EACH (i, values) marks |= flow_of(analysis, values.at[i]);
    return marks;
}

bool flow_add(flow *analysis, const ir_value *value, flow_marks marks) {
    if (analysis->kind == FLOW_ACTIVE && !dtype_is(value->type.dtype, KIND_INEXACT)) return false;
    flow_marks old = flow_of(analysis, value);
    if (!(marks & ~old)) return false;
    set_number(analysis, value, old | marks);
    return true;
}

flow_marks marks_of_axes(ir_axes axes) {
    flow_marks marks = 0;
    EACH (i, axes) marks |= 1U << axes.at[i].axis;
    return marks;
}

flow_marks marks_of_sharding(const ir_sharding *sharding) {
    flow_marks marks = 0;
    for (int i = 0; i < sharding->rank; i++) marks |= marks_of_axes(sharding->dims[i].axes);
    return marks;
}

static void add_to_all(flow *analysis, ir_values values, flow_marks marks) {
    EACH (i, values) flow_add(analysis, values.at[i], marks);
}

static void add_pairwise(flow *analysis, ir_values to, ir_values from) {
    EACH (i, to) flow_add(analysis, to.at[i], flow_of(analysis, from.at[i]));
}

/* A while loop's state also takes the marks of its condition, which decides when it stops. */
static void flow_loop(flow *analysis, const ir_node *node) {
    const ir_region *body = node->regions[node->region_count - 1];
    const ir_region *condition = node->op == IR_WHILE ? node->regions[0] : NULL;
    int state_count = condition ? node->operands.count : (int)ir_attr(node, SCAN_STATE);
    ir_values parameters = ir_parameters(body);
    add_pairwise(analysis, parameters, node->operands);
    for (bool changed = true; changed;) {
        flow_marks deciding = 0;
        if (condition) {
            add_pairwise(analysis, ir_parameters(condition), parameters);
            flow_region(analysis, condition);
            deciding = flow_of_any(analysis, condition->results) & VARYING_BITS;
        }
        flow_region(analysis, body);
        changed = false;
        for (int i = 0; i < state_count; i++)
            changed |= flow_add(analysis, parameters.at[i],
                                deciding | flow_of(analysis, body->results.at[i]));
    }
    add_pairwise(analysis, values_part(node->results, 0, state_count), parameters);
    add_pairwise(analysis, node->results, body->results);
}

static void flow_case(flow *analysis, const ir_node *node) {
    add_to_all(analysis, node->results, flow_of_any(analysis, node->operands) & VARYING_BITS);
    for (int i = 0; i < node->region_count; i++) {
        flow_region(analysis, node->regions[i]);
        add_pairwise(analysis, node->results, node->regions[i]->results);
    }
}

static void flow_call(flow *analysis, const ir_node *node) {
    add_pairwise(analysis, ir_parameters(node->regions[0]), node->operands);
    flow_region(analysis, node->regions[0]);
    add_pairwise(analysis, node->results, node->regions[0]->results);
}

/* A rule may relate any result to any argument, so the marks are shared by all. */
static void flow_custom(flow *analysis, const ir_node *node) {
    flow_marks marks =
        flow_of_any(analysis, node->operands) | flow_of_any(analysis, ir_captures(scratch(), node));
    add_to_all(analysis, node->results, marks);
    for (int i = 0; analysis->kind == FLOW_BATCHED && i < node->region_count; i++) {
        add_to_all(analysis, ir_parameters(node->regions[i]), marks);
        flow_region(analysis, node->regions[i]);
    }
}

static flow_marks manual_axes(const flow *analysis) {
    return tracing->scope->manual_axes | analysis->entered_axes;
}

/* Marks pass its edges only for the axes that are manual around it. */
static void flow_into_manual(flow *analysis, const ir_node *node) {
    const ir_region *body = node->regions[0];
    flow_marks own = marks_of_axes(node->spmd->axes), entered = analysis->entered_axes;
    flow_marks passing = manual_axes(analysis) & ~own;
    passing |= passing << SUMMED_SHIFT;
    EACH (i, body->parameters)
        flow_add(analysis, body->parameters.at[i],
                 (marks_of_sharding(node->spmd->operand_shardings[i]) & own) |
                     (flow_of(analysis, node->operands.at[i]) & passing));
    analysis->entered_axes |= own;
    flow_region(analysis, body);
    analysis->entered_axes = entered;
    EACH (i, node->results)
        flow_add(analysis, node->results.at[i], flow_of(analysis, body->results.at[i]) & passing);
}

static flow_marks varying_after(const flow *analysis, const ir_node *node, flow_marks marks) {
    switch (node->op) {
    case IR_VARY:
        return (marks & (flow_marks)ir_attr(node, VARY_KEPT)) |
               (flow_marks)ir_attr(node, VARY_ADDED);
    case IR_ORDERED_CALL:
    case IR_PARTITION_ID: return manual_axes(analysis);
    case IR_ALL_REDUCE:
    case IR_ALL_GATHER: return marks & VARYING_BITS & ~marks_of_axes(node->spmd->axes);
    case IR_CONSTRAINT:
    case IR_STOP_GRADIENT: return marks;
    default: break;
    }
    switch (ir_class_of(node)) {
    case CLASS_COLLECTIVE: return (marks & VARYING_BITS) | marks_of_axes(node->spmd->axes);
    case CLASS_ELEMENTWISE:
    case CLASS_MOVE:
    case CLASS_LAYOUT: return marks;
    default: return marks & VARYING_BITS;
    }
}

void flow_node(flow *analysis, const ir_node *node) {
    bool varying = analysis->kind == FLOW_VARYING;
    switch (node->op) {
    case IR_WHILE:
    case IR_SCAN: flow_loop(analysis, node); break;
    case IR_CASE: flow_case(analysis, node); break;
    case IR_BARRIER: add_pairwise(analysis, node->results, node->operands); break;
    case IR_MANUAL: (varying ? flow_into_manual : flow_call)(analysis, node); break;
    case IR_CUSTOM_JVP:
    case IR_CUSTOM_VJP: (varying ? flow_call : flow_custom)(analysis, node); break;
    default:
        if (node->op == IR_STOP_GRADIENT && analysis->kind == FLOW_ACTIVE) break;
        flow_marks marks = flow_of_any(analysis, node->operands);
        add_to_all(analysis, node->results, varying ? varying_after(analysis, node, marks) : marks);
    }
}

typedef struct {
    flow *analysis;
    const ir_region *region;
} region_flow;

static void flow_nodes(void *data) {
    const region_flow *job = data;
    EACH (i, job->region->nodes) flow_node(job->analysis, job->region->nodes.at[i]);
}

void flow_region(flow *analysis, const ir_region *region) {
    stack_call(STACK_FOR_ONE_LEVEL, flow_nodes, &(region_flow){analysis, region});
}

/* The regions around one do not grow while it is open, so they need only its first visit. */
static void catch_up(flow *analysis, const ir_region *region) {
    int seen = (int)number_of(analysis, region);
    if (!seen && region->parent) catch_up(analysis, region->parent);
    if (seen == region->nodes.count) return;
    for (int i = seen; i < region->nodes.count; i++) flow_node(analysis, region->nodes.at[i]);
    set_number(analysis, region, (uint32_t)region->nodes.count);
}

void flow_update_varying(void) {
    catch_up(&tracing->varying, builder()->region);
}

void flow_closed_varying(const ir_region *region) {
    catch_up(&tracing->varying, region);
}

flow_marks varying_marks(const ir_value *value) {
    if (!tracing->scope->manual_mesh) return 0;
    flow_update_varying();
    return flow_of(&tracing->varying, value);
}
