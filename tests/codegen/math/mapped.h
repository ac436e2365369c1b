/* Elementwise nodes over whole arrays, as one compiled kernel. */
#ifndef WEFT_TESTS_CODEGEN_MATH_MAPPED_H
#define WEFT_TESTS_CODEGEN_MATH_MAPPED_H

#include "codegen/math/elementwise.h"
#include "ir/builder.h"
#include "ir/query.h"
#include "support/integer.h"
#include "tests/codegen/harness.h"

#include <string.h>

/* The kernel's buffers are the two inputs, and then one for each output. */
typedef struct {
    ir_builder builder;
    ir_value *inputs[2];
    LIST(ir_value *) outputs; /* each an op on inputs and splat constants */
    int lanes;
} mapping;

static inline mapping mapping_begin(arena *memory, wf_dtype dtype, int64_t count) {
    mapping map = {.builder = ir_begin_module(memory)};
    for (int i = 0; i < 2; i++)
        map.inputs[i] = ir_parameter(&map.builder, ir_tensor(dtype, IR_INTS(count)));
    return map;
}

static inline void mapping_add(mapping *map, ir_value *output) {
    PUSH(map->builder.module->memory, map->outputs, output);
}

static inline void mapping_add_op(mapping *map, ir_op op) {
    ir_request request = {.op = op, .operands = {ir_ops[op].operands, map->inputs}};
    mapping_add(map, ir_build(&map->builder, &request)->results.at[0]);
}

static inline k_value *mapped_operand(kernel *k, const ir_value *value, k_address address) {
    const void *element = ir_splat_element(value);
    uint64_t bits = 0;
    if (element) memcpy(&bits, element, (size_t)dtype_size(value->type.dtype));
    address.buffer = k_buffer(k, value->index, true);
    return element ? k_bits(k, value->type.dtype, bits) : k_load(value->type.dtype, address);
}

static inline void build_mapping(kernel *k, void *user) {
    const mapping *map = user;
    k_value *position = k_for(k_parameter(k, 0), k_parameter(k, 1), map->lanes);
    k_address address = {.offset = position, .stride = 1, .lanes = map->lanes};
    EACH (i, map->outputs) {
        const ir_node *node = map->outputs.at[i]->node;
        k_value *operands[3];
        EACH (j, node->operands) operands[j] = mapped_operand(k, node->operands.at[j], address);
        address.buffer = k_buffer(k, 2 + i, false);
        k_store(address, emit_elementwise(node, operands));
    }
    k_end(k);
}

static inline loaded_kernel mapping_load(mapping *map, const char *target, int lanes) {
    map->lanes = lanes;
    return load_kernel(target, build_mapping, map);
}

/* SplitMix64. */
static inline uint64_t next_random(uint64_t *state) {
    uint64_t z = *state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

#endif
