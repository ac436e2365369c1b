/* Which stages a CPU chains: those whose block of rows stays in a core's cache, while there are
 * still blocks enough for threads to share. */
#include "codegen/cpu/tiling.h"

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
        return row_bytes <= costs->row_bytes && (occupies_threads || is_small);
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
