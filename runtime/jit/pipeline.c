/* The order of the compiler's passes, and the dumps between them. */
#include "runtime/jit/pipeline.h"

#include "ir/passes.h"
#include "ir/text/text.h"
#include "rt/float_mode.h"
#include "runtime/files/files.h"
#include "runtime/files/replace.h"
#include "runtime/sharded/jit.h"
#include "shard/shard.h"
#include "support/stack.h"

#include <ctype.h>
#include <errno.h>

#include <string.h>
#include <sys/stat.h>

const char *const stage_names[STAGE_COUNT] = {"input", "simplified", "propagated", "spmd",
                                              "fused", "kernels",    "llvm",       "asm"};

static void dump(const pipeline *line, pipeline_stage stage, const char *name,
                 const char *contents) {
    const char *path = arena_format(line->memory, "%s/%d-%s", line->dump_folder, stage, name);
    if (file_write(path, contents, strlen(contents))) error_raise_last();
}

static void keep_text(pipeline *line, pipeline_stage stage, const char *contents) {
    static const char *const endings[STAGE_COUNT] = {"mlir", "mlir", "mlir", "mlir",
                                                     "txt",  "txt",  "ll"};
    line->texts[stage] = contents;
    if (!line->dump_folder) return;
    const char *ending =
        stage == STAGE_ASSEMBLY ? line->options.target.assembly_ending : endings[stage];
    dump(line, stage, arena_format(line->memory, "%s.%s", stage_names[stage], ending), contents);
}

/* Returns the module, having kept its text if that is wanted. */
static ir_module *reach(pipeline *line, pipeline_stage stage, const ir_module *module,
                        const char *remark) {
    if (line->wanted >> stage & 1)
        keep_text(line, stage, arena_format(line->memory, "%s%s", remark, ir_print(module)));
    return (ir_module *)module;
}

static void report_sharding(const pipeline *line, const ir_module *module) {
    const wf_context *context = line->key->jit->context;
    if (!context_logs(context, LOG_SHARD) && !line->dump_folder) return;
    const char *report = shard_report(module, WF_FORMAT_TEXT);
    context_log(context, LOG_SHARD, "%s:\n%s", module->name, report);
    if (line->dump_folder) dump(line, STAGE_SPMD, "report.txt", report);
}

ir_module *pipeline_prepare(pipeline *line, const ir_module *source) {
    ir_module *module = reach(line, STAGE_INPUT, source, "");
    module = reach(line, STAGE_SIMPLIFIED, ir_simplify(module), "");
    const char *why_not = shard_why_not(module);
    if (why_not) {
        const char *remark = arena_format(line->memory, "// nothing was sharded: %s\n", why_not);
        return reach(line, STAGE_SPMD, reach(line, STAGE_PROPAGATED, module, remark), remark);
    }
    module = reach(line, STAGE_PROPAGATED, shard_propagate(module), "");
    module = reach(line, STAGE_SPMD, shard_partition(module, line->key->jit->strict), "");
    report_sharding(line, module);
    return module;
}

/* The bits of codegen_dump are in the order of the stages from STAGE_FUSED on. */
static void keep_codegen_text(void *user, codegen_dump stage, const char *contents) {
    pipeline *line = user;
    keep_text(line, (pipeline_stage)(STAGE_FUSED + __builtin_ctz(stage)),
              arena_format(line->memory, "%s", contents));
}

program *pipeline_generate(pipeline *line, arena *keep, const ir_module *module) {
    line->options.dumps = line->wanted >> STAGE_FUSED;
    line->options.dump = keep_codegen_text;
    line->options.user = line;
    return codegen_compile(keep, module, &line->options);
}

static ir_module *copy_text_module(arena *memory, const wf_jit *jit) {
    const trace_function *function = &jit->function;
    ir_module *module = COPY_ARRAY(memory, ir_module, jit->module, 1);
    module->memory = memory; /* passes build here, and only read what the jit holds */
    module->arguments = COPY_ARRAY(memory, ir_port, module->arguments, function->input_count);
    module->results = COPY_ARRAY(memory, ir_port, module->results, function->output_count);
    for (int i = 0; function->input_groups.count && i < function->input_count; i++)
        module->arguments[i].name = groups_name_of(memory, function->input_groups, i);
    for (int i = 0; function->output_groups.count && i < function->output_count; i++)
        module->results[i].name = groups_name_of(memory, function->output_groups, i);
    return module;
}

static ir_module *trace_jit(arena *memory, const signature *key) {
    trace_function function = key->jit->function;
    function.static_data = key->statics;
    function.static_size = key->static_size;
    ir_type *types = NEW_ARRAY(memory, ir_type, function.input_count);
    for (int i = 0; i < function.input_count; i++) types[i] = key->in[i]->type;
    ir_module *module =
        trace_to_module(memory, &function, types, key->mesh ? key->mesh->shape : NULL);
    if (!module) error_raise_last();
    return module;
}

ir_module *pipeline_source(arena *memory, const signature *key) {
    wf_jit *jit = key->jit;
    jit->in_use = true;
    ir_module *module = jit->module ? copy_text_module(memory, jit) : trace_jit(memory, key);
    module->name = jit->name;
    for (int i = 0; i < jit->function.input_count; i++)
        module->arguments[i].donated = jit->donated[i];
    sharded_annotate(module, key);
    return module;
}

typedef struct {
    void (*task)(void *data, int index);
    void *data;
} compile_job;

static void run_task(void *data, int64_t block, int seat) {
    (void)seat;
    const compile_job *job = data;
    job->task(job->data, (int)block);
}

static void run_tasks(void *user, int count, void (*task)(void *data, int index), void *data) {
    const wf_context *context = user;
    pool_run(context->workers, context->settings.threads, count, run_task,
             &(compile_job){task, data});
}

pipeline pipeline_begin(arena *memory, const signature *key) {
    wf_context *context = key->jit->context;
    return (pipeline){.memory = memory,
                      .key = key,
                      .options = {.target = key->device->target,
                                  .run_tasks = run_tasks,
                                  .pool = context,
                                  .threads = context->settings.threads}};
}

void pipeline_dump_if_asked(pipeline *line) {
    wf_context *context = line->key->jit->context;
    if (!context->settings.dump) return;
    if (folder_create(context->settings.dump, 0777)) error_raise_last();
    char *name = arena_format(line->memory, "%.64s", line->key->jit->name);
    for (char *at = name; *at; at++) *at = isalnum((unsigned char)*at) ? *at : '_';
    line->wanted = (1U << STAGE_COUNT) - 1;
    for (;;) { /* earlier runs and other processes keep their numbers */
        line->dump_folder = arena_format(line->memory, "%s/%03d-%s", context->settings.dump,
                                         context->dumps++, name);
        if (!mkdir(line->dump_folder, 0777)) return;
        if (errno != EEXIST)
            error_raise(file_error("make", line->dump_folder), "%s", wf_last_error());
    }
}

typedef struct {
    signature key;
    pipeline_reporter *report;
    const void *data;
    pipeline line;
    const ir_module *source;
    char *result;
} report_job;

static void report_on_source(void *data) {
    report_job *job = data;
    job->result = string_for_user(job->report(&job->line, job->source, job->data));
}

static void make_report(arena *memory, void *data) {
    report_job *job = data;
    job->line = pipeline_begin(memory, &job->key);
    job->source = pipeline_source(memory, &job->key);
    stack_call(STACK_FOR_PASSES, report_on_source, job);
}

char *pipeline_report(wf_jit *jit, wf_array *const *in, const void *statics, size_t size,
                      pipeline_reporter *report, const void *data) {
    if (!jit) return FAIL_NULL(NULL_ERROR("jit"));
    report_job job = {.report = report, .data = data};
    if (signature_make(&job.key, jit, in, statics, size, false) ||
        signature_check_declared(&job.key))
        return NULL;
    unsigned mode = float_mode_enter();
    with_arena(make_report, &job);
    float_mode_leave(mode);
    return job.result;
}
