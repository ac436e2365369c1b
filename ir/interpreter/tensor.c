/* Element access, conversion and strided copies. */
#include "ir/interpreter/tensor.h"

#include "ir/scalar.h"
#include "support/integer.h"

#include <complex.h>
#include <math.h>

tensor tensor_create(arena *memory, ir_type type) {
    return (tensor){type, NEW_ARRAY(memory, char, ir_bytes(type))};
}

void tensor_copy(tensor to, tensor from) {
    size_t bytes = (size_t)ir_bytes(to.type);
    if (bytes && to.data != from.data) memmove(to.data, from.data, bytes);
}

void tensor_fill(tensor to, tensor scalar) {
    view_copy(view_of(to), (view){.whole = scalar}, ir_shape(to.type));
}

#define LOAD(type, address) (*(type *)memcpy(&(type){0}, address, sizeof(type)))
#define STORE(type, address, number) memcpy(address, &(type){(type)(number)}, sizeof(type))

uint64_t load_bits(tensor x, int64_t position) {
    const char *at = tensor_at(x, position);
    bool extend = dtype_is(x.type.dtype, KIND_SIGNED);
    switch (dtype_size(x.type.dtype)) {
    case 1: return (uint64_t)dtype_load_bits(x.type.dtype, at);
    case 2: return extend ? (uint64_t)LOAD(int16_t, at) : LOAD(uint16_t, at);
    case 4: return extend ? (uint64_t)LOAD(int32_t, at) : LOAD(uint32_t, at);
    default: return LOAD(uint64_t, at);
    }
}

void store_bits(tensor x, int64_t position, uint64_t bits) {
    char *at = tensor_at(x, position);
    switch (dtype_size(x.type.dtype)) {
    case 1: dtype_store_bits(x.type.dtype, at, x.type.dtype == WF_BOOL ? bits != 0 : bits); break;
    case 2: STORE(uint16_t, at, bits); break;
    case 4: STORE(uint32_t, at, bits); break;
    default: STORE(uint64_t, at, bits);
    }
}

/* A complex tensor as twice as many real numbers. */
static tensor parts_of(tensor x) {
    return (tensor){{.dtype = x.type.dtype == WF_C64 ? WF_F32 : WF_F64}, x.data};
}

long double load_real(tensor x, int64_t position) {
    wf_dtype dtype = x.type.dtype;
    if (dtype == WF_F32) return LOAD(float, tensor_at(x, position));
    if (dtype == WF_F64) return LOAD(double, tensor_at(x, position));
    switch (dtypes[dtype].kind) {
    case KIND_FLOAT: return scalar_to_double(dtype, tensor_at(x, position));
    case KIND_COMPLEX: return load_real(parts_of(x), 2 * position);
    case KIND_SIGNED: return (int64_t)load_bits(x, position);
    default: return load_bits(x, position);
    }
}

/* Rounding to odd keeps enough of what it drops for a second rounding to be right. */
static double round_to_odd(long double number) {
    double nearest = (double)number;
    if (nearest == number || !isfinite(nearest) || LOAD(uint64_t, &nearest) & 1) return nearest;
    return nextafter(nearest, number > nearest ? INFINITY : -INFINITY);
}

static uint64_t saturate(wf_dtype dtype, long double number) {
    bool is_signed = dtype_is(dtype, KIND_SIGNED);
    uint64_t largest = UINT64_MAX >> (64 - dtype_bits(dtype) + is_signed);
    if (isnan(number)) return 0;
    if (number >= largest) return largest;
    if (!is_signed) return number > 0 ? (uint64_t)number : 0;
    return number <= -1.0L - largest ? ~largest : (uint64_t)(int64_t)number;
}

void store_real(tensor x, int64_t position, long double number) {
    wf_dtype dtype = x.type.dtype;
    char *at = tensor_at(x, position);
    if (dtype_is_short_float(dtype)) {
        scalar_from_double(dtype, at, round_to_odd(number));
        return;
    }
    switch (dtype) {
    case WF_BOOL: *at = number != 0; break;
    case WF_F32: STORE(float, at, number); break;
    case WF_F64: STORE(double, at, number); break;
    case WF_C64:
    case WF_C128: store_complex(x, position, wide_of(number, 0)); break;
    default: store_bits(x, position, saturate(dtype, number));
    }
}

wide_number load_complex(tensor x, int64_t position) {
    if (!dtype_is(x.type.dtype, KIND_COMPLEX)) return wide_of(load_real(x, position), 0);
    return wide_of(load_real(parts_of(x), 2 * position), load_real(parts_of(x), 2 * position + 1));
}

void store_complex(tensor x, int64_t position, wide_number number) {
    if (dtype_is(x.type.dtype, KIND_COMPLEX)) {
        store_real(parts_of(x), 2 * position, creall(number));
        store_real(parts_of(x), 2 * position + 1, cimagl(number));
    } else {
        store_real(x, position, creall(number));
    }
}

int64_t load_index(tensor x, int64_t position) {
    const int64_t far = INT64_C(1) << 62;
    uint64_t bits = load_bits(x, position);
    if (dtype_is(x.type.dtype, KIND_SIGNED)) return clamp_i64((int64_t)bits, -far, far);
    return bits > (uint64_t)far ? far : (int64_t)bits;
}

void tensor_convert(tensor to, tensor from) {
    bool wraps = dtype_is(to.type.dtype, KIND_BITS) && dtype_is(from.type.dtype, KIND_BITS);
    int64_t count = ir_elements(to.type);
    if (to.type.dtype == from.type.dtype)
        tensor_copy(to, from);
    else if (wraps)
        for (int64_t i = 0; i < count; i++) store_bits(to, i, load_bits(from, i));
    else
        for (int64_t i = 0; i < count; i++) store_complex(to, i, load_complex(from, i));
}

cursor cursor_start(ir_ints shape) {
    cursor place = {.shape = shape, .count = ir_ints_find(shape, 0) < 0};
    EACH (d, shape)
        if (__builtin_mul_overflow(place.count, shape.at[d], &place.count))
            error_raise(WF_ERROR_LIMIT, "a window is past the limit of 2^63 elements");
    return place;
}

int64_t position_of(ir_ints shape, const int64_t *index) {
    int64_t position = 0;
    EACH (d, shape) position = position * shape.at[d] + index[d];
    return position;
}

int64_t unpadded_index(int64_t place, int64_t low, int64_t spacing, int64_t size) {
    if (__builtin_sub_overflow(place, low, &place) || place < 0) return -1;
    if (spacing > 1) place = place % spacing ? size : place / spacing;
    return place < size ? place : -1;
}

view view_of(tensor x) {
    view seen = {.whole = x};
    int64_t stride = 1;
    for (int d = x.type.rank - 1; d >= 0; stride *= x.type.dims[d--]) seen.strides[d] = stride;
    return seen;
}

view view_from(tensor x, const int64_t *starts) {
    view seen = view_of(x);
    seen.offset = position_of(ir_shape(x.type), starts);
    return seen;
}

view view_permuted(tensor x, ir_ints permutation) {
    view plain = view_of(x), seen = plain;
    EACH (d, permutation) seen.strides[d] = plain.strides[permutation.at[d]];
    return seen;
}

void view_copy(view to, view from, ir_ints shape) {
    int last = shape.count - 1;
    int64_t length = last < 0 ? 1 : shape.at[last];
    int64_t to_step = last < 0 ? 0 : to.strides[last], step = last < 0 ? 0 : from.strides[last];
    ir_ints rows = {last < 0 ? 0 : last, shape.at};
    if (!length) return;
    EACH_INDEX(row, rows) {
        int64_t place = to.offset, position = from.offset;
        EACH (d, rows) {
            place += row.at[d] * to.strides[d];
            position += row.at[d] * from.strides[d];
        }
        if (to_step == 1 && step == 1)
            memcpy(tensor_at(to.whole, place), tensor_at(from.whole, position),
                   (size_t)(length * dtype_size(to.whole.type.dtype)));
        else
            for (int64_t i = 0; i < length; i++)
                tensor_move(to.whole, place + i * to_step, from.whole, position + i * step);
    }
}

tensor tensor_arranged(arena *memory, tensor x, ir_ints permutation, wf_dtype dtype) {
    int64_t *dims = NEW_ARRAY(memory, int64_t, permutation.count);
    EACH (d, permutation) dims[d] = x.type.dims[permutation.at[d]];
    tensor moved = tensor_create(memory, (ir_type){x.type.dtype, permutation.count, dims});
    view_copy(view_of(moved), view_permuted(x, permutation), ir_shape(moved.type));
    if (dtype == x.type.dtype) return moved;
    tensor converted = tensor_create(memory, ir_tensor(dtype, ir_shape(moved.type)));
    tensor_convert(converted, moved);
    return converted;
}
