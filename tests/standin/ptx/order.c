/* Synchronisation in a block is exact. Between blocks, an acquire learns of everything published
 * before its strong read, at whatever address: that can hide a race, but never invents one. */
#include "ptx/order.h"

#include <string.h>

typedef struct {
    uint32_t read;     /* when the latest strong read that it knows of was made */
    uint32_t acquired; /* it knows of what was published until then */
} news;

typedef struct {
    uint32_t lanes[PTX_WARP]; /* it knows of what each did before then */
    news news;
} knowledge;

typedef struct {
    visit at;
    uint32_t block_start, barrier;
    uint32_t published; /* when a strong write followed it, or 0 */
    uint32_t lanes[PTX_WARP];
} release;

typedef struct {
    uint32_t time;
    uint64_t index;
} block_start;

launch_clock order_clock;
static knowledge threads[PTX_MOST_THREADS];
static bool threads_know_nothing;
static news block_news, latest_news; /* of all threads: at the last barrier, and now */
static ARRAY(release) releases;      /* both in the order of time */
static ARRAY(block_start) blocks;

static uint32_t later(uint32_t a, uint32_t b) {
    return a > b ? a : b;
}

static knowledge *learner(const ptx_thread *t) {
    threads_know_nothing = false;
    return &threads[t->index];
}

void order_start_launch(void) {
    order_clock = (launch_clock){0};
    releases.count = blocks.count = 0;
}

void order_start_block(uint64_t index, int count) {
    static int most_threads;
    if (!threads_know_nothing) memset(threads, 0, (size_t)most_threads * sizeof *threads);
    most_threads = count;
    threads_know_nothing = true;
    block_news = latest_news = (news){0};
    order_clock.block_start = order_clock.barrier = ++order_clock.now;
    APPEND(blocks, (block_start){order_clock.now, index});
}

uint64_t order_block_at(uint32_t time) {
    size_t n = blocks.count - 1;
    while (blocks.items[n].time > time) n--;
    return blocks.items[n].index;
}

void order_barrier(void) {
    order_clock.barrier = ++order_clock.now;
    block_news = latest_news;
}

void order_sync_warp(const ptx_thread *lanes, uint32_t members) {
    knowledge all = {0};
    order_clock.now++;
    FOR_LANES (lane, members) {
        const knowledge *own = &threads[lanes[lane].index];
        for (int n = 0; n < PTX_WARP; n++) all.lanes[n] = later(all.lanes[n], own->lanes[n]);
        all.lanes[lane] = order_clock.now;
        all.news.read = later(all.news.read, own->news.read);
        all.news.acquired = later(all.news.acquired, own->news.acquired);
    }
    FOR_LANES (lane, members) *learner(&lanes[lane]) = all;
}

static bool warp_knows(visit earlier, uint32_t thread, const uint32_t lanes[PTX_WARP]) {
    return visit_thread(earlier) / PTX_WARP == thread / PTX_WARP &&
           earlier.time < lanes[visit_thread(earlier) % PTX_WARP];
}

void order_release(const ptx_thread *t) {
    release added = {visit_at(++order_clock.now, t->index, 0, false), order_clock.block_start,
                     order_clock.barrier};
    memcpy(added.lanes, threads[t->index].lanes, sizeof added.lanes);
    added.lanes[t->index % PTX_WARP] = order_clock.now;
    APPEND(releases, added);
}

void order_strong_write(const ptx_thread *t) {
    for (size_t n = releases.count; n-- > 0;) {
        release *r = &releases.items[n];
        if (r->block_start != order_clock.block_start) return;
        if (!r->published && order_is_before(r->at, t, SPACE_GLOBAL))
            r->published = ++order_clock.now;
    }
}

void order_strong_read(const ptx_thread *t) {
    if (releases.count) learner(t)->news.read = latest_news.read = order_clock.now;
}

void order_acquire(const ptx_thread *t) {
    news *own = &learner(t)->news;
    own->acquired = later(own->read, block_news.read);
    latest_news.acquired = later(latest_news.acquired, own->acquired);
}

static size_t first_release_after(uint32_t time) {
    size_t low = 0, high = releases.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (releases.items[middle].at.time > time)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

bool order_is_synchronised(visit earlier, const ptx_thread *t) {
    if (threads_know_nothing) return false;
    const knowledge *own = &threads[t->index];
    if (earlier.time >= order_clock.block_start && warp_knows(earlier, t->index, own->lanes))
        return true;
    uint32_t acquired = later(own->news.acquired, block_news.acquired);
    if (acquired <= earlier.time) return false;
    for (size_t n = first_release_after(earlier.time); n < releases.count; n++) {
        const release *r = &releases.items[n];
        if (r->block_start > earlier.time) break;
        bool covers =
            earlier.time < r->barrier || warp_knows(earlier, visit_thread(r->at), r->lanes);
        if (covers && r->published && r->published <= acquired) return true;
    }
    return false;
}
