/* What the GPU's kernels share. */
#include "codegen/gpu/grid.h"

#include <inttypes.h>

grid grid_begin(arena *memory, const fusion *fused, const stage *s, int64_t blocks,
                int64_t threads) {
    if (blocks > INT32_MAX)
        ir_raise(stage_main_node(s)->location, WF_ERROR_LIMIT,
                 "%s needs %" PRId64 " blocks, past the GPU's limit of 2^31", stage_name(s),
                 blocks);
    evaluator *e = evaluator_create(memory, fused, s);
    e->spans_launch = true;
    e->space.is_of_one_thread = true;
    grid g = {e, e->k, &e->space, blocks, .threads = threads};
    g.block = affine_of(g.space, k_block_index(g.k), (interval){0, blocks - 1});
    g.thread = affine_of(g.space, k_thread_index(g.k), (interval){0, threads - 1});
    return g;
}

stage_kernel grid_end(const grid *g) {
    ENSURE(g->k->scratch_bytes <= g->k->target->costs.grid.block_shared_bytes);
    k_end_to(g->k, g->k->top);
    g->k->block_threads = (int)g->threads;
    stage_kernel made = finish_stage_kernel(g->e);
    made.grid = (kernel_grid){g->blocks, g->threads};
    return made;
}

affine grid_offset(const grid *g, affine major, int64_t scale, affine minor) {
    return affine_add_scaled(g->space, minor, major, scale);
}

affine grid_clamp(const grid *g, affine index, int64_t count) {
    int64_t highest = affine_range(index).high;
    if (highest < count) return index;
    wf_dtype dtype = highest <= INT32_MAX ? WF_I32 : WF_I64;
    k_value *kept = k_min(affine_emit(g->space, index, dtype), k_int(g->k, dtype, count - 1));
    return affine_of(g->space, kept, (interval){0, count - 1});
}

void grid_guard(const grid *g, affine *index, int64_t count) {
    k_value *inside = affine_within(g->space, *index, 0, count);
    if (!inside) return;
    k_if(inside, false);
    *index = affine_of(g->space, affine_emit(g->space, *index, WF_I64), (interval){0, count - 1});
}

void grid_stride(const grid *g, affine first, int64_t step, int64_t count, affine *index) {
    *index = first;
    if (count <= step) {
        grid_guard(g, index, count);
        return;
    }
    k_value *counter = k_for(affine_emit(g->space, first, WF_I64), k_index(g->k, count), step);
    *index = affine_of(g->space, counter, (interval){0, count - 1});
}

void grid_point(const grid *g, uint32_t inner, affine outer_offset, affine inner_offset,
                affine *point) {
    ir_ints domain = g->e->stage->domain;
    for (unsigned side = 0; side < 2; side++) {
        int64_t sizes[WF_MAX_RANK];
        affine index[WF_MAX_RANK];
        int rank = 0;
        EACH (d, domain)
            if ((inner >> d & 1) == side) sizes[rank++] = domain.at[d];
        affine_unflatten(g->space, side ? inner_offset : outer_offset, (ir_ints){rank, sizes},
                         index);
        for (int d = domain.count - 1; d >= 0 && rank; d--)
            if ((inner >> d & 1) == side) point[d] = index[--rank];
    }
}

int64_t points_in(const stage *s, uint32_t dimensions) {
    int64_t points = 1;
    EACH (d, s->domain)
        if (dimensions >> d & 1) points *= s->domain.at[d];
    return points;
}

int widest_lanes(wf_dtype dtype, int64_t count) {
    int lanes = dtype_size(dtype) == 1 ? 8 : 16 / dtype_size(dtype);
    while (count % lanes) lanes /= 2;
    return lanes;
}
