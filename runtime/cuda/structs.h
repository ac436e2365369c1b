/* The structs that NVIDIA's libraries are passed. A test compares their layouts with the headers'.
 */
#ifndef WEFT_RUNTIME_CUDA_STRUCTS_H
#define WEFT_RUNTIME_CUDA_STRUCTS_H

#include <stddef.h>

typedef struct {
    char internal[128];
} ncclUniqueId;

/* As in NCCL 2.14. Later versions read `size` bytes of it, and give their new fields defaults. */
typedef struct {
    size_t size;
    unsigned magic, version;
    int blocking;
} ncclConfig_t;

#endif
