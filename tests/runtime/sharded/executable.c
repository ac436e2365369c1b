/* Sharded executables on each device's own arrays, and shards that are shared with no copy. */
#include "runtime/objects/array.h"
#include "tests/runtime/helpers.h"
#include "tests/runtime/sharded/counting.h"

enum { DEVICES = 4 };

static wf_context *context;
static wf_mesh *mesh; /* its order is not the devices' own */

static void set_up(void) {
    context = CONTEXT("cpu_devices=4");
    wf_device *devices[DEVICES];
    for (int i = 0; i < DEVICES; i++) devices[i] = wf_device_at(context, (i + 1) % DEVICES);
    mesh = must_exist(wf_mesh_get(context, "x=4", DEVICES, devices));
}

static void tear_down(void) {
    for (int i = 0; i < DEVICES; i++)
        cr_assert_eq(wf_device_memory(wf_device_at(context, i), WF_MEMORY_IN_USE), 0);
    wf_context_release(context);
}

TestSuite(shards, .init = set_up, .fini = tear_down);

static void add_and_sum(const wf_value *in, wf_value *out, void *user) {
    (void)user;
    out[0] = wf_add(in[0], in[0]);
    out[1] = wf_sum(out[0], WF_ALL);
}

/* For f32[length] over the mesh, which it consumes. */
static wf_executable *compile(int64_t length) {
    wf_jit *jit = wf_jit_create(context, add_and_sum, 1, 2, NULL);
    ASSERT_OK(wf_jit_donate(jit, "0"));
    wf_array *type = moved(wf_array_placeholder(context, WF_F32, WF_DIMS(length)), mesh, "x");
    wf_executable *executable = must_exist(wf_jit_compile(jit, &type, NULL, 0));
    wf_array_release(type);
    wf_jit_release(jit);
    return executable;
}

/* Blocks of two elements, which count from 0 to 7. */
static void make_blocks(wf_array *blocks[DEVICES]) {
    for (int i = 0; i < DEVICES; i++) {
        float elements[] = {(float)(2 * i), (float)(2 * i + 1)};
        blocks[i] = wf_array_create(wf_mesh_device(mesh, i), WF_F32, WF_DIMS(2), elements);
    }
}

static wf_status call_shards(wf_executable *executable, wf_array *blocks[DEVICES],
                             wf_array *results[DEVICES][2]) {
    wf_array *const *in[DEVICES];
    wf_array **out[DEVICES];
    for (int i = 0; i < DEVICES; i++) {
        in[i] = &blocks[i];
        out[i] = results[i];
    }
    return wf_executable_call_shards(executable, in, out, NULL);
}

Test(shards, an_executable_tells_its_shardings_and_runs_in_place_on_one_array_a_device) {
    wf_executable *executable = compile(8);
    cr_assert_eq(wf_executable_mesh(executable), mesh);
    cr_assert_str_eq(wf_array_spec(wf_executable_argument(executable, 0)), "x");
    cr_assert_str_eq(wf_array_spec(wf_executable_result(executable, 0)), "x");
    wf_array *blocks[DEVICES], *results[DEVICES][2];
    make_blocks(blocks);
    const void *memory = wf_array_data(blocks[2]);
    ASSERT_OK(call_shards(executable, blocks, results));
    cr_assert_eq(wf_array_data(results[2][0]), memory);
    for (int i = 0; i < DEVICES; i++) {
        cr_assert_eq(wf_array_device(results[i][1]), wf_mesh_device(mesh, i));
        assert_ramp(results[i][0], (float)(4 * i), 2);
        assert_ramp(results[i][1], 56, 0);
        ASSERT_REFUSED(wf_array_wait(blocks[i]), WF_ERROR_ARGUMENT, "was donated");
        arrays_release(results[i], 2);
    }
    arrays_release(blocks, DEVICES);
    wf_executable_release(executable);
}

Test(shards, a_refusal_on_one_device_consumes_nothing_and_padding_does_not_count) {
    wf_executable *executable = compile(7);
    wf_array *blocks[DEVICES], *results[DEVICES][2];
    make_blocks(blocks);
    wf_array *last = blocks[3], *longer = ramp(context, 3, 0);
    blocks[3] = blocks[0];
    ASSERT_REFUSED(call_shards(executable, blocks, results), WF_ERROR_ARGUMENT,
                   "also donated for another device");
    blocks[3] = longer;
    ASSERT_REFUSED(call_shards(executable, blocks, results), WF_ERROR_TYPE, "expects f32[2]");
    cr_assert_null(results[0][0]);
    blocks[3] = last;
    ASSERT_OK(call_shards(executable, blocks, results));
    assert_ramp(results[0][1], 42, 0);
    for (int i = 0; i < DEVICES; i++) arrays_release(results[i], 2);
    arrays_release(blocks, DEVICES);
    wf_array_release(longer);
    wf_executable_release(executable);
}

static const void *memory_of_shard(const wf_array *array, int position) {
    wf_array *view = must_exist(wf_array_view_shard(array, position));
    const void *memory = wf_array_data(view);
    wf_array_release(view);
    return memory;
}

Test(shards, are_joined_and_parted_with_no_copy_and_donation_spares_those_still_held) {
    wf_executable *executable = compile(8);
    wf_array *blocks[DEVICES], *results[2];
    make_blocks(blocks);
    wf_array *whole = must_exist(wf_array_wrap_shards(mesh, "x", WF_F32, WF_DIMS(8), blocks));
    const void *memory[DEVICES];
    for (int i = 0; i < DEVICES; i++) {
        memory[i] = wf_array_data(blocks[i]);
        cr_assert_eq(memory_of_shard(whole, i), memory[i]);
    }
    arrays_release(blocks + 1, DEVICES - 1);
    blocks[1] = wf_array_view_shard(whole, 1);
    ASSERT_OK(wf_executable_call(executable, &whole, results, NULL));
    cr_assert(counts_by(results[0], 2));
    assert_ramp(blocks[0], 0, 1);
    assert_ramp(blocks[1], 2, 1);
    for (int i = 0; i < DEVICES; i++)
        cr_assert_eq(memory_of_shard(results[0], i) == memory[i], i >= 2);
    arrays_release(blocks, DEVICES);
    arrays_release(results, 2);
    wf_array_release(whole);
    wf_executable_release(executable);
}

Test(shards, donating_a_block_leaves_the_whole_as_it_was) {
    wf_executable *executable = compile(8);
    wf_array *blocks[DEVICES], *results[DEVICES][2];
    make_blocks(blocks);
    wf_array *whole = must_exist(wf_array_wrap_shards(mesh, "x", WF_F32, WF_DIMS(8), blocks));
    wf_array_release(blocks[1]);
    blocks[1] = wf_array_view_shard(whole, 1);
    ASSERT_OK(call_shards(executable, blocks, results));
    arrays_release(blocks, DEVICES);
    cr_assert(counts_by(whole, 1));
    for (int i = 0; i < DEVICES; i++) arrays_release(results[i], 2);
    wf_array_release(whole);
    wf_executable_release(executable);
}

Test(shards, a_short_block_or_one_from_elsewhere_is_copied) {
    wf_array *whole = moved(counting(context, WF_DIMS(3, 5)), mesh, "_,x"), *blocks[DEVICES];
    for (int i = 0; i < DEVICES; i++) blocks[i] = must_exist(wf_array_view_shard(whole, i));
    cr_assert_eq(wf_array_dims(blocks[2])[1], 1);
    wf_array *elsewhere = wf_array_put(blocks[0], wf_mesh_device(mesh, 1));
    wf_array_release(blocks[0]);
    blocks[0] = elsewhere;
    wf_array *again = must_exist(wf_array_wrap_shards(mesh, "_,x", WF_F32, WF_DIMS(3, 5), blocks));
    cr_assert(counts_by(again, 1));
    cr_assert_neq(memory_of_shard(again, 0), wf_array_data(elsewhere));
    arrays_release(blocks, DEVICES);
    wf_array_release(again);
    wf_array_release(whole);
}

Test(shards, an_executable_for_a_mesh_of_one_device_runs_on_plain_buffers) {
    mesh = wf_mesh_get(context, "x=1", 0, NULL);
    wf_executable *executable = compile(2);
    float state[] = {1, 2}, total;
    ASSERT_OK(wf_executable_run(executable, (void *[]){state}, (void *[]){state, &total}, NULL));
    cr_assert(state[1] == 4 && total == 6);
    wf_executable_release(executable);
}
