/* Inline PTX, from patterns. */
#include "codegen/gpu/ptx/inline.h"

#include "codegen/gpu/instructions.h"

#include <inttypes.h>
#include <stdio.h>

/* %d is the result, and %0 to %3 are the operands. A vector becomes its lanes with commas, a buffer
 * an address in brackets, and an integer constant its digits. */
static const char *const patterns[GPU_INSTRUCTION_COUNT] = {
    [GPU_BARRIER] = "bar.sync 0;",
    [GPU_WARP_BARRIER] = "bar.warp.sync -1;",
    [GPU_FROM_THREAD] = "shfl.sync.idx.b32 %d, %0, %1, 31, -1;",
    [GPU_BALLOT] = "vote.sync.ballot.b32 %d, %0, -1;",
    [GPU_COPY_PAST_L1] = "cp.async.cg.shared.global %0, %1, %2, %3;",
    [GPU_COPY] = "cp.async.ca.shared.global %0, %1, %2, %3;",
    [GPU_COMMIT_COPIES] = "cp.async.commit_group;",
    [GPU_AWAIT_COPIES] = "cp.async.wait_group %0;",
    [GPU_LOAD_MATRICES] = "ldmatrix.sync.aligned.m8n8.x%1.shared.b16 {%d}, %0;",
    [GPU_LOAD_TRANSPOSED] = "ldmatrix.sync.aligned.m8n8.x%1.trans.shared.b16 {%d}, %0;",
    [GPU_ANY_IN_BLOCK] = "bar.red.or.pred %d, 0, %0;",
    [GPU_ANY_IN_WARP] = "vote.sync.any.pred %d, %0, -1;",
    [GPU_PICK_BYTES] = "prmt.b32 %d, %0, %1, %2;",
    [GPU_TO_TF32] = "cvt.rna.tf32.f32 %d, %0;",
    [GPU_MAXIMUM] = "max.NaN.f32 %d, %0, %1;",
    [GPU_EXP2] = "ex2.approx.ftz.f32 %d, %0;",
};

enum { MOST_REGISTERS = 24 }; /* of one instruction */

/* An instruction, as its operands are added. */
typedef struct {
    emitter *e;
    text code, constraints;
    unsigned results, count; /* of registers written, and read */
    LLVMValueRef arguments[MOST_REGISTERS];
} inline_ptx;

static const char *register_class(wf_dtype dtype) {
    if (dtype == WF_BOOL) return "b";
    if (dtype == WF_F32) return "f";
    if (dtype == WF_F64) return "d";
    ENSURE(dtype_size(dtype) > 1);
    if (dtype_size(dtype) == 2) return "h";
    return dtype_size(dtype) == 4 ? "r" : "l";
}

static LLVMValueRef lane_of(emitter *e, const k_value *x, int lane) {
    if (x->lanes == 1) return e->values[x->id];
    return LLVMBuildExtractElement(e->builder, e->values[x->id], llvm_constant(e, WF_I32, lane),
                                   "");
}

static void add_register(inline_ptx *ptx, wf_dtype dtype, LLVMValueRef x) {
    ENSURE(ptx->count < MOST_REGISTERS);
    text_format(&ptx->code, "$%u", ptx->results + ptx->count);
    text_format(&ptx->constraints, "%s,", register_class(dtype));
    ptx->arguments[ptx->count++] = x;
}

/* A constant that is added last goes into the instruction, so that neighbours share a register. */
static void add_address(inline_ptx *ptx, const k_value *buffer) {
    emitter *e = ptx->e;
    LLVMValueRef address = e->values[buffer->id];
    int64_t bytes = 0;
    const k_value *offset = buffer->op == K_ADVANCE ? buffer->operands[1] : NULL;
    const k_value *last = offset && offset->op == K_ADD ? offset->operands[1] : offset;
    if (last && last->op == K_CONSTANT && last->number > 0 && last->number < 1 << 20) {
        bytes = last->number * dtype_size(buffer->dtype);
        address = llvm_operand(e, buffer, 0);
        LLVMValueRef rest = last == offset ? NULL : llvm_operand(e, offset, 0);
        if (rest)
            address = LLVMBuildGEP2(e->builder, llvm_stored_type(e, buffer->dtype, 1), address,
                                    &rest, 1, "");
    }
    bool is_shared = LLVMGetPointerAddressSpace(LLVMTypeOf(address)) == SHARED_SPACE;
    wf_dtype dtype = is_shared ? WF_U32 : WF_U64;
    text_format(&ptx->code, "[");
    add_register(ptx, dtype, LLVMBuildPtrToInt(e->builder, address, llvm_type(e, dtype, 1), ""));
    if (bytes) text_format(&ptx->code, "+%" PRId64, bytes);
    text_format(&ptx->code, "]");
}

static void add_operand(inline_ptx *ptx, const k_value *x) {
    if (x->op == K_CONSTANT && dtype_is(x->dtype, KIND_INTEGER)) {
        text_format(&ptx->code, "%" PRId64, x->number);
        return;
    }
    if (LLVMGetTypeKind(LLVMTypeOf(ptx->e->values[x->id])) == LLVMPointerTypeKind) {
        add_address(ptx, x);
        return;
    }
    for (int lane = 0; lane < x->lanes; lane++) {
        if (lane) text_format(&ptx->code, ",");
        add_register(ptx, x->dtype, lane_of(ptx->e, x, lane));
    }
}

static inline_ptx begin(emitter *e, wf_dtype dtype, int results) {
    inline_ptx ptx = {
        e, {.memory = e->memory}, {.memory = e->memory}, .results = (unsigned)results};
    for (int i = 0; i < results; i++) text_format(&ptx.constraints, "=%s,", register_class(dtype));
    return ptx;
}

/* Gives the results as one value. */
static LLVMValueRef finish(inline_ptx *ptx, instruction_kind kind, wf_dtype dtype) {
    emitter *e = ptx->e;
    LLVMTypeRef types[MOST_REGISTERS];
    LLVMTypeRef result = LLVMVoidTypeInContext(e->context);
    for (unsigned i = 0; i < ptx->results; i++) result = types[i] = llvm_type(e, dtype, 1);
    if (ptx->results > 1) result = LLVMStructTypeInContext(e->context, types, ptx->results, false);
    for (unsigned i = 0; i < ptx->count; i++) types[i] = LLVMTypeOf(ptx->arguments[i]);
    LLVMTypeRef type = LLVMFunctionType(result, types, ptx->count, false);
    if (kind == ON_MEMORY) text_format(&ptx->constraints, "~{memory},");
    LLVMValueRef callee = LLVMGetInlineAsm(type, ptx->code.data, ptx->code.size,
                                           ptx->constraints.data, ptx->constraints.size - 1,
                                           kind != PURE, false, LLVMInlineAsmDialectATT, false);
    LLVMValueRef call = LLVMBuildCall2(e->builder, type, callee, ptx->arguments, ptx->count, "");
    /* Zero is LLVM's encoding of "touches no memory". */
    LLVMAddCallSiteAttribute(call, (LLVMAttributeIndex)LLVMAttributeFunctionIndex,
                             llvm_attribute(e, kind == PURE ? "memory" : "convergent", 0));
    if (ptx->results <= 1) return call;
    LLVMValueRef vector = LLVMGetPoison(llvm_type(e, dtype, (int)ptx->results));
    for (unsigned i = 0; i < ptx->results; i++)
        vector = LLVMBuildInsertElement(e->builder, vector,
                                        LLVMBuildExtractValue(e->builder, call, i, ""),
                                        llvm_constant(e, WF_I32, i), "");
    return vector;
}

static LLVMValueRef emit_pattern(emitter *e, const k_value *value, instruction_kind kind,
                                 const char *pattern) {
    inline_ptx ptx = begin(e, value->dtype, value->lanes);
    for (const char *next = pattern; *next; next++) {
        if (*next != '%')
            text_append(&ptx.code, next, 1);
        else if (*++next == 'd')
            for (int i = 0; i < value->lanes; i++) text_format(&ptx.code, "%s$%d", i ? "," : "", i);
        else
            add_operand(&ptx, value->operands[*next - '0']);
    }
    return finish(&ptx, kind, value->dtype);
}

LLVMValueRef ptx_emit_instruction(emitter *e, const k_value *value) {
    gpu_instruction row = (gpu_instruction)value->number;
    ENSURE(patterns[row]);
    return emit_pattern(e, value, kind_of_instruction(row), patterns[row]);
}

static const char *type_name(wf_dtype dtype) {
    if (dtype == WF_I8) return "s8";
    return dtype == WF_I32 ? "s32" : dtypes[dtype].name;
}

LLVMValueRef ptx_emit_matrix_multiply(emitter *e, const k_value *value) {
    const matrix_instruction *row = &e->target->matrix_instructions[value->number];
    const char *in = row->kept_mantissa_bits ? "tf32" : type_name(row->in);
    const char *out = type_name(row->out);
    char pattern[128];
    snprintf(pattern, sizeof pattern,
             "mma.sync.aligned.m%dn%dk%d.row.col.%s.%s.%s.%s {%%d}, {%%0}, {%%1}, {%%2};", row->m,
             row->n, row->k, out, in, in, out);
    return emit_pattern(e, value, BY_WARP, pattern);
}

LLVMValueRef ptx_on_words(emitter *e, const char *name, const LLVMValueRef *operands, int count) {
    inline_ptx ptx = begin(e, WF_U32, 1);
    text_format(&ptx.code, "%s $0", name);
    for (int i = 0; i < count; i++) {
        text_format(&ptx.code, ", ");
        bool is_float = LLVMGetTypeKind(LLVMTypeOf(operands[i])) == LLVMFloatTypeKind;
        add_register(&ptx, is_float ? WF_F32 : WF_U32, operands[i]);
    }
    text_format(&ptx.code, ";");
    return finish(&ptx, PURE, WF_U32);
}

/* Two lanes at a time. The instruction's first operand goes to the upper half. */
LLVMValueRef ptx_emit_to_bf16(emitter *e, const k_value *value) {
    int pairs = (value->lanes + 1) / 2;
    LLVMValueRef words = LLVMGetPoison(LLVMVectorType(llvm_type(e, WF_U32, 1), (unsigned)pairs));
    for (int pair = 0; pair < pairs; pair++) {
        LLVMValueRef halves[] = {lane_of(e, value->operands[0], (2 * pair + 1) % value->lanes),
                                 lane_of(e, value->operands[0], 2 * pair)};
        LLVMValueRef word = ptx_on_words(e, "cvt.rn.bf16x2.f32", halves, 2);
        if (value->lanes == 1)
            return LLVMBuildTrunc(e->builder, word, llvm_type(e, WF_BF16, 1), "");
        words = LLVMBuildInsertElement(e->builder, words, word, llvm_constant(e, WF_I32, pair), "");
    }
    LLVMValueRef all = LLVMBuildBitCast(e->builder, words, llvm_type(e, WF_BF16, 2 * pairs), "");
    if (value->lanes == 2 * pairs) return all;
    return llvm_lane_run(e, all, all, 0, value->lanes, 2 * pairs);
}
