/* Collectives in terms of others. */
#include "ir/expand/exchanges.h"

#include "ir/query.h"
#include "support/hash.h"

static ir_value *collective(ir_builder *builder, ir_op op, ir_value *x, const ir_ints *attrs,
                            ir_region *combiner, const ir_spmd *group) {
    ir_request request = {op, IR_VALUES(x), attrs, combiner != NULL, &combiner, .spmd = group};
    return ir_build(builder, &request)->results.at[0];
}

/* `chosen ? yes : no`, where `chosen` has an element for each partition. */
static ir_value *by_partition(ir_builder *builder, const bool *chosen, int64_t count, ir_value *yes,
                              ir_value *no) {
    ir_value *id = ir_build(builder, &(ir_request){.op = IR_PARTITION_ID})->results.at[0];
    ir_value *all = ir_constant(builder, ir_tensor(WF_BOOL, IR_INTS(count)), chosen);
    ir_value *own = ir_dynamic_slice(builder, all, IR_VALUES(id), IR_INTS(1));
    own = ir_reshape(builder, own, IR_NO_INTS);
    return ir_select(builder, ir_broadcast(builder, own, ir_shape(yes->type), IR_NO_INTS), yes, no);
}

/* The op of a reduction, and the operands that leave every bit of another alone: -0 in a sum. */
static ir_value *neutral_terms(ir_builder *builder, ir_type type, ir_op *op) {
    *op = IR_ADD;
    if (type.dtype == WF_BOOL) *op = IR_OR;
    if (!dtype_has_zero(type.dtype)) *op = IR_MAXIMUM;
    ir_value *neutral = ir_identity(builder, *op, type.dtype);
    if (*op == IR_ADD && dtype_is(type.dtype, KIND_INEXACT))
        neutral = ir_unary(builder, IR_NEGATE, ir_fill_int(builder, neutral->type, 0));
    return ir_broadcast(builder, neutral, ir_shape(type), IR_NO_INTS);
}

/* An all-reduce in which only the first of each group has a say. Whoever is left out is a group. */
ir_value *build_collective_broadcast(ir_builder *builder, ir_value *x, const ir_mesh *mesh,
                                     ir_ints rows, int64_t size) {
    arena *memory = builder->module->memory;
    if (size < 1 || !rows.count) error_raise(WF_ERROR_SHARDING, "a broadcast needs groups");
    bool *is_member = NEW_ARRAY(memory, bool, mesh->size);
    bool *is_first = NEW_ARRAY(memory, bool, mesh->size);
    LIST(int64_t) groups = {0};
    EACH (i, rows) {
        int64_t member = rows.at[i];
        if (member < 0 || member >= mesh->size || is_member[member])
            error_raise(WF_ERROR_SHARDING, "the device %lld is outside the mesh or repeated",
                        (long long)member);
        is_member[member] = true;
        is_first[member] = i % size == 0;
        PUSH(memory, groups, member);
    }
    if ((mesh->size - rows.count) * size > IR_MAX_NODES)
        error_raise(WF_ERROR_LIMIT, "a broadcast this large cannot leave out so many devices");
    for (int64_t partition = 0; partition < mesh->size; partition++)
        for (int64_t i = 0; !is_member[partition] && i < size; i++)
            PUSH(memory, groups, i ? -1 : partition);
    const ir_spmd *spmd =
        ir_spmd_from_groups(memory, mesh, (ir_ints){groups.count, groups.at}, size);
    ir_op op;
    ir_value *terms =
        by_partition(builder, is_first, mesh->size, x, neutral_terms(builder, x->type, &op));
    ir_region *combiner = ir_combiner(builder, op, x->type.dtype);
    ir_value *shared = collective(builder, IR_ALL_REDUCE, terms, NULL, combiner, spmd);
    if (rows.count == mesh->size) return shared;
    return by_partition(builder, is_member, mesh->size, shared, ir_fill_int(builder, x->type, 0));
}

enum { INPUT, OUTPUT, INPUT_OFFSETS, SEND_SIZES, OUTPUT_OFFSETS, RECEIVE_SIZES, RAGGED_OPERANDS };

static void check_ragged(ir_values operands, int64_t members) {
    bool fits = operands.count == RAGGED_OPERANDS;
    for (int i = INPUT_OFFSETS; fits && i < RAGGED_OPERANDS; i++) {
        ir_type list = operands.at[i]->type;
        fits = list.rank == 1 && dtype_is(list.dtype, KIND_INTEGER) && list.dims[0] &&
               list.dims[0] % members == 0 &&
               list.dims[0] == operands.at[INPUT_OFFSETS]->type.dims[0];
    }
    if (fits) {
        ir_type input = operands.at[INPUT]->type, output = operands.at[OUTPUT]->type;
        fits = input.rank && input.rank == output.rank && input.dtype == output.dtype;
        for (int d = 1; fits && d < input.rank; d++) fits = input.dims[d] == output.dims[d];
    }
    if (!fits)
        error_raise(WF_ERROR_TYPE,
                    "@ragged_all_to_all takes two arrays with rows of one type, and four lists of "
                    "integers with as many items for each of the group's %lld devices",
                    (long long)members);
}

/* For each row of the output, its row among all the members' inputs, or -1. */
static ir_value *source_rows(ir_builder *builder, ir_values operands, const ir_spmd *group) {
    int64_t slices = operands.at[INPUT_OFFSETS]->type.dims[0];
    int64_t dims[] = {slices, operands.at[OUTPUT]->type.dims[0]};
    ir_type table_type = {WF_I64, 2, dims};
    ir_value *lists[RAGGED_OPERANDS];
    for (int i = INPUT_OFFSETS; i < RAGGED_OPERANDS; i++) {
        if (i == SEND_SIZES) continue; /* they are the receivers' sizes */
        ir_value *list = operands.at[i];
        if (i != RECEIVE_SIZES)
            list = collective(builder, IR_ALL_TO_ALL, list, (ir_ints[]){IR_INTS(0), IR_INTS(0)},
                              NULL, group);
        lists[i] = ir_broadcast(builder, ir_convert(builder, list, WF_I64), ir_shape(table_type),
                                IR_INTS(0));
    }
    ir_value *sender = ir_binary(builder, IR_DIVIDE, ir_iota(builder, table_type, 0),
                                 ir_fill_int(builder, table_type, slices / ir_group_size(group)));
    ir_value *input_rows = ir_fill_int(builder, table_type, operands.at[INPUT]->type.dims[0]);
    ir_value *start = ir_binary(
        builder, IR_ADD, ir_binary(builder, IR_MULTIPLY, sender, input_rows), lists[INPUT_OFFSETS]);
    ir_value *within =
        ir_binary(builder, IR_SUBTRACT, ir_iota(builder, table_type, 1), lists[OUTPUT_OFFSETS]);
    ir_value *is_covered = ir_binary(
        builder, IR_AND, ir_compare(builder, IR_GE, within, ir_fill_int(builder, table_type, 0)),
        ir_compare(builder, IR_LT, within, lists[RECEIVE_SIZES]));
    ir_value *rows = ir_select(builder, is_covered, ir_binary(builder, IR_ADD, start, within),
                               ir_fill_int(builder, table_type, -1));
    return ir_reduce(builder, IR_MAXIMUM, rows, IR_INTS(0));
}

/* Shapes are fixed, and any member may send all its rows to any other; so each gathers them all. */
ir_value *build_ragged_all_to_all(ir_builder *builder, ir_values operands, const ir_spmd *group) {
    check_ragged(operands, ir_group_size(group));
    ir_value *input = operands.at[INPUT], *output = operands.at[OUTPUT];
    if (!ir_elements(input->type) || !ir_elements(output->type)) return output;
    ir_value *rows = source_rows(builder, operands, group);
    ir_value *all = collective(builder, IR_ALL_GATHER, input, &IR_INTS(0), NULL, group);
    ir_dims row_dims = ir_dims_range(1, input->type.rank),
            sizes = ir_dims_of(ir_shape(input->type));
    sizes.at[0] = 1;
    ir_ints attrs[GATHER_ATTRS] = {[INDEXING_WINDOW_DIMS] = ir_dims_view(&row_dims),
                                   [INDEXING_COLLAPSED_DIMS] = IR_INTS(0),
                                   [INDEXING_INDEX_MAP] = IR_INTS(0),
                                   [INDEXING_VECTOR_DIM] = IR_INTS(1),
                                   [GATHER_SLICE_SIZES] = ir_dims_view(&sizes)};
    ir_request gather = {.op = IR_GATHER, .operands = IR_VALUES(all, rows), .attrs = attrs};
    ir_value *received = ir_build(builder, &gather)->results.at[0];
    ir_value *is_written = ir_compare(builder, IR_GE, rows, ir_fill_int(builder, rows->type, 0));
    is_written = ir_broadcast(builder, is_written, ir_shape(output->type), IR_INTS(0));
    return ir_select(builder, is_written, received, output);
}

static bool holds_any(const table *values, ir_values list) {
    EACH (i, list)
        if (table_find(values, &list.at[i]->id, sizeof(int))) return true;
    return false;
}

bool feed_earlier_permute(ir_builder *builder, ir_node *permute, ir_value *x) {
    arena *memory = builder->module->memory;
    ir_region *region = builder->region;
    int first = region->nodes.count - 1;
    while (region->nodes.at[first] != permute) first--;
    table late_values = {.memory = memory};
    LIST(ir_node *) early = {0}, late = {0};
    bool has_late_effect = false;
    for (int n = first; n < region->nodes.count; n++) {
        ir_node *node = region->nodes.at[n];
        bool is_late = node == permute || holds_any(&late_values, node->operands) ||
                       holds_any(&late_values, ir_captures(memory, node)) ||
                       (has_late_effect && ir_has_effect(node));
        if (!is_late) {
            PUSH(memory, early, node);
            continue;
        }
        PUSH(memory, late, node);
        has_late_effect |= ir_has_effect(node);
        EACH (i, node->results)
            *table_slot(&late_values, &node->results.at[i]->id, sizeof(int)) = node;
    }
    if (holds_any(&late_values, IR_VALUES(x))) return false;
    permute->operands.at = COPY_ARRAY(memory, ir_value *, (void *)&x, 1);
    EACH (i, early) region->nodes.at[first + i] = early.at[i];
    EACH (i, late) region->nodes.at[first + early.count + i] = late.at[i];
    return true;
}
