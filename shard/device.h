/* Building the program that each device runs: where it is, what is padding, and collectives. */
#ifndef WEFT_SHARD_DEVICE_H
#define WEFT_SHARD_DEVICE_H

#include "ir/rewrite.h"
#include "shard/graph.h"

typedef struct {
    ir_builder *builder;
    ir_rewriter rewriter; /* for the scalar regions of ops, which are copied as they are */
    shard_graph *graph;
    wf_dtype index_dtype; /* wide enough for any position in any dimension */
    const char *reason;   /* given to new collectives */
} device_builder;

/* Some digits of the device's position, read as one number. */
typedef struct {
    const device_grid *grid;
    digit_list digits;
} device_axis;

static inline int64_t device_axis_size(device_axis axis) {
    return digits_size(axis.grid, axis.digits);
}

/* The device's index along the axis, times `step`. */
ir_value *device_offset(device_builder *out, device_axis axis, int64_t step);

/* The entry at the device's index. Negative entries are for devices that do not care. */
ir_value *device_lookup(device_builder *out, device_axis axis, const int64_t *entries);

/* start, start + 1, ... as a vector. */
ir_value *device_count_from(device_builder *out, ir_value *start, int64_t count);

/* x op number, in x's type; and whether low <= x < high. */
ir_value *device_with(device_builder *out, ir_op op, ir_value *x, int64_t number);
ir_value *device_within(device_builder *out, ir_value *x, int64_t low, int64_t high);

/* x where `keep` holds and `otherwise` elsewhere. `keep` is a scalar, or a vector along `dim`;
 * `otherwise` is a scalar or has x's shape. */
ir_value *device_keep(device_builder *out, ir_value *keep, int dim, ir_value *x,
                      ir_value *otherwise);

/* x with `fill` in the padding of a dimension that holds `size` elements in all. */
ir_value *device_fill_padding(device_builder *out, ir_value *x, int dim, device_axis axis,
                              int64_t size, ir_value *fill);

/* The scalar that leaves every bit of the other operand alone: -0 for a float sum. */
ir_value *device_neutral(device_builder *out, ir_op combiner, wf_dtype dtype);

ir_value *device_slice_at(device_builder *out, ir_value *x, int dim, ir_value *start, int64_t size);

/* Pads with zeros, or trims, at the dimension's end. */
ir_value *device_resize(device_builder *out, ir_value *x, int dim, int64_t size);

/* `combiner` matters only to the ops that reduce. */
ir_value *device_collective(device_builder *out, ir_op op, device_axis axis, ir_value *x,
                            const ir_ints *attrs, ir_op combiner);
ir_value *device_all_gather(device_builder *out, device_axis axis, ir_value *x, int dim);

/* From this device's block under one split to its block under another. */
ir_value *device_reshard(device_builder *out, ir_value *block, ir_type global, const split *from,
                         const split *to, ir_op combiner);

/* One op on one device: its inputs are split as the site has chosen. */
struct local_op {
    device_builder *out;
    const shard_site *site;
    const op_rule *rule;
    const ir_node *node;
    ir_value **inputs;
    ir_type *types; /* of the results' blocks */
    ir_value **results;
};

device_axis local_factor_axis(const local_op *op, int factor);
device_axis local_role_axis(const local_op *op, factor_role role);

static inline bool local_reads_neighbours(const local_op *op, op_link link) {
    return link.window && local_factor_axis(op, link.factor).digits.count;
}

/* What cuts one dimension of a term. */
device_axis local_dim_axis(const local_op *op, int term, int dim);

/* The node's attributes, as lists that may be changed. */
ir_ints *local_attrs(const local_op *op);

static inline void local_set(ir_ints *attrs, int attr, int item, int64_t number) {
    ((int64_t *)attrs[attr].at)[item] = number;
}

/* The same op on the inputs as they now are. NULL attributes are the node's own. */
void local_rebuild(local_op *op, const ir_ints *attrs);

bool is_zero_bytes(const ir_value *value);

/* Whether combining with the value many times is the same as doing so once. */
bool is_harmless_seed(ir_op combiner, const ir_value *seed);

/* The op of a reducing region that a collective can apply too, or IR_OP_COUNT. */
ir_op collective_combiner(const ir_region *region);

#endif
