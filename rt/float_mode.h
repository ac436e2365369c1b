/* Compiling and running happen in the default floating-point mode, whatever the caller's is. */
#ifndef WEFT_RT_FLOAT_MODE_H
#define WEFT_RT_FLOAT_MODE_H

#include <xmmintrin.h>

/* MXCSR, and above it the x87 control word, which governs long double and strtod. The default
 * rounds to nearest, keeps subnormals and traps nothing. */
enum { FLOAT_MODE_DEFAULT = 0x037f1f80, FLOAT_MODE_FLAGS = 0x3f, FLOAT_MODE_X87_SHIFT = 16 };

static inline void float_mode_set(unsigned mode) {
    unsigned short x87 = (unsigned short)(mode >> FLOAT_MODE_X87_SHIFT);
    __asm__ volatile("fnclex; fldcw %0" : : "m"(x87));
    _mm_setcsr((unsigned short)mode);
}

/* Returns what to give to float_mode_leave. Writing the registers is slow, and seldom needed. */
static inline unsigned float_mode_enter(void) {
    unsigned short x87;
    __asm__ volatile("fnstcw %0" : "=m"(x87));
    unsigned mode = (unsigned)x87 << FLOAT_MODE_X87_SHIFT | _mm_getcsr();
    if ((mode & ~(unsigned)FLOAT_MODE_FLAGS) == FLOAT_MODE_DEFAULT) return FLOAT_MODE_DEFAULT;
    float_mode_set(FLOAT_MODE_DEFAULT);
    return mode;
}

static inline void float_mode_leave(unsigned mode) {
    if (mode != FLOAT_MODE_DEFAULT) float_mode_set(mode);
}

#endif
