/* Masks, taken apart. For the builder's own files. */
#ifndef WEFT_CODEGEN_KERNEL_MASKS_H
#define WEFT_CODEGEN_KERNEL_MASKS_H

#include "codegen/kernel/kernel.h"

/* Three masks that must all hold. NULL is true. */
typedef struct {
    int lanes;
    uint64_t constant;          /* a bit for each lane */
    k_value *uniform, *varying; /* a scalar and a vector */
} mask_parts;

mask_parts mask_split(k_value *mask, int lanes);
bool mask_has_every_lane(mask_parts parts); /* by its constant part */

/* As a vector or NULL. A uniform part is a splat, or the splat that is a last `and`'s second. */
k_value *mask_join(kernel *k, mask_parts parts);

/* Whether the target has an instruction for a masked access of such elements. */
bool can_mask(const codegen_target *target, wf_dtype dtype);

/* Contiguous accesses for where it has not. They are quick if the mask is full or empty. */
k_value *load_by_lanes(wf_dtype dtype, k_address address);
void store_by_lanes(k_address address, k_value *x);

#endif
