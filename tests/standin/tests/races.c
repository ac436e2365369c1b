/* Planted races, each beside the same code with what mends it. */
#include "tests/harness.h"

#include <stdio.h>

/* %r6 and %r7 are the shared words of the thread and of its neighbour, and %r5 that of the same
 * lane in the other warp. %p1 is true in thread 1, %p2 in thread 33, and %p3 in block 0. */
#define PRELUDE                                                                       \
    "mov.u32 %r4, shared; mad.lo.u32 %r6, %index, 4, %r4; xor.b32 %r7, %r6, 4;"       \
    "xor.b32 %r5, %r6, 128; setp.eq.u32 %p1, %index, 1; setp.eq.u32 %p2, %index, 33;" \
    "mov.u32 %u0, %ctaid.x; setp.eq.u32 %p3, %u0, 0; mad.wide.u32 %d7, %u0, 256, %mine;"
#define STORE "st.shared.u32 [%r6], %index;"
#define COPY "cp.async.ca.shared.global [%r6], [%mine], 4; cp.async.commit_group;"
#define LOAD_OWN "ld.shared.u32 %r0, [%r6];"
#define LOAD_FAR "ld.shared.u32 %r0, [%r5];"
#define LOAD_NEAR "ld.shared.u32 %r0, [%r7];"
#define BARRIER "bar.sync 0;"
#define WARP_BARRIER "bar.warp.sync -1;"
/* Each block writes its part and takes a ticket, and the last to do so reads both parts. */
#define PART "st.u32 [%d7], %index;"
#define TICKET "mov.u32 %r1, 0; @%p1 atom.add.u32 %r1, [%data+512], 1;"
#define IF_LAST "setp.eq.u32 %p0, %r1, 1; bar.red.or.pred %p0, 0, %p0; @!%p0 ret;"
#define READ_PARTS "ld.u32 %r0, [%mine]; ld.u32 %r0, [%mine+256];"

/* The kernel is `before`, then `wrong` or `right`, then `after`, in blocks of 64 threads. */
static const struct {
    unsigned blocks;
    const char *before, *wrong, *right, *after, *words;
} plants[] = {
    {1, STORE, "", BARRIER, LOAD_FAR, "a race in shared memory"},
    {1, LOAD_FAR, "", BARRIER, STORE, "a race in shared memory"},
    {1, STORE, WARP_BARRIER, BARRIER, LOAD_FAR, "a race"},
    {1, STORE, "", WARP_BARRIER, LOAD_NEAR, "which writes it"},
    {1, LOAD_NEAR, "", WARP_BARRIER, STORE, "which reads it"},
    {1, STORE, "shfl.sync.idx.b32 %r1, %r1, 0, 31, -1;", WARP_BARRIER, LOAD_NEAR, "a race"},
    {1, STORE "and.b32 %r1, %index, 1; setp.eq.u32 %p0, %r1, 0;",
     "selp.b32 %r1, 0x55555555, 0xaaaaaaaa, %p0; bar.warp.sync %r1;",
     "and.b32 %r1, %index, 30; shl.b32 %r1, 3, %r1; bar.warp.sync %r1;", LOAD_NEAR, "a race"},
    {1, "ld.shared.u32 %r0, [shared];", "", BARRIER, "@%p1 st.shared.u32 [shared], 1;", "a race"},
    {1, "", "st.shared.u32 [shared], %index;", "st.shared.u32 [shared], 7;", "",
     "this st, and the st"},
    {1, "@%p1 st.shared.v2.u32 [shared], {1, 2};", "@%p2 st.shared.u8 [shared+7], 3;",
     "@%p2 st.shared.u8 [shared+8], 3;", "", "a race in shared memory"},
    {1, "@%p1 st.u8 [%data+1], 1;", "@%p2 ld.u16 %h0, [%data];", "@%p2 ld.u8 %h0, [%data];", "",
     "a race in global memory"},
    {1, "red.shared.add.u32 [shared], 1;", "", BARRIER, "@%p1 ld.shared.u32 %r0, [shared];",
     "the red"},
    {1, "@%p1 st.shared.u32 [shared], 0;", "", BARRIER, "red.shared.add.u32 [shared], 1;",
     "a race"},
    {1, STORE, "", WARP_BARRIER,
     "and.b32 %r1, %r6, 0xf0; ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%r1];",
     "this ldmatrix"},

    {1, COPY, "", "cp.async.wait_group 0;", LOAD_OWN, "the unfinished cp"},
    {1, COPY, "cp.async.wait_group 1;", "cp.async.wait_all;", BARRIER LOAD_FAR, "unfinished"},
    {1, "cp.async.ca.shared.global [%r6], [%mine], 4;", "cp.async.wait_group 0;",
     "cp.async.wait_all;", LOAD_OWN, "unfinished"},
    {1, COPY, BARRIER "cp.async.wait_all;", "cp.async.wait_all;" BARRIER, LOAD_FAR, "a race"},
    {1, COPY, BARRIER, "cp.async.wait_all;", "st.u32 [%mine], 1;", "a race in global memory"},
    {1, COPY, "", "cp.async.wait_all;", COPY, "this cp, and the unfinished cp"},
    {1, LOAD_FAR, "", BARRIER, COPY, "a race in shared memory"},
    {2, "", COPY STORE, COPY, "", "unfinished"},

    {2, "", "st.u32 [%mine], %u0;", "st.u32 [%d7], %u0;", "", "a race in global memory"},
    {2, "", "st.u32 [%mine], %u0;", "st.relaxed.gpu.u32 [%mine], %u0;", "", "a race"},
    {2, "", "ld.u32 %r0, [%mine];", "ld.u32 %r0, [%d7];", BARRIER PART, "a race"},
    {2, "", "@%p3 st.u32 [%mine], 0;" BARRIER, "", "red.add.u32 [%mine], 1;", "a race"},
    {1, PART BARRIER, "ld.global.nc.u32 %r0, [%d7];", "ld.global.u32 %r0, [%d7];", "", "a race"},
    {2, PART BARRIER, "", "membar.gl;", TICKET IF_LAST "membar.gl;" READ_PARTS, "a race"},
    {2, PART BARRIER, "membar.cta;", "@%p1 fence.acq_rel.gpu;",
     TICKET IF_LAST "membar.gl;" READ_PARTS, "a race"},
    {2, PART "membar.gl;", "", BARRIER, TICKET IF_LAST "membar.gl;" READ_PARTS, "a race"},
    {2, PART "membar.gl;" BARRIER TICKET IF_LAST, "", "membar.gl;", READ_PARTS, "a race"},
    {2, PART BARRIER "mov.u32 %r1, 0;", "@%p1 atom.relaxed.gpu.add.u32 %r1, [%data+512], 1;",
     "@%p1 atom.acq_rel.gpu.add.u32 %r1, [%data+512], 1;", IF_LAST READ_PARTS, "a race"},
};

static CUresult run_plant(size_t n, const char *middle) {
    char body[1024];
    snprintf(body, sizeof body, "%s %s %s %s", PRELUDE, plants[n].before, middle, plants[n].after);
    return run(body, plants[n].blocks, 64, (uint32_t[129]){0}, sizeof(uint32_t[129]));
}

static void check_plants(const char *order) {
    setenv("STANDIN_ORDER", order, 1);
    start(0);
    for (size_t n = 0; n < COUNT(plants); n++, restart()) {
        if (run_plant(n, plants[n].right)) cr_assert_fail("control %zu: %s", n, explanations());
        CUresult got = run_plant(n, plants[n].wrong);
        const char *said = explanations();
        if (got != CUDA_ERROR_LAUNCH_FAILED || !strstr(said, plants[n].words))
            cr_assert_fail("plant %zu gave %d: %s", n, got, said);
    }
}

Test(races, each_is_found_and_its_mended_twin_passes) {
    check_plants("forward");
    REFUSED(
        run(PRELUDE STORE "\n" LOAD_FAR, 1, 64, (uint32_t[1]){0}, 4), CUDA_ERROR_LAUNCH_FAILED,
        "line 11, block (0,0,0), thread (32,0,0): a race in shared memory at 0x80: this st, and "
        "the ld at line 12, block (0,0,0), thread (0,0,0), which reads it");
}

Test(races, in_reverse_order_too) {
    check_plants("reverse");
}

Test(races, unchecked_a_copy_shows_poison_until_its_wait) {
    setenv("STANDIN_FIND_RACES", "0", 1);
    start(0);
    uint32_t words[3] = {5};
    MUST(run(PRELUDE STORE COPY "cp.async.wait_group 1;" LOAD_OWN "st.u32 [%data+4], %r0;"
                                "cp.async.wait_group 0;" LOAD_OWN "st.u32 [%data+8], %r0;",
             1, 1, words, sizeof words));
    cr_assert(words[1] == UINT32_MAX && words[2] == 5);
}
