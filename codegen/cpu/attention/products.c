/* Attention's products: register tiles in which an element of one side multiplies vectors of the
 * other, and for a few rows, scores that are summed along the keys where those lie. */
#include "codegen/cpu/attention/writer.h"

#include "support/integer.h"

enum { MOST_SUMS = 32 }; /* registers */

typedef struct {
    tile_shape shape;
    matrix left;  /* its lines are the tile's, from 0 */
    matrix right; /* its lines are the steps of the sum, and its depth lies along the vectors */
    const ir_value *unpacked; /* if not NULL, the right side, from the depth `right.offset` */
    int64_t padded_width;
    span steps;
    matrix out;
    bool adds; /* to what `out` holds */
} tile_product;

static matrix transposed(matrix x) {
    return (matrix){x.buffer, x.offset, x.depth_step, x.line_step};
}

static k_value *right_vector(attention_writer *w, const tile_product *p, k_value *step,
                             int vector) {
    int64_t depth = (int64_t)vector * w->plan.lanes;
    if (!p->unpacked)
        return k_load(w->op.dtype, address_in(w, moved(p->right, step, NULL), 0, depth));
    int64_t last_tile = p->padded_width - (int64_t)p->shape.vectors * w->plan.lanes;
    return factor_vector(w, p->unpacked, index_up_to(w, step, w->op.columns - 1),
                         plus(index_up_to(w, p->right.offset, last_tile), depth));
}

static void multiply_tile(attention_writer *w, const tile_product *p) {
    int height = p->shape.height, vectors = p->shape.vectors, lanes = w->plan.lanes;
    k_value *sums[MOST_SUMS], *right[MOST_SUMS];
    k_free_registers(w->k);
    for (int i = 0; i < height * vectors; i++)
        sums[i] = k_variable(k_float(w->k, w->op.dtype, 0), lanes);
    k_value *step = k_for(p->steps.first, p->steps.end, 1);
    for (int v = 0; v < vectors; v++) right[v] = right_vector(w, p, step, v);
    for (int line = 0; line < height; line++) {
        k_address element = address_in(w, moved(p->left, NULL, step), line, 0);
        element.lanes = 1;
        k_value *x = k_load(w->op.dtype, element);
        for (int v = 0; v < vectors; v++) {
            k_value *sum = sums[line * vectors + v];
            k_set(sum, k_fma(x, right[v], k_get(sum)));
        }
    }
    k_end(w->k);
    for (int i = 0; i < height * vectors; i++) {
        k_address out = address_in(w, p->out, i / vectors, (int64_t)(i % vectors) * lanes);
        k_value *sum = k_get(sums[i]);
        k_store(out, p->adds ? k_add(k_load(w->op.dtype, out), sum) : sum);
    }
}

/* The product for each tile of those lines of its left side and its result. */
static void multiply_lines(attention_writer *w, tile_product p, span lines) {
    k_value *line = k_for(lines.first, lines.end, p.shape.height);
    p.left = moved(p.left, line, NULL);
    p.out = moved(p.out, line, NULL);
    multiply_tile(w, &p);
    k_end(w->k);
}

/* The same, for each tile's width of the right side. */
static void multiply_across(attention_writer *w, tile_product p, span lines) {
    int64_t width = (int64_t)p.shape.vectors * w->plan.lanes;
    const k_block *outside = w->k->current;
    k_value *depth = index_constant(w, 0);
    if (p.padded_width > width) depth = k_for(depth, index_constant(w, p.padded_width), width);
    p.right = moved(p.right, NULL, depth);
    p.out = moved(p.out, NULL, depth);
    multiply_lines(w, p, lines);
    k_end_to(w->k, outside);
}

static matrix block_matrix(const attention_writer *w, k_value *buffer) {
    return (matrix){buffer, index_constant(w, 0), w->score_stride, 1};
}

static span filled_rows(const attention_writer *w) {
    return (span){index_constant(w, 0), w->filled_count};
}

/* Lane i of the result is the sum of the lanes of vector i of the queue, which has room for as many
 * again. Each step adds neighbouring lanes of two vectors, and puts the result at the back. */
static k_value *sum_each(attention_writer *w, matrix queue) {
    int lanes = w->plan.lanes;
    int64_t even[K_MAX_LANES], odd[K_MAX_LANES];
    for (int64_t lane = 0; lane < lanes; lane++) {
        even[lane] = 2 * lane;
        odd[lane] = 2 * lane + 1;
    }
    k_value *step = k_for(index_constant(w, 0), index_constant(w, lanes - 1), 1);
    k_value *x = k_load(w->op.dtype, address_in(w, moved(queue, times(step, 2), NULL), 0, 0));
    k_value *y = k_load(w->op.dtype, address_in(w, moved(queue, times(step, 2), NULL), 1, 0));
    k_store(address_in(w, moved(queue, step, NULL), lanes, 0),
            k_add(k_shuffle(x, y, lanes, even), k_shuffle(x, y, lanes, odd)));
    k_end(w->k);
    return k_load(w->op.dtype, address_in(w, queue, 2 * lanes - 2, 0));
}

static void scores_along_keys(attention_writer *w, const attention_source *source, matrix scores) {
    int lanes = w->plan.lanes;
    int vectors = (int)ceil_divide(source->rows->type.dims[2], lanes);
    matrix queue = {scratch_for(w, 2 * (int64_t)lanes * lanes), index_constant(w, 0), lanes, 1};
    const k_block *outside = w->k->current;
    k_value *column = k_for(rounded_down(w->columns.first, lanes), w->columns.end, lanes);
    k_value *row = k_for(index_constant(w, 0), w->filled_count, 1);
    k_value **query = NEW_ARRAY(w->k->memory, k_value *, vectors);
    for (int64_t v = 0; v < vectors; v++)
        query[v] = k_load(w->op.dtype, address_in(w, moved(packed_rows(w, source->rows), row, NULL),
                                                  0, v * lanes));
    k_value *lane = k_for(index_constant(w, 0), index_constant(w, lanes), 1);
    affine line = index_up_to(w, k_add(column, lane), round_up(w->op.columns, lanes) - 1);
    k_value *sum = NULL;
    for (int64_t v = 0; v < vectors; v++) {
        k_value *key = factor_vector(w, source->columns, line, affine_constant(v * lanes));
        sum = v ? k_fma(query[v], key, sum) : k_mul(query[v], key);
    }
    k_store(address_in(w, moved(queue, lane, NULL), 0, 0), sum);
    k_end(w->k);
    k_store(address_in(w, moved(scores, row, column), 0, 0), sum_each(w, queue));
    k_end_to(w->k, outside);
}

void emit_scores(attention_writer *w, const attention_source *source, k_value *scores) {
    const packed_factor *keys = packing_of_columns(w, source->columns, true);
    if (!keys) {
        scores_along_keys(w, source, block_matrix(w, scores));
        return;
    }
    int64_t width = (int64_t)w->plan.score_tile.vectors * w->plan.lanes;
    k_value *column = k_for(rounded_down(w->columns.first, width), w->columns.end, width);
    span panel = {column, k_add(column, index_constant(w, width))};
    tile_product product = {
        .shape = w->plan.score_tile,
        .left = packed_rows(w, source->rows),
        .right = transposed(pack_columns(w, keys, column, panel)),
        .steps = {index_constant(w, 0), index_constant(w, source->rows->type.dims[2])},
        .out = moved(block_matrix(w, scores), NULL, column)};
    multiply_lines(w, product, filled_rows(w));
    k_end(w->k);
    note_packed(w, keys);
}

static void clear(attention_writer *w, k_value *buffer, k_value *offset, int64_t elements) {
    k_value *at = k_for(index_constant(w, 0), index_constant(w, elements), w->plan.lanes);
    k_store(vector_at(w, buffer, k_add(offset, at)), k_float(w->k, w->op.dtype, 0));
    k_end(w->k);
}

static void store_rows(attention_writer *w, const ir_value *result, matrix sums) {
    index_space *space = &w->e->space;
    int64_t width = result->type.dims[2], lanes = w->plan.lanes;
    const k_block *outside = w->k->current;
    k_value *row = k_for(index_constant(w, 0), w->row_count, 1);
    k_value *at = k_for(index_constant(w, 0), index_constant(w, width), lanes);
    affine index[] = {w->batch, index_up_to(w, k_add(w->first_row, row), w->op.rows - 1),
                      affine_add_scaled(space, index_up_to(w, at, round_up(width, lanes) - lanes),
                                        affine_lane(space, (int)lanes), 1)};
    evaluator_limit_lanes(w->e, index[2], width);
    store_element(w->e, result, affine_flatten(space, ir_shape(result->type), index),
                  k_load(w->op.dtype, address_in(w, moved(sums, row, at), 0, 0)));
    evaluator_use_all_lanes(w->e);
    k_end_to(w->k, outside);
}

/* Chunks start at multiples of their length, so a sum has the same bits whatever is left out. */
void emit_row_product(attention_writer *w, const attention_sink *sink, k_value *terms) {
    const packed_factor *values = packing_of_columns(w, sink->factor, false);
    int64_t width = sink->factor->type.dims[2];
    tile_product product = {.shape = row_product_tile(&w->plan, w->k->target, width),
                            .left = block_matrix(w, terms),
                            .right = {.offset = index_constant(w, 0), .depth_step = 1},
                            .unpacked = values ? NULL : sink->factor,
                            .adds = true};
    product.padded_width = round_up(width, (int64_t)product.shape.vectors * w->plan.lanes);
    int64_t elements = w->plan.block_rows * product.padded_width;
    product.out = (matrix){scratch_for(w, elements), index_constant(w, 0), product.padded_width, 1};
    clear(w, product.out.buffer, product.out.offset, elements);
    k_value *chunk =
        k_for(rounded_down(w->columns.first, CHUNK_COLUMNS), w->columns.end, CHUNK_COLUMNS);
    product.steps = (span){k_max(chunk, w->columns.first),
                           k_min(k_add(chunk, index_constant(w, CHUNK_COLUMNS)), w->columns.end)};
    if (values) product.right = pack_columns(w, values, chunk, product.steps);
    multiply_across(w, product, filled_rows(w));
    k_end(w->k);
    note_packed(w, values);
    store_rows(w, sink->result, product.out);
}

static matrix part_of_result(attention_writer *w, const ir_value *result) {
    const int64_t *dims = result->type.dims;
    k_value *batch = affine_emit(&w->e->space, w->batch, WF_I64);
    k_value *part = k_add(times(batch, dims[1]), w->part);
    return (matrix){evaluator_buffer(w->e, result), times(part, dims[2] * dims[3]), dims[3], 1};
}

void clear_column_product(attention_writer *w, const attention_sink *sink) {
    matrix sums = part_of_result(w, sink->result);
    clear(w, sums.buffer, sums.offset, sink->result->type.dims[2] * sums.line_step);
}

void emit_column_product(attention_writer *w, const attention_sink *sink, k_value *terms) {
    tile_product product = {
        .shape = column_product_tile(&w->plan, w->k->target, sink->factor->type.dims[2]),
        .left = transposed(block_matrix(w, terms)),
        .right = packed_rows(w, sink->factor),
        .padded_width = sink->result->type.dims[3],
        .steps = {index_constant(w, 0), w->row_count},
        .out = part_of_result(w, sink->result),
        .adds = true};
    span columns = {rounded_down(w->columns.first, product.shape.height), w->columns.end};
    multiply_across(w, product, columns);
}
