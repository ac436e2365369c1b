/* Elementwise ops on values in registers, in vectors where that pays. */
#include "codegen/registers/writer.h"

#include "codegen/fuse/passes.h"
#include "codegen/math/elementwise.h"
#include "support/integer.h"

#include <string.h>

/* From so many lanes on, an array's elements stay together whatever that costs the op at hand. */
enum { LANES_ALWAYS_PACKED = 4 };

/* One vector's worth of an operation's work. */
typedef struct {
    int count;
    int places[K_MAX_LANES]; /* among all its lanes */
} lane_batch;

static void gather_batch(const lane_batch *batch, k_value *const *all, k_value **own) {
    EACH (lane, *batch) own[lane] = all[batch->places[lane]];
}

static bool is_worth_a_vector(const loop_writer *w, const lane_op *op, const lane_batch *batch,
                              k_value **const *in) {
    if (batch->count == 1) return false;
    if (op->cost >= COSTLY_OP) return true;
    if (w->packing < PACK_ARRAYS) return false;
    if (batch->count >= LANES_ALWAYS_PACKED && !op->is_gathered) return true;
    int together = op->cost, apart = op->cost * batch->count;
    for (int i = 0; i < op->input_count; i++) {
        k_value *own[K_MAX_LANES];
        gather_batch(batch, in[i], own);
        together += k_pack_cost(own, batch->count);
        EACH (lane, *batch)
            apart += own[lane]->op == K_EXTRACT && own[lane]->number && own[lane]->block->depth &&
                     (!lane || own[lane] != own[lane - 1]);
    }
    return together <= apart;
}

static void apply_together(loop_writer *w, const lane_op *op, const lane_batch *batch,
                           k_value **const *in, k_value **const *out) {
    k_value **inputs = new_elements(w, op->input_count + op->output_count);
    k_value **outputs = inputs + op->input_count;
    for (int i = 0; i < op->input_count; i++) {
        k_value *own[K_MAX_LANES];
        gather_batch(batch, in[i], own);
        inputs[i] = k_pack(own, batch->count);
    }
    op->apply(op, inputs, outputs);
    for (int i = 0; i < op->output_count; i++)
        EACH (lane, *batch) out[i][batch->places[lane]] = k_extract(outputs[i], lane);
}

static void apply_alone(loop_writer *w, const lane_op *op, int place, k_value **const *in,
                        k_value **const *out) {
    apply_together(w, op, &(lane_batch){1, {place}}, in, out);
}

static void apply_select(const lane_op *op, k_value *const *in, k_value **out) {
    (void)op;
    out[0] = k_select(in[0], in[1], in[2]);
}

/* Whether the lane needs no instruction, as masks that are made from positions do not. */
static bool folds(const lane_op *op, k_value **const *in, int place) {
    if (op->apply == apply_select)
        return in[0][place]->op == K_CONSTANT || in[1][place] == in[2][place];
    for (int i = 0; i < op->input_count; i++)
        if (in[i][place]->op != K_CONSTANT || !dtype_is(in[i][place]->dtype, KIND_BITS))
            return false;
    return op->cost < COSTLY_OP;
}

static int lanes_for_op(const loop_writer *w, const lane_op *op, k_value **const *in) {
    int lanes =
        lanes_of_type(w->k->target, op->node ? op->node->results.at[0]->type.dtype : WF_F32);
    for (int i = 0; i < op->input_count; i++)
        lanes = (int)min_i64(lanes, lanes_of_type(w->k->target, in[i][0]->dtype));
    return lanes;
}

void apply_to_lanes(loop_writer *w, const lane_op *op, int count, k_value **const *in,
                    k_value **const *out) {
    if (!count) return;
    int lanes = lanes_for_op(w, op, in);
    lane_batch batch = {0};
    for (int place = 0; place < count; place++) {
        if (folds(op, in, place))
            apply_alone(w, op, place, in, out);
        else
            batch.places[batch.count++] = place;
        if (!batch.count || (batch.count < lanes && place < count - 1)) continue;
        if (is_worth_a_vector(w, op, &batch, in))
            apply_together(w, op, &batch, in, out);
        else
            EACH (lane, batch) apply_alone(w, op, batch.places[lane], in, out);
        batch.count = 0;
    }
}

k_value **select_each(loop_writer *w, k_value **conditions, int count, k_value **yes,
                      k_value **no) {
    k_value **chosen = new_elements(w, count);
    lane_op op = {apply_select, .input_count = 3, .output_count = 1, .cost = 1};
    apply_to_lanes(w, &op, count, (k_value * *[]){conditions, yes, no}, &chosen);
    return chosen;
}

static void apply_region(const lane_op *op, k_value *const *in, k_value **out) {
    evaluate_region(op->e, op->node->regions[0], in, out);
}

lane_op region_op(const loop_writer *w, const ir_node *node) {
    int count = node->results.count;
    return (lane_op){apply_region, 2 * count, count, .cost = 1, .node = node, .e = w->e};
}

static void apply_elementwise(const lane_op *op, k_value *const *in, k_value **out) {
    out[0] = emit_elementwise(op->node, in);
}

/* The inputs are the factors, and then the other term. */
static void apply_multiply_add(const lane_op *op, k_value *const *in, k_value **out) {
    bool subtracts = op->node->op == IR_SUBTRACT;
    k_value *factor = subtracts && op->absorbed == 1 ? k_unary(K_NEGATE, in[0]) : in[0];
    k_value *term = subtracts && op->absorbed == 0 ? k_unary(K_NEGATE, in[2]) : in[2];
    out[0] = k_fma(factor, in[1], term);
}

static const ir_value *input_of(const lane_op *op, const ir_node *node, int position) {
    if (op->absorbed < 0) return node->operands.at[position];
    if (position == 2) return node->operands.at[!op->absorbed];
    return node->operands.at[op->absorbed]->node->operands.at[position];
}

static lane_op op_of(const loop_writer *w, const ir_node *node) {
    lane_op op = {node->op == IR_SELECT ? apply_select : apply_elementwise,
                  node->operands.count,
                  .output_count = 1,
                  .cost = node_cost(node),
                  .node = node,
                  .absorbed = absorbed_operand(w->e->fused, node)};
    if (op.absorbed >= 0) {
        op.apply = apply_multiply_add;
        op.input_count = 3;
    }
    return op;
}

typedef LIST(const ir_node *) node_list;

static void emit_together(loop_writer *w, node_list nodes) {
    if (!nodes.count) return;
    lane_op op = op_of(w, nodes.at[0]);
    op.is_gathered = nodes.count > 1;
    int count = 0;
    EACH (n, nodes) count += element_count(nodes.at[n]->results.at[0]);
    k_value **in[3] = {0};
    for (int i = 0; i < op.input_count; i++) {
        k_value **next = in[i] = new_elements(w, count);
        EACH (n, nodes) {
            const ir_value *input = input_of(&op, nodes.at[n], i);
            memcpy((void *)next, (void *)elements_of(w, input),
                   (size_t)element_count(input) * sizeof *next);
            next += element_count(input);
        }
    }
    k_value **out = new_elements(w, count);
    apply_to_lanes(w, &op, count, in, &out);
    EACH (n, nodes) {
        hold_elements(w, nodes.at[n]->results.at[0], out);
        out += element_count(nodes.at[n]->results.at[0]);
    }
}

/* Arrays share vectors only for a costly op, and only if they then take fewer. */
static bool should_join_arrays(const loop_writer *w, const turn *turns, int count) {
    if (node_cost(turns[0].node) < COSTLY_OP) return false;
    int lanes = lanes_of_type(w->k->target, turns[0].node->results.at[0]->type.dtype);
    int64_t elements = 0, vectors = 0;
    for (int i = 0; i < count; i++) {
        int own = element_count(turns[i].node->results.at[0]);
        elements += own;
        vectors += ceil_divide(own, lanes);
    }
    return ceil_divide(elements, lanes) < vectors;
}

void emit_like_ops(loop_writer *w, const turn *turns, int count) {
    bool joins_arrays = should_join_arrays(w, turns, count);
    node_list joined = {0};
    for (int i = 0; i < count; i++) {
        const ir_node *node = turns[i].node;
        const ir_value *operand = node->operands.at[node->operands.count - 1];
        bool is_float = element_count(operand) == 1 && dtype_is(operand->type.dtype, KIND_FLOAT);
        if (joins_arrays || is_float)
            PUSH(w->k->memory, joined, node);
        else
            emit_together(w, (node_list){&node, 1});
    }
    emit_together(w, joined);
}
