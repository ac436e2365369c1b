/* Prefetches and streaming stores. */
#include "codegen/cpu/streams.h"

#include "support/integer.h"

enum { LINE = 64, PAGE = 4096 }; /* bytes */

static int64_t domain_bytes(const stage *s, wf_dtype dtype) {
    return ir_bytes(ir_tensor(dtype, s->domain));
}

/* A streaming store saves reading the line first, but whoever reads it next goes to memory. It
 * gains nothing on a line that was just read, as an argument updated in place is. */
void choose_streamed_outputs(evaluator *e, const nest *shape) {
    const nest_costs *costs = &e->k->target->costs.nest;
    const stage *s = e->stage;
    const ir_module *module = e->fused->module;
    EACH (i, s->inputs) {
        const ir_value *input = s->inputs.at[i];
        if (!input->node &&
            (input->region != module->main || module->arguments[input->index].donated))
            return;
    }
    EACH (i, s->maps) {
        const ir_value *value = s->maps.at[i];
        int size = dtype_size(value->type.dtype);
        bool is_result = false;
        EACH (j, module->main->results)
            is_result |= ir_bytes(value->type) >= costs->streamed_result_bytes &&
                         stored_origin(module->main->results.at[j]) == value;
        bool fills_lines = shape->lanes * size >= e->k->target->vector_bytes &&
                           (shape->tile == NO_LOOP || shape->vector_side * size >= LINE) &&
                           shape->at[shape->vector].size * size % LINE == 0;
        if (fills_lines && !e->fused->facts[value->id].in_block &&
            (is_result || ir_bytes(value->type) >= costs->streamed_temporary_bytes))
            PUSH(e->k->memory, e->streamed, value);
    }
}

/* Of a launch's stages, the one with the most arithmetic has the most time to hide a fetch in. */
static bool should_fetch(const evaluator *e, const ir_value *value) {
    int64_t large = e->k->target->costs.nest.fetched_array_bytes;
    const stage *s = e->stage;
    const stage *producer = e->fused->facts[value->id].producer;
    if (min_i64(ir_bytes(value->type), domain_bytes(s, value->type.dtype)) < large ||
        (producer && producer->launch == s->launch))
        return false;
    EACH (i, s->launch->stages) {
        const stage *other = s->launch->stages.at[i];
        if (stage_is_light(other) && other->cost > s->cost &&
            value_list_find(other->inputs, value) >= 0)
            return false;
    }
    return true;
}

/* Where the hardware follows each page by itself, one stream is fetched faster as several. This
 * visits the lines of the next few pages in turn; their number is a power of two. */
static k_value *across_pages(k_value *byte, int64_t pages) {
    kernel *k = byte->owner;
    k_value *group = k_add(k_and(byte, k_index(k, -pages * PAGE)), k_index(k, pages * PAGE));
    k_value *page = k_mul(k_and(byte, k_index(k, (pages - 1) * LINE)), k_index(k, PAGE / LINE));
    int shift = __builtin_ctzll((uint64_t)pages);
    k_value *line =
        k_and(k_binary(K_SHIFT_RIGHT, byte, k_index(k, shift)), k_index(k, PAGE - LINE));
    return k_add(group, k_or(page, line));
}

/* How far the value's offset moves for a step of the loop. */
static int64_t step_along(const evaluator *e, nest_loop loop, const ir_value *value) {
    EACH (i, e->stage->analysis->accesses) {
        const memory_access *access = &e->stage->analysis->accesses.at[i];
        if (stored_origin(access->value) == value) return nest_step(e->stage, loop, access->offset);
    }
    return 0;
}

/* The same, from one run of the vector loop to the next. */
static int64_t row_step(const evaluator *e, const nest *shape, const ir_value *value) {
    bool is_column = e->stage->reduced && !shape->at[shape->vector].is_reduced;
    int outer = is_column ? shape->count - 1 : shape->vector - 1;
    return outer < 0 ? 0 : step_along(e, shape->at[outer], value);
}

/* False for a load in a loop that has since ended, as those of a column's reduction are. */
static bool is_in_scope(affine offset) {
    EACH (i, offset)
        if (!offset.at[i].atom->value->block->open) return false;
    return true;
}

/* One contiguous load of each large array, with the offset of its first lane. */
static access_list loads_to_fetch(evaluator *e, const nest *shape, int first) {
    access_list loads = {0};
    value_list values = {0};
    affine lane = affine_lane(&e->space, shape->lanes);
    for (int i = first; lane.count && i < e->accesses.count; i++) {
        memory_access access = e->accesses.at[i];
        access.value = stored_origin(access.value);
        access.offset = affine_add_scaled(&e->space, access.offset, lane, -1);
        if (access.writes || affine_varies_by_lane(access.offset) || !is_in_scope(access.offset) ||
            !should_fetch(e, access.value) || value_list_find(values, access.value) >= 0)
            continue;
        PUSH(e->k->memory, values, access.value);
        PUSH(e->k->memory, loads, access);
    }
    return loads;
}

void prefetch_next_tile(evaluator *e, const nest *shape, int first) {
    enum { ELEMENTS_AHEAD = 32 };
    access_list loads = loads_to_fetch(e, shape, first);
    EACH (i, loads) {
        const ir_value *value = loads.at[i].value;
        int64_t ahead = max_i64(shape->vector_side, ELEMENTS_AHEAD) *
                        step_along(e, shape->at[shape->vector], value);
        k_value *offset =
            affine_emit(&e->space, affine_scale(&e->space, loads.at[i].offset, 1, ahead), WF_I64);
        k_prefetch(2, value->type.dtype, evaluator_buffer(e, value), offset);
    }
}

/* The position in the domain of the vector that was just stored. */
static k_value *stored_position(evaluator *e, const nest *shape, int first) {
    for (int i = first; i < e->accesses.count; i++) {
        memory_access access = e->accesses.at[i];
        if (!access.writes || !accesses_in_step(e->stage, access.value)) continue;
        affine lane = affine_lane(&e->space, shape->lanes);
        affine offset = affine_add_scaled(&e->space, access.offset, lane, -1);
        if (!affine_varies_by_lane(offset)) return affine_emit(&e->space, offset, WF_I64);
    }
    return NULL;
}

/* Where each row of a map gathers from its own row of a large array, and so densely that it will
 * want most of its lines, the next row is fetched in order meanwhile. */
static void prefetch_gathered_rows(evaluator *e, const nest *shape, int first) {
    enum { MOST_LINES_A_VECTOR = 16 };
    int64_t run = shape->at[shape->vector].size;
    int64_t rows = stage_points(e->stage) / run;
    if (e->stage->reduced || shape->vector != shape->count - 1 || rows == 1) return;
    for (int i = first; i < e->accesses.count; i++) {
        const ir_value *value = stored_origin(e->accesses.at[i].value);
        const ir_value *layout = e->accesses.at[i].layout;
        if (!layout || !ir_is(layout, IR_GATHER) || !should_fetch(e, value)) continue;
        int64_t step = row_step(e, shape, value);
        int64_t bytes = ceil_divide(step * dtype_size(value->type.dtype), run); /* for a point */
        int64_t lines = ceil_divide(bytes * shape->lanes, LINE);
        bool is_dense = step * rows == ir_elements(value->type) && lines <= MOST_LINES_A_VECTOR;
        if (!is_dense || step_along(e, shape->at[shape->vector], value)) continue;
        k_value *position = stored_position(e, shape, first);
        if (!position) return;
        k_value *length = k_index(e->k, run);
        k_value *row = k_div(k_add(position, length), length);
        k_value *byte = k_add(k_mul(row, k_index(e->k, step * dtype_size(value->type.dtype))),
                              k_mul(k_binary(K_REM, position, length), k_index(e->k, bytes)));
        for (int64_t line = 0; line < lines; line++)
            k_prefetch(2, WF_U8, evaluator_buffer(e, value),
                       k_add(byte, k_index(e->k, line * LINE)));
    }
}

static bool is_read_earlier(const stage *s, const ir_value *value) {
    for (stage *const *other = s->launch->stages.at; *other != s; other++)
        if (value_list_find((*other)->inputs, value) >= 0) return true;
    return false;
}

void prefetch_ahead(evaluator *e, const nest *shape, int first) {
    enum { ROWS_AHEAD = 16, PAGES_OF_A_STREAM = 16 };
    kernel *k = e->k;
    prefetch_gathered_rows(e, shape, first);
    const nest_costs *costs = &k->target->costs.nest;
    access_list loads = loads_to_fetch(e, shape, first);
    EACH (i, loads) {
        const ir_value *value = loads.at[i].value;
        int64_t size = dtype_size(value->type.dtype);
        int64_t run = shape->at[shape->vector].size;
        int64_t step = row_step(e, shape, value);
        bool is_one_stream = step == run || run * size >= (int64_t)PAGES_OF_A_STREAM * PAGE;
        k_value *byte = k_mul(affine_emit(&e->space, loads.at[i].offset, WF_I64), k_index(k, size));
        bool spreads = costs->pages_fetched_in_turn > 1 && is_one_stream && loads.count == 1 &&
                       !e->stage->launch->rows;
        int64_t ahead = is_one_stream || run * size >= PAGE ? costs->fetch_ahead_bytes
                                                            : ROWS_AHEAD * step * size;
        if (is_one_stream && e->stage->launch->rows) ahead = costs->chained_fetch_ahead_bytes;
        int level = is_one_stream ? 1 : 2;
        int64_t chained_rows = is_one_stream ? e->stage->launch->rows : 0;
        if (chained_rows && is_read_earlier(e->stage, value) &&
            ir_bytes(value->type) / chained_rows > ahead) {
            /* This row is in cache, so it is the next that is wanted. */
            ahead = ir_bytes(value->type) / chained_rows;
            level = 2;
        }
        for (int64_t at = 0; ahead && at < shape->lanes * size; at += LINE) {
            k_value *here = k_add(byte, k_index(k, at));
            k_prefetch(level, WF_U8, evaluator_buffer(e, value),
                       spreads ? across_pages(here, costs->pages_fetched_in_turn)
                               : k_add(here, k_index(k, ahead)));
        }
    }
}
