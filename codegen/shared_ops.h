/* What all targets' entries for contraction, scan, scatter and the sort of keys have in common. */
#ifndef WEFT_CODEGEN_SHARED_OPS_H
#define WEFT_CODEGEN_SHARED_OPS_H

#include "codegen/kernel_op.h"

/* weft.contract multiplies [batch, m, k outer, k inner] by [batch, panel, k, panel width], which
 * gives [batch, m, n]. The last panel is padded. Its CONTRACT_TILING is the target's own. */
demand contraction_wants(const ir_node *node, int position);
void contraction_describe(stage *s);
/* Its rows are the batch, and then the panels or else m. */
void contraction_analyze(evaluator *e, access_analysis *found, bool by_panel);
double contraction_flops(const ir_node *node);

/* weft.cumulative. Its analysis is analyze_loops. */
demand scan_wants(const ir_node *node, int position);
void scan_describe(stage *s);

/* Its domain is that of the updates. */
demand scatter_wants(const ir_node *node, int position);
void scatter_describe(stage *s);
void scatter_analyze(evaluator *e, access_analysis *found);

demand sort_keys_wants(const ir_node *node, int position);

#endif
