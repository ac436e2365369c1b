/* Programs whose text has symbolic sizes. */
#include "runtime/jit/pipeline.h"
#include "tests/runtime/helpers.h"

#include <stdio.h>

#define I32 "tensor<i32>"
#define LIST1 "tensor<1xi32>"
#define ANY "tensor<?xf32>"
#define SIZE_OF(x) "stablehlo.get_dimension_size " x ", dim = 0 : (" ANY ") -> " I32 "\n"
#define COMPARE(how) "stablehlo.compare " how " : (" I32 ", " I32 ") -> tensor<i1>\n"

/* x + y + iota, for two arrays of one size, which is at most 9. */
static const char sum[] =
    "func.func @main(%x: " ANY ", %y: " ANY ") -> " ANY " {\n"
    "%n = " SIZE_OF("%x") "%m = " SIZE_OF("%y") "%same = " COMPARE(
        "EQ, %m, %n") "stablehlo.custom_call @shape_assertion(%same, %n, %m) {error_message = "
                      "\"{0} is not {1}\"}"
                      " : (tensor<i1>, " I32 ", " I32 ") -> ()\n"
                      "%nine = stablehlo.constant dense<9> : " I32 "\n"
                      "%fits = " COMPARE(
                          "GE, %nine, %n") "stablehlo.custom_call @shape_assertion(%fits) "
                                           "{error_message = \"too long\"}"
                                           " : (tensor<i1>) -> ()\n"
                                           "%shape = stablehlo.reshape %n : (" I32 ") -> " LIST1
                                           "\n"
                                           "%i = stablehlo.dynamic_iota %shape, dim = 0 : (" LIST1
                                           ") -> " ANY "\n"
                                           "%s = stablehlo.add %x, %y : " ANY "\n"
                                           "%r = stablehlo.add %s, %i : " ANY "\n"
                                           "return %r : " ANY "\n}\n";

static wf_status add_ramps(wf_context *context, wf_jit *jit, int64_t first, int64_t second) {
    wf_array *in[] = {ramp(context, first, 1), ramp(context, second, 2)}, *result;
    wf_status status = wf_jit_call(jit, in, &result);
    if (!status) {
        cr_assert_eq(wf_array_dims(result)[0], first);
        assert_ramp(result, 3, 3);
    }
    wf_array_release(result);
    wf_array_release(in[0]);
    wf_array_release(in[1]);
    return status;
}

static void assert_exports_with_one_size(wf_jit *jit) {
    char header[2048] = "";
    ASSERT_OK(wf_jit_export(jit, NULL, NULL, 0, scratch_path("sum")));
    FILE *file = must_exist(fopen(scratch_path("sum.h"), "r"));
    cr_assert(fread(header, 1, sizeof header - 1, file));
    fclose(file);
    cr_assert(strstr(header, "*in1, /* f32[size0] */") && strstr(header, "from 1 to 9") &&
                  !strstr(header, "size1"),
              "%s", header);
}

Test(symbolic, a_text_serves_every_size_that_it_allows) {
    static const char *const backends[] = {"backend=cpu", "backend=interpreter"};
    for (int i = 0; i < 2; i++) {
        wf_context *context = CONTEXT(backends[i]);
        wf_jit *jit = must_exist(wf_jit_from_text(context, sum, strlen(sum), "sum"));
        cr_assert_eq(wf_array_dims(wf_jit_argument(jit, 1))[0], -1);
        for (int64_t size = 1; size <= 9; size++) ASSERT_OK(add_ramps(context, jit, size, size));
        cr_assert_eq(wf_jit_compile_count(jit), i ? 9 : 1);
        ASSERT_REFUSED(add_ramps(context, jit, 3, 4), WF_ERROR_TYPE, "3 is not 4");
        ASSERT_REFUSED(add_ramps(context, jit, 10, 10), WF_ERROR_TYPE, "of at most 9");
        ASSERT_REFUSED(!wf_jit_lower(jit, NULL, NULL, 0, "fused", NULL), WF_ERROR_ARGUMENT,
                       "has symbolic sizes");
        if (!i) assert_exports_with_one_size(jit);
        wf_jit_release(jit);
        wf_context_release(context);
    }
}

static const void *first_literal(arena *memory, wf_jit *jit, wf_array *x) {
    signature key;
    ASSERT_OK(signature_make(&key, jit, &x, NULL, 0, true));
    return pipeline_source(memory, &key)->main->nodes.at[0]->data;
}

Test(symbolic, a_large_literal_is_decoded_once_for_all_sizes) {
    enum { COUNT = 256 };
    char source[4096], *end = source;
    end += sprintf(end, "func.func @main(%%x: " ANY ") -> tensor<256xf32> {\n"
                        "%%c = stablehlo.constant dense<\"0x");
    for (int i = 0; i < COUNT; i++) { /* 2 + i / 128, with both cases of letter */
        int half = 0x8000 * (i % 2), upper = 0x4000 + i / 2;
        end += sprintf(end, "00%02X%02x%02X", half >> 8, upper & 0xff, upper >> 8);
    }
    sprintf(end, "\"> : tensor<256xf32>\nreturn %%c : tensor<256xf32>\n}\n");
    wf_context *context = CONTEXT("backend=interpreter");
    wf_jit *jit = must_exist(wf_jit_from_text(context, source, strlen(source), "literal"));
    wf_array *in[] = {ramp(context, 2, 0), ramp(context, 3, 0)};
    arena *memory = arena_create();
    cr_assert(first_literal(memory, jit, in[0]) == first_literal(memory, jit, in[1]));
    arena_release(memory);
    wf_array *result = call_one(jit, in[1], NULL);
    const float *numbers = wf_array_data(result);
    for (int i = 0; i < COUNT; i++) cr_assert(numbers[i] == 2 + (float)i / 128);
    wf_array_release(result);
    arrays_release(in, 2);
    wf_jit_release(jit);
    wf_context_release(context);
}

Test(symbolic, a_text_is_inlined_for_the_sizes_of_the_trace) {
    wf_context *context = CONTEXT("backend=interpreter");
    wf_jit *inner = must_exist(wf_jit_from_text(context, sum, strlen(sum), "sum"));
    wf_jit *outer = wf_jit_create(context, wf_jit_inline, 2, 1, inner);
    ASSERT_OK(add_ramps(context, outer, 4, 4));
    ASSERT_REFUSED(add_ramps(context, outer, 10, 10), WF_ERROR_TYPE, "too long");
    wf_jit_release(outer);
    wf_jit_release(inner);
    wf_context_release(context);
}

/* The running sum of as many ones as x has elements, carried through a loop that does not run. */
static const char running[] =
    "func.func @main(%x: " ANY ") -> " ANY " {\n"
    "%n = " SIZE_OF("%x") "%shape = stablehlo.reshape %n : (" I32 ") -> " LIST1 "\n"
                          "%zero = stablehlo.constant dense<0.0> : tensor<f32>\n"
                          "%unit = stablehlo.constant dense<1.0> : tensor<f32>\n"
                          "%one = stablehlo.constant dense<1> : " LIST1 "\n"
                          "%none = stablehlo.constant dense<0> : " LIST1 "\n"
                          "%ones = stablehlo.dynamic_broadcast_in_dim %unit, %shape, dims = [] : "
                          "(tensor<f32>, " LIST1 ") -> " ANY "\n"
                          "%low = stablehlo.subtract %shape, %one : " LIST1 "\n"
                          "%pair = stablehlo.concatenate %low, %none, dim = 0 : (" LIST1 ", " LIST1
                          ") -> tensor<2xi32>\n"
                          "%pad = stablehlo.reshape %pair : (tensor<2xi32>) -> tensor<1x2xi32>\n"
                          "%s = stablehlo.custom_call @stablehlo.dynamic_reduce_window(%ones, "
                          "%zero, %shape, %one, %one, "
                          "%one, %pad) {called_computations = [@add]} : (" ANY
                          ", tensor<f32>, " LIST1 ", " LIST1 ", " LIST1 ", " LIST1
                          ", tensor<1x2xi32>) -> " ANY "\n"
                          "%r = stablehlo.while(%state = %s) : " ANY " cond {\n"
                          "%no = stablehlo.constant dense<false> : tensor<i1>\n stablehlo.return "
                          "%no : tensor<i1>\n"
                          "} do {\n stablehlo.return %x : " ANY "\n}\n"
                          "return %r : " ANY "\n}\n"
                          "func.func @add(%a: tensor<f32>, %b: tensor<f32>) -> tensor<f32> {\n"
                          "%c = stablehlo.add %a, %b : tensor<f32>\n return %c : tensor<f32>\n}\n";

Test(symbolic, a_size_without_a_bound_is_compiled_for_each_value) {
    wf_context *context = CONTEXT("threads=1");
    wf_jit *jit = must_exist(wf_jit_from_text(context, running, strlen(running), NULL));
    for (int64_t size = 3; size <= 4; size++) {
        wf_array *x = ramp(context, size, 7), *result = call_one(jit, x, NULL);
        cr_assert_eq(wf_array_dims(result)[0], size);
        assert_ramp(result, 1, 1);
        wf_array_release(result);
        wf_array_release(x);
    }
    cr_assert_eq(wf_jit_compile_count(jit), 2);
    wf_jit_release(jit);
    wf_context_release(context);
}

Test(symbolic, sizes_that_are_bounded_together_are_exported_apart) {
    static const char two[] = "func.func @main(%x: " ANY ", %y: " ANY ") -> (" ANY ", " ANY ") {\n"
                              "return %y, %x : " ANY ", " ANY "\n}\n";
    wf_context *context = CONTEXT("threads=1");
    wf_jit *jit = must_exist(wf_jit_from_text(context, two, strlen(two), NULL));
    ASSERT_OK(wf_jit_set_bound(jit, "0:2", 0, 3));
    ASSERT_OK(wf_jit_export(jit, NULL, NULL, 0, scratch_path("two")));
    char header[2048] = "";
    FILE *file = must_exist(fopen(scratch_path("two.h"), "r"));
    cr_assert_gt(fread(header, 1, sizeof header - 1, file), 0);
    fclose(file);
    ASSERT_CONTAINS(header, "out0, /* f32[size1] */");
    wf_jit_release(jit);
    wf_context_release(context);
}
