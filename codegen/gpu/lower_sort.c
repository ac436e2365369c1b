/* Sorts keys for a GPU, where a block sorts a chunk in shared memory. A longer row is merged by a
 * bitonic network: exchanges between chunks are elementwise ops, and sorting each chunk again
 * stands for those within it. */
#include "codegen/lower/lower.h"

#include "support/integer.h"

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
    int64_t length = GPU_SORT_CHUNK;
    while (length < keys->type.dims[1]) length *= 2;
    keys = sort_rows(b, padded_to(b, keys, length), GPU_SORT_CHUNK);
    for (int64_t sorted = GPU_SORT_CHUNK; sorted < length; sorted *= 2) {
        for (int64_t run = sorted; run >= GPU_SORT_CHUNK; run /= 2)
            keys = exchange(b, keys, run, run == sorted);
        keys = sort_rows(b, keys, GPU_SORT_CHUNK);
    }
    return ir_reshape(b, keys, IR_INTS(rows, length));
}

/* Only the first few of each chunk can be among the first few of its row. */
static ir_value *best_of_chunks(ir_builder *b, ir_value *keys, int64_t keep) {
    int64_t rows = keys->type.dims[0];
    keys = padded_to(b, keys, round_up(keys->type.dims[1], GPU_SORT_CHUNK));
    keys = ir_slice_along(b, sort_rows(b, keys, GPU_SORT_CHUNK), 1, 0, keep);
    return ir_reshape(b, keys, IR_INTS(rows, ir_elements(keys->type) / rows));
}

ir_value *sort_keys_on_gpu(ir_builder *b, ir_value *keys, ir_ints kept_shape) {
    int64_t length = keys->type.dims[keys->type.rank - 1];
    int64_t keep = kept_shape.at[kept_shape.count - 1];
    keys = ir_reshape(b, keys, IR_INTS(ir_elements(keys->type) / length, length));
    while (keys->type.dims[1] > GPU_SORT_CHUNK && keep <= GPU_SORT_CHUNK / 4)
        keys = best_of_chunks(b, keys, keep);
    keys = keys->type.dims[1] > GPU_SORT_CHUNK ? sort_by_merging(b, keys)
                                               : sort_rows(b, keys, keys->type.dims[1]);
    return ir_reshape(b, ir_slice_along(b, keys, 1, 0, keep), kept_shape);
}
