/* The interpreter's loop. */
#include "ptx/thread.h"

#include "counts/trace.h"

CUresult thread_fault(const ptx_thread *t, CUresult code, const char *what) {
    const uint64_t *block = t->slots + SLOT_BLOCK, *thread = t->slots + SLOT_THREAD;
    return standin_refuse(code, "%s, line %d, block (%d,%d,%d), thread (%d,%d,%d): %s",
                          t->launch->kernel->name, t->at->line, (int)block[0], (int)block[1],
                          (int)block[2], (int)thread[0], (int)thread[1], (int)thread[2], what);
}

static uint64_t compute_half(const ptx_instruction *i, const uint64_t *slots, int first,
                             int shift) {
    uint64_t halves[3];
    for (int n = 0; n < 3; n++) halves[n] = slots[i->slots[first + n]] >> shift & 0xffff;
    return i->compute(i, halves[0], halves[1], halves[2], 0) & 0xffff;
}

static void pack(const ptx_instruction *i, uint64_t *slots) {
    uint64_t whole = 0;
    for (int n = 0; n < i->count; n++)
        whole |= slots[i->slots[1 + n]] << n * i->type->bits / i->count;
    slots[i->slots[0]] = whole;
}

static void unpack(const ptx_instruction *i, uint64_t *slots) {
    uint64_t whole = slots[i->slots[i->count]];
    for (int n = 0; n < i->count; n++)
        slots[i->slots[n]] = whole >> n * i->type->bits / i->count & i->result_mask;
}

CUresult thread_run(ptx_thread *t) {
    uint64_t *slots = t->slots;
    for (const ptx_instruction *next = t->at;;) {
        const ptx_instruction *i = next++;
        const uint32_t *s = i->slots;
        if (slots[i->guard] == i->skip_on) continue;
        if (i->action == DO_COMPUTE) {
            uint64_t value = i->compute(i, slots[s[1]], slots[s[2]], slots[s[3]], slots[s[4]]);
            slots[s[0]] = value & i->result_mask;
            continue;
        }
        t->at = i;
        if (is_tracing && (i->action == DO_BRANCH || i->action == DO_EXIT)) trace_jump(t);
        switch (i->action) {
        case DO_LOAD:
        case DO_STORE:
        case DO_ATOMIC: TRY(thread_move(t)); break;
        case DO_COPY: TRY(thread_start_copy(t)); break;
        case DO_COMMIT_COPIES: t->groups_committed++; break;
        case DO_WAIT_FOR_GROUPS: TRY(thread_land_copies(t, slots[s[0]])); break;
        case DO_WAIT_FOR_COPIES:
            t->groups_committed++;
            TRY(thread_land_copies(t, 0));
            break;
        case DO_FENCE: break;
        case DO_BRANCH: next = t->launch->kernel->code.items + i->offset; break;
        case DO_COMPUTE_PAIR:
            slots[s[0]] = compute_half(i, slots, 1, 0) | compute_half(i, slots, 1, 16) << 16;
            break;
        case DO_COMPARE_PAIR:
            for (int n = 0; n < 2; n++) slots[s[n]] = compute_half(i, slots, 2, 16 * n);
            break;
        case DO_PACK: pack(i, slots); break;
        case DO_UNPACK: unpack(i, slots); break;
        case DO_TRAP: return thread_fault(t, CUDA_ERROR_LAUNCH_FAILED, "a trap");
        default: t->is_waiting = true; return CUDA_SUCCESS;
        }
    }
}
