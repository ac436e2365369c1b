/* Making an executable from a program and its options, and releasing one. Its serialised form is
 * those two, and the disk cache makes compiling them again quick. */
#include "pjrt/executable.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Numbers of fields: in XLA's CompileOptionsProto, ExecutableBuildOptionsProto and
 * DeviceAssignmentProto, and in our serialised form. */
enum { OPTIONS_BUILD = 3 };
enum { BUILD_REPLICAS = 4, BUILD_PARTITIONS = 5, BUILD_ASSIGNMENT = 9 };
enum {
    ASSIGNMENT_REPLICAS = 1,
    ASSIGNMENT_PARTITIONS = 2,
    ASSIGNMENT_DEVICES = 3,
    DEVICES_IDS = 1
};
enum { SOURCE_PROGRAM = 1, SOURCE_OPTIONS = 2 };

static void executable_release(pjrt_executable *executable) {
    if (!executable || --executable->references) return;
    wf_executable_release(executable->compiled);
    ports_release(&executable->arguments);
    ports_release(&executable->results);
    wf_string_release(executable->text);
    result_memories_release(&executable->memories);
    free(executable->donates);
    free(executable->assignment.at);
    free(executable->logical_ids);
    free((void *)executable->devices);
    free((void *)executable->local_devices);
    free(executable->source.at);
    free(executable);
}

/* Takes the next partition's device from the assignment. Its one id may be packed or not. */
static int64_t take_device_id(byte_span *assignment, size_t partition) {
    proto_value devices;
    if (!proto_take_field(assignment, ASSIGNMENT_DEVICES, &devices)) return (int64_t)partition;
    proto_value ids = proto_find(devices.bytes, DEVICES_IDS);
    if (ids.bytes.size) proto_take_varint(&ids.bytes, &ids.number);
    return (int64_t)ids.number;
}

static pjrt_error *choose_devices(pjrt_executable *executable) {
    byte_span build = proto_find(executable->options, OPTIONS_BUILD).bytes;
    if (proto_find(build, BUILD_REPLICAS).number > 1)
        return error_create(CODE_UNIMPLEMENTED,
                            "Weft runs one replica; spread the program by sharding it");
    size_t count = proto_find(build, BUILD_PARTITIONS).number;
    if (!count) count = 1;
    if (count > (size_t)executable->client->device_count)
        return error_create(CODE_INVALID_ARGUMENT,
                            "the program is for %zu devices, and Weft has %d; see WEFT_CPU_DEVICES",
                            count, executable->client->device_count);
    executable->device_count = count;
    executable->devices = (pjrt_device **)calloc(count, sizeof(pjrt_device *));
    executable->logical_ids = calloc(count, sizeof(pjrt_logical_id));
    executable->local_devices = (pjrt_device **)calloc(count, sizeof(pjrt_device *));
    if (!executable->devices || !executable->logical_ids || !executable->local_devices)
        return error_out_of_memory();
    byte_span assignment = proto_find(build, BUILD_ASSIGNMENT).bytes;
    for (size_t i = 0; i < count; i++) {
        pjrt_error *error = client_find_device(executable->client, take_device_id(&assignment, i),
                                               &executable->devices[i]);
        if (error) return error;
        if (!device_is_local(executable->devices[i])) continue;
        executable->logical_ids[executable->local_count].partition = (int)i;
        executable->local_devices[executable->local_count++] = executable->devices[i];
    }
    return NULL;
}

static pjrt_error *write_assignment(pjrt_executable *executable) {
    proto_writer *out = &executable->assignment;
    proto_put_number(out, ASSIGNMENT_REPLICAS, 1);
    proto_put_number(out, ASSIGNMENT_PARTITIONS, executable->device_count);
    for (size_t i = 0; i < executable->device_count; i++) {
        proto_writer ids = {0};
        proto_put_number(&ids, DEVICES_IDS, (uint64_t)executable->devices[i]->id);
        proto_put_bytes(out, ASSIGNMENT_DEVICES, (byte_span){ids.at, ids.size});
        out->has_failed |= ids.has_failed;
        free(ids.at);
    }
    return out->has_failed ? error_out_of_memory() : NULL;
}

/* The program has meshes of its own, and takes only the devices from this one. */
static wf_mesh *mesh_of_partitions(const pjrt_executable *executable) {
    int count = (int)executable->device_count;
    wf_device **devices = (wf_device **)calloc((size_t)count, sizeof(wf_device *));
    for (int i = 0; devices && i < count; i++) devices[i] = executable->devices[i]->device;
    char axes[32];
    snprintf(axes, sizeof axes, "devices=%d", count);
    wf_mesh *mesh = wf_mesh_get(executable->client->context, axes, count, devices);
    free((void *)devices);
    return mesh;
}

wf_jit *executable_read(const pjrt_executable *executable) {
    byte_span program = executable->program;
    wf_jit *jit =
        wf_jit_from_text(executable->client->context, program.at, program.size, "program");
    if (!jit) return NULL;
    /* A program for one device of another process never runs here, but its results are asked about.
     */
    const pjrt_device *own = executable->client->local_devices[0];
    if (executable->local_count) own = executable->local_devices[0];
    wf_status status = executable->device_count == 1
                           ? wf_jit_set_device(jit, own->device)
                           : wf_jit_set_mesh(jit, mesh_of_partitions(executable));
    if (!status && !wf_jit_set_by_shards(jit)) return jit;
    wf_jit_release(jit);
    return NULL;
}

static pjrt_error *build(pjrt_executable *executable) {
    if (executable->source.has_failed) return error_out_of_memory();
    byte_span source = {executable->source.at, executable->source.size};
    executable->program = proto_find(source, SOURCE_PROGRAM).bytes;
    executable->options = proto_find(source, SOURCE_OPTIONS).bytes;
    pjrt_error *error = choose_devices(executable);
    if (!error) error = write_assignment(executable);
    if (error) return error;
    wf_jit *jit = executable_read(executable);
    if (jit) executable->compiled = wf_jit_compile(jit, NULL, NULL, 0);
    wf_jit_release(jit);
    if (!executable->compiled) return error_from_weft();
    costs_describe(executable);
    error = ports_describe(executable);
    return error ? error : result_memories_choose(executable);
}

static pjrt_error *compile(pjrt_client *client, byte_span program, byte_span options,
                           pjrt_executable **created) {
    pjrt_executable *executable = calloc(1, sizeof *executable);
    if (!executable) return error_out_of_memory();
    executable->references = 1;
    executable->client = client;
    proto_put_bytes(&executable->source, SOURCE_OPTIONS, options);
    proto_put_bytes(&executable->source, SOURCE_PROGRAM, program);
    pjrt_error *error = build(executable);
    if (error)
        executable_release(executable);
    else
        *created = executable;
    return error;
}

pjrt_error *pjrt_Client_Compile(Client_Compile_args *args) {
    const pjrt_program *program = args->program;
    if (program->format_size != strlen("mlir") || memcmp(program->format, "mlir", 4) != 0)
        return error_create(CODE_INVALID_ARGUMENT,
                            "Weft takes programs in the format \"mlir\", not \"%.*s\"",
                            (int)program->format_size, program->format);
    return compile(args->client, (byte_span){program->code, program->code_size},
                   (byte_span){args->compile_options, args->compile_options_size},
                   &args->executable);
}

pjrt_error *pjrt_Executable_Serialize(Executable_Serialize_args *args) {
    args->serialized_bytes = args->serialized_executable = args->executable->source.at;
    args->serialized_bytes_size = args->executable->source.size;
    args->serialized_executable_deleter = delete_nothing;
    return NULL;
}

pjrt_error *pjrt_Executable_DeserializeAndLoad(Executable_DeserializeAndLoad_args *args) {
    byte_span source = {args->serialized_executable, args->serialized_executable_size};
    byte_span program = proto_find(source, SOURCE_PROGRAM).bytes;
    if (!program.size)
        return error_create(CODE_INVALID_ARGUMENT,
                            "this is not an executable that Weft serialised");
    byte_span options = proto_find(source, SOURCE_OPTIONS).bytes;
    if (ABI_HAS(args, overridden_serialized_compile_options_size) &&
        args->overridden_serialized_compile_options_size)
        options = (byte_span){args->overridden_serialized_compile_options,
                              args->overridden_serialized_compile_options_size};
    return compile(args->client, program, options, &args->loaded_executable);
}

pjrt_error *pjrt_LoadedExecutable_GetExecutable(LoadedExecutable_GetExecutable_args *args) {
    args->executable = args->loaded_executable;
    args->executable->references++;
    return NULL;
}

pjrt_error *pjrt_Executable_Destroy(Executable_Destroy_args *args) {
    executable_release(args->executable);
    return NULL;
}

pjrt_error *pjrt_LoadedExecutable_Destroy(LoadedExecutable_Destroy_args *args) {
    executable_release(args->executable);
    return NULL;
}

/* Another thread may be running it, so its code stays until it is destroyed. */
pjrt_error *pjrt_LoadedExecutable_Delete(LoadedExecutable_Delete_args *args) {
    args->executable->is_deleted = true;
    return NULL;
}

pjrt_error *pjrt_LoadedExecutable_IsDeleted(LoadedExecutable_IsDeleted_args *args) {
    args->is_deleted = args->executable->is_deleted;
    return NULL;
}
