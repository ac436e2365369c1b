/* Recognises the contractions that a BLAS can do as they stand. */
#include "codegen/gpu/products/products.h"

#include "support/integer.h"

static affine counter(evaluator *e, int position, int64_t size) {
    return affine_of(&e->space, k_unknown(e->k, position), (interval){0, size - 1});
}

/* Whether the operand is a load of a matrix with unit stride one way, and if so how it lies. */
static bool describe(evaluator *e, int which, program_matrix *matrix, const ir_value **buffer) {
    const ir_value *operand = e->stage->node->operands.at[which];
    const int64_t *dims = operand->type.dims;
    affine index[4];
    for (int d = 0; d < 4; d++) index[d] = counter(e, d, dims[d]);
    int accesses = e->accesses.count;
    const k_value *element = evaluate(e, operand, index, NULL);
    if (element->op != K_LOAD || e->accesses.count != accesses + 1) return false;
    memory_access access = e->accesses.at[accesses];
    int rows = which ? 2 : 1;
    int64_t row_stride = affine_step(access.offset, index[rows]);
    int64_t column_stride = affine_step(access.offset, index[3]);
    *buffer = access.value;
    *matrix = (program_matrix){access.offset.constant, affine_step(access.offset, index[0]),
                               row_stride, column_stride};
    bool is_linear =
        access.offset.count == 2 + (matrix->batch_stride > 0) && matrix->batch_stride >= 0;
    return is_linear && ((column_stride == 1 && row_stride >= dims[3]) ||
                         (row_stride == 1 && column_stride >= dims[rows]));
}

/* Whether each line of a matrix of bytes starts at a whole word, as cuBLAS needs. */
static bool is_in_words(program_matrix matrix) {
    int64_t leading = max_i64(matrix.row_stride, matrix.column_stride);
    return (matrix.offset | matrix.batch_stride | leading) % 4 == 0;
}

/* A library's call is in no graph, so in a loop it must be long to repay the host's work. */
bool suits_library(const codegen_target *target, const product_facts *product) {
    const grid_costs *costs = &target->costs.grid;
    int64_t m = product->factors[LEFT_FACTOR].size, n = product->factors[RIGHT_FACTOR].size;
    bool is_float = dtype_is(product->factor, KIND_FLOAT) &&
                    (product->result == product->factor || product->result == product->sum);
    /* cuBLAS puts bytes on tensor cores only if both factors lie along the depth. */
    bool is_of_bytes = product->factor == WF_I8 && product->factors[LEFT_FACTOR].along_depth &&
                       product->factors[RIGHT_FACTOR].along_depth &&
                       (product->depth | m | n) % 4 == 0;
    int64_t least =
        product->is_in_loop ? costs->unfused_multiply_adds : costs->library_multiply_adds;
    return target_has(target, HAS_BLAS) && (is_float || is_of_bytes) &&
           min_i64(m, n) >= costs->library_side_elements && multiply_adds(product) >= (double)least;
}

bool gpu_plain_matmul(arena *memory, const fusion *fused, const stage *s, program_matmul *matmul,
                      const ir_value **buffers) {
    if (s->kernel_op != &gpu_contraction || s->outputs.count != 1) return false;
    product_facts product = facts_of_product(fused->target, s->node);
    buffers[2] = s->outputs.at[0];
    if (buffers[2] != s->node->results.at[0] || !suits_library(fused->target, &product))
        return false;
    *matmul = (program_matmul){.factor_dtype = product.factor,
                               .result_dtype = product.result,
                               .allows_tf32 = tiling_item(s->node, TILING_ALLOWS_TF32),
                               .batch = product.batch,
                               .m = product.factors[LEFT_FACTOR].size,
                               .n = product.factors[RIGHT_FACTOR].size,
                               .k = product.depth};
    evaluator *e = evaluator_create(memory, fused, s);
    if (!describe(e, 0, &matmul->a, &buffers[0]) || !describe(e, 1, &matmul->b, &buffers[1]))
        return false;
    return product.factor != WF_I8 || (is_in_words(matmul->a) && is_in_words(matmul->b));
}
