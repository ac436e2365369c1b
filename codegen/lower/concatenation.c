/* Lowering of concatenate. Folded into its consumer, it evaluates every part for every element, so
 * one of many parts is stored instead. */
#include "codegen/lower/lower.h"

#include "codegen/kernel_op.h"

enum { MOST_FOLDED_PARTS = 4, MOST_FOLDED_ELEMENTS = 16 };

static int64_t elements_from(ir_type type, int64_t dimension) {
    return ir_elements((ir_type){type.dtype, type.rank - (int)dimension, type.dims + dimension});
}

/* Whether the parts are so narrow that writing each by itself would fill no vector. */
static bool are_columns(ir_values parts, int64_t along) {
    enum { WIDEST = 8, FEWEST_ROWS = 16 /* that a kernel may take at once */, MOST_PARTS = 1024 };
    EACH (i, parts)
        if (elements_from(parts.at[i]->type, along) > WIDEST || !ir_elements(parts.at[i]->type))
            return false;
    ir_type type = parts.at[0]->type;
    return parts.count <= MOST_PARTS &&
           ir_elements(type) / elements_from(type, along) >= FEWEST_ROWS;
}

static ir_value *join_columns(ir_rewriter *rewriter, ir_values parts, int64_t along, ir_type type) {
    ir_builder *b = rewriter->builder;
    int64_t dims[] = {ir_elements(type) / elements_from(type, along), elements_from(type, along)};
    ir_value **matrices = NEW_ARRAY(b->module->memory, ir_value *, parts.count);
    EACH (i, parts)
        matrices[i] =
            ir_reshape(b, parts.at[i], IR_INTS(dims[0], elements_from(parts.at[i]->type, along)));
    ir_value *joined = build_lowered(b, IR_JOIN_COLUMNS, (ir_values){parts.count, matrices}, NULL,
                                     ir_tensor(type.dtype, (ir_ints){2, dims}));
    prepare_for_kernel(rewriter, joined->node, joined->node->operands, &joined);
    return ir_reshape(b, joined, ir_shape(type));
}

ir_value *write_each_part(ir_builder *b, ir_values parts, int64_t along, ir_type type) {
    ir_type scalar = {.dtype = WF_I64};
    ir_value *starts[WF_MAX_RANK];
    for (int d = 0; d < type.rank; d++) starts[d] = ir_fill_int(b, scalar, 0);
    int64_t start = 0;
    ir_value *whole = build_lowered(b, IR_UNDEFINED, (ir_values){0}, NULL, type);
    EACH (i, parts) {
        starts[along] = ir_fill_int(b, scalar, start);
        whole = ir_dynamic_update_slice(b, whole, parts.at[i], (ir_values){type.rank, starts});
        start += parts.at[i]->type.dims[along];
    }
    return whole;
}

static bool is_group_of(const lowering *state, const ir_value *part, const ir_node *whole) {
    return ir_is(part, IR_CONCATENATE) && state->uses[part->id] == 1 &&
           part->region == whole->results.at[0]->region &&
           ir_attr(part->node, CONCATENATE_DIMENSION) == ir_attr(whole, CONCATENATE_DIMENSION);
}

/* JAX stacks many arrays in groups of 16, and each group would be stored and copied again. This
 * gives the new values of the arrays themselves, or none if the node is no such stack. */
static ir_values leaves_of_stack(ir_rewriter *rewriter, const ir_node *node) {
    const ir_value *first = node->operands.at[0];
    if (!is_group_of(rewriter->user, first, node) ||
        first->node->operands.count <= MOST_FOLDED_PARTS)
        return (ir_values){0};
    LIST(ir_value *) leaves = {0};
    EACH (i, node->operands) {
        ir_values group = {1, &node->operands.at[i]};
        if (is_group_of(rewriter->user, group.at[0], node)) group = group.at[0]->node->operands;
        EACH (j, group) {
            if (!ir_type_equal(group.at[j]->type, first->node->operands.at[0]->type))
                return (ir_values){0};
            PUSH(rewriter->builder->module->memory, leaves, group.at[j]);
        }
    }
    return ir_rewrite_values(rewriter, (ir_values){leaves.count, leaves.at});
}

bool lower_concatenate(ir_rewriter *rewriter, const ir_node *node, ir_values parts,
                       ir_value **results) {
    ir_type type = node->results.at[0]->type;
    ir_values leaves = leaves_of_stack(rewriter, node);
    if (leaves.count) parts = leaves;
    if (parts.count <= MOST_FOLDED_PARTS || ir_elements(type) <= MOST_FOLDED_ELEMENTS) return false;
    int64_t along = ir_attr(node, CONCATENATE_DIMENSION);
    if (kernel_op_of(target_of(rewriter), IR_JOIN_COLUMNS) && are_columns(parts, along))
        results[0] = join_columns(rewriter, parts, along, type);
    else
        results[0] = write_each_part(rewriter->builder, parts, along, type);
    return true;
}
