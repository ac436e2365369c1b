/* The lowering pass, and the rules too small for a file of their own. */
#include "codegen/lower/lower.h"

#include "codegen/attention/attention.h"
#include "codegen/kernel_op.h"
#include "codegen/lower/loops/loops.h"
#include "codegen/lower/picks.h"
#include "codegen/lower/regular.h"
#include "codegen/lower/updates/updates.h"
#include "codegen/lower/widening.h"
#include "ir/passes.h"
#include "ir/query.h"

ir_value *build_lowered(ir_builder *builder, ir_op op, ir_values operands, const ir_ints *attrs,
                        ir_type type) {
    ir_request request = {op, operands, attrs, .type_count = 1, .types = &type};
    return ir_build(builder, &request)->results.at[0];
}

ir_value *build_store(ir_builder *builder, ir_value *x) {
    return build_lowered(builder, IR_STORE, IR_VALUES(x), NULL, x->type);
}

static bool lower_for_any_target(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                                 ir_value **results) {
    switch (node->op) {
    case IR_DOT: return lower_dot(rewriter, node, operands, results);
    case IR_CONVOLUTION: return lower_convolution(rewriter, node, operands, results);
    case IR_REDUCE: return lower_reduce(rewriter, node, operands, results);
    case IR_REDUCE_WINDOW: return lower_reduce_window(rewriter, node, operands, results);
    case IR_GATHER:
        return lower_sparse_gather(rewriter, node, operands, results) ||
               lower_regular_gather(rewriter, node, operands, results) ||
               lower_choice(rewriter, node, operands, results);
    case IR_REMAINDER: return lower_remainder(rewriter, node, operands, results);
    case IR_COMPARE: return lower_sign_test(rewriter, node, operands, results);
    case IR_SCATTER:
        return lower_scatter_to_rows(rewriter, node, operands, results) ||
               lower_scatter(rewriter, node, operands, results);
    case IR_SORT: return lower_sort(rewriter, node, operands, results);
    case IR_TOP_K: return lower_top_k(rewriter, node, operands, results);
    case IR_CONCATENATE: return lower_concatenate(rewriter, node, operands, results);
    case IR_CONVERT:
        return lower_round_trip(rewriter, node, operands, results) ||
               lower_convert(rewriter, node, operands, results);
    case IR_CONSTRAINT: results[0] = operands.at[0]; return true;
    default: return false;
    }
}

bool prepare_for_kernel(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                        ir_value **results) {
    const kernel_op *entry = kernel_op_of(target_of(rewriter), node->op);
    return entry && entry->prepare && entry->prepare(rewriter, node, operands, results);
}

static bool lower_node(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                       ir_value **results) {
    return lower_sampled_product(rewriter, node, operands, results) ||
           lower_for_any_target(rewriter, node, operands, results) ||
           prepare_for_kernel(rewriter, node, operands, results);
}

static bool keep_for_kernel(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                            ir_value **results) {
    const codegen_target *target = target_of(rewriter);
    for (const kernel_op *const *at = target->kernel_ops; *at; at++) {
        const kernel_op *entry = *at;
        bool is_asked = entry->accepts && (!entry->instead_of || entry->instead_of == node->op);
        if (!is_asked || !entry->accepts(target, node)) continue;
        if (entry->restate) return entry->restate(rewriter, node, operands, results);
        ir_values kept = ir_rewrite_node(rewriter, node, operands)->results;
        EACH (i, kept) results[i] = kept.at[i];
        return true;
    }
    return false;
}

static void find_transposed(const ir_region *region, const int *uses, bool *is_transposed_next) {
    EACH (i, region->nodes) {
        const ir_node *node = region->nodes.at[i];
        for (int r = 0; r < node->region_count; r++)
            find_transposed(node->regions[r], uses, is_transposed_next);
        if (node->op != IR_TRANSPOSE) continue;
        ir_ints order = node->attrs[TRANSPOSE_PERMUTATION];
        int id = node->operands.at[0]->id;
        is_transposed_next[id] =
            uses[id] == 1 && order.count > 1 && order.at[order.count - 1] == order.count - 2;
    }
}

/* Moves on to the next module, and frees the one before it unless that is the caller's. */
static void advance(const ir_module **module, const ir_module *given, const ir_module *next) {
    *module = *module == given ? next : ir_supersede(*module, next);
}

static const ir_module *prepare(const ir_module *given, const codegen_target *target) {
    const ir_module *module = spell_out_small_algebra(given, target);
    const ir_module *expanded =
        ir_expand_except(module, keep_for_kernel, &(lowering){.target = target});
    if (expanded != module) advance(&module, given, ir_supersede(expanded, ir_simplify(expanded)));
    advance(&module, given, add_sparse_terms_in_place(module));
    advance(&module, given, patch_in_place(module));
    advance(&module, given, narrow_read_updates(module));
    advance(&module, given, restate_attention(module, target));
    advance(&module, given, sweep_pairs_by_rows(module, target));
    advance(&module, given, skip_overwritten_fills(module));
    advance(&module, given, work_ahead(module));
    return module;
}

static ir_module *lower_module(const ir_module *given, const codegen_target *target, bool keeps) {
    const ir_module *module = prepare(given, target);
    bool *is_transposed_next = NEW_ARRAY(module->memory, bool, module->value_count);
    const int *uses = ir_count_uses(module);
    find_transposed(module->main, uses, is_transposed_next);
    lowering state = {target, uses, is_transposed_next, find_origins(module, keeps), module};
    advance(&module, given, ir_rewrite(module, lower_node, &state));
    ir_module *lowered = ir_supersede(module, ir_simplify(module));
    return ir_supersede(lowered, put_batches_last(lowered, target));
}

ir_module *lower(const ir_module *module, const codegen_target *target) {
    return lower_module(module, target, false);
}

ir_module *lower_keeping(const ir_module *module, const codegen_target *target) {
    return lower_module(module, target, true);
}
