/* Recognises the contractions that a BLAS can do as they stand. */
#include "codegen/gpu/gpu.h"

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

bool gpu_plain_matmul(arena *memory, const fusion *fused, const stage *s, program_matmul *matmul,
                      const ir_value **buffers) {
    const grid_costs *costs = &fused->target->costs.grid;
    if (s->kernel_op != &gpu_contraction || s->outputs.count != 1) return false;
    ir_type rhs = s->node->operands.at[1]->type;
    const ir_value *product = s->node->results.at[0];
    const ir_value *output = buffers[2] = s->outputs.at[0];
    bool is_narrowed = ir_is(output, IR_CONVERT) && output->type.dtype == rhs.dtype &&
                       stored_origin(output->node->operands.at[0]) == product;
    if (!dtype_is(rhs.dtype, KIND_FLOAT) || (output != product && !is_narrowed)) return false;
    *matmul = (program_matmul){
        rhs.dtype,       output->type.dtype, s->node->attrs[CONTRACT_TILING].at[TILING_ALLOWS_TF32],
        s->domain.at[0], s->domain.at[1],    s->domain.at[2],
        .k = rhs.dims[2]};
    if (matmul->m < costs->library_side_elements || matmul->n < costs->library_side_elements ||
        (double)ir_elements(product->type) * (double)matmul->k <
            (double)costs->library_multiply_adds)
        return false;
    evaluator *e = evaluator_create(memory, fused, s);
    return describe(e, 0, &matmul->a, &buffers[0]) && describe(e, 1, &matmul->b, &buffers[1]);
}
