/* What is special to a GPU in LLVM IR: the entry, shared memory and the warp's instructions. Those
 * are inline PTX, as their intrinsics change between versions of LLVM. */
#include "codegen/llvm/emitter.h"

#include "support/integer.h"

#include <stdio.h>
#include <string.h>

enum { SHARED_SPACE = 3, MOST_BUFFERS = 512, PTX_KERNEL_CONVENTION = 71 };

static void annotate(emitter *e, const char *key, int number) {
    LLVMValueRef items[] = {e->function,
                            LLVMMDStringInContext(e->context, key, (unsigned)strlen(key)),
                            llvm_constant(e, WF_I32, number)};
    LLVMAddNamedMetadataOperand(e->module, "nvvm.annotations",
                                LLVMMDNodeInContext(e->context, items, 3));
}

void llvm_declare_gpu_entry(emitter *e, const kernel *k, const char *name) {
    LLVMTypeRef parameters[MOST_BUFFERS];
    int count = (int)min_i64(k->buffer_count, MOST_BUFFERS);
    for (int i = 0; i < count; i++)
        parameters[i] = LLVMPointerTypeInContext(e->context, GLOBAL_SPACE);
    e->function = LLVMAddFunction(
        e->module, name,
        LLVMFunctionType(LLVMVoidTypeInContext(e->context), parameters, (unsigned)count, false));
    LLVMSetFunctionCallConv(e->function, PTX_KERNEL_CONVENTION);
    annotate(e, "kernel", 1);
    if (!k->scratch_bytes) return;
    LLVMTypeRef bytes = LLVMArrayType2(llvm_type(e, WF_U8, 1), (uint64_t)k->scratch_bytes);
    e->shared = LLVMAddGlobalInAddressSpace(e->module, bytes, "shared", SHARED_SPACE);
    LLVMSetInitializer(e->shared, LLVMGetUndef(bytes));
    LLVMSetLinkage(e->shared, LLVMInternalLinkage);
    LLVMSetAlignment(e->shared, (unsigned)e->target->vector_bytes);
}

/* It stays where it is, and every thread that reached it still does. */
static LLVMValueRef call_ptx(emitter *e, LLVMTypeRef result, const char *code,
                             const char *constraints, LLVMValueRef *arguments, unsigned count) {
    LLVMTypeRef types[10];
    for (unsigned i = 0; i < count; i++) types[i] = LLVMTypeOf(arguments[i]);
    LLVMTypeRef type = LLVMFunctionType(result, types, count, false);
    LLVMValueRef callee =
        LLVMGetInlineAsm(type, code, strlen(code), constraints, strlen(constraints), true, false,
                         LLVMInlineAsmDialectATT, false);
    LLVMValueRef call = LLVMBuildCall2(e->builder, type, callee, arguments, count, "");
    LLVMAddCallSiteAttribute(call, (LLVMAttributeIndex)LLVMAttributeFunctionIndex,
                             llvm_attribute(e, "convergent", 0));
    return call;
}

static LLVMValueRef emit_matrix_multiply(emitter *e, const k_value *value) {
    LLVMValueRef arguments[10];
    unsigned count = 0;
    for (int i = 0; i < 3; i++)
        for (int lane = 0; lane < value->operands[i]->lanes; lane++) {
            LLVMValueRef x = llvm_operand(e, value, i);
            arguments[count++] =
                value->operands[i]->lanes > 1
                    ? LLVMBuildExtractElement(e->builder, x, llvm_constant(e, WF_I32, lane), "")
                    : x;
        }
    bool is_deep = value->operands[0]->lanes == 4;
    const char *factors = value->number == WF_F32 ? "tf32" : dtypes[value->number].name;
    char code[160];
    snprintf(
        code, sizeof code, "mma.sync.aligned.m16n8k%d.row.col.f32.%s.%s.f32 {$0,$1,$2,$3}, %s;",
        is_deep && value->number != WF_F32 ? 16 : 8, factors, factors,
        is_deep ? "{$4,$5,$6,$7}, {$8,$9}, {$10,$11,$12,$13}" : "{$4,$5}, {$6}, {$7,$8,$9,$10}");
    LLVMTypeRef single = llvm_type(e, WF_F32, 1);
    LLVMTypeRef four = LLVMStructTypeInContext(
        e->context, (LLVMTypeRef[]){single, single, single, single}, 4, false);
    LLVMValueRef sums = call_ptx(
        e, four, code, is_deep ? "=f,=f,=f,=f,r,r,r,r,r,r,f,f,f,f" : "=f,=f,=f,=f,r,r,r,f,f,f,f",
        arguments, count);
    LLVMValueRef result = LLVMGetPoison(llvm_type(e, WF_F32, 4));
    for (unsigned i = 0; i < 4; i++)
        result = LLVMBuildInsertElement(e->builder, result,
                                        LLVMBuildExtractValue(e->builder, sums, i, ""),
                                        llvm_constant(e, WF_I32, i), "");
    return result;
}

static LLVMAtomicRMWBinOp atomic_op(const k_value *value) {
    bool is_signed = dtype_is(value->dtype, KIND_SIGNED);
    switch (value->number) {
    case K_MIN: return is_signed ? LLVMAtomicRMWBinOpMin : LLVMAtomicRMWBinOpUMin;
    case K_MAX: return is_signed ? LLVMAtomicRMWBinOpMax : LLVMAtomicRMWBinOpUMax;
    case K_AND: return LLVMAtomicRMWBinOpAnd;
    case K_OR: return LLVMAtomicRMWBinOpOr;
    case K_XOR: return LLVMAtomicRMWBinOpXor;
    default:
        return dtype_is(value->dtype, KIND_FLOAT) ? LLVMAtomicRMWBinOpFAdd : LLVMAtomicRMWBinOpAdd;
    }
}

LLVMValueRef llvm_emit_gpu(emitter *e, const k_value *value) {
    LLVMValueRef operands[] = {llvm_operand(e, value, 0), llvm_operand(e, value, 1)};
    switch (value->op) {
    case K_THREAD_INDEX: return llvm_intrinsic(e, "llvm.nvvm.read.ptx.sreg.tid.x", NULL, NULL, 0);
    case K_BLOCK_INDEX: return llvm_intrinsic(e, "llvm.nvvm.read.ptx.sreg.ctaid.x", NULL, NULL, 0);
    case K_BARRIER:
        return call_ptx(e, LLVMVoidTypeInContext(e->context), "bar.sync 0;", "~{memory}", NULL, 0);
    case K_FROM_THREAD:
        return call_ptx(e, llvm_type(e, WF_U32, 1), "shfl.sync.idx.b32 $0, $1, $2, 31, -1;",
                        "=r,r,r", operands, 2);
    case K_MATRIX_MULTIPLY: return emit_matrix_multiply(e, value);
    default: {
        LLVMValueRef address = LLVMBuildGEP2(e->builder, llvm_type(e, value->dtype, 1), operands[0],
                                             &operands[1], 1, "");
        return LLVMBuildAtomicRMW(e->builder, atomic_op(value), address, llvm_operand(e, value, 3),
                                  LLVMAtomicOrderingMonotonic, false);
    }
    }
}
