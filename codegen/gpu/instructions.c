/* What the kernel IR has only on a GPU. */
#include "codegen/gpu/instructions.h"

#include "codegen/kernel/place.h"

k_value *k_thread_index(kernel *k) {
    return k_place_pure(k, (k_value){.op = K_THREAD_INDEX, .dtype = WF_I32, .lanes = 1});
}

k_value *k_block_index(kernel *k) {
    return k_place_pure(k, (k_value){.op = K_BLOCK_INDEX, .dtype = WF_I32, .lanes = 1});
}

void k_barrier(kernel *k) {
    k_place_here(k, (k_value){.op = K_BARRIER});
}

static k_value *word_from_thread(k_value *x, k_value *source) {
    k_value model = {.op = K_FROM_THREAD,
                     .dtype = WF_U32,
                     .lanes = 1,
                     .operands = {k_convert(x, WF_U32), source}};
    return k_place_here(x->owner, model);
}

k_value *k_from_thread(k_value *x, k_value *source) {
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

void k_atomic(k_op op, k_address address, k_value *x) {
    k_place_here(x->owner, (k_value){.op = K_ATOMIC,
                                     .dtype = x->dtype,
                                     .operands = {address.buffer, address.offset, NULL, x},
                                     .number = op});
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
