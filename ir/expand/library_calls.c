/* Chooses between the families of library calls, and reads their settings. */
#include "ir/expand/library_calls.h"

#include <string.h>

bool is_library_target(const char *target) {
    return is_factor_target(target) || is_spectral_target(target);
}

ir_values import_library_call(ir_builder *builder, const foreign_call *call,
                              const ir_request *request) {
    if (is_factor_target(call->target)) return import_factor_call(builder, call, request);
    return import_spectral_call(builder, call, request);
}

const call_setting *find_call_setting(const foreign_call *call, const char *name) {
    EACH (i, call->settings)
        if (!strcmp(call->settings.at[i].name, name)) return &call->settings.at[i];
    return NULL;
}

int64_t call_number(const foreign_call *call, const char *name) {
    const call_setting *found = find_call_setting(call, name);
    if (!found) error_raise(WF_ERROR_PARSE, "@%s needs the setting %s", call->target, name);
    return found->number;
}

int call_letter(const foreign_call *call, const char *name, const char *letters) {
    int64_t letter = call_number(call, name);
    for (int i = 0; letters[i]; i++)
        if (letters[i] == letter) return i;
    error_raise(WF_ERROR_UNSUPPORTED, "@%s: its %s must be the code of one of the letters %s",
                call->target, name, letters);
}

bool call_choice(const foreign_call *call, const char *flag, const char *name,
                 const char *letters) {
    if (find_call_setting(call, flag)) return call_number(call, flag);
    return call_letter(call, name, letters);
}
