/* An update that is only read from, in small windows, need not start from a copy of its array, nor
 * from an array of zeros. Each read makes the update again, of an array that is undefined but for
 * the window to be read. */
#include "codegen/lower/lower.h"
#include "codegen/lower/updates/window.h"

#include "ir/passes.h"
#include "ir/query.h"

enum { LONGEST_CHAIN = 16 }; /* of updates, since each read repeats them */

/* Of the result of an update. */
typedef struct {
    int chain;         /* updates in a row that end here */
    double chain_cost; /* theirs, in elements streamed */
    int reading_uses;  /* uses by reads, and by updates that are only read from */
    int reads;         /* those reads, direct or not */
    double read_cost;  /* theirs */
    bool is_only_read;
} update_facts;

static void measure_chains(const ir_region *region, update_facts *facts) {
    EACH (n, region->nodes) {
        const ir_node *node = region->nodes.at[n];
        for (int r = 0; r < node->region_count; r++) measure_chains(node->regions[r], facts);
        if (!node->results.count || !is_update(node->results.at[0])) continue;
        const update_facts *before = &facts[node->operands.at[0]->id];
        facts[node->results.at[0]->id] =
            (update_facts){before->chain + 1, before->chain_cost + update_cost(node)};
    }
}

static bool is_only_read(const update_facts *own, const ir_value *value, int uses) {
    return is_update(value) && own->reading_uses == uses && own->chain <= LONGEST_CHAIN &&
           is_cheaper_than_a_pass(own->read_cost + own->reads * own->chain_cost, value);
}

/* A read from another region does not count, as it may be repeated. Returns whether any is found.
 */
static bool find_only_read(const ir_region *region, const int *uses, update_facts *facts) {
    bool found = false;
    for (int n = region->nodes.count - 1; n >= 0; n--) {
        const ir_node *node = region->nodes.at[n];
        for (int r = 0; r < node->region_count; r++)
            found |= find_only_read(node->regions[r], uses, facts);
        if (!node->results.count || !node->operands.count) continue;
        const ir_value *result = node->results.at[0];
        update_facts *own = &facts[result->id];
        own->is_only_read = is_only_read(own, result, uses[result->id]);
        found |= own->is_only_read;
        if (node->operands.at[0]->region != region) continue;
        update_facts *array = &facts[node->operands.at[0]->id];
        if (is_window_read(node)) {
            array->reading_uses++;
            array->reads++;
            array->read_cost += touching_cost((double)ir_elements(result->type));
        } else if (own->is_only_read) {
            array->reading_uses++;
            array->reads += own->reads;
            array->read_cost += own->read_cost;
        }
    }
    return found;
}

/* `old` with the right elements in the window, and any others elsewhere. */
static ir_value *valid_in(ir_rewriter *rewriter, array_window part, const ir_value *old) {
    const update_facts *facts = rewriter->user;
    ir_builder *b = rewriter->builder;
    if (!facts[old->id].is_only_read) {
        ir_value *blank = build_lowered(b, IR_UNDEFINED, (ir_values){0}, NULL, old->type);
        return window_write(b, part, blank, window_read(b, part, rewriter->map[old->id], NULL));
    }
    const ir_node *update = old->node;
    ir_value *array = valid_in(rewriter, part, update->operands.at[0]);
    ir_values rest = {update->operands.count - 1, update->operands.at + 1};
    ir_values operands =
        ir_join_values(b->module->memory, IR_VALUES(array), ir_rewrite_values(rewriter, rest));
    return ir_rewrite_node(rewriter, update, operands)->results.at[0];
}

static bool narrow_read(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                        ir_value **results) {
    const update_facts *facts = rewriter->user;
    if (!is_window_read(node) || !facts[node->operands.at[0]->id].is_only_read) return false;
    ir_builder *b = rewriter->builder;
    array_window part = window_of_read(b, ir_rewrite_node(rewriter, node, operands));
    results[0] = window_read(b, part, valid_in(rewriter, part, node->operands.at[0]), NULL);
    return true;
}

const ir_module *narrow_read_updates(const ir_module *module) {
    update_facts *facts = NEW_ARRAY(module->memory, update_facts, module->value_count);
    measure_chains(module->main, facts);
    if (!find_only_read(module->main, ir_count_uses(module), facts)) return module;
    return ir_canonicalize(ir_rewrite(module, narrow_read, facts));
}
