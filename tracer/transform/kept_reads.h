/* What a differentiated loop reads from a large array that it changes.
 *
 * On the way back a loop's body is computed again from the state that each step began with, and
 * keeping a large state from every step would take quadratic time and memory. So the few elements
 * that a step reads are kept as well, and stand in for those reads. Where nothing else then needs
 * the array, the simplifier drops it.
 *
 * A read inside an inner loop or a branch is passed out as a further result of that. */
#ifndef WEFT_TRACER_TRANSFORM_KEPT_READS_H
#define WEFT_TRACER_TRANSFORM_KEPT_READS_H

#include "tracer/transform/reverse.h"

#include "tracer/transform/derivative.h"

/* Chooses the reads in a loop's body, and in the loops and branches inside it, unless a loop around
 * it has done so. */
void choose_kept_reads(reverse_pass *pass, const ir_node *loop);

/* The chosen reads inside a loop or a branch, as the old values that they give. */
ir_values kept_reads_in(const reverse_pass *pass, const ir_node *node);

/* What stands for those reads in the open region: elements, or a row of them for each step of a
 * loop that has not been entered. None, if they have yet to be made. */
ir_values kept_elements(const reverse_pass *pass, ir_values reads);
void set_kept_elements(reverse_pass *pass, ir_values reads, ir_values elements);

/* Adds to the open region a parameter for one row of each, which stands for the read from now on.
 */
void enter_kept_rows(reverse_pass *pass, ir_values reads, ir_values rows);

/* Replays a node that is not a loop: with the kept elements, if it has any, and else keeping them.
 */
ir_values replay_keeping_reads(reverse_pass *pass, const ir_node *node, ir_values operands);

/* The site of a scatter, with an operand and a result that are right just where its updates land,
 * if those elements were kept. Any other site is returned as it is. */
site site_of_kept_scatter(const reverse_pass *pass, site at);

#endif
