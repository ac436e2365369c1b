/* Fits a partitioned program to its devices. */
#include "runtime/sharded/program.h"

#include "ir/passes.h"
#include "runtime/cluster/replicas.h"

static const ir_mesh *named_mesh(const ir_module *module) {
    if (module->meshes.count) return module->meshes.at[0];
    return ir_mesh_create(module->memory, "mesh", (const char *[]){"devices"},
                          IR_INTS(module->partitions), NULL);
}

/* Where the signature has no mesh, the program has named its own, and takes the default devices. */
static wf_mesh *choose_mesh(const wf_executable *executable) {
    const signature *key = &executable->key;
    const ir_module *module = executable->module;
    if (key->mesh) return key->mesh;
    ir_mesh shape = *named_mesh(module);
    shape.device_ids = shape.positions = NULL;
    wf_mesh *mesh = mesh_get(executable->context, &shape, shape.size == 1 ? &key->device : NULL);
    if (!mesh) error_raise(wf_last_status(), "%s: %s", executable->name, wf_last_error());
    if (mesh->local.count && mesh->devices[mesh->local.at[0]]->backend != key->device->backend)
        error_raise(WF_ERROR_DEVICE, "%s is sharded; choose its devices with wf_jit_set_mesh",
                    executable->name);
    return mesh;
}

/* Ports mostly share a mesh, so the latest is kept. */
typedef struct {
    arena *memory;
    const wf_mesh *call_mesh;
    const ir_mesh *shape;
    wf_mesh *mesh;
    const int *slots;
    bool has_met_unreduced;
} port_placer;

static void use_mesh(port_placer *placer, const ir_mesh *shape) {
    const wf_mesh *call_mesh = placer->call_mesh;
    if (shape == placer->shape) return;
    ENSURE(shape->size == call_mesh->shape->size);
    placer->shape = shape;
    placer->mesh = mesh_get(call_mesh->context, shape, call_mesh->devices);
    if (!placer->mesh) error_raise_last();
    int *slots = NEW_ARRAY(placer->memory, int, call_mesh->local.count);
    EACH (i, call_mesh->local)
        slots[i] = placer->mesh->slots[ir_mesh_position(shape, call_mesh->local.at[i])];
    placer->slots = slots;
}

static sharded_ports place_ports(port_placer *placer, const ir_port *ports, int count) {
    sharded_ports placed = {NEW_ARRAY(placer->memory, wf_array *, count),
                            NEW_ARRAY(placer->memory, const int *, count)};
    for (int i = 0; i < count; i++) {
        ir_type type = ports[i].global_type;
        const ir_sharding *sharding = ports[i].sharding;
        if (!sharding)
            sharding = ir_sharding_replicated(placer->memory, placer->call_mesh->shape, type.rank);
        use_mesh(placer, sharding->mesh);
        placer->has_met_unreduced |= sharding->unreduced.count > 0;
        const layout *laid_out = layout_get(placer->mesh, sharding);
        if (!laid_out) error_raise_last();
        placed.wholes[i] = sharded_signature(placer->memory, laid_out, type);
        placed.slots[i] = placer->slots;
    }
    return placed;
}

/* Processes with other targets or settings could plan their collectives in other orders. */
static hash128 hash_collectives(const program *compiled) {
    hash128 hash = {0};
    for (int i = 0; compiled && i < compiled->steps.count; i++) {
        program_span span = compiled->steps.at[i].collective;
        if (!span.count) continue;
        const int64_t *numbers = compiled->numbers.at + span.first;
        hash = hash_pair(hash, hash_bytes(numbers, (size_t)span.count * sizeof *numbers));
    }
    return hash;
}

static void describe_for_others(const wf_executable *executable, sharded_program *sharded) {
    const ir_module *module = executable->module;
    text what = {.memory = executable->memory};
    text_format(&what, "call %s(", executable->name);
    EACH (i, module->main->parameters)
        text_format(&what, "%s%s", i ? ", " : "",
                    ir_type_name(module->arguments[i].global_type).text);
    sharded->subject = hash_pair(ir_hash(ir_canonicalize(module)), sharded->mesh->identity);
    sharded->subject = hash_pair(sharded->subject, hash_collectives(executable->compiled));
    sharded->subject = replicas_subject(executable->context, sharded->subject);
    text_format(&what, ") on \"%s\", program %08x", sharded->mesh->axes,
                (unsigned)sharded->subject.low);
    sharded->what = text_string(&what);
}

static void load_on_devices(wf_executable *executable, sharded_program *sharded) {
    const wf_mesh *mesh = sharded->mesh;
    EACH (i, mesh->local) {
        wf_device *device = mesh->devices[mesh->local.at[i]];
        if (device->backend->interprets && mesh->processes.count > 1)
            error_raise(WF_ERROR_UNSUPPORTED, "the interpreter runs in one process only");
        bool shares_first = i > 0 && device->backend->on_host;
        if (shares_first)
            sharded->loaded[i] = sharded->loaded[0];
        else
            sharded->loaded[i] =
                device->backend->load(device, executable->compiled, executable->module);
        if (!sharded->loaded[i]) error_raise_last();
    }
}

void sharded_load(wf_executable *executable) {
    arena *memory = executable->memory;
    const ir_module *module = executable->module;
    sharded_program *sharded = NEW(memory, sharded_program);
    sharded->mesh = choose_mesh(executable);
    if (module->partitions != sharded->mesh->shape->size)
        error_raise(WF_ERROR_SHARDING, "%s is for %lld devices, so it cannot run on \"%s\"",
                    executable->name, (long long)module->partitions, sharded->mesh->axes);
    port_placer placer = {.memory = memory, .call_mesh = sharded->mesh};
    sharded->arguments = place_ports(&placer, module->arguments, module->main->parameters.count);
    sharded->results = place_ports(&placer, module->results, module->main->results.count);
    for (int i = 0; i < executable->argument_count; i++)
        sharded->arguments.wholes[i]->is_offloaded = executable->arguments[i]->is_offloaded;
    for (int i = 0; i < executable->result_count; i++)
        sharded->results.wholes[i]->is_offloaded = executable->results[i]->is_offloaded;
    sharded->has_unreduced_port = placer.has_met_unreduced;
    sharded->loaded = NEW_ARRAY(memory, loaded_program *, sharded->mesh->local.count + 1);
    if (sharded->mesh->processes.count > 1) describe_for_others(executable, sharded);
    executable->sharded = sharded;
    load_on_devices(executable, sharded);
}

void sharded_unload(wf_executable *executable) {
    const sharded_program *sharded = executable->sharded;
    for (int i = 0; sharded->loaded[i]; i++) {
        bool shares_first = i > 0 && sharded->loaded[i] == sharded->loaded[0];
        if (shares_first) continue;
        wf_device *device = sharded->mesh->devices[sharded->mesh->local.at[i]];
        device->backend->unload(device, sharded->loaded[i]);
    }
}
