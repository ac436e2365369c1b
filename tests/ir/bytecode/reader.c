/* Bytecode and exports, from files that make.py wrote. The text beside each is jaxlib's reading. */
#include "ir/bytecode/bytecode.h"
#include "ir/passes.h"
#include "tests/ir/text/fixture.h"
#include "weft/weft.h"

#include <stdio.h>

#define SEEDS WEFT_SOURCE_DIR "/tests/fuzz/seeds/bytecode/"
#define HERE WEFT_SOURCE_DIR "/tests/ir/bytecode/"

typedef struct {
    char *bytes;
    size_t size;
} contents;

static contents load(const char *path) {
    enum { MOST = 1 << 14 };
    FILE *file = fopen(path, "rb");
    cr_assert_not_null(file, "no file %s", path);
    contents loaded = {NEW_ARRAY(text_memory(), char, MOST), 0};
    loaded.size = fread(loaded.bytes, 1, MOST, file);
    fclose(file);
    cr_assert_lt(loaded.size, MOST);
    return loaded;
}

static bool is_mine(const char *name) {
    return !strcmp(name, "mine");
}

typedef struct {
    arena *memory;
    contents source;
    const ir_module *module;
} reading;

static void read_and_verify(void *data) {
    reading *job = data;
    job->module = ir_read_any(
        job->memory, &(ir_source){"p", job->source.bytes, job->source.size, .can_call = is_mine});
    ir_verify(job->module);
}

/* From a copy of the exact size that is then freed, so that a sanitizer sees any stray read. */
static const ir_module *try_reading_into(arena *memory, contents source) {
    char *copy = memcpy(malloc(source.size + !source.size), source.bytes, source.size);
    reading job = {memory, {copy, source.size}, NULL};
    wf_status status = error_try(read_and_verify, &job);
    free(copy);
    return status ? NULL : job.module;
}

static const ir_module *read_contents(contents source) {
    const ir_module *module = try_reading_into(text_memory(), source);
    cr_assert_not_null(module, "%s", wf_last_error());
    return module;
}

static void assert_refused(contents source, wf_status status, const char *part) {
    cr_assert_null(try_reading_into(text_memory(), source));
    cr_assert_eq(wf_last_status(), status, "%s", wf_last_error());
    cr_assert_not_null(strstr(wf_last_error(), part), "%s", wf_last_error());
}

/* With as many bytes. */
static contents replaced(contents source, const char *old, const char *new) {
    char *found = memmem(source.bytes, source.size, old, strlen(old));
    cr_assert_not_null(found, "no %s", old);
    memcpy(found, new, strlen(old));
    return source;
}

static const ir_node *find_node(const ir_region *region, ir_op op) {
    EACH (i, region->nodes)
        if (region->nodes.at[i]->op == op) return region->nodes.at[i];
    cr_assert_fail("no %s", ir_ops[op].name);
    return NULL;
}

Test(bytecode, gives_the_module_that_its_text_gives) {
    static const char *const names[] = {"arrays", "newer", "sharded", "mesh_groups"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        contents bytes = load(arena_format(text_memory(), SEEDS "%s.mlirbc", names[i]));
        contents written = load(arena_format(text_memory(), HERE "%s.mlir", names[i]));
        cr_assert_str_eq(ir_print(read_contents(bytes)), ir_print(read_contents(written)));
    }
}

Test(bytecode, keeps_lines_names_and_donation) {
    const ir_module *module = read_contents(load(SEEDS "arrays.mlirbc"));
    ir_location convolution = find_node(module->main, IR_CONVOLUTION)->location;
    cr_assert_str_eq(convolution.file, "make.py");
    cr_assert_eq(convolution.line, 40);
    const ir_region *body = find_node(module->main, IR_WHILE)->regions[1];
    cr_assert_eq(find_node(body, IR_EXP)->location.line, 44);
    cr_assert_str_eq(module->arguments[1].name, "rows");
    cr_assert_str_eq(module->results[2].name, "result['sorted']");
    cr_assert(!module->arguments[0].donated && module->arguments[1].donated);
}

Test(bytecode, a_refusal_names_the_python_line) {
    assert_refused(load(HERE "refused.mlirbc"), WF_ERROR_UNSUPPORTED, "@theirs is not supported");
    cr_assert_not_null(strstr(wf_last_error(), "(from make.py:67)"), "%s", wf_last_error());
}

Test(bytecode, a_wrong_op_is_named_by_its_python_line_and_its_byte) {
    contents source = replaced(load(SEEDS "arrays.mlirbc"), "negate_v1", "popcnt_v1");
    assert_refused(source, WF_ERROR_TYPE, "make.py:45:");
    cr_assert_not_null(strstr(wf_last_error(), "in the op at byte "), "%s", wf_last_error());
}

Test(bytecode, a_later_version_is_read_unless_it_uses_something_new) {
    contents source = replaced(load(SEEDS "newer.mlirbc"), "v1.27.4", "v1.99.0");
    read_contents(source);
    assert_refused(replaced(source, "dot_general_v3", "dot_general_v9"), WF_ERROR_UNSUPPORTED,
                   "the op vhlo.dot_general_v9 is not supported");
    cr_assert_not_null(strstr(wf_last_error(), "this is StableHLO 1.99.0"), "%s", wf_last_error());
}

Test(bytecode, other_containers_and_producers_are_refused) {
    assert_refused(replaced(load(SEEDS "arrays.mlirbc"), "R\x0D", "R\x0F"), WF_ERROR_UNSUPPORTED,
                   "version 7 of MLIR's bytecode");
    assert_refused(replaced(load(SEEDS "arrays.mlirbc"), "StableHLO", "MLIR22git"),
                   WF_ERROR_UNSUPPORTED, "serialize_portable_artifact");
}

Test(bytecode, a_name_cannot_pass_for_syntax) {
    assert_refused(replaced(load(SEEDS "arrays.mlirbc"), "negate_v1", "abs\"//_v1"), WF_ERROR_PARSE,
                   "not a word");
}

Test(bytecode, a_file_that_is_cut_short_is_refused) {
    contents whole = load(SEEDS "sharded.mlirbc");
    for (size_t size = 4; size < whole.size; size++)
        assert_refused((contents){whole.bytes, size}, WF_ERROR_PARSE, "p: damaged at byte ");
}

Test(bytecode, no_changed_byte_breaks_an_invariant) {
    contents sources[] = {load(SEEDS "sharded.mlirbc"), load(SEEDS "kept.jaxexport")};
    for (int file = 0; file < 2; file++)
        for (size_t i = 0; i < sources[file].size; i++) {
            arena *memory = arena_create();
            sources[file].bytes[i] ^= 0x06;
            if (!try_reading_into(memory, sources[file]))
                cr_assert_neq(wf_last_status(), WF_ERROR_INTERNAL, "%s", wf_last_error());
            sources[file].bytes[i] ^= 0x06;
            arena_release(memory);
        }
}

/* Of exported(unused, x, key, y), which adds 10 on a CPU and 20 on the export's first platform. */
Test(bytecode, an_export_takes_all_its_arguments_and_runs_the_code_for_the_cpu) {
    contents source = load(SEEDS "kept.jaxexport");
    float unused[5] = {0}, x[] = {5, 7}, y[] = {1, 2}, result[2];
    uint32_t key[2] = {0};
    wf_context *context = wf_context_create(NULL);
    wf_jit *jit = wf_jit_from_text(context, source.bytes, source.size, NULL);
    cr_assert_not_null(jit, "%s", wf_last_error());
    wf_array *in[] = {wf_array_from_host(context, WF_F32, WF_DIMS(5), unused),
                      wf_array_from_host(context, WF_F32, WF_DIMS(2), x),
                      wf_array_from_host(context, WF_U32, WF_DIMS(2), key),
                      wf_array_from_host(context, WF_F32, WF_DIMS(2), y)};
    wf_array *out = NULL;
    cr_assert_eq(wf_jit_argument_count(jit), 4);
    cr_assert_eq(wf_jit_call(jit, in, &out), WF_OK, "%s", wf_last_error());
    cr_assert_eq(wf_array_to_host(out, result, sizeof result), WF_OK);
    cr_assert(result[0] == 14 && result[1] == 15);
    for (int i = 0; i < 4; i++) wf_array_release(in[i]);
    wf_array_release(out);
    wf_jit_release(jit);
    wf_context_release(context);
}

Test(bytecode, an_export_neither_takes_nor_gives_its_tokens) {
    const ir_region *main = read_contents(load(SEEDS "ordered.jaxexport"))->main;
    cr_assert(main->parameters.count == 1 && main->results.count == 1);
    cr_assert(ir_is(main->results.at[0], IR_NEGATE));
    cr_assert_eq(main->results.at[0]->node->operands.at[0], main->parameters.at[0]);
}

Test(bytecode, a_symbolic_size_is_listed_and_then_given) {
    contents file = load(HERE "symbolic.jaxexport");
    ir_free_sizes sizes = {0};
    ir_source source = {"p", file.bytes, file.size, .free_sizes = &sizes};
    ir_read_any(text_memory(), &source);
    cr_assert(sizes.count == 1 && sizes.at[0].axis == 0 && !sizes.at[0].bound);
    ir_type given = ir_tensor(WF_F32, IR_INTS(7, 2));
    source.argument_types = &given;
    const ir_value *result = ir_read_any(text_memory(), &source)->main->results.at[0];
    cr_assert(ir_is(result, IR_SIN) && ir_type_equal(result->type, given));
}
