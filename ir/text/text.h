/* The IR as text: StableHLO, with Shardy's syntax for shardings. */
#ifndef WEFT_IR_TEXT_TEXT_H
#define WEFT_IR_TEXT_TEXT_H

#include "ir/ir.h"
#include "support/hash.h"

#define IR_MAX_TEXT_BYTES ((size_t)1 << 31)

/* Of the meshes that are made up for GSPMD's annotations, which name none. */
#define GSPMD_MESH_NAME "gspmd"

/* Reads a module, or bare functions, and inlines every call into `main`. The source need not end
 * with a zero byte, and nothing in the result points into it or into `file`, which names it in
 * locations. Raises "file:line:column: message"; what Weft does not run is listed all at once, a
 * line for each. */
ir_module *ir_read(arena *memory, const char *file, const char *source, size_t size);

/* The bytecode that a text spells. A constant may then be dense<bytes OFFSET SIZE>. No user sees
 * such a text, so errors give the user's line and the op's byte in place of its lines. */
typedef struct {
    const char *bytes;
    size_t size;
    const size_t *line_offsets; /* of the op on each of the text's first lines */
    int line_count;
} ir_stored_bytes;

/* An axis of an argument whose size each call chooses. */
typedef struct {
    int argument, axis;
    int64_t bound; /* 0 if none is known */
    int name;      /* the same for axes that a text says are equal */
} ir_free_size;

typedef LIST(ir_free_size) ir_free_sizes;

typedef struct {
    const char *file, *text;
    size_t size;
    /* A custom call that Weft does not know is read as an IR_CALL if this says that there is a
     * function of its name. Without it, only names that start with "weft." are. */
    bool (*can_call)(const char *name);
    const ir_stored_bytes *binary; /* NULL for a text that is the program itself */
    /* A program whose arguments have symbolic sizes needs one of these two. With `argument_types`
     * it is built for those. Otherwise its sizes are listed, and the module is only an outline:
     * its ports, with 1 for each such size. */
    const ir_type *argument_types;
    ir_free_sizes *free_sizes;
    /* NULL, or where an outline leaves its large literals. A module that is then built from the
     * same source points to those, in the outline's arena. */
    const table **literals;
} ir_source;

/* ir_read, with all that can be said of a source. */
ir_module *ir_read_source(arena *memory, const ir_source *source);

/* The module as text in its own arena, without locations. Raises only for want of memory. */
const char *ir_print(const ir_module *module);

#endif
