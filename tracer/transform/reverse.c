/* Reverse mode on regions. */
#include "tracer/transform/reverse.h"

#include "ir/call.h"
#include "ir/query.h"
#include "support/stack.h"
#include "tracer/mesh.h"
#include "tracer/transform/kept_reads.h"

/* A scan, or a while loop whose count of steps is evident. */
typedef struct {
    const ir_region *body;
    int state_count;
    int64_t length;
    bool reverse;
} counted_loop;

static bool is_loop(const ir_node *node) {
    return node->op == IR_SCAN || node->op == IR_WHILE;
}

static counted_loop loop_of(const ir_node *node) {
    if (node->op == IR_WHILE)
        return (counted_loop){node->regions[1], node->operands.count, ir_trip_count(node), false};
    return (counted_loop){node->regions[0], (int)ir_attr(node, SCAN_STATE),
                          ir_attr(node, SCAN_LENGTH), ir_attr(node, SCAN_REVERSE)};
}

static ir_values parameters_like(ir_values values) {
    return new_parameters(values.count, types_of(values));
}

static void **kept_state(reverse_pass *pass, const ir_node *loop) {
    return table_slot(&pass->kept_states, &loop->results.at[0]->id, sizeof(int));
}

/* The backward pass computes the bodies of loops and branches again, but an effect happens once. */
static ir_values skip_effect(const ir_node *node) {
    value_list tokens = {0};
    EACH (i, node->results) {
        ir_type type = node->results.at[i]->type;
        if (ir_elements(type))
            error_raise(
                WF_ERROR_UNSUPPORTED,
                "reverse mode would have to call @%s a second time, for its results; move the "
                "call out of the loop, branch, remat or shard_map, or make it with wf_call",
                ir_call_of(node).name);
        values_push(&tokens, zeros(type));
    }
    return VALUES_OF(tokens);
}

bool is_counted_active_loop(const reverse_pass *pass, const ir_node *node) {
    return is_loop(node) && flow_of_any(&pass->active, node->results) && loop_of(node).length >= 0;
}

/* The scan gives a row of each state, and of each kept read; but it takes those reads' rows, if a
 * loop around it has kept them already. */
static ir_values forward_loop(reverse_pass *pass, const ir_node *node, ir_values operands) {
    counted_loop loop = loop_of(node);
    choose_kept_reads(pass, node);
    ir_values reads = kept_reads_in(pass, node);
    ir_values rows = kept_elements(pass, reads);
    ir_begin_region(builder());
    ir_values parameters = parameters_like(ir_parameters(loop.body));
    enter_kept_rows(pass, reads, rows);
    ir_values results = values_join(walk_inline(&pass->replay, loop.body, parameters),
                                    values_part(parameters, 0, loop.state_count));
    int kept_at = results.count;
    if (!rows.count) results = values_join(results, kept_elements(pass, reads));
    results = build_scan(ir_end_region(builder(), results), values_join(operands, rows),
                         loop.state_count, loop.length, loop.reverse);
    set_kept_elements(pass, reads, rows.count ? rows : values_from(results, kept_at));
    ir_values states = values_from(values_part(results, 0, kept_at), node->results.count);
    *kept_state(pass, node) = COPY_ARRAY(scratch(), ir_values, &states, 1);
    return values_part(results, 0, node->results.count);
}

static ir_values forward_node(walk *replay, const ir_node *node, ir_values operands) {
    reverse_pass *pass = (reverse_pass *)replay;
    if (pass->is_repeating && ir_class_of(node) == CLASS_EFFECT) return skip_effect(node);
    if (is_counted_active_loop(pass, node)) return forward_loop(pass, node, operands);
    return replay_keeping_reads(pass, node, operands);
}

reverse_pass reverse_pass_create(void) {
    return (reverse_pass){.replay = walk_create(forward_node),
                          .active = flow_create(FLOW_ACTIVE),
                          .kept_states = map_create(),
                          .reads_by_node = map_create(),
                          .is_kept_read = map_create(),
                          .kept_elements = map_create()};
}

ir_values run_forward(reverse_pass *pass, const ir_region *region, ir_values arguments) {
    flow_region(&pass->active, region);
    ir_values results = walk_inline(&pass->replay, region, arguments);
    pass->is_repeating = true;
    return results;
}

/* The cotangents found so far in one region, by old value. */
typedef struct {
    reverse_pass *pass;
    table sums;
} cotangent_map;

static void add_cotangents(cotangent_map *map, ir_values old, ir_values cotangents) {
    EACH (i, old)
        if (cotangents.at[i] && flow_of(&map->pass->active, old.at[i]))
            map_set(&map->sums, old.at[i],
                    sum_of(map_get(&map->sums, old.at[i]), cotangents.at[i]));
}

static ir_values cotangents_of(const cotangent_map *map, ir_values old) {
    value_list list = {0};
    EACH (i, old) values_push(&list, map_get(&map->sums, old.at[i]));
    return VALUES_OF(list);
}

static ir_values cotangents_or_zeros(const cotangent_map *map, ir_values old) {
    value_list list = {0};
    EACH (i, old) values_push(&list, or_zeros(map_get(&map->sums, old.at[i]), old.at[i]));
    return VALUES_OF(list);
}

/* The values whose counterparts in `deciding` are differentiated. */
static ir_values where_active(const cotangent_map *map, ir_values values, ir_values deciding) {
    value_list list = {0};
    EACH (i, values)
        if (flow_of(&map->pass->active, deciding.at[i])) values_push(&list, values.at[i]);
    return VALUES_OF(list);
}

/* The values whose counterparts in `deciding` are not NULL. */
static ir_values where_present(ir_values values, ir_values deciding) {
    value_list list = {0};
    EACH (i, values)
        if (deciding.at[i]) values_push(&list, values.at[i]);
    return VALUES_OF(list);
}

static ir_values active_captures(const cotangent_map *map, const ir_node *node) {
    ir_values captures = ir_captures(scratch(), node);
    return where_active(map, captures, captures);
}

static void backward_node(cotangent_map *map, site at, ir_values cotangents);

typedef struct {
    cotangent_map *map;
    const ir_region *region;
} backward_walk;

static void backward_nodes(void *data) {
    const backward_walk *job = data;
    walk *replay = &job->map->pass->replay;
    for (int i = job->region->nodes.count - 1; i >= 0; i--) {
        const ir_node *node = job->region->nodes.at[i];
        ir_values cotangents = cotangents_of(job->map, node->results);
        if (!values_any(cotangents)) continue;
        builder()->location = node->location;
        site at = {replay, node, walk_values(replay, node->operands),
                   walk_values(replay, node->results)};
        backward_node(job->map, at, cotangents);
    }
}

static void backward_region(cotangent_map *map, const ir_region *region) {
    ir_location location = builder()->location;
    stack_call(STACK_FOR_ONE_LEVEL, backward_nodes, &(backward_walk){map, region});
    builder()->location = location;
}

/* Replays a region, and goes back through it from the cotangents of the `seeded` values. */
static cotangent_map pull_through(reverse_pass *pass, const ir_region *region, ir_values arguments,
                                  ir_values seeded, ir_values cotangents) {
    cotangent_map map = {pass, map_create()};
    walk_inline(&pass->replay, region, arguments);
    add_cotangents(&map, seeded, cotangents);
    backward_region(&map, region);
    return map;
}

/* The backward scan carries the cotangents of the state and of the outer values. It scans the kept
 * states, the rows that the loop scanned, the kept reads, and the cotangents of the rows that it
 * gave. */
static void backward_loop(cotangent_map *map, site at, ir_values cotangents) {
    counted_loop loop = loop_of(at.node);
    if (loop.length < 0)
        error_raise(WF_ERROR_UNSUPPORTED,
                    "reverse mode cannot pass through a loop whose count of steps is unknown; use "
                    "wf_scan, wf_fori with wf_int bounds, or wf_jvp");
    int split = loop.state_count;
    ir_values parameters = ir_parameters(loop.body), outer = active_captures(map, at.node);
    ir_values state = values_part(parameters, 0, split), rows = values_from(parameters, split);
    ir_values given = values_from(cotangents, split);
    ir_values carried = where_active(map, values_part(loop.body->results, 0, split), state);
    ir_values stacked = where_present(values_from(loop.body->results, split), given);
    ir_values last = where_active(map, values_part(at.node->results, 0, split), state);

    ir_values reads = kept_reads_in(map->pass, at.node);
    ir_values read_rows = kept_elements(map->pass, reads);

    ir_begin_region(builder());
    ir_values carry = parameters_like(values_join(carried, outer));
    ir_values arguments = parameters_like(parameters);
    enter_kept_rows(map->pass, reads, read_rows);
    cotangent_map inner = pull_through(map->pass, loop.body, arguments,
                                       values_join(values_join(carried, outer), stacked),
                                       values_join(carry, parameters_like(stacked)));
    ir_values wanted = values_join(where_active(map, state, state), outer);
    ir_region *step = ir_end_region(
        builder(), cotangents_or_zeros(&inner, values_join(wanted, where_active(map, rows, rows))));

    set_kept_elements(map->pass, reads, read_rows);
    ir_values initial =
        values_join(cotangents_or_zeros(map, last), cotangents_or_zeros(map, outer));
    ir_values scanned = values_join(*(ir_values *)*kept_state(map->pass, at.node),
                                    values_join(values_from(at.in, split), read_rows));
    scanned = values_join(scanned, where_present(given, given));
    ir_values results =
        build_scan(step, values_join(initial, scanned), initial.count, loop.length, !loop.reverse);
    EACH (i, outer) map_set(&map->sums, outer.at[i], NULL);
    ir_values operands = at.node->operands;
    add_cotangents(
        map,
        values_join(values_join(where_active(map, values_part(operands, 0, split), state), outer),
                    where_active(map, values_from(operands, split), rows)),
        results);
}

/* A lone branch is a wf_remat. The barrier keeps its second run from being merged with its first,
 * and from starting before its cotangents are there. Scalars stay as they are, so that constants
 * stay evident. */
static cotangent_map pull_through_again(reverse_pass *pass, const ir_node *node,
                                        ir_values cotangents) {
    const ir_region *body = node->regions[0];
    ir_values captures = ir_captures(scratch(), node);
    value_list arrays = {0};
    EACH (i, captures)
        if (captures.at[i]->type.rank && !ir_splat_element(captures.at[i]))
            values_push(&arrays, captures.at[i]);
    ir_values first = walk_values(&pass->replay, VALUES_OF(arrays));
    ir_request barrier = {.op = IR_BARRIER,
                          .operands = values_join(first, where_present(cotangents, cotangents))};
    ir_values again = ir_build(builder(), &barrier)->results;
    walk_bind(&pass->replay, VALUES_OF(arrays), again);
    cotangent_map inner =
        pull_through(pass, body, NO_VALUES, where_present(body->results, cotangents),
                     values_from(again, arrays.count));
    walk_bind(&pass->replay, VALUES_OF(arrays), first);
    return inner;
}

static void backward_case(cotangent_map *map, site at, ir_values cotangents) {
    ir_values outer = active_captures(map, at.node);
    ir_region **branches = NEW_ARRAY(scratch(), ir_region *, at.node->region_count);
    for (int i = 0; i < at.node->region_count; i++) {
        const ir_region *branch = at.node->regions[i];
        ir_begin_region(builder());
        cotangent_map inner =
            at.node->region_count == 1
                ? pull_through_again(map->pass, at.node, cotangents)
                : pull_through(map->pass, branch, NO_VALUES, branch->results, cotangents);
        branches[i] = ir_end_region(builder(), cotangents_or_zeros(&inner, outer));
    }
    add_cotangents(map, outer, build_control(at.node, at.in, branches, NULL, NULL));
}

/* The backward region takes the operands and the results' cotangents, each split as its value is.
 */
static void backward_manual(cotangent_map *map, site at, ir_values cotangents) {
    reverse_pass *pass = map->pass, outside = *pass;
    const ir_spmd *old = at.node->spmd;
    const ir_region *body = at.node->regions[0];
    ir_values given = where_present(cotangents, cotangents), parameters = ir_parameters(body);
    ir_values targets = where_active(map, at.node->operands, parameters);
    spmd_draft draft = draft_spmd(old, at.in.count + given.count, targets.count);
    flow_node(&tracing->varying, at.node);
    pass->mesh = old->mesh;
    flow_marks own = marks_of_axes(old->axes); /* along any others, shares pass its edges as such */
    pass->shared_axes |= own;

    ir_begin_region(builder());
    ir_values arguments = parameters_like(parameters);
    EACH (i, arguments) draft.operands[i] = old->operand_shardings[i];
    value_list shares = {0}, sums = {0};
    EACH (i, cotangents) {
        if (!cotangents.at[i]) continue;
        const ir_sharding *sharding = draft.operands[arguments.count + shares.count] =
            old->result_shardings[i];
        ir_value *block = ir_parameter(builder(), body->results.at[i]->type);
        values_push(&shares,
                    shared_over_marks(block, old->mesh, own & ~marks_of_sharding(sharding)));
    }
    cotangent_map inner = pull_through(pass, body, arguments,
                                       where_present(body->results, cotangents), VALUES_OF(shares));
    ir_values found = cotangents_or_zeros(&inner, parameters);
    EACH (i, parameters) {
        if (!flow_of(&pass->active, parameters.at[i])) continue;
        const ir_sharding *sharding = draft.results[sums.count] = old->operand_shardings[i];
        values_push(&sums,
                    summed_over_marks(found.at[i], old->mesh, own & ~marks_of_sharding(sharding)));
    }
    ir_region *region = ir_end_region(builder(), VALUES_OF(sums));

    pass->mesh = outside.mesh;
    pass->shared_axes = outside.shared_axes;
    add_cotangents(map, targets,
                   build_control(at.node, values_join(at.in, given), &region, NULL, draft.spmd));
}

/* A user's rule need not be linear, so it is given whole cotangents and not shares. */
static void backward_custom_vjp(cotangent_map *map, site at) {
    reverse_pass *pass = map->pass;
    flow_marks same =
        pass->shared_axes &
        ~flow_of_any(&tracing->varying, values_join(at.node->operands, at.node->results));
    ir_values shares = cotangents_or_zeros(map, at.node->results);
    value_list whole = {0}, found = {0};
    EACH (i, shares) values_push(&whole, summed_over_marks(shares.at[i], pass->mesh, same));
    ir_values arguments = values_join(values_join(at.in, at.out), VALUES_OF(whole));
    pass->is_repeating = false; /* the rule runs for the first time, effects and all */
    ir_values results = walk_inline(&pass->replay, at.node->regions[1], arguments);
    pass->is_repeating = true;
    EACH (i, results) values_push(&found, shared_over_marks(results.at[i], pass->mesh, same));
    add_cotangents(map, at.node->operands, VALUES_OF(found));
}

/* Transposes a region that takes the primals and then tangents, in which it is linear. */
static void backward_through_rule(cotangent_map *map, site at, const ir_region *rule,
                                  ir_values primals, ir_values seeded, ir_values cotangents) {
    ir_values tangents = values_from(ir_parameters(rule), primals.count);
    value_list placeholders = {0};
    EACH (i, tangents) {
        flow_add(&map->pass->active, tangents.at[i],
                 flow_of(&map->pass->active, at.node->operands.at[i]));
        values_push(&placeholders, zeros(tangents.at[i]->type));
    }
    flow_region(&map->pass->active, rule);
    cotangent_map inner = pull_through(
        map->pass, rule, values_join(primals, VALUES_OF(placeholders)), seeded, cotangents);
    add_cotangents(map, at.node->operands, cotangents_of(&inner, tangents));
}

static void backward_through_tangents(cotangent_map *map, site at, ir_values cotangents) {
    ir_begin_region(builder());
    ir_values parameters = parameters_like(at.in);
    value_list tangents = {0};
    EACH (i, parameters)
        values_push(&tangents,
                    flow_of(&map->pass->active, at.node->operands.at[i]) ? parameters.at[i] : NULL);
    ir_values results = result_tangents(at, VALUES_OF(tangents));
    const ir_region *rule = ir_end_region(builder(), where_present(results, results));
    backward_through_rule(map, at, rule, NO_VALUES, rule->results,
                          where_present(cotangents, results));
}

static void backward_node(cotangent_map *map, site at, ir_values cotangents) {
    const ir_node *node = at.node;
    const flow *active = &map->pass->active;
    if (node->op == IR_CUSTOM_JVP || node->op == IR_CUSTOM_VJP) check_custom_captures(active, node);
    if (is_loop(node)) {
        backward_loop(map, at, cotangents);
    } else if (node->op == IR_CASE) {
        backward_case(map, at, cotangents);
    } else if (node->op == IR_MANUAL) {
        backward_manual(map, at, cotangents);
    } else if (node->op == IR_CUSTOM_VJP) {
        backward_custom_vjp(map, at);
    } else if (node->op == IR_CUSTOM_JVP) {
        const ir_region *rule = node->regions[1];
        backward_through_rule(map, at, rule, values_join(at.in, at.out), rule->results, cotangents);
    } else if (!has_transpose(node, active)) {
        backward_through_tangents(map, site_of_kept_scatter(map->pass, at), cotangents);
    } else {
        EACH (i, node->operands)
            if (flow_of(active, node->operands.at[i]))
                add_cotangents(map, IR_VALUES(node->operands.at[i]),
                               IR_VALUES(operand_cotangent(at, i, cotangents)));
    }
}

ir_values run_backward(reverse_pass *pass, const ir_region *region, ir_values cotangents) {
    cotangent_map map = {pass, map_create()};
    add_cotangents(&map, region->results, cotangents);
    backward_region(&map, region);
    return cotangents_of(&map, ir_parameters(region));
}
