/* An elementwise op on updated arrays often gives, outside their windows, just what one array held.
 * It is then computed in those windows alone, and written into that array. */
#include "codegen/lower/updates/sparsity.h"

#include "ir/passes.h"
#include "ir/query.h"
#include "ir/scalar.h"

enum { MOST_WINDOWS = 16 }; /* each is read from every update, so the work grows as their square */

/* Outside the updates' windows, the op gives `base`. */
typedef struct {
    ir_value *base;
    const ir_node *updates[MOST_WINDOWS];
    int count;
} patch;

static bool peel_update(patch *found, ir_value **value) {
    if (!is_update(*value) || found->count == MOST_WINDOWS) return false;
    found->updates[found->count++] = (*value)->node;
    *value = (*value)->node->operands.at[0];
    return true;
}

static ir_value *peel_updates(patch *found, ir_value *value) {
    while (peel_update(found, &value)) continue;
    return value;
}

/* select(p, updated x, otherwise updated x), which is what vmap makes of a branch or a loop. */
static patch between_versions(ir_value *yes, ir_value *no) {
    patch found = {0};
    while (yes != no)
        if (!peel_update(&found, yes->id > no->id ? &yes : &no)) return (patch){0};
    found.base = yes;
    return found;
}

/* select(updated true, x, y), and the same with false. */
static patch under_mask(ir_values operands) {
    patch found = {0};
    int64_t choice;
    if (ir_splat_int(peel_updates(&found, operands.at[0]), &choice))
        found.base = operands.at[choice ? 1 : 2];
    return found;
}

/* x op (updated neutral elements). */
static patch beside_neutral(ir_value *x, ir_value *other, double neutral) {
    patch found = {0};
    if (ir_is(other, IR_CONVERT)) other = other->node->operands.at[0];
    const void *element = ir_splat_element(peel_updates(&found, other));
    if (element && scalar_to_double(other->type.dtype, element) == neutral) found.base = x;
    return found;
}

/* updated select(p, x, 0) + updated select(p, 0, x), the transpose of between_versions. */
static patch of_complements(ir_value *first, ir_value *second) {
    patch found = {0};
    first = peel_updates(&found, first);
    second = peel_updates(&found, second);
    if (!ir_is(first, IR_SELECT) || !ir_is(second, IR_SELECT)) return found;
    ir_value *const *a = first->node->operands.at;
    ir_value *const *b = second->node->operands.at;
    for (int kept = 1; kept <= 2 && a[0] == b[0]; kept++) {
        int other = 3 - kept;
        if (a[kept] == b[other] && is_zeros(a[other]) && is_zeros(b[kept])) found.base = a[kept];
    }
    return found;
}

static bool is_worthwhile(const patch *found) {
    double cost = 0;
    for (int i = 0; i < found->count; i++) cost += update_cost(found->updates[i]);
    return found->base && found->count && is_cheaper_than_a_pass(cost, found->base);
}

/* Adding zeros turns -0 into +0, which only a loop is worth departing from. */
static patch find_patch(const ir_node *node, ir_values operands, bool is_in_loop) {
    ir_value *const *x = operands.at;
    patch ways[3] = {0};
    if (node->op == IR_SELECT) {
        ways[0] = between_versions(x[1], x[2]);
        ways[1] = under_mask(operands);
    } else if (node->op == IR_MULTIPLY) {
        ways[0] = beside_neutral(x[0], x[1], 1);
        ways[1] = beside_neutral(x[1], x[0], 1);
    } else if (node->op == IR_ADD && is_in_loop) {
        ways[0] = beside_neutral(x[0], x[1], 0);
        ways[1] = beside_neutral(x[1], x[0], 0);
        ways[2] = of_complements(x[0], x[1]);
    }
    for (int i = 0; i < 3; i++)
        if (is_worthwhile(&ways[i])) return ways[i];
    return (patch){0};
}

/* A convert is read through, so that an update under it is only read from. */
static ir_value *read_part(ir_builder *b, array_window part, ir_value *x) {
    if (!ir_is(x, IR_CONVERT)) return window_read(b, part, x, NULL);
    return ir_convert(b, window_read(b, part, x->node->operands.at[0], NULL), x->type.dtype);
}

static ir_value *apply_patch(ir_builder *b, const ir_node *node, ir_values operands,
                             const patch *found) {
    ir_value *patched = found->base;
    for (int i = 0; i < found->count; i++) {
        array_window part = window_of_update(found->updates[i]);
        ir_value *parts[3];
        EACH (j, operands) parts[j] = read_part(b, part, operands.at[j]);
        ir_node *computed = ir_build(b, &(ir_request){node->op, {operands.count, parts}});
        patched = window_write(b, part, patched, computed->results.at[0]);
    }
    return patched;
}

typedef struct {
    int loops; /* around the node being rewritten */
    bool changed;
} patching;

static bool patch_node(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                       ir_value **results) {
    patching *state = rewriter->user;
    if (node->op == IR_WHILE) {
        state->loops++;
        const ir_node *loop = ir_rewrite_node(rewriter, node, operands);
        state->loops--;
        EACH (i, loop->results) results[i] = loop->results.at[i];
        return true;
    }
    patch found = find_patch(node, operands, state->loops > 0);
    if (!found.base) return false;
    results[0] = apply_patch(rewriter->builder, node, operands, &found);
    state->changed = true;
    return true;
}

const ir_module *patch_in_place(const ir_module *module) {
    patching state = {0};
    const ir_module *patched = ir_rewrite(module, patch_node, &state);
    return ir_supersede(patched, state.changed ? ir_canonicalize(patched) : module);
}
