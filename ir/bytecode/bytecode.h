/* StableHLO's portable bytecode, and the file that jax.export serialises round it. */
#ifndef WEFT_IR_BYTECODE_BYTECODE_H
#define WEFT_IR_BYTECODE_BYTECODE_H

#include "ir/text/text.h"

/* The newest StableHLO whose encodings are all known. A newer one is read as far as it uses
 * those. */
enum { STABLEHLO_MAJOR = 1, STABLEHLO_MINOR = 27, STABLEHLO_PATCH = 4 };

/* ir_read_source for a program in any form: text, bytecode or a serialised export. An error in
 * either of the last two names the user's line if the program gives one, and the byte. */
ir_module *ir_read_any(arena *memory, const ir_source *source);

#endif
