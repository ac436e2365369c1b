/* The region of a weft.attention, as passes along the rows of a block. A pass ends where a total is
 * needed. What comes from scores and is needed by a later pass is kept in the block's buffers, each
 * of which is used again once its value is dead; all else is computed again. */
#include "codegen/cpu/attention/writer.h"

#include "codegen/math/elementwise.h"
#include "support/integer.h"

#include <math.h>
#include <string.h>

enum {
    SOURCE_PASS = -1,
    NOT_COMPUTED = -2,
    LONGEST_SUM = 16384, /* columns that are added up in one chain, which bounds its error */
};

typedef struct {
    const ir_value *value;
    const attention_input *input;
    int sink;       /* of a total; otherwise -1 */
    int level;      /* the first pass that could compute it */
    bool is_scored; /* it comes from a score of the same pair */
    int first_pass, last_pass;
    k_value *buffer;
} scalar_note;

struct pass_writer {
    int first_id, count;
    scalar_note *notes;
    int pass_count;
    LIST(k_value *) buffers;
    k_value *totals; /* scratch, as [sink, row] */
    /* Where the code is. */
    int pass;
    k_value *row_in_block;
    affine row, column;
    k_value **row_totals; /* by sink */
    k_value **elements;   /* by note */
};

typedef struct {
    k_value *partial;  /* a variable: a sum, or the key of a maximum */
    k_value *finished; /* of a long sum: what the earlier chains gave */
} accumulator;

static scalar_note *note_of(const pass_writer *p, const ir_value *value) {
    ENSURE(value->id >= p->first_id && value->id < p->first_id + p->count);
    return &p->notes[value->id - p->first_id];
}

static int level_of(const attention_writer *w, const ir_value *value) {
    scalar_note *note = note_of(w->passes, value);
    if (note->level >= 0) return note->level;
    int level = note->sink < 0 ? 0 : level_of(w, w->op.sinks.at[note->sink].term) + 1;
    for (int i = 0; value->node && i < value->node->operands.count; i++)
        level = (int)max_i64(level, level_of(w, value->node->operands.at[i]));
    return note->level = level;
}

static int pass_of(const attention_writer *w, const attention_sink *sink) {
    return sink_reduces(sink->kind) ? level_of(w, sink->term) : w->passes->pass_count - 1;
}

static void need(pass_writer *p, const ir_value *value, int pass) {
    scalar_note *note = note_of(p, value);
    if (!note->is_scored) return;
    note->last_pass = (int)max_i64(note->last_pass, pass);
    if (note->first_pass != NOT_COMPUTED) return;
    note->first_pass = pass;
    EACH (i, value->node->operands) need(p, value->node->operands.at[i], pass);
}

static void note_scalars(attention_writer *w) {
    pass_writer *p = w->passes;
    const ir_region *region = w->op.region;
    p->first_id = region->parameters.at[0]->id;
    p->count = region->parameters.count + region->nodes.count;
    p->notes = NEW_ARRAY(w->k->memory, scalar_note, p->count);
    for (int i = 0; i < p->count; i++) {
        int node = i - region->parameters.count;
        const ir_value *value =
            node < 0 ? region->parameters.at[i] : region->nodes.at[node]->results.at[0];
        scalar_note *note = note_of(p, value);
        *note = (scalar_note){value, .sink = -1, .level = -1, .first_pass = NOT_COMPUTED,
                              .last_pass = NOT_COMPUTED};
        note->is_scored = i < w->op.sources.count;
        if (note->is_scored) note->first_pass = SOURCE_PASS;
        for (int j = 0; value->node && j < value->node->operands.count; j++)
            note->is_scored |= note_of(p, value->node->operands.at[j])->is_scored;
    }
    EACH (i, w->op.inputs) note_of(p, w->op.inputs.at[i].element)->input = &w->op.inputs.at[i];
    EACH (i, w->op.sinks)
        if (w->op.sinks.at[i].total) note_of(p, w->op.sinks.at[i].total)->sink = i;
}

/* A pass loads all that it needs of a vector before it stores any, so it may write where it reads.
 */
static void assign_buffers(attention_writer *w) {
    pass_writer *p = w->passes;
    int *busy_until = NEW_ARRAY(w->k->memory, int, p->count);
    for (int pass = SOURCE_PASS; pass < p->pass_count; pass++)
        for (scalar_note *note = p->notes; note < p->notes + p->count; note++) {
            bool is_kept = note->last_pass > pass || pass == SOURCE_PASS;
            if (note->first_pass != pass || !is_kept) continue;
            int buffer = 0;
            while (buffer < p->buffers.count && busy_until[buffer] > pass) buffer++;
            if (buffer == p->buffers.count)
                PUSH(w->k->memory, p->buffers,
                     scratch_for(w, w->plan.block_rows * w->score_stride));
            note->buffer = p->buffers.at[buffer];
            busy_until[buffer] = (int)max_i64(note->last_pass, 0);
        }
}

void plan_passes(attention_writer *w) {
    pass_writer *p = w->passes = NEW(w->k->memory, pass_writer);
    note_scalars(w);
    EACH (i, w->op.sinks)
        p->pass_count = (int)max_i64(p->pass_count, level_of(w, w->op.sinks.at[i].term) + 1);
    for (int pass = 0; pass < p->pass_count; pass++)
        EACH (i, w->op.sinks)
            if (pass_of(w, &w->op.sinks.at[i]) == pass) need(p, w->op.sinks.at[i].term, pass);
    EACH (i, w->op.sinks) {
        if (sink_reduces(w->op.sinks.at[i].kind)) continue;
        scalar_note *term = note_of(p, w->op.sinks.at[i].term);
        if (!term->is_scored) term->first_pass = p->pass_count - 1;
        term->last_pass = p->pass_count;
    }
    assign_buffers(w);
    p->totals = scratch_for(w, w->op.sinks.count * w->plan.block_rows);
    p->row_totals = NEW_ARRAY(w->k->memory, k_value *, w->op.sinks.count);
    p->elements = NEW_ARRAY(w->k->memory, k_value *, p->count);
}

k_value *block_buffer(const attention_writer *w, const ir_value *scalar) {
    return note_of(w->passes, scalar)->buffer;
}

static k_address kept_address(attention_writer *w, const scalar_note *note) {
    const pass_writer *p = w->passes;
    index_space *space = &w->e->space;
    affine start = affine_add_scaled(space, p->column, affine_lane(space, w->plan.lanes), -1);
    k_value *row = k_advance(w->op.dtype, note->buffer, times(p->row_in_block, w->score_stride));
    return vector_at(w, row, affine_emit(space, start, WF_I64));
}

static k_address total_address(const attention_writer *w, int sink) {
    k_value *offset = k_add(w->passes->row_in_block, index_constant(w, sink * w->plan.block_rows));
    return (k_address){w->passes->totals, offset, NULL, 1, 1};
}

static k_value *element_of(attention_writer *w, const ir_value *value) {
    pass_writer *p = w->passes;
    const scalar_note *note = note_of(p, value);
    k_value **known = &p->elements[note - p->notes];
    if (*known) return *known;
    if (note->buffer && note->is_scored && note->first_pass < p->pass)
        return *known = emit_convert(k_load(w->op.dtype, kept_address(w, note)), value->type.dtype);
    if (note->sink >= 0) return p->row_totals[note->sink];
    if (note->input)
        return evaluate(w->e, note->input->array, (affine[]){w->batch, p->row, p->column}, NULL);
    if (ir_is(value, IR_CONSTANT)) return evaluate(w->e, value, NULL, NULL);
    k_value *operands[3] = {0};
    EACH (i, value->node->operands) operands[i] = element_of(w, value->node->operands.at[i]);
    return *known = emit_elementwise(value->node, operands);
}

static void forget_elements(pass_writer *p) {
    memset((void *)p->elements, 0, (size_t)p->count * sizeof(k_value *));
}

static bool reduces_in_pass(const attention_writer *w, int sink) {
    const attention_sink *own = &w->op.sinks.at[sink];
    return sink_reduces(own->kind) && pass_of(w, own) == w->passes->pass;
}

static k_value *neutral_of(const attention_writer *w, sink_kind kind) {
    return k_float(w->k, w->op.dtype, kind == SINK_SUM ? 0 : -(double)INFINITY);
}

/* A maximum is sought among integers, so that a step does not wait long for the one before. This
 * turns a float's bits into an integer of the same order, and back. */
static k_value *ordered_bits(k_value *bits) {
    kernel *k = bits->owner;
    int width = 8 * dtype_size(bits->dtype);
    k_value *sign = k_binary(K_SHIFT_RIGHT, bits, k_int(k, bits->dtype, width - 1));
    return k_xor(bits, k_and(sign, k_int(k, bits->dtype, INT64_MAX >> (64 - width))));
}

/* A NaN of either sign has the highest. */
static k_value *key_of(k_value *x) {
    wf_dtype dtype = dtype_of(KIND_SIGNED, dtype_size(x->dtype));
    k_value *highest = k_int(x->owner, dtype, INT64_MAX >> (64 - 8 * dtype_size(dtype)));
    return k_select(k_compare(IR_NE, x, x), highest, ordered_bits(k_bitcast(x, dtype)));
}

static accumulator begin_total(attention_writer *w, sink_kind kind) {
    k_value *start = neutral_of(w, kind);
    accumulator total = {k_variable(kind == SINK_SUM ? start : key_of(start), w->plan.lanes), NULL};
    if (kind == SINK_SUM && w->op.columns > LONGEST_SUM)
        total.finished = k_variable(start, w->plan.lanes);
    return total;
}

static void combine_into(k_value *variable, k_op op, k_value *x) {
    k_set(variable, k_binary(op, k_get(variable), x));
}

static void accumulate(const accumulator *total, sink_kind kind, k_value *x) {
    if (kind == SINK_SUM)
        combine_into(total->partial, K_ADD, x);
    else
        combine_into(total->partial, K_MAX, key_of(x));
}

static k_value *end_total(const attention_writer *w, const accumulator *total, sink_kind kind) {
    k_value *x = k_get(total->partial);
    if (total->finished) x = k_add(x, k_get(total->finished));
    for (int half = w->plan.lanes / 2; half; half /= 2)
        x = k_binary(kind == SINK_SUM ? K_ADD : K_MAX, k_lane_range(x, 0, half),
                     k_lane_range(x, half, half));
    return kind == SINK_SUM ? x : k_bitcast(ordered_bits(x), w->op.dtype);
}

static void emit_vector(attention_writer *w, affine start, const accumulator *totals) {
    pass_writer *p = w->passes;
    p->column = affine_add_scaled(&w->e->space, start, affine_lane(&w->e->space, w->plan.lanes), 1);
    evaluator_limit_lanes(w->e, p->column, w->op.columns);
    forget_elements(p);
    EACH (i, w->op.sinks) {
        if (!reduces_in_pass(w, i)) continue;
        const attention_sink *sink = &w->op.sinks.at[i];
        accumulate(&totals[i], sink->kind,
                   k_select(w->e->lane_mask, element_of(w, sink->term), neutral_of(w, sink->kind)));
    }
    k_value **kept = NEW_ARRAY(w->k->memory, k_value *, p->count);
    for (int i = 0; i < p->count; i++)
        if (p->notes[i].buffer && p->notes[i].first_pass == p->pass)
            kept[i] = emit_convert(element_of(w, p->notes[i].value), w->op.dtype);
    for (int i = 0; i < p->count; i++)
        if (kept[i]) k_store(kept_address(w, &p->notes[i]), kept[i]);
    evaluator_use_all_lanes(w->e);
}

static void emit_whole_vectors(attention_writer *w, int64_t whole, const accumulator *totals) {
    int lanes = w->plan.lanes;
    span part = {rounded_down(w->columns.first, lanes),
                 k_min(w->columns.end, index_constant(w, whole))};
    bool is_long = w->op.columns > LONGEST_SUM;
    if (is_long) {
        k_value *start = k_for(rounded_down(part.first, LONGEST_SUM), part.end, LONGEST_SUM);
        part = (span){k_max(part.first, start),
                      k_min(part.end, k_add(start, index_constant(w, LONGEST_SUM)))};
    }
    emit_vector(w, index_up_to(w, k_for(part.first, part.end, lanes), whole - lanes), totals);
    k_end(w->k);
    if (!is_long) return;
    EACH (i, w->op.sinks) {
        if (!totals[i].finished) continue;
        combine_into(totals[i].finished, K_ADD, k_get(totals[i].partial));
        k_set(totals[i].partial, neutral_of(w, SINK_SUM));
    }
    k_end(w->k);
}

/* The rows that fill up a block repeat its last. */
static void open_rows(attention_writer *w, span rows) {
    pass_writer *p = w->passes;
    p->row_in_block = k_for(rows.first, rows.end, 1);
    k_value *row = k_min(k_add(w->first_row, p->row_in_block), index_constant(w, w->op.rows - 1));
    p->row = index_up_to(w, row, w->op.rows - 1);
    EACH (i, w->op.sinks) p->row_totals[i] = k_load(w->op.dtype, total_address(w, i));
}

static void emit_pass(attention_writer *w, span rows) {
    pass_writer *p = w->passes;
    open_rows(w, rows);
    accumulator *totals = NEW_ARRAY(w->k->memory, accumulator, w->op.sinks.count);
    EACH (i, w->op.sinks)
        if (reduces_in_pass(w, i)) totals[i] = begin_total(w, w->op.sinks.at[i].kind);
    int64_t whole = w->op.columns / w->plan.lanes * w->plan.lanes;
    if (whole) emit_whole_vectors(w, whole, totals);
    if (whole < w->op.columns) {
        k_if(k_compare(IR_GT, w->columns.end, index_constant(w, whole)), false);
        emit_vector(w, affine_constant(whole), totals);
        k_end(w->k);
    }
    affine offset = affine_add_scaled(&w->e->space, p->row, w->batch, w->op.rows);
    EACH (i, w->op.sinks) {
        if (!reduces_in_pass(w, i)) continue;
        k_value *total = end_total(w, &totals[i], w->op.sinks.at[i].kind);
        k_store(total_address(w, i), total);
        k_if(k_compare(IR_LT, p->row_in_block, w->row_count), false);
        store_element(w->e, w->op.sinks.at[i].result, offset, total);
        k_end(w->k);
    }
    k_end(w->k);
}

/* As many rows as stay in L1 go through a pass together, so that the next need not wait for the
 * lanes of a total to be folded. */
void emit_passes(attention_writer *w) {
    pass_writer *p = w->passes;
    int64_t row_bytes = w->score_stride * dtype_size(w->op.dtype) * p->buffers.count;
    int64_t together = max_i64(w->k->target->costs.block.block_bytes / row_bytes, 1);
    k_value *first = k_for(index_constant(w, 0), w->filled_count, together);
    span rows = {first, k_min(k_add(first, index_constant(w, together)), w->filled_count)};
    for (p->pass = 0; p->pass < p->pass_count; p->pass++) emit_pass(w, rows);
    k_end(w->k);
}

span needed_columns(attention_writer *w) {
    k_value *zero = index_constant(w, 0), *all = index_constant(w, w->op.columns);
    span needed = {k_variable(all, 1), k_variable(zero, 1)};
    open_rows(w, (span){zero, w->row_count});
    forget_elements(w->passes);
    combine_into(needed.first, K_MIN, k_convert(element_of(w, w->op.first), WF_I64));
    combine_into(needed.end, K_MAX, k_convert(element_of(w, w->op.end), WF_I64));
    k_end(w->k);
    combine_into(needed.end, K_MIN, all);
    k_set(needed.first, k_min(k_max(k_get(needed.first), zero), k_get(needed.end)));
    return needed;
}

k_value *needs_all_columns(attention_writer *w) {
    k_value *is_exact = k_variable(k_int(w->k, WF_BOOL, 1), 1);
    open_rows(w, (span){index_constant(w, 0), w->row_count});
    forget_elements(w->passes);
    k_set(is_exact, k_and(k_get(is_exact), element_of(w, w->op.is_exact)));
    k_end(w->k);
    return k_not(k_get(is_exact));
}
