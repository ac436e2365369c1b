/* Sharded programs from short text, and what to expect of them. */
#ifndef WEFT_TESTS_SHARD_FIXTURE_H
#define WEFT_TESTS_SHARD_FIXTURE_H

#include "ir/scalar.h"
#include "ir/text/text.h"
#include "shard/traffic.h"
#include "tests/shard/simulate.h"

#include <criterion/criterion.h>

#define LIST_OF(...) ((const char *[]){__VA_ARGS__, NULL})
#define NONE ((const char *[]){NULL})

static arena *memory;

static inline void begin_test(void) {
    memory = arena_create();
}

static inline void end_test(void) {
    arena_release(memory);
}

#define SHARD_SUITE(name) TestSuite(name, .init = begin_test, .fini = end_test)

static inline ir_module *read_module(const char *source) {
    return ir_read(memory, "test.mlir", source, strlen(source));
}

/* A function whose first ports have these specs on the mesh. */
static inline ir_module *sharded(const char *mesh_text, const char **in, const char **out,
                                 const char *source) {
    ir_module *module = read_module(source);
    const ir_mesh *mesh = ir_mesh_parse(memory, mesh_text);
    for (int i = 0; in[i]; i++)
        module->arguments[i].sharding =
            ir_sharding_parse(memory, mesh, in[i], module->main->parameters.at[i]->type.rank);
    for (int i = 0; out[i]; i++)
        module->results[i].sharding =
            ir_sharding_parse(memory, mesh, out[i], module->main->results.at[i]->type.rank);
    return module;
}

/* Small whole numbers, so that sums are exact in any order. */
static inline void **new_buffers(ir_values values) {
    void **buffers = NEW_ARRAY(memory, void *, values.count);
    EACH (i, values) {
        ir_type type = values.at[i]->type;
        char *elements = buffers[i] = arena_allocate(memory, (size_t)ir_bytes(type), 1);
        for (int64_t e = 0; e < ir_elements(type); e++)
            scalar_from_int(type.dtype, elements + e * dtype_size(type.dtype),
                            (e * e * 7 + e * 3 + i + 4) % 13 - 3);
    }
    return buffers;
}

static inline void run_on_devices(const ir_module *module, const void *const *arguments,
                                  void *const *results) {
    ir_verify(module);
    simulate(partition_verified(module, false), arguments, results);
}

/* Partitions the module, and checks it against the interpreter's run of the whole. */
static inline ir_module *partition_checked(const ir_module *module) {
    ir_values results = module->main->results;
    const void *const *arguments = (const void *const *)new_buffers(ir_parameters(module->main));
    void **expected = new_buffers(results), **got = new_buffers(results);
    cr_assert_eq(ir_interpret(module, arguments, expected, (ir_print_sink){0}), WF_OK);
    ir_module *local = partition_verified(module, false);
    simulate(local, arguments, got);
    EACH (i, results)
        cr_assert_arr_eq(got[i], expected[i], (size_t)ir_bytes(results.at[i]->type),
                         "result %d differs in\n%s", i, ir_print(local));
    return local;
}

/* "all_reduce(x) f32[4] f32[2]; all_gather(y) f32[1,8]", with the operands' types. */
static inline const char *list_collectives(const ir_module *local) {
    traffic_summary traffic = traffic_measure(local);
    text list = {.memory = memory};
    EACH (i, traffic.collectives) {
        const ir_node *node = traffic.collectives.at[i].node;
        text_format(&list, "%s%s(%s)", i ? "; " : "", strchr(ir_ops[node->op].name, '.') + 1,
                    ir_axes_text(memory, node->spmd->mesh, node->spmd->axes));
        EACH (j, node->operands)
            text_format(&list, " %s", ir_type_name(node->operands.at[j]->type).text);
    }
    return text_string(&list);
}

static inline void expect_collectives(const ir_module *module, const char *expected) {
    const char *got = list_collectives(partition_checked(module));
    cr_expect_str_eq(got, expected, "the collectives are \"%s\", not \"%s\"", got, expected);
}

static inline void expect_error(void (*body)(void *data), void *data, const char *words) {
    cr_expect_neq(error_try(body, data), WF_OK, "no error says \"%s\"", words);
    cr_expect_not_null(strstr(wf_last_error(), words), "\"%s\" lacks \"%s\"", wf_last_error(),
                       words);
}

#endif
