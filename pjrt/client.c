/* The client, which is a context, and its devices and their memories. */
#include "pjrt/plugin.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *const memory_kind_names[MEMORY_KIND_COUNT] = {"device", "pinned_host", "unpinned_host"};

/* Sets a field of the arguments and its size. */
#define GIVE_TEXT(args, field, text) ((args)->field = (text), (args)->field##_size = strlen(text))

void delete_nothing(void *object) {
    (void)object;
}

static bool is_cpu(const wf_device *device) {
    return !strncmp(wf_device_name(device), "cpu:", strlen("cpu:"));
}

static void add_memories(pjrt_client *client, pjrt_device *device) {
    for (int kind = 0; kind < MEMORY_KIND_COUNT; kind++) {
        pjrt_memory *memory = &device->memories[kind];
        *memory = (pjrt_memory){.device = device, .place = device->device, .kind = kind};
        if (kind > 0) memory->place = wf_device_host_memory(device->device);
        memory->is_on_host = is_cpu(memory->place);
        snprintf(memory->name, sizeof memory->name, "WeftMemory(device=%d, kind=%s)", device->id,
                 memory_kind_names[kind]);
        if (device_is_local(device))
            client->memories[device->local_id * MEMORY_KIND_COUNT + kind] = memory;
    }
}

static bool add_device(pjrt_client *client, wf_device *place) {
    pjrt_device *device = calloc(1, sizeof *device);
    if (!device) return false;
    *device = (pjrt_device){client, place, .id = client->device_count, .local_id = -1};
    client->devices[client->device_count++] = device;
    snprintf(device->name, sizeof device->name, "WeftDevice(id=%d)", device->id);
    if (wf_device_process(place) == wf_cluster_process(client->context)) {
        if (!client->local_count) client->local_devices = &client->devices[device->id];
        device->local_id = client->local_count++;
    }
    add_memories(client, device);
    return true;
}

/* Those of the kind of the job's first. */
static pjrt_error *add_devices(pjrt_client *client) {
    wf_context *context = client->context;
    int most = wf_cluster_device_count(context);
    size_t memory_count = (size_t)wf_device_count(context) * MEMORY_KIND_COUNT;
    client->devices = (pjrt_device **)calloc((size_t)most, sizeof(pjrt_device *));
    client->memories = (pjrt_memory **)calloc(memory_count, sizeof(pjrt_memory *));
    if (!client->devices || !client->memories) return error_out_of_memory();
    bool wants_cpus = is_cpu(wf_cluster_device_at(context, 0));
    for (int i = 0; i < most; i++) {
        wf_device *device = wf_cluster_device_at(context, i);
        if (is_cpu(device) == wants_cpus && !add_device(client, device))
            return error_out_of_memory();
    }
    if (client->local_count) return NULL;
    return error_create(CODE_UNAVAILABLE, "process 0 has GPUs, and this one has none");
}

static void client_destroy(pjrt_client *client) {
    if (!client) return;
    for (int i = 0; i < client->device_count; i++) free(client->devices[i]);
    free((void *)client->devices);
    free((void *)client->memories);
    wf_context_release(client->context);
    free(client);
}

pjrt_error *pjrt_Client_Create(Client_Create_args *args) {
    pjrt_client *client = calloc(1, sizeof *client);
    if (!client) return error_out_of_memory();
    snprintf(client->version, sizeof client->version, "weft %s", wf_version());
    pjrt_error *error = context_create(args, &client->context);
    if (!error) error = add_devices(client);
    if (error)
        client_destroy(client);
    else
        args->client = client;
    return error;
}

pjrt_error *pjrt_Client_Destroy(Client_Destroy_args *args) {
    client_destroy(args->client);
    return NULL;
}

pjrt_error *pjrt_Client_PlatformName(Client_PlatformName_args *args) {
    GIVE_TEXT(args, platform_name, "weft");
    return NULL;
}

pjrt_error *pjrt_Client_PlatformVersion(Client_PlatformVersion_args *args) {
    GIVE_TEXT(args, platform_version, args->client->version);
    return NULL;
}

pjrt_error *pjrt_Client_ProcessIndex(Client_ProcessIndex_args *args) {
    args->process_index = wf_cluster_process(args->client->context);
    return NULL;
}

/* News of which processes live, and JAX aborts if it is refused. Weft finds that out by itself. */
pjrt_error *pjrt_Client_UpdateGlobalProcessInfo(Client_UpdateGlobalProcessInfo_args *args) {
    (void)args;
    return NULL;
}

pjrt_error *pjrt_Client_Devices(Client_Devices_args *args) {
    args->devices = args->client->devices;
    args->num_devices = (size_t)args->client->device_count;
    return NULL;
}

pjrt_error *pjrt_Client_AddressableDevices(Client_AddressableDevices_args *args) {
    args->addressable_devices = args->client->local_devices;
    args->num_addressable_devices = (size_t)args->client->local_count;
    return NULL;
}

pjrt_error *client_find_device(const pjrt_client *client, int64_t id, pjrt_device **device) {
    if (id < 0 || id >= client->device_count)
        return error_create(CODE_INVALID_ARGUMENT,
                            "there is no device %lld among Weft's %d; see WEFT_CPU_DEVICES",
                            (long long)id, client->device_count);
    *device = client->devices[id];
    return NULL;
}

pjrt_error *device_check_local(const pjrt_device *device) {
    if (device_is_local(device)) return NULL;
    return error_create(CODE_INVALID_ARGUMENT, "%s belongs to process %d", device->name,
                        wf_device_process(device->device));
}

pjrt_error *pjrt_Client_LookupDevice(Client_LookupDevice_args *args) {
    return client_find_device(args->client, args->id, &args->device);
}

pjrt_error *pjrt_Client_LookupAddressableDevice(Client_LookupAddressableDevice_args *args) {
    const pjrt_client *client = args->client;
    if (args->local_hardware_id < 0 || args->local_hardware_id >= client->local_count)
        return error_create(CODE_INVALID_ARGUMENT, "there is no device %d among this process's %d",
                            args->local_hardware_id, client->local_count);
    args->addressable_device = client->local_devices[args->local_hardware_id];
    return NULL;
}

pjrt_error *pjrt_Client_AddressableMemories(Client_AddressableMemories_args *args) {
    args->addressable_memories = args->client->memories;
    args->num_addressable_memories = (size_t)args->client->local_count * MEMORY_KIND_COUNT;
    return NULL;
}

pjrt_error *pjrt_Client_DefaultDeviceAssignment(Client_DefaultDeviceAssignment_args *args) {
    int64_t count = (int64_t)args->num_replicas * args->num_partitions;
    pjrt_error *error = client_find_device(args->client, count - 1, &(pjrt_device *){NULL});
    if (error) return error;
    if (args->default_assignment_size < (size_t)count)
        return error_create(CODE_INVALID_ARGUMENT, "there is no room for the device assignment");
    for (int i = 0; i < count; i++) args->default_assignment[i] = i;
    return NULL;
}

pjrt_error *pjrt_Device_GetDescription(Device_GetDescription_args *args) {
    args->device_description = args->device;
    return NULL;
}

pjrt_error *pjrt_Device_IsAddressable(Device_IsAddressable_args *args) {
    args->is_addressable = device_is_local(args->device);
    return NULL;
}

pjrt_error *pjrt_Device_LocalHardwareId(Device_LocalHardwareId_args *args) {
    args->local_hardware_id = args->device->local_id;
    return NULL;
}

pjrt_error *pjrt_Device_AddressableMemories(Device_AddressableMemories_args *args) {
    const pjrt_device *device = args->device;
    args->memories = device->client->memories;
    args->num_memories = 0;
    if (!device_is_local(device)) return NULL;
    args->memories += (size_t)device->local_id * MEMORY_KIND_COUNT;
    args->num_memories = MEMORY_KIND_COUNT;
    return NULL;
}

pjrt_error *pjrt_Device_DefaultMemory(Device_DefaultMemory_args *args) {
    args->memory = args->device->memories;
    return device_check_local(args->device);
}

pjrt_error *pjrt_Device_MemoryStats(Device_MemoryStats_args *args) {
    const wf_device *device = args->device->device;
    size_t start = offsetof(Device_MemoryStats_args, bytes_in_use);
    memset((char *)args + start, 0, args->struct_size - start); /* no other figure is set */
    args->bytes_in_use = wf_device_memory(device, WF_MEMORY_IN_USE);
    args->peak_bytes_in_use = wf_device_memory(device, WF_MEMORY_PEAK);
    args->bytes_limit = wf_device_memory(device, WF_MEMORY_LIMIT);
    if (!args->bytes_limit) args->bytes_limit = wf_device_memory(device, WF_MEMORY_PHYSICAL);
    args->peak_bytes_in_use_is_set = args->bytes_limit_is_set = true;
    return NULL;
}

pjrt_error *pjrt_Device_GetAttributes(Device_GetAttributes_args *args) {
    args->attributes = args->device_attributes = NULL;
    args->num_attributes = 0;
    args->attributes_deleter = delete_nothing;
    return NULL;
}

pjrt_error *pjrt_DeviceDescription_Id(DeviceDescription_Id_args *args) {
    args->id = args->device_description->id;
    return NULL;
}

pjrt_error *pjrt_DeviceDescription_ProcessIndex(DeviceDescription_ProcessIndex_args *args) {
    args->process_index = wf_device_process(args->device_description->device);
    return NULL;
}

pjrt_error *pjrt_DeviceDescription_Attributes(DeviceDescription_Attributes_args *args) {
    args->attributes = NULL;
    args->num_attributes = 0;
    return NULL;
}

/* JAX knows that a device of the kind "cpu" shares the host's memory. */
pjrt_error *pjrt_DeviceDescription_Kind(DeviceDescription_Kind_args *args) {
    const wf_device *device = args->device_description->device;
    const char *kind = is_cpu(device) ? "cpu" : wf_device_description(device);
    GIVE_TEXT(args, device_kind, kind);
    return NULL;
}

pjrt_error *pjrt_DeviceDescription_DebugString(DeviceDescription_DebugString_args *args) {
    GIVE_TEXT(args, debug_string, args->device_description->name);
    return NULL;
}

pjrt_error *pjrt_DeviceDescription_ToString(DeviceDescription_ToString_args *args) {
    GIVE_TEXT(args, to_string, args->device_description->name);
    return NULL;
}

pjrt_error *pjrt_Memory_Id(Memory_Id_args *args) {
    args->id = args->memory->device->id * MEMORY_KIND_COUNT + args->memory->kind;
    return NULL;
}

pjrt_error *pjrt_Memory_Kind(Memory_Kind_args *args) {
    GIVE_TEXT(args, kind, memory_kind_names[args->memory->kind]);
    return NULL;
}

pjrt_error *pjrt_Memory_Kind_Id(Memory_Kind_Id_args *args) {
    args->kind_id = args->memory->kind;
    return NULL;
}

pjrt_error *pjrt_Memory_DebugString(Memory_DebugString_args *args) {
    GIVE_TEXT(args, debug_string, args->memory->name);
    return NULL;
}

pjrt_error *pjrt_Memory_ToString(Memory_ToString_args *args) {
    GIVE_TEXT(args, to_string, args->memory->name);
    return NULL;
}

pjrt_error *pjrt_Memory_AddressableByDevices(Memory_AddressableByDevices_args *args) {
    args->devices = &args->memory->device;
    args->num_devices = 1;
    return NULL;
}
