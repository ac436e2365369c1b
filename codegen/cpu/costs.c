/* The costs of a CPU, which costs.h explains. An architecture changes those that differ for a core.
 *
 * They were tuned by hand on two cores: an AMD EPYC (Zen 3), and an Intel with 64-byte vectors
 * whose model was not recorded. Those marked "Zen 3" were set for the stage_builder. For the others
 * it is not recorded which of the two decided, nor for any on which program. */
#include "codegen/cpu/cpu.h"

target_costs cpu_costs(int64_t l1_bytes, int64_t l2_bytes) {
    target_costs costs = {0};
    costs.lowering = (lowering_costs){
        .narrow_rows = 16,
        .narrow_row_elements = 32,
        .streamed_columns = 1024, /* Zen 5, on 1500x5003 and 1536x24576 */
        .streamed_depth = 128,
        .streamed_narrow_vector_bytes = 64,
        .mirrored_side_elements = 128, /* Zen 5, on a.T @ a */
        .depth_part_bytes = l2_bytes / 10,
        .serial_scan_elements = 1 << 19, /* Zen 5: blocks pay for a second pass */
    };
    costs.instruction = (instruction_costs){
        .scalar_cycles = 0.25,
        .vector_cycles = 0.5,
        .shuffle_cycles = 1,
        .load_cycles = 0.5,
        .store_cycles = 1,
        .branch_cycles = 1,
        .integer_divide_cycles = 3,
        .float_divide_cycles = 3,
        .float_divide_byte_cycles = 0.15,
        .gather_lane_cycles = 2.5,  /* Zen 3, where it is no faster than a load for each lane */
        .scatter_lane_cycles = 2.5, /* Zen 3 */
        .narrow_lane_cycles = 2.5,  /* Zen 3 */
        .store_in_pieces_cycles = 3,
        /* Estimates for Zen 5. The first is between an addition and a multiply-add. */
        .latency_cycles = 3,
        .shuffle_latency_cycles = 5,
        .divide_latency_cycles = 14,
        .load_latency_cycles = 7,
        .scalar_float_cycles = 0.4, /* Zen 5, on loops over matrices of 3x3 to 6x6 */
    };
    costs.tile = (tile_costs){
        .multiply_adds_a_cycle = 2,
        .loads_a_cycle = 1.6,
        .multiply_add_latency_cycles = 4,
        .load_cycles = 1.0 / 16,
        .far_vector_cycles = 2.5,
        .tile_cycles = 30,
        .sum_cycles = 2,
        .strided_rows_factor = 1.05,
        .ragged_panel_factor = 1.01,
        .scattered_panel_factor = 1.2,
        .column_elements_a_cycle = 3,
        .pack_vector_cycles = 4,
        .transposing_pack_vector_cycles = 10,
        .scattered_pack_vector_cycles = 40, /* Zen 5, on an image of three channels */
        .widen_vector_cycles = 0.5,         /* Zen 5, as are the next four: 24576x1536 weights */
        .unpack_vector_cycles = 1.5,
        .copy_vector_cycles = 1.5,
        .far_dot_bytes_a_cycle = 32,
        .dot_cycles = 3,
        .transposed_results_a_cycle = 2,
        .swap_factor = 0.97,
        .near_panels_bytes = l1_bytes / 2,
        .unpacked_span_bytes = 2 * l1_bytes,
        .awkward_span_bytes = l1_bytes * 2 / 3,
        .packed_once_bytes = 16 << 20,
        .panel_group_bytes = l2_bytes / 2,
        .whole_panel_bytes = l2_bytes * 2 / 3,
        .chunk_bytes = l2_bytes / 4,
        .streamed_panels_bytes = 2 * l2_bytes,
        .fetched_array_bytes = l2_bytes / 4,
        .dot_fetch_level = 1, /* Zen 5, decoding with a language model */
    };
    costs.nest = (nest_costs){
        .choice_factor = 0.9,
        .copied_body_work = 1 << 23,          /* Zen 3 */
        .transposed_side_elements = 64,       /* Zen 3 */
        .cached_array_bytes = l2_bytes,       /* Zen 3 */
        .cached_columns_bytes = l2_bytes / 2, /* Zen 3 */
        .sorted_block_bytes = l1_bytes,
        .fetched_array_bytes = 2 << 20,
        .fetch_ahead_bytes = 2048,
        .chained_fetch_ahead_bytes = 8192,
        .pages_fetched_in_turn = 1, /* Zen 3 */
        .streamed_result_bytes = 6 << 20,
        .streamed_temporary_bytes = 24 << 20,
    };
    costs.chain = (chain_costs){
        .rows_to_share = 8,
        .row_bytes = l2_bytes / 2,
        .small_launch_bytes = l2_bytes / 8,
        .coarse_row_bytes = l2_bytes / 6,
        .small_coarse_launch_bytes = l2_bytes / 32,
        .fewest_tiled_rows = 12,
        .tiled_rows_bytes = l2_bytes * 3 / 4,
        .always_chained_bytes = 8 * l2_bytes,
    };
    costs.block = (block_costs){
        .block_bytes = l1_bytes / 2,
        .contraction_block_bytes = l2_bytes / 8,
        .memory_bytes_a_cycle = 24,
        .worth_threads_cycles = 20000,
        .worth_a_block_cycles = 3000,
        .most_blocks = 64,
    };
    /* Zen 5 beside OpenBLAS 0.3.21, on eigh and SVDs of random matrices with sides of 3 to 3,000.
     */
    costs.jacobi = (jacobi_costs){
        .even_side_elements = 5,
        .extra_vector_squares = 16,
        .values_only_factor = 1.5,
        .complex_factor = 1.25,
        .work_bytes = l2_bytes,
        .paired_bytes = l1_bytes / 2,
    };
    return costs;
}
