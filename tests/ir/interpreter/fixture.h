/* A module under construction for each test, and ways to fill it and to run it. */
#ifndef WEFT_TESTS_IR_INTERPRETER_FIXTURE_H
#define WEFT_TESTS_IR_INTERPRETER_FIXTURE_H

#include "ir/builder.h"
#include "ir/interpreter/interpreter.h"
#include "ir/interpreter/tensor.h"
#include "support/integer.h"
#include "support/print_format.h"

#include <criterion/criterion.h>
#include <math.h>

static arena *memory;
static ir_builder current, *const builder = &current;
static text printed; /* by the latest run */

static inline void open_fixture(void) {
    memory = arena_create();
    current = ir_begin_module(memory);
}

static inline void close_fixture(void) {
    arena_release(memory);
}

#define FIXTURE_SUITE(name) TestSuite(name, .init = open_fixture, .fini = close_fixture)

#define NUMBERS(...) ((const long double[]){__VA_ARGS__})
#define ATTRIBUTES(...) ((const ir_ints[]){__VA_ARGS__})
#define VECTOR(dtype, ...) \
    array_of(dtype, IR_INTS(COUNT_OF(NUMBERS(__VA_ARGS__))), NUMBERS(__VA_ARGS__))
#define SCALAR(dtype, number) array_of(dtype, IR_NO_INTS, NUMBERS(number))

static inline ir_value *array_of(wf_dtype dtype, ir_ints shape, const long double *numbers) {
    tensor x = tensor_create(memory, ir_tensor(dtype, shape));
    for (int64_t i = 0; i < ir_elements(x.type); i++) store_real(x, i, numbers[i]);
    return ir_constant(builder, x.type, x.data);
}

/* 0, 1, 2... in row-major order. */
static inline ir_value *counting(wf_dtype dtype, ir_ints shape) {
    ir_ints flat = IR_INTS(ir_elements(ir_tensor(dtype, shape)));
    return ir_reshape(builder, ir_iota(builder, ir_tensor(dtype, flat), 0), shape);
}

/* Each part is in [-size, size], and the same on every run. */
static inline ir_value *noise(wf_dtype dtype, ir_ints shape, double size) {
    static uint64_t state = 1;
    int64_t count = ir_bytes(ir_tensor(dtype, shape)) / dtype_size(dtype_part(dtype));
    tensor parts = tensor_create(memory, ir_tensor(dtype_part(dtype), IR_INTS(count)));
    for (int64_t i = 0; i < count; i++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        store_real(parts, i, size * (ldexp((double)(state >> 11), -52) - 1));
    }
    return ir_constant(builder, ir_tensor(dtype, shape), parts.data);
}

static inline ir_values node_of(ir_op op, ir_values operands, const ir_ints *attrs,
                                ir_region *region) {
    ir_request request = {op, operands, attrs, .region_count = region != NULL, .regions = &region};
    return ir_build(builder, &request)->results;
}

static inline ir_value *value_of(ir_op op, ir_values operands, const ir_ints *attrs,
                                 ir_region *region) {
    return node_of(op, operands, attrs, region).at[0];
}

/* The region (a, b) -> a op b, or a `direction` b for IR_COMPARE. */
static inline ir_region *binary_region(ir_op op, ir_direction direction, wf_dtype dtype) {
    if (op != IR_COMPARE) return ir_combiner(builder, op, dtype);
    ir_begin_region(builder);
    ir_value *a = ir_parameter(builder, ir_tensor(dtype, IR_NO_INTS));
    ir_value *b = ir_parameter(builder, a->type);
    return ir_end_region(builder, IR_VALUES(ir_compare(builder, direction, a, b)));
}

static inline void add_print(const char *format, ir_values operands) {
    ir_build(builder,
             &(ir_request){IR_PRINT, operands, .data = format, .data_size = strlen(format)});
}

/* Ends the module, and begins the next. */
static inline ir_module *finish(ir_values results) {
    ir_module *module = ir_end_module(builder, results);
    current = ir_begin_module(memory);
    return module;
}

static inline void keep_line(void *user, const char *line, size_t size) {
    text_append(user, line, size);
}

static inline tensor *interpret(const ir_module *module, const void *const *arguments) {
    ir_values values = module->main->results;
    tensor *results = NEW_ARRAY(memory, tensor, values.count);
    void **buffers = NEW_ARRAY(memory, void *, values.count);
    EACH (i, values) buffers[i] = (results[i] = tensor_create(memory, values.at[i]->type)).data;
    printed = (text){.memory = memory};
    wf_status status =
        ir_interpret(module, arguments, buffers, (ir_print_sink){keep_line, &printed});
    cr_assert_eq(status, WF_OK, "%s", wf_last_error());
    return results;
}

/* The values as a print shows them, with a space between them. */
static inline const char *shown(ir_values values) {
    tensor *results = interpret(finish(values), NULL);
    text out = {.memory = memory};
    EACH (i, values) {
        ir_type type = results[i].type;
        print_format(&out, "{}", 2, 1,
                     &(wf_buffer){results[i].data, type.dtype, type.rank, type.dims});
        out.data[out.size - 1] = i + 1 < values.count ? ' ' : '\0';
    }
    return out.data;
}

#define EXPECT_ALL(values, wanted)                                        \
    do {                                                                  \
        const char *got = shown(values);                                  \
        cr_expect(!strcmp(got, wanted), "got %s, not %s", got, (wanted)); \
    } while (0)
#define EXPECT_SHOWN(value, wanted) EXPECT_ALL(((ir_values){1, (ir_value *[]){value}}), wanted)

#endif
