/* The instructions at which the threads of a warp wait for each other. */
#include "ptx/order.h"

/* Where each operand is among an instruction's slots. */
enum { RESULT, SECOND_RESULT, VALUE, SHUFFLE_LANE, SHUFFLE_BOUNDS, MEMBERS };

/* -1 where the lane is out of range, and keeps its own value. */
static int shuffle_source(const ptx_thread *t, int lane) {
    int other = *operand_of(t, SHUFFLE_LANE) & 31;
    uint64_t bounds = *operand_of(t, SHUFFLE_BOUNDS);
    int clamp = bounds & 31, segment = bounds >> 8 & 31;
    int bound = (lane & segment) | (clamp & ~segment), source;
    switch (t->at->variant) {
    case SHUFFLE_UP: return lane - other >= bound ? lane - other : -1;
    case SHUFFLE_DOWN: source = lane + other; break;
    case SHUFFLE_BUTTERFLY: source = lane ^ other; break;
    default: source = (lane & segment) | (other & ~segment);
    }
    return source <= bound ? source : -1;
}

static uint32_t lanes_holding(const uint64_t *values, uint32_t members, uint64_t value) {
    uint32_t found = 0;
    for (int lane = 0; lane < PTX_WARP; lane++) found |= (uint32_t)(values[lane] == value) << lane;
    return found & members;
}

static uint64_t reduce(const ptx_instruction *i, const uint64_t *values, uint32_t members) {
    uint64_t result = values[__builtin_ctz(members)];
    FOR_LANES (lane, members & (members - 1)) result = compute_one(i, result, values[lane], 0);
    return result;
}

/* Shuffles, votes, matches and reductions: each member gives one value and may see all. */
static void exchange(const ptx_instruction *i, ptx_thread *lanes, uint32_t members) {
    uint64_t values[PTX_WARP], common = 0;
    for (int lane = 0; lane < PTX_WARP; lane++)
        values[lane] =
            members >> lane & 1 ? contribution(&lanes[lane], VALUE) : (uint32_t)STANDIN_POISON;
    if (i->action == DO_REDUCE) common = reduce(i, values, members);
    if (i->action == DO_BALLOT) common = lanes_holding(values, members, 1);
    if (i->action == DO_MATCH_ALL &&
        lanes_holding(values, members, values[__builtin_ctz(members)]) == members)
        common = members;
    for (int lane = 0; lane < PTX_WARP; lane++) {
        if (!(members >> lane & 1)) continue;
        uint64_t result = common, second_result = common != 0;
        if (i->action == DO_MATCH_ANY) result = lanes_holding(values, members, values[lane]);
        if (i->action == DO_SHUFFLE) {
            int source = shuffle_source(&lanes[lane], lane);
            result = values[source < 0 ? lane : source];
            second_result = source >= 0;
        }
        *operand_of(&lanes[lane], RESULT) = result;
        *operand_of(&lanes[lane], SECOND_RESULT) = second_result;
    }
}

static uint32_t wanted_lanes(const ptx_thread *t) {
    return t->at->action < DO_LOAD_MATRICES ? (uint32_t)*operand_of(t, MEMBERS) : UINT32_MAX;
}

/* The lanes that carry out what `leader` waits at, or none while one is missing. An instruction
 * that names its members does without those that have exited. */
static uint32_t gather(const ptx_thread *lanes, int count, int leader) {
    const ptx_instruction *i = lanes[leader].at;
    uint32_t wanted = wanted_lanes(&lanes[leader]), present = 0;
    for (int lane = 0; lane < count; lane++) {
        if (!(wanted >> lane & 1) || lanes[lane].at->action == DO_EXIT) continue;
        if (lanes[lane].at != i || wanted_lanes(&lanes[lane]) != wanted) return 0;
        present |= 1u << lane;
    }
    bool is_enough = i->action < DO_LOAD_MATRICES ? present >> leader & 1 : present == UINT32_MAX;
    return is_enough ? present : 0;
}

static CUresult run_together(ptx_thread *lanes, uint32_t members) {
    const ptx_instruction *i = lanes[__builtin_ctz(members)].at;
    switch (i->action) {
    case DO_SYNC_WARP: order_sync_warp(lanes, members); break;
    case DO_LOAD_MATRICES: TRY(warp_load_matrices(lanes)); break;
    case DO_MULTIPLY_MATRICES: warp_multiply_matrices(lanes); break;
    default: exchange(i, lanes, members);
    }
    FOR_LANES (lane, members) thread_resume(&lanes[lane]);
    return CUDA_SUCCESS;
}

CUresult warp_run(ptx_thread *lanes, int count) {
    for (;;) {
        TRY(threads_run(lanes, count));
        int waiting = -1;
        uint32_t members = 0;
        for (int lane = 0; lane < count && !members; lane++) {
            if (lanes[lane].at->action <= DO_BARRIER) continue;
            members = gather(lanes, count, lane);
            waiting = lane;
        }
        if (waiting < 0) return CUDA_SUCCESS;
        if (!members)
            return thread_fault(&lanes[waiting], CUDA_ERROR_ILLEGAL_INSTRUCTION,
                                "the warp has diverged at an instruction that needs it whole");
        TRY(run_together(lanes, members));
    }
}
