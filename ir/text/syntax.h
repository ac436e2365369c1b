/* A program as it is written: functions of ops in MLIR's generic shape, whichever form the text
 * used. Attributes stay in the source until the op is built. All of it is in the scratch arena. */
#ifndef WEFT_IR_TEXT_SYNTAX_H
#define WEFT_IR_TEXT_SYNTAX_H

#include "ir/expand/import.h"
#include "ir/text/scanner.h"

/* The ops that the reader deals with itself. */
typedef enum {
    SYNTAX_RETURN = IMPORT_KIND_LIMIT,
    SYNTAX_CALL,
    SYNTAX_COMPOSITE,
    SYNTAX_PYTHON_CALLBACK,
    SYNTAX_TUPLE,
    SYNTAX_TUPLE_ITEM,
    SYNTAX_PROPAGATION_BARRIER,
    SYNTAX_SEND,
    SYNTAX_RECEIVE,
    SYNTAX_COLLECTIVE_BROADCAST,
    SYNTAX_RAGGED_ALL_TO_ALL,
    SYNTAX_SHAPE_ASSERTION,
    SYNTAX_UNKNOWN /* refused, and parsed only to find what else is */
} syntax_kind;

/* Those that only our own passes make. They are printed and never read. */
static inline bool is_internal_op(ir_op op) {
    return op >= IR_SCAN;
}

typedef struct {
    span name;         /* empty if the pretty form gives the value alone */
    const char *value; /* NULL for a name alone */
    bool used;
} syntax_attribute;

typedef LIST(syntax_attribute) syntax_attributes;

typedef struct syntax_value {
    const ir_type *type;
    ir_value *built; /* in the copy of its function that is being inlined */
    /* Of a tuple, the tensors in it. Of a tensor, NULL or the one that it stands for. */
    struct syntax_value **leaves;
    struct syntax_op *maker, *user; /* its last; these and the count are for prepare_gspmd */
    int uses;
} syntax_value;

typedef LIST(syntax_value *) syntax_values;
typedef LIST(const ir_type *) syntax_types;
typedef struct syntax_op syntax_op;
typedef struct syntax_function syntax_function;

typedef struct {
    syntax_values parameters;
    LIST(syntax_op *) ops; /* the last is a return, and no other is */
    bool closed;           /* parsed to its end, so that its values are out of scope */
} syntax_block;

struct syntax_op {
    int kind; /* an ir_op, an import_kind or a syntax_kind */
    const char *position;
    int line, column;
    const char *location; /* what is inside its loc(), or NULL */
    syntax_values operands;
    int input_count; /* of a scan in the pretty form: the operands before its carries */
    int result_count;
    syntax_value *results;
    syntax_attributes attributes;
    LIST(syntax_block *) regions;
    syntax_function *callee;
    syntax_op *named;          /* of a composite: the op that it may be built as, or NULL */
    struct gspmd_edges *edges; /* of a manual computation that was written as GSPMD's */
    ir_request *request;       /* what its attributes say, once they have been read */
    /* Those of the scanner's refusals that were met in the op's text, or in its attributes. */
    int first_refusal, refusal_count;
};

typedef struct {
    const ir_type *type;
    syntax_attributes attributes;
    const char *location;
    /* Where it was one of a tuple's tensors: which, of how many, and the tuple's attributes. */
    int leaf, leaves;
    syntax_attributes of_tuple;
} syntax_port;

typedef LIST(syntax_port) syntax_ports;

struct syntax_function {
    span name;
    const char *position;
    syntax_ports arguments, results;
    syntax_block *body;
    LIST(syntax_op *) calls;
    int64_t op_count; /* its own, and then with its callees' too */
    enum { UNMEASURED, MEASURING, MEASURED } state;
    /* No function calls itself, so each holds the one place to go back to from it. */
    syntax_function *caller;
    int next; /* its next call while measuring, and its caller's next op while inlining */
    const syntax_block *calling_block;
    int first_node; /* of the copy that is being inlined, in the open region */
    ir_location calling_location, calling_own_line, calling_traced_from;
    ir_location first_call; /* the user's line in the location of the first call of it */
};

typedef struct {
    scanner in;
    span name;
    syntax_attributes attributes;
    table functions, meshes, locations; /* by name */
    LIST(const ir_mesh *) mesh_list;
    const ir_mesh *largest_used; /* of the meshes that ops and ports have named so far */
    LIST(syntax_function *) function_list;
    struct gspmd_state *gspmd;          /* NULL if nothing has mhlo.sharding */
    bool (*can_call)(const char *name); /* as in ir_source */
    /* While parsing. */
    table kinds, values;
    syntax_function *function;
    syntax_block *block;
    int depth;
} syntax_module;

/* parse_module.c */
void parse_module(syntax_module *source);
const char *parse_location(scanner *in); /* an optional loc(...) */

/* The user's file and line that a loc() gives, if it does. */
bool find_user_location(syntax_module *source, const char *position, ir_location *found);

/* The same for the innermost line that is not in an installed Python package. */
bool find_own_location(syntax_module *source, const char *position, ir_location *found);

/* parse_op.c */
const char *syntax_kind_name(int kind);
int syntax_kind_named(span name);                                  /* or -1 */
void parse_dictionary(scanner *in, syntax_attributes *attributes); /* an optional {...} */
void parse_fields(scanner *in, syntax_attributes *attributes, const char *closing); /* a = 1, ... */
void parse_function_type(scanner *in, syntax_types *inputs, syntax_types *outputs);
syntax_block *open_block(syntax_module *source);
void add_parameter(syntax_module *source, span name, const ir_type *type);
void parse_block(syntax_module *source, syntax_block *outer); /* {...}, which closes it */

/* Moves the cursor to the attribute's value, marks it used, and returns whether it is there. The
 * name "" takes the first unused value that has no name. A name of NULL is never there. */
bool seek_attribute(scanner *in, const syntax_attributes *attributes, const char *name);

/* The same for an attribute that the op must have, by either of two names. */
void require_attribute(scanner *in, const syntax_op *op, const char *name, const char *pretty);

/* custom_calls.c. Reading one sets the op's kind by its target. If that stays IR_CALL, or becomes
 * SYNTAX_PYTHON_CALLBACK, the request's data is an ir_call. */
void read_custom_call(syntax_module *source, syntax_op *op, ir_request *request);

span scan_call_target(scanner *in); /* @name, @"name" or "name" */

/* A call that fails, naming the user's own line and the innermost one. */
ir_values build_python_callback(ir_builder *builder, const ir_request *request, ir_location own,
                                ir_location innermost);

/* tuples.c. Pushing a tuple pushes the tensors in it, which are made if it has none yet. */
void push_leaves(arena *memory, syntax_values *list, syntax_value *value);
syntax_ports flatten_ports(arena *memory, syntax_ports ports);
/* Leaves the op with tensors for operands and results. Returns false if nothing is left to do. */
bool flatten_op(scanner *in, syntax_op *op);

/* refusals.c: for a scanner that has some. It leaves the cursor at the first. */
_Noreturn void raise_refusals(scanner *in);

/* inlining.c: finds main and every callee, and refuses recursion and programs past the limit. */
syntax_function *link_functions(syntax_module *source);

#endif
