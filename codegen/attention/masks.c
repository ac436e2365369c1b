/* Tells whether a term is a mask, whatever its spelling.
 *
 * It supposes that the term is false, or true, or very low, and follows that through the graph. If
 * every sink then gets nothing, the term is a mask. What cannot be known until the program runs,
 * such as that a masked score is far enough below its row's maximum, becomes a condition. */
#include "codegen/attention/terms.h"

#include "ir/interpreter/interpreter.h"
#include "ir/scalar.h"

#include <math.h>

/* A constant at or below this is taken to be meant as a mask. */
static const double VERY_LOW = -1000;

/* With fewer rows, reading all keys for a bound on the scores costs what the mask would save. */
enum { FEWEST_ROWS_TO_BOUND = 16 };

enum { MOST_BOUND_STEPS = 6 }; /* ops that a bound is followed through */

/* What a term is in the columns that are left out. All is NULL if nothing is known. */
typedef struct {
    ir_value *high; /* it is at most this, throughout a row */
    bool is_exact;  /* and at least */
    bool is_low;    /* it is expected to be very low */
    bool is_lowest; /* so low that only a score on the edge of overflow could lift it */
} fact;

typedef struct {
    term_graph *graph;
    ir_builder *b; /* in the region */
    fact *facts;   /* by a term's number */
    ir_value *holds;
} supposition;

static double largest_finite(wf_dtype dtype) {
    return dtype == WF_F64 ? 0x1.fffffffffffffp1023 : 0x1.fep127;
}

/* NaN if it is not a constant. */
static double constant_of(fact x) {
    if (!x.is_exact || !ir_is(x.high, IR_CONSTANT)) return NAN;
    return scalar_to_double(x.high->type.dtype, x.high->node->data);
}

static fact at_most(ir_value *high, double expected) {
    return (fact){.high = high,
                  .is_low = expected <= VERY_LOW && dtype_is(high->type.dtype, KIND_FLOAT),
                  .is_lowest = expected <= -largest_finite(high->type.dtype) / 2};
}

static fact exactly(ir_value *x) {
    fact found = at_most(x, constant_of((fact){.high = x, .is_exact = true}));
    found.is_exact = true;
    return found;
}

static ir_value *number(supposition *s, wf_dtype dtype, double x) {
    return ir_fill_float(s->b, (ir_type){.dtype = dtype}, x);
}

static void require(supposition *s, ir_direction direction, ir_value *x, ir_value *y) {
    s->holds = ir_binary(s->b, IR_AND, s->holds, ir_compare(s->b, direction, x, y));
}

static fact all_exact(supposition *s, const term *t, const fact *given) {
    ir_value *operands[3] = {0};
    const void *elements[3] = {0};
    bool are_constant = true;
    EACH (i, t->value->node->operands) {
        operands[i] = given[i].high;
        are_constant = are_constant && ir_is(operands[i], IR_CONSTANT);
        if (are_constant) elements[i] = operands[i]->node->data;
    }
    ir_value *result = build_operation(s->graph, t, operands);
    if (!are_constant) return exactly(result);
    scalar_bytes element;
    ir_evaluate(s->graph->search->memory, result->node, elements, (void *[]){&element});
    return exactly(ir_constant(s->b, result->type, &element));
}

static ir_value *largest_magnitude(ir_builder *b, ir_value *x, wf_dtype dtype) {
    ir_dims all = ir_dims_range(0, x->type.rank);
    x = ir_unary(b, IR_ABS, ir_convert(b, x, dtype));
    return ir_reduce(b, IR_MAXIMUM, x, ir_dims_view(&all));
}

static ir_value *score_bound(term_graph *graph, const web_source *source) {
    ir_builder *b = &graph->outside;
    wf_dtype dtype = graph->whole->dtype;
    int64_t depth = ir_elements(source->columns.value->type) /
                    size_of_role(&graph->whole->axes, AXIS_BATCH) /
                    size_of_role(&graph->whole->axes, AXIS_COLUMN);
    ir_value *bound = ir_binary(b, IR_MULTIPLY, largest_magnitude(b, source->rows.value, dtype),
                                largest_magnitude(b, source->columns.value, dtype));
    bound = ir_binary(b, IR_MULTIPLY, bound, ir_fill_int(b, bound->type, depth));
    return add_input(graph, bound, IR_NO_INTS);
}

/* A bound on the term's magnitude but for rounding, in the op's own type; or NULL. */
static ir_value *magnitude_bound(supposition *s, const term *t, int steps_left) {
    wf_dtype dtype = s->graph->whole->dtype;
    fact known = s->facts[t->number];
    if (known.is_exact) return ir_unary(s->b, IR_ABS, ir_convert(s->b, known.high, dtype));
    if (t->kind == TERM_SCORE) return score_bound(s->graph, t->source);
    if (t->kind != TERM_OPERATION || !steps_left) return NULL;
    ir_op op = t->value->node->op;
    if (op == IR_TANH) return number(s, dtype, 1);
    bool divides_evenly = op == IR_DIVIDE && s->facts[t->operands[1]->number].is_exact;
    if (op != IR_CONVERT && op != IR_MULTIPLY && op != IR_ADD && !divides_evenly) return NULL;
    ir_value *first = magnitude_bound(s, t->operands[0], steps_left - 1);
    if (!first || op == IR_CONVERT) return first;
    ir_value *second = magnitude_bound(s, t->operands[1], steps_left - 1);
    return second ? ir_binary(s->b, op, first, second) : NULL;
}

/* What may be added to a low term, at most; or NULL. */
static ir_value *most_added(supposition *s, const term *t, fact low, int steps_left) {
    const double room_for_rounding = 1.25;
    wf_dtype dtype = t->value->type.dtype;
    fact known = s->facts[t->number];
    if (known.high) return known.high;
    if (low.is_lowest) return number(s, dtype, dtype == WF_F16 ? 0 : largest_finite(dtype) / 4);
    if (t->is_given) {
        ir_dims all = ir_dims_range(0, t->value->type.rank);
        ir_value *most = ir_reduce(&s->graph->outside, IR_MAXIMUM, t->value, ir_dims_view(&all));
        return add_input(s->graph, most, IR_NO_INTS);
    }
    if (ir_is(t->value, IR_ADD) && steps_left) {
        ir_value *first = most_added(s, t->operands[0], low, steps_left - 1);
        ir_value *second = first ? most_added(s, t->operands[1], low, steps_left - 1) : NULL;
        return second ? ir_binary(s->b, IR_ADD, first, second) : NULL;
    }
    if (size_of_role(&s->graph->whole->axes, AXIS_ROW) < FEWEST_ROWS_TO_BOUND) return NULL;
    ir_value *bound = magnitude_bound(s, t, steps_left);
    if (!bound) return NULL;
    bound = ir_binary(s->b, IR_MULTIPLY, bound, number(s, bound->type.dtype, room_for_rounding));
    return ir_convert(s->b, bound, dtype);
}

/* Of an op that never falls as its low operand rises. */
static fact still_low(supposition *s, const term *t, fact low, ir_value *first, ir_value *second) {
    if (!first || (t->operands[1] && !second)) return (fact){0};
    low.high = build_operation(s->graph, t, (ir_value *[]){first, second});
    low.is_exact = false;
    return low;
}

static fact follow_low(supposition *s, const term *t, fact x, fact y) {
    wf_dtype dtype = t->value->type.dtype;
    if (ir_is(t->value, IR_COMPARE) && ir_attr(t->value->node, COMPARE_DIRECTION) == IR_EQ &&
        x.is_low && y.is_exact && !y.is_low) { /* as the derivative of a maximum asks */
        require(s, IR_LT, x.high, y.high);
        return exactly(number(s, WF_BOOL, 0));
    }
    if (!dtype_is(dtype, KIND_FLOAT)) return (fact){0};
    switch (t->value->node->op) {
    case IR_EXP:
        if (!x.is_low) break;
        require(s, IR_LT, x.high, number(s, dtype, dtype == WF_F64 ? -750 : -110));
        return exactly(number(s, dtype, 0));
    case IR_ADD:
        if (x.is_low)
            return still_low(s, t, x, x.high, most_added(s, t->operands[1], x, MOST_BOUND_STEPS));
        if (y.is_low)
            return still_low(s, t, y, most_added(s, t->operands[0], y, MOST_BOUND_STEPS), y.high);
        break;
    case IR_SUBTRACT:
        if (x.is_low && y.is_exact) return still_low(s, t, x, x.high, y.high);
        if (-constant_of(y) > VERY_LOW || isnan(constant_of(y))) break;
        x = at_most(y.high, -constant_of(y));
        return still_low(s, t, x, most_added(s, t->operands[0], x, MOST_BOUND_STEPS), y.high);
    case IR_MULTIPLY:
    case IR_DIVIDE:
        if (x.is_low && constant_of(y) > 0) return still_low(s, t, x, x.high, y.high);
        if (y.is_low && constant_of(x) > 0 && t->value->node->op == IR_MULTIPLY)
            return still_low(s, t, y, x.high, y.high);
        break;
    case IR_MAXIMUM:
        if (x.is_low && y.is_low) return still_low(s, t, x, x.high, y.high);
        break;
    case IR_CONVERT:
        x.is_lowest = x.is_lowest && dtype != WF_F64;
        if (x.is_low) return still_low(s, t, x, x.high, NULL);
        break;
    default: break;
    }
    return (fact){0};
}

/* Of an op that one operand decides. A float that varies along a row is taken to be finite. One
 * that does not is checked. */
static fact follow_absorbing(supposition *s, const term *t, fact x, fact y) {
    wf_dtype dtype = t->value->type.dtype;
    ir_op op = t->value->node->op;
    if (dtype == WF_BOOL && (op == IR_AND || op == IR_OR)) {
        double deciding = op == IR_OR;
        if (constant_of(x) == deciding) return x;
        return constant_of(y) == deciding ? y : (fact){0};
    }
    if (op == IR_MULTIPLY && constant_of(y) == 0 && constant_of(x) != 0)
        return follow_absorbing(s, t, y, x);
    if (op == IR_MULTIPLY && constant_of(x) == 0 && dtype_is(dtype, KIND_BITS)) return x;
    if (constant_of(x) != 0 || !dtype_is(dtype, KIND_FLOAT)) return (fact){0};
    if (op == IR_MULTIPLY && y.high)
        require(s, IR_LT, ir_unary(s->b, IR_ABS, y.high), number(s, dtype, INFINITY));
    if (op == IR_DIVIDE && y.is_exact) require(s, IR_GT, ir_unary(s->b, IR_ABS, y.high), x.high);
    return op == IR_MULTIPLY || (op == IR_DIVIDE && y.is_exact) ? x : (fact){0};
}

static fact follow_select(supposition *s, fact choice, fact yes, fact no) {
    if (!isnan(constant_of(choice))) return constant_of(choice) != 0 ? yes : no;
    if (constant_of(yes) == constant_of(no)) return yes;
    if (!yes.is_low || !no.is_low) return (fact){0};
    return (fact){.high = ir_binary(s->b, IR_MAXIMUM, yes.high, no.high), .is_low = true};
}

static fact follow(supposition *s, const term *t) {
    if (!t->varies) return exactly(t->scalar);
    if (t->kind != TERM_OPERATION) return (fact){0};
    fact given[3] = {0};
    bool are_exact = true, are_constant = true;
    EACH (i, t->value->node->operands) {
        given[i] = s->facts[t->operands[i]->number];
        are_exact = are_exact && given[i].is_exact;
        are_constant = are_constant && !isnan(constant_of(given[i]));
    }
    if (are_constant) return all_exact(s, t, given);
    fact found = t->value->node->op == IR_SELECT ? follow_select(s, given[0], given[1], given[2])
                                                 : follow_absorbing(s, t, given[0], given[1]);
    if (!found.high) found = follow_low(s, t, given[0], given[1]);
    return !found.high && are_exact ? all_exact(s, t, given) : found;
}

static ir_value *total_of(const term_graph *graph, int sink) {
    int position = 0;
    EACH (i, graph->terms) position += graph->terms.at[i]->kind == TERM_SCORE;
    for (int i = 0; i < sink; i++) position += sink_reduces(graph->sinks.at[i]->kind);
    return graph->inside.region->parameters.at[position];
}

static ir_value *condition_of(term_graph *graph, guess tried) {
    supposition s = {graph, &graph->inside,
                     NEW_ARRAY(graph->search->memory, fact, graph->terms.count), NULL};
    s.holds = number(&s, WF_BOOL, 1);
    ir_value *supposed = number(&s, tried.mask->value->type.dtype, tried.number);
    EACH (i, graph->terms) {
        if (graph->terms.at[i] != tried.mask)
            s.facts[i] = follow(&s, graph->terms.at[i]);
        else
            s.facts[i] = tried.is_exact ? exactly(supposed) : at_most(supposed, tried.number);
    }
    EACH (i, graph->sinks) {
        fact taken = s.facts[graph->sink_terms.at[i]->number];
        bool is_maximum = graph->sinks.at[i]->kind == SINK_MAXIMUM;
        if (is_maximum ? !taken.is_low : constant_of(taken) != 0) return NULL;
        if (is_maximum)
            require(&s, IR_LE, ir_convert(s.b, taken.high, graph->whole->dtype),
                    total_of(graph, i));
    }
    return s.holds;
}

ir_value *try_guess(term_graph *graph, guess tried) {
    int input_count = graph->inputs.count;
    ir_value *holds = condition_of(graph, tried);
    if (holds) return holds;
    /* No bound that it asked for on the way is to be computed. */
    graph->inside.region->parameters.count -= graph->inputs.count - input_count;
    graph->inputs.count = input_count;
    return NULL;
}

double lowest_bias(wf_dtype dtype) {
    return dtype == WF_F16 ? -(double)INFINITY : -largest_finite(dtype) * 0.625;
}
