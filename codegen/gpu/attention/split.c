/* Splits a weft.attention into sweeps, as few as its totals allow. A softmax and its product are
 * one. A gradient is one for the queries, and one by columns for keys and values;
 * no two blocks add to one element, so its bits are the same on every run. */
#include "codegen/gpu/attention/sweep.h"

#include "codegen/lower/lower.h"
#include "codegen/lower/widening.h"
#include "support/integer.h"

#include <math.h>

typedef struct {
    ir_rewriter *rewriter;
    ir_builder *b;
    arena *memory;
    attention op;
    scalar_table scalars; /* a total gets its array once a sweep has made it */
    uint32_t waiting;     /* a bit for each sink that no sweep has */
    const ir_node *original;
    ir_value **results;
} splitter;

/* A term as a product of factors. */
typedef struct {
    int sink;
    result_order order;
    value_list of_pairs, of_rows; /* only the second read the sweep's totals */
    const ir_value *shift;        /* of a last factor exp(x - shift), or NULL */
} factored_term;

typedef struct {
    LIST(factored_term) terms;
    uint32_t sinks;
    const attention_sink *maximum; /* of that x */
} sweep_choice;

static const scalar_origin *origin(const splitter *s, const ir_value *value) {
    return origin_of(&s->scalars, value);
}

static const ir_value *before_widening(const ir_value *x) {
    while (ir_is(x, IR_CONVERT) && x->type.dtype == WF_F32 &&
           is_half(x->node->operands.at[0]->type.dtype))
        x = x->node->operands.at[0];
    return x;
}

/* Of exp(x - shift), where x is what the maximum takes; or NULL. */
static const ir_value *shift_of(const splitter *s, const ir_value *value,
                                const attention_sink *maximum) {
    if (!maximum || !ir_is(value, IR_EXP) || !ir_is(value->node->operands.at[0], IR_SUBTRACT))
        return NULL;
    ir_value *const *sides = value->node->operands.at[0]->node->operands.at;
    bool is_shifted = before_widening(sides[0]) == before_widening(maximum->term);
    return is_shifted && !origin(s, sides[1])->varies ? sides[1] : NULL;
}

static bool add_factors(const splitter *s, const sweep_choice *choice, const ir_value *value,
                        factored_term *term) {
    enum { MOST_FACTORS = 16 }; /* which bounds the search */
    if (term->of_pairs.count + term->of_rows.count > MOST_FACTORS) return false;
    if (!(origin(s, value)->totals & s->waiting)) {
        PUSH(s->memory, term->of_pairs, value);
        return true;
    }
    if (!origin(s, value)->varies) {
        PUSH(s->memory, term->of_rows, value);
        return true;
    }
    if (ir_is(value, IR_MULTIPLY))
        return add_factors(s, choice, value->node->operands.at[0], term) &&
               add_factors(s, choice, value->node->operands.at[1], term);
    if (term->shift) return false;
    term->shift = shift_of(s, value, choice->maximum);
    return term->shift != NULL;
}

/* Only weights of at most 1 are summed before they are scaled, so that no sum overflows early. */
static bool factor_term(const splitter *s, const sweep_choice *choice, factored_term *term) {
    const attention_sink *sink = &s->op.sinks.at[term->sink];
    uint32_t unknown = origin(s, sink->term)->totals & s->waiting;
    if (unknown && (unknown & ~choice->sinks || sink->kind == SINK_MAXIMUM)) return false;
    return add_factors(s, choice, sink->term, term) && (!unknown || term->shift);
}

static sweep_choice choose_sinks(const splitter *s, bool is_by_columns) {
    sweep_choice choice = {0};
    int64_t width = 0;
    EACH (i, s->op.sinks) {
        const attention_sink *sink = &s->op.sinks.at[i];
        int64_t own_width = sink->factor ? sink->factor->type.dims[2] : 0;
        factored_term term = {.sink = i};
        if (!(s->waiting >> i & 1) || (sink->kind == SINK_COLUMN_PRODUCT) != is_by_columns ||
            width + own_width > WIDEST_SWEEP || !factor_term(s, &choice, &term))
            continue;
        width += own_width;
        choice.sinks |= 1U << i;
        PUSH(s->memory, choice.terms, term);
        if (sink->kind == SINK_MAXIMUM && !choice.maximum) choice.maximum = sink;
    }
    return choice;
}

static ir_value *times_each(const scalar_copier *copier, ir_value *product, value_list factors) {
    EACH (i, factors) {
        ir_value *factor = copy_scalar(copier, factors.at[i]);
        product = product ? ir_binary(copier->b, IR_MULTIPLY, product, factor) : factor;
    }
    return product;
}

static ir_value *exp_of_difference(const scalar_copier *copier, const ir_value *x,
                                   const ir_value *y) {
    ir_value *first = copy_scalar(copier, x);
    return ir_unary(copier->b, IR_EXP,
                    ir_binary(copier->b, IR_SUBTRACT, first, copy_scalar(copier, y)));
}

/* exp(x - shift) is exp(x - m) * exp(m - shift). The second is mostly 1, but gives a row of -inf
 * the NaN or the 0 that the program does. */
static ir_value *build_scale(const scalar_copier *copier, const sweep_choice *choice,
                             const factored_term *term) {
    return times_each(copier, exp_of_difference(copier, choice->maximum->total, term->shift),
                      term->of_rows);
}

static ir_value *build_term(const scalar_copier *copier, const sweep_choice *choice,
                            const factored_term *term) {
    if (!term->shift) return copy_scalar(copier, term->of_pairs.at[0]);
    ir_value *weight = exp_of_difference(copier, choice->maximum->term, choice->maximum->total);
    ir_value *part = times_each(copier, weight, term->of_pairs);
    return ir_binary(copier->b, IR_MULTIPLY, part, build_scale(copier, choice, term));
}

/* ---- ranges ---- */

enum { FIRST, END, RANGE_ENDS };

/* Where all totals are known, a row that is not exact can be given all columns from the start. */
static void build_exact_range(const splitter *s, const scalar_copier *copier, ir_value **ends) {
    ir_builder *b = s->b;
    ir_type type = ir_tensor(WF_I32, copier->shape);
    ir_value *is_exact = copy_scalar(copier, s->op.is_exact);
    ir_value *first = copy_scalar(copier, s->op.first), *end = copy_scalar(copier, s->op.end);
    ends[FIRST] = ir_select(b, is_exact, first, ir_fill_int(b, type, 0));
    ends[END] = ir_select(b, is_exact, end, ir_fill_int(b, type, s->op.columns));
}

/* Gives each row the least or the greatest of its run of RANGE_ROWS. */
static ir_value *shared_by_runs(const splitter *s, ir_op op, ir_value *x) {
    ir_builder *b = s->b;
    int64_t batch = s->op.batch, runs = ceil_divide(s->op.rows, RANGE_ROWS);
    x = ir_pad_along(b, x, ir_identity(b, op, WF_I32), 1, 0, runs * RANGE_ROWS - s->op.rows);
    x = ir_reduce(b, op, ir_reshape(b, x, IR_INTS(batch, runs, RANGE_ROWS)), IR_INTS(2));
    x = ir_broadcast(b, x, IR_INTS(batch, runs, RANGE_ROWS), IR_INTS(0, 1));
    return ir_slice_along(b, ir_reshape(b, x, IR_INTS(batch, runs * RANGE_ROWS)), 1, 0, s->op.rows);
}

static void build_ranges_of_runs(const splitter *s, ir_value **ends) {
    scalar_copier arrays = begin_arrays(s->b, &s->op, &s->scalars);
    build_exact_range(s, &arrays, ends);
    ends[FIRST] = shared_by_runs(s, IR_MINIMUM, ends[FIRST]);
    ends[END] = shared_by_runs(s, IR_MAXIMUM, ends[END]);
}

static void add_ranges_of_runs(const splitter *s, const scalar_copier *copier, ir_value **ends) {
    attention *sweep = copier->into;
    sweep->first = add_copied_input(copier, ends[FIRST]);
    sweep->end = add_copied_input(copier, ends[END]);
    sweep->is_exact = ir_fill_int(s->b, (ir_type){.dtype = WF_BOOL}, 1);
    copy_clear_range(copier, &s->op);
}

/* A sweep that comes before a total of `is_exact` can leave nothing out. */
static void add_ranges_of_rows(const splitter *s, const scalar_copier *copier, uint32_t sinks) {
    attention *sweep = copier->into;
    uint32_t unknown = origin(s, s->op.is_exact)->totals & s->waiting;
    if (unknown & ~sinks) return;
    if (unknown) {
        sweep->first = copy_scalar(copier, s->op.first);
        sweep->end = copy_scalar(copier, s->op.end);
        sweep->is_exact = copy_scalar(copier, s->op.is_exact);
    } else {
        ir_value *ends[RANGE_ENDS];
        build_exact_range(s, copier, ends);
        sweep->first = ends[FIRST];
        sweep->end = ends[END];
        sweep->is_exact = ir_fill_int(s->b, (ir_type){.dtype = WF_BOOL}, 1);
    }
    copy_clear_range(copier, &s->op);
}

/* ---- sweeps ---- */

/* The sources that its terms read, and its sinks. */
static void add_parameters(const splitter *s, const scalar_copier *copier,
                           const sweep_choice *choice) {
    ir_type scalar = {.dtype = s->op.dtype};
    uint32_t scores = 0;
    EACH (i, choice->terms)
        scores |= origin(s, s->op.sinks.at[choice->terms.at[i].sink].term)->scores;
    if (!scores) scores = 1; /* a region starts with a score */
    EACH (i, s->op.sources) {
        if (!(scores >> i & 1)) continue;
        PUSH(s->memory, copier->into->sources, s->op.sources.at[i]);
        set_copy(copier, s->op.sources.at[i].score, ir_parameter(s->b, scalar));
    }
    EACH (i, choice->terms) {
        attention_sink sink = s->op.sinks.at[choice->terms.at[i].sink];
        PUSH(s->memory, copier->into->sinks, sink);
        if (sink.total) set_copy(copier, sink.total, ir_parameter(s->b, scalar));
    }
}

static ir_type choose_result(const splitter *s, factored_term *term, const sweep_plan *plan) {
    const ir_value *result = s->original->results.at[term->sink];
    int64_t batch = s->op.batch;
    term->order = (result_order){1, 1};
    ir_dims dims = ir_dims_of(IR_INTS(batch, plan->lines, plan->parts));
    wf_dtype dtype = s->op.dtype;
    if (s->op.sinks.at[term->sink].factor) {
        if (plan->parts == 1) {
            dtype = stored_dtype(s->rewriter, result);
            term->order = stored_order(s->rewriter, result);
        }
        int64_t heads = term->order.heads, group = term->order.group;
        dims = ir_dims_of(IR_INTS(batch / heads, plan->lines / group, heads * plan->parts, group,
                                  result->type.dims[2]));
    }
    return (ir_type){dtype, dims.count, COPY_ARRAY(s->memory, int64_t, dims.at, dims.count)};
}

static const ir_node *build_sweep(const splitter *s, const sweep_choice *choice,
                                  bool is_by_columns) {
    ir_value *ends[RANGE_ENDS] = {0};
    if (s->op.first && is_by_columns) build_ranges_of_runs(s, ends);
    attention sweep;
    scalar_copier copier = begin_region_like(s->b, &s->op, &s->scalars, &sweep);
    add_parameters(s, &copier, choice);
    sweep_plan plan = plan_sweep(s->memory, &sweep, target_of(s->rewriter));
    ir_type *types = NEW_ARRAY(s->memory, ir_type, sweep.sinks.count);
    EACH (i, sweep.sinks) {
        attention_sink *sink = &sweep.sinks.at[i];
        sink->term = build_term(&copier, choice, &choice->terms.at[i]);
        types[i] = choose_result(s, &choice->terms.at[i], &plan);
    }
    if (s->op.first && is_by_columns) add_ranges_of_runs(s, &copier, ends);
    if (s->op.first && !is_by_columns) add_ranges_of_rows(s, &copier, choice->sinks);
    return build_attention(s->b, &sweep, types);
}

/* y along the leading dimensions of x. */
static ir_value *spread_like(ir_builder *b, ir_value *y, const ir_value *x) {
    ir_dims leading = ir_dims_range(0, y->type.rank);
    return ir_broadcast(b, y, ir_shape(x->type), ir_dims_view(&leading));
}

/* exp(its own maximum - the row's) for each part, and 0 for a part that has seen only -inf. */
static ir_value *weights_of_parts(ir_builder *b, ir_value *own, ir_value *maximum) {
    ir_value *is_empty =
        ir_compare(b, IR_EQ, maximum, ir_fill_float(b, maximum->type, -(double)INFINITY));
    ir_value *shift = ir_select(b, is_empty, ir_fill_int(b, maximum->type, 0), maximum);
    return ir_unary(b, IR_EXP, ir_binary(b, IR_SUBTRACT, own, spread_like(b, shift, own)));
}

static void take_results(splitter *s, const sweep_choice *choice, const ir_node *sweep) {
    ir_builder *b = s->b;
    scalar_copier arrays = begin_arrays(b, &s->op, &s->scalars);
    ir_value *weights = NULL;
    EACH (i, choice->terms) {
        const factored_term *term = &choice->terms.at[i];
        const attention_sink *sink = &s->op.sinks.at[term->sink];
        ir_value *x = sweep->results.at[i];
        if (sweep_parts(sweep) > 1 && sink->factor)
            x = ir_reshape(b, x,
                           IR_INTS(s->op.batch, x->type.dims[1], x->type.dims[2], x->type.dims[4]));
        if (sweep_parts(sweep) == 1) {
            x = in_plain_order(b, x, term->order, sink->result->type);
        } else if (term->shift) {
            x = ir_binary(b, IR_MULTIPLY, x, spread_like(b, weights, x));
            x = ir_reduce(b, IR_ADD, x, IR_INTS(2));
            x = ir_binary(b, IR_MULTIPLY, x, spread_like(b, build_scale(&arrays, choice, term), x));
        } else {
            x = ir_reduce(b, sink->kind == SINK_MAXIMUM ? IR_MAXIMUM : IR_ADD, x, IR_INTS(2));
            if (sink == choice->maximum) weights = weights_of_parts(b, sweep->results.at[i], x);
        }
        s->results[term->sink] = ir_convert(b, x, s->op.dtype);
        if (sink->total) origin_of(&s->scalars, sink->total)->array = x;
    }
    s->waiting &= ~choice->sinks;
}

bool split_into_sweeps(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                       ir_value **results) {
    splitter s = {rewriter,
                  rewriter->builder,
                  rewriter->builder->module->memory,
                  relax_attention(rewriter, node, operands),
                  .waiting = (1U << node->results.count) - 1,
                  .original = node,
                  .results = results};
    s.scalars = tabulate_scalars(s.memory, &s.op);
    EACH (i, s.op.sinks) {
        results[i] = known_sum(rewriter, node, i);
        if (!results[i]) continue;
        origin_of(&s.scalars, s.op.sinks.at[i].total)->array = results[i];
        s.waiting &= ~(1U << i);
    }
    for (int is_by_columns = 0; is_by_columns < 2; is_by_columns++)
        for (;;) {
            sweep_choice choice = choose_sinks(&s, is_by_columns);
            if (!choice.sinks) break;
            take_results(&s, &choice, build_sweep(&s, &choice, is_by_columns));
        }
    ENSURE(!s.waiting);
    return true;
}
