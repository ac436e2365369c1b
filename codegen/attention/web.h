/* A *web* is a connected set of values that each have an element for every pair, all of which come
 * from thin products, and none of which is used but by the others and by sinks. */
#ifndef WEFT_CODEGEN_ATTENTION_WEB_H
#define WEFT_CODEGEN_ATTENTION_WEB_H

#include "codegen/attention/attention.h"
#include "codegen/attention/axes.h"

/* An operand of a dot. Put in that order, its dimensions have that view, which ends in DEPTH_AXIS.
 */
typedef struct {
    ir_value *value;
    ir_dims order, view;
} web_factor;

typedef struct {
    const ir_node *node;
    web_factor rows, columns;
} web_source;

typedef struct {
    ir_node *node;
    sink_kind kind;
    ir_value *operand; /* the member that it takes */
    web_factor factor;
    ir_dims result_view;
} web_sink;

typedef struct {
    pair_axes axes;
    wf_dtype dtype; /* in which it multiplies and adds */
    LIST(web_source) sources;
    LIST(web_sink) sinks; /* in the program's order */
    bool has_softmax;
} web;

typedef struct {
    LIST(ir_node *) users;
    bool escapes;  /* it is a region's result, or is used in a region inside its own */
    ir_dims *view; /* of a member of a web; NULL for any other value */
    /* The web of a member, of a reduction of one, or of what comes from those an element at a time.
     */
    const web *owner;
    /* A web's sinks at one time make one op. Its values have odd times and all others even ones, so
     * an op can never wait for itself through what lies outside it. */
    int time;
    int visit; /* the last search that came by */
} web_note;

typedef struct {
    arena *memory;
    web_note *notes; /* by a value's id */
    LIST(web *) webs;
    int visit;
} web_search;

/* With `memory` for all that it gives. */
web_search find_webs(arena *memory, const ir_module *module);

/* Whether a reduce only drops dimensions of size 1. */
bool is_empty_reduce(const ir_node *node);

#endif
