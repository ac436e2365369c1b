/* The GPU targets. */
#include "codegen/target.h"

#include "support/error.h"

#include <stdio.h>
#include <string.h>

wf_status target_ptx(int capability, codegen_target *target) {
    if (capability < 75)
        return error_set(WF_ERROR_UNSUPPORTED, "sm_%d is too old: Weft needs sm_75 or later",
                         capability);
    memset(target, 0, sizeof *target);
    target->isa.architecture = ARCHITECTURE_PTX;
    target->kind = TARGET_PTX;
    /* Nothing newer is used, and a driver compiles PTX for any later GPU. */
    target->level = capability < 80 ? 75 : capability < 90 ? 80 : 90;
    target->vector_bytes = 16;
    target->l1_bytes = 40 << 10;
    target->l2_bytes = 4 << 20;
    target->has_fma = true;
    snprintf(target->cpu, sizeof target->cpu, "sm_%d", target->level);
    return WF_OK;
}
