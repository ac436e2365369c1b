/* Which devices there are, and what they say about themselves. */
#include "driver/driver.h"
#include "ptx/ptx.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

context *contexts;
int device_count;

/* Device 2 of the machine is GPU-00000002-0000-4000-8000-5741e4d10002, in every process. */
static CUuuid uuid_of(long physical) {
    uint8_t high = (uint8_t)(physical >> 8), low = (uint8_t)physical;
    uint8_t bytes[] = {0, 0, high, low, 0, 0, 0x40, 0, 0x80, 0, 0x57, 0x41, 0xe4, 0xd1, high, low};
    CUuuid uuid;
    memcpy(uuid.bytes, bytes, sizeof uuid.bytes);
    return uuid;
}

static bool uuid_starts_with(CUuuid uuid, const char *prefix, size_t length) {
    char text[48] = "GPU", *end = text + 3;
    for (int i = 0; i < 16; i++) {
        bool starts_group = i == 0 || (i >= 4 && i <= 10 && i % 2 == 0);
        end += sprintf(end, "%s%02x", starts_group ? "-" : "", (uint8_t)uuid.bytes[i]);
    }
    return length > 4 && strncmp(text, prefix, length) == 0;
}

/* An entry of CUDA_VISIBLE_DEVICES is an index or the start of just one UUID. -1 if neither. */
static long physical_device(const char *entry, size_t length) {
    if (isdigit((unsigned char)*entry)) {
        long index = strtol(entry, NULL, 10);
        return index < settings()->devices ? index : -1;
    }
    long found = -1, matches = 0;
    for (long index = 0; index < settings()->devices; index++)
        if (uuid_starts_with(uuid_of(index), entry, length)) found = index, matches++;
    return matches == 1 ? found : -1;
}

static bool add_device(long physical) {
    CUuuid uuid = uuid_of(physical);
    for (int i = 0; i < device_count; i++)
        if (memcmp(&contexts[i].uuid, &uuid, sizeof uuid) == 0) return false;
    contexts[device_count] = (context){device_count, uuid};
    device_count++;
    return true;
}

CUresult cuInit(unsigned flags) {
    ENTER(NEEDS_NOTHING);
    if (flags || !settings()->is_valid) return CUDA_ERROR_INVALID_VALUE;
    if (device_count) return CUDA_SUCCESS;
    if (!contexts) contexts = allocate((size_t)settings()->devices * sizeof *contexts);
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    for (long index = 0; !visible && index < settings()->devices; index++) add_device(index);
    while (visible && *visible) {
        size_t length = strcspn(visible, ",");
        long physical = physical_device(visible, length);
        if (physical < 0) break;
        if (!add_device(physical)) {
            device_count = 0;
            return CUDA_ERROR_INVALID_DEVICE;
        }
        visible += length + (visible[length] == ',');
    }
    return device_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int *version) {
    ENTER(NEEDS_NOTHING);
    *version = (int)settings()->driver;
    return CUDA_SUCCESS;
}

CUresult check_device(CUdevice device) {
    return device >= 0 && device < device_count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetCount(int *count) {
    ENTER(NEEDS_INIT);
    *count = device_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    ENTER(NEEDS_INIT);
    TRY(check_device(ordinal));
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
    ENTER(NEEDS_INIT);
    TRY(check_device(device));
    if (size < 1) return CUDA_ERROR_INVALID_VALUE;
    snprintf(name, (size_t)size, "Stand-in GPU (sm_%ld)", settings()->capability);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
    ENTER(NEEDS_INIT);
    TRY(check_device(device));
    *uuid = contexts[device].uuid;
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) {
    ENTER(NEEDS_INIT);
    TRY(check_device(device));
    *bytes = (size_t)settings()->memory;
    return CUDA_SUCCESS;
}

/* From the programming guide's table of compute capabilities. */
int device_shared_bytes(void) {
    long capability = settings()->capability;
    if (capability < 80) return 64 << 10;
    if (capability == 80 || capability == 87) return 163 << 10;
    return capability >= 90 && capability < 120 ? 227 << 10 : 99 << 10;
}

CUresult cuDeviceGetAttribute(int *value, int attribute, CUdevice device) {
    ENTER(NEEDS_INIT);
    TRY(check_device(device));
    int capability = (int)settings()->capability;
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *value = PTX_MOST_THREADS; break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: *value = PTX_MOST_SHARED_BYTES; break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
        *value = device_shared_bytes();
        break;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: *value = PTX_WARP; break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 4; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = capability / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = capability % 10; break;
    default: return standin_refuse(CUDA_ERROR_INVALID_VALUE, "no attribute %d", attribute);
    }
    return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *can_access, CUdevice device, CUdevice peer) {
    ENTER(NEEDS_INIT);
    TRY(check_device(device));
    TRY(check_device(peer));
    *can_access = settings()->peers && device != peer;
    return CUDA_SUCCESS;
}
