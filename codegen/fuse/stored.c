/* Decides which values are stored, and which are computed again by each of their users.
 *
 * Going forwards, it estimates what computing each value again would cost. Going backwards, it
 * learns how often each is wanted: one wanted once is never stored, and one wanted more often is
 * stored unless it is cheap, or only a few of its elements are wanted. */
#include "codegen/fuse/passes.h"

#include "codegen/fuse/overwrites.h"
#include "codegen/lower/updates/updates.h"
#include "codegen/math/elementwise.h"
#include "ir/query.h"
#include "support/integer.h"

#include <math.h>

enum {
    CHEAP = 4,            /* instructions that take less than a store and a load */
    CHEAP_OUTSIDE = 48,   /* the same, where they run outside the inner loop */
    CHEAP_REPEATED = 3,   /* the same, where a broadcast repeats them in the inner loop */
    LONG_INNER_LOOP = 64, /* elements */
    DEEPEST = 96,         /* nodes in a chain that several stages may each repeat */
    MOST_SPARSE_USES = 8, /* places that may each compute a few elements of a value */
};

typedef struct {
    int cost, depth;
    bool is_generated;      /* from iotas and broadcasts alone */
    double held;            /* temporaries as large as it, which last until it is computed */
    bool reads_overwritten; /* computing it reads an array that is overwritten in place */
    double elements;        /* that are wanted, over all uses */
    int places;             /* where they would be computed */
    demand demand;
    int *budget;   /* of the stage that wants it: the cost still free */
    uint64_t path; /* a hash of the layout ops between that stage and here */
} estimate;

typedef struct {
    fusion *fused;
    estimate *estimates;
    bool *is_overwritten; /* by a value's id */
} store_choice;

static const kernel_op *entry_of(const store_choice *c, const ir_node *node) {
    return node ? kernel_op_of(c->fused->target, node->op) : NULL;
}

static int64_t reduced_count(const ir_node *node) {
    return ir_elements(node->operands.at[0]->type) / ir_elements(node->results.at[0]->type);
}

static bool is_short_reduce(const ir_node *node) {
    enum {
        MOST_ELEMENTS = 4,
        MOST_INTEGERS = 8 /* as the bits of a byte are */,
        MOST_OF_A_WINDOW = 9
    };
    if (node->op != IR_REDUCE || node->results.count != 1) return false;
    const ir_value *operand = node->operands.at[0];
    if (ir_is(operand, IR_VIEW)) return reduced_count(node) <= MOST_OF_A_WINDOW;
    bool is_float = dtype_is(operand->type.dtype, KIND_FLOAT);
    return reduced_count(node) <= (is_float ? MOST_ELEMENTS : MOST_INTEGERS);
}

/* Writing the whole array again costs little more, and lets the window be made from the old one. */
static bool is_wide_update(const ir_node *node) {
    if (node->op != IR_DYNAMIC_UPDATE_SLICE || ir_is(node->operands.at[0], IR_UNDEFINED))
        return false;
    return ir_elements(node->operands.at[1]->type) > ir_elements(node->operands.at[0]->type) / 2;
}

bool can_fold(const ir_node *node) {
    ir_class op_class = ir_class_of(node);
    return op_class == CLASS_ELEMENTWISE || op_class == CLASS_LAYOUT || op_class == CLASS_SOURCE ||
           is_short_reduce(node) || is_wide_update(node);
}

int node_cost(const ir_node *node) {
    int cost = 0;
    switch (node->op) {
    case IR_PAD:
    case IR_IOTA: return 1;
    case IR_GATHER: return CHEAP;
    case IR_DYNAMIC_UPDATE_SLICE:
    case IR_CONCATENATE: return node->operands.count;
    case IR_REDUCE:
    case IR_CUMULATIVE:
    case IR_SCATTER:
        EACH (i, node->regions[0]->nodes) cost += node_cost(node->regions[0]->nodes.at[i]);
        return is_short_reduce(node) ? cost * (int)reduced_count(node) : cost;
    default: return ir_class_of(node) == CLASS_ELEMENTWISE ? elementwise_cost(node) : 0;
    }
}

static bool expands(const ir_node *node) {
    return ir_elements(node->results.at[0]->type) > ir_elements(node->operands.at[0]->type);
}

/* What an operand adds to the cost of computing its user again. */
static int operand_cost(const store_choice *c, const ir_value *operand) {
    const estimate *e = &c->estimates[operand->id];
    int uses = c->fused->facts[operand->id].uses;
    /* Storing the only user of such a result, in its place, costs nothing. */
    const kernel_op *maker = entry_of(c, stored_origin(operand)->node);
    if (maker && maker->takes_maps && uses == 1) return CHEAP_OUTSIDE + 1;
    return uses > 1 && e->cost > CHEAP ? 1 : e->cost;
}

static void find_overwritten(store_choice *c, const ir_region *region) {
    EACH (i, region->nodes) {
        const ir_node *node = region->nodes.at[i];
        for (int r = 0; r < node->region_count; r++) find_overwritten(c, node->regions[r]);
        value_list arrays = overwritten_values(c->fused, node);
        EACH (j, arrays) c->is_overwritten[arrays.at[j]->id] = true;
    }
}

static bool is_first_of_its_size(const ir_value *result) {
    for (int i = result->index - 1; i >= 0; i--)
        if (ir_elements(result->node->results.at[i]->type) >= ir_elements(result->type))
            return false;
    return true;
}

/* Each use of a value counts for its share of what that holds. */
static double held_through(const store_choice *c, const ir_value *operand, const ir_node *user) {
    if (!operand->node || ir_elements(operand->type) < ir_elements(user->results.at[0]->type))
        return 0;
    const value_facts *facts = &c->fused->facts[operand->id];
    /* The results of one node come all at once, whenever they are read. */
    double held =
        can_fold(operand->node) ? c->estimates[operand->id].held : is_first_of_its_size(operand);
    if (facts->frees_many || user->op == IR_GATHER) held = 1;
    return held / facts->uses;
}

static void estimate_costs(store_choice *c, const ir_region *region) {
    EACH (i, region->parameters) c->estimates[region->parameters.at[i]->id].cost = 1;
    EACH (i, region->nodes) {
        const ir_node *node = region->nodes.at[i];
        for (int r = 0; r < node->region_count && ir_class_of(node) == CLASS_CONTROL; r++)
            estimate_costs(c, node->regions[r]);
        estimate sum = {.cost = can_fold(node) ? node_cost(node) : 1,
                        .is_generated = can_fold(node) && node->op != IR_CONSTANT};
        for (int j = 0; can_fold(node) && j < node->operands.count; j++) {
            const ir_value *operand = node->operands.at[j];
            int repeats = is_short_reduce(node) ? (int)reduced_count(node) : 1;
            bool is_spread = (node->op == IR_BROADCAST && expands(node)) ||
                             operand->type.rank < node->operands.at[0]->type.rank;
            if (!is_spread)
                sum.cost =
                    (int)min_i64(sum.cost + repeats * operand_cost(c, operand), MOST_STAGE_COST);
            sum.is_generated &= is_spread || c->estimates[operand->id].is_generated;
            sum.depth = (int)max_i64(sum.depth, c->estimates[operand->id].depth % DEEPEST + 1);
            sum.reads_overwritten |= c->is_overwritten[stored_origin(operand)->id] ||
                                     c->estimates[operand->id].reads_overwritten;
            sum.held += held_through(c, operand, node);
        }
        if (ir_class_of(node) == CLASS_ELEMENTWISE) {
            const ir_value *result = node->results.at[0];
            c->fused->facts[result->id].frees_many =
                holds_too_much((int)lround(sum.held) + 1, ir_bytes(result->type));
        }
        EACH (j, node->results) c->estimates[node->results.at[j]->id] = sum;
    }
}

/* Whether the value is a small part of an array that is later updated in place. Were it left to
 * its users, the array would have to be copied to keep its old elements for them. */
static bool reads_updated(const store_choice *c, const ir_node *node) {
    if (node->op != IR_DYNAMIC_SLICE && node->op != IR_SLICE && node->op != IR_GATHER) return false;
    const ir_value *array = node->operands.at[0];
    if (c->is_overwritten[stored_origin(array)->id]) return !expands(node);
    double cost = touching_cost((double)ir_elements(node->results.at[0]->type));
    return c->estimates[array->id].reads_overwritten && is_cheaper_than_a_pass(cost, array);
}

/* Whether it only rearranges an array from outside its region, such as a scan's input. A loop would
 * store all of it in every trip. */
static bool is_view_from_outside(const ir_value *value) {
    enum { LONGEST_CHAIN = 8 };
    const ir_region *region = value->region;
    for (int links = 0; links < LONGEST_CHAIN && value->region == region; links++) {
        if (!ir_is(value, IR_TRANSPOSE) && !ir_is(value, IR_RESHAPE) && !ir_is(value, IR_SLICE) &&
            !ir_is(value, IR_REVERSE))
            return false;
        value = value->node->operands.at[0];
    }
    return value->region != region;
}

static bool is_wanted_sparsely(const estimate *e, const ir_value *value) {
    return e->places <= MOST_SPARSE_USES &&
           is_cheaper_than_a_pass(touching_cost(e->elements), value);
}

/* Whether its users' places cost little more than storing it: between them they want no more
 * elements than it has, as slices of its channels do, or it is large and made of no large array. */
static bool is_cheap_to_share(const estimate *e, const ir_value *value) {
    enum { MOST_PLACES = 4, MOST_COPIED_COST = 32, LEAST_LARGE_BYTES = 1 << 20 };
    if (e->places > MOST_PLACES || (e->places - 1) * e->cost > MOST_COPIED_COST) return false;
    bool is_large = ir_bytes(value->type) >= LEAST_LARGE_BYTES;
    return is_large && (e->is_generated || e->elements <= (double)ir_elements(value->type));
}

static bool must_store(const store_choice *c, const ir_node *node) {
    const ir_value *value = node->results.at[0];
    const estimate *e = &c->estimates[value->id];
    if (e->demand == WANTED_STORED) return true;
    bool is_sparse = is_wanted_sparsely(e, value);
    if (!is_sparse && reads_updated(c, node)) return true;
    if (ir_class_of(node) == CLASS_SOURCE || (node->op == IR_BROADCAST && expands(node)))
        return false;
    if (is_view_from_outside(value)) return false;
    if (*e->budget < 0 || (e->demand != WANTED_ONCE && e->depth == DEEPEST)) return true;
    if (is_sparse) return false;
    if (c->fused->facts[value->id].frees_many) return true;
    if (ir_class_of(node) == CLASS_LAYOUT && node->op != IR_GATHER && node->op != IR_CONCATENATE)
        return false;
    switch (e->demand) {
    case WANTED_OUTSIDE: return e->cost > CHEAP_OUTSIDE;
    case WANTED_SHARED: return e->cost > CHEAP && !is_cheap_to_share(e, value);
    case WANTED_REPEATED: return e->cost > CHEAP_REPEATED;
    case WANTED_DIRECT: return node->op != IR_CONVERT;
    default: return false;
    }
}

static void want(store_choice *c, const ir_value *value, estimate by) {
    estimate *e = &c->estimates[value->id];
    bool both_outside = e->demand == WANTED_OUTSIDE && by.demand == WANTED_OUTSIDE;
    bool differs = e->budget && (e->budget != by.budget || e->path != by.path);
    bool both_unrolled =
        e->demand == WANTED_UNROLLED && by.demand == WANTED_UNROLLED && e->budget == by.budget;
    if (differs && !both_outside && !both_unrolled && by.demand < WANTED_SHARED)
        by.demand = WANTED_SHARED;
    if (by.demand > e->demand) e->demand = by.demand;
    e->elements = differs ? e->elements + by.elements : fmax(e->elements, by.elements);
    e->places = (int)min_i64(differs ? e->places + by.places : max_i64(e->places, by.places),
                             MOST_SPARSE_USES + 1);
    if (!e->budget || *by.budget < *e->budget) {
        e->budget = by.budget;
        e->path = by.path;
    }
}

static bool spreads_inwards(const ir_node *broadcast) {
    ir_type from = broadcast->operands.at[0]->type;
    ir_type to = broadcast->results.at[0]->type;
    int64_t innermost = -1;
    for (int d = 0; d < from.rank; d++)
        if (from.dims[d] > 1)
            innermost = max_i64(innermost, broadcast->attrs[BROADCAST_DIMENSIONS].at[d]);
    int64_t inner = 1;
    for (int64_t d = innermost + 1; d < to.rank; d++) inner *= to.dims[d];
    return innermost < 0 || inner >= LONG_INNER_LOOP;
}

/* How a node that is itself wanted as `own` wants an operand. */
static demand demand_on(const store_choice *c, const ir_node *node, int position, demand own) {
    const kernel_op *entry = entry_of(c, node);
    if (entry) return entry->wants ? entry->wants(node, position) : WANTED_STORED;
    demand outside = own == WANTED_DIRECT && position == 0 ? own : WANTED_OUTSIDE;
    switch (node->op) {
    case IR_BROADCAST:
    case IR_VIEW:
        if (!expands(node) || own == WANTED_UNROLLED) return own;
        if (node->op == IR_BROADCAST && spreads_inwards(node)) return outside;
        return own > WANTED_REPEATED ? own : WANTED_REPEATED;
    case IR_GATHER:
        if (!position) return WANTED_DIRECT;
        return own == WANTED_UNROLLED ? own : WANTED_REPEATED;
    case IR_PAD:
    case IR_DYNAMIC_SLICE: return position ? outside : own;
    case IR_DYNAMIC_UPDATE_SLICE:
        if (position > 1) return outside; /* a start */
        return position == 1 || can_fold(node) ? own : WANTED_STORED;
    case IR_REDUCE: return position < node->results.count ? own : outside;
    case IR_STORE: return own;
    default: return can_fold(node) ? own : WANTED_STORED;
    }
}

static estimate new_stage(store_choice *c, demand how) {
    int *budget = NEW(c->fused->memory, int);
    *budget = MOST_STAGE_COST;
    return (estimate){.elements = INFINITY, .places = 1, .demand = how, .budget = budget};
}

static void choose_in_region(store_choice *c, const ir_region *region);

static void want_captures(store_choice *c, const ir_node *node) {
    bool is_step = ir_class_of(node) == CLASS_CONTROL && !is_scalar_while(node, c->fused);
    if (is_step)
        for (int r = 0; r < node->region_count; r++) choose_in_region(c, node->regions[r]);
    ir_values captures = ir_captures(c->fused->memory, node);
    EACH (i, captures) {
        /* Weights that a kernel inside unpacks are better left narrow. */
        if (is_step && c->estimates[captures.at[i]->id].demand == WANTED_UNROLLED) continue;
        want(c, captures.at[i], new_stage(c, WANTED_DIRECT));
    }
}

static void choose_for_node(store_choice *c, const ir_node *node) {
    bool stored = !can_fold(node) || must_store(c, node);
    EACH (i, node->results) c->fused->facts[node->results.at[i]->id].stored = stored;
    estimate by = stored ? new_stage(c, WANTED_ONCE) : c->estimates[node->results.at[0]->id];
    if (stored && node->op == IR_RESHAPE) by.demand = WANTED_STORED;
    if (stored && can_fold(node)) by.elements = (double)ir_elements(node->results.at[0]->type);
    if (is_short_reduce(node)) by.elements *= (double)reduced_count(node);
    *by.budget -= 1 + node_cost(node);
    if (is_short_reduce(node)) *by.budget -= c->estimates[node->results.at[0]->id].cost;
    bool moves = node->op != IR_RESHAPE && (ir_class_of(node) == CLASS_LAYOUT ||
                                            (ir_class_of(node) == CLASS_ARRAY && can_fold(node)));
    if (moves) by.path = by.path * 0x9E3779B97F4A7C15U + (uint64_t)node->results.at[0]->id + 1;
    demand own = by.demand;
    bool in_registers = is_scalar_while(node, c->fused);
    EACH (i, node->operands) {
        by.demand = in_registers && !is_state_in_memory(node, i) ? WANTED_SHARED
                                                                 : demand_on(c, node, i, own);
        want(c, node->operands.at[i], by);
    }
    if (node->region_count) want_captures(c, node);
}

static void choose_in_region(store_choice *c, const ir_region *region) {
    EACH (i, region->parameters) c->fused->facts[region->parameters.at[i]->id].stored = true;
    EACH (i, region->results) want(c, region->results.at[i], new_stage(c, WANTED_STORED));
    for (int i = region->nodes.count - 1; i >= 0; i--) choose_for_node(c, region->nodes.at[i]);
}

void choose_stored(fusion *fused) {
    store_choice c = {fused, NEW_ARRAY(fused->memory, estimate, fused->module->value_count),
                      NEW_ARRAY(fused->memory, bool, fused->module->value_count)};
    find_overwritten(&c, fused->module->main);
    estimate_costs(&c, fused->module->main);
    choose_in_region(&c, fused->module->main);
}
