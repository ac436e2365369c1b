/* Layouts in memory. Every array of Weft's is dense and row-major, so there is one for each rank.
 */
#include "pjrt/buffer.h"
#include "pjrt/executable.h"

#include <stdio.h>
#include <stdlib.h>

struct pjrt_row_major {
    char unused; /* its place in the list is its rank */
};

static pjrt_row_major by_rank[WF_MAX_RANK + 1];

pjrt_row_major *layout_of_rank(int rank) {
    return &by_rank[rank];
}

static bool is_empty(const array_type *type) {
    for (int d = 0; d < type->rank; d++)
        if (type->dims[d] == 0) return true;
    return false;
}

bool strides_are_row_major(const int64_t *byte_strides, const array_type *type) {
    if (is_empty(type)) return true;
    uint64_t stride = wf_dtype_size(type->dtype);
    for (int d = type->rank - 1; d >= 0; d--) {
        if (type->dims[d] != 1 && (uint64_t)byte_strides[d] != stride) return false;
        stride *= (uint64_t)type->dims[d];
    }
    return true;
}

/* Dimensions of size 1 may come anywhere. */
static bool order_is_row_major(const int64_t *minor_to_major, const array_type *type) {
    int64_t previous = type->rank;
    for (int i = 0; i < type->rank; i++) {
        int64_t d = minor_to_major[i];
        if (d < 0 || d >= type->rank) return false;
        if (type->dims[d] == 1) continue;
        if (d >= previous) return false;
        previous = d;
    }
    return true;
}

static bool is_row_major(const pjrt_layout *layout, const array_type *type) {
    size_t rank = (size_t)type->rank;
    if (layout->type == LAYOUT_STRIDES)
        return layout->strides.num_byte_strides == rank &&
               strides_are_row_major(layout->strides.byte_strides, type);
    return !layout->tiled.num_tiles && layout->tiled.minor_to_major_size == rank &&
           order_is_row_major(layout->tiled.minor_to_major, type);
}

pjrt_error *layout_check(const pjrt_layout *layout, const array_type *type) {
    if (!layout || is_empty(type) || is_row_major(layout, type)) return NULL;
    return error_create(CODE_INVALID_ARGUMENT,
                        "Weft's arrays are dense and row-major, and take no other layout");
}

pjrt_error *pjrt_Layouts_MemoryLayout_Destroy(Layouts_MemoryLayout_Destroy_args *args) {
    (void)args;
    return NULL;
}

/* As XLA prints one: {2,1,0}. */
pjrt_error *pjrt_Layouts_MemoryLayout_Serialize(Layouts_MemoryLayout_Serialize_args *args) {
    enum { CAPACITY = 3 * WF_MAX_RANK + 3 };
    char *text = malloc(CAPACITY);
    if (!text) return error_out_of_memory();
    size_t size = 0;
    text[size++] = '{';
    for (int d = (int)(args->layout - by_rank) - 1; d >= 0; d--)
        size += (size_t)snprintf(text + size, CAPACITY - size, d ? "%d," : "%d", d);
    text[size++] = '}';
    args->serialized_bytes = args->serialized_layout = text;
    args->serialized_bytes_size = size;
    args->serialized_layout_deleter = free;
    return NULL;
}

pjrt_error *
pjrt_Layouts_PJRT_Client_GetDefaultLayout(Layouts_PJRT_Client_GetDefaultLayout_args *args) {
    array_type type;
    pjrt_error *error = type_from_pjrt(args->type, args->dims, args->num_dims, &type);
    if (!error) args->layout = layout_of_rank((int)args->num_dims);
    return error;
}

pjrt_error *pjrt_Layouts_PJRT_Buffer_MemoryLayout(Layouts_PJRT_Buffer_MemoryLayout_args *args) {
    args->layout = layout_of_rank(args->buffer->type.rank);
    return NULL;
}

pjrt_error *
pjrt_Layouts_PJRT_Executable_GetOutputLayouts(Layouts_PJRT_Executable_GetOutputLayouts_args *args) {
    args->num_outputs = args->executable->results.count;
    args->layouts = args->executable->results.layouts;
    return NULL;
}

pjrt_error *pjrt_Layouts_PJRT_Executable_GetParameterLayouts(
    Layouts_PJRT_Executable_GetParameterLayouts_args *args) {
    args->num_parameters = args->executable->arguments.count;
    args->layouts = args->executable->arguments.layouts;
    return NULL;
}
