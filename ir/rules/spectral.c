/* The type rules of eigh and the SVD. */
#include "ir/rules/rules.h"

#include "support/integer.h"

static void check_matrices(const typing *check) {
    ir_type a = operand_type(check, 0);
    REQUIRE(check, a.rank >= 2, "the operand must have at least two dimensions");
    REQUIRE(check, dtype_size(a.dtype) >= 4, "the operand must have at least the precision of f32");
}

/* A result with the operand's batch dimensions, and then these. */
static void give_batch_of(typing *check, wf_dtype dtype, ir_ints shape) {
    ir_type a = operand_type(check, 0);
    ir_dims dims = ir_dims_of((ir_ints){a.rank - 2, a.dims});
    EACH (d, shape) ir_dims_push(&dims, shape.at[d]);
    typing_give_shape(check, dtype, ir_dims_view(&dims));
}

void rule_eigh(typing *check) {
    check_matrices(check);
    ir_type a = operand_type(check, 0);
    int64_t order = a.dims[a.rank - 1];
    REQUIRE(check, a.dims[a.rank - 2] == order, "the last two dimensions must be square");
    int64_t vectors = typing_number(check, SPECTRUM_VECTORS, "vectors", VECTORS_NONE, VECTORS_THIN);
    give_batch_of(check, dtype_part(a.dtype), IR_INTS(order));
    if (vectors != VECTORS_NONE) typing_give(check, a);
}

void rule_svd(typing *check) {
    check_matrices(check);
    ir_type a = operand_type(check, 0);
    int64_t rows = a.dims[a.rank - 2], columns = a.dims[a.rank - 1], count = min_i64(rows, columns);
    int64_t vectors = typing_number(check, SPECTRUM_VECTORS, "vectors", VECTORS_NONE, VECTORS_FULL);
    give_batch_of(check, dtype_part(a.dtype), IR_INTS(count));
    if (vectors == VECTORS_NONE) return;
    give_batch_of(check, a.dtype, IR_INTS(rows, vectors == VECTORS_FULL ? rows : count));
    give_batch_of(check, a.dtype, IR_INTS(vectors == VECTORS_FULL ? columns : count, columns));
}
