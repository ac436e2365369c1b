/* The cases' PTX, and what NVIDIA's assembler makes of it where the toolkit is installed. */
#include "runtime/cuda/control_kernels.h"
#include "tests/cuda/cases.h"
#include "tests/runtime/helpers.h"

#include <stdio.h>

static char output[1 << 20];

static const char *output_of(const char *tool, const char *options, const char *file) {
    char command[4096];
    snprintf(command, sizeof command, "cd '%s' && '%s' %s %s 2>&1", scratch_path(""), tool, options,
             file);
    FILE *pipe = must_exist(popen(command, "r"));
    output[fread(output, 1, sizeof output - 1, pipe)] = 0;
    cr_assert_eq(pclose(pipe), 0, "%s: %.2000s", command, output);
    return output;
}

static const char *assemble(const gpu_case *which, const char *arch) {
    char *ptx = must_exist(case_lower(which, "ptx", arch));
    FILE *file = must_exist(fopen(scratch_path("case.ptx"), "w"));
    fputs(ptx, file);
    fclose(file);
    wf_string_release(ptx);
    char options[64];
    snprintf(options, sizeof options, "-arch=%s --warn-on-spills --warn-on-local-memory-usage",
             arch);
    return output_of(WEFT_PTXAS, options, "case.ptx -o case.cubin");
}

static void assert_no_spills(const char *arch) {
    if (strstr(WEFT_PTXAS, "NOTFOUND")) cr_skip_test("ptxas is not installed");
    for (const gpu_case *which = timed_cases; which->name; which++)
        cr_expect_str_empty(assemble(which, arch), "%s: %.2000s", which->name, output);
}

Test(assembly, each_case_reaches_the_schedule_that_it_is_meant_for) {
    for (const gpu_case *which = checked_cases; which->name; which++) {
        char *ptx = must_exist(case_lower(which, "ptx", "sm_80"));
        cr_expect(strstr(ptx, which->needs), "%s has no %s", which->name, which->needs);
        cr_expect(!strstr(ptx, "tf32") || strstr(which->types, "tf32"), "%s has tf32 unasked",
                  which->name);
        wf_string_release(ptx);
    }
}

Test(assembly, nothing_spills_on_sm_80) {
    assert_no_spills("sm_80");
}

Test(assembly, nothing_spills_on_sm_90) {
    assert_no_spills("sm_90");
}

Test(assembly, the_kernels_that_steer_graphs_assemble) {
    if (strstr(WEFT_PTXAS, "NOTFOUND")) cr_skip_test("ptxas is not installed");
    FILE *file = must_exist(fopen(scratch_path("control.ptx"), "w"));
    fputs(control_kernels, file);
    fclose(file);
    cr_assert_str_empty(output_of(WEFT_PTXAS, "-arch=sm_90", "control.ptx -o control.cubin"));
}

Test(assembly, a_bf16_matmul_runs_on_tensor_cores) {
    if (strstr(WEFT_PTXAS WEFT_NVDISASM, "NOTFOUND"))
        cr_skip_test("ptxas or nvdisasm is not installed");
    const gpu_case *which = timed_cases;
    while (strcmp(which->name, "bf16 matmul") != 0) which++;
    assemble(which, "sm_80");
    cr_assert(strstr(output_of(WEFT_NVDISASM, "", "case.cubin"), "HMMA.16816.F32.BF16"));
}
