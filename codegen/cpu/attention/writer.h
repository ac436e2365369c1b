/* The kernel of a weft.attention on a CPU, while it is written.
 *
 * It takes a block of rows at a time, over the columns that any of them needs. Products fill the
 * block's scores in scratch, passes along each row turn those into the sinks' terms in place, and
 * products take the terms from there. So memory is linear in the length of a row. */
#ifndef WEFT_CODEGEN_CPU_ATTENTION_WRITER_H
#define WEFT_CODEGEN_CPU_ATTENTION_WRITER_H

#include "codegen/attention/attention.h"
#include "codegen/cpu/cpu.h"

/* Of a product's sums in registers. */
typedef struct {
    int height, vectors;
} tile_shape;

typedef struct {
    int lanes;
    int row_granule; /* a block is filled up to a multiple, so that tiles divide it */
    int64_t block_rows;
    int64_t blocks; /* in each part of the rows of a matrix of the batch */
    /* A part has its own sums for a product over rows, so that threads can share one matrix. */
    int64_t parts;
    tile_shape score_tile; /* a panel of keys is as wide */
} attention_plan;

attention_plan plan_attention(const attention *op, const codegen_target *target);

/* For a product over columns, or over rows, whose result is that wide. */
tile_shape row_product_tile(const attention_plan *plan, const codegen_target *target,
                            int64_t width);
tile_shape column_product_tile(const attention_plan *plan, const codegen_target *target,
                               int64_t width);

/* Gives products over rows their results as [batch, parts, columns, width], in whole tiles. */
ir_rule prepare_attention;

typedef struct {
    k_value *first, *end;
} span;

/* Elements at offset + line * line_step + depth * depth_step of a buffer. */
typedef struct {
    k_value *buffer, *offset;
    int64_t line_step, depth_step;
} matrix;

/* A factor's copy in scratch. */
typedef struct {
    const ir_value *factor;
    bool is_in_panels; /* as [panel, depth, column]; otherwise as [line, depth] */
    int64_t depth;     /* with zeros up to whole tiles */
    k_value *buffer;
    span held; /* of a factor of the columns that is kept between blocks: variables */
} packed_factor;

typedef struct pass_writer pass_writer;

typedef struct {
    evaluator *e;
    kernel *k;
    attention op;
    attention_plan plan;
    affine batch;
    k_value *part;
    k_value *first_row, *row_count, *filled_count; /* the last with the rows that fill it up */
    span columns;
    int64_t score_stride; /* from a row of the block's scores or terms to the next */
    LIST(packed_factor) row_factors, column_factors;
    pass_writer *passes;
} attention_writer;

static inline k_value *index_constant(const attention_writer *w, int64_t number) {
    return k_index(w->k, number);
}

static inline k_value *times(k_value *x, int64_t factor) {
    return k_mul(x, k_index(x->owner, factor));
}

/* Of an index that is not negative. */
static inline k_value *rounded_down(k_value *x, int64_t multiple) {
    if (!(multiple & (multiple - 1))) return k_and(x, k_index(x->owner, -multiple));
    k_value *divisor = k_int(x->owner, WF_U64, multiple);
    return times(k_bitcast(k_div(k_bitcast(x, WF_U64), divisor), WF_I64), multiple);
}

static inline affine index_up_to(const attention_writer *w, k_value *x, int64_t highest) {
    return affine_of(&w->e->space, x, (interval){0, highest});
}

static inline k_value *scratch_for(const attention_writer *w, int64_t elements) {
    return k_scratch(w->k, elements * dtype_size(w->op.dtype));
}

static inline k_address vector_at(const attention_writer *w, k_value *buffer, k_value *offset) {
    return (k_address){buffer, offset, NULL, 1, w->plan.lanes};
}

static inline affine plus(affine x, int64_t amount) {
    x.constant += amount;
    return x;
}

/* Either may be NULL, for 0. */
static inline matrix moved(matrix x, k_value *line, k_value *depth) {
    if (line) x.offset = k_add(x.offset, times(line, x.line_step));
    if (depth) x.offset = k_add(x.offset, times(depth, x.depth_step));
    return x;
}

/* The constant part goes last, where it becomes a part of the instruction. */
static inline k_address address_in(const attention_writer *w, matrix x, int64_t line,
                                   int64_t depth) {
    return vector_at(w, k_advance(w->op.dtype, x.buffer, x.offset),
                     index_constant(w, line * x.line_step + depth * x.depth_step));
}

/* ---- factors.c ---- */

/* A vector of a factor's line from that depth, with zeros past its end. Lines past the last repeat
 * it. */
k_value *factor_vector(attention_writer *w, const ir_value *factor, affine line, affine depth);

/* Makes room for the copies of factors. It comes before the loop over blocks, and forgets all. */
void begin_packing(attention_writer *w);
void pack_rows(attention_writer *w);
matrix packed_rows(const attention_writer *w, const ir_value *factor);

/* NULL if the factor is read where it lies. */
const packed_factor *packing_of_columns(const attention_writer *w, const ir_value *factor,
                                        bool is_in_panels);

/* Packs what is not held of a panel, or of a chunk of columns, which starts at `origin`. The matrix
 * has the columns of a panel from 0, and those of a chunk by their own numbers. */
matrix pack_columns(attention_writer *w, const packed_factor *packed, k_value *origin, span wanted);

/* After all the block's columns have been packed. */
void note_packed(attention_writer *w, const packed_factor *packed);

enum { CHUNK_COLUMNS = 128 }; /* whose values stay in L1 while all of a block's tiles read them */

/* ---- products.c ---- */

void emit_scores(attention_writer *w, const attention_source *source, k_value *scores);
void emit_row_product(attention_writer *w, const attention_sink *sink, k_value *terms);
void emit_column_product(attention_writer *w, const attention_sink *sink, k_value *terms);
void clear_column_product(attention_writer *w, const attention_sink *sink);

/* ---- passes.c ---- */

void plan_passes(attention_writer *w);

/* Where a score, or a product's term, lies in scratch. */
k_value *block_buffer(const attention_writer *w, const ir_value *scalar);

/* Stores the totals, and leaves the products' terms. */
void emit_passes(attention_writer *w);

/* The columns that any of the block's rows needs, as variables. */
span needed_columns(attention_writer *w);

/* Whether the op's `is_exact` is false for any of the block's rows. */
k_value *needs_all_columns(attention_writer *w);

#endif
