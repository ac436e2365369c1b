/* Holds every value of a narrow type as its code, in a u8. An op that only moves elements moves the
 * codes; any other decodes its operands, computes in an ordinary type, and encodes its result. */
#include "ir/call.h"
#include "ir/expand/expand.h"
#include "ir/expand/narrow_formats.h"
#include "ir/query.h"

static arena *memory_of(const ir_rewriter *rewriter) {
    return rewriter->builder->module->memory;
}

static ir_type held_type(ir_type type) {
    return dtype_is_narrow(type.dtype) ? ir_tensor(WF_U8, ir_shape(type)) : type;
}

/* The type that narrow_decode gives. */
static wf_dtype working_dtype(wf_dtype dtype) {
    if (!dtype_is_narrow(dtype)) return dtype;
    return dtype_is(dtype, KIND_FLOAT) ? WF_F32 : dtype_of(dtypes[dtype].kind, 1);
}

static ir_value *decoded(ir_rewriter *rewriter, const ir_value *old) {
    ir_value *held = rewriter->map[old->id];
    if (!dtype_is_narrow(old->type.dtype)) return held;
    return narrow_decode(rewriter->builder, held, old->type.dtype);
}

static ir_value **all_decoded(ir_rewriter *rewriter, ir_values old) {
    ir_value **values = NEW_ARRAY(memory_of(rewriter), ir_value *, old.count);
    EACH (i, old) values[i] = decoded(rewriter, old.at[i]);
    return values;
}

static ir_value *held_as(ir_builder *builder, ir_value *x, wf_dtype dtype) {
    if (dtype_is_narrow(dtype)) return narrow_encode(builder, x, dtype);
    return ir_convert(builder, x, dtype);
}

static ir_values held_parameters(ir_builder *builder, const ir_region *region) {
    EACH (i, region->parameters) {
        const ir_value *old = region->parameters.at[i];
        ir_parameter(builder, held_type(old->type))->sharding = old->sharding;
    }
    return ir_parameters(builder->region);
}

static bool is_index(const ir_node *node, int operand) {
    switch (node->op) {
    case IR_GATHER:
    case IR_DYNAMIC_SLICE: return operand >= 1;
    case IR_DYNAMIC_UPDATE_SLICE: return operand >= 2;
    case IR_SCATTER: return operand == node->results.count;
    default: return false;
    }
}

/* The same op on the codes. Its regions decode what they compute on. */
static void move_codes(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                       ir_value **results) {
    ir_builder *builder = rewriter->builder;
    arena *memory = memory_of(rewriter);
    ir_value **given = COPY_ARRAY(memory, ir_value *, operands.at, operands.count);
    EACH (i, operands)
        if (is_index(node, i) || node->op == IR_PRINT)
            given[i] = decoded(rewriter, node->operands.at[i]);
    ir_region **regions = NEW_ARRAY(memory, ir_region *, node->region_count);
    for (int i = 0; i < node->region_count; i++) {
        ir_begin_region(builder);
        ir_values parameters = held_parameters(builder, node->regions[i]);
        regions[i] =
            ir_end_region(builder, ir_rewrite_inline(rewriter, node->regions[i], parameters));
    }
    ir_type *types = NEW_ARRAY(memory, ir_type, node->results.count);
    EACH (i, node->results) types[i] = held_type(node->results.at[i]->type);
    ir_request request = ir_request_like(memory, node);
    request.operands.at = given;
    request.regions = regions;
    request.types = types;
    ir_ints signature; /* a function still sees the narrow types */
    if (ir_is_call(node)) {
        signature = ir_call_signature(memory, node);
        request.attrs = &signature;
    }
    ir_values built = ir_build(builder, &request)->results;
    EACH (i, built) results[i] = built.at[i];
}

/* Builds the request, whose operands are decoded, with the node's results in the working types. */
static void compute_wide(ir_rewriter *rewriter, const ir_node *node, ir_request request,
                         ir_value **results) {
    ir_type *types = NEW_ARRAY(memory_of(rewriter), ir_type, node->results.count);
    EACH (i, node->results) {
        types[i] = node->results.at[i]->type;
        types[i].dtype = working_dtype(types[i].dtype);
        /* A product rounds once, from the sum. */
        if (types[i].dtype == WF_F32 && request.operands.at[0]->type.dtype == WF_F64)
            types[i].dtype = WF_F64;
    }
    request.types = types;
    ir_values built = ir_build(rewriter->builder, &request)->results;
    EACH (i, built)
        results[i] = held_as(rewriter->builder, built.at[i], node->results.at[i]->type.dtype);
}

/* Ops that see an integer as bits read it with or without a sign, whichever its type has. */
static ir_value *integer_bits_op(ir_builder *builder, ir_op op, ir_values codes, wf_dtype dtype) {
    int bits = dtype_bits(dtype);
    ir_value *x[2];
    EACH (i, codes)
        x[i] = narrow_decode_integer(builder, codes.at[i], bits, op == IR_SHIFT_RIGHT_ARITHMETIC);
    ir_request request = {.op = op, .operands = {codes.count, x}};
    ir_value *result = ir_build(builder, &request)->results.at[0];
    if (op == IR_LEADING_ZEROS)
        result =
            ir_binary(builder, IR_SUBTRACT, result, ir_fill_int(builder, result->type, 8 - bits));
    return narrow_encode(builder, result, dtype);
}

/* A field that is kept whole in the narrow type is kept whole in f32. */
static ir_ints *precision_in_f32(arena *memory, const ir_node *node) {
    const dtype_info *format = &dtypes[node->operands.at[0]->type.dtype], *wide = &dtypes[WF_F32];
    int64_t *bits = NEW_ARRAY(memory, int64_t, PRECISION_ATTRS);
    int64_t exponent = ir_attr(node, PRECISION_EXPONENT_BITS);
    int64_t mantissa = ir_attr(node, PRECISION_MANTISSA_BITS);
    bits[PRECISION_EXPONENT_BITS] =
        exponent < format->exponent_bits ? exponent : wide->exponent_bits;
    bits[PRECISION_MANTISSA_BITS] =
        mantissa < format->mantissa_bits ? mantissa : wide->mantissa_bits;
    ir_ints *attrs = NEW_ARRAY(memory, ir_ints, PRECISION_ATTRS);
    for (int i = 0; i < PRECISION_ATTRS; i++) attrs[i] = (ir_ints){1, &bits[i]};
    return attrs;
}

/* In f32 a sum could round to a tie, and a product or a quotient to a zero that the type lacks. */
static bool needs_f64(const ir_node *node) {
    bool scales = node->op == IR_MULTIPLY || node->op == IR_DIVIDE || node->op == IR_POWER;
    return node->op == IR_FMA || (scales && !dtype_has_zero(node->results.at[0]->type.dtype));
}

static void compute_numbers(ir_rewriter *rewriter, const ir_node *node, ir_value **results) {
    arena *memory = memory_of(rewriter);
    ir_request request = ir_request_like(memory, node);
    ir_value **x = all_decoded(rewriter, node->operands);
    request.operands.at = x;
    if (needs_f64(node))
        EACH (i, node->operands) x[i] = ir_convert(rewriter->builder, x[i], WF_F64);
    if (node->op == IR_REDUCE_PRECISION) request.attrs = precision_in_f32(memory, node);
    if (node->op == IR_DOT && x[0]->type.dtype == WF_F32 && any_narrow(node->operands)) {
        static const int64_t allowed = 1; /* tf32 holds every narrow float */
        ir_ints *attrs = COPY_ARRAY(memory, ir_ints, node->attrs, DOT_ATTRS);
        attrs[DOT_ALLOW_TF32] = (ir_ints){1, &allowed};
        request.attrs = attrs;
    }
    ir_region *combiner;
    if (node->region_count) {
        combiner =
            ir_combiner(rewriter->builder, ir_combiner_op(node->regions[0]), x[0]->type.dtype);
        request.regions = &combiner;
    }
    compute_wide(rewriter, node, request, results);
}

static void order_by_rank(ir_rewriter *rewriter, const ir_node *node, ir_values codes,
                          ir_value **results) {
    ir_builder *builder = rewriter->builder;
    wf_dtype dtype = node->operands.at[0]->type.dtype;
    ir_value *ranks[2];
    EACH (i, codes) ranks[i] = narrow_rank(builder, codes.at[i], dtype);
    if (node->op == IR_COMPARE) {
        ir_direction direction = (ir_direction)ir_attr(node, COMPARE_DIRECTION);
        results[0] = ir_compare(builder, direction, ranks[0], ranks[1]);
        return;
    }
    ir_request request = {IR_TOP_K, {1, ranks}, .attrs = node->attrs};
    ir_values top = ir_build(builder, &request)->results;
    results[0] = narrow_unrank(builder, top.at[0], dtype);
    results[1] = top.at[1];
}

static bool is_ordered_by_rank(const ir_node *node) {
    return node->op == IR_TOP_K || (node->op == IR_COMPARE && ir_attr(node, COMPARE_TOTAL_ORDER));
}

/* Whether it takes narrow values as numbers, outside any region. */
static bool computes_numbers(const ir_node *node) {
    switch (node->op) {
    case IR_SELECT:
    case IR_DYNAMIC_UPDATE_SLICE:
    case IR_SCATTER:
    case IR_SORT: return false;
    case IR_REDUCE:
    case IR_REDUCE_WINDOW:
    case IR_ALL_REDUCE:
    case IR_REDUCE_SCATTER: return ir_combiner_op(node->regions[0]) != IR_OP_COUNT;
    default: return ir_class_of(node) == CLASS_ELEMENTWISE || ir_class_of(node) == CLASS_ARRAY;
    }
}

/* NULL for an op that has no rule of its own. */
static ir_value *special_result(ir_rewriter *rewriter, const ir_node *node, ir_values codes) {
    ir_builder *builder = rewriter->builder;
    ir_type type = node->results.at[0]->type;
    switch (node->op) {
    case IR_IOTA: {
        int dimension = (int)ir_attr(node, IOTA_DIMENSION);
        type.dtype = type.dims[dimension] > INT32_MAX ? WF_I64 : WF_I32;
        return held_as(builder, ir_iota(builder, type, dimension), node->results.at[0]->type.dtype);
    }
    case IR_CONVERT: return held_as(builder, decoded(rewriter, node->operands.at[0]), type.dtype);
    case IR_BITCAST: return ir_bitcast(builder, codes.at[0], held_type(type).dtype);
    case IR_NEXT_AFTER: return narrow_next_after(builder, codes.at[0], codes.at[1], type.dtype);
    case IR_POPCOUNT:
    case IR_LEADING_ZEROS:
    case IR_SHIFT_RIGHT_LOGICAL:
    case IR_SHIFT_RIGHT_ARITHMETIC: return integer_bits_op(builder, node->op, codes, type.dtype);
    default: return NULL;
    }
}

static bool encode_node(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                        ir_value **results) {
    if (!any_narrow(node->operands) && !any_narrow(node->results)) return false;
    ir_value *special = node->results.count ? special_result(rewriter, node, operands) : NULL;
    if (special)
        results[0] = special;
    else if (is_ordered_by_rank(node))
        order_by_rank(rewriter, node, operands, results);
    else if (computes_numbers(node))
        compute_numbers(rewriter, node, results);
    else
        move_codes(rewriter, node, operands, results);
    return true;
}

ir_module *encode_narrow_values(const ir_module *module) {
    ir_builder builder = ir_begin_module_like(module);
    ir_rewriter rewriter = {&builder, NEW_ARRAY(module->memory, ir_value *, module->value_count),
                            encode_node, NULL};
    ir_values parameters = held_parameters(&builder, module->main);
    ir_values results = ir_rewrite_inline(&rewriter, module->main, parameters);
    return ir_end_module_like(&builder, module, results);
}
