/* The interpreter's loop. Lanes that are at the same instruction run it together, which is only for
 * speed: races.c takes no order from that. */
#include "ptx/thread.h"

#include "counts/trace.h"
#include "ptx/order.h"

CUresult thread_fault(const ptx_thread *t, CUresult code, const char *what) {
    int block[3], thread[3];
    for (uint32_t axis = 0; axis < 3; axis++) {
        block[axis] = (int)*slot_of(t, SLOT_BLOCK + axis);
        thread[axis] = (int)*slot_of(t, SLOT_THREAD + axis);
    }
    return standin_refuse(code, "%s, line %d, block (%d,%d,%d), thread (%d,%d,%d): %s",
                          t->launch->kernel->name, t->at->line, block[0], block[1], block[2],
                          thread[0], thread[1], thread[2], what);
}

static uint64_t compute_half(const ptx_thread *t, int first, int shift) {
    uint64_t halves[3];
    for (int n = 0; n < 3; n++) halves[n] = *operand_of(t, first + n) >> shift & 0xffff;
    return compute_one(t->at, halves[0], halves[1], halves[2]);
}

static void pack(const ptx_thread *t) {
    int count = t->at->count, bits = t->at->type->bits >> count / 2;
    uint64_t whole = 0;
    for (int n = 0; n < count; n++) whole |= *operand_of(t, 1 + n) << n * bits;
    *operand_of(t, 0) = whole;
}

static void unpack(const ptx_thread *t) {
    int count = t->at->count, bits = t->at->type->bits >> count / 2;
    uint64_t whole = *operand_of(t, count);
    for (int n = 0; n < count; n++) *operand_of(t, n) = whole >> n * bits & t->at->result_mask;
}

static void land_all_copies(ptx_thread *t) {
    t->groups_committed++;
    thread_land_copies(t, 0);
}

/* A fence of one block could only order threads that spin for each other, which none may here. */
static void fence(const ptx_thread *t) {
    if (t->at->flags & FLAG_BLOCK_SCOPE) return;
    order_acquire(t);
    order_release(t);
}

/* Any instruction but a computation or a branch. */
static CUresult run_in_thread(ptx_thread *t) {
    switch (t->at->action) {
    case DO_LOAD: return thread_load(t);
    case DO_STORE: return thread_store(t);
    case DO_ATOMIC: return thread_update(t);
    case DO_COPY: return thread_start_copy(t);
    case DO_COMMIT_COPIES: t->groups_committed++; break;
    case DO_WAIT_FOR_GROUPS: thread_land_copies(t, *operand_of(t, 0)); break;
    case DO_WAIT_FOR_COPIES: land_all_copies(t); break;
    case DO_FENCE: fence(t); break;
    case DO_COMPUTE_PAIR:
        *operand_of(t, 0) = compute_half(t, 1, 0) | compute_half(t, 1, 16) << 16;
        break;
    case DO_COMPARE_PAIR:
        for (int n = 0; n < 2; n++) *operand_of(t, n) = compute_half(t, 2, 16 * n);
        break;
    case DO_PACK: pack(t); break;
    case DO_UNPACK: unpack(t); break;
    case DO_TRAP: return thread_fault(t, CUDA_ERROR_LAUNCH_FAILED, "a trap");
    case DO_EXIT:
        if (is_tracing) trace_jump(t);
        if (t->copies.count) land_all_copies(t);
        t->is_waiting = true;
        break;
    default: t->is_waiting = true;
    }
    return CUDA_SUCCESS;
}

static CUresult run_in_turn(ptx_thread *lanes, uint32_t active, const ptx_instruction *i) {
    bool is_reversed = lanes->launch->is_reversed;
    while (active) {
        int lane = is_reversed ? PTX_WARP - 1 - __builtin_clz(active) : __builtin_ctz(active);
        active &= ~(1u << lane);
        lanes[lane].at = i;
        TRY(run_in_thread(&lanes[lane]));
    }
    return CUDA_SUCCESS;
}

static uint32_t pass_guard(const ptx_thread *lanes, uint32_t group, const ptx_instruction *i) {
    if (i->guard == SLOT_ZERO) return group;
    const uint64_t *guards = slot_of(lanes, i->guard);
    uint32_t active = 0;
    FOR_LANES (lane, group) active |= (uint32_t)(guards[lane] != i->skip_on) << lane;
    return active;
}

static void place(ptx_thread *lanes, uint32_t group, const ptx_instruction *at) {
    FOR_LANES (lane, group) lanes[lane].at = at;
}

/* Runs lanes that are at `i` until they part, wait, or catch up with others at `meeting`. */
static CUresult run_group(ptx_thread *lanes, uint32_t group, const ptx_instruction *i,
                          const ptx_instruction *meeting) {
    const ptx_instruction *code = lanes->launch->kernel->code.items;
    while (group && i < meeting) {
        uint32_t active = pass_guard(lanes, group, i);
        if (i->action == DO_COMPUTE) {
            const uint32_t *s = i->slots;
            i->compute(i, &(ptx_operands){active, i->result_mask, slot_of(lanes, s[0]),
                                          slot_of(lanes, s[1]), slot_of(lanes, s[2]),
                                          slot_of(lanes, s[3]), slot_of(lanes, s[4])});
        } else if (i->action != DO_BRANCH) {
            TRY(run_in_turn(lanes, active, i));
            if (i->action >= DO_EXIT) group &= ~active;
        } else if (active) {
            FOR_LANES (lane, is_tracing ? active : 0) {
                lanes[lane].at = i;
                trace_jump(&lanes[lane]);
            }
            if (active == group) {
                i = code + i->offset;
                continue;
            }
            place(lanes, active, code + i->offset);
            place(lanes, group & ~active, i + 1);
            return CUDA_SUCCESS;
        }
        i++;
    }
    place(lanes, group, i);
    return CUDA_SUCCESS;
}

/* Those that are earliest in the text go first, so that lanes which have parted meet again. */
CUresult threads_run(ptx_thread *lanes, int count) {
    const ptx_kernel *kernel = lanes->launch->kernel;
    for (;;) {
        const ptx_instruction *earliest = kernel->code.items + kernel->code.count, *next = earliest;
        uint32_t group = 0;
        for (int lane = 0; lane < count; lane++) {
            const ptx_instruction *at = lanes[lane].at;
            if (lanes[lane].is_waiting) continue;
            if (at < earliest) {
                next = earliest;
                earliest = at;
                group = 0;
            }
            if (at == earliest)
                group |= 1u << lane;
            else if (at < next)
                next = at;
        }
        if (!group) return CUDA_SUCCESS;
        TRY(run_group(lanes, group, earliest, next));
    }
}
