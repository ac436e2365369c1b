/* Programs kept on disk between processes. Whatever goes wrong with a file is a miss, which only
 * the log mentions. These raise only for want of memory. */
#ifndef WEFT_RUNTIME_JIT_DISK_CACHE_H
#define WEFT_RUNTIME_JIT_DISK_CACHE_H

#include "runtime/jit/pipeline.h"
#include "support/hash.h"

typedef struct disk_entry {
    const pipeline *line;
    hash128 key;
    const char *path; /* NULL if the cache is not in use */
} disk_entry;

disk_entry disk_cache_entry(const pipeline *line, const ir_module *module);
program *disk_cache_read(const disk_entry *entry, arena *keep); /* NULL on a miss */
void disk_cache_write(const disk_entry *entry, const program *compiled);

#endif
