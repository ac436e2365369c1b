/* Rules for ops that index by data: gather, scatter and the dynamic slices.
 *
 * Where the indexed dimension is cut, each device subtracts its offset from the indices. A read
 * that misses its block gives zero, to be summed with the others', and a write that misses is
 * dropped. */
#include "ir/query.h"
#include "shard/halo.h"
#include "support/integer.h"

/* In a signed type that has room for any offset. */
static ir_value *signed_index(device_builder *out, ir_value *index) {
    wf_dtype dtype = index->type.dtype;
    if (dtype == WF_U64) index = device_with(out, IR_MINIMUM, index, INT64_MAX);
    bool wide = dtype_size(dtype) == 8 || dtype == WF_U32;
    return ir_convert(out->builder, index, wide ? WF_I64 : out->index_dtype);
}

static ir_value *clamped(device_builder *out, ir_value *index, int64_t most) {
    return device_with(out, IR_MINIMUM, device_with(out, IR_MAXIMUM, index, 0), most);
}

/* From a position in a dimension of the first input to one in this device's block. */
static ir_value *local_index(local_op *op, ir_value *index, int dim) {
    ir_builder *builder = op->out->builder;
    ir_value *offset =
        device_offset(op->out, local_dim_axis(op, 0, dim), op->inputs[0]->type.dims[dim]);
    offset = ir_broadcast(builder, ir_convert(builder, offset, index->type.dtype),
                          ir_shape(index->type), IR_NO_INTS);
    return ir_binary(builder, IR_SUBTRACT, index, offset);
}

static ir_value *both(ir_builder *builder, ir_value *first, ir_value *second) {
    return first ? ir_binary(builder, IR_AND, first, second) : second;
}

/* The same for reading one element, and `hit` narrows to the indices that are in the block. */
static ir_value *local_read_index(local_op *op, ir_value *index, int dim, ir_value **hit) {
    index = local_index(op, clamped(op->out, index, rule_type(op->rule, 0).dims[dim] - 1), dim);
    ir_value *inside = device_within(op->out, index, 0, op->inputs[0]->type.dims[dim]);
    *hit = both(op->out->builder, *hit, inside);
    return index;
}

/* Whether a dimension of the first input is cut, while term `other` does not share its factor. */
static bool is_cut_alone(const local_op *op, int dim, int other) {
    const op_term *terms = op->rule->terms.at;
    EACH (i, terms[0].links) {
        op_link link = terms[0].links.at[i];
        if (link.dim != dim) continue;
        EACH (j, terms[other].links)
            if (terms[other].links.at[j].factor == link.factor) return false;
        return local_factor_axis(op, link.factor).digits.count;
    }
    return false;
}

/* Rewrites the indices of a gather, which gives `hit`, or of a scatter. `windows` is the term that
 * holds the slices. */
static void localize_indices(local_op *op, int term, int windows, ir_value **hit) {
    ir_builder *builder = op->out->builder;
    ir_ints map = op->node->attrs[INDEXING_INDEX_MAP];
    bool any = false;
    EACH (c, map) any |= is_cut_alone(op, (int)map.at[c], windows);
    if (!any) return;
    int vector_dim = (int)ir_attr(op->node, INDEXING_VECTOR_DIM);
    ir_value *indices = signed_index(op->out, op->inputs[term]), *parts[WF_MAX_RANK];
    EACH (c, map) {
        int dim = (int)map.at[c];
        parts[c] = map.count > 1 ? ir_slice_along(builder, indices, vector_dim, c, c + 1) : indices;
        if (is_cut_alone(op, dim, windows))
            parts[c] =
                hit ? local_read_index(op, parts[c], dim, hit) : local_index(op, parts[c], dim);
    }
    op->inputs[term] = map.count > 1
                           ? ir_concatenate(builder, (ir_values){map.count, parts}, vector_dim)
                           : parts[0];
}

/* Where the terms of a gather or a scatter are. Each run has `count` of them. */
typedef struct {
    int count, indices, windows, results; /* the operands come first; `results` is -1 for none */
} indexing_terms;

static void link_run(op_rule *rule, int first, int count, int dim, int factor) {
    for (int t = first; first >= 0 && t < first + count; t++) rule_link(rule, t, dim, factor);
}

static void link_operand(op_rule *rule, indexing_terms terms, int dim, int factor) {
    link_run(rule, 0, terms.count, dim, factor);
    link_run(rule, terms.results, terms.count, dim, factor);
}

/* The dimensions of the windows' term that number the indices. Those that are not batches of the
 * operand too get `role`, if `linked`. */
static void link_index_dims(op_rule *rule, indexing_terms terms, factor_role role, bool linked) {
    const ir_ints *attrs = rule->node->attrs;
    ir_type windows = rule_type(rule, terms.windows);
    for (int d = 0, index_dim = 0; d < windows.rank; d++) {
        if (ir_ints_find(attrs[INDEXING_WINDOW_DIMS], d) >= 0) continue;
        index_dim += index_dim == attrs[INDEXING_VECTOR_DIM].at[0];
        int batch = ir_ints_find(attrs[INDEXING_INDICES_BATCH], index_dim);
        if (batch >= 0 || linked) {
            int factor = rule_factor(rule, batch >= 0 ? FACTOR_PASS : role, windows.dims[d]);
            rule_link(rule, terms.indices, index_dim, factor);
            link_run(rule, terms.windows, terms.count, d, factor);
            if (batch >= 0)
                link_operand(rule, terms, (int)attrs[INDEXING_OPERAND_BATCH].at[batch], factor);
        }
        index_dim++;
    }
}

/* The operand's other dimensions can be cut if windows span them, or pick one element by index. */
static void link_window_dims(op_rule *rule, indexing_terms terms, factor_role indexed_role) {
    const ir_ints *attrs = rule->node->attrs;
    ir_type operand = rule_type(rule, 0), windows = rule_type(rule, terms.windows);
    for (int d = 0, next = 0; d < operand.rank; d++) {
        if (ir_ints_find(attrs[INDEXING_OPERAND_BATCH], d) >= 0) continue;
        bool collapsed = ir_ints_find(attrs[INDEXING_COLLAPSED_DIMS], d) >= 0;
        bool indexed = ir_ints_find(attrs[INDEXING_INDEX_MAP], d) >= 0;
        int window_dim = collapsed ? -1 : (int)attrs[INDEXING_WINDOW_DIMS].at[next++];
        int64_t extent = collapsed ? 1 : windows.dims[window_dim];
        /* A read clamps such a start to 0, but a write would have to be dropped. */
        bool spans = !collapsed && extent == operand.dims[d] && !(indexed && terms.results >= 0);
        if (!spans && !(indexed && extent == 1)) continue;
        int factor = rule_factor(rule, spans ? FACTOR_PASS : indexed_role, operand.dims[d]);
        link_operand(rule, terms, d, factor);
        if (spans) link_run(rule, terms.windows, terms.count, window_dim, factor);
    }
}

/* Slices that span a dimension span its block. */
static ir_ints *attrs_with_block_sizes(local_op *op, int sizes_attr) {
    ir_ints *attrs = local_attrs(op);
    EACH (d, attrs[sizes_attr])
        local_set(attrs, sizes_attr, d,
                  min_i64(attrs[sizes_attr].at[d], op->inputs[0]->type.dims[d]));
    return attrs;
}

static void zero_misses(local_op *op, ir_value *hit, ir_ints hit_dims) {
    ir_builder *builder = op->out->builder;
    ir_ints shape = ir_shape(op->types[0]);
    ir_value *zero = device_neutral(op->out, IR_ADD, op->types[0].dtype);
    op->results[0] = ir_select(builder, ir_broadcast(builder, hit, shape, hit_dims), op->results[0],
                               ir_broadcast(builder, zero, shape, IR_NO_INTS));
}

static void local_gather(local_op *op) {
    ir_value *hit = NULL;
    localize_indices(op, 1, 2, &hit);
    local_rebuild(op, attrs_with_block_sizes(op, GATHER_SLICE_SIZES));
    if (!hit) return;
    int64_t dims[WF_MAX_RANK], sizes[WF_MAX_RANK];
    int count = 0;
    for (int d = 0; d < op->types[0].rank; d++) {
        if (ir_ints_find(op->node->attrs[INDEXING_WINDOW_DIMS], d) >= 0) continue;
        dims[count] = d;
        sizes[count++] = op->types[0].dims[d];
    }
    zero_misses(op, ir_reshape(op->out->builder, hit, (ir_ints){count, sizes}),
                (ir_ints){count, dims});
}

void rule_for_gather(op_rule *rule) {
    indexing_terms terms = {.count = 1, .indices = 1, .windows = 2, .results = -1};
    link_index_dims(rule, terms, FACTOR_PASS, true);
    link_window_dims(rule, terms, FACTOR_LOOKUP);
    rule->local = local_gather;
    rule->work = (double)ir_elements(rule_type(rule, 2));
}

/* Whether some device's block of an input has both real elements and padding. */
static bool has_ragged_block(const local_op *op, int term) {
    ir_type whole = rule_type(op->rule, term), block = op->inputs[term]->type;
    for (int d = 0; d < whole.rank; d++)
        if (block.dims[d] && whole.dims[d] % block.dims[d]) return true;
    return false;
}

static void local_scatter(local_op *op) {
    int count = op->node->results.count;
    ir_ints *attrs = local_attrs(op);
    /* Indices in the padding are neither sorted nor unique. */
    if (has_ragged_block(op, count)) attrs[SCATTER_SORTED] = attrs[SCATTER_UNIQUE] = IR_NO_INTS;
    localize_indices(op, count, count + 1, NULL);
    local_rebuild(op, attrs);
}

/* Updates may be shared out only if the devices' results can be combined afterwards. */
void rule_for_scatter(op_rule *rule) {
    int count = rule->node->results.count;
    indexing_terms terms = {count, count, count + 1, 2 * count + 1};
    ir_op combiner = count == 1 ? collective_combiner(rule->node->regions[0]) : IR_OP_COUNT;
    link_index_dims(rule, terms, FACTOR_REDUCE, combiner != IR_OP_COUNT);
    link_window_dims(rule, terms, FACTOR_PASS);
    if (combiner != IR_OP_COUNT) {
        rule->combiner = combiner;
        rule->seed = 0;
    }
    rule->local = local_scatter;
}

static void local_dynamic_slice(local_op *op) {
    int rank = op->types[0].rank;
    ir_value *hit = NULL;
    for (int d = 0; local_role_axis(op, FACTOR_LOOKUP).digits.count && d < rank; d++) {
        ir_value **start = &op->inputs[1 + d];
        *start = signed_index(op->out, *start);
        if (is_cut_alone(op, d, 1 + rank)) *start = local_read_index(op, *start, d, &hit);
    }
    local_rebuild(op, attrs_with_block_sizes(op, DYNAMIC_SLICE_SIZES));
    if (hit) zero_misses(op, hit, IR_NO_INTS);
}

void rule_for_dynamic_slice(op_rule *rule) {
    ir_type from = rule_type(rule, 0), to = rule_type(rule, rule->input_count);
    for (int d = 0; d < from.rank; d++) {
        if (to.dims[d] == from.dims[d])
            rule_tie(rule, FACTOR_PASS, d);
        else if (to.dims[d] == 1)
            rule_link(rule, 0, d, rule_factor(rule, FACTOR_LOOKUP, from.dims[d]));
    }
    rule->local = local_dynamic_slice;
    rule->carries_terms = true;
    rule->whole_inputs = ~0U << 1;
    rule->work = (double)ir_elements(to);
}

/* Each device rewrites the stretch of its block that is nearest the update. This moves the update
 * and its start there, and returns which places along `dim` the update really covers. */
static ir_value *align_update(local_op *op, int dim) {
    device_builder *out = op->out;
    ir_builder *builder = out->builder;
    int64_t size = op->inputs[1]->type.dims[dim], block = op->inputs[0]->type.dims[dim];
    int64_t width = min_i64(size, block), last_start = rule_type(op->rule, 0).dims[dim] - size;
    ir_value *start = local_index(op, clamped(out, op->inputs[2 + dim], last_start), dim);
    op->inputs[2 + dim] = clamped(out, start, block - width);
    ir_value *skipped = ir_binary(builder, IR_SUBTRACT, op->inputs[2 + dim], start);
    if (size > 1) {
        ir_value *zero = ir_identity(builder, IR_ADD, op->types[0].dtype);
        ir_value *padded = ir_pad_along(builder, op->inputs[1], zero, dim, width, width);
        op->inputs[1] =
            device_slice_at(out, padded, dim, device_with(out, IR_ADD, skipped, width), width);
    }
    return device_within(out, device_count_from(out, skipped, width), 0, size);
}

/* The same for an update that is itself cut, and has a window. */
static ir_value *fetch_update(local_op *op, op_link link) {
    device_builder *out = op->out;
    int64_t block = op->inputs[0]->type.dims[link.dim], start = link.window->low;
    halo_exchange(op, 1, link, NULL);
    ir_value **local_start = &op->inputs[2 + link.dim];
    *local_start = ir_fill_int(out->builder, (*local_start)->type, 0);
    ir_value *offset = device_offset(out, local_factor_axis(op, link.factor), block);
    return device_within(out, device_count_from(out, offset, block), start,
                         start + rule_type(op->rule, 1).dims[link.dim]);
}

static void local_dynamic_update(local_op *op) {
    int rank = op->types[0].rank;
    ir_value *covered[WF_MAX_RANK] = {0}, *old = NULL;
    for (int d = 0; d < rank; d++) {
        op->inputs[2 + d] = signed_index(op->out, op->inputs[2 + d]);
        if (is_cut_alone(op, d, 1)) covered[d] = align_update(op, d);
    }
    EACH (i, op->rule->terms.at[1].links) {
        op_link link = op->rule->terms.at[1].links.at[i];
        if (local_reads_neighbours(op, link)) covered[link.dim] = fetch_update(op, link);
    }
    for (int d = 0; d < rank; d++) {
        if (!covered[d]) continue;
        if (!old)
            old =
                ir_dynamic_slice(op->out->builder, op->inputs[0], (ir_values){rank, op->inputs + 2},
                                 ir_shape(op->inputs[1]->type));
        op->inputs[1] = device_keep(op->out, covered[d], d, op->inputs[1], old);
    }
    local_rebuild(op, NULL);
}

/* A small update is whole on every device. A long one at a known place is cut, like a pad's. */
void rule_for_dynamic_update(op_rule *rule) {
    ir_type whole = rule_type(rule, 0), update = rule_type(rule, 1);
    for (int d = 0; d < whole.rank; d++) {
        int factor = rule_factor(rule, FACTOR_PASS, whole.dims[d]);
        rule_link(rule, 0, d, factor);
        rule_link(rule, rule->input_count, d, factor);
        int64_t start = 0, room = whole.dims[d] - update.dims[d];
        bool known = ir_splat_int(rule->node->operands.at[2 + d], &start) && start >= 0;
        if (!room || (known && update.dims[d] > room))
            rule_link_reading(rule, 1, d, factor,
                              (op_window){1, 1, clamp_i64(start, 0, room), 1, false});
    }
    rule->local = local_dynamic_update;
    rule->carries_terms = true;
    rule->whole_inputs = ~0U << 2;
    rule->work = (double)ir_elements(update);
}
