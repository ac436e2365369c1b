/* One element of each row, picked as a loss picks its label, or put into zeros as its gradient is.
 */
#include "tests/random/generator.h"

/* The two spellings: with batching dimensions, or with pairs of a row and a column. */
static ir_ints *indexing_attrs(generator *random, bool has_pairs) {
    static const int64_t both[] = {0, 1};
    ir_ints first = {1, both}, second = {1, both + 1}, all = {2, both};
    ir_ints *attrs = NEW_ARRAY(random->memory, ir_ints, GATHER_ATTRS + SCATTER_ATTRS);
    attrs[INDEXING_COLLAPSED_DIMS] = attrs[INDEXING_INDEX_MAP] = has_pairs ? all : second;
    if (!has_pairs) attrs[INDEXING_OPERAND_BATCH] = attrs[INDEXING_INDICES_BATCH] = first;
    attrs[INDEXING_VECTOR_DIM] = second;
    return attrs;
}

ir_value *step_pick(generator *random) {
    ir_builder *b = random->builder;
    int64_t rows = between(random, 2, 9), columns = between(random, 40, 100);
    ir_value *x = tamed(random, pick(random, KIND_REAL, 0), 3);
    if (!ir_elements(x->type) || dtype_is_narrow(x->type.dtype)) return NULL;
    ir_type type = ir_tensor(x->type.dtype, IR_INTS(rows, columns));
    ir_value *indices = new_indices(random, ir_tensor(WF_I32, IR_INTS(rows, 1)), columns);
    bool has_pairs = chance(random, 50);
    if (has_pairs) indices = ir_concatenate(b, IR_VALUES(ir_iota(b, indices->type, 0), indices), 1);
    ir_ints *attrs = indexing_attrs(random, has_pairs);
    if (chance(random, 50)) {
        static const int64_t ones[] = {1, 1};
        attrs[GATHER_SLICE_SIZES] = (ir_ints){2, ones};
        x = fitted(random, x, ir_shape(type));
        x = ir_binary(b, IR_MAXIMUM, x, tamed(random, pick_typed(random, type), 3));
        return bounded(random,
                       build_op(random, IR_GATHER, IR_VALUES(x, indices), attrs, NULL).at[0], 3);
    }
    ir_values operands = IR_VALUES(ir_fill_int(b, type, below(random, 2)), indices,
                                   fitted(random, x, IR_INTS(rows)));
    ir_region *region = ir_combiner(b, ONE_OF(random, ir_op, IR_ADD, IR_MAXIMUM), type.dtype);
    return bounded(random, build_op(random, IR_SCATTER, operands, attrs, region).at[0], 4);
}
