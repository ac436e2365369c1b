/* Which stages a CPU chains: those whose block of rows stays in a core's cache, while there are
 * still blocks enough for threads to share. */
#include "codegen/cpu/nest.h"
#include "codegen/cpu/products/tiling.h"

#include "support/integer.h"

typedef struct {
    int64_t made_bytes;  /* of all outputs */
    int64_t panel_bytes; /* of one batch, which contractions read again for every block */
    int64_t tiled_rows;  /* the most that a contraction has; 0 if there is none */
} footprint;

static void add_stage(footprint *sum, const stage *s) {
    sum->made_bytes += stage_output_bytes(s);
    if (!is_contraction(s)) return;
    ir_type panels = s->node->operands.at[1]->type;
    sum->panel_bytes += ir_bytes(panels) / panels.dims[0];
    sum->tiled_rows = max_i64(sum->tiled_rows, stage_rows(s));
}

bool cpu_can_chain(const stage *s) {
    return s->analysis && !updates_in_place(s, 0);
}

bool cpu_fits(const codegen_target *target, const launch *l, const stage *s, int64_t rows,
              int64_t passed_bytes) {
    const chain_costs *costs = &target->costs.chain;
    footprint sum = {0};
    add_stage(&sum, s);
    EACH (i, l->stages) add_stage(&sum, l->stages.at[i]);
    int64_t row_bytes = sum.made_bytes / rows;
    bool occupies_threads = rows >= costs->rows_to_share;

    if (!sum.tiled_rows) {
        /* A point of the first stage counts as a byte, as a reduction makes little of much. */
        int64_t size = max_i64(sum.made_bytes, stage_points(l->stages.at[0]));
        bool is_small = size <= costs->small_launch_bytes;
        /* A row that outgrows L2 is still better read again from L3 than from memory. */
        bool is_vast = size > costs->always_chained_bytes;
        int64_t most_row_bytes = is_vast ? costs->always_chained_bytes / 2 : costs->row_bytes;
        return row_bytes <= most_row_bytes && (occupies_threads || is_small);
    }
    bool packs_own_panels = l->stages.count == 1 && rows == sum.tiled_rows && rows_are_panels(s);
    if (packs_own_panels) return true;
    bool coarsens_rows = rows < sum.tiled_rows; /* as to whole matrices of a batch */
    if (coarsens_rows) {
        bool is_small = sum.made_bytes <= costs->small_coarse_launch_bytes;
        return row_bytes <= costs->coarse_row_bytes && (occupies_threads || is_small);
    }
    if (passed_bytes > costs->always_chained_bytes) return true;
    return sum.panel_bytes + costs->fewest_tiled_rows * row_bytes <= costs->tiled_rows_bytes;
}

bool is_beside_long_rows(const codegen_target *target, const stage *s) {
    enum { MOST_POINTS_IN_A_ROW = 64 };
    const launch *l = s->launch;
    if (!l->rows || stage_points(s) / l->rows > MOST_POINTS_IN_A_ROW) return false;
    bool has_long_rows = false;
    EACH (i, l->stages) {
        if (!stage_is_light(l->stages.at[i])) return false;
        int64_t row_bytes = stage_points(l->stages.at[i]) / l->rows * (int64_t)sizeof(float);
        has_long_rows |= row_bytes > target->costs.block.block_bytes;
    }
    return has_long_rows;
}
