/* Compiling and running happen in the default floating-point mode, whatever the caller's is. It
 * rounds to nearest, keeps subnormals and traps nothing. */
#ifndef WEFT_RT_FLOAT_MODE_H
#define WEFT_RT_FLOAT_MODE_H

/* Returns what to give to float_mode_leave. */
unsigned float_mode_enter(void);
void float_mode_leave(unsigned mode);

#endif
