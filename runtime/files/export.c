/* Writes a program as an object file, and a header that gives it a typed C function. */
#include "ir/expand/spectral.h"
#include "rt/float_mode.h"
#include "runtime/files/replace.h"
#include "runtime/files/sized.h"
#include "runtime/jit/pipeline.h"
#include "runtime/sharded/jit.h"
#include "support/hash.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

/* What C lacks goes by its bits, or by its parts. */
static const char *const c_types[DTYPE_COUNT] = {
    [WF_BOOL] = "uint8_t", [WF_I8] = "int8_t",    [WF_I16] = "int16_t",   [WF_I32] = "int32_t",
    [WF_I64] = "int64_t",  [WF_U8] = "uint8_t",   [WF_U16] = "uint16_t",  [WF_U32] = "uint32_t",
    [WF_U64] = "uint64_t", [WF_F16] = "uint16_t", [WF_BF16] = "uint16_t", [WF_F32] = "float",
    [WF_F64] = "double",   [WF_C64] = "float",    [WF_C128] = "double",
};

static const char *c_type(wf_dtype dtype) {
    return c_types[dtype_is_narrow(dtype) ? WF_U8 : dtype];
}

/* Every identifier made from the name has an ending, so a keyword or a macro does no harm. */
static void check_name_is_free(const char *name) {
    static const char *const included[] = {"stddef", "stdint", "features"}; /* by weft/exported.h */
    if (!strcmp(name, "wf_exported"))
        error_raise(WF_ERROR_ARGUMENT,
                    "cannot export as \"%s\": weft/exported.h has a %s_run of its own", name, name);
    for (size_t i = 0; i < sizeof included / sizeof *included; i++)
        if (!strcmp(name, included[i]))
            error_raise(WF_ERROR_ARGUMENT,
                        "cannot export as \"%s\": the header would hide the <%s.h> that it needs",
                        name, name);
}

static const char *c_name_of(const char *path) {
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path, *end = name;
    while (*end == '_' || (isascii(*end) && isalnum(*end))) end++;
    if (*end || end == name || isdigit(*name))
        error_raise(WF_ERROR_ARGUMENT,
                    "cannot export as \"%s\": the name starts the symbols, so it takes letters, "
                    "digits and _, and no digit first",
                    name);
    check_name_is_free(name);
    return name;
}

/* In quotes, and with no star, which could end the comment that it stands in. */
static void write_quoted_in_comment(text *out, const char *name) {
    text quoted = {.memory = out->memory};
    text_quoted(&quoted, name);
    for (size_t i = 0; i < quoted.size; i++) {
        if (quoted.data[i] == '*')
            text_format(out, "\\u002a");
        else
            text_append(out, &quoted.data[i], 1);
    }
}

static int own_argument_count(const ir_module *module, const sized_program *sized) {
    return module->main->parameters.count - sized->family.extra_count;
}

static void write_padded_type(text *out, ir_ints sizes, ir_type type, const sized_program *sized) {
    text_format(out, "%s[", wf_dtype_name(type.dtype));
    EACH (d, sizes) {
        int extra = (int)sizes.at[d] - own_argument_count(sized->family.module, sized);
        int size = sizes.at[d] < 0 ? -1 : size_held_by(sized, extra);
        if (size >= 0)
            text_format(out, "size%d", size);
        else
            text_format(out, "%s%" PRId64, sizes.at[d] < 0 ? "" : "at most ", type.dims[d]);
        text_format(out, d + 1 < sizes.count ? "," : "]");
    }
}

/* Opens a parameter's comment with its name in the program, if it has one, and its type. */
static void describe_port(text *out, const ir_port *port, ir_type type,
                          const sized_program *sized) {
    text_format(out, " /* ");
    if (port->name) {
        write_quoted_in_comment(out, port->name);
        text_format(out, ": ");
    }
    if (port->sizes.count)
        write_padded_type(out, port->sizes, type, sized);
    else
        text_format(out, "%s", ir_type_name(type).text);
}

static void write_called_names(text *out, const program *compiled) {
    table written = {.memory = out->memory};
    EACH (i, compiled->calls) {
        const char *name = compiled->strings.at + compiled->calls.at[i].name;
        void **seen = table_slot(&written, name, strlen(name));
        if (*seen) continue;
        *seen = out;
        if (!strcmp(name, LAPACK_CALL))
            text_format(out, "/* It needs LAPACK, which it loads as it runs: liblapack.so.3, or "
                             "what WEFT_LAPACK names. */\n");
        if (!strncmp(name, BUILTIN_PREFIX, strlen(BUILTIN_PREFIX))) continue;
        text_format(out, "/* It calls ");
        write_quoted_in_comment(out, name);
        text_format(out, ": give that a function with wf_register_call. */\n");
    }
}

static void write_parameters(text *out, const ir_module *module, const program *compiled,
                             const sized_program *sized) {
    for (int i = 0; i < own_argument_count(module, sized); i++) {
        ir_type type = module->main->parameters.at[i]->type;
        bool donated = module->arguments[i].donated;
        text_format(out, "    %s%s *in%d,", donated ? "" : "const ", c_type(type.dtype), i);
        describe_port(out, &module->arguments[i], type, sized);
        text_format(out, "%s */\n", donated ? ", donated" : "");
    }
    EACH (i, module->main->results) {
        ir_type type = module->main->results.at[i]->type;
        text_format(out, "    %s *out%d,", c_type(type.dtype), i);
        describe_port(out, &module->results[i], type, sized);
        if (compiled->result_aliases.count && compiled->result_aliases.at[i] >= 0)
            text_format(out, "; may be in%d", compiled->result_aliases.at[i]);
        text_format(out, " */\n");
    }
    EACH (i, sized->bounds)
        text_format(out, "    int64_t size%d, /* from 1 to %" PRId64 " */\n", i,
                    sized->bounds.at[i]);
}

static void write_list(text *out, const char *name, int count, int size_count) {
    text_format(out, "    void *%s[] = {", name);
    for (int i = 0; i < count; i++)
        text_format(out, "(void *)%s%d,%s", name, i, i % 6 == 5 ? "\n        " : " ");
    for (int i = 0; i < size_count; i++) text_format(out, "&size%d, ", i);
    text_format(out, "NULL};\n");
}

static text make_header(const ir_module *module, const program *compiled, const char *name,
                        const char *target_name, const sized_program *sized) {
    text out = {.memory = module->memory};
    text_format(&out,
                "/* Written by Weft %2$s for %3$s. Link %1$s.o and libweft_rt.a. */\n"
                "#ifndef WEFT_PROGRAM_%1$s_H\n"
                "#define WEFT_PROGRAM_%1$s_H\n\n"
                "#include <weft/exported.h>\n\n"
                "#ifdef __cplusplus\n"
                "extern \"C\" const wf_exported %1$s_program;\n"
                "#else\n"
                "extern const wf_exported %1$s_program;\n"
                "#endif\n\n"
                "/* 0, with wf_last_error set, if the program cannot run here. */\n"
                "static inline size_t %1$s_workspace_bytes(const wf_threads *threads) {\n"
                "    return wf_exported_workspace_bytes(&%1$s_program, threads);\n"
                "}\n\n",
                name, wf_version(), target_name);
    write_called_names(&out, compiled);
    text_format(&out, "static inline wf_status %s_run(\n", name);
    write_parameters(&out, module, compiled, sized);
    text_format(&out, "    void *workspace, wf_threads *threads) {\n");
    write_list(&out, "in", own_argument_count(module, sized), sized->bounds.count);
    write_list(&out, "out", module->main->results.count, 0);
    text_format(&out,
                "    return wf_exported_run(&%s_program, threads, in, out, workspace);\n"
                "}\n\n#endif\n",
                name);
    return out;
}

/* An object beside another program's header would be called with the wrong buffers. */
static void write_files(arena *memory, const char *stem, const void *object, size_t size,
                        text header) {
    const char *object_path = arena_format(memory, "%s.o", stem);
    const char *header_path = arena_format(memory, "%s.h", stem);
    file_set files = {0};
    wf_status status = file_set_add(&files, object_path, object, size);
    if (!status) status = file_set_add(&files, header_path, header.data, header.size);
    if (file_set_finish(&files, status)) error_raise_last();
}

typedef struct {
    wf_jit *jit;
    wf_array *const *in;
    const void *statics;
    size_t size;
    const char *path;
    sized_program sized; /* all zero if the jit has no bounds */
    char *done;
} export_job;

static const program *tables_of(arena *memory, const sized_program *sized) {
    program *tables = NEW(memory, program);
    tables->sizing.at = (int64_t *)sized->sizing.at;
    tables->sizing.count = sized->sizing.count;
    tables->size_values = (program_bytes){(char *)sized->family.values, sized->family.value_bytes};
    return tables;
}

static const char *export_to(pipeline *line, const void *data) {
    const export_job *job = data;
    const char *name = c_name_of(job->path);
    line->options.export_tables = tables_of(line->memory, &job->sized);
    line->options.target = line->key->jit->context->settings.cpu_target;
    line->options.export_symbol = arena_format(line->memory, "%s_program", name);
    line->may_keep = false;
    line->module = sharded_or_alone(line->module, line->key);
    pipeline_dump_if_asked(line);
    pipeline_run(line, PHASE_SPMD);
    const ir_module *module = line->module;
    if (module->partitions > 1)
        error_raise(WF_ERROR_UNSUPPORTED,
                    "%s is sharded, and only a program for one device can "
                    "be exported",
                    line->key->jit->name);
    pipeline_run(line, PHASE_LAST);
    const program *compiled = line->compiled;
    text header = make_header(module, compiled, name, line->options.target.name, &job->sized);
    write_files(line->memory, job->path, compiled->code.at, (size_t)compiled->code.count, header);
    return "";
}

static void export_all_sizes(arena *memory, void *data) {
    export_job *job = data;
    c_name_of(job->path); /* refuses a bad one before the long work */
    job->sized = trace_all_sizes(memory, job->jit, job->in, job->statics, job->size);
    job->done = pipeline_report_on(&job->sized.key, job->sized.family.module, export_to, job);
}

wf_status wf_jit_export(wf_jit *jit, wf_array *const *in, const void *statics, size_t size,
                        const char *path) {
    export_job job = {jit, in, statics, size, .path = path ? path : ""};
    if (jit && jit->bounds.count) {
        unsigned mode = float_mode_enter();
        with_arena(export_all_sizes, &job);
        float_mode_leave(mode);
    } else {
        job.done = pipeline_report(jit, in, statics, size, export_to, &job);
    }
    wf_status status = job.done ? WF_OK : wf_last_status();
    wf_string_release(job.done);
    return status;
}
