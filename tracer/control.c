/* Branches and loops. */
#include "weft/control.h"

#include "ir/query.h"
#include "tracer/function.h"
#include "tracer/walk.h"

static callee body_for(wf_fn *function, void *user, int n_in, const wf_value *in, int n_out,
                       const wf_value *out) {
    callee body = callee_for(function, user, n_in, in, n_out, out);
    body.settings.sees_outer_groups = true;
    return body;
}

/* A case takes its last branch for any index out of range. */
static ir_value *branch_index(wf_value index, int count) {
    ir_value *given = require_kind(unwrap(index), KIND_BITS, "the index");
    if (require_scalar(given, "the index")->type.dtype == WF_BOOL) return converted(given, WF_I32);
    int64_t last =
        count - 1 < greatest_of(given->type.dtype) ? count - 1 : greatest_of(given->type.dtype);
    return unwrap_as(wf_clip(index, wf_int(0), wf_int(last)), WF_I32);
}

void wf_switch(wf_value index, int count, wf_fn *const *branches, void *user, int n_in,
               const wf_value *in, int n_out, wf_value *out) {
    BEGIN_OP();
    check_list(count, (const void *)branches, "branches");
    if (!count) error_raise(WF_ERROR_ARGUMENT, "needs at least one branch");
    ir_value *chosen = branch_index(index, count);
    ir_values arguments = unwrap_all(n_in, in);
    ir_region **regions = NEW_ARRAY(scratch(), ir_region *, count);
    for (int i = 0; i < count; i++) {
        callee branch = body_for(branches[i], user, n_in, in, n_out, out);
        ir_begin_region(builder());
        regions[i] = ir_end_region(builder(), call_settled(&branch, arguments));
        for (int j = 0; j < n_out; j++) {
            const ir_value *first = regions[0]->results.at[j], *own = regions[i]->results.at[j];
            if (!ir_type_equal(first->type, own->type))
                error_raise(WF_ERROR_TYPE, "%s is %s in one branch and %s in another",
                            position_name(branch.settings.outputs.groups, "result", j),
                            TYPE_TEXT(first), TYPE_TEXT(own));
        }
    }
    ir_node kind = {.op = IR_CASE, .region_count = count};
    wrap_all(build_control(&kind, IR_VALUES(chosen), regions, NULL, NULL), out);
}

void wf_cond(wf_value condition, wf_fn *yes, wf_fn *no, void *user, int n_in, const wf_value *in,
             int n_out, wf_value *out) {
    BEGIN_OP();
    wf_value holds = wrap(require_scalar(unwrap_as(condition, WF_BOOL), "the condition"));
    wf_switch(holds, 2, (wf_fn *[]){no, yes}, user, n_in, in, n_out, out);
}

/* A loop's initial state, and what tracing the body has shown of it so far. */
typedef struct {
    int count;
    const wf_value *given;
    traced *values;
    flow_marks *varying;
    bool *is_estimate; /* the value's type was taken from a body in which a loop was deferred */
} loop_state;

static loop_state initial_state(int count, const wf_value *in) {
    loop_state state = {count, COPY_ARRAY(scratch(), wf_value, in, count),
                        NEW_ARRAY(scratch(), traced, count),
                        NEW_ARRAY(scratch(), flow_marks, count), NEW_ARRAY(scratch(), bool, count)};
    EACH (i, state) {
        state.values[i] = unwrap_weak(in[i]);
        state.varying[i] = varying_marks(state.values[i].value);
    }
    return state;
}

static ir_values state_operands(loop_state state) {
    value_list list = {0};
    EACH (i, state) values_push(&list, settled(state.values[i]));
    return VALUES_OF(list);
}

/* Opens a region, and records the function on the state and a row of each scanned array. */
static traced *call_on_state(const callee *target, loop_state state, ir_values scanned) {
    ir_values operands = state_operands(state);
    ir_begin_region(builder());
    traced *arguments = NEW_ARRAY(scratch(), traced, state.count + scanned.count);
    EACH (i, state) {
        arguments[i] =
            (traced){ir_parameter(builder(), operands.at[i]->type), state.values[i].weak};
        flow_add(&tracing->varying, arguments[i].value, state.varying[i]);
    }
    EACH (i, scanned) {
        ir_type row = ir_tensor(scanned.at[i]->type.dtype, ints_remove(shape_of(scanned.at[i]), 0));
        arguments[state.count + i].value = parameter_from(scanned.at[i], row);
    }
    return call_function(target, arguments);
}

/* The next state in the type of the last, where it is weak and that loses nothing. */
static ir_value *next_value(traced next, const ir_value *parameter) {
    wf_dtype dtype = promote(WF_VALUES(wrap_weak(next), wrap((ir_value *)parameter))).dtype;
    return weak_as(next, dtype);
}

/* One run of a loop's body. */
typedef struct {
    ir_region *region;
    const traced *results;
    flow_marks *varying; /* for each result */
    bool is_draft;       /* a loop was deferred, this one or one inside, so only the types count */
} body_trace;

static body_trace trace_body_once(const callee *body, loop_state state, ir_values scanned,
                                  bool allows_deferring) {
    loop_nest *nest = &tracing->loops, outer = *nest;
    nest->depth++;
    if (!outer.depth || nest->depth > nest->deepest) nest->deepest = nest->depth;
    nest->in_draft |= allows_deferring;
    nest->has_deferred = false;
    body_trace trace = {.results = call_on_state(body, state, scanned),
                        .varying = NEW_ARRAY(scratch(), flow_marks, body->n_out)};
    trace.is_draft = nest->has_deferred;
    outer.deepest = nest->deepest;
    *nest = outer;

    value_list next = {0};
    for (int i = 0; i < body->n_out; i++) {
        if (i < state.count)
            values_push(&next, next_value(trace.results[i], builder()->region->parameters.at[i]));
        else
            values_push(&next, settled(trace.results[i]));
        trace.varying[i] = varying_marks(next.at[i]);
    }
    trace.region = ir_end_region(builder(), VALUES_OF(next));
    return trace;
}

/* A weak initial value takes the type that the body gives. Returns whether anything changed. */
static bool adopt_results(loop_state state, const body_trace *trace) {
    bool changed = false;
    EACH (i, state) {
        wf_dtype given = trace->region->results.at[i]->type.dtype;
        bool differs = given != trace->region->parameters.at[i]->type.dtype;
        bool settles = state.values[i].weak && (!trace->results[i].weak || differs);
        bool corrects = state.is_estimate[i] && differs && !trace->is_draft;
        if (settles || corrects) {
            state.values[i] = (traced){unwrap(wf_cast(state.given[i], given)), false};
            state.is_estimate[i] = trace->is_draft;
            changed = true;
        }
        changed |= (trace->varying[i] & VARYING_BITS & ~state.varying[i]) != 0;
        state.varying[i] |= trace->varying[i];
    }
    return changed;
}

static bool may_change(loop_state state) {
    EACH (i, state)
        if (state.values[i].weak) return true;
    return tracing->scope->manual_mesh;
}

/* Traces the body until the state's types settle. If every loop of a nest did that each time, the
 * innermost would be traced 2^depth times. So in a deep nest, a loop inside one that has not
 * settled is deferred: it is traced once, for its types, and properly when the outer one has
 * settled. */
static body_trace trace_loop_body(const callee *body, loop_state state, ir_values scanned) {
    enum { DEEPEST_NEST_WITHOUT_DEFERRING = 5 }; /* it costs at most 2^5 traces */
    loop_nest *nest = &tracing->loops;
    bool allows_deferring = may_change(state);
    for (;;) {
        body_trace trace = trace_body_once(body, state, scanned, allows_deferring);
        bool changed = adopt_results(state, &trace);
        if (!changed && !trace.is_draft) {
            EACH (i, state)
                check_same_type(
                    trace.region->results.at[i], trace.region->parameters.at[i]->type,
                    position_name(body->settings.inputs.groups, "the body's result", i));
            return trace;
        }
        if (nest->in_draft && nest->deepest > DEEPEST_NEST_WITHOUT_DEFERRING) {
            nest->has_deferred = trace.is_draft = true;
            return trace;
        }
        allows_deferring = changed && may_change(state);
    }
}

/* Stand-ins for a deferred loop's results, of which those after the state have `length` rows. */
static ir_values draft_results(const body_trace *trace, loop_state state, int64_t length) {
    value_list results = {0};
    EACH (i, trace->region->results) {
        ir_value *result = zeros(trace->region->results.at[i]->type);
        if (i >= state.count) result = insert_axis(result, 0, length);
        flow_add(&tracing->varying, result, i < state.count ? state.varying[i] : trace->varying[i]);
        values_push(&results, result);
    }
    return VALUES_OF(results);
}

void wf_while(wf_fn *condition, wf_fn *body, void *user, int n_state, const wf_value *in,
              wf_value *out) {
    BEGIN_OP();
    callee step = body_for(body, user, n_state, in, n_state, out);
    callee test = body_for(condition, user, n_state, in, 1, &NO_VALUE);
    loop_state state = initial_state(n_state, in);
    body_trace trace = trace_loop_body(&step, state, NO_VALUES);
    if (trace.is_draft) {
        wrap_all(draft_results(&trace, state, 0), out);
        return;
    }
    ir_value *goes_on = settled(call_on_state(&test, state, NO_VALUES)[0]);
    check_same_type(goes_on, (ir_type){WF_BOOL, 0, NULL}, "the condition");
    ir_region *regions[2] = {ir_end_region(builder(), IR_VALUES(goes_on)), trace.region};
    ir_node kind = {.op = IR_WHILE, .region_count = 2};
    wrap_all(build_control(&kind, state_operands(state), regions, NULL, NULL), out);
}

static void scan(callee body, const wf_value *in, wf_value *out, int n_state, int64_t length,
                 bool reverse) {
    if (n_state < 0 || n_state > body.n_in || n_state > body.n_out)
        error_raise(WF_ERROR_ARGUMENT, "a state of %d does not fit %d arguments and %d results",
                    n_state, body.n_in, body.n_out);
    ir_values scanned =
        body.n_in > n_state ? unwrap_all(body.n_in - n_state, in + n_state) : NO_VALUES;
    EACH (i, scanned) {
        int64_t rows = require_rank(scanned.at[i], 1)->type.dims[0];
        if (length == -1) length = rows;
        if (rows != length)
            error_raise(WF_ERROR_TYPE, "%s is %s, but the scan has %lld steps",
                        position_name(body.settings.inputs.groups, "argument", n_state + i),
                        TYPE_TEXT(scanned.at[i]), (long long)length);
    }
    if (length < 0) error_raise(WF_ERROR_ARGUMENT, "needs a length, or an array to scan");
    loop_state state = initial_state(n_state, in);
    body_trace trace = trace_loop_body(&body, state, scanned);
    if (trace.is_draft) {
        wrap_all(draft_results(&trace, state, length), out);
        return;
    }
    ir_values operands = values_join(state_operands(state), scanned);
    wrap_all(build_scan(trace.region, operands, n_state, length, reverse), out);
}

void wf_scan(wf_fn *body, void *user, int n_in, const wf_value *in, int n_out, wf_value *out,
             int n_state, int64_t length) {
    BEGIN_OP();
    scan(body_for(body, user, n_in, in, n_out, out), in, out, n_state, length, false);
}

void wf_scan_reverse(wf_fn *body, void *user, int n_in, const wf_value *in, int n_out,
                     wf_value *out, int n_state, int64_t length) {
    BEGIN_OP();
    scan(body_for(body, user, n_in, in, n_out, out), in, out, n_state, length, true);
}

/* A fori loop's state is followed by its counter, or by the steps taken, in the loop beneath. */
typedef struct {
    wf_fn *body;
    void *user;
    int n_state;
    wf_value first, limit;
} counted_loop;

static wf_value *with_one_more(int count, const wf_value *values, wf_value last) {
    BEGIN_OP(NULL);
    wf_value *list = NEW_ARRAY(scratch(), wf_value, count + 1);
    for (int i = 0; i < count; i++) list[i] = values[i];
    list[count] = last;
    return list;
}

static void step_from_first(const wf_value *in, wf_value *out, void *user) {
    const counted_loop *loop = user;
    wf_value *arguments = with_one_more(loop->n_state, in, wf_add(in[loop->n_state], loop->first));
    if (arguments) loop->body(arguments, out, loop->user);
}

static void is_below_limit(const wf_value *in, wf_value *out, void *user) {
    const counted_loop *loop = user;
    out[0] = wf_less(in[loop->n_state], loop->limit);
}

static void step_and_count(const wf_value *in, wf_value *out, void *user) {
    const counted_loop *loop = user;
    out[loop->n_state] = wf_add(in[loop->n_state], wf_int(1));
    loop->body(in, out, loop->user);
}

void wf_fori(wf_value first, wf_value limit, wf_fn *body, void *user, int n_state,
             const wf_value *in, wf_value *out) {
    BEGIN_OP();
    callee checked = body_for(body, user, n_state, in, n_state, out);
    ir_values bounds = unwrap_promoted(WF_VALUES(first, limit));
    EACH (i, bounds) require_scalar(require_kind(bounds.at[i], KIND_INTEGER, "a bound"), "a bound");
    counted_loop loop = {checked.function, user, n_state, wrap(bounds.at[0]), wrap(bounds.at[1])};
    int64_t start, stop, steps;
    if (ir_splat_int(bounds.at[0], &start) && ir_splat_int(bounds.at[1], &stop) &&
        !__builtin_sub_overflow(stop, start, &steps)) {
        wf_value counts = wf_arange(bounds.at[0]->type.dtype, steps > 0 ? steps : 0);
        wf_scan(step_from_first, &loop, n_state + 1, with_one_more(n_state, in, counts), n_state,
                out, n_state, -1);
        return;
    }
    wf_value *state = with_one_more(n_state, in, loop.first);
    wf_while(is_below_limit, step_and_count, &loop, n_state + 1, state, state);
    for (int i = 0; i < n_state; i++) out[i] = state[i];
}
