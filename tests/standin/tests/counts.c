/* The counts of kernels that are small enough to count by hand. */
#include "counts/counts.h"

#include "tests/harness.h"

enum { DATA_BYTES = 8192 };

static const kernel_counts *count(const char *body, unsigned blocks, unsigned threads,
                                  long budget) {
    static uint8_t data[DATA_BYTES];
    standin_start_counting(budget);
    MUST(run(body, blocks, threads, data, sizeof data));
    return standin_kernel_counts(0);
}

#define GLOBAL(stride) "mad.wide.u32 %d0, %index, " #stride ", %data;"
#define SHARED(stride) "mov.u32 %r0, shared; mad.lo.u32 %r0, %index, " #stride ", %r0;"

Test(counts, sectors_banks_divergence_and_samples_are_as_counted_by_hand) {
    static const struct {
        const char *body;
        unsigned threads;
        count_kind kind;
        double expected;
    } cases[] = {
        {GLOBAL(4) "ld.global.u32 %r1, [%d0];", 32, COUNT_SECTORS, 4},
        {GLOBAL(4) "ld.global.u32 %r1, [%d0+4];", 32, COUNT_SECTORS, 5},
        {GLOBAL(64) "st.global.u32 [%d0], %index;", 32, COUNT_SECTORS, 32},
        {GLOBAL(64) "st.global.u32 [%d0], %index;", 32, COUNT_USED_BYTES, 128},
        {GLOBAL(0) "ld.global.u32 %r1, [%d0];", 64, COUNT_USED_BYTES, 8},
        {GLOBAL(0) "ld.global.u32 %r1, [%d0];", 64, COUNT_L2_SECTORS, 1},
        {SHARED(0) "ld.shared.u32 %r1, [%r0];", 32, COUNT_WAVEFRONTS, 1},
        {SHARED(8) "ld.shared.u32 %r1, [%r0];", 32, COUNT_WAVEFRONTS, 2},
        {SHARED(128) "st.shared.u16 [%r0], 0;", 2, COUNT_CONFLICTS, 1},
        {SHARED(132) "st.shared.u16 [%r0], 0;", 2, COUNT_CONFLICTS, 0},
        {SHARED(8) "ld.shared.u64 %d1, [%r0];", 32, COUNT_WAVEFRONTS, 2},
        {SHARED(8) "ld.shared.u64 %d1, [%r0];", 32, COUNT_CONFLICTS, 0},
        {SHARED(0) "red.shared.add.u32 [%r0], 1;", 32, COUNT_WAVEFRONTS, 32},
        {SHARED(16) "ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r1, %r2}, [%r0];", 32,
         COUNT_WAVEFRONTS, 2},
        {SHARED(32) "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r1}, [%r0];", 32, COUNT_CONFLICTS,
         1},
        /* Both sides of a branch are run, and what follows them only once. */
        {"setp.lt.u32 %p0, %index, 7; @%p0 bra LOW; add.f32 %f0, %f0, %f0;"
         "JOIN: add.f32 %f0, %f0, %f0; ret; LOW: add.f32 %f0, %f0, %f0; bra JOIN;",
         32, COUNT_F32, 3},
        /* Lane n makes n + 1 trips, and in trip t only lanes from t on load, all one word. */
        {"mov.u32 %r0, 0; AGAIN: ld.global.u32 %r1, [%data]; add.u32 %r0, %r0, 1;"
         "setp.le.u32 %p0, %r0, %index; @%p0 bra AGAIN; ld.global.u32 %r1, [%data];",
         32, COUNT_SECTORS, 33},
        {"mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%f0, %f1, %f2, %f3}, {%r0, %r1}, {%r2},"
         "{%f0, %f1, %f2, %f3};",
         64, COUNT_HALF_WORK, 2 * 2 * 16 * 8 * 8},
        {"bar.sync 0; bar.sync 0;", 96, COUNT_BARRIERS, 6},
    };
    start(0);
    for (size_t n = 0; n < COUNT(cases); n++) {
        double counted = count(cases[n].body, 1, cases[n].threads, 0)->totals[cases[n].kind];
        cr_expect_eq(counted, cases[n].expected, "%g for %s", counted, cases[n].body);
    }

    /* Block b of 101 makes b + 1 trips, which is 51 on average, and stores one sector. */
    const char *uneven = "mov.u32 %r0, 0; mov.u32 %r1, %ctaid.x; AGAIN: add.f32 %f0, %f0, %f0;"
                         "add.u32 %r0, %r0, 1; setp.le.u32 %p0, %r0, %r1; @%p0 bra AGAIN;"
                         "mad.wide.u32 %d0, %r1, 32, %data; st.global.u32 [%d0], %r0;";
    for (long budget = 0; budget <= 1; budget++) {
        const kernel_counts *counts = count(uneven, 101, 1, budget);
        cr_expect_eq(counts->blocks_counted, budget ? 16 : 101);
        cr_expect_eq(counts->totals[COUNT_F32], 51.0 * (double)counts->blocks_counted);
        cr_expect_eq(counts->distinct_bytes, 101 * 32);
    }
}
