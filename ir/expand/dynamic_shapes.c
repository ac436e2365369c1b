/* The ops that take sizes as operands, where those are known: they become their static kin. */
#include "ir/expand/imported.h"
#include "ir/interpreter/interpreter.h"
#include "ir/scalar.h"
#include "support/hash.h"
#include "support/integer.h"

/* Limits on working out a list of sizes, which is a few ops on a few numbers. */
enum { MOST_ELEMENTS = 4096, MOST_DEPTH = 200 };

/* The value's elements if they follow from constants, else NULL. */
static const void *known_elements(table *known, const ir_value *value, int depth) {
    const ir_node *node = value->node;
    if (ir_is(value, IR_CONSTANT)) return node->data;
    if (!node || node->results.count != 1 || !ir_can_evaluate(node) || depth > MOST_DEPTH ||
        ir_elements(value->type) > MOST_ELEMENTS)
        return NULL;
    void *elements = table_find(known, &value->id, sizeof value->id);
    if (elements) return elements;
    const void **operands = NEW_ARRAY(known->memory, const void *, node->operands.count);
    EACH (i, node->operands)
        if (!(operands[i] = known_elements(known, node->operands.at[i], depth + 1))) return NULL;
    elements = arena_allocate(known->memory, (size_t)ir_bytes(value->type), 1);
    ir_evaluate(known->memory, node, operands, &elements);
    return *table_slot(known, &value->id, sizeof value->id) = elements;
}

static void check_list(const char *name, const ir_value *list, int count) {
    if (!dtype_is(list->type.dtype, KIND_INTEGER) || ir_elements(list->type) != count)
        error_raise(WF_ERROR_TYPE, "%s needs %d integers, not %s", name, count,
                    ir_type_name(list->type).text);
}

ir_ints known_integers(ir_builder *builder, const char *name, const ir_value *list, int count) {
    check_list(name, list, count);
    arena *memory = builder->module->memory;
    const char *elements = count ? known_elements(&(table){.memory = memory}, list, 0) : "";
    if (!elements) return (ir_ints){count, NULL};
    int64_t *numbers = NEW_ARRAY(memory, int64_t, count + 1);
    wf_dtype dtype = list->type.dtype;
    for (int i = 0; i < count; i++)
        numbers[i] = scalar_to_int(dtype, elements + i * dtype_size(dtype));
    return (ir_ints){count, numbers};
}

static ir_ints constant_list(ir_builder *builder, const char *name, const ir_value *list,
                             int count) {
    ir_ints numbers = known_integers(builder, name, list, count);
    if (!numbers.at)
        error_raise(WF_ERROR_UNSUPPORTED,
                    "%s with sizes that are not constants is not supported; give every size", name);
    return numbers;
}

/* The result's type has the shape, so the operand need not be known. */
static void check_shape(ir_builder *builder, const char *name, const ir_value *shape,
                        ir_type result) {
    ir_ints sizes = known_integers(builder, name, shape, result.rank);
    if (sizes.at && !ir_ints_equal(sizes, ir_shape(result)))
        error_raise(WF_ERROR_TYPE, "%s gives %s, but is written as %s", name,
                    ir_type_name(ir_tensor(result.dtype, sizes)).text, ir_type_name(result).text);
}

/* Where the starts vary, the limits are written as the starts plus the extents. */
static ir_ints slice_extents(ir_builder *builder, const char *name, ir_value *starts,
                             ir_value *limits, int rank) {
    check_list(name, starts, rank);
    if (ir_is(limits, IR_ADD))
        EACH (i, limits->node->operands)
            if (limits->node->operands.at[i] == starts)
                return constant_list(builder, name, limits->node->operands.at[1 - i], rank);
    return constant_list(builder, name, ir_binary(builder, IR_SUBTRACT, limits, starts), rank);
}

void dynamic_result_shape(ir_builder *builder, int kind, const char *name, ir_values operands,
                          int rank, int64_t *shape) {
    bool ends_with_shape = kind == IMPORT_DYNAMIC_RESHAPE || kind == IMPORT_DYNAMIC_BROADCAST ||
                           kind == IMPORT_DYNAMIC_IOTA || kind == IMPORT_RNG;
    if (ends_with_shape && operands.count) {
        ir_ints sizes = constant_list(builder, name, operands.at[operands.count - 1], rank);
        EACH (d, sizes) shape[d] = sizes.at[d];
    }
    if (kind != IMPORT_REAL_DYNAMIC_SLICE || operands.count != 4) return;
    ir_ints extents = slice_extents(builder, name, operands.at[1], operands.at[2], rank);
    ir_ints strides = constant_list(builder, name, operands.at[3], rank);
    EACH (d, extents) {
        if (strides.at[d] < 1 || extents.at[d] < 0)
            error_raise(WF_ERROR_TYPE, "%s must go forwards along dimension %d", name, d);
        shape[d] = extents.at[d] ? (extents.at[d] - 1) / strides.at[d] + 1 : 0;
    }
}

/* A slice of everything is built too, so that a program has the same ops at every size. */
static ir_value *static_slice(ir_builder *builder, ir_value *x, ir_ints starts, ir_ints limits,
                              ir_ints strides) {
    ir_ints attrs[] = {starts, limits, strides};
    return ir_build(builder, &(ir_request){IR_SLICE, IR_VALUES(x), .attrs = attrs})->results.at[0];
}

/* The starts may vary, since the result's shape and the strides say how far it reaches. */
static ir_value *slice(ir_builder *builder, const char *name, ir_value *const *in, ir_type result) {
    int rank = in[0]->type.rank;
    ir_ints starts = known_integers(builder, name, in[1], rank);
    ir_ints limits = known_integers(builder, name, in[2], rank);
    ir_ints strides = constant_list(builder, name, in[3], rank);
    if (starts.at && limits.at) return static_slice(builder, in[0], starts, limits, strides);
    if (result.rank != rank)
        error_raise(WF_ERROR_TYPE, "%s cannot give %s", name, ir_type_name(result).text);
    ir_value *list = ir_reshape(builder, in[1], IR_INTS(rank)), *firsts[WF_MAX_RANK];
    ir_dims extents = ir_dims_filled(rank, 0), zeros = extents;
    for (int d = 0; d < rank; d++) {
        firsts[d] = ir_reshape(builder, ir_slice_along(builder, list, 0, d, d + 1), IR_NO_INTS);
        if (!result.dims[d]) continue;
        __int128 extent = (__int128)(result.dims[d] - 1) * strides.at[d] + 1;
        if (extent < 1 || extent > in[0]->type.dims[d])
            error_raise(WF_ERROR_TYPE, "%s cannot take %s from %s", name, ir_type_name(result).text,
                        ir_type_name(in[0]->type).text);
        extents.at[d] = (int64_t)extent;
    }
    ir_value *block =
        ir_dynamic_slice(builder, in[0], (ir_values){rank, firsts}, ir_dims_view(&extents));
    return ir_slice(builder, block, ir_dims_view(&zeros), ir_dims_view(&extents), strides);
}

static ir_value *convolution(ir_builder *builder, const char *name, ir_request request) {
    ir_value *operands[] = {request.operands.at[0], request.operands.at[1]};
    int spatial = operands[0]->type.rank > 2 ? operands[0]->type.rank - 2 : 0;
    ir_ints pairs = constant_list(builder, name, request.operands.at[2], 2 * spatial);
    ir_dims padding[2] = {0};
    EACH (i, pairs) ir_dims_push(&padding[i % 2], pairs.at[i]);
    ir_ints *attrs = COPY_ARRAY(builder->module->memory, ir_ints, request.attrs, CONVOLUTION_ATTRS);
    attrs[CONVOLUTION_PAD_LOW] = ir_dims_view(&padding[0]);
    attrs[CONVOLUTION_PAD_HIGH] = ir_dims_view(&padding[1]);
    request.attrs = attrs;
    request.operands = (ir_values){2, operands};
    return import_op(builder, IR_CONVOLUTION, name, request, operands).at[0];
}

/* With symbolic sizes JAX writes plain indexing as a gather of one window. */
static ir_value *as_slice(ir_builder *builder, const char *name, const ir_node *gather) {
    ir_value *x = gather->operands.at[0], *indices = gather->operands.at[1];
    ir_value *result = gather->results.at[0];
    ir_ints map = gather->attrs[INDEXING_INDEX_MAP], sizes = gather->attrs[GATHER_SLICE_SIZES];
    bool has_one_window = result->type.rank == gather->attrs[INDEXING_WINDOW_DIMS].count;
    if (!has_one_window || indices->type.dtype == WF_U64 || !ir_elements(result->type) ||
        ir_elements(result->type) != ir_elements(ir_tensor(x->type.dtype, sizes)))
        return result;
    ir_ints given = known_integers(builder, name, indices, map.count);
    if (!given.at) return result;
    ir_dims starts = ir_dims_filled(sizes.count, 0), limits = ir_dims_of(sizes);
    EACH (i, map) {
        int64_t axis = map.at[i];
        starts.at[axis] = clamp_i64(given.at[i], 0, x->type.dims[axis] - sizes.at[axis]);
        if (starts.at[axis] != given.at[i]) return result; /* for the checked mode to find */
        limits.at[axis] += starts.at[axis];
    }
    ir_dims strides = ir_dims_filled(sizes.count, 1);
    x = static_slice(builder, x, ir_dims_view(&starts), ir_dims_view(&limits),
                     ir_dims_view(&strides));
    return ir_reshape(builder, x, ir_shape(result->type));
}

static ir_value *gather(ir_builder *builder, const char *name, ir_request request) {
    ir_value *const *in = request.operands.at;
    ir_ints attrs[GATHER_ATTRS];
    for (int i = 0; i < GATHER_SLICE_SIZES; i++) attrs[i] = request.attrs[i];
    attrs[GATHER_SLICE_SIZES] = constant_list(builder, name, in[2], in[0]->type.rank);
    return as_slice(builder, name,
                    ir_build(builder, &(ir_request){IR_GATHER, {2, in}, .attrs = attrs}));
}

ir_value *import_dynamic_op(ir_builder *builder, int kind, const char *name, ir_request request) {
    ir_value *const *in = request.operands.at;
    ir_type result = request.types[0];
    switch (kind) {
    case IMPORT_DYNAMIC_GATHER: return gather(builder, name, request);
    case IMPORT_DYNAMIC_CONVOLUTION: return convolution(builder, name, request);
    case IMPORT_REAL_DYNAMIC_SLICE: return slice(builder, name, in, result);
    case IMPORT_DYNAMIC_PAD: {
        ir_ints padding[PAD_ATTRS];
        for (int i = 0; i < PAD_ATTRS; i++)
            padding[i] = constant_list(builder, name, in[2 + i], in[0]->type.rank);
        return ir_build(builder, &(ir_request){IR_PAD, {2, in}, .attrs = padding})->results.at[0];
    }
    default: break;
    }
    const ir_value *shape = in[--request.operands.count];
    if (!request.types_are_hints) check_shape(builder, name, shape, result); /* else it gave it */
    request.op = IR_RESHAPE;
    if (kind == IMPORT_DYNAMIC_BROADCAST) request.op = IR_BROADCAST;
    if (kind == IMPORT_DYNAMIC_IOTA) request.op = IR_IOTA;
    return ir_build(builder, &request)->results.at[0];
}

ir_values import_dynamic_reduce_window(ir_builder *builder, const char *name, ir_request request) {
    int count = 2 * request.type_count;
    if (!count || request.operands.count != count + DYNAMIC_WINDOW_LISTS)
        error_raise(WF_ERROR_TYPE, "%s takes two operands for each result, and %d lists", name,
                    DYNAMIC_WINDOW_LISTS);
    ir_value *const *lists = request.operands.at + count;
    int rank = request.operands.at[0]->type.rank;
    ir_ints pairs = constant_list(builder, name, lists[4], 2 * rank);
    ir_dims padding[2] = {0};
    EACH (i, pairs) ir_dims_push(&padding[i % 2], pairs.at[i]);
    ir_ints attrs[WINDOW_ATTRS] = {
        [WINDOW_SIZES] = constant_list(builder, name, lists[0], rank),
        [WINDOW_STRIDES] = constant_list(builder, name, lists[1], rank),
        [WINDOW_BASE_DILATIONS] = constant_list(builder, name, lists[2], rank),
        [WINDOW_DILATIONS] = constant_list(builder, name, lists[3], rank),
        [WINDOW_PAD_LOW] = ir_dims_view(&padding[0]),
        [WINDOW_PAD_HIGH] = ir_dims_view(&padding[1])};
    request.op = IR_REDUCE_WINDOW;
    request.operands.count = count;
    request.attrs = attrs;
    return ir_build(builder, &request)->results;
}

ir_values import_dynamic_top_k(ir_builder *builder, const char *name, ir_request request) {
    if (request.operands.count != 2) error_raise(WF_ERROR_TYPE, "%s takes two operands", name);
    ir_ints kept = constant_list(builder, name, request.operands.at[1], 1);
    request.op = IR_TOP_K;
    request.operands.count = 1;
    request.attrs = &kept;
    return ir_build(builder, &request)->results;
}
