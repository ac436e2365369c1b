/* The numbers that describe a processor's speed. Each target has one table of them, beside which it
 * says where they came from, and fills the groups that its schedule reads. Every field has 8 bytes,
 * so that the table can be hashed.
 *
 * A name ends in its unit. A "factor" multiplies a time. A "cost" is a stage's: the vector
 * instructions for one point of its domain. */
#ifndef WEFT_CODEGEN_COSTS_H
#define WEFT_CODEGEN_COSTS_H

#include <stdint.h>

/* For lower/, on every target. */
typedef struct {
    /* A vector's product with a narrow matrix is left to the contraction's kernel, if the matrix
     * has as many rows as this and as long; 0 for never. */
    int64_t narrow_rows, narrow_row_elements;
    int64_t streamed_columns,
        streamed_depth; /* the same, for a large one that lies along its columns */
    int64_t streamed_narrow_vector_bytes; /* or a tile takes too little of each line of narrow
                                             weights */
    /* Only half of a symmetric product is computed, from this side and depth; 0 for never. */
    int64_t mirrored_side_elements;
    int64_t tensor_vector_elements; /* of a matrix from which its product with a vector is left to a
                                       matrix instruction that takes it; 0 for never */
    int64_t depth_part_bytes;       /* of the narrower operand, in one part of a deep contraction */
    int64_t serial_scan_elements; /* a longer scan is cut into blocks, to share it among threads */
} lowering_costs;

/* For k_cycles: each is for one register's worth, with its data in cache. */
typedef struct {
    double scalar_cycles, vector_cycles, shuffle_cycles, load_cycles, store_cycles;
    double branch_cycles;
    double integer_divide_cycles;                         /* for each lane, if it has 64 bits */
    double float_divide_cycles, float_divide_byte_cycles; /* once, and then for each byte */
    /* For each lane: the first two of 4 or 8 bytes, and the last of fewer. */
    double gather_lane_cycles, scatter_lane_cycles, narrow_lane_cycles;
    double store_in_pieces_cycles; /* under a constant mask that the target lacks */
    /* For k_serial_cycles: until a result can be used. Scalar integers take one cycle. */
    double latency_cycles, shuffle_latency_cycles, divide_latency_cycles, load_latency_cycles;
    double scalar_float_cycles; /* likewise for it: in long runs of them, spills included */
} instruction_costs;

/* For choosing a contraction's register tile, and blocking it for the caches. */
typedef struct {
    double multiply_adds_a_cycle, loads_a_cycle;
    double multiply_add_latency_cycles;
    double load_cycles;             /* that each load takes from the multiply-adds */
    double far_vector_cycles;       /* to load from panels that are larger than near_panels_bytes */
    double tile_cycles, sum_cycles; /* to start and finish a tile, and each register of it */
    double strided_rows_factor;     /* where a row's elements are not neighbours */
    double ragged_panel_factor, scattered_panel_factor; /* where a panel passes a run's end */
    double column_elements_a_cycle;                     /* of rows that lie down columns */
    double pack_vector_cycles, transposing_pack_vector_cycles, scattered_pack_vector_cycles;
    double widen_vector_cycles, unpack_vector_cycles; /* to make one from narrow elements */
    double copy_vector_cycles;                        /* to put one of a row in scratch */
    double far_dot_bytes_a_cycle; /* of the few rows of dot products, past near_panels_bytes */
    double dot_cycles;            /* to fold the lanes of one dot product */
    double transposed_results_a_cycle;
    double swap_factor; /* the operands trade places only if that leaves this much of the time */
    int64_t near_panels_bytes;
    /* An operand is read where it lies while its depth spans no more than this, or the second if
     * its rows split cache lines or crowd into a few sets. */
    int64_t unpacked_span_bytes, awkward_span_bytes;
    int64_t packed_once_bytes; /* the largest operand worth a second copy outside its loop */
    int64_t panel_group_bytes; /* that are used together, against every row */
    int64_t whole_panel_bytes, chunk_bytes; /* a deeper panel is taken in chunks of the second */
    int64_t streamed_panels_bytes; /* past which unpacked panels are read a few rows at a time */
    int64_t fetched_array_bytes;   /* past which what the maps touch is fetched ahead */
    int64_t dot_fetch_level;       /* the cache into which dots of one row fetch their columns */
} tile_costs;

/* For the loop nests of maps and reductions. */
typedef struct {
    double choice_factor; /* a later nest wins only if it takes this much of the time */
    /* Points times cost from which a long body is copied, so that its chains overlap. */
    int64_t copied_body_work;
    int64_t transposed_side_elements; /* of a block; it is at least one square of registers */
    int64_t cached_array_bytes;       /* a larger array that is read once comes from memory */
    int64_t cached_columns_bytes;     /* that a reduction may walk down, a few columns at a time */
    int64_t sorted_block_bytes;       /* on which several passes of a sort are done together */
    int64_t fetched_array_bytes, fetch_ahead_bytes, chained_fetch_ahead_bytes;
    int64_t pages_fetched_in_turn; /* for one stream, where the hardware follows each by itself */
    int64_t streamed_result_bytes, streamed_temporary_bytes; /* stored past the caches from here */
} nest_costs;

/* For chaining stages through a core's cache. A row's bytes are of all that the launch makes. */
typedef struct {
    int64_t rows_to_share; /* among threads; a launch with fewer must be small */
    int64_t row_bytes, small_launch_bytes;
    /* The same two, where a row holds several of a contraction's own. */
    int64_t coarse_row_bytes, small_coarse_launch_bytes;
    int64_t fewest_tiled_rows, tiled_rows_bytes; /* that many, with the panels, must fit in this */
    int64_t always_chained_bytes; /* unless this much would otherwise pass through memory */
} chain_costs;

/* For cutting a launch into blocks of rows. */
typedef struct {
    int64_t block_bytes, contraction_block_bytes; /* that a chain makes in one block */
    double memory_bytes_a_cycle;
    double worth_threads_cycles, worth_a_block_cycles;
    double most_blocks;
} block_costs;

/* For choosing between Jacobi's rotations and LAPACK. */
typedef struct {
    double even_side_elements; /* of a real square matrix on which one lane is as quick as LAPACK */
    double extra_vector_squares; /* the square of a full SVD's extra vectors, worth one more side */
    double values_only_factor, complex_factor; /* of the kernel's time over LAPACK's */
    int64_t work_bytes, paired_bytes; /* the most for one register's matrices, and for two's */
} jacobi_costs;

/* For grids of threads. */
typedef struct {
    int64_t shared_bytes;       /* of a block's shared memory that chained stages may use */
    int64_t block_shared_bytes; /* all that a block may have, which is all its multiprocessor's */
    int64_t multiprocessors;    /* of a typical GPU of its kind */
    int64_t blocks_to_fill;     /* the processor */
    int64_t few_points;         /* a launch with no more need not fill it */
    int64_t vector_stage_cost, large_tile_cost; /* the most at which a stage's code is copied so */
    int64_t ordered_updates; /* colliding ones that a thread applies in turn, before atomics win */
    int64_t library_side_elements, library_multiply_adds; /* the least product for a library */
    int64_t unfused_multiply_adds; /* the same, where its maps then take a second kernel */
} grid_costs;

/* For choosing between launches and one persistent kernel. A cycle is a multiprocessor's. */
typedef struct {
    double launch_cycles;                   /* from one kernel of a graph to the next */
    double barrier_cycles, far_load_cycles; /* a barrier and a shared load; a load from L2 */
    double serial_instruction_cycles;       /* for a warp that has its scheduler to itself */
    double instructions_a_cycle;            /* of single threads, in one multiprocessor */
    double lone_bytes_a_cycle,
        bytes_a_cycle; /* for one multiprocessor alone, and for each of all */
} persistent_costs;

typedef struct {
    lowering_costs lowering;
    instruction_costs instruction;
    tile_costs tile;
    nest_costs nest;
    chain_costs chain;
    block_costs block;
    jacobi_costs jacobi;
    grid_costs grid;
    persistent_costs persistent;
} target_costs;

#endif
