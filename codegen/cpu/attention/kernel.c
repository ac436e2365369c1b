/* The loops of attention's kernel, and its entry. The rows that threads share are its blocks. */
#include "codegen/cpu/attention/writer.h"

#include "codegen/fuse/extents.h"
#include "program/program.h"
#include "support/integer.h"

static span all_columns(const attention_writer *w) {
    return (span){index_constant(w, 0), index_constant(w, w->op.columns)};
}

static void emit_terms(attention_writer *w) {
    EACH (i, w->op.sources)
        emit_scores(w, &w->op.sources.at[i], block_buffer(w, w->op.sources.at[i].score));
    emit_passes(w);
}

/* The loop runs a second time, on all columns, if leaving some out turns out not to be exact. */
static void emit_masked_terms(attention_writer *w) {
    span needed = needed_columns(w), all = all_columns(w);
    k_loop(w->k);
    w->columns = (span){k_get(needed.first), k_get(needed.end)};
    emit_terms(w);
    k_leave_unless(k_compare(IR_LT, k_sub(w->columns.end, w->columns.first), all.end));
    k_leave_unless(needs_all_columns(w));
    k_set(needed.first, all.first);
    k_set(needed.end, all.end);
    k_end(w->k);
    w->columns = (span){k_get(needed.first), k_get(needed.end)};
}

static void emit_block(attention_writer *w, k_value *block) {
    int64_t granule = w->plan.row_granule;
    w->first_row = times(block, w->plan.block_rows);
    w->row_count = k_min(index_constant(w, w->plan.block_rows),
                         k_sub(index_constant(w, w->op.rows), w->first_row));
    w->filled_count = rounded_down(k_add(w->row_count, index_constant(w, granule - 1)), granule);
    pack_rows(w);
    w->columns = all_columns(w);
    if (w->op.first)
        emit_masked_terms(w);
    else
        emit_terms(w);
    EACH (i, w->op.sinks) {
        const attention_sink *sink = &w->op.sinks.at[i];
        if (sink->kind == SINK_ROW_PRODUCT) emit_row_product(w, sink, block_buffer(w, sink->term));
        if (sink->kind == SINK_COLUMN_PRODUCT)
            emit_column_product(w, sink, block_buffer(w, sink->term));
    }
}

/* Goes over the call's parts of matrices, and the blocks of each. */
static void emit_parts(attention_writer *w) {
    k_value *begin = k_parameter(w->k, 0), *end = k_parameter(w->k, 1);
    k_value *blocks = index_constant(w, w->plan.blocks), *parts = index_constant(w, w->plan.parts);
    k_value *part = k_for(k_div(begin, blocks),
                          k_div(k_add(end, index_constant(w, w->plan.blocks - 1)), blocks), 1);
    k_value *batch = k_div(part, parts);
    w->batch = index_up_to(w, batch, w->op.batch - 1);
    w->part = k_sub(part, k_mul(batch, parts));
    begin_packing(w);
    EACH (i, w->op.sinks)
        if (w->op.sinks.at[i].kind == SINK_COLUMN_PRODUCT)
            clear_column_product(w, &w->op.sinks.at[i]);
    k_value *origin = k_mul(k_mul(batch, parts), blocks), *start = k_mul(part, blocks);
    k_value *real_blocks = index_constant(w, ceil_divide(w->op.rows, w->plan.block_rows));
    k_value *last = k_min(k_sub(k_min(end, k_add(start, blocks)), origin), real_blocks);
    emit_block(w, k_for(k_sub(k_max(begin, start), origin), last, 1));
    k_end(w->k);
    k_end(w->k);
}

/* Whole panels, and an odd number of cache lines, so that rows fall into different sets. */
static int64_t score_stride(const attention_writer *w) {
    int64_t line = PROGRAM_ALIGNMENT / dtype_size(w->op.dtype);
    int64_t panels = round_up(w->op.columns, (int64_t)w->plan.score_tile.vectors * w->plan.lanes);
    return (ceil_divide(panels, line) | 1) * line;
}

static kernel_rows describe_rows(const attention_writer *w, kernel_rows rows) {
    /* A call packs the keys anew. Threads that would be idle cut the calls smaller even so. */
    enum { ROWS_WORTH_PACKING = 1024, PASS_CYCLES = 16 };
    const attention *op = &w->op;
    double vectors = (double)op->batch * (double)op->rows * (double)op->columns / w->plan.lanes;
    rows.cycles = vectors * (attention_depth(w->e->stage->node) /
                                 w->k->target->costs.tile.multiply_adds_a_cycle +
                             PASS_CYCLES);
    rows.batches = op->batch;
    rows.height = w->plan.block_rows;
    rows.fewest = min_i64(ceil_divide(ROWS_WORTH_PACKING, w->plan.block_rows), w->plan.blocks);
    rows.fewest = clamp_i64(rows.count / w->k->target->costs.chain.rows_to_share, 1, rows.fewest);
    EACH (i, op->sinks) {
        if (op->sinks.at[i].kind != SINK_COLUMN_PRODUCT) continue;
        rows.granule = w->plan.blocks;
        rows.height = 0;
    }
    return rows;
}

static stage_kernel emit_attention(arena *memory, const fusion *fused, const stage *s) {
    evaluator *e = evaluator_create(memory, fused, s);
    attention_writer w = {.e = e, .k = e->k, .op = attention_of(memory, s->node)};
    w.plan = plan_attention(&w.op, fused->target);
    w.score_stride = score_stride(&w);
    plan_passes(&w);
    emit_parts(&w);
    if (w.op.first) k_note(w.k, "masked columns skipped");
    if (!w.column_factors.count) k_note(w.k, "keys read where they lie");
    if (w.plan.parts > 1) k_note(w.k, "rows in parts");
    stage_kernel made = cpu_finish(e, w.op.batch * w.plan.parts * w.plan.blocks, 1);
    made.rows = describe_rows(&w, made.rows);
    return made;
}

/* What has one element for a row is computed outside the loops over columns. A padded factor is
 * computed as it is packed, since storing it would cost its bound. */
static demand attention_wants(const ir_node *node, int position) {
    if (is_masked_to_a_size(node->operands.at[position])) return WANTED_ONCE;
    return node->operands.at[position]->type.rank == 2 ? WANTED_OUTSIDE : WANTED_SHARED;
}

const kernel_op cpu_attention = {
    .op = IR_ATTENTION,
    .prepare = prepare_attention,
    .wants = attention_wants,
    .describe = attention_describe,
    .flops = attention_flops,
    .print = attention_print,
    .emit = emit_attention,
};
