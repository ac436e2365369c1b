/* The SSA IR: a module is a region, a region is an ordered list of nodes, and nodes give values.
 * All of it lives in an arena. A pass leaves its input alone and builds a new module in the same
 * arena, so types, shardings and constants are shared freely. Nodes, with their values and
 * attributes, are each module's own. */
#ifndef WEFT_IR_IR_H
#define WEFT_IR_IR_H

#include "ir/ops.h"
#include "ir/sharding.h"

enum { IR_MAX_DEPTH = 256, IR_MAX_NODES = 10 * 1000 * 1000 };

typedef struct ir_node ir_node;
typedef struct ir_region ir_region;

/* In the user's C file or program text. Zero or NULL where unknown. */
typedef struct {
    const char *file;
    int line, column;
    /* That code is pinned to the host. Kept here, it passes to all that is derived from a node. */
    bool on_host;
} ir_location;

typedef struct {
    ir_type type;
    ir_node *node;               /* NULL for a region's parameter */
    ir_region *region;           /* where it is defined */
    int index;                   /* among its node's results or its region's parameters */
    int id;                      /* below the module's value_count: the index into side tables */
    const ir_sharding *sharding; /* NULL if not known */
} ir_value;

/* A view of values. Whatever keeps one copies it. */
typedef struct {
    int count;
    ir_value *const *at;
} ir_values;

#define IR_VALUES(...)                                                            \
    ((ir_values){(int)(sizeof((ir_value *[]){__VA_ARGS__}) / sizeof(ir_value *)), \
                 (ir_value *[]){__VA_ARGS__}})

struct ir_node {
    ir_op op;
    int region_count;
    ir_values operands, results;
    const ir_ints *attrs; /* by the positions in ops.h */
    ir_region *const *regions;
    const void *data; /* a constant's elements, all of them, or a print's text */
    size_t data_size;
    const ir_spmd *spmd;
    ir_location location;
};

/* Nodes may use any value defined earlier in this region or in one around it. */
struct ir_region {
    ir_region *parent;
    int depth;
    LIST(ir_value *) parameters;
    LIST(ir_node *) nodes;
    ir_values results;
};

typedef enum { IR_ANY_MEMORY, IR_DEVICE_MEMORY, IR_HOST_MEMORY } ir_memory;

/* What is known of one of a program's arguments or results besides its type. */
typedef struct {
    const char *name;            /* such as "params[3]", or NULL; for messages, and never hashed */
    bool donated;                /* the program may overwrite this argument */
    bool is_constant;            /* what is made from this argument may be kept between calls */
    bool is_even;                /* a sharding that is chosen for it must give equal blocks */
    const ir_sharding *sharding; /* NULL if not given */
    ir_type global_type;         /* in a partitioned module: the whole array's type */
    ir_memory memory;
    /* Empty unless the array is padded. Then for each dimension: the argument, an i32 scalar, that
     * says how much of it counts, or -1 for all. The rest of the array may hold anything. */
    ir_ints sizes;
} ir_port;

typedef struct {
    arena *memory;
    arena *graph; /* holds its nodes: a child of `memory`, or else that itself */
    const char *name;
    ir_region *main;
    ir_port *arguments, *results; /* one for each of main's parameters and results */
    LIST(const ir_mesh *) meshes; /* the first has as many devices as the program needs */
    int64_t partitions;           /* 0 until partitioned; then how many devices run this module */
    int value_count, node_count;
} ir_module;

static inline ir_class ir_class_of(const ir_node *node) {
    return ir_ops[node->op].op_class;
}

static inline bool ir_is(const ir_value *value, ir_op op) {
    return value->node && value->node->op == op;
}

static inline ir_values ir_parameters(const ir_region *region) {
    return (ir_values){region->parameters.count, region->parameters.at};
}

/* An attribute that is one number. */
static inline int64_t ir_attr(const ir_node *node, int position) {
    return node->attrs[position].at[0];
}

/* Raises with "file:line:column: " before the message, as far as those are known. */
_Noreturn void ir_raise(ir_location location, wf_status status, const char *format, ...)
    PRINTF_LIKE(3, 4);

#endif
