/* A scan stacks its outputs in arrays of zeros, which nothing reads. For its gradient it may also
 * stack a value that never changes, such as weights that its body joins. */
#include "codegen/lower/loops/loops.h"

#include "codegen/lower/lower.h"
#include "ir/counter.h"
#include "ir/passes.h"
#include "ir/query.h"

#include <stdlib.h>

enum {
    LEAST_ELEMENTS = 256, /* a smaller array may be kept in registers, and its fill costs nothing */
    DEEPEST_INDEX = 8,    /* ops between a counter and a row's number */
};

static bool follows_trips(const ir_node *loop, const ir_value *value, int depth, ir_counter *found);

/* JAX adds the length to a negative index. */
static bool follows_unless_negative(const ir_node *loop, const ir_node *select, int depth,
                                    ir_counter *found) {
    const ir_value *test = select->operands.at[0], *index = select->operands.at[2];
    int64_t zero;
    return ir_is(test, IR_COMPARE) && ir_attr(test->node, COMPARE_DIRECTION) == IR_LT &&
           test->node->operands.at[0] == index && ir_splat_int(test->node->operands.at[1], &zero) &&
           !zero && follows_trips(loop, index, depth, found);
}

static bool follows_by_op(const ir_node *loop, const ir_node *node, int depth, ir_counter *found) {
    if (node->op == IR_CONVERT) return follows_trips(loop, node->operands.at[0], depth, found);
    if (node->op == IR_SELECT) return follows_unless_negative(loop, node, depth, found);
    ir_counter other;
    if ((node->op != IR_ADD && node->op != IR_SUBTRACT) ||
        !follows_trips(loop, node->operands.at[0], depth, found) ||
        !follows_trips(loop, node->operands.at[1], depth, &other))
        return false;
    int sign = node->op == IR_ADD ? 1 : -1;
    *found = (ir_counter){found->start + sign * other.start, found->step + sign * other.step};
    return true;
}

/* Whether the value is start + trip * step, and in every trip between 0 and the most of an i32. */
static bool follows_trips(const ir_node *loop, const ir_value *value, int depth,
                          ir_counter *found) {
    wf_dtype dtype = value->type.dtype;
    if (depth > DEEPEST_INDEX || !dtype_is(dtype, KIND_INTEGER) || dtype_size(dtype) < 4)
        return false;
    *found = (ir_counter){0};
    bool follows = ir_splat_int(value, &found->start);
    if (!follows && value->region == loop->regions[1])
        follows = value->node ? follows_by_op(loop, value->node, depth + 1, found)
                              : ir_find_counter(loop, value->index, found);
    __int128 last = found->start + (__int128)found->step * (ir_trip_count(loop) - 1);
    return follows && found->start >= 0 && found->start <= INT32_MAX && last >= 0 &&
           last <= INT32_MAX;
}

static bool writes_every_row(const ir_node *loop, int index, const int *uses) {
    const ir_region *body = loop->regions[1];
    const ir_value *before = body->parameters.at[index], *after = body->results.at[index];
    if (!ir_is(after, IR_DYNAMIC_UPDATE_SLICE) || after->node->operands.at[0] != before ||
        uses[before->id] != 1 || uses[after->id] != 1 ||
        uses[loop->regions[0]->parameters.at[index]->id])
        return false;
    int64_t elements = ir_elements(after->type);
    if (elements < LEAST_ELEMENTS) return false;
    int64_t rows = after->type.dims[0];
    ir_type window = after->node->operands.at[1]->type;
    ir_counter row;
    return rows == ir_trip_count(loop) && window.dims[0] == 1 &&
           ir_elements(window) * rows == elements &&
           follows_trips(loop, after->node->operands.at[2], 0, &row) && llabs(row.step) == 1 &&
           row.start == (row.step > 0 ? 0 : rows - 1);
}

static bool has_overwritten_fill(const ir_region *region, const int *uses) {
    EACH (n, region->nodes) {
        const ir_node *node = region->nodes.at[n];
        for (int r = 0; r < node->region_count; r++)
            if (has_overwritten_fill(node->regions[r], uses)) return true;
        for (int i = 0; node->op == IR_WHILE && i < node->operands.count; i++)
            if (writes_every_row(node, i, uses)) return true;
    }
    return false;
}

typedef struct {
    const int *uses;
    bool has_dropped_stack;
} fill_pass;

/* The value from outside the loop that each trip writes as its row, or NULL. */
static const ir_value *unchanging_row(const ir_node *loop, int index) {
    const ir_region *body = loop->regions[1];
    const ir_value *row = body->results.at[index]->node->operands.at[1];
    while (row->region == body && ir_is(row, IR_RESHAPE)) row = row->node->operands.at[0];
    return row->region == body ? NULL : row;
}

static ir_value *repeat_row(ir_builder *b, ir_value *row, ir_type stack) {
    ir_dims inner = ir_dims_range(1, stack.rank);
    row = ir_reshape(b, row, (ir_ints){stack.rank - 1, stack.dims + 1});
    return ir_broadcast(b, row, ir_shape(stack), (ir_ints){inner.count, inner.at});
}

static bool skip_fills(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                       ir_value **results) {
    if (node->op != IR_WHILE) return false;
    ir_builder *b = rewriter->builder;
    fill_pass *pass = rewriter->user;
    ir_value **initial = COPY_ARRAY(b->module->memory, ir_value *, operands.at, operands.count);
    EACH (i, operands)
        if (writes_every_row(node, i, pass->uses))
            initial[i] = build_lowered(b, IR_UNDEFINED, (ir_values){0}, NULL, initial[i]->type);
    ir_values made = ir_rewrite_node(rewriter, node, (ir_values){operands.count, initial})->results;
    EACH (i, made) {
        const ir_value *row =
            writes_every_row(node, i, pass->uses) ? unchanging_row(node, i) : NULL;
        results[i] = row ? repeat_row(b, rewriter->map[row->id], made.at[i]->type) : made.at[i];
        pass->has_dropped_stack |= row != NULL;
    }
    return true;
}

const ir_module *skip_overwritten_fills(const ir_module *module) {
    fill_pass pass = {ir_count_uses(module)};
    if (!has_overwritten_fill(module->main, pass.uses)) return module;
    module = ir_rewrite(module, skip_fills, &pass);
    return pass.has_dropped_stack ? ir_simplify(module) : ir_canonicalize(module);
}
