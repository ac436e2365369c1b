/* Two accesses race if they share a byte, one of them writes it, and neither happens before the
 * other; unless both are strong, or both store the same bytes. */
#include "ptx/order.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static CUresult report(const ptx_thread *t, const ptx_access *a, size_t offset, visit other,
                       const char *deed) {
    const ptx_instruction *i = &t->launch->kernel->code.items[visit_instruction(other)];
    uint64_t block[3], thread[3];
    coordinates_of(order_block_at(other.time), t->launch->grid, block);
    coordinates_of(visit_thread(other), t->launch->block, thread);
    char what[256];
    snprintf(what, sizeof what,
             "a race in %s memory at 0x%" PRIx64 ": this %s, and the %s%s at line %d, "
             "block (%d,%d,%d), thread (%d,%d,%d), which %s it",
             a->space == SPACE_SHARED ? "shared" : "global", a->address + offset, t->at->form->name,
             other.time == IN_FLIGHT ? "unfinished " : "", i->form->name, i->line, (int)block[0],
             (int)block[1], (int)block[2], (int)thread[0], (int)thread[1], (int)thread[2], deed);
    return thread_fault(t, CUDA_ERROR_LAUNCH_FAILED, what);
}

static bool writes(const ptx_access *a) {
    return a->kind != ACCESS_READ && a->kind != ACCESS_COPY_FROM;
}

static inline bool races(visit earlier, visit own, const ptx_thread *t, const ptx_access *a) {
    return !order_is_before(earlier, t, a->space) &&
           !(visit_is_strong(earlier) && visit_is_strong(own));
}

static bool stores_the_same(const ptx_thread *t, const ptx_access *a, size_t offset, size_t bytes,
                            visit earlier) {
    return a->stored &&
           t->launch->kernel->code.items[visit_instruction(earlier)].action == DO_STORE &&
           memcmp(a->data + offset, a->stored + offset, bytes) == 0;
}

/* A visit stands for those before it, but a strong one not for a weak one that can still race. */
static bool stands_for(visit own, visit earlier, const ptx_thread *t, ptx_space space) {
    bool is_settled =
        !earlier.time || (space == SPACE_SHARED && earlier.time < order_clock.barrier);
    return is_settled ||
           (visit_is_strong(own) <= visit_is_strong(earlier) && order_is_before(earlier, t, space));
}

/* A visit that finds no room is forgotten: what races with it also races with one that stays. */
static void remember(visit kept[2], visit own, const ptx_thread *t, ptx_space space) {
    if (stands_for(own, kept[0], t, space))
        kept[0] = own;
    else if (order_is_before(kept[1], t, space))
        kept[1] = own;
}

static CUresult check_cell(const ptx_thread *t, const ptx_access *a, shadow_cell *cell,
                           size_t offset, size_t bytes, visit own) {
    for (int n = 0; n < 2 && cell->writes[n].time; n++) {
        visit other = cell->writes[n];
        /* Nothing brings a write to the read-only cache before the launch ends. */
        if (t->at->flags & FLAG_NONCOHERENT) return report(t, a, offset, other, "writes");
        if (races(other, own, t, a) && !stores_the_same(t, a, offset, bytes, other))
            return report(t, a, offset, other, "writes");
    }
    for (int n = 0; n < 2 && writes(a); n++)
        if (races(cell->reads[n], own, t, a)) return report(t, a, offset, cell->reads[n], "reads");
    remember(writes(a) ? cell->writes : cell->reads, own, t, a->space);
    return CUDA_SUCCESS;
}

CUresult races_check(const ptx_thread *t, const ptx_access *a) {
    const ptx_instruction *i = t->at;
    bool is_strong = a->kind == ACCESS_ATOMIC || (i->flags & FLAG_STRONG);
    visit own = visit_at(i->action == DO_COPY ? IN_FLIGHT : order_clock.now, t->index,
                         (uint32_t)(i - t->launch->kernel->code.items), is_strong);
    size_t step;
    shadow_cell *cell = shadow_find(a->address, a->bytes, &step);
    for (size_t offset = 0; offset < a->bytes; offset += step)
        TRY(check_cell(t, a, cell++, offset, step, own));
    if (!is_strong) return CUDA_SUCCESS;
    if (i->flags & FLAG_RELEASE) order_release(t);
    if (writes(a)) order_strong_write(t);
    if (a->kind != ACCESS_WRITE) order_strong_read(t);
    if (i->flags & FLAG_ACQUIRE) order_acquire(t);
    return CUDA_SUCCESS;
}

void races_land(const ptx_thread *t, const ptx_access *a) {
    size_t step;
    shadow_cell *cell = shadow_find(a->address, a->bytes, &step);
    for (size_t offset = 0; offset < a->bytes; offset += step, cell++) {
        visit *kept = writes(a) ? cell->writes : cell->reads;
        for (int n = 0; n < 2; n++)
            if (kept[n].time == IN_FLIGHT && visit_thread(kept[n]) == t->index)
                kept[n].time = order_clock.now;
    }
}
