/* Forms stages, and merges those that can share one loop nest, so that what they share is read once
 * and what passes between them stays in registers. */
#include "codegen/fuse/passes.h"

#include "ir/query.h"
#include "support/integer.h"

#include <stdlib.h>

enum { MOST_STREAMS = 24 }; /* buffers that one loop nest walks at once */

typedef struct {
    fusion *fused;
    const ir_region *region;
    stage_list stages;
    int clock;     /* the next `position` */
    table readers; /* the last stage to read each value, by id */
} stage_builder;

static value_facts *facts_of(const fusion *fused, const ir_value *value) {
    return &fused->facts[value->id];
}

static void add_input(fusion *fused, stage *s, const ir_value *value) {
    value = stored_origin(value);
    if (facts_of(fused, value)->seen_by == s) return;
    facts_of(fused, value)->seen_by = s;
    PUSH(fused->memory, s->inputs, value);
}

static void find_node_inputs(fusion *fused, stage *s, const ir_node *node);

static void find_inputs(fusion *fused, stage *s, const ir_value *value) {
    value_facts *facts = facts_of(fused, value);
    if (facts->stored || (ir_is(value, IR_CONSTANT) && ir_elements(value->type) > 1)) {
        add_input(fused, s, value);
    } else if (facts->seen_by != s) {
        facts->seen_by = s;
        find_node_inputs(fused, s, value->node);
    }
}

static void find_node_inputs(fusion *fused, stage *s, const ir_node *node) {
    s->cost += node_cost(node);
    EACH (i, node->operands) find_inputs(fused, s, node->operands.at[i]);
    if (!node->region_count) return;
    ir_values captures = ir_captures(fused->memory, node);
    EACH (i, captures) find_inputs(fused, s, captures.at[i]);
}

static stage_kind kind_of(const fusion *fused, const ir_node *node) {
    if (kernel_op_of(fused->target, node->op)) return STAGE_KERNEL_OP;
    if (is_scalar_while(node, fused)) return STAGE_SCALAR_WHILE;
    bool needs_code = ir_class_is_computation(ir_class_of(node)) && node->op != IR_UNDEFINED;
    return needs_code ? STAGE_LOOPS : STAGE_STEP;
}

static void describe_loops(arena *memory, stage *s, const ir_node *node) {
    if (can_fold(node) || node->op == IR_STORE) {
        s->node = NULL;
        s->domain = ir_shape(node->results.at[0]->type);
        EACH (i, node->results) PUSH(memory, s->maps, node->results.at[i]);
    } else if (node->op == IR_DYNAMIC_UPDATE_SLICE) {
        s->domain = ir_shape(node->operands.at[1]->type);
    } else if (node->op == IR_REDUCE) {
        s->node = NULL;
        s->domain = ir_shape(node->operands.at[0]->type);
        EACH (i, node->attrs[REDUCE_DIMENSIONS])
            s->reduced |= 1U << node->attrs[REDUCE_DIMENSIONS].at[i];
        PUSH(memory, s->reductions, node);
    } else {
        ir_raise(node->location, WF_ERROR_INTERNAL, "internal error: %s was not lowered",
                 ir_ops[node->op].name);
    }
}

/* Results that maps may follow count as maps themselves, so they are stored only if read later. */
static void describe_kernel_op(const fusion *fused, stage *s) {
    s->kernel_op = kernel_op_of(fused->target, s->node->op);
    if (s->kernel_op->describe) s->kernel_op->describe(s);
    if (s->kernel_op->takes_maps)
        EACH (i, s->node->results) PUSH(fused->memory, s->maps, s->node->results.at[i]);
}

static stage *create_stage(fusion *fused, const ir_node *node) {
    stage *s = NEW(fused->memory, stage);
    *s = (stage){.kind = kind_of(fused, node), .node = node};
    EACH (i, node->results) {
        facts_of(fused, node->results.at[i])->producer = s;
        s->frees_many |= facts_of(fused, node->results.at[i])->frees_many;
        PUSH(fused->memory, s->outputs, node->results.at[i]);
    }
    if (s->kind == STAGE_LOOPS) describe_loops(fused->memory, s, node);
    if (s->kind == STAGE_KERNEL_OP) describe_kernel_op(fused, s);
    if (s->kind == STAGE_STEP && ir_class_of(node) == CLASS_CONTROL) {
        s->bodies = NEW_ARRAY(fused->memory, launch_list, node->region_count);
        for (int r = 0; r < node->region_count; r++)
            s->bodies[r] = fuse_region(fused, node->regions[r]);
    }
    find_node_inputs(fused, s, node);
    analyze_stage(fused, s);
    return s;
}

/* Whether each dimension of `coarse` is a run of those of `fine`, which has as many elements. */
static bool refines(ir_ints fine, ir_ints coarse) {
    int64_t reached = 1;
    int64_t wanted = 1;
    int next = 0;
    EACH (d, coarse) {
        wanted *= coarse.at[d];
        while (reached < wanted) reached *= fine.at[next++];
        if (reached != wanted) return false;
    }
    return true;
}

/* Whether the stage would be no slower with its domain in any other shape. */
static bool ignores_shape(const stage *s) {
    EACH (i, s->analysis->emitted) {
        affine used = s->analysis->emitted.at[i];
        if (used.count && !affine_equal(used, s->analysis->position)) return false;
    }
    return true;
}

static int64_t last_dimension(const stage *s) {
    return s->domain.count ? s->domain.at[s->domain.count - 1] : 1;
}

/* The one of the two whose domain serves both, or NULL. */
static const stage *leading_stage(const stage *a, const stage *b) {
    if (stage_points(a) != stage_points(b)) return NULL;
    if (a->kernel_op) {
        bool keeps_rows_whole = last_dimension(b) % last_dimension(a) == 0;
        return !b->reductions.count && (keeps_rows_whole || ignores_shape(b)) ? a : NULL;
    }
    if (a->reductions.count && b->reductions.count)
        return ir_ints_equal(a->domain, b->domain) && a->reduced == b->reduced ? a : NULL;
    if (!b->reductions.count && (refines(a->domain, b->domain) || ignores_shape(b))) return a;
    return !a->reductions.count && (refines(b->domain, a->domain) || ignores_shape(a)) ? b : NULL;
}

/* Whether `later` reads what `host` makes only where that is at hand in the same iteration. */
static bool can_forward(const fusion *fused, const stage *host, const stage *later) {
    EACH (i, later->inputs) {
        const ir_value *input = later->inputs.at[i];
        if (facts_of(fused, input)->producer != host) continue;
        if (value_list_find(host->maps, input) < 0 || !accesses_in_step(later, input)) return false;
    }
    return true;
}

static bool is_after_inputs(const stage_builder *f, const stage *host, const stage *later) {
    EACH (i, later->inputs) {
        const stage *producer = facts_of(f->fused, later->inputs.at[i])->producer;
        if (later->inputs.at[i]->region == f->region && producer &&
            producer->position > host->position)
            return false;
    }
    return true;
}

static void absorb(fusion *fused, stage *host, const stage *later, const stage *leader) {
    arena *memory = fused->memory;
    host->domain = leader->domain;
    host->reduced = leader->reduced;
    host->cost += later->cost;
    host->frees_many |= later->frees_many;
    EACH (i, later->maps) PUSH(memory, host->maps, later->maps.at[i]);
    EACH (i, later->reductions) PUSH(memory, host->reductions, later->reductions.at[i]);
    EACH (i, later->outputs) {
        facts_of(fused, later->outputs.at[i])->producer = host;
        PUSH(memory, host->outputs, later->outputs.at[i]);
    }
    EACH (i, later->inputs) {
        const ir_value *input = later->inputs.at[i];
        if (facts_of(fused, input)->producer != host && value_list_find(host->inputs, input) < 0)
            PUSH(memory, host->inputs, input);
    }
    analyze_stage(fused, host);
}

/* Merged into an earlier stage, it would make its outputs long before they are needed. */
static bool makes_too_many_early(const stage_builder *f, const stage *host, const stage *later) {
    if (host->position == f->clock - 1) return false;
    int temporaries = 0;
    EACH (i, host->outputs) temporaries += !facts_of(f->fused, host->outputs.at[i])->is_result;
    const ir_value *output = later->outputs.at[0];
    return !facts_of(f->fused, output)->is_result &&
           holds_too_much(temporaries + 1, ir_bytes(output->type));
}

/* Whether the stage reads a reduction of rows that have that many points. A long row is reduced in
 * two `steps`. */
static bool reads_reduced_rows(const fusion *fused, const stage *s, int64_t points, int steps) {
    EACH (i, s->inputs) {
        const stage *producer = facts_of(fused, s->inputs.at[i])->producer;
        if (!producer || !producer->reductions.count || ir_elements(s->inputs.at[i]->type) == 1)
            continue;
        if (stage_points(producer) >= points) return true;
        if (steps > 1 && reads_reduced_rows(fused, producer, points, steps - 1)) return true;
    }
    return false;
}

/* Whether the stage is small, and reads a reduction of rows that are too many for the caches. */
static bool follows_vast_stage(const fusion *fused, const stage *s) {
    enum { FAR_LARGER = 1024 }; /* times the points */
    int64_t vast = fused->target->costs.chain.always_chained_bytes / (int64_t)sizeof(float);
    if (!vast || stage_points(s) > INT64_MAX / FAR_LARGER) return false;
    return reads_reduced_rows(fused, s, max_i64(vast, FAR_LARGER * stage_points(s)), 2);
}

/* Merged with a stage that follows a vast one, it would come too late for that one's launch. So a
 * loss's labels stay apart from its sum, and its gradient can be chained to its softmax. */
static bool would_come_late(const fusion *fused, const stage *s, const stage *other) {
    if (!follows_vast_stage(fused, other) || follows_vast_stage(fused, s)) return false;
    EACH (i, s->inputs)
        if (facts_of(fused, s->inputs.at[i])->producer == other) return false;
    return true;
}

static bool try_merge(stage_builder *f, stage *host, const stage *later) {
    if (host->node && !(host->kernel_op && host->kernel_op->takes_maps)) return false;
    if (host->node && host->kernel_op->stays_alone && host->kernel_op->stays_alone(f->fused, host))
        return false;
    int streams =
        host->inputs.count + host->outputs.count + later->inputs.count + later->outputs.count;
    if (host->cost + later->cost > MOST_STAGE_COST || streams > MOST_STREAMS) return false;
    const stage *leader = leading_stage(host, later);
    if (!leader || !can_forward(f->fused, host, later)) return false;
    if (would_come_late(f->fused, host, later) || would_come_late(f->fused, later, host))
        return false;
    if (!is_after_inputs(f, host, later)) {
        if (host->is_read || host->frees_many) return false;
        host->position = f->clock++;
    }
    absorb(f->fused, host, later, leader);
    return true;
}

/* A reduction in blocks reads its input through padding, and so not quite in step. */
static bool reads_all_of(const stage *s, const ir_value *input) {
    int64_t points = stage_points(s), elements = ir_elements(input->type);
    return accesses_in_step(s, input) ||
           (s->reductions.count && elements < points && elements > points - points / 4);
}

static stage *merge_with_producer(stage_builder *f, const stage *s) {
    EACH (i, s->inputs) {
        const ir_value *input = s->inputs.at[i];
        stage *host = input->region == f->region ? facts_of(f->fused, input)->producer : NULL;
        if (host && accesses_in_step(s, input) && try_merge(f, host, s)) return host;
    }
    return NULL;
}

static stage *merge_with_other_reader(stage_builder *f, const stage *s) {
    EACH (i, s->inputs) {
        const ir_value *input = s->inputs.at[i];
        stage *host = table_find(&f->readers, &input->id, sizeof input->id);
        if (!host || !reads_all_of(s, input) || !reads_all_of(host, input)) continue;
        if (!makes_too_many_early(f, host, s) && try_merge(f, host, s)) return host;
    }
    return NULL;
}

/* Returns the stage that took it in, or else itself. */
static stage *merge(stage_builder *f, stage *s) {
    if (s->kind != STAGE_LOOPS || s->node || reads_host_memory(f->fused, s)) return s;
    stage *host = merge_with_producer(f, s);
    if (!host) host = merge_with_other_reader(f, s);
    return host ? host : s;
}

static void add_stage(stage_builder *f, stage *s) {
    EACH (i, s->comes_after) facts_of(f->fused, s->comes_after.at[i])->producer->is_read = true;
    stage *host = merge(f, s);
    if (host == s) {
        s->position = f->clock++;
        PUSH(f->fused->memory, f->stages, s);
    }
    EACH (i, s->inputs) {
        const ir_value *input = s->inputs.at[i];
        value_facts *facts = facts_of(f->fused, input);
        if (facts->producer == host) continue;
        *table_slot(&f->readers, &input->id, sizeof input->id) = host;
        facts->is_read = true;
        if (facts->producer) facts->producer->is_read = true;
    }
}

/* A map that only its own stage uses needs no memory. */
static void drop_unread_outputs(fusion *fused, stage *s) {
    int kept = 0;
    EACH (i, s->outputs) {
        const ir_value *output = s->outputs.at[i];
        const value_facts *facts = facts_of(fused, output);
        if (facts->is_read || facts->is_result || value_list_find(s->maps, output) < 0)
            s->outputs.at[kept++] = output;
    }
    if (kept == s->outputs.count) return;
    s->outputs.count = kept;
    analyze_stage(fused, s);
}

static int by_position(const void *a, const void *b) {
    return (*(stage *const *)a)->position - (*(stage *const *)b)->position;
}

static bool needs_stage(const fusion *fused, const ir_node *node) {
    if (!node->results.count) return true;
    const ir_value *result = node->results.at[0];
    return facts_of(fused, result)->stored && node->op != IR_CONSTANT &&
           stored_origin(result) == result;
}

stage_list form_stages(fusion *fused, const ir_region *region) {
    stage_builder f = {fused, region, .readers = {.memory = fused->memory}};
    EACH (i, region->results)
        facts_of(fused, stored_origin(region->results.at[i]))->is_result = true;
    stage_list unmerged = {0};
    EACH (i, region->nodes)
        if (needs_stage(fused, region->nodes.at[i]))
            PUSH(fused->memory, unmerged, create_stage(fused, region->nodes.at[i]));
    unmerged = put_readers_first(fused, unmerged, region);
    EACH (i, unmerged) add_stage(&f, unmerged.at[i]);
    EACH (i, f.stages) drop_unread_outputs(fused, f.stages.at[i]);
    if (f.stages.count)
        qsort((void *)f.stages.at, (size_t)f.stages.count, sizeof(stage *), by_position);
    return f.stages;
}
