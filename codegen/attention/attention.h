/* weft.attention, and the pass that finds it in a program.
 *
 * The op sums over all pairs of a row (a query) and a column (a key), and no array has an element
 * for each pair. Its region says what happens to one pair, so that one op is a softmax however it
 * was spelled, with any mask, bias or cap, or the gradient of one.
 *
 * - A *source* gives a pair a score: the product of a row of one factor and a column of another.
 * - An *input* is any other array that the region reads.
 * - A *sink* takes a term from each pair. It reduces a row's terms to a total, which the region may
 *   read, or it multiplies the terms by a factor.
 *
 * A masked op also has a range of columns for each row. A kernel may compute just the columns of a
 * range that holds the row's own. If `is_exact` is then true, the others would have added nothing
 * to any sink. If it is false, as for a row that is wholly masked, all columns must be computed. */
#ifndef WEFT_CODEGEN_ATTENTION_ATTENTION_H
#define WEFT_CODEGEN_ATTENTION_ATTENTION_H

#include "codegen/fuse/fusion.h"
#include "ir/builder.h"

/* With the shapes of the factor and the result. */
typedef enum {
    SINK_SUM,            /* -> [batch, rows] */
    SINK_MAXIMUM,        /* likewise */
    SINK_ROW_PRODUCT,    /* [batch, columns, width] -> [batch, rows, width] */
    SINK_COLUMN_PRODUCT, /* [batch, rows, width] -> [batch, columns, width] */
} sink_kind;

static inline bool sink_reduces(sink_kind kind) {
    return kind == SINK_SUM || kind == SINK_MAXIMUM;
}

/* Below, each `const ir_value` is a scalar of the region. */
typedef struct {
    ir_value *rows, *columns; /* [batch, rows, depth] and [batch, columns, depth] */
    const ir_value *score;
} attention_source;

typedef struct {
    ir_value *array; /* [batch, rows, columns], or [batch, rows] if a row has one element */
    const ir_value *element;
} attention_input;

typedef struct {
    sink_kind kind;
    const ir_value *term;
    const ir_value *total; /* if it reduces */
    ir_value *factor;      /* if not */
    ir_value *result;
} attention_sink;

/* A mask that compares positions, and the constant that it gives where it hides nothing. */
typedef struct {
    const ir_value *comparison, *when_clear;
} attention_mask;

typedef struct {
    int64_t batch, rows, columns;
    wf_dtype dtype; /* of scores, terms and results: f32 or f64. Factors may be narrower */
    const ir_region *region;
    LIST(attention_source) sources;
    LIST(attention_input) inputs;
    LIST(attention_sink) sinks; /* a term depends only on the totals of earlier ones */
    /* The same for all of a row, or NULL if the op is not masked. The first two are i32, come from
     * inputs alone, and may lie beyond the columns. */
    const ir_value *first, *end, *is_exact;
    /* Likewise: the columns in which none of `masks` hides anything. */
    const ir_value *clear_first, *clear_end;
    LIST(attention_mask) masks;
} attention;

/* A node's parts by name. Its operands are the sources' factors, the inputs and the sinks' factors.
 * The region takes the scores, the totals and the inputs' elements, and gives the terms, and then
 * the fields from `first` on. */
attention attention_of(arena *memory, const ir_node *node);

/* The opposite. It ends the builder's current region, which has the parameters, and takes from `op`
 * no scalar that is one of those, and no result. */
ir_node *build_attention(ir_builder *b, const attention *op, const ir_type *types);

static inline bool attention_is_masked(const ir_node *node) {
    return node->regions[0]->results.count > node->results.count;
}

/* Restates as weft.attention all that it can and should of a simplified module, and that the
 * target's kernel accepts. It gives back the same module if there is nothing. */
const ir_module *restate_attention(const ir_module *module, const codegen_target *target);

/* Multiply-adds for one pair. */
double attention_depth(const ir_node *node);

/* For a target's kernel_op. */
void attention_describe(stage *s);
double attention_flops(const ir_node *node);
void attention_print(text *out, const ir_node *node);

#endif
