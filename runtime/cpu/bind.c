/* The table of built-in functions. It is outside rt/, so that an exported program links only those
 * that it calls. */
#include "runtime/cpu/bind.h"

#include "rt/lapack/lapack.h"
#include "support/integer.h"
#include "weft/context.h"
#include "weft/exported.h"

#include <string.h>

static const struct {
    const char *name;
    wf_call_fn *function;
} builtins[] = {
#define BUILTIN(name) {BUILTIN_PREFIX #name, wf_builtin_##name},
#include "rt/builtins.def"
#undef BUILTIN
};

static wf_call_fn *find_builtin(const char *name) {
    for (int i = 0; i < COUNT_OF(builtins); i++)
        if (!strcmp(builtins[i].name, name)) return builtins[i].function;
    return NULL;
}

wf_status bind_host_call(const char *name, call_binding *binding) {
    *binding = (call_binding){.builtin = find_builtin(name)};
    return binding->builtin ? WF_OK : call_bind_registered(name, binding);
}

bool can_call_on_host(const char *name) {
    return find_builtin(name) || call_is_registered(name);
}

wf_status call_on_host(const char *name, const char *source, wf_call_frame *frame) {
    call_binding binding;
    wf_status status = bind_host_call(name, &binding);
    return status ? status : call_invoke(binding, source, frame);
}

void wf_provide_lapack(void *(*find)(const char *routine)) {
    lapack_provide(find);
}
