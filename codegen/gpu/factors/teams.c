/* The sizes of teams, and what they do together. */
#include "codegen/gpu/factors/teams.h"

#include "support/integer.h"

/* With more shared memory for each thread, too few warps would fit a multiprocessor. */
enum { THREAD_BYTES = 192 };
enum { MOST_WARPS_OF_SMALL_TEAMS = 4 }; /* in a block */

/* A batch too small to fill the GPU has larger teams, so that each matrix is done sooner. */
team_shape shape_teams(const codegen_target *target, int64_t batch, int64_t bytes,
                       int64_t busy_threads, int64_t most_threads) {
    const grid_costs *costs = &target->costs.grid;
    int64_t size = 1;
    for (; size < most_threads; size *= 2) {
        bool has_idle_room = batch * size < costs->multiprocessors * BLOCK_THREADS;
        if (size * THREAD_BYTES >= bytes && !(has_idle_room && 2 * size <= busy_threads)) break;
    }
    if (size > WARP) return (team_shape){size, 1};
    int64_t warps = ceil_divide(batch, WARP / size);
    int64_t most =
        clamp_i64(costs->shared_bytes / (WARP / size * bytes), 1, MOST_WARPS_OF_SMALL_TEAMS);
    /* A few warps stay one block, which can be part of a persistent kernel. */
    if (warps > most) warps = clamp_i64(warps / costs->multiprocessors, 1, most);
    return (team_shape){size, warps * WARP / size};
}

int64_t team_stride(int64_t elements, int64_t size) {
    return size < WARP ? round_up(elements + size, 2 * size) - size : elements;
}

k_value *combine_neighbours(k_op op, k_value *x, int64_t size) {
    kernel *k = x->owner;
    k_value *lane = k_and(k_thread_index(k), k_int(k, WF_I32, WARP - 1));
    for (int64_t distance = size / 2; distance; distance /= 2)
        x = k_binary(op, x, k_from_thread(x, k_xor(lane, k_int(k, WF_I32, distance))));
    return x;
}
