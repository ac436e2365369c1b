/* Runs exported programs: the public face of libweft_rt.a. */
#include "weft/exported.h"

#include "program/image.h"
#include "rt/launch.h"

#include <stdlib.h>
#include <string.h>

/* As codegen lays it out. The image's `numbers` end with the bytes of each result. */
struct wf_exported {
    const void *image;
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

static wf_status open_program(const wf_exported *exported, program *compiled) {
    if (!exported) return error_set(WF_ERROR_ARGUMENT, "the exported program is NULL");
    wf_status status = image_view(exported->image, compiled);
    return status ? status : cpu_check_target(compiled);
}

size_t wf_exported_workspace_bytes(const wf_exported *exported, const wf_threads *threads) {
    program compiled;
    if (open_program(exported, &compiled)) return 0;
    cpu_layout layout = cpu_layout_of(&compiled);
    return (size_t)cpu_workspace_bytes(&layout, threads ? threads->count : 1);
}

static void copy_aliased_results(const program *compiled, void *const *arguments,
                                 void *const *results) {
    EACH (i, compiled->result_aliases) {
        int alias = compiled->result_aliases.at[i];
        int64_t bytes =
            compiled->numbers.at[compiled->numbers.count - compiled->result_aliases.count + i];
        if (alias >= 0 && bytes && results[i] != arguments[alias])
            memcpy(results[i], arguments[alias], (size_t)bytes);
    }
}

wf_status wf_exported_run(const wf_exported *exported, wf_threads *threads, void *const *arguments,
                          void *const *results, void *workspace) {
    program compiled;
    wf_status status = open_program(exported, &compiled);
    if (status) return status;
    if (!workspace || (uintptr_t)workspace % WF_WORKSPACE_ALIGNMENT)
        return error_set(WF_ERROR_ARGUMENT, "the workspace is NULL, or not aligned to %d bytes",
                         WF_WORKSPACE_ALIGNMENT);
    cpu_layout layout = cpu_layout_of(&compiled);
    status = cpu_run(&(cpu_call){.compiled = &compiled,
                                 .entries = exported->entries,
                                 .layout = &layout,
                                 .arguments = arguments,
                                 .results = results,
                                 .workspace = workspace,
                                 .workers = threads ? threads->workers : NULL,
                                 .threads = threads ? threads->count : 1});
    if (!status) copy_aliased_results(&compiled, arguments, results);
    return status;
}
