/* From a signature to a program, stage by stage. All but pipeline_report raise. */
#ifndef WEFT_RUNTIME_JIT_PIPELINE_H
#define WEFT_RUNTIME_JIT_PIPELINE_H

#include "codegen/codegen.h"
#include "runtime/jit/jit.h"

typedef enum {
    STAGE_INPUT,
    STAGE_SIMPLIFIED,
    STAGE_PROPAGATED,
    STAGE_SPMD,
    STAGE_FUSED,
    STAGE_KERNELS,
    STAGE_LLVM,
    STAGE_ASSEMBLY,
    STAGE_COUNT
} pipeline_stage;

extern const char *const stage_names[STAGE_COUNT];

typedef struct {
    arena *memory; /* for modules and texts */
    const signature *key;
    codegen_options options;
    unsigned wanted; /* a bit for each stage whose text is to be kept */
    const char *texts[STAGE_COUNT];
    const char *dump_folder; /* NULL, or where each of those texts is written */
} pipeline;

/* For the target of the signature's device, with no text wanted. */
pipeline pipeline_begin(arena *memory, const signature *key);

/* Wants every stage, in a new folder under the `dump` setting, if that is set. */
void pipeline_dump_if_asked(pipeline *line);

/* Traces the jit, or takes its text. The ports have their names and their donation. */
ir_module *pipeline_source(arena *memory, const signature *key);

/* Simplifies, and partitions if anything is sharded. */
ir_module *pipeline_prepare(pipeline *line, const ir_module *source);

/* Generates code for a prepared module. The program lives in `keep`. */
program *pipeline_generate(pipeline *line, arena *keep, const ir_module *module);

/* Gives `report` a new pipeline and the source module for these arguments, which are as for
 * wf_jit_lower. Returns what it does as a string for the user, or NULL with the error set. */
typedef const char *pipeline_reporter(pipeline *line, const ir_module *source, const void *data);
char *pipeline_report(wf_jit *jit, wf_array *const *in, const void *statics, size_t size,
                      pipeline_reporter *report, const void *data);

#endif
