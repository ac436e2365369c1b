/* What random programs can be run on. */
#include "ir/interpreter/interpreter.h"
#include "ir/passes.h"
#include "ir/rewrite.h"
#include "ir/text/text.h"
#include "runtime/objects/array.h"
#include "support/integer.h"
#include "tests/random/program.h"
#include "weft/executable.h"

#include <dlfcn.h>
#include <math.h>
#include <string.h>

static wf_context *context; /* one for all programs, so that they meet each other's used memory */

static void require(bool succeeded) {
    if (!succeeded) error_raise_last();
}

static void run_interpreted(const ir_module *module, const void *const *arguments,
                            void *const *results) {
    ir_verify(module);
    require(!ir_interpret(module, arguments, results, (ir_print_sink){0}));
}

static void check_no_empty_operands(const ir_region *region) {
    EACH (n, region->nodes) {
        const ir_node *node = region->nodes.at[n];
        EACH (i, node->operands)
            ENSURE(ir_elements(node->operands.at[i]->type) || node->op == IR_PRINT);
        for (int i = 0; i < node->region_count; i++) check_no_empty_operands(node->regions[i]);
    }
}

static void run_simplified(const ir_module *module, const void *const *arguments,
                           void *const *results) {
    module = ir_simplify(module);
    check_no_empty_operands(module->main);
    ENSURE(hash_equal(ir_hash(module), ir_hash(ir_canonicalize(module))));
    run_interpreted(module, arguments, results);
}

/* Their expansion is a call of LAPACK, which this machine may lack. */
static bool keep_spectra(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                         ir_value **results) {
    if (node->op != IR_EIGH && node->op != IR_SVD) return false;
    ir_values kept = ir_rewrite_node(rewriter, node, operands)->results;
    EACH (i, kept) results[i] = kept.at[i];
    return true;
}

static void run_expanded(const ir_module *module, const void *const *arguments,
                         void *const *results) {
    run_simplified(ir_expand_except(ir_simplify(module), keep_spectra, NULL), arguments, results);
}

static void run_reread(const ir_module *module, const void *const *arguments,
                       void *const *results) {
    const char *source = ir_print(module);
    run_interpreted(ir_read(module->memory, "random", source, strlen(source)), arguments, results);
}

static bool skew_function(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                          ir_value **results) {
    enum { SKEW_ULPS = 4 };
    wf_dtype dtype = *(const wf_dtype *)rewriter->user;
    bool is_smooth = node->op == IR_EXP || node->op == IR_LOG || node->op == IR_TANH ||
                     node->op == IR_SIN || node->op == IR_COS || node->op == IR_ERF;
    if (!is_smooth || node->results.at[0]->type.dtype != dtype) return false;
    ir_value *right = ir_rewrite_node(rewriter, node, operands)->results.at[0];
    double factor = 1 + ldexp(SKEW_ULPS, -dtypes[dtype].mantissa_bits);
    results[0] = ir_binary(rewriter->builder, IR_MULTIPLY, right,
                           ir_fill_float(rewriter->builder, right->type, factor));
    return true;
}

static void run_skewed_f16(const ir_module *module, const void *const *arguments,
                           void *const *results) {
    run_interpreted(ir_rewrite(module, skew_function, &(wf_dtype){WF_F16}), arguments, results);
}

static void run_skewed_bf16(const ir_module *module, const void *const *arguments,
                            void *const *results) {
    run_interpreted(ir_rewrite(module, skew_function, &(wf_dtype){WF_BF16}), arguments, results);
}

/* Leaves junk in the memory that the runtime will hand out next for that size. */
static void soil_memory(arena *memory, size_t bytes) {
    void *junk = memset(arena_allocate(memory, bytes, 1), 0xff, bytes);
    wf_array_release(wf_array_from_host(context, WF_U8, WF_DIMS((int64_t)bytes), junk));
}

typedef struct {
    const ir_module *module;
    const void *const *arguments;
    void *const *results;
    wf_jit *jit;
    wf_executable *executable;
    wf_array **in, **out;
} backend_call;

/* In half of the programs, most arguments that are not donated are constant. */
static void mark_constants(const backend_call *call, const char *source) {
    uint64_t bits = hash_bytes(source, strlen(source)).low;
    if (bits % 2) return;
    EACH (i, call->module->main->parameters) {
        bool is_chosen = bits >> (1 + 2 * i % 62) & 3;
        if (is_chosen && !call->module->arguments[i].donated)
            require(!wf_jit_set_constant(call->jit, arena_format(call->module->memory, "%d", i)));
    }
}

static void call_backend(void *data) {
    backend_call *call = data;
    arena *memory = call->module->memory;
    const ir_region *main = call->module->main;
    const char *source = ir_print(call->module);
    require((call->jit = wf_jit_from_text(context, source, strlen(source), "random")));
    mark_constants(call, source);
    EACH (i, main->parameters) {
        ir_type type = main->parameters.at[i]->type;
        call->in[i] =
            wf_array_from_host(context, type.dtype, type.rank, type.dims, call->arguments[i]);
        require(call->in[i]);
    }
    require((call->executable = wf_jit_compile(call->jit, call->in, NULL, 0)));
    soil_memory(memory, wf_executable_workspace_bytes(call->executable));
    EACH (i, main->results) soil_memory(memory, (size_t)ir_bytes(main->results.at[i]->type));
    require(!wf_jit_call(call->jit, call->in, call->out));
    EACH (i, main->results)
        if (!ir_type_equal(call->out[i]->type, main->results.at[i]->type))
            error_raise(WF_ERROR_INTERNAL, "result %d has another type than the program's", i);
    EACH (i, main->results)
        require(!wf_array_to_host(call->out[i], call->results[i],
                                  (size_t)ir_bytes(main->results.at[i]->type)));
    EACH (i, main->parameters) {
        if (call->module->arguments[i].donated) continue;
        size_t bytes = wf_array_bytes(call->in[i]);
        void *after = arena_allocate(memory, bytes, 1);
        require(!wf_array_to_host(call->in[i], after, bytes));
        if (memcmp(after, call->arguments[i], bytes))
            error_raise(WF_ERROR_INTERNAL, "argument %d was changed, and is not donated", i);
    }
}

/* Where this program is built with AddressSanitizer, generated x86 code is too. */
wf_context *subjects_context(void) {
    if (context) return context;
    context = wf_context_create((const char *[]){"cache=off", NULL});
    for (int i = 0; context && i < wf_device_count(context); i++) {
        codegen_target *target = &wf_device_at(context, i)->target;
        target->sanitize = target_runs_here(target) && dlsym(RTLD_DEFAULT, "__asan_init");
    }
    return context;
}

static void run_on_backend(const ir_module *module, const void *const *arguments,
                           void *const *results) {
    require(subjects_context());
    backend_call call = {module, arguments, results,
                         .in =
                             NEW_ARRAY(module->memory, wf_array *, module->main->parameters.count),
                         .out = NEW_ARRAY(module->memory, wf_array *, module->main->results.count)};
    wf_status status = error_try(call_backend, &call);
    EACH (i, module->main->parameters) wf_array_release(call.in[i]);
    EACH (i, module->main->results) wf_array_release(call.out[i]);
    wf_executable_release(call.executable);
    wf_jit_release(call.jit);
    require(!status);
}

void release_subjects(void) {
    wf_context_release(context);
    context = NULL;
}

static ir_module *shard_and_place(const ir_module *module, uint64_t seed) {
    return add_random_placements(add_random_shardings(module, seed), seed);
}

const subject subjects[] = {
    {"backend", "whatever the WEFT_ settings choose", NULL, run_on_backend},
    {"simplify", "the simplifier's output, interpreted", NULL, run_simplified},
    {"expand", "the expander's output, interpreted", NULL, run_expanded},
    {"text", "the program printed and read back, interpreted", NULL, run_reread},
    {"partition", "under random shardings, on interpreted devices", add_random_shardings,
     run_partitioned},
    {"sharded", "under random shardings, on the backend; set WEFT_CPU_DEVICES=12",
     add_random_shardings, run_on_backend},
    {"placed", "with random parts and values on the host, on the backend", add_random_placements,
     run_on_backend},
    {"placed_sharded", "the same under random shardings", shard_and_place, run_on_backend},
    {"skew_f16", "a planted fault: some f16 functions are 4 ULP off", NULL, run_skewed_f16},
    {"skew_bf16", "the same in bf16", NULL, run_skewed_bf16},
};

const int subject_count = COUNT_OF(subjects);
