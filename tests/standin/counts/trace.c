/* Recording threads, and replaying warps as a GPU runs them: lanes that part at a branch take turns
 * until their ways join. */
#include "counts/trace.h"

#include "counts/requests.h"
#include "counts/units.h"

#include <math.h>

typedef struct {
    uint64_t address;
    int32_t at;
    uint8_t space, bytes; /* a jump has no bytes */
    bool writes;
} event;

typedef struct {
    ARRAY(event) events;
    size_t replayed;
} trace;

bool is_tracing;
static trace traces[PTX_MOST_THREADS];
/* That the block touched: twice the sector's number, and one more for a write. */
static ARRAY(uint64_t) touched;

static void record(const ptx_thread *t, event e) {
    trace *own = &traces[t->index];
    e.at = (int32_t)(t->at - t->launch->kernel->code.items);
    APPEND(own->events, e);
}

void trace_jump(const ptx_thread *thread) {
    record(thread, (event){0});
}

void trace_access(const ptx_thread *thread, const ptx_access *a) {
    if (a->space != SPACE_GLOBAL && a->space != SPACE_SHARED) return;
    bool writes = a->kind != ACCESS_READ && a->kind != ACCESS_COPY_FROM;
    record(thread, (event){a->address, 0, (uint8_t)a->space, (uint8_t)a->bytes, writes});
}

typedef struct {
    const ptx_kernel *kernel;
    const int *joins;
    trace *lanes;
    kernel_counts *counts;
    footprint *footprints;
    double issued;
    long thread_instructions;
} replay;

/* The lane's next event, if the instruction caused it. A jump lies between any two visits of an
 * instruction, so that event is never a later visit's. */
static const event *take_event(trace *lane, int at) {
    if (lane->replayed == lane->events.count || lane->events.items[lane->replayed].at != at)
        return NULL;
    return &lane->events.items[lane->replayed++];
}

static void replay_global(replay *r, int at, const request *asked, bool writes) {
    uint64_t sectors[PTX_WARP];
    int count = count_global(asked, r->counts, sectors);
    footprint *print = &r->footprints[at];
    for (int n = 0; n < count; n++) {
        APPEND(touched, 2 * sectors[n] + writes);
        if (!print->first || sectors[n] < print->first) print->first = sectors[n];
        if (sectors[n] > print->last) print->last = sectors[n];
    }
    print->sectors += count;
    print->writes = writes;
    /* A copy's bytes pass once, as they are written to shared memory. */
    if (r->kernel->code.items[at].action != DO_COPY)
        r->counts->totals[COUNT_L1_WAVEFRONTS] +=
            ceil(count * (double)SECTOR_BYTES / WAVEFRONT_BYTES);
}

static void replay_accesses(replay *r, uint32_t lanes, int at) {
    request shared = {0}, global = {0};
    bool writes_global = false;
    for (int lane = 0; lane < PTX_WARP; lane++) {
        if (!(lanes >> lane & 1)) continue;
        for (const event *e; (e = take_event(&r->lanes[lane], at));) {
            request *asked = e->space == SPACE_SHARED ? &shared : &global;
            asked->lanes |= 1u << lane;
            asked->addresses[lane] = e->address;
            asked->bytes[lane] = e->bytes;
            writes_global |= e->writes && e->space == SPACE_GLOBAL;
        }
    }
    ptx_action action = r->kernel->code.items[at].action;
    shared_manner manner = action == DO_ATOMIC ? SHARED_ATOMIC : SHARED_PLAIN;
    if (action == DO_LOAD) manner = SHARED_READ;
    if (shared.lanes) count_shared(&shared, manner, r->counts);
    if (global.lanes) replay_global(r, at, &global, writes_global);
}

static uint32_t jumping_lanes(replay *r, uint32_t lanes, int at) {
    uint32_t jumping = 0;
    for (int lane = 0; lane < PTX_WARP; lane++)
        if (lanes >> lane & 1 && take_event(&r->lanes[lane], at)) jumping |= 1u << lane;
    return jumping;
}

/* Each level of the recursion has fewer lanes. */
static void replay_until(replay *r, uint32_t lanes, int at, int stop) {
    int end = (int)r->kernel->code.count;
    while (at != stop && at != end) {
        const ptx_instruction *i = &r->kernel->code.items[at];
        r->issued += count_instruction(i, r->counts) != COUNT_FREE;
        r->thread_instructions += __builtin_popcount(lanes);
        if (accesses_memory(i)) replay_accesses(r, lanes, at);
        bool can_jump = i->action == DO_BRANCH || i->action == DO_EXIT;
        uint32_t jumping = can_jump ? jumping_lanes(r, lanes, at) : 0;
        int target = i->action == DO_BRANCH ? (int)i->offset : end;
        if (jumping && jumping != lanes) {
            replay_until(r, jumping, target, r->joins[at]);
            replay_until(r, lanes & ~jumping, at + 1, r->joins[at]);
            at = r->joins[at];
        } else {
            at = jumping ? target : at + 1;
        }
    }
}

static int ascending(const void *a, const void *b) {
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

static void count_touched(kernel_counts *counts) {
    if (touched.count) qsort(touched.items, touched.count, sizeof *touched.items, ascending);
    for (size_t n = 0; n < touched.count; n++)
        counts->totals[COUNT_L2_SECTORS] += !n || touched.items[n] != touched.items[n - 1];
    touched.count = 0;
}

long trace_replay(const ptx_launch *launch, const int *joins, kernel_counts *counts,
                  footprint *footprints) {
    replay r = {launch->kernel, joins, NULL, counts, footprints};
    for (long first = 0; first < counts->threads; first += PTX_WARP) {
        long left = counts->threads - first;
        r.lanes = traces + first;
        r.issued = 0;
        replay_until(&r, left < PTX_WARP ? (1u << left) - 1 : UINT32_MAX, 0, -1);
        counts->longest_warp = fmax(counts->longest_warp, r.issued);
    }
    for (long n = 0; n < counts->threads; n++) traces[n].events.count = traces[n].replayed = 0;
    count_touched(counts);
    counts->blocks_counted++;
    return r.thread_instructions;
}
