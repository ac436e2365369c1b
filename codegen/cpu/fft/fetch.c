/* Fetches the next tile's share of large arrays while this one is transformed. A tile is read and
 * written in bursts, and often down columns, so the hardware would leave memory idle meanwhile. */
#include "codegen/cpu/fft/tile.h"

#include "support/integer.h"

enum { LINE = 64 }; /* bytes */

static k_value *scaled(k_value *x, int64_t scale) {
    return k_mul(x, k_index(x->owner, scale));
}

static bool comes_from_memory(const evaluator *e, const ir_value *array) {
    const stage *producer = e->fused->facts[array->id].producer;
    if (producer && producer != e->stage && producer->launch == e->stage->launch) return false;
    return !e->fused->facts[array->id].in_block &&
           ir_bytes(array->type) >= e->k->target->costs.nest.cached_array_bytes;
}

/* `runs` is the length of the array's columns, or 0 if a tile has whole rows of it. */
static void add_stream(evaluator *e, fft_tile *tile, const ir_value *array, int64_t runs,
                       k_value *number) {
    if (!comes_from_memory(e, array)) return;
    fft_step step = step_of(e->stage->node);
    int64_t slab = ir_bytes(array->type) / step.outer;
    int64_t across = ceil_divide(step.inner, tile->lanes);
    k_value *next = k_add(number, k_index(e->k, step.inner == 1 ? tile->lanes : 1));
    fetched_stream stream = {evaluator_buffer(e, array), .runs_a_point = 1};
    if (step.inner == 1) {
        stream.start = scaled(next, slab);
        stream.stride = stream.run = ceil_divide(slab * tile->lanes, tile->points);
    } else {
        /* Of a small slab, the same share of the following one is fetched, but in order. */
        bool is_small = runs && slab <= e->k->target->costs.nest.cached_columns_bytes / 2;
        if (is_small) next = k_add(number, k_index(e->k, across));
        k_value *outer = k_div(next, k_index(e->k, across));
        int64_t share = slab / step.inner * tile->lanes;
        stream.stride = stream.run = ceil_divide(share, tile->points);
        if (runs && !is_small) {
            stream.stride = slab / runs;
            stream.run = share = share / runs;
            stream.runs_a_point = max_i64(runs / tile->points, 1);
        }
        stream.start =
            k_add(scaled(outer, slab), scaled(k_sub(next, scaled(outer, across)), share));
    }
    PUSH(e->k->memory, tile->streams, stream);
}

/* An input with one or two numbers for each of the operand's is taken to be in the same order. A
 * wrong guess costs only time. */
void tile_choose_streams(evaluator *e, fft_tile *tile, k_value *number) {
    const ir_node *node = e->stage->node;
    ir_type given = node->operands.at[0]->type;
    EACH (i, e->stage->inputs) {
        const ir_value *input = e->stage->inputs.at[i];
        int64_t elements = ir_elements(input->type);
        if (elements == ir_elements(given) || elements == 2 * ir_elements(given))
            add_stream(e, tile, input, given.dims[1], number);
    }
    fft_step step = step_of(node);
    int64_t runs = step.is_real && step.sign > 0 ? step.length : step_slots(step) / 2;
    add_stream(e, tile, node->results.at[0], step.transposes ? 0 : runs, number);
}

void tile_fetch(const fft_tile *tile, k_value *first_point, int64_t points) {
    if (!tile->streams.count) return;
    kernel *k = tile->k;
    k_value *point = k_add(first_point, k_for(k_index(k, 0), k_index(k, points), 1));
    EACH (i, tile->streams) {
        fetched_stream stream = tile->streams.at[i];
        k_value *byte = k_add(stream.start, scaled(point, stream.runs_a_point * stream.stride));
        for (int64_t run = 0; run < stream.runs_a_point; run++)
            for (int64_t at = 0; at < stream.run; at += LINE)
                k_prefetch(2, WF_U8, stream.buffer,
                           k_add(byte, k_index(k, run * stream.stride + at)));
    }
    k_end(k);
}
