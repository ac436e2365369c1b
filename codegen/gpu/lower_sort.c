/* Sorts keys for a GPU, where a block sorts a chunk in shared memory. A longer row is merged by a
 * bitonic network: exchanges between chunks are elementwise ops, and sorting each chunk again
 * stands for those within it. */
#include "codegen/gpu/gpu.h"

#include "codegen/lower/lower.h"
#include "ir/query.h"
#include "support/integer.h"

enum { CHUNK = 4096 }; /* keys, which fit in shared memory */

static ir_value *sort_rows(ir_builder *b, ir_value *keys, int64_t length) {
    keys = ir_reshape(b, keys, IR_INTS(ir_elements(keys->type) / length, length));
    return build_lowered(b, IR_SORT_KEYS, IR_VALUES(keys), (ir_ints[]){IR_INTS(length)},
                         keys->type);
}

static ir_value *padded_to(ir_builder *b, ir_value *keys, int64_t length) {
    return ir_pad_along(b, keys, ir_identity(b, IR_MINIMUM, keys->type.dtype), 1, 0,
                        length - keys->type.dims[1]);
}

/* Of each two runs of that length, the first gets the smaller of each pair of keys. */
static ir_value *exchange(ir_builder *b, ir_value *keys, int64_t run, bool is_mirrored) {
    keys = ir_reshape(b, keys, IR_INTS(ir_elements(keys->type) / run / 2, 2, run));
    ir_value *partners = ir_reverse(b, keys, is_mirrored ? IR_INTS(1, 2) : IR_INTS(1));
    ir_value *is_second = ir_convert(b, ir_iota(b, keys->type, 1), WF_BOOL);
    return build_store(b, ir_select(b, is_second, ir_binary(b, IR_MAXIMUM, keys, partners),
                                    ir_binary(b, IR_MINIMUM, keys, partners)));
}

static ir_value *sort_by_merging(ir_builder *b, ir_value *keys) {
    int64_t rows = keys->type.dims[0];
    int64_t length = CHUNK;
    while (length < keys->type.dims[1]) length *= 2;
    keys = sort_rows(b, padded_to(b, keys, length), CHUNK);
    for (int64_t sorted = CHUNK; sorted < length; sorted *= 2) {
        for (int64_t run = sorted; run >= CHUNK; run /= 2)
            keys = exchange(b, keys, run, run == sorted);
        keys = sort_rows(b, keys, CHUNK);
    }
    return ir_reshape(b, keys, IR_INTS(rows, length));
}

/* Only the first few of each chunk can be among the first few of its row. */
static ir_value *best_of_chunks(ir_builder *b, ir_value *keys, int64_t keep) {
    int64_t rows = keys->type.dims[0];
    keys = padded_to(b, keys, round_up(keys->type.dims[1], CHUNK));
    keys = ir_slice_along(b, sort_rows(b, keys, CHUNK), 1, 0, keep);
    return ir_reshape(b, keys, IR_INTS(rows, ir_elements(keys->type) / rows));
}

bool gpu_prepare_sort_keys(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                           ir_value **results) {
    ir_builder *b = rewriter->builder;
    ir_value *keys = operands.at[0];
    int64_t length = keys->type.dims[keys->type.rank - 1];
    int64_t keep = ir_attr(node, SORT_KEYS_KEEP);
    keys = ir_reshape(b, keys, IR_INTS(ir_elements(keys->type) / length, length));
    while (keys->type.dims[1] > CHUNK && keep <= CHUNK / 4) keys = best_of_chunks(b, keys, keep);
    keys = keys->type.dims[1] > CHUNK ? sort_by_merging(b, keys)
                                      : sort_rows(b, keys, keys->type.dims[1]);
    results[0] =
        ir_reshape(b, ir_slice_along(b, keys, 1, 0, keep), ir_shape(node->results.at[0]->type));
    return true;
}

/* Under a comparator the kernel sorts positions. They become one more operand, which the comparator
 * ignores, and the others are gathered by them. */
bool gpu_prepare_sort(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                      ir_value **results) {
    ir_builder *b = rewriter->builder;
    EACH (i, operands) results[i] = swap_sorted_dimension(b, node, operands.at[i]);
    ir_ints shape = ir_shape(results[0]->type);
    int last = shape.count - 1;
    ir_type type = ir_tensor(shape.at[last] > INT32_MAX ? WF_I64 : WF_I32, shape);
    ir_values rows = ir_join_values(b->module->memory, (ir_values){operands.count, results},
                                    IR_VALUES(ir_iota(b, type, last)));
    ir_region *comparator = b->region = ir_rewrite_region(rewriter, node->regions[0]);
    for (int i = 0; i < 2; i++) ir_parameter(b, (ir_type){.dtype = type.dtype});
    b->region = comparator->parent;
    ir_request request = {IR_SORT, rows, &IR_INTS(last), .region_count = 1, .regions = &comparator};
    ir_value *order = ir_build(b, &request)->results.at[operands.count];
    EACH (i, operands)
        results[i] = swap_sorted_dimension(b, node, take_in_rows(b, results[i], order));
    return true;
}
