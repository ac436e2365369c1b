/* Loading the modules that hold MPI and UCX. */
#include "runtime/cluster/modules.h"

#include "support/integer.h"

#include <dlfcn.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Beside the file that holds this code, or else wherever the loader looks. Its exit handlers need
 * it to stay. */
static void *open_module(const char *name, int scope) {
    const int flags = RTLD_NOW | RTLD_NODELETE | scope;
    Dl_info self;
    char path[PATH_MAX + NAME_MAX];
    bool is_library = dladdr((void *)open_module, &self) && strstr(self.dli_fname, ".so");
    if (realpath(is_library ? self.dli_fname : "/proc/self/exe", path)) {
        snprintf(strrchr(path, '/') + 1, NAME_MAX, "%s", name);
        if (!access(path, F_OK)) return dlopen(path, flags);
    }
    return dlopen(name, flags);
}

static const transport *find_transport(void *module, const char **reason) {
    const transport *found = module ? dlsym(module, TRANSPORT_SYMBOL) : NULL;
    if (found && found->version == TRANSPORT_VERSION) return found;
    *reason = found ? "the module is from another version of Weft" : dlerror();
    return NULL;
}

/* MPI's own plug-ins need its symbols to be global. */
const mpi_module *module_load_mpi(const char **reason) {
    return (const mpi_module *)find_transport(open_module(MPI_MODULE, RTLD_GLOBAL), reason);
}

/* As it loads, UCX claims these signals and gives the thread a stack for them. Only variables stop
 * that, and a library cannot safely set one. So they are given back at once, in a way that also
 * makes UCX forget them. */
const ucx_module *module_load_ucx(const char **reason) {
    static const int claimed[] = {SIGILL, SIGSEGV, SIGBUS, SIGFPE, SIGHUP};
    struct sigaction before[COUNT_OF(claimed)], after;
    stack_t stack;
    for (int i = 0; i < COUNT_OF(claimed); i++) sigaction(claimed[i], NULL, &before[i]);
    sigaltstack(NULL, &stack);
    void *module = open_module(UCX_MODULE, RTLD_LOCAL);
    const transport *found = find_transport(module, reason);
    if (!module) return NULL;
    void (*give_back)(int);
    *(void **)&give_back = dlsym(module, "ucs_debug_disable_signal");
    for (int i = 0; i < COUNT_OF(claimed); i++) {
        sigaction(claimed[i], NULL, &after);
        if (give_back && after.sa_handler != before[i].sa_handler) give_back(claimed[i]);
    }
    sigaltstack(&stack, NULL);
    return (const ucx_module *)found;
}
