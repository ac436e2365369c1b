/* What a client asks of an executable as a whole: its devices, its text, its memory and its cost.
 */
#include "pjrt/executable.h"

#include <string.h>

pjrt_error *pjrt_Executable_Name(Executable_Name_args *args) {
    args->executable_name = wf_executable_name(args->executable->compiled);
    args->executable_name_size = strlen(args->executable_name);
    return NULL;
}

pjrt_error *pjrt_Executable_NumReplicas(Executable_NumReplicas_args *args) {
    args->num_replicas = 1;
    return NULL;
}

pjrt_error *pjrt_Executable_NumPartitions(Executable_NumPartitions_args *args) {
    args->num_partitions = args->executable->device_count;
    return NULL;
}

pjrt_error *
pjrt_LoadedExecutable_AddressableDevices(LoadedExecutable_AddressableDevices_args *args) {
    args->addressable_devices = args->executable->local_devices;
    args->num_addressable_devices = args->executable->local_count;
    return NULL;
}

pjrt_error *pjrt_LoadedExecutable_AddressableDeviceLogicalIds(
    LoadedExecutable_AddressableDeviceLogicalIds_args *args) {
    args->addressable_device_logical_ids = args->executable->logical_ids;
    args->num_addressable_device_logical_ids = args->executable->local_count;
    return NULL;
}

pjrt_error *
pjrt_LoadedExecutable_GetDeviceAssignment(LoadedExecutable_GetDeviceAssignment_args *args) {
    args->serialized_bytes = args->serialized_device_assignment = args->executable->assignment.at;
    args->serialized_bytes_size = args->executable->assignment.size;
    args->serialized_device_assignment_deleter = delete_nothing;
    return NULL;
}

pjrt_error *pjrt_Executable_GetCompileOptions(Executable_GetCompileOptions_args *args) {
    args->serialized_bytes = args->executable->options.at;
    args->serialized_bytes_size = args->executable->options.size;
    args->serialized_compile_options = NULL;
    args->serialized_compile_options_deleter = delete_nothing;
    return NULL;
}

static pjrt_error *make_text(pjrt_executable *executable) {
    if (executable->text) return NULL;
    wf_jit *jit = executable_read(executable);
    char *text = jit ? wf_jit_lower(jit, NULL, NULL, 0, "spmd", NULL) : NULL;
    wf_jit_release(jit);
    if (!text) return error_from_weft();
    if (!atomic_compare_exchange_strong(&executable->text, &(char *){NULL}, text))
        wf_string_release(text);
    return NULL;
}

/* The client calls once for the size, and again with room for the code. */
pjrt_error *pjrt_Executable_OptimizedProgram(Executable_OptimizedProgram_args *args) {
    pjrt_error *error = make_text(args->executable);
    if (error) return error;
    const char *text = args->executable->text;
    size_t size = strlen(text);
    pjrt_program *program = args->program;
    program->format = "mlir";
    program->format_size = strlen(program->format);
    if (program->code && program->code_size < size)
        return error_create(CODE_INVALID_ARGUMENT, "a program of %zu bytes does not fit in %zu",
                            size, program->code_size);
    if (program->code) memcpy(program->code, text, size);
    program->code_size = size;
    return NULL;
}

pjrt_error *
pjrt_Executable_SizeOfGeneratedCodeInBytes(Executable_SizeOfGeneratedCodeInBytes_args *args) {
    args->size_in_bytes = wf_executable_measure(args->executable->compiled, WF_CODE_BYTES);
    return NULL;
}

pjrt_error *pjrt_Executable_GetCompiledMemoryStats(Executable_GetCompiledMemoryStats_args *args) {
    const pjrt_executable *executable = args->executable;
    const wf_executable *compiled = executable->compiled;
    size_t start = offsetof(Executable_GetCompiledMemoryStats_args, generated_code_size_in_bytes);
    memset((char *)args + start, 0, args->struct_size - start); /* nothing counts as the host's */
    args->generated_code_size_in_bytes = wf_executable_measure(compiled, WF_CODE_BYTES);
    args->argument_size_in_bytes = executable->arguments.bytes;
    args->output_size_in_bytes = executable->results.bytes;
    args->alias_size_in_bytes = wf_executable_measure(compiled, WF_REUSED_BYTES);
    args->temp_size_in_bytes = (int64_t)wf_executable_workspace_bytes(compiled);
    if (ABI_HAS(args, peak_memory_in_bytes))
        args->peak_memory_in_bytes = args->argument_size_in_bytes + args->output_size_in_bytes -
                                     args->alias_size_in_bytes + args->temp_size_in_bytes;
    return NULL;
}

static pjrt_named_value cost(const wf_executable *compiled, const char *name,
                             wf_executable_figure figure) {
    return (pjrt_named_value){.struct_size = sizeof(pjrt_named_value),
                              .name = name,
                              .name_size = strlen(name),
                              .type = VALUE_FLOAT,
                              .float_value = (float)wf_executable_measure(compiled, figure),
                              .value_size = 1};
}

/* Under the names that XLA gives them. */
void costs_describe(pjrt_executable *executable) {
    executable->costs[0] = cost(executable->compiled, "flops", WF_FLOPS);
    executable->costs[1] = cost(executable->compiled, "bytes accessed", WF_ACCESSED_BYTES);
}

pjrt_error *pjrt_Executable_GetCostAnalysis(Executable_GetCostAnalysis_args *args) {
    args->num_properties = COST_COUNT;
    args->properties = args->executable->costs;
    return NULL;
}
