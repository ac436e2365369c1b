/* A mode is MXCSR, and above it the x87 control word, which governs long double and strtod. */
#include "rt/float_mode.h"

#include <xmmintrin.h>

enum { DEFAULT_MODE = 0x037f1f80, EXCEPTION_FLAGS = 0x3f, X87_SHIFT = 16 };

static void set_mode(unsigned mode) {
    unsigned short x87 = (unsigned short)(mode >> X87_SHIFT);
    __asm__ volatile("fnclex; fldcw %0" : : "m"(x87));
    _mm_setcsr((unsigned short)mode);
}

/* Writing the registers is slow, and seldom needed. */
unsigned float_mode_enter(void) {
    unsigned short x87;
    __asm__ volatile("fnstcw %0" : "=m"(x87));
    unsigned mode = (unsigned)x87 << X87_SHIFT | _mm_getcsr();
    if ((mode & ~(unsigned)EXCEPTION_FLAGS) == DEFAULT_MODE) return DEFAULT_MODE;
    set_mode(DEFAULT_MODE);
    return mode;
}

void float_mode_leave(unsigned mode) {
    if (mode != DEFAULT_MODE) set_mode(mode);
}
