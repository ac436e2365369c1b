/* A kernel for products or factors would keep a loop of small values out of registers. In a loop
 * that looks fit for them otherwise, such ops are written as simpler ones. */
#include "codegen/lower/loops/loops.h"

#include "codegen/math/elementwise.h"
#include "codegen/registers/survey.h"
#include "ir/expand/expand.h"
#include "ir/passes.h"
#include "ir/query.h"
#include "support/integer.h"

/* Zen 5, on Kalman filters and Newton's steps: a larger matrix is factored sooner in panels. */
enum { LONGEST_SIDE = 8 };

/* In instructions: for a register of a product's terms, and for each column of a factorisation. */
enum { TERM_COST = 3, COLUMN_COST = 60 };

/* The margin is for what the survey counts and this estimate does not. */
enum { TOO_COSTLY = MOST_LOOP_COST, LIKELY_TO_FIT = MOST_LOOP_COST * 2 / 3 };

typedef struct {
    const codegen_target *target;
    bool *is_spelled_out; /* by the id of a node's first result */
    bool has_any;
} algebra_search;

static bool has_plain_floats(const ir_node *node) {
    wf_dtype dtype = node->results.at[0]->type.dtype;
    return (dtype == WF_F32 || dtype == WF_F64) && node->operands.at[0]->type.dtype == dtype;
}

static int64_t size_of_dimensions(const ir_value *value, ir_ints dimensions) {
    int64_t size = 1;
    EACH (i, dimensions) size *= value->type.dims[dimensions.at[i]];
    return size;
}

static int64_t depth_of(const ir_node *dot) {
    return size_of_dimensions(dot->operands.at[0], dot->attrs[DOT_LHS_CONTRACT]);
}

static int64_t reduction_cost(const codegen_target *target, const ir_value *result, int64_t terms) {
    if (!fits_registers(target, result) ||
        terms > most_reduced_elements(target, result->type.dtype))
        return TOO_COSTLY;
    return TERM_COST * ceil_divide(terms, lanes_of_type(target, result->type.dtype));
}

static int64_t factorization_cost(const codegen_target *target, const ir_node *node) {
    ir_type matrix = node->operands.at[0]->type;
    int64_t side = max_i64(matrix.dims[matrix.rank - 1], matrix.dims[matrix.rank - 2]);
    bool is_small = side <= LONGEST_SIDE && ir_elements(matrix) <= side * side &&
                    fits_registers(target, node->operands.at[0]) &&
                    fits_registers(target, node->results.at[0]);
    return is_small && has_plain_floats(node) ? side * COLUMN_COST : TOO_COSTLY;
}

static int64_t regions_cost(const codegen_target *target, const ir_node *node);

/* What the survey of a scalar while is likely to find, once the node has been lowered. */
static int64_t likely_cost(const codegen_target *target, const ir_node *node) {
    if (!node->results.count) return TOO_COSTLY;
    const ir_value *result = node->results.at[0];
    if (is_factorization(node->op)) return factorization_cost(target, node);
    switch (node->op) {
    case IR_WHILE:
    case IR_CASE: return regions_cost(target, node);
    case IR_DOT:
        if (!fits_registers(target, result)) return TOO_COSTLY;
        return reduction_cost(target, result, ir_elements(result->type) * depth_of(node));
    case IR_REDUCE:
    case IR_REDUCE_WINDOW:
        return reduction_cost(target, result, ir_elements(node->operands.at[0]->type));
    case IR_SCATTER:
        if (fits_scattering(target, node))
            return TERM_COST * ir_elements(node->operands.at[2]->type);
        if (ir_elements(node->operands.at[1]->type) != node->attrs[INDEXING_INDEX_MAP].count)
            return TOO_COSTLY;
        return fits_registers(target, node->operands.at[2]) ? TERM_COST : TOO_COSTLY;
    case IR_DYNAMIC_UPDATE_SLICE:
        return fits_registers(target, node->operands.at[1]) ? TERM_COST : TOO_COSTLY;
    case IR_BITCAST_RESIZE:
    case IR_BARRIER: return fits_registers(target, result) ? 0 : TOO_COSTLY;
    default: break;
    }
    if (ir_class_of(node) != CLASS_ELEMENTWISE)
        return ir_class_is_per_element(ir_class_of(node)) ? 0 : TOO_COSTLY;
    if (!fits_registers(target, result)) return TOO_COSTLY;
    int lanes = lanes_of_type(target, result->type.dtype);
    return elementwise_cost(node) * ceil_divide(ir_elements(result->type), lanes);
}

static int64_t regions_cost(const codegen_target *target, const ir_node *node) {
    int64_t cost = 0;
    for (int r = 0; r < node->region_count; r++)
        for (int n = 0; n < node->regions[r]->nodes.count && cost < TOO_COSTLY; n++)
            cost += likely_cost(target, node->regions[r]->nodes.at[n]);
    return cost;
}

/* A product with a vector is lowered to simpler ops wherever it is. */
static bool is_of_two_matrices(const ir_node *node) {
    if (node->op != IR_DOT || !has_plain_floats(node)) return false;
    int64_t shared =
        depth_of(node) * size_of_dimensions(node->operands.at[0], node->attrs[DOT_LHS_BATCH]);
    EACH (i, node->operands)
        if (ir_elements(node->operands.at[i]->type) <= shared) return false;
    return node->results.at[0]->type.rank + node->attrs[DOT_LHS_CONTRACT].count <= WF_MAX_RANK;
}

static void search(algebra_search *s, const ir_region *region, bool is_in_small_loop) {
    EACH (n, region->nodes) {
        const ir_node *node = region->nodes.at[n];
        bool is_small = is_in_small_loop ||
                        (node->op == IR_WHILE && regions_cost(s->target, node) < LIKELY_TO_FIT);
        for (int r = 0; r < node->region_count; r++) search(s, node->regions[r], is_small);
        if (is_small && (is_factorization(node->op) || is_of_two_matrices(node)))
            s->has_any = s->is_spelled_out[node->results.at[0]->id] = true;
    }
}

/* The terms have the contracted dimensions, and then the result's. */
static ir_value *sum_of_products(ir_builder *b, const ir_node *dot, ir_values operands) {
    const ir_ints *attrs = dot->attrs;
    ir_dims shape = {0};
    EACH (i, attrs[DOT_LHS_CONTRACT])
        ir_dims_push(&shape, operands.at[0]->type.dims[attrs[DOT_LHS_CONTRACT].at[i]]);
    ir_dims summed = ir_dims_range(0, shape.count);
    ir_ints kept = ir_shape(dot->results.at[0]->type);
    EACH (d, kept) ir_dims_push(&shape, kept.at[d]);

    ir_value *factors[2];
    int next_free = summed.count + attrs[DOT_LHS_BATCH].count;
    EACH (side, operands) {
        ir_dims places = {0};
        for (int d = 0; d < operands.at[side]->type.rank; d++) {
            int batch = ir_ints_find(attrs[side ? DOT_RHS_BATCH : DOT_LHS_BATCH], d);
            int place = ir_ints_find(attrs[side ? DOT_RHS_CONTRACT : DOT_LHS_CONTRACT], d);
            if (place < 0) place = batch >= 0 ? summed.count + batch : next_free++;
            ir_dims_push(&places, place);
        }
        factors[side] =
            ir_broadcast(b, operands.at[side], ir_dims_view(&shape), ir_dims_view(&places));
    }
    ir_value *terms = ir_binary(b, IR_MULTIPLY, factors[0], factors[1]);
    return ir_reduce(b, IR_ADD, terms, ir_dims_view(&summed));
}

static bool spell_out(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                      ir_value **results) {
    const bool *is_spelled_out = rewriter->user;
    if (!node->results.count || !is_spelled_out[node->results.at[0]->id]) return false;
    if (node->op == IR_DOT)
        results[0] = sum_of_products(rewriter->builder, node, operands);
    else
        expand_factorization(rewriter, node, operands, results);
    return true;
}

const ir_module *spell_out_small_algebra(const ir_module *module, const codegen_target *target) {
    algebra_search s = {target, NEW_ARRAY(module->memory, bool, module->value_count)};
    search(&s, module->main, false);
    if (!s.has_any) return module;
    return ir_simplify(ir_rewrite(module, spell_out, s.is_spelled_out));
}
