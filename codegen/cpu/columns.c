/* Joins many narrow matrices side by side. Each is computed with its rows along the lanes, and the
 * columns of a group of rows are then transposed into place. */
#include "codegen/cpu/cpu.h"

#include "support/integer.h"

static int group_rows(const codegen_target *target, wf_dtype dtype) {
    int size = dtype_size(dtype);
    return (size < 4 ? LOCAL_SHUFFLE_BYTES : target->vector_bytes) / size;
}

static demand wants(const ir_node *node, int position) {
    (void)node, (void)position;
    return WANTED_ONCE;
}

static void describe(stage *s) {
    s->domain = ir_shape(s->node->results.at[0]->type);
}

static k_address column_in(k_value *scratch, k_value *column, int lanes) {
    return k_run(scratch, k_mul(column, k_index(column->owner, lanes)), lanes);
}

static void compute_columns(evaluator *e, k_value *scratch, affine first_row, int lanes) {
    kernel *k = e->k;
    affine rows = affine_add_scaled(&e->space, first_row, affine_lane(&e->space, lanes), 1);
    int64_t start = 0;
    EACH (i, e->stage->node->operands) {
        const ir_value *part = e->stage->node->operands.at[i];
        int64_t width = part->type.dims[1];
        const k_block *outside = k->current;
        k_value *column = width > 1 ? k_for(k_index(k, 0), k_index(k, width), 1) : k_index(k, 0);
        affine index[] = {rows, affine_of(&e->space, column, (interval){0, width - 1})};
        k_store(column_in(scratch, k_add(column, k_index(k, start)), lanes),
                evaluate(e, part, index, NULL));
        k_end_to(k, outside);
        start += width;
    }
}

/* The last square is moved back to end with the row. Rows narrower than one are masked. */
static void store_rows(evaluator *e, k_value *scratch, affine first_row, int lanes) {
    kernel *k = e->k;
    index_space *space = &e->space;
    const ir_value *result = e->stage->node->results.at[0];
    int64_t width = result->type.dims[1];
    int64_t last = max_i64(width - lanes, 0);
    wf_dtype dtype = result->type.dtype == WF_BOOL ? WF_U8 : result->type.dtype;
    k_value *column = k_min(k_for(k_index(k, 0), k_index(k, width), lanes), k_index(k, last));
    k_value *vectors[K_MAX_LANES];
    for (int i = 0; i < lanes; i++) {
        k_value *own = k_add(column, k_index(k, min_i64(i, width - 1)));
        vectors[i] = k_load(dtype, column_in(scratch, own, lanes));
    }
    k_transpose(vectors, lanes);
    affine columns = affine_add_scaled(space, affine_of(space, column, (interval){0, last}),
                                       affine_lane(space, lanes), 1);
    affine offset = affine_add_scaled(space, columns, first_row, width);
    for (int i = 0; i < lanes; i++, offset.constant += width) {
        /* What passes a row's end is overwritten by the rows after it. */
        if (i * width + lanes > lanes * width) evaluator_limit_lanes(e, columns, width);
        store_element(e, result, offset, vectors[i]);
    }
    evaluator_use_all_lanes(e);
    k_end(k);
}

/* The kernel's rows are whole groups. Whoever has the last also takes what is left over, as one
 * more that overlaps it, so that no load needs a mask. */
static stage_kernel emit(arena *memory, const fusion *fused, const stage *s) {
    evaluator *e = evaluator_create(memory, fused, s);
    kernel *k = e->k;
    ir_type type = s->node->results.at[0]->type;
    int lanes = group_rows(fused->target, type.dtype);
    int64_t rows = type.dims[0], groups = rows / lanes;
    k_value *scratch = k_scratch(k, type.dims[1] * lanes * dtype_size(type.dtype));
    k_value *end = k_parameter(k, 1);
    if (rows % lanes)
        end = k_select(k_compare(IR_EQ, end, k_index(k, groups)), k_index(k, groups + 1), end);
    k_value *group = k_for_about(k_parameter(k, 0), end, 1, groups);
    affine first_row =
        affine_scale(&e->space, affine_of(&e->space, group, (interval){0, groups - 1}), lanes, 0);
    if (rows % lanes) {
        k_value *row = k_min(k_mul(group, k_index(k, lanes)), k_index(k, rows - lanes));
        first_row = affine_of(&e->space, row, (interval){0, rows - lanes});
    }
    compute_columns(e, scratch, first_row, lanes);
    store_rows(e, scratch, first_row, lanes);
    k_end(k);
    return cpu_finish(e, groups, 1);
}

const kernel_op cpu_join_columns = {
    .op = IR_JOIN_COLUMNS,
    .wants = wants,
    .describe = describe,
    .emit = emit,
};
