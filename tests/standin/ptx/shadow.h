/* Who has touched each byte of shared and global memory during this launch. */
#ifndef STANDIN_PTX_SHADOW_H
#define STANDIN_PTX_SHADOW_H

#include "ptx/ptx.h"

enum { MOST_INSTRUCTIONS = 1 << 21 };

typedef struct {
    uint32_t time; /* 0 for nobody */
    uint32_t who;  /* read by the functions below: writing bit-fields stalls the next load */
} visit;

static inline visit visit_at(uint32_t time, uint32_t thread, uint32_t instruction, bool is_strong) {
    return (visit){time, (2 * instruction + is_strong) * PTX_MOST_THREADS + thread};
}

static inline uint32_t visit_thread(visit v) {
    return v.who % PTX_MOST_THREADS;
}

static inline bool visit_is_strong(visit v) {
    return v.who / PTX_MOST_THREADS % 2;
}

static inline uint32_t visit_instruction(visit v) {
    return v.who / PTX_MOST_THREADS / 2;
}

/* Of visits that nothing orders, two are enough: whoever comes next is not both. */
typedef struct {
    visit writes[2], reads[2];
} shadow_cell;

/* The cells of up to 16 bytes that are aligned to a power of two no less than their number. Each
 * stands for `*cell_bytes` of them. Shared addresses are lower than any global one. */
shadow_cell *shadow_find(uint64_t address, size_t bytes, size_t *cell_bytes);
void shadow_clear(void);

#endif
