/* Cumulative ops on a GPU. Along the last dimension a warp scans each row, 32 elements at a time.
 * Along any other, each thread walks down a column of its own. */
#include "codegen/gpu/grid.h"

#include "codegen/fuse/analysis.h"
#include "codegen/shared_ops.h"
#include "support/integer.h"

static void scan_warp(const grid *g, running_values running, affine member, k_value **own) {
    k_value **joined = NEW_ARRAY(g->k->memory, k_value *, running.values.count);
    for (int64_t distance = 1; distance < WARP; distance *= 2) {
        k_value *source =
            affine_emit(g->space, affine_scale(g->space, member, 1, -distance), WF_I32);
        EACH (i, running.values)
            joined[i] = k_from_thread(own[i], k_and(source, k_int(g->k, WF_I32, WARP - 1)));
        running_combine(g->e, running, joined, own);
        EACH (i, running.values)
            own[i] = k_select(affine_within(g->space, member, distance, WARP), joined[i], own[i]);
    }
}

/* Threads past an end repeat its work and store nothing, so that all of a warp stay together. */
static affine clamp_below(const grid *g, affine index, int64_t count, k_value **is_real) {
    k_value *inside = affine_within(g->space, index, 0, count);
    if (!inside) return index;
    *is_real = k_and(*is_real, inside);
    return affine_of(g->space,
                     k_min(affine_emit(g->space, index, WF_I64), k_index(g->k, count - 1)),
                     (interval){0, count - 1});
}

static stage_kernel emit_scan(arena *memory, const fusion *fused, const stage *s) {
    int64_t length = points_in(s, s->reduced);
    int64_t lines = points_in(s, ~s->reduced);
    bool is_along_rows = points_in(s, ~(2 * s->reduced - 1)) < WARP && length >= WARP;
    int64_t width = is_along_rows ? WARP : 1;
    int64_t threads = min_i64(BLOCK_THREADS, round_up(lines * width, WARP));
    grid g = grid_begin(memory, fused, s, ceil_divide(lines * width, threads), threads);
    affine member;
    k_value *is_real = NULL;
    affine line = clamp_below(
        &g, affine_divide(g.space, grid_offset(&g, g.block, threads, g.thread), width, &member),
        lines, &is_real);

    running_values running = running_values_of(g.e);
    k_value **carried = NEW_ARRAY(memory, k_value *, running.values.count);
    k_value **values = NEW_ARRAY(memory, k_value *, running.values.count);
    k_value **own = NEW_ARRAY(memory, k_value *, running.values.count);
    running_init(g.e, running, values);
    EACH (i, running.values) carried[i] = k_variable(values[i], 1);
    affine step;
    grid_stride(&g, affine_constant(0), 1, ceil_divide(length, width), &step);
    affine position = clamp_below(&g, grid_offset(&g, step, width, member), length, &is_real);
    if (ir_attr(s->node, CUMULATIVE_REVERSE))
        position = affine_scale(g.space, position, -1, length - 1);
    affine point[WF_MAX_RANK];
    grid_point(&g, s->reduced, line, position, point);
    EACH (i, running.values) {
        own[i] = evaluate(g.e, s->node->operands.at[i], point, NULL);
        values[i] = k_get(carried[i]);
    }
    if (is_along_rows) scan_warp(&g, running, member, own);
    running_combine(g.e, running, values, own);
    EACH (i, running.values)
        k_set(carried[i],
              is_along_rows ? k_from_thread(values[i], k_int(g.k, WF_I32, WARP - 1)) : values[i]);
    if (is_real) k_if(is_real, false);
    EACH (i, running.values)
        store_element(g.e, running.values.at[i], affine_flatten(g.space, s->domain, point),
                      values[i]);
    return grid_end(&g);
}

const kernel_op gpu_scan = {
    .op = IR_CUMULATIVE,
    .wants = scan_wants,
    .describe = scan_describe,
    .analyze = analyze_loops,
    .is_light = true,
    .emit = emit_scan,
};
