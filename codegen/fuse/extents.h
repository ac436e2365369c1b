/* Which parts of a padded module's values anything depends on, so that launches can leave out the
 * rest. That is followed backwards from two kinds of place: a result whose port has sizes, and a
 * mask, select(iota < size, x, y), where the size is an argument. */
#ifndef WEFT_CODEGEN_FUSE_EXTENTS_H
#define WEFT_CODEGEN_FUSE_EXTENTS_H

#include "codegen/fuse/fusion.h"

/* A value is seen as [outer, bound, stride], whatever its shape. Along the middle axis, only as
 * much is wanted as the argument says. */
typedef struct {
    int64_t argument, bound, stride;
} extent;

enum { MOST_EXTENTS = 4 };

/* An element is wanted if it is within all of these. */
typedef struct extent_set {
    bool is_wanted; /* at all */
    int count;
    extent at[MOST_EXTENTS];
} extent_set;

/* By value id, for a lowered module. NULL if none of its ports has sizes. */
const extent_set *find_extents(const ir_module *module);

/* Whether the value is such a mask's result, perhaps rearranged. */
bool is_masked_to_a_size(const ir_value *value);

/* An axis that limits every output of some stages. Each output has `outer` runs of it. */
typedef struct {
    int64_t argument, bound, outer;
} shared_extent;

typedef struct {
    int count;
    shared_extent at[MOST_EXTENTS];
} shared_extents;

shared_extents extents_of_stages(const fusion *fused, int count, const stage *const *stages);

/* The number in an argument, times a factor. */
typedef struct {
    const ir_value *size; /* NULL for none */
    int64_t factor;
} scaled_size;

/* Of a stage's rows, only the start of each period is needed, and only the first periods. */
typedef struct {
    int64_t period;
    scaled_size length, count; /* without them, all rows and all periods are needed */
} needed_runs;

/* For a kernel that leaves rows out by itself, and whose outputs have that many. */
needed_runs needed_runs_of(const fusion *fused, const stage *s, int64_t rows);

/* Whether it would cost the launch or the stage its extents, if they were chained. */
bool differ_in_extents(const fusion *fused, const launch *l, const stage *s);

#endif
