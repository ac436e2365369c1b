/* What a jit's mesh, its specs and its arguments ask of a module's arguments and results. */
#include "runtime/sharded/jit.h"

#include "shard/shard.h"

#include <string.h>

const layout *sharded_key_layout(const signature *key, int index) {
    const wf_jit *jit = key->jit;
    const wf_array *array = key->in[index];
    if (!array->shards) return NULL;
    bool has_spec = jit->argument_specs && jit->argument_specs[index];
    const ir_module *module = jit->module;
    bool text_decides = module && (module->partitions || module->arguments[index].sharding);
    if (has_spec || text_decides) return NULL;
    const layout *laid_out = array->shards->laid_out;
    if (laid_out->mesh == key->mesh || !key->brings) return laid_out;
    /* It keeps its spec as it moves, if the jit's mesh has those axes. */
    saved_error earlier;
    error_save(&earlier);
    const layout *moved = layout_parse(key->mesh, laid_out->spec, array->type.rank);
    if (!moved) error_restore(&earlier);
    return moved;
}

static bool has_mesh_named(const ir_module *module, const char *name) {
    EACH (i, module->meshes)
        if (!strcmp(module->meshes.at[i]->name, name)) return true;
    return false;
}

/* The module's own copy of a mesh, under a name of its own. */
static const ir_mesh *declare_mesh(ir_module *module, const ir_mesh *shape, const int64_t *ids) {
    const char *name = "mesh";
    for (int number = 1; has_mesh_named(module, name); number++)
        name = arena_format(module->memory, "mesh_%d", number);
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

/* A whole array is no list of terms, so it has no unreduced axes. */
static void suit_ports(ir_module *module, ir_port *ports, int count, bool is_by_shards) {
    for (int i = 0; i < count && !module->partitions; i++) {
        ports[i].is_even = is_by_shards;
        if (is_by_shards || !ports[i].sharding || !ports[i].sharding->unreduced.count) continue;
        ir_sharding *reduced = COPY_ARRAY(module->memory, ir_sharding, ports[i].sharding, 1);
        reduced->unreduced = (ir_axes){0};
        ports[i].sharding = reduced;
    }
}

void sharded_annotate(ir_module *module, const signature *key) {
    const wf_jit *jit = key->jit;
    /* A text's list is the jit's own. With no room left, adding to it makes a copy. */
    module->meshes.capacity = module->meshes.count;
    const ir_mesh *mesh = module->meshes.count ? module->meshes.at[0] : NULL;
    bool uses_mesh = mesh && (module->partitions || !shard_why_not(module));
    if (key->mesh && uses_mesh && mesh->size != key->mesh->shape->size)
        error_raise(WF_ERROR_SHARDING, "%s has a mesh of %lld devices, so it cannot run on \"%s\"",
                    jit->name, (long long)mesh->size, key->mesh->axes);
    if (key->mesh && !module->partitions) mesh = declare_mesh(module, key->mesh->shape, NULL);
    ir_values parameters = ir_parameters(module->main);
    apply_specs(module, mesh, jit->argument_specs, module->arguments, parameters, "argument");
    apply_specs(module, mesh, jit->result_specs, module->results, module->main->results, "result");
    suit_ports(module, module->arguments, parameters.count, jit->is_by_shards);
    suit_ports(module, module->results, module->main->results.count, jit->is_by_shards);
    if (!key->mesh || module->partitions) return;
    take_from_arguments(module, key, mesh);
    leave_open(module, mesh);
}
