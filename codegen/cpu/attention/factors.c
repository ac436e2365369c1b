/* Reads attention's factors, and copies them to scratch as the products want them. Columns are
 * copied as blocks come to need them, so those that no row sees are never read. */
#include "codegen/cpu/attention/writer.h"

#include "codegen/math/elementwise.h"
#include "support/integer.h"

enum {
    FEW_ROWS = 6,             /* that would not repay a copy of the columns; Zen 5, depth of 64 */
    MOST_KEPT_BYTES = 4 << 20 /* of one factor's copy, in each thread */
};

static int64_t lines_of(const ir_value *factor) {
    return factor->type.dims[1];
}

static int64_t depth_of(const ir_value *factor) {
    return factor->type.dims[2];
}

/* Whether neighbouring lines are neighbours in memory, as in keys that are stored transposed. */
static bool lies_across_lines(attention_writer *w, const ir_value *factor) {
    affine line = index_up_to(w, k_unknown(w->k, 2 * w->k->value_count), lines_of(factor) - 1);
    affine depth = index_up_to(w, k_unknown(w->k, 2 * w->k->value_count), depth_of(factor) - 1);
    int first = w->e->accesses.count;
    evaluate(w->e, factor, (affine[]){w->batch, line, depth}, NULL);
    const memory_access *largest = NULL; /* others may be of a bias or a mask */
    for (int i = first; i < w->e->accesses.count; i++) {
        const memory_access *access = &w->e->accesses.at[i];
        if (!largest || ir_elements(access->value->type) > ir_elements(largest->value->type))
            largest = access;
    }
    return largest && affine_step(largest->offset, line) == 1;
}

/* The same index, but at most `highest`. */
static affine limited(attention_writer *w, affine index, int64_t highest) {
    if (affine_range(index).high <= highest) return index;
    k_value *x = k_min(affine_emit(&w->e->space, index, WF_I64), index_constant(w, highest));
    return index_up_to(w, x, highest);
}

/* Lanes lie along that dimension from `start`, which is a multiple of their number. They are zero
 * past its end, and past the other dimension's end its last line is repeated. */
static k_value *vector_along(attention_writer *w, const ir_value *factor, int along, affine start,
                             affine other) {
    index_space *space = &w->e->space;
    int lanes = w->plan.lanes;
    int64_t size = factor->type.dims[along];
    k_value *is_real = affine_within(space, start, 0, size);
    affine index[3] = {w->batch};
    index[along] = affine_add_scaled(space, limited(w, start, round_up(size, lanes) - lanes),
                                     affine_lane(space, lanes), 1);
    index[3 - along] = limited(w, other, factor->type.dims[3 - along] - 1);
    evaluator_limit_lanes(w->e, index[along], size);
    is_real = k_and(is_real, w->e->lane_mask);
    k_value *x = emit_convert(evaluate(w->e, factor, index, NULL), w->op.dtype);
    evaluator_use_all_lanes(w->e);
    return k_splat(k_select(is_real, x, k_float(w->k, w->op.dtype, 0)), lanes);
}

k_value *factor_vector(attention_writer *w, const ir_value *factor, affine line, affine depth) {
    return vector_along(w, factor, 2, depth, line);
}

/* Copies lines, all of which are below `limit`. Where vectors lie across lines, on either side, the
 * copy starts and ends at multiples of their length. */
static void pack(attention_writer *w, const packed_factor *packed, span lines, int64_t limit,
                 matrix to) {
    int lanes = w->plan.lanes;
    bool reads_across = lies_across_lines(w, packed->factor), writes_across = packed->is_in_panels;
    bool transposes = reads_across != writes_across;
    int line_step = reads_across || writes_across ? lanes : 1;
    int depth_step = reads_across && writes_across ? 1 : lanes;
    const k_block *outside = w->k->current;
    k_value *first_line = k_for(rounded_down(lines.first, line_step), lines.end, line_step);
    k_value *first_depth =
        k_for(index_constant(w, 0), index_constant(w, packed->depth), depth_step);
    affine line = index_up_to(w, first_line, round_up(limit, line_step) - line_step);
    affine depth = index_up_to(w, first_depth, packed->depth - depth_step);
    k_value *vectors[K_MAX_LANES];
    int count = transposes ? lanes : 1;
    for (int i = 0; i < count; i++)
        vectors[i] = reads_across ? vector_along(w, packed->factor, 1, line, plus(depth, i))
                                  : factor_vector(w, packed->factor, plus(line, i), depth);
    if (transposes) k_transpose(vectors, lanes);
    to = moved(to, first_line, first_depth);
    for (int i = 0; i < count; i++)
        k_store(writes_across ? address_in(w, to, 0, i) : address_in(w, to, i, 0), vectors[i]);
    k_end_to(w->k, outside);
}

static int64_t panel_width(const attention_writer *w) {
    return (int64_t)w->plan.score_tile.vectors * w->plan.lanes;
}

/* There is room on both sides for the lines that pack rounds the block out to. */
static void add_row_factor(attention_writer *w, const ir_value *factor) {
    EACH (i, w->row_factors)
        if (w->row_factors.at[i].factor == factor) return;
    int lanes = w->plan.lanes;
    tile_shape tile = column_product_tile(&w->plan, w->k->target, depth_of(factor));
    int64_t depth = round_up(depth_of(factor), (int64_t)tile.vectors * lanes);
    k_value *buffer = scratch_for(w, (w->plan.block_rows + 2 * (int64_t)lanes) * depth);
    PUSH(w->k->memory, w->row_factors,
         (packed_factor){.factor = factor, .depth = depth, .buffer = buffer});
}

static void add_column_factor(attention_writer *w, const ir_value *factor, bool is_in_panels) {
    if (packing_of_columns(w, factor, is_in_panels)) return;
    if (w->plan.block_rows <= FEW_ROWS && !lies_across_lines(w, factor)) return;
    int64_t vectors = 1, lines = panel_width(w);
    if (!is_in_panels) {
        vectors = row_product_tile(&w->plan, w->k->target, depth_of(factor)).vectors;
        lines = CHUNK_COLUMNS;
    }
    packed_factor packed = {.factor = factor,
                            .is_in_panels = is_in_panels,
                            .depth = round_up(depth_of(factor), vectors * w->plan.lanes)};
    int64_t all = round_up(w->op.columns, lines) * packed.depth;
    bool is_kept = w->plan.blocks > 1 && all * dtype_size(w->op.dtype) <= MOST_KEPT_BYTES;
    packed.buffer = scratch_for(w, is_kept ? all : lines * packed.depth);
    if (is_kept)
        packed.held =
            (span){k_variable(index_constant(w, 0), 1), k_variable(index_constant(w, 0), 1)};
    PUSH(w->k->memory, w->column_factors, packed);
}

void begin_packing(attention_writer *w) {
    EACH (i, w->op.sources) {
        add_row_factor(w, w->op.sources.at[i].rows);
        add_column_factor(w, w->op.sources.at[i].columns, true);
    }
    EACH (i, w->op.sinks) {
        const attention_sink *sink = &w->op.sinks.at[i];
        if (sink->kind == SINK_ROW_PRODUCT) add_column_factor(w, sink->factor, false);
        if (sink->kind == SINK_COLUMN_PRODUCT) add_row_factor(w, sink->factor);
    }
}

matrix packed_rows(const attention_writer *w, const ir_value *factor) {
    const packed_factor *packed = w->row_factors.at;
    while (packed->factor != factor) packed++;
    return (matrix){packed->buffer, index_constant(w, w->plan.lanes * packed->depth), packed->depth,
                    1};
}

void pack_rows(attention_writer *w) {
    EACH (i, w->row_factors) {
        matrix to = packed_rows(w, w->row_factors.at[i].factor);
        to.offset = k_sub(to.offset, times(w->first_row, to.line_step));
        span lines = {w->first_row, k_add(w->first_row, w->filled_count)};
        pack(w, &w->row_factors.at[i], lines, round_up(w->op.rows, w->plan.row_granule), to);
    }
}

const packed_factor *packing_of_columns(const attention_writer *w, const ir_value *factor,
                                        bool is_in_panels) {
    EACH (i, w->column_factors) {
        const packed_factor *packed = &w->column_factors.at[i];
        if (packed->factor == factor && packed->is_in_panels == is_in_panels) return packed;
    }
    return NULL;
}

matrix pack_columns(attention_writer *w, const packed_factor *packed, k_value *origin,
                    span wanted) {
    matrix to = {packed->buffer, index_constant(w, 0), packed->depth, 1};
    if (packed->held.first) {
        k_value *starts_in_held = k_compare(IR_GE, wanted.first, k_get(packed->held.first));
        wanted.first =
            k_select(starts_in_held, k_max(wanted.first, k_get(packed->held.end)), wanted.first);
        wanted.end =
            k_select(k_compare(IR_LT, wanted.first, wanted.end), wanted.end, index_constant(w, 0));
    }
    k_value *place = packed->held.first ? times(origin, packed->depth) : index_constant(w, 0);
    if (packed->is_in_panels) to = (matrix){packed->buffer, NULL, 1, panel_width(w)};
    to.offset = k_sub(place, times(origin, to.line_step));
    pack(w, packed, wanted, round_up(w->op.columns, packed->is_in_panels ? panel_width(w) : 1), to);
    if (packed->is_in_panels) to.offset = place;
    return to;
}

void note_packed(attention_writer *w, const packed_factor *packed) {
    if (!packed || !packed->held.first) return;
    span done = w->columns;
    if (packed->is_in_panels) {
        int64_t width = panel_width(w);
        done.first = rounded_down(done.first, width);
        done.end = rounded_down(k_add(done.end, index_constant(w, width - 1)), width);
    }
    k_set(packed->held.first, done.first);
    k_set(packed->held.end, done.end);
}
