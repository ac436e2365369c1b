/* What is special to PTX in LLVM IR: the entry, shared memory and atomics. */
#include "codegen/gpu/ptx/ptx.h"

#include "codegen/gpu/instructions.h"
#include "codegen/gpu/ptx/inline.h"
#include "codegen/llvm/isa.h"
#include "support/integer.h"

#include <llvm-c/Target.h>
#include <stdio.h>
#include <string.h>

enum { PTX_KERNEL_CONVENTION = 71 }; /* LLVM's number */

static void annotate(emitter *e, const char *key, int number) {
    LLVMValueRef items[] = {e->function,
                            LLVMMDStringInContext(e->context, key, (unsigned)strlen(key)),
                            llvm_constant(e, WF_I32, number)};
    LLVMAddNamedMetadataOperand(e->module, "nvvm.annotations",
                                LLVMMDNodeInContext(e->context, items, 3));
}

/* LLVM reads an annotation up to version 20, and an attribute after it. */
static void set_bound(emitter *e, const char *annotation, const char *attribute, int number) {
    char digits[16];
    snprintf(digits, sizeof digits, "%d", number);
    annotate(e, annotation, number);
    LLVMAddTargetDependentFunctionAttr(e->function, attribute, digits);
}

/* An external array of no size is the launch's dynamic shared memory. */
static void declare_shared(emitter *e, int64_t bytes) {
    bool is_dynamic = dynamic_shared_bytes(bytes);
    LLVMTypeRef type = LLVMArrayType2(llvm_type(e, WF_U8, 1), is_dynamic ? 0 : (uint64_t)bytes);
    e->scratch = is_dynamic ? LLVMGetNamedGlobal(e->module, "dynamic") : NULL;
    if (e->scratch) return;
    e->scratch = LLVMAddGlobalInAddressSpace(e->module, type, is_dynamic ? "dynamic" : "shared",
                                             SHARED_SPACE);
    LLVMSetAlignment(e->scratch, (unsigned)e->target->vector_bytes);
    if (is_dynamic) return;
    LLVMSetInitializer(e->scratch, LLVMGetUndef(type));
    LLVMSetLinkage(e->scratch, LLVMInternalLinkage);
}

static void declare(emitter *e, const kernel *k, const char *name) {
    LLVMTypeRef parameters[MOST_KERNEL_BUFFERS];
    int count = k->buffer_count;
    ENSURE(count <= MOST_KERNEL_BUFFERS);
    for (int i = 0; i < count; i++)
        parameters[i] = LLVMPointerTypeInContext(e->context, GLOBAL_SPACE);
    e->function = LLVMAddFunction(
        e->module, name,
        LLVMFunctionType(LLVMVoidTypeInContext(e->context), parameters, (unsigned)count, false));
    LLVMSetFunctionCallConv(e->function, PTX_KERNEL_CONVENTION);
    annotate(e, "kernel", 1);
    if (k->block_threads) set_bound(e, "maxntidx", "nvvm.maxntid", k->block_threads);
    if (k->resident_blocks) set_bound(e, "minctasm", "nvvm.minctasm", k->resident_blocks);
    if (k->scratch_bytes) declare_shared(e, k->scratch_bytes);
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

/* To PTX a volatile load is a relaxed one. */
static LLVMValueRef emit_atomic(emitter *e, const k_value *value) {
    LLVMAtomicOrdering relaxed = LLVMAtomicOrderingMonotonic;
    LLVMValueRef address = llvm_address(e, value), x = llvm_operand(e, value, 3);
    if (value->number == K_LOAD) {
        LLVMValueRef load = LLVMBuildLoad2(e->builder, llvm_type(e, value->dtype, 1), address, "");
        LLVMSetVolatile(load, true);
        return load;
    }
    if (value->number != K_COMPARE)
        return LLVMBuildAtomicRMW(e->builder, atomic_op(value), address, x, relaxed, false);
    LLVMValueRef outcome = LLVMBuildAtomicCmpXchg(e->builder, address, llvm_operand(e, value, 2), x,
                                                  relaxed, relaxed, false);
    return LLVMBuildExtractValue(e->builder, outcome, 0, "");
}

static LLVMValueRef emit(emitter *e, const k_value *value) {
    switch (value->op) {
    case K_THREAD_INDEX: return llvm_intrinsic(e, "llvm.nvvm.read.ptx.sreg.tid.x", NULL, NULL, 0);
    case K_BLOCK_INDEX: return llvm_intrinsic(e, "llvm.nvvm.read.ptx.sreg.ctaid.x", NULL, NULL, 0);
    case K_INSTRUCTION:
    case K_COMMAND: return ptx_emit_instruction(e, value);
    case K_MATRIX_MULTIPLY: return ptx_emit_matrix_multiply(e, value);
    case K_TO_BF16: return ptx_emit_to_bf16(e, value);
    case K_REGROUP:
        return LLVMBuildBitCast(e->builder, llvm_operand(e, value, 0),
                                llvm_type(e, value->dtype, value->lanes), "");
    case K_ADDRESS:
        return LLVMBuildPtrToInt(e->builder, llvm_operand(e, value, 0), llvm_type(e, WF_I64, 1),
                                 "");
    case K_BUFFER:
    case K_CONSTANT_BUFFER: return LLVMGetParam(e->function, (unsigned)value->number);
    default: ENSURE(value->op == K_ATOMIC); return emit_atomic(e, value);
    }
}

static const k_value *whole_buffer(const k_value *load) {
    const k_value *buffer = load->operands[0];
    while (buffer->op == K_ADVANCE) buffer = buffer->operands[0];
    return buffer;
}

/* The start of the load's buffer, which is in the same address space; unless other threads may be
 * writing there. */
static LLVMValueRef readable_address(const emitter *e, const k_value *load) {
    const k_value *buffer = whole_buffer(load);
    return buffer->op == K_CONSTANT_BUFFER || buffer->op == K_TABLE ? e->values[buffer->id] : NULL;
}

/* LLVM would test and load each lane by itself. Where all share a test, and the load is from a
 * buffer that nothing writes, it may as well read the buffer's start. */
static LLVMValueRef masked_load(emitter *e, const k_value *load, LLVMValueRef address) {
    const k_value *mask = load->operands[2];
    if (mask->op != K_SPLAT || whole_buffer(load)->op != K_CONSTANT_BUFFER)
        return llvm_masked_load(e, load, address);
    address = LLVMBuildSelect(e->builder, llvm_operand(e, mask, 0), address,
                              readable_address(e, load), "");
    return llvm_unmasked_load(e, load, address);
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
    .emit_better = ptx_emit_packed,
    .readable_address = readable_address,
    .masked_load = masked_load,
    .masked_store = llvm_masked_store,
};

void ptx_register_with_llvm(void) {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
}
