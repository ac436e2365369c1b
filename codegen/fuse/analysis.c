/* Access analysis: learns what a stage touches, by emitting one point of it into a kernel that is
 * thrown away. */
#include "codegen/fuse/analysis.h"

#include "codegen/element/point.h"
#include "codegen/fuse/passes.h"

affine analysis_counter(access_analysis *found, int64_t size) {
    k_value *counter = k_unknown(found->space->k, found->counter_count++);
    return affine_of(found->space, counter, (interval){0, size - 1});
}

void analysis_add_rows(access_analysis *found, affine counter, int64_t size) {
    found->row_index[found->row_rank] = counter;
    found->row_sizes[found->row_rank++] = size;
}

void analyze_maps_of_results(evaluator *e, const access_analysis *found) {
    ir_values results = e->stage->node->results;
    EACH (i, results) evaluator_hold(e, results.at[i], k_bits(e->k, results.at[i]->type.dtype, 0));
    emit_maps(e, found->index);
}

void analyze_loops(evaluator *e, access_analysis *found) {
    const stage *s = e->stage;
    if (s->node && s->node->op == IR_DYNAMIC_UPDATE_SLICE) emit_update(e, s->node, found->index);
    running_values running = running_values_of(e);
    k_value **values = NEW_ARRAY(e->k->memory, k_value *, running.values.count);
    running_init(e, running, values);
    running_step(e, running, found->index, values);
    emit_maps(e, found->index);
    EACH (i, running.values)
        store_element(e, running.values.at[i],
                      s->node ? found->position : reduced_offset(e, found->index), values[i]);
    /* A reduction down columns wants its last loops for the vector lanes, if it has other rows. */
    int64_t rows = 1;
    EACH (d, s->domain) {
        bool is_last_reduced = s->reduced >> d == 1;
        if (is_last_reduced && rows > 1) break;
        if (s->reduced >> d & 1) continue;
        analysis_add_rows(found, found->index[d], s->domain.at[d]);
        rows *= s->domain.at[d];
    }
}

static access_analysis *create_analysis(const fusion *fused, int rank) {
    access_analysis *found = NEW(fused->memory, access_analysis);
    found->index = NEW_ARRAY(fused->memory, affine, rank);
    found->row_index = NEW_ARRAY(fused->memory, affine, rank);
    found->row_sizes = NEW_ARRAY(fused->memory, int64_t, rank);
    return found;
}

void analyze_stage(fusion *fused, stage *s) {
    if (s->kind != STAGE_LOOPS && !(s->kernel_op && s->kernel_op->analyze)) return;
    index_space *space = fused->analysis_space;
    evaluator e = {fused,
                   s,
                   space->k,
                   *space,
                   .known = {.memory = arena_child(fused->memory)},
                   .skips_arithmetic = true};
    e.space.emitted = e.space.borders = (affine_list){0};
    access_analysis *found = s->analysis = create_analysis(fused, s->domain.count);
    found->space = &e.space;
    EACH (d, s->domain) found->index[d] = analysis_counter(found, s->domain.at[d]);
    found->position = affine_flatten(&e.space, s->domain, found->index);
    if (s->kernel_op)
        s->kernel_op->analyze(&e, found);
    else
        analyze_loops(&e, found);
    found->space = space;
    found->accesses = e.accesses;
    found->emitted = e.space.emitted;
    found->borders = e.space.borders;
    *space = e.space;
    space->emitted = space->borders = (affine_list){0};
    arena_release(e.known.memory);
}

bool accesses_in_step(const stage *s, const ir_value *value) {
    if (!s->analysis || ir_elements(value->type) != stage_points(s)) return false;
    EACH (i, s->analysis->accesses) {
        const memory_access *access = &s->analysis->accesses.at[i];
        if (stored_origin(access->value) == value &&
            !affine_equal(access->offset, s->analysis->position))
            return false;
    }
    return true;
}

int64_t stage_rows(const stage *s) {
    if (!s->analysis) return 1;
    return ir_elements(ir_tensor(WF_U8, (ir_ints){s->analysis->row_rank, s->analysis->row_sizes}));
}

bool accesses_own_rows(const stage *s, const ir_value *value, int64_t rows) {
    if (rows == 1) return true;
    const access_analysis *found = s->analysis;
    if (!found || stage_rows(s) % rows || ir_elements(value->type) % rows) return false;
    affine finest = affine_flatten(found->space, (ir_ints){found->row_rank, found->row_sizes},
                                   found->row_index);
    affine row = affine_divide(found->space, finest, stage_rows(s) / rows, NULL);
    EACH (i, found->accesses) {
        const memory_access *access = &found->accesses.at[i];
        if (stored_origin(access->value) != value) continue;
        affine touched =
            affine_divide(found->space, access->offset, ir_elements(value->type) / rows, NULL);
        if (!affine_equal(touched, row)) return false;
    }
    return true;
}
