/* Choosing, keeping and replaying the reads of a loop's large state. */
#include "tracer/transform/kept_reads.h"

#include "support/stack.h"

/* A smaller array is as quickly kept whole, and so is one of which more than a part is read. */
enum { FEWEST_ELEMENTS = 256, PARTS_OF_AN_ARRAY = 4 };

/* How many elements of operand 0 the node's value or derivative depends on, or -1 for all. */
static int64_t elements_read(const ir_node *node) {
    if (node->op == IR_SLICE || node->op == IR_DYNAMIC_SLICE || node->op == IR_GATHER)
        return ir_elements(node->results.at[0]->type);
    bool is_nonlinear_scatter =
        node->op == IR_SCATTER && node->results.count == 1 && !is_linear(node);
    return is_nonlinear_scatter ? ir_elements(node->operands.at[2]->type) : -1;
}

static bool is_small_read(const ir_node *node, int loop_depth) {
    int64_t read = elements_read(node);
    if (read < 0) return false;
    const ir_value *array = node->operands.at[0];
    int64_t elements = ir_elements(array->type);
    return array->region->depth >= loop_depth && elements >= FEWEST_ELEMENTS &&
           read <= elements / PARTS_OF_AN_ARRAY;
}

typedef struct {
    reverse_pass *pass;
    const ir_node *node;
    int loop_depth; /* of the outermost loop's body: arrays from further out do not change */
} choice;

static void choose_within(void *data) {
    const choice *outer = data;
    reverse_pass *pass = outer->pass;
    value_list reads = {0};
    for (int r = outer->node->op == IR_WHILE ? 1 : 0; r < outer->node->region_count; r++) {
        const ir_region *region = outer->node->regions[r];
        EACH (i, region->nodes) {
            const ir_node *node = region->nodes.at[i];
            if (is_small_read(node, outer->loop_depth)) {
                values_push(&reads, node->results.at[0]);
                map_set(&pass->is_kept_read, node->results.at[0], node->results.at[0]);
            } else if (node->op == IR_CASE || is_counted_active_loop(pass, node)) {
                stack_call(STACK_FOR_ONE_LEVEL, choose_within,
                           &(choice){pass, node, outer->loop_depth});
                ir_values inner = kept_reads_in(pass, node);
                EACH (j, inner) values_push(&reads, inner.at[j]);
            }
        }
    }
    ir_values found = VALUES_OF(reads);
    *table_slot(&pass->reads_by_node, &outer->node, sizeof outer->node) =
        COPY_ARRAY(scratch(), ir_values, &found, 1);
}

void choose_kept_reads(reverse_pass *pass, const ir_node *loop) {
    if (table_find(&pass->reads_by_node, &loop, sizeof loop)) return;
    int state_count = loop->op == IR_WHILE ? loop->operands.count : (int)ir_attr(loop, SCAN_STATE);
    for (int i = 0; i < state_count; i++) {
        if (ir_elements(loop->operands.at[i]->type) < FEWEST_ELEMENTS) continue;
        choose_within(&(choice){pass, loop, loop->regions[0]->depth});
        return;
    }
}

ir_values kept_reads_in(const reverse_pass *pass, const ir_node *node) {
    const ir_values *reads = table_find(&pass->reads_by_node, &node, sizeof node);
    return reads ? *reads : NO_VALUES;
}

static bool is_in_scope(const ir_value *value) {
    const ir_region *region = builder()->region;
    while (region && region != value->region) region = region->parent;
    return region;
}

ir_values kept_elements(const reverse_pass *pass, ir_values reads) {
    value_list elements = {0};
    EACH (i, reads) {
        ir_value *kept = map_get(&pass->kept_elements, reads.at[i]);
        if (!kept || !is_in_scope(kept)) return NO_VALUES;
        values_push(&elements, kept);
    }
    return VALUES_OF(elements);
}

void set_kept_elements(reverse_pass *pass, ir_values reads, ir_values elements) {
    EACH (i, elements) map_set(&pass->kept_elements, reads.at[i], elements.at[i]);
}

void enter_kept_rows(reverse_pass *pass, ir_values reads, ir_values rows) {
    ir_type *types = types_of(rows);
    EACH (i, rows) types[i] = (ir_type){types[i].dtype, types[i].rank - 1, types[i].dims + 1};
    set_kept_elements(pass, reads, new_parameters(rows.count, types));
}

/* Every branch gives a result for each read: its own, or zeros. */
static ir_values keep_in_branches(reverse_pass *pass, const ir_node *node, ir_values operands,
                                  ir_values reads) {
    ir_request request = walk_request(&pass->replay, node, operands);
    ir_region *outside = builder()->region;
    for (int r = 0; r < node->region_count; r++) {
        ir_region *branch = request.regions[r];
        value_list kept = {0};
        builder()->region = branch;
        EACH (i, reads) {
            ir_value *elements = map_get(&pass->kept_elements, reads.at[i]);
            values_push(&kept, elements->region == branch ? elements : zeros(elements->type));
        }
        ir_end_region(builder(), values_join(branch->results, VALUES_OF(kept)));
    }
    ENSURE(builder()->region == outside);
    ir_values results = build_control(node, operands, request.regions, NULL, NULL);
    set_kept_elements(pass, reads, values_from(results, node->results.count));
    return values_part(results, 0, node->results.count);
}

ir_values replay_keeping_reads(reverse_pass *pass, const ir_node *node, ir_values operands) {
    if (node->op == IR_CASE) {
        ir_values reads = kept_reads_in(pass, node);
        if (reads.count && !kept_elements(pass, reads).count)
            return keep_in_branches(pass, node, operands, reads);
    }
    if (node->results.count != 1 || !map_get(&pass->is_kept_read, node->results.at[0]))
        return walk_copy(&pass->replay, node, operands);
    ir_values kept = kept_elements(pass, node->results);
    if (kept.count && node->op != IR_SCATTER) return kept;
    ir_values results = walk_copy(&pass->replay, node, operands);
    if (kept.count) return results;
    ir_value *elements = results.at[0];
    if (node->op == IR_SCATTER)
        elements = gather_under_updates((site){&pass->replay, node, operands}, operands.at[0]);
    set_kept_elements(pass, node->results, IR_VALUES(elements));
    return results;
}

site site_of_kept_scatter(const reverse_pass *pass, site at) {
    ir_values kept = at.node->op == IR_SCATTER ? kept_elements(pass, at.node->results) : NO_VALUES;
    if (!kept.count) return at;
    ir_value *array = build_scatter(SCATTER_REPLACES, zeros(at.in.at[0]->type), at.in.at[1],
                                    kept.at[0], at.node->attrs);
    at.in = values_replace(at.in, 0, array);
    at.out = walk_copy(at.replay, at.node, at.in);
    return at;
}
