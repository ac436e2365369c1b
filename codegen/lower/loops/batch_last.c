/* vmap puts the batch first, so a batch of small states has only a few neighbouring elements that
 * an op treats alike. This turns such arrays, so that the batch is last and vectors lie along it.
 *
 * Each op is built on turned operands, and its results are turned back. The simplifier then cancels
 * the transpositions between ops, and the few that are left are index arithmetic. */
#include "codegen/lower/loops/loops.h"

#include "codegen/lower/lower.h"
#include "codegen/registers/survey.h"
#include "ir/passes.h"
#include "ir/query.h"

enum {
    LEAST_BATCH = 16,
    MOST_BATCH =
        2048, /* a larger one is better taken through the cache a block of rows at a time */
    MOST_ITEM_ELEMENTS = 128,
    LONGEST_ROW = 15,
    /* Ops that must gain, to pay for turning arguments and results. One in a loop counts as many.
     * Zen 5, on batches of ODE solvers, filters and optimisers. */
    LEAST_GAINING_OPS = 192,
    WEIGHT_IN_A_LOOP = 16,
};

/* What the program does with arrays whose first dimension has one size. */
typedef struct {
    int64_t gaining_ops;
    bool is_indexed; /* a few of their items are picked at run time, so each should stay together */
} batch_facts;

static int64_t row_length(ir_type type) {
    for (int d = type.rank - 1; d > 0; d--)
        if (type.dims[d] != 1) return type.dims[d];
    return 1;
}

static bool may_be_batch(ir_type type) {
    if (type.rank < 2 || type.dims[0] < LEAST_BATCH || type.dims[0] > MOST_BATCH) return false;
    return ir_elements(type) <= type.dims[0] * MOST_ITEM_ELEMENTS &&
           row_length(type) <= LONGEST_ROW;
}

static bool picks_items(const ir_node *node) {
    switch (node->op) {
    case IR_GATHER:
    case IR_SCATTER: return ir_ints_find(node->attrs[INDEXING_INDEX_MAP], 0) >= 0;
    case IR_DYNAMIC_SLICE:
        return node->results.at[0]->type.dims[0] < node->operands.at[0]->type.dims[0];
    case IR_DYNAMIC_UPDATE_SLICE:
        return node->operands.at[1]->type.dims[0] < node->operands.at[0]->type.dims[0];
    default: return false;
    }
}

static void find_batches(const codegen_target *target, const ir_region *region, bool is_in_loop,
                         batch_facts *batches) {
    EACH (n, region->nodes) {
        const ir_node *node = region->nodes.at[n];
        for (int r = 0; r < node->region_count; r++)
            find_batches(target, node->regions[r], is_in_loop || node->op == IR_WHILE, batches);
        if (!node->operands.count || !may_be_batch(node->operands.at[0]->type)) continue;
        ir_type type = node->operands.at[0]->type;
        batch_facts *batch = &batches[type.dims[0]];
        batch->is_indexed |= picks_items(node);
        /* Elementwise ops go through an array in any order, so they lose only by their neighbours.
         */
        bool splits_rows = node->op == IR_SLICE || node->op == IR_CONCATENATE ||
                           node->op == IR_PAD || node->op == IR_REDUCE ||
                           node->op == IR_DYNAMIC_SLICE || node->op == IR_DYNAMIC_UPDATE_SLICE;
        /* Integers are mostly random keys and indices, beside long chains of elementwise ops. */
        if (splits_rows && dtype_is(type.dtype, KIND_FLOAT) &&
            row_length(type) % lanes_of_type(target, type.dtype))
            batch->gaining_ops += is_in_loop ? WEIGHT_IN_A_LOOP : 1;
    }
}

static bool is_worth_turning(const batch_facts *batch) {
    return !batch->is_indexed && batch->gaining_ops >= LEAST_GAINING_OPS;
}

static bool is_turned(const ir_rewriter *rewriter, ir_type type) {
    const batch_facts *batches = rewriter->user;
    return may_be_batch(type) && is_worth_turning(&batches[type.dims[0]]);
}

/* Whether a loop's state only collects a batch from each trip, for later ops. Its second dimension
 * is then turned. */
static bool is_stack(const ir_rewriter *rewriter, const ir_node *loop, int index) {
    if (loop->op != IR_WHILE || !ir_is(loop->operands.at[index], IR_UNDEFINED)) return false;
    const ir_region *body = loop->regions[1];
    const ir_value *after = body->results.at[index];
    if (!ir_is(after, IR_DYNAMIC_UPDATE_SLICE) ||
        after->node->operands.at[0] != body->parameters.at[index] ||
        is_turned(rewriter, after->type))
        return false;
    ir_values later = loop->results.at[index]->region->results;
    EACH (i, later)
        if (later.at[i] == loop->results.at[index]) return false;
    ir_type type = after->type;
    return is_turned(rewriter, (ir_type){type.dtype, type.rank - 1, type.dims + 1});
}

/* The list with its first item last. */
static ir_ints turned_list(ir_builder *b, ir_ints list) {
    int64_t *items = NEW_ARRAY(b->module->memory, int64_t, list.count);
    EACH (i, list) items[i] = list.at[(i + 1) % list.count];
    return (ir_ints){list.count, items};
}

/* Where those dimensions of an array are once it is turned. */
static ir_ints turned_dimensions(ir_builder *b, ir_ints dimensions, int rank) {
    int64_t *items = NEW_ARRAY(b->module->memory, int64_t, dimensions.count);
    EACH (i, dimensions) items[i] = (dimensions.at[i] + rank - 1) % rank;
    return (ir_ints){dimensions.count, items};
}

/* The same, of a list that ascends and must go on doing so. */
static ir_ints turned_set(ir_builder *b, ir_ints dimensions, int rank) {
    if (dimensions.count && dimensions.at[0] == 0) dimensions = turned_list(b, dimensions);
    return turned_dimensions(b, dimensions, rank);
}

static ir_type turned_type(ir_builder *b, ir_type type) {
    return ir_tensor(type.dtype, turned_list(b, ir_shape(type)));
}

/* An array that comes from outside unturned is stored turned, which leaves any loop around it. */
static ir_value *turned(ir_builder *b, ir_value *x) {
    ir_dims order = ir_dims_range(0, x->type.rank);
    ir_value *result = ir_transpose(b, x, turned_list(b, ir_dims_view(&order)));
    bool is_stored = x->region != b->region && !ir_is(x, IR_TRANSPOSE) && may_be_batch(x->type);
    return is_stored ? build_store(b, result) : result;
}

static ir_value *turned_back(ir_builder *b, ir_value *x) {
    ir_dims order = ir_dims_range(0, x->type.rank);
    return ir_transpose(b, x, turned_dimensions(b, ir_dims_view(&order), x->type.rank));
}

/* The order of a stack's dimensions once it is turned, or the order that turns it back. */
static ir_dims stack_order(int rank, bool is_back) {
    ir_dims order = {1};
    for (int d = 1; d < rank; d++)
        ir_dims_push(&order, 1 + (is_back ? d + rank - 3 : d) % (rank - 1));
    return order;
}

static ir_value *turn_stack(ir_builder *b, ir_value *x, bool is_back) {
    ir_dims order = stack_order(x->type.rank, is_back);
    return ir_transpose(b, x, ir_dims_view(&order));
}

/* `update` is of the turned stack, turned back. Gives the same update of the turned stack. */
static ir_value *update_stack(ir_builder *b, const ir_node *update, ir_value *stack) {
    ir_dims order = stack_order(stack->type.rank, false);
    ir_value *starts[WF_MAX_RANK];
    EACH (d, order) starts[d] = update->operands.at[2 + order.at[d]];
    return ir_dynamic_update_slice(b, stack, turn_stack(b, update->operands.at[1], false),
                                   (ir_values){order.count, starts});
}

/* Of a value that passes between regions as the node's result `index` does. */
static ir_value *passed_back(ir_rewriter *rewriter, const ir_node *node, int index, ir_value *x) {
    if (is_stack(rewriter, node, index)) return turn_stack(rewriter->builder, x, true);
    bool was_turned = is_turned(rewriter, node->results.at[index]->type);
    return was_turned ? turned_back(rewriter->builder, x) : x;
}

static ir_region *turn_region(ir_rewriter *rewriter, const ir_node *node, int which,
                              ir_value *const *initial) {
    ir_builder *b = rewriter->builder;
    const ir_region *region = node->regions[which];
    ir_value **given = NEW_ARRAY(b->module->memory, ir_value *, region->parameters.count);
    ir_begin_region(b);
    EACH (i, region->parameters)
        given[i] = passed_back(rewriter, node, i, ir_parameter(b, initial[i]->type));
    ir_values made =
        ir_rewrite_inline(rewriter, region, (ir_values){region->parameters.count, given});
    ir_value **results = COPY_ARRAY(b->module->memory, ir_value *, made.at, made.count);
    EACH (i, made) {
        if (which == 1 && is_stack(rewriter, node, i))
            results[i] = update_stack(b, results[i]->node, b->region->parameters.at[i]);
        else if (is_turned(rewriter, results[i]->type))
            results[i] = turned(b, results[i]);
    }
    return ir_end_region(b, (ir_values){made.count, results});
}

static void turn_control(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                         ir_value **results) {
    ir_builder *b = rewriter->builder;
    ir_value **initial = COPY_ARRAY(b->module->memory, ir_value *, operands.at, operands.count);
    EACH (i, operands) {
        if (is_stack(rewriter, node, i)) {
            ir_type type = turn_stack(b, initial[i], false)->type;
            initial[i] = build_lowered(b, IR_UNDEFINED, (ir_values){0}, NULL, type);
        } else if (is_turned(rewriter, initial[i]->type)) {
            initial[i] = turned(b, initial[i]);
        }
    }
    ir_region **regions = NEW_ARRAY(b->module->memory, ir_region *, node->region_count);
    for (int r = 0; r < node->region_count; r++)
        regions[r] = turn_region(rewriter, node, r, initial);
    ir_request request = {node->op, {operands.count, initial}, NULL, node->region_count, regions};
    ir_values made = ir_build(b, &request)->results;
    EACH (i, made) results[i] = passed_back(rewriter, node, i, made.at[i]);
}

/* A node that is being rebuilt. */
typedef struct {
    ir_builder *builder;
    const ir_node *node;
    ir_value **operands;
    ir_ints *attrs;
    int rank; /* of the arrays that it goes through */
} turning;

static void turn_operands(const turning *t, int count) {
    for (int i = 0; i < count; i++) t->operands[i] = turned(t->builder, t->operands[i]);
}

static void turn_starts(const turning *t, int first) {
    ir_value *of_batch = t->operands[first];
    for (int d = 0; d < t->rank - 1; d++) t->operands[first + d] = t->operands[first + d + 1];
    t->operands[first + t->rank - 1] = of_batch;
}

static void turn_broadcast(const turning *t) {
    ir_ints dimensions = t->attrs[BROADCAST_DIMENSIONS];
    if (dimensions.count && dimensions.at[0] == 0) turn_operands(t, 1);
    t->attrs[BROADCAST_DIMENSIONS] = turned_set(t->builder, dimensions, t->rank);
}

/* The batch is either paired with a dimension of the indices, or first in the updates' windows. */
static void turn_scatter(const turning *t) {
    ir_builder *b = t->builder;
    ir_ints *attrs = t->attrs;
    turn_operands(t, 1);
    if (ir_ints_find(attrs[INDEXING_OPERAND_BATCH], 0) >= 0) {
        attrs[INDEXING_INDICES_BATCH] = turned_list(b, attrs[INDEXING_INDICES_BATCH]);
    } else if (ir_ints_find(attrs[INDEXING_COLLAPSED_DIMS], 0) < 0) {
        ir_ints window = attrs[INDEXING_WINDOW_DIMS];
        int rank = t->operands[2]->type.rank;
        ir_dims order = {0};
        for (int d = 0; d < rank; d++)
            if (d != window.at[0]) ir_dims_push(&order, d);
        ir_dims_push(&order, window.at[0]);
        t->operands[2] = ir_transpose(b, t->operands[2], ir_dims_view(&order));
        int64_t *moved = NEW_ARRAY(b->module->memory, int64_t, window.count);
        EACH (i, window) moved[i] = i + 1 < window.count ? window.at[i + 1] - 1 : rank - 1;
        attrs[INDEXING_WINDOW_DIMS].at = moved;
    }
    attrs[INDEXING_OPERAND_BATCH] = turned_set(b, attrs[INDEXING_OPERAND_BATCH], t->rank);
    attrs[INDEXING_COLLAPSED_DIMS] = turned_set(b, attrs[INDEXING_COLLAPSED_DIMS], t->rank);
    attrs[INDEXING_INDEX_MAP] = turned_dimensions(b, attrs[INDEXING_INDEX_MAP], t->rank);
}

/* Returns false, having changed nothing, for an op that stays as it is. */
static bool turn_request(const turning *t) {
    const ir_node *node = t->node;
    switch (node->op) {
    case IR_UNDEFINED: return true;
    case IR_BROADCAST: turn_broadcast(t); return true;
    case IR_RESHAPE: {
        ir_type from = node->operands.at[0]->type;
        if (!from.rank || from.dims[0] != node->results.at[0]->type.dims[0]) return false;
        turn_operands(t, 1);
        return true;
    }
    case IR_SLICE:
    case IR_PAD:
    case IR_DYNAMIC_SLICE:
        turn_operands(t, 1);
        for (int i = 0; i < ir_ops[node->op].attrs; i++)
            t->attrs[i] = turned_list(t->builder, t->attrs[i]);
        if (node->op == IR_DYNAMIC_SLICE) turn_starts(t, 1);
        return true;
    case IR_DYNAMIC_UPDATE_SLICE:
        turn_operands(t, 2);
        turn_starts(t, 2);
        return true;
    case IR_CONCATENATE:
    case IR_REVERSE:
        turn_operands(t, node->operands.count);
        t->attrs[0] = turned_dimensions(t->builder, t->attrs[0], t->rank);
        return true;
    case IR_REDUCE:
        if (ir_ints_find(t->attrs[REDUCE_DIMENSIONS], 0) >= 0) return false;
        turn_operands(t, node->results.count);
        t->attrs[REDUCE_DIMENSIONS] = turned_set(t->builder, t->attrs[REDUCE_DIMENSIONS], t->rank);
        return true;
    case IR_SCATTER:
        if (node->results.count == 1) turn_scatter(t);
        return node->results.count == 1;
    default:
        if (ir_class_of(node) == CLASS_ELEMENTWISE) turn_operands(t, node->operands.count);
        return ir_class_of(node) == CLASS_ELEMENTWISE;
    }
}

static bool turn_node(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                      ir_value **results) {
    ir_builder *b = rewriter->builder;
    arena *memory = b->module->memory;
    if (node->op == IR_WHILE || node->op == IR_CASE) {
        turn_control(rewriter, node, operands, results);
        return true;
    }
    if (!node->results.count) return false;
    ir_type domain = (node->op == IR_REDUCE ? node->operands : node->results).at[0]->type;
    if (!is_turned(rewriter, domain)) return false;
    turning t = {b, node, COPY_ARRAY(memory, ir_value *, operands.at, operands.count),
                 COPY_ARRAY(memory, ir_ints, node->attrs, ir_ops[node->op].attrs), domain.rank};
    if (!turn_request(&t)) return false;
    /* Folded into its user, it would compute every part for each row. */
    if (node->op == IR_CONCATENATE) {
        ir_values parts = {operands.count, t.operands};
        int64_t along = t.attrs[CONCATENATE_DIMENSION].at[0];
        results[0] = turned_back(b, write_each_part(b, parts, along, turned_type(b, domain)));
        return true;
    }
    ir_type *types = NEW_ARRAY(memory, ir_type, node->results.count);
    EACH (i, node->results) types[i] = turned_type(b, node->results.at[i]->type);
    ir_region *region = node->region_count ? ir_rewrite_region(rewriter, node->regions[0]) : NULL;
    ir_request request = {node->op, {operands.count, t.operands}, t.attrs, node->region_count,
                          &region,  node->results.count,          types};
    ir_values made = ir_build(b, &request)->results;
    EACH (i, made) results[i] = turned_back(b, made.at[i]);
    return true;
}

ir_module *put_batches_last(ir_module *module, const codegen_target *target) {
    batch_facts *batches = NEW_ARRAY(module->memory, batch_facts, MOST_BATCH + 1);
    find_batches(target, module->main, false, batches);
    for (int size = LEAST_BATCH; size <= MOST_BATCH; size++)
        if (is_worth_turning(&batches[size]))
            return ir_simplify(ir_rewrite(module, turn_node, batches));
    return module;
}
