/* An executable in the user's hands: getting one, and asking about it. */
#include "runtime/sharded/program.h"

/* The jit that must live as long as the user's handle, or NULL. */
static wf_jit *borrowed_from(const wf_executable *executable) {
    return executable->module ? executable->key.jit : NULL;
}

wf_executable *wf_jit_compile(wf_jit *jit, wf_array *const *in, const void *statics, size_t size) {
    if (!jit) return FAIL_NULL(NULL_ERROR("jit"));
    signature key;
    if (signature_make(&key, jit, in, statics, size, false)) return NULL;
    wf_executable *executable = cache_acquire(&key);
    if (!executable) return NULL;
    context_retain(executable->context);
    if (borrowed_from(executable)) jit->references++;
    return executable;
}

void wf_executable_release(wf_executable *executable) {
    if (!executable) return;
    wf_context *context = executable->context;
    wf_jit *jit = borrowed_from(executable);
    cache_release(executable);
    wf_jit_release(jit);
    wf_context_release(context);
}

int wf_executable_argument_count(const wf_executable *executable) {
    if (!executable) return FAIL_NEGATIVE(NULL_ERROR("executable"));
    return executable->argument_count;
}

int wf_executable_result_count(const wf_executable *executable) {
    if (!executable) return FAIL_NEGATIVE(NULL_ERROR("executable"));
    return executable->result_count;
}

wf_array *wf_executable_argument(const wf_executable *executable, int index) {
    if (!executable) return FAIL_NULL(NULL_ERROR("executable"));
    wf_array *const *types = executable->arguments;
    if (executable->sharded) types = executable->sharded->arguments.wholes;
    return arrays_at(types, executable->argument_count, index, "argument");
}

wf_array *wf_executable_result(const wf_executable *executable, int index) {
    if (!executable) return FAIL_NULL(NULL_ERROR("executable"));
    wf_array *const *types = executable->results;
    if (executable->sharded) types = executable->sharded->results.wholes;
    return arrays_at(types, executable->result_count, index, "result");
}

int wf_executable_donates(const wf_executable *executable, int index) {
    if (!wf_executable_argument(executable, index)) return -1;
    return executable_donates(executable, index);
}

wf_device *wf_executable_device(const wf_executable *executable) {
    if (!executable) return FAIL_NULL(NULL_ERROR("executable"));
    return executable->sharded ? NULL : executable->key.device;
}

wf_mesh *wf_executable_mesh(const wf_executable *executable) {
    if (!executable) return FAIL_NULL(NULL_ERROR("executable"));
    return executable->sharded ? executable->sharded->mesh : NULL;
}

size_t wf_executable_workspace_bytes(const wf_executable *executable) {
    if (!executable) {
        NULL_ERROR("executable");
        return 0;
    }
    const loaded_program *loaded = executable->loaded;
    if (executable->sharded) loaded = executable->sharded->loaded[0];
    return loaded ? (size_t)loaded->workspace_bytes : 0;
}

const char *wf_executable_name(const wf_executable *executable) {
    if (!executable) return FAIL_NULL(NULL_ERROR("executable"));
    return executable->name;
}

int64_t wf_executable_measure(const wf_executable *executable, wf_executable_figure figure) {
    if (!executable) return FAIL_NEGATIVE(NULL_ERROR("executable"));
    if (figure < WF_FLOPS || figure > WF_REUSED_BYTES)
        return FAIL_NEGATIVE(
            error_set(WF_ERROR_ARGUMENT, "an executable has no figure %d", (int)figure));
    const program *compiled = executable->compiled;
    if (!compiled) return 0;
    int64_t figures[WF_REUSED_BYTES + 1] = {[WF_CODE_BYTES] = compiled->code.count};
    EACH (i, compiled->steps) {
        figures[WF_FLOPS] += compiled->steps.at[i].flops;
        figures[WF_ACCESSED_BYTES] += compiled->steps.at[i].bytes;
    }
    for (int i = 0; i < executable->result_count; i++)
        if (executable_alias(executable, i) >= 0)
            figures[WF_REUSED_BYTES] += ir_bytes(executable->results[i]->type);
    return figures[figure];
}
