/* NVIDIA's GPUs, as PTX. */
#ifndef WEFT_CODEGEN_GPU_PTX_PTX_H
#define WEFT_CODEGEN_GPU_PTX_PTX_H

#include "codegen/target.h"

/* The bits of program_isa's `features`: what each generation adds to sm_75. */
enum { PTX_SM_80 = 1 << 0, PTX_SM_90 = 1 << 1 };

/* For a GPU of that compute capability: 86 for 8.6. */
wf_status ptx_target(int capability, codegen_target *target);

/* 86 for "sm_86", and 0 for what is not such a name. */
int ptx_capability_named(const char *name);

extern const llvm_isa ptx_llvm;
void ptx_register_with_llvm(void);

#endif
