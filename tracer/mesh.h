/* The meshes that a traced program names. */
#ifndef WEFT_TRACER_MESH_H
#define WEFT_TRACER_MESH_H

#include "tracer/context.h"

/* The module's own copy of the mesh, which is added if it has none. */
const ir_mesh *module_mesh(const ir_mesh *mesh);

/* From a user's text, where NULL is the jit's mesh. Inside a shard_map there is only its own. */
const ir_mesh *user_mesh(const char *source);

/* The whole axes that have a mark, in the mesh's order. */
ir_axes axes_of_marks(const ir_mesh *mesh, flow_marks marks);
const char *text_of_marks(const ir_mesh *mesh, flow_marks marks);

ir_value *constrained(ir_value *x, const ir_sharding *sharding);

/* A collective over those axes. The combiner is for the two that reduce. */
ir_value *build_collective(ir_op op, ir_value *x, const ir_mesh *mesh, ir_axes axes,
                           const ir_ints *attrs, ir_op combiner);

/* x summed over, or divided by the size of, the axes that have a mark. */
ir_value *summed_over_marks(ir_value *x, const ir_mesh *mesh, flow_marks marks);
ir_value *shared_over_marks(ir_value *x, const ir_mesh *mesh, flow_marks marks);

/* x, with its FLOW_VARYING marks changed. */
ir_value *with_marks(ir_value *x, flow_marks kept, flow_marks added);

#endif
