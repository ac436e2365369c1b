/* The type rules of ops that move elements: layout ops, updates, gather and scatter. */
#include "ir/rules/rules.h"
#include "support/integer.h"

#include <inttypes.h>

static void give_dims(typing *check, const ir_dims *dims) {
    typing_give_shape(check, operand_type(check, 0).dtype, ir_dims_view(dims));
}

void rule_broadcast(typing *check) {
    ir_type from = operand_type(check, 0), to = typing_stated(check, 0);
    const int64_t *map = typing_list(check, BROADCAST_DIMENSIONS, "the dimensions", from.rank, 0);
    typing_add_dimensions(check, 0, check->attrs[BROADCAST_DIMENSIONS], "the result", to.rank);
    for (int d = 0; d < from.rank; d++)
        REQUIRE(check, from.dims[d] == 1 || from.dims[d] == to.dims[map[d]],
                "dimension %d does not fit dimension %" PRId64 " of %s", d, map[d],
                ir_type_name(to).text);
    typing_give_shape(check, from.dtype, ir_shape(to));
}

void rule_reshape(typing *check) {
    ir_type from = operand_type(check, 0), to = typing_stated(check, 0);
    REQUIRE(check, ir_elements(from) == ir_elements(to), "%s has another number of elements",
            ir_type_name(to).text);
    typing_give_shape(check, from.dtype, ir_shape(to));
}

void rule_transpose(typing *check) {
    ir_type type = operand_type(check, 0);
    typing_list(check, TRANSPOSE_PERMUTATION, "the permutation", type.rank, 0);
    ir_ints permutation = check->attrs[TRANSPOSE_PERMUTATION];
    typing_add_dimensions(check, 0, permutation, "the permutation", type.rank);
    ir_dims dims = {0};
    EACH (d, permutation) ir_dims_push(&dims, type.dims[permutation.at[d]]);
    give_dims(check, &dims);
}

void rule_slice(typing *check) {
    ir_type type = operand_type(check, 0);
    const int64_t *starts = typing_list(check, SLICE_STARTS, "the starts", type.rank, 0);
    const int64_t *limits = typing_list(check, SLICE_LIMITS, "the limits", type.rank, 0);
    const int64_t *strides = typing_list(check, SLICE_STRIDES, "the strides", type.rank, 1);
    ir_dims dims = {0};
    for (int d = 0; d < type.rank; d++) {
        REQUIRE(check, starts[d] <= limits[d] && limits[d] <= type.dims[d],
                "%" PRId64 ":%" PRId64 " is not a range within dimension %d", starts[d], limits[d],
                d);
        ir_dims_push(&dims, ceil_divide(limits[d] - starts[d], strides[d]));
    }
    give_dims(check, &dims);
}

void rule_reverse(typing *check) {
    ir_type type = operand_type(check, 0);
    typing_add_dimensions(check, 0, check->attrs[REVERSE_DIMENSIONS], "the operand", type.rank);
    typing_give(check, type);
}

void rule_pad(typing *check) {
    ir_type type = operand_type(check, 0);
    REQUIRE(check, ir_type_equal(operand_type(check, 1), scalar_type(type.dtype)),
            "the padding must be a scalar of the operand's type");
    const int64_t *low = typing_list(check, PAD_LOW, "the low padding", type.rank, ANY_SIZE);
    const int64_t *high = typing_list(check, PAD_HIGH, "the high padding", type.rank, ANY_SIZE);
    const int64_t *gaps = typing_list(check, PAD_INTERIOR, "the interior padding", type.rank, 0);
    ir_dims dims = {0};
    for (int d = 0; d < type.rank; d++)
        ir_dims_push(&dims, typing_padded_size(check, type.dims[d], gaps[d] + 1, low[d], high[d]));
    give_dims(check, &dims);
}

void rule_concatenate(typing *check) {
    REQUIRE(check, check->request->operands.count, "it needs an operand");
    ir_type first = operand_type(check, 0);
    int along = typing_dimension(check, CONCATENATE_DIMENSION, first);
    ir_dims dims = ir_dims_of(ir_shape(first));
    for (int i = 1; i < check->request->operands.count; i++) {
        ir_type part = operand_type(check, i);
        bool fits = part.dtype == first.dtype && part.rank == first.rank;
        for (int d = 0; fits && d < part.rank; d++) fits = d == along || part.dims[d] == dims.at[d];
        REQUIRE(check, fits, "%s and %s may differ only along dimension %d",
                ir_type_name(first).text, ir_type_name(part).text, along);
        dims.at[along] = typing_size(check, dims.at[along] + part.dims[along]);
    }
    give_dims(check, &dims);
}

/* That the operands from `first` on are a start for each dimension of the first operand. */
static void check_starts(const typing *check, int first) {
    int count = check->request->operands.count;
    REQUIRE(check, count >= first && count - first == operand_type(check, 0).rank,
            "it needs one start for each dimension");
    for (int i = first; i < count; i++) {
        ir_type start = operand_type(check, i);
        REQUIRE(check,
                dtype_is(start.dtype, KIND_INTEGER) &&
                    ir_type_equal(start, scalar_type(operand_type(check, first).dtype)),
                "the starts must be integer scalars of one type");
    }
}

static void check_fits(const typing *check, int dimension, int64_t size) {
    REQUIRE(check, size <= operand_type(check, 0).dims[dimension],
            "a slice of %" PRId64 " does not fit in dimension %d", size, dimension);
}

void rule_dynamic_slice(typing *check) {
    check_starts(check, 1);
    ir_type type = operand_type(check, 0);
    const int64_t *sizes = typing_list(check, DYNAMIC_SLICE_SIZES, "the sizes", type.rank, 0);
    for (int d = 0; d < type.rank; d++) check_fits(check, d, sizes[d]);
    typing_give_shape(check, type.dtype, check->attrs[DYNAMIC_SLICE_SIZES]);
}

void rule_dynamic_update_slice(typing *check) {
    check_starts(check, 2);
    ir_type type = operand_type(check, 0), update = operand_type(check, 1);
    REQUIRE(check, update.dtype == type.dtype && update.rank == type.rank,
            "the update must have the operand's element type and rank");
    for (int d = 0; d < type.rank; d++) check_fits(check, d, update.dims[d]);
    typing_give(check, type);
}

/* What gather's and scatter's dimension numbers imply. The "windows" are gather's result, or
 * scatter's updates. */
typedef struct {
    ir_dims batch_shape;  /* the indices' shape, less the index vector */
    ir_dims window_dims;  /* the operand's dimensions that a window keeps */
    unsigned window_set;  /* where those lie in the windows */
    unsigned dropped_set; /* the operand's other dimensions */
    int rank;             /* of the windows */
} indexing;

static unsigned add_sorted_dimensions(const typing *check, unsigned set, int attr, const char *name,
                                      int rank) {
    ir_ints list = check->attrs[attr];
    set = typing_add_dimensions(check, set, list, name, rank);
    for (int i = 1; i < list.count; i++)
        REQUIRE(check, list.at[i - 1] < list.at[i], "%s must be sorted", name);
    return set;
}

static indexing check_indexing(const typing *check, ir_type indices) {
    ir_type operand = operand_type(check, 0);
    REQUIRE(check, dtype_is(indices.dtype, KIND_INTEGER), "the indices must be integers");
    int vector =
        (int)typing_number(check, INDEXING_VECTOR_DIM, "index_vector_dim", 0, indices.rank);
    ir_ints index_map = check->attrs[INDEXING_INDEX_MAP];
    REQUIRE(check, index_map.count == (vector < indices.rank ? indices.dims[vector] : 1),
            "the index map's %d dimensions do not match the index vector", index_map.count);

    ir_ints operand_batch = check->attrs[INDEXING_OPERAND_BATCH];
    ir_ints indices_batch = check->attrs[INDEXING_INDICES_BATCH];
    unsigned batch_set = add_sorted_dimensions(check, 0, INDEXING_OPERAND_BATCH,
                                               "the operand's batching dimensions", operand.rank);
    typing_add_dimensions(check, batch_set, index_map, "the index map", operand.rank);
    typing_list(check, INDEXING_INDICES_BATCH, "the indices' batching dimensions",
                operand_batch.count, 0);
    typing_add_dimensions(check, 1u << vector, indices_batch, "the indices", indices.rank);
    EACH (i, operand_batch)
        REQUIRE(check, operand.dims[operand_batch.at[i]] == indices.dims[indices_batch.at[i]],
                "the batching dimensions' sizes differ");

    indexing found = {.dropped_set =
                          add_sorted_dimensions(check, batch_set, INDEXING_COLLAPSED_DIMS,
                                                "the collapsed dimensions", operand.rank)};
    for (int d = 0; d < indices.rank; d++)
        if (d != vector) ir_dims_push(&found.batch_shape, indices.dims[d]);
    for (int d = 0; d < operand.rank; d++)
        if (!(found.dropped_set >> d & 1)) ir_dims_push(&found.window_dims, d);
    found.rank = found.batch_shape.count + found.window_dims.count;
    REQUIRE(check, found.rank <= WF_MAX_RANK, "rank %d is past the limit of %d", found.rank,
            WF_MAX_RANK);
    typing_list(check, INDEXING_WINDOW_DIMS, "the window dimensions", found.window_dims.count, 0);
    found.window_set =
        add_sorted_dimensions(check, 0, INDEXING_WINDOW_DIMS, "the window dimensions", found.rank);
    return found;
}

void rule_gather(typing *check) {
    indexing found = check_indexing(check, operand_type(check, 1));
    ir_type operand = operand_type(check, 0);
    const int64_t *sizes = typing_list(check, GATHER_SLICE_SIZES, "slice_sizes", operand.rank, 0);
    for (int d = 0; d < operand.rank; d++) {
        check_fits(check, d, sizes[d]);
        REQUIRE(check, !(found.dropped_set >> d & 1) || sizes[d] <= 1,
                "dimension %d is dropped, so its slice size must be at most 1", d);
    }
    ir_dims dims = {0};
    for (int d = 0, window = 0, batch = 0; d < found.rank; d++)
        ir_dims_push(&dims, found.window_set >> d & 1 ? sizes[found.window_dims.at[window++]]
                                                      : found.batch_shape.at[batch++]);
    give_dims(check, &dims);
}

void rule_scatter(typing *check) {
    int count = check->request->operands.count / 2;
    REQUIRE(check, check->request->operands.count % 2,
            "it takes inputs, indices, and an update for each input");
    typing_same_shapes(check, 0, count);
    typing_same_shapes(check, count + 1, count);
    indexing found = check_indexing(check, operand_type(check, count));
    ir_type updates = operand_type(check, count + 1);
    REQUIRE(check, updates.rank == found.rank, "the updates must have rank %d", found.rank);
    for (int d = 0, window = 0, batch = 0; d < found.rank; d++) {
        if (found.window_set >> d & 1)
            check_fits(check, (int)found.window_dims.at[window++], updates.dims[d]);
        else
            REQUIRE(check, updates.dims[d] == found.batch_shape.at[batch++],
                    "dimension %d of the updates does not match the indices", d);
    }
    for (int i = INDEXING_ATTRS; i < SCATTER_ATTRS; i++)
        if (check->attrs[i].count) typing_number(check, i, "a promise about the indices", 1, 1);
    typing_combiner(check, check->request->regions[0], count);
    for (int i = 0; i < count; i++) {
        REQUIRE(check, operand_type(check, i).dtype == operand_type(check, count + 1 + i).dtype,
                "input %d and its update differ in element type", i);
        typing_give(check, operand_type(check, i));
    }
}
