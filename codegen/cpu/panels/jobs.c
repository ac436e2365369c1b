/* The kernel of weft.panels. A factorisation takes each panel in turn, applies every earlier one to
 * it, and finishes it. To share that among threads it goes in steps: one thread finishes the next
 * few panels, while the others apply those of the step before to all the rest. Each panel meets the
 * same arithmetic in the same order, whoever does it. */
#include "codegen/cpu/panels/panels.h"

#include "codegen/cpu/cpu.h"
#include "codegen/cpu/panels/columns.h"
#include "codegen/cpu/panels/products.h"
#include "support/integer.h"

#include <string.h>

typedef struct {
    evaluator *e;
    kernel *k;
    const ir_node *node;
    panels_plan plan;
    int tile_rows;
    int64_t groups, panels, width; /* of the first operand */
    k_value *group;
} job;

static k_value *constant(const job *j, int64_t n) {
    return k_index(j->k, n);
}

static k_value *times(k_value *x, int64_t n) {
    return k_mul(x, k_index(x->owner, n));
}

static k_value *plus(k_value *x, int64_t n) {
    return k_add(x, k_index(x->owner, n));
}

static const ir_value *array_of(const job *j, int operand) {
    ir_values results = j->node->results;
    return operand < results.count ? results.at[operand] : j->node->operands.at[operand];
}

static view panel_of(const job *j, int operand, k_value *panel) {
    const ir_value *array = array_of(j, operand);
    const int64_t *dims = array->type.dims;
    int64_t part_step = dims[COLUMN_DIM] * dims[MATRIX_DIM];
    view x = {.dtype = array->type.dtype,
              .row_step = dims[PART_DIM] * part_step,
              .column_step = dims[MATRIX_DIM],
              .part_step = dims[PART_DIM] > 1 ? part_step : 0,
              .element_lanes = (int)dims[MATRIX_DIM]};
    int64_t lanes = j->k->target->vector_bytes / dtype_size(x.dtype);
    x.cell_lanes = x.element_lanes > 1 ? x.element_lanes : (int)gcd_i64(part_step, lanes);
    x.cells = (int)(part_step / x.cell_lanes);
    k_value *place = k_add(times(j->group, dims[PANEL_DIM]), panel);
    x.start =
        k_advance(x.dtype, evaluator_buffer(j->e, array), times(place, dims[ROW_DIM] * x.row_step));
    return x;
}

static view pivots_of(const job *j) {
    const ir_value *array = array_of(j, 1);
    int64_t lanes = array->type.dims[2];
    k_value *offset = times(j->group, array->type.dims[1] * lanes);
    return (view){k_advance(WF_I32, evaluator_buffer(j->e, array), offset), WF_I32,
                  .row_step = lanes, .element_lanes = (int)lanes};
}

static void apply_swaps(const job *j, view x, k_value *first, k_value *end) {
    k_value *row = k_for(first, k_min(end, constant(j, j->plan.diagonal)), 1);
    swap_rows(x, row, k_convert(read_element(view_at_row(pivots_of(j), row), 0, 0).real, WF_I64));
    k_end(j->k);
}

static void apply_cholesky(const job *j, view x, view done, k_value *diagonal_row) {
    view beside = view_in_scratch(x, j->width), top = view_adjoint(view_at_row(done, diagonal_row));
    k_value *row = k_for(constant(j, 0), constant(j, j->width), 1);
    for (int64_t column = 0; column < j->width; column++)
        write_element(view_at_row(beside, row), 0, column,
                      read_element(view_at_row(top, row), 0, column));
    k_end(j->k);
    subtract_product(x, done, beside, diagonal_row, constant(j, j->plan.rows),
                     constant(j, j->width), j->tile_rows);
}

static void apply_lu(const job *j, view x, view done, k_value *first_row) {
    k_value *below = plus(first_row, j->width);
    apply_swaps(j, x, first_row, below);
    view top = view_at_row(x, first_row);
    substitute(top, view_at_row(done, first_row), j->width, DIAGONAL_IS_ONE, j->tile_rows);
    subtract_product(x, done, top, below, constant(j, j->plan.rows), constant(j, j->width),
                     j->tile_rows);
}

/* The result is x - V y. Row k of y is scale k times the product of vector k with x as the earlier
 * reflectors left it, and that is a triangular system in the vectors' products with each other. */
static void apply_reflectors(const job *j, view x, view vectors, view notes, k_value *first_row) {
    enum { RUN_ROWS = 64 }; /* which stay in L1 from one tile of y to the next */
    int64_t count = view_width(vectors);
    k_value *zero = constant(j, 0), *end = constant(j, j->plan.rows), *all = constant(j, count);
    view y = view_in_scratch(x, count);
    cells none = zero_row(x);
    store_row(view_at_row(y, k_for(zero, all, 1)), 0, &none);
    k_end(j->k);

    k_value *start = k_for(first_row, end, RUN_ROWS);
    subtract_product(y, view_adjoint(view_at_row(vectors, start)), view_at_row(x, start), zero, all,
                     k_min(k_sub(end, start), constant(j, RUN_ROWS)), j->tile_rows);
    k_end(j->k);
    view row = view_at_row(y, k_for(zero, all, 1));
    cells negated = load_row(row, 0);
    EACH (i, negated) negated.at[i] = number_negated(negated.at[i]);
    store_row(row, 0, &negated);
    k_end(j->k);

    view system = view_at_row(notes, constant(j, NOTED_PRODUCTS)), unknowns = y;
    if (j->plan.is_backward) {
        system = view_reversed(system, count);
        unknowns = view_rows_reversed(y, count);
    }
    substitute(unknowns, system, count, DIAGONAL_MULTIPLIES, j->tile_rows);
    subtract_product(x, vectors, y, first_row, end, all, j->tile_rows);
}

static void apply_panel(const job *j, k_value *source, k_value *target) {
    view x = panel_of(j, 0, target), done = panel_of(j, 0, source);
    k_value *first_row = times(source, j->width);
    if (j->plan.job == JOB_CHOLESKY) apply_cholesky(j, x, done, times(target, j->width));
    if (j->plan.job == JOB_LU) apply_lu(j, x, done, first_row);
    if (j->plan.job == JOB_QR) apply_reflectors(j, x, done, panel_of(j, 1, source), first_row);
}

static view corner_of(const job *j, k_value *panel) {
    return view_at_row(panel_of(j, 1, panel), constant(j, NOTED_PRODUCTS + j->width));
}

/* Products need the vectors whole, with their zeros and ones. */
static void set_corner_aside(const job *j, view top, k_value *panel) {
    k_value *row = k_for(constant(j, 0), constant(j, j->width), 1);
    view own = view_at_row(top, row);
    cells values = load_row(own, 0);
    store_row(view_at_row(corner_of(j, panel), row), 0, &values);
    EACH (i, values)
        values.at[i] =
            number_select(cell_columns_are(own, i, IR_LT, row), values.at[i], view_zero(own));
    store_row(own, 0, &values);
    number one = {k_float(j->k, own.dtype, 1), view_zero(own).imaginary};
    write_element(view_at(top, row, row), 0, 0, one);
    k_end(j->k);
}

static void finish_panel(const job *j, k_value *panel) {
    k_value *first_row = times(panel, j->width);
    panel_part part = {
        view_at_row(panel_of(j, 0, panel), first_row), k_sub(constant(j, j->plan.rows), first_row),
        k_min(k_sub(constant(j, j->plan.diagonal), first_row), constant(j, j->width))};
    if (j->plan.job == JOB_CHOLESKY) cholesky_columns(part);
    if (j->plan.job == JOB_LU) lu_columns(part, view_at_row(pivots_of(j), first_row), first_row);
    if (j->plan.job != JOB_QR) return;
    qr_columns(part, panel_of(j, 1, panel), j->panels > 1);
    if (j->panels > 1) set_corner_aside(j, part.a, panel);
}

static int64_t panels_on_diagonal(const job *j, int64_t width) {
    return ceil_divide(j->plan.diagonal, width);
}

/* Unit 0 has the panels that the step finishes, and the others share what is left. */
static void factor_step(const job *j, k_value *unit, int64_t units) {
    k_value *zero = constant(j, 0), *panels = constant(j, j->panels);
    if (j->panels == 1) {
        finish_panel(j, zero);
        return;
    }
    int64_t each = j->plan.step_panels;
    const ir_value *step = j->node->operands.at[j->node->operands.count - 1];
    k_value *finished = times(k_convert(evaluate(j->e, step, NULL, NULL), WF_I64), each);
    k_value *leads = k_compare(IR_EQ, unit, zero);
    k_value *first = finished, *end = k_min(plus(finished, each), panels);
    if (units > 1) {
        k_value *left = k_sub(panels, end), *sharers = constant(j, units - 1);
        first = k_select(leads, first, k_add(end, k_div(k_mul(plus(unit, -1), left), sharers)));
        end = k_add(end, k_div(k_mul(unit, left), sharers));
    }
    k_value *sources = constant(j, panels_on_diagonal(j, j->width));
    k_value *target = k_for(first, end, 1);
    k_value *source = k_for(k_max(plus(finished, -each), zero),
                            k_min(k_select(leads, target, finished), sources), 1);
    apply_panel(j, source, target);
    k_end(j->k);
    k_if(k_and(leads, k_compare(IR_LT, target, sources)), false);
    finish_panel(j, target);
}

static void restore_corner(const job *j, k_value *panel) {
    k_if(k_compare(IR_LT, panel, constant(j, panels_on_diagonal(j, j->width))), false);
    k_value *row = k_for(constant(j, 0), constant(j, j->width), 1);
    cells values = load_row(view_at_row(corner_of(j, panel), row), 0);
    store_row(view_at_row(panel_of(j, 0, panel), k_add(times(panel, j->width), row)), 0, &values);
}

static void solve(const job *j, k_value *panel) {
    view x = panel_of(j, 0, panel), a = panel_of(j, 1, constant(j, 0));
    if (j->plan.is_transposed) a = view_adjoint(a);
    a.is_conjugate = false;
    if (j->plan.is_backward) a = view_reversed(a, j->plan.rows);
    diagonal_use diagonal = j->plan.has_unit_diagonal ? DIAGONAL_IS_ONE : DIAGONAL_DIVIDES;
    substitute(x, a, j->plan.rows, diagonal, j->tile_rows);
}

static void reflect(const job *j, k_value *panel) {
    const int64_t *vector_dims = array_of(j, 1)->type.dims;
    bool is_blocked = array_of(j, 2)->type.dims[ROW_DIM] > NOTED_PRODUCTS;
    int64_t at_once = is_blocked ? vector_dims[COLUMN_DIM] : 1;
    k_value *zero = constant(j, 0), *count = constant(j, j->plan.diagonal);
    /* Below the diagonal, later reflectors would meet only zeros. */
    if (j->plan.is_triangular) count = k_min(count, times(plus(panel, 1), j->width));
    count = k_div(plus(count, at_once - 1), constant(j, at_once));
    k_value *source = k_for(zero, count, 1);
    if (j->plan.is_backward) source = k_sub(plus(count, -1), source);
    view x = panel_of(j, 0, panel);
    if (is_blocked) {
        apply_reflectors(j, x, panel_of(j, 1, source), panel_of(j, 2, source),
                         times(source, at_once));
        return;
    }
    number scale = read_element(view_at(panel_of(j, 2, zero), zero, source), NOTED_SCALES, 0);
    reflect_once(view_at_row(x, source), view_at(panel_of(j, 1, zero), source, source), scale,
                 k_sub(constant(j, j->plan.rows), source));
}

static bool goes_in_steps(const job *j) {
    return j->plan.job == JOB_CHOLESKY || j->plan.job == JOB_LU || j->plan.job == JOB_QR;
}

/* Loops' bounds vary too much for k_cycles. Half of all pairs of a cell and a column meet, in a
 * multiply-add of about a cycle. */
static double estimated_cycles(const job *j) {
    ir_type type = array_of(j, 0)->type;
    double vectors = (double)ir_bytes(type) / j->k->target->vector_bytes;
    if (j->plan.job == JOB_LATE_SWAPS || j->plan.job == JOB_CORNERS) return vectors;
    vectors = (double)ir_elements(type) / panel_of(j, 0, constant(j, 0)).cell_lanes;
    int64_t columns = j->plan.diagonal;
    if (goes_in_steps(j)) columns = min_i64(columns, j->plan.step_panels * j->width);
    double passes = j->panels == 1 && j->plan.job != JOB_SOLVE ? 3 : 0.5;
    return vectors * (double)(type.dims[PART_DIM] * (columns + 2)) * passes;
}

stage_kernel emit_panels(arena *memory, const fusion *fused, const stage *s) {
    evaluator *e = evaluator_create(memory, fused, s);
    const int64_t *dims = s->node->results.at[0]->type.dims;
    job j = {e,
             e->k,
             s->node,
             .groups = dims[GROUP_DIM],
             .panels = dims[PANEL_DIM],
             .width = dims[COLUMN_DIM]};
    memcpy(&j.plan, s->node->attrs[PANELS_PLAN].at, sizeof j.plan);
    j.tile_rows = (int)j.plan.tile_rows;
    k_note(j.k, dims[MATRIX_DIM] > 1 ? "vectors across matrices" : "vectors along rows");

    int64_t units = goes_in_steps(&j) ? 1 + j.panels - j.plan.step_panels : j.panels;
    k_value *row = k_for(k_parameter(j.k, 0), k_parameter(j.k, 1), 1);
    j.group = j.groups > 1 ? k_div(row, constant(&j, units)) : constant(&j, 0);
    k_value *unit = units > 1 ? k_sub(row, times(j.group, units)) : constant(&j, 0);
    double cycles = estimated_cycles(&j);
    switch ((panels_job)j.plan.job) {
    case JOB_LATE_SWAPS:
        apply_swaps(&j, panel_of(&j, 0, unit), times(plus(unit, 1), j.width),
                    constant(&j, j.plan.diagonal));
        break;
    case JOB_CORNERS: restore_corner(&j, unit); break;
    case JOB_SOLVE: solve(&j, unit); break;
    case JOB_REFLECT: reflect(&j, unit); break;
    default: factor_step(&j, unit, units); break;
    }
    k_end_to(j.k, j.k->top);
    stage_kernel made = cpu_finish(e, j.groups * units, 1);
    made.rows.cycles = cycles;
    return made;
}
