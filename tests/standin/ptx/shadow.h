/* Who has touched each byte of shared and global memory during this launch. */
#ifndef STANDIN_PTX_SHADOW_H
#define STANDIN_PTX_SHADOW_H

#include "standin.h"

enum { MOST_INSTRUCTIONS = 1 << 21 };

typedef struct {
    uint32_t time; /* 0 for nobody */
    uint32_t thread : 10, is_strong : 1, instruction : 21;
} visit;

/* Of visits that nothing orders, two are enough: whoever comes next is not both. */
typedef struct {
    visit writes[2], reads[2];
} shadow_cell;

/* The cells of up to 16 bytes that are aligned to a power of two no less than their number. Each
 * stands for `*cell_bytes` of them. Shared addresses are lower than any global one. */
shadow_cell *shadow_find(uint64_t address, size_t bytes, size_t *cell_bytes);
void shadow_clear(void);

#endif
