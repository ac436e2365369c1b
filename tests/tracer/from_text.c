/* The derivatives of ops that only text can have. */
#include "ir/text/text.h"
#include "tests/tracer/rules.h"
#include "tracer/trace.h"

#define S "tensor<f64>"

/* The ops make %r from %x and %y, which have the types of the two arguments. */
static wf_value from_text(const wf_value *in, const char *x, const char *y, const char *result,
                          const char *ops) {
    arena *memory = arena_create();
    const char *source =
        arena_format(memory,
                     "sdy.mesh @m = <[\"d\"=4]>\n"
                     "func.func @main(%%x: %s, %%y: %s) -> %s {\n%s\nreturn %%r : %s}",
                     x, y, result, ops, result);
    wf_value out;
    trace_inline_module(ir_read(memory, "text.mlir", source, strlen(source)), in, &out);
    arena_release(memory);
    return out;
}

/* No vmap, since the initial value of a reduction cannot be a batch. */
#define DERIVATIVES(name, shapes, ...)                    \
    FUNCTION(name##_function) {                           \
        out[0] = __VA_ARGS__;                             \
    }                                                     \
    TRACED(rules, of_##name##_match_differences) {        \
        subject tested = {name##_function, NULL, shapes}; \
        check_forward_mode(tested);                       \
        check_reverse_mode(tested);                       \
        check_second_order(tested);                       \
    }

#define REGION(ops) "{^bb0(%a: " S ", %b: " S "):\n" ops "\nstablehlo.return %c : " S "}"
#define APPLIES(op) REGION("%c = stablehlo." op " %a, %b : " S)
#define HYPOTENUSE                                    \
    REGION("%p = stablehlo.multiply %a, %a : " S "\n" \
           "%q = stablehlo.multiply %b, %b : " S "\n" \
           "%s = stablehlo.add %p, %q : " S "\n"      \
           "%c = stablehlo.sqrt %s : " S)
#define X "tensor<7x2xf64>"
#define Y "tensor<2xf64>"

DERIVATIVES(own_reducer, "[7,2] []",
            from_text(in, X, S, Y,
                      "%r = \"stablehlo.reduce\"(%x, %y) (" HYPOTENUSE
                      ") {dimensions = array<i64: 0>} : (" X ", " S ") -> " Y))

#define WINDOWS                                                                            \
    "{window_dimensions = array<i64: 3, 1>, window_strides = array<i64: 2, 1>, padding = " \
    "dense<[[1, 0], [0, 0]]> : tensor<2x2xi64>}"
#define POOLED "tensor<3x2xf64>"
#define POOL(region)                                                                           \
    from_text(in, X, S, POOLED,                                                                \
              "%r = \"stablehlo.reduce_window\"(%x, %y) (" region ") " WINDOWS " : (" X ", " S \
              ") -> " POOLED)

DERIVATIVES(own_window_reducer, "[7,2] []", POOL(HYPOTENUSE))
DERIVATIVES(window_sum_from_a_variable, "[7,2] []", POOL(APPLIES("add")))

RULES(select_and_scatter, "[7,2] [3,2]",
      from_text(in, X, POOLED, X,
                "%zero = stablehlo.constant dense<0.0> : " S "\n"
                "%r = \"stablehlo.select_and_scatter\"(%x, %y, %zero) ({^bb0(%a: " S ", %b: " S
                "):\n"
                "%p = stablehlo.compare GE, %a, %b : (" S ", " S ") -> tensor<i1>\n"
                "stablehlo.return %p : tensor<i1>}, " APPLIES("add") ") " WINDOWS " : (" X
                                                                     ", " POOLED ", " S ") -> " X))

RULES(scatter_that_subtracts, "[2] [2]",
      from_text(in, Y, Y, Y,
                "%i = stablehlo.constant dense<1> : tensor<2xi32>\n"
                "%r = \"stablehlo.scatter\"(%x, %i, %y) (" APPLIES(
                    "subtract") ") "
                                "{scatter_dimension_numbers = "
                                "#stablehlo.scatter<inserted_window_dims = [0], "
                                "scatter_dims_to_operand_dims = [0], index_vector_dim = 1>} : (" Y
                                ", tensor<2xi32>, " Y ") -> " Y))

#define ONE "tensor<1xf64>"
#define FOUR "tensor<4xf64>"

RULES(sum_in_groups, "[4] []",
      from_text(in, FOUR, S, FOUR,
                "%r = sdy.manual_computation(%x) in_shardings=[<@m, [{\"d\"}]>] "
                "out_shardings=[<@m, [{\"d\"}]>] manual_axes={\"d\"} (%own: " ONE ") {\n"
                "%sum = \"stablehlo.all_reduce\"(%own) (" APPLIES(
                    "add") ") "
                           "{replica_groups = dense<[[0, 3], [1, 2]]> : tensor<2x2xi64>, "
                           "use_global_device_ids} : (" ONE ") -> " ONE "\n"
                           "%scaled = stablehlo.multiply %sum, %own : " ONE "\n"
                           "sdy.return %scaled : " ONE "} : (" FOUR ") -> " FOUR))
