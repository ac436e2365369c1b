/* The table of built-in functions. It is outside rt/, so that an exported program links only those
 * that it calls. */
#include "runtime/cpu/bind.h"

#include "support/integer.h"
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

wf_status bind_host_call(const char *name, call_binding *binding) {
    for (int i = 0; i < COUNT_OF(builtins); i++) {
        if (strcmp(builtins[i].name, name) != 0) continue;
        *binding = (call_binding){.builtin = builtins[i].function};
        return WF_OK;
    }
    return call_bind_registered(name, binding);
}
