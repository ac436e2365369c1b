/* A jit's program as text: at one stage of the pipeline, or as a report on its sharding. */
#include "runtime/jit/pipeline.h"

#include "codegen/registry.h"
#include "shard/shard.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *stage, *arch;
} lower_request;

static pipeline_stage find_stage(const char *name) {
    for (pipeline_stage stage = STAGE_SIMPLIFIED; stage < STAGE_COUNT; stage++)
        if (!strcmp(name, stage_names[stage])) return stage;
    if (names_assembly_language(name)) return STAGE_ASSEMBLY;
    error_raise(WF_ERROR_ARGUMENT,
                "no stage is named \"%s\"; expected simplified, propagated, spmd, fused, kernels, "
                "llvm, %s",
                name, assembly_stage_names);
}

static const char *lower(pipeline *line, const ir_module *source, const void *data) {
    const lower_request *request = data;
    pipeline_stage stage = find_stage(request->stage);
    if (target_for_stage(request->stage, request->arch, &line->options.target)) error_raise_last();
    line->wanted = 1U << stage;
    const ir_module *module = pipeline_prepare(line, source);
    if (stage >= STAGE_FUSED) pipeline_generate(line, line->memory, module);
    return line->texts[stage] ? line->texts[stage] : "";
}

char *wf_jit_lower(wf_jit *jit, wf_array *const *in, const void *statics, size_t size,
                   const char *stage, const char *arch) {
    return pipeline_report(jit, in, statics, size, lower,
                           &(lower_request){stage ? stage : "", arch});
}

static const char *explain(pipeline *line, const ir_module *source, const void *data) {
    wf_format format = *(const wf_format *)data;
    if (format != WF_FORMAT_TEXT && format != WF_FORMAT_JSON && format != WF_FORMAT_DOT)
        error_raise(WF_ERROR_ARGUMENT, "a report is text, JSON or DOT, not format %d", (int)format);
    return shard_report(pipeline_prepare(line, source), format);
}

char *wf_jit_explain(wf_jit *jit, wf_array *const *in, const void *statics, size_t size,
                     wf_format format) {
    return pipeline_report(jit, in, statics, size, explain, &format);
}
