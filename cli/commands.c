/* What each subcommand does, once the context is made and the program read. */
#include "cli.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool make_folder(const char *path) {
    char prefix[PATH_MAX];
    size_t size = strlen(path);
    if (size >= sizeof prefix) return fail("cannot make %s: %s", path, strerror(ENAMETOOLONG));
    for (size_t end = 1; end <= size; end++) {
        if (end < size && path[end] != '/') continue;
        snprintf(prefix, end + 1, "%s", path);
        struct stat status;
        if (mkdir(prefix, 0777) && (stat(prefix, &status) || !S_ISDIR(status.st_mode)))
            return fail("cannot make the folder %s: %s", prefix, strerror(errno));
    }
    return true;
}

static bool save_results(const invocation *call, const char *folder) {
    int count = wf_jit_result_count(call->jit);
    size_t width = strlen(folder) + sizeof "/out2147483647.npy";
    char *names = calloc((size_t)count + 1, width);
    const char **paths = (const char **)calloc((size_t)count + 1, sizeof *paths);
    bool saved = false;
    if (names && paths) {
        for (int i = 0; i < count; i++) {
            paths[i] = names + (size_t)i * width;
            snprintf(names + (size_t)i * width, width, "%s/out%d.npy", folder, i);
        }
        saved = !wf_array_save_all(count, call->results, paths) || fail_in_library();
    } else {
        fail("out of memory");
    }
    free((void *)paths);
    free(names);
    return saved;
}

/* Of a job's processes, only the first prints and writes. */
static bool speaks(const invocation *call) {
    return wf_cluster_process(call->context) == 0;
}

/* Every process that holds a part of a result must help to bring it together. */
static bool gather_result(const invocation *call, wf_array **result) {
    const wf_mesh *mesh = wf_array_mesh(*result);
    bool holds_part = false;
    for (int i = 0; mesh && i < wf_mesh_size(mesh); i++)
        holds_part |=
            wf_device_process(wf_mesh_device(mesh, i)) == wf_cluster_process(call->context);
    if (!holds_part || wf_cluster_size(call->context) == 1) return true;
    wf_array *whole = wf_array_put(*result, wf_device_find(call->context, "cpu:0"));
    wf_array_release(*result);
    return (*result = whole) || fail_in_library();
}

bool command_run(invocation *call) {
    const char *folder = call->options[OPTION_OUTPUT];
    if (!load_arguments(call) || (folder && speaks(call) && !make_folder(folder))) return false;
    if (wf_jit_call(call->jit, call->arguments, call->results)) return fail_in_library();
    for (int i = 0; i < wf_jit_result_count(call->jit); i++)
        if (!gather_result(call, &call->results[i])) return false;
    if (!speaks(call)) return true;
    if (folder) return save_results(call, folder);
    for (int i = 0; i < wf_jit_result_count(call->jit); i++)
        if (!print_summary(call->results[i], i)) return false;
    return true;
}

static void print_timing(const wf_benchmark *benchmark, bool json) {
    printf(json ? "{\"compile_ms\": %.6g, \"minimum_us\": %.6g, \"median_us\": %.6g, "
                  "\"spread_us\": %.6g, \"calls\": %.0f"
                : "compile %12.3f ms\nminimum %12.3f us\nmedian  %12.3f us\n"
                  "spread  %12.3f us between the quartiles of %.0f calls\n",
           wf_benchmark_get(benchmark, WF_COMPILE_MS), wf_benchmark_get(benchmark, WF_MINIMUM_US),
           wf_benchmark_get(benchmark, WF_MEDIAN_US), wf_benchmark_get(benchmark, WF_SPREAD_US),
           wf_benchmark_get(benchmark, WF_CALLS));
}

bool command_bench(invocation *call) {
    if (!(call->input_count ? load_arguments(call) : random_arguments(call))) return false;
    wf_benchmark *benchmark = wf_jit_benchmark(call->jit, call->arguments, NULL, 0, call->seconds);
    if (!benchmark) return fail_in_library();
    bool json = call->options[OPTION_JSON], profiled = call->options[OPTION_PROFILE];
    char *profile =
        profiled ? wf_benchmark_profile(benchmark, json ? WF_FORMAT_JSON : WF_FORMAT_TEXT) : NULL;
    bool complete = !profiled || profile || fail_in_library();
    if (complete && speaks(call)) {
        print_timing(benchmark, json);
        if (profile) printf(json ? ", \"profile\": %s" : "\n%s", profile);
        if (json) printf("}\n");
    }
    wf_string_release(profile);
    wf_benchmark_release(benchmark);
    return complete;
}

bool command_lower(invocation *call) {
    return print_report(wf_jit_lower(call->jit, NULL, NULL, 0, call->options[OPTION_STAGE],
                                     call->options[OPTION_ARCH]));
}

bool command_explain(invocation *call) {
    wf_format format = call->options[OPTION_JSON]  ? WF_FORMAT_JSON
                       : call->options[OPTION_DOT] ? WF_FORMAT_DOT
                                                   : WF_FORMAT_TEXT;
    return print_report(wf_jit_explain(call->jit, NULL, NULL, 0, format));
}

bool command_compile(invocation *call) {
    return !wf_jit_export(call->jit, NULL, NULL, 0, call->options[OPTION_OUTPUT]) ||
           fail_in_library();
}

static void print_device_json(const wf_device *device) {
    printf("{\"name\": ");
    print_json_string(wf_device_name(device));
    printf(", \"description\": ");
    print_json_string(wf_device_description(device));
    printf(", \"host\": ");
    print_json_string(wf_device_host(device));
    printf(", \"process\": %d, \"memory_in_use\": %" PRId64 ", \"memory_limit\": %" PRId64
           ", \"memory\": %" PRId64 "}",
           wf_device_process(device), wf_device_memory(device, WF_MEMORY_IN_USE),
           wf_device_memory(device, WF_MEMORY_LIMIT), wf_device_memory(device, WF_MEMORY_PHYSICAL));
}

static void print_memory(const wf_device *device, wf_memory_figure figure) {
    int64_t bytes = wf_device_memory(device, figure);
    if (figure == WF_MEMORY_LIMIT && !bytes) {
        printf(" %12s", "none");
    } else {
        printf(" %8.0f MiB", (double)bytes / (1 << 20));
    }
}

static void print_device_row(const wf_device *device) {
    printf("%-12s %7d  %-16s", wf_device_name(device), wf_device_process(device),
           wf_device_host(device));
    print_memory(device, WF_MEMORY_IN_USE);
    print_memory(device, WF_MEMORY_LIMIT);
    print_memory(device, WF_MEMORY_PHYSICAL);
    printf("  %s\n", wf_device_description(device));
}

bool command_devices(invocation *call) {
    bool json = call->options[OPTION_JSON];
    if (wf_cluster_sync(call->context)) return fail_in_library();
    if (!speaks(call)) return true;
    printf(json ? "["
                : "device       process  host                   in use        limit       memory  "
                  "description\n");
    for (int i = 0; i < wf_cluster_device_count(call->context); i++) {
        if (json && i) printf(",\n ");
        (json ? print_device_json : print_device_row)(wf_cluster_device_at(call->context, i));
    }
    if (json) printf("]\n");
    return true;
}
