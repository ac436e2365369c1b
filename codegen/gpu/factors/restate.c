/* Writes a factorisation or a solve of small matrices as weft.panels. */
#include "codegen/gpu/factors/factors.h"

#include "ir/expand/linalg/factor.h"
#include "support/integer.h"

#include <string.h>

typedef struct {
    int count;
    ir_type at[4];
} type_list;

static void add_parts(type_list *types, const ir_value *like, ir_ints shape) {
    for (int part = 0; part < (is_complex(like) ? 2 : 1); part++)
        types->at[types->count++] = ir_tensor(dtype_part(like->type.dtype), shape);
}

/* Its results are of the last operand's type, and then those of `more`. */
static ir_values run_job(ir_builder *b, factor_plan plan, ir_values operands, type_list more) {
    ir_value *parts[6];
    int count = 0;
    EACH (i, operands) {
        ir_value *x = operands.at[i];
        complex_pair z = is_complex(x) ? parts_of(b, x) : (complex_pair){x, NULL};
        parts[count++] = z.real;
        if (z.imaginary) parts[count++] = z.imaginary;
    }
    plan.parts = count / operands.count;
    const ir_value *subject = operands.at[operands.count - 1];
    type_list types = {0};
    add_parts(&types, subject, ir_shape(subject->type));
    EACH (i, more) types.at[types.count++] = more.at[i];
    int64_t numbers[sizeof plan / sizeof(int64_t)];
    memcpy(numbers, &plan, sizeof plan);
    ir_ints attribute = {COUNT_OF(numbers), numbers};
    ir_request request = {
        IR_PANELS, {count, parts}, &attribute, .type_count = types.count, .types = types.at};
    return ir_build(b, &request)->results;
}

static ir_value *whole(ir_builder *b, const ir_value *like, ir_value *const *parts) {
    return is_complex(like) ? join_parts(b, (complex_pair){parts[0], parts[1]}) : parts[0];
}

static ir_value *solve(ir_rewriter *rewriter, ir_value *a, ir_value *sides, triangle_form form) {
    factor_plan plan = {FACTOR_SOLVE, .is_transposed = form.is_transposed,
                        .has_unit_diagonal = form.has_unit_diagonal, .is_backward = form.is_upper};
    ir_builder *b = rewriter->builder;
    return whole(b, a, run_job(b, plan, IR_VALUES(a, sides), (type_list){0}).at);
}

static ir_value *cholesky(ir_rewriter *rewriter, ir_value *a) {
    ir_builder *b = rewriter->builder;
    return whole(b, a, run_job(b, (factor_plan){FACTOR_CHOLESKY}, IR_VALUES(a), (type_list){0}).at);
}

static lu_factors lu(ir_rewriter *rewriter, ir_value *a) {
    ir_builder *b = rewriter->builder;
    int64_t batch = a->type.dims[BATCH], steps = min_i64(row_count(a), column_count(a));
    type_list orders = {2,
                        {ir_tensor(WF_I32, IR_INTS(batch, steps, 1)),
                         ir_tensor(WF_I32, IR_INTS(batch, row_count(a), 1))}};
    ir_values made = run_job(b, (factor_plan){FACTOR_LU}, IR_VALUES(a), orders);
    return (lu_factors){whole(b, a, made.at), made.at[made.count - 2], made.at[made.count - 1]};
}

static qr_factors qr(ir_rewriter *rewriter, ir_value *a) {
    ir_builder *b = rewriter->builder;
    ir_ints column = IR_INTS(a->type.dims[BATCH], min_i64(row_count(a), column_count(a)), 1);
    type_list scales = {0};
    add_parts(&scales, a, column);
    ir_values made = run_job(b, (factor_plan){FACTOR_QR}, IR_VALUES(a), scales);
    ir_value *factors = whole(b, a, made.at);
    return (qr_factors){factors, whole(b, a, made.at + scales.count)};
}

static ir_value *reflect(ir_rewriter *rewriter, ir_value *vectors, ir_value *scales, ir_value *x,
                         reflection_form form) {
    ir_builder *b = rewriter->builder;
    if (form.is_adjoint) scales = conjugate_of(b, scales);
    factor_plan plan = {FACTOR_REFLECT, .is_backward = !form.is_adjoint};
    return whole(b, x, run_job(b, plan, IR_VALUES(vectors, scales, x), (type_list){0}).at);
}

static bool restate(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                    ir_value **results) {
    static const factor_methods by_teams = {solve, cholesky, lu, qr, reflect};
    factor_with(&by_teams, rewriter, node, operands, results);
    return true;
}

/* Expanded, such a batch can stay in its loop's persistent kernel, which saves more. */
static bool is_part_of_a_trip(const ir_node *node, int64_t batch, int64_t side) {
    enum { LONGEST_SIDE = 8, LEAST_BATCH = 2, MOST_BATCH = 4096 };
    bool is_nested = node->results.at[0]->region->depth > 0;
    return is_nested && side <= LONGEST_SIDE && batch >= LEAST_BATCH && batch <= MOST_BATCH;
}

static bool accepts(const codegen_target *target, const ir_node *node) {
    enum { SPARE_BYTES = 1 << 10 }; /* for rounding each array up */
    if (!is_factorization(node->op) || !ir_elements(node->results.at[0]->type)) return false;
    int64_t bytes = SPARE_BYTES, longest = 0, batch = 0;
    EACH (i, node->operands) {
        if (node->op == IR_REFLECT && i == 1) continue; /* the scales count as a column */
        ir_type type = node->operands.at[i]->type;
        int64_t rows = type.dims[type.rank - 2], columns = type.dims[type.rank - 1];
        int64_t side = max_i64(rows, columns), size = max_i64(dtype_size(type.dtype), 4);
        if (side > target->costs.grid.block_shared_bytes || !rows || !columns) return false;
        /* Either may be transposed, and have two columns of results beside it. */
        bytes += (rows * columns + 3 * side) * size;
        longest = max_i64(longest, side);
        batch = ir_elements(type) / (rows * columns);
    }
    return bytes <= target->costs.grid.block_shared_bytes &&
           !is_part_of_a_trip(node, batch, longest);
}

static demand wants(const ir_node *node, int position) {
    (void)node, (void)position;
    return WANTED_ONCE;
}

const kernel_op gpu_factors = {.op = IR_PANELS,
                               .accepts = accepts,
                               .restate = restate,
                               .wants = wants,
                               .emit = gpu_emit_factors};
