/* Keeps arrays of all pairs out of memory. Such an array is computed from much smaller ones, as the
 * distances between n points are, and is only ever reduced. Fusion passes it on a block of rows at
 * a time while all its readers go along the same rows. But a gradient also sums down the columns,
 * and a second sweep may need the whole of the first one's result.
 *
 * So each reduction gets its own copy of the computation, turned so that the dimension which it
 * keeps comes first. The simplifier then merges the copies that can share a sweep. */
#include "codegen/lower/lower.h"

#include "codegen/math/elementwise.h"
#include "ir/passes.h"
#include "ir/query.h"
#include "support/integer.h"

enum {
    FEWEST_PAIRS = 1 << 22, /* elements; fewer are read back from a cache */
    LEAST_SPREAD = 64,      /* pairs for each element of an array that they are made from */
    LONGEST_PAIR = 8,       /* elements that a reduction within one pair combines */
    /* Vector instructions on the longest path to a value. Past that, storing it is quicker. */
    MOST_COST = 200,
};

typedef struct {
    bool is_pairs;
    bool is_needed_whole; /* by something other than a reduction, so it is stored in any case */
    int cost;
    int sweeps; /* over pairs, that must have begun before it can be computed */
} pair_facts;

/* A value with `dimension` first, as computed in that sweep. */
typedef struct {
    int id, dimension, sweep;
} copy_key;

typedef struct {
    arena *memory;
    pair_facts *facts; /* by value id */
    table sweeps;      /* an int for each copy_key, whose own sweep is 0 */
    table copies;      /* an ir_value for each copy_key */
    bool has_sweep;
    bool wants_planes; /* a load of every third element is slower than one of neighbours */
} pair_pass;

static bool is_pairs_in(const pair_pass *pass, const ir_value *value, const ir_region *region) {
    return pass->facts[value->id].is_pairs && value->region == region;
}

static bool can_be_turned(const ir_node *node) {
    switch (node->op) {
    case IR_IOTA:
    case IR_BROADCAST:
    case IR_RESHAPE:
    case IR_TRANSPOSE:
    case IR_SLICE:
    case IR_REVERSE:
    case IR_PAD:
    case IR_CONCATENATE: return true;
    case IR_REDUCE:
        return node->results.count == 1 && ir_elements(node->operands.at[0]->type) / LONGEST_PAIR <=
                                               ir_elements(node->results.at[0]->type);
    default: return ir_class_of(node) == CLASS_ELEMENTWISE;
    }
}

static bool makes_pairs(pair_pass *pass, const ir_node *node) {
    const ir_value *result = node->results.at[0];
    pair_facts *facts = &pass->facts[result->id];
    int64_t elements = ir_elements(result->type);
    if (elements < FEWEST_PAIRS || facts->is_needed_whole) return false;
    int cost = 0;
    EACH (i, node->operands) {
        const ir_value *operand = node->operands.at[i];
        if (is_pairs_in(pass, operand, result->region))
            cost = (int)max_i64(cost, pass->facts[operand->id].cost);
        else if (ir_elements(operand->type) > elements / LEAST_SPREAD)
            return false;
    }
    facts->cost = cost + (ir_class_of(node) == CLASS_ELEMENTWISE ? elementwise_cost(node) : 1);
    return facts->cost <= MOST_COST;
}

static bool sweeps_pairs(const pair_pass *pass, const ir_node *node) {
    if (node->op != IR_REDUCE || pass->facts[node->results.at[0]->id].is_pairs) return false;
    EACH (i, node->results)
        if (!is_pairs_in(pass, node->operands.at[i], node->results.at[0]->region)) return false;
    return true;
}

static void find_pairs(pair_pass *pass, const ir_region *region) {
    EACH (i, region->nodes) {
        const ir_node *node = region->nodes.at[i];
        for (int r = 0; r < node->region_count; r++) find_pairs(pass, node->regions[r]);
        if (can_be_turned(node))
            pass->facts[node->results.at[0]->id].is_pairs = makes_pairs(pass, node);
        pass->has_sweep |= sweeps_pairs(pass, node);
    }
}

/* What is as cheap as a broadcast is not stored even then. */
static void need_whole(pair_pass *pass, ir_values values) {
    enum { MOST_UNSTORED_COST = 3 };
    EACH (i, values) {
        pair_facts *facts = &pass->facts[values.at[i]->id];
        facts->is_needed_whole |= facts->is_pairs && facts->cost > MOST_UNSTORED_COST;
    }
}

static void find_needed_whole(pair_pass *pass, const ir_region *region) {
    need_whole(pass, region->results);
    EACH (i, region->nodes) {
        const ir_node *node = region->nodes.at[i];
        for (int r = 0; r < node->region_count; r++) find_needed_whole(pass, node->regions[r]);
        bool is_pairs = can_be_turned(node) && pass->facts[node->results.at[0]->id].is_pairs;
        if (!is_pairs && !sweeps_pairs(pass, node)) need_whole(pass, node->operands);
    }
}

static int64_t elements_before(ir_type type, int dimension) {
    return ir_elements(ir_tensor(WF_U8, (ir_ints){dimension, type.dims}));
}

/* The operand's dimension that runs along that one of the result, or -1. */
static int dimension_in_operand(const ir_node *node, const ir_value *operand, int dimension) {
    ir_type from = operand->type, to = node->results.at[0]->type;
    if (!from.rank) return -1;
    switch (node->op) {
    case IR_BROADCAST: {
        int found = ir_ints_find(node->attrs[BROADCAST_DIMENSIONS], dimension);
        return found >= 0 && from.dims[found] == to.dims[dimension] ? found : -1;
    }
    case IR_TRANSPOSE: return (int)node->attrs[TRANSPOSE_PERMUTATION].at[dimension];
    case IR_RESHAPE:
        for (int d = 0; d < from.rank; d++)
            if (from.dims[d] == to.dims[dimension] &&
                elements_before(from, d) == elements_before(to, dimension))
                return d;
        return -1;
    case IR_REDUCE:
        for (int d = 0, kept = 0; d < from.rank; d++)
            if (ir_ints_find(node->attrs[REDUCE_DIMENSIONS], d) < 0 && kept++ == dimension)
                return d;
        return -1;
    default: return dimension;
    }
}

/* The first sweep along that dimension of the node's result in which its operands are at hand. A
 * sweep can use its own results, but only those of the row that it is at. */
static int first_sweep(pair_pass *pass, const ir_node *node, int dimension) {
    const ir_value *result = node->results.at[0];
    copy_key key = {result->id, dimension};
    const int *known = table_find(&pass->sweeps, &key, sizeof key);
    if (known) return *known;
    int sweep = 1;
    EACH (i, node->operands) {
        const ir_value *operand = node->operands.at[i];
        int along = dimension_in_operand(node, operand, dimension);
        int needed = pass->facts[operand->id].sweeps + (along < 0);
        if (along >= 0 && is_pairs_in(pass, operand, result->region))
            needed = first_sweep(pass, operand->node, along);
        sweep = (int)max_i64(sweep, needed);
    }
    *table_slot(&pass->sweeps, &key, sizeof key) = COPY_ARRAY(pass->memory, int, &sweep, 1);
    return sweep;
}

/* Where dimension `d` is once `first` has been moved to the front. */
static int64_t turned_position(int64_t d, int first) {
    return d == first ? 0 : d + (d < first);
}

static ir_value *turn(ir_builder *b, ir_value *x, int first) {
    int64_t order[WF_MAX_RANK];
    for (int d = 0; d < x->type.rank; d++) order[turned_position(d, first)] = d;
    return ir_transpose(b, x, (ir_ints){x->type.rank, order});
}

static ir_value *turn_back(ir_builder *b, ir_value *x, int first) {
    int64_t order[WF_MAX_RANK];
    for (int d = 0; d < x->type.rank; d++) order[d] = turned_position(d, first);
    return ir_transpose(b, x, (ir_ints){x->type.rank, order});
}

static ir_value *turned_copy(ir_rewriter *rewriter, const ir_value *value, int first, int sweep);

/* Each sweep reads a small array from a copy of its own, which keeps the simplifier from merging
 * what two sweeps compute from it. */
static ir_value *source_for_sweep(ir_rewriter *rewriter, const ir_value *old, int sweep) {
    const pair_pass *pass = rewriter->user;
    ir_value *x = rewriter->map[old->id];
    if (!x->type.rank || ir_splat_element(x) || pass->facts[old->id].is_pairs) return x;
    for (int made = pass->facts[old->id].sweeps + 1; made < sweep; made++)
        x = build_store(rewriter->builder, x);
    return x;
}

/* A list of short records, such as points, that every row goes through. It is read from a copy that
 * has a plane for each field. */
static ir_value *in_planes(ir_builder *b, ir_value *x) {
    enum { FEWEST_RECORDS = 64 };
    int last = x->type.rank - 1;
    if (last < 1 || ir_splat_element(x)) return x;
    int64_t fields = x->type.dims[last];
    if (fields < 2 || fields > LONGEST_PAIR || ir_elements(x->type) / fields < FEWEST_RECORDS)
        return x;
    return turn_back(b, build_store(b, turn(b, x, last)), last);
}

static ir_values turned_operands(ir_rewriter *rewriter, const ir_node *node, int first, int sweep) {
    const pair_pass *pass = rewriter->user;
    ir_value **operands = NEW_ARRAY(pass->memory, ir_value *, node->operands.count);
    EACH (i, node->operands) {
        const ir_value *old = node->operands.at[i];
        int along = dimension_in_operand(node, old, first);
        if (along >= 0 && is_pairs_in(pass, old, node->results.at[0]->region)) {
            operands[i] = turned_copy(rewriter, old, along, sweep);
        } else {
            operands[i] = source_for_sweep(rewriter, old, sweep);
            if (along >= 0)
                operands[i] = turn(rewriter->builder, operands[i], along);
            else if (pass->wants_planes && !pass->facts[old->id].is_pairs)
                operands[i] = in_planes(rewriter->builder, operands[i]);
        }
    }
    return (ir_values){node->operands.count, operands};
}

static ir_values turned_reduction(ir_rewriter *rewriter, const ir_node *node, int first,
                                  int sweep) {
    int along = dimension_in_operand(node, node->operands.at[0], first);
    ir_ints reduced = node->attrs[REDUCE_DIMENSIONS];
    int64_t turned[WF_MAX_RANK];
    EACH (i, reduced) turned[i] = turned_position(reduced.at[i], along);
    ir_values operands = turned_operands(rewriter, node, first, sweep);
    ir_region *region = ir_rewrite_region(rewriter, node->regions[0]);
    ir_request request = {IR_REDUCE, operands, &(ir_ints){reduced.count, turned}, 1, &region};
    return ir_build(rewriter->builder, &request)->results;
}

/* Ops that may be stored are made in the new order. The others are only index arithmetic, and work
 * in the old order between two transposes. */
static ir_value *build_turned(ir_rewriter *rewriter, const ir_node *node, int first, int sweep) {
    ir_builder *b = rewriter->builder;
    arena *memory = b->module->memory;
    if (node->op == IR_REDUCE) return turned_reduction(rewriter, node, first, sweep).at[0];
    ir_values operands = turned_operands(rewriter, node, first, sweep);
    if (node->op == IR_CONCATENATE)
        return ir_concatenate(b, operands,
                              (int)turned_position(ir_attr(node, CONCATENATE_DIMENSION), first));
    if (ir_class_of(node) == CLASS_ELEMENTWISE) {
        ir_type type = ir_tensor(node->results.at[0]->type.dtype, ir_shape(operands.at[0]->type));
        return build_lowered(b, node->op, operands, node->attrs, type);
    }
    ir_value **upright = COPY_ARRAY(memory, ir_value *, operands.at, operands.count);
    EACH (i, operands) {
        int along = dimension_in_operand(node, node->operands.at[i], first);
        if (along >= 0) upright[i] = turn_back(b, upright[i], along);
    }
    ir_node *built = ir_rewrite_node(rewriter, node, (ir_values){operands.count, upright});
    return turn(b, built->results.at[0], first);
}

static ir_value *turned_copy(ir_rewriter *rewriter, const ir_value *value, int first, int sweep) {
    pair_pass *pass = rewriter->user;
    copy_key key = {value->id, first, sweep};
    ir_value *copy = table_find(&pass->copies, &key, sizeof key);
    if (copy) return copy;
    ir_location outer = rewriter->builder->location;
    rewriter->builder->location = value->node->location;
    copy = build_turned(rewriter, value->node, first, sweep);
    rewriter->builder->location = outer;
    *table_slot(&pass->copies, &key, sizeof key) = copy;
    return copy;
}

static int longest_dimension(ir_type type) {
    int longest = 0;
    for (int d = 1; d < type.rank; d++)
        if (type.dims[d] > type.dims[longest]) longest = d;
    return longest;
}

static bool sweep_own_copy(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                           ir_value **results) {
    (void)operands;
    pair_pass *pass = rewriter->user;
    int sweep = 0;
    EACH (i, node->operands)
        sweep = (int)max_i64(sweep, pass->facts[node->operands.at[i]->id].sweeps);
    bool has_rows = sweeps_pairs(pass, node) && node->results.at[0]->type.rank;
    if (has_rows) {
        int first = longest_dimension(node->results.at[0]->type);
        sweep = first_sweep(pass, node, first);
        ir_values turned = turned_reduction(rewriter, node, first, sweep);
        EACH (i, turned) results[i] = turn_back(rewriter->builder, turned.at[i], first);
    }
    EACH (i, node->results) pass->facts[node->results.at[i]->id].sweeps = sweep;
    return has_rows;
}

const ir_module *sweep_pairs_by_rows(const ir_module *module, const codegen_target *target) {
    arena *memory = module->memory;
    pair_pass pass = {memory, NEW_ARRAY(memory, pair_facts, module->value_count),
                      .sweeps = {.memory = memory}, .copies = {.memory = memory}};
    pass.wants_planes = !target_has(target, HAS_SIMD);
    find_pairs(&pass, module->main);
    if (!pass.has_sweep) return module;
    find_needed_whole(&pass, module->main);
    pass.has_sweep = false;
    find_pairs(&pass, module->main);
    return pass.has_sweep ? ir_simplify(ir_rewrite(module, sweep_own_copy, &pass)) : module;
}
