/* Places in a GPU's stream, for events. */
#ifndef WEFT_RUNTIME_CUDA_MARKS_H
#define WEFT_RUNTIME_CUDA_MARKS_H

#include "runtime/backend.h"

extern const mark_backend gpu_marks;

#endif
