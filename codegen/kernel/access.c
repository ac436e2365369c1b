/* The kernel IR's buffers, loads and stores. What reaches the emitter is a scalar access, a
 * contiguous one, or a gather or scatter with a vector of offsets. */
#include "codegen/kernel/place.h"

#include "codegen/kernel/masks.h"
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
    /* As one constant, which shows whether the vector is aligned. */
    k_value *const *terms = address.offset->operands;
    if (address.offset->op != K_ADD || terms[1]->op != K_CONSTANT)
        return moved(address, 1 - address.lanes);
    address.offset = terms[0];
    return moved(address, terms[1]->number + 1 - address.lanes);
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

k_value *k_unchanging(k_value *buffer) {
    kernel *k = buffer->owner;
    k_value view = {.op = K_ADVANCE, .dtype = WF_U8, .lanes = 1, .number = true};
    view.operands[0] = buffer;
    view.operands[1] = k_index(k, 0);
    return k_place_here(k, view);
}

static bool is_constant_buffer(const k_value *buffer) {
    while (buffer->op == K_ADVANCE && !buffer->number) buffer = buffer->operands[0];
    return buffer->op == K_ADVANCE || buffer->op == K_CONSTANT_BUFFER || buffer->op == K_TABLE;
}

/* The runs of `width` elements that hold all the wanted lanes of a load. */
typedef struct {
    int width, count;
    int64_t starts[MOST_SHUFFLED_LOADS];
    int run_of[K_MAX_LANES]; /* by lane; -1 where it is not wanted */
} cover;

/* No run passes the first or the last wanted element, so all lie within the array. Returns false if
 * it would take too many. */
static bool find_cover(const int64_t *offsets, mask_parts wanted, cover *found) {
    int64_t first = INT64_MAX, last = INT64_MIN;
    for (int i = 0; i < wanted.lanes; i++) {
        found->run_of[i] = -1;
        if (!(wanted.constant >> i & 1)) continue;
        first = min_i64(first, offsets[i]);
        last = max_i64(last, offsets[i]);
    }
    /* Lanes that are far apart must share their runs, or a gather does as well. */
    int most = MOST_SHUFFLED_LOADS;
    if (last - first >= (int64_t)most * wanted.lanes) most = (int)min_i64(most, wanted.lanes / 2);
    found->width = wanted.lanes;
    while (found->width > last - first + 1) found->width /= 2;
    for (found->count = 0; first <= last; found->count++) {
        if (found->count == most) return false;
        int64_t start = found->starts[found->count] = min_i64(first, last + 1 - found->width);
        first = INT64_MAX;
        for (int i = 0; i < wanted.lanes; i++) {
            if (!(wanted.constant >> i & 1) || found->run_of[i] >= 0) continue;
            if (offsets[i] < start + found->width)
                found->run_of[i] = found->count;
            else
                first = min_i64(first, offsets[i]);
        }
    }
    return true;
}

/* The first shuffle puts the lanes of two runs in their places, and each later one adds a run. Only
 * a cover of one or two runs has them narrower than the result. */
static k_value *load_cover(wf_dtype dtype, k_address address, const int64_t *offsets,
                           const cover *runs) {
    int lanes = address.lanes;
    address.lanes = runs->width;
    k_value *result = k_load(dtype, moved(address, runs->starts[0]));
    if (runs->width == 1) return result;
    for (int run = 1; run < max_i64(runs->count, 2); run++) {
        int64_t picks[K_MAX_LANES];
        for (int i = 0; i < lanes; i++) {
            int own = runs->run_of[i];
            picks[i] = i % runs->width;
            if (own == run) picks[i] = runs->width + offsets[i] - runs->starts[run];
            if (own == 0 && run == 1) picks[i] = offsets[i] - runs->starts[0];
        }
        k_value *next = NULL;
        if (run < runs->count) next = k_load(dtype, moved(address, runs->starts[run]));
        result = k_shuffle(result, next, lanes, picks);
    }
    return result;
}

/* Where the lanes' offsets and their mask are constant: whole vectors, shuffled. Or else NULL. */
static k_value *load_and_shuffle(wf_dtype dtype, k_address address, mask_parts mask) {
    bool has_offsets = address.offset->lanes > 1;
    if (mask.varying || (has_offsets && address.offset->op != K_LANE_CONSTANTS)) return NULL;
    int64_t offsets[K_MAX_LANES];
    for (int i = 0; i < mask.lanes; i++)
        offsets[i] = has_offsets ? address.offset->list[i] : i * address.stride;
    cover runs;
    if (!find_cover(offsets, mask, &runs)) return NULL;
    if (has_offsets) address.offset = k_index(address.offset->owner, 0);
    address.stride = 1;
    address.mask = mask.uniform;
    return load_cover(dtype, address, offsets, &runs);
}

static k_value *place_load(wf_dtype dtype, k_address address) {
    kernel *k = address.buffer->owner;
    k_value load = {.op = K_LOAD,
                    .dtype = dtype,
                    .lanes = address.lanes,
                    .operands = {address.buffer, address.offset, address.mask}};
    return is_constant_buffer(address.buffer) ? k_place_pure(k, load) : k_place_here(k, load);
}

/* One element, which is read if any lane wants it. */
static k_value *load_scalar(wf_dtype dtype, k_address address, mask_parts mask) {
    address.lanes = 1;
    address.mask = mask.uniform;
    mask.uniform = NULL;
    if (mask.varying)
        address.mask = k_and(address.mask, k_any(mask_join(address.buffer->owner, mask)));
    return place_load(dtype, address);
}

k_value *k_load(wf_dtype dtype, k_address address) {
    kernel *k = address.buffer->owner;
    bool has_offsets = address.offset->lanes > 1;
    if (has_offsets) address.lanes = address.offset->lanes;
    int mask_lanes = address.mask ? address.mask->lanes : 1;
    mask_parts mask = mask_split(address.mask, (int)max_i64(address.lanes, mask_lanes));
    if (!mask.constant) return k_bits(k, dtype, 0);
    if (!has_offsets && (address.lanes <= 1 || address.stride == 0))
        return load_scalar(dtype, address, mask);

    bool is_contiguous = !has_offsets && address.stride == 1;
    bool has_simd = target_has(k->target, HAS_SIMD);
    bool lacks_mask = has_simd && !can_mask(k->target, dtype);
    if (is_contiguous ? (lacks_mask || !has_simd) && !mask_has_every_lane(mask)
                      : has_simd || has_offsets) {
        k_value *shuffled = load_and_shuffle(dtype, address, mask);
        if (shuffled) return shuffled;
    }
    address.mask = mask_join(k, mask);
    if (is_contiguous && lacks_mask && mask.varying) return load_by_lanes(dtype, address);
    if (is_contiguous || has_offsets) return place_load(dtype, address);
    if (address.stride == -1) return reversed(k_load(dtype, forwards(address)));
    return place_load(dtype, gathered(dtype, address));
}

/* A strided store under a constant mask, as masked vectors that cover its span. */
static void shuffle_and_store(k_address address, mask_parts wanted, k_value *x) {
    int64_t stride = address.stride;
    address.stride = 1;
    for (int64_t start = 0; start < stride * wanted.lanes; start += wanted.lanes) {
        mask_parts own = {.lanes = wanted.lanes};
        int64_t picks[K_MAX_LANES];
        for (int i = 0; i < wanted.lanes; i++) {
            picks[i] = (start + i) / stride;
            if ((start + i) % stride == 0) own.constant |= (wanted.constant >> picks[i] & 1) << i;
        }
        if (!own.constant) continue;
        address.mask = mask_join(x->owner, own);
        k_store(moved(address, start), x->lanes > 1 ? k_shuffle(x, NULL, x->lanes, picks) : x);
    }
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
        mask_parts mask = mask_split(address.mask, lanes);
        bool is_near =
            address.stride > 1 && address.stride <= min_i64(MOST_SHUFFLED_LOADS, lanes / 2);
        if (is_near && target_has(k->target, HAS_MASK_REGISTERS) && !mask.varying &&
            !mask.uniform) {
            shuffle_and_store(address, mask, x);
            return;
        }
        address = gathered(x->dtype, address);
    }
    if (address.mask && address.offset->lanes == 1 && target_has(k->target, HAS_SIMD) &&
        !can_mask(k->target, x->dtype) && mask_split(address.mask, lanes).varying) {
        store_by_lanes(address, x);
        return;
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
