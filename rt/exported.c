/* Runs exported programs: the public face of libweft_rt.a. */
#include "weft/exported.h"

#include "program/image.h"
#include "rt/launch.h"
#include "rt/overlap.h"
#include "rt/processor.h"
#include "rt/staging.h"
#include "support/integer.h"

#include <stdlib.h>
#include <string.h>

/* As codegen lays it out. */
struct wf_exported {
    const void *image;
    /* Each generated function, and then for each call its built-in function, or NULL. */
    program_entry *entries[];
};

struct wf_threads {
    pool *workers;
    int count;
};

wf_threads *wf_threads_create(int count) {
    if (count < 0 || count > POOL_MAX_THREADS) {
        error_set(WF_ERROR_ARGUMENT, "%d threads: expected from 0 to %d", count, POOL_MAX_THREADS);
        return NULL;
    }
    if (!count) count = pool_allowed_cores();
    wf_threads *threads = malloc(sizeof *threads);
    if (threads) *threads = (wf_threads){pool_create(count), count};
    if (threads && threads->workers) return threads;
    free(threads);
    error_set(WF_ERROR_MEMORY, "out of memory");
    return NULL;
}

void wf_threads_release(wf_threads *threads) {
    if (threads) pool_release(threads->workers);
    free(threads);
}

static wf_status open_program(const wf_exported *exported, image_summary *summary) {
    if (!exported) return error_set(WF_ERROR_ARGUMENT, "the exported program is NULL");
    wf_status status = image_summarize(exported->image, summary);
    return status ? status : processor_check(summary->facts.isa);
}

/* An exported program is never loaded, so each run keeps at the start of the workspace what loading
 * would make: the arrays that had to be decoded, and then the bindings of the calls. Padded arrays
 * follow those. */
static int64_t loaded_bytes(const image_summary *summary) {
    int64_t binding_bytes = summary->facts.sizes.call_count * (int64_t)sizeof(call_binding);
    return summary->decoded_bytes + round_up(binding_bytes, PROGRAM_ALIGNMENT);
}

size_t wf_exported_workspace_bytes(const wf_exported *exported, const wf_threads *threads) {
    image_summary summary;
    if (open_program(exported, &summary)) return 0;
    cpu_layout layout = cpu_layout_of(&summary.facts.sizes);
    int64_t run_bytes = cpu_workspace_bytes(&layout, threads ? threads->count : 1);
    return (size_t)(loaded_bytes(&summary) + summary.facts.sizes.staging_bytes + run_bytes);
}

static wf_status bind_calls(const wf_exported *exported, uint32_t format, const program *compiled,
                            call_binding *bindings) {
    EACH (i, compiled->calls) {
        bindings[i] = (call_binding){.builtin = wf_builtin_print};
        if (format == 1) continue; /* its objects print, and refer to no function */
        memcpy((void *)&bindings[i].builtin,
               (const void *)&exported->entries[compiled->functions.count + i],
               sizeof(wf_call_fn *));
        const char *name = compiled->strings.at + compiled->calls.at[i].name;
        if (!bindings[i].builtin && call_bind_registered(name, &bindings[i]))
            return wf_last_status();
    }
    return WF_OK;
}

typedef struct {
    const program *compiled;
    void *const *arguments;
} given_arguments;

static argument_memory replaced_by_result(const void *source, int result) {
    const given_arguments *given = source;
    int alias = given->compiled->result_aliases.at[result];
    if (alias < 0) return (argument_memory){0};
    return (argument_memory){alias, given->arguments[alias],
                             given->compiled->result_bytes.at[result]};
}

static argument_memory behind_buffer(const void *source, int index) {
    const given_arguments *given = source;
    program_buffer buffer = given->compiled->buffers.at[index];
    if (buffer.kind != BUFFER_ARGUMENT) return (argument_memory){0};
    return (argument_memory){(int)buffer.position, given->arguments[buffer.position], buffer.bytes};
}

static bool replaces_an_argument(const program *compiled) {
    EACH (i, compiled->result_aliases)
        if (compiled->result_aliases.at[i] >= 0) return true;
    return false;
}

/* A program records which arguments are donated only where results replace them. */
static wf_status refuse_overlap(const program *compiled, void *const *arguments) {
    if (!replaces_an_argument(compiled)) return WF_OK;
    given_arguments given = {compiled, arguments};
    return overlap_refuse((memory_list){compiled->result_aliases.count, replaced_by_result, &given},
                          (memory_list){compiled->buffers.count, behind_buffer, &given});
}

static void copy_aliased_results(const program *compiled, void *const *arguments,
                                 void *const *results) {
    EACH (i, compiled->result_aliases) {
        int alias = compiled->result_aliases.at[i];
        if (alias >= 0 && compiled->result_bytes.at[i] && results[i] != arguments[alias])
            memcpy(results[i], arguments[alias], (size_t)compiled->result_bytes.at[i]);
    }
}

static wf_status run(const cpu_request *request) {
    wf_status status = refuse_overlap(request->compiled, request->arguments);
    if (!status) status = cpu_run(request);
    if (!status) copy_aliased_results(request->compiled, request->arguments, request->results);
    return status;
}

static wf_status run_padded(cpu_request *request, void *memory) {
    void *const *results = request->results;
    staging staged;
    wf_status status =
        stage_arguments(request->compiled, request->arguments, results, memory, &staged);
    request->arguments = staged.arguments;
    request->results = staged.results;
    if (!status) status = run(request);
    if (!status) unstage_results(&staged, results);
    return status;
}

wf_status wf_exported_run(const wf_exported *exported, wf_threads *threads, void *const *arguments,
                          void *const *results, void *workspace) {
    image_summary summary;
    wf_status status = open_program(exported, &summary);
    if (status) return status;
    if (!workspace || (uintptr_t)workspace % WF_WORKSPACE_ALIGNMENT)
        return error_set(WF_ERROR_ARGUMENT, "the workspace is NULL, or not aligned to %d bytes",
                         WF_WORKSPACE_ALIGNMENT);
    program compiled;
    compiled.sizing.count = 0; /* which format 1 does not set */
    image_decode(exported->image, &summary, workspace, &compiled);
    call_binding *bindings = address_plus(workspace, summary.decoded_bytes);
    status = bind_calls(exported, summary.format, &compiled, bindings);
    if (status) return status;
    void *rest = address_plus(workspace, loaded_bytes(&summary));
    cpu_layout layout = cpu_layout_of(&summary.facts.sizes);
    cpu_request request = {.compiled = &compiled,
                           .entries = exported->entries,
                           .layout = &layout,
                           .arguments = arguments,
                           .results = results,
                           .workspace = address_plus(rest, summary.facts.sizes.staging_bytes),
                           .workers = threads ? threads->workers : NULL,
                           .threads = threads ? threads->count : 1,
                           .bindings = bindings};
    return compiled.sizing.count ? run_padded(&request, rest) : run(&request);
}
