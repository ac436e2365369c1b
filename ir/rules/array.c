/* The type rules of reductions, windows, sorts, contractions and linear algebra. */
#include "ir/rules/rules.h"

#include <inttypes.h>

static void check_initial_value(const typing *check, int input, int initial) {
    wf_dtype dtype = operand_type(check, input).dtype;
    REQUIRE(check, ir_type_equal(operand_type(check, initial), scalar_type(dtype)),
            "operand %d, an initial value, must be a scalar %s", initial, dtypes[dtype].name);
}

/* Returns the number of inputs. */
static int check_reduction(const typing *check) {
    int count = check->request->operands.count / 2;
    REQUIRE(check, check->request->operands.count == 2 * count,
            "it takes an initial value for each input");
    typing_same_shapes(check, 0, count);
    for (int i = 0; i < count; i++) check_initial_value(check, i, count + i);
    typing_combiner(check, check->request->regions[0], count);
    return count;
}

static void give_each(typing *check, int count, const ir_dims *dims) {
    for (int i = 0; i < count; i++)
        typing_give_shape(check, operand_type(check, i).dtype, ir_dims_view(dims));
}

static void push_other_sizes(ir_dims *dims, ir_type type, unsigned left_out) {
    for (int d = 0; d < type.rank; d++)
        if (!(left_out >> d & 1)) ir_dims_push(dims, type.dims[d]);
}

void rule_reduce(typing *check) {
    int count = check_reduction(check);
    ir_type type = operand_type(check, 0);
    ir_ints reduced = check->attrs[REDUCE_DIMENSIONS];
    ir_dims dims = {0};
    push_other_sizes(&dims, type, typing_add_dimensions(check, 0, reduced, "the input", type.rank));
    give_each(check, count, &dims);
}

/* The positions of the attributes that slide a window. */
typedef struct {
    int strides, low, high, base_dilations, window_dilations;
} sliding;

/* How many windows fit along each dimension. */
static ir_dims count_windows(const typing *check, sliding at, ir_ints base, const int64_t *window) {
    int rank = base.count;
    const int64_t *strides = typing_list(check, at.strides, "the strides", rank, 1);
    const int64_t *low = typing_list(check, at.low, "the low padding", rank, ANY_SIZE);
    const int64_t *high = typing_list(check, at.high, "the high padding", rank, ANY_SIZE);
    const int64_t *base_steps = typing_list(check, at.base_dilations, "the dilations", rank, 1);
    const int64_t *steps = typing_list(check, at.window_dilations, "the dilations", rank, 1);
    ir_dims counts = {0};
    int64_t elements = 1;
    EACH (d, base) {
        int64_t room = typing_padded_size(check, base.at[d], base_steps[d], low[d], high[d]);
        int64_t span = typing_padded_size(check, window[d], steps[d], 0, 0);
        elements = typing_size(check, (__int128)elements * window[d]);
        ir_dims_push(&counts, room == 0 || span > room ? 0 : (room - span) / strides[d] + 1);
    }
    return counts;
}

static ir_dims count_reduced_windows(const typing *check) {
    ir_ints base = ir_shape(operand_type(check, 0));
    sliding at = {WINDOW_STRIDES, WINDOW_PAD_LOW, WINDOW_PAD_HIGH, WINDOW_BASE_DILATIONS,
                  WINDOW_DILATIONS};
    return count_windows(check, at, base,
                         typing_list(check, WINDOW_SIZES, "the window's sizes", base.count, 1));
}

void rule_reduce_window(typing *check) {
    int count = check_reduction(check);
    ir_dims dims = count_reduced_windows(check);
    give_each(check, count, &dims);
}

/* A region that takes two elements of each of the first `count` operands, as (a, a, b, b...). */
static void check_comparator(const typing *check, const ir_region *region, int count) {
    ir_type *types = NEW_ARRAY(check->memory, ir_type, 2 * count), answer = scalar_type(WF_BOOL);
    for (int i = 0; i < 2 * count; i++) types[i].dtype = operand_type(check, i / 2).dtype;
    typing_signature(check, "comparator parameter", ir_parameters(region), 2 * count, types);
    typing_signature(check, "comparator result", region->results, 1, &answer);
    typing_scalar_region(check, region);
}

void rule_select_and_scatter(typing *check) {
    ir_type type = operand_type(check, 0);
    ir_dims dims = count_reduced_windows(check);
    EACH (d, dims)
        REQUIRE(check,
                check->attrs[WINDOW_BASE_DILATIONS].at[d] == 1 &&
                    check->attrs[WINDOW_DILATIONS].at[d] == 1,
                "its windows cannot be dilated");
    ir_type source = ir_tensor(type.dtype, ir_dims_view(&dims));
    REQUIRE(check, ir_type_equal(operand_type(check, 1), source), "the source must be %s",
            ir_type_name(source).text);
    check_initial_value(check, 0, 2);
    check_comparator(check, check->request->regions[0], 1);
    typing_combiner(check, check->request->regions[1], 1);
    typing_give(check, type);
}

void rule_sort(typing *check) {
    int count = check->request->operands.count;
    typing_same_shapes(check, 0, count);
    typing_dimension(check, SORT_DIMENSION, operand_type(check, 0));
    check_comparator(check, check->request->regions[0], count);
    rule_identity(check);
}

void rule_top_k(typing *check) {
    ir_dims dims = ir_dims_of(ir_shape(operand_type(check, 0)));
    REQUIRE(check, dims.count, "it needs a dimension to search");
    int64_t *last = &dims.at[dims.count - 1];
    REQUIRE(check, *last <= INT32_MAX, "the last dimension is too long for i32 indices");
    *last = typing_number(check, TOP_K_COUNT, "k", 0, *last);
    give_each(check, 1, &dims);
    typing_give_shape(check, WF_I32, ir_dims_view(&dims));
}

static void give_product(typing *check, const ir_dims *dims) {
    wf_dtype from = operand_type(check, 0).dtype;
    REQUIRE(check, operand_type(check, 1).dtype == from, "the element types differ");
    wf_dtype to = check->request->type_count ? check->request->types[0].dtype : from;
    REQUIRE(check, !dtype_is(from, KIND_COMPLEX) || dtype_is(to, KIND_COMPLEX),
            "the result must be complex");
    typing_give_shape(check, to, ir_dims_view(dims));
}

/* Adds the dimensions that two attributes pair off to the operands' sets. */
static void check_pairs(const typing *check, int lhs_attr, int rhs_attr, const char *name,
                        unsigned sets[2]) {
    ir_type lhs = operand_type(check, 0), rhs = operand_type(check, 1);
    ir_ints left = check->attrs[lhs_attr], right = check->attrs[rhs_attr];
    REQUIRE(check, left.count == right.count, "the operands have %d and %d %s dimensions",
            left.count, right.count, name);
    sets[0] = typing_add_dimensions(check, sets[0], left, "the left operand", lhs.rank);
    sets[1] = typing_add_dimensions(check, sets[1], right, "the right operand", rhs.rank);
    EACH (i, left)
        REQUIRE(check, lhs.dims[left.at[i]] == rhs.dims[right.at[i]],
                "the %s dimensions have sizes %" PRId64 " and %" PRId64, name, lhs.dims[left.at[i]],
                rhs.dims[right.at[i]]);
}

void rule_dot(typing *check) {
    ir_type lhs = operand_type(check, 0), rhs = operand_type(check, 1);
    unsigned paired[2] = {0, 0};
    check_pairs(check, DOT_LHS_BATCH, DOT_RHS_BATCH, "batch", paired);
    check_pairs(check, DOT_LHS_CONTRACT, DOT_RHS_CONTRACT, "contracted", paired);
    typing_number(check, DOT_ALLOW_TF32, "the tf32 flag", 0, 1);
    ir_ints batch = check->attrs[DOT_LHS_BATCH];
    ir_dims dims = {0};
    EACH (i, batch) ir_dims_push(&dims, lhs.dims[batch.at[i]]);
    push_other_sizes(&dims, lhs, paired[0]);
    push_other_sizes(&dims, rhs, paired[1]);
    give_product(check, &dims);
}

static const int64_t *check_layout(const typing *check, int attr, const char *name, int rank) {
    typing_list(check, attr, name, rank, 0);
    typing_add_dimensions(check, 0, check->attrs[attr], name, rank);
    return check->attrs[attr].at;
}

/* Returns the result's batch size. */
static int64_t check_groups(const typing *check, int64_t batch, int64_t features,
                            int64_t kernel_outputs, int64_t kernel_inputs) {
    int64_t feature_groups =
        typing_number(check, CONVOLUTION_FEATURE_GROUPS, "feature_group_count", 1, INT64_MAX);
    int64_t batch_groups =
        typing_number(check, CONVOLUTION_BATCH_GROUPS, "batch_group_count", 1, INT64_MAX);
    REQUIRE(check, feature_groups == 1 || batch_groups == 1,
            "it cannot have both feature groups and batch groups");
    REQUIRE(check, features == (__int128)kernel_inputs * feature_groups,
            "the input has %" PRId64 " features, but the kernel takes %" PRId64
            " in each of %" PRId64 " groups",
            features, kernel_inputs, feature_groups);
    REQUIRE(check, batch % batch_groups == 0, "batch_group_count does not divide the batch");
    REQUIRE(check, kernel_outputs % (feature_groups * batch_groups) == 0,
            "the group count does not divide the output features");
    return batch / batch_groups;
}

void rule_convolution(typing *check) {
    ir_type lhs = operand_type(check, 0), rhs = operand_type(check, 1);
    int rank = lhs.rank;
    REQUIRE(check, rank >= 2 && rhs.rank == rank, "the operands must have one rank, at least 2");
    const int64_t *input = check_layout(check, CONVOLUTION_INPUT_DIMS, "the input's layout", rank);
    const int64_t *kernel =
        check_layout(check, CONVOLUTION_KERNEL_DIMS, "the kernel's layout", rank);
    const int64_t *output =
        check_layout(check, CONVOLUTION_OUTPUT_DIMS, "the result's layout", rank);
    const int64_t *reversal = typing_list(check, CONVOLUTION_REVERSAL, "the reversal", rank - 2, 0);
    ir_dims base = {0}, window = {0};
    for (int d = 2; d < rank; d++) {
        REQUIRE(check, reversal[d - 2] <= 1, "the reversal must be true or false");
        ir_dims_push(&base, lhs.dims[input[d]]);
        ir_dims_push(&window, rhs.dims[kernel[d]]);
    }
    sliding at = {CONVOLUTION_STRIDES, CONVOLUTION_PAD_LOW, CONVOLUTION_PAD_HIGH,
                  CONVOLUTION_INPUT_DILATIONS, CONVOLUTION_KERNEL_DILATIONS};
    ir_dims counts = count_windows(check, at, ir_dims_view(&base), window.at);
    ir_dims dims = {.count = rank};
    dims.at[output[0]] = check_groups(check, lhs.dims[input[0]], lhs.dims[input[1]],
                                      rhs.dims[kernel[0]], rhs.dims[kernel[1]]);
    dims.at[output[1]] = rhs.dims[kernel[0]];
    EACH (d, counts) dims.at[output[d + 2]] = counts.at[d];
    give_product(check, &dims);
}

void rule_fft(typing *check) {
    ir_type type = operand_type(check, 0);
    int64_t kind = typing_number(check, FFT_KIND, "the kind", FFT_FORWARD, FFT_INVERSE_REAL);
    int count = check->attrs[FFT_LENGTHS].count, last = type.rank - 1;
    REQUIRE(check, 1 <= count && count <= 3 && count <= type.rank,
            "it takes 1 to 3 lengths, and no more than the rank");
    const int64_t *lengths = typing_list(check, FFT_LENGTHS, "the lengths", count, 0);
    bool is_real = type.dtype == WF_F32 || type.dtype == WF_F64;
    REQUIRE(check, kind == FFT_REAL ? is_real : dtype_is(type.dtype, KIND_COMPLEX),
            "the operand must be %s", kind == FFT_REAL ? "f32 or f64" : "complex");

    ir_dims signal = ir_dims_of(ir_shape(type));
    for (int i = 0; i < count; i++) signal.at[type.rank - count + i] = lengths[i];
    ir_dims spectrum = signal;
    if (kind >= FFT_REAL && signal.at[last]) spectrum.at[last] = signal.at[last] / 2 + 1;
    bool is_inverse = kind == FFT_INVERSE_REAL;
    REQUIRE(check, ir_ints_equal(ir_shape(type), ir_dims_view(is_inverse ? &spectrum : &signal)),
            "the lengths do not match the operand's last dimensions");
    wf_dtype part = dtype_part(type.dtype);
    typing_give_shape(check, is_inverse ? part : dtype_of(KIND_COMPLEX, 2 * dtype_size(part)),
                      ir_dims_view(is_inverse ? &signal : &spectrum));
}

void rule_random_bits(typing *check) {
    ir_type bits = typing_stated(check, 1);
    REQUIRE(check, ir_type_equal(operand_type(check, 0), ir_tensor(WF_U64, IR_INTS(2))),
            "the state must be u64[2]");
    REQUIRE(check, dtype_is(bits.dtype, KIND_INTEGER | KIND_FLOAT), "it cannot make %s",
            dtypes[bits.dtype].name);
    rule_identity(check);
    typing_give_shape(check, bits.dtype, ir_shape(bits));
}
