/* Passes from IR to IR. Each raises on failure, and takes time linear in the program. */
#ifndef WEFT_IR_PASSES_H
#define WEFT_IR_PASSES_H

#include "ir/rewrite.h"
#include "support/hash.h"

/* Checks every node against the op table, and that values are defined before they are used. */
void ir_verify(const ir_module *module);

/* Drops dead nodes, and renumbers the rest in an order fixed by the results, the effects and the
 * barriers. */
ir_module *ir_canonicalize(const ir_module *module);

/* Of a canonical module. Locations and names stay out. */
hash128 ir_hash(const ir_module *module);

/* Folds constants, merges equal nodes and layout chains, tidies and unrolls loops, and moves what
 * does not change out of them. No value changes. The result is canonical. */
ir_module *ir_simplify(const ir_module *module);

/* Makes the program fail, naming the line, where a gather, a scatter or a dynamic slice or update
 * has a start that is out of range. */
ir_module *ir_check_bounds(const ir_module *module);

/* Writes in terms of the core what no backend generates: complex numbers, resizing bitcasts, FFTs,
 * linear algebra, select_and_scatter and random bits. A complex argument or result becomes a real
 * one with the same bytes. */
ir_module *ir_expand(const ir_module *module);

/* The same, but each node that would be expanded is first offered to `keep`, whose rewriter has
 * `user`. It may build the node again, or others in its place. Complex values are split even so. */
ir_module *ir_expand_except(const ir_module *module, ir_rule *keep, void *user);

#endif
