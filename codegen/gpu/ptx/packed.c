/* Vectors of bytes and halves, worked on a word at a time. LLVM takes most such vectors apart and
 * puts them together again around every op, which would cost more than reading narrow weights
 * saves. */
#include "codegen/gpu/ptx/inline.h"

enum { WORD_BYTES = 4, MOST_WORDS = K_MAX_LANES * 2 / WORD_BYTES };
enum { EACH_BYTE = 0x01010101 };

typedef struct {
    int count;
    LLVMValueRef at[MOST_WORDS];
} words;

static int words_in(const k_value *x) {
    int bytes = x->lanes * dtype_size(x->dtype);
    bool is_packed = x->dtype != WF_BOOL && dtype_size(x->dtype) < WORD_BYTES;
    return is_packed && bytes % WORD_BYTES == 0 ? bytes / WORD_BYTES : 0;
}

static LLVMValueRef word(const emitter *e, uint32_t bits) {
    return llvm_constant(e, WF_U32, bits);
}

static words words_of(emitter *e, const k_value *x) {
    words found = {words_in(x)};
    LLVMTypeRef type = llvm_type(e, WF_U32, found.count);
    LLVMValueRef whole = e->values[x->id];
    if (LLVMIsABitCastInst(whole) && LLVMTypeOf(LLVMGetOperand(whole, 0)) == type)
        whole = LLVMGetOperand(whole, 0);
    whole = LLVMBuildBitCast(e->builder, whole, type, "");
    for (int i = 0; i < found.count; i++)
        found.at[i] = found.count == 1 ? whole
                                       : LLVMBuildExtractElement(e->builder, whole,
                                                                 llvm_constant(e, WF_I32, i), "");
    return found;
}

static LLVMValueRef vector_of(emitter *e, const LLVMValueRef *items, int count,
                              const k_value *like) {
    LLVMValueRef whole = items[0];
    if (count > 1) whole = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(items[0]), (unsigned)count));
    for (int i = 0; count > 1 && i < count; i++)
        whole =
            LLVMBuildInsertElement(e->builder, whole, items[i], llvm_constant(e, WF_I32, i), "");
    return LLVMBuildBitCast(e->builder, whole, llvm_type(e, like->dtype, like->lanes), "");
}

/* Each hex digit of `picks` names one of the two words' eight bytes. */
static LLVMValueRef pick_bytes(emitter *e, LLVMValueRef x, LLVMValueRef y, uint32_t picks) {
    if (picks == 0x3210) return x;
    return llvm_intrinsic(e, "llvm.nvvm.prmt", NULL, (LLVMValueRef[]){x, y, word(e, picks)}, 3);
}

/* NULL if a word of the result would come from over two. */
static LLVMValueRef shuffle(emitter *e, const k_value *value) {
    if (!words_in(value->operands[0])) return NULL;
    words sides[2] = {words_of(e, value->operands[0]), words_of(e, value->operands[1])};
    words made = {words_in(value)};
    int size = dtype_size(value->dtype), count = sides[0].count;
    for (int i = 0; i < made.count; i++) {
        LLVMValueRef sources[2] = {0};
        uint32_t picks = 0;
        for (int byte = 0; byte < WORD_BYTES; byte++) {
            int at = WORD_BYTES * i + byte, from = (int)value->list[at / size] * size + at % size;
            LLVMValueRef source = sides[from / WORD_BYTES / count].at[from / WORD_BYTES % count];
            int which = sources[0] && sources[0] != source;
            if (sources[which] && sources[which] != source) return NULL;
            sources[which] = source;
            picks |= (uint32_t)(which * WORD_BYTES + from % WORD_BYTES) << 4 * byte;
        }
        made.at[i] = pick_bytes(e, sources[0], sources[1] ? sources[1] : sources[0], picks);
    }
    return vector_of(e, made.at, made.count, value);
}

/* By one condition for all lanes, or a constant one for each. */
static LLVMValueRef choose(emitter *e, const k_value *value) {
    const k_value *condition = value->operands[0];
    if (condition->op != K_SPLAT && condition->op != K_LANE_CONSTANTS) return NULL;
    words yes = words_of(e, value->operands[1]), no = words_of(e, value->operands[2]);
    for (int i = 0; i < yes.count; i++) {
        if (condition->op == K_SPLAT) {
            yes.at[i] =
                LLVMBuildSelect(e->builder, llvm_operand(e, condition, 0), yes.at[i], no.at[i], "");
            continue;
        }
        uint32_t picks = 0;
        for (int byte = 0; byte < WORD_BYTES; byte++) {
            bool holds = condition->list[(WORD_BYTES * i + byte) / dtype_size(value->dtype)];
            picks |= (uint32_t)(holds ? byte : WORD_BYTES + byte) << 4 * byte;
        }
        yes.at[i] = picks == 0x7654 ? no.at[i] : pick_bytes(e, yes.at[i], no.at[i], picks);
    }
    return vector_of(e, yes.at, yes.count, value);
}

/* No carry may pass from a byte to the next, so their top bits are added apart. */
static LLVMValueRef add_to_bytes(emitter *e, LLVMValueRef x, uint32_t addend) {
    LLVMBuilderRef b = e->builder;
    uint32_t tops = 0x80U * EACH_BYTE, each = (addend & 0xff) * EACH_BYTE;
    LLVMValueRef low =
        LLVMBuildAdd(b, LLVMBuildAnd(b, x, word(e, ~tops), ""), word(e, each & ~tops), "");
    return LLVMBuildXor(
        b, low, LLVMBuildAnd(b, LLVMBuildXor(b, x, word(e, each), ""), word(e, tops), ""), "");
}

/* Of a word of bytes, and one constant for all of them. */
static LLVMValueRef with_constant(emitter *e, k_op op, LLVMValueRef x, uint32_t constant) {
    LLVMBuilderRef b = e->builder;
    switch (op) {
    case K_ADD: return add_to_bytes(e, x, constant);
    case K_SUB: return add_to_bytes(e, x, -constant);
    case K_SHIFT_LEFT:
        x = LLVMBuildShl(b, x, word(e, constant), "");
        return LLVMBuildAnd(b, x, word(e, (0xffU << constant & 0xff) * EACH_BYTE), "");
    default:
        x = LLVMBuildLShr(b, x, word(e, constant), "");
        return LLVMBuildAnd(b, x, word(e, (0xffU >> constant) * EACH_BYTE), "");
    }
}

static LLVMValueRef byte_arithmetic(emitter *e, const k_value *value) {
    const k_value *other = value->operands[1];
    bool is_constant = other->op == K_SPLAT && other->operands[0]->op == K_CONSTANT;
    bool fills_with_sign = value->op == K_SHIFT_RIGHT && value->dtype == WF_I8;
    if (dtype_size(value->dtype) != 1 || !is_constant || fills_with_sign) return NULL;
    uint32_t constant = (uint32_t)other->operands[0]->number;
    if (value->op == K_SHIFT_LEFT || value->op == K_SHIFT_RIGHT) constant %= 8;
    words x = words_of(e, value->operands[0]);
    for (int i = 0; i < x.count; i++) x.at[i] = with_constant(e, value->op, x.at[i], constant);
    return vector_of(e, x.at, x.count, value);
}

static LLVMValueRef bitwise(emitter *e, const k_value *value, LLVMOpcode opcode) {
    words x = words_of(e, value->operands[0]), y = words_of(e, value->operands[1]);
    for (int i = 0; i < x.count; i++)
        x.at[i] = LLVMBuildBinOp(e->builder, opcode, x.at[i], y.at[i], "");
    return vector_of(e, x.at, x.count, value);
}

/* A byte becomes the last of 2^23's, and 2^23 is taken away. The conversion instruction has a
 * quarter of the speed. A signed byte is raised by 128 first. */
static LLVMValueRef bytes_to_floats(emitter *e, const k_value *value) {
    enum { BITS_OF_2_23 = 0x4b000000 };
    const k_value *bytes = value->operands[0];
    uint32_t raise = bytes->dtype == WF_I8 ? 0x80 : 0;
    words x = words_of(e, bytes);
    for (int i = 0; raise && i < x.count; i++)
        x.at[i] = LLVMBuildXor(e->builder, x.at[i], word(e, raise * EACH_BYTE), "");
    LLVMValueRef lanes[K_MAX_LANES];
    for (int i = 0; i < value->lanes; i++) {
        LLVMValueRef bits = pick_bytes(e, x.at[i / WORD_BYTES], word(e, BITS_OF_2_23),
                                       0x7650U + (uint32_t)i % WORD_BYTES);
        lanes[i] = LLVMBuildFSub(e->builder,
                                 LLVMBuildBitCast(e->builder, bits, llvm_type(e, WF_F32, 1), ""),
                                 llvm_constant(e, WF_F32, BITS_OF_2_23 + raise), "");
    }
    return vector_of(e, lanes, value->lanes, value);
}

static LLVMValueRef paired_fma(emitter *e, const k_value *value) {
    words operands[3];
    for (int i = 0; i < 3; i++) operands[i] = words_of(e, value->operands[i]);
    const char *name = value->dtype == WF_F16 ? "fma.rn.f16x2" : "fma.rn.bf16x2";
    words made = {operands[0].count};
    for (int i = 0; i < made.count; i++)
        made.at[i] = ptx_on_words(
            e, name, (LLVMValueRef[]){operands[0].at[i], operands[1].at[i], operands[2].at[i]}, 3);
    return vector_of(e, made.at, made.count, value);
}

/* LLVM would cut a load of 8 bytes in two, and make one of 16 whole even where it is not aligned.
 */
static LLVMValueRef load_words(emitter *e, const k_value *value) {
    LLVMValueRef narrow = llvm_emit_access(e, value);
    if (!LLVMIsALoadInst(narrow)) return narrow;
    LLVMValueRef loaded = LLVMBuildLoad2(e->builder, llvm_type(e, WF_U32, words_in(value)),
                                         LLVMGetOperand(narrow, 0), "");
    LLVMSetAlignment(loaded, LLVMGetAlignment(narrow));
    LLVMTypeRef type = LLVMTypeOf(narrow);
    LLVMInstructionEraseFromParent(narrow);
    return LLVMBuildBitCast(e->builder, loaded, type, "");
}

LLVMValueRef ptx_emit_packed(emitter *e, const k_value *value) {
    const k_value *first = value->operands[0];
    bool is_of_bytes = first && dtype_size(first->dtype) == 1 && words_in(first);
    if (value->op == K_CONVERT && is_of_bytes && value->dtype == WF_F32)
        return bytes_to_floats(e, value);
    if (!value->lanes || !words_in(value)) return NULL;
    switch (value->op) {
    case K_LOAD: return load_words(e, value);
    case K_SHUFFLE: return shuffle(e, value);
    case K_SELECT: return choose(e, value);
    case K_AND: return bitwise(e, value, LLVMAnd);
    case K_OR: return bitwise(e, value, LLVMOr);
    case K_XOR: return bitwise(e, value, LLVMXor);
    case K_FMA: return paired_fma(e, value);
    case K_ADD:
    case K_SUB:
    case K_SHIFT_LEFT:
    case K_SHIFT_RIGHT: return byte_arithmetic(e, value);
    default: return NULL;
    }
}
