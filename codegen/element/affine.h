/* Index arithmetic. An index is a constant plus multiples of atoms, and an atom is a value with a
 * known range: a loop counter, the lane, a loaded index, a quotient or a remainder. Knowing ranges
 * is what lets reshapes cancel, borders fold away and a load be seen as contiguous. */
#ifndef WEFT_CODEGEN_ELEMENT_AFFINE_H
#define WEFT_CODEGEN_ELEMENT_AFFINE_H

#include "codegen/kernel/kernel.h"

typedef struct atom atom;

typedef struct {
    const atom *atom;
    int64_t scale;
} affine_term;

/* Terms are in the order that their atoms were made, and no scale is zero. */
typedef struct {
    int64_t constant;
    int count;
    const affine_term *at;
} affine;

typedef struct {
    int64_t low, high; /* both included */
} interval;

struct atom {
    int id;
    k_value *value; /* i32 or i64 */
    interval range;
    bool is_lane;
    affine_term itself;
    affine dividend; /* of a quotient or a remainder; the divisor of any other atom is 0 */
    int64_t divisor;
    const atom *quotient; /* of a remainder: dividend = divisor * quotient + this */
};

typedef LIST(affine) affine_list;

/* Starts as {.k = kernel}. */
typedef struct {
    kernel *k;
    bool is_of_one_thread; /* in a grid, whose registers have 32 bits and hold one lane each */
    table atoms;
    int atom_count;
    affine_list emitted; /* every index that became code */
    affine_list borders; /* every index whose sign had to be tested */
} index_space;

static inline affine affine_constant(int64_t number) {
    return (affine){.constant = number};
}

/* An integer value that stays within `range`. */
affine affine_of(index_space *space, k_value *value, interval range);

/* 0, 1, 2... across the lanes. */
affine affine_lane(index_space *space, int lanes);

affine affine_add_scaled(index_space *space, affine x, affine y, int64_t scale); /* x + y * scale */
affine affine_scale(index_space *space, affine x, int64_t scale, int64_t plus);

/* Rounds down. `remainder` may be NULL. */
affine affine_divide(index_space *space, affine x, int64_t divisor, affine *remainder);

/* Between an index for each dimension and one row-major offset. */
affine affine_flatten(index_space *space, ir_ints shape, const affine *index);
void affine_unflatten(index_space *space, affine offset, ir_ints shape, affine *index);

/* The same element's index in another shape. */
void affine_reshape(index_space *space, ir_ints from, const affine *index, ir_ints to, affine *out);

interval affine_range(affine x);
bool affine_equal(affine x, affine y);
bool affine_varies_by_lane(affine x);

/* The scale in x of `variable`, which is one atom or else a constant, whose scale is 0. */
int64_t affine_step(affine x, affine variable);

/* As code. A test that always holds is NULL, and one that never does is the constant false. */
k_value *affine_emit(index_space *space, affine x, wf_dtype dtype);
k_value *affine_within(index_space *space, affine x, int64_t start, int64_t limit);
k_address affine_address(index_space *space, k_value *buffer, wf_dtype dtype, affine offset);

#endif
