/* What the kernel IR has only on a GPU. */
#include "codegen/gpu/instructions.h"

#include "codegen/kernel/place.h"

instruction_kind kind_of_instruction(gpu_instruction row) {
    static const instruction_kind kinds[] = {
#define INSTRUCTION(id, kind) kind,
#include "codegen/gpu/instructions.def"
#undef INSTRUCTION
    };
    return kinds[row];
}

static k_value model_of(k_op op, gpu_instruction row, k_operands operands) {
    k_value model = {.op = op, .number = row};
    for (int i = 0; i < K_MAX_OPERANDS; i++) model.operands[i] = operands.at[i];
    return model;
}

k_value *k_instruction(gpu_instruction row, wf_dtype dtype, int lanes, k_operands operands) {
    kernel *k = operands.at[0]->owner;
    k_value model = model_of(K_INSTRUCTION, row, operands);
    model.dtype = dtype;
    model.lanes = lanes;
    return kind_of_instruction(row) == PURE ? k_place_pure(k, model) : k_place_here(k, model);
}

void k_command(kernel *k, gpu_instruction row, k_operands operands) {
    k_place_here(k, model_of(K_COMMAND, row, operands));
}

k_value *k_thread_index(kernel *k) {
    return k_place_pure(k, (k_value){.op = K_THREAD_INDEX, .dtype = WF_I32, .lanes = 1});
}

k_value *k_block_index(kernel *k) {
    return k_place_pure(k, (k_value){.op = K_BLOCK_INDEX, .dtype = WF_I32, .lanes = 1});
}

void k_barrier(kernel *k) {
    k_command(k, GPU_BARRIER, (k_operands){0});
}

void k_warp_barrier(kernel *k) {
    k_command(k, GPU_WARP_BARRIER, (k_operands){0});
}

static void copy_at_once(wf_dtype dtype, k_address to, k_address from) {
    kernel *k = to.buffer->owner;
    const k_block *outside = k->current;
    k_value *run = k_variable(k_bits(k, dtype, 0), to.lanes);
    if (from.mask) k_if(from.mask, false);
    from.mask = NULL;
    k_set(run, k_load(dtype, from));
    k_end_to(k, outside);
    k_store(to, k_get(run));
}

void k_copy_async(wf_dtype dtype, k_address to, k_address from) {
    kernel *k = to.buffer->owner;
    if (!target_has(k->target, HAS_ASYNC_COPIES)) {
        copy_at_once(dtype, to, from);
        return;
    }
    k_value *bytes = k_int(k, WF_U32, (int64_t)to.lanes * dtype_size(dtype));
    k_command(k, bytes->number == 16 ? GPU_COPY_PAST_L1 : GPU_COPY,
              (k_operands){{k_advance(dtype, to.buffer, to.offset),
                            k_advance(dtype, from.buffer, from.offset), bytes,
                            k_select(from.mask, bytes, k_int(k, WF_U32, 0))}});
}

void k_commit_copies(kernel *k) {
    if (target_has(k->target, HAS_ASYNC_COPIES)) k_command(k, GPU_COMMIT_COPIES, (k_operands){0});
}

void k_await_copies(kernel *k, int pending) {
    if (target_has(k->target, HAS_ASYNC_COPIES))
        k_command(k, GPU_AWAIT_COPIES, (k_operands){{k_int(k, WF_I32, pending)}});
}

k_value *k_load_matrices(k_value *row, int count, bool transposed) {
    return k_instruction(transposed ? GPU_LOAD_TRANSPOSED : GPU_LOAD_MATRICES, WF_U32, count,
                         (k_operands){{row, k_int(row->owner, WF_I32, count)}});
}

k_value *k_regroup(k_value *x, wf_dtype dtype) {
    if (dtype_size(dtype) == dtype_size(x->dtype)) return k_bitcast(x, dtype);
    int bytes = x->lanes * dtype_size(x->dtype);
    ENSURE(bytes % dtype_size(dtype) == 0);
    k_value model = {
        .op = K_REGROUP, .dtype = dtype, .lanes = bytes / dtype_size(dtype), .operands = {x}};
    return k_place_pure(x->owner, model);
}

k_value *k_join(k_value *const *parts, int count) {
    if (count == 1) return parts[0];
    k_value *low = k_join(parts, count / 2), *high = k_join(parts + count / 2, count / 2);
    if (low->lanes == 1) {
        k_value model = {.op = K_INSERT,
                         .dtype = low->dtype,
                         .lanes = 2,
                         .operands = {k_splat(low, 2), high},
                         .number = 1};
        return k_place_pure(low->owner, model);
    }
    int64_t in_order[K_MAX_LANES];
    for (int i = 0; i < 2 * low->lanes; i++) in_order[i] = i;
    return k_shuffle(low, high, 2 * low->lanes, in_order);
}

static k_value *on_each_lane(gpu_instruction row, wf_dtype dtype, k_value *x) {
    k_value *lanes[K_MAX_LANES];
    for (int i = 0; i < x->lanes; i++)
        lanes[i] = k_instruction(row, dtype, 1, (k_operands){{k_extract(x, i)}});
    return k_join(lanes, x->lanes);
}

k_value *k_round_to_tf32(k_value *x) {
    return on_each_lane(GPU_TO_TF32, WF_U32, x);
}

k_value *k_fast_exp2(k_value *x) {
    return on_each_lane(GPU_EXP2, WF_F32, x);
}

static k_value *word_from_thread(k_value *x, k_value *source) {
    return k_instruction(GPU_FROM_THREAD, WF_U32, 1, (k_operands){{k_convert(x, WF_U32), source}});
}

k_value *k_ballot(k_value *condition) {
    return k_instruction(GPU_BALLOT, WF_U32, 1, (k_operands){{condition}});
}

k_value *k_from_thread(k_value *x, k_value *source) {
    if (x->lanes > 1) {
        k_value *lanes[K_MAX_LANES];
        for (int i = 0; i < x->lanes; i++) lanes[i] = k_from_thread(k_extract(x, i), source);
        return k_join(lanes, x->lanes);
    }
    if (x->dtype == WF_BOOL)
        return k_compare(IR_NE, word_from_thread(x, source), k_int(x->owner, WF_U32, 0));
    k_value *bits = k_bitcast(x, dtype_of(KIND_UNSIGNED, dtype_size(x->dtype)));
    k_value *moved = k_convert(word_from_thread(bits, source), bits->dtype);
    if (bits->dtype == WF_U64) {
        k_value *half = k_int(x->owner, WF_U64, 32);
        k_value *high =
            k_convert(word_from_thread(k_binary(K_SHIFT_RIGHT, bits, half), source), WF_U64);
        moved = k_or(moved, k_binary(K_SHIFT_LEFT, high, half));
    }
    return k_bitcast(moved, x->dtype);
}

static k_value *atomic(k_op op, wf_dtype dtype, k_address address, k_value *expected, k_value *x) {
    k_value model = {.op = K_ATOMIC,
                     .dtype = dtype,
                     .lanes = 1,
                     .operands = {address.buffer, address.offset, expected, x},
                     .number = op};
    return k_place_here(address.buffer->owner, model);
}

k_value *k_atomic(k_op op, k_address address, k_value *x) {
    return atomic(op, x->dtype, address, NULL, x);
}

k_value *k_atomic_load(wf_dtype dtype, k_address address) {
    return atomic(K_LOAD, dtype, address, NULL, NULL);
}

k_value *k_compare_and_swap(k_address address, k_value *expected, k_value *x) {
    return atomic(K_COMPARE, x->dtype, address, expected, x);
}

k_value *k_matrix_multiply(const matrix_instruction *instruction, k_value *a, k_value *b,
                           k_value *sums) {
    ENSURE(sums->dtype == instruction->out &&
           sums->lanes * WARP == instruction->m * instruction->n);
    return k_place_here(a->owner,
                        (k_value){.op = K_MATRIX_MULTIPLY,
                                  .dtype = sums->dtype,
                                  .lanes = sums->lanes,
                                  .operands = {a, b, sums},
                                  .number = instruction - a->owner->target->matrix_instructions});
}
