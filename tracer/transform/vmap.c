/* wf_vmap: replay a function with a batch axis on every value that depends on a mapped argument. */
#include "ir/call.h"
#include "tracer/transform/axes.h"
#include "tracer/transform/batch.h"
#include "weft/transform.h"

typedef struct {
    walk replay;
    flow batched;
    int64_t size;
    int uneven_depth; /* of the branches and loops being replayed that not every member runs */
} batch_pass;

/* Gives a batch axis to each new value whose counterpart in `deciding` must have one. */
static ir_values as_decided(const batch_pass *pass, ir_values fresh, ir_values old,
                            ir_values deciding) {
    value_list list = {0};
    EACH (i, fresh)
        values_push(&list, flow_of(&pass->batched, deciding.at[i])
                               ? as_batched(fresh.at[i], old.at[i], pass->size)
                               : fresh.at[i]);
    return VALUES_OF(list);
}

/* Opens a region with the parameters of an old one. */
static ir_values begin_batched(const batch_pass *pass, const ir_region *old) {
    ir_begin_region(builder());
    EACH (i, old->parameters) {
        const ir_value *parameter = old->parameters.at[i];
        bool batched = flow_of(&pass->batched, parameter);
        ir_parameter(builder(),
                     batched ? batched_type(parameter->type, pass->size) : parameter->type);
    }
    return ir_parameters(builder()->region);
}

static ir_values inline_batched(batch_pass *pass, const ir_region *region, ir_values arguments,
                                ir_values deciding) {
    return as_decided(pass, walk_inline(&pass->replay, region, arguments), region->results,
                      deciding);
}

static ir_region *batched_region(batch_pass *pass, const ir_region *region, ir_values deciding) {
    ir_values parameters = begin_batched(pass, region);
    return ir_end_region(builder(), inline_batched(pass, region, parameters, deciding));
}

/* `chosen` has an element for each member of the batch. */
static ir_values select_members(ir_value *chosen, ir_values yes, ir_values no) {
    value_list list = {0};
    EACH (i, yes) {
        ir_value *mask = ir_broadcast(builder(), chosen, shape_of(yes.at[i]), IR_INTS(0));
        values_push(&list, ir_select(builder(), mask, yes.at[i], no.at[i]));
    }
    return VALUES_OF(list);
}

/* Members that stop at different times: the loop runs until the last has, and the rest stay put.
 * The condition is carried, so that it runs once a step. */
static ir_values batch_uneven_while(batch_pass *pass, const ir_node *node, ir_values operands) {
    const ir_region *condition = node->regions[0];
    int count = operands.count;
    ir_values initial =
        values_join(operands, inline_batched(pass, condition, operands, condition->results));
    ir_region *regions[2];
    ir_begin_region(builder());
    ir_value *running = new_parameters(initial.count, types_of(initial)).at[count];
    regions[0] =
        ir_end_region(builder(), IR_VALUES(ir_reduce(builder(), IR_OR, running, IR_INTS(0))));
    ir_begin_region(builder());
    ir_values parameters = new_parameters(initial.count, types_of(initial));
    ir_values state = values_part(parameters, 0, count);
    pass->uneven_depth++;
    ir_values next = inline_batched(pass, node->regions[1], state, node->results);
    next = select_members(parameters.at[count], next, state);
    regions[1] = ir_end_region(
        builder(), values_join(next, inline_batched(pass, condition, next, condition->results)));
    pass->uneven_depth--;
    return values_part(build_control(node, initial, regions, NULL, NULL), 0, count);
}

/* Members that take different branches: all branches run. */
static ir_values batch_uneven_case(batch_pass *pass, const ir_node *node, ir_value *index) {
    int last = node->region_count - 1;
    pass->uneven_depth++;
    ir_values results = inline_batched(pass, node->regions[last], NO_VALUES, node->results);
    for (int i = 0; i < last; i++)
        results = select_members(unwrap(wf_equal(wrap(index), wf_int(i))),
                                 inline_batched(pass, node->regions[i], NO_VALUES, node->results),
                                 results);
    pass->uneven_depth--;
    return results;
}

/* Inside a scan's lists the steps come before the batch; outside, after it. */
static ir_values swap_steps_and_batch(const batch_pass *pass, const ir_node *scan, ir_values values,
                                      ir_values deciding) {
    value_list list = {0};
    EACH (i, values) {
        bool swaps = i >= ir_attr(scan, SCAN_STATE) && flow_of(&pass->batched, deciding.at[i]);
        values_push(&list, swaps ? move_axis(values.at[i], 0, 1) : values.at[i]);
    }
    return VALUES_OF(list);
}

static const ir_spmd *batched_spmd(const batch_pass *pass, const ir_node *node) {
    const ir_spmd *old = node->spmd;
    spmd_draft draft = draft_spmd(old, node->operands.count, node->results.count);
    bool has_automatic_axes = old->axes.count < old->mesh->axis_count;
    EACH (i, node->operands)
        draft.operands[i] = flow_of(&pass->batched, node->operands.at[i])
                                ? batched_sharding(old->operand_shardings[i], has_automatic_axes)
                                : old->operand_shardings[i];
    EACH (i, node->results)
        draft.results[i] = flow_of(&pass->batched, node->results.at[i])
                               ? batched_sharding(old->result_shardings[i], has_automatic_axes)
                               : old->result_shardings[i];
    return draft.spmd;
}

/* The values that decide which of a region's results are batched. */
static ir_values deciding_results(const ir_node *node, int region) {
    if (node->op == IR_WHILE && region == 0) return node->regions[0]->results;
    if (node->op == IR_CUSTOM_VJP && region == 1) return ir_parameters(node->regions[0]);
    return node->results;
}

static ir_values batch_control(batch_pass *pass, const ir_node *node, ir_values operands) {
    ir_values parameters = ir_parameters(node->regions[0]);
    if (node->op != IR_CASE)
        operands = as_decided(pass, operands, node->operands, parameters);
    else if (is_batched(operands.at[0], node->operands.at[0]))
        return batch_uneven_case(pass, node, operands.at[0]);
    if (node->op == IR_WHILE && flow_of_any(&pass->batched, node->regions[0]->results))
        return batch_uneven_while(pass, node, operands);
    if (node->op == IR_SCAN) operands = swap_steps_and_batch(pass, node, operands, parameters);
    ir_region **regions = NEW_ARRAY(scratch(), ir_region *, node->region_count);
    for (int i = 0; i < node->region_count; i++)
        regions[i] = batched_region(pass, node->regions[i], deciding_results(node, i));
    ir_values results =
        build_control(node, operands, regions, NULL, node->spmd ? batched_spmd(pass, node) : NULL);
    return node->op == IR_SCAN ? swap_steps_and_batch(pass, node, results, node->results) : results;
}

static ir_values batch_node(walk *replay, const ir_node *node, ir_values operands) {
    batch_pass *pass = (batch_pass *)replay;
    if (node->op == IR_ORDERED_CALL && pass->uneven_depth)
        error_raise(
            WF_ERROR_UNSUPPORTED,
            "members of the batch take different branches or trips, which would call @%s for "
            "members that do not reach it; move the call out, or use wf_scan",
            ir_call_of(node).name);
    if (node->op == IR_MANUAL || (ir_class_of(node) == CLASS_CONTROL && node->region_count))
        return batch_control(pass, node, operands);
    EACH (i, operands)
        if (is_batched(operands.at[i], node->operands.at[i]))
            return batch_op(replay, node, operands, pass->size);
    return walk_copy(replay, node, operands);
}

void wf_vmap(wf_fn *function, void *user, int n_in, const wf_value *in, int n_out, wf_value *out,
             const char *in_axes, const char *out_axes) {
    BEGIN_OP();
    callee target = callee_for(function, user, n_in, in, n_out, out);
    ir_values given = unwrap_all(n_in, in);
    batch_pass pass = {walk_create(batch_node), flow_create(FLOW_BATCHED), .size = 0};
    ir_ints axes = mapped_input_axes(&target, given, in_axes, &pass.size);
    value_list arguments = {0};
    EACH (i, given)
        values_push(&arguments, axes.at[i] == NOT_MAPPED
                                    ? given.at[i]
                                    : move_axis(given.at[i], (int)axes.at[i], 0));
    ir_begin_region(builder());
    EACH (i, given) {
        ir_type type = arguments.at[i]->type;
        bool mapped = axes.at[i] != NOT_MAPPED;
        if (mapped) type = ir_tensor(type.dtype, ints_remove(ir_shape(type), 0));
        flow_add(&pass.batched, parameter_from(given.at[i], type), mapped);
    }
    const ir_region *region =
        ir_end_region(builder(), call_settled(&target, ir_parameters(builder()->region)));
    flow_region(&pass.batched, region);
    ir_values results = walk_inline(&pass.replay, region, VALUES_OF(arguments));
    group_list groups = target.settings.outputs.groups;
    const char **entries = groups_settings(scratch(), groups, n_out, out_axes);
    EACH (i, results) {
        const ir_value *old = region->results.at[i];
        int axis = mapped_axis(entries[i], old->type.rank + 1);
        if (axis == NOT_MAPPED && is_batched(results.at[i], old))
            error_raise(WF_ERROR_TYPE, "%s depends on a mapped argument, so its axis cannot be _",
                        position_name(groups, "result", i));
        out[i] = wrap(axis == NOT_MAPPED
                          ? results.at[i]
                          : move_axis(as_batched(results.at[i], old, pass.size), 0, axis));
    }
}
