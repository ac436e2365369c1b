/* The passes over a GPU's steps in order, and what they share. */
#include "codegen/gpu/steps/steps.h"

#include "codegen/gpu/gpu.h"
#include "codegen/gpu/instructions.h"
#include "codegen/kernel/copy.h"

void gpu_revise_steps(planner *p) {
    make_persistent_kernels(p);
    seat_riders(p);
    pass_addresses_in_tables(p);
    drop_unused_kernels(p);
}

grid_launch launch_in_step(const planner *p, int step) {
    const program_kernel *use = &p->out->kernels.at[p->out->steps.at[step].kernels.first];
    grid_launch found = {p->kernels.at[use->function].body, use->blocks, use->threads};
    EACH (i, use->buffers) PUSH(p->memory, found.buffers, storage_in(p, use->buffers, i));
    return found;
}

void give_launch(planner *p, int step, kernel *k, const grid_launch *given, const char *name) {
    k->block_threads = (int)given->threads;
    k->buffer_count = given->buffers.count;
    program_kernel use = {.buffers = add_buffers(p, given->buffers.count, given->buffers.at),
                          .rows_per_row = 1,
                          .blocks = (int32_t)given->blocks,
                          .threads = (int32_t)given->threads,
                          .shared_bytes = (int32_t)dynamic_shared_bytes(k->scratch_bytes)};
    use.function = add_function(p, k, k_finish(k), name);
    p->out->steps.at[step].kernels = (program_span){p->out->kernels.count, 1};
    PUSH(p->memory, p->out->kernels, use);
}

bool *written_buffers(arena *memory, const kernel *k) {
    bool *is_written = NEW_ARRAY(memory, bool, k->buffer_count);
    EACH (i, k->top->values)
        if (k->top->values.at[i]->op == K_BUFFER) is_written[k->top->values.at[i]->number] = true;
    return is_written;
}

static bool is_barrier(const k_value *value) {
    bool is_instruction = value->op == K_COMMAND || value->op == K_INSTRUCTION;
    return is_instruction && (value->number == GPU_BARRIER || value->number == GPU_ANY_IN_BLOCK);
}

static bool holds_barrier(const k_block *block) {
    EACH (i, block->values) {
        const k_value *value = block->values.at[i];
        if (is_barrier(value) || (value->body && holds_barrier(value->body))) return true;
    }
    return false;
}

bool has_barrier(const kernel *k) {
    return holds_barrier(k->top);
}

typedef struct {
    k_value *thread, *scratch;
    k_value *const *buffers;
    bool is_one_warp;
} lodging;

static k_value *lodge(kernel *host, const k_value *original, k_value **operands, void *data) {
    const lodging *given = data;
    if (is_barrier(original) && given->is_one_warp) {
        k_warp_barrier(host);
        if (original->number == GPU_ANY_IN_BLOCK)
            return k_instruction(GPU_ANY_IN_WARP, WF_BOOL, 1, (k_operands){{operands[0]}});
        return given->thread; /* a plain barrier has no users */
    }
    switch (original->op) {
    case K_THREAD_INDEX: return given->thread;
    case K_BLOCK_INDEX: return k_int(host, WF_I32, 0);
    case K_SCRATCH: return k_advance(WF_U8, given->scratch, k_index(host, original->number));
    case K_BUFFER:
    case K_CONSTANT_BUFFER: return given->buffers[original->number];
    default: return NULL;
    }
}

void inline_kernel(kernel *host, const grid_launch *guest, k_value *thread,
                   k_value *const *buffers) {
    lodging given = {thread, k_scratch(host, guest->body->scratch_bytes), buffers,
                     .is_one_warp = guest->threads == WARP};
    k_copy_into(host, guest->body, lodge, &given);
}
