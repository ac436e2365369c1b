/* Builds the ops that StableHLO has and the IR lacks, or takes only in a stricter form. */
#include "ir/expand/import.h"

#include "ir/call.h"
#include "ir/expand/imported.h"
#include "ir/expand/library_calls.h"
#include "support/hash.h"

#include <math.h>

static ir_value *spread(ir_builder *builder, ir_value *x, ir_type like) {
    return x->type.rank ? x : ir_broadcast(builder, x, ir_shape(like), IR_NO_INTS);
}

static ir_value *clamp(ir_builder *builder, ir_value *low, ir_value *x, ir_value *high) {
    ir_value *raised = ir_binary(builder, IR_MAXIMUM, x, spread(builder, low, x->type));
    return ir_binary(builder, IR_MINIMUM, raised, spread(builder, high, x->type));
}

static ir_value *conjugate(ir_builder *builder, ir_value *x) {
    if (!dtype_is(x->type.dtype, KIND_COMPLEX)) return x;
    ir_value *real = ir_unary(builder, IR_REAL, x);
    return ir_binary(builder, IR_COMPLEX, real,
                     ir_unary(builder, IR_NEGATE, ir_unary(builder, IR_IMAG, x)));
}

static ir_value *power_of_two(ir_builder *builder, ir_value *x) {
    return ir_binary(builder, IR_POWER, ir_fill_float(builder, x->type, 2), x);
}

/* Exact at powers of two, where a rounded quotient would send floor(log2(x)) astray. */
static ir_value *binary_logarithm(ir_builder *builder, ir_value *x) {
    wf_dtype dtype = x->type.dtype;
    if (dtype_is_short_float(dtype))
        return ir_convert(builder, binary_logarithm(builder, ir_convert(builder, x, WF_F32)),
                          dtype);
    ir_value *natural = ir_unary(builder, IR_LOG, x);
    ir_value *result =
        ir_binary(builder, IR_DIVIDE, natural, ir_fill_float(builder, x->type, M_LN2));
    if (dtype_is(dtype, KIND_COMPLEX)) return result;
    ir_value *whole = ir_unary(builder, IR_ROUND_EVEN, result);
    ir_value *exact = ir_compare(builder, IR_EQ, power_of_two(builder, whole), x);
    return ir_select(builder, exact, whole, result);
}

/* Long multiplication on halves, where the upper halves carry the sign. */
static ir_value *multiply_high(ir_builder *builder, ir_value *x, ir_value *y) {
    int half_bits = dtype_bits(x->type.dtype) / 2;
    if (!dtype_is(x->type.dtype, KIND_INTEGER))
        error_raise(WF_ERROR_TYPE, "chlo.mulhi takes integers, not %s", ir_type_name(x->type).text);
    ir_op shift =
        dtype_is(x->type.dtype, KIND_SIGNED) ? IR_SHIFT_RIGHT_ARITHMETIC : IR_SHIFT_RIGHT_LOGICAL;
    ir_value *half = ir_fill_int(builder, x->type, half_bits);
    ir_value *mask = ir_fill_int(builder, x->type, ((int64_t)1 << half_bits) - 1);
    ir_value *xs[2], *ys[2], *products[2][2];
    for (int i = 0; i < 2; i++) {
        xs[i] = ir_binary(builder, i ? shift : IR_AND, x, i ? half : mask);
        ys[i] = ir_binary(builder, i ? shift : IR_AND, y, i ? half : mask);
    }
    for (int i = 0; i < 4; i++)
        products[i / 2][i % 2] = ir_binary(builder, IR_MULTIPLY, xs[i / 2], ys[i % 2]);
    ir_value *carry = ir_binary(builder, IR_SHIFT_RIGHT_LOGICAL, products[0][0], half);
    ir_value *first = ir_binary(builder, IR_ADD, products[1][0], carry);
    ir_value *second =
        ir_binary(builder, IR_ADD, products[0][1], ir_binary(builder, IR_AND, first, mask));
    ir_value *sum =
        ir_binary(builder, IR_ADD, products[1][1], ir_binary(builder, shift, first, half));
    return ir_binary(builder, IR_ADD, sum, ir_binary(builder, shift, second, half));
}

/* Runs a region of scalar ops on whole arrays. */
static ir_value *map(ir_builder *builder, const ir_request *request) {
    const ir_region *body = request->regions[0];
    ir_type result = request->types[0];
    if (body->parameters.count != request->operands.count || body->results.count != 1)
        error_raise(WF_ERROR_TYPE, "stablehlo.map: the region does not fit the operands");
    table arrays = {.memory = builder->module->memory};
    EACH (i, body->parameters)
        *table_slot(&arrays, &body->parameters.at[i]->id, sizeof(int)) = request->operands.at[i];
    for (int index = 0;; index++) {
        const ir_node *node = index < body->nodes.count ? body->nodes.at[index] : NULL;
        ir_values scalars = node ? node->operands : body->results;
        if (node && node->op != IR_CONSTANT && ir_class_of(node) != CLASS_ELEMENTWISE)
            error_raise(WF_ERROR_UNSUPPORTED, "stablehlo.map over %s is not supported",
                        ir_ops[node->op].name);
        ir_value *operands[3] = {0};
        EACH (i, scalars) {
            ir_value *x = scalars.at[i], *array = table_find(&arrays, &x->id, sizeof x->id);
            if (!array && x->region == body) x = ir_constant(builder, x->type, x->node->data);
            operands[i] = array ? array : spread(builder, x, result);
        }
        if (!node) return operands[0];
        if (node->op == IR_CONSTANT) continue;
        const ir_value *scalar = node->results.at[0];
        ir_type type = ir_tensor(scalar->type.dtype, ir_shape(result));
        ir_request whole = {
            node->op, {scalars.count, operands}, node->attrs, .type_count = 1, .types = &type};
        ir_value *array = ir_build(builder, &whole)->results.at[0];
        *table_slot(&arrays, &scalar->id, sizeof scalar->id) = array;
    }
}

static ir_value *dimension_size(ir_builder *builder, const ir_request *request) {
    ir_type type = request->operands.at[0]->type;
    int64_t dimension = request->attrs[0].at[0];
    if (dimension < 0 || dimension >= type.rank)
        error_raise(WF_ERROR_TYPE, "%s has no dimension %lld", ir_type_name(type).text,
                    (long long)dimension);
    return ir_fill_int(builder, request->types[0], type.dims[dimension]);
}

static void require_counts(const char *name, const ir_request *request, int operands, int regions) {
    if (request->operands.count != operands || request->region_count != regions)
        error_raise(WF_ERROR_TYPE, "%s takes %d operands and %d regions", name, operands, regions);
}

static void require_one_result(const char *name, const ir_request *request, int operands,
                               int regions) {
    if (request->type_count != 1)
        error_raise(WF_ERROR_TYPE, "%s takes %d operands and %d regions, and gives one result",
                    name, operands, regions);
    require_counts(name, request, operands, regions);
}

static int operand_count(int kind, const ir_request *request) {
    switch (kind) {
    case IMPORT_MAP: return request->operands.count;
    case IMPORT_BATCH_NORM_INFERENCE:
    case IMPORT_BATCH_NORM_GRAD:
    case IMPORT_DYNAMIC_PAD: return 5;
    case IMPORT_REAL_DYNAMIC_SLICE: return 4;
    case IMPORT_BATCH_NORM_TRAINING:
    case IMPORT_DYNAMIC_GATHER:
    case IMPORT_DYNAMIC_CONVOLUTION:
    case IMPORT_RAGGED_DOT:
    case IMPORT_RNG:
    case IMPORT_CLAMP: return 3;
    case IMPORT_DYNAMIC_RESHAPE:
    case IMPORT_DYNAMIC_BROADCAST:
    case IMPORT_MULTIPLY_HIGH: return 2;
    case IMPORT_REPLICA_ID: return 0;
    default: return 1;
    }
}

static ir_value *expand(ir_builder *builder, int kind, const char *name,
                        const ir_request *request) {
    ir_value *const *x = request->operands.at;
    require_one_result(name, request, operand_count(kind, request), kind == IMPORT_MAP);
    switch (kind) {
    case IMPORT_CLAMP: return clamp(builder, x[0], x[1], x[2]);
    case IMPORT_SQUARE: return ir_binary(builder, IR_MULTIPLY, x[0], x[0]);
    case IMPORT_EXP2: return power_of_two(builder, x[0]);
    case IMPORT_LOG2: return binary_logarithm(builder, x[0]);
    case IMPORT_CONJUGATE: return conjugate(builder, x[0]);
    case IMPORT_MULTIPLY_HIGH: return multiply_high(builder, x[0], x[1]);
    case IMPORT_MAP: return map(builder, request);
    case IMPORT_HINT:
    case IMPORT_SHARDING_GROUP: return x[0];
    case IMPORT_DIMENSION_SIZE: return dimension_size(builder, request);
    case IMPORT_REPLICA_ID: return ir_fill_int(builder, request->types[0], 0); /* there is one */
    case IMPORT_RAGGED_DOT: return import_ragged_dot(builder, request);
    case IMPORT_RNG: return import_rng(builder, request);
    default: return import_dynamic_op(builder, kind, name, *request);
    }
}

/* A region that combines may be wider than what it is given, which is then converted first. */
static void widen_operands(ir_builder *builder, const ir_request *request, ir_value **operands) {
    const ir_region *combiner = request->regions[request->region_count - 1];
    int count = combiner->parameters.count / 2;
    for (int i = 0; count && i < request->operands.count; i++) {
        if (request->op == IR_SCATTER ? i == count : request->op == IR_SELECT_AND_SCATTER && !i)
            continue;
        int slot = (request->op == IR_SCATTER && i > count ? i - 1 : i) % count;
        wf_dtype wide = combiner->parameters.at[slot]->type.dtype, own = operands[i]->type.dtype;
        if (dtypes[wide].kind == dtypes[own].kind && dtype_bits(wide) > dtype_bits(own))
            operands[i] = ir_convert(builder, operands[i], wide);
    }
}

/* A product's operands of two types meet in the result's, or in f32 where that would round them. */
static void unify_factors(ir_builder *builder, ir_value **operands, wf_dtype result) {
    wf_dtype common = dtype_is_short_float(result) ? WF_F32 : result;
    for (int i = 0; i < 2; i++) operands[i] = ir_convert(builder, operands[i], common);
}

static void adapt_operands(ir_builder *builder, ir_request *request, ir_value **operands) {
    ir_op op = request->op;
    int count = request->operands.count;
    if (request->region_count && op != IR_SORT && ir_ops[op].op_class != CLASS_CONTROL &&
        op != IR_MANUAL)
        widen_operands(builder, request, operands);
    if (request->type_count != 1) return;
    wf_dtype result = request->types[0].dtype;
    if (op == IR_SELECT && count == 3)
        operands[0] = spread(builder, operands[0], operands[1]->type);
    if (op == IR_BITCAST && count == 1 && dtype_bits(operands[0]->type.dtype) != dtype_bits(result))
        request->op = IR_BITCAST_RESIZE;
    if ((op == IR_DOT || op == IR_CONVOLUTION) && count == 2 &&
        operands[0]->type.dtype != operands[1]->type.dtype)
        unify_factors(builder, operands, result);
}

/* Branch 1 is the true one. */
static ir_values build_if(ir_builder *builder, ir_request request) {
    require_counts("stablehlo.if", &request, 1, 2);
    if (request.operands.at[0]->type.dtype != WF_BOOL)
        error_raise(WF_ERROR_TYPE, "stablehlo.if needs a bool, not %s",
                    ir_type_name(request.operands.at[0]->type).text);
    ir_region *branches[] = {request.regions[1], request.regions[0]};
    ir_value *index = ir_convert(builder, request.operands.at[0], WF_I32);
    request.op = IR_CASE;
    request.operands = (ir_values){1, &index};
    request.regions = branches;
    return ir_build(builder, &request)->results;
}

/* For what JAX writes, which orders floats with their positions: IR_GT or IR_LT. Else IR_EQ. */
static ir_direction plain_direction(const ir_node *sort) {
    const ir_node *test = sort->regions[0]->results.at[0]->node;
    const ir_node *positions = sort->operands.count == 2 ? sort->operands.at[1]->node : NULL;
    if (!positions || positions->op != IR_IOTA || sort->operands.at[1]->type.dtype != WF_I32 ||
        ir_attr(positions, IOTA_DIMENSION) != ir_attr(sort, SORT_DIMENSION) ||
        !dtype_is(sort->operands.at[0]->type.dtype, KIND_FLOAT) || !test || test->op != IR_COMPARE)
        return IR_EQ;
    EACH (i, test->operands)
        if (test->operands.at[i] != sort->regions[0]->parameters.at[i]) return IR_EQ;
    return (ir_direction)ir_attr(test, COMPARE_DIRECTION);
}

static void take_top(ir_builder *builder, const ir_node *sort, int64_t kept, bool smallest,
                     ir_value **best) {
    ir_value *x = sort->operands.at[0];
    ir_dims swap = ir_dims_range(0, x->type.rank);
    swap.at[swap.count - 1] = ir_attr(sort, SORT_DIMENSION);
    swap.at[ir_attr(sort, SORT_DIMENSION)] = swap.count - 1;
    x = ir_transpose(builder, smallest ? ir_unary(builder, IR_NEGATE, x) : x, ir_dims_view(&swap));
    ir_request request = {IR_TOP_K, IR_VALUES(x), .attrs = &IR_INTS(kept)};
    ir_values top = ir_build(builder, &request)->results;
    EACH (i, top) best[i] = ir_transpose(builder, top.at[i], ir_dims_view(&swap));
    if (smallest) best[0] = ir_unary(builder, IR_NEGATE, best[0]);
}

/* The exact answer: the start of a sort. The second half of the operands are initial values. */
static ir_values approximate_top_k(ir_builder *builder, ir_request request) {
    int count = request.type_count;
    if (request.operands.count != 2 * count)
        error_raise(WF_ERROR_TYPE, "@ApproxTopK takes two operands for each result");
    request.op = IR_SORT;
    request.operands.count = count;
    request.types_are_hints = true;
    const ir_node *sort = ir_build(builder, &request);
    int dimension = (int)ir_attr(sort, SORT_DIMENSION);
    int64_t kept = dimension < request.types[0].rank ? request.types[0].dims[dimension] : 0;
    ir_direction direction = plain_direction(sort);
    ir_value **best = NEW_ARRAY(builder->module->memory, ir_value *, count);
    EACH (i, sort->results)
        best[i] = ir_slice_along(builder, sort->results.at[i], dimension, 0, kept);
    if (direction == IR_GT || direction == IR_LT)
        take_top(builder, sort, kept, direction == IR_LT, best);
    return (ir_values){count, best};
}

static ir_values one_value(ir_builder *builder, ir_value *x) {
    return (ir_values){1, COPY_ARRAY(builder->module->memory, ir_value *, (void *)&x, 1)};
}

/* The float or complex type that holds every value of the result, the operands and the sum. */
static wf_dtype summing_dtype(wf_dtype accumulation, wf_dtype result, ir_values operands) {
    bool needs_f64 = accumulation == WF_F64 || dtype_part(result) == WF_F64;
    EACH (i, operands) needs_f64 |= dtype_part(operands.at[i]->type.dtype) == WF_F64;
    if (dtype_is(result, KIND_COMPLEX)) return needs_f64 ? WF_C128 : WF_C64;
    if (needs_f64) return WF_F64;
    bool is_mixed = operands.at[0]->type.dtype != operands.at[1]->type.dtype;
    return accumulation == result && !is_mixed ? result : WF_F32;
}

/* The accumulation type becomes the dot's own result type, so that every target, the interpreter
 * and the partitioner's sum over devices keep to it without knowing of algorithms. */
static ir_values dot_with_algorithm(ir_builder *builder, const char *name, ir_request request,
                                    ir_value **operands) {
    require_one_result(name, &request, 2, 0);
    const dot_algorithm *algorithm = request.data;
    ir_type summed = request.types[0];
    wf_dtype result = summed.dtype;
    bool has_float_operands = dtype_is(operands[0]->type.dtype, KIND_INEXACT);
    if (has_float_operands || dtype_is(result, KIND_INEXACT))
        summed.dtype = summing_dtype(algorithm->accumulation, result, request.operands);
    /* 16-bit operands stay as they are for an f32 sum, which tensor cores take. */
    if (dtype_part(summed.dtype) == WF_F64)
        for (int i = 0; i < 2; i++) operands[i] = ir_convert(builder, operands[i], summed.dtype);
    request.data = NULL;
    request.types = &summed;
    ir_value *product = import_op(builder, IR_DOT, name, request, operands).at[0];
    return one_value(builder, ir_convert(builder, product, result));
}

static ir_values batch_norm(ir_builder *builder, int kind, const char *name,
                            const ir_request *request) {
    int results = kind == IMPORT_BATCH_NORM_INFERENCE ? 1 : 3;
    require_counts(name, request, operand_count(kind, request), 0);
    if (request->type_count != results)
        error_raise(WF_ERROR_TYPE, "%s gives %d results", name, results);
    return import_batch_norm(builder, kind, request);
}

static bool has_scalar_regions(int kind) {
    if (kind >= IR_OP_COUNT) return kind == IMPORT_MAP || kind == IMPORT_APPROXIMATE_TOP_K;
    return ir_ops[kind].op_class == CLASS_ARRAY || ir_ops[kind].op_class == CLASS_COLLECTIVE;
}

static ir_region **flattened_regions(ir_builder *builder, const ir_request *request) {
    ir_region **regions = NEW_ARRAY(builder->module->memory, ir_region *, request->region_count);
    for (int i = 0; i < request->region_count; i++)
        regions[i] = without_control_flow(builder, request->regions[i]);
    return regions;
}

ir_values import_op(ir_builder *builder, int kind, const char *name, ir_request request,
                    ir_value **operands) {
    if (request.region_count && has_scalar_regions(kind))
        request.regions = flattened_regions(builder, &request);
    if (kind >= IMPORT_BATCH_NORM_INFERENCE && kind <= IMPORT_BATCH_NORM_GRAD)
        return batch_norm(builder, kind, name, &request);
    if (kind == IMPORT_SCAN) return import_scan(builder, &request);
    if (kind == IMPORT_DYNAMIC_REDUCE_WINDOW)
        return import_dynamic_reduce_window(builder, "dynamic_reduce_window", request);
    if (kind == IMPORT_DYNAMIC_TOP_K)
        return import_dynamic_top_k(builder, "dynamic_top_k", request);
    if (kind == IMPORT_IF) return build_if(builder, request);
    if (kind == IMPORT_TOKEN)
        return one_value(builder, ir_constant(builder, ir_tensor(WF_BOOL, IR_INTS(0)), NULL));
    if (kind == IR_CALL)
        return ir_build_call(builder, request.data, request.operands, request.type_count,
                             request.types);
    if (kind == IMPORT_LIBRARY_CALL) return import_library_call(builder, request.data, &request);
    if (kind == IMPORT_PHILOX) return build_philox(builder, &request);
    if (kind == IMPORT_APPROXIMATE_TOP_K) return approximate_top_k(builder, request);
    if (kind == IMPORT_SHARDING_GROUP && !request.type_count) return (ir_values){0};
    if (kind == IMPORT_DOT) {
        require_one_result(name, &request, 2, 0);
        int64_t last = operands[0]->type.rank - 1, first = 0;
        ir_ints attrs[DOT_ATTRS] = {[DOT_LHS_CONTRACT] = {1, &last},
                                    [DOT_RHS_CONTRACT] = {1, &first},
                                    [DOT_ALLOW_TF32] = {1, &first}};
        request.attrs = attrs;
        return import_op(builder, IR_DOT, name, request, operands);
    }
    if (kind == IR_DOT && request.data) return dot_with_algorithm(builder, name, request, operands);
    if (kind >= IR_OP_COUNT) return one_value(builder, expand(builder, kind, name, &request));
    if (kind == IR_CONSTANT && request.data_size < (size_t)ir_bytes(request.types[0])) {
        require_one_result(name, &request, 0, 0);
        ir_type type = request.types[0];
        ir_value *element = ir_constant(builder, ir_tensor(type.dtype, IR_NO_INTS), request.data);
        return one_value(builder, spread(builder, element, type));
    }
    if (kind == IR_CONSTRAINT && !request.spmd) {
        require_one_result(name, &request, 1, 0);
        return one_value(builder, operands[0]);
    }
    request.op = (ir_op)kind;
    adapt_operands(builder, &request, operands);
    if (kind == IR_REDUCE && needs_reducing_in_turn(&request))
        return reduce_in_turn(builder, &request);
    return ir_build(builder, &request)->results;
}
