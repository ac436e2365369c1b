/* The x86 schedule: a kernel for each kind of stage. All live in `memory`. */
#ifndef WEFT_CODEGEN_CPU_CPU_H
#define WEFT_CODEGEN_CPU_CPU_H

#include "codegen/stage_kernel.h"

stage_kernel x86_loops(arena *memory, const fusion *fused, const stage *s);
stage_kernel x86_contraction(arena *memory, const fusion *fused, const stage *s);
stage_kernel x86_sort_keys(arena *memory, const fusion *fused, const stage *sort);
stage_kernel x86_sort(arena *memory, const fusion *fused, const stage *s);

#endif
