/* Merging small all-reduces. Each is held back, with whatever depends on it, until a collective, an
 * effect or a region needs one of them. Those held back together are independent. */
#include "shard/combine.h"

#include "ir/query.h"

enum { SMALL_BYTES = 64 << 10 };

typedef LIST(ir_node *) node_list;

typedef struct {
    ir_node *node;
    LIST(ir_value *) operands, results;
} reduce_group;

typedef struct {
    arena *memory;
    int *held_in; /* by value id: the last batch in which the value was held back */
    int batch;
    LIST(reduce_group) groups;
    node_list held, done;
} combiner;

static bool is_small_reduce(const ir_node *node) {
    return node->op == IR_ALL_REDUCE && node->operands.count == 1 &&
           ir_bytes(node->operands.at[0]->type) <= SMALL_BYTES &&
           ir_combiner_op(node->regions[0]) != IR_OP_COUNT && !node->spmd->groups.count;
}

static bool can_join(const ir_node *a, const ir_node *b) {
    return a->operands.at[0]->type.dtype == b->operands.at[0]->type.dtype &&
           ir_combiner_op(a->regions[0]) == ir_combiner_op(b->regions[0]) &&
           ir_mesh_equal(a->spmd->mesh, b->spmd->mesh) &&
           ir_axes_equal(a->spmd->axes, b->spmd->axes);
}

static void join_group(combiner *pass, ir_node *node) {
    int g = 0;
    while (g < pass->groups.count && !can_join(pass->groups.at[g].node, node)) g++;
    if (g == pass->groups.count) PUSH(pass->memory, pass->groups, (reduce_group){.node = node});
    PUSH(pass->memory, pass->groups.at[g].operands, node->operands.at[0]);
    PUSH(pass->memory, pass->groups.at[g].results, node->results.at[0]);
}

static void release_held(combiner *pass) {
    EACH (g, pass->groups) {
        reduce_group *group = &pass->groups.at[g];
        group->node->operands = (ir_values){group->operands.count, group->operands.at};
        group->node->results = (ir_values){group->results.count, group->results.at};
        EACH (i, group->results) {
            group->results.at[i]->node = group->node;
            group->results.at[i]->index = i;
        }
        PUSH(pass->memory, pass->done, group->node);
    }
    EACH (i, pass->held) PUSH(pass->memory, pass->done, pass->held.at[i]);
    pass->groups.count = pass->held.count = 0;
    pass->batch++;
}

static bool any_held(const combiner *pass, ir_values values) {
    EACH (i, values)
        if (pass->held_in[values.at[i]->id] == pass->batch) return true;
    return false;
}

static void place_node(combiner *pass, ir_node *node) {
    bool waits = pass->groups.count &&
                 (any_held(pass, node->operands) ||
                  (node->region_count && any_held(pass, ir_captures(pass->memory, node))));
    if (waits && !ir_class_is_computation(ir_class_of(node))) {
        release_held(pass);
        waits = false;
    }
    if (is_small_reduce(node)) {
        join_group(pass, node);
    } else if (waits) {
        PUSH(pass->memory, pass->held, node);
    } else {
        PUSH(pass->memory, pass->done, node);
        return;
    }
    EACH (i, node->results) pass->held_in[node->results.at[i]->id] = pass->batch;
}

static void combine_in(combiner *pass, ir_region *region) {
    EACH (n, region->nodes) {
        const ir_node *node = region->nodes.at[n];
        for (int r = 0; ir_class_of(node) == CLASS_CONTROL && r < node->region_count; r++)
            combine_in(pass, node->regions[r]);
    }
    pass->done.count = 0;
    EACH (n, region->nodes) place_node(pass, region->nodes.at[n]);
    release_held(pass);
    EACH (n, pass->done) region->nodes.at[n] = pass->done.at[n];
    region->nodes.count = pass->done.count;
}

void combine_all_reduces(ir_module *module) {
    combiner pass = {module->memory, NEW_ARRAY(module->memory, int, module->value_count),
                     .batch = 1};
    combine_in(&pass, module->main);
}
