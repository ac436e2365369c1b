/* One weft.attention while it is put together: what it computes for a pair, as a graph of terms. */
#ifndef WEFT_CODEGEN_ATTENTION_TERMS_H
#define WEFT_CODEGEN_ATTENTION_TERMS_H

#include "codegen/attention/web.h"
#include "support/hash.h"

typedef enum { TERM_CONSTANT, TERM_INPUT, TERM_SCORE, TERM_TOTAL, TERM_OPERATION } term_kind;

typedef struct term {
    term_kind kind;
    int number;      /* its place among the graph's terms */
    ir_value *value; /* in the program, with that view */
    ir_dims view;
    struct term *operands[3];
    const web_source *source; /* of a score */
    bool varies;              /* along a row */
    bool is_given;            /* it comes from no score and no total */
    ir_value *scalar;         /* in the op's region */
} term;

typedef struct {
    const web_search *search;
    const web *whole;
    int time;
    LIST(const web_sink *) sinks;
    LIST(term *) sink_terms;
    LIST(term *) terms; /* each after its operands */
    table known;
    ir_builder outside, inside; /* the op, and its region */
    LIST(ir_value *) inputs;    /* its operands of that kind */
} term_graph;

/* Fills in the terms, for a graph that has all before them. It fails if a total is not used in its
 * own row alone. */
bool find_terms(term_graph *graph);

/* x as [batch, rows], or as [batch, rows, columns] if its view has the column. */
ir_value *spread_over_pairs(term_graph *graph, ir_value *x, ir_ints view);

/* Makes x an input of the op, and gives its element in the region. */
ir_value *add_input(term_graph *graph, ir_value *x, ir_ints view);

/* The term's operation again, in the region. */
ir_value *build_operation(term_graph *graph, const term *like, ir_value *const *operands);

/* That a term which comes from no score equals a number, or is at most that. */
typedef struct {
    const term *mask;
    double number;
    bool is_exact;
} guess;

/* The condition, in the region, on which no sink gets anything from the columns where the guess is
 * right; or NULL if there is none. */
ir_value *try_guess(term_graph *graph, guess tried);

/* The level at or below which a bias of that type hides a score of any likely size. */
double lowest_bias(wf_dtype dtype);

/* Sets the op's fields from `first` on, unless no mask lets columns be left out. The graph's region
 * has all its terms. Returns whether a mask made from positions differs from row to row. */
bool find_column_range(term_graph *graph, attention *op);

#endif
