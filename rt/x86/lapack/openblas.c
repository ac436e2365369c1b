/* OpenBLAS picks kernels by the processor's model, and takes old ones for a model that is newer
 * than itself: 0.3.21 uses no AVX-512 on a Zen 5. The instructions are the better guide. */
#include "rt/lapack/lapack.h"

const char *openblas_kernels(void) {
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw"))
        return "OPENBLAS_CORETYPE=SkylakeX";
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return "OPENBLAS_CORETYPE=Haswell";
    return NULL;
}
