/* rng_bit_generator with Philox-4x32-10 (Salmon and others, 2011), in plain ops and with XLA's
 * bits. The state is a key and a 128-bit counter, whose upper half is the key if it is left out. */
#include "ir/expand/import.h"

enum { ROUNDS = 10 };
static const uint32_t multipliers[2] = {0xD2511F53, 0xCD9E8D57};
static const uint32_t key_steps[2] = {0x9E3779B9, 0xBB67AE85};

static ir_value *with_number(ir_builder *builder, ir_op op, ir_value *x, int64_t number) {
    return ir_binary(builder, op, x, ir_fill_int(builder, x->type, number));
}

static void split_halves(ir_builder *builder, ir_value *x, ir_value **halves) {
    halves[0] = ir_convert(builder, x, WF_U32);
    halves[1] = ir_convert(builder, with_number(builder, IR_SHIFT_RIGHT_LOGICAL, x, 32), WF_U32);
}

static ir_value *join_halves(ir_builder *builder, ir_value *low, ir_value *high) {
    high = with_number(builder, IR_SHIFT_LEFT, ir_convert(builder, high, WF_U64), 32);
    return ir_binary(builder, IR_OR, ir_convert(builder, low, WF_U64), high);
}

/* `state` is the key and the counter's low and high halves. */
static void advance(ir_builder *builder, ir_value **state, ir_value *steps) {
    state[1] = ir_binary(builder, IR_ADD, state[1], steps);
    ir_value *carry = ir_convert(builder, ir_compare(builder, IR_LT, state[1], steps), WF_U64);
    state[2] = ir_binary(builder, IR_ADD, state[2], carry);
}

static void scramble(ir_builder *builder, ir_value *const *state, ir_value **words) {
    ir_value *key[2], *products[2][2];
    split_halves(builder, state[0], key);
    split_halves(builder, state[1], words);
    split_halves(builder, state[2], words + 2);
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < 2; i++) {
            ir_value *wide = ir_convert(builder, words[2 * i], WF_U64);
            split_halves(builder, with_number(builder, IR_MULTIPLY, wide, multipliers[i]),
                         products[i]);
        }
        for (int i = 0; i < 2; i++) {
            ir_value *keyed = ir_binary(builder, IR_XOR, words[2 * i + 1], key[i]);
            words[2 * i] = ir_binary(builder, IR_XOR, products[!i][1], keyed);
            words[2 * i + 1] = products[!i][0];
            key[i] = with_number(builder, IR_ADD, key[i], key_steps[i]);
        }
    }
}

static void check_types(const ir_request *request) {
    if (request->operands.count != 1 || request->type_count != 2 || request->region_count)
        error_raise(WF_ERROR_TYPE, "rng_bit_generator takes a state, and gives a state and bits");
    ir_type state = request->operands.at[0]->type, bits = request->types[1];
    if (state.dtype != WF_U64 || state.rank != 1 || state.dims[0] < 2 || state.dims[0] > 3)
        error_raise(WF_ERROR_TYPE, "Philox's state is u64[2] or u64[3], not %s",
                    ir_type_name(state).text);
    if (!dtype_is(bits.dtype, KIND_REAL) || bits.dtype == WF_BOOL)
        error_raise(WF_ERROR_TYPE, "rng_bit_generator cannot give %s", ir_type_name(bits).text);
}

ir_values build_philox(ir_builder *builder, const ir_request *request) {
    check_types(request);
    ir_value *given = request->operands.at[0], *state[3], *states[3], *words[4];
    ir_type type = request->types[1];
    int length = (int)given->type.dims[0], per_block = dtype_size(type.dtype) == 8 ? 2 : 4;
    int64_t blocks = (ir_elements(type) + per_block - 1) / per_block;
    for (int i = 0; i < 3; i++) {
        state[i] = ir_slice_along(builder, given, 0, i % length, i % length + 1);
        states[i] = ir_broadcast(builder, state[i], IR_INTS(blocks, 1), IR_INTS(1));
    }
    advance(builder, states, ir_iota(builder, states[0]->type, 0));
    scramble(builder, states, words);
    for (int i = 0; per_block == 2 && i < 2; i++)
        words[i] = join_halves(builder, words[2 * i], words[2 * i + 1]);
    ir_value *bits = ir_concatenate(builder, (ir_values){per_block, words}, 1);
    bits = ir_reshape(builder, bits, IR_INTS(blocks * per_block));
    bits = ir_slice_along(builder, bits, 0, 0, ir_elements(type));
    bits = ir_convert(builder, bits, dtype_unsigned_like(type.dtype));
    advance(builder, state, ir_fill_int(builder, state[1]->type, blocks));

    ir_value **results = NEW_ARRAY(builder->module->memory, ir_value *, 2);
    results[0] = ir_concatenate(builder, (ir_values){length, state}, 0);
    results[1] = ir_bitcast(builder, ir_reshape(builder, bits, ir_shape(type)), type.dtype);
    return (ir_values){2, results};
}
