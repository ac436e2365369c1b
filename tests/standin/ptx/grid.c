/* Runs a launch a block at a time, and each block a warp at a time from barrier to barrier. */
#include "counts/sample.h"
#include "driver/driver.h"
#include "ptx/order.h"

#include <string.h>

enum { LARGEST_SHARED_BYTES = 227 << 10 };

typedef struct {
    const ptx_launch *launch;
    int count, warps;
    ptx_thread threads[PTX_MOST_THREADS];
    uint8_t shared[LARGEST_SHARED_BYTES];
    uint64_t *storage; /* of slots and local memory; kept, since fresh pages cost more than a run */
    size_t storage_words;
} block;

static uint64_t in_order(const ptx_launch *launch, uint64_t step, uint64_t count) {
    return launch->is_reversed ? count - 1 - step : step;
}

static void fill_slot(ptx_thread *lanes, int count, uint32_t slot, uint64_t value) {
    uint64_t *values = slot_of(lanes, slot);
    for (int lane = 0; lane < count; lane++) values[lane] = value;
}

static int lanes_in(const block *b, int warp) {
    int left = b->count - warp * PTX_WARP;
    return left < PTX_WARP ? left : PTX_WARP;
}

/* Warps that never wait for each other take turns with one set of slots. */
static void make_threads(block *b) {
    const ptx_launch *launch = b->launch;
    const ptx_kernel *kernel = launch->kernel;
    int sets = kernel->has_barrier ? b->warps : 1;
    size_t local_words = (kernel->local_bytes + 7) / 8;
    size_t set_words = (kernel->slots.count + local_words) * PTX_WARP;
    if ((size_t)sets * set_words > b->storage_words) {
        free(b->storage);
        b->storage_words = (size_t)sets * set_words;
        b->storage = allocate(b->storage_words * sizeof *b->storage);
    }
    for (int n = 0; n < b->count; n++) {
        uint64_t *set = b->storage + (size_t)(n / PTX_WARP % sets) * set_words;
        size_t lane = (size_t)n % PTX_WARP;
        uint64_t *local = set + kernel->slots.count * PTX_WARP + lane * local_words;
        b->threads[n] = (ptx_thread){launch,           set + lane,  b->shared,
                                     (uint8_t *)local, (uint32_t)n, .copies = b->threads[n].copies};
    }
    for (int warp = 0; warp < sets; warp++) {
        ptx_thread *lanes = b->threads + warp * PTX_WARP;
        int count = lanes_in(b, warp);
        for (uint32_t slot = 0; slot < kernel->slots.count; slot++)
            fill_slot(lanes, count, slot, kernel->slots.items[slot]);
        for (uint32_t axis = 0; axis < 3; axis++) {
            fill_slot(lanes, count, SLOT_BLOCK_SIZE + axis, launch->block[axis]);
            fill_slot(lanes, count, SLOT_GRID_SIZE + axis, launch->grid[axis]);
        }
    }
}

static void start_thread(ptx_thread *t, const uint64_t block_place[3]) {
    const ptx_kernel *kernel = t->launch->kernel;
    uint64_t place[3];
    coordinates_of(t->index, t->launch->block, place);
    for (uint32_t axis = 0; axis < 3; axis++) {
        *slot_of(t, SLOT_BLOCK + axis) = block_place[axis];
        *slot_of(t, SLOT_THREAD + axis) = place[axis];
    }
    *slot_of(t, SLOT_LANE) = t->index % PTX_WARP;
    if (kernel->local_bytes) memset(t->local, STANDIN_POISON_BYTE, kernel->local_bytes);
    t->at = kernel->code.items;
    t->is_waiting = false;
    t->copies.count = 0;
}

static void reduce_at_barrier(block *b) {
    enum { RESULT, NUMBER, VALUE };
    const ptx_instruction *i = b->threads->at;
    uint64_t result = contribution(b->threads, VALUE);
    for (int n = 1; n < b->count; n++)
        result = compute_one(i, result, contribution(&b->threads[n], VALUE), 0);
    for (int n = 0; n < b->count; n++) *operand_of(&b->threads[n], RESULT) = result;
}

/* Every thread is at an exit or a barrier. The ISA asks that all reach the same barrier. */
static CUresult pass_barrier(block *b, bool *is_finished) {
    const ptx_instruction *first = b->threads[0].at;
    *is_finished = first->action == DO_EXIT;
    for (int n = 1; n < b->count; n++) {
        const ptx_thread *t = &b->threads[n];
        if (*is_finished ? t->at->action != DO_EXIT : t->at != first)
            return thread_fault(*is_finished ? t : b->threads, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                                "not every thread of the block reaches this barrier");
    }
    if (!*is_finished && first->compute) reduce_at_barrier(b);
    for (int n = 0; n < b->count; n++) thread_resume(&b->threads[n]);
    order_barrier();
    return CUDA_SUCCESS;
}

static CUresult run_block(void *data, uint64_t index) {
    block *b = data;
    const ptx_launch *launch = b->launch;
    memset(b->shared, STANDIN_POISON_BYTE,
           launch->kernel->shared_bytes + launch->dynamic_shared_bytes);
    order_start_block(index, b->count);
    uint64_t place[3];
    coordinates_of(index, launch->grid, place);
    for (bool is_new = true, is_finished = false; !is_finished; is_new = false) {
        for (uint64_t n = 0; n < (uint64_t)b->warps; n++) {
            int warp = (int)in_order(launch, n, (uint64_t)b->warps), count = lanes_in(b, warp);
            ptx_thread *lanes = b->threads + warp * PTX_WARP;
            for (int lane = 0; is_new && lane < count; lane++) start_thread(&lanes[lane], place);
            TRY(warp_run(lanes, count));
        }
        TRY(pass_barrier(b, &is_finished));
    }
    return CUDA_SUCCESS;
}

static CUresult run_blocks(block *b) {
    const ptx_launch *launch = b->launch;
    if (is_counting()) return run_and_count(launch, (block_runner){run_block, b});
    uint64_t count = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2];
    for (uint64_t n = 0; n < count; n++) TRY(run_block(b, in_order(launch, n, count)));
    return CUDA_SUCCESS;
}

CUresult ptx_run(const ptx_launch *launch) {
    static block b;
    static ptx_launch own;
    own = *launch;
    /* A sample computes with what nobody wrote, addresses too. */
    own.allows_races = is_sampling() || !settings()->finds_races;
    b.launch = &own;
    b.count = (int)(launch->block[0] * launch->block[1] * launch->block[2]);
    b.warps = (b.count + PTX_WARP - 1) / PTX_WARP;
    make_threads(&b);
    order_start_launch();
    CUresult failure = run_blocks(&b);
    shadow_clear();
    return failure;
}
