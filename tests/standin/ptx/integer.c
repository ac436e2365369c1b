/* What the integer and bit instructions compute. The executor cuts each result to its register,
 * and an operand that an instruction lacks is zero. */
#include "ptx/instruction.h"

static __int128_t value_of(const ptx_instruction *i, uint64_t x) {
    return i->type->class == TYPE_SIGNED ? (__int128_t)(int64_t)extend(i->type, x) : x;
}

static uint64_t at_most(uint64_t x, int limit) {
    return x < (uint64_t)limit ? x : (uint64_t)limit;
}

COMPUTE(integer_add) {
    return a + b;
}

COMPUTE(integer_subtract) {
    return a - b;
}

COMPUTE(integer_multiply_low) {
    return a * b + c;
}

COMPUTE(integer_multiply_high) {
    __uint128_t product = (__uint128_t)value_of(i, a) * (__uint128_t)value_of(i, b);
    return (uint64_t)(product >> i->type->bits) + c;
}

COMPUTE(integer_multiply_wide) {
    return extend(i->type, a) * extend(i->type, b) + c;
}

/* The ISA leaves division by zero to the machine. */
COMPUTE(integer_divide) {
    return b ? (uint64_t)(value_of(i, a) / value_of(i, b)) : STANDIN_POISON;
}

COMPUTE(integer_remainder) {
    return b ? (uint64_t)(value_of(i, a) % value_of(i, b)) : STANDIN_POISON;
}

COMPUTE(integer_absolute) {
    return value_of(i, a) < 0 ? -a : a;
}

COMPUTE(integer_negate) {
    return -a;
}

COMPUTE(integer_minimum) {
    return value_of(i, a) < value_of(i, b) ? a : b;
}

COMPUTE(integer_maximum) {
    return value_of(i, a) > value_of(i, b) ? a : b;
}

COMPUTE(integer_compare) {
    int outcome = a == b ? IS_EQUAL : value_of(i, a) < value_of(i, b) ? IS_LESS : IS_GREATER;
    return (i->variant & outcome) != 0;
}

static uint64_t byte_of(const ptx_type *type, uint64_t x, int place) {
    return extend(&(ptx_type){.class = type->class, .bits = 8}, x >> 8 * place);
}

COMPUTE(integer_dot) {
    for (int place = 0; place < 4; place++)
        c += byte_of(i->type, a, place) * byte_of(i->source, b, place);
    return c;
}

COMPUTE(bits_move) {
    return a;
}

COMPUTE(bits_select) {
    return c ? a : b;
}

COMPUTE(bits_and) {
    return a & b;
}

COMPUTE(bits_or) {
    return a | b;
}

COMPUTE(bits_xor) {
    return a ^ b;
}

COMPUTE(bits_not) {
    return ~a;
}

COMPUTE(bits_shift_left) {
    return b < 64 ? a << b : 0;
}

COMPUTE(bits_shift_right) {
    return (uint64_t)(value_of(i, a) >> at_most(b, 64));
}

static uint64_t funnel_distance(const ptx_instruction *i, uint64_t count) {
    return i->flags & FLAG_WRAP ? count % 32 : at_most(count, 32);
}

COMPUTE(bits_funnel_left) {
    return (b << 32 | a) << funnel_distance(i, c) >> 32;
}

COMPUTE(bits_funnel_right) {
    return (b << 32 | a) >> funnel_distance(i, c);
}

COMPUTE(bits_count) {
    return (uint64_t)__builtin_popcountll(a);
}

COMPUTE(bits_leading_zeros) {
    return (uint64_t)(i->type->bits - (a ? 64 - __builtin_clzll(a) : 0));
}

COMPUTE(bits_reverse) {
    uint64_t reversed = 0;
    for (int bit = 0; bit < i->type->bits; bit++) reversed = reversed << 1 | (a >> bit & 1);
    return reversed;
}

COMPUTE(bits_extract) {
    int length = (int)at_most(c & 255, 64);
    if (!length) return 0;
    uint64_t field = (uint64_t)(value_of(i, a) >> at_most(b & 255, 64));
    return extend(&(ptx_type){.class = i->type->class, .bits = length}, field);
}

COMPUTE(bits_insert) {
    uint64_t position = c & 255;
    if (position >= 64) return b;
    uint64_t field = low_bits((int)(d & 255)) << position;
    return (b & ~field) | (a << position & field);
}

COMPUTE(bits_permute) {
    uint64_t bytes = b << 32 | a, result = 0;
    for (int place = 0; place < 4; place++) {
        uint64_t selector = c >> 4 * place, byte = bytes >> 8 * (selector & 7) & 255;
        if (selector & 8) byte = byte & 128 ? 255 : 0;
        result |= byte << 8 * place;
    }
    return result;
}

/* Bit 4a + 2b + c of the table `d` is the result for those three bits. */
COMPUTE(bits_look_up) {
    uint64_t result = 0;
    for (int row = 0; row < 8; row++)
        if (d >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
}

COMPUTE(bits_exchange) {
    return b;
}

COMPUTE(bits_compare_and_swap) {
    return a == b ? c : a;
}

static uint64_t window_of(const ptx_instruction *i) {
    return i->space == SPACE_GLOBAL ? 0 : (uint64_t)i->space << SPACE_SHIFT;
}

COMPUTE(address_to_generic) {
    return a + window_of(i);
}

COMPUTE(address_from_generic) {
    return a - window_of(i);
}
