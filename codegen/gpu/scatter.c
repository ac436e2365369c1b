/* Scatter on a GPU. Updates that cannot collide go to different threads. Those that can are
 * combined atomically if their order does not matter. Otherwise a thread applies them in order: a
 * run of equal indices if those are sorted, or else all of them. */
#include "codegen/gpu/scatter.h"

#include "codegen/element/layout.h"
#include "codegen/gpu/atomics.h"
#include "codegen/gpu/team.h"
#include "codegen/lower/lower.h"
#include "codegen/math/elementwise.h"
#include "codegen/math/numbers.h"
#include "codegen/shared_ops.h"
#include "ir/query.h"
#include "support/integer.h"

static ir_type updates_of(const ir_node *scatter) {
    return scatter->operands.at[scatter->operands.count - 1]->type;
}

/* Those that are longer than 1. */
static uint32_t long_colliding_dimensions(const ir_node *scatter) {
    uint32_t dimensions = colliding_dimensions(scatter);
    for (int d = 0; d < updates_of(scatter).rank; d++)
        if (updates_of(scatter).dims[d] == 1) dimensions &= ~(1U << d);
    return dimensions;
}

int64_t most_collisions(const ir_node *scatter) {
    enum { FEWEST_TRUSTED = 32 }; /* updates; fewer are right even if the promise is false */
    int64_t count = 1;
    for (int d = 0; d < updates_of(scatter).rank; d++)
        if (colliding_dimensions(scatter) >> d & 1) count *= updates_of(scatter).dims[d];
    return scatter->attrs[SCATTER_UNIQUE].count && count > FEWEST_TRUSTED ? 1 : count;
}

bool has_whole_windows(const ir_node *scatter) {
    ir_ints window = scatter->attrs[INDEXING_WINDOW_DIMS];
    EACH (i, window)
        if (long_colliding_dimensions(scatter) >> window.at[i] & 1) return false;
    return true;
}

int dimension_of_runs(const ir_node *scatter) {
    uint32_t dimensions = long_colliding_dimensions(scatter);
    bool is_one_list = __builtin_popcount(dimensions) == 1 && has_whole_windows(scatter);
    return is_one_list && scatter->attrs[SCATTER_SORTED].count ? __builtin_ctz(dimensions) : -1;
}

/* Where the update at a point goes, if it `applies`, which may be NULL for true. */
typedef struct {
    affine offset;
    k_value *applies;
} destination;

static destination destination_of(const grid *g, const affine *point) {
    const ir_node *node = g->e->stage->node;
    affine index[WF_MAX_RANK];
    k_value *applies = indexed_position(g->e, node, point, NULL, index);
    return (destination){affine_flatten(g->space, ir_shape(node->results.at[0]->type), index),
                         applies};
}

/* Starts a kernel with a thread for each of `count` things, and gives the thread's. */
static grid begin_threads(arena *memory, const fusion *fused, const stage *s, int64_t count,
                          affine *own) {
    int64_t threads = min_i64(BLOCK_THREADS, count);
    grid g = grid_begin(memory, fused, s, ceil_divide(count, threads), threads);
    *own = grid_offset(&g, g.block, threads, g.thread);
    grid_guard(&g, own, count);
    return g;
}

static stage_kernel emit_in_order(arena *memory, const fusion *fused, const stage *s) {
    uint32_t in_order = most_collisions(s->node) > 1 ? colliding_dimensions(s->node) : 0;
    affine own, step;
    grid g = begin_threads(memory, fused, s, points_in(s, ~in_order), &own);
    grid_stride(&g, affine_constant(0), 1, points_in(s, in_order), &step);
    affine point[WF_MAX_RANK];
    grid_point(&g, in_order, own, step, point);
    emit_scatter(g.e, point);
    return grid_end(&g);
}

/* Whether there is an update at `position` along the runs, and it goes where this one does. Moves
 * the point there. */
static k_value *is_in_run(const grid *g, destination own, affine *point, int along,
                          k_value *position) {
    int64_t last = g->e->stage->domain.at[along] - 1;
    k_value *nearest = at_least(k_min(position, k_index(g->k, last)), 0);
    point[along] = affine_of(g->space, nearest, (interval){0, last});
    destination other = destination_of(g, point);
    k_value *is_same = k_compare(IR_EQ, affine_emit(g->space, other.offset, WF_I64),
                                 affine_emit(g->space, own.offset, WF_I64));
    return k_and(other.applies, k_and(is_same, k_compare(IR_EQ, nearest, position)));
}

static void apply_run(const grid *g, destination own, affine *point, int along, k_value *first) {
    const ir_node *node = g->e->stage->node;
    int count = node->results.count;
    k_value **variables = NEW_ARRAY(g->k->memory, k_value *, count);
    k_value **values = NEW_ARRAY(g->k->memory, k_value *, 2 * count);
    EACH (i, node->results)
        variables[i] = k_variable(load_element(g->e, node->results.at[i], own.offset, NULL), 1);
    k_value *next = k_variable(first, 1);
    k_loop(g->k);
    k_value *position = k_get(next);
    k_leave_unless(is_in_run(g, own, point, along, position));
    EACH (i, node->results) {
        values[i] = k_get(variables[i]);
        values[count + i] = evaluate(g->e, node->operands.at[count + 1 + i], point, NULL);
    }
    evaluate_region(g->e, node->regions[0], values, values);
    EACH (i, node->results) k_set(variables[i], values[i]);
    k_set(next, plus(position, 1));
    k_end(g->k);
    EACH (i, node->results)
        store_element(g->e, node->results.at[i], own.offset, k_get(variables[i]));
}

/* The thread of a run's first update applies them all. Of those that overwrite, only the last
 * counts. */
static stage_kernel emit_runs(arena *memory, const fusion *fused, const stage *s, int along) {
    affine update, point[WF_MAX_RANK];
    grid g = begin_threads(memory, fused, s, stage_points(s), &update);
    affine_unflatten(g.space, update, s->domain, point);
    destination own = destination_of(&g, point);
    k_value *position = affine_emit(g.space, point[along], WF_I64);
    int step = s->node->results.count == 1 && overwrites(s->node->regions[0]) ? 1 : -1;
    k_value *is_inner = is_in_run(&g, own, point, along, plus(position, step));
    k_if(k_and(own.applies, k_not(is_inner)), false);
    apply_run(&g, own, point, along, position);
    return grid_end(&g);
}

static void combine_update(const grid *g, k_value *buffer, affine update) {
    const stage *s = g->e->stage;
    affine point[WF_MAX_RANK];
    affine_unflatten(g->space, update, s->domain, point);
    destination own = destination_of(g, point);
    k_value *x = evaluate(g->e, s->node->operands.at[2], point, NULL);
    if (own.applies) k_if(own.applies, false);
    combine_atomically(ir_combiner_op(s->node->regions[0]),
                       affine_address(g->space, buffer, x->dtype, own.offset), x);
}

static k_value *neutral_element(kernel *k, ir_op op, wf_dtype dtype) {
    if (op == IR_AND) return k_int(k, dtype, -1);
    double number = op == IR_MULTIPLY ? 1 : -0.0;
    if (op == IR_MINIMUM || op == IR_MAXIMUM) number = op == IR_MINIMUM ? INFINITY : -INFINITY;
    return emit_convert(k_float(k, WF_F32, number), dtype);
}

/* Where many updates fall on a small operand they would queue for its few cache lines. So each
 * block combines its share in a copy of its own, and then the copy into the operand. */
static stage_kernel emit_with_copies(arena *memory, const fusion *fused, const stage *s,
                                     int64_t blocks) {
    const ir_value *result = s->node->results.at[0];
    wf_dtype dtype = result->type.dtype;
    ir_op op = ir_combiner_op(s->node->regions[0]);
    grid g = grid_begin(memory, fused, s, blocks, 2 * (int64_t)BLOCK_THREADS);
    k_value *copy = k_scratch(g.k, ir_bytes(result->type));
    k_value *neutral = neutral_element(g.k, op, dtype);
    affine at;
    grid_stride(&g, g.thread, g.threads, ir_elements(result->type), &at);
    k_store(affine_address(g.space, copy, dtype, at), neutral);
    k_end_to(g.k, g.k->top);
    k_barrier(g.k);
    grid_stride(&g, grid_offset(&g, g.block, g.threads, g.thread), blocks * g.threads,
                stage_points(s), &at);
    combine_update(&g, copy, at);
    k_end_to(g.k, g.k->top);
    k_barrier(g.k);
    grid_stride(&g, g.thread, g.threads, ir_elements(result->type), &at);
    k_value *own = k_load(dtype, affine_address(g.space, copy, dtype, at));
    k_if(k_compare(IR_NE, bits_of(own), bits_of(neutral)), false);
    combine_atomically(op, affine_address(g.space, evaluator_buffer(g.e, result), dtype, at), own);
    return grid_end(&g);
}

/* How many blocks should each have a copy of the operand, or 0. */
static int64_t blocks_with_copies(const grid_costs *costs, const stage *s) {
    enum { FEWEST_UPDATES = 2048, UPDATES_AN_ELEMENT = 2 }; /* of one block */
    enum { FEWEST_COLLISIONS = 16 };                        /* of an element, on average */
    ir_type type = s->node->results.at[0]->type;
    int64_t elements = ir_elements(type);
    if (type.dtype == WF_BOOL || ir_bytes(type) > costs->shared_bytes) return 0;
    if (stage_points(s) < FEWEST_COLLISIONS * elements) return 0;
    int64_t blocks = stage_points(s) / max_i64(FEWEST_UPDATES, UPDATES_AN_ELEMENT * elements);
    return min_i64(blocks, costs->multiprocessors * BUSY_THREADS / BLOCK_THREADS);
}

static stage_kernel emit_updates(arena *memory, const fusion *fused, const stage *s) {
    const grid_costs *costs = &fused->target->costs.grid;
    const ir_node *node = s->node;
    if (most_collisions(node) <= costs->ordered_updates) return emit_in_order(memory, fused, s);
    if (ir_combiner_op(node->regions[0]) == IR_OP_COUNT) {
        int along = dimension_of_runs(node);
        return along < 0 ? emit_in_order(memory, fused, s) : emit_runs(memory, fused, s, along);
    }
    int64_t blocks = blocks_with_copies(costs, s);
    if (blocks) return emit_with_copies(memory, fused, s, blocks);
    affine update;
    grid g = begin_threads(memory, fused, s, stage_points(s), &update);
    combine_update(&g, evaluator_buffer(g.e, node->results.at[0]), update);
    return grid_end(&g);
}

/* An index is computed where it is used, if that is once. */
static demand wants(const ir_node *node, int position) {
    ir_ints window = node->attrs[INDEXING_WINDOW_DIMS];
    bool is_once = position == node->results.count && dimension_of_runs(node) < 0;
    EACH (i, window) is_once &= updates_of(node).dims[window.at[i]] == 1;
    return is_once ? WANTED_ONCE : scatter_wants(node, position);
}

const kernel_op gpu_scatter = {
    .op = IR_SCATTER,
    .prepare = gpu_prepare_scatter,
    .wants = wants,
    .describe = scatter_describe,
    .analyze = scatter_analyze,
    .updates_in_place = true,
    .is_light = true,
    .emit = emit_updates,
};
