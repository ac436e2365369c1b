/* What is special to PTX in LLVM IR: the entry, shared memory and the warp's instructions. Those
 * are inline PTX, as their intrinsics change between versions of LLVM. */
#include "codegen/gpu/ptx/ptx.h"

#include "codegen/gpu/instructions.h"
#include "codegen/llvm/isa.h"
#include "support/integer.h"

#include <llvm-c/Target.h>
#include <stdio.h>
#include <string.h>

enum { GLOBAL_SPACE = 1, SHARED_SPACE = 3, PTX_KERNEL_CONVENTION = 71 }; /* LLVM's numbers */
enum { MOST_OPERANDS = 16 }; /* of a piece of inline PTX */

static void annotate(emitter *e, const char *key, int number) {
    LLVMValueRef items[] = {e->function,
                            LLVMMDStringInContext(e->context, key, (unsigned)strlen(key)),
                            llvm_constant(e, WF_I32, number)};
    LLVMAddNamedMetadataOperand(e->module, "nvvm.annotations",
                                LLVMMDNodeInContext(e->context, items, 3));
}

static void declare(emitter *e, const kernel *k, const char *name) {
    LLVMTypeRef parameters[MOST_KERNEL_BUFFERS];
    int count = (int)min_i64(k->buffer_count, MOST_KERNEL_BUFFERS);
    for (int i = 0; i < count; i++)
        parameters[i] = LLVMPointerTypeInContext(e->context, GLOBAL_SPACE);
    e->function = LLVMAddFunction(
        e->module, name,
        LLVMFunctionType(LLVMVoidTypeInContext(e->context), parameters, (unsigned)count, false));
    LLVMSetFunctionCallConv(e->function, PTX_KERNEL_CONVENTION);
    annotate(e, "kernel", 1);
    if (!k->scratch_bytes) return;
    LLVMTypeRef bytes = LLVMArrayType2(llvm_type(e, WF_U8, 1), (uint64_t)k->scratch_bytes);
    e->scratch = LLVMAddGlobalInAddressSpace(e->module, bytes, "shared", SHARED_SPACE);
    LLVMSetInitializer(e->scratch, LLVMGetUndef(bytes));
    LLVMSetLinkage(e->scratch, LLVMInternalLinkage);
    LLVMSetAlignment(e->scratch, (unsigned)e->target->vector_bytes);
}

/* It stays where it is, and every thread that reached it still does. */
static LLVMValueRef call_ptx(emitter *e, LLVMTypeRef result, const char *code,
                             const char *constraints, LLVMValueRef *arguments, unsigned count) {
    LLVMTypeRef types[MOST_OPERANDS];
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

/* The text of inline PTX, as its operands are added. */
typedef struct {
    char code[256], constraints[64];
    int operands;
} inline_ptx;

/* Adds "{$4,$5}" or the like, for a vector's lanes. */
static void add_registers(inline_ptx *ptx, const char *constraint, int lanes) {
    for (int lane = 0; lane < lanes; lane++, ptx->operands++) {
        const char *comma = ptx->operands ? "," : "";
        size_t used = strlen(ptx->code);
        snprintf(ptx->code + used, sizeof ptx->code - used, "%s%s$%d%s", comma, lane ? "" : " {",
                 ptx->operands, lane == lanes - 1 ? "}" : "");
        used = strlen(ptx->constraints);
        snprintf(ptx->constraints + used, sizeof ptx->constraints - used, "%s%s", comma,
                 constraint);
    }
}

static inline_ptx spell_matrix_multiply(const emitter *e, const k_value *value) {
    const matrix_instruction *row = &e->target->matrix_instructions[value->number];
    const char *in = row->kept_mantissa_bits ? "tf32" : dtypes[row->in].name;
    const char *out = dtypes[row->out].name;
    inline_ptx ptx = {0};
    snprintf(ptx.code, sizeof ptx.code, "mma.sync.aligned.m%dn%dk%d.row.col.%s.%s.%s.%s", row->m,
             row->n, row->k, out, in, in, out);
    add_registers(&ptx, "=f", value->lanes);
    add_registers(&ptx, "r", value->operands[0]->lanes);
    add_registers(&ptx, "r", value->operands[1]->lanes);
    add_registers(&ptx, "f", value->lanes);
    size_t used = strlen(ptx.code);
    snprintf(ptx.code + used, sizeof ptx.code - used, ";");
    return ptx;
}

static LLVMValueRef emit_matrix_multiply(emitter *e, const k_value *value) {
    inline_ptx ptx = spell_matrix_multiply(e, value);
    ENSURE(ptx.operands <= MOST_OPERANDS);
    LLVMValueRef arguments[MOST_OPERANDS];
    unsigned count = 0;
    for (int i = 0; i < 3; i++)
        for (int lane = 0; lane < value->operands[i]->lanes; lane++) {
            LLVMValueRef x = llvm_operand(e, value, i);
            if (value->operands[i]->lanes > 1)
                x = LLVMBuildExtractElement(e->builder, x, llvm_constant(e, WF_I32, lane), "");
            arguments[count++] = x;
        }
    LLVMTypeRef fields[MOST_OPERANDS];
    for (int i = 0; i < value->lanes; i++) fields[i] = llvm_type(e, value->dtype, 1);
    LLVMTypeRef type = LLVMStructTypeInContext(e->context, fields, (unsigned)value->lanes, false);
    LLVMValueRef sums = call_ptx(e, type, ptx.code, ptx.constraints, arguments, count);
    LLVMValueRef result = LLVMGetPoison(llvm_type(e, value->dtype, value->lanes));
    for (int i = 0; i < value->lanes; i++)
        result = LLVMBuildInsertElement(e->builder, result,
                                        LLVMBuildExtractValue(e->builder, sums, (unsigned)i, ""),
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

static LLVMValueRef emit(emitter *e, const k_value *value) {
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
    case K_BUFFER:
    case K_CONSTANT_BUFFER: return LLVMGetParam(e->function, (unsigned)value->number);
    default:
        ENSURE(value->op == K_ATOMIC);
        return LLVMBuildAtomicRMW(e->builder, atomic_op(value), llvm_address(e, value),
                                  llvm_operand(e, value, 3), LLVMAtomicOrderingMonotonic, false);
    }
}

/* The start of the load's buffer, which is in the same address space. */
static LLVMValueRef readable_address(const emitter *e, const k_value *load) {
    const k_value *buffer = load->operands[0];
    while (buffer->op == K_ADVANCE) buffer = buffer->operands[0];
    return e->values[buffer->id];
}

/* The oldest PTX that has the instructions, so that old drivers take it. */
static void list_features(const codegen_target *target, text *out) {
    text_format(out, "%s", target->isa.features & PTX_SM_90 ? "+ptx78" : "+ptx70");
}

const llvm_isa ptx_llvm = {
    .triple = "nvptx64-nvidia-cuda",
    .list_features = list_features,
    .loads_assembly = true,
    .table_address_space = GLOBAL_SPACE,
    .declare = declare,
    .emit = emit,
    .readable_address = readable_address,
    .masked_load = llvm_masked_load,
    .masked_store = llvm_masked_store,
};

void ptx_register_with_llvm(void) {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
}
