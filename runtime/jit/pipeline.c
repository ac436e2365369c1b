/* The order of the compiler's passes. Before them comes the source, from source.c, and after them
 * the loading of the program, in executable.c. */
#include "runtime/jit/pipeline.h"

#include "ir/passes.h"
#include "ir/placement.h"
#include "runtime/jit/disk_cache.h"
#include "runtime/jit/dumps.h"
#include "runtime/sharded/mesh.h"
#include "shard/shard.h"
#include "support/integer.h"

static void keep_input(pipeline *line) {
    dump_module(line, PHASE_INPUT, NULL);
}

static void extend_target(pipeline *line) {
    codegen_extend_target(&line->options.target, line->module);
}

static const ir_module *module_to_compile(const pipeline *line) {
    return line->lowered ? line->lowered : line->module;
}

static void look_on_disk(pipeline *line) {
    if (!line->uses_disk || line->on_disk) return;
    line->on_disk = NEW(line->memory, disk_entry);
    *line->on_disk = disk_cache_entry(line, module_to_compile(line));
    line->compiled = disk_cache_read(line->on_disk, line->keep);
}

static bool keeps_values(const pipeline *line) {
    return line->may_keep && !target_has(&line->options.target, HAS_OWN_MEMORY) &&
           !line->module->partitions && codegen_has_constants(line->module);
}

/* Calls need more than the program: how a sharded module's arrays are laid out, and the recipes of
 * kept values. Such modules are looked for later. */
static void look_on_disk_if_plain(pipeline *line) {
    if (shard_why_not(line->module) && !keeps_values(line)) look_on_disk(line);
}

static void simplify(pipeline *line) {
    if (!target_has(&line->options.target, HAS_OWN_MEMORY))
        line->module = ir_drop_placements(line->module);
    line->module = ir_simplify(line->module);
    dump_module(line, PHASE_SIMPLIFIED, NULL);
}

static void propagate_shardings(pipeline *line) {
    const char *why_not = shard_why_not(line->module);
    if (why_not)
        line->not_sharded = arena_format(line->memory, "nothing was sharded: %s", why_not);
    else
        line->module = shard_propagate(line->module, line->key->jit->strict);
    dump_module(line, PHASE_PROPAGATED, line->not_sharded);
}

static void partition(pipeline *line) {
    if (!line->not_sharded) line->module = shard_partition(line->module, line->key->jit->strict);
    dump_module(line, PHASE_SPMD, line->not_sharded);
    if (!line->not_sharded) dump_sharding(line);
}

static void set_constants_aside(pipeline *line) {
    if (line->on_disk || !keeps_values(line)) return;
    line->lowered = codegen_set_aside(line->module, &line->options.target, &line->recipes);
    line->options.is_lowered = true;
}

static void generate_code(pipeline *line) {
    dump_from_codegen(line);
    line->compiled = codegen_compile(line->keep, module_to_compile(line), &line->options);
    if (line->on_disk) disk_cache_write(line->on_disk, line->compiled);
}

/* A run ends at the first of these that gives a program. */
static const struct {
    void (*run)(pipeline *line);
    pipeline_phase first_needed_for;
} passes[] = {
    {keep_input, PHASE_INPUT},
    {extend_target, PHASE_INPUT},
    {look_on_disk_if_plain, PHASE_INPUT},
    {simplify, PHASE_SIMPLIFIED},
    {propagate_shardings, PHASE_PROPAGATED},
    {partition, PHASE_SPMD},
    {set_constants_aside, PHASE_FUSED},
    {look_on_disk, PHASE_FUSED},
    {generate_code, PHASE_FUSED},
};

void pipeline_run(pipeline *line, pipeline_phase last) {
    while (!line->compiled && line->passes_run < COUNT_OF(passes)) {
        if (passes[line->passes_run].first_needed_for > last) return;
        passes[line->passes_run++].run(line);
    }
}

const program *pipeline_compile_recipe(const pipeline *line, const ir_module *module) {
    pipeline own = {line->key,     line->memory,    line->keep,
                    line->options, line->uses_disk, .lowered = module};
    own.options.dumps = 0;
    look_on_disk(&own);
    if (!own.compiled) generate_code(&own);
    return own.compiled;
}

typedef struct {
    void (*task)(void *data, int index);
    void *data;
} compile_job;

static void run_task(void *data, int64_t block, int worker) {
    (void)worker;
    const compile_job *job = data;
    job->task(job->data, (int)block);
}

static void run_tasks(void *user, int count, void (*task)(void *data, int index), void *data) {
    const wf_context *context = user;
    pool_run(context->workers, context->settings.threads, count, run_task,
             &(compile_job){task, data});
}

/* CPU devices in one process copy for themselves, so they have no wait to hide. */
static bool waits_for_links(const signature *key) {
    if (!key->device->backend->on_host) return true;
    return key->mesh ? key->mesh->processes.count > 1 : key->jit->context->cluster != NULL;
}

static overlap_options choose_overlap(const signature *key) {
    /* Some 200 us on a core: ten times what handing a collective to a thread and back takes. */
    enum { WORTHWHILE_FLOPS = 10 * 1000 * 1000 };
    const settings *given = &key->jit->context->settings;
    if (given->overlap == OVERLAP_ON) return (overlap_options){true, 0, given->memory_limit};
    if (given->overlap == OVERLAP_OFF || !waits_for_links(key)) return (overlap_options){0};
    return (overlap_options){true, WORTHWHILE_FLOPS, given->memory_limit};
}

pipeline pipeline_begin(const signature *key, ir_module *source) {
    wf_context *context = key->jit->context;
    const wf_device *host = context->host;
    codegen_target target = key->device->target;
    const backend *own = key->device->backend;
    if (own->has_blas && own->has_blas(key->device)) target.capabilities |= HAS_BLAS;
    return (pipeline){.key = key,
                      .memory = source->memory,
                      .keep = source->memory,
                      .may_keep = true,
                      .module = source,
                      .options = {.target = target,
                                  .host = host->backend->interprets ? NULL : &host->target,
                                  .run_tasks = run_tasks,
                                  .pool = context,
                                  .threads = context->settings.threads,
                                  .overlap = choose_overlap(key)}};
}
