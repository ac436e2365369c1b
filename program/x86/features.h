/* The bits of program_isa's `features` on x86. */
#ifndef WEFT_PROGRAM_X86_FEATURES_H
#define WEFT_PROGRAM_X86_FEATURES_H

#include "program/isa.h"

enum {
#define FEATURE(id, bit, ...) X86_##id = 1 << (bit),
#include "program/x86/features.def"
#undef FEATURE

    /* The levels of the x86-64 psABI, less what generated code has no use for. */
    X86_LEVEL_3 = X86_SSE3 | X86_SSSE3 | X86_SSE4_1 | X86_SSE4_2 | X86_POPCNT | X86_AVX | X86_AVX2 |
                  X86_FMA | X86_F16C | X86_BMI | X86_BMI2 | X86_LZCNT | X86_MOVBE,
    X86_LEVEL_4 =
        X86_LEVEL_3 | X86_AVX512F | X86_AVX512BW | X86_AVX512CD | X86_AVX512DQ | X86_AVX512VL,
};

/* For level 1, 3 or 4, as in x86-64-v3. */
static inline program_isa x86_isa_of_level(int level) {
    program_isa isa = {.architecture = ARCHITECTURE_X86_64};
    if (level == 3) isa.features = X86_LEVEL_3;
    if (level == 4) isa.features = X86_LEVEL_4;
    return isa;
}

#endif
