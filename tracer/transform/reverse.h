/* Reverse mode on regions: replay one forward, then visit its nodes backward.
 *
 * A scan keeps its state from every step, or what the step read of it. All else inside a scan, a
 * case or a manual region is computed again on the way back.
 *
 * On a mesh, the cotangent of a value that is the same on several devices is the sum of what those
 * devices hold. So no op needs a collective that it had not going forward: cotangents are shared
 * out where they enter, and summed once where they leave. */
#ifndef WEFT_TRACER_TRANSFORM_REVERSE_H
#define WEFT_TRACER_TRANSFORM_REVERSE_H

#include "tracer/walk.h"

typedef struct {
    walk replay;
    flow active;       /* the caller marks the region's parameters */
    table kept_states; /* for a loop's first result, the ir_values of its state at each step */
    table reads_by_node, is_kept_read, kept_elements; /* see kept_reads.h */
    bool is_repeating;                                /* effects have happened already */
    const ir_mesh *mesh;
    flow_marks shared_axes; /* those over which cotangents are held in shares */
} reverse_pass;

reverse_pass reverse_pass_create(void);

/* A scan, or a while loop whose count of steps is evident, that has a derivative. */
bool is_counted_active_loop(const reverse_pass *pass, const ir_node *node);

/* Returns the region's results. */
ir_values run_forward(reverse_pass *pass, const ir_region *region, ir_values arguments);

/* From a cotangent, or NULL, for each result, returns one for each parameter, or NULL. */
ir_values run_backward(reverse_pass *pass, const ir_region *region, ir_values cotangents);

#endif
