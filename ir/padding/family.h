/* One module for a whole list of *cases*, which are sizes that are known ahead, as an exported
 * program's must be. Cases whose padded modules are the same share a *variant*. The module takes
 * the function's arguments, padded to the largest case, and then extra ones: those of the variants,
 * the true sizes of its arrays, and which variant to run. */
#ifndef WEFT_IR_PADDING_FAMILY_H
#define WEFT_IR_PADDING_FAMILY_H

#include "ir/padding/padding.h"

typedef struct size_family size_family;

size_family *family_begin(arena *memory, int64_t case_count);

/* Adds a case, from its exact trace and what ir_pad_to_bounds made of that. The first is the one at
 * the bounds. Says whether it is a new variant, whose arenas must then outlive the family. */
bool family_add(size_family *family, int64_t index, const ir_module *exact, padded_module made);

typedef struct {
    ir_module *module;
    int extra_count;
    const int64_t *offsets; /* in `values`, by case and then by extra; -1 for a case not added */
    const char *values;
    int64_t value_bytes;
} joined_family;

joined_family family_join(size_family *family);

#endif
