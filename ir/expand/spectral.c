/* eigh and the SVD as calls of LAPACK, for the sizes at which a target has no kernel. */
#include "ir/expand/spectral.h"

#include "ir/expand/linalg/matrices.h"
#include "ir/query.h"

#include <math.h>

/* The dimensions in order, but for the last two. */
static ir_dims flipped_order(int rank) {
    ir_dims order = ir_dims_range(0, rank - 2);
    ir_dims_push(&order, rank - 1);
    ir_dims_push(&order, rank - 2);
    return order;
}

ir_value *transpose_matrices(ir_builder *builder, ir_value *matrices) {
    ir_dims order = flipped_order(matrices->type.rank);
    return ir_transpose(builder, matrices, ir_dims_view(&order));
}

ir_type batch_of(ir_builder *builder, const ir_value *matrices, wf_dtype dtype, ir_ints shape) {
    ir_dims dims = ir_dims_of((ir_ints){matrices->type.rank - 2, matrices->type.dims});
    EACH (d, shape) ir_dims_push(&dims, shape.at[d]);
    return (ir_type){dtype, dims.count,
                     COPY_ARRAY(builder->module->memory, int64_t, dims.at, dims.count)};
}

ir_values build_lapack_call(ir_builder *builder, const char *routine, ir_values operands,
                            int type_count, const ir_type *types) {
    arena *memory = builder->module->memory;
    const ir_value *a = operands.at[0];
    LIST(ir_type) all = {0};
    EACH (i, operands) PUSH(memory, all, operands.at[i]->type);
    PUSH(memory, all, a->type);
    for (int i = 0; i < type_count; i++) PUSH(memory, all, types[i]);
    PUSH(memory, all, batch_of(builder, a, WF_I32, IR_NO_INTS));

    ir_dims column_major = flipped_order(a->type.rank), plain = ir_dims_range(0, WF_MAX_RANK);
    ir_ints *orders = NEW_ARRAY(memory, ir_ints, all.count);
    EACH (i, all) {
        int rank = all.at[i].rank;
        orders[i] = (ir_ints){rank, rank == a->type.rank ? column_major.at : plain.at};
    }
    ir_call call = {LAPACK_CALL, routine, strlen(routine), .operand_orders = orders,
                    .result_orders = orders + operands.count};
    return ir_build_call(builder, &call, operands, all.count - operands.count,
                         all.at + operands.count);
}

void expand_eigh(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                 ir_value **results) {
    bool has_vectors = ir_attr(node, SPECTRUM_VECTORS) != VECTORS_NONE;
    ir_values given = build_lapack_call(rewriter->builder, has_vectors ? "syevd V" : "syevd N",
                                        operands, 1, &node->results.at[0]->type);
    results[0] = given.at[1];
    if (has_vectors) results[1] = given.at[0];
}

static ir_value *identity_matrices(ir_builder *builder, ir_type type) {
    ir_type indices = ir_tensor(WF_I64, ir_shape(type));
    ir_value *row = ir_iota(builder, indices, type.rank - 2);
    ir_value *column = ir_iota(builder, indices, type.rank - 1);
    return ir_convert(builder, ir_compare(builder, IR_EQ, row, column), type.dtype);
}

void expand_svd(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                ir_value **results) {
    static const char *const routines[] = {
        [VECTORS_NONE] = "gesdd N", [VECTORS_THIN] = "gesdd S", [VECTORS_FULL] = "gesdd A"};
    ir_builder *builder = rewriter->builder;
    ir_type types[3];
    EACH (i, node->results) types[i] = node->results.at[i]->type;
    if (!ir_elements(operands.at[0]->type)) {
        results[0] = ir_constant(builder, types[0], NULL);
        for (int i = 1; i < node->results.count; i++)
            results[i] = identity_matrices(builder, types[i]);
        return;
    }
    ir_values given = build_lapack_call(builder, routines[ir_attr(node, SPECTRUM_VECTORS)],
                                        operands, node->results.count, types);
    EACH (i, node->results) results[i] = given.at[1 + i];
}

static bool has_unused_vectors(const ir_node *node, const int *uses) {
    if (node->op != IR_EIGH && node->op != IR_SVD) return false;
    for (int i = 1; i < node->results.count; i++)
        if (uses[node->results.at[i]->id]) return false;
    return node->results.count > 1;
}

/* Such a matrix has the singular values and the right vectors of its QR factorisation's R. The
 * limits are from f32 on a Zen 5, where R then saves half of the time at 2,000 by 100. */
static bool is_tall_with_unused_left_vectors(const ir_node *node, const int *uses) {
    enum { LEAST_ROWS = 128, LEAST_ASPECT = 4 };
    if (node->op != IR_SVD || (node->results.count > 1 && uses[node->results.at[1]->id]))
        return false;
    ir_type a = node->operands.at[0]->type;
    int64_t rows = a.dims[a.rank - 2], columns = a.dims[a.rank - 1];
    return ir_elements(a) && rows >= LEAST_ROWS && rows / LEAST_ASPECT >= columns;
}

/* For each matrix 1, or a power of two that lifts a tiny one clear of subnormal rounding. */
static ir_value *lifting_factors(ir_builder *builder, ir_value *a) {
    int rank = a->type.rank;
    ir_value *largest =
        ir_reduce(builder, IR_MAXIMUM, pivot_size(builder, a), IR_INTS(rank - 2, rank - 1));
    double lift = ldexp(1, 1 << (dtypes[largest->type.dtype].exponent_bits - 2));
    ir_value *is_tiny =
        ir_compare(builder, IR_LT, largest, filled_like(builder, largest, 1 / lift));
    return ir_select(builder, is_tiny, filled_like(builder, largest, lift),
                     filled_like(builder, largest, 1));
}

static ir_value *by_factors(ir_builder *builder, ir_op op, ir_value *x, ir_value *factors) {
    ir_dims batch = ir_dims_range(0, factors->type.rank);
    factors = ir_convert(builder, factors, x->type.dtype);
    return ir_binary(builder, op, x,
                     ir_broadcast(builder, factors, ir_shape(x->type), ir_dims_view(&batch)));
}

static ir_value *triangular_factor(ir_builder *builder, ir_value *a) {
    int rank = a->type.rank;
    ir_value *packed = ir_build(builder, &(ir_request){IR_QR, IR_VALUES(a), NULL})->results.at[0];
    ir_value *top = first_lines(builder, packed, rank - 2, a->type.dims[rank - 1]);
    return zero_unless(builder, triangle(builder, top, IR_LE), top);
}

static bool can_do_less(const ir_node *node, const int *uses) {
    return has_unused_vectors(node, uses) || is_tall_with_unused_left_vectors(node, uses);
}

static bool drop_vectors(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                         ir_value **results) {
    ir_builder *builder = rewriter->builder;
    const int *uses = rewriter->user;
    if (!can_do_less(node, uses)) return false;
    ir_value *a = operands.at[0], *factors = NULL;
    if (is_tall_with_unused_left_vectors(node, uses)) {
        factors = lifting_factors(builder, a);
        a = triangular_factor(builder, by_factors(builder, IR_MULTIPLY, a, factors));
    }
    bool keeps_right = node->results.count > 1 && !has_unused_vectors(node, uses);
    ir_request request = {node->op, IR_VALUES(a),
                          &IR_INTS(keeps_right ? VECTORS_THIN : VECTORS_NONE), .spmd = NULL};
    ir_values kept = ir_build(builder, &request)->results;
    results[0] = kept.at[0];
    if (factors) results[0] = by_factors(builder, IR_DIVIDE, results[0], factors);
    for (int i = 1; i < node->results.count; i++)
        results[i] = ir_fill_int(builder, node->results.at[i]->type, 0);
    if (keeps_right) results[2] = kept.at[2];
    return true;
}

static bool holds_unused_vectors(const ir_region *region, const int *uses) {
    EACH (n, region->nodes) {
        const ir_node *node = region->nodes.at[n];
        if (can_do_less(node, uses)) return true;
        for (int r = 0; r < node->region_count; r++)
            if (holds_unused_vectors(node->regions[r], uses)) return true;
    }
    return false;
}

const ir_module *drop_unused_vectors(const ir_module *module) {
    int *uses = ir_count_uses(module);
    if (!holds_unused_vectors(module->main, uses)) return module;
    return ir_rewrite(module, drop_vectors, uses);
}
