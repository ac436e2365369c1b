/* What single instructions give, by the ISA's definitions, and which texts are refused. */
#include "numbers.h"
#include "tests/harness.h"

#include <fenv.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

/* The code leaves its result in one of %h0, %r0, %d0 and %p0. */
typedef struct {
    const char *code;
    uint64_t expected;
} example;

static void check(const example *examples, size_t count) {
    start(0);
    for (const example *e = examples; e < examples + count; e++) {
        char body[1024];
        snprintf(body, sizeof body,
                 "mov.b16 %%h0, 0; mov.b32 %%r0, 0; mov.b64 %%d0, 0; mov.pred %%p0, 0; %s;"
                 "@%%p0 mov.b64 %%d0, 1; cvt.u64.u16 %%d6, %%h0; cvt.u64.u32 %%d7, %%r0;"
                 "or.b64 %%d0, %%d0, %%d6; or.b64 %%d0, %%d0, %%d7; st.global.b64 [%%data], %%d0;",
                 e->code);
        uint64_t got = 0;
        cr_assert_eq(run(body, 1, 1, &got, sizeof got), 0, "%s: %s", e->code, explanations());
        cr_expect_eq(got, e->expected, "%s gave 0x%" PRIx64, e->code, got);
    }
}

Test(instructions, integers_follow_their_width_and_sign) {
    static const example examples[] = {
        {"add.s16 %h0, 0x7fff, 2", 0x8001},
        {"sub.u32 %r0, 1, 2", 0xffffffff},
        {"mad.lo.s32 %r0, -3, 5, 1", (uint32_t)-14},
        {"mul.hi.s32 %r0, -1, 2", 0xffffffff},
        {"mul.hi.u32 %r0, -1, 2", 1},
        {"mul.hi.u64 %d0, -1, -1", UINT64_MAX - 1},
        {"mul.wide.s32 %d0, -2, 3", (uint64_t)-6},
        {"mul.wide.u16 %r0, 0xffff, 2", 0x1fffe},
        {"div.s32 %r0, -7, 2", (uint32_t)-3},
        {"div.s64 %d0, 0x8000000000000000, -1", UINT64_C(1) << 63},
        {"rem.s32 %r0, -7, 2", 0xffffffff},
        {"rem.u32 %r0, -7, 2", 1},
        {"abs.s16 %h0, -5", 5},
        {"neg.s32 %r0, 5", (uint32_t)-5},
        {"min.s32 %r0, -1, 1", 0xffffffff},
        {"max.u32 %r0, -1, 1", 0xffffffff},
        {"setp.lt.s16 %p0, -1, 1", 1},
        {"setp.lo.u16 %p0, -1, 1", 0},
        {"cvt.s32.s8 %r0, 0x80", 0xffffff80},
        {"mov.b32 %r1, 0x1280; cvt.s8.s32 %h0, %r1", 0xff80},
        {"cvt.sat.u8.s32 %h0, -4", 0},
        {"cvt.sat.s16.u32 %h0, 70000", 0x7fff},
    };
    check(examples, COUNT(examples));
}

Test(instructions, bits_move_as_defined) {
    static const example examples[] = {
        {"shl.b32 %r0, 1, 32", 0},
        {"shr.s32 %r0, -8, 99", 0xffffffff},
        {"shr.u64 %d0, -8, 64", 0},
        {"shf.l.wrap.b32 %r0, 0xf0000000, 1, 36", 0x1f},
        {"shf.r.clamp.b32 %r0, 5, 6, 36", 6},
        {"popc.b64 %r0, -1", 64},
        {"clz.b32 %r0, 0", 32},
        {"clz.b64 %r0, 2", 62},
        {"brev.b32 %r0, 3", 0xc0000000},
        {"bfe.s32 %r0, 0xa00, 8, 4", 0xfffffffa},
        {"bfe.u32 %r0, 0xa0000000, 28, 8", 0xa},
        {"bfi.b32 %r0, 0xab, -1, 8, 4", 0xfffffbff},
        {"prmt.b32 %r0, 0x03020180, 0x07060504, 0x8714U", 0xff070104},
        {"lop3.b32 %r0, 0xf0f0, 0xcccc, 0xaaaa, 0x6a", 0x6a6a},
        {"dp4a.s32.u32 %r0, 0xff02, 0xff03, 1", (uint32_t)-248},
        {"not.pred %p0, %p0; not.pred %p0, %p0", 0},
        {"selp.b32 %r0, 3, 4, %p0", 4},
        {"mov.b32 %r1, 1; mov.b32 %r2, 2; mov.b64 %d0, {%r1, %r2}", 0x200000001},
        {"mov.b32 %r1, 0x20001; { .reg .b16 low; mov.b32 {low, %h0}, %r1; } mov.b32 %r1, 0", 2},
        {"{ .reg .b32 %r0; mov.b32 %r0, 9; } mov.b32 %r1, 0", 0},
        {"again: add.u32 %r0, %r0, 3; setp.gt.u32 %p1, %r0, 10; @!%p1 bra again", 12},
    };
    check(examples, COUNT(examples));
}

Test(instructions, floats_round_as_asked) {
    static const example examples[] = {
        /* 1 + 2^-24 is a tie, and 2^-100 is lost even in a wider sum. */
        {"add.rn.f32 %r0, 0f3F800000, 0f33800000", 0x3f800000},
        {"add.rp.f32 %r0, 0f3F800000, 0f0D800000", 0x3f800001},
        {"sub.rz.f32 %r0, 0f3F800000, 0f0D800000", 0x3f7fffff},
        {"sub.rm.f32 %r0, 0f3F800000, 0f3F800000", 0x80000000},
        {"mul.rz.f32 %r0, 0f7F000000, 0f7F000000", 0x7f7fffff},
        {"div.rn.f32 %r0, 0f3F800000, 0f40400000", 0x3eaaaaab},
        {"rcp.rz.f32 %r0, 0f40400000", 0x3eaaaaaa},
        {"sqrt.rn.f64 %d0, 0d4000000000000000", 0x3ff6a09e667f3bcd},
        {"sqrt.rm.f64 %d0, 0d4000000000000000", 0x3ff6a09e667f3bcc},
        /* (1 + 2^-23)^2 - (1 + 2^-22) is 2^-46 only if the product is not rounded. */
        {"fma.rn.f32 %r0, 0f3F800001, 0f3F800001, 0fBF800002", 0x28800000},
        {"ex2.approx.f32 %r0, 0fC3020000", 0x00080000},
        {"ex2.approx.ftz.f32 %r0, 0fC3020000", 0},
        {"ex2.approx.f32 %r0, 0fFF800000", 0},
        {"add.f32 %r0, 0f00000001, 0f00000001", 2},
        {"add.ftz.f32 %r0, 0f00000001, 0f00000001", 0},
        {"add.sat.f32 %r0, 0f3F800000, 0f3F800000", 0x3f800000},
        {"mov.b32 %r1, 0x3c004000; add.rn.f16x2 %r0, %r1, %r1", 0x40004400},
        {"mov.b32 %r1, 0x3c004000; mov.b32 %r2, 0x40004000; setp.lt.f16x2 %p1|%p0, %r1, %r2", 1},
        {"cvt.rn.f16.f32 %h0, 0f477FF000", 0x7c00},
        {"cvt.rz.f16.f32 %h0, 0f477FF000", 0x7bff},
        {"cvt.rn.f16.f32 %h0, 0f33000000", 0},
        {"cvt.rn.f16.f32 %h0, 0f33000001", 1},
        {"cvt.rn.bf16x2.f32 %r0, 0f3F818000, 0f3F808000", 0x3f823f80},
        {"cvt.rna.tf32.f32 %r0, 0f3F801000", 0x3f802000},
        {"cvt.rn.f32.u64 %r0, 0x8000008000000001", 0x5f000001},
        {"cvt.rni.f32.f32 %r0, 0f40200000", 0x40000000},
        {"cvt.rmi.s32.f32 %r0, 0fBF000000", 0xffffffff},
        {"cvt.rzi.s32.f32 %r0, 0f7F800000", 0x7fffffff},
        {"cvt.rzi.s64.f32 %d0, 0fFF800000", UINT64_C(1) << 63},
        {"cvt.rzi.u32.f32 %r0, 0fC0000000", 0},
    };
    check(examples, COUNT(examples));
}

Test(instructions, nans_and_zeros_follow_the_isa) {
    static const example examples[] = {
        {"add.f32 %r0, 0fFFC00001, 0f3F800000", 0x7fffffff},
        {"neg.f32 %r0, 0f7FC00000", 0x7fffffff},
        {"neg.f32 %r0, 0f00000000", 0x80000000},
        {"min.f32 %r0, 0f7FC00000, 0f3F800000", 0x3f800000},
        {"min.NaN.f32 %r0, 0f7FC00000, 0f3F800000", 0x7fffffff},
        {"min.f32 %r0, 0f00000000, 0f80000000", 0x80000000},
        {"max.f32 %r0, 0f80000000, 0f00000000", 0},
        {"copysign.f32 %r0, 0f80000000, 0f3F800000", 0xbf800000},
        {"setp.ne.f32 %p0, 0f7FC00000, 0f3F800000", 0},
        {"setp.neu.f32 %p0, 0f7FC00000, 0f3F800000", 1},
        {"cvt.rzi.s32.f32 %r0, 0f7FC00000", 0},
        {"cvt.rzi.s32.f64 %r0, 0d7FF8000000000000", 0x80000000},
    };
    check(examples, COUNT(examples));
}

Test(instructions, every_state_space_can_be_reached) {
    static const example examples[] = {
        {"ld.global.nc.u64 %d0, [table]", 0x800000007},
        {"mov.u64 %d1, table; add.u64 %d1, %d1, 12; ld.u32 %r0, [%d1+-4]", 0},
        {"st.shared.v2.u16 [shared+4], {1, 0x80}; ld.shared.s8 %r0, [shared+6]", 0xffffff80},
        {"cvta.shared.u64 %d1, shared; st.u32 [%d1+8], 5; ld.shared.u32 %r0, [shared+8]", 5},
        {"cvta.local.u64 %d1, local; st.u32 [%d1+8], 6; ld.local.u32 %r0, [local+8]", 6},
        {"ld.shared.u32 %r0, [shared]", 0xffffffff},
        {"ld.local.u32 %r0, [local]", 0xffffffff},
        {"atom.global.cas.b32 %r1, [table], 7, 9; atom.global.exch.b32 %r0, [table], 1", 9},
        {"atom.global.cas.b32 %r1, [table], 6, 9; atom.global.min.s32 %r0, [table], 1", 7},
        {"red.global.add.f32 [table], 0f00000001; ld.global.u32 %r0, [table]", 0},
    };
    check(examples, COUNT(examples));
}

Test(instructions, the_callers_rounding_mode_does_not_reach_kernels) {
    fesetround(FE_UPWARD);
    check(&(example){"add.f32 %r0, 0f3F800000, 0f33800000", 0x3f800000}, 1);
    cr_assert_eq(fegetround(), FE_UPWARD);
}

Test(numbers, rounding_to_f32_agrees_with_the_processor_in_every_mode) {
    static const int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    for (int i = 0; i < 40000; i++) {
        /* Few bits, so that ties are common; from below the subnormals to past the largest. */
        volatile double x = ldexp((double)(mrand48() >> lrand48() % 12), i / 4 % 300 - 190);
        fesetround(modes[i % 4]);
        volatile float expected = (float)x;
        fesetround(FE_TONEAREST);
        uint64_t bits = float_encode(&format_f32, x, (rounding_mode)(i % 4), false);
        if (float_decode(&format_f32, bits) != expected) cr_assert_fail("%a, mode %d", x, i % 4);
    }
}

Test(reader, what_the_isa_forbids_is_refused) {
    static const struct {
        const char *body, *words;
    } texts[] = {
        {"frob.u32 %r0, %r1;", "line 11: 'frob.u32' is not a known instruction"},
        {"add.b32 %r0, %r1, %r2;", "not a known instruction"},
        {"fma.f32 %f0, %f1, %f2, %f3;", "not a known instruction"},
        {"cvt.f32.s32 %f0, %r0;", "not a known instruction"},
        {"cvt.rn.f64.f32 %d0, %f0;", "not a known instruction"},
        {"ld.global.v4.b64 {%d0, %d1, %d2, %d3}, [%data];", "not a known instruction"},
        {"add.bf16 %h0, %h1, %h2;", "needs sm_90"},
        {"cp.async.cg.shared.global [shared], [%data], 8;", "a copy has 16 bytes"},
        {"cp.async.wait_group %r0;", "is not a number"},
        {"mov.b32 %r8, 0;", "'%r8' is not declared"},
        {"{ .reg .b32 inner; } mov.b32 inner, 0;", "'inner' is not declared"},
        {"add.s32 %r0, %d0, 1;", "does not fit"},
        {"add.s32 %r0, %f0, 1;", "does not fit"},
        {"add.f32 %f0, %u0, %f0;", "does not fit"},
        {"add.f32 %f0, %f0, 1;", "does not fit"},
        {"ld.global.u32 %h0, [%data];", "does not fit"},
        {"@%r0 ret;", "does not fit"},
        {"add.s32 %r0, %r1;", "expected ','"},
        {"mov.b32 1, %r0;", "expected a name"},
        {"ld.global.u32 %r0, [%r1];", "cannot hold an address"},
        {"ld.global.u32 %r0, [shared];", "another state space"},
        {"bra nowhere;", "no label"},
        {"twice: twice: ret;", "defined twice"},
        {".shared .b8 more[49153]; ld.shared.u8 %r0, [more];", "too much shared data"},
        {"{ ret;", "expected a name"},
    };
    start(0);
    for (size_t i = 0; i < COUNT(texts); i++)
        REFUSED(load(texts[i].body, &(CUfunction){NULL}), CUDA_ERROR_INVALID_PTX, texts[i].words);
}

Test(reader, the_driver_and_the_device_must_be_new_enough) {
    setenv("STANDIN_DRIVER", "11040", 1);
    start(0);
    CUmodule module;
    MUST(cuModuleLoadDataEx(&module, ".version 7.4 .target sm_75 .address_size 64", 0, NULL, NULL));
    REFUSED(cuModuleLoadDataEx(&module, ".version 7.4 .target sm_86", 0, NULL, NULL),
            CUDA_ERROR_INVALID_PTX, "newer than the device");
    REFUSED(cuModuleLoadDataEx(&module, ".version 6.5 .target sm_80", 0, NULL, NULL),
            CUDA_ERROR_INVALID_PTX, "has no target");
    char log[64];
    int options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    cr_assert_eq(
        cuModuleLoadDataEx(&module, ".version 7.5", 2, options, (void *[]){log, (void *)64}),
        CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
    cr_assert_not_null(strstr(log, "unsupported .version 7.5"));
}
