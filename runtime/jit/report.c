/* Running the pipeline for a text and not for code: the program at one phase, or a report on its
 * sharding. */
#include "runtime/jit/pipeline.h"

#include "codegen/registry.h"
#include "rt/float_mode.h"
#include "runtime/objects/fork.h"
#include "shard/shard.h"
#include "support/stack.h"

#include <string.h>

typedef struct {
    signature key;
    pipeline_reporter *report;
    const void *data;
    pipeline line;
    char *result;
} report_job;

static void run_reporter(void *data) {
    report_job *job = data;
    job->result = string_for_user(job->report(&job->line, job->data));
}

char *pipeline_report_on(const signature *key, ir_module *source, pipeline_reporter *report,
                         const void *data) {
    report_job job = {.report = report, .data = data, .line = pipeline_begin(key, source)};
    fork_hold_off();
    stack_try(STACK_FOR_PASSES, run_reporter, &job);
    fork_allow();
    return job.result;
}

static void make_report(arena *memory, void *data) {
    report_job *job = data;
    job->result =
        pipeline_report_on(&job->key, pipeline_source(memory, &job->key), job->report, job->data);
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

typedef struct {
    const char *stage, *arch;
} phase_request;

static pipeline_phase find_phase(const char *name) {
    for (pipeline_phase phase = PHASE_SIMPLIFIED; phase < PHASE_COUNT; phase++)
        if (!strcmp(name, phase_name(phase))) return phase;
    if (names_assembly_language(name)) return PHASE_ASSEMBLY;
    error_raise(WF_ERROR_ARGUMENT,
                "no stage is named \"%s\"; expected simplified, propagated, spmd, fused, kernels, "
                "llvm, %s",
                name, assembly_stage_names);
}

static const char *text_at_phase(pipeline *line, const void *data) {
    const phase_request *request = data;
    pipeline_phase phase = find_phase(request->stage);
    if (target_for_stage(request->stage, request->arch, &line->options.target)) error_raise_last();
    if (!line->key->jit->context->settings.cuda_persistent)
        line->options.target.costs.persistent = (persistent_costs){0};
    line->wants[phase] = true;
    pipeline_run(line, phase);
    return line->texts[phase] ? line->texts[phase] : "";
}

char *wf_jit_lower(wf_jit *jit, wf_array *const *in, const void *statics, size_t size,
                   const char *stage, const char *arch) {
    return pipeline_report(jit, in, statics, size, text_at_phase,
                           &(phase_request){stage ? stage : "", arch});
}

typedef struct {
    const pipeline *line;
    plan_facts facts;
} plan_question;

/* Of one run of the steps in [first, end), counting a loop of unknown length and each branch once.
 */
static double flops_between(const program *planned, int first, int end) {
    double flops = 0;
    for (int i = first; i < end; i = planned->steps.at[i].end) {
        const program_step *step = &planned->steps.at[i];
        double trips = step->kind == STEP_REPEAT ? (double)step->trips : 1;
        if (step->kind == STEP_LAUNCH || step->kind == STEP_CALL) flops += (double)step->flops;
        flops += trips * flops_between(planned, i + 1, step->end);
    }
    return flops;
}

static int find_wait(const program *planned, int start) {
    const program_step *steps = planned->steps.at;
    int at = steps[start].end;
    for (int later = 0; steps[at].kind != STEP_WAIT || steps[at].left_running > later;
         at = steps[at].end)
        later += steps[at].kind == STEP_START;
    return at;
}

static void ask_planner(void *data) {
    plan_question *asked = data;
    const program *planned = codegen_plan(asked->line->module, &asked->line->options);
    asked->facts.workspace_bytes = planned->workspace_bytes;
    asked->facts.scratch_bytes = planned->scratch_bytes;
    EACH (i, planned->steps) {
        const program_step *step = &planned->steps.at[i];
        if (step->kind != STEP_START) continue;
        hidden_collective hidden = {planned->strings.at + step->name,
                                    planned->strings.at + step->source,
                                    flops_between(planned, i, find_wait(planned, i))};
        PUSH(asked->line->memory, asked->facts.hidden, hidden);
    }
}

/* A program that this target cannot compile still has a sharding to explain. */
const char *pipeline_explain(const pipeline *line, wf_format format) {
    plan_question asked = {line};
    if (format != WF_FORMAT_DOT && error_try(ask_planner, &asked))
        asked.facts.why_not = arena_format(line->memory, "%s", wf_last_error());
    return shard_report(line->module, asked.facts, format);
}

static const char *explain(pipeline *line, const void *data) {
    wf_format format = *(const wf_format *)data;
    if (format != WF_FORMAT_TEXT && format != WF_FORMAT_JSON && format != WF_FORMAT_DOT)
        error_raise(WF_ERROR_ARGUMENT, "a report is text, JSON or DOT, not format %d", (int)format);
    pipeline_run(line, PHASE_SPMD);
    return pipeline_explain(line, format);
}

char *wf_jit_explain(wf_jit *jit, wf_array *const *in, const void *statics, size_t size,
                     wf_format format) {
    return pipeline_report(jit, in, statics, size, explain, &format);
}
