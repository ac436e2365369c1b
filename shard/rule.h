/* Factor rules: all that propagation, planning and partitioning know of an op.
 *
 * A rule is an einsum. A matmul is (i, k), (k, j) -> (i, j), and a reshape is (ij) -> (i, j), with
 * two factors in one dimension. A dimension with no factor is whole while the op runs. */
#ifndef WEFT_SHARD_RULE_H
#define WEFT_SHARD_RULE_H

#include "ir/ir.h"
#include "shard/split.h"

/* What follows when a factor is cut. */
typedef enum {
    FACTOR_PASS,   /* each device makes its own block of the results */
    FACTOR_REDUCE, /* the results are partial; the inputs' padding is first made neutral */
    FACTOR_LOOKUP, /* the results are partial: one device has each element, and the rest zero */
    FACTOR_MERGE,  /* the local form gathers the devices' results and reduces them again */
    FACTOR_SCAN,   /* the local form gathers each device's last row */
} factor_role;

enum { NO_FACTOR = -1, NO_SEED = -1, MAX_FACTORS = 64 };

typedef struct {
    factor_role role;
    int64_t size;
    int64_t most; /* shards; 0 for any number */
    bool even;    /* its shards must divide it */
    int major;    /* the factor before it in some dimension, which must be cut completely first */
} op_factor;

/* Position j of a factor reads `extent` elements from j * stride - low, after the input is spread
 * out by `dilation`. With `wraps`, the input goes round. */
typedef struct {
    int64_t stride, extent, low, dilation;
    bool wraps;
} op_window;

typedef struct {
    int dim, factor;
    const op_window *window; /* NULL if position j reads element j */
} op_link;

/* An input or a result. Factors that share a dimension are linked in a row, major first. */
typedef struct {
    ir_value *value;
    LIST(op_link) links;
} op_term;

typedef struct local_op local_op;

/* Builds what one device runs. */
typedef void local_form(local_op *op);

typedef struct {
    arena *memory;
    const ir_node *node; /* NULL for a rule that only ties values together */
    LIST(op_factor) factors;
    /* The inputs are the node's operands, unless it looks through them to theirs, and then what its
     * regions capture. The results follow. */
    LIST(op_term) terms;
    int input_count;
    local_form *local;  /* NULL if that is the same op on blocks */
    ir_op combiner;     /* of partial results */
    int seed;           /* the input that a reduction must count once */
    bool widens;        /* partial results are kept in f32 */
    bool linear;        /* it only moves or adds elements, so partial sums may pass through */
    bool carries_terms; /* so may they here, but up to rounding or at a price: only with a reason */
    uint32_t whole_inputs;  /* a bit for each that is never in terms: an index, a factor, a mask */
    bool may_lose_infinity; /* if terms pass, it may give NaN in its place */
    bool looks_through;     /* its local form is needed even when nothing is cut */
    double work;            /* roughly, arithmetic on whole arrays */
} op_rule;

op_rule rule_of_node(arena *memory, const ir_node *node);

/* A rule with these terms, and no factors yet. */
op_rule rule_begin(arena *memory, ir_values inputs, ir_values results);

int rule_factor(op_rule *rule, factor_role role, int64_t size);
void rule_link(op_rule *rule, int term, int dim, int factor);
void rule_link_window(op_rule *rule, int term, int dim, int factor, op_window window);

/* Through the window, unless that would read each element in its own place. */
void rule_link_reading(op_rule *rule, int term, int dim, int factor, op_window window);

/* One new factor for a dimension of every term that has it. */
int rule_tie(op_rule *rule, factor_role role, int dim);

/* Ties every dimension, as for an elementwise op. */
void rule_tie_all(op_rule *rule);

static inline ir_type rule_type(const op_rule *rule, int term) {
    return rule->terms.at[term].value->type;
}

bool rule_accepts(const op_rule *rule, int factor, int64_t shards);

/* From a split of a term's dimensions to one of the factors, with what does not fit left out; and
 * back. */
split rule_project(const op_rule *rule, int term, const split *cuts);
split rule_apply(const op_rule *rule, int term, const split *choice);

/* Without the digits of factors whose major ones are not cut completely. */
split rule_legalize(const op_rule *rule, const split *choice);

digit_list rule_digits_with_role(const op_rule *rule, const split *choice, factor_role role);

/* The families of ops, which rule_of_node chooses among. */
typedef void rule_writer(op_rule *rule);
rule_writer rule_for_iota, rule_for_broadcast, rule_for_transpose, rule_for_reshape,
    rule_for_batched, rule_for_solve, rule_for_reflect, rule_for_tridiagonal, rule_for_collective;
rule_writer rule_for_elementwise, rule_for_call;
rule_writer rule_for_dot, rule_for_reduce, rule_for_top_k;
rule_writer rule_for_slice, rule_for_pad, rule_for_reverse, rule_for_concatenate;
rule_writer rule_for_convolution, rule_for_reduce_window, rule_for_select_and_scatter;
rule_writer rule_for_gather, rule_for_scatter, rule_for_dynamic_slice, rule_for_dynamic_update;

#endif
