/* The meshes that a traced program names, and the nodes that refer to them. */
#include "tracer/mesh.h"

#include "tracer/walk.h"

#include <string.h>

const ir_mesh *module_mesh(const ir_mesh *mesh) {
    ir_module *module = builder()->module;
    EACH (i, module->meshes)
        if (ir_mesh_equal(module->meshes.at[i], mesh)) return module->meshes.at[i];
    int number = module->meshes.count;
    const char *name = number ? arena_format(scratch(), "mesh%d", number) : "mesh";
    mesh = ir_mesh_create(module->memory, name, mesh->axis_names,
                          (ir_ints){mesh->axis_count, mesh->axis_sizes}, mesh->device_ids);
    PUSH(module->memory, module->meshes, mesh);
    return mesh;
}

static const ir_mesh *manual_mesh_named(const char *source) {
    const ir_mesh *mesh = tracing->scope->manual_mesh;
    if (!source) return mesh;
    const char *own = ir_mesh_text(scratch(), mesh);
    if (strcmp(ir_mesh_text(scratch(), ir_mesh_parse(scratch(), source)), own) != 0)
        error_raise(WF_ERROR_SHARDING, "inside a shard_map on the mesh %s, the mesh cannot be %s",
                    own, source);
    return mesh;
}

const ir_mesh *user_mesh(const char *source) {
    if (tracing->scope->manual_mesh) return manual_mesh_named(source);
    if (!source && !tracing->mesh)
        error_raise(WF_ERROR_SHARDING, "no mesh was named, and the jit has none");
    return module_mesh(source ? ir_mesh_parse(scratch(), source) : tracing->mesh);
}

ir_axes axes_of_marks(const ir_mesh *mesh, flow_marks marks) {
    ir_axis *axes = NEW_ARRAY(module_memory(), ir_axis, mesh->axis_count);
    int count = 0;
    for (int i = 0; i < mesh->axis_count; i++)
        if (marks >> i & 1) axes[count++] = ir_whole_axis(mesh, i);
    return (ir_axes){count, axes};
}

const char *text_of_marks(const ir_mesh *mesh, flow_marks marks) {
    return ir_axes_text(scratch(), mesh, axes_of_marks(mesh, marks));
}

ir_value *constrained(ir_value *x, const ir_sharding *sharding) {
    spmd_draft draft = draft_spmd(&(ir_spmd){.mesh = sharding->mesh}, 0, 1);
    draft.results[0] = sharding;
    ir_request request = {.op = IR_CONSTRAINT, .operands = IR_VALUES(x), .spmd = draft.spmd};
    return ir_build(builder(), &request)->results.at[0];
}

ir_value *build_collective(ir_op op, ir_value *x, const ir_mesh *mesh, ir_axes axes,
                           const ir_ints *attrs, ir_op combiner) {
    ir_region *region = ir_ops[op].regions ? ir_combiner(builder(), combiner, x->type.dtype) : NULL;
    ir_request request = {.op = op,
                          .operands = IR_VALUES(x),
                          .attrs = attrs,
                          .region_count = region != NULL,
                          .regions = &region,
                          .spmd = draft_spmd(&(ir_spmd){.mesh = mesh, .axes = axes}, 0, 0).spmd};
    return ir_build(builder(), &request)->results.at[0];
}

ir_value *summed_over_marks(ir_value *x, const ir_mesh *mesh, flow_marks marks) {
    if (!marks) return x;
    return build_collective(IR_ALL_REDUCE, x, mesh, axes_of_marks(mesh, marks), NULL, IR_ADD);
}

ir_value *shared_over_marks(ir_value *x, const ir_mesh *mesh, flow_marks marks) {
    if (!marks) return x;
    return unwrap(wf_div(wrap(x), wf_int(ir_axes_size(axes_of_marks(mesh, marks)))));
}

ir_value *with_marks(ir_value *x, flow_marks kept, flow_marks added) {
    return build_value(IR_VARY, IR_VALUES(x), (ir_ints[]){IR_INTS(kept), IR_INTS(added)});
}
