/* Overriding a derivative: with zero, with a user's rule, or in what it keeps. */
#include "tracer/function.h"
#include "tracer/walk.h"
#include "weft/control.h"
#include "weft/transform.h"

wf_value wf_stop_gradient(wf_value x) {
    BEGIN_OP(NO_VALUE);
    traced given = unwrap_weak(x);
    given.value = build_value(IR_STOP_GRADIENT, IR_VALUES(given.value), NULL);
    return wrap_weak(given);
}

/* Reverse mode computes a branch again, and the simplifier inlines one that is alone. */
void wf_remat(wf_fn *function, void *user, int n_in, const wf_value *in, int n_out, wf_value *out) {
    BEGIN_OP();
    wf_switch(wf_int(0), 1, &function, user, n_in, in, n_out, out);
}

/* The rule takes the primals and values like `taken`, and gives values like `given`. */
static ir_region *trace_rule(callee rule, ir_values primals, ir_values taken, ir_values given) {
    ir_values sources = values_join(primals, taken);
    rule.n_in = sources.count;
    rule.n_out = given.count;
    rule.settings.outputs.groups = (group_list){0};
    ir_begin_region(builder());
    traced *arguments = NEW_ARRAY(scratch(), traced, sources.count);
    EACH (i, sources) arguments[i].value = parameter_from(sources.at[i], sources.at[i]->type);
    const traced *results = call_function(&rule, arguments);
    value_list checked = {0};
    EACH (i, given) {
        ir_type type = given.at[i]->type;
        ir_value *result =
            dtype_is(type.dtype, KIND_INEXACT) ? weak_as(results[i], type.dtype) : zeros(type);
        check_same_type(result, type, position_name((group_list){0}, "the rule's result", i));
        values_push(&checked, result);
    }
    return ir_end_region(builder(), VALUES_OF(checked));
}

static void call_with_rule(ir_op op, callee target, wf_fn *rule, const wf_value *in,
                           wf_value *out) {
    check_pointer(rule, "the rule");
    ir_values arguments = unwrap_all(target.n_in, in);
    ir_region *regions[2] = {trace_region(&target, arguments)};
    ir_values results = regions[0]->results, primals = values_join(arguments, results);
    if (target.settings.manual_mesh) flow_closed_varying(regions[0]);
    target.function = rule;
    regions[1] = op == IR_CUSTOM_JVP ? trace_rule(target, primals, arguments, results)
                                     : trace_rule(target, primals, results, arguments);
    ir_node kind = {.op = op, .region_count = 2};
    wrap_all(build_control(&kind, arguments, regions, NULL, NULL), out);
}

void wf_custom_jvp(wf_fn *function, wf_fn *rule, void *user, int n_in, const wf_value *in,
                   int n_out, wf_value *out) {
    BEGIN_OP();
    call_with_rule(IR_CUSTOM_JVP, callee_for(function, user, n_in, in, n_out, out), rule, in, out);
}

void wf_custom_vjp(wf_fn *function, wf_fn *rule, void *user, int n_in, const wf_value *in,
                   int n_out, wf_value *out) {
    BEGIN_OP();
    call_with_rule(IR_CUSTOM_VJP, callee_for(function, user, n_in, in, n_out, out), rule, in, out);
}
