/* Pinned host memory, and programs for the CPU inside those for a GPU. */
#include "runtime/cuda/host.h"

#include "program/image.h"
#include "runtime/calls/call.h"
#include "support/integer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

wf_status host_memory_add(wf_device *device) {
    wf_device *memory = device->host_memory = allocate_zeroed(sizeof *memory);
    if (!memory) return wf_last_status();
    memory->context = device->context;
    memory->backend = device->backend;
    memory->state = device->state;
    memory->serves = device;
    memory->physical_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    snprintf(memory->name, sizeof memory->name, "cuda:%d:host", device->ordinal);
    snprintf(memory->description, sizeof memory->description, "pinned host memory");
    return WF_OK;
}

void *host_memory_allocate(size_t bytes) {
    void *data;
    wf_status status =
        DRIVER(cuMemHostAlloc, &data, bytes, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
    if (!status) return data;
    return FAIL_NULL(
        error_set(status, "cannot pin %zu bytes of host memory: %s", bytes, wf_last_error()));
}

void host_memory_free(gpu *self, void *data) {
    gpu_drain(self);
    self->frees++;
    driver.cuMemFreeHost(data);
}

struct host_part {
    wf_device *device;
    void *image; /* a copy, since an attribute is not aligned */
    void *decoded;
    program compiled;
    loaded_program *loaded;
};

/* Never of no bytes, so that NULL means failure. */
static void *allocate_aligned(int64_t bytes) {
    return aligned_alloc(PROGRAM_ALIGNMENT, (size_t)round_up(bytes + 1, PROGRAM_ALIGNMENT));
}

static wf_status load_image(host_part *part, const void *image, size_t size) {
    if (!(part->image = allocate_aligned((int64_t)size))) return error_no_memory();
    memcpy(part->image, image, size);
    image_summary summary;
    if (image_summarize(part->image, &summary)) return wf_last_status();
    if (!(part->decoded = allocate_aligned(summary.decoded_bytes))) return error_no_memory();
    image_decode(part->image, &summary, part->decoded, &part->compiled);
    part->loaded = part->device->backend->load(part->device, &part->compiled, NULL);
    return part->loaded ? WF_OK : wf_last_status();
}

host_part *host_part_load(wf_context *context, const void *image, size_t size) {
    host_part *part = allocate_zeroed(sizeof *part);
    if (!part) return NULL;
    part->device = context->host;
    if (!load_image(part, image, size)) return part;
    host_part_unload(part);
    return NULL;
}

void host_part_unload(host_part *part) {
    if (!part) return;
    if (part->loaded) part->device->backend->unload(part->device, part->loaded);
    free(part->decoded);
    free(part->image);
    free(part);
}

int64_t host_part_workspace_bytes(const host_part *part) {
    return part->loaded->workspace_bytes;
}

wf_status host_part_run(gpu *self, const host_part *part, const walker *run,
                        const program_step *step, void *workspace) {
    if (gpu_finish(self)) return wf_last_status();
    call_room room;
    void **addresses =
        room_take(&room, part->device, step->buffers.count * (int64_t)sizeof(void *));
    if (!addresses) return wf_last_status();
    EACH (i, step->buffers) addresses[i] = walker_address(run, step->buffers, i);
    device_run on_host = {.device = part->device,
                          .loaded = part->loaded,
                          .arguments = addresses,
                          .results = addresses + run->compiled->calls.at[step->call].operand_count,
                          .workspace = workspace};
    wf_status status = part->device->backend->run(&on_host);
    room_give(&room);
    return status;
}
