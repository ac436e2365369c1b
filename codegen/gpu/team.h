/* A block's threads as teams, each of which combines the terms of one result at a time. */
#ifndef WEFT_CODEGEN_GPU_TEAM_H
#define WEFT_CODEGEN_GPU_TEAM_H

#include "codegen/gpu/grid.h"

/* Threads that a multiprocessor should have under way, to keep its share of memory busy. */
enum { BUSY_THREADS = 1024 };

/* Both numbers are powers of two, and their product is the block's threads. */
typedef struct {
    int64_t count, size;
    bool are_together; /* a team's members are neighbouring threads; or else its neighbours are */
} team_shape;

/* The members of a team that share a warp are a part of it. */
int64_t part_size(team_shape shape);

/* What the parts of all teams pass through shared memory, with that many lanes of running values.
 */
int64_t exchanged_bytes(const stage *s, team_shape shape, int lanes);

/* Makes the teams smaller until that is no more than a kernel should spend on it. */
team_shape with_small_exchange(const stage *s, team_shape shape, int lanes);

/* A thread's place among them. Its lists have a kernel value for each running value. */
typedef struct {
    const grid *g;
    team_shape shape;
    affine index, member;
    affine part, within_part; /* of the member */
    running_values running;
    int lanes;         /* that are exchanged */
    k_value *exchange; /* shared memory of exchanged_bytes */
} team;

team team_of(const grid *g, team_shape shape, int lanes, k_value *exchange);

k_value **team_list(const team *t);
k_value **team_variables(const team *t, k_value *const *initial, int lanes);
k_value **team_get(const team *t, k_value *const *variables);
void team_set(const team *t, k_value *const *variables, k_value *const *values);
k_value **team_lane(const team *t, k_value *const *values, int lane);
k_value **team_select(const team *t, k_value *condition, k_value *const *yes, k_value *const *no);
k_value **team_combine(const team *t, k_value *const *earlier, k_value *const *later);

/* The values of the member that is `distance` further on, if it is in the same part. Every thread
 * of the block must come here. */
k_value **team_from_member(const team *t, k_value *const *values, affine distance);

/* Has that member of each part publish its values, and waits until all have. */
void team_publish(const team *t, k_value *const *values, int64_t within_part);
k_value **team_published(const team *t, affine part);

#endif
