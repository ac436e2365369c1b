/* What spares LLVM work: constant rows, less effort for brief kernels, and kernels that are shared
 * between programs. */
#include "codegen/codegen.h"
#include "codegen/registry.h"
#include "ir/passes.h"
#include "tests/codegen/traced.h"
#include "tracer/trace.h"

#include <math.h>

/* Result i is the tanh of argument i, and `user` counts them. */
static void trace_tanhs(const wf_value *in, wf_value *out, void *user) {
    for (int i = 0; i < *(int *)user; i++) out[i] = wf_tanh(in[i]);
}

static int count_in_kernels(const traced *source, const char *part) {
    return count_in_dump(source, "kernels", "x86-64-v4", part);
}

Test(compiling, a_kernel_that_gets_all_its_rows_at_once_has_no_parameters) {
    int count = 1;
    cr_assert_eq(count_in_kernels(&(traced){trace_tanhs, {{1000}}, &count}, "parameter"), 0);
    cr_assert_gt(count_in_kernels(&(traced){trace_tanhs, {{1 << 22}}, &count}, "parameter"), 0);
}

Test(compiling, only_kernels_that_would_not_be_missed_are_brief) {
    int one = 1, three = 3;
    cr_assert_eq(count_in_kernels(&(traced){trace_tanhs, {{8}}, &one}, "// brief"), 1);
    cr_assert_eq(count_in_kernels(&(traced){trace_tanhs, {{5000}}, &one}, "// brief"), 0);
    traced alike = {trace_tanhs, {{5000}, {6000}, {7000}}, &three, 3};
    traced beside_a_long_one = {trace_tanhs, {{5000}, {6000}, {1 << 24}}, &three, 3};
    cr_assert_eq(count_in_kernels(&alike, "// brief"), 0);
    cr_assert_eq(count_in_kernels(&beside_a_long_one, "// brief"), 2);
}

enum { PIECE = 37 };

/* Piece i is a window that starts at 3 i, scaled by a factor of its own. `user` counts them. */
static void trace_pieces(const wf_value *in, wf_value *out, void *user) {
    wf_value pieces[64];
    int count = *(int *)user;
    for (int i = 0; i < count; i++) {
        int64_t start = 3 * (int64_t)i;
        pieces[i] = wf_mul(wf_slice(in[0], 0, start, start + PIECE), wf_float(i + 2.5));
    }
    out[0] = wf_concatenate(count, pieces, 0);
}

Test(compiling, the_steps_of_an_unrolled_loop_share_a_kernel) {
    int count = 60;
    traced pieces = {trace_pieces, {{300}}, &count};
    cr_assert_gt(count_in_kernels(&pieces, "for a family of"), 0);
    cr_assert_lt(count_in_kernels(&pieces, "kernel "), 6);
    assert_same_results(&pieces, "backend=cpu", "backend=interpreter", false);
}

typedef struct {
    codegen_cache *cache;
    const char *target;
    int count;
    int64_t lengths[2];
    arena *memory;
    const program *compiled;
    int new_kernels; /* that went through LLVM */
} trial;

static void count_functions(void *user, codegen_dump stage, const char *llvm) {
    (void)stage;
    ((trial *)user)->new_kernels = count_of(llvm, "define ");
}

static void compile_tanhs(void *data) {
    trial *t = data;
    trace_function function = {trace_tanhs, &t->count, t->count, t->count};
    ir_type types[] = {{WF_F32, 1, &t->lengths[0]}, {WF_F32, 1, &t->lengths[1]}};
    ir_module *module = trace_to_module(t->memory, &function, types, NULL);
    codegen_options options = {
        .cache = t->cache, .dumps = DUMP_LLVM, .dump = count_functions, .user = t};
    if (!module || target_for_cpu(t->target, &options.target)) error_raise_last();
    t->compiled = codegen_compile(t->memory, ir_simplify(module), &options);
}

/* The second length may be 0, for none. Odd lengths leave tails, and so make distinct kernels. */
static trial compile_with(codegen_cache *cache, const char *target, int64_t first, int64_t second) {
    trial t = {cache, target, second ? 2 : 1, {first, second}, .memory = arena_create()};
    cr_assert_eq(error_try(compile_tanhs, &t), WF_OK, "%s", wf_last_error());
    return t;
}

static int new_kernels(codegen_cache *cache, const char *target, int64_t first, int64_t second) {
    trial t = compile_with(cache, target, first, second);
    arena_release(t.memory);
    return t.new_kernels;
}

Test(compiling, kernels_are_shared_by_their_contents_and_target) {
    codegen_cache *cache = codegen_cache_create(1 << 20);
    cr_assert_eq(new_kernels(cache, "x86-64", 3001, 0), 1);
    cr_assert_eq(new_kernels(cache, "x86-64", 4001, 3001), 1);
    cr_assert_eq(new_kernels(cache, "x86-64", 3001, 4001), 0);
    cr_assert_eq(new_kernels(cache, "x86-64-v3", 3001, 0), 1);
    codegen_cache_release(cache);
}

Test(compiling, a_full_cache_drops_what_is_not_in_use) {
    enum { IN_USE = 3001, IDLE = 3041, OTHERS = 10 };
    codegen_cache *cache = codegen_cache_create(12 << 10); /* an object takes about 2,000 bytes */
    new_kernels(cache, "x86-64", IDLE, 0);
    new_kernels(cache, "x86-64", IN_USE, 0);
    for (int i = 0; i < OTHERS; i++) {
        cr_assert_eq(new_kernels(cache, "x86-64", 4001 + 16 * i, 0), 1);
        cr_assert_eq(new_kernels(cache, "x86-64", IN_USE, 0), 0);
    }
    cr_assert_eq(new_kernels(cache, "x86-64", IDLE, 0), 1);
    codegen_cache_release(cache);
}

/* Both kernels have one name, since each was the first of its program. */
Test(compiling, a_program_of_shared_kernels_outlives_the_cache) {
    enum { SHORTER = 3001, LONGER = 4001 };
    codegen_cache *cache = codegen_cache_create(1 << 20);
    new_kernels(cache, "x86-64", SHORTER, 0);
    new_kernels(cache, "x86-64", LONGER, 0);
    trial t = compile_with(cache, "x86-64", SHORTER, LONGER);
    cr_assert(t.new_kernels == 0 && t.compiled->functions.count == 2);
    codegen_cache_release(cache);

    codegen_loader *loader = codegen_loader_create();
    program_entry *entries[2];
    codegen_image *image = codegen_load(loader, t.compiled, entries);
    cr_assert(image, "%s", wf_last_error());
    int written = 0;
    for (int i = 0; i < 2; i++) {
        float x[LONGER], y[LONGER] = {0};
        for (int j = 0; j < LONGER; j++) x[j] = 0.5F;
        entries[i]((void *[]){x, y}, 0, LONGER, NULL);
        for (int j = 0; j < LONGER; j++) written += fabsf(y[j] - tanhf(0.5F)) < 1e-6F;
    }
    cr_assert_eq(written, SHORTER + LONGER);
    codegen_unload(image);
    codegen_loader_release(loader);
    arena_release(t.memory);
}
