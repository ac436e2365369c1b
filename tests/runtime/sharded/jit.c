/* Jits on meshes: where they run, what selects an executable, and moving between meshes. */
#include "counting.h"
#include "tests/runtime/helpers.h"

static wf_context *context;
static wf_jit *jit; /* adds its two arguments */

static void set_up(void) {
    context = CONTEXT("cpu_devices=8", "memory_limit=1MiB");
    jit = wf_jit_create(context, add_two, 2, 1, NULL);
}

static void tear_down(void) {
    wf_jit_release(jit);
    for (int i = 0; i < 8; i++)
        cr_assert_eq(wf_device_memory(wf_device_at(context, i), WF_MEMORY_IN_USE), 0);
    wf_context_release(context);
}

TestSuite(sharded_jit, .init = set_up, .fini = tear_down);

static wf_mesh *mesh(const char *axes) {
    return must_exist(wf_mesh_get(context, axes, 0, NULL));
}

static wf_array *matrix(wf_mesh *on, const char *spec) {
    wf_array *whole = counting(context, WF_DIMS(7, 6));
    return must_exist(on ? moved(whole, on, spec) : whole);
}

/* Consumes the arguments. */
static void assert_sum(wf_array *x, wf_array *y, wf_mesh *on, const char *spec) {
    wf_array *sum = call_one(jit, x, y);
    cr_assert(counts_by(sum, 2));
    cr_assert_eq(wf_array_mesh(sum), on);
    if (spec) cr_assert_str_eq(wf_array_spec(sum), spec);
    wf_array_release(sum);
    wf_array_release(x);
    wf_array_release(y);
}

Test(sharded_jit, shardings_are_taken_from_the_arguments_and_select_the_executable) {
    wf_mesh *line = mesh("x=4");
    assert_sum(matrix(line, "x"), matrix(NULL, NULL), line, "x,_");
    assert_sum(matrix(line, "x"), matrix(NULL, NULL), line, "x,_");
    cr_assert_eq(wf_jit_compile_count(jit), 1);
    assert_sum(matrix(line, "_,x"), matrix(NULL, NULL), line, "_,x");
    assert_sum(matrix(NULL, NULL), matrix(NULL, NULL), NULL, NULL);
    cr_assert_eq(wf_jit_compile_count(jit), 3);
}

Test(sharded_jit, given_shardings_win_and_make_the_arguments_own_irrelevant) {
    wf_mesh *grid = mesh("a=2,b=3");
    ASSERT_OK(wf_jit_set_groups(jit, "left,right", "sum"));
    ASSERT_OK(wf_jit_set_shardings(jit, "left=a,b; right=b", "sum=_,a+b"));
    ASSERT_OK(wf_jit_set_mesh(jit, grid));
    assert_sum(matrix(NULL, NULL), matrix(grid, "b"), grid, "_,a+b");
    assert_sum(matrix(mesh("x=8"), "x"), matrix(grid, ""), grid, "_,a+b");
    cr_assert_eq(wf_jit_compile_count(jit), 1);
}

Test(sharded_jit, arguments_may_be_on_two_meshes_of_the_same_devices_only) {
    wf_device *backwards[4];
    for (int i = 0; i < 4; i++) backwards[i] = wf_device_at(context, 3 - i);
    wf_mesh *other = wf_mesh_get(context, "p=2,q=2", 4, backwards);
    ASSERT_OK(wf_jit_set_shardings(jit, NULL, "x"));
    assert_sum(matrix(mesh("x=4"), "x"), matrix(other, "q,p"), mesh("x=4"), "x,_");
    wf_array *in[] = {matrix(mesh("x=4"), "x"), matrix(mesh("x=2"), "x")}, *out;
    ASSERT_REFUSED(wf_jit_call(jit, in, &out), WF_ERROR_DEVICE,
                   "argument 1 is on the mesh \"x=2\"");
    wf_array_release(in[0]);
    wf_array_release(in[1]);
}

Test(sharded_jit, a_mesh_alone_replicates_and_a_pin_gathers) {
    ASSERT_OK(wf_jit_set_mesh(jit, mesh("x=2")));
    assert_sum(matrix(NULL, NULL), matrix(NULL, NULL), mesh("x=2"), "_,_");
    ASSERT_OK(wf_jit_set_device(jit, wf_device_at(context, 5)));
    assert_sum(matrix(mesh("x=2"), "x"), matrix(NULL, NULL), NULL, NULL);
}

Test(sharded_jit, a_bad_spec_names_its_argument) {
    ASSERT_OK(wf_jit_set_groups(jit, "left,right", NULL));
    ASSERT_OK(wf_jit_set_shardings(jit, "right=model", NULL));
    wf_array *x = matrix(NULL, NULL), *out;
    ASSERT_REFUSED(wf_jit_call(jit, (wf_array *[]){x, x}, &out), WF_ERROR_SHARDING,
                   "wf_jit_set_mesh");
    ASSERT_OK(wf_jit_set_mesh(jit, mesh("x=2")));
    ASSERT_REFUSED(wf_jit_call(jit, (wf_array *[]){x, x}, &out), WF_ERROR_SHARDING,
                   "argument 1 (right), f32[7,6]");
    ASSERT_CONTAINS(wf_last_error(), "model");
    wf_array_release(x);
}

Test(sharded_jit, it_moves_between_meshes_and_compiles_once_for_each) {
    static const char *const visits[] = {"x=2", "x=4", "x=3", "x=2", "x=4"};
    wf_array *state = matrix(mesh("x=2"), "x"), *step = matrix(mesh("x=2"), "x");
    ASSERT_OK(wf_jit_donate(jit, "0"));
    for (int i = 0; i < 5; i++) {
        ASSERT_OK(wf_jit_set_mesh(jit, mesh(visits[i])));
        wf_array *next = call_one(jit, state, step);
        cr_assert_eq(wf_jit_compile_count(jit), i < 3 ? i + 1 : 3);
        ASSERT_REFUSED(wf_array_wait(state), WF_ERROR_ARGUMENT, "donated");
        wf_array_release(state);
        state = next;
        cr_assert_eq(wf_array_mesh(state), mesh(visits[i]));
        if (i < 4)
            ASSERT_OK(
                wf_jit_prepare(jit, mesh(visits[i + 1]), (wf_array *[]){state, step}, NULL, 0));
    }
    cr_assert(counts_by(state, 6));
    ASSERT_OK(
        wf_jit_prepare(jit, mesh("x=8"), (wf_array *[]){state, step}, NULL, 0)); /* never used */
    wf_array_release(state);
    wf_array_release(step);
}

Test(sharded_jit, a_device_out_of_memory_refuses_the_call_and_consumes_nothing) {
    wf_array *x = moved(counting(context, WF_DIMS(100000)), mesh("x=2"), "x");
    wf_array *y = wf_array_shard(x, mesh("x=2"), "x"), *out;
    wf_array *ballast =
        must_exist(wf_array_create(wf_device_at(context, 1), WF_U8, WF_DIMS(500000), NULL));
    ASSERT_REFUSED(wf_jit_call(jit, (wf_array *[]){x, y}, &out), WF_ERROR_MEMORY, "cpu:1");
    cr_assert_null(out);
    wf_array_release(ballast);
    assert_sum(x, y, mesh("x=2"), "x");
}

static const char transposes[] =
    "module {\n"
    "  sdy.mesh @ring = <[\"x\"=3], device_ids=[2, 0, 1]>\n"
    "  func.func @main(%x: tensor<7x6xf32> {sdy.sharding = #sdy.sharding<@ring, [{\"x\"}, {}]>})\n"
    "      -> (tensor<7x6xf32> {sdy.sharding = #sdy.sharding<@ring, [{}, {\"x\"}]>}) {\n"
    "    return %x : tensor<7x6xf32>\n"
    "  }\n"
    "}\n";

Test(sharded_jit, a_text_brings_its_shardings_and_its_order_of_devices) {
    wf_jit *read = must_exist(wf_jit_from_text(context, transposes, strlen(transposes), NULL));
    wf_array *x = matrix(NULL, NULL), *y, *z;
    ASSERT_OK(wf_jit_call(read, &x, &y));
    cr_assert(counts_by(y, 1));
    cr_assert_str_eq(wf_array_spec(y), "_,x");
    cr_assert_str_eq(wf_device_name(wf_mesh_device(wf_array_mesh(y), 0)), "cpu:2");
    ASSERT_OK(wf_jit_call(read, &y, &z));
    cr_assert(counts_by(z, 1));
    cr_assert_eq(wf_array_mesh(z), wf_array_mesh(y));
    cr_assert_eq(wf_jit_compile_count(read), 1);
    wf_array_release(z);
    ASSERT_OK(wf_jit_set_mesh(read, mesh("x=2")));
    ASSERT_REFUSED(wf_jit_call(read, &x, &z), WF_ERROR_SHARDING, "a mesh of 3 devices");
    wf_array_release(x);
    wf_array_release(y);
    wf_jit_release(read);
}

Test(sharded_jit, strict_refuses_to_gather_what_was_not_asked_for) {
    static const char sorts[] =
        "func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {\n"
        "  %y = \"stablehlo.sort\"(%x) ({\n"
        "  ^bb0(%a: tensor<f32>, %b: tensor<f32>):\n"
        "    %c = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>\n"
        "    stablehlo.return %c : tensor<i1>\n"
        "  }) {dimension = 0 : i64} : (tensor<8xf32>) -> tensor<8xf32>\n"
        "  return %y : tensor<8xf32>\n"
        "}\n";
    wf_jit *read = must_exist(wf_jit_from_text(context, sorts, strlen(sorts), NULL));
    ASSERT_OK(wf_jit_set_strict(read, 1));
    wf_array *x = moved(counting(context, WF_DIMS(8)), mesh("x=2"), "x"), *y;
    ASSERT_REFUSED(wf_jit_call(read, &x, &y), WF_ERROR_SHARDING, "sort");
    wf_array_release(x);
    wf_jit_release(read);
}

Test(sharded_jit, unpinning_forgets_both_the_mesh_and_the_device) {
    ASSERT_OK(wf_jit_set_mesh(jit, mesh("x=4")));
    ASSERT_OK(wf_jit_set_device(jit, wf_device_at(context, 1)));
    ASSERT_OK(wf_jit_unpin(jit));
    wf_array *x = wf_array_create(wf_device_at(context, 2), WF_F32, WF_DIMS(4), NULL);
    wf_array *sum = call_one(jit, x, x);
    cr_assert_eq(wf_array_device(sum), wf_device_at(context, 2));
    wf_array_release(sum);
    wf_array_release(x);
}

static const char with_gspmd_attributes[] =
    "module attributes {mhlo.num_partitions = 2 : i32} {\n"
    "  func.func @main(%x: tensor<4xf32> {mhlo.sharding = \"{devices=[2]<=[2]}\"})\n"
    "      -> tensor<4xf32> {\n"
    "    %y = stablehlo.add %x, %x {mhlo.sharding = \"{devices=[2]<=[2]}\"} : tensor<4xf32>\n"
    "    return %y : tensor<4xf32>\n"
    "  }\n"
    "}\n";

Test(gspmd_attributes, shard_where_there_are_devices_and_run_on_one_where_not) {
    for (int devices = 1; devices <= 2; devices++) {
        context = CONTEXT(devices == 1 ? "cpu_devices=1" : "cpu_devices=2");
        jit = wf_jit_from_text(context, with_gspmd_attributes, strlen(with_gspmd_attributes), NULL);
        wf_array *x = ramp(context, 4, 1), *y = NULL;
        float doubled[4];
        ASSERT_OK(wf_jit_call(jit, &x, &y));
        ASSERT_OK(wf_array_to_host(y, doubled, sizeof doubled));
        cr_assert(doubled[0] == 2 && doubled[3] == 8);
        cr_assert_eq(wf_array_mesh(y) != NULL, devices == 2);
        wf_array_release(x);
        wf_array_release(y);
        wf_jit_release(jit);
        wf_context_release(context);
    }
}
