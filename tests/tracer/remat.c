/* wf_remat changes what a derivative keeps, and none of its values. */
#include "tests/tracer/rules.h"

FUNCTION(layer) {
    wf_value hidden = wf_tanh(wf_matmul(in[0], in[1]));
    out[0] = user ? wf_mul(hidden, *(wf_value *)user) : hidden;
    out[1] = wf_argmax(hidden, 0);
}

static wf_value rematerialised(wf_value x, wf_value w, wf_value *outer) {
    wf_value results[2];
    wf_remat(layer, outer, WF_VALUES(x, w), 2, results);
    return results[0];
}

FUNCTION(two_layers) {
    out[0] = rematerialised(rematerialised(in[0], in[1], NULL), in[1], NULL);
}

FUNCTION(nested) {
    wf_remat(two_layers, NULL, 2, in, 1, out);
}

static wf_value scanned(wf_value x, wf_value weights) {
    wf_scan(nested, NULL, WF_VALUES(x, weights), 1, &x, 1, -1);
    return x;
}

RULES(remat_with_an_outer_value, "[1,2] [2,2] [2]", wf_add(rematerialised(x, y, &z), z))
RULES(nested_remat_in_a_scan, "[1,2] [2,2,2]", scanned(x, y))

FUNCTION(printing) {
    wf_print("x={}", 1, in);
    out[0] = wf_sum(wf_square(in[0]), WF_ALL);
}

FUNCTION(printing_loss) {
    wf_remat(printing, NULL, 1, in, 1, out);
}

static void differentiate_printing(void) {
    wf_value gradient;
    wf_grad(printing_loss, NULL, WF_VALUES(array("f32[1] 3")), NULL, &gradient);
    EXPECT(gradient, "f32[1] 6");
}

Test(remat, a_print_happens_once) {
    run_traced(differentiate_printing);
    cr_expect_str_eq(printed_text(), "x=[3]\n");
}
