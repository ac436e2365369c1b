/* Runs a sharded module on whole arrays: partitions it, and interprets it on every device. */
#ifndef WEFT_TESTS_SHARD_SIMULATE_H
#define WEFT_TESTS_SHARD_SIMULATE_H

#include "ir/interpreter/interpreter.h"
#include "ir/passes.h"
#include "shard/shard.h"

#include <string.h>

/* The pipeline's steps, each one verified. */
static inline ir_module *partition_verified(const ir_module *module, bool strict) {
    module = shard_propagate(ir_simplify(module), strict);
    ir_verify(module);
    ir_module *local = shard_partition(module, strict);
    ir_verify(local);
    return local;
}

typedef enum { INTO_BLOCK, INTO_WHOLE, COMPARE_WITH_WHOLE } block_transfer;

/* Visits the elements of a partition's block that are not padding. False if a comparison fails. */
static inline bool transfer_block(const ir_port *port, int64_t partition, char *whole, char *block,
                                  block_transfer how) {
    ir_type type = port->global_type;
    int64_t offsets[WF_MAX_RANK], sizes[WF_MAX_RANK], padded[WF_MAX_RANK];
    ir_local_type(port->sharding, type, padded);
    ir_shard_bounds(port->sharding, type, partition, offsets, sizes);
    size_t size = (size_t)dtype_size(type.dtype);
    for (int64_t i = 0, count = ir_elements((ir_type){type.dtype, type.rank, sizes}); i < count;
         i++) {
        char *outer = whole, *inner = block;
        int64_t rest = i, outer_stride = (int64_t)size, inner_stride = (int64_t)size;
        for (int d = type.rank - 1; d >= 0; rest /= sizes[d--]) {
            outer += (offsets[d] + rest % sizes[d]) * outer_stride;
            inner += rest % sizes[d] * inner_stride;
            outer_stride *= type.dims[d];
            inner_stride *= padded[d];
        }
        if (how != COMPARE_WITH_WHOLE)
            memcpy(how == INTO_BLOCK ? inner : outer, how == INTO_BLOCK ? outer : inner, size);
        else if (memcmp(outer, inner, size))
            return false;
    }
    return true;
}

/* Full of what would do most harm in padding: NaN, -1 or true. */
static inline void *new_soiled_block(arena *memory, ir_type type) {
    size_t bytes = (size_t)ir_bytes(type);
    return memset(arena_allocate(memory, bytes, 1), type.dtype == WF_BOOL ? 1 : 0xff, bytes);
}

/* Raises on failure, which includes devices that disagree about a block that they share. */
static inline void simulate(const ir_module *local, const void *const *arguments,
                            void *const *results) {
    const ir_region *main = local->main;
    int in = main->parameters.count, out = main->results.count;
    void **inputs = NEW_ARRAY(local->memory, void *, in * local->partitions);
    void **outputs = NEW_ARRAY(local->memory, void *, out * local->partitions);
    for (int64_t p = 0; p < local->partitions; p++) {
        EACH (i, main->parameters) {
            inputs[p * in + i] = new_soiled_block(local->memory, main->parameters.at[i]->type);
            transfer_block(&local->arguments[i], p, (char *)arguments[i], inputs[p * in + i],
                           INTO_BLOCK);
        }
        EACH (i, main->results)
            outputs[p * out + i] = new_soiled_block(local->memory, main->results.at[i]->type);
    }
    if (ir_interpret(local, (const void *const *)inputs, outputs, (ir_print_sink){0}))
        error_raise_last();
    for (block_transfer how = INTO_WHOLE; how <= COMPARE_WITH_WHOLE; how++)
        for (int64_t p = 0; p < local->partitions; p++)
            EACH (i, main->results)
                if (!transfer_block(&local->results[i], p, results[i], outputs[p * out + i], how))
                    error_raise(WF_ERROR_INTERNAL, "partition %d disagrees about result %d", (int)p,
                                i);
}

#endif
