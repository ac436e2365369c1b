/* Tensor types, and lists of dimensions. */
#include "ir/type.h"

#include <inttypes.h>
#include <stdio.h>

bool ir_ints_equal(ir_ints a, ir_ints b) {
    if (a.count != b.count) return false;
    EACH (i, a)
        if (a.at[i] != b.at[i]) return false;
    return true;
}

int ir_ints_find(ir_ints list, int64_t item) {
    EACH (i, list)
        if (list.at[i] == item) return i;
    return -1;
}

void ir_dims_push(ir_dims *dims, int64_t item) {
    ENSURE(dims->count < 2 * WF_MAX_RANK);
    dims->at[dims->count++] = item;
}

ir_dims ir_dims_of(ir_ints list) {
    ir_dims dims = {0};
    EACH (i, list) ir_dims_push(&dims, list.at[i]);
    return dims;
}

ir_dims ir_dims_filled(int count, int64_t item) {
    ir_dims dims = {0};
    while (dims.count < count) ir_dims_push(&dims, item);
    return dims;
}

ir_dims ir_dims_range(int start, int limit) {
    ir_dims dims = {0};
    for (int i = start; i < limit; i++) ir_dims_push(&dims, i);
    return dims;
}

int64_t ir_elements(ir_type type) {
    int64_t elements = 1;
    for (int i = 0; i < type.rank; i++) elements *= type.dims[i];
    return elements;
}

int64_t ir_bytes(ir_type type) {
    return ir_elements(type) * dtype_size(type.dtype);
}

bool ir_type_equal(ir_type a, ir_type b) {
    return a.dtype == b.dtype && ir_ints_equal(ir_shape(a), ir_shape(b));
}

wf_status ir_type_check(ir_type type) {
    if (!wf_dtype_name(type.dtype))
        return error_set(WF_ERROR_ARGUMENT, "%d is not a wf_dtype", (int)type.dtype);
    if (type.rank < 0) return error_set(WF_ERROR_ARGUMENT, "rank %d is negative", type.rank);
    if (type.rank > WF_MAX_RANK)
        return error_set(WF_ERROR_LIMIT, "rank %d is past the limit of %d", type.rank, WF_MAX_RANK);
    if (type.rank && !type.dims)
        return error_set(WF_ERROR_ARGUMENT, "a shape of rank %d has NULL dimensions", type.rank);
    /* Empty dimensions count as 1, so that every stride fits too. */
    int64_t bytes = dtype_size(type.dtype);
    for (int i = 0; i < type.rank; i++) {
        if (type.dims[i] < 0)
            return error_set(WF_ERROR_TYPE, "%s has a negative size", ir_type_name(type).text);
        if (type.dims[i] && (__builtin_mul_overflow(bytes, type.dims[i], &bytes) || bytes >> 62))
            return error_set(WF_ERROR_LIMIT, "%s is past the limit of 2^62 bytes",
                             ir_type_name(type).text);
    }
    return WF_OK;
}

ir_type_text ir_type_name(ir_type type) {
    ir_type_text name;
    char *end = name.text + sizeof name.text;
    char *next = name.text + snprintf(name.text, sizeof name.text, "%s[", dtypes[type.dtype].name);
    for (int i = 0; i < type.rank && i < WF_MAX_RANK; i++)
        next += snprintf(next, (size_t)(end - next), "%s%" PRId64, i ? "," : "", type.dims[i]);
    snprintf(next, (size_t)(end - next), "]");
    return name;
}
