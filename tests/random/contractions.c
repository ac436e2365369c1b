/* Steps that make dots and convolutions. */
#include "tests/random/generator.h"

/* How many products a contraction may have for each element that a value may. */
enum { WORK_PER_ELEMENT = 64 };

static ir_value *contract(generator *random, ir_op op, ir_value *x, ir_value *y,
                          const ir_ints *attrs, int64_t terms) {
    wf_dtype dtype = x->type.dtype;
    double per_product = (double)max_i64(terms, 1) * (dtype_is(dtype, KIND_COMPLEX) ? 2 : 1);
    double limit = sum_limit(dtype) / per_product;
    if (limit < UNBOUNDED) {
        y = tamed(random, y, sqrt(limit));
        x = tamed(random, x, limit / fmax(bound_of(random, y), 1));
    }
    ir_type result = {.dtype = dtype};
    if (dtype_size(dtype) < 4 && dtype != WF_BOOL && chance(random, 40))
        result.dtype = dtype_of(dtypes[dtype].kind, 4);
    ir_request request = {op, IR_VALUES(x, y), attrs, .type_count = 1, .types = &result};
    return bounded(random, ir_build(random->builder, &request)->results.at[0],
                   bound_of(random, x) * bound_of(random, y) * per_product);
}

static int64_t size_over(const ir_value *x, const ir_dims *dimensions) {
    ir_dims sizes = permuted(ir_shape(x->type), dimensions);
    return extent_of(VIEW(sizes));
}

/* The other operand has the batch, contracted and free dimensions, in that order or a random one.
 */
ir_value *step_dot(generator *random) {
    ir_value *x = pick(random, KIND_ANY, 1);
    int rank = x->type.rank;
    ir_dims roles = chance(random, 60) ? ir_dims_range(0, rank) : random_permutation(random, rank);
    int summed = (int)min_i64(ONE_OF(random, int, 0, 1, 1, 1, 1, 1, 1, 2), rank);
    int batched = chance(random, 35) ? below(random, rank - summed + 1) : 0;
    ir_dims batch = ir_dims_of((ir_ints){batched, roles.at});
    ir_dims inner = ir_dims_of((ir_ints){summed, roles.at + rank - summed});
    int64_t terms = size_over(x, &inner), elements = extent_of(ir_shape(x->type));
    int64_t room = random->max_elements * min_i64(terms, WORK_PER_ELEMENT) / elements;
    room = min_i64(room, random->max_elements / (terms * size_over(x, &batch)));
    ir_dims outer = random_shape(random, ONE_OF(random, int, 0, 1, 1, 1, 1, 2), room);

    int other_rank = batched + summed + outer.count;
    ir_dims places =
        chance(random, 50) ? ir_dims_range(0, other_rank) : random_permutation(random, other_rank);
    ir_dims shape = {.count = other_rank};
    EACH (i, places)
        shape.at[places.at[i]] = i < batched            ? x->type.dims[batch.at[i]]
                                 : i < batched + summed ? x->type.dims[inner.at[i - batched]]
                                                        : outer.at[i - batched - summed];
    ir_value *operands[] = {x, pick_typed(random, ir_tensor(x->type.dtype, VIEW(shape)))};
    ir_ints batches[] = {VIEW(batch), {batched, places.at}};
    ir_ints inners[] = {VIEW(inner), {summed, places.at + batched}};
    int left = chance(random, 25), right = !left;
    return contract(random, IR_DOT, operands[left], operands[right],
                    ATTRS(batches[left], batches[right], inners[left], inners[right], IR_INTS(0)),
                    terms);
}

/* Numbers from 0 to 15, two from each byte: in turn, or the low ones of a block first. */
static ir_value *random_nibbles(generator *random, ir_ints shape) {
    ir_builder *b = random->builder;
    ir_type packed = ir_tensor(WF_U8, IR_INTS(shape.at[0], shape.at[1], shape.at[2] / 2, 1));
    ir_value *bytes = new_argument(random, packed);
    ir_value *parts[] = {ir_binary(b, IR_AND, bytes, ir_fill_int(b, packed, 15)),
                         ir_binary(b, IR_SHIFT_RIGHT_LOGICAL, bytes, ir_fill_int(b, packed, 4))};
    return ir_reshape(b, ir_concatenate(b, (ir_values){2, parts}, 2 + below(random, 2)), shape);
}

/* From integers of [rows, blocks, block] to f32 of [rows, depth], with a scale for each block. */
static ir_value *dequantised(generator *random, ir_value *codes, double most_code) {
    enum { MOST_SCALE = 3 };
    ir_builder *b = random->builder;
    ir_ints shape = ir_shape(codes->type);
    ir_value *scales = pick_typed(random, (ir_type){WF_F32, 2, shape.at});
    scales = ir_broadcast(b, tamed(random, scales, MOST_SCALE), shape, IR_INTS(0, 1));
    ir_value *x = ir_binary(b, IR_MULTIPLY, ir_convert(b, codes, WF_F32), scales);
    x = ir_reshape(b, x, IR_INTS(shape.at[0], shape.at[1] * shape.at[2]));
    return bounded(random, x, most_code * (double)MOST_SCALE);
}

/* A product with quantised weights, whose other side may be quantised too. */
ir_value *step_quantised(generator *random) {
    int64_t block = ONE_OF(random, int64_t, 6, 8, 16, 32, 32, 64), blocks = between(random, 1, 4);
    int64_t most = clamp_i64(random->max_elements / (block * blocks), 1, 70);
    ir_value *codes = random_nibbles(random, IR_INTS(between(random, 1, most), blocks, block));
    ir_value *w = dequantised(random, codes, 15), *x;
    bool sums_blocks = chance(random, 75); /* or else the rows */
    int64_t terms = w->type.dims[sums_blocks];
    int64_t rows = between(random, 1, chance(random, 40) ? 4 : most);
    if (sums_blocks && chance(random, 50)) {
        ir_type type =
            ir_tensor(ONE_OF(random, wf_dtype, WF_I8, WF_U8), IR_INTS(rows, blocks, block));
        x = dequantised(random, new_argument(random, type), UINT8_MAX);
    } else {
        x = pick_typed(random, ir_tensor(WF_F32, IR_INTS(rows, terms)));
    }
    return contract(random, IR_DOT, x, w,
                    ATTRS(IR_NO_INTS, IR_NO_INTS, IR_INTS(1), IR_INTS(sums_blocks), IR_INTS(0)),
                    terms);
}

/* The shape of attention: two products with work on the rows between them. */
ir_value *step_chain(generator *random) {
    offer(random, step_dot(random));
    for (int count = below(random, 3); count--;)
        offer(random, chance(random, 50) ? step_normalize(random) : step_binary(random));
    return step_dot(random);
}

/* Channels first, channels last, or any order. */
static ir_dims random_layout(generator *random, int rank) {
    if (chance(random, 25)) return random_permutation(random, rank);
    ir_dims layout = ir_dims_range(0, rank);
    if (chance(random, 60))
        for (int d = 1; d < rank; d++) layout.at[d] = d == 1 ? rank - 1 : d - 1;
    return layout;
}

static void add_spatial_dimension(generator *random, ir_dims *attrs) {
    bool is_unusual = chance(random, 25);
    ir_dims_push(&attrs[CONVOLUTION_STRIDES],
                 chance(random, 2) ? FAR : ONE_OF(random, int, 1, 1, 1, 2, 2, 3));
    ir_dims_push(&attrs[CONVOLUTION_PAD_LOW], between(random, -is_unusual, 2));
    ir_dims_push(&attrs[CONVOLUTION_PAD_HIGH], between(random, -is_unusual, 2));
    ir_dims_push(&attrs[CONVOLUTION_INPUT_DILATIONS], between(random, 1, 1 + is_unusual));
    ir_dims_push(&attrs[CONVOLUTION_KERNEL_DILATIONS], between(random, 1, 1 + is_unusual));
    ir_dims_push(&attrs[CONVOLUTION_REVERSAL], between(random, 0, is_unusual));
}

static int64_t random_groups(generator *random, int64_t size) {
    int64_t groups = ONE_OF(random, int64_t, size, 2, 3);
    return size && size <= 64 && size % groups == 0 ? groups : 1;
}

ir_value *step_convolution(generator *random) {
    ir_value *x = pick(random, KIND_NUMBER, ONE_OF(random, int, 2, 3, 3, 4, 4));
    int rank = x->type.rank;
    ir_dims attrs[CONVOLUTION_ATTRS] = {0};
    ir_dims input = attrs[CONVOLUTION_INPUT_DIMS] = random_layout(random, rank);
    ir_dims kernel = attrs[CONVOLUTION_KERNEL_DIMS] = random_permutation(random, rank);
    attrs[CONVOLUTION_OUTPUT_DIMS] = chance(random, 70) ? input : random_layout(random, rank);
    int64_t batch = x->type.dims[input.at[0]], features = x->type.dims[input.at[1]];
    int64_t feature_groups = chance(random, 30) ? random_groups(random, features) : 1;
    int64_t batch_groups =
        feature_groups == 1 && chance(random, 15) ? random_groups(random, batch) : 1;
    ir_dims_push(&attrs[CONVOLUTION_FEATURE_GROUPS], feature_groups);
    ir_dims_push(&attrs[CONVOLUTION_BATCH_GROUPS], batch_groups);

    ir_dims shape = {.count = rank};
    int64_t terms = shape.at[kernel.at[1]] = features / feature_groups,
            positions = max_i64(batch, 1);
    for (int d = 2; d < rank; d++) {
        add_spatial_dimension(random, attrs);
        int64_t size = x->type.dims[input.at[d]];
        terms *= shape.at[kernel.at[d]] = between(random, 1, clamp_i64(size + 1, 1, 3));
        positions *= size + 2;
    }
    int64_t groups = feature_groups * batch_groups;
    int64_t room = random->max_elements / max_i64(positions, terms) / groups;
    shape.at[kernel.at[0]] = groups * random_size(random, room);
    ir_ints views[CONVOLUTION_ATTRS];
    for (int i = 0; i < CONVOLUTION_ATTRS; i++) views[i] = VIEW(attrs[i]);
    ir_value *weights = pick_typed(random, ir_tensor(x->type.dtype, VIEW(shape)));
    return contract(random, IR_CONVOLUTION, x, weights, views, terms);
}
