/* What tiles do where threads share the panels, and not the rows: they leave out rows of padding by
 * themselves, and fetch the weights that the next panel comes from. */
#include "codegen/cpu/products/tile_writer.h"

#include "codegen/cpu/products/unit.h"
#include "codegen/fuse/extents.h"
#include "program/program.h"
#include "support/integer.h"

bool skips_padding(const stage *s) {
    const int64_t *tiling = tiling_of(s->node);
    return rows_are_panels(s) && s->domain.at[0] == 1 && !tiling[TILING_DOT_COLUMNS] &&
           tiling[TILING_SKIPS] == SKIPS_NOTHING;
}

/* A mask's size may be past the axis that it masks. */
static k_value *needed_part(contraction *c, scaled_size part, int64_t most) {
    k_value *size = k_convert(load_element(c->e, part.size, affine_constant(0), NULL), WF_I64);
    return k_min(k_mul(size, k_index(c->k, part.factor)), k_index(c->k, most));
}

void open_needed_rows(contraction *c) {
    needed_runs runs = needed_runs_of(c->e->fused, c->e->stage, c->m);
    if (!runs.length.size) return;
    k_note(c->k, "rows of padding left out");
    c->has_short_tile = c->skips_rows = true;
    k_value *start = k_index(c->k, 0);
    int64_t count = c->m / runs.period;
    if (count > 1) {
        k_value *periods =
            runs.count.size ? needed_part(c, runs.count, count) : k_index(c->k, count);
        start = k_mul(k_for_about(start, periods, 1, count), k_index(c->k, runs.period));
    }
    k_value *end = k_add(start, needed_part(c, runs.length, runs.period));
    c->block_rows = (span){k_max(c->block_rows.first, start), k_min(c->block_rows.end, end)};
}

/* Finds the argument that the launch packs its panels from, if each is one run of that, or a run in
 * each of its rows. */
static void find_packed_argument(contraction *c) {
    const ir_value *unpacked = c->rhs->node->operands.at[0], *source = unpacked;
    while (ir_is(source, IR_TRANSPOSE) || ir_is(source, IR_RESHAPE))
        source = source->node->operands.at[0];
    if (source->node || source->region->parent || source->type.rank != 2) return;
    int64_t depth = c->rhs->type.dims[2];
    const ir_node *last = unpacked->node;
    if (!last || last->op != IR_TRANSPOSE) return;
    ir_ints order = last->attrs[TRANSPOSE_PERMUTATION];
    bool lies_along_depth = order.at[order.count - 1] != order.count - 1;
    if (source->type.dims[lies_along_depth] != depth) return;
    c->panel_source = source;
    c->source_row_elements = lies_along_depth ? 0 : c->n;
}

/* With many rows, packing is too small a part of the time to be worth hiding. */
void plan_panel_fetches(contraction *c) {
    if (!rows_are_panels(c->e->stage) || c->panels == 1 || c->chunk || c->rhs->type.dims[0] > 1 ||
        is_of_unit(c->instruction))
        return;
    if (!c->rhs->node)
        c->panel_source = c->rhs;
    else if (c->skips_rows && ir_is(c->rhs, IR_STORE))
        find_packed_argument(c);
    if (!c->panel_source) return;
    k_note(c->k, "next panel fetched");
    c->group_panels = 1;
}

/* The fetches are spread over the tiles that read this panel. */
void fetch_next_panel(contraction *c, affine depth) {
    enum { FEWEST_PADDED_TILES = 2 };
    kernel *k = c->k;
    wf_dtype dtype = c->rhs->type.dtype;
    int64_t line = PROGRAM_ALIGNMENT / dtype_size(dtype);
    int64_t fewest_tiles = c->skips_rows ? FEWEST_PADDED_TILES : ceil_divide(c->m, c->rows);
    int64_t fetches = ceil_divide(c->width, line * fewest_tiles);
    k_value *rows = k_index(k, c->rows);
    k_value *tile = k_div(k_sub(c->first_row, c->block_rows.first), rows);
    k_value *panel = k_add(affine_emit(&c->e->space, c->panel, WF_I64), k_index(k, 1));
    k_value *start, *stride;
    if (c->source_row_elements) {
        k_value *column = k_mul(tile, k_index(k, fetches * line));
        start = k_add(k_mul(panel, k_index(k, c->width)), k_min(column, k_index(k, c->width)));
        stride = k_index(k, c->source_row_elements);
    } else {
        k_value *count =
            k_sub(k_add(c->block_rows.end, k_index(k, c->rows - 1)), c->block_rows.first);
        k_value *tiles = k_max(k_div(count, rows), k_index(k, fewest_tiles));
        k_value *elements = k_index(k, c->rhs->type.dims[2] * c->width);
        start = k_add(k_mul(panel, elements), k_div(k_mul(tile, elements), tiles));
        stride = k_div(k_add(tiles, k_index(k, c->width - 1)), tiles);
    }
    k_value *at = k_add(start, k_mul(affine_emit(&c->e->space, depth, WF_I64), stride));
    for (int64_t i = 0; i < fetches; i++)
        k_prefetch(2, dtype, evaluator_buffer(c->e, c->panel_source),
                   k_add(at, k_index(k, i * line)));
}
