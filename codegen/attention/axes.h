/* The axes of the pairs of a query and a key, followed through layout ops.
 *
 * A value's *view* lists the axes along which it varies, in the order of its elements. So a reshape
 * leaves the view as it is, and a dimension may hold no axis or several. */
#ifndef WEFT_CODEGEN_ATTENTION_AXES_H
#define WEFT_CODEGEN_ATTENTION_AXES_H

#include "ir/builder.h"

typedef enum { AXIS_BATCH, AXIS_ROW, AXIS_COLUMN } axis_role;

enum {
    MOST_AXES = 10,
    DEPTH_AXIS = MOST_AXES, /* in a factor's view, the axis that pairs do not have */
};

/* No axis has size 1, and just one is the column. */
typedef struct {
    int count;
    int64_t sizes[MOST_AXES];
    axis_role roles[MOST_AXES];
} pair_axes;

/* A dimension's edge fell inside an axis, with `outer` steps of it on one side; or that is 0. */
typedef struct {
    int axis;
    int64_t outer;
} axis_cut;

/* The axes that those dimensions of a value hold, in that order. It fails if a dimension holds part
 * of an axis, and then says in `cut`, which may be NULL, if cutting the axis in two would help. */
bool axes_in(const pair_axes *axes, ir_ints view, ir_type type, ir_ints dimensions, ir_dims *found,
             axis_cut *cut);

/* Makes two axes of one, and renumbers those after it. It fails past the limit. */
bool cut_axis(pair_axes *axes, axis_cut cut);

/* The view of a reshape's, a transpose's or a broadcast's operand. It fails for any other op. */
bool operand_view(const pair_axes *axes, const ir_node *node, ir_ints view, ir_dims *found);

/* All axes of a role, in the order in which weft.attention merges them. */
ir_dims axes_with_role(const pair_axes *axes, axis_role role);
bool are_all_with_role(const pair_axes *axes, ir_ints list, axis_role role); /* all, and no other */
bool has_role(const pair_axes *axes, ir_ints view, axis_role role);
int64_t size_of_role(const pair_axes *axes, axis_role role);

ir_dims joined_dims(ir_ints first, ir_ints second);
ir_dims other_dimensions(int rank, ir_ints taken, ir_ints also_taken);

/* x with a dimension for each axis of `to`, repeated along those that its view lacks. */
ir_value *rearrange(ir_builder *b, const pair_axes *axes, ir_value *x, ir_ints view, ir_ints to);

#endif
