/* Compares an expanded module with the interpreter's own way of running the original. */
#ifndef WEFT_TESTS_IR_EXPAND_AGREEMENT_H
#define WEFT_TESTS_IR_EXPAND_AGREEMENT_H

#include "ir/passes.h"
#include "tests/ir/interpreter/fixture.h"

#include <complex.h>

static inline void expect_only_core(const ir_region *region) {
    static const int64_t expanded[] = {IR_BITCAST_RESIZE,
                                       IR_FFT,
                                       IR_TRIANGULAR_SOLVE,
                                       IR_SELECT_AND_SCATTER,
                                       IR_CHOLESKY,
                                       IR_RANDOM_BITS,
                                       IR_LU,
                                       IR_QR,
                                       IR_REFLECT,
                                       IR_TRIDIAGONAL_SOLVE};
    EACH (n, region->nodes) {
        const ir_node *node = region->nodes.at[n];
        bool remains = ir_ints_find((ir_ints){COUNT_OF(expanded), expanded}, node->op) >= 0;
        EACH (i, node->operands)
            remains |= dtype_is(node->operands.at[i]->type.dtype, KIND_COMPLEX);
        EACH (i, node->results) remains |= dtype_is(node->results.at[i]->type.dtype, KIND_COMPLEX);
        if (remains) cr_expect_fail("%s remains", ir_ops[node->op].name);
        for (int i = 0; i < node->region_count; i++) expect_only_core(node->regions[i]);
    }
}

/* The results of the expansion, with the original's types. */
static inline tensor *interpret_expanded(const ir_module *module, const void *const *arguments) {
    ir_module *expanded = ir_expand(module);
    ir_verify(expanded);
    expect_only_core(expanded->main);
    tensor *results = interpret(expanded, arguments);
    EACH (i, module->main->results) {
        ir_type type = module->main->results.at[i]->type;
        cr_assert_eq(ir_bytes(results[i].type), ir_bytes(type));
        results[i].type = type;
    }
    return results;
}

static inline long double epsilon_of(wf_dtype dtype) {
    return ldexpl(1, -dtypes[dtype_part(dtype)].mantissa_bits);
}

/* Within `epsilons` of each result's largest element; 0 asks for the same bytes. */
static inline void expect_agreement(ir_values values, double epsilons) {
    ir_module *module = finish(values);
    tensor *wanted = interpret(module, NULL), *got = interpret_expanded(module, NULL);
    EACH (r, values) {
        ir_type type = wanted[r].type;
        if (!memcmp(got[r].data, wanted[r].data, (size_t)ir_bytes(type))) continue;
        long double largest = 0, worst = 0;
        for (int64_t i = 0; i < ir_elements(type); i++) {
            long double error = cabsl(load_complex(got[r], i) - load_complex(wanted[r], i));
            largest = fmaxl(largest, cabsl(load_complex(wanted[r], i)));
            worst = fmaxl(worst, isnan(error) ? INFINITY : error);
        }
        worst /= largest * epsilon_of(type.dtype);
        cr_expect(worst < epsilons, "%s giving %s is off by %Lg epsilons",
                  ir_ops[values.at[r]->node->op].name, ir_type_name(type).text, worst);
    }
}

#endif
