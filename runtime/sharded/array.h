/* The inside of sharded arrays. Those that make one give NULL with the error set on failure. */
#ifndef WEFT_RUNTIME_SHARDED_ARRAY_H
#define WEFT_RUNTIME_SHARDED_ARRAY_H

#include "runtime/objects/array.h"
#include "runtime/sharded/transfer.h"

/* A shard is an ordinary array of the padded local shape, that belongs to this one alone. Its
 * memory may be shared, through views. */
typedef struct array_shards {
    const layout *laid_out;
    /* Under check_replicas: the hash of the whole array from which this process cut its blocks. */
    hash128 cut_from;
    wf_array *at[]; /* one for each of the mesh's `local` positions; NULL in a placeholder */
} array_shards;

/* A placeholder, for the caller to give shards and make ready. */
wf_array *sharded_placeholder(const layout *laid_out, ir_type type);

/* The same in an arena, as array_signature. Raises. */
wf_array *sharded_signature(arena *memory, const layout *laid_out, ir_type type);

/* The elements are not set. */
wf_array *sharded_create(const layout *laid_out, ir_type type, bool is_offloaded);

/* Of any ready array. That of an offloaded one is offloaded. */
wf_array *sharded_copy(const wf_array *array, const layout *laid_out);

/* Copies all of a sharded array to memory on a device, or on the host if that is NULL. */
wf_status sharded_gather(const wf_array *array, wf_device *device, void *data);
wf_status sharded_wait(const wf_array *array);
void sharded_release(array_shards *shards);

/* That the array, sharded or not, is of the mesh's context. */
wf_status sharded_check_context(const wf_array *array, const wf_mesh *mesh);

/* The block at one of the mesh's `local` positions, with its data. */
array_block sharded_block(const wf_array *array, int slot);

/* Lists the layout's blocks for a transfer. `array` is NULL if it could not be made. */
void sharded_add_blocks(transfer *job, block_list *list, const layout *laid_out,
                        const wf_array *array, bool only_local);

#endif
