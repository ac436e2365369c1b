/* One op run directly on arrays: a jit of the context's own, whose static argument is the op. */
#include "runtime/jit/jit.h"

typedef wf_value unary_op(wf_value);
typedef wf_value binary_op(wf_value, wf_value);

static void apply_unary(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    unary_op *const *op = wf_static_argument(sizeof *op);
    out[0] = (*op)(in[0]);
}

static void apply_binary(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    binary_op *const *op = wf_static_argument(sizeof *op);
    out[0] = (*op)(in[0], in[1]);
}

wf_status array_ops_create(wf_context *context) {
    wf_fn *const functions[] = {apply_unary, apply_binary};
    for (int i = 0; i < 2; i++) {
        context->op_jits[i] = jit_create(context, functions[i], i + 1, 1, NULL);
        if (!context->op_jits[i]) return wf_last_status();
        context->op_jits[i]->name = i ? "wf_array_binary" : "wf_array_unary";
    }
    return WF_OK;
}

wf_array *wf_array_unary(unary_op *op, wf_array *x) {
    if (!op || !x) return FAIL_NULL(NULL_ERROR(op ? "array" : "op"));
    wf_array *result;
    wf_jit_call_static(array_context(x)->op_jits[0], &x, &result, &op, sizeof op);
    return result;
}

wf_array *wf_array_binary(binary_op *op, wf_array *x, wf_array *y) {
    if (!op || !x || !y) return FAIL_NULL(NULL_ERROR(op ? "array" : "op"));
    wf_array *result;
    wf_jit_call_static(array_context(x)->op_jits[1], (wf_array *[]){x, y}, &result, &op, sizeof op);
    return result;
}
