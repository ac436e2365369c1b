/* The columns of each row that its masks leave. A comparison with the column's position is solved
 * for it. Any other mask is evaluated, once for all the heads and layers that share it. */
#include "codegen/attention/terms.h"

#include "ir/query.h"
#include "ir/scalar.h"

#include <math.h>

/* So few numbers, that are so small, cannot overflow an i32. */
enum { MOST_LINE_STEPS = 3, LARGEST_POSITION = 1 << 26 };

/* An integer that is slope * column + offset, provided that `is_small`. */
typedef struct {
    int slope;
    ir_value *offset; /* an i32 in the region; NULL if the integer is no such thing */
    ir_value *is_small;
} line;

typedef struct {
    ir_value *first, *end;
    ir_value *holds; /* the condition on which those are right; NULL while nothing narrows them */
} column_range;

static ir_value *integer(ir_builder *b, wf_dtype dtype, int64_t number) {
    return ir_fill_int(b, (ir_type){.dtype = dtype}, number);
}

static line level_line(term_graph *graph, const term *t) {
    ir_builder *b = &graph->inside;
    ir_value *x = t->scalar, *limit = integer(b, x->type.dtype, LARGEST_POSITION);
    int64_t number;
    if (ir_splat_int(x, &number) && (number < -LARGEST_POSITION || number > LARGEST_POSITION))
        return (line){0};
    ir_value *is_small = ir_binary(b, IR_AND, ir_compare(b, IR_LE, x, limit),
                                   ir_compare(b, IR_GE, x, ir_unary(b, IR_NEGATE, limit)));
    if (ir_is(t->value, IR_IOTA) && ir_elements(t->value->type) <= LARGEST_POSITION)
        is_small = integer(b, WF_BOOL, 1);
    return (line){0, ir_convert(b, x, WF_I32), is_small};
}

static line combined(ir_builder *b, ir_op op, line x, line y) {
    if (!x.offset || !y.offset) return (line){0};
    return (line){x.slope + (op == IR_ADD ? y.slope : -y.slope),
                  ir_binary(b, op, x.offset, y.offset),
                  ir_binary(b, IR_AND, x.is_small, y.is_small)};
}

/* An iota, or the constant that stands for one in JAX's windows. */
static bool counts_up(const ir_value *x) {
    if (!ir_is(x, IR_CONSTANT)) return ir_is(x, IR_IOTA);
    const char *elements = x->node->data;
    for (int64_t i = 0; i < ir_elements(x->type); i++)
        if (scalar_to_int(x->type.dtype, elements + i * dtype_size(x->type.dtype)) != i)
            return false;
    return true;
}

static line line_of(term_graph *graph, const term *t, int steps_left) {
    ir_builder *b = &graph->inside;
    wf_dtype dtype = t->value->type.dtype;
    if (dtype != WF_I32 && dtype != WF_I64) return (line){0};
    if (!t->varies) return level_line(graph, t);
    if (t->view.count == 1 && t->value->type.rank == 1 &&
        ir_elements(t->value->type) <= LARGEST_POSITION && counts_up(t->value))
        return (line){1, integer(b, WF_I32, 0), integer(b, WF_BOOL, 1)};
    if (t->kind != TERM_OPERATION) return (line){0};
    ir_op op = t->value->node->op;
    if (op == IR_CONVERT) return line_of(graph, t->operands[0], steps_left);
    if ((op != IR_ADD && op != IR_SUBTRACT) || !steps_left) return (line){0};
    line first = line_of(graph, t->operands[0], steps_left - 1);
    return combined(b, op, first, line_of(graph, t->operands[1], steps_left - 1));
}

/* Either end may be NULL, for no limit. */
static void narrow(term_graph *graph, column_range *range, ir_value *first, ir_value *end,
                   ir_value *holds) {
    ir_builder *b = &graph->inside;
    if (!range->holds) {
        range->first = integer(b, WF_I32, INT32_MIN);
        range->end = integer(b, WF_I32, INT32_MAX);
        range->holds = integer(b, WF_BOOL, 1);
    }
    if (first) range->first = ir_binary(b, IR_MAXIMUM, range->first, first);
    if (end) range->end = ir_binary(b, IR_MINIMUM, range->end, end);
    range->holds = ir_binary(b, IR_AND, range->holds, holds);
}

/* To the columns where `difference` compares so with 0. */
static void narrow_to_line(term_graph *graph, column_range *range, line difference,
                           ir_direction direction, ir_value *holds) {
    static const ir_direction mirrored[] = {[IR_EQ] = IR_EQ, [IR_NE] = IR_NE, [IR_LT] = IR_GT,
                                            [IR_LE] = IR_GE, [IR_GT] = IR_LT, [IR_GE] = IR_LE};
    ir_builder *b = &graph->inside;
    ir_value *root = difference.offset, *first = NULL, *end = NULL;
    if (difference.slope > 0)
        root = ir_unary(b, IR_NEGATE, root);
    else
        direction = mirrored[direction];
    ir_value *next = ir_binary(b, IR_ADD, root, integer(b, WF_I32, 1));
    if (direction == IR_GE || direction == IR_EQ) first = root;
    if (direction == IR_GT) first = next;
    if (direction == IR_LT) end = root;
    if (direction == IR_LE || direction == IR_EQ) end = next;
    narrow(graph, range, first, end, ir_binary(b, IR_AND, holds, difference.is_small));
}

/* Whether the term is a mask that compares positions. If so it narrows the range, and the one in
 * which the op's masks are clear. */
static bool solve_comparison(term_graph *graph, const term *t, column_range *range,
                             column_range *clear, attention *op) {
    static const ir_direction opposite[] = {[IR_EQ] = IR_NE, [IR_NE] = IR_EQ, [IR_LT] = IR_GE,
                                            [IR_LE] = IR_GT, [IR_GT] = IR_LE, [IR_GE] = IR_LT};
    if (!t->is_given || t->kind != TERM_OPERATION || !ir_is(t->value, IR_COMPARE)) return false;
    line left = line_of(graph, t->operands[0], MOST_LINE_STEPS);
    line difference = combined(&graph->inside, IR_SUBTRACT, left,
                               line_of(graph, t->operands[1], MOST_LINE_STEPS));
    if (difference.slope != 1 && difference.slope != -1) return false;
    ir_direction direction = (ir_direction)ir_attr(t->value->node, COMPARE_DIRECTION);
    for (int hiding = 0; hiding < 2; hiding++) {
        ir_value *holds = try_guess(graph, (guess){t, hiding, true});
        if (!holds) continue;
        ir_direction showing = hiding ? opposite[direction] : direction;
        narrow_to_line(graph, range, difference, showing, holds);
        if (showing == IR_NE) return true;
        narrow_to_line(graph, clear, difference, showing, difference.is_small);
        attention_mask mask = {t->scalar, integer(&graph->inside, WF_BOOL, !hiding)};
        PUSH(graph->search->memory, op->masks, mask);
        return true;
    }
    return false;
}

/* A mask that hides whole rows, as of queries that are padding, leaves them no columns. */
static void solve_row_mask(term_graph *graph, const term *t, column_range *range) {
    ir_builder *b = &graph->inside;
    if (t->kind != TERM_INPUT || t->varies || t->value->type.dtype != WF_BOOL) return;
    ir_value *holds = try_guess(graph, (guess){t, 0, true});
    if (!holds) return;
    ir_value *end = ir_select(b, t->scalar, integer(b, WF_I32, INT32_MAX), integer(b, WF_I32, 0));
    narrow(graph, range, NULL, end, holds);
}

/* To the columns, from first to last, in which the guess is wrong. */
static void narrow_by_evaluating(term_graph *graph, column_range *range, guess right,
                                 ir_value *holds) {
    ir_builder *b = &graph->outside;
    const pair_axes *axes = &graph->whole->axes;
    ir_ints view = ir_dims_view(&right.mask->view);
    ir_value *mask = rearrange(b, axes, right.mask->value, view, view);
    ir_value *is_hidden = ir_compare(b, right.is_exact ? IR_EQ : IR_LE, mask,
                                     ir_fill_float(b, mask->type, right.number));
    int along = 0;
    ir_dims kept = {0};
    EACH (i, view) {
        if (axes->roles[view.at[i]] == AXIS_COLUMN)
            along = i;
        else
            ir_dims_push(&kept, view.at[i]);
    }
    ir_type positions = ir_tensor(WF_I32, ir_shape(mask->type));
    ir_value *column = ir_iota(b, positions, along);
    ir_value *first =
        ir_select(b, is_hidden, ir_fill_int(b, positions, positions.dims[along]), column);
    ir_value *last = ir_select(b, is_hidden, ir_fill_int(b, positions, -1), column);
    first = add_input(graph, ir_reduce(b, IR_MINIMUM, first, IR_INTS(along)), ir_dims_view(&kept));
    last = add_input(graph, ir_reduce(b, IR_MAXIMUM, last, IR_INTS(along)), ir_dims_view(&kept));
    ir_value *end = ir_binary(&graph->inside, IR_ADD, last, integer(&graph->inside, WF_I32, 1));
    narrow(graph, range, first, end, holds);
}

/* A constant's least element, and for any other bias nearly -inf. */
static double hiding_level(const ir_value *bias) {
    wf_dtype dtype = bias->type.dtype;
    if (!ir_is(bias, IR_CONSTANT)) return lowest_bias(dtype);
    double least = 0;
    const char *elements = bias->node->data;
    for (int64_t i = 0; i < ir_elements(bias->type); i++)
        least = fmin(least, scalar_to_double(dtype, elements + i * dtype_size(dtype)));
    return least;
}

/* Whether the term is a mask of any other kind. If so it narrows the range. An array with an
 * element for every pair, such as dropout's, would take too long to search. */
static bool evaluate_mask(term_graph *graph, const term *t, column_range *range) {
    const pair_axes *axes = &graph->whole->axes;
    wf_dtype dtype = t->value->type.dtype;
    bool is_shared = t->view.count < axes->count || size_of_role(axes, AXIS_BATCH) == 1;
    bool may_be_mask = dtype == WF_BOOL || (t->kind == TERM_INPUT && !ir_is(t->value, IR_IOTA));
    if (!t->is_given || !t->varies || !is_shared || !may_be_mask) return false;
    int count = dtype_is(dtype, KIND_FLOAT) ? 3 : 2;
    for (int i = 0; i < count; i++) {
        guess tried = {t, i, true};
        if (i == 2) tried = (guess){t, hiding_level(t->value), false};
        ir_value *holds = try_guess(graph, tried);
        if (!holds) continue;
        narrow_by_evaluating(graph, range, tried, holds);
        return true;
    }
    return false;
}

/* Whether the term varies along a row only through those that are marked. */
static bool follows_from(const term *t, const bool *is_marked) {
    for (int i = 0; i < 3 && t->operands[i]; i++)
        if (t->operands[i]->varies && !is_marked[t->operands[i]->number]) return false;
    return t->kind == TERM_OPERATION;
}

static void set_ranges(term_graph *graph, attention *op, column_range range, column_range clear) {
    ir_builder *b = &graph->inside;
    narrow(graph, &clear, NULL, NULL, integer(b, WF_BOOL, 1));
    op->first = range.first;
    op->end = range.end;
    op->is_exact = range.holds;
    op->clear_first = clear.first;
    op->clear_end = ir_select(b, clear.holds, clear.end, integer(b, WF_I32, 0));
}

bool find_column_range(term_graph *graph, attention *op) {
    column_range range = {0}, clear = {0};
    bool follows_rows = false;
    bool *is_done = NEW_ARRAY(graph->search->memory, bool, graph->terms.count);
    EACH (i, graph->terms) {
        const term *t = graph->terms.at[i];
        solve_row_mask(graph, t, &range);
        bool is_solved = solve_comparison(graph, t, &range, &clear, op);
        is_done[i] = is_solved || follows_from(t, is_done);
        follows_rows |=
            is_solved && has_role(&graph->whole->axes, ir_dims_view(&t->view), AXIS_ROW);
    }
    /* Users come before their operands, since the `and` of two masks hides more than either. */
    for (int i = graph->terms.count - 1; i >= 0; i--) {
        const term *t = graph->terms.at[i];
        is_done[i] = is_done[i] || evaluate_mask(graph, t, &range);
        for (int j = 0; j < 3 && t->operands[j]; j++) is_done[t->operands[j]->number] |= is_done[i];
    }
    if (range.holds) set_ranges(graph, op, range, clear);
    return follows_rows;
}
