/* Setting a jit up for a mesh, and what its mesh, its specs and its arguments ask of the ports. */
#include "runtime/sharded/jit.h"

#include "shard/shard.h"

#include <stdlib.h>
#include <string.h>

static wf_status check_mesh(const wf_jit *jit, const wf_mesh *mesh, const char *function) {
    if (!jit || !mesh) return error_null(function, jit ? "mesh" : "jit");
    if (mesh->context == jit->context) return WF_OK;
    return error_set(WF_ERROR_DEVICE, "%s: the mesh belongs to another context", jit->name);
}

wf_status wf_jit_set_mesh(wf_jit *jit, wf_mesh *mesh) {
    if (check_mesh(jit, mesh, __func__)) return wf_last_status();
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

const layout *sharded_key_layout(const signature *key, int index) {
    const wf_jit *jit = key->jit;
    const wf_array *array = key->in[index];
    if (!array->shards || (jit->argument_specs && jit->argument_specs[index]) ||
        (jit->module && (jit->module->partitions || jit->module->arguments[index].sharding)))
        return NULL;
    const layout *laid_out = array->shards->laid_out;
    if (laid_out->mesh == key->mesh || !key->brings) return laid_out;
    /* It keeps its spec as it moves, if the jit's mesh has those axes. */
    saved_error earlier;
    error_save(&earlier);
    const layout *moved = layout_parse(key->mesh, laid_out->spec, array->type.rank);
    if (!moved) error_restore(&earlier);
    return moved;
}

/* The module's own copy of a mesh, under a name of its own. */
static const ir_mesh *declare_mesh(ir_module *module, const ir_mesh *shape, const int64_t *ids) {
    const char *name = "mesh";
    for (int i = 0, tries = 0; i < module->meshes.count; i++)
        if (!strcmp(module->meshes.at[i]->name, name)) {
            name = arena_format(module->memory, "mesh_%d", ++tries);
            i = -1;
        }
    const ir_mesh *mesh = ir_mesh_create(module->memory, name, shape->axis_names,
                                         (ir_ints){shape->axis_count, shape->axis_sizes}, ids);
    EACH (i, module->meshes)
        if (ir_mesh_equal(module->meshes.at[i], mesh)) return module->meshes.at[i];
    PUSH(module->memory, module->meshes, mesh);
    return mesh;
}

/* An argument's mesh in terms of the call's partitions. */
static const ir_mesh *declare_other_mesh(ir_module *module, const signature *key, int index,
                                         const wf_mesh *other) {
    int64_t *ids = NEW_ARRAY(module->memory, int64_t, other->shape->size);
    bool fits = other->shape->size == key->mesh->shape->size;
    for (int i = 0; fits && i < other->shape->size; i++)
        fits = (ids[i] = mesh_find(key->mesh, other->devices[i])) >= 0;
    if (!fits)
        error_raise(WF_ERROR_DEVICE,
                    "%s: %s is on the mesh \"%s\", which has other devices than the first sharded "
                    "argument's, \"%s\"; move it with wf_array_shard, or call wf_jit_set_mesh",
                    key->jit->name, jit_argument_name(key->jit, index).text, other->axes,
                    key->mesh->axes);
    return declare_mesh(module, other->shape, ids);
}

typedef struct {
    ir_module *module;
    const ir_mesh *mesh;
    const char *spec;
    int rank;
    ir_port *port;
} port_spec;

static void parse_port(void *data) {
    const port_spec *given = data;
    if (!given->mesh)
        error_raise(WF_ERROR_SHARDING,
                    "a spec needs a mesh: call wf_jit_set_mesh, or shard an argument");
    given->port->sharding =
        ir_sharding_parse(given->module->memory, given->mesh, given->spec, given->rank);
}

static void apply_specs(ir_module *module, const ir_mesh *mesh, const char *const *specs,
                        ir_port *ports, ir_values values, const char *what) {
    for (int i = 0; specs && i < values.count; i++) {
        if (!specs[i]) continue;
        if (module->partitions)
            error_raise(WF_ERROR_SHARDING, "%s is partitioned already", module->name);
        port_spec given = {module, mesh, specs[i], values.at[i]->type.rank, &ports[i]};
        if (!error_try(parse_port, &given)) continue;
        const char *name =
            ports[i].name ? arena_format(module->memory, " (%s)", ports[i].name) : "";
        error_raise(wf_last_status(), "%s: %s %d%s, %s: %s", module->name, what, i, name,
                    ir_type_name(values.at[i]->type).text, wf_last_error());
    }
}

static void take_from_arguments(ir_module *module, const signature *key, const ir_mesh *mesh) {
    const wf_mesh *latest = key->mesh;
    EACH (i, module->main->parameters) {
        const layout *laid_out = sharded_key_layout(key, i);
        if (!laid_out) continue;
        if (laid_out->mesh != latest) mesh = declare_other_mesh(module, key, i, laid_out->mesh);
        latest = laid_out->mesh;
        ir_sharding *sharding = COPY_ARRAY(module->memory, ir_sharding, laid_out->sharding, 1);
        sharding->mesh = mesh;
        module->arguments[i].sharding = sharding;
    }
}

/* A program that names no axis still runs on the jit's mesh: an open sharding says just that. */
static void leave_open(ir_module *module, const ir_mesh *mesh) {
    bool has_result = module->main->results.count;
    if (!shard_why_not(module) || !(has_result || module->main->parameters.count)) return;
    const ir_value *value =
        has_result ? module->main->results.at[0] : module->main->parameters.at[0];
    ir_dim_sharding *dims = NEW_ARRAY(module->memory, ir_dim_sharding, value->type.rank);
    for (int d = 0; d < value->type.rank; d++) dims[d].open = true;
    ir_sharding *sharding = NEW(module->memory, ir_sharding);
    *sharding = (ir_sharding){.mesh = mesh, .rank = value->type.rank, .dims = dims};
    (has_result ? module->results : module->arguments)->sharding = sharding;
}

void sharded_annotate(ir_module *module, const signature *key) {
    const wf_jit *jit = key->jit;
    module->meshes.capacity =
        module->meshes.count; /* a text's list is the jit's: adding copies it */
    const ir_mesh *mesh = module->meshes.count ? module->meshes.at[0] : NULL;
    bool uses_mesh = mesh && (module->partitions || !shard_why_not(module));
    if (key->mesh && uses_mesh && mesh->size != key->mesh->shape->size)
        error_raise(WF_ERROR_SHARDING, "%s has a mesh of %lld devices, so it cannot run on \"%s\"",
                    jit->name, (long long)mesh->size, key->mesh->axes);
    if (key->mesh && !module->partitions) mesh = declare_mesh(module, key->mesh->shape, NULL);
    ir_values parameters = {module->main->parameters.count, module->main->parameters.at};
    apply_specs(module, mesh, jit->argument_specs, module->arguments, parameters, "argument");
    apply_specs(module, mesh, jit->result_specs, module->results, module->main->results, "result");
    if (!key->mesh || module->partitions) return;
    take_from_arguments(module, key, mesh);
    leave_open(module, mesh);
}

/* Builders take turns: each waits for the one before it, and the jit for the last. */
typedef struct builder {
    pthread_t thread;
    uint32_t generation; /* of forks, when the thread started */
    struct builder *previous;
    wf_executable *executable;
} builder;

static void join_builder(builder *last) {
    if (!last) return;
    if (last->generation == fork_generation()) pthread_join(last->thread, NULL);
    free(last);
}

static void *build_in_background(void *data) {
    builder *self = data;
    join_builder(self->previous);
    cache_publish(self->executable, executable_build(self->executable, true));
    cache_release(self->executable);
    return NULL;
}

void sharded_jit_settle(wf_jit *jit) {
    join_builder(jit->last_builder);
}

static wf_status start_builder(wf_jit *jit, wf_executable *executable) {
    builder *next = allocate_zeroed(sizeof *next);
    if (!next) return WF_ERROR_MEMORY;
    pthread_mutex_lock(&jit->context->mutex);
    next->previous = jit->last_builder;
    next->executable = executable;
    next->generation = fork_generation();
    bool started = thread_start(&next->thread, build_in_background, next);
    if (started) jit->last_builder = next;
    pthread_mutex_unlock(&jit->context->mutex);
    if (started) return WF_OK;
    free(next);
    return error_set(WF_ERROR_MEMORY, "cannot start a thread to compile %s", jit->name);
}

wf_status wf_jit_prepare(wf_jit *jit, wf_mesh *mesh, wf_array *const *in, const void *statics,
                         size_t size) {
    signature key;
    if (check_mesh(jit, mesh, __func__) || signature_make(&key, jit, in, statics, size, false))
        return wf_last_status();
    signature_move(&key, mesh);
    bool is_new;
    wf_executable *executable = cache_claim(&key, &is_new);
    if (!executable) return wf_last_status();
    wf_status status = is_new ? executable_trace(executable) : WF_OK;
    if (is_new && !status && !(status = start_builder(jit, executable))) return WF_OK;
    if (is_new) cache_publish(executable, status);
    cache_release(executable);
    return status;
}
