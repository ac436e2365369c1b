/* What code is generated for. */
#ifndef WEFT_CODEGEN_TARGET_H
#define WEFT_CODEGEN_TARGET_H

#include "program/isa.h"
#include "weft/base.h"

#include <stdbool.h>

typedef enum { TARGET_X86, TARGET_PTX } target_kind;

/* Plain data with every spare byte zero, so that it can be hashed into a cache key. */
typedef struct {
    program_isa isa; /* all that a program keeps of its target */
    target_kind kind;
    int level;            /* x86: 1, 3 or 4, as in x86-64-v3. PTX: 80 for sm_80. */
    int vector_bytes;     /* of a register, or of a GPU thread's widest access */
    int vector_registers; /* how many there are */
    int64_t l1_bytes, l2_bytes;
    bool has_fma;
    bool sanitize; /* generated code checks its accesses with AddressSanitizer */
    char cpu[38];  /* LLVM's name for the processor to tune for */
} codegen_target;

/* `name` is native, x86-64, x86-64-v3 or x86-64-v4. It need not be one that this machine runs. */
wf_status target_x86(const char *name, codegen_target *target);

/* For a GPU of that compute capability: 86 for 8.6. Its l1_bytes are the shared memory to use. */
wf_status target_ptx(int capability, codegen_target *target);

/* Schedules are tuned on two kinds of core: AMD's with AVX2, and Intel's with AVX-512. The latter
 * have fast gathers, a cache line in each register, and more room to overlap a loop's iterations.
 */
bool target_is_zen(const codegen_target *target);
bool target_is_wide_intel(const codegen_target *target);

/* Whether this machine runs code for an x86 target. */
bool target_runs_here(const codegen_target *target);

#endif
