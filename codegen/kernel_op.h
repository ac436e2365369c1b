/* An op that has a kernel of its own. A target lists one of these for each, and that is all that
 * lowering, fusion and planning know of the op. Only `op` and `emit` are required: the operands are
 * then stored, and the kernel is a launch by itself. See docs/adding-a-kernel.md. */
#ifndef WEFT_CODEGEN_KERNEL_OP_H
#define WEFT_CODEGEN_KERNEL_OP_H

#include "codegen/stage_kernel.h"
#include "ir/rewrite.h"

struct kernel_op {
    ir_op op; /* of the nodes that the kernel computes */

    /* Expansion. Of the nodes whose op is `instead_of`, those that the entry `accepts` are kept
     * from ir_expand. If that is not `op` itself, `restate` builds each from nodes of `op`. Those
     * must be real, so it hands them the parts of a complex value. An entry for several ops leaves
     * `instead_of` out, and is asked about all that would be expanded. */
    ir_op instead_of;
    bool (*accepts)(const codegen_target *target, const ir_node *node);
    ir_rule *restate;

    /* Lowering. May rewrite a node of `op` into a form that the kernel does better. */
    ir_rule *prepare;

    /* Fusion. How the kernel wants an operand. Whatever is not stored, it gets with `evaluate`, so
     * the ops that make it become part of the kernel. */
    demand (*wants)(const ir_node *node, int position);
    /* Sets the stage's `domain` and `reduced`. */
    void (*describe)(stage *s);
    /* Touches all that the kernel does at one point, and names its rows; see fuse/analysis.h. With
     * this the stage can be chained with others. It needs `describe`. */
    void (*analyze)(evaluator *e, access_analysis *found);
    /* Later maps may join the stage. The kernel then holds its results with evaluator_hold, and
     * calls emit_maps in place of storing them. It needs `analyze`, and results of the domain's
     * shape. */
    bool takes_maps;
    bool (*stays_alone)(const fusion *fused, const stage *s); /* if so, that stage takes none */
    bool updates_in_place; /* result i starts as operand i, which must be wanted stored */
    bool is_light;         /* like a map, it touches about one element of each array at a point */

    /* Whether the kernel leaves out rows of padding by itself, however it is chained. */
    bool (*skips_padding)(const stage *s);

    /* Reports. Operations at a point, besides the stage's cost; and more for its line of a dump. */
    double (*flops)(const ir_node *node);
    void (*print)(text *out, const ir_node *node);

    stage_emitter *emit;
};

/* The target's entry for an op, or NULL. */
static inline const kernel_op *kernel_op_of(const codegen_target *target, ir_op op) {
    for (const kernel_op *const *entry = target->kernel_ops; *entry; entry++)
        if ((*entry)->op == op) return *entry;
    return NULL;
}

#endif
