/* Threads that work together, and the faults that stop a kernel. */
#include "numbers.h"
#include "tests/harness.h"

#include <stdio.h>

Test(threads, blocks_run_in_reverse_too_and_each_has_fresh_shared_memory) {
    setenv("STANDIN_ORDER", "reverse", 1);
    start(0);
    uint32_t words[3] = {0};
    MUST(run(
        "mov.u32 %r0, %ctaid.x; st.volatile.u32 [%data], %r0; red.global.add.u32 [%data+4], %r0;"
        "ld.shared.u32 %r1, [shared]; st.global.u32 [%data+8], %r1; st.shared.u32 [shared], 0;",
        5, 1, words, sizeof words));
    cr_assert(words[0] == 0 && words[1] == 10 && words[2] == 0xffffffff);
}

Test(threads, shuffles_read_the_lanes_that_they_name) {
    static const char *const modes[] = {"idx.b32 %r0, %index, 5, 31", "bfly.b32 %r0, %index, 9, 31",
                                        "up.b32 %r0, %index, 2, 0",
                                        "down.b32 %r0, %index, 3, 0x181f"};
    start(0);
    for (size_t mode = 0; mode < COUNT(modes); mode++) {
        char body[128];
        snprintf(body, sizeof body, "shfl.sync.%s, -1; st.global.u32 [%%mine], %%r0;", modes[mode]);
        uint32_t got[64] = {0};
        MUST(run(body, 1, 64, got, sizeof got));
        for (uint32_t i = 0; i < 64; i++) {
            uint32_t expected[] = {i / 32 * 32 + 5, i ^ 9, i % 32 < 2 ? i : i - 2,
                                   i % 8 < 5 ? i + 3 : i};
            cr_assert_eq(got[i], expected[mode], "%s, thread %u", modes[mode], i);
        }
    }
}

static int a_at(int row, int k) {
    return (row * 7 + k * k) % 23 - 11;
}

static int b_at(int k, int column) {
    return (k * 5 + column * column * 3) % 19 - 9;
}

/* The ISA's formulas for element i of a lane's fragments. Bits of a tf32 that do not count are set.
 */
static void fill_fragments(uint32_t words[16], int lane, const float_format *format, int depth) {
    int group = lane >> 2, member = lane % 4;
    bool is_tf32 = format == &format_f32;
    for (int i = 0; i < depth / 2; i++) {
        int row = group + 8 * (is_tf32 ? i % 2 : i / 2 % 2);
        int k = is_tf32 ? member + 4 * (i / 2) : member * 2 + (i & 1) + 8 * (i / 4);
        uint32_t bits = (uint32_t)float_encode(format, a_at(row, k), ROUND_NEAREST, false);
        words[is_tf32 ? i : i / 2] |= is_tf32 ? bits | 0xfff : bits << 16 * (i % 2);
    }
    for (int i = 0; i < depth / 4; i++) {
        int k = is_tf32 ? member + 4 * i : member * 2 + (i & 1) + 8 * (i / 2);
        uint32_t bits = (uint32_t)float_encode(format, b_at(k, group), ROUND_NEAREST, false);
        words[4 + (is_tf32 ? i : i / 2)] |= is_tf32 ? bits : bits << 16 * (i % 2);
    }
    for (int i = 0; i < 4; i++)
        words[8 + i] = (uint32_t)float_encode(&format_f32, lane * 4 + i, ROUND_NEAREST, false);
}

static void check_product(const char *type, const float_format *format, int depth) {
    uint32_t words[32][16] = {0};
    for (int lane = 0; lane < 32; lane++) fill_fragments(words[lane], lane, format, depth);
    char body[768];
    snprintf(body, sizeof body,
             "mad.wide.u32 %%d0, %%index, 64, %%data; ld.v4.b32 {%%r0, %%r1, %%r2, %%r3}, [%%d0];"
             "ld.v2.b32 {%%r4, %%r5}, [%%d0+16]; ld.v4.f32 {%%f0, %%f1, %%f2, %%f3}, [%%d0+32];"
             "mma.sync.aligned.m16n8k%d.row.col.f32.%s.%s.f32 {%%f0, %%f1, %%f2, %%f3}, %s,"
             "{%%f0, %%f1, %%f2, %%f3}; st.v4.f32 [%%d0+48], {%%f0, %%f1, %%f2, %%f3};",
             depth, type, type,
             (size_t)depth * float_bytes(format) == 32 ? "{%r0, %r1, %r2, %r3}, {%r4, %r5}"
                                                       : "{%r0, %r1}, {%r4}");
    MUST(run(body, 1, 32, words, sizeof words));
    for (int row = 0; row < 16; row++)
        for (int column = 0; column < 8; column++) {
            int lane = row % 8 * 4 + column / 2, i = row / 8 * 2 + column % 2, sum = lane * 4 + i;
            for (int k = 0; k < depth; k++) sum += a_at(row, k) * b_at(k, column);
            cr_assert_eq(float_decode(&format_f32, words[lane][12 + i]), sum, "%s, k%d", type,
                         depth);
        }
}

Test(threads, fragments_multiply_as_plain_matrices_do) {
    start(0);
    for (int depth = 8; depth <= 16; depth += 8) {
        check_product("f16", &format_f16, depth);
        check_product("bf16", &format_bf16, depth);
        check_product("tf32", &format_f32, depth / 2);
    }
}

/* Lane n goes round n times, and then all meet to add up what they found. */
Test(threads, lanes_part_and_meet_again) {
    start(0);
    uint32_t got[40] = {0};
    MUST(run(
        "mov.u32 %r0, 0; mov.u32 %r1, %index; bra test;"
        "done: redux.sync.add.u32 %r2, %r0, -1; add.u32 %r0, %r0, %r2; st.u32 [%mine], %r0; ret;"
        "again: add.u32 %r0, %r0, 3; sub.u32 %r1, %r1, 1;"
        "test: setp.eq.u32 %p0, %r1, 0; @%p0 bra done; bra again;",
        1, 40, got, sizeof got));
    for (uint32_t i = 0; i < 40; i++) cr_assert_eq(got[i], 3 * (i + (i < 32 ? 496 : 284)));
}

#define ODD_THREADS "and.b32 %r0, %index, 1; setp.eq.b32 %p0, %r0, 1; @%p0 "

Test(threads, each_fault_is_caught_and_explained) {
    static const struct {
        const char *body;
        CUresult code;
        const char *words;
    } faults[] = {
        {"ld.global.u32 %r0, [%mine+4];", CUDA_ERROR_ILLEGAL_ADDRESS,
         "thread (31,0,0): 4 bytes of global"},
        {"st.global.u8 [%data+-1], 0;", CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds"},
        {"mov.b64 %d0, 0; ld.u8 %r0, [%d0];", CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds"},
        {"ld.global.u32 %r0, [table+16];", CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds"},
        {"st.shared.u8 [shared+256], 0;", CUDA_ERROR_ILLEGAL_ADDRESS, "shared memory"},
        {"st.local.u8 [local+256], 0;", CUDA_ERROR_ILLEGAL_ADDRESS, "local memory"},
        {"ld.shared.u8 %r0, [%data];", CUDA_ERROR_ILLEGAL_ADDRESS, "shared memory"},
        {"ld.global.v2.u32 {%r0, %r1}, [%data+4];", CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned"},
        {"red.shared.add.u32 [shared+2], 1;", CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned"},
        {"trap;", CUDA_ERROR_LAUNCH_FAILED, "a trap"},
        {ODD_THREADS "ret; bar.sync 0;", CUDA_ERROR_ILLEGAL_INSTRUCTION, "this barrier"},
        {ODD_THREADS "bar.sync 0; @!%p0 bar.sync 0;", CUDA_ERROR_ILLEGAL_INSTRUCTION,
         "this barrier"},
        {ODD_THREADS "shfl.sync.idx.b32 %r0, %r0, 0, 31, -1; bar.sync 0;",
         CUDA_ERROR_ILLEGAL_INSTRUCTION, "diverged"},
        {"shfl.sync.idx.b32 %r0, %r0, 0, 31, 0xffff;", CUDA_ERROR_ILLEGAL_INSTRUCTION, "diverged"},
        {ODD_THREADS "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%f0, %f1, %f2, %f3},"
                     "{%r0, %r1}, {%r2}, {%f0, %f1, %f2, %f3};",
         CUDA_ERROR_ILLEGAL_INSTRUCTION, "diverged"},
    };
    start(0);
    for (size_t i = 0; i < COUNT(faults); i++, restart())
        REFUSED(run(faults[i].body, 1, 32, (uint32_t[32]){0}, 128), faults[i].code,
                faults[i].words);
}

Test(threads, votes_and_reductions_see_every_member) {
    static const struct {
        const char *code; /* %p0 says whether the thread is one of the first five, of 64 */
        uint32_t first, last;
    } examples[] = {
        {"vote.sync.ballot.b32 %r0, !%p0, -1", ~UINT32_C(31), UINT32_MAX},
        {"vote.sync.any.pred %p1, %p0, -1; selp.b32 %r0, 1, 0, %p1", 1, 0},
        {"vote.sync.all.pred %p1, !%p0, -1; selp.b32 %r0, 1, 0, %p1", 0, 1},
        {"vote.sync.uni.pred %p1, %p0, -1; selp.b32 %r0, 1, 0, %p1", 0, 1},
        {"and.b32 %r1, %index, 3; match.any.sync.b32 %r0, %r1, -1", 0x11111111, 0x88888888},
        {"selp.b32 %r1, 1, 0, %p0; match.all.sync.b32 %r0|%p1, %r1, -1", 0, UINT32_MAX},
        {"redux.sync.add.u32 %r0, %index, -1", 496, 1520},
        {"neg.s32 %r1, %index; redux.sync.min.s32 %r0, %r1, -1", (uint32_t)-31, (uint32_t)-63},
        {"bar.red.popc.u32 %r0, 0, !%p0", 59, 59},
        {"bar.red.or.pred %p1, 0, %p0; selp.b32 %r0, 1, 0, %p1", 1, 1},
        {"bar.warp.sync -1; membar.gl; bar.red.and.pred %p1, 0, %p0; selp.b32 %r0, 1, 0, %p1", 0,
         0},
    };
    start(0);
    for (size_t i = 0; i < COUNT(examples); i++) {
        char body[256];
        snprintf(body, sizeof body, "setp.lt.u32 %%p0, %%index, 5; %s; st.u32 [%%mine], %%r0;",
                 examples[i].code);
        uint32_t got[64] = {0};
        MUST(run(body, 1, 64, got, sizeof got));
        cr_expect(got[0] == examples[i].first && got[63] == examples[i].last, "%s gave %x and %x",
                  examples[i].code, got[0], got[63]);
    }
}

/* Lane n copies row n, with its last two bytes zeroed, and then names row 31 - n. */
Test(threads, copied_matrices_load_plain_and_transposed) {
    start(0);
    for (int is_transposed = 0; is_transposed < 2; is_transposed++) {
        char body[768];
        snprintf(body, sizeof body,
                 ".shared .align 16 .b8 rows[512]; mov.u32 %%r4, rows;"
                 "mad.lo.u32 %%r5, %%index, 16, %%r4; mad.wide.u32 %%d0, %%index, 16, %%data;"
                 "cp.async.cg.shared.global [%%r5], [%%d0], 16, 14; cp.async.commit_group;"
                 "cp.async.commit_group; cp.async.wait_group 1; bar.sync 0;"
                 "mad.lo.s32 %%r5, %%index, -16, %%r4;"
                 "ldmatrix.sync.aligned.m8n8.x4%s.shared.b16 {%%r0, %%r1, %%r2, %%r3}, [%%r5+496];"
                 "st.v4.b32 [%%d0], {%%r0, %%r1, %%r2, %%r3};",
                 is_transposed ? ".trans" : "");
        uint16_t halves[256];
        for (int i = 0; i < 256; i++) halves[i] = (uint16_t)(i + 1);
        MUST(run(body, 1, 32, halves, sizeof halves));
        for (int i = 0; i < 256; i++) {
            int lane = i / 8, matrix = i % 8 / 2, group = lane / 4, along = lane % 4 * 2 + i % 2;
            int row = 31 - 8 * matrix - (is_transposed ? along : group);
            int column = is_transposed ? group : along;
            cr_assert_eq(halves[i], column == 7 ? 0 : 8 * row + column + 1, "half %d", i);
        }
    }
}

Test(threads, dynamic_shared_memory_follows_the_static_and_must_be_asked_for) {
    enum { STATIC = 256, MOST = (163 << 10) - STATIC };
    start(0);
    CUfunction kernel;
    MUST(load("st.shared.u32 [dynamic], 1; st.shared.u32 [shared], 2; ld.shared.u32 %r0, [dynamic];"
              "st.shared.u32 [dynamic+65532], %r0; st.u32 [%data], %r0;",
              &kernel));
    CUdeviceptr data = new_buffer(NULL, 4);
    void *parameters[] = {&data};
    REFUSED(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 65536, NULL, parameters, NULL),
            CUDA_ERROR_INVALID_VALUE, "65536 more shared bytes");
    REFUSED(cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, MOST + 1),
            CUDA_ERROR_INVALID_VALUE, "more shared bytes");
    MUST(cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, MOST));
    MUST(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 65536, NULL, parameters, NULL));
    cr_assert_eq(fetch_word(data, NULL), 1);
    MUST(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 65535, NULL, parameters, NULL));
    REFUSED(cuStreamSynchronize(NULL), CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds");
}

Test(threads, only_sm_75_asks_for_valid_addresses_of_rows_that_it_does_not_load) {
    start(0);
    for (int capability = 80; capability >= 75; capability -= 5) {
        char text[512];
        snprintf(text, sizeof text,
                 ".version 7.0 .target sm_%d .address_size 64 .entry test(.param .u64 unused) {"
                 ".reg .b32 %%r; .shared .align 16 .b8 rows[128]; mov.u32 %%r, rows;"
                 "mov.u32 %%r, %%tid.x; shl.b32 %%r, %%r, 4;"
                 "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%%r}, [%%r]; }",
                 capability);
        CUmodule module;
        CUfunction kernel;
        MUST(cuModuleLoadDataEx(&module, text, 0, NULL, NULL));
        MUST(cuModuleGetFunction(&kernel, module, "test"));
        MUST(launch(kernel, 1, 32, 0, NULL));
        cr_assert_eq(cuStreamSynchronize(NULL), capability < 80 ? CUDA_ERROR_ILLEGAL_ADDRESS : 0);
    }
}

/* Element i of a lane's bytes is at k = 4 * member + i % 4, and 16 farther for the later registers.
 */
Test(threads, bytes_multiply_by_their_own_signs) {
    static const struct {
        int rows, depth;
        const char *operands;
    } shapes[] = {
        {8, 16, "{%u0, %u1}, {%r0}, {%r4}, {%u0, %u1}"},
        {16, 16, "{%u0, %u1, %u2, %u3}, {%r0, %r1}, {%r4}, {%u0, %u1, %u2, %u3}"},
        {16, 32, "{%u0, %u1, %u2, %u3}, {%r0, %r1, %r2, %r3}, {%r4, %r5}, {%u0, %u1, %u2, %u3}"},
    };
    start(0);
    for (size_t s = 0; s < COUNT(shapes); s++) {
        struct {
            int8_t a[16];
            uint8_t b[16];
            int32_t sums[4];
        } lanes[32] = {0};
        for (int lane = 0; lane < 32; lane++)
            for (int i = 0; i < 16; i++) {
                int k = lane % 4 * 4 + i % 4;
                lanes[lane].a[i] = (int8_t)a_at(lane / 4 + i / 4 % 2 * 8, k + i / 8 * 16);
                lanes[lane].b[i] = (uint8_t)b_at(k + i / 4 * 16, lane / 4);
                lanes[lane].sums[i % 4] = -lane;
            }
        char body[768];
        snprintf(
            body, sizeof body,
            "mad.wide.u32 %%d0, %%index, 48, %%data; ld.v4.b32 {%%r0, %%r1, %%r2, %%r3}, [%%d0];"
            "ld.v2.b32 {%%r4, %%r5}, [%%d0+16]; ld.v4.u32 {%%u0, %%u1, %%u2, %%u3}, [%%d0+32];"
            "mma.sync.aligned.m%dn8k%d.row.col.s32.s8.u8.s32 %s;"
            "st.v4.u32 [%%d0+32], {%%u0, %%u1, %%u2, %%u3};",
            shapes[s].rows, shapes[s].depth, shapes[s].operands);
        MUST(run(body, 1, 32, lanes, sizeof lanes));
        for (int row = 0; row < shapes[s].rows; row++)
            for (int column = 0; column < 8; column++) {
                int lane = row % 8 * 4 + column / 2, sum = -lane;
                for (int k = 0; k < shapes[s].depth; k++)
                    sum += a_at(row, k) * (uint8_t)b_at(k, column);
                cr_assert_eq(lanes[lane].sums[row / 8 * 2 + column % 2], sum, "shape %zu", s);
            }
    }
}
