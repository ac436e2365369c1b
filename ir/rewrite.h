/* The frame of every pass: copy a module node by node, and let a rule replace some. */
#ifndef WEFT_IR_REWRITE_H
#define WEFT_IR_REWRITE_H

#include "ir/builder.h"

typedef struct ir_rewriter ir_rewriter;

/* Sees each old node with its new operands, and the builder at its location. It fills `results` and
 * returns true, or returns false to have the node copied and its regions rewritten. */
typedef bool ir_rule(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                     ir_value **results);

struct ir_rewriter {
    ir_builder *builder;
    ir_value **map; /* by an old value's id */
    ir_rule *rule;  /* NULL copies everything */
    void *user;
};

/* Keeps the name, the ports, the meshes and the values' shardings. */
ir_module *ir_rewrite(const ir_module *module, ir_rule *rule, void *user);

/* Gives `next`, and frees the nodes of `old` unless that is the same module. The caller must be
 * the one that had `old` made, and keep nothing that points to them. */
ir_module *ir_supersede(const ir_module *old, const ir_module *next);

/* Rewrites a region's nodes into the builder's current region, and returns its results. */
ir_values ir_rewrite_inline(ir_rewriter *rewriter, const ir_region *region, ir_values arguments);

/* Rewrites a region into a new one, for a node about to be built. */
ir_region *ir_rewrite_region(ir_rewriter *rewriter, const ir_region *region);

/* Builds the node again on other operands, with its regions rewritten. */
ir_node *ir_rewrite_node(ir_rewriter *rewriter, const ir_node *node, ir_values operands);

/* The parts of ir_rewrite, for a pass that needs another order or other parameters. Beginning keeps
 * the old module's name and meshes, and ending its ports. */
ir_builder ir_begin_module_like(const ir_module *old);
ir_values ir_copy_parameters(ir_builder *builder, const ir_region *region);
void ir_rewrite_step(ir_rewriter *rewriter, const ir_node *node);
ir_values ir_rewrite_values(const ir_rewriter *rewriter, ir_values old);
ir_module *ir_end_module_like(ir_builder *builder, const ir_module *old, ir_values results);

#endif
