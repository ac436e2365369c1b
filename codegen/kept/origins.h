/* What each value of a module is made from. The sources of constants are the arguments that are
 * marked so, and large literals. */
#ifndef WEFT_CODEGEN_KEPT_ORIGINS_H
#define WEFT_CODEGEN_KEPT_ORIGINS_H

#include "ir/ir.h"

typedef struct {
    bool is_fixed; /* it is the same in every call with the same sources */
    /* If it is fixed: the largest source that it depends on, or NULL for none; and the bytes of all
     * those sources. */
    const ir_value *source;
    double source_bytes;
    /* What must be read to make it, if that is less than its own bytes, as for widened weights. */
    double read_bytes;
    bool follows_padding; /* it depends on an argument that is padded to a bound */
} value_origin;

/* By value id. Without `has_sources`, no value has one. */
const value_origin *find_origins(const ir_module *module, bool has_sources);

bool is_large_literal(const ir_value *value);

/* Whether it comes from sources alone, and storing it would take about no more than they do. */
bool can_be_kept(const value_origin *origins, const ir_value *value);

/* Whether it seems to be padded along that axis. Only a choice of kernels may rely on this. */
bool seems_padded(const ir_module *module, const value_origin *origins, const ir_value *value,
                  int axis);

#endif
