/* Reductions and scans of values in registers. */
#include "codegen/registers/writer.h"

#include "ir/query.h"
#include "support/integer.h"

#include <math.h>

/* The operand's elements as rows, each of which makes one result, or one run of a scan. */
typedef struct {
    int rows, terms;
    int *places;       /* in the operand, of each term of each row */
    bool is_row_major; /* a row's terms are neighbours there */
} term_grid;

static term_grid grid_of(const loop_writer *w, const ir_node *node, ir_ints reduced) {
    ir_ints shape = ir_shape(node->operands.at[0]->type);
    int count = element_count(node->operands.at[0]);
    term_grid grid = {.terms = 1, .places = NEW_ARRAY(w->k->memory, int, count)};
    EACH (i, reduced) grid.terms *= (int)shape.at[reduced.at[i]];
    grid.rows = count / grid.terms;
    for (int at = 0; at < count; at++) {
        affine index[WF_MAX_RANK];
        affine_unflatten(&w->e->space, affine_constant(at), shape, index);
        int64_t row = 0, term = 0;
        EACH (d, shape) {
            int64_t *along = ir_ints_find(reduced, d) >= 0 ? &term : &row;
            *along = *along * shape.at[d] + index[d].constant;
        }
        grid.places[row * grid.terms + term] = at;
    }
    grid.is_row_major = grid.terms > 1 && grid.places[1] == 1;
    return grid;
}

/* Where a row's term goes among lanes that hold `width` terms of each, in the operand's order. */
static int lane_of(const term_grid *grid, int width, int row, int term) {
    return grid->is_row_major ? row * width + term : term * grid->rows + row;
}

/* Terms [first, first + width) of each row. */
static k_value **take_terms(const loop_writer *w, const term_grid *grid, k_value *const *elements,
                            int first, int width) {
    k_value **taken = new_elements(w, grid->rows * width);
    for (int row = 0; row < grid->rows; row++)
        for (int term = 0; term < width; term++)
            taken[lane_of(grid, width, row, term)] =
                elements[grid->places[row * grid->terms + first + term]];
    return taken;
}

static void reduce_in_turn(loop_writer *w, const ir_node *node, const term_grid *grid) {
    bool scans = node->op == IR_CUMULATIVE;
    int count = node->results.count;
    k_value ***in = NEW_ARRAY(w->k->memory, k_value **, 2 * count);
    k_value ***terms = NEW_ARRAY(w->k->memory, k_value **, count);
    k_value ***scanned = NEW_ARRAY(w->k->memory, k_value **, count);
    for (int i = 0; i < count; i++) {
        terms[i] = elements_of(w, node->operands.at[i]);
        scanned[i] = new_elements(w, grid->rows * grid->terms);
        in[i] = repeated(w, elements_of(w, node->operands.at[count + i])[0], grid->rows);
    }
    lane_op reducer = region_op(w, node);
    for (int step = 0; step < grid->terms; step++) {
        int term = scans && ir_attr(node, CUMULATIVE_REVERSE) ? grid->terms - 1 - step : step;
        for (int i = 0; i < count; i++) in[count + i] = take_terms(w, grid, terms[i], term, 1);
        apply_to_lanes(w, &reducer, grid->rows, in, in);
        for (int i = 0; i < count; i++)
            for (int row = 0; row < grid->rows; row++)
                scanned[i][grid->places[row * grid->terms + term]] = in[i][row];
    }
    for (int i = 0; i < count; i++)
        hold_elements(w, node->results.at[i], scans ? scanned[i] : in[i]);
}

/* A reduction that may be reordered. Each row has `width` partial results, which take in its terms
 * in turn, and are then combined in pairs. */
typedef struct {
    loop_writer *writer;
    term_grid grid;
    int factor_count; /* of a term: 2 if it is an absorbed product */
    k_value **factors[2];
    int width;
    k_value **partial;
} reordered;

/* In cycles, taking the steps' waits and their work to add up. */
static double estimate_width(const reordered *r, int width) {
    const loop_writer *w = r->writer;
    const instruction_costs *costs = &w->k->target->costs.instruction;
    int lanes = 1;
    if (w->packing >= PACK_ARRAYS) lanes = lanes_of_type(w->k->target, r->factors[0][0]->dtype);
    int count = r->grid.rows * width;
    double vectors = (double)ceil_divide(count, lanes);
    int shuffles = 0;
    for (int i = 0; i < r->factor_count && lanes > 1; i++) {
        k_value **first = take_terms(w, &r->grid, r->factors[i], 0, width);
        for (int at = 0; at < count; at += lanes)
            shuffles += k_pack_cost(first + at, (int)min_i64(lanes, count - at));
    }
    double step =
        costs->latency_cycles + vectors * costs->vector_cycles + shuffles * costs->shuffle_cycles;
    double cycles = step * (double)ceil_divide(r->grid.terms, width);
    if (lanes == 1) return cycles + log2(width) * costs->latency_cycles;
    double realigning = costs->shuffle_latency_cycles + vectors * costs->shuffle_cycles;
    if (r->grid.terms % width && r->grid.rows > 1) cycles += 2 * realigning;
    return cycles + log2(width) * (costs->latency_cycles + realigning);
}

static int choose_width(const reordered *r) {
    int best = 1;
    double least = estimate_width(r, best);
    for (int width = 2; width <= r->grid.terms; width *= 2) {
        double cycles = estimate_width(r, width);
        if (cycles >= least) continue;
        best = width;
        least = cycles;
    }
    return best;
}

/* Partial results [first, first + width) of each row. */
static k_value **take_partial(const reordered *r, int first, int width) {
    k_value **taken = new_elements(r->writer, r->grid.rows * width);
    for (int row = 0; row < r->grid.rows; row++)
        for (int term = 0; term < width; term++)
            taken[lane_of(&r->grid, width, row, term)] =
                r->partial[lane_of(&r->grid, r->width, row, first + term)];
    return taken;
}

static void apply_multiply_add(const lane_op *op, k_value *const *in, k_value **out) {
    (void)op;
    out[0] = k_fma(in[1], in[2], in[0]);
}

/* Adds terms from `first` on to the partial results: one to each, while there are any. */
static void take_in(reordered *r, const lane_op *op, int first) {
    int width = (int)min_i64(r->width, r->grid.terms - first);
    k_value **in[3] = {take_partial(r, 0, width)};
    for (int i = 0; i < r->factor_count; i++)
        in[1 + i] = take_terms(r->writer, &r->grid, r->factors[i], first, width);
    apply_to_lanes(r->writer, op, r->grid.rows * width, in, in);
    for (int row = 0; row < r->grid.rows; row++)
        for (int term = 0; term < width; term++)
            r->partial[lane_of(&r->grid, r->width, row, term)] =
                in[0][lane_of(&r->grid, width, row, term)];
}

static void add_products(reordered *r, k_value *init) {
    r->partial = new_elements(r->writer, r->grid.rows * r->width);
    k_value *neutral = k_float(r->writer->k, init->dtype, -0.0);
    for (int row = 0; row < r->grid.rows; row++)
        for (int term = 0; term < r->width; term++)
            r->partial[lane_of(&r->grid, r->width, row, term)] = term ? neutral : init;
    lane_op op = {apply_multiply_add, .input_count = 3, .output_count = 1, .cost = 1};
    for (int first = 0; first < r->grid.terms; first += r->width) take_in(r, &op, first);
}

/* As a maximum's or a minimum's init usually does not. */
static bool changes_result(const ir_node *node, k_value *init) {
    ir_op op = ir_combiner_op(node->regions[0]);
    if ((op != IR_MAXIMUM && op != IR_MINIMUM) || (init->dtype != WF_F32 && init->dtype != WF_F64))
        return true;
    return init != k_float(init->owner, init->dtype, op == IR_MAXIMUM ? -INFINITY : INFINITY);
}

static void reduce_reordered(loop_writer *w, const ir_node *node, term_grid grid) {
    const ir_value *terms = node->operands.at[0];
    bool has_products = absorbed_operand(w->e->fused, node) >= 0;
    reordered r = {w, grid, has_products ? 2 : 1};
    for (int i = 0; i < r.factor_count; i++)
        r.factors[i] = elements_of(w, has_products ? terms->node->operands.at[i] : terms);
    k_value *init = elements_of(w, node->operands.at[1])[0];
    lane_op reducer = region_op(w, node);
    r.width = choose_width(&r);
    if (has_products) {
        add_products(&r, init);
    } else {
        r.partial = take_terms(w, &grid, r.factors[0], 0, r.width);
        for (int first = r.width; first < grid.terms; first += r.width)
            take_in(&r, &reducer, first);
    }
    for (int half = r.width / 2; half; r.width = half, half /= 2) {
        k_value **halves[] = {take_partial(&r, 0, half), take_partial(&r, half, half)};
        apply_to_lanes(w, &reducer, grid.rows * half, halves, halves);
        r.partial = halves[0];
    }
    if (!has_products && changes_result(node, init)) {
        k_value **pair[] = {r.partial, repeated(w, init, grid.rows)};
        apply_to_lanes(w, &reducer, grid.rows, pair, pair);
    }
    hold_elements(w, node->results.at[0], r.partial);
}

void emit_held_reduction(loop_writer *w, const ir_node *node) {
    bool scans = node->op == IR_CUMULATIVE;
    term_grid grid =
        grid_of(w, node, node->attrs[scans ? CUMULATIVE_DIMENSION : REDUCE_DIMENSIONS]);
    if (scans || ir_combiner_op(node->regions[0]) == IR_OP_COUNT)
        reduce_in_turn(w, node, &grid);
    else
        reduce_reordered(w, node, grid);
}
