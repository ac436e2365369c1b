/* Copying a module for propagation, with some idioms put in forms that move less. */
#include "shard/prepare.h"

#include "ir/passes.h"
#include "ir/query.h"
#include "ir/rewrite.h"
#include "ir/scalar.h"
#include "shard/copied_rows.h"
#include "shard/device.h"
#include "support/integer.h"

enum { MOST_PARTS = 5, MOST_NESTED_JOINS = 3 };

/* Not a roll, which is as large as what it is cut from and so lines up as it is. */
static bool is_worth_parting(const ir_value *x) {
    if (!ir_is(x, IR_CONCATENATE) || x->node->operands.count > MOST_PARTS) return false;
    const ir_value *first = x->node->operands.at[0];
    return !ir_is(first, IR_SLICE) || !ir_type_equal(first->node->operands.at[0]->type, x->type);
}

/* x[starts:limits], taken from the parts if x is a concatenation. An array with its edges repeated
 * has blocks that line up with nothing, while its slices usually line up again. */
static ir_value *slice_of_parts(ir_builder *builder, ir_value *x, ir_dims starts, ir_dims limits,
                                int depth) {
    if (depth == MOST_NESTED_JOINS || !is_worth_parting(x)) {
        ir_dims strides = ir_dims_filled(starts.count, 1);
        return ir_slice(builder, x, ir_dims_view(&starts), ir_dims_view(&limits),
                        ir_dims_view(&strides));
    }
    int dim = (int)ir_attr(x->node, CONCATENATE_DIMENSION), count = 0;
    int64_t start = starts.at[dim], limit = limits.at[dim];
    ir_value *parts[MOST_PARTS];
    EACH (i, x->node->operands) {
        ir_value *part = x->node->operands.at[i];
        starts.at[dim] = max_i64(start, 0);
        limits.at[dim] = min_i64(limit, part->type.dims[dim]);
        if (starts.at[dim] < limits.at[dim])
            parts[count++] = slice_of_parts(builder, part, starts, limits, depth + 1);
        start -= part->type.dims[dim];
        limit -= part->type.dims[dim];
    }
    return ir_concatenate(builder, (ir_values){count, parts}, dim);
}

static ir_value *rewrite_slice(ir_builder *builder, const ir_node *node, ir_value *x) {
    if (!is_worth_parting(x) || !ir_elements(node->results.at[0]->type)) return NULL;
    EACH (d, node->attrs[SLICE_STRIDES])
        if (node->attrs[SLICE_STRIDES].at[d] != 1) return NULL;
    return slice_of_parts(builder, x, ir_dims_of(node->attrs[SLICE_STARTS]),
                          ir_dims_of(node->attrs[SLICE_LIMITS]), 0);
}

/* Whether a scatter writes one window, at a constant place inside its operand. */
static bool find_only_window(const ir_node *node, ir_dims *starts, ir_dims *sizes) {
    const ir_ints *attrs = node->attrs;
    const ir_value *indices = node->operands.at[1];
    ir_type whole = node->operands.at[0]->type, update = node->operands.at[2]->type;
    const char *splat = ir_splat_element(indices);
    if (update.rank != attrs[INDEXING_WINDOW_DIMS].count || attrs[INDEXING_OPERAND_BATCH].count ||
        !(splat || ir_is(indices, IR_CONSTANT)))
        return false;
    *starts = *sizes = ir_dims_filled(whole.rank, 0);
    wf_dtype dtype = indices->type.dtype;
    EACH (c, attrs[INDEXING_INDEX_MAP])
        starts->at[attrs[INDEXING_INDEX_MAP].at[c]] = scalar_to_int(
            dtype, splat ? splat : (const char *)indices->node->data + c * dtype_size(dtype));
    for (int d = 0, next = 0; d < whole.rank; d++) {
        sizes->at[d] =
            ir_ints_find(attrs[INDEXING_COLLAPSED_DIMS], d) < 0 ? update.dims[next++] : 1;
        if (starts->at[d] < 0 || starts->at[d] > whole.dims[d] - sizes->at[d]) return false;
    }
    return true;
}

/* x.at[1:-1].set(y) comes as a scatter, whose windows cannot be cut. An update's can. */
static ir_value *rewrite_scatter(ir_builder *builder, const ir_node *node, ir_values operands) {
    const ir_region *region = node->regions[0];
    ir_dims starts, sizes;
    if (node->results.count != 1 || !find_only_window(node, &starts, &sizes)) return NULL;
    bool overwrites = region->results.at[0] == region->parameters.at[1];
    ir_op combiner = ir_combiner_op(region);
    if (!overwrites && combiner == IR_OP_COUNT) return NULL;
    ir_value *x = operands.at[0], *places[WF_MAX_RANK];
    ir_value *update = ir_reshape(builder, operands.at[2], ir_dims_view(&sizes));
    ir_dims limits = starts;
    EACH (d, starts) {
        places[d] = ir_fill_int(builder, ir_tensor(WF_I64, IR_NO_INTS), starts.at[d]);
        limits.at[d] += sizes.at[d];
    }
    if (!overwrites)
        update = ir_binary(builder, combiner,
                           slice_of_parts(builder, x, starts, limits, MOST_NESTED_JOINS), update);
    return ir_dynamic_update_slice(builder, x, update, (ir_values){starts.count, places});
}

/* Moves a pad into the attributes of the window op that reads it, so that no padded array has to
 * be laid out. `first` is the attribute of low padding, which high padding and dilation follow, and
 * `dims` has the operand's dimension for each of their items. */
static ir_value *absorb_pad(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                            int first, ir_ints dims) {
    arena *memory = rewriter->builder->module->memory;
    const ir_node *pad = operands.at[0]->node;
    if (!ir_elements(pad->operands.at[0]->type)) return NULL;
    ir_dims changed[PAD_ATTRS];
    ir_ints *attrs = COPY_ARRAY(memory, ir_ints, node->attrs, ir_ops[node->op].attrs);
    for (int a = 0; a < PAD_ATTRS; a++) {
        changed[a] = ir_dims_of(attrs[first + a]);
        attrs[first + a] = ir_dims_view(&changed[a]);
    }
    EACH (d, pad->attrs[PAD_LOW]) {
        bool padded = false;
        for (int a = 0; a < PAD_ATTRS; a++) padded |= pad->attrs[a].at[d] != 0;
        int item = ir_ints_find(dims, d);
        for (int a = 0; padded && a < PAD_ATTRS; a++) {
            if (item < 0 || changed[a].at[item] != (a == PAD_INTERIOR)) return NULL;
            changed[a].at[item] += pad->attrs[a].at[d];
        }
    }
    ir_node direct = *node;
    direct.attrs = attrs;
    return ir_rewrite_node(rewriter, &direct, IR_VALUES(pad->operands.at[0], operands.at[1]))
        ->results.at[0];
}

static ir_value *rewrite_windows(ir_rewriter *rewriter, const ir_node *node, ir_values operands) {
    if (operands.count != 2 || !ir_is(operands.at[0], IR_PAD)) return NULL;
    const ir_value *padding = operands.at[0]->node->operands.at[1];
    if (node->op == IR_REDUCE_WINDOW) {
        ir_dims all = ir_dims_range(0, operands.at[0]->type.rank);
        if (padding != operands.at[1]) return NULL;
        return absorb_pad(rewriter, node, operands, WINDOW_PAD_LOW, ir_dims_view(&all));
    }
    ir_ints dims = node->attrs[CONVOLUTION_INPUT_DIMS];
    if (!is_zero_bytes(padding)) return NULL;
    return absorb_pad(rewriter, node, operands, CONVOLUTION_PAD_LOW,
                      (ir_ints){dims.count - 2, dims.at + 2});
}

static const ir_sharding *const *copy_shardings(arena *memory, const ir_sharding *const *shardings,
                                                int count) {
    return shardings ? COPY_ARRAY(memory, const ir_sharding *, shardings, count) : NULL;
}

static ir_value *constrained(ir_builder *builder, ir_value *x, const ir_sharding *sharding) {
    ir_spmd *spmd = NEW(builder->module->memory, ir_spmd);
    spmd->mesh = sharding->mesh;
    spmd->result_shardings = copy_shardings(builder->module->memory, &sharding, 1);
    ir_request constraint = {IR_CONSTRAINT, IR_VALUES(x), .spmd = spmd};
    return ir_build(builder, &constraint)->results.at[0];
}

static bool prepare_node(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                         ir_value **results) {
    ir_builder *builder = rewriter->builder;
    arena *memory = builder->module->memory;
    ir_value *other_form = NULL;
    if (node->op == IR_SLICE) other_form = rewrite_slice(builder, node, operands.at[0]);
    if (node->op == IR_SCATTER) other_form = rewrite_scatter(builder, node, operands);
    if (node->op == IR_REDUCE_WINDOW || node->op == IR_CONVOLUTION)
        other_form = rewrite_windows(rewriter, node, operands);
    ir_node *copy = other_form ? NULL : ir_rewrite_node(rewriter, node, operands);
    if (copy && ir_class_of(node) == CLASS_SHARDING) {
        ir_spmd *spmd = COPY_ARRAY(memory, ir_spmd, node->spmd, 1);
        spmd->operand_shardings = copy_shardings(memory, spmd->operand_shardings, operands.count);
        spmd->result_shardings =
            copy_shardings(memory, spmd->result_shardings, node->results.count);
        copy->spmd = spmd;
    }
    EACH (i, node->results) {
        const ir_sharding *given = node->results.at[i]->sharding;
        results[i] = copy ? copy->results.at[i] : other_form;
        if (given && given->rank && ir_class_of(node) != CLASS_SHARDING)
            results[i] = constrained(builder, results[i], given);
    }
    return true;
}

static bool reread_row(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                       ir_value **results) {
    if (node->op != IR_DYNAMIC_SLICE) return false;
    results[0] = reread_copied_row(rewriter, node, operands);
    *(bool *)rewriter->user |= results[0] != NULL;
    return results[0];
}

ir_module *prepare_for_sharding(const ir_module *module) {
    bool found_copies = false;
    const ir_module *reread = ir_rewrite(module, reread_row, &found_copies);
    if (found_copies) module = ir_simplify(ir_canonicalize(reread));
    return ir_canonicalize(ir_rewrite(module, prepare_node, NULL));
}
