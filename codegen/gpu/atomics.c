/* Combining an element into memory atomically: by one instruction where there is one, and else by
 * comparing and swapping. */
#include "codegen/gpu/atomics.h"

#include "codegen/gpu/instructions.h"
#include "codegen/math/elementwise.h"
#include "codegen/math/numbers.h"

enum { WORD_BYTES = 4 }; /* the least that has atomics */

/* Floats without a sign bit are in the order of signed integers, and those with one in the reverse
 * of unsigned ones. An update's NaN gets the sign that wins. One that was there first may have
 * either, so it is left alone, as is any element that is already beyond the update. */
static void keep_extreme(bool is_maximum, k_address address, k_value *x) {
    kernel *k = x->owner;
    k_value *old = k_atomic_load(x->dtype, address);
    k_value *stays = k_or(is_nan(old), k_compare(is_maximum ? IR_GT : IR_LT, old, x));
    k_value *winning_nan = bits_like(bits_of(x), is_maximum ? sign_mask(x) - 1 : UINT64_MAX);
    k_value *bits = k_select(is_nan(x), winning_nan, bits_of(x));
    k_if(k_not(k_or(stays, k_compare(IR_EQ, bits, bits_of(old)))), false);
    k_if(has_sign_bit(bits), false);
    k_atomic(is_maximum ? K_MIN : K_MAX, address, bits);
    k_end(k);
    k_if(k_not(has_sign_bit(bits)), false);
    k_atomic(is_maximum ? K_MAX : K_MIN, address, signed_bits_of(bits));
    k_end(k);
    k_end(k);
}

/* The word with x combined into the element that starts `shift` bits up in it. */
static k_value *combined_word(ir_op op, k_value *word, k_value *shift, k_value *x) {
    wf_dtype narrow = dtype_of(KIND_UNSIGNED, dtype_size(x->dtype));
    k_value *old = k_convert(k_binary(K_SHIFT_RIGHT, word, shift), narrow);
    k_value *bits;
    if (x->dtype == WF_BOOL)
        bits = k_convert(emit_binary(op, is_above(old, 0), x), narrow);
    else
        bits = bits_of(emit_binary(op, k_bitcast(old, x->dtype), x));
    k_value *change = k_convert(k_xor(old, bits), word->dtype);
    return k_xor(word, k_binary(K_SHIFT_LEFT, change, shift));
}

static void swap_until_done(ir_op op, k_address address, k_value *x) {
    kernel *k = x->owner;
    int size = dtype_size(x->dtype);
    wf_dtype word = size == 8 ? WF_U64 : WF_U32;
    k_value *shift = k_int(k, word, 0);
    if (size < WORD_BYTES) {
        k_value *byte = times(address.offset, size);
        shift = k_convert(times(masked(byte, WORD_BYTES - 1), 8), word);
        address.offset = shifted_right(byte, 2);
    }
    k_value *seen = k_variable(k_atomic_load(word, address), 1);
    k_loop(k);
    k_value *expected = k_get(seen);
    k_value *wanted = combined_word(op, expected, shift, x);
    k_leave_unless(k_compare(IR_NE, wanted, expected));
    k_value *found = k_compare_and_swap(address, expected, wanted);
    k_set(seen, found);
    k_leave_unless(k_compare(IR_NE, found, expected));
    k_end(k);
}

void combine_atomically(ir_op op, k_address address, k_value *x) {
    static const k_op instructions[] = {
        [IR_ADD] = K_ADD, [IR_MINIMUM] = K_MIN, [IR_MAXIMUM] = K_MAX,
        [IR_AND] = K_AND, [IR_OR] = K_OR,       [IR_XOR] = K_XOR};
    if (op == IR_MULTIPLY || dtype_size(x->dtype) < WORD_BYTES)
        swap_until_done(op, address, x);
    else if (op != IR_ADD && dtype_is(x->dtype, KIND_FLOAT))
        keep_extreme(op == IR_MAXIMUM, address, x);
    else
        k_atomic(instructions[op], address, x);
}
