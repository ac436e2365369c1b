/* OpenBLAS picks kernels by the processor's model, and may take old ones for a model that it does
 * not know: 0.3.24 takes Prescott's, with no AVX, on a Core i7-1370P, as its users report. The
 * instructions are the better guide. */
#include "rt/lapack/lapack.h"

const char *openblas_kernels(void) {
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw"))
        return "OPENBLAS_CORETYPE=SkylakeX";
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return "OPENBLAS_CORETYPE=Haswell";
    return NULL;
}
