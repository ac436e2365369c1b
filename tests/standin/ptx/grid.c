/* Runs a launch a block at a time, and each block a warp at a time from barrier to barrier. */
#include "counts/sample.h"
#include "ptx/thread.h"

#include <string.h>

enum { LARGEST_SHARED_BYTES = 227 << 10 };

typedef struct {
    const ptx_launch *launch;
    int count;
    ptx_thread threads[PTX_MOST_THREADS];
    uint8_t shared[LARGEST_SHARED_BYTES];
    uint64_t *storage; /* of slots and local memory; kept, since fresh pages cost more than a run */
    size_t storage_words;
} block;

static void set_coordinates(uint64_t *slots, uint64_t index, const uint32_t sizes[3]) {
    bool is_line = index < sizes[0];
    slots[0] = is_line ? index : index % sizes[0];
    slots[1] = is_line ? 0 : index / sizes[0] % sizes[1];
    slots[2] = is_line ? 0 : index / sizes[0] / sizes[1];
}

static uint64_t in_order(const ptx_launch *launch, uint64_t step, uint64_t count) {
    return launch->is_reversed ? count - 1 - step : step;
}

/* Threads that never wait take turns with one set of slots. */
static void make_threads(block *b) {
    const ptx_kernel *kernel = b->launch->kernel;
    size_t count = kernel->can_wait ? (size_t)b->count : 1;
    size_t words = kernel->slots.count + (kernel->local_bytes + 7) / 8;
    if (count * words > b->storage_words) {
        free(b->storage);
        b->storage_words = count * words;
        b->storage = allocate(b->storage_words * sizeof *b->storage);
    }
    for (size_t n = 0; n < count; n++) {
        uint64_t *slots = b->storage + n * words;
        memcpy(slots, kernel->slots.items, kernel->slots.count * sizeof *slots);
        for (int axis = 0; axis < 3; axis++) {
            slots[SLOT_BLOCK_SIZE + axis] = b->launch->block[axis];
            slots[SLOT_GRID_SIZE + axis] = b->launch->grid[axis];
        }
        uint8_t *local = (uint8_t *)(slots + kernel->slots.count);
        b->threads[n] =
            (ptx_thread){b->launch, slots, b->shared, local, .copies = b->threads[n].copies};
    }
}

static void start_thread(ptx_thread *t, uint64_t block_index, uint64_t thread_index) {
    set_coordinates(t->slots + SLOT_BLOCK, block_index, t->launch->grid);
    set_coordinates(t->slots + SLOT_THREAD, thread_index, t->launch->block);
    t->slots[SLOT_LANE] = thread_index % PTX_WARP;
    memset(t->local, STANDIN_POISON_BYTE, t->launch->kernel->local_bytes);
    t->at = t->launch->kernel->code.items;
    t->is_waiting = false;
    t->copies.count = 0;
}

static void reduce_at_barrier(block *b) {
    enum { RESULT, NUMBER, VALUE };
    const ptx_instruction *i = b->threads->at;
    uint64_t result = contribution(b->threads, VALUE);
    for (int n = 1; n < b->count; n++)
        result = i->compute(i, result, contribution(&b->threads[n], VALUE), 0, 0);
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
    return CUDA_SUCCESS;
}

static CUresult run_block(void *data, uint64_t index) {
    block *b = data;
    const ptx_launch *launch = b->launch;
    uint64_t count = (uint64_t)b->count, warps = (count + PTX_WARP - 1) / PTX_WARP;
    memset(b->shared, STANDIN_POISON_BYTE,
           launch->kernel->shared_bytes + launch->dynamic_shared_bytes);
    if (!launch->kernel->can_wait) {
        for (uint64_t n = 0; n < count; n++) {
            start_thread(b->threads, index, in_order(launch, n, count));
            TRY(thread_run(b->threads));
        }
        return CUDA_SUCCESS;
    }
    for (uint64_t n = 0; n < count; n++) start_thread(&b->threads[n], index, n);
    for (bool is_finished = false; !is_finished;) {
        for (uint64_t n = 0; n < warps; n++) {
            int first = (int)in_order(launch, n, warps) * PTX_WARP, left = b->count - first;
            TRY(warp_run(b->threads + first, left < PTX_WARP ? left : PTX_WARP));
        }
        TRY(pass_barrier(b, &is_finished));
    }
    return CUDA_SUCCESS;
}

CUresult ptx_run(const ptx_launch *launch) {
    static block b;
    b.launch = launch;
    b.count = (int)(launch->block[0] * launch->block[1] * launch->block[2]);
    make_threads(&b);
    if (is_counting()) return run_and_count(launch, (block_runner){run_block, &b});
    uint64_t count = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2];
    for (uint64_t n = 0; n < count; n++) TRY(run_block(&b, in_order(launch, n, count)));
    return CUDA_SUCCESS;
}
