/* The simplifier's sweep: where each node goes, merging equal nodes, and which rule applies. */
#include "ir/key.h"
#include "ir/passes.h"
#include "ir/scalar.h"
#include "ir/simplify/simplifier.h"

/* These keep the time linear. A sweep can show the next one a loop's dead state or trip count. */
enum { MAX_SWEEPS = 4, MAX_NESTING = 32 };

/* Whether the results depend on the operands alone, so that the node may be moved or merged. Each
 * undefined array stays apart, and with its updates, which would otherwise have to copy it. */
static bool is_arithmetic(const ir_node *node) {
    return ir_class_is_computation(ir_class_of(node)) && node->op != IR_UNDEFINED;
}

static bool has_pinned_result(const simplifier *pass, const ir_node *node) {
    EACH (i, node->results)
        if (is_pinned(pass, node->results.at[i])) return true;
    return false;
}

/* A device that is alone in its group has nobody to exchange with. */
static ir_values simplify_collective(simplifier *pass, const ir_node *node) {
    bool is_id = node->op == IR_PARTITION_ID;
    int64_t devices = is_id ? pass->builder->module->partitions : ir_group_size(node->spmd);
    if (devices != 1 || has_pinned_result(pass, node)) return node->results;
    if (!ir_alone_gives_zeros(node)) return node->operands;
    ir_value *zeros = settled_fill(pass, node->results.at[0]->type, &(scalar_bytes){0});
    return (ir_values){1, COPY_ARRAY(pass->scratch, ir_value *, &zeros, 1)};
}

static ir_values apply_rules(simplifier *pass, const ir_node *node) {
    if (ir_class_of(node) == CLASS_COLLECTIVE) return simplify_collective(pass, node);
    if (ir_class_of(node) == CLASS_CALL) return node->results;
    ir_values replaced = simplify_empty_operands(pass, node);
    if (replaced.count) return replaced;
    if (pass->nesting > MAX_NESTING || node->results.count != 1 || has_pinned_result(pass, node) ||
        is_empty(node->results.at[0]))
        return node->results;
    ir_value *better = ir_class_of(node) == CLASS_ELEMENTWISE ? simplify_elementwise(pass, node)
                                                              : simplify_layout(pass, node);
    if (!better) better = simplify_constants(pass, node);
    if (!better) better = simplify_reduction(pass, node);
    return better ? (ir_values){1, COPY_ARRAY(pass->scratch, ir_value *, &better, 1)}
                  : node->results;
}

static void write_key(simplifier *pass, const ir_node *node) {
    pass->key.size = 0;
    text_append(&pass->key, &pass->builder->region, sizeof(ir_region *));
    ir_node_key(&pass->key, node);
}

/* The node has just been built. Nodes merge only within a region, so none gains a capture. */
static ir_values settle_node(simplifier *pass, const ir_node *node) {
    ir_module *module = pass->builder->module;
    pass->first_unsettled_id = module->value_count;
    write_key(pass, node);
    void **slot = table_slot(&pass->settled, pass->key.data, pass->key.size);
    if (*slot) {
        pass->builder->region->nodes.count--;
        module->node_count--;
        return *(ir_values *)*slot;
    }
    ir_values *results = *slot = COPY_ARRAY(pass->scratch, ir_values, &node->results, 1);
    pass->nesting++;
    *results = apply_rules(pass, node);
    pass->nesting--;
    return *results;
}

ir_value *settle(simplifier *pass, ir_value *value) {
    return value->id < pass->first_unsettled_id ? value : settle_node(pass, value->node).at[0];
}

ir_values settle_request(simplifier *pass, const ir_request *request) {
    return settle_node(pass, ir_build(pass->builder, request));
}

ir_value *settled_spread(simplifier *pass, ir_value *scalar, ir_type type) {
    return settle(pass, ir_broadcast(pass->builder, scalar, ir_shape(type), IR_NO_INTS));
}

ir_value *settled_fill(simplifier *pass, ir_type type, const void *element) {
    if (!ir_elements(type)) return settle(pass, ir_constant(pass->builder, type, NULL));
    ir_value *scalar = ir_constant(pass->builder, ir_tensor(type.dtype, IR_NO_INTS), element);
    return settled_spread(pass, settle(pass, scalar), type);
}

ir_value *settled_reshape(simplifier *pass, ir_value *x, ir_ints shape) {
    return settle(pass, ir_reshape(pass->builder, x, shape));
}

static const control_region *control_of(const simplifier *pass, const ir_region *region) {
    const control_region *control = &pass->controls[region->depth];
    return control->region == region ? control : NULL;
}

/* Whether a value folds into its users in the current region. Captured, it would need a buffer. */
static bool is_free(const simplifier *pass, const ir_value *value) {
    if (!value->node || is_pinned(pass, value)) return false;
    switch (value->node->op) {
    case IR_CONSTANT: return !value->type.rank;
    case IR_IOTA:
    case IR_BROADCAST:
    case IR_RESHAPE:
    case IR_TRANSPOSE:
    case IR_SLICE:
    case IR_REVERSE: return control_of(pass, pass->builder->region);
    default: return false;
    }
}

ir_value *bring_inside(simplifier *pass, ir_value *value) {
    if (value->region == pass->builder->region || !is_free(pass, value) ||
        pass->nesting > MAX_NESTING / 2)
        return value;
    ir_request request = ir_request_like(pass->scratch, value->node);
    pass->nesting++;
    ir_value *source = request.operands.count ? bring_inside(pass, request.operands.at[0]) : NULL;
    pass->nesting--;
    request.operands.at = &source;
    return settle_request(pass, &request).at[0];
}

static int deepest(ir_values values, int depth) {
    EACH (i, values)
        if (values.at[i]->region->depth > depth) depth = values.at[i]->region->depth;
    return depth;
}

/* Outside every loop in which the old node's result does not change. Free values move out too, so
 * that their users can, and bring_inside returns them to the users that stay. */
static ir_region *choose_region(simplifier *pass, const ir_node *node, ir_values operands) {
    ir_region *region = pass->builder->region;
    if (!region->parent || has_pinned_result(pass, node)) return region;
    ir_values captures = ir_rewrite_values(&pass->rewriter, ir_captures(pass->scratch, node));
    int needed = deepest(captures, deepest(operands, 0));
    while (region->depth > needed && control_of(pass, region) && control_of(pass, region)->is_loop)
        region = region->parent;
    return region;
}

static ir_values rebuild(simplifier *pass, const ir_node *node, ir_values operands) {
    ir_region *home = pass->builder->region;
    if (is_arithmetic(node)) pass->builder->region = choose_region(pass, node, operands);
    ir_value **near = NEW_ARRAY(pass->scratch, ir_value *, operands.count);
    EACH (i, operands) near[i] = bring_inside(pass, operands.at[i]);
    ir_node *built = ir_rewrite_node(&pass->rewriter, node, (ir_values){operands.count, near});
    /* A collective stays in its region, where every device meets both of two equal ones. */
    bool merges = is_arithmetic(node) || ir_class_of(node) == CLASS_COLLECTIVE ||
                  ir_class_of(node) == CLASS_CALL;
    ir_values results = merges ? settle_node(pass, built) : built->results;
    pass->builder->region = home;
    return results;
}

static bool is_needed(const ir_node *node) {
    EACH (i, node->results)
        if (!is_empty(node->results.at[i])) return true;
    return ir_has_effect(node);
}

static bool simplify_node(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                          ir_value **results) {
    simplifier *pass = rewriter->user;
    pass->first_unsettled_id = pass->builder->module->value_count;
    if (is_needed(node)) {
        switch (node->op) {
        case IR_WHILE: simplify_while(pass, node, operands, results); break;
        case IR_CASE: simplify_case(pass, node, operands, results); break;
        case IR_MANUAL: simplify_manual(pass, node, operands, results); break;
        case IR_BARRIER: simplify_barrier(pass, operands, results); break;
        default: {
            ir_values built = rebuild(pass, node, operands);
            EACH (i, built) results[i] = built.at[i];
        }
        }
    }
    EACH (i, node->results)
        if (is_empty(node->results.at[i]))
            results[i] = settled_fill(pass, node->results.at[i]->type, NULL);
    return true;
}

static ir_module *sweep(const ir_module *module, bool *saw_control) {
    ir_builder builder = ir_begin_module_like(module);
    arena *scratch = arena_child(module->memory);
    simplifier pass = {
        .rewriter = {&builder, NEW_ARRAY(scratch, ir_value *, module->value_count), simplify_node,
                     &pass},
        .builder = &builder,
        .scratch = scratch,
        .uses = ir_count_uses(module),
        .marks = NEW_ARRAY(scratch, int, module->value_count),
        .settled = {.memory = scratch},
        .key = {.memory = scratch},
    };
    ir_values parameters = ir_copy_parameters(&builder, module->main);
    ir_values results = ir_rewrite_inline(&pass.rewriter, module->main, parameters);
    ir_module *swept = ir_end_module_like(&builder, module, results);
    arena_release(scratch);
    *saw_control = pass.saw_control;
    return ir_supersede(swept, ir_canonicalize(swept));
}

ir_module *ir_simplify(const ir_module *module) {
    for (int sweeps = 1;; sweeps++) {
        bool saw_control;
        ir_module *next = sweep(module, &saw_control);
        bool changed =
            next->node_count != module->node_count || next->value_count != module->value_count;
        if (sweeps > 1) ir_supersede(module, next);
        if (!saw_control || !changed || sweeps == MAX_SWEEPS) return next;
        module = next;
    }
}
