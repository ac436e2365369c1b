/* Lowering of concatenate. Folded into its consumer, it evaluates every part for every element, so
 * one of many parts is stored instead. */
#include "codegen/lower/lower.h"

#include "codegen/kernel_op.h"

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

static ir_value *join_columns(ir_builder *b, ir_values parts, int64_t along, ir_type type) {
    int64_t dims[] = {ir_elements(type) / elements_from(type, along), elements_from(type, along)};
    ir_value **matrices = NEW_ARRAY(b->module->memory, ir_value *, parts.count);
    EACH (i, parts)
        matrices[i] =
            ir_reshape(b, parts.at[i], IR_INTS(dims[0], elements_from(parts.at[i]->type, along)));
    ir_value *joined = build_lowered(b, IR_JOIN_COLUMNS, (ir_values){parts.count, matrices}, NULL,
                                     ir_tensor(type.dtype, (ir_ints){2, dims}));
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

bool lower_concatenate(ir_rewriter *rewriter, const ir_node *node, ir_values parts,
                       ir_value **results) {
    enum { MOST_FOLDED_PARTS = 4, MOST_FOLDED_ELEMENTS = 16 };
    ir_type type = node->results.at[0]->type;
    if (parts.count <= MOST_FOLDED_PARTS || ir_elements(type) <= MOST_FOLDED_ELEMENTS) return false;
    int64_t along = ir_attr(node, CONCATENATE_DIMENSION);
    if (kernel_op_of(target_of(rewriter), IR_JOIN_COLUMNS) && are_columns(parts, along))
        results[0] = join_columns(rewriter->builder, parts, along, type);
    else
        results[0] = write_each_part(rewriter->builder, parts, along, type);
    return true;
}
