/* Finds webs: from each thin product, through its users and the other products that they meet. */
#include "codegen/attention/web.h"

#include "codegen/lower/lower.h"
#include "ir/query.h"
#include "ir/scalar.h"
#include "support/integer.h"

#include <math.h>

enum {
    DEEPEST_FACTOR = 256, /* past which a product is better tiled on its own */
    FEWEST_COLUMNS = 96,  /* with fewer, separate kernels are as quick; Zen 5, depth of 32 */
    /* These bound the time of a search, and the size of a kernel. */
    MOST_MEMBERS = 96,
    MOST_SOURCES = 4,
    MOST_SINKS = 12,
    FURTHEST_SOURCE = 24, /* ops from where it meets a member */
    FURTHEST_IOTA = 6,
};

typedef struct {
    web_search *search;
    web *found;
    const ir_region *region;
    LIST(ir_value *) members;
    axis_cut cut;
    bool meets_positions; /* a member is chosen or scaled by what comes from an iota */
} weaver;

static web_note *note_of(const web_search *search, const ir_value *value) {
    return &search->notes[value->id];
}

static bool is_member(const weaver *w, const ir_value *value) {
    return note_of(w->search, value)->view != NULL;
}

static bool fits_dtype(const web *found, wf_dtype dtype) {
    return dtype_is(dtype, KIND_FLOAT) && dtype_size(dtype) <= dtype_size(found->dtype);
}

static bool multiplies_in_web(const web *found, const ir_node *dot) {
    wf_dtype operand = dot->operands.at[0]->type.dtype, result = dot->results.at[0]->type.dtype;
    return fits_dtype(found, operand) && fits_dtype(found, dot->operands.at[1]->type.dtype) &&
           fits_dtype(found, result) && accumulator_dtype(operand, result) == found->dtype;
}

static int64_t size_along(ir_type type, ir_ints dimensions) {
    int64_t size = 1;
    EACH (i, dimensions) size *= type.dims[dimensions.at[i]];
    return size;
}

/* A dot's dimensions on one side. */
typedef struct {
    ir_value *value;
    ir_ints batch, contracted;
    ir_dims free;
} dot_side;

static dot_side side_of(const ir_node *dot, int position) {
    dot_side side = {.value = dot->operands.at[position],
                     .batch = dot->attrs[position ? DOT_RHS_BATCH : DOT_LHS_BATCH],
                     .contracted = dot->attrs[position ? DOT_RHS_CONTRACT : DOT_LHS_CONTRACT]};
    side.free = other_dimensions(side.value->type.rank, side.batch, side.contracted);
    return side;
}

/* The dimensions `own` hold the axes `own_axes`, and the depth is all of `deep`. */
static web_factor factor_of(const dot_side *side, const ir_dims *batch_axes, ir_ints own,
                            const ir_dims *own_axes, ir_ints deep) {
    ir_dims outer = joined_dims(side->batch, own);
    web_factor factor = {side->value, joined_dims(ir_dims_view(&outer), deep),
                         joined_dims(ir_dims_view(batch_axes), ir_dims_view(own_axes))};
    ir_dims_push(&factor.view, DEPTH_AXIS);
    return factor;
}

static bool axes_in_run(weaver *w, const ir_value *value, const ir_dims *view, int first, int count,
                        ir_dims *found) {
    ir_dims run = ir_dims_range(first, first + count);
    return axes_in(&w->found->axes, ir_dims_view(view), value->type, ir_dims_view(&run), found,
                   &w->cut);
}

static bool add_member(weaver *w, ir_value *value, const ir_dims *view) {
    web_note *note = note_of(w->search, value);
    if (note->owner)
        return note->owner == w->found &&
               ir_ints_equal(ir_dims_view(note->view), ir_dims_view(view));
    bool can_be_kept = value->type.dtype == WF_BOOL || fits_dtype(w->found, value->type.dtype);
    if (note->escapes || !can_be_kept || w->members.count == MOST_MEMBERS) return false;
    note->owner = w->found;
    note->view = COPY_ARRAY(w->search->memory, ir_dims, view, 1);
    PUSH(w->search->memory, w->members, value);
    return true;
}

/* Adds the dot if it is a source. */
static void try_source(weaver *w, const ir_node *dot, const ir_dims *view) {
    const pair_axes *axes = &w->found->axes;
    ir_value *result = dot->results.at[0];
    dot_side sides[] = {side_of(dot, 0), side_of(dot, 1)};
    if (w->found->sources.count == MOST_SOURCES || !multiplies_in_web(w->found, dot) ||
        size_along(sides[0].value->type, sides[0].contracted) > DEEPEST_FACTOR)
        return;
    int first_free = sides[0].batch.count, first_right = first_free + sides[0].free.count;
    ir_dims batch, free[2];
    if (!axes_in_run(w, result, view, 0, first_free, &batch) ||
        !axes_in_run(w, result, view, first_free, sides[0].free.count, &free[0]) ||
        !axes_in_run(w, result, view, first_right, sides[1].free.count, &free[1]))
        return;
    int keys = has_role(axes, ir_dims_view(&free[1]), AXIS_COLUMN);
    if (!are_all_with_role(axes, ir_dims_view(&free[keys]), AXIS_COLUMN) ||
        !are_all_with_role(axes, ir_dims_view(&free[!keys]), AXIS_ROW) ||
        !add_member(w, result, view))
        return;
    web_factor factors[2];
    for (int i = 0; i < 2; i++)
        factors[i] = factor_of(&sides[i], &batch, ir_dims_view(&sides[i].free), &free[i],
                               sides[i].contracted);
    PUSH(w->search->memory, w->found->sources, (web_source){dot, factors[!keys], factors[keys]});
}

/* Adds the sources that a member's other operand comes from. What lies between follows from them.
 */
static void seek_sources(weaver *w, ir_value *value, const ir_dims *view, int distance) {
    web_note *note = note_of(w->search, value);
    const ir_node *node = value->node;
    if (!node || value->region != w->region || note->owner || note->visit == w->search->visit ||
        distance > FURTHEST_SOURCE)
        return;
    note->visit = w->search->visit;
    ir_dims inner;
    if (node->op == IR_DOT)
        try_source(w, node, view);
    else if (ir_class_of(node) == CLASS_ELEMENTWISE)
        EACH (i, node->operands) seek_sources(w, node->operands.at[i], view, distance + 1);
    else if (node->op != IR_BROADCAST &&
             operand_view(&w->found->axes, node, ir_dims_view(view), &inner))
        seek_sources(w, node->operands.at[0], &inner, distance + 1);
}

static bool add_sink(weaver *w, web_sink sink) {
    web *found = w->found;
    EACH (i, found->sinks)
        if (found->sinks.at[i].node == sink.node) return false;
    PUSH(w->search->memory, found->sinks, sink);
    int id = sink.node->results.at[0]->id;
    for (int at = found->sinks.count - 1;
         at && found->sinks.at[at - 1].node->results.at[0]->id > id; at--) {
        found->sinks.at[at] = found->sinks.at[at - 1];
        found->sinks.at[at - 1] = sink;
    }
    return found->sinks.count <= MOST_SINKS;
}

/* Whether it is a sum or a maximum of floats, from the identity. */
static bool is_plain_reduce(const ir_node *node) {
    if (node->op != IR_REDUCE || node->results.count != 1) return false;
    const ir_value *init = node->operands.at[1];
    const void *element = ir_splat_element(init);
    if (!element || !dtype_is(init->type.dtype, KIND_FLOAT)) return false;
    double start = scalar_to_double(init->type.dtype, element);
    ir_op op = ir_combiner_op(node->regions[0]);
    return (op == IR_ADD && start == 0) || (op == IR_MAXIMUM && start == -(double)INFINITY);
}

bool is_empty_reduce(const ir_node *node) {
    return is_plain_reduce(node) &&
           ir_elements(node->operands.at[0]->type) == ir_elements(node->results.at[0]->type);
}

static bool add_reduction(weaver *w, ir_node *node, ir_value *member, ir_ints view) {
    const pair_axes *axes = &w->found->axes;
    if (!is_plain_reduce(node)) return false;
    ir_ints reduced = node->attrs[REDUCE_DIMENSIONS];
    ir_dims kept = other_dimensions(member->type.rank, reduced, IR_NO_INTS), along;
    bool sums = ir_combiner_op(node->regions[0]) == IR_ADD;
    web_sink sink = {.node = node, .kind = sums ? SINK_SUM : SINK_MAXIMUM, .operand = member};
    const ir_value *term = member;
    while (ir_is(term, IR_CONVERT)) term = term->node->operands.at[0];
    w->found->has_softmax |= !sums || ir_is(term, IR_EXP);
    return axes_in(axes, view, member->type, reduced, &along, &w->cut) &&
           are_all_with_role(axes, ir_dims_view(&along), AXIS_COLUMN) &&
           axes_in(axes, view, member->type, ir_dims_view(&kept), &sink.result_view, NULL) &&
           add_sink(w, sink);
}

static bool add_product(weaver *w, ir_node *dot, ir_value *member, ir_ints view) {
    const pair_axes *axes = &w->found->axes;
    int position = dot->operands.at[1] == member;
    dot_side own = side_of(dot, position), other = side_of(dot, !position);
    ir_dims batch, free, contracted;
    if (!multiplies_in_web(w->found, dot) ||
        size_along(other.value->type, ir_dims_view(&other.free)) > DEEPEST_FACTOR ||
        !axes_in(axes, view, member->type, own.batch, &batch, &w->cut) ||
        !axes_in(axes, view, member->type, ir_dims_view(&own.free), &free, NULL) ||
        !axes_in(axes, view, member->type, own.contracted, &contracted, NULL))
        return false;
    bool sums_columns = has_role(axes, ir_dims_view(&contracted), AXIS_COLUMN);
    if (!are_all_with_role(axes, ir_dims_view(sums_columns ? &contracted : &free), AXIS_COLUMN) ||
        !are_all_with_role(axes, ir_dims_view(sums_columns ? &free : &contracted), AXIS_ROW))
        return false;
    web_sink sink = {
        dot, sums_columns ? SINK_ROW_PRODUCT : SINK_COLUMN_PRODUCT, member,
        factor_of(&other, &batch, other.contracted, &contracted, ir_dims_view(&other.free)), batch};
    if (position == 1) ir_dims_push(&sink.result_view, DEPTH_AXIS);
    EACH (i, free) ir_dims_push(&sink.result_view, free.at[i]);
    if (position == 0) ir_dims_push(&sink.result_view, DEPTH_AXIS);
    return add_sink(w, sink);
}

static bool comes_from_iota(const ir_value *value, int steps_left) {
    if (!value->node || !steps_left || !ir_class_is_per_element(ir_class_of(value->node)))
        return false;
    EACH (i, value->node->operands)
        if (comes_from_iota(value->node->operands.at[i], steps_left - 1)) return true;
    return ir_is(value, IR_IOTA);
}

static bool add_user(weaver *w, ir_node *user, ir_value *member) {
    ir_dims view = *note_of(w->search, member)->view;
    if (user->op == IR_RESHAPE || is_empty_reduce(user))
        return add_member(w, user->results.at[0], &view);
    if (user->op == IR_REDUCE) return add_reduction(w, user, member, ir_dims_view(&view));
    if (user->op == IR_DOT) return add_product(w, user, member, ir_dims_view(&view));
    if (user->op == IR_TRANSPOSE)
        return axes_in(&w->found->axes, ir_dims_view(&view), member->type,
                       user->attrs[TRANSPOSE_PERMUTATION], &view, &w->cut) &&
               add_member(w, user->results.at[0], &view);
    if (ir_class_of(user) != CLASS_ELEMENTWISE || !add_member(w, user->results.at[0], &view))
        return false;
    EACH (i, user->operands) {
        ir_value *operand = user->operands.at[i];
        seek_sources(w, operand, &view, 0);
        bool may_mask = user->op == IR_MULTIPLY || (user->op == IR_SELECT && i == 0);
        if (may_mask && !is_member(w, operand))
            w->meets_positions |= comes_from_iota(operand, FURTHEST_IOTA);
    }
    return true;
}

/* Whether it has a product for a sink, and shares no product with a web, itself included. */
static bool has_plain_factors(const weaver *w) {
    EACH (i, w->found->sources) {
        const web_source *source = &w->found->sources.at[i];
        if (is_member(w, source->rows.value) || is_member(w, source->columns.value)) return false;
    }
    bool has_product = false;
    EACH (i, w->found->sinks) {
        const web_sink *sink = &w->found->sinks.at[i];
        if (sink_reduces(sink->kind)) continue;
        if (is_member(w, sink->factor.value) || is_member(w, sink->node->results.at[0]))
            return false;
        has_product = true;
    }
    return has_product;
}

static bool weave(weaver *w, const ir_node *seed) {
    ir_dims view = ir_dims_range(0, w->found->axes.count);
    w->search->visit++;
    try_source(w, seed, &view);
    EACH (i, w->members) {
        const web_note *note = note_of(w->search, w->members.at[i]);
        EACH (j, note->users)
            if (!add_user(w, note->users.at[j], w->members.at[i])) return false;
    }
    return has_plain_factors(w) && (w->found->has_softmax || w->meets_positions);
}

/* One for each of the dot's long dimensions, with the columns on side `keys`. */
static bool first_axes(const ir_node *dot, int keys, pair_axes *axes) {
    ir_type type = dot->results.at[0]->type;
    dot_side left = side_of(dot, 0);
    *axes = (pair_axes){0};
    for (int d = 0; d < type.rank; d++) {
        if (type.dims[d] == 1) continue;
        if (axes->count == MOST_AXES) return false;
        int side = d >= left.batch.count + left.free.count;
        axis_role role = side == keys ? AXIS_COLUMN : AXIS_ROW;
        axes->sizes[axes->count] = type.dims[d];
        axes->roles[axes->count++] = d < left.batch.count ? AXIS_BATCH : role;
    }
    int64_t columns = size_of_role(axes, AXIS_COLUMN);
    return axes_with_role(axes, AXIS_COLUMN).count == 1 && columns >= FEWEST_COLUMNS &&
           columns < INT32_MAX / 2 && ir_elements(type);
}

static void seek_web(web_search *search, const ir_node *dot, int keys) {
    ir_value *result = dot->results.at[0];
    pair_axes axes;
    if (note_of(search, result)->owner || !first_axes(dot, keys, &axes)) return;
    wf_dtype dtype = accumulator_dtype(dot->operands.at[0]->type.dtype, result->type.dtype);
    web *found = NEW(search->memory, web);
    for (;;) {
        *found = (web){.axes = axes, .dtype = dtype};
        weaver w = {.search = search, .found = found, .region = result->region};
        if (weave(&w, dot)) break;
        EACH (i, w.members) {
            note_of(search, w.members.at[i])->owner = NULL;
            note_of(search, w.members.at[i])->view = NULL;
        }
        if (!w.cut.outer || !cut_axis(&axes, w.cut)) return;
    }
    PUSH(search->memory, search->webs, found);
}

static void find_users(web_search *search, const ir_region *region) {
    EACH (i, region->results) note_of(search, region->results.at[i])->escapes = true;
    EACH (i, region->nodes) {
        ir_node *node = region->nodes.at[i];
        for (int r = 0; r < node->region_count; r++) find_users(search, node->regions[r]);
        EACH (j, node->operands) {
            web_note *note = note_of(search, node->operands.at[j]);
            note->escapes |= node->operands.at[j]->region != region;
            PUSH(search->memory, note->users, node);
        }
    }
}

/* The web whose ops could compute the node for themselves, or whose sink it is; or NULL. */
static const web *web_of(const web_search *search, const ir_node *node, const ir_region *region) {
    if (node->results.count != 1) return NULL;
    if (note_of(search, node->results.at[0])->view)
        return note_of(search, node->results.at[0])->owner;
    bool is_transparent = ir_class_of(node) == CLASS_ELEMENTWISE || node->op == IR_RESHAPE ||
                          node->op == IR_TRANSPOSE || node->op == IR_BROADCAST ||
                          is_empty_reduce(node);
    const web *found = NULL;
    EACH (i, node->operands) {
        const web_note *note = note_of(search, node->operands.at[i]);
        if (note->view) return note->owner;
        if (!is_transparent || !note->owner || node->operands.at[i]->region != region) continue;
        if (found && found != note->owner) return NULL;
        found = note->owner;
    }
    return found;
}

/* The earliest time at which a node of that web, or of none, can have the values. */
static int time_after(const web_search *search, ir_values values, const ir_node *node,
                      const web *own, const ir_region *region) {
    int latest = 0;
    EACH (i, values) {
        const web_note *note = note_of(search, values.at[i]);
        if (values.at[i]->region != region) continue;
        bool is_inside = own && note->owner == own && (note->view || node->op != IR_DOT);
        latest = (int)max_i64(latest, is_inside ? note->time : round_up(note->time, 2));
    }
    return latest;
}

static void set_times(web_search *search, const ir_region *region) {
    int last_effect = 0;
    EACH (i, region->nodes) {
        const ir_node *node = region->nodes.at[i];
        const web *own = web_of(search, node, region);
        int time = time_after(search, node->operands, node, own, region);
        if (node->region_count) {
            ir_values captures = ir_captures(search->memory, node);
            time = (int)max_i64(time, time_after(search, captures, node, NULL, region));
        }
        if (ir_has_effect(node)) time = last_effect = (int)max_i64(time, last_effect);
        EACH (j, node->results) {
            web_note *note = note_of(search, node->results.at[j]);
            note->time = own ? time | 1 : time;
            if (node->op != IR_DOT) note->owner = own;
        }
    }
}

static void search_region(web_search *search, const ir_region *region) {
    EACH (i, region->nodes)
        for (int r = 0; r < region->nodes.at[i]->region_count; r++)
            search_region(search, region->nodes.at[i]->regions[r]);
    int before = search->webs.count;
    EACH (i, region->nodes)
        for (int keys = 1; keys >= 0 && region->nodes.at[i]->op == IR_DOT; keys--)
            seek_web(search, region->nodes.at[i], keys);
    if (search->webs.count > before) set_times(search, region);
}

web_search find_webs(arena *memory, const ir_module *module) {
    web_search search = {.memory = memory,
                         .notes = NEW_ARRAY(memory, web_note, module->value_count)};
    find_users(&search, module->main);
    search_region(&search, module->main);
    return search;
}
