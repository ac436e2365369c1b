/* The public face of reverse mode. */
#include "tracer/function.h"
#include "tracer/mesh.h"
#include "tracer/transform/reverse.h"
#include "weft/transform.h"

typedef struct pullback {
    reverse_pass pass;
    const ir_region *region;
    ir_ints selected;
    flow_marks manual_axes;
    flow_marks varying_axes; /* those of them along which anything in the function varies */
} pullback;

static flow_marks axes_in_use(const ir_region *region) {
    const flow *varying = &tracing->varying;
    flow_marks marks =
        flow_of_any(varying, ir_parameters(region)) | flow_of_any(varying, region->results);
    EACH (i, region->nodes) {
        const ir_node *node = region->nodes.at[i];
        /* Only floats carry cotangents; a device's index varies along every axis at first. */
        EACH (j, node->operands)
            if (dtype_is(node->operands.at[j]->type.dtype, KIND_INEXACT))
                marks |= flow_of(varying, node->operands.at[j]);
        for (int j = 0; j < node->region_count; j++) marks |= axes_in_use(node->regions[j]);
    }
    return marks & VARYING_BITS;
}

wf_value wf_vjp(wf_fn *function, void *user, int n_in, const wf_value *in, int n_out, wf_value *out,
                const char *selection) {
    BEGIN_OP(NO_VALUE);
    callee target = callee_for(function, user, n_in, in, n_out, out);
    group_list groups = target.settings.inputs.groups;
    ir_values arguments = unwrap_all(n_in, in);
    pullback *back = NEW(scratch(), pullback);
    back->pass = reverse_pass_create();
    back->selected = groups_select(scratch(), groups, n_in, selection);
    back->region = trace_region(&target, arguments);
    EACH (i, back->selected) {
        int position = (int)back->selected.at[i];
        if (!flow_add(&back->pass.active, back->region->parameters.at[position], 1))
            error_raise(
                WF_ERROR_TYPE, "%s is %s, which has no gradient; leave it out of the selection",
                position_name(groups, "argument", position), TYPE_TEXT(arguments.at[position]));
    }
    back->pass.mesh = tracing->scope->manual_mesh;
    back->manual_axes = tracing->scope->manual_axes;
    if (back->pass.mesh) {
        flow_closed_varying(back->region);
        back->varying_axes = axes_in_use(back->region) & back->manual_axes;
    }
    wrap_all(run_forward(&back->pass, back->region, arguments), out);
    return new_slot((slot){.pullback = back});
}

static ir_values checked_cotangents(ir_values results, const wf_value *cotangents) {
    check_list(results.count, cotangents, "cotangents");
    ir_value **values = NEW_ARRAY(scratch(), ir_value *, results.count);
    EACH (i, results) {
        ir_type type = results.at[i]->type;
        if (is_no_value(cotangents[i]) || !dtype_is(type.dtype, KIND_INEXACT)) continue;
        values[i] = weak_as(unwrap_weak(cotangents[i]), type.dtype);
        check_same_type(values[i], type, position_name((group_list){0}, "cotangent", i));
    }
    return (ir_values){results.count, values};
}

void wf_pullback(wf_value handle, const wf_value *cotangents, wf_value *gradients) {
    BEGIN_OP();
    pullback *back = find_slot(handle).pullback;
    if (!back) error_raise(WF_ERROR_TYPE, "the pullback is not a value that wf_vjp gave");
    check_list(back->selected.count, gradients, "gradients");
    reverse_pass *pass = &back->pass;
    if (pass->mesh != tracing->scope->manual_mesh ||
        back->manual_axes != tracing->scope->manual_axes)
        error_raise(WF_ERROR_SHARDING, "the pullback was made outside this wf_shard_map");
    ir_values results = back->region->results, given = checked_cotangents(results, cotangents);
    pass->shared_axes = back->varying_axes;
    EACH (i, given)
        pass->shared_axes |= given.at[i] ? varying_marks(given.at[i]) & back->manual_axes : 0;
    value_list shares = {0};
    EACH (i, given) {
        flow_marks own =
            given.at[i] ? varying_marks(given.at[i]) | flow_of(&tracing->varying, results.at[i])
                        : VARYING_BITS;
        values_push(&shares, shared_over_marks(given.at[i], pass->mesh, pass->shared_axes & ~own));
    }
    ir_values found = run_backward(pass, back->region, VALUES_OF(shares));
    EACH (i, back->selected) {
        const ir_value *parameter = back->region->parameters.at[back->selected.at[i]];
        ir_value *gradient = found.at[back->selected.at[i]];
        flow_marks same = pass->shared_axes & ~flow_of(&tracing->varying, parameter);
        if (gradient && same)
            gradient = with_marks(summed_over_marks(gradient, pass->mesh, same), ~(flow_marks)0,
                                  same << SUMMED_SHIFT);
        gradients[i] = wrap(gradient ? gradient : zeros(parameter->type));
    }
}

void wf_value_and_grad(wf_fn *function, void *user, int n_in, const wf_value *in, int n_out,
                       wf_value *out, const char *selection, wf_value *gradients) {
    BEGIN_OP();
    if (n_out < 1) error_raise(WF_ERROR_ARGUMENT, "the function needs a result");
    wf_value handle = wf_vjp(function, user, n_in, in, n_out, out, selection);
    const char *what = "the result to differentiate";
    require_scalar(require_kind(unwrap(out[0]), KIND_FLOAT, what), what);
    wf_value *cotangents = NEW_ARRAY(scratch(), wf_value, n_out);
    cotangents[0] = wf_ones_like(out[0]);
    wf_pullback(handle, cotangents, gradients);
}

void wf_grad(wf_fn *function, void *user, int n_in, const wf_value *in, const char *selection,
             wf_value *gradients) {
    BEGIN_OP();
    wf_value result;
    wf_value_and_grad(function, user, n_in, in, 1, &result, selection, gradients);
}
