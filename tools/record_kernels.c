/* record_kernels FOLDER PROGRAM.mlir...
 *
 * Writes each program's stages, kernels and LLVM IR for every target, as FOLDER/TARGET/PROGRAM.
 * It uses the public API alone, so that one build of it runs on any commit's libweft.so. */
#include "weft/weft.h"

#include <dlfcn.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char *const targets[] = {"x86-64", "x86-64-v3", "x86-64-v4", "native",
                                      "sm_75",  "sm_80",     "sm_90",     NULL};
static const char *const stages[] = {"fused", "kernels", "llvm", NULL};

/* The library finds these two functions here before it finds LLVM's. */

/* x86-64-v4 is tuned for Intel's cores, so `native` stands for AMD's, whatever the machine. */
WF_API char *LLVMGetHostCPUName(void) {
    return strdup("znver3");
}

/* Selecting instructions would take most of the time, and no record holds them. */
WF_API int LLVMTargetMachineEmitToMemoryBuffer(void *machine, void *module, int type,
                                               char **message, void **code) {
    (void)machine, (void)module, (void)type, (void)message;
    void *(*copy)(const char *, size_t, const char *) =
        dlsym(RTLD_DEFAULT, "LLVMCreateMemoryBufferWithMemoryRangeCopy");
    *code = copy("", 1, "");
    return 0;
}

static wf_jit *read_program(wf_context *context, const char *path) {
    FILE *file = fopen(path, "r");
    char *source = NULL;
    size_t capacity = 0;
    ssize_t size = file ? getdelim(&source, &capacity, 0, file) : -1;
    if (size < 0) err(1, "%s", path);
    fclose(file);
    wf_jit *jit = wf_jit_from_text(context, source, (size_t)size, basename(path));
    free(source);
    return jit;
}

/* A refusal is recorded too, so that it shows as a difference. */
static void record(wf_jit *jit, const char *target, const char *folder, const char *name) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, target);
    mkdir(path, 0777);
    snprintf(path, sizeof path, "%s/%s/%s", folder, target, name);
    FILE *out = fopen(path, "w");
    if (!out) err(1, "%s", path);
    for (const char *const *stage = stages; *stage; stage++) {
        char *dump = jit ? wf_jit_lower(jit, NULL, NULL, 0, *stage, target) : NULL;
        if (dump)
            fputs(dump, out);
        else
            fprintf(out, "refused: %s\n", wf_last_error());
        wf_string_release(dump);
    }
    if (fclose(out)) err(1, "%s", path);
}

int main(int argc, char **argv) {
    if (argc < 3) errx(2, "usage: record_kernels FOLDER PROGRAM.mlir...");
    wf_context *context =
        wf_context_create((const char *[]){"backend=cpu", "cache=off", "threads=1", NULL});
    if (!context) errx(1, "%s", wf_last_error());
    for (int i = 2; i < argc; i++) {
        wf_jit *jit = read_program(context, argv[i]);
        for (const char *const *target = targets; *target; target++)
            record(jit, *target, argv[1], basename(argv[i]));
        wf_jit_release(jit);
    }
    wf_context_release(context);
    return 0;
}
