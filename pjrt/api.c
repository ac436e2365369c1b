/* The plugin's one entry: its table of functions, and what it says of itself. */
#include "pjrt/plugin.h"

#define CALL(name, fields)
#define PROCEDURE(name, fields)
#define ABSENT(name)                                                           \
    static pjrt_error *pjrt_##name(void *args) {                               \
        (void)args;                                                            \
        return error_create(CODE_UNIMPLEMENTED, "Weft has no PJRT_%s", #name); \
    }
#include "pjrt/abi/calls.def"
#include "pjrt/abi/layouts.def"
#undef CALL
#undef PROCEDURE
#undef ABSENT

#define ABSENT(name) .name = pjrt_##name,
#define CALL(name, fields) ABSENT(name)
#define PROCEDURE(name, fields) ABSENT(name)

static const pjrt_shardings_extension shardings = {
    .base = {sizeof shardings, EXTENSION_SHARDINGS, NULL},
#include "pjrt/abi/shardings.def"
};

static const pjrt_layouts_extension layouts = {
    .base = {sizeof layouts, EXTENSION_LAYOUTS, &shardings.base},
#include "pjrt/abi/layouts.def"
};

static const pjrt_api api = {
    .struct_size = sizeof api,
    .extension_start = &layouts.base,
    .pjrt_api_version = {sizeof api.pjrt_api_version, NULL, ABI_MAJOR_VERSION, ABI_MINOR_VERSION},
#include "pjrt/abi/calls.def"
};

WF_API const pjrt_api *GetPjrtApi(void) {
    return &api;
}

/* JAX calls it so that its operand must be computed. */
static wf_status sink(const wf_call_frame *frame) {
    (void)frame;
    return WF_OK;
}

pjrt_error *pjrt_Plugin_Initialize(Plugin_Initialize_args *args) {
    (void)args;
    if (wf_register_call("dce_sink", sink, NULL) != WF_OK) return error_from_weft();
    return NULL;
}

#define VERSION(text, ...)                                \
    {sizeof(pjrt_named_value),                            \
     .name = (text),                                      \
     .name_size = sizeof(text) - 1,                       \
     .type = VALUE_INT64_LIST,                            \
     .int64_array_value = (const int64_t[]){__VA_ARGS__}, \
     .value_size = 3}

/* A client writes its programs in the lower of this version and its own. */
static const pjrt_named_value attributes[] = {
    VERSION("stablehlo_current_version", 1, 27, 4),
    VERSION("stablehlo_minimum_version", 1, 0, 0),
};

pjrt_error *pjrt_Plugin_Attributes(Plugin_Attributes_args *args) {
    args->attributes = attributes;
    args->num_attributes = sizeof attributes / sizeof *attributes;
    return NULL;
}
