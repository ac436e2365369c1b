/* Writes a factorisation or a solve as weft.panels, between the ops that pack and unpack them. */
#include "codegen/cpu/panels/panels.h"

#include "codegen/cpu/cpu.h"
#include "codegen/cpu/panels/views.h"
#include "codegen/lower/lower.h"
#include "ir/expand/linalg/factor.h"
#include "support/integer.h"

/* Measured on Zen 5, with f32 and f64 matrices in batches of 1 to 100,000. */
enum {
    MOST_ACROSS_ELEMENTS = 1024, /* of one matrix, counting both parts */
    MOST_ACROSS_SIDES = 12,      /* of a solve; more fill the vectors by themselves */
    LEAST_ACROSS_BATCH = 4,
    LEAST_SHARED_PANELS = 6, /* with fewer, one thread factors a matrix */
    LEAST_SHARED_BATCH = 16, /* from which threads share whole matrices */
    STEPS_WANTED = 16,       /* more make the threads wait, and each passes over the matrix */
    MOST_STEP_PANELS = 8,
    LEAST_STORED_COLUMNS = 16, /* from which a transposition is worth a pass of its own */
    SOUGHT_DEPTH = 6,          /* ops, within which one is found */
    /* From which one panel of reflectors is applied whole, to save passes over the matrix. */
    LEAST_BLOCKED_ROWS = 200,
    LEAST_BLOCKED_COLUMNS = 4,
};

/* How one batch of matrices is cut up. */
typedef struct {
    int64_t batch, matrices; /* the second is those of a group */
    int64_t width, tile_rows;
} cutting;

static int64_t lanes_for(const codegen_target *target, const ir_value *x) {
    return target->vector_bytes / dtype_size(dtype_part(x->type.dtype));
}

static int64_t power_of_two_for(int64_t count, int64_t most) {
    while (most / 2 >= count) most /= 2;
    return most;
}

/* A tile's sums, a row of its right side and a factor take nearly all the registers. */
static int64_t tile_cells(const codegen_target *target, const ir_value *x) {
    return is_complex(x) || !target_has(target, HAS_FMA) ? 2 : 3;
}

static int64_t tile_rows(const codegen_target *target, const ir_value *x) {
    return target->vector_registers / (is_complex(x) ? 8 : 4);
}

/* Vectors across a group do half as much work again, and pay for that with no idle lanes and few
 * waits. So the more lanes they fill, the wider the matrices may be. */
static int64_t matrices_in_group(const codegen_target *target, const ir_value *a) {
    int64_t batch = a->type.dims[BATCH], lanes = power_of_two_for(batch, lanes_for(target, a));
    int64_t parts = is_complex(a) ? 2 : 1, columns = column_count(a);
    bool is_narrow = columns <= min_i64(2 * lanes + 8, MOST_CELLS / parts);
    bool is_small = is_narrow && row_count(a) <= MOST_ACROSS_ELEMENTS / (parts * columns);
    return is_small && batch >= LEAST_ACROSS_BATCH ? lanes : 1;
}

/* Into panels as wide as a tile, or narrower if that takes no more of them. */
static cutting cut_for_tiles(const codegen_target *target, const ir_value *x, int64_t matrices) {
    int64_t columns = column_count(x), cell_columns = 1;
    if (matrices == 1) cell_columns = power_of_two_for(columns, lanes_for(target, x));
    int64_t count = ceil_divide(columns, cell_columns);
    count = ceil_divide(count, ceil_divide(count, tile_cells(target, x)));
    return (cutting){x->type.dims[BATCH], matrices, count * cell_columns, tile_rows(target, x)};
}

/* A matrix of up to two tiles' width is one panel, and needs no products. */
static cutting cut_for_factors(const codegen_target *target, const ir_value *a, int64_t matrices) {
    cutting cut = cut_for_tiles(target, a, matrices);
    int64_t columns = column_count(a), lanes = power_of_two_for(columns, lanes_for(target, a));
    if (matrices > 1)
        cut.width = columns;
    else if (columns <= 2 * cut.width)
        cut.width = round_up(columns, lanes);
    cut.tile_rows = gcd_i64(cut.tile_rows, cut.width);
    return cut;
}

static ir_value *padded_to(ir_builder *b, ir_value *x, int dimension, int64_t size) {
    return zero_padded(b, x, dimension, 0, size - x->type.dims[dimension]);
}

/* Whether the elementwise ops that make x read something down its columns. */
static bool reads_transposed(const ir_value *x, int depth) {
    if (!x->node || !depth) return false;
    if (x->node->op == IR_TRANSPOSE) {
        ir_ints order = x->node->attrs[TRANSPOSE_PERMUTATION];
        const ir_type given = x->node->operands.at[0]->type;
        return order.at[order.count - 1] != order.count - 1 && given.dims[given.rank - 1] > 1;
    }
    if (ir_class_of(x->node) != CLASS_ELEMENTWISE && x->node->op != IR_RESHAPE) return false;
    EACH (i, x->node->operands)
        if (reads_transposed(x->node->operands.at[i], depth - 1)) return true;
    return false;
}

static ir_value *stored(ir_builder *b, ir_value *x) {
    if (!is_complex(x)) return build_store(b, x);
    complex_pair parts = parts_of(b, x);
    parts.real = build_store(b, parts.real);
    return join_parts(b, (complex_pair){parts.real, build_store(b, parts.imaginary)});
}

/* The two sides of a transposition: the matrices of a group go last. */
static ir_value *packed(ir_builder *b, ir_value *x, cutting cut, int64_t rows) {
    int64_t groups = ceil_divide(cut.batch, cut.matrices);
    int64_t panels = ceil_divide(column_count(x), cut.width);
    /* Behind padding, a transposition would be a gather for each vector. */
    bool is_padded = rows != row_count(x) || column_count(x) % cut.width;
    if (is_padded && column_count(x) >= LEAST_STORED_COLUMNS && reads_transposed(x, SOUGHT_DEPTH))
        x = stored(b, x);
    x = padded_to(b, padded_to(b, x, BATCH, groups * cut.matrices), ROWS, rows);
    x = padded_to(b, x, COLUMNS, panels * cut.width);
    x = ir_reshape(b, x, IR_INTS(groups, cut.matrices, rows, panels, 1, cut.width));
    x = ir_transpose(b, x, IR_INTS(0, 3, 2, 4, 5, 1));
    if (!is_complex(x)) return x;
    complex_pair parts = parts_of(b, x);
    return joined(b, PART_DIM, parts.real, parts.imaginary);
}

static ir_value *unpacked(ir_builder *b, ir_value *x, int64_t batch, int64_t rows,
                          int64_t columns) {
    x = first_lines(b, x, ROW_DIM, rows);
    if (x->type.dims[PART_DIM] > 1) {
        ir_value *real = first_lines(b, x, PART_DIM, 1);
        x = join_parts(b, (complex_pair){real, lines_from(b, x, PART_DIM, 1)});
    }
    const int64_t *dims = x->type.dims;
    x = ir_reshape(
        b, ir_transpose(b, x, IR_INTS(0, 5, 2, 1, 3, 4)),
        IR_INTS(dims[GROUP_DIM] * dims[MATRIX_DIM], rows, dims[PANEL_DIM] * dims[COLUMN_DIM]));
    return first_lines(b, first_lines(b, x, BATCH, batch), COLUMNS, columns);
}

static ir_values run_job(ir_builder *b, const panels_plan *plan, ir_values written,
                         ir_values read) {
    ir_type types[2];
    EACH (i, written) types[i] = written.at[i]->type;
    ir_ints attribute = {sizeof *plan / sizeof(int64_t), &plan->job};
    ir_request request = {IR_PANELS, ir_join_values(b->module->memory, written, read), &attribute,
                          .type_count = written.count, .types = types};
    return ir_build(b, &request)->results;
}

/* Tiles may pass the last row, and so may the square at the top of a panel. */
static int64_t rows_with_room(cutting cut, const ir_value *a) {
    int64_t rows = row_count(a), columns = column_count(a);
    return round_up(max_i64(rows, round_up(min_i64(rows, columns), cut.width)), cut.tile_rows);
}

typedef struct {
    cutting cut;
    panels_plan plan;
    ir_value *panels, *beside; /* the second is the pivots or the notes */
} factorization;

static factorization begin_factoring(ir_rewriter *rewriter, panels_job job, ir_value *a) {
    const codegen_target *target = target_of(rewriter);
    cutting cut = cut_for_factors(target, a, matrices_in_group(target, a));
    int64_t rows = column_count(a) > cut.width ? rows_with_room(cut, a) : row_count(a);
    ir_value *panels = packed(rewriter->builder, a, cut, rows);
    int64_t count = panels->type.dims[PANEL_DIM];
    panels_plan plan = {job, row_count(a), min_i64(row_count(a), column_count(a)), cut.tile_rows,
                        .step_panels = count};
    if (count >= LEAST_SHARED_PANELS && cut.batch < LEAST_SHARED_BATCH)
        plan.step_panels = clamp_i64(count / STEPS_WANTED, 1, MOST_STEP_PANELS);
    return (factorization){cut, plan, panels, NULL};
}

static bool has_several_panels(const factorization *f) {
    return f->panels->type.dims[PANEL_DIM] > 1;
}

static void run_steps(ir_builder *b, factorization *f) {
    int64_t each = f->plan.step_panels, panels = f->panels->type.dims[PANEL_DIM];
    int64_t steps = ceil_divide(ceil_divide(f->plan.diagonal, f->cut.width), each);
    if (panels > steps * each) steps++; /* to apply the last of a wide matrix to the rest */
    ir_values state = IR_VALUES(f->panels, f->beside);
    if (!f->beside) state.count = 1;
    if (steps == 1) {
        state = run_job(b, &f->plan, state, IR_VALUES(index_constant(b, 0)));
    } else {
        counted_loop loop = begin_counting(b, steps, state);
        state.at = loop.state;
        state = end_counting(b, &loop, run_job(b, &f->plan, state, IR_VALUES(loop.index)));
    }
    f->panels = state.at[0];
    if (f->beside) f->beside = state.at[1];
}

static void tidy_up(ir_builder *b, factorization *f, panels_job job) {
    f->plan.job = job;
    if (has_several_panels(f))
        f->panels = run_job(b, &f->plan, IR_VALUES(f->panels), IR_VALUES(f->beside)).at[0];
}

static ir_value *unpacked_like(ir_builder *b, ir_value *panels, const ir_value *like) {
    return unpacked(b, panels, like->type.dims[BATCH], row_count(like), column_count(like));
}

static ir_value *undefined(ir_builder *b, ir_type type) {
    return build_lowered(b, IR_UNDEFINED, (ir_values){0}, NULL, type);
}

static ir_value *cholesky(ir_rewriter *rewriter, ir_value *a) {
    factorization f = begin_factoring(rewriter, JOB_CHOLESKY, a);
    run_steps(rewriter->builder, &f);
    return unpacked_like(rewriter->builder, f.panels, a);
}

static lu_factors lu(ir_rewriter *rewriter, ir_value *a) {
    ir_builder *b = rewriter->builder;
    factorization f = begin_factoring(rewriter, JOB_LU, a);
    int64_t groups = f.panels->type.dims[GROUP_DIM], count = f.plan.diagonal;
    f.beside = undefined(b, ir_tensor(WF_I32, IR_INTS(groups, count, f.cut.matrices)));
    run_steps(b, &f);
    tidy_up(b, &f, JOB_LATE_SWAPS);
    ir_value *pivots = ir_reshape(b, f.beside, IR_INTS(groups, 1, count, 1, 1, f.cut.matrices));
    pivots = unpacked(b, pivots, f.cut.batch, count, 1);
    return (lu_factors){unpacked_like(b, f.panels, a), pivots,
                        permutation_of_pivots(b, pivots, row_count(a))};
}

static qr_factors qr(ir_rewriter *rewriter, ir_value *a) {
    ir_builder *b = rewriter->builder;
    factorization f = begin_factoring(rewriter, JOB_QR, a);
    ir_dims shape = ir_dims_of(ir_shape(f.panels->type));
    shape.at[ROW_DIM] = NOTED_PRODUCTS + (has_several_panels(&f) ? 2 * f.cut.width : 0);
    ir_type notes = ir_tensor(f.panels->type.dtype, ir_dims_view(&shape));
    /* Past the end of the diagonal, zeros stand for reflectors that do nothing. */
    f.beside = has_several_panels(&f) ? ir_fill_int(b, notes, 0) : undefined(b, notes);
    run_steps(b, &f);
    tidy_up(b, &f, JOB_CORNERS);
    ir_value *scales = unpacked(b, f.beside, f.cut.batch, 1, f.plan.diagonal);
    return (qr_factors){unpacked_like(b, f.panels, a), matrix_transpose(b, scales)};
}

static ir_value *as_one_panel(ir_builder *b, ir_value *x, cutting cut) {
    cut.width = column_count(x);
    return packed(b, x, cut, row_count(x));
}

static ir_value *solve(ir_rewriter *rewriter, ir_value *a, ir_value *sides, triangle_form form) {
    ir_builder *b = rewriter->builder;
    const codegen_target *target = target_of(rewriter);
    int64_t size = row_count(a);
    int64_t matrices = min_i64(matrices_in_group(target, a), matrices_in_group(target, sides));
    if (column_count(sides) > MOST_ACROSS_SIDES) matrices = 1;
    cutting cut = cut_for_tiles(target, sides, matrices);
    /* Every panel reads the whole triangle, and does that sooner along its rows. */
    if (form.is_transposed && column_count(sides) > 2 * cut.width) {
        a = matrix_transpose(b, a);
        form.is_transposed = false;
    }
    cut.tile_rows = ceil_divide(size, ceil_divide(size, cut.tile_rows));
    panels_plan plan = {JOB_SOLVE,
                        size,
                        size,
                        cut.tile_rows,
                        .is_backward = form.is_upper,
                        .is_transposed = form.is_transposed,
                        .has_unit_diagonal = form.has_unit_diagonal};
    if (form.is_upper) sides = ir_reverse(b, sides, IR_INTS(ROWS));
    ir_value *x = packed(b, sides, cut, round_up(size, cut.tile_rows));
    x = run_job(b, &plan, IR_VALUES(x), IR_VALUES(as_one_panel(b, a, cut))).at[0];
    x = unpacked_like(b, x, sides);
    return form.is_upper ? ir_reverse(b, x, IR_INTS(ROWS)) : x;
}

/* Below the row of scales, each panel's products of its vectors, with the scales on the diagonal.
 */
static ir_value *with_products(ir_builder *b, ir_value *scales, ir_value *vectors, int64_t width) {
    int64_t batch = vectors->type.dims[BATCH], panels = ceil_divide(column_count(vectors), width);
    vectors = ir_reshape(b, padded_to(b, vectors, COLUMNS, panels * width),
                         IR_INTS(batch, row_count(vectors), panels, width));
    ir_value *products = ir_dot(b, conjugate_of(b, vectors), vectors, IR_INTS(0, 2), IR_INTS(0, 2),
                                IR_INTS(1), IR_INTS(1));
    scales = padded_to(b, scales, COLUMNS, panels * width);
    ir_value *diagonal =
        spread_like(b, ir_reshape(b, scales, IR_INTS(batch, panels, 1, width)), products);
    products = ir_select(b, triangle(b, products, IR_EQ), diagonal, products);
    products = ir_reshape(b, ir_transpose(b, products, IR_INTS(0, 2, 1, 3)),
                          IR_INTS(batch, width, panels * width));
    return joined(b, ROWS, scales, products);
}

static ir_value *reflect(ir_rewriter *rewriter, ir_value *vectors, ir_value *scales, ir_value *x,
                         reflection_form form) {
    ir_builder *b = rewriter->builder;
    const codegen_target *target = target_of(rewriter);
    int64_t matrices = min_i64(matrices_in_group(target, vectors), matrices_in_group(target, x));
    cutting vector_cut = cut_for_factors(target, vectors, matrices);
    cutting cut = cut_for_tiles(target, x, matrices);
    int64_t rows = row_count(x);
    ir_value *notes = matrix_transpose(b, form.is_adjoint ? conjugate_of(b, scales) : scales);
    bool is_long = rows >= LEAST_BLOCKED_ROWS && column_count(x) >= LEAST_BLOCKED_COLUMNS &&
                   column_count(vectors) >= LEAST_BLOCKED_COLUMNS;
    if (column_count(vectors) > vector_cut.width || (is_long && matrices == 1)) {
        notes = with_products(b, notes, vectors, vector_cut.width);
        rows = rows_with_room(vector_cut, vectors);
    }
    panels_plan plan = {JOB_REFLECT,
                        row_count(x),
                        column_count(vectors),
                        vector_cut.tile_rows,
                        .is_backward = !form.is_adjoint,
                        .is_triangular = form.is_triangular};
    ir_values read = IR_VALUES(packed(b, vectors, vector_cut, rows),
                               packed(b, notes, vector_cut, row_count(notes)));
    return unpacked_like(b, run_job(b, &plan, IR_VALUES(packed(b, x, cut, rows)), read).at[0], x);
}

static bool restate(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                    ir_value **results) {
    static const factor_methods on_panels = {solve, cholesky, lu, qr, reflect};
    factor_with(&on_panels, rewriter, node, operands, results);
    return true;
}

static bool accepts(const codegen_target *target, const ir_node *node) {
    (void)target;
    return is_factorization(node->op);
}

const kernel_op cpu_panels = {.op = IR_PANELS,
                              .accepts = accepts,
                              .restate = restate,
                              .updates_in_place = true,
                              .emit = emit_panels};
