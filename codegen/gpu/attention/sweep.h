/* On a GPU a weft.attention is split into *sweeps*: ops of the same kind, each of which is one
 * kernel that meets each pair once. A block keeps some *lines*, which are rows or else columns, and
 * goes along the *others* a tile at a time. A sweep by columns has only products over rows.
 *
 * A sweep differs from any weft.attention in this:
 * - A term that reads the sweep's own totals is `part * scale`. The scale is the same for all of a
 *   row, so it is applied to the finished sum. The part may read one total, a maximum m of x, and
 *   only as a factor exp(x - m), so a sum can be brought up to date as m grows.
 * - Totals are [batch, lines, parts]. Where there are several parts, each is a sweep over a share
 * of the others, and its results lack their scales.
 * - Products are [batch / heads, lines / group, heads * parts, group, width]. With one part, that
 *   lets them be stored with positions before heads, and they may be narrower than the op's type.
 * - In a sweep by columns, `first` and `end` are the same for each run of RANGE_ROWS, and exact.
 * - It multiplies on tensor cores if all its factors have one 16-bit type that those take. Terms
 *   are then rounded to that type. */
#ifndef WEFT_CODEGEN_GPU_ATTENTION_SWEEP_H
#define WEFT_CODEGEN_GPU_ATTENTION_SWEEP_H

#include "codegen/attention/scalars.h"
#include "codegen/gpu/products/shared_tile.h"

enum {
    RANGE_ROWS = 64,       /* which every tile divides */
    FEW_ROWS = 64,         /* so that each key is read once */
    WIDEST_SWEEP = 256,    /* the widths of its products together, whose sums are in registers */
    STAGED_ROW_BYTES = 32, /* of shared memory, for a row's own numbers in a sweep by columns */
};

/* A factor's place in shared memory, where zeros pad its depth. */
typedef struct {
    const ir_value *factor;
    bool is_kept; /* it has the block's lines; otherwise a tile of the others */
    bool gives_scores, takes_terms;
    shared_tile shared; /* the kernel gives it a buffer, and a source */
    tile_source source;
} factor_tile;

/* Scores of the next tile are made from one copy while products still read the other. */
static inline int tile_copies(const factor_tile *tile) {
    return tile->gives_scores && tile->takes_terms ? 2 : 1;
}

/* A warp is groups of `sharers` threads. Each group has `thread_lines` lines, which interleave with
 * the other groups'. Its threads take turns along a line, a run of `run` elements each. */
typedef struct {
    const matrix_instruction *instruction; /* of the tensor cores, or NULL to do without them */
    bool is_by_columns;
    int64_t lines, others;
    int sharers, thread_lines, run, warps;
    int tile; /* how many of the others */
    LIST(factor_tile) factors;
    int resident_blocks; /* that a multiprocessor should hold */
    int64_t parts;       /* that would fill the GPU */
} sweep_plan;

static inline int64_t sweep_parts(const ir_node *sweep) {
    const int64_t *dims = sweep->results.at[0]->type.dims;
    return dims[0] * dims[2] / sweep->attrs[ATTENTION_DOMAIN].at[0];
}

/* ---- plan.c ---- */

/* The op needs no region yet. A kernel takes its number of parts from its results, not its plan. */
sweep_plan plan_sweep(arena *memory, const attention *op, const codegen_target *target);

/* Whether any sweep of the op has a plan, with factors of that type. */
bool sweeps_fit(const ir_node *node, const codegen_target *target, wf_dtype factor);

int64_t block_lines(const sweep_plan *plan);

/* The length of a thread's runs of a product's sums. */
int sum_run(const sweep_plan *plan, const ir_value *factor);

/* ---- relax.c ---- */

/* The op again on those operands, with the liberties of docs/numerics.md taken. */
attention relax_attention(ir_rewriter *rewriter, const ir_node *node, ir_values operands);

/* ---- uses.c: of a result in the module that is being lowered ---- */

/* The 16-bit type to which the program rounds all its uses, or else its own: after at most
 * rearranging it, or after some arithmetic too. */
wf_dtype stored_dtype(const ir_rewriter *rewriter, const ir_value *result);
wf_dtype final_dtype(const ir_rewriter *rewriter, const ir_value *result);

typedef struct {
    int64_t heads, group;
    const ir_node *transpose; /* by which the program puts it in that order; or NULL */
} result_order;

result_order stored_order(const ir_rewriter *rewriter, const ir_value *result);

/* x as that type's [batch, lines, width], by ops that cancel the program's own. */
ir_value *in_plain_order(ir_builder *b, ir_value *x, result_order order, ir_type type);

/* ---- known_sums.c ---- */

/* The total of an old node's sink, if it follows from an earlier op's product; or NULL. */
ir_value *known_sum(ir_rewriter *rewriter, const ir_node *node, int sink);

/* ---- split.c ---- */

ir_rule split_into_sweeps;

#endif
