/* One analysis for three questions: which values have a derivative, which have a batch axis, and
 * along which mesh axes each may differ between devices. Marks spread from operands to results,
 * and round loops until nothing changes. */
#ifndef WEFT_TRACER_FLOW_H
#define WEFT_TRACER_FLOW_H

#include "ir/ir.h"
#include "support/hash.h"

typedef enum { FLOW_ACTIVE, FLOW_BATCHED, FLOW_VARYING } flow_kind;

/* FLOW_VARYING has a bit for each mesh axis along which a value varies, and above those a bit for
 * each along which it is a gradient that has been summed. The others use 1. */
typedef uint32_t flow_marks;
enum { VARYING_BITS = (1 << IR_MAX_AXES) - 1, SUMMED_SHIFT = IR_MAX_AXES };

typedef struct {
    flow_kind kind;
    table marks;
    flow_marks entered_axes; /* of the manual regions that the analysis is inside */
} flow;

flow flow_create(flow_kind kind);
flow_marks flow_of(const flow *analysis, const ir_value *value);
flow_marks flow_of_any(const flow *analysis, ir_values values);

/* Returns whether that added anything. */
bool flow_add(flow *analysis, const ir_value *value, flow_marks marks);

void flow_node(flow *analysis, const ir_node *node);
void flow_region(flow *analysis, const ir_region *region);

/* Brings the trace's own FLOW_VARYING analysis up to date in all the open regions. */
void flow_update_varying(void);
void flow_closed_varying(const ir_region *region); /* and in one that no node holds yet */

/* Its marks for a value that the running function can use; none outside shard_map. */
flow_marks varying_marks(const ir_value *value);

flow_marks marks_of_axes(ir_axes axes);
flow_marks marks_of_sharding(const ir_sharding *sharding);

#endif
