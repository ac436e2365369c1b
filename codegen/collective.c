/* Lays a collective node out as numbers. */
#include "codegen/collective.h"

#include "ir/query.h"
#include "support/text.h"

static collective_kind kind_of(const ir_node *node) {
    switch (node->op) {
    case IR_ALL_REDUCE: return COLLECTIVE_ALL_REDUCE;
    case IR_ALL_GATHER: return COLLECTIVE_ALL_GATHER;
    case IR_REDUCE_SCATTER: return COLLECTIVE_REDUCE_SCATTER;
    case IR_ALL_TO_ALL: return COLLECTIVE_ALL_TO_ALL;
    default: ENSURE(node->op == IR_PERMUTE); return COLLECTIVE_PERMUTE;
    }
}

const ir_op reduction_ops[REDUCTION_COUNT] = {IR_ADD, IR_MULTIPLY, IR_MAXIMUM, IR_MINIMUM,
                                              IR_AND, IR_OR,       IR_XOR};

static collective_reduction reduction_of(const ir_node *node) {
    if (!node->region_count) return REDUCTION_ADD;
    ir_op op = ir_combiner_op(node->regions[0]);
    for (int i = 0; i < REDUCTION_COUNT; i++)
        if (reduction_ops[i] == op) return (collective_reduction)i;
    ir_raise(node->location, WF_ERROR_UNSUPPORTED,
             "%s: the region must be one add, multiply, maximum, minimum, and, or or xor",
             ir_ops[node->op].name);
}

/* The elements in a run, when a buffer of `type` is cut along the dimension in that attribute. */
static int64_t run_length(const ir_node *node, ir_type type, int attribute) {
    int64_t length = 1;
    for (int64_t d = ir_attr(node, attribute); d < type.rank; d++) length *= type.dims[d];
    return length / ir_group_size(node->spmd);
}

static collective_array array_of(const ir_node *node, int index) {
    ir_type input = node->operands.at[index]->type, output = node->results.at[index]->type;
    if (input.dtype != output.dtype)
        ir_raise(node->location, WF_ERROR_UNSUPPORTED, "%s: cannot turn %s into %s as it reduces",
                 ir_ops[node->op].name, dtypes[input.dtype].name, dtypes[output.dtype].name);
    bool cuts_input = node->op == IR_REDUCE_SCATTER || node->op == IR_ALL_TO_ALL;
    int64_t piece = ir_elements(input) / (cuts_input ? ir_group_size(node->spmd) : 1);
    collective_array array = {input.dtype, piece, piece, piece};
    if (!piece) return array;
    if (node->op == IR_ALL_GATHER) {
        array.output_run = run_length(node, output, COLLECTIVE_DIMENSION);
    } else if (node->op == IR_REDUCE_SCATTER) {
        array.input_run = run_length(node, input, COLLECTIVE_DIMENSION);
    } else if (node->op == IR_ALL_TO_ALL) {
        array.input_run = run_length(node, input, ALL_TO_ALL_SPLIT);
        array.output_run = run_length(node, output, ALL_TO_ALL_CONCATENATE);
    }
    return array;
}

static void append_groups(text *out, ir_ints groups, int64_t partitions) {
    int64_t *places = NEW_ARRAY(out->memory, int64_t, partitions);
    EACH (i, groups)
        if (groups.at[i] >= 0) places[groups.at[i]] = i;
    text_append(out, places, (size_t)partitions * sizeof(int64_t));
    text_append(out, groups.at, (size_t)groups.count * sizeof(int64_t));
}

static void append_pairs(text *out, ir_ints pairs, int64_t group_size) {
    int64_t *sources = NEW_ARRAY(out->memory, int64_t, 2 * group_size);
    int64_t *targets = sources + group_size;
    for (int64_t i = 0; i < group_size; i++) sources[i] = targets[i] = -1;
    for (int i = 0; i < pairs.count; i += 2) {
        targets[pairs.at[i]] = pairs.at[i + 1];
        sources[pairs.at[i + 1]] = pairs.at[i];
    }
    text_append(out, sources, (size_t)(2 * group_size) * sizeof(int64_t));
}

ir_ints collective_encode(arena *memory, const ir_node *node) {
    ir_ints groups = ir_groups(memory, node->spmd);
    collective_header header = {kind_of(node), reduction_of(node), node->operands.count,
                                ir_group_span(node->spmd), ir_group_size(node->spmd)};
    text out = {.memory = memory};
    text_append(&out, &header, sizeof header);
    EACH (i, node->operands) {
        collective_array array = array_of(node, i);
        text_append(&out, &array, sizeof array);
    }
    append_groups(&out, groups, header.partitions);
    if (node->op == IR_PERMUTE) append_pairs(&out, node->attrs[PERMUTE_PAIRS], header.group_size);
    return (ir_ints){(int)(out.size / sizeof(int64_t)), (const int64_t *)out.data};
}
