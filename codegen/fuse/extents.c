/* Follows extents from each node's results to its operands. A value starts as not wanted, and each
 * use can only take extents from it, so a loop is gone over until nothing changes. */
#include "codegen/fuse/extents.h"

#include "codegen/attention/attention.h"
#include "codegen/kernel_op.h"
#include "support/integer.h"

#include <limits.h>

enum { MOST_MASK_STEPS = 8 }; /* from a mask to its iota */

typedef struct {
    const ir_port *arguments;
    extent_set *sets;
    int64_t changes;
} extent_search;

static const extent_set whole = {.is_wanted = true};

static bool holds(const extent_set *set, extent item) {
    EACH (i, *set)
        if (set->at[i].argument == item.argument && set->at[i].bound == item.bound &&
            set->at[i].stride == item.stride)
            return true;
    return false;
}

static void add(extent_set *set, extent item) {
    if (set->count < MOST_EXTENTS && !holds(set, item)) set->at[set->count++] = item;
}

/* What is wanted by either. */
static extent_set merged(extent_set a, extent_set b) {
    if (!a.is_wanted || !b.is_wanted) return a.is_wanted ? a : b;
    extent_set common = whole;
    EACH (i, a)
        if (holds(&b, a.at[i])) add(&common, a.at[i]);
    return common;
}

static void want(extent_search *search, const ir_value *value, extent_set part) {
    extent_set *known = &search->sets[value->id], both = merged(*known, part);
    search->changes += both.is_wanted != known->is_wanted || both.count != known->count;
    *known = both;
}

static int64_t stride_of(ir_type type, int64_t axis) {
    int64_t stride = 1;
    for (int64_t d = axis + 1; d < type.rank; d++) stride *= type.dims[d];
    return stride;
}

/* `axes` has, for each axis of one type, the axis of the other that takes the same index, or -1. An
 * extent is kept if it lies within one axis, and that has the same size in both. */
static extent_set carried(extent_set set, ir_type from, const ir_dims *axes, ir_type to) {
    extent_set kept = {.is_wanted = set.is_wanted};
    if (!ir_elements(from)) return kept;
    EACH (i, set)
        for (int d = 0; d < from.rank; d++) {
            extent item = set.at[i];
            int64_t stride = stride_of(from, d), other = axes->at[d];
            if (other < 0 || other >= to.rank || to.dims[other] != from.dims[d]) continue;
            if (item.stride % stride || from.dims[d] * stride % (item.bound * item.stride))
                continue;
            item.stride = item.stride / stride * stride_of(to, other);
            if (item.stride) add(&kept, item);
        }
    return kept;
}

static ir_dims inverted(ir_ints axes, int rank) {
    ir_dims inverse = ir_dims_filled(rank, -1);
    EACH (d, axes) inverse.at[axes.at[d]] = d;
    return inverse;
}

static int64_t size_argument(const ir_value *x) {
    while (ir_is(x, IR_BROADCAST) || ir_is(x, IR_RESHAPE)) x = x->node->operands.at[0];
    bool is_argument = !x->node && !x->region->parent;
    return is_argument && x->type.dtype == WF_I32 && !x->type.rank ? x->index : -1;
}

/* Of a predicate, the extents outside which it is false. Of an integer, the axis of which it is the
 * index, with no argument. */
static extent_set mask_extents(const ir_value *x, int steps_left) {
    extent_set found = whole;
    const ir_node *node = x->node;
    if (!node || !steps_left || !ir_elements(x->type)) return found;
    if (node->op == IR_IOTA) {
        int64_t axis = ir_attr(node, IOTA_DIMENSION);
        add(&found, (extent){-1, x->type.dims[axis], stride_of(x->type, axis)});
        return found;
    }
    ir_op op = node->op;
    if (op != IR_COMPARE && op != IR_RESHAPE && op != IR_BROADCAST && op != IR_TRANSPOSE)
        return found;
    const ir_value *operand = node->operands.at[0];
    found = mask_extents(operand, steps_left - 1);
    if (op == IR_RESHAPE) return found;
    if (op == IR_COMPARE) {
        int64_t argument = size_argument(node->operands.at[1]);
        if (argument < 0 || ir_attr(node, COMPARE_DIRECTION) != IR_LT) return whole;
        EACH (i, found) found.at[i].argument = argument;
        return found;
    }
    ir_dims axes =
        op == IR_BROADCAST ? ir_dims_of(node->attrs[0]) : inverted(node->attrs[0], x->type.rank);
    return carried(found, operand->type, &axes, x->type);
}

bool is_masked_to_a_size(const ir_value *value) {
    while (ir_is(value, IR_RESHAPE) || ir_is(value, IR_TRANSPOSE))
        value = value->node->operands.at[0];
    if (!ir_is(value, IR_SELECT)) return false;
    extent_set chosen = mask_extents(value->node->operands.at[0], MOST_MASK_STEPS);
    return chosen.count && chosen.at[0].argument >= 0;
}

static ir_dims axes_of_view(const ir_node *node) {
    ir_ints walked = node->attrs[VIEW_DIMENSIONS], steps = node->attrs[VIEW_STEPS];
    ir_dims axes = ir_dims_of(walked);
    EACH (d, walked) {
        if (steps.at[d] != 1) axes.at[d] = -1;
        EACH (other, walked)
            if (other != d && walked.at[other] == walked.at[d]) axes.at[d] = -1;
    }
    return axes;
}

/* A window starts at 0 along an axis that it spans, and indices are laid out as the windows are. */
static ir_dims axes_of_gather(const ir_node *node, int position) {
    ir_dims axes = ir_dims_filled(node->results.at[0]->type.rank, -1);
    int next = 0;
    EACH (d, axes) {
        bool is_in_window = ir_ints_find(node->attrs[INDEXING_WINDOW_DIMS], d) >= 0;
        if (is_in_window == (position == 1)) continue;
        if (position == 1 && next == ir_attr(node, INDEXING_VECTOR_DIM)) next++;
        while (position == 0 && (ir_ints_find(node->attrs[INDEXING_COLLAPSED_DIMS], next) >= 0 ||
                                 ir_ints_find(node->attrs[INDEXING_OPERAND_BATCH], next) >= 0))
            next++;
        axes.at[d] = next++;
    }
    return axes;
}

static ir_dims leading_axes(int rank, int count) {
    ir_dims axes = ir_dims_range(0, rank);
    for (int d = count; d < rank; d++) axes.at[d] = -1;
    return axes;
}

/* For each axis of the node's results, the operand's that takes the same index, or -1. Axes whose
 * sizes differ are sorted out later. */
static ir_dims operand_axes(const ir_node *node, int position) {
    int rank = node->results.at[0]->type.rank;
    ir_dims axes = ir_dims_range(0, rank);
    switch (node->op) {
    case IR_SLICE:
    case IR_CONCATENATE:
    case IR_DYNAMIC_SLICE:
    case IR_DYNAMIC_UPDATE_SLICE: return axes;
    case IR_TRANSPOSE: return ir_dims_of(node->attrs[TRANSPOSE_PERMUTATION]);
    case IR_BROADCAST: return inverted(node->attrs[BROADCAST_DIMENSIONS], rank);
    case IR_GATHER: return axes_of_gather(node, position);
    case IR_VIEW: return axes_of_view(node);
    case IR_CONTRACT: return leading_axes(rank, position ? 1 : 2);
    case IR_CUMULATIVE: axes.at[ir_attr(node, CUMULATIVE_DIMENSION)] = -1; return axes;
    case IR_PAD:
        EACH (d, axes)
            if (node->attrs[PAD_LOW].at[d] || node->attrs[PAD_INTERIOR].at[d]) axes.at[d] = -1;
        return axes;
    case IR_REDUCE:
        axes.count = 0;
        for (int d = 0; d < node->operands.at[0]->type.rank; d++)
            if (ir_ints_find(node->attrs[REDUCE_DIMENSIONS], d) < 0) ir_dims_push(&axes, d);
        return axes;
    default: return ir_dims_filled(rank, -1);
    }
}

/* A result that has a line for each query needs only that query. Keys are needed whole. */
static void follow_attention(extent_search *search, const ir_node *node) {
    EACH (i, node->results) {
        const ir_value *result = node->results.at[i];
        bool is_by_query = node->attrs[ATTENTION_SINKS].at[i] != SINK_COLUMN_PRODUCT;
        EACH (j, node->operands) {
            const ir_value *operand = node->operands.at[j];
            bool is_query = j < 2 * ir_attr(node, ATTENTION_SOURCES) && j % 2 == 0;
            ir_dims axes = leading_axes(result->type.rank, is_by_query && is_query ? 2 : 1);
            want(search, operand,
                 carried(search->sets[result->id], result->type, &axes, operand->type));
        }
    }
}

static void follow_region(extent_search *search, const ir_region *region);

static void follow_while(extent_search *search, const ir_node *node) {
    const ir_region *test = node->regions[0], *body = node->regions[1];
    want(search, test->results.at[0], whole);
    for (int64_t before = -1; before != search->changes;) {
        before = search->changes;
        EACH (i, node->results) {
            extent_set state = search->sets[node->results.at[i]->id];
            state = merged(state, search->sets[test->parameters.at[i]->id]);
            state = merged(state, search->sets[body->parameters.at[i]->id]);
            want(search, body->results.at[i], state);
            want(search, node->operands.at[i], state);
        }
        follow_region(search, test);
        follow_region(search, body);
    }
}

static void follow_regions(extent_search *search, const ir_node *node) {
    for (int r = 0; r < node->region_count; r++) {
        const ir_region *region = node->regions[r];
        EACH (i, region->results)
            want(search, region->results.at[i],
                 node->op == IR_CASE ? search->sets[node->results.at[i]->id] : whole);
        follow_region(search, region);
    }
}

/* A launch reads a size unknown to the planner, which may have put a result in a donated one. */
static bool can_be_followed(const extent_search *search, extent item) {
    return item.argument >= 0 && !search->arguments[item.argument].donated;
}

static void follow_elementwise(extent_search *search, const ir_node *node) {
    EACH (i, node->operands) {
        extent_set part = search->sets[node->results.at[0]->id];
        if (node->op == IR_SELECT && i == 1) {
            extent_set chosen = mask_extents(node->operands.at[0], MOST_MASK_STEPS);
            EACH (j, chosen)
                if (can_be_followed(search, chosen.at[j])) add(&part, chosen.at[j]);
        }
        want(search, node->operands.at[i], part);
    }
}

static void follow_node(extent_search *search, const ir_node *node) {
    if (node->op == IR_WHILE) {
        follow_while(search, node);
        return;
    }
    follow_regions(search, node);
    if (node->op == IR_STORE || node->op == IR_BARRIER || node->op == IR_RESHAPE) {
        EACH (i, node->results)
            want(search, node->operands.at[i], search->sets[node->results.at[i]->id]);
    } else if (node->op == IR_ATTENTION) {
        follow_attention(search, node);
    } else if (ir_class_of(node) == CLASS_ELEMENTWISE) {
        follow_elementwise(search, node);
    } else if (!ir_class_is_computation(ir_class_of(node))) {
        EACH (i, node->operands) want(search, node->operands.at[i], whole);
    } else {
        EACH (i, node->operands) {
            const ir_value *operand = node->operands.at[i];
            ir_dims axes = operand_axes(node, i);
            EACH (j, node->results) {
                const ir_value *result = node->results.at[j];
                if (axes.count < result->type.rank) axes = ir_dims_filled(result->type.rank, -1);
                want(search, operand,
                     carried(search->sets[result->id], result->type, &axes, operand->type));
            }
        }
    }
}

static void follow_region(extent_search *search, const ir_region *region) {
    for (int n = region->nodes.count - 1; n >= 0; n--) follow_node(search, region->nodes.at[n]);
}

const extent_set *find_extents(const ir_module *module) {
    bool is_padded = false;
    EACH (i, module->main->parameters) is_padded |= module->arguments[i].sizes.count > 0;
    if (!is_padded) return NULL;
    extent_search search = {module->arguments,
                            .sets = NEW_ARRAY(module->memory, extent_set, module->value_count)};
    EACH (i, module->main->results) {
        const ir_value *result = module->main->results.at[i];
        ir_ints sizes = module->results[i].sizes;
        extent_set part = whole;
        /* A complex result has gained a last axis by this time. */
        for (int d = 0; ir_elements(result->type) && d < sizes.count; d++)
            if (sizes.at[d] >= 0)
                add(&part, (extent){sizes.at[d], result->type.dims[d], stride_of(result->type, d)});
        want(&search, result, part);
    }
    follow_region(&search, module->main);
    return search.sets;
}

/* What is left out keeps old bytes, and kernels may take a narrow type to hold only its values. */
static shared_extents extents_of_output(const fusion *fused, const ir_value *output) {
    shared_extents found = {0};
    wf_dtype dtype = output->type.dtype;
    if (dtype == WF_BOOL || dtype_bits(dtype) < CHAR_BIT) return found;
    const extent_set *set = &fused->extents[output->id];
    EACH (i, *set) {
        extent item = set->at[i];
        int64_t outer = ir_elements(output->type) / (item.bound * item.stride);
        found.at[found.count++] = (shared_extent){item.argument, item.bound, outer};
    }
    return found;
}

static shared_extents in_both(shared_extents a, shared_extents b) {
    shared_extents common = {0};
    EACH (i, a)
        EACH (j, b)
            if (a.at[i].argument == b.at[j].argument && a.at[i].bound == b.at[j].bound &&
                a.at[i].outer == b.at[j].outer)
                common.at[common.count++] = a.at[i];
    return common;
}

shared_extents extents_of_stages(const fusion *fused, int count, const stage *const *stages) {
    shared_extents common = {0};
    bool is_first = true;
    for (int i = 0; fused->extents && i < count; i++)
        EACH (j, stages[i]->outputs) {
            const ir_value *output = stages[i]->outputs.at[j];
            if (!fused->extents[output->id].is_wanted) continue;
            shared_extents own = extents_of_output(fused, output);
            common = is_first ? own : in_both(common, own);
            is_first = false;
        }
    return common;
}

static int64_t longest_bound(shared_extents extents) {
    int64_t longest = 0;
    EACH (i, extents) longest = max_i64(longest, extents.at[i].bound);
    return longest;
}

needed_runs needed_runs_of(const fusion *fused, const stage *s, int64_t rows) {
    shared_extents extents = extents_of_stages(fused, 1, &s);
    needed_runs runs = {rows};
    int64_t periods = 0;
    ir_value *const *arguments = fused->module->main->parameters.at;
    EACH (i, extents) {
        shared_extent axis = extents.at[i];
        if (axis.outer <= periods || rows % (axis.outer * axis.bound)) continue;
        periods = axis.outer;
        runs.period = rows / periods;
        runs.length = (scaled_size){arguments[axis.argument], runs.period / axis.bound};
    }
    EACH (i, extents) {
        shared_extent axis = extents.at[i];
        if (axis.outer == 1 && periods > 1 && periods % axis.bound == 0)
            runs.count = (scaled_size){arguments[axis.argument], periods / axis.bound};
    }
    return runs;
}

/* A launch follows its longest first. */
bool differ_in_extents(const fusion *fused, const launch *l, const stage *s) {
    shared_extents before =
        extents_of_stages(fused, l->stages.count, (const stage *const *)l->stages.at);
    bool skips_padding =
        s->kernel_op && s->kernel_op->skips_padding && s->kernel_op->skips_padding(s);
    if (skips_padding && !before.count) return false;
    shared_extents own = extents_of_stages(fused, 1, &s);
    return longest_bound(in_both(before, own)) < max_i64(longest_bound(before), longest_bound(own));
}
