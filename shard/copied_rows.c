/* Finding the stacks that a loop fills with another array's rows. */
#include "shard/copied_rows.h"

#include "ir/query.h"

enum { MOST_STEPS = 6 };

/* What is done to a row between its reading and its writing, the last step first. */
typedef struct {
    int count;
    const ir_node *at[MOST_STEPS];
} row_steps;

static bool is_number(const ir_value *value, int64_t expected) {
    int64_t number;
    return ir_splat_int(value, &number) && number == expected;
}

/* Whether it is 0, 1, 2... in the body of the loop. */
static bool counts_steps(const ir_node *loop, const ir_value *value) {
    const ir_region *body = loop->regions[1];
    if (value->node || value->region != body) return false;
    const ir_value *next = body->results.at[value->index];
    return is_number(loop->operands.at[value->index], 0) && ir_is(next, IR_ADD) &&
           next->node->operands.at[0] == value && is_number(next->node->operands.at[1], 1);
}

/* Whether it takes each value below `count` in turn, rising or falling. A reversed scan has
 * count - 1 - step, with the subtractions in either order. */
static bool visits_every_row(const ir_node *loop, const ir_value *index, int64_t count) {
    if (ir_trip_count(loop) != count) return false;
    if (!ir_is(index, IR_SUBTRACT)) return counts_steps(loop, index);
    ir_value *const *sides = index->node->operands.at;
    if (!is_number(sides[1], 1) || !ir_is(sides[0], IR_SUBTRACT))
        return is_number(sides[0], count - 1) && counts_steps(loop, sides[1]);
    sides = sides[0]->node->operands.at;
    return is_number(sides[0], count) && counts_steps(loop, sides[1]);
}

static bool is_row_of(ir_type row, ir_type stack) {
    for (int d = 1; d < row.rank; d++)
        if (row.dims[d] != stack.dims[d]) return false;
    return row.rank && row.dims[0] == 1;
}

/* The update by which a loop gives each row of the value, in turn; or NULL. */
static const ir_node *row_writer(const ir_value *stack) {
    if (!ir_is(stack, IR_WHILE) || stack->sharding) return NULL;
    const ir_node *loop = stack->node;
    const ir_value *written = loop->regions[1]->results.at[stack->index];
    if (!ir_is(written, IR_DYNAMIC_UPDATE_SLICE)) return NULL;
    ir_value *const *operands = written->node->operands.at;
    bool fills = operands[0] == loop->regions[1]->parameters.at[stack->index] &&
                 is_row_of(operands[1]->type, stack->type) &&
                 visits_every_row(loop, operands[2], stack->type.dims[0]);
    return fills ? written->node : NULL;
}

/* The array from outside the loop whose row, after the steps, is what the update writes. */
static const ir_value *find_original(const ir_value *stack, const ir_node *update,
                                     row_steps *steps) {
    const ir_value *row = update->operands.at[1];
    while (ir_is(row, IR_RESHAPE) || ir_is(row, IR_TRANSPOSE) || ir_is(row, IR_CONVERT)) {
        if (steps->count == MOST_STEPS || row->sharding) return NULL;
        steps->at[steps->count++] = row->node;
        row = row->node->operands.at[0];
    }
    if (!ir_is(row, IR_DYNAMIC_SLICE)) return NULL;
    const ir_value *original = row->node->operands.at[0];
    bool is_copy = original->region->depth <= stack->region->depth &&
                   is_row_of(row->type, original->type) &&
                   original->type.dims[0] == stack->type.dims[0] &&
                   row->node->operands.at[1] == update->operands.at[2];
    return is_copy ? original : NULL;
}

ir_value *reread_copied_row(ir_rewriter *rewriter, const ir_node *slice, ir_values operands) {
    const ir_value *stack = slice->operands.at[0];
    const ir_node *update = row_writer(stack);
    if (!update || !is_row_of(slice->results.at[0]->type, stack->type)) return NULL;
    row_steps steps = {0};
    const ir_value *original = find_original(stack, update, &steps);
    if (!original) return NULL;

    ir_value *starts[WF_MAX_RANK] = {operands.at[1]};
    ir_value *zero = ir_fill_int(rewriter->builder, starts[0]->type, 0);
    for (int d = 1; d < original->type.rank; d++) starts[d] = zero;
    ir_dims sizes = ir_dims_of(ir_shape(original->type));
    sizes.at[0] = 1;
    ir_value *row = ir_dynamic_slice(rewriter->builder, rewriter->map[original->id],
                                     (ir_values){sizes.count, starts}, ir_dims_view(&sizes));
    while (steps.count--)
        row = ir_rewrite_node(rewriter, steps.at[steps.count], IR_VALUES(row))->results.at[0];
    return row;
}
