/* What is known of a mask before the kernel runs, and accesses under masks that a target lacks. */
#include "codegen/kernel/masks.h"

static uint64_t every_lane(int lanes) {
    return UINT64_MAX >> (K_MAX_LANES - lanes);
}

static void add_part(mask_parts *parts, k_value *mask) {
    if (mask->op == K_SPLAT) mask = mask->operands[0];
    if (mask->op == K_CONSTANT) {
        if (!mask->number) parts->constant = 0;
    } else if (mask->lanes == 1) {
        parts->uniform = k_and(parts->uniform, mask);
    } else if (mask->op == K_LANE_CONSTANTS) {
        for (int i = 0; i < mask->lanes; i++)
            if (!mask->list[i]) parts->constant &= ~(UINT64_C(1) << i);
    } else if (mask->op == K_AND) {
        add_part(parts, mask->operands[0]);
        add_part(parts, mask->operands[1]);
    } else {
        parts->varying = k_and(parts->varying, mask);
    }
}

mask_parts mask_split(k_value *mask, int lanes) {
    mask_parts parts = {.lanes = lanes, .constant = every_lane(lanes)};
    if (mask) add_part(&parts, mask);
    return parts;
}

bool mask_has_every_lane(mask_parts parts) {
    return parts.constant == every_lane(parts.lanes);
}

k_value *mask_join(kernel *k, mask_parts parts) {
    k_value *mask = parts.varying;
    if (!mask_has_every_lane(parts)) {
        int64_t bits[K_MAX_LANES];
        for (int i = 0; i < parts.lanes; i++) bits[i] = (int64_t)(parts.constant >> i & 1);
        mask = k_and(mask, k_lane_constants(k, WF_BOOL, parts.lanes, bits));
    }
    return parts.uniform ? k_and(mask, k_splat(parts.uniform, parts.lanes)) : mask;
}

bool can_mask(const codegen_target *target, wf_dtype dtype) {
    return target_has(target, HAS_MASK_REGISTERS) ||
           (dtype_size(dtype) >= 4 && target_has(target, HAS_WORD_MASKS));
}

static k_address vector_in_scratch(kernel *k, wf_dtype dtype, int lanes) {
    k_value *buffer = k_scratch(k, (int64_t)lanes * dtype_size(dtype));
    return k_run(buffer, k_index(k, 0), lanes);
}

static k_address lane_of(k_address vector, k_value *lane) {
    return k_run(vector.buffer, k_add(vector.offset, lane), 1);
}

/* A loop, where LLVM would write a branch for each lane and be slow to compile them. */
static void copy_lanes(wf_dtype dtype, k_address to, k_address from, k_value *mask) {
    kernel *k = mask->owner;
    k_address flags = vector_in_scratch(k, WF_BOOL, mask->lanes);
    k_store(flags, mask);
    k_value *lane = k_for(k_index(k, 0), k_index(k, mask->lanes), 1);
    k_if(k_load(WF_BOOL, lane_of(flags, lane)), false);
    k_store(lane_of(to, lane), k_load(dtype, lane_of(from, lane)));
    k_end(k);
    k_end(k);
}

k_value *load_by_lanes(wf_dtype dtype, k_address address) {
    kernel *k = address.buffer->owner;
    k_value *mask = address.mask;
    k_value *has_gaps = k_any(k_not(mask));
    address.mask = k_not(has_gaps);
    k_value *result = k_variable(k_load(dtype, address), address.lanes);
    k_if(k_and(has_gaps, k_any(mask)), true);
    k_address gathered = vector_in_scratch(k, dtype, address.lanes);
    copy_lanes(dtype, gathered, address, mask);
    k_set(result, k_load(dtype, gathered));
    k_end(k);
    return k_get(result);
}

void store_by_lanes(k_address address, k_value *x) {
    kernel *k = x->owner;
    k_value *mask = address.mask;
    k_value *has_gaps = k_any(k_not(mask));
    address.mask = k_not(has_gaps);
    k_store(address, x);
    k_if(has_gaps, true);
    k_address spilled = vector_in_scratch(k, x->dtype, address.lanes);
    k_store(spilled, x);
    copy_lanes(x->dtype, address, spilled, mask);
    k_end(k);
}
