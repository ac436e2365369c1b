/* The pass, and its small expansions: bitcasts, random bits, select_and_scatter, and the complex
 * collectives that cannot work on each part alone. */
#include "ir/expand/expand.h"

#include "ir/expand/spectral.h"
#include "ir/passes.h"
#include "ir/query.h"
#include "ir/threefry.h"

static ir_value *shifted(ir_builder *builder, ir_op shift, ir_value *x, int64_t bits) {
    return bits ? ir_binary(builder, shift, x, ir_fill_int(builder, x->type, bits)) : x;
}

/* Both take and give unsigned integers, least significant first. */
static ir_value *split_words(ir_builder *builder, ir_value *x, wf_dtype narrow) {
    int64_t count = ir_elements(x->type), pieces = dtype_bits(x->type.dtype) / dtype_bits(narrow);
    x = ir_broadcast(builder, ir_reshape(builder, x, IR_INTS(count)), IR_INTS(count, pieces),
                     IR_INTS(0));
    ir_value *width = ir_fill_int(builder, x->type, dtype_bits(narrow));
    ir_value *bits = ir_binary(builder, IR_MULTIPLY, ir_iota(builder, x->type, 1), width);
    x = ir_binary(builder, IR_SHIFT_RIGHT_LOGICAL, x, bits);
    if (narrow == WF_BOOL) x = ir_binary(builder, IR_AND, x, ir_fill_int(builder, x->type, 1));
    return ir_convert(builder, x, narrow);
}

static ir_value *join_words(ir_builder *builder, ir_value *x, wf_dtype wide) {
    int64_t bits = dtype_bits(x->type.dtype), pieces = dtype_bits(wide) / bits;
    x = ir_reshape(builder, x, IR_INTS(ir_elements(x->type) / pieces, pieces));
    ir_value *whole = NULL;
    for (int64_t i = 0; i < pieces; i++) {
        ir_value *piece = ir_convert(builder, ir_slice_along(builder, x, 1, i, i + 1), wide);
        piece = shifted(builder, IR_SHIFT_LEFT, piece, bits * i);
        whole = i ? ir_binary(builder, IR_OR, whole, piece) : piece;
    }
    return whole;
}

/* The same bytes as another type, whatever the two shapes. */
static ir_value *reinterpret(ir_builder *builder, ir_value *x, ir_type type) {
    if (is_complex(x)) x = interleave(builder, parts_of(builder, x));
    wf_dtype part = dtype_part(type.dtype), words = dtype_unsigned_like(part);
    x = ir_bitcast(builder, x, dtype_unsigned_like(x->type.dtype));
    if (dtype_bits(words) < dtype_bits(x->type.dtype)) x = split_words(builder, x, words);
    if (dtype_bits(words) > dtype_bits(x->type.dtype)) x = join_words(builder, x, words);
    x = ir_bitcast(builder, x, part);
    if (part == type.dtype) return ir_reshape(builder, x, ir_shape(type));
    return join_parts(builder, deinterleave(builder, x, ir_shape(type)));
}

static void expand_bitcast(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                           ir_value **results) {
    results[0] = reinterpret(rewriter->builder, operands.at[0], node->results.at[0]->type);
}

static void halves_of(ir_builder *builder, ir_value *x, ir_value *halves[2]) {
    for (int i = 0; i < 2; i++)
        halves[i] =
            ir_convert(builder, shifted(builder, IR_SHIFT_RIGHT_LOGICAL, x, 32 * i), WF_U32);
}

static void expand_random_bits(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                               ir_value **results) {
    ir_builder *builder = rewriter->builder;
    ir_type type = node->results.at[1]->type;
    ir_random_layout layout = ir_layout_random_bits(type);
    int64_t count = layout.outer * layout.blocks * layout.inner;
    ir_value *state[2], *key[2], *words[2];
    for (int i = 0; i < 2; i++)
        state[i] = ir_broadcast(builder, ir_slice_along(builder, operands.at[0], 0, i, i + 1),
                                IR_INTS(count), IR_INTS(0));
    ir_value *counters = ir_binary(builder, IR_ADD, state[1], ir_iota(builder, state[1]->type, 0));
    halves_of(builder, state[0], key);
    halves_of(builder, counters, words);
    ir_threefry(builder, key, words);

    for (int i = 0; i < 2; i++)
        words[i] =
            ir_reshape(builder, ir_convert(builder, words[i], dtype_unsigned_like(type.dtype)),
                       IR_INTS(layout.outer, layout.blocks, 1, layout.inner));
    ir_value *bits = layout.words == 2 ? ir_concatenate(builder, (ir_values){2, words}, 2)
                                       : ir_binary(builder, IR_OR, words[0],
                                                   shifted(builder, IR_SHIFT_LEFT, words[1], 32));
    bits = ir_reshape(builder, bits,
                      IR_INTS(layout.outer, layout.blocks * layout.words, layout.inner));
    bits = ir_reshape(builder, ir_slice_along(builder, bits, 1, 0, layout.length), ir_shape(type));
    ir_value *advance = ir_constant(builder, operands.at[0]->type, (int64_t[]){0, count});
    results[0] = ir_binary(builder, IR_ADD, operands.at[0], advance);
    results[1] = ir_bitcast(builder, bits, type.dtype);
}

/* Of two (element, position) pairs, the one that `select` prefers. It always sees the earlier one
 * first, so the order of the reduction does not matter. A position of -1 marks padding. */
static ir_region *window_chooser(ir_rewriter *rewriter, const ir_region *select, ir_type position) {
    ir_builder *builder = rewriter->builder;
    ir_begin_region(builder);
    ir_value *given[2][2], *ordered[2][2], *chosen[2];
    for (int side = 0; side < 2; side++) {
        given[side][0] = ir_parameter(builder, select->parameters.at[0]->type);
        given[side][1] = ir_parameter(builder, position);
    }
    ir_value *in_order = ir_compare(builder, IR_LT, given[0][1], given[1][1]);
    for (int side = 0; side < 2; side++)
        for (int i = 0; i < 2; i++)
            ordered[side][i] = ir_select(builder, in_order, given[side][i], given[!side][i]);
    ir_value *keeps =
        ir_rewrite_inline(rewriter, select, IR_VALUES(ordered[0][0], ordered[1][0])).at[0];
    ir_value *is_real =
        ir_compare(builder, IR_GE, ordered[0][1], ir_fill_int(builder, position, 0));
    keeps = ir_binary(builder, IR_AND, keeps, is_real);
    for (int i = 0; i < 2; i++) chosen[i] = ir_select(builder, keeps, ordered[0][i], ordered[1][i]);
    return ir_end_region(builder, (ir_values){2, chosen});
}

/* A reduce_window finds each window's chosen position, and a scatter sends the source there. */
static void expand_select_and_scatter(ir_rewriter *rewriter, const ir_node *node,
                                      ir_values operands, ir_value **results) {
    ir_builder *builder = rewriter->builder;
    ir_value *x = operands.at[0], *source = operands.at[1], *initial = operands.at[2];
    int64_t count = ir_elements(x->type), windows = ir_elements(source->type);
    ir_type position = ir_tensor(count > INT32_MAX ? WF_I64 : WF_I32, IR_NO_INTS);
    ir_value *positions = ir_iota(builder, ir_tensor(position.dtype, IR_INTS(count)), 0);
    positions = ir_reshape(builder, positions, ir_shape(x->type));
    ir_value *nowhere = ir_fill_int(builder, position, -1);
    ir_region *chooser = window_chooser(rewriter, node->regions[0], position);
    ir_request choose = {IR_REDUCE_WINDOW, IR_VALUES(x, positions, initial, nowhere), node->attrs,
                         .region_count = 1, .regions = &chooser};
    ir_value *chosen =
        ir_reshape(builder, ir_build(builder, &choose)->results.at[1], IR_INTS(windows));

    ir_value *start = ir_broadcast(builder, initial, IR_INTS(count), IR_NO_INTS);
    ir_value *updates = ir_reshape(builder, source, IR_INTS(windows));
    ir_region *combiner = ir_rewrite_region(rewriter, node->regions[1]);
    ir_ints indexing[SCATTER_ATTRS] = {[INDEXING_COLLAPSED_DIMS] = IR_INTS(0),
                                       [INDEXING_INDEX_MAP] = IR_INTS(0),
                                       [INDEXING_VECTOR_DIM] = IR_INTS(1)};
    ir_request scatter = {IR_SCATTER, IR_VALUES(start, chosen, updates), indexing,
                          .region_count = 1, .regions = &combiner};
    ir_value *flat = count ? ir_build(builder, &scatter)->results.at[0] : start;
    results[0] = ir_reshape(builder, flat, ir_shape(x->type));
}

/* Brings every member's elements to the device that needs them, and reduces them there. */
static void expand_complex_collective(ir_rewriter *rewriter, const ir_node *node,
                                      ir_values operands, ir_value **results) {
    ir_builder *builder = rewriter->builder;
    ir_op combiner = ir_combiner_op(node->regions[0]);
    if (combiner == IR_OP_COUNT)
        ir_raise(node->location, WF_ERROR_UNSUPPORTED,
                 "%s of complex numbers must add, multiply, or take the maximum or minimum",
                 ir_ops[node->op].name);
    bool scatters = node->op == IR_REDUCE_SCATTER;
    int64_t split = scatters ? 1 + ir_attr(node, COLLECTIVE_DIMENSION) : 0;
    EACH (i, operands) {
        ir_dims stacked = ir_dims_filled(1, 1);
        EACH (d, ir_shape(operands.at[i]->type))
            ir_dims_push(&stacked, operands.at[i]->type.dims[d]);
        ir_request exchange = {
            scatters ? IR_ALL_TO_ALL : IR_ALL_GATHER,
            IR_VALUES(ir_reshape(builder, operands.at[i], ir_dims_view(&stacked))),
            (ir_ints[]){IR_INTS(split), IR_INTS(0)}, .spmd = node->spmd};
        results[i] =
            ir_reduce(builder, combiner, ir_build(builder, &exchange)->results.at[0], IR_INTS(0));
    }
}

static bool touches_complex(const ir_node *node) {
    return any_complex(node->operands) || any_complex(node->results);
}

static expansion *expansion_of(const ir_node *node) {
    switch (node->op) {
    case IR_BITCAST: return touches_complex(node) ? expand_bitcast : NULL;
    case IR_BITCAST_RESIZE: return expand_bitcast;
    case IR_RANDOM_BITS: return expand_random_bits;
    case IR_SELECT_AND_SCATTER: return expand_select_and_scatter;
    case IR_FFT: return expand_fft;
    case IR_TRIANGULAR_SOLVE:
    case IR_CHOLESKY:
    case IR_LU:
    case IR_QR:
    case IR_REFLECT: return expand_factorization;
    case IR_TRIDIAGONAL_SOLVE: return expand_tridiagonal_solve;
    case IR_EIGH: return expand_eigh;
    case IR_SVD: return expand_svd;
    case IR_ALL_REDUCE:
    case IR_REDUCE_SCATTER:
        return touches_complex(node) && ir_combiner_op(node->regions[0]) != IR_ADD
                   ? expand_complex_collective
                   : NULL;
    default: return NULL;
    }
}

/* The rewriter's `user`. */
typedef struct {
    ir_rule *keep;
    void *user;
} exceptions;

static bool is_kept(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                    ir_value **results) {
    const exceptions *given = rewriter->user;
    if (!given->keep) return false;
    /* The rule has a `user` of its own, so any region that it rewrites is copied as it is. */
    ir_rewriter own = {rewriter->builder, rewriter->map, NULL, given->user};
    return given->keep(&own, node, operands, results);
}

static bool expand_node(ir_rewriter *rewriter, const ir_node *node, ir_values operands,
                        ir_value **results) {
    expansion *expand = expansion_of(node);
    if (!expand) return false;
    if (!is_kept(rewriter, node, operands, results)) expand(rewriter, node, operands, results);
    return true;
}

typedef struct {
    bool expansions, narrow_values, complex_values;
} findings;

static void survey(const ir_region *region, findings *found) {
    found->complex_values |= any_complex(ir_parameters(region));
    found->narrow_values |= any_narrow(ir_parameters(region));
    EACH (n, region->nodes) {
        const ir_node *node = region->nodes.at[n];
        found->expansions |= expansion_of(node) != NULL;
        found->complex_values |= any_complex(node->results);
        found->narrow_values |= any_narrow(node->results);
        for (int i = 0; i < node->region_count; i++) survey(node->regions[i], found);
    }
}

ir_module *ir_expand_except(const ir_module *module, ir_rule *keep, void *user) {
    findings found = {0};
    survey(module->main, &found);
    ir_module *expanded = found.expansions ? ir_rewrite(drop_unused_vectors(module), expand_node,
                                                        &(exceptions){keep, user})
                                           : (ir_module *)module;
    if (found.narrow_values) expanded = encode_narrow_values(expanded);
    return found.complex_values ? split_complex(expanded) : expanded;
}

ir_module *ir_expand(const ir_module *module) {
    return ir_expand_except(module, NULL, NULL);
}
