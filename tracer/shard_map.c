/* Constraints, and functions that run on each device's block. */
#include "ir/query.h"
#include "tracer/mesh.h"
#include "tracer/transform/axes.h"
#include "tracer/walk.h"
#include "weft/parallel.h"

wf_value wf_constrain(wf_value x, const char *mesh, const char *spec) {
    BEGIN_OP(NO_VALUE);
    check_pointer(spec, "the spec");
    const ir_sharding *sharding =
        ir_sharding_parse(module_memory(), user_mesh(mesh), spec, wf_rank(x));
    flow_marks manual = marks_of_sharding(sharding) & tracing->scope->manual_axes;
    if (manual)
        error_raise(WF_ERROR_SHARDING,
                    "the spec \"%s\" names %s, which is manual here; leave it automatic with "
                    "wf_shard_map_over",
                    spec, text_of_marks(sharding->mesh, manual));
    return wrap(constrained(unwrap(x), sharding));
}

/* A manual region in the making. */
typedef struct {
    callee target;
    const ir_mesh *mesh;
    flow_marks axes;
    value_list operands;
    LIST(const ir_sharding *) operand_shardings, result_shardings;
} manual_call;

static flow_marks all_axes(const ir_mesh *mesh) {
    return (1U << mesh->axis_count) - 1;
}

/* From a user's text, where NULL is all that are not manual yet. */
static flow_marks axes_to_map(const ir_mesh *mesh, const char *names) {
    flow_marks taken = tracing->scope->manual_axes;
    if (!names) {
        if (taken && taken == all_axes(mesh))
            error_raise(WF_ERROR_SHARDING,
                        "every axis of the mesh %s is manual already; leave some automatic with "
                        "wf_shard_map_over",
                        ir_mesh_text(scratch(), mesh));
        return all_axes(mesh) & ~taken;
    }
    ir_axes axes = ir_axes_parse(scratch(), mesh, names);
    if (!axes.count) error_raise(WF_ERROR_SHARDING, "\"%s\" names no axis", names);
    EACH (i, axes)
        if (axes.at[i].size != mesh->axis_sizes[axes.at[i].axis])
            error_raise(WF_ERROR_SHARDING,
                        "\"%s\" has a part of an axis; only whole ones are manual", names);
    if (marks_of_axes(axes) & taken)
        error_raise(WF_ERROR_SHARDING, "%s is manual already",
                    text_of_marks(mesh, marks_of_axes(axes) & taken));
    return marks_of_axes(axes);
}

static manual_call begin_manual(callee target, const char *mesh, const char *axes) {
    manual_call call = {.target = target, .mesh = user_mesh(mesh)};
    call.axes = axes_to_map(call.mesh, axes);
    call.target.settings.manual_mesh = call.mesh;
    call.target.settings.manual_axes |= call.axes;
    flow_update_varying(); /* what came before is judged by the axes that are manual there */
    ir_begin_region(builder());
    return call;
}

/* It is open to the axes that stay automatic. */
static const ir_sharding *edge_sharding(const manual_call *call, const char *spec, int rank) {
    /* A lone _ is for arrays of any rank, scalars too. */
    bool is_whole = !spec || (spec[0] == '_' && !spec[1]);
    ir_sharding edge = *ir_sharding_parse(module_memory(), call->mesh, is_whole ? "" : spec, rank);
    flow_marks others = marks_of_sharding(&edge) & ~call->axes;
    if (others)
        error_raise(WF_ERROR_SHARDING, "the spec \"%s\" names %s, but the map is only over %s",
                    spec, text_of_marks(call->mesh, others), text_of_marks(call->mesh, call->axes));
    ir_dim_sharding *dims = COPY_ARRAY(module_memory(), ir_dim_sharding, edge.dims, rank);
    for (int i = 0; i < rank; i++) {
        if (dims[i].open)
            error_raise(WF_ERROR_SHARDING, "the spec \"%s\" leaves a dimension open", spec);
        dims[i].open = call->target.settings.manual_axes != all_axes(call->mesh);
    }
    edge.dims = dims;
    return COPY_ARRAY(module_memory(), ir_sharding, &edge, 1);
}

/* Adds an operand, and returns the parameter that holds its block. */
static ir_value *block_of(manual_call *call, ir_value *operand, const char *spec) {
    const ir_sharding *sharding = edge_sharding(call, spec, operand->type.rank);
    for (int i = 0; i < sharding->rank; i++)
        if (operand->type.dims[i] % ir_axes_size(sharding->dims[i].axes))
            error_raise(WF_ERROR_SHARDING, "%s is %s, which \"%s\" does not divide on the mesh %s",
                        position_name(call->target.settings.inputs.groups, "argument",
                                      call->operands.count),
                        TYPE_TEXT(operand), spec, ir_mesh_text(scratch(), call->mesh));
    values_push(&call->operands, operand);
    PUSH(scratch(), call->operand_shardings, sharding);
    int64_t dims[WF_MAX_RANK];
    ir_value *block = ir_parameter(builder(), ir_local_type(sharding, operand->type, dims));
    flow_add(&tracing->varying, block, marks_of_sharding(sharding) | varying_marks(operand));
    return block;
}

/* The function's marks are found while its axes still count as manual. */
static ir_values call_on_blocks(const manual_call *call, ir_values blocks) {
    ir_values results = call_settled(&call->target, blocks);
    tracing->varying.entered_axes = call->axes;
    flow_update_varying();
    tracing->varying.entered_axes = 0;
    return results;
}

static void declare_result(manual_call *call, const ir_value *block, const char *spec) {
    const ir_sharding *sharding = edge_sharding(call, spec, block->type.rank);
    flow_update_varying();
    flow_marks undeclared =
        flow_of(&tracing->varying, block) & call->axes & ~marks_of_sharding(sharding);
    if (undeclared)
        error_raise(WF_ERROR_SHARDING,
                    "%s may differ between devices along %s, but is declared the same on all of "
                    "them; reduce it, as with wf_pmean, or split it over that axis",
                    position_name(call->target.settings.outputs.groups, "result",
                                  call->result_shardings.count),
                    text_of_marks(call->mesh, undeclared));
    PUSH(scratch(), call->result_shardings, sharding);
}

/* A manual region uses no outer value: those that the body did become whole operands. */
static ir_region *isolated(manual_call *call, ir_region *body) {
    ir_values outer = ir_captures(scratch(), &(ir_node){.region_count = 1, .regions = &body});
    if (!outer.count) return body;
    walk replay = walk_create(walk_copy);
    ir_begin_region(builder());
    ir_values parameters = new_parameters(body->parameters.count, types_of(ir_parameters(body)));
    EACH (i, outer) map_set(&replay.values, outer.at[i], block_of(call, outer.at[i], NULL));
    return ir_end_region(builder(), walk_inline(&replay, body, parameters));
}

static ir_values end_manual(manual_call *call, ir_values blocks) {
    ir_region *body = isolated(call, ir_end_region(builder(), blocks));
    ir_spmd along = {.mesh = call->mesh, .axes = axes_of_marks(call->mesh, call->axes)};
    spmd_draft draft = draft_spmd(&along, call->operands.count, blocks.count);
    EACH (i, call->operands) draft.operands[i] = call->operand_shardings.at[i];
    EACH (i, blocks) draft.results[i] = call->result_shardings.at[i];
    ir_node kind = {.op = IR_MANUAL, .region_count = 1};
    return build_control(&kind, VALUES_OF(call->operands), &body, NULL, draft.spmd);
}

static const char **entries_for(scope_side side, int count, const char *source) {
    return groups_settings(scratch(), side.groups, count, source);
}

void wf_shard_map_over(wf_fn *function, void *user, int n_in, const wf_value *in, int n_out,
                       wf_value *out, const char *mesh, const char *axes, const char *in_specs,
                       const char *out_specs) {
    BEGIN_OP();
    callee target = callee_for(function, user, n_in, in, n_out, out);
    ir_values operands = unwrap_all(n_in, in);
    const char **specs = entries_for(target.settings.inputs, n_in, in_specs);
    manual_call call = begin_manual(target, mesh, axes);
    value_list blocks = {0};
    EACH (i, operands) values_push(&blocks, block_of(&call, operands.at[i], specs[i]));
    ir_values results = call_on_blocks(&call, VALUES_OF(blocks));
    specs = entries_for(target.settings.outputs, n_out, out_specs);
    EACH (i, results) declare_result(&call, results.at[i], specs[i]);
    wrap_all(end_manual(&call, results), out);
}

void wf_shard_map(wf_fn *function, void *user, int n_in, const wf_value *in, int n_out,
                  wf_value *out, const char *mesh, const char *in_specs, const char *out_specs) {
    BEGIN_OP();
    wf_shard_map_over(function, user, n_in, in, n_out, out, mesh, NULL, in_specs, out_specs);
}

/* Splits that one dimension over all the map's axes. */
static const char *spec_of_axis(const manual_call *call, int64_t axis) {
    if (axis == NOT_MAPPED) return NULL;
    const char *spec = text_of_marks(call->mesh, call->axes);
    while (axis--) spec = arena_format(scratch(), "_,%s", spec);
    return spec;
}

void wf_pmap(wf_fn *function, void *user, int n_in, const wf_value *in, int n_out, wf_value *out,
             const char *mesh, const char *in_axes, const char *out_axes) {
    BEGIN_OP();
    callee target = callee_for(function, user, n_in, in, n_out, out);
    ir_values operands = unwrap_all(n_in, in);
    int64_t size;
    ir_ints axes = mapped_input_axes(&target, operands, in_axes, &size);
    manual_call call = begin_manual(target, mesh, NULL);
    int64_t devices = ir_axes_size(axes_of_marks(call.mesh, call.axes));
    if (size != devices)
        error_raise(WF_ERROR_SHARDING,
                    "the mapped axis has size %lld, but the mesh %s has %lld devices along %s",
                    (long long)size, ir_mesh_text(scratch(), call.mesh), (long long)devices,
                    text_of_marks(call.mesh, call.axes));
    value_list rows = {0}, blocks = {0};
    EACH (i, operands) {
        ir_value *block = block_of(&call, operands.at[i], spec_of_axis(&call, axes.at[i]));
        bool mapped = axes.at[i] != NOT_MAPPED;
        values_push(&rows, mapped ? unwrap(wf_squeeze(wrap(block), (int)axes.at[i])) : block);
    }
    ir_values results = call_on_blocks(&call, VALUES_OF(rows));
    const char **entries = entries_for(target.settings.outputs, n_out, out_axes);
    EACH (i, results) {
        int axis = mapped_axis(entries[i], results.at[i]->type.rank + 1);
        values_push(&blocks,
                    axis == NOT_MAPPED ? results.at[i] : insert_axis(results.at[i], axis, 1));
        declare_result(&call, blocks.at[i], spec_of_axis(&call, axis));
    }
    wrap_all(end_manual(&call, VALUES_OF(blocks)), out);
}
