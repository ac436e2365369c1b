/* The instructions that a program's code needs. The numbers here are stored, and never change. */
#ifndef WEFT_PROGRAM_ISA_H
#define WEFT_PROGRAM_ISA_H

#include <stdint.h>

typedef enum { ARCHITECTURE_X86_64 = 1, ARCHITECTURE_PTX = 2 } program_architecture;

typedef struct {
    int64_t architecture; /* a program_architecture */
    uint64_t features;    /* bits that the architecture's folder declares */
} program_isa;

#endif
