/* Types, constants and pure kernel ops as LLVM IR. */
#include "codegen/llvm/emitter.h"

#include "support/integer.h"

#include <string.h>

static LLVMTypeRef with_lanes(LLVMTypeRef element, int lanes) {
    return lanes > 1 ? LLVMVectorType(element, (unsigned)lanes) : element;
}

LLVMTypeRef llvm_type(const emitter *e, wf_dtype dtype, int lanes) {
    if (dtype == WF_F32) return with_lanes(LLVMFloatTypeInContext(e->context), lanes);
    if (dtype == WF_F64) return with_lanes(LLVMDoubleTypeInContext(e->context), lanes);
    unsigned bits = dtype == WF_BOOL ? 1 : 8 * (unsigned)dtype_size(dtype);
    return with_lanes(LLVMIntTypeInContext(e->context, bits), lanes);
}

LLVMValueRef llvm_constant(const emitter *e, wf_dtype dtype, int64_t bits) {
    unsigned width = dtype == WF_BOOL ? 1 : 8 * (unsigned)dtype_size(dtype);
    uint64_t kept = (uint64_t)bits & UINT64_MAX >> (64 - width);
    LLVMValueRef integer = LLVMConstInt(LLVMIntTypeInContext(e->context, width), kept, false);
    return LLVMConstBitCast(integer, llvm_type(e, dtype, 1));
}

LLVMValueRef llvm_constants(const emitter *e, wf_dtype dtype, int lanes, const int64_t *bits) {
    LLVMValueRef items[K_MAX_LANES];
    for (int i = 0; i < lanes; i++) items[i] = llvm_constant(e, dtype, bits[i]);
    return LLVMConstVector(items, (unsigned)lanes);
}

LLVMValueRef llvm_intrinsic(emitter *e, const char *name, LLVMTypeRef *overloads,
                            LLVMValueRef *arguments, unsigned count) {
    size_t overload_count = 0;
    while (overloads && overloads[overload_count]) overload_count++;
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    LLVMValueRef callee = LLVMGetIntrinsicDeclaration(e->module, id, overloads, overload_count);
    return LLVMBuildCall2(e->builder, LLVMGlobalGetValueType(callee), callee, arguments, count, "");
}

typedef enum { SIGNED, UNSIGNED, FLOATING, COLUMN_COUNT } column;

/* An instruction or an intrinsic for each column. */
typedef struct {
    LLVMOpcode opcodes[COLUMN_COUNT];
    const char *intrinsics[COLUMN_COUNT];
} spelling;

static const spelling spellings[] = {
    [K_ADD] = {.opcodes = {LLVMAdd, LLVMAdd, LLVMFAdd}},
    [K_SUB] = {.opcodes = {LLVMSub, LLVMSub, LLVMFSub}},
    [K_MUL] = {.opcodes = {LLVMMul, LLVMMul, LLVMFMul}},
    [K_DIV] = {.opcodes = {LLVMSDiv, LLVMUDiv}},
    [K_REM] = {.opcodes = {LLVMSRem, LLVMURem}},
    [K_MIN] = {.intrinsics = {"llvm.smin", "llvm.umin"}},
    [K_MAX] = {.intrinsics = {"llvm.smax", "llvm.umax"}},
    [K_AND] = {.opcodes = {LLVMAnd, LLVMAnd}},
    [K_OR] = {.opcodes = {LLVMOr, LLVMOr}},
    [K_XOR] = {.opcodes = {LLVMXor, LLVMXor}},
    [K_SHIFT_LEFT] = {.opcodes = {LLVMShl, LLVMShl}},
    [K_SHIFT_RIGHT] = {.opcodes = {LLVMAShr, LLVMLShr}},
    [K_FMA] = {.intrinsics = {[FLOATING] = "llvm.fma"}},
    [K_ABS] = {.intrinsics = {"llvm.abs", NULL, "llvm.fabs"}},
    [K_SQRT] = {.intrinsics = {[FLOATING] = "llvm.sqrt"}},
    [K_FLOOR] = {.intrinsics = {[FLOATING] = "llvm.floor"}},
    [K_CEIL] = {.intrinsics = {[FLOATING] = "llvm.ceil"}},
    [K_ROUND_EVEN] = {.intrinsics = {[FLOATING] = "llvm.nearbyint"}},
    [K_POPCOUNT] = {.intrinsics = {"llvm.ctpop", "llvm.ctpop"}},
    [K_LEADING_ZEROS] = {.intrinsics = {"llvm.ctlz", "llvm.ctlz"}},
};

static column column_of(wf_dtype dtype) {
    if (dtype_is(dtype, KIND_FLOAT)) return FLOATING;
    return dtype_is(dtype, KIND_SIGNED) ? SIGNED : UNSIGNED;
}

static LLVMValueRef emit_compare(emitter *e, ir_direction direction, wf_dtype dtype, LLVMValueRef x,
                                 LLVMValueRef y) {
    static const LLVMIntPredicate integer[2][6] = {
        {LLVMIntEQ, LLVMIntNE, LLVMIntSLT, LLVMIntSLE, LLVMIntSGT, LLVMIntSGE},
        {LLVMIntEQ, LLVMIntNE, LLVMIntULT, LLVMIntULE, LLVMIntUGT, LLVMIntUGE}};
    static const LLVMRealPredicate real[6] = {LLVMRealOEQ, LLVMRealUNE, LLVMRealOLT,
                                              LLVMRealOLE, LLVMRealOGT, LLVMRealOGE};
    column kind = column_of(dtype);
    if (kind == FLOATING) return LLVMBuildFCmp(e->builder, real[direction], x, y, "");
    return LLVMBuildICmp(e->builder, integer[kind][direction], x, y, "");
}

static LLVMValueRef emit_spelled(emitter *e, const k_value *value) {
    LLVMValueRef arguments[3] = {llvm_operand(e, value, 0), llvm_operand(e, value, 1),
                                 llvm_operand(e, value, 2)};
    column kind = column_of(value->dtype);
    ENSURE((int)value->op < COUNT_OF(spellings));
    const spelling *how = &spellings[value->op];
    if (how->opcodes[kind])
        return LLVMBuildBinOp(e->builder, how->opcodes[kind], arguments[0], arguments[1], "");
    if (value->op == K_ABS && kind == UNSIGNED) return arguments[0];
    if (!how->intrinsics[kind]) { /* a float's minimum or maximum */
        ir_direction direction = value->op == K_MIN ? IR_LT : IR_GT;
        LLVMValueRef first = emit_compare(e, direction, value->dtype, arguments[0], arguments[1]);
        return LLVMBuildSelect(e->builder, first, arguments[0], arguments[1], "");
    }
    /* These take a flag that would make the extreme input poison. */
    if (value->op == K_LEADING_ZEROS || (value->op == K_ABS && kind == SIGNED))
        arguments[1] = llvm_constant(e, WF_BOOL, 0);
    unsigned count = 1;
    while (count < 3 && arguments[count]) count++;
    return llvm_intrinsic(e, how->intrinsics[kind], (LLVMTypeRef[]){LLVMTypeOf(arguments[0]), NULL},
                          arguments, count);
}

static bool may_be_zero(const k_value *x) {
    if (x->op == K_SPLAT) x = x->operands[0];
    return x->op != K_CONSTANT || !x->number;
}

/* Hides where floats came from, and emits nothing. */
static LLVMValueRef fence(emitter *e, LLVMValueRef x) {
    return llvm_intrinsic(e, "llvm.arithmetic.fence", (LLVMTypeRef[]){LLVMTypeOf(x), NULL}, &x, 1);
}

/* Where LLVM's instruction selection can prove a lane of both operands to be zero, it takes their
 * quotient to be zero too, and not NaN. The fence hides one of them. */
static LLVMValueRef emit_divide(emitter *e, const k_value *value, LLVMValueRef x, LLVMValueRef y) {
    if (!dtype_is(value->dtype, KIND_FLOAT)) return emit_spelled(e, value);
    if (value->lanes > 1 && may_be_zero(value->operands[0]) && may_be_zero(value->operands[1]))
        x = fence(e, x);
    return LLVMBuildFDiv(e->builder, x, y, "");
}

/* LLVM folds the widening of over four floats into their load, even where no instruction does both,
 * and then writes invalid code. */
static LLVMValueRef apart_from_load(emitter *e, LLVMValueRef x, int lanes) {
    if (lanes <= 4 || target_has(e->target, HAS_SIMD)) return x;
    return fence(e, x);
}

static LLVMValueRef emit_convert(emitter *e, const k_value *value) {
    LLVMBuilderRef b = e->builder;
    wf_dtype from = value->operands[0]->dtype;
    wf_dtype to = value->dtype;
    LLVMValueRef x = llvm_operand(e, value, 0);
    LLVMTypeRef type = llvm_type(e, to, value->lanes);
    LLVMTypeRef half = with_lanes(LLVMHalfTypeInContext(e->context), value->lanes);
    if (from == WF_F16) return LLVMBuildFPExt(b, LLVMBuildBitCast(b, x, half, ""), type, "");
    if (to == WF_F16) return LLVMBuildBitCast(b, LLVMBuildFPTrunc(b, x, half, ""), type, "");
    if (dtype_is(from, KIND_FLOAT) && dtype_is(to, KIND_FLOAT))
        return LLVMBuildFPCast(b, apart_from_load(e, x, value->lanes), type, "");
    if (dtype_is(from, KIND_FLOAT))
        return LLVMBuildCast(b, dtype_is(to, KIND_SIGNED) ? LLVMFPToSI : LLVMFPToUI, x, type, "");
    if (dtype_is(to, KIND_FLOAT))
        return LLVMBuildCast(b, dtype_is(from, KIND_SIGNED) ? LLVMSIToFP : LLVMUIToFP, x, type, "");
    return LLVMBuildIntCast2(b, x, type, dtype_is(from, KIND_SIGNED), "");
}

LLVMValueRef llvm_lane_run(emitter *e, LLVMValueRef x, LLVMValueRef y, int first, int lanes,
                           int period) {
    int64_t picks[K_MAX_LANES];
    for (int i = 0; i < lanes; i++) picks[i] = (first + i) % period;
    return LLVMBuildShuffleVector(e->builder, x, y, llvm_constants(e, WF_I32, lanes, picks), "");
}

LLVMValueRef llvm_splat(emitter *e, LLVMValueRef x, int lanes) {
    LLVMValueRef poison = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(x), (unsigned)lanes));
    LLVMValueRef first =
        LLVMBuildInsertElement(e->builder, poison, x, llvm_constant(e, WF_I32, 0), "");
    return llvm_lane_run(e, first, poison, 0, lanes, 1);
}

/* LLVM would fold a load into the select as a masked one. With every lane off, that does not bring
 * in a page that was never touched, as padding is, and takes hundreds of cycles each time (Zen 5).
 */
static LLVMValueRef choice_of_select(emitter *e, const k_value *select, int position) {
    LLVMValueRef x = llvm_operand(e, select, position);
    int bytes = select->lanes * dtype_size(select->dtype);
    bool may_fold = LLVMIsALoadInst(x) && select->operands[0]->op == K_SPLAT;
    if (!may_fold || !target_has(e->target, HAS_SIMD) || bytes % e->target->vector_bytes) return x;
    LLVMTypeRef floats = llvm_type(e, WF_F32, bytes / (int)sizeof(float));
    LLVMValueRef loaded = fence(e, LLVMBuildBitCast(e->builder, x, floats, ""));
    return LLVMBuildBitCast(e->builder, loaded, LLVMTypeOf(x), "");
}

static LLVMValueRef lane_bits(emitter *e, LLVMValueRef condition, int lanes) {
    LLVMTypeRef word = LLVMIntTypeInContext(e->context, (unsigned)lanes);
    /* Lanes that a mask left out may hold poison, on which a branch must not depend. */
    return LLVMBuildBitCast(e->builder, LLVMBuildFreeze(e->builder, condition, ""), word, "");
}

LLVMValueRef llvm_emit_arithmetic(emitter *e, const k_value *value) {
    LLVMBuilderRef b = e->builder;
    LLVMValueRef x = llvm_operand(e, value, 0);
    LLVMValueRef y = llvm_operand(e, value, 1);
    switch (value->op) {
    case K_CONSTANT: return llvm_constant(e, value->dtype, value->number);
    case K_LANE_CONSTANTS: return llvm_constants(e, value->dtype, value->lanes, value->list);
    case K_NEGATE:
        return dtype_is(value->dtype, KIND_FLOAT) ? LLVMBuildFNeg(b, x, "")
                                                  : LLVMBuildNeg(b, x, "");
    case K_COMPARE:
        return emit_compare(e, (ir_direction)value->number, value->operands[0]->dtype, x, y);
    case K_SELECT:
        return LLVMBuildSelect(b, x, choice_of_select(e, value, 1), choice_of_select(e, value, 2),
                               "");
    case K_DIV: return emit_divide(e, value, x, y);
    case K_CONVERT: return emit_convert(e, value);
    case K_BITCAST: return LLVMBuildBitCast(b, x, llvm_type(e, value->dtype, value->lanes), "");
    case K_SPLAT: return llvm_splat(e, x, value->lanes);
    case K_EXTRACT:
        return LLVMBuildExtractElement(b, x, llvm_constant(e, WF_I32, value->number), "");
    case K_INSERT:
        return LLVMBuildInsertElement(b, x, y, llvm_constant(e, WF_I32, value->number), "");
    case K_SHUFFLE:
        return LLVMBuildShuffleVector(b, x, y, llvm_constants(e, WF_I32, value->lanes, value->list),
                                      "");
    case K_ANY: return LLVMBuildIsNotNull(b, lane_bits(e, x, value->operands[0]->lanes), "");
    case K_LANE_BITS:
        return LLVMBuildZExtOrBitCast(b, lane_bits(e, x, value->operands[0]->lanes),
                                      llvm_type(e, WF_I64, 1), "");
    default: return emit_spelled(e, value);
    }
}
