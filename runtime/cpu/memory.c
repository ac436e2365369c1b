/* Small blocks come from malloc. Larger ones start at differing offsets in a page, since a load
 * waits for an earlier store whose address has the same low 12 bits, and such addresses share a set
 * of the L1 cache. The largest are mapped, on huge pages. */
#include "runtime/cpu/memory.h"

#include "runtime/objects/context.h"
#include "support/integer.h"

#include <stdlib.h>
#include <sys/mman.h>

enum {
    PAGE = 4 << 10,
    HUGE_PAGE = 2 << 20,
    STAGGER_FROM = 2 * PAGE,
    MAP_FROM = HUGE_PAGE / 2,
    STAGGER_STEP = 25 * CACHE_LINE, /* near the golden section of a page: neighbours lie apart */
};

/* A tail of under half a huge page stays on small ones. */
static size_t mapped_bytes(size_t bytes) {
    int64_t needed = round_up((int64_t)bytes + PAGE, PAGE);
    return (size_t)(needed % HUGE_PAGE >= MAP_FROM ? round_up(needed, HUGE_PAGE) : needed);
}

static void *map_huge_pages(size_t bytes) {
    char *mapped =
        mmap(NULL, bytes + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) return NULL;
    size_t before = -(uintptr_t)mapped % HUGE_PAGE;
    if (before) munmap(mapped, before);
    munmap(mapped + before + bytes, HUGE_PAGE - before);
    madvise(mapped + before, bytes, MADV_HUGEPAGE);
    return mapped + before;
}

void *host_allocate(wf_device *device, size_t bytes) {
    char *start;
    if (bytes < STAGGER_FROM)
        start = aligned_alloc(PROGRAM_ALIGNMENT, (size_t)round_up((int64_t)bytes, CACHE_LINE));
    else if (bytes < MAP_FROM)
        start = aligned_alloc(PAGE, (size_t)round_up((int64_t)bytes + PAGE, PAGE));
    else
        start = map_huge_pages(mapped_bytes(bytes));
    if (!start) {
        error_set(WF_ERROR_MEMORY, "out of memory: %zu bytes on %s", bytes, device->name);
        return NULL;
    }
    if (bytes < STAGGER_FROM) return start;
    return start + atomic_fetch_add(&device->context->staggered, 1) * STAGGER_STEP % PAGE;
}

void host_free(wf_device *device, void *data, size_t bytes) {
    (void)device;
    char *start = (char *)data - (bytes < STAGGER_FROM ? 0 : (uintptr_t)data % PAGE);
    if (bytes < MAP_FROM)
        free(start);
    else
        munmap(start, mapped_bytes(bytes));
}
