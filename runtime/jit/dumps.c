/* The texts of the pipeline's phases. */
#include "runtime/jit/dumps.h"

#include "ir/text/text.h"
#include "runtime/files/files.h"
#include "runtime/files/replace.h"
#include "shard/shard.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

static const struct {
    const char *name;
    const char *file_ending;   /* NULL where it is the target's */
    codegen_dump from_codegen; /* 0 for the phases before it */
} phases[PHASE_COUNT] = {
    [PHASE_INPUT] = {"input", "mlir"},
    [PHASE_SIMPLIFIED] = {"simplified", "mlir"},
    [PHASE_PROPAGATED] = {"propagated", "mlir"},
    [PHASE_SPMD] = {"spmd", "mlir"},
    [PHASE_FUSED] = {"fused", "txt", DUMP_FUSED},
    [PHASE_KERNELS] = {"kernels", "txt", DUMP_KERNELS},
    [PHASE_LLVM] = {"llvm", "ll", DUMP_LLVM},
    [PHASE_ASSEMBLY] = {"asm", NULL, DUMP_ASSEMBLY},
};

const char *phase_name(pipeline_phase phase) {
    return phases[phase].name;
}

static void write_file(const pipeline *line, pipeline_phase phase, const char *name,
                       const char *contents) {
    const char *path = arena_format(line->memory, "%s/%d-%s", line->dump_folder, phase, name);
    if (file_write(path, contents, strlen(contents))) error_raise_last();
}

static void keep_text(pipeline *line, pipeline_phase phase, const char *contents) {
    line->texts[phase] = contents;
    if (!line->dump_folder) return;
    const char *ending = phases[phase].file_ending;
    if (!ending) ending = line->options.target.assembly_ending;
    const char *name = arena_format(line->memory, "%s.%s", phases[phase].name, ending);
    write_file(line, phase, name, contents);
}

void dump_module(pipeline *line, pipeline_phase phase, const char *remark) {
    if (!line->wants[phase]) return;
    const char *contents = ir_print(line->module);
    if (remark) contents = arena_format(line->memory, "// %s\n%s", remark, contents);
    keep_text(line, phase, contents);
}

void dump_sharding(const pipeline *line) {
    const wf_context *context = line->key->jit->context;
    if (!context_logs(context, LOG_SHARD) && !line->dump_folder) return;
    const char *report = pipeline_explain(line, WF_FORMAT_TEXT);
    context_log(context, LOG_SHARD, "%s:\n%s", line->module->name, report);
    if (line->dump_folder) write_file(line, PHASE_SPMD, "report.txt", report);
}

static void keep_codegen_text(void *user, codegen_dump which, const char *contents) {
    pipeline *line = user;
    for (pipeline_phase phase = 0; phase < PHASE_COUNT; phase++)
        if (phases[phase].from_codegen == which)
            keep_text(line, phase, arena_format(line->memory, "%s", contents));
}

void dump_from_codegen(pipeline *line) {
    for (pipeline_phase phase = 0; phase < PHASE_COUNT; phase++)
        if (line->wants[phase]) line->options.dumps |= phases[phase].from_codegen;
    line->options.dump = keep_codegen_text;
    line->options.user = line;
}

void pipeline_dump_if_asked(pipeline *line) {
    wf_context *context = line->key->jit->context;
    if (!context->settings.dump) return;
    if (folder_create(context->settings.dump, 0777)) error_raise_last();
    char *name = arena_format(line->memory, "%.64s", line->key->jit->name);
    for (char *at = name; *at; at++) *at = isalnum((unsigned char)*at) ? *at : '_';
    for (pipeline_phase phase = 0; phase < PHASE_COUNT; phase++) line->wants[phase] = true;
    for (;;) { /* earlier runs and other processes keep their numbers */
        line->dump_folder = arena_format(line->memory, "%s/%03d-%s", context->settings.dump,
                                         context->dumps++, name);
        if (!mkdir(line->dump_folder, 0777)) return;
        if (errno != EEXIST)
            error_raise(file_error("make", line->dump_folder), "%s", wf_last_error());
    }
}
