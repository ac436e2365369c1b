/* The walker and the CPU launcher, on programs written by hand. */
#include "rt/launch.h"
#include "support/integer.h"

#include <criterion/criterion.h>

enum { ARGUMENT, RESULT, FIRST, SECOND, BLOCK };
enum { INCREMENT, BELOW_TEN, FILL_ROWS, DOUBLE_ROWS };

/* Each takes the buffer to read and the buffer to write. */
static void increment(void *const *buffers, int64_t begin, int64_t end, void *scratch) {
    (void)begin, (void)end, (void)scratch;
    *(int32_t *)buffers[1] = *(int32_t *)buffers[0] + 1;
}

static void below_ten(void *const *buffers, int64_t begin, int64_t end, void *scratch) {
    (void)begin, (void)end, (void)scratch;
    *(bool *)buffers[1] = *(int32_t *)buffers[0] < 10;
}

/* A block's address may lie outside the scratch, so these index it as generated code does. */
static int32_t *row_of(void *buffer, int64_t row) {
    return address_plus(buffer, row * 4);
}

static void fill_rows(void *const *buffers, int64_t begin, int64_t end, void *scratch) {
    (void)scratch;
    for (int64_t i = begin; i < end; i++) *row_of(buffers[1], i) = *row_of(buffers[0], 0) + (int)i;
}

static void double_rows(void *const *buffers, int64_t begin, int64_t end, void *scratch) {
    (void)scratch;
    for (int64_t i = begin; i < end; i++) *row_of(buffers[1], i) = 2 * *row_of(buffers[0], i);
}

static program built;
static arena *memory;

static void set_up(void) {
    memory = arena_create();
    built = (program){.workspace_bytes = 128, .scratch_bytes = 128};
    const program_buffer buffers[] = {{BUFFER_ARGUMENT, 0, 4, 0},
                                      {BUFFER_RESULT, 0, 4, 0},
                                      {BUFFER_WORKSPACE, 0, 4, 0},
                                      {BUFFER_WORKSPACE, 64, 4, 0},
                                      {BUFFER_BLOCK, 64, 56, 8}};
    for (int i = 0; i < COUNT_OF(buffers); i++) PUSH(memory, built.buffers, buffers[i]);
}

static void tear_down(void) {
    arena_release(memory);
}

TestSuite(walker, .init = set_up, .fini = tear_down);

static program_span pair(int first, int second) {
    PUSH(memory, built.numbers, first);
    PUSH(memory, built.numbers, second);
    return (program_span){built.numbers.count - 2, 2};
}

static int add_step(int32_t kind, int first, int second, int64_t count) {
    PUSH(memory, built.steps,
         (program_step){.kind = kind,
                        .end = built.steps.count + 1,
                        .buffers = pair(first, second),
                        .copied_bytes = kind == STEP_COPY ? count : 0,
                        .trips = kind == STEP_REPEAT ? count : 0});
    return built.steps.count - 1;
}

static int open_block(void) {
    return add_step(STEP_BLOCK, 0, 0, 0);
}

static void close_step(int step) {
    built.steps.at[step].end = built.steps.count;
}

static void add_kernel(int function, int from, int to, int rows_per_row) {
    PUSH(memory, built.kernels,
         (program_kernel){
             .function = function, .buffers = pair(from, to), .rows_per_row = rows_per_row});
}

static void add_launch(int function, int from, int to) {
    add_kernel(function, from, to, 1);
    int index = add_step(STEP_LAUNCH, 0, 0, 0);
    program_step *step = &built.steps.at[index];
    step->kernels = (program_span){built.kernels.count - 1, 1};
    step->rows = step->block_rows = 1;
}

static wf_status run_built(int32_t argument, void *result, int threads, communicator *peers) {
    static program_entry *const entries[] = {increment, below_ten, fill_rows, double_rows};
    static _Alignas(PROGRAM_ALIGNMENT) char workspace[4096];
    program_sizes sizes = program_measure(&built);
    cpu_layout layout = cpu_layout_of(&sizes);
    cr_assert_leq(cpu_workspace_bytes(&layout, threads), (int64_t)sizeof workspace);
    pool *workers = pool_create(threads);
    wf_status status =
        cpu_run(&(cpu_request){&built, entries, &layout, (void *[]){&argument}, (void *[]){result},
                               workspace, workers, threads, peers, NULL});
    pool_release(workers);
    return status;
}

static int32_t result_for(int32_t argument) {
    int32_t result = -1;
    cr_assert_eq(run_built(argument, &result, 1, NULL), WF_OK);
    return result;
}

Test(walker, a_repeat_swaps_its_state_at_each_trip) {
    add_step(STEP_COPY, ARGUMENT, FIRST, 4);
    int loop = add_step(STEP_REPEAT, 0, 0, 7), body = open_block();
    add_launch(INCREMENT, FIRST, SECOND);
    add_step(STEP_SWAP, FIRST, SECOND, 0);
    close_step(body), close_step(loop);
    add_step(STEP_COPY, FIRST, RESULT, 4);
    cr_assert_eq(result_for(100), 107);
}

Test(walker, a_while_tests_before_each_trip) {
    add_step(STEP_COPY, ARGUMENT, RESULT, 4);
    int loop = add_step(STEP_WHILE, FIRST, 0, 0), test = open_block();
    add_launch(BELOW_TEN, RESULT, FIRST);
    close_step(test);
    int body = open_block();
    add_launch(INCREMENT, RESULT, RESULT);
    close_step(body), close_step(loop);
    cr_assert(result_for(3) == 10 && result_for(50) == 50);
}

Test(walker, a_case_out_of_range_takes_its_last_block) {
    add_step(STEP_COPY, ARGUMENT, RESULT, 4);
    int choice = add_step(STEP_CASE, ARGUMENT, 0, 0);
    for (int increments = 0; increments < 3; increments++) {
        int block = open_block();
        for (int i = 0; i < increments; i++) add_launch(INCREMENT, RESULT, RESULT);
        close_step(block);
    }
    close_step(choice);
    cr_assert(result_for(0) == 0 && result_for(1) == 2 && result_for(2) == 4);
    cr_assert(result_for(3) == 5 && result_for(-9) == -7);
}

Test(walker, each_block_passes_through_its_threads_scratch) {
    enum { ROWS = 5003 };
    add_kernel(FILL_ROWS, ARGUMENT, BLOCK, 2);
    add_kernel(DOUBLE_ROWS, BLOCK, RESULT, 2);
    PUSH(memory, built.steps,
         (program_step){STEP_LAUNCH, 1, .kernels = {0, 2}, .rows = ROWS, .block_rows = 7,
                        .least_rows = 7, .parallel = 1});
    for (int threads = 1; threads <= 4; threads++) {
        static int32_t result[2 * ROWS + 1];
        cr_assert_eq(run_built(threads, result, threads, NULL), WF_OK);
        for (int i = 0; i < 2 * ROWS; i++)
            if (result[i] != 2 * (threads + i)) cr_assert_fail("row %d is %d", i, result[i]);
        cr_assert_eq(result[2 * ROWS], 0);
    }
}

static wf_status fail_collective(communicator *self, const walker *run, const program_step *step) {
    (void)self, (void)run, (void)step;
    return error_set(WF_ERROR_CLUSTER, "a peer has gone");
}

Test(walker, a_failing_step_ends_the_walk_from_inside_a_loop) {
    add_step(STEP_PARTITION_ID, RESULT, 0, 0);
    int loop = add_step(STEP_REPEAT, 0, 0, 5), body = open_block();
    add_launch(INCREMENT, RESULT, RESULT);
    add_step(STEP_COLLECTIVE, 0, 0, 0);
    close_step(body), close_step(loop);
    add_launch(INCREMENT, RESULT, RESULT);
    int32_t result;
    cr_assert_eq(run_built(0, &result, 1, &(communicator){40, fail_collective}), WF_ERROR_CLUSTER);
    cr_assert_eq(result, 41);
}
