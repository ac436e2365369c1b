/* The kernel IR's buffers, loads and stores. What reaches the emitter is a scalar access, a
 * contiguous one, or a gather or scatter with a vector of offsets. */
#include "codegen/kernel/place.h"

#include "program/program.h"
#include "support/integer.h"

#include <stdlib.h>
#include <string.h>

k_value *k_parameter(kernel *k, int position) {
    return k_place_pure(
        k, (k_value){.op = K_PARAMETER, .dtype = WF_I64, .lanes = 1, .number = position});
}

k_value *k_unknown(kernel *k, int number) {
    return k_place_pure(k,
                        (k_value){.op = K_UNKNOWN, .dtype = WF_I64, .lanes = 1, .number = number});
}

k_value *k_buffer(kernel *k, int position, bool constant) {
    if (position >= k->buffer_count) k->buffer_count = position + 1;
    return k_place_pure(
        k,
        (k_value){.op = constant ? K_CONSTANT_BUFFER : K_BUFFER, .lanes = 1, .number = position});
}

k_value *k_scratch(kernel *k, int64_t bytes) {
    k_value *buffer =
        k_place_pure(k, (k_value){.op = K_SCRATCH, .lanes = 1, .number = k->scratch_bytes});
    k->scratch_bytes += round_up(bytes, PROGRAM_ALIGNMENT);
    return buffer;
}

k_value *k_table(kernel *k, wf_dtype dtype, int count, const int64_t *bits) {
    int64_t *packed = NEW_ARRAY(k->memory, int64_t, count);
    size_t size = (size_t)dtype_size(dtype);
    for (int i = 0; i < count; i++) memcpy((char *)packed + (size_t)i * size, &bits[i], size);
    return k_place_pure(
        k, (k_value){.op = K_TABLE, .dtype = dtype, .lanes = 1, .number = count, .list = packed});
}

static k_address moved(k_address address, int64_t elements) {
    address.offset = k_add(address.offset, k_int(address.offset->owner, WF_I64, elements));
    return address;
}

static k_value *reversed(k_value *x) {
    if (!x || x->lanes == 1) return x;
    int64_t picks[K_MAX_LANES];
    for (int i = 0; i < x->lanes; i++) picks[i] = x->lanes - 1 - i;
    return k_shuffle(x, NULL, x->lanes, picks);
}

static k_address forwards(k_address address) {
    address.stride = 1;
    address.mask = reversed(address.mask);
    return moved(address, 1 - address.lanes);
}

/* Moves the scalar offset into the buffer, which leaves constant offsets that mostly fit 32 bits.
 */
static k_address gathered(wf_dtype dtype, k_address address) {
    kernel *k = address.buffer->owner;
    bool narrow = llabs(address.stride) < INT32_MAX / K_MAX_LANES;
    address.buffer = k_advance(dtype, address.buffer, address.offset);
    address.offset = k_lane_steps(k, narrow ? WF_I32 : WF_I64, address.lanes, address.stride);
    return address;
}

k_value *k_advance(wf_dtype dtype, k_value *buffer, k_value *offset) {
    if (k_is_int(offset, 0)) return buffer;
    return k_place_pure(
        buffer->owner,
        (k_value){.op = K_ADVANCE, .dtype = dtype, .lanes = 1, .operands = {buffer, offset}});
}

static bool is_constant_buffer(const k_value *buffer) {
    while (buffer->op == K_ADVANCE) buffer = buffer->operands[0];
    return buffer->op == K_CONSTANT_BUFFER || buffer->op == K_TABLE;
}

/* Whole vectors that cover the span, the last one moved back so as to end with it. */
static k_value *load_and_shuffle(wf_dtype dtype, k_address address) {
    int lanes = address.lanes;
    int64_t stride = address.stride;
    int64_t span = (lanes - 1) * stride + 1;
    address.stride = 1;
    k_value *result = k_load(dtype, address);
    for (int64_t covered = lanes; covered < span; covered += lanes) {
        int64_t start = min_i64(covered, span - lanes);
        int64_t picks[K_MAX_LANES];
        for (int i = 0; i < lanes; i++) {
            int64_t at = i * stride;
            bool in_this = at >= covered && at < covered + lanes;
            bool in_first = covered == lanes && at < lanes; /* and not yet moved into place */
            if (in_this)
                picks[i] = lanes + at - start;
            else
                picks[i] = in_first ? at : i;
        }
        result = k_shuffle(result, k_load(dtype, moved(address, start)), lanes, picks);
    }
    return result;
}

k_value *k_load(wf_dtype dtype, k_address address) {
    kernel *k = address.buffer->owner;
    if (k_is_int(address.mask, 0)) return k_bits(k, dtype, 0);
    if (k_is_int(address.mask, 1)) address.mask = NULL;
    if (address.offset->lanes > 1) {
        address.lanes = address.offset->lanes;
    } else if (address.lanes <= 1 || address.stride == 0) {
        address.lanes = 1;
        if (address.mask) address.mask = k_any(address.mask);
    } else if (address.stride == -1) {
        return reversed(k_load(dtype, forwards(address)));
    } else if (address.stride != 1) {
        bool is_near = address.stride > 1 && address.stride <= WIDEST_SHUFFLED_STRIDE;
        if (is_near && target_has(k->target, HAS_SIMD) &&
            (!address.mask || address.mask->lanes == 1))
            return load_and_shuffle(dtype, address);
        address = gathered(dtype, address);
    }
    if (address.mask) address.mask = k_splat(address.mask, address.lanes);
    k_value load = {.op = K_LOAD,
                    .dtype = dtype,
                    .lanes = address.lanes,
                    .operands = {address.buffer, address.offset, address.mask}};
    return is_constant_buffer(address.buffer) ? k_place_pure(k, load) : k_place_here(k, load);
}

void k_store(k_address address, k_value *x) {
    kernel *k = x->owner;
    if (k_is_int(address.mask, 0)) return;
    if (k_is_int(address.mask, 1)) address.mask = NULL;
    if (address.mask && address.mask->lanes == 1) {
        k_if(address.mask, false);
        address.mask = NULL;
        k_store(address, x);
        k_end(k);
        return;
    }
    int lanes = (int)max_i64(address.offset->lanes, address.lanes);
    if (lanes > 1 && address.offset->lanes == 1 && address.stride == -1) {
        address = forwards(address);
        x = reversed(x);
    } else if (lanes > 1 && address.offset->lanes == 1 && address.stride != 1) {
        address = gathered(x->dtype, address);
    }
    k_place_here(k, (k_value){.op = K_STORE,
                              .dtype = x->dtype,
                              .lanes = lanes,
                              .operands = {address.buffer, address.offset, address.mask,
                                           k_splat(x, lanes)}});
}

void k_stream(k_address address, k_value *x) {
    k_store(address, x);
    const k_block *here = x->owner->current;
    if (!address.mask && address.stride == 1 && address.lanes > 1)
        here->values.at[here->values.count - 1]->number = 1;
}

void k_prefetch(int level, wf_dtype dtype, k_value *buffer, k_value *offset) {
    k_place_here(
        buffer->owner,
        (k_value){.op = K_PREFETCH, .dtype = dtype, .number = level, .operands = {buffer, offset}});
}
