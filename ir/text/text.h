/* The IR as text: StableHLO, with Shardy's syntax for shardings. */
#ifndef WEFT_IR_TEXT_TEXT_H
#define WEFT_IR_TEXT_TEXT_H

#include "ir/ir.h"

#define IR_MAX_TEXT_BYTES ((size_t)1 << 31)

/* Reads a module, or bare functions, and inlines every call into `main`. The source need not end
 * with a zero byte, and nothing in the result points into it or into `file`, which names it in
 * locations. Raises "file:line:column: message"; what Weft does not run is listed all at once, a
 * line for each. */
ir_module *ir_read(arena *memory, const char *file, const char *source, size_t size);

/* The same, but a custom call that Weft does not know is read as an IR_CALL if `can_call` says that
 * there is a function of its name. Without it, only names that start with "weft." are. */
ir_module *ir_read_with_calls(arena *memory, const char *file, const char *source, size_t size,
                              bool (*can_call)(const char *name));

/* The module as text in its own arena, without locations. Raises only for want of memory. */
const char *ir_print(const ir_module *module);

#endif
