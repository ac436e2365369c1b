/* How contractions, scans, scatters and sorts of keys look to fusion, on any target. */
#include "codegen/shared_ops.h"

#include "codegen/element/point.h"
#include "codegen/fuse/analysis.h"

demand contraction_wants(const ir_node *node, int position) {
    (void)node, (void)position;
    return WANTED_DIRECT;
}

void contraction_describe(stage *s) {
    s->domain = ir_shape(s->node->results.at[0]->type);
}

void contraction_analyze(evaluator *e, access_analysis *found, bool by_panel) {
    const ir_value *left = e->stage->node->operands.at[0];
    const ir_value *right = e->stage->node->operands.at[1];
    affine batch = found->index[0], row = found->index[1];
    affine panel = analysis_counter(found, right->type.dims[1]);
    affine outer_depth = analysis_counter(found, left->type.dims[2]);
    affine inner_depth = analysis_counter(found, left->type.dims[3]);
    evaluate(e, left, (affine[]){batch, row, outer_depth, inner_depth}, NULL);
    affine depth = analysis_counter(found, right->type.dims[2]);
    affine column = analysis_counter(found, right->type.dims[3]);
    evaluate(e, right, (affine[]){batch, panel, depth, column}, NULL);
    analyze_maps_of_results(e, found);
    analysis_add_rows(found, batch, left->type.dims[0]);
    if (by_panel)
        analysis_add_rows(found, panel, right->type.dims[1]);
    else
        analysis_add_rows(found, row, left->type.dims[1]);
}

double contraction_flops(const ir_node *node) {
    const int64_t *left = node->operands.at[0]->type.dims;
    return 2 * (double)(left[2] * left[3]);
}

demand scan_wants(const ir_node *node, int position) {
    bool is_init = position >= node->results.count;
    return is_init ? WANTED_OUTSIDE : WANTED_ONCE;
}

void scan_describe(stage *s) {
    s->domain = ir_shape(s->node->results.at[0]->type);
    s->reduced = 1U << ir_attr(s->node, CUMULATIVE_DIMENSION);
}

/* The operands are the arrays, the indices, and then the updates. */
demand scatter_wants(const ir_node *node, int position) {
    if (position < node->results.count) return WANTED_STORED;
    return position == node->results.count ? WANTED_REPEATED : WANTED_ONCE;
}

void scatter_describe(stage *s) {
    s->domain = ir_shape(s->node->operands.at[s->node->results.count + 1]->type);
}

void scatter_analyze(evaluator *e, access_analysis *found) {
    emit_scatter(e, found->index);
}

demand sort_keys_wants(const ir_node *node, int position) {
    (void)node, (void)position;
    return WANTED_ONCE;
}
