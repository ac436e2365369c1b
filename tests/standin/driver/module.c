/* Modules, their functions and launches. */
#include "driver/driver.h"
#include "ptx/ptx.h"

#include <stdio.h>
#include <string.h>

typedef struct {
    const ptx_kernel *kernel;
    context *context;
    CUfunction handle; /* NULL until it is asked for, and once it is destroyed */
    size_t most_dynamic_bytes;
} function;

typedef struct {
    ptx_module code;
    context *context;
    function *functions; /* one for each kernel */
} module;

typedef struct {
    ptx_launch launch;
    CUfunction handle;
    uint8_t parameters[];
} queued_launch;

static void function_destroy(void *object) {
    ((function *)object)->handle = NULL;
}

static void module_destroy(void *object) {
    module *m = object;
    for (size_t i = 0; i < m->code.kernels.count; i++)
        if (m->functions[i].handle) handle_destroy(function_destroy, m->functions[i].handle);
    ptx_unload(&m->code);
    free(m->functions);
    free(m);
}

/* From the ISA's release history: CUDA 10.0 has PTX 6.3, 11.0 has 7.0, and 12.6 added none. */
static int newest_ptx(long driver) {
    int major = (int)(driver / 1000), minor = (int)(driver % 1000 / 10);
    if (major < 11) return major < 10 ? 62 : 63 + minor;
    return 10 * (major - 4) + minor - (major == 12 && minor >= 6);
}

static void write_log(const char *log, unsigned count, const int *options, void **values) {
    char *buffer = NULL;
    void **size = NULL;
    for (unsigned i = 0; i < count; i++) {
        if (options[i] == CU_JIT_ERROR_LOG_BUFFER) buffer = values[i];
        if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) size = &values[i];
    }
    if (buffer && size && *size) {
        snprintf(buffer, (unsigned)(uintptr_t)*size, "%s", log);
        *size = (void *)strlen(buffer);
    } else if (*log) {
        standin_refuse(0, "%s", log);
    }
}

CUresult cuModuleLoadDataEx(CUmodule *handle, const void *image, unsigned option_count,
                            const int *options, void **values) {
    ENTER(NEEDS_CONTEXT);
    if (!image) return CUDA_ERROR_INVALID_VALUE;
    context *c = current_context();
    ptx_target target = {c->device, (int)settings()->capability, newest_ptx(settings()->driver)};
    ptx_module code = {0};
    char log[256] = "";
    CUresult failure = ptx_load(&code, image, target, log, sizeof log);
    write_log(log, option_count, options, values);
    if (failure) return failure;
    module *m = allocate(sizeof *m);
    *m = (module){code, c, allocate(code.kernels.count * sizeof *m->functions)};
    *handle = handle_create(module_destroy, m, c);
    return CUDA_SUCCESS;
}

static CUresult check_owner(const context *owner) {
    if (owner == current_context()) return CUDA_SUCCESS;
    return standin_refuse(CUDA_ERROR_INVALID_HANDLE, "code of device %d is used on device %d",
                          owner->device, current_context()->device);
}

CUresult cuModuleUnload(CUmodule handle) {
    ENTER(NEEDS_CONTEXT);
    module *m = handle_find(module_destroy, handle);
    if (!m) return CUDA_ERROR_INVALID_HANDLE;
    TRY(check_owner(m->context));
    context_finish(m->context);
    return handle_destroy(module_destroy, handle);
}

CUresult cuModuleGetFunction(CUfunction *found, CUmodule handle, const char *name) {
    ENTER(NEEDS_CONTEXT);
    module *m = handle_find(module_destroy, handle);
    if (!m) return CUDA_ERROR_INVALID_HANDLE;
    for (size_t i = 0; i < m->code.kernels.count; i++) {
        const ptx_kernel *kernel = &m->code.kernels.items[i];
        if (strcmp(kernel->name, name)) continue;
        function *f = &m->functions[i];
        if (!f->handle)
            *f = (function){kernel, m->context, handle_create(function_destroy, f, m->context),
                            PTX_MOST_SHARED_BYTES - kernel->shared_bytes};
        *found = f->handle;
        return CUDA_SUCCESS;
    }
    return CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncSetAttribute(CUfunction handle, int attribute, int value) {
    ENTER(NEEDS_CONTEXT);
    function *f = handle_find(function_destroy, handle);
    if (!f) return CUDA_ERROR_INVALID_HANDLE;
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
        return standin_refuse(CUDA_ERROR_INVALID_VALUE, "no attribute %d", attribute);
    if (value < 0 || value > device_shared_bytes() - (int)f->kernel->shared_bytes)
        return standin_refuse(CUDA_ERROR_INVALID_VALUE, "%s cannot have %d more shared bytes",
                              f->kernel->name, value);
    f->most_dynamic_bytes = (size_t)value;
    return CUDA_SUCCESS;
}

static CUresult check_limits(const ptx_launch *launch, const function *f) {
    static const uint32_t largest_grid[] = {INT32_MAX, 65535, 65535};
    static const uint32_t largest_block[] = {PTX_MOST_THREADS, PTX_MOST_THREADS, 64};
    const ptx_kernel *kernel = launch->kernel;
    const uint32_t *grid = launch->grid, *block = launch->block;
    uint64_t threads = (uint64_t)block[0] * block[1] * block[2];
    bool fits = threads <= PTX_MOST_THREADS &&
                (!kernel->most_threads || threads <= kernel->most_threads) &&
                launch->dynamic_shared_bytes <= f->most_dynamic_bytes;
    for (int axis = 0; axis < 3; axis++)
        fits &= grid[axis] && grid[axis] <= largest_grid[axis] && block[axis] &&
                block[axis] <= largest_block[axis] &&
                (!kernel->required_block[axis] || kernel->required_block[axis] == block[axis]);
    if (fits) return CUDA_SUCCESS;
    return standin_refuse(
        CUDA_ERROR_INVALID_VALUE,
        "%s cannot have (%u,%u,%u) blocks of (%u,%u,%u) with %zu more shared bytes", kernel->name,
        grid[0], grid[1], grid[2], block[0], block[1], block[2], launch->dynamic_shared_bytes);
}

static CUresult run_launch(void *data, UNUSED CUdevice device) {
    queued_launch *queued = data;
    TRY(standin_count_call("kernel"));
    /* A graph can outlive its module. */
    if (!handle_find(function_destroy, queued->handle)) return CUDA_ERROR_ILLEGAL_INSTRUCTION;
    return ptx_run(&queued->launch);
}

CUresult launch_job(const CUDA_KERNEL_NODE_PARAMS_v1 *given, standin_job *job) {
    const function *f = handle_find(function_destroy, given->function);
    if (!f) return CUDA_ERROR_INVALID_HANDLE;
    TRY(check_owner(f->context));
    const ptx_kernel *kernel = f->kernel;
    if (given->extra) return CUDA_ERROR_NOT_SUPPORTED;
    if (!given->parameters && kernel->parameters.count) return CUDA_ERROR_INVALID_VALUE;
    ptx_launch launch = {kernel,
                         f->context->device,
                         {given->grid[0], given->grid[1], given->grid[2]},
                         {given->block[0], given->block[1], given->block[2]},
                         .is_reversed = settings()->is_reversed,
                         .dynamic_shared_bytes = given->shared_bytes};
    TRY(check_limits(&launch, f));

    queued_launch *queued = allocate(sizeof *queued + kernel->parameter_bytes);
    launch.parameters = queued->parameters;
    *queued = (queued_launch){launch, given->function};
    for (size_t i = 0; i < kernel->parameters.count; i++) {
        ptx_parameter parameter = kernel->parameters.items[i];
        memcpy(queued->parameters + parameter.offset, given->parameters[i], parameter.bytes);
    }
    *job = (standin_job){run_launch, free, queued};
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream on, void **parameters, void **extra) {
    ENTER(NEEDS_CONTEXT);
    stream *s;
    TRY(find_own_stream(on, &s));
    CUDA_KERNEL_NODE_PARAMS_v1 given = {
        handle, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, parameters,
        extra};
    standin_job job;
    TRY(launch_job(&given, &job));
    stream_submit(s, job);
    return CUDA_SUCCESS;
}
