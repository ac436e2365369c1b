/* The instructions that reach memory, and the checks on each access. */
#include "counts/trace.h"
#include "ptx/thread.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static uint8_t *inside(uint8_t *start, size_t size, const ptx_access *a) {
    return a->address <= size && a->bytes <= size - a->address ? start + a->address : NULL;
}

static uint8_t *find_data(const ptx_thread *t, const ptx_access *a) {
    const ptx_launch *launch = t->launch;
    const ptx_kernel *kernel = launch->kernel;
    switch (a->space) {
    case SPACE_SHARED:
        return inside(t->shared, kernel->shared_bytes + launch->dynamic_shared_bytes, a);
    case SPACE_LOCAL: return inside(t->local, kernel->local_bytes, a);
    case SPACE_PARAMETER: return inside(launch->parameters, kernel->parameter_bytes, a);
    default: return standin_resolve(launch->device, a->address, a->bytes);
    }
}

static CUresult bad_access(const ptx_thread *t, const ptx_access *a) {
    static const char *const spaces[] = {"", "shared", "local", "parameter", "global"};
    bool is_aligned = a->address % a->alignment == 0;
    char what[128];
    snprintf(what, sizeof what, "%zu bytes of %s memory at 0x%" PRIx64 " are %s", a->bytes,
             spaces[a->space], a->address, is_aligned ? "out of bounds" : "misaligned");
    return thread_fault(t, is_aligned ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_ERROR_MISALIGNED_ADDRESS,
                        what);
}

static bool can_race(const ptx_thread *t, const ptx_access *a) {
    return (a->space == SPACE_SHARED || a->space == SPACE_GLOBAL) && !t->launch->allows_races;
}

CUresult thread_locate(ptx_thread *t, ptx_access *a) {
    if (a->space == SPACE_GENERIC) {
        uint64_t window = a->address >> SPACE_SHIFT;
        bool is_window = window == SPACE_SHARED || window == SPACE_LOCAL;
        a->space = is_window ? (ptx_space)window : SPACE_GLOBAL;
        if (is_window) a->address &= low_bits(SPACE_SHIFT);
    }
    if ((t->at->flags & FLAG_NARROW_ADDRESS) && a->space != SPACE_GLOBAL) a->address &= UINT32_MAX;
    a->data = find_data(t, a);
    if (!a->data || (a->address & (a->alignment - 1))) return bad_access(t, a);
    return CUDA_SUCCESS;
}

CUresult thread_access(ptx_thread *t, ptx_access *a) {
    TRY(thread_locate(t, a));
    if (is_tracing) trace_access(t, a);
    return can_race(t, a) ? races_check(t, a) : CUDA_SUCCESS;
}

/* Sizes that the compiler can see make these a move each, not a call. */
static uint64_t load(const uint8_t *data, size_t bytes) {
    uint32_t word = 0;
    uint64_t value = 0;
    if (bytes == 4) return *(uint32_t *)memcpy(&word, data, 4);
    if (bytes == 8) return *(uint64_t *)memcpy(&value, data, 8);
    return bytes == 2 ? data[0] | (uint64_t)data[1] << 8 : data[0];
}

static void store(uint8_t *data, size_t bytes, uint64_t value) {
    if (bytes == 4)
        memcpy(data, &value, 4);
    else if (bytes == 8)
        memcpy(data, &value, 8);
    else
        for (size_t n = 0; n < bytes; n++) data[n] = (uint8_t)(value >> 8 * n);
}

/* Of a load, a store or an atomic whose address is operand `position`. */
static ptx_access describe(const ptx_thread *t, ptx_access_kind kind, int position) {
    const ptx_instruction *i = t->at;
    size_t bytes = (size_t)i->type->bits / 8 * i->count;
    return (ptx_access){kind, i->space, *operand_of(t, position) + (uint64_t)i->offset, bytes,
                        bytes};
}

CUresult thread_load(ptx_thread *t) {
    const ptx_instruction *i = t->at;
    ptx_access a = describe(t, ACCESS_READ, i->count);
    TRY(thread_access(t, &a));
    size_t step = (size_t)i->type->bits / 8;
    for (int n = 0; n < i->count; n++, a.data += step)
        *operand_of(t, n) = extend(i->type, load(a.data, step)) & i->result_mask;
    return CUDA_SUCCESS;
}

CUresult thread_store(ptx_thread *t) {
    const ptx_instruction *i = t->at;
    uint8_t stored[WIDEST_ACCESS];
    size_t step = (size_t)i->type->bits / 8;
    for (int n = 0; n < i->count; n++)
        store(stored + (size_t)n * step, step, *operand_of(t, 1 + n));
    ptx_access a = describe(t, ACCESS_WRITE, 0);
    a.stored = stored;
    TRY(thread_access(t, &a));
    memcpy(a.data, stored, a.bytes);
    return CUDA_SUCCESS;
}

CUresult thread_update(ptx_thread *t) {
    enum { OLD, ADDRESS, VALUE, SECOND_VALUE };
    ptx_access a = describe(t, ACCESS_ATOMIC, ADDRESS);
    TRY(thread_access(t, &a));
    ptx_instruction operation = *t->at;
    /* The ISA says so of this one case. */
    if (a.space == SPACE_GLOBAL && operation.type->format == &format_f32)
        operation.flags |= FLAG_FLUSH;
    uint64_t old = load(a.data, a.bytes);
    store(a.data, a.bytes,
          compute_one(&operation, old, *operand_of(t, VALUE), *operand_of(t, SECOND_VALUE)));
    *operand_of(t, OLD) = old;
    return CUDA_SUCCESS;
}

/* Until the copy lands, its destination holds neither the old bytes nor the new. */
CUresult thread_start_copy(ptx_thread *t) {
    enum { TO, FROM, READ_BYTES, READS_NOTHING };
    const ptx_instruction *i = t->at;
    size_t read_bytes = *operand_of(t, READS_NOTHING) ? 0 : *operand_of(t, READ_BYTES);
    if (read_bytes > i->count)
        return thread_fault(t, CUDA_ERROR_ILLEGAL_INSTRUCTION, "a copy reads more than it writes");
    ptx_access from = {ACCESS_COPY_FROM, SPACE_GLOBAL,
                       *operand_of(t, FROM) + (uint64_t)i->source_offset, read_bytes, i->count};
    ptx_access to = {ACCESS_COPY_TO, SPACE_SHARED, *operand_of(t, TO) + (uint64_t)i->offset,
                     i->count, i->count};
    if (read_bytes) TRY(thread_access(t, &from));
    TRY(thread_access(t, &to));
    ptx_copy copy = {from, to, .group = t->groups_committed};
    if (read_bytes) memcpy(copy.bytes, from.data, read_bytes);
    memset(to.data, STANDIN_POISON_BYTE, to.bytes);
    APPEND(t->copies, copy);
    return CUDA_SUCCESS;
}

static void land(const ptx_thread *t, const ptx_copy *copy) {
    memcpy(copy->to.data, copy->bytes, copy->to.bytes);
    if (t->launch->allows_races) return;
    if (copy->from.bytes) races_land(t, &copy->from);
    races_land(t, &copy->to);
}

void thread_land_copies(ptx_thread *t, uint64_t left) {
    ptx_copy *copies = t->copies.items;
    size_t landed = 0;
    for (; landed < t->copies.count && copies[landed].group + left < t->groups_committed; landed++)
        land(t, &copies[landed]);
    t->copies.count -= landed;
    if (landed) memmove(copies, copies + landed, t->copies.count * sizeof *copies);
}
