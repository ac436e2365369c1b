/* Which way products go. gpu_check compares the cases' results with the interpreter's. */
#include "runtime/objects/context.h"
#include "tests/cuda/fixture.h"
#include "tests/cuda/product_cases.h"
#include "tests/random/program.h"

static void use_gpus(const char *libraries) {
    release_subjects();
    show_four_gpus();
    setenv("WEFT_BACKEND", "cuda", 1);
    setenv("WEFT_CUDA_LIBRARIES", libraries, 1);
}

Test(products, each_case_reaches_the_path_that_it_is_meant_for) {
    use_gpus("none");
    for (const product_case *which = product_cases; which->program.name; which++) {
        const char *needs = which->program.needs;
        char *code = must_exist(product_case_lower(which, strchr(needs, ' ') ? "kernels" : "asm"));
        cr_expect(strstr(code, needs), "%s has no %s", which->program.name, needs);
        wf_string_release(code);
    }
    release_subjects();
}

static void count_work(const gpu_case *which, long kernels, long by_cublas) {
    kernels += standin_calls("kernel");
    by_cublas += standin_calls("cublasGemmStridedBatchedEx");
    ASSERT_OK(case_check(which));
    cr_expect_eq(standin_calls("kernel"), kernels, "%s", which->name);
    cr_expect_eq(standin_calls("cublasGemmStridedBatchedEx"), by_cublas, "%s", which->name);
}

Test(products, a_large_one_leaves_its_maps_to_a_second_kernel_only_for_cublas) {
    static const gpu_case layer = {"layer", byte_layer, "i8 64 64, i8 68 64, i32 68"};
    for (int has_cublas = 0; has_cublas < 2; has_cublas++) {
        use_gpus(has_cublas ? "cublas" : "none");
        grid_costs *costs = &wf_device_default(must_exist(subjects_context()))->target.costs.grid;
        costs->library_multiply_adds = costs->unfused_multiply_adds = 1;
        count_work(&layer, 1, has_cublas);
    }
    release_subjects();
}

Test(products, tf32_factors_are_rounded_and_not_cut) {
    enum { SIDE = 16 };
    static const char source[] =
        "func.func @main(%a: tensor<16x16xf32>) -> tensor<16x16xf32> {\n"
        "  %c = stablehlo.dot_general %a, %a, contracting_dims = [1] x [0], algorithm = <\n"
        "    lhs_precision_type = tf32, rhs_precision_type = tf32, accumulation_type = f32,\n"
        "    lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 1,\n"
        "    allow_imprecise_accumulation = false>\n"
        "    : (tensor<16x16xf32>, tensor<16x16xf32>) -> tensor<16x16xf32>\n"
        "  return %c : tensor<16x16xf32>\n"
        "}\n";
    float numbers[SIDE * SIDE];
    for (int i = 0; i < SIDE * SIDE; i++) numbers[i] = 1 - 0x1p-13F; /* nearest to 1 */
    wf_context *context = GPUS(NULL);
    wf_jit *jit = must_exist(wf_jit_from_text(context, source, strlen(source), "tf32"));
    wf_array *in = wf_array_from_host(context, WF_F32, WF_DIMS(SIDE, SIDE), numbers), *out;
    ASSERT_OK(wf_jit_call(jit, &in, &out));
    ASSERT_OK(wf_array_to_host(out, numbers, sizeof numbers));
    for (int i = 0; i < SIDE * SIDE; i++) cr_assert_eq(numbers[i], (float)SIDE);
    wf_array_release(in);
    wf_array_release(out);
    wf_jit_release(jit);
    wf_context_release(context);
}
