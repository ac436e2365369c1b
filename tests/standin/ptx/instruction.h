/* A decoded instruction, and the table of the forms that are known. */
#ifndef STANDIN_PTX_INSTRUCTION_H
#define STANDIN_PTX_INSTRUCTION_H

#include "numbers.h"
#include "ptx/ptx.h"

typedef enum { TYPE_BITS, TYPE_UNSIGNED, TYPE_SIGNED, TYPE_FLOAT, TYPE_PREDICATE } ptx_type_class;

typedef struct ptx_type {
    const char *name;
    ptx_type_class class;
    int bits;
    const float_format *format;
    const struct ptx_type *half; /* of a packed pair, such as f16x2 */
} ptx_type;

/* A generic address has its space in the top four bits, as device pointers do. */
typedef enum { SPACE_GENERIC, SPACE_SHARED, SPACE_LOCAL, SPACE_PARAMETER, SPACE_GLOBAL } ptx_space;
enum { SPACE_SHIFT = 60 };

/* Every operand is a slot of the thread, holding its value zero-extended. These come first. */
enum {
    SLOT_ZERO,
    SLOT_DISCARD,
    SLOT_THREAD,
    SLOT_BLOCK_SIZE = SLOT_THREAD + 3,
    SLOT_BLOCK = SLOT_BLOCK_SIZE + 3,
    SLOT_GRID_SIZE = SLOT_BLOCK + 3,
    SLOT_LANE = SLOT_GRID_SIZE + 3,
    SLOT_FIRST_FREE,
};

typedef enum {
    DO_COMPUTE,
    DO_COMPUTE_PAIR, /* on each half of a packed pair */
    DO_COMPARE_PAIR, /* likewise, with two results */
    DO_PACK,
    DO_UNPACK,
    DO_LOAD,
    DO_STORE,
    DO_ATOMIC,
    DO_COPY, /* cp.async */
    DO_COMMIT_COPIES,
    DO_WAIT_FOR_GROUPS,
    DO_WAIT_FOR_COPIES,
    DO_FENCE,
    DO_BRANCH,
    DO_EXIT, /* from here on, a thread stops or waits */
    DO_TRAP,
    DO_BARRIER,
    /* These wait for the lanes that their last operand names, */
    DO_SYNC_WARP,
    DO_SHUFFLE,
    DO_REDUCE,
    DO_BALLOT,
    DO_MATCH_ANY,
    DO_MATCH_ALL,
    /* and these for the whole warp. */
    DO_LOAD_MATRICES,
    DO_MULTIPLY_MATRICES,
} ptx_action;

enum { IS_LESS = 1, IS_EQUAL = 2, IS_GREATER = 4, IS_UNORDERED = 8 };
enum { SHUFFLE_INDEX, SHUFFLE_UP, SHUFFLE_DOWN, SHUFFLE_BUTTERFLY };

enum {
    FLAG_FLUSH = 1,    /* .ftz */
    FLAG_SATURATE = 2, /* .sat */
    FLAG_NAN = 4,      /* .NaN */
    FLAG_WRAP = 8,
    FLAG_ROUNDS = 16,     /* a rounding such as .rn was given */
    FLAG_TO_INTEGER = 32, /* or one such as .rni */
    FLAG_TRANSPOSE = 64,
    FLAG_NEGATED = 128,  /* a "!" stands before its predicate operand */
    FLAG_SKIPS_L1 = 256, /* .cg */
    FLAG_STRONG = 512,   /* .volatile, .relaxed, .acquire or .release */
    FLAG_ACQUIRE = 1024,
    FLAG_RELEASE = 2048,
    FLAG_BLOCK_SCOPE = 4096,    /* .cta */
    FLAG_NARROW_ADDRESS = 8192, /* its register has 32 bits, and so has the sum with an offset */
    FLAG_NONCOHERENT = 16384,   /* .nc */
};

/* Visits the set bits of `lanes`, from the lowest. */
#define FOR_LANES(lane, lanes)                                                                   \
    for (uint32_t left_ = (lanes), lane; left_ && (lane = (uint32_t)__builtin_ctz(left_), true); \
         left_ &= left_ - 1)

/* Each array has a value for every lane. */
typedef struct {
    uint32_t lanes;
    uint64_t result_mask;
    uint64_t *result;
    const uint64_t *a, *b, *c, *d;
} ptx_operands;

typedef void ptx_compute(const ptx_instruction *i, const ptx_operands *operands);

#define COMPUTE_LANE(name)                                                                 \
    static inline uint64_t name##_lane(UNUSED const ptx_instruction *i, UNUSED uint64_t a, \
                                       UNUSED uint64_t b, UNUSED uint64_t c, UNUSED uint64_t d)

/* Defines a ptx_compute by what it gives one lane, which is the body that follows. */
#define COMPUTE(name)                                                                     \
    COMPUTE_LANE(name);                                                                   \
    void name(const ptx_instruction *restrict i, const ptx_operands *operands) {          \
        ptx_operands o = *operands;                                                       \
        FOR_LANES (n, o.lanes)                                                            \
            o.result[n] = name##_lane(i, o.a[n], o.b[n], o.c[n], o.d[n]) & o.result_mask; \
    }                                                                                     \
    COMPUTE_LANE(name)

enum { MOST_OPERANDS = 14 };

typedef struct ptx_form ptx_form;

struct ptx_instruction {
    ptx_compute *compute;
    uint64_t result_mask; /* of the register that it writes */
    uint32_t guard;       /* it is skipped when this slot holds `skip_on` */
    uint8_t skip_on;
    uint8_t action, rounding, space;
    uint16_t flags;
    uint8_t variant;               /* a comparison's IS_ mask, or a SHUFFLE_ mode */
    uint8_t count;                 /* of a vector's elements, of matrices, or of a copy's bytes */
    uint32_t slots[MOST_OPERANDS]; /* in the order of the text */
    int line;
    int64_t offset;                /* of an address; or the index of a branch's target */
    int64_t source_offset;         /* of a copy's second address */
    const ptx_type *type, *source; /* the opcode's first two types; of a pair, its half */
    const ptx_type *second_source;
    const ptx_form *form;
    int version; /* the oldest PTX that has its form and its modifiers */
};

/* `operands` has a letter for each operand, with the results before a colon:
 *
 *     t  the opcode's first type      s  its second      w  twice as wide as the first
 *     T, S  likewise, in a register that may be wider
 *     V  as T, but a vector if the opcode says so        m  a b32 for each matrix
 *     p  a predicate     !  one that may be negated      n  u32     r  b32     f  f32
 *     a  an address      l  a label                      c  all the operands of a copy
 *     k  a u32 that must be a literal
 *     |  a second result, a predicate, that may be left out
 *     F  a function and its arguments
 *     -  a slot that the text does not name
 *
 * A digit before a letter asks for that many in braces. */
struct ptx_form {
    const char *name;
    const char *words; /* groups of alternatives, "a|b"; one that starts with "?" is optional */
    const char *operands;
    ptx_compute *compute;
    ptx_action action;
    int capability; /* the oldest that has it */
    int version;    /* likewise, where the capability does not imply it: 65 for PTX 6.5 */
};

/* NULL if there is none of that name. */
const ptx_type *ptx_find_type(const char *name, size_t length);

/* Fills in what an opcode such as "add.rn.f32" says, and gives the types as they are written.
 * NULL if it has no known form. */
const ptx_form *ptx_decode(const char *opcode, size_t length, ptx_instruction *instruction,
                           const ptx_type *types[2]);

static inline uint64_t low_bits(int count) {
    return count < 64 ? (UINT64_C(1) << count) - 1 : UINT64_MAX;
}

static inline uint64_t compute_one(const ptx_instruction *i, uint64_t a, uint64_t b, uint64_t c) {
    uint64_t result;
    i->compute(i, &(ptx_operands){1, low_bits(i->type->bits), &result, &a, &b, &c, &c});
    return result;
}

/* The low bits that the type holds, extended by its sign if it has one. */
static inline uint64_t extend(const ptx_type *type, uint64_t x) {
    int spare = 64 - type->bits;
    return type->class == TYPE_SIGNED ? (uint64_t)((int64_t)(x << spare) >> spare)
                                      : x << spare >> spare;
}

/* integer.c */
ptx_compute integer_add, integer_subtract, integer_multiply_low, integer_multiply_high,
    integer_multiply_wide, integer_divide, integer_remainder, integer_absolute, integer_negate,
    integer_minimum, integer_maximum, integer_compare, integer_dot;
ptx_compute bits_move, bits_select, bits_and, bits_or, bits_xor, bits_not, bits_shift_left,
    bits_shift_right, bits_funnel_left, bits_funnel_right, bits_count, bits_leading_zeros,
    bits_reverse, bits_extract, bits_insert, bits_permute, bits_look_up, bits_exchange,
    bits_compare_and_swap, address_to_generic, address_from_generic;

/* calls.c */
ptx_compute set_condition;

/* floating.c */
ptx_compute float_add, float_subtract, float_multiply, float_fused, float_divide, float_reciprocal,
    float_root, float_absolute, float_negate, float_copy_sign, float_minimum, float_maximum,
    float_compare, float_exp2, float_log2, float_reciprocal_root, convert_one, convert_two,
    convert_to_tf32;

#endif
