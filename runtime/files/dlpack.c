/* Exchanging arrays with other libraries through DLPack. */
#include "runtime/files/dlpack.h"

#include "runtime/objects/array.h"
#include "support/integer.h"

#include <stdio.h>
#include <stdlib.h>

/* DLPack 1.1 gave the 8-bit floats their codes. */
enum { MAJOR_VERSION = 1, MINOR_VERSION = 1 };

static DLDataType dlpack_type(wf_dtype dtype) {
    return (DLDataType){(uint8_t)dtypes[dtype].dlpack_code, (uint8_t)(8 * dtype_size(dtype)), 1};
}

/* DLPack packs elements of less than a byte, which Weft does not. */
static bool has_dlpack_layout(wf_dtype dtype) {
    return dtype == WF_BOOL || dtype_bits(dtype) >= 8;
}

static wf_status read_type(const DLTensor *tensor, ir_type *type) {
    DLDataType given = tensor->dtype;
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        if (!has_dlpack_layout((wf_dtype)dtype)) continue;
        DLDataType ours = dlpack_type((wf_dtype)dtype);
        *type = (ir_type){(wf_dtype)dtype, tensor->ndim, tensor->shape};
        if (ours.code == given.code && ours.bits == given.bits && given.lanes == 1)
            return ir_type_check(*type);
    }
    return error_set(WF_ERROR_UNSUPPORTED, "no wf_dtype has DLPack code %d, %d bits and %d lanes",
                     given.code, given.bits, given.lanes);
}

static wf_status check_dense(ir_type type, const int64_t *strides) {
    if (!strides || !ir_elements(type)) return WF_OK;
    int64_t stride = 1;
    for (int i = type.rank - 1; i >= 0; stride *= type.dims[i--])
        if (type.dims[i] != 1 && strides[i] != stride)
            return error_set(WF_ERROR_UNSUPPORTED,
                             "the DLPack tensor %s is not dense and row-major: dimension %d has a "
                             "stride of %lld, not %lld",
                             ir_type_name(type).text, i, (long long)strides[i], (long long)stride);
    return WF_OK;
}

/* Any device can use managed memory, and its producer need not name one. */
static wf_device *find_device(wf_context *context, DLDevice device) {
    if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return context->host;
    if (device.device_type != kDLCUDA && device.device_type != kDLCUDAManaged)
        return FAIL_NULL(error_set(WF_ERROR_DEVICE,
                                   "DLPack device type %d is neither the CPU nor CUDA",
                                   (int)device.device_type));
    if (device.device_type == kDLCUDAManaged && !device.device_id)
        return context_default_device(context);
    char name[32];
    snprintf(name, sizeof name, "cuda:%d", device.device_id);
    return wf_device_find(context, name);
}

static wf_array *wrap(wf_context *context, const DLTensor *tensor, void (*done)(void *managed),
                      void *managed) {
    ir_type type;
    if (read_type(tensor, &type) || check_dense(type, tensor->strides)) return NULL;
    return wf_array_wrap(find_device(context, tensor->device), type.dtype, type.rank, type.dims,
                         address_plus(tensor->data, (int64_t)tensor->byte_offset), done, managed);
}

static void delete_foreign(void *data) {
    DLManagedTensor *tensor = data;
    if (tensor->deleter) tensor->deleter(tensor);
}

static void delete_foreign_versioned(void *data) {
    struct DLManagedTensorVersioned *tensor = data;
    if (tensor->deleter) tensor->deleter(tensor);
}

wf_array *wf_array_from_dlpack(wf_context *context, DLManagedTensor *managed) {
    if (!context || !managed) return FAIL_NULL(NULL_ERROR(context ? "tensor" : "context"));
    return wrap(context, &managed->dl_tensor, delete_foreign, managed);
}

wf_array *wf_array_from_dlpack_versioned(wf_context *context,
                                         struct DLManagedTensorVersioned *managed) {
    if (!context || !managed) return FAIL_NULL(NULL_ERROR(context ? "tensor" : "context"));
    if (managed->version.major != MAJOR_VERSION)
        return FAIL_NULL(error_set(WF_ERROR_UNSUPPORTED,
                                   "the tensor is of DLPack %u.%u, and Weft reads version %d",
                                   managed->version.major, managed->version.minor, MAJOR_VERSION));
    wf_array *array = wrap(context, &managed->dl_tensor, delete_foreign_versioned, managed);
    if (array) array->buffer.is_read_only = managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY;
    return array;
}

typedef struct {
    union {
        DLManagedTensor plain;
        struct DLManagedTensorVersioned versioned;
    };
    DLTensor tensor;
    wf_array *array;
    int64_t strides[WF_MAX_RANK];
} exported_tensor;

static void end_export(exported_tensor *exported) {
    exported->array->exports--;
    wf_array_release(exported->array);
    free(exported);
}

static void delete_ours(DLManagedTensor *tensor) {
    end_export(tensor->manager_ctx);
}

static void delete_ours_versioned(struct DLManagedTensorVersioned *tensor) {
    end_export(tensor->manager_ctx);
}

static exported_tensor *begin_export(wf_array *array) {
    if (!wf_array_data(array)) return NULL;
    if (!has_dlpack_layout(array->type.dtype))
        return FAIL_NULL(error_set(WF_ERROR_UNSUPPORTED,
                                   "DLPack packs the elements of %s, and Weft gives each a byte; "
                                   "bitcast or cast it to a wider type",
                                   ir_type_name(array->type).text));
    exported_tensor *exported = allocate_zeroed(sizeof *exported);
    if (!exported) return NULL;
    int64_t stride = 1;
    for (int i = array->type.rank - 1; i >= 0; stride *= max_i64(array->dims[i--], 1))
        exported->strides[i] = stride;
    bool on_host = array->device->backend->on_host;
    array->exports++;
    exported->array = wf_array_retain(array);
    exported->tensor =
        (DLTensor){.data = array->buffer.data,
                   .device = {on_host ? kDLCPU : kDLCUDA, on_host ? 0 : array->device->ordinal},
                   .ndim = array->type.rank,
                   .dtype = dlpack_type(array->type.dtype),
                   .shape = array->dims,
                   .strides = exported->strides};
    return exported;
}

DLManagedTensor *wf_array_to_dlpack(wf_array *array) {
    exported_tensor *exported = begin_export(array);
    if (!exported) return NULL;
    exported->plain = (DLManagedTensor){exported->tensor, exported, delete_ours};
    return &exported->plain;
}

struct DLManagedTensorVersioned *wf_array_to_dlpack_versioned(wf_array *array) {
    exported_tensor *exported = begin_export(array);
    if (!exported) return NULL;
    exported->versioned = (struct DLManagedTensorVersioned){{MAJOR_VERSION, MINOR_VERSION},
                                                            exported,
                                                            delete_ours_versioned,
                                                            DLPACK_FLAG_BITMASK_READ_ONLY,
                                                            exported->tensor};
    return &exported->versioned;
}
