/* A kernel's attributes: no launch may have more shared memory than it gets without asking. */
#include "driver/driver.h"

CUresult refuse_attribute(void) __asm__("cuFuncSetAttribute");

__attribute__((weak, visibility("default"))) CUresult refuse_attribute(void) {
    return CUDA_ERROR_NOT_SUPPORTED;
}
