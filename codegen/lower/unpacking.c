/* Finds vectors in which an operand can be unpacked with plain loads. No format is known here: each
 * way of laying lanes on the operand is tried, by following the indices back to memory. */
#include "codegen/lower/unpacking.h"

#include "codegen/element/layout.h"
#include "codegen/math/elementwise.h"
#include "support/integer.h"

#include <string.h>

enum {
    MOST_LANES = 16,      /* of bytes, which fill the smallest register */
    MOST_INTERLEAVED = 8, /* as nibbles are in a word */
    LONGEST_PERIOD = 256, /* elements, as in GGUF's largest blocks */
    MOST_VISITS = 400,    /* to nodes, for one vector */
    MOST_OP_COST = 8,     /* of one that is applied to every element */
    MOST_TABLE_ELEMENTS = 256,
};

typedef struct {
    index_space space;
    const ir_region *region; /* whose ops may be done in the kernel; NULL for any */
    affine lane;
    int visits;
    bool fails;          /* a load is not plain, or an op is dear */
    bool varies_by_step; /* the next vector might take another part of a concatenation */
    bool reads_narrow;   /* a vector of narrow elements is loaded */
    int64_t elements;    /* of the operand */
} probe;

static bool varies_by_lane(const affine *index, int rank) {
    for (int d = 0; d < rank; d++)
        if (affine_varies_by_lane(index[d])) return true;
    return false;
}

/* Whether x has narrow elements, or words of several, for each of the operand's. */
static bool is_narrow(const ir_value *x, int64_t operand_elements) {
    int64_t elements = ir_elements(x->type);
    if (elements < operand_elements / MOST_INTERLEAVED) return false;
    return dtype_size(x->type.dtype) < 4 ||
           (dtype_is(x->type.dtype, KIND_INTEGER) && elements < operand_elements);
}

static void visit_array(probe *p, const ir_value *x, const affine *index) {
    affine offset = affine_flatten(&p->space, ir_shape(x->type), index);
    if (!affine_varies_by_lane(offset)) return;
    p->fails |= affine_varies_by_lane(affine_add_scaled(&p->space, offset, p->lane, -1));
    /* The ops that follow a contraction are better done as it finishes. */
    p->fails |= ir_is(x, IR_CONTRACT);
    p->reads_narrow |= is_narrow(x, p->elements);
}

static void visit(probe *p, const ir_value *x, const affine *index);

static void visit_concatenation(probe *p, const ir_node *node, const affine *index) {
    int64_t along = ir_attr(node, CONCATENATE_DIMENSION);
    affine inner[WF_MAX_RANK];
    memcpy(inner, index, (size_t)node->results.at[0]->type.rank * sizeof *inner);
    EACH (i, node->operands) {
        int64_t size = node->operands.at[i]->type.dims[along];
        interval range = affine_range(inner[along]);
        if (range.high >= 0 && range.low < size) {
            bool is_partly_inside = range.low < 0 || range.high >= size;
            p->fails |= is_partly_inside && affine_varies_by_lane(inner[along]);
            p->varies_by_step |= is_partly_inside;
            visit(p, node->operands.at[i], inner);
        }
        inner[along].constant -= size;
    }
}

/* Whether a gather takes single elements from a short vector, as from a book of codes. */
static bool is_lookup(const ir_node *node) {
    if (node->op != IR_GATHER) return false;
    ir_type book = node->operands.at[0]->type, result = node->results.at[0]->type;
    return book.rank == 1 && book.dims[0] <= MOST_TABLE_ELEMENTS &&
           ir_elements(node->operands.at[1]->type) == ir_elements(result);
}

static void visit(probe *p, const ir_value *x, const affine *index) {
    p->fails |= ++p->visits > MOST_VISITS;
    if (p->fails || ir_elements(x->type) == 1 || ir_is(x, IR_IOTA)) return;
    const ir_node *node = x->node;
    affine inner[WF_MAX_RANK];
    bool is_made_here = node && (!p->region || x->region == p->region);
    if (node && layout_operand_index(&p->space, node, index, inner)) {
        visit(p, node->operands.at[0], inner);
    } else if (ir_is(x, IR_DYNAMIC_SLICE) || ir_is(x, IR_CONVERT)) {
        visit(p, node->operands.at[0], index);
    } else if (is_made_here && node->op == IR_CONCATENATE) {
        visit_concatenation(p, node, index);
    } else if (is_made_here && is_lookup(node)) {
        const ir_value *codes = node->operands.at[1];
        affine_reshape(&p->space, ir_shape(x->type), index, ir_shape(codes->type), inner);
        visit(p, codes, inner);
    } else if (is_made_here && ir_class_of(node) == CLASS_ELEMENTWISE) {
        p->fails |= elementwise_cost(node) > MOST_OP_COST && varies_by_lane(index, x->type.rank);
        EACH (i, node->operands) visit(p, node->operands.at[i], index);
    } else {
        visit_array(p, x, index);
    }
}

typedef enum { UNFIT, FITS, FITS_WITHOUT_TESTS } fit;

/* Tries each vector of a period, which lies along the depth or else along the free dimensions. */
static fit try_unpacking(const contraction_operand *operand, const ir_builder *builder,
                         const codegen_target *target, unpacking how) {
    ir_type type = operand->value->type;
    int first_contracted = operand->batch_rank + operand->free_rank;
    int first = how.is_along_depth ? first_contracted : operand->batch_rank;
    int end = how.is_along_depth ? type.rank : first_contracted;
    int64_t length = how.is_along_depth ? operand->depth : operand->free;
    if (how.is_along_depth ? length % how.period : length < how.period) return UNFIT;

    arena *scratch = arena_child(builder->module->memory);
    probe p = {{.k = k_create(scratch, target)}, builder->region, .elements = ir_elements(type)};
    /* What was lifted out of a loop is unpacked once, if the wide copy stays in cache. */
    if (ir_bytes(type) > target->costs.tile.streamed_panels_bytes) p.region = NULL;
    p.lane = affine_lane(&p.space, how.lanes);
    affine index[WF_MAX_RANK];
    for (int d = 0; d < type.rank; d++)
        index[d] = affine_of(&p.space, k_unknown(p.space.k, d), (interval){0, type.dims[d] - 1});
    affine step = affine_of(&p.space, k_unknown(p.space.k, type.rank),
                            (interval){0, length / how.period - 1});
    int atoms = p.space.atom_count;
    for (int64_t v = 0; v < how.period / how.lanes && !p.fails; v++) {
        int64_t start = v / how.interleaved * how.interleaved * how.lanes + v % how.interleaved;
        affine position = affine_add_scaled(
            &p.space, affine_scale(&p.space, step, how.period, start), p.lane, how.interleaved);
        affine_unflatten(&p.space, position, (ir_ints){end - first, type.dims + first},
                         index + first);
        p.visits = 0;
        visit(&p, operand->value, index);
    }
    bool divides = p.space.atom_count > atoms;
    arena_release(scratch);
    if (p.fails || !p.reads_narrow) return UNFIT;
    return divides || p.varies_by_step ? FITS : FITS_WITHOUT_TESTS;
}

/* Takes the shortest period whose steps need no division or test, or failing that the shortest. */
static bool find_period(contraction_operand *operand, const ir_builder *builder,
                        const codegen_target *target, unpacking how) {
    how.period = (int64_t)how.lanes * how.interleaved;
    for (; how.period <= LONGEST_PERIOD; how.period *= 2) {
        fit found = try_unpacking(operand, builder, target, how);
        if (found == FITS_WITHOUT_TESTS || (found == FITS && !operand->unpacking.lanes))
            operand->unpacking = how;
        if (found == FITS_WITHOUT_TESTS) break;
    }
    return operand->unpacking.lanes;
}

/* A quick test that rules out most operands. It gives up after `visits` nodes. */
static bool comes_from_narrow(const ir_value *x, int64_t operand_elements, int *visits) {
    if (--*visits < 0 || ir_elements(x->type) < operand_elements / MOST_INTERLEAVED) return false;
    const ir_node *node = x->node;
    if (is_narrow(x, operand_elements) && x->type.dtype != WF_BOOL) return true;
    if (!node || (ir_class_of(node) != CLASS_ELEMENTWISE && ir_class_of(node) != CLASS_LAYOUT))
        return false;
    EACH (i, node->operands)
        if (comes_from_narrow(node->operands.at[i], operand_elements, visits)) return true;
    return false;
}

void find_unpacking(contraction_operand *operand, const ir_builder *builder,
                    const codegen_target *target) {
    int visits = MOST_VISITS;
    if (!target_has(target, HAS_SIMD) ||
        !comes_from_narrow(operand->value, ir_elements(operand->value->type), &visits))
        return;
    for (int lanes = MOST_LANES; lanes >= MOST_LANES / 4; lanes /= 2) {
        for (int interleaved = 1; interleaved <= MOST_INTERLEAVED; interleaved *= 2)
            if (find_period(operand, builder, target, (unpacking){lanes, interleaved, 0, true}))
                return;
        if (find_period(operand, builder, target, (unpacking){lanes, 1, 0, false})) return;
    }
}

ir_value *in_unpacked_order(ir_builder *b, ir_value *x, unpacking how) {
    if (how.interleaved <= 1) return x;
    ir_type type = x->type;
    int64_t depth = type.dims[type.rank - 1], run = (int64_t)how.lanes * how.interleaved;
    x = ir_reshape(b, x,
                   IR_INTS(ir_elements(type) / depth, depth / run, how.lanes, how.interleaved));
    return ir_reshape(b, ir_transpose(b, x, IR_INTS(0, 1, 3, 2)), ir_shape(type));
}
