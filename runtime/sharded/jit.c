/* Setting a jit up for a mesh. */
#include "runtime/sharded/jit.h"

#include "shard/shard.h"

wf_status jit_check_mesh(const wf_jit *jit, const wf_mesh *mesh, const char *function) {
    if (!jit || !mesh) return error_null(function, jit ? "mesh" : "jit");
    if (mesh->context == jit->context) return WF_OK;
    return error_set(WF_ERROR_DEVICE, "%s: the mesh belongs to another context", jit->name);
}

wf_status wf_jit_set_mesh(wf_jit *jit, wf_mesh *mesh) {
    if (jit_check_mesh(jit, mesh, __func__)) return wf_last_status();
    jit->mesh = mesh;
    jit->pinned = NULL;
    return WF_OK;
}

typedef struct {
    wf_jit *jit;
    const char *arguments, *results;
} spec_texts;

static void set_specs(void *data) {
    const spec_texts *given = data;
    wf_jit *jit = given->jit;
    const trace_function *function = &jit->function;
    const char **arguments = groups_settings(jit->memory, function->input_groups,
                                             function->input_count, given->arguments);
    jit->result_specs = groups_settings(jit->memory, function->output_groups,
                                        function->output_count, given->results);
    jit->argument_specs = arguments;
}

wf_status wf_jit_set_shardings(wf_jit *jit, const char *arguments, const char *results) {
    if (jit_check_unused(jit, __func__)) return wf_last_status();
    return error_try(set_specs, &(spec_texts){jit, arguments, results});
}

wf_status wf_jit_set_strict(wf_jit *jit, int strict) {
    if (jit_check_unused(jit, __func__)) return wf_last_status();
    jit->strict = strict;
    return WF_OK;
}

wf_status wf_jit_set_by_shards(wf_jit *jit) {
    if (jit_check_unused(jit, __func__)) return wf_last_status();
    jit->is_by_shards = true;
    return WF_OK;
}

void sharded_jit_read(wf_jit *jit) {
    const ir_module *module = jit->module;
    if (!module->meshes.count || (!module->partitions && shard_why_not(module))) return;
    const ir_mesh *shape = module->meshes.at[0];
    if (shape->size == 1 || shape->size > mesh_default_limit(jit->context)) return;
    EACH (i, module->meshes) jit->text_names_devices |= module->meshes.at[i]->device_ids != NULL;
    ir_mesh in_order = *shape;
    in_order.device_ids = in_order.positions = NULL;
    if (!(jit->text_mesh = mesh_get(jit->context, &in_order, NULL))) error_raise_last();
}
