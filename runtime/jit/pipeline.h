/* From a signature to a program, phase by phase. All but pipeline_report raise. */
#ifndef WEFT_RUNTIME_JIT_PIPELINE_H
#define WEFT_RUNTIME_JIT_PIPELINE_H

#include "codegen/codegen.h"
#include "runtime/jit/jit.h"

/* In order. Users know these as the stages of wf_jit_lower, but inside the compiler a stage is a
 * loop nest. The code generator's one entry makes all from PHASE_FUSED on. */
typedef enum {
    PHASE_INPUT,
    PHASE_SIMPLIFIED,
    PHASE_PROPAGATED,
    PHASE_SPMD,
    PHASE_FUSED,
    PHASE_KERNELS,
    PHASE_LLVM,
    PHASE_ASSEMBLY,
    PHASE_COUNT,
    PHASE_LAST = PHASE_COUNT - 1
} pipeline_phase;

const char *phase_name(pipeline_phase phase);

typedef struct {
    const signature *key;
    arena *memory; /* for modules and texts */

    /* These may be changed before the first run. */
    arena *keep; /* for the program */
    codegen_options options;
    bool uses_disk;          /* then a hit skips passes, and so their texts */
    bool may_keep;           /* values between calls, which the program then takes as arguments */
    bool wants[PHASE_COUNT]; /* the phases whose texts are to be kept */
    const char *dump_folder; /* NULL, or where each of those texts is written */

    /* What the passes have made so far. */
    int passes_run;
    ir_module *module;
    const char *not_sharded;    /* why, or NULL if it is */
    struct disk_entry *on_disk; /* NULL until the disk cache has been asked */
    /* NULL unless values are kept. Then it is what is compiled, and `module` still has the types
     * that callers see, since lowering changes complex and narrow ones. */
    const ir_module *lowered;
    kept_recipes recipes;
    const program *compiled;
    const char *texts[PHASE_COUNT];
} pipeline;

/* Traces the jit, or takes its text. The ports have their names and their donation. */
ir_module *pipeline_source(arena *memory, const signature *key);

/* In the source's arena, for the target of the signature's device, with no text wanted. */
pipeline pipeline_begin(const signature *key, ir_module *source);

/* Wants every phase, in a new folder under the `dump` setting, if that is set. */
void pipeline_dump_if_asked(pipeline *line);

/* Goes on from where the pipeline stands until it has reached that phase. */
void pipeline_run(pipeline *line, pipeline_phase last);

/* Of one of the pipeline's recipes. It lives as the pipeline's own program does. */
const program *pipeline_compile_recipe(const pipeline *line, const ir_module *module);

/* The report on a module that has reached PHASE_SPMD, with the memory planned for it. */
const char *pipeline_explain(const pipeline *line, wf_format format);

/* Gives `report` a new pipeline for these arguments, which are as for wf_jit_lower. Returns what it
 * does as a string for the user, or NULL with the error set. */
typedef const char *pipeline_reporter(pipeline *line, const void *data);
char *pipeline_report(wf_jit *jit, wf_array *const *in, const void *statics, size_t size,
                      pipeline_reporter *report, const void *data);

/* The same for a module of the caller's, who has entered our floating-point mode. */
char *pipeline_report_on(const signature *key, ir_module *source, pipeline_reporter *report,
                         const void *data);

#endif
